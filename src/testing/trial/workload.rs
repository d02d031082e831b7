//! Pods for a test to deploy.

use std::time::Duration;

use crate::model::cluster::{Controller, Pod, PodPhase, Toleration};
use crate::model::labels::{LabelTest, Selector};
use crate::model::scheduling::{AffinityTerm, HostPort, Spread};
use crate::model::workload::{DEPLOYMENT, JOB, TEMPLATE_HASH, WorkloadSpec};
use crate::sim::controllers::deployment_pod;
use crate::sim::pods::requests;
use crate::sim::workload::Habits;

/// A Deployment in `default` whose pods have the label `app: <name>` and ask for 100m and 128 MiB.
#[derive(Clone)]
pub struct Workload {
    pub(super) pod: Pod,
    pub(super) replicas: u32,
    pub(super) budget: Option<Limit>,
    pub(super) habits: Habits,
    pub(super) storage: Option<Storage>,
    /// Its `maxSurge` and `maxUnavailable`.
    strategy: Option<(u32, u32)>,
    backoff_limit: u32,
}

#[derive(Clone, Copy)]
pub enum Limit {
    MinAvailable(u32),
    MaxUnavailable(u32),
}

#[derive(Clone, Copy)]
pub enum Storage {
    Zonal,
    Local,
}

pub fn label_is(key: &str, value: &str) -> Selector {
    Selector(vec![(key.into(), LabelTest::In([value.into()].into()))])
}

fn pods_of(workload: &str, topology_key: &str) -> AffinityTerm {
    AffinityTerm {
        topology_key: topology_key.into(),
        selector: Some(label_is("app", workload)),
        namespaces: ["default".into()].into(),
        namespace_selector: None,
    }
}

impl Workload {
    pub fn new(name: &str, replicas: u32) -> Self {
        let pod = Pod { phase: PodPhase::Pending, requests: requests(100, 128), ..deployment_pod(name) };
        Self { pod, replicas, budget: None, habits: Habits::default(), storage: None, strategy: None, backoff_limit: 6 }
    }

    /// One pod on every node, present and future, whatever its taints.
    pub fn daemon_set(name: &str) -> Self {
        Self::new(name, 0).kind("DaemonSet").tolerating_all()
    }

    /// The same from a custom controller, whose pods have cluster-autoscaler's annotation.
    pub fn per_node(name: &str) -> Self {
        Self::new(name, 0).kind("NodeAgent").tolerating_all().with(|pod| pod.per_node = true)
    }

    /// Each of its pods succeeds once it has run for `run_time` in one go.
    pub fn job(name: &str, pods: u32, backoff_limit: u32, run_time: Duration) -> Self {
        let habits = Habits { run_time: Some(run_time), ..Habits::default() };
        Self { backoff_limit, habits, ..Self::new(name, pods).kind(JOB) }
    }

    pub fn name(&self) -> &str {
        &self.pod.id.name
    }

    pub(super) fn spec(&self) -> Option<WorkloadSpec> {
        let plain = WorkloadSpec { replicas: self.replicas, ..WorkloadSpec::default() };
        let (max_surge, max_unavailable) = self.strategy.unwrap_or((self.replicas.div_ceil(4), self.replicas / 4));
        match self.pod.owner()?.0 {
            DEPLOYMENT => Some(WorkloadSpec { max_surge, max_unavailable, ..plain }),
            JOB => Some(WorkloadSpec { spare_failures: self.backoff_limit, ..plain }),
            "StatefulSet" | "ReplicaSet" => Some(plain),
            _ => None,
        }
    }

    /// For whatever has no method of its own, such as `mirror` or a GPU request.
    pub fn with(mut self, edit: impl FnOnce(&mut Pod)) -> Self {
        edit(&mut self.pod);
        self
    }

    /// The kind of its controller, such as `StatefulSet` or `Job`.
    pub fn kind(self, kind: &str) -> Self {
        self.with(|pod| {
            let name = pod.id.name.clone();
            pod.labels.remove(TEMPLATE_HASH);
            pod.controller = Some(Controller { kind: kind.into(), uid: name.clone(), name });
            pod.runs_to_completion = kind == JOB;
        })
    }

    pub fn rolling(self, max_surge: u32, max_unavailable: u32) -> Self {
        Self { strategy: Some((max_surge, max_unavailable)), ..self }
    }

    pub fn recreate(self) -> Self {
        self.rolling(0, 0)
    }

    pub fn requests(self, millicores: i64, memory_mib: i64) -> Self {
        self.with(|pod| pod.requests = requests(millicores, memory_mib))
    }

    pub fn on_nodes(self, label: &str, value: &str) -> Self {
        self.with(|pod| pod.node_terms = vec![label_is(label, value)])
    }

    pub fn tolerating_all(self) -> Self {
        self.with(|pod| pod.tolerations.push(Toleration::default()))
    }

    pub fn host_port(self, port: i32) -> Self {
        self.with(|pod| pod.constraints.host_ports.push(HostPort { ip: None, protocol: "TCP".into(), port }))
    }

    /// No two of its pods share a value of this node label.
    pub fn apart(self, topology_key: &str) -> Self {
        self.with(|pod| pod.constraints.anti_affinity.push(pods_of(&pod.id.name, topology_key)))
    }

    /// Each of its pods shares a value of this node label with a pod of another workload.
    pub fn near(self, workload: &str, topology_key: &str) -> Self {
        self.with(|pod| pod.constraints.affinity.push(pods_of(workload, topology_key)))
    }

    /// A hard spread with a skew of one.
    pub fn spread(self, topology_key: &str) -> Self {
        let (topology_key, selector) = (topology_key.into(), Some(label_is("app", self.name())));
        let spread =
            Spread { topology_key, max_skew: 1, min_domains: 1, selector, honors_affinity: true, honors_taints: false };
        self.with(|pod| pod.constraints.spread.push(spread))
    }

    /// A single-writer volume in the zone where the pod first runs. A StatefulSet has one for each pod.
    pub fn zonal_volume(self) -> Self {
        Self { storage: Some(Storage::Zonal), ..self }
    }

    /// The same, on the node where it first runs.
    pub fn local_volume(self) -> Self {
        Self { storage: Some(Storage::Local), ..self }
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
        Self { budget: Some(Limit::MaxUnavailable(pods)), ..self }
    }

    /// Likewise.
    pub fn min_available(self, pods: u32) -> Self {
        Self { budget: Some(Limit::MinAvailable(pods)), ..self }
    }

    /// How long its later pods take to be Ready, in place of the drain time.
    pub fn start(self, time: Duration) -> Self {
        Self { habits: Habits { start: Some(time), ..self.habits }, ..self }
    }

    /// How long its pods take to go, in place of the drain time.
    pub fn shutdown(self, time: Duration) -> Self {
        Self { habits: Habits { shutdown: Some(time), ..self.habits }, ..self }
    }

    /// Its pods run and are never Ready.
    pub fn crashing(self) -> Self {
        Self { habits: Habits { crashes: true, ..self.habits }, ..self }
    }
}
