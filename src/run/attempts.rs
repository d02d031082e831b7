//! Makes a job's attempts at its checks beside its loop, which never waits for one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::poll_fn;
use std::task::Poll;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use jiff::Timestamp;

use super::Ports;
use crate::model::check::Answer;
use crate::rollout::Attempt;

/// Dropping this ends every attempt that is under way.
pub struct Attempts<'a> {
    ports: Ports<'a>,
    /// By ticket. `None` once it has answered.
    running: RefCell<BTreeMap<u64, Option<LocalBoxFuture<'a, Answer>>>>,
    answers: RefCell<Vec<(u64, Answer, Timestamp)>>,
}

impl<'a> Attempts<'a> {
    pub fn new(ports: Ports<'a>) -> Self {
        Self { ports, running: RefCell::default(), answers: RefCell::default() }
    }

    /// Begins those of `wanted` that are new, and ends any other.
    pub fn keep_to(&self, wanted: Vec<Attempt>) {
        let (mut running, checks) = (self.running.borrow_mut(), self.ports.checks);
        running.retain(|ticket, _| wanted.iter().any(|it| it.ticket == *ticket));
        for Attempt { ticket, check, subject } in wanted {
            let attempt = async move { checks.attempt(&check, &subject).await };
            running.entry(ticket).or_insert_with(|| Some(attempt.boxed_local()));
        }
    }

    /// The answers since the last call, each with its ticket and its time.
    pub fn take_answers(&self) -> Vec<(u64, Answer, Timestamp)> {
        self.answers.take()
    }

    /// Does `work` while the attempts go on.
    pub async fn beside<T>(&self, work: impl Future<Output = T>) -> T {
        let attempts = poll_fn(|context| {
            for (ticket, slot) in self.running.borrow_mut().iter_mut() {
                if let Some(Poll::Ready(answer)) = slot.as_mut().map(|attempt| attempt.poll_unpin(context)) {
                    self.answers.borrow_mut().push((*ticket, answer, self.ports.clock.now()));
                    *slot = None;
                }
            }
            Poll::<Infallible>::Pending
        });
        // `work` goes first, so that an attempt which it begins is polled at once.
        tokio::select! {
            biased;
            outcome = work => outcome,
            never = attempts => match never {},
        }
    }
}
