//! Ends a job whose canary has soaked, and leaves the canary and its old node as they are until a person approves.

use super::marks::{self, Consent};
use super::state::{NodeState, Phase};
use super::turn::{Member, Turn};
use super::{Action, End, capacity};
use crate::model::job::Approval;

/// The canary has soaked. A job that has stopped for another reason gives it up, as it would any unproven canary.
pub fn ask_for(turn: &mut Turn<'_>) {
    if matches!(turn.memory.ending, Some(End::Stopped(..))) {
        turn.memory.drains.retain(|_, drain| drain.emptied_at.is_none());
    } else {
        turn.asks_approval = true;
    }
}

/// Whether `member` is the canary, or is kept for it.
pub fn is_involved(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    matches!(turn.state(member), NodeState::Settling | NodeState::Standby)
        || (turn.is_new(member) && capacity::is_capacity(turn, member))
}

/// Marks the nodes that wait. This comes after every other patch, since no later run tidies up beside these marks.
pub fn mark_waiting(turn: &mut Turn<'_>) {
    let Some(replacement) = turn.replacement() else { return };
    let patch = marks::set_consent(&turn.job.group, Consent::Awaited, &replacement.version_key);
    let waiting = turn.members.iter().filter(|member| is_involved(turn, member)).filter_map(|member| member.node);
    let patches = Vec::from_iter(waiting.map(|node| Action::Patch(node.name.clone(), patch.clone())));
    turn.actions.extend(patches);
}

/// The approval mark that `member` should have while the job goes on.
pub fn mark<'a>(turn: &Turn<'a>, member: &Member<'a>) -> Option<(Consent, &'a str)> {
    // We do not tag groups that we do not own, so the nodes that have yet to go record the approval.
    if let Some(replacement) = turn.replacement().filter(|it| matches!(it.approval, Approval::Given { .. }))
        && turn.job.foreign
        && member.wanted
    {
        return Some((Consent::Given, &replacement.version_key));
    }
    marks::consent(member.node?).filter(|(consent, _)| match consent {
        Consent::Given => turn.job.only_holds() || turn.phase == Phase::Reducing,
        // While the kept node returns, this tells the canary from nodes that have joined since.
        Consent::Awaited => {
            turn.count(|state| state == NodeState::Returning) > 0 && turn.state(member) != NodeState::Returning
        }
    })
}
