//! How far the work on a group has come, by its marks alone.

use crate::model::cluster::Node;
use crate::model::live::{Group, Instance, Lifecycle};
use crate::model::marks;
use crate::model::plan::Pending;
use crate::model::status::{NodeStatus, PoolPhase};
use crate::model::words;
use crate::plan::discovered::{self, DiscoveredGroup};
use crate::plan::inputs::Inputs;
use crate::rollout::marks::{self as on_node, Consent, Stage};
use crate::rollout::plan::holds::Holds;
use crate::rollout::plan::progress::RolloutProgress;
use crate::rollout::plan::{approval, consent, jobs};

fn is_returning(nodes: &[NodeStatus]) -> bool {
    nodes.iter().any(|node| node.stage == Some(Stage::Returning.name()))
}

fn in_hand(nodes: &[NodeStatus]) -> bool {
    nodes.iter().any(|node| node.stage.is_some())
}

pub fn of_declared(
    progress: &RolloutProgress<'_>,
    stop: Option<&Pending>,
    harmed: bool,
    nodes: &[NodeStatus],
) -> PoolPhase {
    let (group, pause) = (progress.group, progress.group.tag(marks::PAUSED));
    let is_left = progress.outdated().any(|it| !progress.is_spared(it)) || nodes.iter().any(|node| node.requested);
    let is_proven = |mark: &marks::RolloutMark| {
        mark.proven.as_ref() == Some(&progress.target.launch) || mark.good.as_ref() == Some(&progress.target.launch)
    };
    let (is_shrinking, is_too_large) =
        (group.tag(marks::PROTECTED).is_some(), group.counted() > progress.pool.sizes.max as usize);
    let has_work = is_left || is_shrinking || is_too_large || in_hand(nodes);
    match &progress.mark {
        _ if pause == Some(marks::ABORT) => PoolPhase::RollingBack,
        mark if progress.has_failed() && (mark.is_some() || in_hand(nodes)) => PoolPhase::RollingBack,
        _ if progress.has_failed() => PoolPhase::Stopped,
        mark if pause.is_some() && (has_work || mark.is_some()) => PoolPhase::Paused,
        _ if approval::is_awaited(progress) => PoolPhase::AwaitingApproval,
        _ if harmed && !is_returning(nodes) => PoolPhase::Stopped,
        _ if stop.is_some() && !in_hand(nodes) => PoolPhase::Held,
        Some(mark) if !is_proven(mark) && progress.rolls && is_left => PoolPhase::Canary,
        Some(_) => PoolPhase::Rolling,
        None if is_shrinking => PoolPhase::Shrinking,
        None if in_hand(nodes) => PoolPhase::Rolling,
        None if has_work => PoolPhase::NotStarted,
        None => PoolPhase::Settled,
    }
}

/// For a group that we roll and do not own.
pub fn of_discovered(
    inputs: Inputs<'_>,
    holds: &Holds<'_>,
    found: &DiscoveredGroup<'_>,
    harmed: bool,
    nodes: &[NodeStatus],
) -> PoolPhase {
    let is_held = || {
        let change = discovered::change(inputs, found.group);
        holds.on(inputs, &found.pool, &change).or_else(|| holds.for_approval(&found.pool, &change)).is_some()
    };
    let is_left = nodes.iter().any(|node| !node.reasons.is_empty() || node.requested);
    match jobs::pause(inputs, found.group) {
        Some(marks::ABORT) if in_hand(nodes) => PoolPhase::RollingBack,
        Some(marks::ABORT) => PoolPhase::Stopped,
        Some(_) if is_left || in_hand(nodes) => PoolPhase::Paused,
        _ if consent::is_awaited(inputs, found) => PoolPhase::AwaitingApproval,
        _ if harmed && is_returning(nodes) => PoolPhase::RollingBack,
        _ if harmed => PoolPhase::Stopped,
        _ if in_hand(nodes) => PoolPhase::Rolling,
        _ if nodes.iter().any(|node| !node.reasons.is_empty()) && is_held() => PoolPhase::Held,
        _ if is_left => PoolPhase::NotStarted,
        _ => PoolPhase::Settled,
    }
}

/// A pause of the group that replaces `group` stops the move too.
pub fn of_leaving(
    inputs: Inputs<'_>,
    group: &Group,
    heir: Option<&Group>,
    harmed: bool,
    nodes: &[NodeStatus],
) -> PoolPhase {
    match jobs::pause(inputs, group).or_else(|| heir?.tag(marks::PAUSED)) {
        Some(_) => PoolPhase::Paused,
        None if harmed => PoolPhase::Stopped,
        None if in_hand(nodes) || group.spec.suspends_launch() => PoolPhase::Emptying,
        None => PoolPhase::NotStarted,
    }
}

/// `node` is `None` for an instance that has none, and `sees_nodes` is false without Kubernetes.
pub fn waits_for(instance: &Instance, node: Option<&Node>, sees_nodes: bool) -> Option<String> {
    if matches!(instance.state, Lifecycle::Warm | Lifecycle::Leaving) {
        return None;
    }
    let Some(node) = node else {
        return match instance.state {
            Lifecycle::Pending => Some("its instance to start".to_owned()),
            Lifecycle::InService if sees_nodes => Some("its node to join the cluster".to_owned()),
            Lifecycle::Standby | Lifecycle::EnteringStandby if !sees_nodes => Some("its replacement".to_owned()),
            _ => None,
        };
    };
    if let Some(failure) = on_node::failure(node) {
        return Some(format!("`poolwright roll --retry` or a commit: {}", failure.why));
    }
    if matches!(on_node::consent(node), Some((Consent::Awaited, _))) {
        return Some("approval".to_owned());
    }
    let workloads = words::some_of(on_node::baseline(node).keys().map(|id| format!("{}/{}", id.namespace, id.name)));
    let pods = if workloads.is_empty() { "its pods".to_owned() } else { format!("the pods of {workloads}") };
    let startup_taint = node.taints.iter().find(|taint| on_node::is_startup_taint(taint));
    Some(match (on_node::stage(node), instance.state) {
        (Some(Stage::Surging), Lifecycle::Standby) => {
            "its replacement to take pods, and for any check before its drain".to_owned()
        }
        (Some(Stage::Surging), _) => "Standby".to_owned(),
        (Some(Stage::Draining), _) if on_node::excluded(node) => {
            format!("{pods} to be Ready elsewhere, and for volumes, load balancers, checks and any soak")
        }
        (Some(Stage::Draining), _) => format!("{pods} to move"),
        (Some(Stage::Returning), _) => "its return to service".to_owned(),
        (None, _) if !node.ready => "its node to be Ready".to_owned(),
        (None, _) => format!("its taint {} to be lifted", startup_taint?.key),
    })
}
