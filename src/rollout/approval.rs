//! Ends a job whose canary has soaked, and keeps the canary and its old node until a person approves.

use super::marks::{self, Consent};
use super::state::{NodeState, Phase};
use super::turn::{Member, Turn};
use super::{End, capacity};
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

/// No node is between two states, so the job has only [`super::resting::rest`] left to do.
pub fn begin_rest(turn: &mut Turn<'_>) {
    turn.memory.drains.clear();
    (turn.memory.rests, turn.memory.ending) = (true, None);
    turn.progress();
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
