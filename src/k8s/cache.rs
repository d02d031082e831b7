//! The nodes as last seen, merged from lists, watch events and the replies to our own requests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::model::cluster::Node;
use crate::model::ids::NodeName;

/// One node at one moment.
#[derive(Clone, Debug)]
pub struct VersionedNode {
    pub node: Arc<Node>,
    pub uid: String,
    pub version: u64,
}

/// The resourceVersions of one resource are numbers that only grow.
pub fn version(text: &str) -> u64 {
    text.parse().unwrap_or_default()
}

#[derive(Default)]
pub struct Cache(Mutex<State>);

#[derive(Default)]
struct State {
    /// The nodes according to the last list and its watch.
    nodes: BTreeMap<NodeName, VersionedNode>,
    /// The highest resourceVersion that the list or the watch has delivered.
    reached: u64,
    /// Replies to our own requests that are newer than `reached`. Each is dropped once the watch passes it.
    ahead: BTreeMap<NodeName, VersionedNode>,
    /// The UIDs of nodes that we know to be gone, and that older events may still speak of.
    gone: BTreeSet<String>,
}

impl State {
    fn reach(&mut self, version: u64) {
        self.reached = version;
        self.ahead.retain(|_, reply| reply.version > version);
    }
}

impl Cache {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sorted by name.
    pub fn nodes(&self) -> Vec<Arc<Node>> {
        let state = self.state();
        let mut latest = BTreeMap::from_iter(&state.nodes);
        latest.extend(&state.ahead);
        latest.into_values().filter(|seen| !state.gone.contains(&seen.uid)).map(|seen| seen.node.clone()).collect()
    }

    pub fn uid(&self, name: &NodeName) -> Option<String> {
        let state = self.state();
        state.ahead.get(name).or(state.nodes.get(name)).map(|seen| seen.uid.clone())
    }

    /// Prepares for a new list, which will supersede all cached nodes. Until then they serve only [`Self::uid`].
    pub fn listing(&self) {
        let state = &mut *self.state();
        state.nodes.append(&mut state.ahead);
        state.gone.clear();
        state.reached = 0;
    }

    /// Replies that came while the list was read stay, if they are newer.
    pub fn listed(&self, nodes: Vec<VersionedNode>) {
        let mut state = self.state();
        state.reach(nodes.iter().map(|seen| seen.version).max().unwrap_or_default());
        state.nodes = nodes.into_iter().map(|seen| (seen.node.name.clone(), seen)).collect();
    }

    pub fn watched(&self, seen: VersionedNode) {
        let mut state = self.state();
        state.reach(seen.version);
        state.nodes.insert(seen.node.name.clone(), seen);
    }

    pub fn watched_deletion(&self, seen: &VersionedNode) {
        let mut state = self.state();
        state.reach(seen.version);
        state.gone.remove(&seen.uid);
        state.nodes.remove(&seen.node.name);
    }

    /// A reply that the watch has overtaken is dropped, or it could bring a deleted node back.
    pub fn replied(&self, seen: VersionedNode) {
        let mut state = self.state();
        if seen.version > state.ahead.get(&seen.node.name).map_or(state.reached, |reply| reply.version) {
            state.ahead.insert(seen.node.name.clone(), seen);
        }
    }

    pub fn gone(&self, uid: Option<String>) {
        self.state().gone.extend(uid);
    }
}
