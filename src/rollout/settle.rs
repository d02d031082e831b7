//! From an empty node to a terminated instance: the node stays for as long as anything depends on it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::checks::{self, Verdict};
use super::drain::{self, await_workloads};
use super::memory::Drain;
use super::reasons::{Blocker, Lack, Wait};
use super::room::unmoved;
use super::state::NodeState;
use super::turn::{Member, Turn};
use super::{Action, Need, marks};
use crate::model::cluster::{Node, Pod};
use crate::model::job::Goal;
use crate::model::live::Lifecycle;
use crate::model::scheduling::Claim;
use crate::model::workload::WorkloadId;
use crate::model::write::GroupWrite;

/// Load balancers have been seen to send to an excluded node for two to three minutes.
const DEREGISTRATION: Duration = Duration::from_mins(3);

/// How long `member` stays after it is excluded from load balancers.
pub fn deregistration_delay(turn: &Turn<'_>, member: &Member<'_>) -> Result<Duration, Need> {
    if !member.is_live() {
        return Ok(Duration::ZERO);
    }
    if let Some(delay) = turn.job.policy.deregistration_delay {
        return Ok(delay);
    }
    let targeted = turn.cluster.services()?.is_none_or(|all| all.iter().any(|service| service.targets_nodes));
    Ok(if targeted { DEREGISTRATION } else { Duration::ZERO })
}

/// Waits on each empty node, and gives those that nothing depends on any more.
pub fn advance<'a>(turn: &mut Turn<'a>) -> Result<Vec<Member<'a>>, Need> {
    let mut settled = Vec::new();
    for member in turn.in_state(NodeState::Settling) {
        let Some(mut drain) = turn.memory.drains.get(member.id()).cloned() else { continue };
        let outcome = wait_on(turn, &member, &mut drain)?;
        drain.kept &= matches!(outcome, Outcome::Settled);
        turn.memory.drains.insert(member.id().clone(), drain);
        match outcome {
            Outcome::Settled => settled.push(member),
            Outcome::Waiting => {}
            Outcome::Late(wait) => drain::give_up(turn, &member, wait),
            Outcome::Refused(why) => checks::fail_after_drain(turn, &member, why),
        }
    }
    Ok(settled)
}

enum Outcome {
    Settled,
    Waiting,
    Late(Wait),
    /// An `AfterDrain` check has failed.
    Refused(String),
}

fn wait_on<'a>(turn: &mut Turn<'a>, member: &Member<'a>, drain: &mut Drain) -> Result<Outcome, Need> {
    let now = turn.snapshot.now;
    let Some(node) = member.node.filter(|_| !turn.machine_is_gone(member)) else { return Ok(Outcome::Settled) };
    if drain::may_come_back(turn, member, drain) {
        turn.wait(member.lacks(Lack::ReadyOrDead));
        return Ok(Outcome::Waiting);
    }
    // Pods cannot go back to a dead node, and only terminating its instance frees its volumes.
    if !node.ready {
        return Ok(Outcome::Settled);
    }
    if marks::excluded(node) {
        drain.excluded_at.get_or_insert(now);
    }
    let short = unmoved(turn, member, drain)?;
    let moved = short.is_empty();
    if let Some(late) = await_workloads(turn, drain, short) {
        return Ok(Outcome::Late(late));
    }
    if !moved {
        return Ok(Outcome::Waiting);
    }
    match checks::after_drain(turn, member, drain) {
        Verdict::Passed => {}
        Verdict::Waiting => return Ok(Outcome::Waiting),
        Verdict::Failed(why) => return Ok(Outcome::Refused(why)),
    }
    let name = member.name().to_owned();
    let delay = deregistration_delay(turn, member)?;
    if !delay.is_zero() && drain.excluded_at.is_none_or(|at| turn.since(at) < delay) {
        turn.wait(Wait::Deregistration { node: name, delay });
        return Ok(Outcome::Waiting);
    }
    let volumes = attached(turn, node)?;
    let (wait, time_limit) = match protected_pods(turn, member)? {
        blockers if !blockers.is_empty() => (Wait::Drain(name, blockers), turn.job.policy.drain_timeout),
        _ if !volumes.is_empty() => (Wait::Detach { node: name, volumes }, turn.job.policy.ready_timeout),
        _ => return Ok(Outcome::Settled),
    };
    if turn.since(drain::last_move(turn, drain, drain.emptied_at.unwrap_or(now))) >= delay + time_limit {
        return Ok(Outcome::Late(wait));
    }
    turn.wait(wait);
    Ok(Outcome::Waiting)
}

/// The volumes that are attached to `node` for no pod that stays on it.
fn attached(turn: &Turn<'_>, node: &Node) -> Result<Vec<String>, Need> {
    let (mut staying, mut unnamed) = (BTreeSet::new(), 0);
    for pod in turn.cluster.pods_on(node)? {
        for claim in turn.cluster.claims_of(pod)? {
            match claim {
                Claim::Bound(volume) => {
                    unnamed += usize::from(volume.attached_as.is_none());
                    staying.extend(volume.attached_as.iter().chain([&volume.name]));
                }
                Claim::Forbidden => unnamed += 1,
                Claim::Unbound => {}
            }
        }
    }
    let others = |names: Vec<&String>| {
        let names: Vec<String> = names.into_iter().filter(|name| !staying.contains(name)).cloned().collect();
        Some(names).filter(|names| names.len() > unnamed)
    };
    if let Some(names) = others(node.volumes.iter().collect()) {
        return Ok(names);
    }
    // A node stops listing a volume when the detach begins. Its VolumeAttachment goes when that is over.
    let attachments = turn.cluster.attachments()?.into_iter().flatten().filter(|it| it.node == node.name);
    Ok(others(attachments.map(|it| &it.volume).collect()).unwrap_or_default())
}

/// The serving pods that tolerate the cordon and have come back, which would go down with the node.
fn returned_pods<'a>(turn: &Turn<'a>, member: &Member<'a>) -> Result<Vec<&'a Pod>, Need> {
    let pods = member.node.map(|node| turn.cluster.pods_on(node)).transpose()?.unwrap_or_default();
    Ok(pods.iter().map(AsRef::as_ref).filter(|pod| turn.came_back(member, pod) && turn.serves(pod)).collect())
}

pub fn holds_returned_pods<'a>(turn: &Turn<'a>, member: &Member<'a>) -> Result<bool, Need> {
    Ok(returned_pods(turn, member)?.iter().any(|pod| turn.is_followed(pod)))
}

/// Whether this step already terminates a node with returned pods. Their loss shows only in the next step's reads.
fn takes_returned_pods(turn: &Turn<'_>) -> Result<bool, Need> {
    for action in &turn.actions {
        if let Action::Group(GroupWrite::Terminate { instance, .. }) = action
            && let Some(member) = turn.members.iter().find(|it| it.id() == instance)
            && holds_returned_pods(turn, member)?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// How many serving pods of `pod`'s workload may go down with another pool's node, which their PodDisruptionBudget does
/// not know yet. Only nodes whose names sort earlier count, so that two pools do not wait for each other.
fn at_risk_elsewhere(turn: &Turn<'_>, pod: &Pod) -> Result<usize, Need> {
    let Some(id) = pod.workload() else { return Ok(0) };
    let goes_first = |node: &Node| {
        let theirs = marks::group(node) != Some(turn.job.group.as_str());
        theirs && marks::stage(node) == Some(marks::Stage::Draining) && Some(&node.name) < pod.node.as_ref()
    };
    let serving = turn.cluster.workload(&id)?.pods.iter().filter(|pod| turn.serves(pod));
    Ok(serving
        .filter_map(|pod| turn.cluster.node(pod.node.as_ref()?))
        .filter(|it| it.unschedulable && goes_first(it))
        .count())
}

/// The PodDisruptionBudgets that terminating the node would violate by taking its returned pods down.
fn protected_pods<'a>(turn: &Turn<'a>, member: &Member<'a>) -> Result<Vec<Blocker>, Need> {
    let pods = returned_pods(turn, member)?;
    let mut blockers = Vec::new();
    for pod in &pods {
        for budget in turn.cluster.budgets_of(pod)? {
            let lost = pods.iter().filter(|pod| budget.covers(pod)).count() + at_risk_elsewhere(turn, pod)?;
            let blocker = Blocker::Budget { pod: pod.id.clone(), budget: budget.to_string() };
            blockers.extend((lost > budget.disruptions_allowed as usize).then_some(blocker));
        }
    }
    Ok(blockers)
}

/// Terminates a settled member. With `decrement` the group launches nothing in its place.
pub fn terminate<'a>(turn: &mut Turn<'a>, member: &Member<'a>, decrement: bool) -> Result<(), Need> {
    turn.wait(member.lacks(Lack::Termination));
    // AWS refuses while an instance is between states.
    let paired = turn.snapshot.group.replacements.values().any(|id| id == member.id());
    if !(paired || matches!(member.state, Lifecycle::InService | Lifecycle::Standby)) {
        return Ok(());
    }
    if holds_returned_pods(turn, member)? && takes_returned_pods(turn)? {
        return Ok(());
    }
    let Some(drain) = turn.memory.drains.get(member.id()) else { return Ok(()) };
    let mut late: BTreeSet<WorkloadId> = turn.shortfalls(&drain.baseline)?.into_iter().map(|it| it.workload).collect();
    late.extend(returned_pods(turn, member)?.into_iter().filter_map(Pod::workload));
    let owed: Vec<_> = drain.baseline.clone().into_iter().filter(|(id, _)| late.contains(id)).collect();
    turn.memory.owed.extend(owed.into_iter().filter(|_| member.is_live() || !turn.job.is_rollback()));
    if matches!(turn.job.goal, Goal::Replace(_)) && !decrement {
        turn.memory.written.replaced = true;
    }
    turn.memory.since.crowded = None;
    turn.actions.push(Action::Group(GroupWrite::Terminate { instance: member.id().clone(), decrement }));
    Ok(())
}
