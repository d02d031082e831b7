//! Keeps the cache of nodes fresh: one list, then a watch for as long as that holds.
//!
//! In a large cluster both are narrowed to the host names that have been asked for, until somebody needs every node.

use std::collections::BTreeSet;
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
use super::roster;
use super::selector::HOSTNAME;
use super::session::Session;
use crate::model::cluster::Node;
use crate::ports::{ErrorKind, NodeView, Result};

/// The server is asked to end each watch this soon, since nothing else tells a quiet cluster from a dead link.
const TURN_SECONDS: u32 = 20;
const TURN_LIMIT: Duration = Duration::from_secs(TURN_SECONDS as u64 + 5);

/// Up to this many nodes are a single page, and not worth choosing among.
const SMALL_CLUSTER: usize = 250;
/// Some 30 kB of URL.
const MOST_HOSTS: usize = 1000;
const LONGEST_LABEL: usize = 63;

type Hosts = BTreeSet<String>;

#[derive(Default)]
pub struct Watched {
    pub cache: Arc<Cache>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Holds the watch while it lives, and stops it when dropped.
    watch: JoinSet<()>,
    /// It only ever widens.
    scope: Scope,
}

#[derive(Default)]
enum Scope {
    #[default]
    Undecided,
    Among(Hosts),
    All,
}

impl Watched {
    /// Without a live watch, it lists again or fails.
    pub async fn all(&self, session: &Arc<Session>) -> Result<Vec<Arc<Node>>> {
        self.everything(&mut *self.state.lock().await, session).await
    }

    pub async fn among(&self, session: &Arc<Session>, hosts: &Hosts) -> Result<NodeView> {
        let state = &mut *self.state.lock().await;
        match self.some(state, session, hosts).await {
            Ok(Some(nodes)) => Ok(NodeView { nodes, partial: true }),
            // A proxy may refuse so long a URL.
            Err(error) if error.kind != ErrorKind::Refused => Err(error),
            _ => Ok(NodeView { nodes: self.everything(state, session).await?, partial: false }),
        }
    }

    async fn everything(&self, state: &mut State, session: &Arc<Session>) -> Result<Vec<Arc<Node>>> {
        if !(state.is_watching() && matches!(state.scope, Scope::All)) {
            state.watch.shutdown().await;
            state.scope = Scope::All;
            self.list(session, None).await?;
            state.watch.spawn(follow(session.clone(), self.cache.clone(), None));
        }
        Ok(self.cache.nodes())
    }

    /// `None` if every node has to be read instead.
    async fn some(&self, state: &mut State, session: &Arc<Session>, hosts: &Hosts) -> Result<Option<Vec<Arc<Node>>>> {
        let (known, closed) = match &state.scope {
            Scope::All => return Ok(None),
            Scope::Among(known) => (known.clone(), Hosts::new()),
            Scope::Undecided => match roster::read(session).await? {
                roster if roster.len() <= SMALL_CLUSTER => return Ok(None),
                roster => (Hosts::new(), roster.into_iter().filter(|it| !it.open).map(|it| it.name).collect()),
            },
        };
        let asked = hosts.iter().chain(&closed).filter(|host| host.len() <= LONGEST_LABEL);
        let more: Hosts = asked.filter(|host| !known.contains(*host)).cloned().collect();
        let wanted = &known | &more;
        if wanted.len() > MOST_HOSTS {
            return Ok(None);
        }
        let watching = state.is_watching();
        if !wanted.is_empty() && (!watching || !more.is_empty()) {
            state.watch.shutdown().await;
            if watching {
                let (nodes, version) = session.list(ListParams::default().labels(&selector(&more)), sighting).await?;
                self.cache.listed_more(nodes, cache::version(&version), |node| is_among(node, &more));
            } else {
                self.list(session, Some(selector(&wanted))).await?;
            }
            state.watch.spawn(follow(session.clone(), self.cache.clone(), Some(selector(&wanted))));
        }
        let mut nodes = self.cache.nodes();
        // The reply about any other node is not kept fresh.
        nodes.retain(|node| is_among(node, &wanted));
        state.scope = Scope::Among(wanted);
        // Where one is missing, host names are not the nodes' names.
        let found = nodes.iter().filter(|node| closed.contains(node.name.as_str())).count();
        Ok((found == closed.len()).then_some(nodes))
    }

    async fn list(&self, session: &Session, label_selector: Option<String>) -> Result<()> {
        self.cache.clear();
        let (nodes, version) = session.list(ListParams { label_selector, ..ListParams::default() }, sighting).await?;
        self.cache.listed(nodes, cache::version(&version));
        Ok(())
    }
}

impl State {
    fn is_watching(&mut self) -> bool {
        self.watch.try_join_next();
        !self.watch.is_empty()
    }
}

fn selector(hosts: &Hosts) -> String {
    format!("{HOSTNAME} in ({})", Vec::from_iter(hosts.iter().map(String::as_str)).join(","))
}

fn is_among(node: &Node, hosts: &Hosts) -> bool {
    node.labels.get(HOSTNAME).is_some_and(|host| hosts.contains(host))
}

/// A watch that is cut is taken up where it stopped. After two in a row, the cache can no longer be trusted.
async fn follow(session: Arc<Session>, cache: Arc<Cache>, label_selector: Option<String>) {
    let params = WatchParams { label_selector, ..WatchParams::default() }.timeout(TURN_SECONDS);
    let mut was_cut = false;
    let failure = loop {
        let started = Instant::now();
        let failure = match timeout(TURN_LIMIT, turn(&session, &cache, &params)).await {
            Ok(Ok(())) if started.elapsed() >= TURN_LIMIT / 2 => None,
            // kube reports a cut connection as an ordinary end.
            Ok(Ok(())) => Some(Failure::Transport("the watch ended early".to_owned())),
            Ok(Err(failure)) => Some(failure),
            Err(_) => break Failure::silence(session.server(), TURN_LIMIT),
        };
        match failure {
            None => was_cut = false,
            Some(Failure::Transport(_)) if !was_cut => was_cut = true,
            Some(failure) => break failure,
        }
    };
    tracing::debug!("{}; the nodes will be listed again", failure.during("watch nodes"));
}

async fn turn(session: &Session, cache: &Cache, params: &WatchParams) -> std::result::Result<(), Failure> {
    let from = &cache.reached().to_string();
    let open = |client| async move { Ok(Api::<api::Node>::all(client).watch(params, from).await?.boxed()) };
    let mut events = session.once(open).await?;
    while let Some(event) = events.next().await {
        match event.map_err(|error| Failure::of(error, session.server()))? {
            WatchEvent::Added(node) | WatchEvent::Modified(node) => cache.watched(sighting(node)),
            WatchEvent::Deleted(node) => cache.watched_deletion(&sighting(node)),
            WatchEvent::Bookmark(bookmark) => cache.bookmarked(cache::version(&bookmark.metadata.resource_version)),
            WatchEvent::Error(status) => return Err(Failure::Status(status)),
        }
    }
    Ok(())
}
