//! Detects a temporary lack of room, so that the job waits instead of skipping the node.

use std::sync::Arc;
use std::time::Duration;

use super::Need;
use super::marks::{self, Stage};
use super::reasons::{NoRoom, NoRoomKind, Wait};
use super::turn::{Member, Turn};
use crate::model::cluster::{Node, Pod};

/// A pod that is still there this long after its grace period is stuck.
const STOPPED_WITHIN: Duration = Duration::from_secs(30);

/// Waits if nodes or pods that are starting or stopping may explain the lack of room. Returns whether it waits.
pub fn awaits_change<'a>(turn: &mut Turn<'a>, member: &Member<'a>, why: &NoRoom) -> Result<bool, Need> {
    let time_limit = turn.job.policy.ready_timeout / 2;
    let is_starting = |pod: &Pod| !pod.ready && pod.started.is_some_and(|at| turn.since(at) < time_limit);
    let pods = turn.movable(member)?;
    let changing = if why.kind == NoRoomKind::TiedToNode {
        // If RBAC hides volumes, a volume that has yet to attach looks like a local volume.
        pods.iter().any(|pod| !pod.claims.is_empty() && is_starting(pod))
    } else {
        // A joining or leaving node counts as a topology spread domain, but accepts no pods.
        let is_drained = |node: &Node| {
            marks::stage(node) == Some(Stage::Draining)
                && !turn.members.iter().any(|it| it.name() == node.name.as_str())
        };
        let node_changes =
            |node: &Arc<Node>| is_drained(node) || (!node.ready && turn.since(node.ready_changed) < time_limit);
        // A terminating pod still holds its host ports and counts for anti-affinity. While a pod is starting, the
        // workload cannot spare another, so a move needs room for an extra pod.
        let pod_changes =
            |pod: &Arc<Pod>| pod.deleted_at.map_or_else(|| is_starting(pod), |at| turn.since(at) < STOPPED_WITHIN);
        let workload = pods.iter().find(|pod| pod.id == why.pod).and_then(|pod| pod.workload());
        let workload = workload.map(|id| turn.cluster.workload(&id)).transpose()?;
        turn.cluster.nodes.iter().any(node_changes) || workload.is_some_and(|it| it.pods.iter().any(pod_changes))
    };
    let waits = changing && !turn.stalled_for(time_limit);
    if waits {
        turn.wait(Wait::Room(member.name().to_owned(), why.clone()));
    }
    Ok(waits)
}

/// Waits while other pools of the run are rolling, as their drains take up room for a while. Returns whether it waits.
/// This cannot deadlock: those jobs have deadlines, and never wait for a job that waits here.
pub fn awaits_other_pools(turn: &mut Turn<'_>, member: &Member<'_>, why: &NoRoom) -> bool {
    let going_back = turn.job.is_rollback() || turn.memory.ending.is_some();
    let waits = turn.snapshot.others_at_work && why.kind != NoRoomKind::TiedToNode && !going_back;
    if waits {
        turn.wait(Wait::Room(member.name().to_owned(), why.clone()));
        turn.wait(Wait::OtherPools);
        turn.progress();
    }
    waits
}
