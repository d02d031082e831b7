//! Groups that have fewer working nodes than they should, and the wait for a pool's first new node.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::discovered;
use super::inputs::Inputs;
use super::pool::Pool;
use super::step::Step;
use crate::model::ids::{InstanceId, PoolName};
use crate::model::live::{Group, Instance, Lifecycle};
use crate::model::plan::{Action, Change, Kind, Notice, Pending, Phase};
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

/// Adds each group that is short for a reason to a plan that applies the file, and has the run wait for new nodes.
///
/// A pool that is stuck is not what the file describes. Unless the run waits to see it mended, it is a change that is
/// left undone. No pool is deleted beside one that is stuck or has yet to get a node, since it may be its successor.
pub fn report(inputs: Inputs<'_>, pools: &[&Pool<'_>], steps: &mut Vec<Step>, notices: &mut Vec<Notice>) {
    let (mut short, index) = (all(inputs), inputs.nodes.map(NodeIndex::new));
    short.retain(|_, it| it.reason != Reason::Launching);
    let mut lacking = None;
    for pool in pools {
        let stuck = short.get(pool.name()).and_then(|shortage| stuck(pool, shortage));
        let is_bare = is_bare(pool, index.as_ref());
        if await_growth(pool, steps) || ((stuck.is_some() || is_bare) && await_mending(pool, steps)) {
            continue;
        }
        lacking = lacking.or((stuck.is_some() || is_bare).then_some(pool.name()));
        if let Some(step) = stuck {
            short.remove(pool.name());
            steps.push(step);
        } else if is_bare && !short.contains_key(pool.name()) {
            notices.push(Notice::warning(Some(pool.name()), "it has no working node yet"));
        }
    }
    notices.extend(short.iter().map(|(pool, shortage)| Notice::warning(Some(pool), shortage.to_string())));
    let Some(pool) = lacking else { return };
    let emptied = steps.iter().filter(|step| step.work.deletes_pool && step.change.nodes.is_some());
    let held: Vec<PoolName> = emptied.map(|step| step.change.pool.clone()).collect();
    for step in steps.iter_mut().filter(|step| step.work.deletes_pool && held.contains(&step.change.pool)) {
        let why = format!("no pool that has nodes is deleted while pool {pool} lacks its own");
        step.change.pending.get_or_insert(Pending::blocked(why));
    }
}

/// Whether a pool that should always have a node has none that works, as far as can be seen.
fn is_bare(pool: &Pool<'_>, index: Option<&NodeIndex<'_>>) -> bool {
    let works = |instance: &Instance| {
        let is_ready = |index: &NodeIndex| index.node(&instance.id, &pool.live.machines).is_some_and(|it| it.ready);
        instance.state != Lifecycle::Pending && index.is_none_or(is_ready)
    };
    let is_due = pool.sizes.min > 0 && !pool.desired.group.suspends_launch();
    is_due && pool.group.is_some_and(|group| !group.running().any(works))
}

fn stuck(pool: &Pool<'_>, shortage: &Shortage) -> Option<Step> {
    let group = pool.group.filter(|group| !group.spec.suspends_launch() && pool.sizes.max > 0)?;
    let working = group.desired_capacity.saturating_sub(shortage.missing);
    let is_stuck = match shortage.reason {
        // Above the minimum, a lack of capacity is cluster-autoscaler's to work around.
        Reason::NoCapacity => working < pool.sizes.min,
        Reason::LaunchFailed => working < pool.sizes.min.max(1),
        // One dead node among working ones is the cloud's to replace.
        Reason::NotReady => working == 0,
        Reason::LaunchSuspended | Reason::Launching => false,
    };
    let error_type = pool.live.launch_failures.get(&group.name).map(|it| it.error_type()).unwrap_or_default();
    is_stuck.then(|| {
        pool.step(Phase::Groups, Action::Update, Kind::Nodes)
            .detail(format!("{working} working of {}", group.desired_capacity))
            .pending(Some(Pending { error_type, ..Pending::blocked(shortage.message.clone()) }))
    })
}

/// Has the step that raises the pool's minimum above its instances wait for a new one. Returns whether there is one.
pub fn await_growth(pool: &Pool<'_>, steps: &mut [Step]) -> bool {
    let raises = |change: &Change| change.kind == Kind::AutoScalingGroup && change.raises("minSize");
    let known = pool.group.into_iter().flat_map(Group::running).map(|it| it.id.clone()).collect();
    pool.group.map_or(0, Group::counted) < pool.sizes.min as usize && await_after(pool, steps, raises, known)
}

/// The same for a step that may mend a pool which cannot launch or join. Neither a size nor a tag does.
fn await_mending(pool: &Pool<'_>, steps: &mut [Step]) -> bool {
    let is_setting = |path: &str| !["minSize", "maxSize"].contains(&path) && !path.starts_with("tags.");
    let may_mend = |change: &Change| {
        change.kind != Kind::AutoScalingGroup || change.fields.iter().any(|field| is_setting(&field.path))
    };
    // An instance that has not joined may yet do so, as when it lacked an access entry.
    let is_failing = pool.live.launch_failures.contains_key(&pool.desired.names.group);
    let known = pool.group.into_iter().flat_map(Group::running).filter(|_| is_failing).map(|it| it.id.clone());
    await_after(pool, steps, may_mend, known.collect())
}

fn await_after(
    pool: &Pool<'_>,
    steps: &mut [Step],
    is_cause: impl Fn(&Change) -> bool,
    known: BTreeSet<InstanceId>,
) -> bool {
    let desired = pool.desired;
    let runs = |it: &Change| it.pool == *pool.name() && it.phase < Phase::Cleanup && it.pending.is_none();
    let step = steps.iter_mut().rfind(|step| runs(&step.change) && is_cause(&step.change));
    let Some(step) = step.filter(|_| !desired.group.suspends_launch()) else { return false };
    let (group, timeout) = (desired.names.group.clone(), desired.policy.ready_timeout);
    step.work.first_node = Some(FirstNode { group, min_size: pool.sizes.min, known, timeout });
    true
}
