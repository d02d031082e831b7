//! One run's dealings with its webhooks and its ledger, each within a deadline.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::{LocalBoxFuture, Shared as SharedFuture, join_all};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::Notifier;
use super::about::About;
use super::ledger::Ledger;
use super::outbox::Letter;
use super::store::{Local, Shared};
use crate::config::file::{Notification, spelling};
use crate::diagnostic::Diagnostic;

/// Yields the reason to stop, each time that it is awaited.
pub type Stop<'a> = SharedFuture<LocalBoxFuture<'a, String>>;

/// How long a step may take, and how long once the run has been told to stop. Such a run has five seconds in all.
#[derive(Clone, Copy)]
pub struct Limit(Duration, Duration);

pub const READ: Limit = Limit(Duration::from_secs(5), Duration::from_millis(600));
const SEND: Limit = Limit(Duration::from_secs(8), Duration::from_millis(1500));
const RECORD: Limit = Limit(Duration::from_secs(10), Duration::from_millis(800));
/// For what is still being sent when the run ends.
pub const CATCH_UP: Limit = Limit(Duration::from_secs(15), Duration::from_millis(500));

/// For this long a webhook that gave no answer is not waited for again.
const WRITTEN_OFF: Duration = Duration::from_secs(30);

const NO_ANSWER: &str = "there was no answer in time";

pub struct Round<'a> {
    notifier: &'a Notifier<'a>,
    about: &'a About,
    stop: Stop<'a>,
    pub ledger: RefCell<Ledger>,
    /// What the shared store holds, once it has been asked.
    stored: RefCell<Option<Ledger>>,
    silent_since: RefCell<BTreeMap<String, Instant>>,
}

impl<'a> Round<'a> {
    /// Warns of each webhook that has no URL, even if there will be nothing to tell it.
    pub fn new(notifier: &'a Notifier<'a>, about: &'a About, stop: Stop<'a>) -> Self {
        for hook in &about.hooks {
            let name = &hook.url_from_env;
            if let Err(why) = notifier.courier.check(hook)
                && notifier.warned_of.borrow_mut().insert(name.clone())
            {
                let hint = format!("set {name} to the webhook's URL; in a workflow, pass the secret under `env`");
                (notifier.warn)(Diagnostic::warning(format!("nothing is sent to {name}: {why}")).hint(hint));
            }
        }
        let (ledger, stored, silent_since) = Default::default();
        Self { notifier, about, stop, ledger, stored, silent_since }
    }

    pub fn has_url(&self, hook: &Notification) -> bool {
        self.notifier.courier.check(hook).is_ok()
    }

    pub async fn within<T>(&self, Limit(usual, stopping): Limit, step: impl Future<Output = T>) -> Option<T> {
        let hurry = async {
            self.stop.clone().await;
            sleep(stopping).await;
        };
        tokio::select! {
            biased;
            done = step => Some(done),
            () = sleep(usual) => None,
            () = hurry => None,
        }
    }

    /// Reads the ledger, unless that has been done. One that cannot be read counts as empty.
    pub async fn recall(&self, shared: Shared<'_>) {
        if self.stored.borrow().is_some() {
            return;
        }
        let stored = self.within(READ, shared.read()).await.and_then(Result::ok).unwrap_or_default();
        self.ledger.replace(stored.with(&self.notifier.local.read(&Local::name("apply", self.about))));
        self.stored.replace(Some(stored));
    }

    /// Stores the ledger for all to see, or else says why not.
    pub async fn share(&self, shared: Shared<'_>) -> Result<(), String> {
        let (ledger, stored) = (self.ledger.borrow().clone(), self.stored.borrow().clone().unwrap_or_default());
        if ledger != stored {
            let amended = self.within(RECORD, shared.amend(&ledger.without(&stored), &stored.without(&ledger))).await;
            amended.unwrap_or_else(|| Err(NO_ANSWER.to_owned()))?;
            self.stored.replace(Some(ledger));
        }
        Ok(())
    }

    /// What cannot be shared is kept on this machine.
    pub async fn record(&self, shared: Shared<'_>) {
        let is_in_reach = shared.cloud.is_some() || shared.cluster.is_some();
        let shared = if is_in_reach { self.share(shared).await } else { Ok(()) };
        let rest = self.ledger.borrow().without(&self.stored.borrow().clone().unwrap_or_default());
        let local = self.notifier.local.write(&Local::name("apply", self.about), &rest);
        self.notifier.unrecorded(shared.and(local));
    }

    /// Each webhook gets its letters in order, and none waits for another.
    pub async fn send(&self, letters: &[Letter<'_>], now: Timestamp) {
        let names: BTreeSet<&str> =
            letters.iter().filter(|it| self.has_url(it.hook)).map(|it| it.hook.url_from_env.as_str()).collect();
        join_all(names.into_iter().map(|name| self.send_to(name, letters, now))).await;
    }

    async fn send_to(&self, name: &str, letters: &[Letter<'_>], now: Timestamp) {
        let Notifier { courier, run_url, warn, .. } = self.notifier;
        let clean = |text: &str| self.about.hooks.iter().fold(text.to_owned(), |text, hook| courier.redact(hook, text));
        let undelivered = |letter: &Letter<'_>, why: &str| {
            let message = format!("the {} notification was not delivered to {name}: {why}", spelling(letter.event()));
            warn(Diagnostic::warning(message).hint("the next run sends it, if it still holds"));
        };
        let mut letters = letters.iter().filter(|it| it.hook.url_from_env == name).peekable();
        let all = async {
            while let Some(letter) = letters.peek() {
                let message = letter.message(self.about, run_url.as_deref(), now, clean);
                match courier.post(letter.hook, &message).await {
                    Ok(()) => letter.enter_as_delivered(&mut self.ledger.borrow_mut()),
                    Err(why) => undelivered(letter, &why),
                }
                letters.next();
            }
        };
        let is_silent = self.silent_since.borrow().get(name).is_some_and(|since| since.elapsed() < WRITTEN_OFF);
        if is_silent {
            drop(all);
        } else if self.within(SEND, all).await.is_none() {
            self.silent_since.borrow_mut().insert(name.to_owned(), Instant::now());
        }
        letters.for_each(|letter| undelivered(letter, NO_ANSWER));
    }
}
