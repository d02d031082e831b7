//! The commit and the digests that are recorded with a change, and what they tell a later run.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use super::group::Attachments;
use super::role::Policies;
use super::rollout::{self, Progress};
use super::step::{Pool, Step};
use super::{Inputs, sizes};
use crate::model::desired::DesiredPool;
use crate::model::digest;
use crate::model::history::Applied;
use crate::model::ids::PoolName;
use crate::model::live::{Group, Live, Role};
use crate::model::marks::{self, Scope};
use crate::model::plan::{Change, Kind, Origin, Phase};
use crate::model::sizes::{Override, Sizes};
use crate::model::spec::{GroupTag, GroupTags, Tags};
use crate::model::work::Records;
use crate::model::write::{GroupWrite, TemplateWrite, Write};

const DIGITS: usize = 12;

/// Stands in for the digest of a section that is only partly applied.
pub const UNFINISHED: &str = "unfinished";

/// Each part of a pool has its own digest, so a new label in git does not hide a role edited by hand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Identity,
    Template,
    Group,
    WarmPool,
}

impl Section {
    /// In stored order.
    const ALL: [Self; 4] = [Self::Identity, Self::Template, Self::Group, Self::WarmPool];

    /// The section that a change which waits leaves unfinished. Nodes leave none: they carry their own fingerprints.
    fn left_open_by(change: &Change) -> Option<Self> {
        if change.pending.is_none() || change.origin == Origin::Edited {
            return None;
        }
        Some(match change.kind {
            Kind::Role | Kind::InstanceProfile | Kind::AccessEntry => Self::Identity,
            Kind::LaunchTemplate => Self::Template,
            Kind::AutoScalingGroup if change.phase == Phase::Rollout => Self::Template,
            Kind::AutoScalingGroup => Self::Group,
            Kind::WarmPool => Self::WarmPool,
            _ => return None,
        })
    }

    fn digest(self, pool: &DesiredPool) -> String {
        match self {
            Self::Identity => digest::of_value(&(&pool.names.role, &pool.role, &pool.access_entry), DIGITS),
            Self::Template => digest::of_value(&(&pool.template, &pool.stamp), DIGITS),
            Self::Group => digest::of_value(&(&pool.names.group, &pool.group, &pool.tags, &pool.hooks), DIGITS),
            Self::WarmPool => digest::of_value(&pool.warm_pool, DIGITS),
        }
    }
}

/// The digest of each [`Section`] of a pool. Nearly every step asks for one, so each is made once.
#[derive(Default)]
pub struct Digests([OnceCell<String>; Section::ALL.len()]);

fn digest_of<'a>(pool: &'a Pool<'_>, section: Section) -> &'a str {
    pool.digests.0[section as usize].get_or_init(|| section.digest(pool.desired))
}

/// Who is behind a difference in `section`.
pub fn origin(pool: &Pool<'_>, section: Section) -> Origin {
    let edited = match pool.live.templates.get(&pool.desired.names.template) {
        Some(_) => recorded(pool, section) == Some(digest_of(pool, section)),
        // No run leaves a group of ours without its template.
        None => pool.group.is_some_and(|group| group.tag(marks::POOL).is_some()),
    };
    if edited { Origin::Edited } else { Origin::Unapplied }
}

/// For a pool from before attachments were recorded: whether its group has just those that were last applied.
pub fn group_is_as_applied(pool: &Pool<'_>) -> bool {
    let (desired, Some(group)) = (pool.desired, pool.group) else { return false };
    let hooks = pool.live.hooks.get(&group.name).cloned().unwrap_or_default();
    let live = digest::of_value(&(&desired.names.group, &group.spec, &desired.tags, hooks), DIGITS);
    recorded(pool, Section::Group) == Some(&live)
}

/// The same for the policies of its role.
pub fn role_is_as_applied(pool: &Pool<'_>, role: &Role) -> bool {
    let live = digest::of_value(&(&pool.desired.names.role, &role.spec, &pool.desired.access_entry), DIGITS);
    recorded(pool, Section::Identity) == Some(&live)
}

fn recorded<'a>(pool: &Pool<'a>, section: Section) -> Option<&'a str> {
    pool.recorded(marks::SPEC)?.split('.').nth(section as usize)
}

/// The writes that put `records` on the pool's template. An empty one is taken off.
pub fn put(pool: &Pool<'_>, records: Tags) -> Vec<Write> {
    let (empty, filled): (Tags, Tags) = records.into_iter().partition(|(_, value)| value.is_empty());
    let tag = (!filled.is_empty()).then_some(TemplateWrite::Tag(filled));
    let untag = (!empty.is_empty()).then(|| TemplateWrite::Untag(empty.into_keys().collect()));
    tag.into_iter().chain(untag).map(|write| Write::Template(pool.desired.names.template.clone(), write)).collect()
}

fn put_if_new(pool: &Pool<'_>, key: &str, value: String) -> Option<Write> {
    put(pool, Tags::from_iter((pool.recorded(key) != Some(&value)).then(|| (key.to_owned(), value)))).pop()
}

/// Made once the group has the pool's sizes.
pub fn sizes(pool: &Pool<'_>) -> Option<Write> {
    let has_template =
        pool.inputs.options.applies_file() || pool.live.templates.contains_key(&pool.desired.names.template);
    put_if_new(pool, marks::SIZES, pool.sizes.to_string()).filter(|_| has_template)
}

/// Made once no node is outdated.
pub fn nodes(pool: &Pool<'_>) -> Option<Write> {
    put_if_new(pool, marks::NODES, rollout::nodes_key(pool.desired))
}

/// What the template's records can say before this run has changed anything.
pub fn on_template(pool: &Pool<'_>) -> Tags {
    let is_sized = pool.group.is_none_or(|group| Sizes::of(&group.spec) == pool.sizes);
    let is_settled = Progress::of(pool).is_none_or(|it| !it.rolls && it.mark.is_none());
    let attachments = Attachments::of(pool);
    let attachments = attachments.kinds().map(|(key, names)| (key, names.record_before()));
    let records = [
        is_sized.then(|| (marks::SIZES, pool.sizes.to_string())),
        is_settled.then(|| (marks::NODES, rollout::nodes_key(pool.desired))),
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
    let over = pool.group.and_then(Override::read).filter(|_| sizes::in_force(pool).is_none());
    // One that a commit has ended goes at once, or a revert would bring it back. An expired one may be all that tells
    // another run of growth, so it waits for a run that changes the pool.
    let (ended, expired) =
        match over.map(|it| (it.until > pool.inputs.now, pool.group_write(marks::remove(marks::SCALE)))) {
            Some((true, write)) => (Some(write), None),
            other => (None, other.map(|(_, write)| write)),
        };
    let mut known = Vec::from_iter(ended);
    if pool.live.templates.contains_key(&pool.desired.names.template) {
        // Where nothing has changed since before there were such records, nothing is written.
        let is_kept = pool.recorded(marks::SIZES).is_some() || changes || spec.is_some();
        known.extend(self::known(pool).into_iter().filter(|_| is_kept));
        known.extend(spec.clone().filter(|_| steps.iter().all(|step| step.change.is_deferred())));
    }
    let before = pool.group.and_then(|group| commit_write(pool.inputs, group));
    Records { known, before: before.into_iter().collect(), after: spec.into_iter().chain(expired).collect() }
}

/// Growth alone leaves the rest of the commit to be applied.
pub fn for_growth(pool: &Pool<'_>) -> Records {
    Records {
        before: Vec::from_iter(pool.group.and_then(|group| commit_write(pool.inputs, group))),
        ..Records::default()
    }
}

fn known(pool: &Pool<'_>) -> Vec<Write> {
    let mut records = on_template(pool);
    records.extend(Progress::of(pool).and_then(|it| it.earlier()).map(|keys| (marks::EARLIER.to_owned(), keys)));
    if pool.recorded(marks::NODES).is_some_and(|it| *it != rollout::nodes_key(pool.desired)) {
        records.entry(marks::NODES.to_owned()).or_default();
    }
    let role = pool.role().zip(pool.desired.role.as_ref());
    let policies = role.and_then(|(live, desired)| Policies::of_pool(pool, live, desired).record_before());
    put(pool, records).into_iter().chain(policies).collect()
}

fn our_groups<'a>(scope: &'a Scope, live: &'a Live) -> impl Iterator<Item = (PoolName, &'a Group)> {
    let groups = live.groups.values().filter(|group| !group.deleting);
    groups.filter_map(|group| Some((scope.pool_of(&group.plain_tags())?, group)))
}

fn staying_group(inputs: Inputs<'_>) -> Option<(PoolName, &Group)> {
    let staying = inputs.pools.iter().filter_map(|pool| inputs.live.groups.get(&pool.names.group));
    let ours = staying.filter_map(|group| Some((inputs.scope.pool_of(&group.plain_tags())?, group))).next();
    ours.or_else(|| our_groups(inputs.scope, inputs.live).next())
}

/// A deleted pool takes its tags with it, so the commit goes on a group that stays.
pub fn for_removal(inputs: Inputs<'_>) -> Records {
    let before = staying_group(inputs).and_then(|(_, group)| commit_write(inputs, group));
    Records { before: before.into_iter().collect(), ..Records::default() }
}

/// The writes that record a commit which changes nothing, such as the revert of one that has not run yet. Under
/// `--allow-older` they take the place of every later one.
pub fn commit_alone(inputs: Inputs<'_>, is_recorded_anyway: bool) -> Vec<(PoolName, Write)> {
    let Some(commit) = inputs.commit else { return Vec::new() };
    let is_recorded = is_recorded_anyway || commit.uncommitted || inputs.applied.iter().any(|it| it.id == commit.id);
    let groups: Vec<_> = match inputs.options.allow_older {
        true => our_groups(inputs.scope, inputs.live).collect(),
        false => staying_group(inputs).into_iter().filter(|_| !is_recorded).collect(),
    };
    groups.into_iter().filter_map(|(pool, group)| Some((pool, commit_write(inputs, group)?))).collect()
}

pub fn commit_tag(inputs: Inputs<'_>) -> Option<(String, GroupTag)> {
    let before = if inputs.options.allow_older { &[] } else { inputs.applied };
    Some((marks::COMMIT.to_owned(), GroupTag::group_only(Applied::value(inputs.commit?, before))))
}

fn commit_write(inputs: Inputs<'_>, group: &Group) -> Option<Write> {
    let recorded = group.tag(marks::COMMIT).and_then(Applied::parse);
    let tag = if recorded.is_some_and(|it| inputs.commit.is_some_and(|commit| commit.id == it.id)) {
        None
    } else {
        commit_tag(inputs)
    };
    Some(Write::Group(group.name.clone(), GroupWrite::PutTags(GroupTags::from([tag?]))))
}

/// Each commit that is recorded on a group of ours.
pub fn commits(scope: &Scope, live: &Live) -> Vec<Applied> {
    let commits = our_groups(scope, live).filter_map(|(_, group)| Applied::parse(group.tag(marks::COMMIT)?));
    Vec::from_iter(commits.collect::<BTreeSet<_>>())
}
