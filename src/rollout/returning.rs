//! Bringing Standby nodes back into service, and giving up the replacements that came for them.
//!
//! `ExitStandby` adds one to desired capacity, and a terminate with a decrement takes one off. Done for one node at a
//! time, the group is never more than one over, so cluster-autoscaler's stale write of "one more" cannot scale it in.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use super::capacity::{self, Capacity};
use super::marks::{self, Stage};
use super::reasons::{Lack, Wait};
use super::state::{NodeState, Phase};
use super::turn::{Member, Turn};
use super::{Action, Need, drain, max_size, reduce, settle};
use crate::model::ids::InstanceId;
use crate::model::live::Lifecycle;
use crate::model::milestone::Milestone;
use crate::model::words;
use crate::model::write::GroupWrite;

/// The shortest time limit for a return, whatever `readyTimeout` is. An instance behind a load balancer takes five
/// minutes just to reach Standby.
const TIME_LIMIT: Duration = Duration::from_mins(10);

/// Advances the first returning node, and returns the instances to terminate with a decrement.
pub fn advance<'a>(turn: &mut Turn<'a>, settled: &[Member<'a>]) -> Result<BTreeSet<InstanceId>, Need> {
    let mut returning = turn.in_state(NodeState::Returning);
    // Lowest recorded desired capacity first: it reflects any replacements already terminated with a decrement.
    returning.sort_by_key(|member| (member.in_standby(), member.node.and_then(marks::desired)));
    // Wait for other drains to finish, since they are moving pods onto the replacements.
    let others_drain = turn.memory.drains.values().any(|drain| !drain.surplus && !drain.kept);
    let Some(first) = returning.first().filter(|_| !others_drain || turn.phase == Phase::RollingBack) else {
        turn.memory.drains.retain(|_, drain| !drain.surplus);
        return Ok(BTreeSet::new());
    };
    let surplus = surplus(turn, &returning);
    let ids: BTreeSet<InstanceId> = surplus.iter().map(|member| member.id().clone()).collect();
    turn.memory.drains.retain(|id, drain| !drain.surplus || ids.contains(id));

    let moving =
        turn.memory.drains.keys().any(|id| !settled.iter().any(|member| member.id() == id) && ids.contains(id));
    if moving {
        turn.progress();
    }
    if turn.memory.since.progress.is_some_and(|at| turn.since(at) >= TIME_LIMIT.max(turn.job.policy.ready_timeout)) {
        let why = format!("gave up waiting for {}", words::some_of(&turn.waiting));
        returning.iter().for_each(|member| leave(turn, member, &why));
        return Ok(BTreeSet::new());
    }
    let unseen =
        turn.memory.written.surplus.as_ref().is_some_and(|id| turn.snapshot.group.running().any(|it| it.id == *id));
    match first.state {
        _ if unseen || max_size::is_unseen(turn) => turn.wait(Wait::ReadsToCatchUp),
        Lifecycle::Standby => exit_standby(turn, first, &surplus, settled)?,
        Lifecycle::InService => finish(turn, first, &surplus, settled)?,
        Lifecycle::EnteringStandby => turn.wait(first.lacks(Lack::Standby)),
        Lifecycle::Pending | Lifecycle::Unknown | Lifecycle::Leaving | Lifecycle::Warm => {
            turn.wait(first.lacks(Lack::InService));
        }
    }
    Ok(ids)
}

/// The desired capacity that the group should have once `member` is back. The current value is lower only if the
/// replacement was already terminated with a decrement, as cluster-autoscaler does if it never registers.
pub fn desired_after(turn: &Turn<'_>, member: &Member<'_>) -> u32 {
    let (recorded, now) = (member.node.and_then(marks::desired), turn.snapshot.group.desired_capacity);
    let is_out = member.stage() == Some(Stage::Returning) && member.state != Lifecycle::Standby;
    // While another node is returning, desired capacity is one too high.
    let one_is_out = turn.members.iter().any(|it| it.stage() == Some(Stage::Returning) && !it.in_standby());
    match recorded {
        Some(recorded) if is_out || one_is_out || turn.memory.written.surplus.is_some() => recorded,
        recorded => recorded.unwrap_or(0).max(now),
    }
}

/// The instances in excess once all of `returning` are back. Failed and unjoined instances are chosen
/// first and then the newest, so that the replacements go before the old nodes.
fn surplus<'a>(turn: &Turn<'a>, returning: &[Member<'a>]) -> Vec<Member<'a>> {
    let group = &turn.snapshot.group;
    let paired: BTreeSet<_> = returning.iter().filter_map(|member| group.replacements.get(member.id())).collect();
    let mut members: Vec<Member> = turn.members.iter().filter(|member| !member.in_standby()).copied().collect();
    let total = members.len() + returning.iter().filter(|member| member.in_standby()).count();
    let size = returning.first().map_or(0, |first| desired_after(turn, first)) as usize;
    let recorded = returning.first().and_then(|first| marks::surplus(first.node?));
    if paired.is_empty() {
        members.retain(|member| turn.state(member) != NodeState::Returning);
        members.sort_by_key(|member| {
            let begun = turn.memory.drains.contains_key(member.id());
            // While a canary waited for approval, the group may have added newer nodes of the old version.
            let is_canary = (member.awaited_approval() && !turn.is_set_aside(member))
                || (turn.phase == Phase::RollingBack && turn.is_new(member));
            let was_emptied = member.node.is_some_and(marks::excluded);
            let age = Reverse(member.node.map(|node| node.created));
            (
                recorded.as_ref() != Some(member.id()),
                !turn.machine_is_gone(member),
                !has_failed(turn, member),
                !begun,
                !was_emptied,
                member.node.is_some(),
                !is_canary,
                age,
            )
        });
        members.truncate(total.saturating_sub(size).min(returning.len()));
    } else {
        members.retain(|member| paired.contains(member.id()));
    }
    members.retain(|member| !turn.memory.skipped.contains_key(member.id()));
    members
}

fn has_failed(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    turn.phase == Phase::RollingBack && member.wanted
}

fn exit_standby<'a>(
    turn: &mut Turn<'a>,
    member: &Member<'a>,
    surplus: &[Member<'a>],
    settled: &[Member<'a>],
) -> Result<(), Need> {
    let group = &turn.snapshot.group;
    turn.memory.written.surplus = None;
    let size = desired_after(turn, member);
    turn.wait(member.lacks(Lack::InService));
    // Wait until the node records the return and its desired capacity, so that a later run can finish the job.
    if member.stage() != Some(Stage::Returning) || member.node.and_then(marks::desired) != Some(size) {
        if member.node.is_none() {
            leave(turn, member, "it has no Node");
        }
        return Ok(());
    }
    let full = group.desired_capacity >= group.spec.max_size;
    let owes_one = group.desired_capacity >= size;
    if let Some(replacement) = group.replacements.get(member.id()) {
        let own: Vec<Member> = surplus.iter().filter(|it| it.id() == replacement).copied().collect();
        if turn.memory.skipped.contains_key(replacement) {
            leave(turn, member, "its replacement could not be drained");
        } else if !own.is_empty() {
            remove_one(turn, &own, settled)?;
        } else if !turn.memory.written.terminated.contains(replacement) {
            // The replacement is still being created, and holds no pod.
            turn.actions.push(Action::Group(GroupWrite::Terminate { instance: replacement.clone(), decrement: true }));
        }
    } else if let Some(why) = turn.memory.may_not_return.clone() {
        leave(turn, member, &why);
    } else if turn.job.foreign && owes_one && surplus.is_empty() {
        leave(turn, member, "the group has no replacement to give up for it");
    } else if turn.job.foreign && full {
        // A group that is not ours keeps its bounds, so there the replacement has to go first.
        match owes_one && group.desired_capacity > group.spec.min_size {
            true => remove_one(turn, surplus, settled)?,
            false => {
                leave(turn, member, "the group's minimum and maximum leave no room to swap it for its replacement")
            }
        }
    } else if full {
        max_size::set_max(turn, group.desired_capacity + 1);
    } else {
        turn.actions.push(Action::Group(GroupWrite::ExitStandby(member.id().clone())));
    }
    Ok(())
}

/// Lowers desired capacity by one, to undo the increase from `member`'s `ExitStandby`.
fn finish<'a>(
    turn: &mut Turn<'a>,
    member: &Member<'a>,
    surplus: &[Member<'a>],
    settled: &[Member<'a>],
) -> Result<(), Need> {
    let group = &turn.snapshot.group;
    let size = desired_after(turn, member).max(group.spec.min_size);
    // cluster-autoscaler may have changed desired capacity, so only the annotation shows whether we decremented it.
    let recorded = member.node.and_then(marks::surplus);
    let is_running = |id: &InstanceId| turn.members.iter().any(|it| it.id() == id && !turn.machine_is_gone(it));
    let taken = recorded.as_ref().is_some_and(|id| !is_running(id));
    // Terminating an instance whose machine is already gone does not lower desired capacity.
    let next = surplus.iter().find(|it| settled.iter().any(|settled| settled.id() == it.id()));
    let unrecorded = next.filter(|it| !turn.machine_is_gone(it) && recorded.as_ref() != Some(it.id()));
    let unlaunched = group.counted() < group.desired_capacity as usize;
    let is_target = turn.snapshot.healthy_targets.as_ref().is_none_or(|healthy| healthy.contains(member.id()));
    if group.desired_capacity <= size || taken {
        turn.milestones.push((member.name().to_owned(), Milestone::Returned));
        turn.memory.returned.insert(member.id().clone());
        turn.memory.claimed.remove(member.id());
        turn.memory.given_up_for.remove(member.id());
        turn.memory.written.surplus = None;
        turn.progress();
    } else if !surplus.is_empty() && !is_target && member.is_live() {
        turn.wait(member.lacks(Lack::HealthyTarget));
    } else if let Some(next) = unrecorded.filter(|_| member.node.is_some()) {
        turn.memory.given_up_for.insert(member.id().clone(), next.id().clone());
    } else if !surplus.is_empty() {
        remove_one(turn, surplus, settled)?;
    } else if unlaunched && !turn.job.foreign {
        // There is no instance to terminate, so lower `maxSize`, which lowers desired capacity too. Scale-in protection
        // keeps AWS from terminating a node if the launch happens after all.
        let hopeless = turn.snapshot.launch_failure.is_some() || turn.stalled_for(max_size::LAUNCH_BEGINS_WITHIN);
        if (hopeless || reduce::may_have_marked_nodes(group)) && reduce::protect(turn) {
            max_size::set_max(turn, group.desired_capacity - 1);
            turn.wait(Wait::NewSizes);
        }
    } else if turn.memory.closed.is_some() {
        turn.memory.half_returned.insert(member.id().clone());
        leave(turn, member, "a later run drains its replacement, once the check passes");
    } else {
        leave(turn, member, "no replacement could be drained");
    }
    Ok(())
}

/// Drains `surplus`, and terminates one that has settled.
fn remove_one<'a>(turn: &mut Turn<'a>, surplus: &[Member<'a>], settled: &[Member<'a>]) -> Result<(), Need> {
    if let Some(member) = surplus.iter().find(|member| settled.iter().any(|it| it.id() == member.id())) {
        return settle::terminate(turn, member, true);
    }
    let mut next = surplus.to_vec();
    next.retain(|member| !turn.memory.drains.contains_key(member.id()));
    let size = turn.in_state(NodeState::Returning).iter().map(|it| desired_after(turn, it)).min().unwrap_or(0);
    let (mut next, serving): (Vec<_>, Vec<_>) =
        next.into_iter().partition(|it| has_failed(turn, it) || !capacity::is_capacity(turn, it));
    let spare = Capacity::at_size(turn, size).spare(turn, serving.clone());
    if spare.len() < serving.len() {
        turn.wait(Wait::Capacity);
    }
    next.extend(spare);
    for (member, why) in drain::start_each(turn, &next, None)? {
        turn.skip_without_room(&member, why);
    }
    for member in next {
        turn.memory.drains.entry(member.id().clone()).and_modify(|drain| drain.surplus = true);
    }
    Ok(())
}

/// Gives up on a return, and notes for the job's last message how the group is left.
fn leave(turn: &mut Turn<'_>, member: &Member<'_>, why: &str) {
    let name = member.name();
    turn.memory.left_behind.push(if member.in_standby() {
        turn.memory.not_returned.insert(member.id().clone());
        format!("{name} serves on from Standby: {why}")
    } else {
        turn.memory.returned.insert(member.id().clone());
        turn.memory.claimed.remove(member.id());
        turn.memory.written.oversized = true;
        format!("{name} is back in service, and the group is one node larger: {why}")
    });
    turn.progress();
}
