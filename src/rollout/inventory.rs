//! What has been read of the cluster for one decision.
//!
//! A large cluster has too many pods to read at every step. So a decision asks for what it lacks with a [`Need`], and
//! is made again once that has been read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::cluster::{Budget, Node, Pod};
use crate::model::ids::NodeName;
use crate::model::scheduling::{AttachLimits, Attachment, Claim, ClaimId};
use crate::model::workload::{PodQuery, Service, Workload, WorkloadId};

#[derive(Debug, PartialEq, Eq)]
pub enum Need {
    Pods(BTreeSet<PodQuery>),
    Workloads(BTreeSet<WorkloadId>),
    /// The PodDisruptionBudgets of these namespaces.
    Budgets(BTreeSet<String>),
    Claims(BTreeSet<ClaimId>),
    AttachLimits,
    Attachments,
    DaemonSets,
    Services,
    Fallbacks,
    Hosts,
}

/// The outcome of a read that RBAC may forbid, as the first release's roles do.
#[derive(Clone, Debug, Default)]
pub enum Read<T> {
    #[default]
    NotYet,
    Forbidden,
    Done(Arc<T>),
}

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// Every node, in the order of their names.
    pub nodes: Vec<Arc<Node>>,
    pub pods: BTreeMap<PodQuery, Vec<Arc<Pod>>>,
    pub workloads: BTreeMap<WorkloadId, Workload>,
    /// By namespace.
    pub budgets: BTreeMap<String, Vec<Budget>>,
    pub claims: BTreeMap<ClaimId, Claim>,
    pub attach_limits: Read<AttachLimits>,
    pub attachments: Read<Vec<Attachment>>,
    /// The pod that each DaemonSet would make.
    pub daemon_sets: Read<Vec<Pod>>,
    pub services: Read<Vec<Service>>,
}

impl<T> Read<T> {
    /// `None` if RBAC forbids the read.
    pub fn or_need(&self, need: Need) -> Result<Option<&T>, Need> {
        match self {
            Self::NotYet => Err(need),
            Self::Forbidden => Ok(None),
            Self::Done(value) => Ok(Some(value)),
        }
    }
}

impl<T> From<Option<T>> for Read<T> {
    fn from(allowed: Option<T>) -> Self {
        allowed.map_or(Self::Forbidden, |value| Self::Done(Arc::new(value)))
    }
}

/// Asks at once for all of `keys` that `known` lacks.
fn require<K: Ord, V>(
    known: &BTreeMap<K, V>,
    keys: impl IntoIterator<Item = K>,
    need: fn(BTreeSet<K>) -> Need,
) -> Result<(), Need> {
    let missing: BTreeSet<K> = keys.into_iter().filter(|key| !known.contains_key(key)).collect();
    if missing.is_empty() { Ok(()) } else { Err(need(missing)) }
}

impl Inventory {
    pub fn node(&self, name: &NodeName) -> Option<&Node> {
        let place = self.nodes.binary_search_by(|node| node.name.cmp(name)).ok()?;
        self.nodes.get(place).map(AsRef::as_ref)
    }

    pub fn pods(&self, query: PodQuery) -> Result<&[Arc<Pod>], Need> {
        self.pods.get(&query).map(Vec::as_slice).ok_or_else(|| Need::Pods([query].into()))
    }

    pub fn pods_on(&self, node: &Node) -> Result<&[Arc<Pod>], Need> {
        self.pods(PodQuery::OnNode(node.name.clone()))
    }

    pub fn need_pods_on<'n>(&self, nodes: impl IntoIterator<Item = &'n Node>) -> Result<(), Need> {
        require(&self.pods, nodes.into_iter().map(|node| PodQuery::OnNode(node.name.clone())), Need::Pods)
    }

    pub fn workload(&self, id: &WorkloadId) -> Result<&Workload, Need> {
        self.workloads.get(id).ok_or_else(|| Need::Workloads([id.clone()].into()))
    }

    pub fn need_workloads(&self, ids: impl IntoIterator<Item = WorkloadId>) -> Result<(), Need> {
        require(&self.workloads, ids, Need::Workloads)
    }

    /// The PodDisruptionBudgets that cover `pod`.
    pub fn budgets_of(&self, pod: &Pod) -> Result<Vec<&Budget>, Need> {
        let namespace = &pod.id.namespace;
        let budgets = self.budgets.get(namespace).ok_or_else(|| Need::Budgets([namespace.clone()].into()))?;
        Ok(budgets.iter().filter(|budget| budget.covers(pod)).collect())
    }

    pub fn need_budgets<'p>(&self, pods: impl IntoIterator<Item = &'p Pod>) -> Result<(), Need> {
        require(&self.budgets, pods.into_iter().map(|pod| pod.id.namespace.clone()), Need::Budgets)
    }

    /// The state of each of `pod`'s PersistentVolumeClaims, with those of ephemeral volumes last.
    pub fn claims_of(&self, pod: &Pod) -> Result<Vec<&Claim>, Need> {
        self.need_claims([pod])?;
        Ok(pod.claim_ids().filter_map(|id| self.claims.get(&id)).collect())
    }

    pub fn need_claims<'p>(&self, pods: impl IntoIterator<Item = &'p Pod>) -> Result<(), Need> {
        require(&self.claims, pods.into_iter().flat_map(Pod::claim_ids), Need::Claims)
    }

    pub fn attach_limits(&self) -> Result<Option<&AttachLimits>, Need> {
        self.attach_limits.or_need(Need::AttachLimits)
    }

    pub fn attachments(&self) -> Result<Option<&Vec<Attachment>>, Need> {
        self.attachments.or_need(Need::Attachments)
    }

    pub fn daemon_sets(&self) -> Result<Option<&Vec<Pod>>, Need> {
        self.daemon_sets.or_need(Need::DaemonSets)
    }

    pub fn services(&self) -> Result<Option<&Vec<Service>>, Need> {
        self.services.or_need(Need::Services)
    }
}
