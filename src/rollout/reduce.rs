//! Making a group smaller, or emptying it, without letting AWS pick instances to terminate.
//!
//! Every instance is first protected from scale-in. Desired capacity can then fall, and nothing leaves
//! but what we have drained.

use std::collections::{BTreeMap, BTreeSet};

use super::reasons::{Lack, Wait};
use super::state::NodeState;
use super::turn::{Member, READ_LAG, Turn};
use super::{Action, End, Need, drain, marks as node_marks, settle, surge, workloads, zones};
use crate::model::digest;
use crate::model::job::Goal;
use crate::model::live::{Group, Lifecycle};
use crate::model::marks::{self, PROTECTED, TAG_VALUE_LIMIT};
use crate::model::plan::Pending;
use crate::model::sizes::Sizes;
use crate::model::write::{GroupUpdate, GroupWrite, PROTECTIONS_PER_CALL};

/// The protection tag lists the instances that somebody else had protected, as digests of this length.
const ID_DIGITS: usize = 6;
const MARK_PREFIX: &str = "except=";
/// Ends the protection tag if the run has access to Kubernetes, and so may have marked nodes.
const MARK_SUFFIX: &str = "+";

/// Instances that count towards desired capacity.
fn counted<'a>(turn: &Turn<'a>) -> Vec<Member<'a>> {
    turn.members.iter().filter(|member| !member.in_standby()).copied().collect()
}

fn short_id(member: &Member<'_>) -> String {
    digest::of_text(member.id().as_str(), ID_DIGITS)
}

fn protected_by_others(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    let theirs = turn.snapshot.group.tag(PROTECTED).and_then(|mark| mark.strip_prefix(MARK_PREFIX));
    let listed = |theirs: &str| theirs.as_bytes().chunks(ID_DIGITS).any(|id| id == short_id(member).as_bytes());
    member.instance.protected && theirs.is_none_or(listed)
}

pub fn may_have_marked_nodes(group: &Group) -> bool {
    group.tag(PROTECTED).is_some_and(|mark| mark.ends_with(MARK_SUFFIX))
}

/// The target sizes, unless the group is being emptied. Sizes that were raised after the plan are kept.
fn sizes(turn: &Turn<'_>) -> Option<Sizes> {
    let Goal::Resize { min_size: min, max_size: max } = turn.job.goal else { return None };
    Some(Sizes { min, max }.at_least(turn.job.newer_sizes(&turn.snapshot.group).unwrap_or_default()))
}

/// Sets `wanted` on the members that have to go.
pub fn choose(turn: &mut Turn<'_>) {
    let Some(Sizes { max: max_size, .. }) = sizes(turn) else {
        turn.members.iter_mut().for_each(|member| member.wanted = true);
        return;
    };
    let mut members = counted(turn);
    let excess = members.len().saturating_sub(turn.snapshot.group.desired_capacity.min(max_size) as usize);
    let own = turn.own_hosts().ok().and_then(|hosts| hosts.own_node.as_ref());
    // Number the members of each zone and remove the highest numbers first, to keep the zones balanced.
    let mut seen: BTreeMap<&str, usize> = BTreeMap::new();
    members.sort_by_cached_key(|member| {
        let place = seen.entry(member.instance.zone.as_str()).or_default();
        *place += 1;
        let spare = turn.memory.skipped.contains_key(member.id());
        let hosts_us = member.node.is_some_and(|node| Some(&node.name) == own);
        let started = (!turn.state(member).is_cordoned(), spare, member.stage().is_none());
        let is_needed = (protected_by_others(turn, member), hosts_us, member.awaited_approval());
        (started, is_needed, member.ready, std::cmp::Reverse(*place))
    });
    let chosen: BTreeSet<_> = members.iter().take(excess).map(Member::id).collect();
    turn.members.iter_mut().for_each(|member| member.wanted = chosen.contains(member.id()));
    // Cancel the drains of nodes that are no longer chosen, as when somebody else has removed a node meanwhile.
    let dropped = turn.memory.drains.extract_if(.., |id, _| !chosen.contains(id)).map(|(_, drain)| drain);
    turn.memory.owed.extend(dropped.filter(|drain| drain.disturbed).flat_map(|drain| drain.baseline));
    // Restart the job's time limit once for each NotReady node, which gets `readyTimeout` to recover.
    for member in members.iter().take(excess).filter(|member| member.node.is_some() && !member.is_live()) {
        if turn.memory.since.unready.insert(member.id().clone()) {
            turn.progress();
        }
    }
}

/// Takes a resize one step further, and says whether it is done.
pub fn resize(turn: &mut Turn<'_>, min_size: u32, max_size: u32) -> Result<bool, Need> {
    let planned = Sizes { min: min_size, max: max_size };
    let wanted @ Sizes { min: min_size, max: max_size } = sizes(turn).unwrap_or(planned);
    choose(turn);
    continue_drains(turn)?;
    let spec = &turn.snapshot.group.spec;
    let sized = (spec.min_size, spec.max_size) == (min_size, max_size);
    let over = turn.members.iter().any(|member| member.wanted);
    if over && !may_drain(turn) {
        return Ok(false);
    }
    note_earlier_shrink(turn, over);
    if !sized {
        if protect(turn) {
            let lowest = &mut turn.memory.written.lowest_max;
            if lowest.is_none_or(|(lowest, _)| max_size <= lowest) {
                *lowest = Some((max_size, turn.snapshot.now));
            }
            let update = GroupUpdate { min_size: Some(min_size), max_size: Some(max_size), ..GroupUpdate::default() };
            turn.actions.push(Action::Group(GroupWrite::from(update)));
            turn.wait(Wait::NewSizes);
        }
        return Ok(false);
    }
    // With a lower maximum still to show, desired capacity is stale too, and AWS would take any unprotected instance.
    let is_unseen = |(lowest, at)| lowest < max_size && turn.since(at) <= READ_LAG;
    if turn.memory.written.lowest_max.is_some_and(is_unseen) {
        turn.wait(Wait::ReadsToCatchUp);
        return Ok(false);
    }
    // Each step waits for a read to show the one before, so the steps after this one get a time limit of their own.
    if !std::mem::replace(&mut turn.memory.was_sized, true) {
        turn.progress();
    }
    if !over {
        turn.memory.skipped.clear();
        // Keep the protection tag until our workloads recover, so that a later run checks them too. Workloads that an
        // interrupted rollout left short are left to that rollout.
        let rolling = turn.snapshot.group.tag(marks::ROLLOUT).is_some()
            && turn.memory.written.terminated.is_empty()
            && !turn.memory.restores_sizes;
        let done = (rolling || workloads::recovered(turn)?) && lift_protection(turn);
        if done && wanted != planned && !turn.memory.restores_sizes {
            turn.end(End::Deferred("the pool was given higher sizes after this run was planned".to_owned()));
        }
        return Ok(done);
    }
    let group = &turn.snapshot.group;
    let width = turn.job.policy.allowance(group.desired_capacity, group.balanced()).width();
    drain_some(turn, width)
}

/// A killed run that had chosen nodes to remove may have lowered the maximum to any size, without reads showing it yet.
fn note_earlier_shrink(turn: &mut Turn<'_>, over: bool) {
    let is_first_step = turn.memory.since.job == Some(turn.snapshot.now) && !turn.memory.restores_sizes;
    let is_inherited = !turn.memory.written.began_protecting && may_have_marked_nodes(&turn.snapshot.group);
    let had_chosen = !turn.snapshot.has_cluster || turn.members.iter().any(bears_passing_marks);
    if is_first_step && is_inherited && had_chosen && !over {
        turn.memory.written.lowest_max = Some((0, turn.snapshot.now));
    }
}

/// Takes the emptying of a group one step further, and says whether it is done.
pub fn empty(turn: &mut Turn<'_>, at_once: usize) -> Result<bool, Need> {
    choose(turn);
    continue_drains(turn)?;
    if turn.members.is_empty() {
        // AWS will not delete a group that still lists an instance, which a lifecycle hook can prolong.
        let listed = &turn.snapshot.group.instances;
        turn.waiting.extend(listed.iter().map(|instance| Wait::Node(instance.id.to_string(), Lack::Shutdown)));
        return Ok(workloads::recovered(turn)? && listed.is_empty());
    }
    if may_drain(turn) && protect(turn) { drain_some(turn, at_once) } else { Ok(false) }
}

fn continue_drains(turn: &mut Turn<'_>) -> Result<(), Need> {
    drain::advance(turn)?;
    let group = &turn.snapshot.group;
    // Decrement only when emptying the group. A resize has lowered desired capacity already, through `maxSize`.
    let emptied = matches!(turn.job.goal, Goal::Empty { .. });
    let mut over_minimum = if emptied { group.desired_capacity.saturating_sub(group.spec.min_size) } else { 0 };
    for member in settle::advance(turn)? {
        let decrement = member.state == Lifecycle::InService && over_minimum > 0;
        over_minimum -= u32::from(decrement);
        settle::terminate(turn, &member, decrement)?;
    }
    Ok(())
}

fn may_drain(turn: &mut Turn<'_>) -> bool {
    turn.stop_for_recorded_failure();
    if !turn.snapshot.has_cluster {
        turn.end(End::stopped(
            "the group has grown, and nodes have to be drained; apply with access to Kubernetes".to_owned(),
        ));
    }
    if turn.job.keeps_nodes {
        turn.end(End::Deferred(Pending::UNATTENDED.to_owned()));
    }
    if let Some(End::Deferred(why) | End::RollBack(why, _)) = turn.on_hold() {
        turn.end(End::Deferred(why));
    }
    turn.memory.ending.is_none()
}

/// Starts drains until `width` are under way, and returns whether only skipped nodes are left.
fn drain_some(turn: &mut Turn<'_>, width: usize) -> Result<bool, Need> {
    if let Some(mark) = turn.snapshot.group.tag(PROTECTED).filter(|mark| !mark.ends_with(MARK_SUFFIX)) {
        turn.actions.push(Action::Group(marks::put(PROTECTED, format!("{mark}{MARK_SUFFIX}"))));
        return Ok(false);
    }
    let own = turn.own_hosts()?.own_node.as_ref();
    let queue = turn.in_state(NodeState::Outdated);
    if queue.is_empty() {
        return Ok(turn.memory.drains.is_empty());
    }
    // An instance that is still booting may yet join and take pods.
    let time_limit = turn.job.policy.ready_timeout;
    let settled = |member: &Member| {
        let machine = turn.snapshot.machines.get(member.id());
        let joined =
            member.node.is_some() || machine.is_some_and(|it| it.gone || turn.since(it.launched) >= time_limit);
        joined && matches!(member.state, Lifecycle::InService | Lifecycle::Standby) && !member.autoscaler_is_deleting()
    };
    let is_known = |member: &Member| member.is_live() || turn.is_dead(member);
    let lack = |it: &Member| if it.node.is_some() && !is_known(it) { Lack::ReadyOrDead } else { Lack::JoinOrLeave };
    let (mut queue, unsettled): (Vec<_>, Vec<_>) = queue.into_iter().partition(|it| settled(it) && is_known(it));
    let unsettled: Vec<Wait> = unsettled.iter().map(|member| member.lacks(lack(member))).collect();
    turn.waiting.extend(unsettled);
    queue.sort_by_key(|member| {
        (member.node.is_some_and(|node| Some(&node.name) == own), member.stage().is_none(), member.ready)
    });
    zones::narrow(turn, &mut queue, false);
    queue.truncate(width.saturating_sub(turn.memory.drains.len()));
    // Resume an interrupted drain without waiting for workloads: they may recover only once it finishes.
    let resumes = queue.iter().any(|it| it.node.is_some_and(|node| !node_marks::baseline(node).is_empty()));
    if resumes || workloads::recovered(turn)? {
        for (member, why) in drain::start_each(turn, &queue, None)? {
            surge::skip_for_lack_of_room(turn, &member, why);
        }
    }
    Ok(false)
}

/// Protects every instance that AWS could terminate, and says whether that is already so.
///
/// The tag is set even if others protect every instance: it tells a later run that nodes may have marks.
pub fn protect(turn: &mut Turn<'_>) -> bool {
    // An earlier run may have lifted its protection without reads showing that yet.
    let written = &turn.memory.written;
    let is_sure =
        |it: &Member| written.began_protecting || written.protected.contains(it.id()) || protected_by_others(turn, it);
    let mut exposed = counted(turn);
    exposed.retain(|it| it.state == Lifecycle::InService && !(it.instance.protected && is_sure(it)));
    let marked = turn.snapshot.group.tag(PROTECTED).is_some();
    if marked && exposed.is_empty() {
        return true;
    }
    turn.wait(Wait::Protection(exposed.len()));
    if marked {
        // An earlier run may have removed its tag without reads showing that yet.
        let inherited = turn.snapshot.group.tag(PROTECTED).filter(|_| !turn.memory.written.began_protecting);
        turn.actions.extend(inherited.map(|mark| Action::Group(marks::put(PROTECTED, mark))));
        set_protection(turn, &exposed, true);
        return false;
    }
    let theirs: String = turn.members.iter().filter(|member| member.instance.protected).map(short_id).collect();
    let mark = format!("{MARK_PREFIX}{theirs}{}", if turn.snapshot.has_cluster { MARK_SUFFIX } else { "" });
    if mark.len() > TAG_VALUE_LIMIT {
        let why = "too many instances are protected from scale-in by others to tell theirs from ours afterwards";
        turn.end(End::stopped(format!("{why}; protect all of the group's instances, or fewer")));
    } else {
        turn.memory.written.began_protecting = true;
        turn.actions.push(Action::Group(marks::put(PROTECTED, mark)));
    }
    false
}

/// Lifts the protection that we set, and says whether none is left.
fn lift_protection(turn: &mut Turn<'_>) -> bool {
    if turn.snapshot.group.tag(PROTECTED).is_none() {
        return true;
    }
    // This run's or an earlier run's protection may not show yet, so lift it from every instance that could have it.
    let written = &turn.memory.written;
    let unsure = |it: &Member| {
        let by_earlier_run = !(written.began_protecting || written.unprotected.contains(it.id()));
        (by_earlier_run || written.protected.contains(it.id())) && it.state == Lifecycle::InService
    };
    let ours = |member: &&Member| (member.instance.protected || unsure(member)) && !protected_by_others(turn, member);
    let ours: Vec<Member> = turn.members.iter().filter(ours).copied().collect();
    let unseen = !turn.snapshot.has_cluster && !turn.members.is_empty();
    if ours.is_empty() && unseen && may_have_marked_nodes(&turn.snapshot.group) {
        let why = "an interrupted run may have left nodes cordoned; apply with access to Kubernetes";
        turn.end(End::Deferred(why.to_owned()));
    } else if ours.is_empty() && !turn.members.iter().any(bears_passing_marks) {
        // The job ends only once a read shows the tag gone, or the next job could protect instances under a stale tag.
        turn.actions.push(Action::Group(marks::remove(PROTECTED)));
    }
    turn.wait(Wait::ProtectionLifted);
    set_protection(turn, &ours, false);
    false
}

/// Whether `member`'s node has temporary marks that this step removes.
fn bears_passing_marks(member: &Member<'_>) -> bool {
    !member.in_standby()
        && !member.awaited_approval()
        && member.stage() != Some(node_marks::Stage::Returning)
        && member.node.is_some_and(node_marks::has_passing_marks)
}

fn set_protection(turn: &mut Turn<'_>, members: &[Member<'_>], protected: bool) {
    for batch in members.chunks(PROTECTIONS_PER_CALL) {
        let instances = batch.iter().map(|member| member.id().clone()).collect();
        turn.actions.push(Action::Group(GroupWrite::Protect { instances, protected }));
    }
}
