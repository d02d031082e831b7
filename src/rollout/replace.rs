//! Replaces nodes: a canary first, then several at a time.
//!
//! A surge is `EnterStandby` without a decrement. The group launches the replacement itself, so desired
//! capacity is never written and cannot race with cluster-autoscaler.

use super::capacity::{self, Capacity};
use super::reasons::{NoRoom, NoRoomKind, Wait};
use super::retire::{on_target, retire};
use super::room::{self, Verdict, falls_back};
use super::state::{Lacking, NodeState, Phase};
use super::turn::{Member, Turn};
use super::{End, Need, canary, checks, drain, marks, max_size, returning, rollback, settle, surge, workloads};
use crate::model::check::When;
use crate::model::error_type::ErrorType;
use crate::model::job::{Replacement, Which};
use crate::model::live::Lifecycle;
use crate::model::marks::FAILED;
use crate::model::policy::OldNodes;

/// Takes the job one step further, and says whether it is done.
pub fn advance(turn: &mut Turn<'_>, replacement: &Replacement) -> Result<bool, Need> {
    choose(turn, replacement)?;
    let capacity = Capacity::of(turn);
    describe_wait(turn, &capacity)?;
    if turn.phase == Phase::RollingBack {
        return rollback::advance(turn, replacement);
    }
    canary::watch_new_nodes(turn, &capacity)?;
    heed_earlier_failure(turn, replacement);
    let may_start = heed_holds(turn, &capacity);
    if turn.rolls_back() {
        return Ok(false);
    }
    drain::advance(turn)?;
    let settled = settle::advance(turn)?;
    canary::judge(turn, replacement)?;
    if turn.rolls_back() {
        return Ok(false);
    }
    let surplus = returning::advance(turn, &settled)?;
    for member in settled.iter().filter(|member| !surplus.contains(member.id())) {
        retire(turn, &capacity, member)?;
    }
    if turn.count(|state| state == NodeState::Returning) > 0 {
        return Ok(false);
    }
    surge::enter_standby(turn)?;
    if turn.memory.ending.is_some() {
        return Ok(false);
    }
    // Raise `maxSize` only for groups that the file manages, since only there can a later run restore it.
    if replacement.rollback.is_some() {
        max_size::make(turn, capacity.owed);
    }
    if may_start && turn.snapshot.group.launch == replacement.target && rollback::remove_leftovers(turn, replacement)? {
        return Ok(false);
    }
    // Every node that could have supplied a pod to test the version was skipped, so stop and return the drained nodes.
    if turn.phase == Phase::Canary(Lacking::PodOnNewNode) && turn.count(NodeState::is_queued) == 0 {
        turn.end(End::stopped("no pod could be moved to a new node, so the version is unproven".to_owned()));
        return Ok(false);
    }
    if turn.asks_approval {
        return Ok(false);
    }
    let idle = turn.memory.drains.is_empty() && turn.count(NodeState::is_queued) == 0;
    if idle {
        return is_done(turn, replacement, &capacity);
    }
    // Resume an interrupted drain without waiting for workloads: they may recover only once it finishes.
    let resumes =
        turn.members.iter().any(|it| turn.state(it).is_queued() && it.stage() == Some(marks::Stage::Draining));
    let blameless = turn.members.iter().any(|it| it.wanted && it.node.is_some_and(|it| marks::failure(it).is_some()));
    if may_start && on_target(turn, replacement) && (resumes || blameless || workloads::recovered(turn)?) {
        remove_dead(turn, &capacity)?;
        drain_surged(turn, &capacity)?;
        surge::start_next(turn, &capacity)?;
    }
    Ok(false)
}

/// Sets `wanted` on the members that have to go.
pub fn choose(turn: &mut Turn<'_>, replacement: &Replacement) -> Result<(), Need> {
    if let Which::Failed { unproven, .. } = replacement.which {
        rollback::vet(turn, unproven)?;
    }
    for place in 0..turn.members.len() {
        let member = turn.members[place];
        let id = member.id();
        let outdated = replacement.is_outdated(member.instance);
        let requested = replacement.requested.contains(id) || member.node.is_some_and(marks::requested);
        let wanted = match turn.phase {
            Phase::RollingBack => outdated && turn.memory.vetted.get(id) == Some(&false),
            _ => (outdated || requested) && !replacement.spared.contains(id),
        };
        let ours = turn.memory.claimed.contains(id) || member.stage().is_some();
        turn.members[place].wanted = match (member.in_standby(), ours) {
            (false, _) => wanted,
            (true, true) => wanted || turn.is_dead(&member),
            // Leave an instance that somebody else put in Standby alone, unless its machine is gone.
            (true, false) => (outdated || requested) && turn.machine_is_gone(&member),
        };
        if member.state == Lifecycle::InService && member.autoscaler_is_deleting() {
            turn.memory.claimed.remove(id);
        }
        // Restart the job's time limit once for each NotReady old node, which gets `readyTimeout` to recover.
        if wanted && member.node.is_some() && !member.is_live() && turn.memory.since.unready.insert(id.clone()) {
            turn.progress();
        }
    }
    if turn.job.policy.old_nodes == OldNodes::Cordon && turn.phase != Phase::RollingBack {
        skip_tied_nodes(turn)?;
    }
    Ok(())
}

/// Skips the nodes that have a pod tied to them, so that `oldNodes: Cordon` does not cordon them.
fn skip_tied_nodes(turn: &mut Turn<'_>) -> Result<(), Need> {
    let mut unread = turn.in_state(NodeState::Outdated);
    unread.retain(|member| !turn.memory.vetted.contains_key(member.id()));
    turn.need_pods_of(&unread)?;
    for member in unread {
        let tied = room::tied_pod(turn, &member)?;
        turn.memory.vetted.insert(member.id().clone(), tied.is_none());
        tied.into_iter().for_each(|why| _ = turn.skip_without_room(&member, why));
    }
    Ok(())
}

fn describe_wait(turn: &mut Turn<'_>, capacity: &Capacity) -> Result<(), Need> {
    if capacity.owed > 0 {
        let failure = turn.snapshot.launch_failure.as_ref().map(|failure| failure.message.clone());
        turn.wait(Wait::Launch { count: capacity.owed, failure });
    }
    for member in turn.members.clone() {
        let state = turn.state(&member);
        if !state.is_cordoned() && state != NodeState::Skipped {
            turn.waiting.extend(capacity::wait_for(turn, &member)?);
        }
    }
    Ok(())
}

/// A run may have recorded the version as failed too late for this run's plan to see it.
fn heed_earlier_failure(turn: &mut Turn<'_>, replacement: &Replacement) {
    let has_failed = turn.snapshot.group.tag(FAILED) == Some(&replacement.version_key);
    if has_failed && !turn.job.retry && turn.on_hold().is_none() {
        turn.end(End::RollBack("this version has failed in an earlier run".to_owned(), ErrorType::FailedCanary));
    }
}

/// Ends the job on a pause, an abort, a closed window or a recorded drain failure. Returns whether work may start.
fn heed_holds(turn: &mut Turn<'_>, capacity: &Capacity) -> bool {
    turn.stop_for_recorded_failure();
    let Some(hold) = turn.on_hold() else { return true };
    turn.memory.aborted |= matches!(hold, End::RollBack(..));
    // A canary replaced in place has no old node to return to, so wait for its verdict despite the hold.
    let awaits_verdict = turn.phase.is_unproven() && turn.memory.written.replaced && capacity.awaiting();
    if matches!(hold, End::RollBack(..)) || (turn.count(NodeState::is_queued) > 0 && !awaits_verdict) {
        turn.end(hold);
    }
    false
}

fn is_done(turn: &mut Turn<'_>, replacement: &Replacement, capacity: &Capacity) -> Result<bool, Need> {
    let written = &turn.memory.written;
    let unseen = turn.snapshot.group.spec.min_size < replacement.min_size;
    let changes_version = replacement.rollback.as_ref().is_some_and(|rollback| rollback.failed.is_some());
    let has_new =
        capacity.awaiting() || turn.members.iter().any(|it| turn.is_new(it) && capacity::is_capacity(turn, it));
    // The run that replaced the last node may have been killed before its checks had passed.
    let brings_nodes = written.replaced || replacement.awaits_all;
    let owes_proof = changes_version || checks::has_any(turn, When::Soak) || turn.job.needs_approval();
    let awaits_proof = turn.phase.is_unproven() && has_new && (brings_nodes || owes_proof);
    let awaits_nodes = (brings_nodes || checks::has_any(turn, When::NodeReady))
        && (capacity.awaiting() || unseen || !turn.unadmitted.is_empty());
    let awaits = (awaits_proof || awaits_nodes) && !falls_back(turn, capacity);
    // A read from before the group was repointed lacks the instances that it launched just before.
    Ok(workloads::recovered(turn)? && !awaits && (replacement.rollback.is_none() || on_target(turn, replacement)))
}

/// Dead outdated nodes go first and need no surge: they would keep the count short for ever.
fn remove_dead(turn: &mut Turn<'_>, capacity: &Capacity) -> Result<(), Need> {
    let dead = |state| turn.in_state(state).into_iter().filter(|member| turn.is_dead(member));
    let (unjoined, unready): (Vec<_>, Vec<_>) =
        dead(NodeState::Outdated).filter(|it| !it.in_standby()).partition(|member| member.node.is_none());
    let idle = !turn.is_draining() && !capacity.awaiting();
    let at_once = match turn.phase {
        Phase::Rolling => {
            capacity.allowance.width().saturating_sub(capacity.owed + capacity.booting + turn.memory.drains.len())
        }
        _ => usize::from(idle),
    };
    // A NotReady node may only be cut off from the API server and still serve, so such nodes go one at a time.
    let mut going: Vec<Member> = unjoined.into_iter().chain(unready.into_iter().take(usize::from(idle))).collect();
    going.truncate(at_once);
    going.extend(dead(NodeState::Outdated).filter(Member::in_standby));
    going.extend(dead(NodeState::Standby).filter(|member| member.state == Lifecycle::Standby));
    turn.need_pods_of(&going)?;
    for member in going {
        match room::tied_pod(turn, &member)? {
            Some(why) => _ = turn.skip_without_room(&member, why),
            None => drain::start(turn, &member, &Verdict::Fits)?,
        }
    }
    Ok(())
}

/// Drains the Standby nodes that the pool can do without.
fn drain_surged(turn: &mut Turn<'_>, capacity: &Capacity) -> Result<(), Need> {
    let now = turn.snapshot.now;
    let mut surged = turn.in_state(NodeState::Standby);
    for member in &surged {
        if let Some((_, why)) = turn.memory.without_room.get(member.id()) {
            turn.wait(Wait::Room(member.name().to_owned(), why.clone()));
        }
    }
    surged.retain(|member| {
        let may_have_room = turn.memory.without_room.get(member.id()).is_none_or(|(until, _)| *until <= now);
        member.state == Lifecycle::Standby && member.is_live() && may_have_room
    });
    surged
        .sort_by_key(|it| (it.stage() != Some(marks::Stage::Draining), turn.memory.without_room.contains_key(it.id())));
    let falling_back = falls_back(turn, capacity);
    let going = match turn.phase {
        _ if falling_back => surged.into_iter().take(usize::from(!turn.is_draining())).collect(),
        Phase::Rolling if !canary::in_doubt(turn) => capacity.spare(turn, surged),
        Phase::Canary(Lacking::MovedPods | Lacking::PodOnNewNode) if !capacity.awaiting() && !turn.is_draining() => {
            surged.truncate(1);
            capacity.spare(turn, surged)
        }
        Phase::Canary(_) | Phase::Soak | Phase::Rolling | Phase::RollingBack | Phase::Reducing => Vec::new(),
    };
    let within = falling_back.then(|| turn.snapshot.fallbacks.as_deref().ok_or(Need::Fallbacks)).transpose()?;
    for (member, why) in drain::start_each(turn, &going, within)? {
        wait_for_room(turn, &member, why, capacity.awaiting());
    }
    Ok(())
}

/// Keeps a node without room in Standby while a booting node, or a later one in the right zone, may help. Else skips
/// it.
fn wait_for_room(turn: &mut Turn<'_>, member: &Member<'_>, why: NoRoom, awaiting: bool) {
    if why.kind == NoRoomKind::Zonal || (awaiting && why.kind == NoRoomKind::Other) {
        let until = turn.snapshot.now.saturating_add(drain::SEARCH_AGAIN).unwrap_or(turn.snapshot.now);
        turn.memory.without_room.insert(member.id().clone(), (until, why));
    } else {
        surge::skip_for_lack_of_room(turn, member, why);
    }
}
