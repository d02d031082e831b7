//! A workload, as its controller keeps it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::model::cluster::{Pod, PodId};
use crate::model::workload::WorkloadSpec;

/// A workload, as its controller sees it.
#[derive(Default)]
pub struct Controlled {
    /// Without finished ones.
    pub pods: Pods,
    /// `None` for a kind that the ports do not know.
    pub spec: Option<WorkloadSpec>,
    /// How many pods it keeps. For a copy that is how many it had, since whatever held it there may still hold.
    pub wanted: usize,
    /// The pods that have left and have no successor yet.
    pub vacancies: Vec<Arc<Pod>>,
    pub habits: Habits,
    /// It is a Job that has passed its backoff limit.
    pub failed: bool,
}

/// How a workload's pods behave. Without a time of their own, they start and stop in the drain time.
#[derive(Clone, Copy, Default)]
pub struct Habits {
    pub start: Option<Duration>,
    pub shutdown: Option<Duration>,
    /// After this long they have succeeded.
    pub run_time: Option<Duration>,
    /// They run and are never Ready.
    pub crashes: bool,
}

/// A StatefulSet reuses the name, so it waits for the old pod to be gone.
pub fn is_stateful(pod: &Pod) -> bool {
    pod.controller.as_ref().is_some_and(|controller| controller.kind == "StatefulSet")
}

impl Controlled {
    /// The pods that count toward its replicas.
    pub fn active(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values().filter(|pod| pod.controller.is_some() && (pod.deleted_at.is_none() || is_stateful(pod)))
    }

    pub fn resize(&mut self, replicas: usize) {
        self.wanted = replicas;
        self.spec.iter_mut().for_each(|spec| spec.replicas = u32::try_from(replicas).unwrap_or(u32::MAX));
    }
}

pub type Pods = BTreeMap<PodId, Arc<Pod>>;
