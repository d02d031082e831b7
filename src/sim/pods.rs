//! A pod's life, from its binding to its removal, and the budgets that count it.

use std::sync::Arc;
use std::time::Duration;

use super::nodes::MIB;
use super::workload::Pods;
use super::world::{Event, World};
use crate::model::cluster::{Eviction, Pod, PodId, PodPhase};
use crate::model::ids::NodeName;
use crate::model::labels::Resources;

/// What the names contain of the pods that `hosts` reports.
pub const OWN_POD: &str = "poolwright";
pub const AUTOSCALER_POD: &str = "cluster-autoscaler";

pub fn requests(millicores: i64, memory_mib: i64) -> Resources {
    Resources::from([("cpu".into(), millicores), ("memory".into(), memory_mib * MIB), ("pods".into(), 1000)])
}

/// Whether it is work that losing its node would interrupt.
pub fn is_workload(pod: &Pod) -> bool {
    !pod.is_daemon() && !pod.mirror && pod.phase != PodPhase::Finished
}

/// Whether a Service would send to it.
pub fn serves(pod: &Pod) -> bool {
    pod.ready && pod.deleted_at.is_none()
}

fn set(pods: &mut Pods, id: &PodId, pod: Option<&Arc<Pod>>) -> Option<Arc<Pod>> {
    match pod {
        Some(pod) => pods.insert(id.clone(), Arc::clone(pod)),
        None => pods.remove(id),
    }
}

impl World {
    /// Adds a pod, or puts it in place of the one with its id.
    pub fn put_pod(&mut self, pod: Pod) {
        self.store(&pod.id.clone(), Some(Arc::new(pod)));
    }

    pub fn edit_pod(&mut self, id: &PodId, edit: impl FnOnce(&mut Pod)) {
        let Some(mut pod) = self.pods.get(id).map(|pod| Pod::clone(pod)) else { return };
        edit(&mut pod);
        self.put_pod(pod);
    }

    /// Every change to a pod comes through here, which keeps the indexes and the counts true.
    fn store(&mut self, id: &PodId, after: Option<Arc<Pod>>) {
        let before = set(&mut self.pods, id, after.as_ref());
        let Some(pod) = after.as_ref().or(before.as_ref()) else { return };
        let unfinished = after.as_ref().filter(|pod| pod.phase != PodPhase::Finished);
        if let Some(kubelet) = pod.node.as_ref().and_then(|node| self.kubelets.get_mut(node)) {
            kubelet.hold(id, after.as_ref());
        }
        match (self.unscheduled.iter().position(|it| it.id == *id), unfinished.filter(|pod| pod.node.is_none())) {
            (Some(place), Some(pod)) => self.unscheduled[place] = Arc::clone(pod),
            (Some(place), None) => drop(self.unscheduled.remove(place)),
            (None, waiting) => self.unscheduled.extend(waiting.cloned()),
        }
        if !pod.constraints.anti_affinity.is_empty() {
            set(&mut self.repelling, id, unfinished);
        }
        if id.name.contains(OWN_POD) || id.name.contains(AUTOSCALER_POD) {
            set(&mut self.programs, id, unfinished);
        }
        if let Some(workload) = pod.workload() {
            if let (None, Some(controller)) = (&before, &pod.controller) {
                self.owners.insert(controller.uid.clone(), workload.clone());
            }
            set(&mut self.workloads.entry(workload).or_default().pods, id, unfinished);
        }
        for (pod, sign) in [(&before, -1), (&after, 1)] {
            let Some(pod) = pod.as_ref().filter(|pod| serves(pod)) else { continue };
            for budget in self.budgets.iter_mut().filter(|budget| budget.covers(pod)) {
                budget.healthy = budget.healthy.saturating_add_signed(sign);
                budget.disruptions_allowed = budget.healthy.saturating_sub(budget.desired_healthy);
            }
        }
        #[cfg(test)]
        if before.as_deref().is_some_and(serves) && !after.as_deref().is_some_and(serves) {
            self.note_serving(pod);
        }
    }

    /// The unfinished pods of one namespace, or with `None` of all.
    pub fn pods_in<'w>(&'w self, namespace: Option<&str>) -> impl Iterator<Item = &'w Arc<Pod>> {
        let first = PodId { namespace: namespace.unwrap_or_default().to_owned(), ..PodId::default() };
        let pods = self.pods.range(first..).map(|(_, pod)| pod);
        pods.take_while(move |pod| namespace.is_none_or(|it| it == pod.id.namespace))
            .filter(|pod| pod.phase != PodPhase::Finished)
    }

    pub fn bind(&mut self, id: &PodId, node: &NodeName) {
        let now = self.now;
        self.edit_pod(id, |pod| (pod.node, pod.started, pod.unschedulable) = (Some(node.clone()), Some(now), None));
        #[cfg(test)]
        {
            self.provision(id);
            self.note_binding(id, node);
        }
        self.prepare_pod(id);
    }

    /// A bound pod's start time runs from when its volumes are attached.
    pub fn prepare_pod(&mut self, id: &PodId) {
        let Some(pod) = self.pods.get(id).filter(|pod| pod.deleted_at.is_none()).cloned() else { return };
        if self.attach_volumes(&pod) {
            let start = self.habits_of(&pod).start.unwrap_or(self.settings.drain);
            self.after(start, Event::PodReady(id.clone()));
        } else {
            self.awaiting_volumes.insert(id.clone());
        }
    }

    pub fn start_pod(&mut self, id: &PodId) {
        let Some(pod) = self.pods.get(id).filter(|it| it.phase != PodPhase::Finished && it.deleted_at.is_none()) else {
            return;
        };
        if !self.is_ready(pod.node.as_ref()) {
            return;
        }
        let (habits, begins) = (self.habits_of(pod), pod.phase == PodPhase::Pending);
        #[cfg(test)]
        if !self.lets_start(&Arc::clone(pod)) {
            return;
        }
        self.edit_pod(id, |pod| (pod.phase, pod.ready) = (PodPhase::Running, !habits.crashes));
        if let Some(run_time) = habits.run_time.filter(|_| begins) {
            self.after(run_time, Event::PodDone(id.clone()));
        }
    }

    pub fn is_ready(&self, node: Option<&NodeName>) -> bool {
        node.and_then(|node| self.kubelets.get(node)).is_some_and(|kubelet| kubelet.node.ready)
    }

    pub fn evict(&mut self, id: &PodId, grace: Option<Duration>) -> Eviction {
        if let Some(pod) = self.pods.get(id).filter(|pod| pod.phase == PodPhase::Running && pod.deleted_at.is_none()) {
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
        let Some(pod) = self.pods.get(id).cloned() else { return };
        let shutdown = self.habits_of(&pod).shutdown.unwrap_or(self.settings.drain);
        // The API server does not wait for the kubelet when there is nothing to stop, or no time to stop it in.
        if pod.phase == PodPhase::Finished || pod.node.is_none() || grace == Some(Duration::ZERO) {
            self.remove_pod(id);
        } else {
            self.after(grace.map_or(shutdown, |grace| grace.min(shutdown)), Event::PodGone(id.clone()));
            if pod.deleted_at.is_none() {
                let deadline = self.time_in(grace.unwrap_or(shutdown));
                self.edit_pod(id, |pod| pod.deleted_at = Some(deadline));
                self.note_deletion(&pod);
            }
        }
        self.schedule();
    }

    /// Only a kubelet that is there can confirm that a pod has stopped.
    pub fn finish_deletion(&mut self, id: &PodId) {
        if self.pods.get(id).is_some_and(|pod| self.is_ready(pod.node.as_ref())) {
            self.remove_pod(id);
            self.schedule();
        }
    }

    pub fn remove_pod(&mut self, id: &PodId) {
        let Some(pod) = self.pods.get(id).cloned() else { return };
        self.store(id, None);
        self.release_volumes(&pod);
        self.note_removal(&pod);
    }
}
