//! The nodes as last seen, merged from lists, watch events and the replies to our own requests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::model::cluster::Node;
use crate::model::ids::NodeName;

/// One node at one moment.
#[derive(Clone, Debug)]
pub struct Sighting {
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
    nodes: BTreeMap<NodeName, Sighting>,
    /// How far the list and its watch have come.
    reached: u64,
    /// The UIDs of nodes that we know to be gone, and that older events may still speak of.
    gone: BTreeSet<String>,
}

impl State {
    fn keep_newer(&mut self, seen: Sighting) {
        let outdated = self.nodes.get(&seen.node.name).is_some_and(|known| known.version > seen.version);
        if !outdated && !self.gone.contains(&seen.uid) {
            self.nodes.insert(seen.node.name.clone(), seen);
        }
    }
}

impl Cache {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn nodes(&self) -> Vec<Arc<Node>> {
        self.state().nodes.values().map(|seen| seen.node.clone()).collect()
    }

    pub fn uid(&self, name: &NodeName) -> Option<String> {
        self.state().nodes.get(name).map(|seen| seen.uid.clone())
    }

    /// A list that starts now will be newer than all that is known.
    pub fn clear(&self) {
        *self.state() = State::default();
    }

    /// Replies that came while the list was read stay, if they are newer.
    pub fn listed(&self, nodes: Vec<Sighting>, version: u64) {
        let mut state = self.state();
        state.nodes.retain(|_, known| known.version > version);
        state.reached = version;
        for seen in nodes {
            state.keep_newer(seen);
        }
    }

    /// Adds a list of the nodes that are `selected`. The watch goes on from where it was, for the sake of the others.
    pub fn listed_more(&self, nodes: Vec<Sighting>, version: u64, selected: impl Fn(&Node) -> bool) {
        let mut state = self.state();
        state.nodes.retain(|_, known| known.version > version || !selected(&known.node));
        for seen in nodes {
            state.keep_newer(seen);
        }
    }

    pub fn reached(&self) -> u64 {
        self.state().reached
    }

    pub fn bookmarked(&self, version: u64) {
        self.state().reached = version;
    }

    pub fn watched(&self, seen: Sighting) {
        let mut state = self.state();
        state.reached = seen.version;
        state.keep_newer(seen);
    }

    pub fn watched_deletion(&self, seen: &Sighting) {
        let mut state = self.state();
        state.reached = seen.version;
        state.gone.remove(&seen.uid);
        if state.nodes.get(&seen.node.name).is_some_and(|known| known.uid == seen.uid) {
            state.nodes.remove(&seen.node.name);
        }
    }

    /// A reply that the watch has overtaken is dropped, or it could bring a deleted node back.
    pub fn replied(&self, seen: Sighting) {
        let mut state = self.state();
        if seen.version > state.reached {
            state.keep_newer(seen);
        }
    }

    pub fn gone(&self, uid: Option<String>) {
        let Some(uid) = uid else { return };
        let mut state = self.state();
        state.nodes.retain(|_, known| known.uid != uid);
        state.gone.insert(uid);
    }
}
