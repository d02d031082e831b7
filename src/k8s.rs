//! The cluster's ports, over the Kubernetes API.

mod autoscalers;
mod budgets;
mod cache;
mod config;
mod events;
mod eviction;
mod failure;
mod hosts;
mod lease;
mod nodes;
mod objects;
mod pods;
mod quantity;
mod roster;
mod selector;
mod session;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use config::{Eks, Settings};

use crate::model::agreement::Installation;
use crate::model::cluster::{Budget, Eviction, Hosts, Lease, Node, NodePatch, Pod, PodId};
use crate::model::ids::NodeName;
use crate::model::milestone::Milestone;
use crate::model::object::{ObjectId, ObjectWrite};
use crate::ports::{ClusterRead, ClusterWrite, NodeView, Result};
use session::Session;
use watch::Watched;

/// A connection to one cluster.
pub struct Kube {
    session: Arc<Session>,
    nodes: Watched,
    own: hosts::Own,
}

impl Kube {
    /// Finds the credentials and checks that the server answers.
    pub async fn connect(settings: &Settings) -> Result<Self> {
        Self::connect_from(settings, &config::Surroundings::of_process(), hosts::Own::of_process()).await
    }

    async fn connect_from(settings: &Settings, around: &config::Surroundings, own: hosts::Own) -> Result<Self> {
        let (config, tokens) = config::load(settings, around).await?;
        Ok(Self { session: Arc::new(Session::open(config, tokens).await?), nodes: Watched::default(), own })
    }

    /// Leaves an Event on a node. It asks once.
    pub async fn record_event(&self, node: &str, milestone: Milestone) -> Result<()> {
        events::record(&self.session, node, milestone).await
    }

    /// The API server's URL, with no slash at the end.
    pub fn server(&self) -> &str {
        self.session.server()
    }

    /// Whether the server's certificate is checked against this authority, and so whether it is that cluster's.
    pub fn trusts(&self, base64_pem_ca: &str) -> bool {
        config::trusts(self.session.config(), base64_pem_ca)
    }
}

#[async_trait]
impl ClusterRead for Kube {
    async fn nodes(&self) -> Result<Vec<Arc<Node>>> {
        self.nodes.all(&self.session).await
    }

    async fn nodes_among(&self, hosts: &BTreeSet<String>) -> Result<NodeView> {
        self.nodes.among(&self.session, hosts).await
    }

    async fn nodes_labelled(&self, key: &str) -> Result<Vec<Arc<Node>>> {
        nodes::labelled(&self.session, key).await
    }

    async fn node(&self, name: &NodeName) -> Result<Option<Arc<Node>>> {
        nodes::get(&self.session, &self.nodes.cache, name).await
    }

    async fn pods_on(&self, node: &NodeName) -> Result<Vec<Pod>> {
        pods::on(&self.session, node).await
    }

    async fn unscheduled_pods(&self, namespaces: Option<&BTreeSet<String>>) -> Result<Vec<Pod>> {
        pods::unscheduled(&self.session, namespaces).await
    }

    async fn budgets(&self, namespaces: &BTreeSet<String>) -> Result<Vec<Budget>> {
        budgets::within(&self.session, namespaces).await
    }

    async fn pods(&self, _: &crate::model::workload::PodQuery) -> Result<Vec<Arc<Pod>>> {
        todo!()
    }
    async fn workloads(
        &self,
        _: &BTreeSet<crate::model::workload::WorkloadId>,
    ) -> Result<std::collections::BTreeMap<crate::model::workload::WorkloadId, crate::model::workload::Workload>> {
        todo!()
    }
    async fn claims(
        &self,
        _: &BTreeSet<crate::model::scheduling::ClaimId>,
    ) -> Result<std::collections::BTreeMap<crate::model::scheduling::ClaimId, crate::model::scheduling::Claim>> {
        todo!()
    }
    async fn attach_limits(&self) -> Result<Option<crate::model::scheduling::AttachLimits>> {
        todo!()
    }
    async fn attachments(&self) -> Result<Option<Vec<crate::model::scheduling::Attachment>>> {
        todo!()
    }
    async fn daemon_sets(&self) -> Result<Option<Vec<Pod>>> {
        todo!()
    }
    async fn services(&self) -> Result<Option<Vec<crate::model::workload::Service>>> {
        todo!()
    }
    async fn hosts(&self) -> Result<Hosts> {
        hosts::find(&self.session, &self.own).await
    }

    async fn object(&self, id: &ObjectId) -> Result<Option<serde_json::Value>> {
        objects::get(&self.session, id).await
    }

    async fn autoscaler_deployments(&self) -> Result<BTreeSet<ObjectId>> {
        objects::autoscaler_deployments(&self.session).await
    }

    async fn autoscalers(&self) -> Result<Vec<Installation>> {
        autoscalers::all(&self.session).await
    }

    async fn annotated_role(&self, namespace: &str, account: &str) -> Result<Option<String>> {
        autoscalers::annotated_role(&self.session, namespace, account).await
    }

    async fn lease(&self, name: &str) -> Result<Lease> {
        lease::get(&self.session, name).await
    }
}

#[async_trait]
impl ClusterWrite for Kube {
    async fn patch_node(&self, name: &NodeName, patch: &NodePatch) -> Result<()> {
        nodes::patch(&self.session, &self.nodes.cache, name, patch).await
    }

    async fn delete_node(&self, name: &NodeName) -> Result<()> {
        nodes::delete(&self.session, &self.nodes.cache, name).await
    }

    async fn write_object(&self, write: &ObjectWrite) -> Result<()> {
        objects::write(&self.session, write).await
    }

    async fn evict(&self, pod: &PodId, grace: Option<Duration>) -> Result<Eviction> {
        eviction::evict(&self.session, pod, grace).await
    }

    async fn surge_pod(&self, _: &PodId, _: &crate::model::workload::Surged) -> Result<()> {
        todo!()
    }
    async fn restore_pod(&self, _: &PodId, _: &crate::model::workload::Surged) -> Result<()> {
        todo!()
    }
    async fn delete_pod(&self, pod: &PodId, grace: Option<Duration>) -> Result<()> {
        eviction::delete(&self.session, pod, grace).await
    }

    async fn put_lease(&self, name: &str, lease: &Lease) -> Result<Option<Lease>> {
        lease::put(&self.session, name, lease).await
    }
}
