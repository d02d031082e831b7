//! The last steps of a job that ends to wait for approval.

use super::approval::is_involved;
use super::marks::{self, Consent};
use super::turn::{Member, Turn};
use super::{Action, Decision, End, Need, finish, replace, workloads};
use crate::model::job::Replacement;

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
