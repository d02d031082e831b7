//! Terminating an emptied node of a rollout or a rollback, once the group can spare it.

use super::capacity::Capacity;
use super::room::falls_back;
use super::state::{Lacking, Phase};
use super::turn::{Member, READ_LAG, Turn};
use super::{End, Need, canary, settle};
use crate::model::job::Replacement;

/// Terminates a settled node, unless it must be kept in case an unproven version is rolled back.
pub fn retire<'a>(turn: &mut Turn<'a>, capacity: &Capacity, member: &Member<'a>) -> Result<(), Need> {
    let Some(surplus) = turn.memory.drains.get(member.id()).map(|drain| drain.surplus) else { return Ok(()) };
    let is_way_back = member.is_live() && !falls_back(turn, capacity);
    let kept = match turn.phase {
        Phase::Soak | Phase::Canary(Lacking::MovedPods) => is_way_back,
        // Without a surge, this node must be terminated before a new node launches or the next drain starts.
        Phase::Canary(Lacking::NewNode) => is_way_back && (member.in_standby() || capacity.awaiting()),
        Phase::Canary(Lacking::PodOnNewNode) => is_way_back && member.in_standby(),
        Phase::Canary(Lacking::ReturnedPod) => {
            is_way_back && (turn.memory.ending.is_some() || !settle::holds_returned_pods(turn, member)?)
        }
        Phase::Rolling => is_way_back && canary::in_doubt(turn),
        Phase::RollingBack | Phase::Reducing => false,
    };
    let hopeless = turn.memory.ending.is_some() && matches!(turn.phase, Phase::Canary(_)) && !is_moving_pods(turn);
    if surplus || (kept && hopeless) {
        turn.memory.drains.remove(member.id());
        return Ok(());
    }
    turn.memory.drains.entry(member.id().clone()).and_modify(|drain| drain.kept = kept);
    if kept { Ok(()) } else { settle::terminate(turn, member, false) }
}

fn is_moving_pods(turn: &Turn<'_>) -> bool {
    turn.memory.drains.values().any(|drain| drain.emptied_at.is_none() || drain.short_since.is_some())
}

/// Whether reads show the group as this run has left it. A surge while it launches something else would only bring
/// another outdated node.
pub fn on_target(turn: &mut Turn<'_>, replacement: &Replacement) -> bool {
    let group = &turn.snapshot.group;
    let repointed = group.launch != replacement.target;
    if !repointed && group.spec.min_size >= replacement.min_size {
        turn.memory.since.off_target = None;
        return true;
    }
    let since = *turn.memory.since.off_target.get_or_insert(turn.snapshot.now);
    if turn.since(since) > 2 * READ_LAG {
        let what = if repointed { "what the group launches" } else { "the group's minimum" };
        turn.memory.drains.retain(|_, drain| drain.emptied_at.is_none());
        turn.end(End::stopped(format!("somebody else has changed {what}; plan again")));
    } else {
        turn.progress();
    }
    false
}
