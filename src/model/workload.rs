//! Pods by their controller, and the other objects that bear on moving them.

use std::fmt;
use std::sync::Arc;

use super::cluster::Pod;
use super::ids::NodeName;
use super::labels::Selector;

/// The label by which a Deployment's ReplicaSet owns its pods.
pub const TEMPLATE_HASH: &str = "pod-template-hash";

/// On a pod that we have taken out of its ReplicaSet: `<Deployment>/<hash>`. A stored format.
pub const SURGED: &str = "poolwright/surged";

pub const DEPLOYMENT: &str = "Deployment";
pub const STATEFUL_SET: &str = "StatefulSet";
pub const JOB: &str = "Job";

/// A pod's controller or, for a Deployment's ReplicaSet, the Deployment.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkloadId {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Workload {
    /// The unfinished pods whose [`Pod::workload`] this is.
    pub pods: Vec<Arc<Pod>>,
    /// `None` for a kind that we do not know, or may not read. One that has been deleted has no replicas.
    pub spec: Option<WorkloadSpec>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WorkloadSpec {
    pub replicas: u32,
    /// A Deployment's `maxUnavailable` and `maxSurge`, in pods. Both are zero for `Recreate` and for other kinds.
    pub max_unavailable: u32,
    pub max_surge: u32,
    /// A StatefulSet that makes each pod only once all before it are Ready.
    pub ordered: bool,
    /// How many more of a Job's pods can be evicted before the Job fails.
    pub spare_failures: u32,
}

/// Which pods to read. Finished ones are never among them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodQuery {
    OnNode(NodeName),
    /// In one namespace, or with `None` in all.
    Matching {
        namespace: Option<String>,
        selector: Selector,
    },
    /// Pods with a required anti-affinity on a topology key other than the host name. Filtered in the client.
    WithWideAntiAffinity {
        namespace: Option<String>,
    },
    /// Pods whose controller has one of these UIDs. Filtered in the client.
    OwnedBy(Vec<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Service {
    pub namespace: String,
    pub name: String,
    /// A load balancer may reach it through the nodes' own ports.
    pub targets_nodes: bool,
    /// Its selector has [`TEMPLATE_HASH`], so it would stop sending to a surged pod.
    pub selects_by_hash: bool,
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

impl Pod {
    /// The pod's workload, derived from the pod alone so that no permission beyond reading pods is needed.
    pub fn workload(&self) -> Option<WorkloadId> {
        let (kind, name) = self.owner()?;
        Some(WorkloadId { namespace: self.id.namespace.clone(), kind: kind.to_owned(), name: name.to_owned() })
    }

    pub fn belongs_to(&self, workload: &WorkloadId) -> bool {
        self.id.namespace == workload.namespace && self.owner() == Some((&workload.kind, &workload.name))
    }

    /// The kind and the name of its workload.
    pub fn owner(&self) -> Option<(&str, &str)> {
        if let Some(surged) = &self.surged {
            return Some((DEPLOYMENT, &surged.deployment));
        }
        let controller = self.controller.as_ref()?;
        // A Deployment names each ReplicaSet after itself and the hash.
        let hash = self.labels.get(TEMPLATE_HASH).filter(|_| controller.kind == "ReplicaSet");
        let deployment = hash.and_then(|hash| controller.name.strip_suffix(hash.as_str())?.strip_suffix('-'));
        Some(deployment.map_or((&controller.kind, &controller.name), |name| (DEPLOYMENT, name)))
    }
}
