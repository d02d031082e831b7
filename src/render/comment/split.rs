//! Which of a plan's changes a pull request brings, and which its base branch calls for anyway.

use super::known;
use crate::model::plan::{Action, Change, Field, Kind, Notice, Origin, Phase, Plan};
use crate::render::phrases;

#[derive(Clone, Debug, Default)]
pub struct Split {
    pub own: Vec<Change>,
    pub earlier: Vec<Change>,
    /// How many of the base's changes are gone, as when a pull request writes an edit by hand into the file.
    pub settled: usize,
    /// The warnings that the base has too, and that say nothing of what the merge does to workloads.
    pub old_warnings: Vec<Notice>,
    /// That earlier work waits, for the same reason as on the base.
    put_off: Vec<Notice>,
}

impl Split {
    /// From the plans of the merge result and of the base, against one cloud. An update can fall on both sides.
    pub fn of(merged: &[Change], base: &[Change]) -> Self {
        let settled = base.iter().filter(|old| !merged.iter().any(|change| same_step(change, old))).count();
        let mut split = Self { settled, ..Self::default() };
        for change in merged {
            match base.iter().find(|old| same_step(change, old)).filter(|_| !split.follows_own_template(change)) {
                Some(old) => split.divide(change, old),
                None => split.add_own(change.clone()),
            }
        }
        split
    }

    /// Sets apart those of `plan`'s warnings that are among the `base`'s, and that earlier work is put off.
    pub fn fold(mut self, plan: &Plan, base: &[Notice]) -> Self {
        let is_drained = |notice: &Notice| {
            plan.changes.iter().any(|change| change.nodes.is_some() && notice.pool.as_ref() == Some(&change.pool))
        };
        let standing = known::notices(&plan.notices, base).1.into_iter().filter(|notice| !is_drained(notice));
        let put_off = self.put_off.iter().filter(|it| self.own.iter().all(|own| Some(&own.pool) != it.pool.as_ref()));
        for warning in standing.chain(put_off.cloned()) {
            if !self.old_warnings.contains(&warning) {
                self.old_warnings.push(warning);
            }
        }
        self
    }

    fn divide(&mut self, change: &Change, old: &Change) {
        let known = |field: &Field| old.fields.iter().any(|it| it.path == field.path && it.after == field.after);
        let (earlier, own): (Vec<Field>, Vec<Field>) = change.fields.iter().cloned().partition(known);
        let nodes = |change: &Change| change.nodes.clone().map(|nodes| (nodes.count, nodes.reasons));
        let same_nodes = nodes(change) == nodes(old);
        if own.is_empty() && same_nodes {
            let is_as_before = change.pending == old.pending && change.is_deferred();
            let put_off = change.pending.as_ref().filter(|_| is_as_before);
            self.put_off.extend(put_off.map(|it| Notice::warning(Some(&change.pool), phrases::pending(it))));
            self.earlier.push(Change { origin: old.origin, ..change.clone() });
        } else if earlier.is_empty() || own.is_empty() || change.action != Action::Update {
            self.add_own(change.clone());
        } else {
            let (fields, origin) = (earlier, old.origin);
            self.earlier.push(Change {
                fields,
                origin,
                nodes: None,
                warnings: Vec::new(),
                checks: Vec::new(),
                ..change.clone()
            });
            self.add_own(Change { fields: own, ..change.clone() });
        }
    }

    fn add_own(&mut self, change: Change) {
        self.own.push(Change { origin: Origin::Unapplied, ..change });
    }

    /// A rollout to "the next version" reads the same in both plans, though the versions differ.
    fn follows_own_template(&self, change: &Change) -> bool {
        let mut templates = self.own.iter().filter(|own| own.pool == change.pool && own.kind == Kind::LaunchTemplate);
        change.phase == Phase::Rollout
            && templates.any(|it| change.kind != Kind::Nodes || it.fields.iter().any(|field| field.replaces_nodes))
    }

    /// Whether a reviewer has anything to look at. Work that waits for its window is not this pull request's business.
    pub fn is_news(&self) -> bool {
        !self.own.is_empty() || self.earlier.iter().any(Change::is_drift)
    }
}

fn same_step(a: &Change, b: &Change) -> bool {
    (a.phase, &a.pool, a.action, a.kind, &a.name) == (b.phase, &b.pool, b.action, b.kind, &b.name)
}
