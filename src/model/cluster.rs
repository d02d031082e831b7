//! What poolwright needs to know of nodes, pods and disruption budgets.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;

use super::ids::{InstanceId, NodeName};
use super::labels::{Labels, Resources, Selector, Taint};
use super::scheduling::{ClaimId, Constraints};

/// The taint of a cordoned node.
pub const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

/// The key under which a node selector's term tests the node's name. No label can have it.
pub const NODE_NAME: &str = ".metadata.name";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: NodeName,
    /// From its providerID; `None` when it has none, or one that names no machine of a known cloud.
    pub instance: Option<InstanceId>,
    pub internal_ips: Vec<String>,
    pub created: Timestamp,
    pub ready: bool,
    /// When its Ready condition last changed.
    pub ready_changed: Timestamp,
    pub unschedulable: bool,
    pub labels: Labels,
    pub annotations: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    /// The volumes that its status lists as attached or in use.
    pub volumes: BTreeSet<String>,
    /// Such as `Bottlerocket OS 1.30.0 (aws-k8s-1.34)`.
    pub os_image: String,
    pub kubelet_version: String,
}

/// A change to a node that leaves the rest of it alone. In the maps, `None` removes the key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodePatch {
    pub annotations: BTreeMap<String, Option<String>>,
    pub labels: BTreeMap<String, Option<String>>,
    pub unschedulable: Option<bool>,
    /// By key.
    pub taints: BTreeMap<String, Option<Taint>>,
}

impl Node {
    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    /// Whether the node matches one of `terms`. An empty list matches every node.
    pub fn matches_any(&self, terms: &[Selector]) -> bool {
        let value_of = |key: &str| {
            if key == NODE_NAME { Some(self.name.as_str()) } else { self.labels.get(key).map(String::as_str) }
        };
        terms.is_empty() || terms.iter().any(|term| term.holds_for(value_of))
    }

    /// The node as it is after `patch`.
    pub fn patched(&self, patch: &NodePatch) -> Self {
        let mut node = self.clone();
        for (map, edits) in [(&mut node.annotations, &patch.annotations), (&mut node.labels, &patch.labels)] {
            map.retain(|key, _| !edits.contains_key(key));
            map.extend(edits.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
        }
        node.unschedulable = patch.unschedulable.unwrap_or(node.unschedulable);
        node.taints.retain(|taint| !patch.taints.contains_key(&taint.key));
        node.taints.extend(patch.taints.values().flatten().cloned());
        node
    }
}

/// Identifies a pod, and tells it from a later pod of the same name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodId {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl fmt::Display for PodId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub id: PodId,
    /// `None` until it is scheduled.
    pub node: Option<NodeName>,
    pub labels: Labels,
    pub controller: Option<Controller>,
    /// We have taken it out of its ReplicaSet.
    pub surged: Option<Surged>,
    /// It has cluster-autoscaler's annotation for the per-node pods of controllers other than DaemonSets.
    pub per_node: bool,
    /// Its restart policy is not `Always`.
    pub runs_to_completion: bool,
    pub phase: PodPhase,
    pub ready: bool,
    /// When a kubelet took it on or, until one has, when it was made.
    pub started: Option<Timestamp>,
    /// Its deletionTimestamp: when its grace period ends.
    pub deleted_at: Option<Timestamp>,
    /// The API's copy of a pod that the kubelet runs from a file.
    pub mirror: bool,
    pub empty_dir: bool,
    pub priority: i32,
    /// The annotation by which it asks not to be evicted, as `key=value`.
    pub do_not_evict: Option<String>,
    /// When that annotation stops holding, if it is a duration.
    pub evictable_at: Option<Timestamp>,
    /// As the scheduler counts them: with init containers, sidecars and overhead.
    pub requests: Resources,
    /// Its node selector and required node affinity. A node has to match one of these, if there are any.
    pub node_terms: Vec<Selector>,
    pub tolerations: Vec<Toleration>,
    pub constraints: Constraints,
    /// The names of the PersistentVolumeClaims that the pod's replacement would use too.
    pub claims: Vec<String>,
    /// The claims of its generic ephemeral volumes, which are deleted with the pod.
    pub ephemeral_claims: Vec<String>,
    /// The scheduler's reason, if it has tried to place the pod and failed.
    pub unschedulable: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Controller {
    /// Such as `ReplicaSet` or `DaemonSet`.
    pub kind: String,
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodPhase {
    Pending,
    #[default]
    Running,
    /// Succeeded or Failed.
    Finished,
}

/// `None` matches any key, value or effect.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Toleration {
    pub key: Option<String>,
    pub value: Option<String>,
    pub effect: Option<String>,
}

impl Pod {
    pub fn is_daemon(&self) -> bool {
        self.per_node || self.controller.as_ref().is_some_and(|controller| controller.kind == "DaemonSet")
    }

    pub fn claim_ids(&self) -> impl Iterator<Item = ClaimId> {
        let names = self.claims.iter().chain(&self.ephemeral_claims);
        names.map(|name| ClaimId { namespace: self.id.namespace.clone(), name: name.clone() })
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        let fits = |ours: &Option<String>, theirs: &String| ours.as_ref().is_none_or(|ours| ours == theirs);
        (self.tolerations.iter())
            .any(|it| fits(&it.key, &taint.key) && fits(&it.value, &taint.value) && fits(&it.effect, &taint.effect))
    }

    /// Whether the scheduler would put it on a cordoned node.
    pub fn tolerates_cordon(&self) -> bool {
        self.tolerates(&Taint { key: CORDON_TAINT.to_owned(), value: String::new(), effect: "NoSchedule".to_owned() })
    }

    pub fn tolerates_taints_of(&self, node: &Node) -> bool {
        node.taints.iter().all(|taint| taint.effect == "PreferNoSchedule" || self.tolerates(taint))
    }

    /// Whether its selectors and tolerations let it on to `node`.
    pub fn may_run_on(&self, node: &Node) -> bool {
        node.matches_any(&self.node_terms) && self.tolerates_taints_of(node)
    }
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    pub namespace: String,
    pub name: String,
    /// `None` selects no pod.
    pub selector: Option<Selector>,
    pub disruptions_allowed: u32,
    pub healthy: u32,
    pub desired_healthy: u32,
    /// `unhealthyPodEvictionPolicy: AlwaysAllow`.
    pub always_evicts_unhealthy: bool,
    /// `maxUnavailable: 0`, by which its owner asks that no pod be moved, however many there are.
    pub forbids_all: bool,
}

impl Budget {
    pub fn covers(&self, pod: &Pod) -> bool {
        self.namespace == pod.id.namespace
            && self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }

    /// Whether the API server would refuse to evict `pod` now, on this budget's account.
    pub fn holds(&self, pod: &Pod) -> bool {
        let spared = !pod.ready
            && (self.always_evicts_unhealthy || (self.healthy >= self.desired_healthy && self.desired_healthy > 0));
        self.covers(pod)
            && pod.phase == PodPhase::Running
            && pod.deleted_at.is_none()
            && self.disruptions_allowed == 0
            && !spared
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The API server's answer to an eviction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Eviction {
    /// The pod is on its way out, or already gone.
    Accepted,
    /// Refused for now, by a budget, overlapping budgets, a terminating namespace or an admission webhook.
    Refused(String),
}

/// Where the programs run that a rollout depends on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hosts {
    /// This very process, if it runs in the cluster.
    pub own_pod: Option<PodId>,
    pub own_node: Option<NodeName>,
    /// The nodes that run cluster-autoscaler.
    pub autoscaler: BTreeSet<NodeName>,
}

/// A coordination Lease.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lease {
    pub holder: Option<String>,
    pub seconds: u32,
    pub renewed: Option<Timestamp>,
    /// The annotation [`super::marks::NOTIFIED`]; empty if it has none.
    pub notified: String,
    /// The resourceVersion; `None` for a Lease that does not exist yet.
    pub version: Option<String>,
}

/// How a pod was taken out of its ReplicaSet, so that the ReplicaSet starts another while this one serves on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Surged {
    pub deployment: String,
    /// The value that [`TEMPLATE_HASH`] had.
    pub hash: String,
}
