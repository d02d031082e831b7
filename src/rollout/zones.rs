//! `oneZoneAtATime`: whose turn it is.
//!
//! No progress is stored. The zone is the one with work under way, or else the first by name that has a node to go, so
//! a later run picks the same one.

use super::state::{Lacking, NodeState, Phase};
use super::turn::{Member, Turn};

/// The zone in which a live node is on its way out. Nodes that are kept, or that wait for room, hold up no other zone.
fn busy<'a>(turn: &Turn<'a>) -> Option<&'a str> {
    let is_going = |member: &&Member| match turn.state(member) {
        NodeState::Marked => true,
        // A group that is over its desired capacity launches no canary until enough nodes are in Standby.
        NodeState::Standby if turn.phase == Phase::Canary(Lacking::NewNode) => false,
        NodeState::Standby => !turn.memory.without_room.contains_key(member.id()),
        NodeState::Draining | NodeState::Settling => turn.memory.drains.get(member.id()).is_some_and(|it| !it.kept),
        NodeState::Outdated => member.stage().is_some(),
        NodeState::Staying | NodeState::Returning | NodeState::Skipped => false,
    };
    turn.members.iter().filter(|it| it.is_live()).filter(is_going).map(|it| it.instance.zone.as_str()).min()
}

/// Keeps those of `members` whose zone has its turn, and those that are not Ready. The next zone does not begin while
/// the pool is `awaiting` the replacements of the last.
pub fn narrow<'a>(turn: &mut Turn<'a>, members: &mut Vec<Member<'a>>, awaiting: bool) {
    if !turn.job.policy.one_zone_at_a_time {
        return;
    }
    let own = turn.own_hosts().ok().and_then(|hosts| hosts.own_node.as_ref());
    let hosts_us = |it: &&Member| it.wanted && it.node.is_some_and(|node| Some(&node.name) == own);
    let own_zone = turn.members.iter().find(hosts_us).map(|it| it.instance.zone.as_str());
    let last = turn.memory.zone.as_deref();
    let zones = members.iter().filter(|it| it.is_live()).map(|it| it.instance.zone.as_str());
    let next = zones.min_by_key(|zone| (Some(*zone) != last, Some(*zone) == own_zone, *zone));
    let zone = busy(turn).or(next.filter(|zone| !awaiting || Some(*zone) == last));
    members.retain(|it| !it.is_live() || Some(it.instance.zone.as_str()) == zone);
    if let Some(zone) = zone {
        turn.memory.zone = Some(zone.to_owned());
    }
}

/// Whether `member`'s drain has to wait for one in another zone, as when it has found room since its zone's turn.
pub fn must_wait(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    let is_elsewhere = |other: &Member| {
        other.instance.zone != member.instance.zone && turn.memory.drains.get(other.id()).is_some_and(|it| !it.kept)
    };
    turn.job.policy.one_zone_at_a_time && member.is_live() && turn.members.iter().any(is_elsewhere)
}
