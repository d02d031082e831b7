//! Marks the new version as failed.

use super::End;
use super::reasons::{Cause, Shortfall};
use super::turn::Turn;
use crate::model::error_type::ErrorType;

/// Fails the version, which ends the job at once so that it can be rolled back.
pub fn fail(turn: &mut Turn<'_>, why: &str) {
    let verdict =
        if turn.phase.is_unproven() { "the canary failed" } else { "the new version failed after its canary" };
    let why = format!("{verdict}: {why}");
    // We do not tag groups that we do not own, so the failure is recorded on a node.
    if turn.job.foreign && !turn.rolls_back() {
        let bearer = turn.members.iter().filter(|it| it.wanted && it.node.is_some()).max_by_key(|it| it.in_standby());
        turn.memory.failures.extend(bearer.map(|member| (member.id().clone(), why.clone())));
    }
    let error_type = if turn.lacks_capacity() { ErrorType::NoCapacity } else { ErrorType::FailedCanary };
    turn.end(End::RollBack(why, error_type));
}

pub fn fail_for_pod(turn: &mut Turn<'_>, why: &str) {
    turn.memory.pods_do_not_start = true;
    fail(turn, why);
}

/// Whether a workload is short because its pod is not Ready on a node of the new version.
pub fn is_blamed_for(turn: &Turn<'_>, short: &Shortfall) -> bool {
    let Cause::NotReady { node, .. } = &short.cause else { return false };
    !turn.job.is_rollback() && turn.members.iter().any(|member| member.name() == node && turn.is_new(member))
}
