//! What has to be true when we take a node away.

use std::time::Duration;

use super::Move;
use crate::model::cluster::Pod;
use crate::model::ids::{InstanceId, NodeName};
use crate::model::live::Lifecycle;
use crate::sim::controllers::lineage;
use crate::sim::nodes::EXCLUDED_FROM_BALANCERS;
use crate::sim::pods::{is_workload, serves};
use crate::sim::scheduler::Supposing;
use crate::sim::world::{Kubelet, World};
use crate::testing::trial::Promise;

/// How long a load balancer may go on sending to a node that has been excluded.
const DEREGISTRATION: Duration = Duration::from_mins(3);

impl World {
    pub fn check_our_termination(&mut self, id: &InstanceId) {
        let node = self.node_of(id);
        self.check_casualties(node.as_ref(), "we terminated");
        let Some(node) = node.filter(|node| self.is_ready(Some(node))) else { return };
        let observer = &self.trial.observer;
        let mut harms = Vec::new();
        for (line, moved) in &observer.moves {
            if moved.from == node && !self.has_arrived(line, moved) {
                harms.push((Promise::Moved, format!("the successor of {line} was not Ready")));
            }
        }
        let kubelet = &self.kubelets[&node];
        for volume in observer.moved_volumes.get(&node).into_iter().flatten() {
            let back = kubelet.pods.iter().any(|pod| self.volumes_of(pod).any(|it| it.name == *volume));
            if !back && self.attached.get(volume).is_some_and(|nodes| nodes.contains(&node)) {
                harms.push((Promise::Detached, format!("{volume} was attached")));
            }
        }
        let delay = observer.deregistration.unwrap_or(DEREGISTRATION);
        let let_go = kubelet.node.labels.contains_key(EXCLUDED_FROM_BALANCERS)
            && observer.excluded_at.get(&node).is_none_or(|since| *since + delay <= self.now);
        if !let_go && !delay.is_zero() && self.services.iter().any(|service| service.targets_nodes) {
            harms.push((Promise::Deregistered, "a load balancer could send to it".into()));
        }
        for (promise, harm) in harms {
            self.violate(promise, &format!("we terminated {node} while {harm}"));
        }
    }

    pub(super) fn check_node_deletion(&mut self, name: &NodeName) {
        self.check_casualties(Some(name), "we deleted node");
        let Some(id) = self.kubelets.get(name).and_then(|kubelet| kubelet.instance.as_ref()) else { return };
        if self.instance(id).is_some_and(|it| it.state == Lifecycle::Leaving) && !self.servers[id].machine.gone {
            self.violate(Promise::Hook, &format!("we deleted node {name} while a hook kept its machine running"));
        }
    }

    pub(in crate::testing::trial) fn check_casualties(&mut self, node: Option<&NodeName>, how: &str) {
        let Some(kubelet) = node.and_then(|node| self.kubelets.get(node)) else { return };
        let dead = kubelet.instance.as_ref().and_then(|id| self.servers.get(id)).is_some_and(|it| it.machine.gone);
        let lost = kubelet.pods.iter().filter(|pod| !dead && self.is_casualty(pod, kubelet));
        let names: Vec<String> = lost.map(|pod| pod.id.to_string()).collect();
        if !names.is_empty() {
            let what = format!("{how} {}, which held {}", kubelet.node.name, names.join(", "));
            self.violate(Promise::Drained, &what);
        }
    }

    /// Pods that are still shutting down count, unless the kubelet is lost.
    fn is_casualty(&self, pod: &Pod, kubelet: &Kubelet) -> bool {
        if !is_workload(pod) || self.is_waived(pod) || (!serves(pod) && self.flaw_of(&kubelet.node.name).is_some()) {
            return false;
        }
        if self.trial.observer.came_back.contains(&pod.id) {
            // It may go down with the node, unless a budget forbids that.
            let elsewhere = || self.serving_away_from(pod, &kubelet.node.name);
            return serves(pod) && self.budget_floor(pod).is_some_and(|floor| elsewhere() < floor);
        }
        pod.deleted_at.is_none() || kubelet.node.ready
    }

    fn serving_away_from(&self, pod: &Pod, node: &NodeName) -> usize {
        let pods = self.controller_of(pod).into_iter().flat_map(|workload| workload.pods.values());
        pods.filter(|pod| serves(pod) && pod.node.as_ref() != Some(node)).count()
    }

    /// Whether keeping the node that a pod was moved from can do its workload no more good.
    pub(super) fn has_arrived(&self, line: &str, moved: &Move) -> bool {
        let workload = &self.workloads[&moved.workload];
        let waits_for_the_node = |pod: &Pod| {
            let opened = Supposing { without_closed_nodes: true, without_pod: None };
            pod.node.is_none() && !pod.constraints.spread.is_empty() && self.place_for(pod, opened).is_some()
        };
        let came_back = |pod: &Pod| self.trial.observer.came_back.contains(&pod.id);
        let mut successors =
            workload.pods.values().filter(|pod| lineage(&pod.id).0 == line && pod.deleted_at.is_none());
        self.serving_pods(&moved.workload) >= moved.serving.min(workload.wanted)
            || successors.any(|pod| serves(pod) || came_back(pod) || waits_for_the_node(pod))
    }
}
