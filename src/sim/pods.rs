//! The scheduler, the controllers that replace pods, disruption budgets and evictions.

use std::time::Duration;

use super::nodes::MIB;
use super::world::{Event, Kubelet, World};
use crate::model::cluster::{Controller, Eviction, Pod, PodId, PodPhase, Resources, Toleration};
use crate::model::ids::NodeName;

/// A replacement's uid is that of the first pod of its line, this mark, and how many pods came before it.
const GENERATION_MARK: char = '#';

pub fn lineage(pod: &PodId) -> (&str, u32) {
    let marked = pod.uid.split_once(GENERATION_MARK).and_then(|(first, count)| Some((first, count.parse().ok()?)));
    marked.unwrap_or((&pod.uid, 0))
}

pub fn requests(millicores: i64, memory_mib: i64) -> Resources {
    Resources::from([("cpu".into(), millicores), ("memory".into(), memory_mib * MIB), ("pods".into(), 1000)])
}

/// Whether it is work that losing its node would interrupt.
pub fn is_workload(pod: &Pod) -> bool {
    !pod.is_daemon() && !pod.mirror && pod.phase != PodPhase::Finished
}

/// A StatefulSet reuses the name, so it waits for the old pod to be gone.
fn is_stateful(pod: &Pod) -> bool {
    pod.controller.as_ref().is_some_and(|controller| controller.kind == "StatefulSet")
}

impl Kubelet {
    pub fn takes(&self, pod: &Pod) -> bool {
        let amount = |resources: &Resources, name: &String| resources.get(name).copied().unwrap_or(0);
        let free = |name| amount(&self.node.allocatable, name).saturating_sub(amount(&self.requested, name));
        self.node.ready
            && !self.node.unschedulable
            && pod.requests.iter().all(|(name, wanted)| *wanted == 0 || *wanted <= free(name))
            && pod.may_run_on(&self.node)
    }

    fn is_avoided(&self) -> bool {
        self.node.taints.iter().any(|taint| taint.effect == "PreferNoSchedule")
    }

    fn count_requests(&mut self, pod: &Pod, sign: i64) {
        for (name, amount) in pod.requests.iter().filter(|_| pod.phase != PodPhase::Finished) {
            let total = self.requested.entry(name.clone()).or_default();
            *total = total.saturating_add(amount.saturating_mul(sign));
        }
    }
}

impl World {
    /// Gives each waiting pod the first node that fits, among those without a PreferNoSchedule taint if it can.
    pub fn schedule(&mut self) {
        let mut waiting = std::mem::take(&mut self.unscheduled);
        waiting.sort_by_key(|pod| std::cmp::Reverse(pod.priority));
        for pod in waiting {
            let first = |avoided| self.kubelets.values().find(|it| it.is_avoided() == avoided && it.takes(&pod));
            match first(false).or_else(|| first(true)).map(|kubelet| kubelet.node.name.clone()) {
                Some(node) => self.bind(&node, pod),
                None => {
                    let reason =
                        format!("0/{} nodes are available: none both suits it and has room", self.kubelets.len());
                    self.unscheduled.push(Pod { unschedulable: Some(reason), ..pod });
                }
            }
        }
    }

    pub fn bind(&mut self, node: &NodeName, pod: Pod) {
        self.after(self.settings.drain, Event::PodReady(node.clone(), pod.id.clone()));
        self.place(node, Pod { unschedulable: None, ..pod });
    }

    pub fn place(&mut self, node: &NodeName, pod: Pod) {
        self.count_health(&pod, 1);
        if let Some(kubelet) = self.kubelets.get_mut(node) {
            kubelet.count_requests(&pod, 1);
            kubelet.pods.push(pod);
        }
    }

    /// Adds a pod to its budgets' counts, or takes it off, if it is healthy.
    pub fn count_health(&mut self, pod: &Pod, sign: i32) {
        if !pod.ready || pod.deleted_at.is_some() {
            return;
        }
        for budget in self.budgets.iter_mut().filter(|budget| budget.covers(pod)) {
            budget.healthy = budget.healthy.saturating_add_signed(sign);
            budget.disruptions_allowed = budget.healthy.saturating_sub(budget.desired_healthy);
        }
    }

    pub fn edit_pod(&mut self, node: &NodeName, id: &PodId, edit: impl FnOnce(&mut Pod)) {
        let pods = self.kubelets.get_mut(node).map(|kubelet| &mut kubelet.pods);
        let Some(pod) = pods.and_then(|pods| pods.iter_mut().find(|pod| pod.id == *id)) else { return };
        let before = pod.clone();
        edit(pod);
        let after = pod.clone();
        self.count_health(&before, -1);
        self.count_health(&after, 1);
    }

    pub fn start_pod(&mut self, node: &NodeName, id: &PodId) {
        let ready = self.kubelets.get(node).is_some_and(|kubelet| kubelet.node.ready);
        #[cfg(test)]
        let ready = ready && !self.trial.crashes(id);
        self.edit_pod(node, id, |pod| {
            if pod.phase != PodPhase::Finished && pod.deleted_at.is_none() {
                (pod.phase, pod.ready) = (PodPhase::Running, ready);
            }
        });
    }

    pub fn find_pod(&self, id: &PodId) -> Option<(&Kubelet, &Pod)> {
        let mut kubelets = self.kubelets.values();
        kubelets.find_map(|it| Some((it, it.pods.iter().find(|pod| pod.id.uid == id.uid && pod.id == *id)?)))
    }

    pub fn evict(&mut self, id: &PodId, grace: Option<Duration>) -> Eviction {
        let running = |pod: &&Pod| pod.phase == PodPhase::Running && pod.deleted_at.is_none();
        if let Some(pod) = self.find_pod(id).map(|(_, pod)| pod).filter(running) {
            if self.budgets.iter().filter(|budget| budget.covers(pod)).count() > 1 {
                return Eviction::Refused("This pod has more than one PodDisruptionBudget".into());
            }
            if let Some(budget) = self.budgets.iter().find(|budget| budget.holds(pod)) {
                return Eviction::Refused(format!(
                    "The disruption budget {} needs {} healthy pods and has {} currently",
                    budget.name, budget.desired_healthy, budget.healthy
                ));
            }
        }
        self.delete_pod(id, grace);
        Eviction::Accepted
    }

    pub fn delete_pod(&mut self, id: &PodId, grace: Option<Duration>) {
        let Some((node, pod)) = self.find_pod(id).map(|(it, pod)| (it.node.name.clone(), pod.clone())) else { return };
        let shutdown = self.settings.drain;
        #[cfg(test)]
        let shutdown = self.trial.shutdown(id).unwrap_or(shutdown);
        let delay = grace.map_or(shutdown, |grace| grace.min(shutdown));
        if pod.deleted_at.is_none() {
            let deadline = self.time_in(grace.unwrap_or(shutdown));
            self.edit_pod(&node, id, |pod| pod.deleted_at = Some(deadline));
            if !is_stateful(&pod) {
                self.replace(&pod);
                self.schedule();
            }
        }
        // The API server does not wait for the kubelet when there is nothing to stop, or no time to stop it in.
        if pod.phase == PodPhase::Finished || grace == Some(Duration::ZERO) {
            self.remove_pod(&node, id);
        } else {
            self.after(delay, Event::PodGone(node, id.clone()));
        }
    }

    /// Only a kubelet that is there can confirm that a pod has stopped.
    pub fn finish_deletion(&mut self, node: &NodeName, id: &PodId) {
        if self.kubelets.get(node).is_some_and(|kubelet| kubelet.node.ready) {
            self.remove_pod(node, id);
        }
    }

    fn remove_pod(&mut self, node: &NodeName, id: &PodId) {
        let Some(kubelet) = self.kubelets.get_mut(node) else { return };
        let Some(pod) = kubelet.pods.extract_if(.., |pod| pod.id == *id).next() else { return };
        kubelet.count_requests(&pod, -1);
        self.replace_removed(&pod);
        self.schedule();
    }

    /// Replaces a pod that has left the API, unless that was done when its deletion began.
    pub fn replace_removed(&mut self, pod: &Pod) {
        if pod.deleted_at.is_none() || is_stateful(pod) {
            self.replace(pod);
        }
    }

    fn replace(&mut self, pod: &Pod) {
        let Some(controller) = pod.controller.as_ref().filter(|_| is_workload(pod)) else { return };
        let (first, generation) = lineage(&pod.id);
        let name =
            if is_stateful(pod) { pod.id.name.clone() } else { format!("{}-{}", controller.name, self.serial()) };
        let id = PodId { name, uid: format!("{first}{GENERATION_MARK}{}", generation + 1), ..pod.id.clone() };
        self.unscheduled.push(Pod { id, phase: PodPhase::Pending, ready: false, deleted_at: None, ..pod.clone() });
    }

    pub fn add_sample_pods(&mut self) {
        let nodes: Vec<_> = self.kubelets.values().map(|kubelet| kubelet.node.clone()).collect();
        for node in nodes {
            let name = format!("sample-{}", self.serial());
            // It tolerates what its own node is tainted with, as a real pod there would.
            let tolerations = node.taints.iter().map(|it| Toleration { key: Some(it.key.clone()), ..<_>::default() });
            let pod = Pod {
                id: PodId { namespace: "default".into(), name: name.clone(), uid: name },
                controller: Some(Controller { kind: "ReplicaSet".into(), name: "sample".into(), uid: "sample".into() }),
                ready: node.ready,
                requests: requests(10, 16),
                tolerations: tolerations.collect(),
                ..Pod::default()
            };
            self.place(&node.name, pod);
        }
    }
}
