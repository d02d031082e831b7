//! How far the work on a group has come, by its marks alone.

use crate::model::cluster::Node;
use crate::model::live::{Group, Instance, Lifecycle};
use crate::model::marks;
use crate::model::plan::Pending;
use crate::model::status::{NodeStatus, PoolPhase};
use crate::model::words;
use crate::rollout::marks::{self as on_node, Consent, Stage};
use crate::rollout::plan::approval;
use crate::rollout::plan::progress::RolloutProgress;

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
    let is_returning = nodes.iter().any(|node| node.stage == Some(Stage::Returning.name()));
    match &progress.mark {
        _ if pause == Some(marks::ABORT) => PoolPhase::RollingBack,
        mark if progress.has_failed() && (mark.is_some() || in_hand(nodes)) => PoolPhase::RollingBack,
        _ if progress.has_failed() => PoolPhase::Stopped,
        mark if pause.is_some() && (is_left || mark.is_some() || in_hand(nodes)) => PoolPhase::Paused,
        _ if approval::is_awaited(progress) => PoolPhase::AwaitingApproval,
        _ if harmed && !is_returning => PoolPhase::Stopped,
        _ if stop.is_some() && !in_hand(nodes) => PoolPhase::Held,
        Some(mark) if !is_proven(mark) && progress.rolls && is_left => PoolPhase::Canary,
        Some(_) => PoolPhase::Rolling,
        None if group.tag(marks::PROTECTED).is_some() => PoolPhase::Shrinking,
        None if in_hand(nodes) => PoolPhase::Rolling,
        None if is_left || group.counted() > progress.pool.sizes.max as usize => PoolPhase::NotStarted,
        None => PoolPhase::Settled,
    }
}

/// For a group that we roll and do not own. `pause` is the value of its pause, if it has one.
pub fn of_discovered(pause: Option<&str>, awaits_approval: bool, harmed: bool, nodes: &[NodeStatus]) -> PoolPhase {
    let is_left = nodes.iter().any(|node| !node.reasons.is_empty() || node.requested);
    match pause {
        Some(marks::ABORT) if in_hand(nodes) => PoolPhase::RollingBack,
        Some(marks::ABORT) => PoolPhase::Stopped,
        Some(_) if is_left || in_hand(nodes) => PoolPhase::Paused,
        _ if awaits_approval => PoolPhase::AwaitingApproval,
        _ if harmed => PoolPhase::Stopped,
        _ if in_hand(nodes) => PoolPhase::Rolling,
        _ if is_left => PoolPhase::NotStarted,
        _ => PoolPhase::Settled,
    }
}

pub fn of_leaving(group: &Group, harmed: bool, nodes: &[NodeStatus]) -> PoolPhase {
    match group.tag(marks::PAUSED) {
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
