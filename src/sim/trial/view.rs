//! A cluster so large that a run sees only the nodes which it asks for, as the real adapter shows them.

use std::collections::BTreeSet;

use crate::model::cluster::Node;
use crate::ports::NodeView;
use crate::sim::Sim;
use crate::sim::world::World;

#[derive(Default)]
pub enum View {
    #[default]
    Whole,
    Unasked,
    Among(BTreeSet<String>),
}

fn host(node: &Node) -> &str {
    node.name.as_str().trim_end_matches(".simulated")
}

impl World {
    pub(in crate::sim) fn narrow(&mut self, mut view: NodeView, asked: &BTreeSet<String>) -> NodeView {
        if matches!(self.trial.view, View::Unasked) {
            let closed = view.nodes.iter().filter(|node| !node.ready || node.unschedulable);
            self.trial.view = View::Among(closed.map(|node| host(node).to_owned()).collect());
        }
        if let View::Among(hosts) = &mut self.trial.view {
            hosts.extend(asked.iter().cloned());
            view.nodes.retain(|node| hosts.contains(host(node)));
            view.partial = true;
        }
        view
    }

    pub(in crate::sim) fn widen(&mut self) {
        self.trial.view = View::Whole;
    }
}

impl Sim {
    /// From now until it asks for every node, a run sees what it would of a large cluster.
    pub fn seem_large(&self) {
        self.world().trial.view = View::Unasked;
    }

    pub fn showed_every_node(&self) -> bool {
        matches!(self.world().trial.view, View::Whole)
    }
}
