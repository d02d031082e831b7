//! Restores a group that poolwright does not own when `replaces` is removed from the file in mid-migration.

use std::collections::BTreeSet;

use super::before::Before;
use super::{node_group, predecessor};
use crate::diff;
use crate::model::job::{Goal, Job};
use crate::model::live::Group;
use crate::model::plan::{Action, Kind, Pending, Phase};
use crate::model::spec::GroupTags;
use crate::model::write::{GroupWrite, Write};
use crate::plan::emptying::AZ_REBALANCE;
use crate::plan::inputs::Inputs;
use crate::plan::step::Step;
use crate::plan::{sizes, tags};
use crate::rollout::plan::jobs;

pub fn steps(inputs: Inputs<'_>) -> Vec<Step> {
    let Inputs { scope, live, pools, options, .. } = inputs;
    if !inputs.manages_pools || options.request.is_some() {
        return Vec::new();
    }
    let is_named = |group: &Group| {
        pools.iter().any(|pool| {
            pool.names.group == group.name || predecessor(inputs, pool).is_some_and(|old| old.name == group.name)
        })
    };
    let left = live.groups.values().filter(|group| Before::is_by(scope, group) && !group.deleting && !is_named(group));
    left.filter_map(|group| Some((group, Before::read(scope, group)?)))
        .filter(|(_, before)| options.includes(&before.pool))
        .map(|(group, before)| step(inputs, group, &before))
        .collect()
}

/// Restores `group` before the cleanup phase, in which the same commit may delete the pool that took its pods.
fn step(inputs: Inputs<'_>, group: &Group, before: &Before) -> Step {
    let to_group = |write| Write::Group(group.name.clone(), write);
    let step = Step::new(Phase::Groups, &before.pool, Action::Update, Kind::AutoScalingGroup, group.name.as_str());
    let (live, erase) = (&group.spec, to_group(Before::erase()));
    let is_closed = before.max_size.is_some_and(|max| live.max_size < max) && node_group::is_closed(group);
    if live.max_size == 0 || (is_closed && group.instances.is_empty()) {
        return step.detail("already emptied; poolwright's tags come off").writes([erase]);
    }
    let (min_size, max_size) = (before.min_size.max(live.min_size).min(live.max_size), live.max_size);
    let mut resumed: BTreeSet<String> = &live.suspended_processes & &before.processes;
    let uneven = stays_uneven(group, min_size) && resumed.remove(AZ_REBALANCE);
    let mut missing: GroupTags = before.tags.clone();
    missing.retain(|key, _| !group.tags.contains_key(key));
    let step = step
        .detail("no longer replaced, so restored")
        .fields(diff::field("minSize", &live.min_size, &min_size))
        .fields(diff::field("suspendedProcesses", &live.suspended_processes, &(&live.suspended_processes - &resumed)))
        .fields(missing.iter().flat_map(|(key, tag)| tags::fields(key, None, Some(tag))))
        .fields(sizes::protection_field(group))
        .warning(uneven.then_some(
            "AZRebalance stays suspended, since it would even out the group's zones by terminating nodes undrained",
        ))
        .warning(
            before.had_warm_pool.then_some("its warm pool is not restored; make it again with the group's own tool"),
        );
    let writes = [
        (!resumed.is_empty()).then_some(GroupWrite::ResumeProcesses(resumed)),
        (!missing.is_empty()).then_some(GroupWrite::PutTags(missing)),
    ];
    // The job removes our scale-in protection and node marks, and drains any nodes above the desired capacity.
    let excess = group.counted().saturating_sub(group.desired_capacity as usize);
    let policy = inputs.default_policy;
    let job =
        Job { foreign: true, ..jobs::new(inputs, &before.pool, group, policy, Goal::Resize { min_size, max_size }) };
    let skipped = || Pending::blocked("its nodes may bear poolwright's marks, which --skip-rollout cannot lift");
    step.removes_nodes(excess, policy.allowance(max_size, group.balanced()).width())
        .pending(inputs.options.skip_rollout.then(skipped))
        .writes(writes.into_iter().flatten().map(to_group))
        .job(job, [erase])
}

/// Whether the group's zones differ by more than one node, even after it has launched into the emptiest ones.
fn stays_uneven(group: &Group, min_size: u32) -> bool {
    let counts = || group.zones.iter().map(|zone| group.running().filter(|it| it.zone == *zone).count());
    let fullest = counts().max().unwrap_or(0);
    let lacking: usize = counts().map(|count| fullest.saturating_sub(count + 1)).sum();
    lacking > (group.desired_capacity.max(min_size) as usize).saturating_sub(group.counted())
}
