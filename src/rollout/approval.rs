//! Ends a job whose canary has soaked, and keeps the canary and its old node until a person approves.

use super::marks::{self, Consent};
use super::state::{NodeState, Phase};
use super::turn::{Member, Turn};
use super::{Action, Decision, End, Need, capacity, finish, replace, workloads};
use crate::model::job::{Approval, Replacement};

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

/// No node is between two states, so the job has only [`rest`] left to do.
pub fn begin_rest(turn: &mut Turn<'_>) {
    turn.memory.drains.clear();
    (turn.memory.rests, turn.memory.ending) = (true, None);
    turn.progress();
}

/// Uncordons the kept nodes, waits until their workloads are whole, and marks the nodes that wait.
///
/// A hard topology spread counts a cordoned node as an empty domain, which would keep pods Pending for the whole wait.
pub fn rest(mut turn: Turn<'_>, replacement: &Replacement) -> Result<Decision, Need> {
    replace::choose(&mut turn, replacement)?;
    let is_kept = |member: &&Member| member.wanted && member.stage().is_some();
    let kept = turn.members.iter().filter(is_kept).filter_map(|member| member.node);
    let opening = Vec::from_iter(kept.filter_map(|it| Some(Action::Patch(it.name.clone(), marks::keep_open(it)?))));
    let is_whole = workloads::recovered(&mut turn)?;
    let time_limit = turn.job.policy.ready_timeout;
    if let Some(abort @ End::RollBack(..)) = turn.on_hold() {
        turn.memory.aborted = true;
        turn.end(abort);
    } else if !opening.is_empty() && turn.stalled_for(time_limit) {
        turn.end(End::stopped("the old node could not be uncordoned for the wait"));
    }
    if turn.memory.ending.is_some() {
        turn.memory.rests = false;
        return finish::decide(turn, false);
    }
    if !opening.is_empty() || !is_whole {
        turn.actions = opening;
        return Ok(finish::decision(turn, None, Vec::new()));
    }
    // These marks come last, since no later run tidies up beside them.
    let patch = marks::set_consent(&turn.job.group, Consent::Awaited, &replacement.version_key);
    let waiting = turn.members.iter().filter(|it| is_kept(it) || is_involved(&turn, it)).filter_map(|it| it.node);
    turn.actions = waiting.map(|node| Action::Patch(node.name.clone(), patch.clone())).collect();
    Ok(finish::decision(turn, Some(End::AwaitsApproval), Vec::new()))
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
