//! Which of a plan's changes a pull request brings, and which its base branch calls for anyway.

use crate::model::plan::{Action, Change, Field, Kind, Origin, Phase};

#[derive(Clone, Debug, Default)]
pub struct Split {
    pub own: Vec<Change>,
    pub earlier: Vec<Change>,
    /// How many of the base's changes are gone, as when a pull request writes an edit by hand into the file.
    pub settled: usize,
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

    fn divide(&mut self, change: &Change, old: &Change) {
        let known = |field: &Field| old.fields.iter().any(|it| it.path == field.path && it.after == field.after);
        let (earlier, own): (Vec<Field>, Vec<Field>) = change.fields.iter().cloned().partition(known);
        let nodes = |change: &Change| change.nodes.clone().map(|nodes| (nodes.count, nodes.reasons));
        let same_nodes = nodes(change) == nodes(old);
        if own.is_empty() && same_nodes {
            self.earlier.push(Change { origin: old.origin, ..change.clone() });
        } else if earlier.is_empty() || own.is_empty() || change.action != Action::Update {
            self.add_own(change.clone());
        } else {
            let (fields, origin) = (earlier, old.origin);
            self.earlier.push(Change { fields, origin, nodes: None, warnings: Vec::new(), ..change.clone() });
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
