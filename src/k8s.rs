//! The cluster's ports, over the Kubernetes API.

mod autoscalers;
mod budgets;
mod cache;
mod config;
mod connection;
mod daemon_sets;
mod events;
mod eviction;
mod failure;
mod handover;
mod hosts;
mod lease;
pub mod nodes;
mod objects;
mod optional;
mod pods;
mod quantity;
mod selector;
mod services;
mod surge;
#[cfg(test)]
mod tests;
mod volumes;
mod watch;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use self::config::{Eks, Settings};
use self::connection::Connection;
use self::optional::Optional;
use self::watch::Watched;
use crate::model::cluster::{Budget, Eviction, Hosts, Lease, Node, NodePatch, Pod, PodId, Surged};
use crate::model::cluster_autoscaler::admission::AdmittedPod;
use crate::model::cluster_autoscaler::installation::Installation;
use crate::model::ids::NodeName;
use crate::model::milestone::Milestone;
use crate::model::object::{ObjectId, ObjectWrite};
use crate::model::scheduling::{AttachLimits, Attachment, Claim, ClaimId};
use crate::model::workload::{PodQuery, Service, Workload, WorkloadId};
use crate::ports::{ClusterRead, ClusterWrite, KubeAccess, Result};

/// A connection to one cluster.
pub struct Kube {
    connection: Arc<Connection>,
    optional: Optional,
    nodes: Watched,
    own: hosts::Own,
    /// For the commands of checks.
    pub access: Option<KubeAccess>,
}

impl Kube {
    /// Finds the credentials and checks that the server answers.
    pub async fn connect(settings: &Settings) -> Result<Self> {
        Self::connect_from(settings, &config::Surroundings::of_process(), hosts::Own::of_process()).await
    }

    async fn connect_from(settings: &Settings, around: &config::Surroundings, own: hosts::Own) -> Result<Self> {
        let (config, tokens) = config::load(settings, around).await?;
        let access = handover::access(settings, around, tokens.is_some());
        let connection = Arc::new(Connection::open(config, tokens).await?);
        Ok(Self { optional: Optional::new(connection.clone()), connection, nodes: Watched::default(), own, access })
    }

    /// Leaves an Event on a node. It asks once.
    pub async fn record_event(&self, node: &str, milestone: Milestone) -> Result<()> {
        events::record(&self.connection, node, milestone).await
    }

    /// The API server's URL, with no slash at the end.
    pub fn server(&self) -> &str {
        self.connection.server()
    }

    /// Whether the server's certificate is checked against this authority, and so whether it is that cluster's.
    pub fn trusts(&self, base64_pem_ca: &str) -> bool {
        config::trusts(self.connection.config(), base64_pem_ca)
    }
}

#[async_trait]
impl ClusterRead for Kube {
    async fn nodes(&self) -> Result<Vec<Arc<Node>>> {
        self.nodes.all(&self.connection).await
    }

    async fn nodes_labelled(&self, key: &str) -> Result<Vec<Arc<Node>>> {
        nodes::labelled(&self.connection, key).await
    }

    async fn node(&self, name: &NodeName) -> Result<Option<Arc<Node>>> {
        nodes::get(&self.connection, &self.nodes.cache, name).await
    }

    async fn budgets(&self, namespaces: &BTreeSet<String>) -> Result<Vec<Budget>> {
        budgets::within(&self.connection, namespaces).await
    }

    async fn pods(&self, query: &PodQuery) -> Result<Vec<Arc<Pod>>> {
        pods::read(&self.connection, query).await
    }

    async fn workloads(&self, ids: &BTreeSet<WorkloadId>) -> Result<BTreeMap<WorkloadId, Workload>> {
        workloads::read(&self.optional, ids).await
    }

    async fn claims(&self, ids: &BTreeSet<ClaimId>) -> Result<BTreeMap<ClaimId, Claim>> {
        volumes::claims(&self.optional, ids).await
    }

    async fn attach_limits(&self) -> Result<Option<AttachLimits>> {
        Ok(self.optional.list(None, |node| Some(volumes::limits(node))).await?.map(AttachLimits::from_iter))
    }

    async fn attachments(&self) -> Result<Option<Vec<Attachment>>> {
        self.optional.list(None, |attachment| Some(volumes::attachment(attachment))).await
    }

    async fn daemon_sets(&self) -> Result<Option<Vec<Pod>>> {
        self.optional.list(None, daemon_sets::convert).await
    }

    async fn services(&self) -> Result<Option<Vec<Service>>> {
        self.optional.list(None, |service| Some(services::convert(service))).await
    }

    async fn hosts(&self) -> Result<Hosts> {
        hosts::find(&self.connection, &self.own).await
    }

    async fn object(&self, id: &ObjectId) -> Result<Option<serde_json::Value>> {
        objects::get(&self.connection, id).await
    }

    async fn autoscaler_deployments(&self) -> Result<BTreeSet<ObjectId>> {
        objects::autoscaler_deployments(&self.connection).await
    }

    async fn autoscalers(&self) -> Result<Vec<Installation>> {
        autoscalers::all(&self.connection).await
    }

    async fn addon_pods(&self) -> Result<Vec<AdmittedPod>> {
        autoscalers::addon_pods(&self.connection).await
    }

    async fn annotated_role(&self, namespace: &str, account: &str) -> Result<Option<String>> {
        autoscalers::annotated_role(&self.connection, namespace, account).await
    }

    async fn lease(&self, name: &str) -> Result<Lease> {
        lease::get(&self.connection, name).await
    }
}

#[async_trait]
impl ClusterWrite for Kube {
    async fn patch_node(&self, name: &NodeName, patch: &NodePatch) -> Result<()> {
        nodes::patch(&self.connection, &self.nodes.cache, name, patch).await
    }

    async fn delete_node(&self, name: &NodeName) -> Result<()> {
        nodes::delete(&self.connection, &self.nodes.cache, name).await
    }

    async fn write_object(&self, write: &ObjectWrite) -> Result<()> {
        objects::write(&self.connection, write).await
    }

    async fn evict(&self, pod: &PodId, grace: Option<Duration>) -> Result<Eviction> {
        eviction::evict(&self.connection, pod, grace).await
    }

    async fn surge_pod(&self, pod: &PodId, surged: &Surged) -> Result<()> {
        surge::start(&self.connection, pod, surged).await
    }

    async fn restore_pod(&self, pod: &PodId, surged: &Surged) -> Result<()> {
        surge::undo(&self.connection, pod, surged).await
    }

    async fn delete_pod(&self, pod: &PodId, grace: Option<Duration>) -> Result<()> {
        eviction::delete(&self.connection, pod, grace).await
    }

    async fn put_lease(&self, name: &str, lease: &Lease) -> Result<Option<Lease>> {
        lease::put(&self.connection, name, lease).await
    }
}
