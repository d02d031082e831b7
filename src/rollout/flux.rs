//! Whether a lack of room is about to pass by itself, so that the node is waited with and not skipped.

use std::sync::Arc;
use std::time::Duration;

use super::reasons::{NoRoom, NoRoomKind, Wait};
use super::turn::{Member, Turn};
use super::{Need, room};
use crate::model::cluster::{Node, Pod};

/// A pod that is still there this long after its grace period is stuck.
const STOPPED_WITHIN: Duration = Duration::from_secs(30);

/// Waits if nodes or pods that are coming or going may be all that is in the way, and says whether it does.
pub fn awaits_change<'a>(turn: &mut Turn<'a>, member: &Member<'a>, why: &NoRoom) -> Result<bool, Need> {
    let patience = turn.job.policy.ready_timeout / 2;
    if why.kind == NoRoomKind::TiedToNode || turn.stalled_for(patience) {
        return Ok(false);
    }
    // Either kind of node is a domain of a hard spread, and takes no pod.
    let is_joining = |node: &Node| !node.ready && turn.since(node.created) < patience;
    let nodes_change = room::departing(turn).next().is_some() || turn.cluster.nodes.iter().any(|it| is_joining(it));
    // A pod that is stopping still holds its ports and repels its like.
    let is_stopping = |pod: &Pod| pod.deleted_at.is_some_and(|at| turn.since(at) < STOPPED_WITHIN);
    // While one is starting, the workload cannot spare another, which would need a place beside its own old pod.
    let is_starting = |pod: &Pod| !pod.ready && pod.started.is_some_and(|at| turn.since(at) < patience);
    let changes = |pod: &Arc<Pod>| if pod.deleted_at.is_some() { is_stopping(pod) } else { is_starting(pod) };
    let workload = turn.movable(member)?.into_iter().find(|pod| pod.id == why.pod).and_then(|pod| pod.workload());
    let workload = workload.map(|id| turn.cluster.workload(&id)).transpose()?;
    let waits = nodes_change || workload.is_some_and(|workload| workload.pods.iter().any(changes));
    if waits {
        turn.wait(Wait::Room(member.name().to_owned(), why.clone()));
    }
    Ok(waits)
}

/// Waits while the run's other pools are at work, and says whether it does. Their drains close nodes and take room for
/// a while. Those jobs have deadlines, and none of them waits for a job that waits here.
pub fn awaits_other_pools(turn: &mut Turn<'_>, member: &Member<'_>, why: &NoRoom) -> bool {
    let going_back = turn.job.turns_back() || turn.memory.ending.is_some();
    let waits = turn.snapshot.others_at_work && why.kind != NoRoomKind::TiedToNode && !going_back;
    if waits {
        turn.wait(Wait::Room(member.name().to_owned(), why.clone()));
        turn.wait(Wait::OtherPools);
        turn.progress();
    }
    waits
}
