//! The controllers that keep each workload at its replicas.

use std::cmp::Reverse;
use std::sync::Arc;

use super::pods::{is_workload, requests};
use super::workload::{Controlled, Habits, is_stateful};
use super::world::World;
use crate::model::cluster::{Controller, Pod, PodId, PodPhase, Surged, Toleration};
use crate::model::ids::NodeName;
use crate::model::workload::{JOB, TEMPLATE_HASH, Workload, WorkloadId, WorkloadSpec};

/// A replacement's uid is that of the first pod of its line, how many pods came before it, and a serial number.
const GENERATION_MARK: char = '#';

/// The hash of each Deployment that is made here.
const HASH: &str = "5d8f7c9b6";

/// The uid of the first pod of its line, and how many pods came before it.
pub fn lineage(pod: &PodId) -> (&str, u32) {
    let mut parts = pod.uid.split(GENERATION_MARK);
    (parts.next().unwrap_or_default(), parts.next().and_then(|count| count.parse().ok()).unwrap_or(0))
}

/// The pod of a Deployment in `default`, named as the Deployment is.
pub fn deployment_pod(name: &str) -> Pod {
    Pod {
        id: PodId { namespace: "default".into(), name: name.into(), uid: name.into() },
        labels: [("app".into(), name.into()), (TEMPLATE_HASH.into(), HASH.into())].into(),
        controller: Some(replica_set(name, HASH)),
        ..Pod::default()
    }
}

fn replica_set(deployment: &str, hash: &str) -> Controller {
    let name = format!("{deployment}-{hash}");
    Controller { kind: "ReplicaSet".into(), uid: name.clone(), name }
}

impl World {
    pub fn workload(&self, id: &WorkloadId) -> Workload {
        let found = self.workloads.get(id);
        let spec = found.map_or(Some(WorkloadSpec::default()), |it| it.spec);
        Workload {
            pods: found.iter().flat_map(|it| it.pods.values()).cloned().collect(),
            spec: spec.filter(|_| !self.forbidden.specs),
        }
    }

    pub fn controller_of(&self, pod: &Pod) -> Option<&Controlled> {
        self.workloads.get(&pod.workload()?)
    }

    pub fn habits_of(&self, pod: &Pod) -> Habits {
        self.controller_of(pod).map(|it| it.habits).unwrap_or_default()
    }

    /// `pod`, as it was, has begun to stop.
    pub fn note_deletion(&mut self, pod: &Arc<Pod>) {
        if !is_stateful(pod) {
            self.replace(pod);
        }
    }

    /// `pod` has left the API.
    pub fn note_removal(&mut self, pod: &Arc<Pod>) {
        if let Some(node) = pod.node.as_ref().filter(|node| pod.is_daemon() && self.kubelets.contains_key(node)) {
            self.add_daemon(node, pod);
        } else if pod.deleted_at.is_none() || is_stateful(pod) {
            self.replace(pod);
        }
    }

    fn replace(&mut self, pod: &Arc<Pod>) {
        let Some(id) = pod.workload().filter(|_| pod.controller.is_some() && is_workload(pod)) else { return };
        let Some(workload) = self.workloads.get_mut(&id).filter(|it| it.active().count() < it.wanted) else { return };
        workload.vacancies.push(Arc::clone(pod));
        if let Some(spec) = workload.spec.as_mut().filter(|_| id.kind == JOB) {
            workload.failed = spec.spare_failures == 0;
            spec.spare_failures = spec.spare_failures.saturating_sub(1);
        }
        if workload.failed {
            workload.resize(0);
        }
        self.reconcile_workload(&id);
    }

    /// Makes the pods that are missing, or deletes the surplus. The caller runs the scheduler.
    pub fn reconcile_workload(&mut self, id: &WorkloadId) {
        let Some(workload) = self.workloads.get_mut(id) else { return };
        let mut active: Vec<_> = workload.active().cloned().collect();
        workload.vacancies.truncate(workload.wanted.saturating_sub(active.len()));
        active.retain(|pod| pod.deleted_at.is_none());
        // A StatefulSet takes the last of its pods, and a ReplicaSet those that are least far along.
        active.sort_by_key(|pod| {
            let progress = (pod.node.is_some(), pod.phase == PodPhase::Running, pod.ready, Reverse(lineage(&pod.id).1));
            ((!is_stateful(pod)).then_some(progress), Reverse((pod.id.name.len(), pod.id.name.clone())))
        });
        active.truncate(active.len().saturating_sub(workload.wanted));
        let vacancies = if self.forbidden.new_pods { Vec::new() } else { std::mem::take(&mut workload.vacancies) };
        for pod in vacancies {
            let successor = self.successor(&pod);
            self.put_pod(successor);
        }
        for pod in active {
            self.delete_pod(&pod.id, None);
        }
    }

    fn successor(&mut self, pod: &Pod) -> Pod {
        let ((first, generation), serial) = (lineage(&pod.id), self.serial());
        let name = match &pod.controller {
            Some(controller) if !is_stateful(pod) => format!("{}-{serial}", controller.name),
            _ => pod.id.name.clone(),
        };
        let uid = format!("{first}{GENERATION_MARK}{}{GENERATION_MARK}{serial}", generation + 1);
        Pod {
            id: PodId { name, uid, namespace: pod.id.namespace.clone() },
            node: None,
            phase: PodPhase::Pending,
            ready: false,
            deleted_at: None,
            ephemeral_claims: Vec::new(),
            ..pod.clone()
        }
    }

    /// A pod has run to its end, and its controller wants one fewer.
    pub fn complete_pod(&mut self, id: &PodId) {
        let running = |pod: &&Arc<Pod>| pod.deleted_at.is_none() && self.is_ready(pod.node.as_ref());
        let Some(pod) = self.pods.get(id).filter(running).cloned() else { return };
        if let Some(workload) = pod.workload().and_then(|id| self.workloads.get_mut(&id)) {
            workload.resize(workload.wanted.saturating_sub(1));
        }
        self.edit_pod(id, |pod| (pod.phase, pod.ready) = (PodPhase::Finished, false));
        self.release_volumes(&pod);
        self.schedule();
    }

    /// Without its hash label the pod is no longer its ReplicaSet's, which makes another.
    pub fn surge_pod(&mut self, id: &PodId, surged: &Surged) {
        let Some(pod) = self.pods.get(id).filter(|pod| pod.surged.is_none()).cloned() else { return };
        self.edit_pod(id, |pod| {
            pod.labels.remove(TEMPLATE_HASH);
            (pod.controller, pod.surged) = (None, Some(surged.clone()));
        });
        if pod.deleted_at.is_none() {
            self.replace(&pod);
            self.schedule();
        }
    }

    /// With the label back its ReplicaSet adopts it, and then has a pod too many.
    pub fn restore_pod(&mut self, id: &PodId, surged: &Surged) {
        let Some(workload) = self.pods.get(id).filter(|pod| pod.surged.is_some()).and_then(|pod| pod.workload()) else {
            return;
        };
        let made = replica_set(&surged.deployment, &surged.hash);
        let others = self.workloads.get(&workload).into_iter().flat_map(|it| it.pods.values());
        let known = others.filter_map(|pod| pod.controller.as_ref()).find(|it| it.name == made.name).cloned();
        self.edit_pod(id, |pod| {
            pod.labels.insert(TEMPLATE_HASH.into(), surged.hash.clone());
            (pod.controller, pod.surged) = (known.or(Some(made)), None);
        });
        self.reconcile_workload(&workload);
    }

    /// Puts a copy of a per-node pod on a node. It is Ready when the node is.
    pub fn add_daemon(&mut self, node: &NodeName, model: &Pod) {
        let serial = self.serial();
        let owner = model.controller.as_ref().map_or("daemon", |controller| &controller.name);
        let id = PodId { name: format!("{owner}-{serial}"), uid: format!("daemon-{serial}"), ..model.id.clone() };
        self.put_pod(Pod {
            id: id.clone(),
            node: Some(node.clone()),
            phase: PodPhase::Pending,
            ready: false,
            deleted_at: None,
            // A real one is pinned to its own node, which says nothing of where the copy may run.
            node_terms: vec![],
            ephemeral_claims: vec![],
            ..model.clone()
        });
        self.start_pod(&id);
    }

    pub fn add_sample_pods(&mut self) {
        let nodes: Vec<_> = self.kubelets.values().map(|kubelet| kubelet.node.clone()).collect();
        for node in nodes {
            // It tolerates what its own node is tainted with, as a real pod there would.
            let tolerations = node.taints.iter().map(|it| Toleration { key: Some(it.key.clone()), ..<_>::default() });
            let pod = Pod {
                node: Some(node.name.clone()),
                ready: node.ready,
                requests: requests(10, 16),
                tolerations: tolerations.collect(),
                ..deployment_pod(&format!("sample-{}", self.serial()))
            };
            let spec = Some(WorkloadSpec { replicas: 1, max_surge: 1, ..WorkloadSpec::default() });
            self.workloads.extend(pod.workload().map(|id| (id, Controlled { spec, wanted: 1, ..<_>::default() })));
            self.put_pod(pod);
        }
    }
}
