//! A team's own checks, answering as a test says.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::model::check::{Answer, Check, Subject, When};
use crate::ports::{Checks, Clock};

type Rule = Box<dyn FnMut(&Subject) -> Answer + Send>;

/// Its clones share it. Everything passes in a second until a test says otherwise.
#[derive(Clone, Default)]
pub struct Script(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    takes: Option<Duration>,
    asked: Vec<Asked>,
}

/// An attempt that got its answer.
#[derive(Clone, Debug)]
pub struct Asked {
    pub began: Timestamp,
    pub ended: Timestamp,
    pub subject: Subject,
    pub answer: Answer,
}

pub fn no() -> Answer {
    Answer::Failed("it said no".to_owned())
}

pub fn silence() -> Answer {
    Answer::Unknown("it has no data".to_owned())
}

impl Script {
    pub fn answer(&self, rule: impl FnMut(&Subject) -> Answer + Send + 'static) {
        self.0.lock().unwrap().rule = Some(Box::new(rule));
    }

    /// Gives `answer` at `when`, and passes at any other moment.
    pub fn at(&self, when: When, answer: Answer) {
        self.answer(move |subject| if subject.when == when { answer.clone() } else { Answer::Passed });
    }

    pub fn pass(&self) {
        self.answer(|_| Answer::Passed);
    }

    pub fn take(&self, time: Duration) {
        self.0.lock().unwrap().takes = Some(time);
    }

    pub fn asked(&self, when: When) -> Vec<Asked> {
        self.0.lock().unwrap().asked.iter().filter(|it| it.subject.when == when).cloned().collect()
    }

    pub fn passes(&self, when: When) -> Vec<Asked> {
        self.asked(when).into_iter().filter(|it| it.answer == Answer::Passed).collect()
    }
}

pub struct Scripted(pub Script, pub Clock);

#[async_trait]
impl Checks for Scripted {
    async fn attempt(&self, check: &Check, subject: &Subject) -> Answer {
        let Self(Script(state), clock) = self;
        let (began, takes) = (clock.now(), state.lock().unwrap().takes.unwrap_or(Duration::from_secs(1)));
        tokio::time::sleep(takes.min(check.timeout)).await;
        let mut state = state.lock().unwrap();
        let answer = match &mut state.rule {
            _ if takes > check.timeout => Answer::Unknown("it timed out".to_owned()),
            Some(rule) => rule(subject),
            None => Answer::Passed,
        };
        state.asked.push(Asked { began, ended: clock.now(), subject: subject.clone(), answer: answer.clone() });
        answer
    }
}
