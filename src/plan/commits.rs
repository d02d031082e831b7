//! Records the applied commit on groups, so that a later run can refuse an older commit.

use std::collections::BTreeSet;

use super::inputs::Inputs;
use crate::model::history::Applied;
use crate::model::ids::PoolName;
use crate::model::live::{Group, Live};
use crate::model::marks::{self, Scope};
use crate::model::spec::{GroupTag, GroupTags};
use crate::model::work::Records;
use crate::model::write::{GroupWrite, Write};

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

/// The writes that record a commit which changes nothing, such as the revert of a commit that was never applied. Under
/// `--allow-older` they overwrite the record on every group.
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

pub fn commit_write(inputs: Inputs<'_>, group: &Group) -> Option<Write> {
    let recorded = group.tag(marks::COMMIT).and_then(Applied::parse);
    let tag = if recorded.is_some_and(|it| inputs.commit.is_some_and(|commit| commit.id == it.id)) {
        None
    } else {
        commit_tag(inputs)
    };
    Some(Write::Group(group.name.clone(), GroupWrite::PutTags(GroupTags::from([tag?]))))
}

/// Each commit that is recorded on a group of ours.
pub fn applied(scope: &Scope, live: &Live) -> Vec<Applied> {
    let commits = our_groups(scope, live).filter_map(|(_, group)| Applied::parse(group.tag(marks::COMMIT)?));
    Vec::from_iter(commits.collect::<BTreeSet<_>>())
}
