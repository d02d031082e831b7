//! What a team's own checks mean for a job: which are asked now, and what follows from their answers.

use std::time::Duration;

use super::marks::Stage;
use super::memory::Drain;
use super::reasons::{Obstacle, Unpassed, Wait};
use super::state::NodeState;
use super::trials::Trial;
use super::turn::{Member, Turn};
use super::{End, Need, capacity, failure};
use crate::model::check::{Answer, Check, Subject, When};
use crate::model::words;

/// A drain begins only this soon after a pass.
const FRESH_FOR: Duration = Duration::from_mins(1);

/// A first attempt that takes the whole `timeout` gets this much longer, to say why.
const LAST_WORD: Duration = Duration::from_secs(10);

/// How many new nodes are checked at once. A resumed rollout checks all that it finds.
const NODES_AT_ONCE: usize = 16;

pub enum Verdict {
    Passed,
    Waiting,
    Failed(String),
}

fn due<'a>(turn: &Turn<'a>, when: When) -> Vec<&'a Check> {
    turn.job.policy.checks.iter().filter(|check| turn.job.asks(check, when)).collect()
}

pub fn has_any(turn: &Turn<'_>, when: When) -> bool {
    !due(turn, when).is_empty()
}

/// Keeps one check going for `member`, and judges its answers so far.
fn pursue(
    turn: &mut Turn<'_>,
    (check, when): (&Check, When),
    member: &Member<'_>,
    after_pass: impl FnOnce(&Trial) -> Option<Duration>,
) -> Verdict {
    let subject = Subject {
        when,
        pool: turn.job.pool.clone(),
        group: turn.job.group.clone(),
        node: member.name().into(),
        instance: member.id().clone(),
        zone: member.instance.zone.clone(),
    };
    let trial = turn.memory.trials.pursue((check, subject), turn.snapshot.now, after_pass);
    if trial.passed_at().is_some() {
        return Verdict::Passed;
    }
    let (since, answer) = (trial.since, trial.objection().map(str::to_owned));
    let limit = check.timeout + if answer.is_some() { Duration::ZERO } else { LAST_WORD };
    let wait = Wait::Check(Unpassed { name: check.name.clone(), when, node: member.name().to_owned(), answer });
    if turn.since(since) >= limit {
        turn.memory.given_up_checks.insert(check.name.clone());
        return Verdict::Failed(format!("gave up after {} waiting for {wait}", words::span(check.timeout.as_secs())));
    }
    // The check has a deadline of its own, which may be later than the job's.
    turn.progress();
    turn.wait(wait);
    Verdict::Waiting
}

/// The worst verdict among the checks of one moment.
fn pursue_all(
    turn: &mut Turn<'_>,
    when: When,
    member: &Member<'_>,
    after_pass: impl Fn(&Check, &Trial) -> Option<Duration>,
) -> Verdict {
    let mut worst = Verdict::Passed;
    for check in due(turn, when) {
        match pursue(turn, (check, when), member, |trial| after_pass(check, trial)) {
            Verdict::Passed => {}
            Verdict::Waiting => worst = Verdict::Waiting,
            failed @ Verdict::Failed(_) => return failed,
        }
    }
    worst
}

/// Clears `ready` on the new nodes that have yet to pass their `NodeReady` checks.
pub fn admit(turn: &mut Turn<'_>) {
    if !has_any(turn, When::NodeReady) {
        return;
    }
    let tries_a_version = !turn.job.change.is_empty() && !turn.job.reverts();
    let is_unchecked = |it: &Member| {
        let is_trusted = !tries_a_version && capacity::is_established(turn, it);
        it.ready && turn.is_new(it) && !is_trusted && !turn.memory.admitted.contains(it.id())
    };
    let mut places = Vec::from_iter((0..turn.members.len()).filter(|place| is_unchecked(&turn.members[*place])));
    places.sort_by_key(|place| !turn.memory.trials.at(When::NodeReady).any(|(id, ..)| id == turn.members[*place].id()));
    for (rank, place) in places.into_iter().enumerate() {
        let member = turn.members[place];
        let asked = (rank < NODES_AT_ONCE).then(|| pursue_all(turn, When::NodeReady, &member, |_, _| None));
        match asked.unwrap_or(Verdict::Waiting) {
            Verdict::Passed => _ = turn.memory.admitted.insert(member.id().clone()),
            Verdict::Waiting => _ = turn.unadmitted.insert(member.id(), None),
            Verdict::Failed(why) => _ = turn.unadmitted.insert(member.id(), Some(why)),
        }
        turn.members[place].ready = !turn.unadmitted.contains_key(member.id());
    }
}

/// Whether `member` may be drained or sent to Standby now. If its checks stay closed, the job stops.
///
/// A pass is good for one node. It is asked for only while no other drain is under way, here or in a pool with the same
/// check, so it always comes after the last drain has settled.
pub fn may_begin<'a>(turn: &mut Turn<'a>, member: &Member<'a>) -> Result<bool, Need> {
    let goes_back = turn.count(|state| state == NodeState::Returning) > 0;
    let is_doubted = turn.memory.trials.at(When::AfterDrain).any(|(.., trial)| trial.objection().is_some());
    if is_doubted && !goes_back {
        return Ok(false);
    }
    if !has_any(turn, When::BeforeDrain) || needs_no_pass(turn, member, goes_back)? {
        return Ok(true);
    }
    let verdict = match (&turn.memory.closed, &turn.snapshot.gate_taken_by) {
        (Some(why), _) => Verdict::Failed(why.clone()),
        _ if turn.is_draining() => Verdict::Waiting,
        (None, Some(pool)) => {
            // That pool's drain has deadlines, and never waits for this job.
            turn.progress();
            turn.wait(Wait::SharedCheck(pool.clone()));
            Verdict::Waiting
        }
        (None, None) => pursue_all(turn, When::BeforeDrain, member, |check, _| Some(check.interval.min(FRESH_FOR / 2))),
    };
    match verdict {
        Verdict::Passed => {
            let own = turn.memory.trials.at(When::BeforeDrain).filter(|(id, ..)| *id == member.id());
            let latest = own.filter_map(|(.., trial)| trial.passed_at()).max();
            let is_fresh = latest.is_some_and(|at| turn.since(at) <= FRESH_FOR);
            if is_fresh {
                turn.memory.trials.forget(When::BeforeDrain);
            }
            return Ok(is_fresh);
        }
        Verdict::Waiting => {}
        Verdict::Failed(why) => {
            turn.memory.closed = Some(why.clone());
            turn.progress();
            if goes_back {
                turn.memory.skipped.insert(member.id().clone(), Obstacle::Check(why));
            } else {
                turn.end(End::blocked_drain(why));
            }
        }
    }
    Ok(false)
}

/// A dead node may be the very reason why a check fails. A replacement that is given up is asked about only if it
/// serves pods and its version is in no doubt.
fn needs_no_pass<'a>(turn: &Turn<'a>, member: &Member<'a>, goes_back: bool) -> Result<bool, Need> {
    if member.node.is_none() || turn.is_dead(member) {
        return Ok(true);
    }
    let pods = turn.movable(member)?;
    if goes_back {
        let has_failed = turn.job.is_rollback() && !turn.job.only_holds();
        return Ok(has_failed || member.wanted || !pods.iter().any(|pod| turn.serves(pod)));
    }
    // An earlier run emptied it, after a pass.
    Ok(member.stage() == Some(Stage::Draining) && pods.is_empty())
}

/// Whether other pools with the same `BeforeDrain` check have to wait for this job.
pub fn takes_gate(turn: &Turn<'_>) -> bool {
    turn.is_draining() || turn.memory.trials.at(When::BeforeDrain).next().is_some()
}

pub fn awaits_after_drain(turn: &Turn<'_>, member: &Member<'_>, drain: &Drain) -> bool {
    let is_exempt = drain.surplus || drain.serves_nobody || !member.is_live() || turn.machine_is_gone(member);
    !drain.checked && !is_exempt && has_any(turn, When::AfterDrain)
}

/// Asks the `AfterDrain` checks about a node whose pods are Ready elsewhere.
pub fn after_drain(turn: &mut Turn<'_>, member: &Member<'_>, drain: &mut Drain) -> Verdict {
    if !awaits_after_drain(turn, member, drain) {
        return Verdict::Passed;
    }
    let verdict = pursue_all(turn, When::AfterDrain, member, |_, _| None);
    drain.checked = matches!(verdict, Verdict::Passed);
    verdict
}

/// Fails the version. Where there is none to blame, the node returns to service with a record that holds the pool.
pub fn fail_after_drain(turn: &mut Turn<'_>, member: &Member<'_>, why: String) {
    if turn.replacement().is_some() && !turn.job.reverts() {
        return failure::fail(turn, &why);
    }
    let obstacle = Obstacle::Check(why.clone());
    turn.end(obstacle.end());
    turn.memory.drains.remove(member.id());
    turn.memory.skipped.insert(member.id().clone(), obstacle);
    turn.memory.failures.insert(member.id().clone(), why);
    turn.progress();
}

/// Fails the version if a `Soak` check has said no, whatever else has happened since it was asked.
pub fn heed_soak(turn: &mut Turn<'_>) {
    let refusal = turn.memory.trials.at(When::Soak).find_map(|(_, name, trial)| match &trial.last {
        Some((Answer::Failed(why), _)) => Some(format!("check {name} failed during the soak: {why}")),
        Some((Answer::Passed | Answer::Unknown(_), _)) | None => None,
    });
    if let Some(why) = refusal {
        failure::fail(turn, &why);
    }
}

/// Whether every `Soak` check has been seen to pass for `length`. A silence does not count towards that, and fails the
/// version once it has lasted for the check's `timeout`.
pub fn have_soaked(turn: &mut Turn<'_>, canaries: &[Member<'_>], length: Duration) -> bool {
    let is_watched = |it: &&Member| turn.memory.trials.at(When::Soak).any(|(id, ..)| id == it.id());
    let Some(canary) = canaries.iter().find(is_watched).or(canaries.first()) else { return false };
    let pause = |check: &Check, trial: &Trial| {
        let left = length.checked_sub(trial.watched).filter(|left| !left.is_zero());
        Some(left.map_or(check.interval, |left| left.min(check.interval)))
    };
    match pursue_all(turn, When::Soak, canary, pause) {
        Verdict::Passed => turn.memory.trials.at(When::Soak).all(|(.., trial)| trial.watched >= length),
        Verdict::Waiting => false,
        Verdict::Failed(why) => {
            failure::fail(turn, &why);
            false
        }
    }
}
