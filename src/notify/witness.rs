//! Follows a run's progress for the two things that its report does not say.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use crate::model::ids::PoolName;
use crate::model::milestone::Milestone;
use crate::ports::{Event, Progress};

pub struct Witness<'a> {
    inner: &'a dyn Progress,
    first_change: Notify,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    began: bool,
    surged: BTreeSet<String>,
    advanced: BTreeSet<PoolName>,
}

impl<'a> Witness<'a> {
    pub fn new(inner: &'a dyn Progress) -> Self {
        Self { inner, first_change: Notify::new(), seen: Mutex::default() }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn first_change(&self) {
        self.first_change.notified().await;
    }

    pub fn has_begun(&self) -> bool {
        self.seen().began
    }

    /// The pools in which an old node was replaced and terminated.
    pub fn advanced(&self) -> BTreeSet<PoolName> {
        self.seen().advanced.clone()
    }
}

impl Progress for Witness<'_> {
    fn event(&self, event: Event<'_>) {
        self.inner.event(event);
        let mut seen = self.seen();
        match event {
            Event::Started(_) => {
                seen.began = true;
                self.first_change.notify_one();
            }
            Event::Node(_, node, Milestone::Surged) => drop(seen.surged.insert(node.to_owned())),
            Event::Node(pool, node, Milestone::Terminated) if seen.surged.contains(node) => {
                seen.advanced.insert(pool.clone());
            }
            _ => {}
        }
    }

    fn alive(&self) {
        self.inner.alive();
    }
}
