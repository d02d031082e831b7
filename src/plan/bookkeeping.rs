//! Which records a run writes for a pool: before its changes, and after them.

use super::commits::commit_write;
use super::group::Attachments;
use super::group_options::Options;
use super::nodes;
use super::pool::{self, Pool, digest_of};
use super::record::{put, put_if_new};
use super::role::Policies;
use super::section::{Section, UNFINISHED};
use super::step::Step;
use crate::image;
use crate::model::marks;
use crate::model::sizes::{Override, Sizes};
use crate::model::spec::Tags;
use crate::model::work::Records;
use crate::model::write::Write;
use crate::rollout::plan::left_checks;
use crate::rollout::plan::progress::RolloutProgress;

/// The launch template's records that already hold before this run changes anything.
pub fn on_template(pool: &Pool<'_>) -> Tags {
    // A shrink sets the sizes first, and is not over until its protection is lifted.
    let is_sized =
        pool.group.is_none_or(|group| Sizes::of(&group.spec) == pool.sizes && group.tag(marks::PROTECTED).is_none());
    let is_settled = RolloutProgress::of(pool).is_none_or(|it| !it.rolls && it.mark.is_none());
    let attachments = Attachments::of(pool);
    let attachments = attachments.kinds().map(|(key, names)| (key, names.record_before()));
    let records = [
        is_sized.then(|| (marks::SIZES, pool.sizes.to_string())),
        is_settled.then(|| (marks::NODES, nodes::nodes_key(pool.desired))),
        Some((marks::CHECKS, left_checks::record(&pool.desired.policy))),
        Some((marks::OPTIONS, Options::of(pool).record_before())),
    ];
    let records = records.into_iter().flatten().chain(attachments);
    records
        .filter(|(key, value)| pool.recorded(key).unwrap_or_default() != value)
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
}

pub fn for_pool(pool: &Pool<'_>, steps: &[Step]) -> Records {
    let open = |section| steps.iter().any(|step| Section::left_open_by(&step.change) == Some(section));
    let digest = |section: Section| if open(section) { UNFINISHED } else { digest_of(pool, section) };
    let spec = put_if_new(pool, marks::SPEC, Section::ALL.map(digest).join("."));
    let changes = steps.iter().any(|step| step.change.pending.is_none());
    let over = pool.group.and_then(Override::read).filter(|_| pool::override_in_force(pool).is_none());
    // A size override that a commit has ended is removed at once, or a revert would revive it. An expired override may
    // be another run's only sign that the group has grown, so only a run that changes the pool removes it.
    let (ended, expired) =
        match over.map(|it| (it.until > pool.inputs.now, pool.group_write(marks::remove(marks::SCALE)))) {
            Some((true, write)) => (Some(write), None),
            other => (None, other.map(|(_, write)| write)),
        };
    let mut known = Vec::from_iter(ended);
    if pool.live.templates.contains_key(&pool.desired.names.template) {
        // An unchanged pool that has no records yet is not written to just to add them.
        let is_kept = pool.recorded(marks::SIZES).is_some() || changes || spec.is_some();
        known.extend(self::known(pool).into_iter().filter(|_| is_kept));
        known.extend(spec.clone().filter(|_| steps.iter().all(|step| step.change.is_deferred())));
    }
    let before = pool.group.and_then(|group| commit_write(pool.inputs, group));
    let is_whole = steps.iter().all(|step| step.change.pending.is_none());
    let soak = image::plan::record_after_creation(pool).filter(|_| is_whole);
    Records {
        known,
        before: before.into_iter().collect(),
        after: spec.into_iter().chain(expired).chain(soak).collect(),
    }
}

/// The records for `--only-grow`. The spec is not recorded, because the rest of the commit is still unapplied.
pub fn for_growth(pool: &Pool<'_>) -> Records {
    Records {
        before: Vec::from_iter(pool.group.and_then(|group| commit_write(pool.inputs, group))),
        ..Records::default()
    }
}

fn known(pool: &Pool<'_>) -> Vec<Write> {
    let mut records = on_template(pool);
    records.extend(RolloutProgress::of(pool).and_then(|it| it.earlier()).map(|keys| (marks::EARLIER.to_owned(), keys)));
    if pool.recorded(marks::NODES).is_some_and(|it| *it != nodes::nodes_key(pool.desired)) {
        records.entry(marks::NODES.to_owned()).or_default();
    }
    let role = pool.role().zip(pool.desired.role.as_ref());
    let policies = role.and_then(|(live, desired)| Policies::of_pool(pool, live, desired).record_before());
    put(pool, records).into_iter().chain(policies).chain(image::plan::known_record(pool)).collect()
}
