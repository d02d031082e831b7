//! Groups that have fewer working nodes than they should, and the wait for a pool's first new node.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::discovered;
use super::inputs::Inputs;
use super::pool::Pool;
use super::step::Step;
use crate::model::ids::{InstanceId, PoolName};
use crate::model::live::{Group, Instance, Lifecycle};
use crate::model::plan::{Action, Kind, Notice, Pending, Phase};
use crate::model::shortage::{Reason, Shortage};
use crate::model::words;
use crate::model::work::FirstNode;
use crate::rollout::NodeIndex;

/// The declared and discovered pools that the run includes, if they are short.
pub fn all(inputs: Inputs<'_>) -> BTreeMap<PoolName, Shortage> {
    let index = inputs.nodes.map(NodeIndex::new);
    let declared = inputs.pools.iter().filter_map(|pool| {
        let group = inputs.live.groups.get(&pool.names.group)?;
        let unready = index.as_ref().map(|index| unready(inputs, index, group, pool.policy.ready_timeout));
        Some((pool.names.pool.clone(), of(inputs, group, &unready.unwrap_or_default())?))
    });
    // A discovered group's instances may be another cluster's nodes.
    let found = discovered::found(inputs).into_iter().filter_map(|it| Some((it.pool, of(inputs, it.group, &[])?)));
    declared.chain(found).filter(|(pool, _)| inputs.options.includes(pool)).collect()
}

/// The instances in service that have been without a Ready node for longer than `timeout`.
fn unready<'a>(inputs: Inputs<'_>, index: &NodeIndex<'_>, group: &'a Group, timeout: Duration) -> Vec<&'a InstanceId> {
    let machines = &inputs.live.machines;
    let is_long_ago = |at: Timestamp| at.checked_add(timeout).is_ok_and(|deadline| deadline <= inputs.now);
    let is_late = |instance: &&Instance| match (index.node(&instance.id, machines), machines.get(&instance.id)) {
        (Some(node), _) => !node.ready && is_long_ago(node.ready_changed),
        (None, machine) => machine.is_some_and(|it| is_long_ago(it.launched)),
    };
    group.running().filter(|it| it.state == Lifecycle::InService).filter(is_late).map(|it| &it.id).collect()
}

fn of(inputs: Inputs<'_>, group: &Group, unready: &[&InstanceId]) -> Option<Shortage> {
    let missing = Some(group.unlaunched() + unready.len() as u32).filter(|missing| *missing > 0)?;
    let (reason, message) = match inputs.live.launch_failures.get(&group.name) {
        Some(failure) if failure.no_capacity => (Reason::NoCapacity, failure.message.clone()),
        Some(failure) => (Reason::LaunchFailed, failure.message.clone()),
        None if !unready.is_empty() => (Reason::NotReady, format!("no Ready node for {}", words::some_of(unready))),
        None if group.spec.suspends_launch() => (Reason::LaunchSuspended, "its Launch process is suspended".to_owned()),
        None => (Reason::Launching, "no launch has failed".to_owned()),
    };
    Some(Shortage { missing, reason, message })
}

/// Adds each group that is short for a reason. One that is stuck below its minimum is not what the file describes, so
/// it is a change that is left undone, unless other `steps` may mend it.
pub fn report(inputs: Inputs<'_>, pools: &[&Pool<'_>], steps: &mut Vec<Step>, notices: &mut Vec<Notice>) {
    for (name, shortage) in all(inputs).into_iter().filter(|(_, it)| it.reason != Reason::Launching) {
        let is_idle = !steps.iter().any(|step| step.change.pool == name);
        let pool = pools.iter().find(|pool| is_idle && *pool.name() == name);
        match pool.and_then(|pool| stuck(pool, &shortage)) {
            Some(step) => steps.push(step),
            None => notices.push(Notice::warning(Some(&name), shortage.to_string())),
        }
    }
}

fn stuck(pool: &Pool<'_>, shortage: &Shortage) -> Option<Step> {
    let (group, min) = (pool.group?, pool.sizes.min);
    let working = group.desired_capacity.saturating_sub(shortage.missing);
    let failure = pool.live.launch_failures.get(&group.name);
    // One dead node among working ones is the cloud's to replace.
    let is_stuck = working < min && (failure.is_some() || working == 0) && !group.spec.suspends_launch();
    let error_type = failure.map(|it| it.error_type()).unwrap_or_default();
    is_stuck.then(|| {
        pool.step(Phase::Groups, Action::Update, Kind::Nodes)
            .detail(format!("{working} working of a minimum of {min}"))
            .pending(Some(Pending { error_type, ..Pending::blocked(shortage.message.clone()) }))
    })
}

/// Makes a run that should bring the pool new instances wait for the first of them.
pub fn await_first_node(pool: &Pool<'_>, steps: &mut [Step]) {
    let desired = pool.desired;
    if pool.group.map_or(0, Group::counted) >= pool.sizes.min as usize || desired.group.suspends_launch() {
        return;
    }
    let was_failing = pool.live.launch_failures.contains_key(&desired.names.group);
    let launches = |step: &&mut Step| {
        let raises = step.change.kind == Kind::AutoScalingGroup && step.change.raises("minSize");
        (raises || was_failing) && step.change.phase < Phase::Cleanup && step.change.pending.is_none()
    };
    if let Some(step) = steps.iter_mut().rfind(launches) {
        step.work.first_node = Some(FirstNode {
            group: desired.names.group.clone(),
            min_size: pool.sizes.min,
            known: pool.group.into_iter().flat_map(Group::running).map(|it| it.id.clone()).collect(),
            timeout: desired.policy.ready_timeout,
        });
    }
}
