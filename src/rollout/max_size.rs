//! Temporary changes to `maxSize`: to let replacements launch if Standby instances count against it, and to let a node
//! return to a full group.
//!
//! AWS does not say whether Standby instances count. So the maximum is raised only once a full group has launched
//! nothing, and is lowered again as any maximum is: with every instance protected.

use std::time::Duration;

use super::Action;
use super::reasons::Wait;
use super::turn::{READ_LAG, Turn};
use crate::model::write::{GroupUpdate, GroupWrite};

/// If the group is going to launch a replacement, the launch starts within this time.
pub const LAUNCH_BEGINS_WITHIN: Duration = Duration::from_mins(1);

/// Whether a recent change to the group's sizes may not show in reads yet. A stale read could make us record too low a
/// `maxSize` to restore later.
pub fn is_unseen(turn: &Turn<'_>) -> bool {
    let spec = &turn.snapshot.group.spec;
    let raised_before = turn.replacement().is_some_and(|it| spec.min_size < it.min_size || spec.max_size < it.max_size);
    match turn.memory.written.max_size {
        Some((written, at)) => written != spec.max_size && turn.since(at) <= READ_LAG,
        None => raised_before && turn.memory.since.job.is_some_and(|at| turn.since(at) <= READ_LAG),
    }
}

pub fn set_max(turn: &mut Turn<'_>, max_size: u32) {
    let spec = &turn.snapshot.group.spec;
    turn.memory.own_sizes.get_or_insert((spec.min_size, spec.max_size));
    turn.memory.written.max_size = Some((max_size, turn.snapshot.now));
    let update = GroupUpdate { max_size: Some(max_size), ..GroupUpdate::default() };
    turn.actions.push(Action::Group(GroupWrite::from(update)));
}

/// Raises the maximum if that is what keeps the group from launching the `owed` instances.
pub fn make(turn: &mut Turn<'_>, owed: usize) {
    let spec = &turn.snapshot.group.spec;
    let own = turn.memory.own_sizes.map_or(spec.max_size, |(_, max_size)| max_size);
    let own = turn.job.newer_sizes(&turn.snapshot.group).map_or(own, |newer| newer.max.max(own));
    let standby = turn.members.iter().filter(|member| member.in_standby()).count();
    let raised = own.saturating_add(standby as u32);
    let full = owed > 0
        && raised > spec.max_size
        && turn.members.len() >= spec.max_size as usize
        && turn.snapshot.launch_failure.is_none()
        && (turn.memory.written.max_size.is_some() || !is_unseen(turn));
    turn.memory.since.full = turn.memory.since.full.or(Some(turn.snapshot.now)).filter(|_| full);
    let Some(since) = turn.memory.since.full else { return };
    if turn.memory.own_sizes.is_none() {
        // This wait must not count against the new node's `readyTimeout`.
        turn.progress();
        if turn.since(since) < LAUNCH_BEGINS_WITHIN {
            return;
        }
    }
    turn.wait(Wait::LaunchUnderRaisedMax { raised, own });
    set_max(turn, raised);
}
