//! The Kubernetes ports.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::world::World;
use super::{Call, Sim};
use crate::model::agreement::Installation;
use crate::model::cluster::{Budget, Eviction, Hosts, Lease, Node, NodePatch, Pod, PodId};
use crate::model::ids::NodeName;
use crate::model::object::{ObjectId, ObjectWrite};
use crate::ports::{ClusterRead, ClusterWrite, NodeView, Result};

#[async_trait]
impl ClusterRead for Sim {
    async fn nodes(&self) -> Result<Vec<Arc<Node>>> {
        #[cfg(test)]
        self.world().widen();
        self.read("list nodes", World::nodes)
    }

    async fn nodes_among(&self, _hosts: &BTreeSet<String>) -> Result<NodeView> {
        let view = self.read("list nodes", |world| NodeView { nodes: world.nodes(), partial: false });
        #[cfg(test)]
        let view = view.map(|view| self.world().narrow(view, _hosts));
        view
    }

    async fn nodes_labelled(&self, key: &str) -> Result<Vec<Arc<Node>>> {
        let labelled = |node: &Arc<Node>| node.labels.get(key).is_some_and(|value| value == "true");
        self.read("list nodes", |world| world.nodes().into_iter().filter(labelled).collect())
    }

    async fn node(&self, name: &NodeName) -> Result<Option<Arc<Node>>> {
        self.read("get nodes", |world| world.kubelets.get(name).map(|kubelet| Arc::clone(&kubelet.node)))
    }

    async fn pods_on(&self, node: &NodeName) -> Result<Vec<Pod>> {
        self.read("list pods", |world| world.kubelets.get(node).map(|kubelet| kubelet.pods.clone()).unwrap_or_default())
    }

    async fn unscheduled_pods(&self, namespaces: Option<&BTreeSet<String>>) -> Result<Vec<Pod>> {
        let asked = |pod: &&Pod| namespaces.is_none_or(|namespaces| namespaces.contains(&pod.id.namespace));
        self.read("list pods", |world| world.unscheduled.iter().filter(asked).cloned().collect())
    }

    async fn budgets(&self, namespaces: &BTreeSet<String>) -> Result<Vec<Budget>> {
        let asked = |budget: &&Budget| namespaces.contains(&budget.namespace);
        self.read("list poddisruptionbudgets", |world| world.budgets.iter().filter(asked).cloned().collect())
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
        self.read("list pods", World::hosts)
    }

    async fn object(&self, id: &ObjectId) -> Result<Option<serde_json::Value>> {
        self.read("get objects", |world| world.live.installed.as_ref()?.objects.get(id).cloned())
    }

    async fn autoscaler_deployments(&self) -> Result<BTreeSet<ObjectId>> {
        self.read("list deployments", |world| world.live.installed.iter().flat_map(|it| &it.rivals).cloned().collect())
    }

    async fn autoscalers(&self) -> Result<Vec<Installation>> {
        self.read("list deployments", |world| world.autoscalers.clone())
    }

    async fn annotated_role(&self, namespace: &str, account: &str) -> Result<Option<String>> {
        let key = (namespace.to_owned(), account.to_owned());
        self.read("get serviceaccounts", |world| world.annotated_roles.get(&key).cloned())
    }

    async fn lease(&self, name: &str) -> Result<Lease> {
        self.read("get leases", |world| world.leases.get(name).cloned().unwrap_or_default())
    }
}

#[async_trait]
impl ClusterWrite for Sim {
    async fn patch_node(&self, name: &NodeName, patch: &NodePatch) -> Result<()> {
        self.change(Call::PatchNode(name.clone(), patch.clone()), |world| {
            world.patch_node(name, patch);
            Ok(())
        })
        .await
    }

    async fn delete_node(&self, name: &NodeName) -> Result<()> {
        self.change(Call::DeleteNode(name.clone()), |world| {
            world.remove_node(name);
            Ok(())
        })
        .await
    }

    async fn write_object(&self, write: &ObjectWrite) -> Result<()> {
        self.change(Call::Object(write.clone()), |world| {
            let objects = &mut world.live.installed.get_or_insert_default().objects;
            match write {
                ObjectWrite::Apply(manifest) => objects.insert(manifest.id.clone(), manifest.body.clone()),
                ObjectWrite::Delete(id) => objects.remove(id),
            };
            Ok(())
        })
        .await
    }

    async fn evict(&self, pod: &PodId, grace: Option<Duration>) -> Result<Eviction> {
        self.change(Call::Evict(pod.clone()), |world| Ok(world.evict(pod, grace))).await
    }

    async fn surge_pod(&self, _: &PodId, _: &crate::model::workload::Surged) -> Result<()> {
        todo!()
    }
    async fn restore_pod(&self, _: &PodId, _: &crate::model::workload::Surged) -> Result<()> {
        todo!()
    }
    async fn delete_pod(&self, pod: &PodId, grace: Option<Duration>) -> Result<()> {
        self.change(Call::DeletePod(pod.clone()), |world| {
            world.delete_pod(pod, grace);
            Ok(())
        })
        .await
    }

    async fn put_lease(&self, name: &str, lease: &Lease) -> Result<Option<Lease>> {
        self.change(Call::PutLease(name.to_owned(), lease.clone()), |world| Ok(world.put_lease(name, lease))).await
    }
}

impl World {
    fn nodes(&self) -> Vec<Arc<Node>> {
        self.kubelets.values().map(|kubelet| Arc::clone(&kubelet.node)).collect()
    }

    fn put_lease(&mut self, name: &str, lease: &Lease) -> Option<Lease> {
        if self.leases.get(name).and_then(|stored| stored.version.as_ref()) != lease.version.as_ref() {
            return None;
        }
        let stored = Lease { version: Some(self.serial().to_string()), ..lease.clone() };
        self.leases.insert(name.to_owned(), stored.clone());
        Some(stored)
    }

    /// Known by their pods' names, so that they move when the pods do.
    fn hosts(&self) -> Hosts {
        let running = |program: &'static str| {
            let pods = self.kubelets.iter().flat_map(|(name, it)| it.pods.iter().map(move |pod| (name, pod)));
            pods.filter(move |(_, pod)| pod.id.name.contains(program) && pod.deleted_at.is_none())
        };
        // A rehearsal runs outside the cluster that it copies.
        let own = running("poolwright").next().filter(|_| cfg!(test));
        Hosts {
            own_pod: own.map(|(_, pod)| pod.id.clone()),
            own_node: own.map(|(node, _)| node.clone()),
            autoscaler: running("cluster-autoscaler").map(|(node, _)| node.clone()).collect(),
        }
    }
}
