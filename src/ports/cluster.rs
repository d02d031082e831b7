//! The Kubernetes API, split like the cloud.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Result;
use crate::model::cluster::{Budget, Eviction, Hosts, Lease, Node, NodePatch, Pod, PodId, Surged};
use crate::model::cluster_autoscaler::admission::AdmittedPod;
use crate::model::cluster_autoscaler::installation::Installation;
use crate::model::ids::NodeName;
use crate::model::object::{ObjectId, ObjectWrite};
use crate::model::scheduling::{AttachLimits, Attachment, Claim, ClaimId};
use crate::model::workload::{PodQuery, Service, Workload, WorkloadId};

#[async_trait]
pub trait ClusterRead: Send + Sync {
    /// Every node, in the order of their names. It is cheap to ask often: it may trail the server by moments, but never our own writes.
    async fn nodes(&self) -> Result<Vec<Arc<Node>>>;
    /// Those whose label `key` is `true`, from the server itself.
    async fn nodes_labelled(&self, key: &str) -> Result<Vec<Arc<Node>>>;
    /// One node, from the server itself.
    async fn node(&self, name: &NodeName) -> Result<Option<Arc<Node>>>;
    /// At least those of these namespaces.
    async fn budgets(&self, namespaces: &BTreeSet<String>) -> Result<Vec<Budget>>;
    /// From the server itself.
    async fn pods(&self, query: &PodQuery) -> Result<Vec<Arc<Pod>>>;
    /// One for each id, from the server itself.
    async fn workloads(&self, ids: &BTreeSet<WorkloadId>) -> Result<BTreeMap<WorkloadId, Workload>>;
    /// One for each id.
    async fn claims(&self, ids: &BTreeSet<ClaimId>) -> Result<BTreeMap<ClaimId, Claim>>;
    /// This and the next three give `None` if RBAC forbids the read.
    async fn attach_limits(&self) -> Result<Option<AttachLimits>>;
    async fn attachments(&self) -> Result<Option<Vec<Attachment>>>;
    /// The pod that each DaemonSet would make, with that DaemonSet as its controller.
    async fn daemon_sets(&self) -> Result<Option<Vec<Pod>>>;
    async fn services(&self) -> Result<Option<Vec<Service>>>;
    async fn hosts(&self) -> Result<Hosts>;
    async fn object(&self, id: &ObjectId) -> Result<Option<serde_json::Value>>;
    /// Those with the usual labels of cluster-autoscaler, in every namespace.
    async fn autoscaler_deployments(&self) -> Result<BTreeSet<ObjectId>>;
    /// Every cluster-autoscaler with the usual labels that is meant to run, in any namespace.
    async fn autoscalers(&self) -> Result<Vec<Installation>>;
    /// The pods of the cluster-autoscaler that poolwright deploys, from the server itself.
    async fn addon_pods(&self) -> Result<Vec<AdmittedPod>>;
    /// The IAM role that a service account is annotated with.
    async fn annotated_role(&self, namespace: &str, account: &str) -> Result<Option<String>>;
    async fn lease(&self, name: &str) -> Result<Lease>;
}

/// Acting on a node or a pod that is gone succeeds.
#[async_trait]
pub trait ClusterWrite: Send + Sync {
    async fn patch_node(&self, name: &NodeName, patch: &NodePatch) -> Result<()>;
    async fn delete_node(&self, name: &NodeName) -> Result<()>;
    /// Deleting what is gone succeeds.
    async fn write_object(&self, write: &ObjectWrite) -> Result<()>;
    /// Asks once.
    async fn evict(&self, pod: &PodId, grace: Option<Duration>) -> Result<Eviction>;
    /// Marks the pod and takes its hash label off, in one write.
    async fn surge_pod(&self, pod: &PodId, surged: &Surged) -> Result<()>;
    /// Undoes that, in one write.
    async fn restore_pod(&self, pod: &PodId, surged: &Surged) -> Result<()>;
    /// Regardless of budgets.
    async fn delete_pod(&self, pod: &PodId, grace: Option<Duration>) -> Result<()>;
    /// Writes the Lease if it is still at `lease.version`, and gives it back; `None` if somebody else was first.
    async fn put_lease(&self, name: &str, lease: &Lease) -> Result<Option<Lease>>;
}

pub trait Cluster: ClusterRead + ClusterWrite {}

impl<T: ClusterRead + ClusterWrite> Cluster for T {}

/// A cloud's bearer tokens for one cluster.
#[async_trait]
pub trait Tokens: Send + Sync {
    /// A new token, and how long it is valid for.
    async fn token(&self) -> Result<(String, Duration)>;
}
