//! What the scheduler asks of a pod's place, beyond its requests, its node selector and its tolerations.

use std::collections::{BTreeMap, BTreeSet};

use super::ids::NodeName;
use super::labels::{Labels, Resources, Selector, Taint};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// Only what is required: a preference never leaves a pod Pending.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Constraints {
    pub host_ports: Vec<HostPort>,
    pub affinity: Vec<AffinityTerm>,
    pub anti_affinity: Vec<AffinityTerm>,
    /// Those with `whenUnsatisfiable: DoNotSchedule`.
    pub spread: Vec<Spread>,
    /// What we cannot judge about the pod, such as `it uses the scheduler volcano`.
    pub opaque: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostPort {
    /// `None` for every address.
    pub ip: Option<String>,
    pub protocol: String,
    pub port: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AffinityTerm {
    pub topology_key: String,
    /// `None` selects no pod.
    pub selector: Option<Selector>,
    /// The pod's own, if the term names none and has no namespace selector.
    pub namespaces: BTreeSet<String>,
    /// More namespaces, by their labels.
    pub namespace_selector: Option<Selector>,
}

/// A topology spread constraint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spread {
    pub topology_key: String,
    pub max_skew: u32,
    pub min_domains: u32,
    /// With its `matchLabelKeys`. `None` selects no pod.
    pub selector: Option<Selector>,
    /// `nodeAffinityPolicy: Honor`, which is the default.
    pub honors_affinity: bool,
    /// `nodeTaintsPolicy: Honor`.
    pub honors_taints: bool,
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClaimId {
    pub namespace: String,
    pub name: String,
}

/// What a PersistentVolumeClaim is bound to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    Bound(Volume),
    /// It has no volume yet, or does not exist.
    Unbound,
    /// We may not read it, or its volume.
    Forbidden,
}

/// A PersistentVolume.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Volume {
    pub name: String,
    /// Its node affinity and its zone labels. A node has to match one of these, if there are any.
    pub node_terms: Vec<Selector>,
    /// The CSI driver that it counts against.
    pub driver: Option<String>,
    /// As a node's `volumesAttached` would name it, where that is known.
    pub attached_as: Option<String>,
    /// Its claim's access modes let only one node, or one pod, write to it.
    pub single_writer: bool,
}

/// A VolumeAttachment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attachment {
    pub node: NodeName,
    /// The PersistentVolume's name, or else the attachment's own.
    pub volume: String,
}

/// How many volumes each node can have attached, by CSI driver. A driver that states no limit has `None`.
pub type AttachLimits = BTreeMap<NodeName, BTreeMap<String, Option<u32>>>;

/// What a pool's next node registers with, as far as the file tells.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeShape {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// The pool's smallest instance type, and that type's capacity. Empty where unknown.
    pub instance_type: String,
    pub capacity: Resources,
}

impl Constraints {
    /// Whether the pod's place depends on where other pods are.
    pub fn involves_other_pods(&self) -> bool {
        !(self.affinity.is_empty() && self.anti_affinity.is_empty() && self.spread.is_empty())
    }
}
