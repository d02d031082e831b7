//! Keeps the cache of nodes fresh with kube's watcher, for as long as that is seen to work.
//!
//! The watcher is dropped at its first real fault, an expired token included, and the next read starts another.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt as _;
use futures::stream::BoxStream;
use k8s_openapi::api::core::v1 as api;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::cache::{Cache, VersionedNode};
use super::connection::{ATTEMPTS, Connection, PAGE, REQUEST};
use super::failure::Failure;
use super::nodes::versioned;
use crate::model::cluster::Node;
use crate::ports;

/// The watcher does not tell a quiet cluster from a dead link, so after this long a silence the nodes are listed
/// again. That is cheap: each kubelet reports every five minutes, and only a small cluster is ever so quiet.
const LONGEST_SILENCE: Duration = Duration::from_secs(25);
const LONGEST_LIST: Duration = Duration::from_secs(600);

type Events = BoxStream<'static, watcher::Result<Event<api::Node>>>;

#[derive(Default)]
pub struct Watched {
    pub cache: Arc<Cache>,
    /// Holds the watch while it lives, and stops it when dropped.
    watch: Mutex<JoinSet<()>>,
}

impl Watched {
    /// Without a live watch, it lists again or fails.
    pub async fn all(&self, connection: &Connection) -> ports::Result<Vec<Arc<Node>>> {
        let mut watch = self.watch.lock().await;
        watch.try_join_next();
        if watch.is_empty() {
            self.cache.listing();
            let (nodes, events) = start(connection).await.map_err(|failure| failure.during("list nodes"))?;
            self.cache.listed(nodes);
            watch.spawn(follow(events, self.cache.clone(), connection.server().to_owned()));
        }
        Ok(self.cache.nodes())
    }
}

async fn start(connection: &Connection) -> Result<(Vec<VersionedNode>, Events), Failure> {
    let mut restarts = 0;
    loop {
        match connection.retrying_untimed(|client| list(client, connection.server())).await {
            Err(failure) if failure.code() == Some(410) && restarts < ATTEMPTS => restarts += 1,
            other => return other,
        }
    }
}

/// Runs a new watcher to the end of its list. Whole nodes are held a page at a time.
async fn list(client: Client, server: &str) -> Result<(Vec<VersionedNode>, Events), Failure> {
    let mut events = watcher(Api::all(client), watcher::Config::default().page_size(PAGE)).boxed();
    let (mut nodes, mut names, started) = (Vec::new(), BTreeSet::new(), Instant::now());
    loop {
        match next(&mut events, REQUEST, server).await? {
            Event::InitApply(node) => {
                let seen = versioned(node);
                if !names.insert(seen.node.name.clone()) || started.elapsed() > LONGEST_LIST {
                    return Err(Failure::endless_pages(server));
                }
                nodes.push(seen);
            }
            Event::InitDone => return Ok((nodes, events)),
            Event::Init | Event::Apply(_) | Event::Delete(_) => {}
        }
    }
}

/// Applies watch events to the cache. A cut watch is resumed, but after two cuts in a row the cache is not trusted.
async fn follow(mut events: Events, cache: Arc<Cache>, server: String) {
    let (mut heard, mut was_cut) = (Instant::now(), false);
    let failure = loop {
        match next(&mut events, LONGEST_SILENCE.saturating_sub(heard.elapsed()), &server).await {
            Ok(Event::Apply(node)) => cache.watched(versioned(node)),
            Ok(Event::Delete(node)) => cache.watched_deletion(&versioned(node)),
            Ok(Event::Init | Event::InitApply(_) | Event::InitDone) => {
                break Failure::Transport("the watch lost its place".to_owned());
            }
            Err(Failure::Transport(_)) if !was_cut && heard.elapsed() < LONGEST_SILENCE => {
                was_cut = true;
                continue;
            }
            Err(failure) => break failure,
        }
        (heard, was_cut) = (Instant::now(), false);
    };
    tracing::debug!("{}; the nodes will be listed again", failure.during("watch nodes"));
}

async fn next(events: &mut Events, limit: Duration, server: &str) -> Result<Event<api::Node>, Failure> {
    let Ok(Some(event)) = timeout(limit, events.next()).await else { return Err(Failure::silence(server, limit)) };
    event.map_err(|error| match error {
        watcher::Error::InitialListFailed(cause)
        | watcher::Error::WatchStartFailed(cause)
        | watcher::Error::WatchFailed(cause) => Failure::of(cause, server),
        watcher::Error::WatchError(status) => Failure::Status(status),
        watcher::Error::NoResourceVersion => Failure::Transport(format!("{server} gave no resourceVersion")),
    })
}

#[cfg(test)]
mod tests {
    use futures::stream;

    use super::*;

    /// How long a watch is trusted whose events come so many seconds apart, with `None` for a cut, and then stop.
    async fn trusted_for(events: Vec<(u64, Option<api::Node>)>) -> Duration {
        let events = stream::iter(events).then(|(seconds, node)| async move {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            let cut = || kube::Error::ReadEvents(std::io::ErrorKind::ConnectionReset.into());
            node.map(Event::Apply).ok_or_else(|| watcher::Error::WatchFailed(cut()))
        });
        let started = Instant::now();
        follow(events.chain(stream::pending()).boxed(), Arc::default(), String::new()).await;
        started.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_is_given_up_after_a_silence_or_two_cuts_in_a_row() {
        let (event, cut) = (|| (10, Some(api::Node::default())), || (10, None));
        assert_eq!(trusted_for(vec![]).await, LONGEST_SILENCE);
        assert_eq!(trusted_for(vec![cut()]).await, LONGEST_SILENCE);
        assert_eq!(trusted_for(vec![cut(), cut()]).await, Duration::from_secs(20));
        assert_eq!(trusted_for(vec![cut(), event(), cut(), event()]).await, Duration::from_secs(40) + LONGEST_SILENCE);
    }
}
