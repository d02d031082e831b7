//! Pods for a test to deploy.

use std::time::Duration;

use super::Trial;
use crate::model::cluster::{Budget, Controller, LabelTest, Pod, PodId, PodPhase, Selector, Toleration};
use crate::sim::Sim;
use crate::sim::pods::{lineage, requests};

/// A Deployment in `default` whose pods have the label `app: <name>` and ask for 100m and 128 MiB.
#[derive(Clone)]
pub struct Workload {
    pub(super) pod: Pod,
    replicas: u32,
    min_available: Option<u32>,
    shutdown: Option<Duration>,
    crashing: bool,
}

fn label_is(key: &str, value: &str) -> Selector {
    Selector(vec![(key.into(), LabelTest::In([value.into()].into()))])
}

impl Workload {
    pub fn new(name: &str, replicas: u32) -> Self {
        let pod = Pod {
            id: PodId { namespace: "default".into(), name: name.into(), uid: name.into() },
            labels: [("app".into(), name.into())].into(),
            controller: Some(Controller { kind: "ReplicaSet".into(), name: name.into(), uid: name.into() }),
            phase: PodPhase::Pending,
            requests: requests(100, 128),
            ..Pod::default()
        };
        Self { pod, replicas, min_available: None, shutdown: None, crashing: false }
    }

    /// One pod on every node, present and future, whatever its taints.
    pub fn daemon_set(name: &str) -> Self {
        Self::new(name, 0).kind("DaemonSet").with(|pod| pod.tolerations.push(Toleration::default()))
    }

    /// For whatever has no method of its own, such as `mirror` or a GPU request.
    pub fn with(mut self, edit: impl FnOnce(&mut Pod)) -> Self {
        edit(&mut self.pod);
        self
    }

    /// The kind of its controller, such as `StatefulSet` or `Job`.
    pub fn kind(self, kind: &str) -> Self {
        self.with(|pod| pod.controller.iter_mut().for_each(|controller| controller.kind = kind.into()))
    }

    pub fn requests(self, millicores: i64, memory_mib: i64) -> Self {
        self.with(|pod| pod.requests = requests(millicores, memory_mib))
    }

    pub fn on_nodes(self, label: &str, value: &str) -> Self {
        self.with(|pod| pod.node_terms = vec![label_is(label, value)])
    }

    pub fn bare(self) -> Self {
        self.with(|pod| pod.controller = None)
    }

    pub fn empty_dir(self) -> Self {
        self.with(|pod| pod.empty_dir = true)
    }

    pub fn critical(self) -> Self {
        self.with(|pod| pod.priority = 2_000_000_000)
    }

    pub fn do_not_evict(self) -> Self {
        self.with(|pod| pod.do_not_evict = Some("cluster-autoscaler.kubernetes.io/safe-to-evict=false".into()))
    }

    /// Adds a budget of the workload's name.
    pub fn max_unavailable(self, pods: u32) -> Self {
        Self { min_available: Some(self.replicas.saturating_sub(pods)), ..self }
    }

    /// How long its pods take to go, in place of the drain time.
    pub fn shutdown(self, time: Duration) -> Self {
        Self { shutdown: Some(time), ..self }
    }

    /// Its pods run and are never Ready.
    pub fn crashing(self) -> Self {
        Self { crashing: true, ..self }
    }
}

impl Trial {
    fn workload_of(&self, pod: &PodId) -> Option<&Workload> {
        let (name, _replica) = lineage(pod).0.rsplit_once('-')?;
        self.workloads.iter().find(|workload| workload.pod.id.name == name)
    }

    pub(in crate::sim) fn crashes(&self, pod: &PodId) -> bool {
        self.workload_of(pod).is_some_and(|workload| workload.crashing)
    }

    pub(in crate::sim) fn shutdown(&self, pod: &PodId) -> Option<Duration> {
        self.workload_of(pod)?.shutdown
    }
}

impl Sim {
    /// Starts `<name>-0` and so on at once, each on the emptiest node that takes it. The rest stay Pending.
    pub fn deploy(&self, workload: Workload) {
        let (model, name) = (&workload.pod, workload.pod.id.name.as_str());
        if let Some(min_available) = workload.min_available {
            self.add_budget(name, name, min_available);
        }
        let mut world = self.world();
        world.trial.workloads.push(workload.clone());
        let suited = world.kubelets.values().filter(|it| model.is_daemon() && model.may_run_on(&it.node));
        for node in suited.map(|kubelet| kubelet.node.name.clone()).collect::<Vec<_>>() {
            world.add_daemon(&node, model);
        }
        for replica in 0..workload.replicas {
            let name = format!("{name}-{replica}");
            let id = PodId { uid: name.clone(), name, ..model.id.clone() };
            let pod = Pod { id: id.clone(), ..model.clone() };
            let emptiest = world.kubelets.values().filter(|it| it.takes(&pod)).min_by_key(|it| it.pods.len());
            match emptiest.map(|kubelet| kubelet.node.name.clone()) {
                Some(node) => {
                    world.place(&node, pod);
                    world.start_pod(&node, &id);
                }
                None => world.unscheduled.push(pod),
            }
        }
        world.schedule();
    }

    /// A budget over the pods of a workload.
    pub fn add_budget(&self, name: &str, workload: &str, min_available: u32) {
        let mut world = self.world();
        let mut budget = Budget {
            namespace: "default".into(),
            name: name.into(),
            selector: Some(label_is("app", workload)),
            desired_healthy: min_available,
            ..Budget::default()
        };
        let pods = world.kubelets.values().flat_map(|kubelet| &kubelet.pods);
        budget.healthy = pods.filter(|pod| budget.covers(pod) && pod.ready && pod.deleted_at.is_none()).count() as u32;
        budget.disruptions_allowed = budget.healthy.saturating_sub(min_available);
        world.budgets.push(budget);
    }

    pub fn remove_budget(&self, name: &str) {
        self.world().budgets.retain(|budget| budget.name != name);
    }
}
