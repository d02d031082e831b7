//! Keeps the cache of nodes fresh: one list, then a watch for as long as that holds.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt as _;
use k8s_openapi::api::core::v1 as api;
use kube::Api;
use kube::api::{ListParams, WatchEvent, WatchParams};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::cache::{self, Cache};
use super::failure::Failure;
use super::nodes::sighting;
use super::session::Session;
use crate::model::cluster::Node;
use crate::ports::Result;

/// The server is asked to end each watch this soon, since nothing else tells a quiet cluster from a dead link.
const TURN_SECONDS: u32 = 20;
const TURN_LIMIT: Duration = Duration::from_secs(TURN_SECONDS as u64 + 5);

#[derive(Default)]
pub struct Watched {
    pub cache: Arc<Cache>,
    /// Holds the watch while it lives, and stops it when dropped.
    watch: Mutex<JoinSet<()>>,
}

impl Watched {
    /// Without a live watch, it lists again or fails.
    pub async fn all(&self, session: &Arc<Session>) -> Result<Vec<Arc<Node>>> {
        let mut watch = self.watch.lock().await;
        watch.try_join_next();
        if watch.is_empty() {
            self.cache.clear();
            let (nodes, version) = session.list(ListParams::default(), sighting).await?;
            self.cache.listed(nodes, cache::version(&version));
            watch.spawn(follow(session.clone(), self.cache.clone(), version));
        }
        Ok(self.cache.nodes())
    }
}

async fn follow(session: Arc<Session>, cache: Arc<Cache>, mut version: String) {
    let failure = loop {
        let started = Instant::now();
        match timeout(TURN_LIMIT, turn(&session, &cache, &mut version)).await {
            Ok(Ok(())) if started.elapsed() >= TURN_LIMIT / 2 => {}
            // kube reports a cut connection as an ordinary end.
            Ok(Ok(())) => break Failure::Transport("the watch ended early".to_owned()),
            Ok(Err(failure)) => break failure,
            Err(_) => break Failure::silence(session.server(), TURN_LIMIT),
        }
    };
    tracing::debug!("{}; the nodes will be listed again", failure.during("watch nodes"));
}

async fn turn(session: &Session, cache: &Cache, version: &mut String) -> std::result::Result<(), Failure> {
    let (params, from) = (&WatchParams::default().timeout(TURN_SECONDS), &version.clone());
    let open = |client| async move { Ok(Api::<api::Node>::all(client).watch(params, from).await?.boxed()) };
    let mut events = session.once(open).await?;
    while let Some(event) = events.next().await {
        match event.map_err(|error| Failure::of(error, session.server()))? {
            WatchEvent::Added(node) | WatchEvent::Modified(node) => {
                *version = node.metadata.resource_version.clone().unwrap_or_default();
                cache.watched(sighting(node));
            }
            WatchEvent::Deleted(node) => {
                *version = node.metadata.resource_version.clone().unwrap_or_default();
                cache.watched_deletion(&sighting(node));
            }
            WatchEvent::Bookmark(bookmark) => *version = bookmark.metadata.resource_version,
            WatchEvent::Error(status) => return Err(Failure::Status(status)),
        }
    }
    Ok(())
}
