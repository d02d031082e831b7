//! The attempts at a team's own checks that a job has asked for, and their answers so far.
//!
//! Nothing here is stored. A later run asks again, so a kill can never turn a check into a pass.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::check::{Answer, Check, Subject, When};
use crate::model::duration::between;
use crate::model::ids::InstanceId;

/// How much later than planned an attempt may begin, with the time before it still counting as watched.
const LATE_BY: Duration = Duration::from_secs(30);

/// An attempt that has to be under way.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// Tells it from the job's other attempts.
    pub ticket: u64,
    pub check: Check,
    pub subject: Subject,
}

/// One check, repeated for one node at one moment of its replacement.
#[derive(Clone, Debug)]
pub struct Trial {
    /// Its `timeout` runs from here.
    pub since: Timestamp,
    pub last: Option<(Answer, Timestamp)>,
    /// For how long it has been seen to pass.
    pub watched: Duration,
    /// The attempt under way, and when it began.
    running: Option<(Attempt, Timestamp)>,
    /// This step has asked for it.
    wanted: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Trials {
    all: BTreeMap<(When, InstanceId, String), Trial>,
    tickets: u64,
}

impl Trial {
    pub fn passed_at(&self) -> Option<Timestamp> {
        self.last.as_ref().filter(|(answer, _)| *answer == Answer::Passed).map(|(_, at)| *at)
    }

    /// What its last answer said, unless that was a pass.
    pub fn objection(&self) -> Option<&str> {
        match &self.last.as_ref()?.0 {
            Answer::Passed => None,
            Answer::Failed(why) | Answer::Unknown(why) => Some(why),
        }
    }
}

impl Trials {
    /// Keeps a trial going. `after_pass` gives the pause after a pass, or `None` if one pass is enough.
    pub fn pursue(
        &mut self,
        (check, subject): (&Check, Subject),
        now: Timestamp,
        after_pass: impl FnOnce(&Trial) -> Option<Duration>,
    ) -> &Trial {
        let fresh = Trial { since: now, last: None, watched: Duration::ZERO, running: None, wanted: true };
        let trial = self.all.entry((subject.when, subject.instance.clone(), check.name.clone())).or_insert(fresh);
        let is_due = match &trial.last {
            None => true,
            Some((Answer::Passed, at)) => after_pass(trial).is_some_and(|pause| between(*at, now) >= pause),
            Some((Answer::Failed(_) | Answer::Unknown(_), at)) => between(*at, now) >= check.interval,
        };
        if is_due && trial.running.is_none() {
            self.tickets += 1;
            trial.running = Some((Attempt { ticket: self.tickets, check: check.clone(), subject }, now));
        }
        trial.wanted = true;
        trial
    }

    /// Notes an answer, unless its attempt has been called off.
    pub fn answered(&mut self, ticket: u64, answer: Answer, now: Timestamp) {
        for trial in self.all.values_mut() {
            let Some((attempt, began)) = trial.running.take_if(|(attempt, _)| attempt.ticket == ticket) else {
                continue;
            };
            if let Some(passed) = trial.passed_at().filter(|_| attempt.subject.when == When::Soak) {
                let answering = if answer == Answer::Passed { between(began, now) } else { Duration::ZERO };
                trial.watched += between(passed, began).min(attempt.check.interval + LATE_BY) + answering;
                trial.since = began;
            }
            trial.last = Some((answer, now));
            return;
        }
    }

    /// Each trial of one moment, with its instance and the name of its check.
    pub fn at(&self, when: When) -> impl Iterator<Item = (&InstanceId, &str, &Trial)> {
        let own = self.all.iter().filter(move |((its, ..), _)| *its == when);
        own.map(|((_, instance, name), trial)| (instance, name.as_str(), trial))
    }

    pub fn forget(&mut self, when: When) {
        self.all.retain(|(its, ..), _| *its != when);
    }

    /// Ends a step. A trial that it did not ask for is over, so its answers never count for a later moment.
    pub fn under_way(&mut self) -> Vec<Attempt> {
        self.all.retain(|_, trial| std::mem::take(&mut trial.wanted));
        self.all.values().filter_map(|trial| Some(trial.running.as_ref()?.0.clone())).collect()
    }
}
