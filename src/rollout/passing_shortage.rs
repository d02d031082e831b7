//! Whether a lack of room is about to pass by itself, so that the node is waited with and not skipped.

use std::sync::Arc;
use std::time::Duration;

use super::Need;
use super::marks::{self, Stage};
use super::reasons::{NoRoom, NoRoomKind, Wait};
use super::turn::{Member, Turn};
use crate::model::cluster::{Node, Pod};

/// A pod that is still there this long after its grace period is stuck.
const STOPPED_WITHIN: Duration = Duration::from_secs(30);

/// Waits if nodes or pods that are coming or going may be all that is in the way, and says whether it does.
pub fn awaits_change<'a>(turn: &mut Turn<'a>, member: &Member<'a>, why: &NoRoom) -> Result<bool, Need> {
    let time_limit = turn.job.policy.ready_timeout / 2;
    let is_starting = |pod: &Pod| !pod.ready && pod.started.is_some_and(|at| turn.since(at) < time_limit);
    let pods = turn.movable(member)?;
    let changing = if why.kind == NoRoomKind::TiedToNode {
        // Where volumes may not be read, one that has yet to attach looks like a local one.
        pods.iter().any(|pod| !pod.claims.is_empty() && is_starting(pod))
    } else {
        // A node that is joining or leaving is a domain of a hard spread, and takes no pod.
        let is_drained = |node: &Node| {
            marks::stage(node) == Some(Stage::Draining)
                && !turn.members.iter().any(|it| it.name() == node.name.as_str())
        };
        let node_changes =
            |node: &Arc<Node>| is_drained(node) || (!node.ready && turn.since(node.ready_changed) < time_limit);
        // A pod that is stopping still holds its ports and repels its like. While one is starting, the workload cannot
        // spare another, whose successor would need a place beside it.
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

/// Waits while the run's other pools are at work, and says whether it does. Their drains close nodes and take room for
/// a while. Those jobs have deadlines, and none of them waits for a job that waits here.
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
