//! The end of each step: the marks that every node should have, and whether the job is over.

use std::sync::Arc;
use std::time::Duration;

use super::marks::{self, Failure, Marks, Stage};
use super::reasons::{Lack, Obstacle, Wait};
use super::state::{NodeState, Phase};
use super::turn::{Member, READ_LAG, Turn};
use super::{Action, Decision, End, Need, Undo, approval, capacity, checks, max_size, reduce, returning, settle};
use crate::model::cluster::{Node, Pod};
use crate::model::error_type::ErrorType;
use crate::model::holdup::{Holdup, Holdups};
use crate::model::job::Goal;
use crate::model::live::Lifecycle;
use crate::model::marks::EKS_NODE_GROUP;
use crate::model::policy::OldNodes;
use crate::model::write::GroupWrite;

/// How long a job stays to delete the Node of a terminated instance. A termination hook can take hours, and then
/// the cloud's node controller or a later run deletes it.
const SHUTDOWN: Duration = Duration::from_mins(2);

pub fn decide(mut turn: Turn<'_>, done: bool) -> Result<Decision, Need> {
    if turn.is_draining() {
        turn.progress();
    }
    let mut end = turn.memory.ending.clone();
    let (job, mut undo, mut rests) = (turn.job, Vec::new(), false);
    if !turn.rolls_back() {
        let shutting_down = clear_strays(&mut turn)?;
        let done = done && !has_just_left_short(&turn)?;
        let waits = turn.asks_approval && !turn.stalled_for(time_limit(&turn));
        rests = waits && !shutting_down && is_at_rest(&turn);
        end = if waits { None } else { conclude(&mut turn, done, shutting_down) };
    }
    for member in turn.members.clone() {
        let Some(node) = member.node.filter(|_| !turn.is_set_aside(&member)) else { continue };
        let patch = match turn.rolls_back() {
            // Leave the nodes to the rollback job, which patches them only after the failure is recorded.
            true => None,
            false => {
                let shields = rests && approval::is_involved(&turn, &member);
                let marks = mark(&mut turn, &member, node, end.is_some() || rests)?;
                Marks { scale_down_disabled: marks.scale_down_disabled || shields, ..marks }.patch(node, &job.group)
            }
        };
        let marked = patch.as_ref().map(|patch| node.patched(patch));
        undo.extend(marks::reopen(marked.as_ref().unwrap_or(node)).map(|it| Undo::Reopen(node.name.clone(), it)));
        turn.actions.extend(patch.map(|patch| Action::Patch(node.name.clone(), patch)));
    }
    let surged = turn.cluster.pods.values().flatten().filter_map(|pod| Some((pod, pod.surged.as_ref()?)));
    let surging =
        turn.actions.iter().filter_map(|it| if let Action::SurgePod(pod, how) = it { Some((pod, how)) } else { None });
    let is_ours = |name: &_| turn.being_drained().iter().any(|member| member.node.is_some_and(|it| it.name == *name));
    for (pod, how) in surged.chain(surging).filter(|(pod, _)| pod.deleted_at.is_none() && pod.node.iter().any(is_ours))
    {
        undo.push(Undo::RestorePod(pod.id.clone(), how.clone()));
    }
    if rests && turn.actions.is_empty() {
        approval::begin_rest(&mut turn);
    }
    Ok(decision(turn, end, undo))
}

pub fn decision(mut turn: Turn<'_>, end: Option<End>, undo: Vec<Undo>) -> Decision {
    let attempts = turn.memory.trials.under_way();
    let takes_gate = end.is_none() && checks::takes_gate(&turn);
    let Turn { actions, milestones, waiting, memory, .. } = turn;
    Decision { actions, undo, milestones, waiting, attempts, takes_gate, end, memory }
}

/// Whether no node is between two states, so that all can be left as they are.
fn is_at_rest(turn: &Turn<'_>) -> bool {
    let is_moving = |it: &Member| may_be_in_standby(turn, it) || it.state == Lifecycle::EnteringStandby;
    !turn.is_draining()
        && turn.count(|state| matches!(state, NodeState::Marked | NodeState::Returning)) == 0
        && !turn.members.iter().any(is_moving)
        && !max_size::is_unseen(turn)
}

/// Whether this step dropped a drain that left a workload short. The next step adds that workload to `owed`.
fn has_just_left_short(turn: &Turn<'_>) -> Result<bool, Need> {
    let dropped = |it: &&Member| it.stage() == Some(Stage::Draining) && !turn.state(it).is_cordoned();
    for node in turn.members.iter().filter(dropped).filter_map(|member| member.node) {
        if turn.shortfalls(&marks::baseline(node))?.iter().any(|it| !turn.memory.owed.contains_key(&it.workload)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// How the job ends, if it does now.
fn conclude(turn: &mut Turn<'_>, done: bool, shutting_down: bool) -> Option<End> {
    let returning = turn.count(|state| matches!(state, NodeState::Returning | NodeState::Marked)) > 0;
    if done {
        turn.end(End::Done);
    } else if turn.stalled_for(time_limit(turn)) && turn.count(|state| state == NodeState::Returning) == 0 {
        let error_type = if turn.lacks_capacity() { ErrorType::NoCapacity } else { ErrorType::Other };
        let holdups = turn.waiting.iter().flat_map(Wait::holdups).collect();
        turn.end(End::Stopped(turn.timed_out(time_limit(turn)), error_type, holdups));
        // Returning its Standby nodes has a time limit of its own.
        turn.progress();
    }
    let ending = turn.memory.ending.clone()?;
    // Ending the job can move Standby nodes to `Returning`, so count again.
    let returning = returning || turn.count(|state| state == NodeState::Returning) > 0;
    let unsure = turn.members.iter().any(|member| may_be_in_standby(turn, member)) || max_size::is_unseen(turn);
    if unsure {
        turn.wait(Wait::ReadsToCatchUp);
    }
    let surged_pods = turn.members.iter().any(|it| it.stage() == Some(Stage::Draining) && has_surged_pod(turn, it));
    if returning || unsure || shutting_down || surged_pods || !turn.memory.drains.is_empty() {
        return None;
    }
    let mut reasons: Vec<String> = turn.memory.skipped.values().map(Obstacle::to_string).collect();
    if let End::Deferred(why) | End::Stopped(why, ..) = &ending {
        reasons.retain(|reason| reason != why);
        reasons.insert(0, why.clone());
    }
    let troubled = !(turn.memory.skipped.is_empty() && turn.memory.left_behind.is_empty());
    reasons.extend(turn.memory.left_behind.iter().cloned());
    let is_for_check = |id| matches!(turn.memory.skipped.get(id), Some(Obstacle::Check(_)));
    if !turn.memory.failures.keys().all(is_for_check) {
        reasons.push(format!("a drain cost a workload pods, so {NOT_AGAIN}"));
    } else if !turn.memory.failures.is_empty() {
        reasons.push(NOT_AGAIN.to_owned());
    }
    if (troubled || ending != End::Done)
        && let Some(write) = unpoint(turn)
    {
        turn.actions.push(Action::Group(write));
        let unproven = if turn.phase.is_unproven() { "no node has proven the new version, so " } else { "" };
        reasons.push(format!("{unproven}the group launches the old one again"));
    }
    let own = if let End::Stopped(_, it, _) | End::RollBack(_, it) = ending { it } else { ErrorType::Other };
    let harm = (!turn.memory.failures.is_empty()).then_some(ErrorType::BlockedDrain);
    let error_type = turn.memory.skipped.values().map(Obstacle::error_type).chain(harm).fold(own, Ord::min);
    Some(match ending {
        End::Done if !troubled => End::Done,
        End::Deferred(_) if !troubled => End::Deferred(reasons.join("; ")),
        End::Done | End::Deferred(_) | End::AwaitsApproval | End::Stopped(..) | End::RollBack(..) => {
            End::Stopped(reasons.join("; "), error_type, holdups(turn))
        }
    })
}

fn holdups(turn: &Turn<'_>) -> Holdups {
    let memory = &turn.memory;
    if !memory.failures.is_empty() {
        return [Holdup::NeedsRetry].into();
    }
    let mut holdups = if let Some(End::Stopped(.., own)) = &memory.ending { own.clone() } else { Holdups::new() };
    holdups.extend(memory.skipped.values().flat_map(Obstacle::holdups));
    holdups.extend(memory.given_up_checks.iter().cloned().map(Holdup::Check));
    holdups
}

/// How long EKS's own hook can hold a terminated instance of a managed node group.
const EKS_TERMINATION_HOOK: Duration = Duration::from_mins(30);

/// How long the job may go without progress. A wait for our own writes to show gets longer, as AWS reads lag.
fn time_limit(turn: &Turn<'_>) -> Duration {
    let for_reads = |wait: &Wait| {
        matches!(wait, Wait::NewSizes | Wait::Protection(_) | Wait::ProtectionLifted | Wait::Node(_, Lack::Shutdown))
    };
    let timeout = turn.job.policy.ready_timeout;
    if turn.job.foreign && turn.members.is_empty() && turn.snapshot.group.tag(EKS_NODE_GROUP).is_some() {
        return timeout.max(EKS_TERMINATION_HOOK + 5 * READ_LAG);
    }
    if turn.waiting.iter().any(for_reads) { timeout.max(5 * READ_LAG) } else { timeout }
}

const NOT_AGAIN: &str = "no node of this pool is drained until the file changes or `poolwright roll --retry`";

impl Turn<'_> {
    /// Stops the job if a node records that an earlier drain harmed a workload under the same revision of the file.
    pub fn stop_for_recorded_failure(&mut self) {
        let on_record = |member: &Member<'_>| {
            let failure = member.node.and_then(marks::failure).filter(|_| self.failure_of(member).is_some())?;
            let spared = self.replacement().is_some_and(|it| it.spared.contains(member.id()));
            let ours = self.memory.failures.contains_key(member.id());
            (!spared && !ours).then(|| format!("in an earlier run, at {}, {}; {NOT_AGAIN}", member.name(), failure.why))
        };
        if let Some(why) = self.members.iter().find_map(on_record).filter(|_| self.count(NodeState::is_queued) > 0) {
            self.memory.harmed_before = true;
            self.end(End::Stopped(why, ErrorType::BlockedDrain, [Holdup::NeedsRetry].into()));
        }
    }
}

/// The write that restores the previous launch template version, so that scale-ups during a stopped rollout do not
/// launch a version that is unproven or has failed in another pool.
fn unpoint(turn: &Turn<'_>) -> Option<GroupWrite> {
    let in_use = turn.members.iter().any(|member| turn.is_new(member) && capacity::is_capacity(turn, member));
    let failed_elsewhere = matches!(turn.snapshot.held, Some(End::Stopped(..)));
    let rollback = turn.replacement()?.rollback.as_ref()?;
    let lacked_capacity = matches!(turn.memory.ending, Some(End::Stopped(_, ErrorType::NoCapacity, _)));
    // A killed run may have moved the group. It must not be left on a version that lacks machines or its approval.
    let unapproved = turn.job.needs_approval();
    let back = rollback.pointing_back().filter(|_| lacked_capacity || unapproved);
    let unpoint = rollback.unpoint.clone().or(back);
    unpoint.filter(|_| failed_elsewhere || (turn.phase.is_unproven() && (unapproved || !in_use)))
}

/// Whether an earlier run may have sent `member` to Standby without reads showing it yet. The node must keep its stage
/// annotation, or it would later look as if somebody else had put it in Standby.
fn may_be_in_standby(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    let lagging = turn.memory.since.job.is_some_and(|at| turn.since(at) <= READ_LAG);
    let theirs = !turn.memory.claimed.contains(member.id());
    lagging && theirs && member.stage() == Some(Stage::Surging) && member.state == Lifecycle::InService
}

fn has_surged_pod(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    // Unread pods can count as none here, because `mark` requests them.
    let pods = member.node.map(|node| turn.cluster.pods_on(node)).transpose().ok().flatten().unwrap_or_default();
    !turn.memory.may_not_surge && pods.iter().any(|pod| pod.surged.is_some() && pod.deleted_at.is_none())
}

/// The marks that `member`'s node should have. Also restores its surged pods once the drain is over.
fn mark<'t, 'a>(turn: &'t mut Turn<'a>, member: &Member<'a>, node: &'a Node, over: bool) -> Result<Marks<'t>, Need> {
    let state = turn.state(member);
    let mut restoring = false;
    if !state.is_cordoned() && member.stage() == Some(Stage::Draining) {
        turn.cluster.pods_on(node)?;
        restoring = has_surged_pod(turn, member);
        for pod in turn.cluster.pods_on(node)?.iter().filter(|pod| restoring && pod.deleted_at.is_none()) {
            turn.actions.extend(pod.surged.clone().map(|how| Action::RestorePod(pod.id.clone(), how)));
        }
    }
    let turn = &*turn;
    let ours_in_standby =
        member.in_standby() && (member.stage().is_some() || turn.memory.claimed.contains(member.id()));
    let stage = match state {
        _ if restoring => Some(Stage::Draining),
        NodeState::Draining | NodeState::Settling => Some(Stage::Draining),
        NodeState::Returning if member.state == Lifecycle::EnteringStandby => Some(Stage::Surging),
        NodeState::Returning => Some(Stage::Returning),
        // A drain that a killed run began keeps its place at the head of the queue.
        NodeState::Standby | NodeState::Outdated if member.stage() == Some(Stage::Draining) && !over => member.stage(),
        NodeState::Marked | NodeState::Standby => Some(Stage::Surging),
        // Keep the stage: a later rollout must still terminate a replacement for this node.
        NodeState::Staying | NodeState::Outdated | NodeState::Skipped
            if (turn.phase == Phase::Reducing || turn.memory.half_returned.contains(member.id()))
                && member.stage() == Some(Stage::Returning) =>
        {
            member.stage()
        }
        NodeState::Staying | NodeState::Outdated | NodeState::Skipped => {
            (ours_in_standby || may_be_in_standby(turn, member)).then_some(Stage::Surging)
        }
    };
    let recorded = marks::desired(node);
    let desired = match state {
        NodeState::Returning => Some(returning::desired_after(turn, member)),
        NodeState::Marked => recorded.or(Some(turn.snapshot.group.desired_capacity)),
        _ => recorded.filter(|_| stage.is_some()),
    };
    let mut baseline = match turn.memory.drains.get(member.id()) {
        Some(drain) => drain.baseline.clone(),
        None => turn.recorded_baseline(member)?,
    };
    if !state.is_cordoned() {
        // A drain may have ended in this step, after `workloads::review` updated `owed`.
        let unreviewed = node.unschedulable || turn.memory.restores_sizes;
        let short = if unreviewed { turn.shortfalls(&baseline)? } else { Vec::new() };
        baseline.retain(|id, _| turn.memory.owed.contains_key(id) || short.iter().any(|it| it.workload == *id));
    }
    let fresh = turn.memory.failures.get(member.id()).map(|why| Failure { revision: &turn.job.revision, why });
    // Keep a failure from an older revision while a workload is short: it shows that our drain was the cause.
    let kept = marks::failure(node).filter(|_| !baseline.is_empty() && !state.is_cordoned() && !turn.job.retry);
    // In a rollback the group's tag records the failed version, so the node's annotation can go.
    let is_over = turn.job.is_rollback() && !turn.job.only_holds();
    let superseded = is_over && !turn.job.foreign && baseline.is_empty();
    let asked = turn.replacement().is_some_and(|it| it.requested.contains(member.id()));
    let lasting = Marks {
        stage,
        desired,
        surplus: (turn.memory.given_up_for.get(member.id()).cloned())
            .or_else(|| marks::surplus(node))
            .filter(|_| stage == Some(Stage::Returning)),
        baseline,
        failure: fresh.or_else(|| turn.failure_of(member)).or(kept).filter(|_| !superseded),
        requested: asked || (!is_over && marks::requested(node)),
        scale_down_disabled: stage.is_some(),
        consent: approval::mark(turn, member),
        ..Marks::default()
    };
    // A shrink tags the group before it marks nodes, because the tag tells a later run to check the nodes.
    let announced = turn.phase != Phase::Reducing || reduce::may_have_marked_nodes(&turn.snapshot.group);
    let passing = !over && announced && turn.memory.ending.is_none() && !member.autoscaler_is_deleting();
    let policy = &turn.job.policy;
    let old_nodes = match policy.old_nodes {
        _ if turn.phase == Phase::RollingBack => OldNodes::Cordon,
        // No node is cordoned before its own pass, its zone's turn or the version's approval.
        OldNodes::Cordon if policy.drains_singly() || policy.one_zone_at_a_time || turn.job.needs_approval() => {
            OldNodes::Avoid
        }
        chosen => chosen,
    };
    Ok(match state {
        NodeState::Draining | NodeState::Settling => {
            let emptied = state == NodeState::Settling && !settle::deregistration_delay(turn, member)?.is_zero();
            Marks { cordon: true, exclude: emptied || marks::excluded(node), ..lasting }
        }
        NodeState::Outdated | NodeState::Marked | NodeState::Standby if passing => {
            // A shrink may yet choose other nodes, so it neither cordons nor taints them in advance.
            let certain = !matches!(turn.job.goal, Goal::Resize { .. });
            // Do not cordon a node that lacks room elsewhere or has a workload short: its pods may need to run here.
            let needed = turn.memory.without_room.contains_key(member.id()) || !lasting.baseline.is_empty();
            let cordon = certain && old_nodes == OldNodes::Cordon && turn.on_hold().is_none() && !needed;
            Marks { scale_down_disabled: true, avoid: certain && old_nodes == OldNodes::Avoid, cordon, ..lasting }
        }
        // cluster-autoscaler would remove an empty new node, so set scale-down-disabled on it. Not while only waiting
        // for a new pool: no tag records that wait, so after a kill and a revert nothing would take the mark off.
        NodeState::Staying if !over && turn.replacement().is_some_and(|it| !it.awaits_all) && !turn.existed(member) => {
            Marks { scale_down_disabled: !member.autoscaler_is_deleting(), ..lasting }
        }
        _ => lasting,
    })
}

/// Deletes the Node objects of drained instances that have terminated, and unmarks other nodes that left the group.
/// Returns whether the job should wait for a termination.
fn clear_strays(turn: &mut Turn<'_>) -> Result<bool, Need> {
    let (group, machines) = (&turn.snapshot.group, &turn.snapshot.machines);
    let mut waiting = Vec::new();
    for node in turn.strays.clone() {
        let is_its = |id| turn.index.node(id, machines).is_some_and(|it| it.name == node.name);
        let listed = group.instances.iter().map(|instance| &instance.id).find(|id| is_its(id));
        let instance = node.instance.as_ref().or_else(|| machines.keys().find(|id| is_its(id)));
        let terminated = listed.is_some() || instance.is_some_and(|id| turn.memory.written.terminated.contains(id));
        let drained = marks::stage(node) == Some(Stage::Draining);
        let gone = match instance.and_then(|id| machines.get(id)) {
            Some(machine) => machine.gone,
            None => drained && listed.is_none() && is_empty(turn, node)?,
        };
        if drained && gone {
            turn.actions.push(Action::DeleteNode(node.name.clone()));
        } else if drained && terminated {
            // A termination hook's handler may need the Node, and the kubelet would only register it again.
            waiting.push(Wait::Node(node.name.to_string(), Lack::Shutdown));
        } else if let Some(patch) = Marks::default().patch(node, &turn.job.group) {
            turn.actions.push(Action::Patch(node.name.clone(), patch));
        }
    }
    waiting.extend(close_latecomers(turn));
    let terminating = turn.actions.iter().any(|it| matches!(it, Action::Group(_)));
    let stays = !waiting.is_empty() && !turn.stalled_for(SHUTDOWN);
    if turn.memory.drains.is_empty() && turn.count(NodeState::is_queued) == 0 {
        turn.waiting.extend(waiting);
    }
    Ok(stays || terminating)
}

/// An instance that we terminated while it booted runs on under a termination hook, and may still join and take pods.
/// Cordons such nodes, and returns a wait for each instance that is not cordoned yet.
fn close_latecomers(turn: &mut Turn<'_>) -> Vec<Wait> {
    let machines = &turn.snapshot.machines;
    let mut waiting = Vec::new();
    for id in turn.memory.written.terminated.iter().filter(|id| machines.get(id).is_some_and(|it| !it.gone)) {
        let node = turn.index.node(id, machines);
        if node.is_none_or(|node| marks::group(node).is_none()) {
            waiting.push(Wait::Node(id.to_string(), Lack::Shutdown));
            let closed = Marks { stage: Some(Stage::Draining), cordon: true, ..Marks::default() };
            let patch = node.and_then(|node| Some((node.name.clone(), closed.patch(node, &turn.job.group)?)));
            turn.actions.extend(patch.map(|(name, patch)| Action::Patch(name, patch)));
        }
    }
    waiting
}

fn is_empty(turn: &Turn<'_>, node: &Node) -> Result<bool, Need> {
    let stays = |pod: &Arc<Pod>| pod.is_daemon() || pod.mirror || pod.deleted_at.is_some();
    Ok(!node.ready || turn.cluster.pods_on(node)?.iter().all(stays))
}
