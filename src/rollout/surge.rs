//! Picks the next outdated nodes, and sends them to Standby so that replacements launch, or drains them in place.

use std::collections::BTreeMap;
use std::time::Duration;

use super::capacity::{self, Capacity};
use super::reasons::{NoRoom, NoRoomKind, Obstacle, Wait};
use super::room::{Room, Verdict};
use super::state::{Lacking, NodeState, Phase};
use super::turn::{Member, Turn};
use super::{Action, Need, canary, checks, drain, marks, passing_shortage, zones};
use crate::model::live::Lifecycle;
use crate::model::marks::AUTOSCALER_ENABLED;
use crate::model::policy::{Allowance, Strategy};
use crate::model::write::GroupWrite;

/// cluster-autoscaler's scan interval: by then it has seen scale-down-disabled, or tainted a node it had already
/// chosen.
const AUTOSCALER_SCAN: Duration = Duration::from_secs(10);

/// How many nodes may wait in Standby for their zone beyond `maxSurge`, so that the others can still roll.
const WAITING_BEYOND_SURGE: usize = 2;

/// After this many nodes without room the job stops, since the whole pool is short of room.
const MOST_WITHOUT_ROOM: usize = 5;

/// Sends the marked nodes to Standby, once their marks are seen to be there.
pub fn enter_standby(turn: &mut Turn<'_>) -> Result<(), Need> {
    for member in turn.in_state(NodeState::Marked) {
        let resends = turn.memory.written.maybe_in_standby.contains(member.id());
        if resends || (member.node.and_then(marks::desired).is_some() && autoscaler_has_seen_mark(turn, &member)?) {
            turn.actions.push(Action::Group(GroupWrite::EnterStandby(member.id().clone())));
            turn.memory.written.maybe_in_standby.insert(member.id().clone());
        }
    }
    Ok(())
}

/// Whether cluster-autoscaler has had time to see scale-down-disabled, or is not running. It terminates with a
/// decrement, which on a Standby instance would cost the group a second node.
fn autoscaler_has_seen_mark(turn: &Turn<'_>, member: &Member<'_>) -> Result<bool, Need> {
    let Some(at) = turn.memory.since.scale_down_disabled.get(member.id()) else { return Ok(false) };
    if turn.since(*at) >= AUTOSCALER_SCAN {
        return Ok(true);
    }
    let seen = turn.snapshot.earlier_hosts.as_ref().is_some_and(|hosts| !hosts.autoscaler.is_empty());
    Ok(!seen && turn.snapshot.group.tag(AUTOSCALER_ENABLED).is_none() && turn.hosts()?.autoscaler.is_empty())
}

/// Fills the free slots with the next outdated nodes.
pub fn start_next(turn: &mut Turn<'_>, capacity: &Capacity) -> Result<(), Need> {
    if turn.memory.ending.is_some() || canary::in_doubt(turn) {
        return Ok(());
    }
    let Allowance { surge, unavailable } = capacity.allowance;
    let standby = turn.in_state(NodeState::Standby);
    let marked = turn.count(|state| state == NodeState::Marked);
    let (draining_surged, in_place): (Vec<_>, Vec<_>) = turn.being_drained().into_iter().partition(Member::in_standby);
    let surging = marked + standby.len() + draining_surged.len();
    let waiting = standby.iter().filter(|member| has_no_room(turn, member)).count();
    // Nothing that is under way will free a slot or bring room.
    let quiet = marked == 0 && !turn.is_draining() && !capacity.awaiting();
    let stuck = quiet && waiting == standby.len();
    let mut next = in_order(turn)?;
    zones::narrow(turn, &mut next, capacity.awaiting() && !super::room::falls_back(turn, capacity));
    if stuck && waiting > 0 && (next.is_empty() || waiting >= surge + WAITING_BEYOND_SURGE) {
        return give_up_waiting(turn, &standby, !next.is_empty());
    }
    let canary_surges = turn.job.policy.may_surge();
    let one = |may: bool| if canary_surges { (usize::from(may), 0) } else { (0, usize::from(may)) };
    let (surges, unsurged) = match turn.phase {
        _ if super::room::falls_back(turn, capacity) => (usize::from(surging == 0), 0),
        // Ignore nodes that an earlier commit left in Standby: their replacements were of another version.
        Phase::Canary(Lacking::NewNode) => one(quiet),
        Phase::Canary(Lacking::MovedPods | Lacking::PodOnNewNode) => one(stuck),
        Phase::Rolling if surge == 0 => (0, unavailable.saturating_sub(surging - waiting + in_place.len())),
        Phase::Rolling => (surge.saturating_sub(surging).max(usize::from(stuck)), 0),
        Phase::Canary(Lacking::ReturnedPod) | Phase::Soak | Phase::RollingBack | Phase::Reducing => (0, 0),
    };
    if surges + unsurged == 0 {
        return Ok(());
    }
    if turn.phase.is_unproven() && next.first().is_some_and(|it| it.stage().is_none() && it.ready) {
        // Pick a canary that has pods, since only moved pods can show that the version runs them.
        let place = canary::first_with_pod(turn, &next)?.unwrap_or(0);
        next.swap(0, place);
    }
    next.truncate(surges + unsurged);
    if surges == 0 {
        return drain_in_place(turn, capacity, next);
    }
    turn.need_pods_of(&next)?;
    next.iter().try_for_each(|member| claim(turn, member))
}

/// Whether `member` was found to have no room since the last new node came.
fn has_no_room(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    turn.memory.without_room.get(member.id()).is_some_and(|(until, _)| *until > turn.snapshot.now)
}

fn give_up_waiting<'a>(turn: &mut Turn<'a>, waiting: &[Member<'a>], others_left: bool) -> Result<(), Need> {
    for member in waiting {
        let Some((_, why)) = turn.memory.without_room.get(member.id()).cloned() else { continue };
        if passing_shortage::awaits_other_pools(turn, member, &why) {
            // The other pools may have made room by the time they finish, so search again.
            turn.memory.without_room.remove(member.id());
        } else {
            let obstacle = turn.skip_without_room(member, why);
            others_left.then(|| turn.end(obstacle.end()));
        }
    }
    Ok(())
}

pub fn skip_for_lack_of_room(turn: &mut Turn<'_>, member: &Member<'_>, why: NoRoom) {
    let obstacle = turn.skip_without_room(member, why);
    let for_room = |it: &&Obstacle| matches!(it, Obstacle::NoRoom(_, why) if why.kind == NoRoomKind::Other);
    if turn.memory.skipped.values().filter(for_room).count() >= MOST_WITHOUT_ROOM {
        turn.end(obstacle.end());
    }
}

/// The nodes that can be started on, the most urgent first and otherwise taking the zones in turn.
fn in_order<'a>(turn: &Turn<'a>) -> Result<Vec<Member<'a>>, Need> {
    let mut members = turn.in_state(NodeState::Outdated);
    members.retain(|member| member.state == Lifecycle::InService && member.node.is_some());
    members.retain(|member| !member.autoscaler_is_deleting() && !member.operator_is_updating());
    if members.is_empty() {
        return Ok(members);
    }
    let own = turn.own_hosts()?.own_node.as_ref();
    let hosts_us = |member: &Member| member.node.map(|node| &node.name) == own;
    let in_the_way = |member: &Member| {
        let state = turn.state(member);
        let kept = turn.memory.drains.get(member.id()).is_some_and(|drain| drain.kept);
        (state.is_queued() || state.is_cordoned()) && !kept && !turn.memory.without_room.contains_key(member.id())
    };
    if turn.members.iter().any(|member| in_the_way(member) && !hosts_us(member)) {
        members.retain(|member| !hosts_us(member));
    }
    let mut seen: BTreeMap<&str, usize> = BTreeMap::new();
    members.sort_by_cached_key(|member| {
        let place = seen.entry(member.instance.zone.as_str()).or_default();
        *place += 1;
        (member.stage().is_none(), capacity::is_capacity(turn, member), *place)
    });
    Ok(members)
}

/// Chooses `member` for a surge, unless it is the only healthy target, or its pods lack room even with a replacement.
/// Its `BeforeDrain` checks are asked here too, so that no replacement is paid for while they are closed.
fn claim<'a>(turn: &mut Turn<'a>, member: &Member<'a>) -> Result<(), Need> {
    let healthy = turn.snapshot.healthy_targets.as_ref();
    if healthy.is_some_and(|healthy| healthy.len() == 1 && healthy.contains(member.id())) {
        turn.wait(Wait::OtherHealthyTarget(member.name().to_owned()));
    } else if let Verdict::NoRoom(why) = Room::judge_with_replacement(turn, member)?
        // An earlier run may have sent it to Standby already, which reads do not show yet.
        && member.stage() != Some(marks::Stage::Surging)
    {
        if !(passing_shortage::awaits_change(turn, member, &why)?
            || passing_shortage::awaits_other_pools(turn, member, &why))
        {
            skip_for_lack_of_room(turn, member, why);
        }
    } else if member.stage() == Some(marks::Stage::Surging) || checks::may_begin(turn, member)? {
        turn.memory.claimed.insert(member.id().clone());
    }
    Ok(())
}

/// Drains nodes before their replacements exist, as far as `maxUnavailable` allows.
fn drain_in_place<'a>(turn: &mut Turn<'a>, capacity: &Capacity, mut next: Vec<Member<'a>>) -> Result<(), Need> {
    next.retain(Member::is_live);
    let mut going = Vec::new();
    for member in capacity.spare(turn, next) {
        if !autoscaler_has_seen_mark(turn, &member)? {
            break;
        }
        // Surge cluster-autoscaler's own node: once its pod is evicted, nothing would add a node for it.
        let relies_on_autoscaler = turn.job.policy.strategy == Strategy::Autoscaler;
        if relies_on_autoscaler && turn.hosts()?.autoscaler.iter().any(|name| name.as_str() == member.name()) {
            turn.need_pods_of(&[member])?;
            claim(turn, &member)?;
        } else {
            going.push(member);
        }
    }
    for (member, mut why) in drain::start_each(turn, &going, None)? {
        match (why.kind, turn.job.policy.strategy) {
            (NoRoomKind::TiedToNode, _) => skip_for_lack_of_room(turn, &member, why),
            _ if capacity.awaiting() => turn.wait(Wait::Room(member.name().to_owned(), why)),
            (_, Strategy::Autoscaler) => claim(turn, &member)?,
            (_, Strategy::Surge | Strategy::None) => {
                why.why.push_str("; add nodes, or set rollout.maxSurge above 0");
                skip_for_lack_of_room(turn, &member, why);
            }
        }
    }
    Ok(())
}
