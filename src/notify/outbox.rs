//! Which messages each webhook is due, given what it has been told.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::about::{About, Next};
use super::ledger::{Entry, Ledger};
use super::message::{self, FORMAT_VERSION, Message, Pool};
use super::news::{self, Item, Standing};
use crate::config::file::{Notification, NotificationEvent as Event, spelling};
use crate::model::words;

/// The items that go into one message to one webhook.
pub struct Letter<'a> {
    pub hook: &'a Notification,
    items: Vec<&'a Item>,
}

fn entry(hook: &Notification, item: &Item, cause: &str) -> Entry {
    // The end of a pool that is gone is kept where later runs look.
    let gone = (item.event == Event::Finished && !item.is_named).then(news::others);
    let hook = format!("{} {}", hook.url_from_env, spelling(hook.format));
    gone.as_ref().unwrap_or(&item.subject).entry(&hook, &format!("{} {cause}", spelling(item.event)))
}

fn entries<'a>(hook: &'a Notification, item: &'a Item) -> impl Iterator<Item = Entry> {
    item.causes.iter().map(move |cause| entry(hook, item, cause))
}

fn is_news(ledger: &Ledger, hook: &Notification, item: &Item) -> bool {
    entries(hook, item).any(|entry| !ledger.0.contains(&entry))
}

/// One letter for each event and next command, with the end of some work before the trouble of other.
fn letters<'a>(hook: &'a Notification, items: impl Iterator<Item = &'a Item>) -> Vec<Letter<'a>> {
    let mut groups: BTreeMap<_, Vec<&Item>> = BTreeMap::new();
    for item in items.filter(|item| hook.wants(item.event)) {
        let key = (item.event != Event::Finished, item.event, item.next, item.pool.is_none());
        groups.entry(key).or_default().push(item);
    }
    groups.into_values().map(|items| Letter { hook, items }).collect()
}

pub fn new_to<'a>(hooks: &'a [Notification], ledger: &Ledger, items: &'a [Item]) -> Vec<Letter<'a>> {
    hooks.iter().flat_map(|hook| letters(hook, items.iter().filter(|item| is_news(ledger, hook, item)))).collect()
}

/// Forgets the drift that is gone, so that it is news if it comes back.
pub fn forget_all_but(hooks: &[Notification], ledger: &mut Ledger, items: &[Item], is_seen: impl Fn(&Entry) -> bool) {
    let current: BTreeSet<Entry> =
        hooks.iter().flat_map(|it| items.iter().flat_map(|item| entries(it, item))).collect();
    ledger.0.retain(|entry| current.contains(entry) || !is_seen(entry));
}

/// The letters at the end of a run. It forgets what is over, and enters each `Finished` as owed until it is delivered.
///
/// A webhook that this run has no URL for is owed nothing about a change that no webhook has heard of.
pub fn at_end<'a>(
    hooks: &'a [Notification],
    has_url: impl Fn(&Notification) -> bool,
    ledger: &mut Ledger,
    standings: &'a [Standing],
) -> Vec<Letter<'a>> {
    standings.iter().for_each(|standing| ledger.forget_other_revisions(standing.subject()));
    let due = |hook: &Notification, standing: &'a Standing| match standing {
        Standing::Finished(item) => Some(item),
        Standing::Idle(item) => Some(item).filter(|item| !is_news(ledger, hook, item)),
        Standing::Held { item, relapsed } => Some(item).filter(|item| *relapsed || is_news(ledger, hook, item)),
        Standing::Waiting(_) => None,
    };
    let due: Vec<Letter<'a>> =
        hooks.iter().flat_map(|hook| letters(hook, standings.iter().filter_map(|it| due(hook, it)))).collect();
    let (mut owed, mut untold) = (Vec::new(), Ledger::default());
    for (hook, item) in due.iter().flat_map(|letter| letter.items.iter().map(|item| (letter.hook, *item))) {
        if item.event != Event::Finished {
            untold.0.extend(entries(hook, item));
        } else if has_url(hook) || ledger.knows_of(&item.subject) {
            owed.extend(entries(hook, item));
        }
    }
    for standing in standings.iter().filter(|it| matches!(it, Standing::Finished(_) | Standing::Idle(_))) {
        ledger.forget(standing.subject());
    }
    *ledger = ledger.without(&untold);
    ledger.0.extend(owed);
    due
}

impl Letter<'_> {
    pub fn event(&self) -> Event {
        self.items.first().map_or(Event::Finished, |item| item.event)
    }

    pub fn enter_as_delivered(&self, ledger: &mut Ledger) {
        let entries = self.items.iter().flat_map(|item| entries(self.hook, item)).collect();
        *ledger = if self.event() == Event::Finished { ledger.without(&entries) } else { ledger.with(&entries) };
    }

    /// `clean` takes secrets out of text that came from outside.
    pub fn message(
        &self,
        about: &About,
        run_url: Option<&str>,
        time: Timestamp,
        clean: impl Fn(&str) -> String,
    ) -> Message {
        let pool = |item: &&Item| {
            let changes = item.changes.iter().map(|change| clean(change)).collect();
            Some(Pool { name: item.pool.clone()?, changes, reason: clean(&item.reason) })
        };
        let pools: Vec<Pool> = self.items.iter().filter_map(pool).collect();
        let reasons = self.items.iter().map(|item| match &item.pool {
            Some(pool) if self.items.len() > 1 => format!("{pool}: {}", clean(&item.reason)),
            _ => clean(&item.reason),
        });
        let next = self.items.first().map_or(Next::Status, |item| item.next);
        // A pool that is being deleted has a name only until then, and the add-on has none.
        let can_name = |item: &&Item| {
            item.is_named
                || (next != Next::Status && item.pool.as_ref().is_some_and(|it| !it.as_str().starts_with('@')))
        };
        let named = pools.iter().map(|pool| pool.name.clone()).filter(|_| self.items.iter().all(can_name)).collect();
        Message {
            format_version: FORMAT_VERSION,
            event: self.event(),
            time: Timestamp::from_second(time.as_second()).unwrap_or(time),
            summary: message::summary(self.event(), &about.scope.cluster, &pools),
            cluster: about.scope.cluster.clone(),
            region: about.scope.region.clone(),
            owner: about.scope.owner.clone(),
            file: about.file.clone(),
            commit: about.commit.as_ref().map(|commit| commit.id.clone()),
            uncommitted: about.commit.as_ref().is_some_and(|commit| commit.uncommitted),
            run_url: run_url.map(str::to_owned),
            reason: words::some_of(reasons),
            next_command: about.command(next, &named),
            pools,
        }
    }
}
