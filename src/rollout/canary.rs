//! Judges a new version: the checks that prove it, and the failures that roll it back at any point of the rollout.

use std::time::Duration;

use super::capacity::{self, Capacity};
use super::failure::fail;
use super::memory::Boot;
use super::reasons::{NoRoomKind, Obstacle, Wait};
use super::state::{Lacking, NodeState, Phase};
use super::turn::{Member, Turn};
use super::{Action, Need, approval, checks, drain, marks, room, settle};
use crate::model::job::{Approval, Replacement};
use crate::model::marks::RolloutMark;
use crate::model::milestone::Milestone;
use crate::model::words;

/// A new instance profile can fail launches for a minute or so. Longer failures are blamed on the version.
pub const LAUNCH_FAILURE_GRACE: Duration = Duration::from_mins(2);

/// How long a new node may be NotReady once the version is proven. In a large pool some node will miss a heartbeat.
const FLAP_GRACE: Duration = Duration::from_mins(1);

/// Once the version is proven, an instance that disappears this soon without joining counts as reclaimed or scaled in.
const SLOWEST_BOOT: Duration = Duration::from_mins(5);

/// How many nodes are searched for a pod, and how many of them are read at once.
const SEARCHED: usize = 48;
const READ_AT_ONCE: usize = 8;

/// Tracks each new instance from launch, and fails the version if an instance never serves or stops serving.
pub fn watch_new_nodes(turn: &mut Turn<'_>, capacity: &Capacity) -> Result<(), Need> {
    let now = turn.snapshot.now;
    let mut failure = vanished(turn).or_else(|| failed_launch(turn, capacity));
    for member in turn.members.clone().iter().filter(|member| turn.is_new(member)).collect::<Vec<_>>() {
        let (serves, booting) = (capacity::is_capacity(turn, member), capacity::is_booting(turn, member));
        let first_seen = Boot { seen: now, joined: false, served: false, lost: None };
        let mut boot = turn.memory.boots.remove(member.id()).unwrap_or(first_seen);
        boot.joined |= member.node.is_some();
        if serves && !std::mem::replace(&mut boot.served, true) && !turn.existed(member) {
            turn.milestones.push((member.name().to_owned(), Milestone::Ready));
            turn.memory.since.crowded = None;
            turn.memory.without_room.values_mut().for_each(|(stands_until, _)| *stands_until = now);
            turn.progress();
        }
        // A reclaimed machine, or one that others have cordoned or are updating, says nothing about the version.
        let excused = turn.machine_is_gone(member) || member.node.is_some_and(marks::cordoned_by_others);
        boot.lost = boot.lost.or(Some(now)).filter(|_| boot.served && booting && !member.ready && !excused);
        let timeout = turn.job.policy.ready_timeout;
        let grace =
            if turn.phase.is_unproven() && !member.is_live() { Duration::ZERO } else { FLAP_GRACE.min(timeout) };
        let is_being_checked = turn.unadmitted.contains_key(member.id());
        let late = booting && !boot.served && !is_being_checked && turn.since(boot.seen) >= timeout;
        if failure.is_none() && (late || boot.lost.is_some_and(|at| turn.since(at) >= grace)) {
            let wait = capacity::wait_for(turn, member)?.map(|wait| wait.to_string()).unwrap_or_default();
            failure = Some(match late {
                true => format!("gave up after {} waiting for {wait}", words::span(timeout.as_secs())),
                false => format!("a new node stopped serving, and left us waiting for {wait}"),
            });
        }
        turn.memory.boots.insert(member.id().clone(), boot);
    }
    if let Some(why) = failure {
        fail(turn, &why);
    } else if let Some(why) = turn.unadmitted.values().flatten().next().cloned() {
        fail(turn, &why);
    }
    Ok(())
}

/// Whether a new node has stopped serving. No old node should go until it recovers or fails the version.
pub fn in_doubt(turn: &Turn<'_>) -> bool {
    turn.memory.boots.values().any(|boot| boot.lost.is_some())
}

/// Reports a new instance that disappeared before it joined. cluster-autoscaler terminates unregistered instances and
/// lowers desired capacity, so no launch failure shows.
fn vanished(turn: &mut Turn<'_>) -> Option<String> {
    let gone = |id: &_| !turn.members.iter().any(|member| member.id() == id);
    let gone: Vec<_> = turn.memory.boots.extract_if(.., |id, _| gone(id)).collect();
    let counts = |boot: &Boot| !boot.joined && (turn.phase.is_unproven() || turn.since(boot.seen) >= SLOWEST_BOOT);
    let (id, _) = gone.iter().find(|(id, boot)| counts(boot) && !turn.memory.written.terminated.contains(id))?;
    let cause = turn.snapshot.launch_failure.as_ref().map(|it| format!(" ({})", it.message)).unwrap_or_default();
    Some(format!("{id} was terminated before it joined the cluster{cause}"))
}

fn failed_launch(turn: &mut Turn<'_>, capacity: &Capacity) -> Option<String> {
    let group = &turn.snapshot.group;
    let failure = turn.snapshot.launch_failure.as_ref().filter(|_| capacity.booting == 0);
    let broken = failure.is_some_and(|failure| !failure.no_capacity);
    let since = &mut turn.memory.since.launch_failing;
    *since = since.or(Some(turn.snapshot.now)).filter(|_| broken);
    let hopeless = since.is_some_and(|at| turn.since(at) >= LAUNCH_FAILURE_GRACE);
    // `maxSize` is not raised while a node returns from Standby, so a missing launch is not a failure then.
    let awaited = capacity.owed > 0 && turn.count(|state| state == NodeState::Returning) == 0;
    let stalled = awaited && turn.stalled_for(turn.job.policy.ready_timeout);
    // A lack of capacity says nothing about the version. The job stops for it as for any other stall.
    if hopeless || (stalled && (broken || (turn.phase.is_unproven() && failure.is_none()))) {
        return Some(
            failure.map_or_else(|| turn.timed_out(turn.job.policy.ready_timeout), |failure| failure.message.clone()),
        );
    }
    // A fall in desired capacity may mean that the canary was launched and terminated between polls, or between runs.
    let surged = turn.in_state(NodeState::Standby);
    let mut lowered = surged.iter().filter(|it| it.node.and_then(marks::desired) > Some(group.desired_capacity));
    // Between runs, a healthy but empty canary may have been scaled in. So try another if an outdated node is left.
    let is_last_try = turn.count(|state| matches!(state, NodeState::Outdated | NodeState::Marked)) == 0;
    let lowered = lowered.any(|it| is_last_try || turn.memory.claimed.contains(it.id()));
    let none_new = capacity.owed == 0 && !turn.members.iter().any(|member| turn.is_new(member));
    // A node that was surged before this run repointed the group was waiting for another version.
    let repointed = turn.replacement().and_then(|it| it.rollback.as_ref()).is_some_and(|it| it.unpoint.is_some());
    (turn.phase.is_unproven() && lowered && none_new && !repointed)
        .then(|| "the replacement was terminated before it could prove the version".to_owned())
}

/// Updates the canary's phase, and records the version as proven once the soak is over.
pub fn judge(turn: &mut Turn<'_>, replacement: &Replacement) -> Result<(), Need> {
    if !turn.phase.is_unproven() {
        return Ok(());
    }
    checks::heed_soak(turn);
    if turn.rolls_back() {
        return Ok(());
    }
    let (policy, now) = (&turn.job.policy, turn.snapshot.now);
    turn.phase = lacking(turn)?.map_or(Phase::Soak, Phase::Canary);
    let since = &mut turn.memory.since;
    since.soak = since.soak.or(Some(now)).filter(|_| turn.phase == Phase::Soak);
    // Needing another drain to get a pod onto a new node is not the canary's fault, so its deadline is reset.
    since.first_soak = since.first_soak.or(since.soak).filter(|_| turn.phase != Phase::Canary(Lacking::PodOnNewNode));
    let (soak, first_soak) = (since.soak, since.first_soak);

    let canaries = new_nodes(turn);
    let has_soaked = replacement.approval == Approval::Given { soaked: true };
    let length = if has_soaked && canaries.iter().any(|it| turn.existed(it)) { Duration::ZERO } else { policy.soak };
    let soaked = soak.is_some_and(|at| checks::have_soaked(turn, &canaries, length) && turn.since(at) >= length);
    if soaked && only_returned_pods(turn)? {
        (turn.phase, turn.memory.since.first_soak) = (Phase::Canary(Lacking::ReturnedPod), None);
    } else if soaked && replacement.approval == Approval::Needed {
        approval::ask_for(turn);
    } else if soaked {
        // The version counts as proven only once the group's tag says so, so a failed write is retried.
        match &replacement.rollback {
            Some(rollback) => {
                let (good, proven) = (rollback.good.clone(), replacement.target.clone());
                let mark = RolloutMark { good, proven, asked: rollback.asked, soaked: rollback.soaked.clone() };
                turn.actions.push(Action::Group(mark.write()));
            }
            None => (turn.memory.written.proven, turn.phase) = (true, Phase::Rolling),
        }
        turn.progress();
    } else if soak.is_some() {
        turn.wait(Wait::Soak(length));
        turn.progress();
    } else if let Some(first) = first_soak.filter(|_| !turn.memory.drains.is_empty() || turn.memory.written.replaced) {
        let moved = turn.memory.drains.values().map(|it| drain::last_move(turn, it, first)).max().unwrap_or(first);
        if turn.since(moved) >= policy.ready_timeout + policy.soak && turn.memory.ending.is_none() {
            fail(turn, &format!("its node and its pods never stayed well for {}", words::span(policy.soak.as_secs())));
        }
    }
    Ok(())
}

/// The new nodes that count as capacity, newest first.
fn new_nodes<'a>(turn: &Turn<'a>) -> Vec<Member<'a>> {
    let serves = |member: &&Member| turn.is_new(member) && capacity::is_capacity(turn, member);
    let mut new: Vec<Member> = turn.members.iter().filter(serves).copied().collect();
    new.sort_by_key(|member| std::cmp::Reverse(member.node.map(|node| node.created)));
    new
}

/// Whether no new node runs a Ready pod, while a drained node holds pods that came back despite the cordon.
fn only_returned_pods(turn: &Turn<'_>) -> Result<bool, Need> {
    for member in turn.being_drained() {
        if settle::holds_returned_pods(turn, &member)? {
            return Ok(first_with_pod(turn, &new_nodes(turn))?.is_none());
        }
    }
    Ok(false)
}

fn lacking(turn: &Turn<'_>) -> Result<Option<Lacking>, Need> {
    let new = new_nodes(turn);
    if new.is_empty() || in_doubt(turn) {
        return Ok(Some(Lacking::NewNode));
    }
    let queued: Vec<Member> = turn.members.iter().filter(|it| turn.state(it).is_queued()).copied().collect();
    let drains = || turn.memory.drains.values().filter(|drain| !drain.surplus);
    // A resumed drain answers for the workloads that it had left short, which may stay so until its node has gone.
    let is_watched = |(id, before)| drains().any(|drain| drain.baseline.get(id) >= Some(before));
    let mut moved = (drains().next().is_some() || turn.memory.written.replaced || queued.is_empty())
        && turn.memory.owed.iter().all(is_watched)
        && turn.count(|state| state == NodeState::Returning) == 0;
    for member in turn.being_drained() {
        let Some(drain) = turn.memory.drains.get(member.id()).filter(|drain| !drain.surplus) else { continue };
        moved &= !checks::awaits_after_drain(turn, &member, drain);
        moved = moved && drain.emptied_at.is_some() && room::unmoved(turn, &member, drain)?.is_empty();
    }
    if !moved {
        return Ok(Some(Lacking::MovedPods));
    }
    // Ignore nodes skipped for a pod that is tied to them. Other skipped nodes still have pods to test the version.
    let is_tied = |it: &Obstacle| matches!(it, Obstacle::NoRoom(_, why) if why.kind == NoRoomKind::TiedToNode);
    let skipped = turn.members.iter().filter(|it| turn.memory.skipped.get(it.id()).is_some_and(|why| !is_tied(why)));
    let old: Vec<Member> = queued.into_iter().chain(skipped.filter(|it| it.wanted).copied()).collect();
    Ok((first_with_pod(turn, &new)?.is_none() && first_with_pod(turn, &old)?.is_some())
        .then_some(Lacking::PodOnNewNode))
}

/// The index of the first of `members` that runs a Ready pod which a drain would move.
pub fn first_with_pod<'a>(turn: &Turn<'a>, members: &[Member<'a>]) -> Result<Option<usize>, Need> {
    for (place, member) in members.iter().enumerate().take(SEARCHED) {
        if place % READ_AT_ONCE == 0 {
            turn.cluster.need_pods_on(members.iter().skip(place).take(READ_AT_ONCE).filter_map(|it| it.node))?;
        }
        if turn.movable(member)?.iter().any(|pod| turn.serves(pod)) {
            return Ok(Some(place));
        }
    }
    Ok(None)
}
