//! The Kubernetes ports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::pods::{AUTOSCALER_POD, OWN_POD};
use super::world::World;
use super::{Call, Sim};
use crate::model::cluster::{Budget, Eviction, Hosts, Lease, Node, NodePatch, Pod, PodId, PodPhase, Surged};
use crate::model::cluster_autoscaler::admission::AdmittedPod;
use crate::model::cluster_autoscaler::installation::Installation;
use crate::model::ids::NodeName;
use crate::model::object::{ObjectId, ObjectWrite};
use crate::model::scheduling::{AttachLimits, Attachment, Claim, ClaimId, HOSTNAME};
use crate::model::workload::{PodQuery, Service, Workload, WorkloadId};
use crate::ports::{ClusterRead, ClusterWrite, Error, ErrorKind, Result};

#[async_trait]
impl ClusterRead for Sim {
    async fn nodes(&self) -> Result<Vec<Arc<Node>>> {
        self.read("list nodes", World::nodes)
    }

    async fn nodes_labelled(&self, key: &str) -> Result<Vec<Arc<Node>>> {
        let labelled = |node: &Arc<Node>| node.labels.get(key).is_some_and(|value| value == "true");
        self.read("list nodes", |world| world.nodes().into_iter().filter(labelled).collect())
    }

    async fn node(&self, name: &NodeName) -> Result<Option<Arc<Node>>> {
        self.read("get nodes", |world| world.kubelets.get(name).map(|kubelet| Arc::clone(&kubelet.node)))
    }

    async fn budgets(&self, namespaces: &BTreeSet<String>) -> Result<Vec<Budget>> {
        let asked = |budget: &&Budget| namespaces.contains(&budget.namespace);
        self.read("list poddisruptionbudgets", |world| world.budgets.iter().filter(asked).cloned().collect())
    }

    async fn pods(&self, query: &PodQuery) -> Result<Vec<Arc<Pod>>> {
        self.read("list pods", |world| world.query(query))
    }

    async fn workloads(&self, ids: &BTreeSet<WorkloadId>) -> Result<BTreeMap<WorkloadId, Workload>> {
        self.read("list pods", |world| ids.iter().map(|id| (id.clone(), world.workload(id))).collect())
    }

    async fn claims(&self, ids: &BTreeSet<ClaimId>) -> Result<BTreeMap<ClaimId, Claim>> {
        self.read("get persistentvolumeclaims", |world| ids.iter().map(|id| (id.clone(), world.claim(id))).collect())
    }

    async fn attach_limits(&self) -> Result<Option<AttachLimits>> {
        self.read("list csinodes", |world| {
            let limits = world.kubelets.iter().map(|(name, kubelet)| (name.clone(), kubelet.attach_limits.clone()));
            (!world.forbidden.attach_limits).then(|| limits.collect())
        })
    }

    async fn attachments(&self) -> Result<Option<Vec<Attachment>>> {
        self.read("list volumeattachments", |world| {
            let attachments = world.attached.iter().flat_map(|(volume, nodes)| {
                nodes.iter().map(|node| Attachment { node: node.clone(), volume: volume.clone() })
            });
            (!world.forbidden.attachments).then(|| attachments.collect())
        })
    }

    async fn daemon_sets(&self) -> Result<Option<Vec<Pod>>> {
        let of_daemon_set = |pod: &&Pod| pod.controller.as_ref().is_some_and(|it| it.kind == "DaemonSet");
        self.read("list daemonsets", |world| {
            (!world.forbidden.daemon_sets).then(|| world.daemons.iter().filter(of_daemon_set).cloned().collect())
        })
    }

    async fn services(&self) -> Result<Option<Vec<Service>>> {
        self.read("list services", |world| (!world.forbidden.services).then(|| world.services.clone()))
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

    async fn addon_pods(&self) -> Result<Vec<AdmittedPod>> {
        self.read("list pods", |world| world.live.installed.iter().flat_map(|it| &it.pods).cloned().collect())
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
            world.write_object(write);
            Ok(())
        })
        .await
    }

    async fn evict(&self, pod: &PodId, grace: Option<Duration>) -> Result<Eviction> {
        self.change(Call::Evict(pod.clone()), |world| {
            world.evict_addon_pod(pod);
            Ok(world.evict(pod, grace))
        })
        .await
    }

    async fn surge_pod(&self, pod: &PodId, surged: &Surged) -> Result<()> {
        self.change(Call::SurgePod(pod.clone()), |world| world.may_patch_pods().map(|()| world.surge_pod(pod, surged)))
            .await
    }

    async fn restore_pod(&self, pod: &PodId, surged: &Surged) -> Result<()> {
        let restore = |world: &mut World| world.may_patch_pods().map(|()| world.restore_pod(pod, surged));
        self.change(Call::RestorePod(pod.clone()), restore).await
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

    pub fn pods_on(&self, node: &NodeName) -> impl Iterator<Item = &Arc<Pod>> {
        self.kubelets.get(node).into_iter().flat_map(|kubelet| &kubelet.pods)
    }

    pub fn query(&self, query: &PodQuery) -> Vec<Arc<Pod>> {
        match query {
            PodQuery::OnNode(node) => self.pods_on(node).filter(|it| it.phase != PodPhase::Finished).cloned().collect(),
            PodQuery::Matching { namespace, selector } => {
                self.pods_in(namespace.as_deref()).filter(|pod| selector.matches(&pod.labels)).cloned().collect()
            }
            PodQuery::WithWideAntiAffinity { namespace } => {
                let asked = self.repelling.values().filter(|it| namespace.iter().all(|name| *name == it.id.namespace));
                let wide = |pod: &&Arc<Pod>| pod.constraints.anti_affinity.iter().any(|it| it.topology_key != HOSTNAME);
                asked.filter(wide).cloned().collect()
            }
            PodQuery::OwnedBy(uids) => {
                let ids: BTreeSet<_> = uids.iter().filter_map(|uid| self.owners.get(uid)).collect();
                let pods = ids.into_iter().filter_map(|id| self.workloads.get(id)).flat_map(|it| it.pods.values());
                pods.filter(|pod| pod.controller.as_ref().is_some_and(|it| uids.contains(&it.uid))).cloned().collect()
            }
        }
    }

    fn may_patch_pods(&self) -> Result<()> {
        let denied = || Error::kubernetes(ErrorKind::Denied, "patch pods", "pods is forbidden");
        if self.forbidden.pod_patches { Err(denied()) } else { Ok(()) }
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
            let pods = self.programs.values().filter_map(|pod| Some((pod.node.as_ref()?, pod)));
            pods.filter(move |(_, pod)| pod.id.name.contains(program) && pod.deleted_at.is_none())
        };
        // A rehearsal runs outside the cluster that it copies.
        let own = running(OWN_POD).next().filter(|_| cfg!(test));
        Hosts {
            own_pod: own.map(|(_, pod)| pod.id.clone()),
            own_node: own.map(|(node, _)| node.clone()),
            autoscaler: running(AUTOSCALER_POD).map(|(node, _)| node.clone()).collect(),
        }
    }
}
