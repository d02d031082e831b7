//! Room under `maxSize` for replacements, should the group count its Standby instances against it.
//!
//! AWS does not say whether it does. So the maximum is raised only once a full group has launched nothing,
//! and is lowered again as any maximum is: with every instance protected.

use std::time::Duration;

use super::Action;
use super::replace::READ_LAG;
use super::turn::Turn;
use crate::model::write::{GroupUpdate, GroupWrite};

/// A group that is going to launch a replacement has begun to by then.
const LAUNCH_BEGINS_WITHIN: Duration = Duration::from_mins(1);

/// Whether the maximum has been raised and reads do not show it yet, so that nothing would lower it.
pub fn is_unseen(turn: &Turn<'_>) -> bool {
    turn.memory.own_sizes.is_some_and(|(_, max_size)| max_size == turn.snapshot.group.spec.max_size)
        && turn.memory.raised_at.is_some_and(|at| turn.since(at) < READ_LAG)
}

/// Raises the maximum if that is what keeps the group from launching the `owed` instances.
pub fn make(turn: &mut Turn<'_>, owed: usize) {
    let (spec, now) = (&turn.snapshot.group.spec, turn.snapshot.now);
    let (min_size, max_size) = turn.memory.own_sizes.unwrap_or((spec.min_size, spec.max_size));
    let standby = turn.members.iter().filter(|member| member.in_standby()).count();
    let needed = max_size.saturating_add(standby as u32);
    let full = owed > 0
        && needed > spec.max_size
        && turn.members.len() >= spec.max_size as usize
        && turn.snapshot.launch_failure.is_none()
        && turn.memory.ending.is_none();
    turn.memory.full_since = full.then(|| turn.memory.full_since.unwrap_or(now));
    let Some(since) = turn.memory.full_since else { return };
    if turn.memory.own_sizes.is_none() {
        // This wait is not the new node's, and must not count against it.
        turn.memory.moved_at = Some(now);
        if turn.since(since) < LAUNCH_BEGINS_WITHIN {
            return;
        }
    }
    turn.memory.own_sizes = Some((min_size, max_size));
    turn.memory.raised_at = Some(now);
    turn.waiting.push(format!("a launch under a maxSize of {needed}, which goes back to {max_size} afterwards"));
    let update = GroupUpdate { max_size: Some(needed), ..GroupUpdate::default() };
    turn.actions.push(Action::Group(GroupWrite::Update(update)));
}
