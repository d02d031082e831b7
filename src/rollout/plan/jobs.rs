//! What all work on nodes has in common: where pods may go, when it may run, and in which order.

use std::collections::{BTreeMap, BTreeSet};

use super::left_checks;
use crate::model::ids::PoolName;
use crate::model::job::{Approval, Goal, Job, NodeChange};
use crate::model::live::{Group, VersionRef};
use crate::model::plan::{Pending, Phase};
use crate::model::policy::{PoolOrder, RolloutPolicy};
use crate::model::sizes::Override;
use crate::model::{self, digest};
use crate::plan::inputs::Inputs;
use crate::plan::nodes;
use crate::plan::pool::Pool;
use crate::plan::step::Step;
use crate::rollout::marks;

const REVISION_DIGITS: usize = 12;

pub fn for_pool(pool: &Pool<'_>, group: &Group, goal: Goal) -> Job {
    // The pool's node shape does not apply to the old group that it `replaces`.
    let shape = (group.name == pool.desired.names.group).then(|| pool.desired.shape.clone());
    Job { shape, ..new(pool.inputs, pool.name(), group, &pool.desired.policy, goal) }
}

pub fn new(inputs: Inputs<'_>, pool: &PoolName, group: &Group, policy: &RolloutPolicy, goal: Goal) -> Job {
    // A pool that gets smaller has no new nodes of its own, so any other may grow for its pods.
    let takes_pods = |other: &PoolName| {
        !matches!(goal, Goal::Replace(_)) || policy.fallback_pools.iter().any(|name| other.goes_by(name))
    };
    let others = inputs
        .pools
        .iter()
        .map(|other| &other.names)
        .filter(|other| other.group != group.name && takes_pods(&other.pool));
    let fallbacks = others.map(|other| other.group.clone()).collect();
    let now = inputs.options.requests(|it| it.now);
    let inherited = group.running().filter(|instance| nodes::is_inherited(inputs, instance));
    Job {
        pool: pool.clone(),
        group: group.name.clone(),
        policy: RolloutPolicy { windows: if now { Vec::new() } else { policy.windows.clone() }, ..policy.clone() },
        fallbacks,
        goal,
        shape: None,
        foreign: false,
        revision: revision(inputs, pool, group),
        retry: inputs.options.requests(|it| it.retry),
        change: NodeChange::new(),
        inherited: inherited.map(|instance| instance.id.clone()).collect(),
        known_overrides: Vec::from_iter(Override::read(group)),
        despite_pause: despite_pause(inputs),
        keeps_nodes: false,
    }
}

/// A digest of the file and of the pool's fingerprint, locked image included, or of what a discovered group launches.
pub fn revision(inputs: Inputs<'_>, pool: &PoolName, group: &Group) -> String {
    let asked = match inputs.pools.iter().find(|it| it.names.pool == *pool) {
        Some(desired) => Some(desired.stamp.fingerprint.to_string()),
        None => launched_version(inputs, group),
    };
    digest::of_value(&(inputs.file_digest, asked, &group.launch_configuration), REVISION_DIGITS)
}

/// The template and the version that `group` launches, by number where that is known.
pub fn launched_version(inputs: Inputs<'_>, group: &Group) -> Option<String> {
    let launch = group.launch.as_ref()?;
    let number = inputs.live.templates.get(&launch.template).map(|template| template.resolve(launch.version));
    Some(format!("{}:{}", launch.template, number.map_or(launch.version, VersionRef::Number)))
}

fn despite_pause(inputs: Inputs<'_>) -> bool {
    inputs.options.requests(|it| it.now && it.names_nodes())
}

/// Why `group` may not be drained now: it is paused, or outside its windows.
pub fn on_hold(inputs: Inputs<'_>, group: &Group, policy: &RolloutPolicy) -> Option<Pending> {
    let paused = pause(inputs, group).filter(|_| !despite_pause(inputs)).map(|_| Pending::PAUSED.to_owned());
    paused
        .or_else(|| policy.closed(inputs.now).filter(|_| !inputs.options.requests(|it| it.now)))
        .map(Pending::deferred)
}

/// Whether `group` is paused or outside its windows, whether or not this run heeds that.
pub fn is_off_hours(inputs: Inputs<'_>, group: &Group, policy: &RolloutPolicy) -> bool {
    pause(inputs, group).is_some() || policy.closed(inputs.now).is_some()
}

/// The reason to defer a rollout under `--skip-rollout`.
pub fn skipped(inputs: Inputs<'_>) -> Option<Pending> {
    inputs.options.skip_rollout.then(|| Pending::deferred("--skip-rollout leaves the nodes as they are"))
}

/// Why nodes cannot be removed from `group` in this run.
pub fn cannot_remove(inputs: Inputs<'_>, group: &Group, policy: &RolloutPolicy) -> Option<Pending> {
    let skipped = inputs
        .options
        .skip_rollout
        .then(|| Pending::blocked("nodes have to be drained first, which --skip-rollout rules out"));
    skipped.or_else(|| left_checks::refusal(inputs, group, policy)).or_else(|| on_hold(inputs, group, policy))
}

/// A rollout's pace in words, with its wait for approval.
pub fn with_approval(pace: String, approval: Approval) -> String {
    match approval {
        Approval::Needed => format!("{pace}; after the canary it waits for `poolwright roll --approve`"),
        Approval::Unneeded | Approval::Given { .. } => pace,
    }
}

/// Assigns steps to waves that run together. Interrupted work goes first, and groups with no canary go last. Pools that
/// get smaller go one at a time, or each would count on the same room.
pub fn order(inputs: Inputs<'_>, steps: &mut [Step]) {
    let first_zone =
        |step: &Step| step.work.job.as_ref().and_then(|job| inputs.live.groups.get(&job.group)?.zones.first());
    let zones: BTreeSet<&String> = steps.iter().filter_map(first_zone).collect();
    let zones: BTreeMap<&String, usize> = zones.into_iter().zip(1..).collect();
    for (step, place) in steps.iter_mut().zip(1..).filter(|(step, _)| step.change.pending.is_none()) {
        step.work.wave = match (step.change.phase, inputs.order) {
            _ if !step.work.unproven.is_empty() && step.change.phase == Phase::Rollout => usize::MAX,
            _ if step.work.job.is_none() => 0,
            (Phase::Rollout, _) if step.work.resumes || step.work.is_rollback() => 0,
            (Phase::Groups, _) => 0,
            (Phase::Rollout, PoolOrder::Parallel) => earlier_zones(inputs, &step.change.pool),
            (Phase::Rollout, PoolOrder::AvailabilityZone) => {
                first_zone(step).and_then(|zone| zones.get(zone)).copied().unwrap_or(0)
            }
            _ => place,
        };
    }
}

/// A pool's zones always roll one after another, since they hold the replicas of the same workloads.
fn earlier_zones(inputs: Inputs<'_>, pool: &PoolName) -> usize {
    let names = inputs.pools.iter().map(|it| &it.names.pool);
    pool.zone().map_or(0, |_| names.filter(|other| other.in_file() == pool.in_file() && *other < pool).count())
}

/// How `group` has been paused, by its tag or by its nodes.
pub fn pause<'a>(inputs: Inputs<'a>, group: &'a Group) -> Option<&'a str> {
    let on_nodes =
        || inputs.marked_nodes.iter().filter_map(|node| marks::pause(node, &group.name)).collect::<BTreeSet<_>>();
    group
        .tag(model::marks::PAUSED)
        .or_else(|| group.tag(model::marks::POOL).is_none().then(|| on_nodes().pop_first()).flatten())
}

/// The reason for replacing a node that `roll` was asked for.
pub const REQUEST: &str = "a request";
