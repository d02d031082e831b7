//! Starting from a copy of a real cloud and cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::world::{Event, Forbidden, Kubelet, World};
use crate::model::cluster::{Budget, Node, Pod, PodPhase};
use crate::model::facts::{Account, Facts, LaunchFacts};
use crate::model::ids::{GroupName, InstanceId, NodeName};
use crate::model::live::{Group, Lifecycle, Live, Machine, Version};
use crate::model::scheduling::{AttachLimits, Claim, ClaimId};
use crate::model::workload::{Service, Workload, WorkloadId};
use crate::ports::{ClusterRead, Result};

/// Some of a cluster's nodes, and what bears on moving their pods. `None` is what RBAC hid, and stays hidden.
#[derive(Default)]
pub struct ClusterCopy {
    nodes: Vec<Arc<Node>>,
    pods: BTreeMap<NodeName, Vec<Pod>>,
    budgets: Vec<Budget>,
    workloads: BTreeMap<WorkloadId, Workload>,
    claims: BTreeMap<ClaimId, Claim>,
    attach_limits: Option<AttachLimits>,
    hides_attachments: bool,
    daemon_sets: Option<Vec<Pod>>,
    services: Option<Vec<Service>>,
}

impl ClusterCopy {
    /// A cluster that holds these nodes and nothing else.
    pub fn of_nodes(nodes: Vec<Arc<Node>>) -> Self {
        let (attach_limits, daemon_sets, services) = (Some(AttachLimits::new()), Some(vec![]), Some(vec![]));
        Self { nodes, attach_limits, daemon_sets, services, ..Self::default() }
    }

    /// Reads what goes with these nodes and their pods.
    pub async fn around(
        cluster: &dyn ClusterRead,
        nodes: Vec<Arc<Node>>,
        pods: BTreeMap<NodeName, Vec<Pod>>,
    ) -> Result<Self> {
        let all = || pods.values().flatten();
        let ids: BTreeSet<_> = all().filter(|pod| super::pods::is_workload(pod)).filter_map(Pod::workload).collect();
        let workloads = cluster.workloads(&ids).await?;
        let waiting = workloads.values().flat_map(|it| &it.pods).filter(|pod| pod.node.is_none());
        let claims = all().chain(waiting.map(Arc::as_ref)).flat_map(Pod::claim_ids).collect();
        let namespaces = all().map(|pod| pod.id.namespace.clone()).collect();
        Ok(Self {
            budgets: cluster.budgets(&namespaces).await?,
            claims: cluster.claims(&claims).await?,
            attach_limits: cluster.attach_limits().await?,
            hides_attachments: cluster.attachments().await?.is_none(),
            daemon_sets: cluster.daemon_sets().await?,
            services: cluster.services().await?,
            nodes,
            pods,
            workloads,
        })
    }
}

impl World {
    pub fn learn(&mut self, facts: &Facts) {
        let Facts {
            account,
            cluster,
            exports,
            subnet_zones,
            instance_types,
            parameters,
            images,
            profile_roles,
            managed_policies,
            launch,
        } = facts.clone();
        let known = &mut self.facts;
        if account != Account::default() {
            known.account = account;
        }
        known.cluster = cluster.or(known.cluster.take());
        known.exports.extend(exports);
        known.subnet_zones.extend(subnet_zones);
        known.instance_types.extend(instance_types);
        known.parameters.extend(parameters);
        known.images.extend(images);
        known.profile_roles.extend(profile_roles);
        if launch != LaunchFacts::default() {
            // A group can go back to requirements that the file has left.
            let mut earlier = std::mem::replace(&mut known.launch, launch).searches;
            earlier.retain(|(search, _)| known.launch.matching(search).is_none());
            known.launch.searches.extend(earlier);
        }
        known.managed_policies.extend(managed_policies);
    }

    pub fn load(&mut self, live: &Live) {
        self.live = live.clone();
        let versions = live.versions.values().flat_map(BTreeMap::values);
        let profiles = versions.filter_map(|version: &Version| version.data.instance_profile.clone());
        self.unseen_profiles = profiles.filter(|profile| !self.has_profile(profile)).collect();
        for group in live.groups.values() {
            self.load_group(group);
        }
        #[cfg(test)]
        self.remember_groups();
    }

    fn load_group(&mut self, group: &Group) {
        let name: &GroupName = &group.name;
        let warm = self.live.warm_instances.get(name).cloned();
        for instance in group.instances.iter().chain(warm.iter().flatten()) {
            self.add_server(name, instance);
            let id = instance.id.clone();
            match instance.state {
                Lifecycle::Pending => self.boot(&id, self.settings.boot),
                Lifecycle::EnteringStandby => self.after(self.standby_delay(group), Event::Standby(id)),
                Lifecycle::Leaving => self.terminate(&id),
                Lifecycle::InService | Lifecycle::Standby | Lifecycle::Unknown => {
                    self.servers.entry(id).and_modify(|server| server.answers = true);
                }
                Lifecycle::Warm => {}
            }
        }
        // Warm instances are read only where they may be outdated, so those that were not read are current.
        if let (Some(pool), None) = (&group.warm_pool, warm) {
            self.resize_warm_pool(name, pool.size as usize);
        }
        self.review_later(name);
    }

    pub fn load_machines(&mut self, machines: &BTreeMap<InstanceId, Machine>) {
        for (id, machine) in machines {
            self.servers.entry(id.clone()).and_modify(|server| server.machine = machine.clone());
        }
    }

    pub fn load_cluster(&mut self, copy: &ClusterCopy) {
        self.forbidden = Forbidden {
            attach_limits: copy.attach_limits.is_none(),
            attachments: copy.hides_attachments,
            daemon_sets: copy.daemon_sets.is_none(),
            services: copy.services.is_none(),
            ..Forbidden::default()
        };
        self.daemons = copy.daemon_sets.clone().unwrap_or_default();
        self.services = copy.services.clone().unwrap_or_default();
        self.claims = copy.claims.clone();
        for claim in copy.claims.values() {
            let Claim::Bound(volume) = claim else { continue };
            let keys = volume.node_terms.iter().flat_map(|term| &term.0).map(|(key, _)| key);
            self.zone_keys.extend(keys.filter(|key| key.ends_with("/zone")).cloned());
        }
        for node in &copy.nodes {
            let instance = node.instance.clone().or_else(|| self.instance_at(&node.internal_ips));
            let attach_limits =
                copy.attach_limits.as_ref().and_then(|it| it.get(&node.name)).cloned().unwrap_or_default();
            self.add_node(Kubelet { node: Arc::clone(node), instance, attach_limits, ..Kubelet::default() });
            for pod in copy.pods.get(&node.name).into_iter().flatten() {
                self.load_pod(Pod { node: Some(node.name.clone()), ..pod.clone() });
            }
        }
        for (id, workload) in &copy.workloads {
            // Its pods on nodes that were not copied stay as they are, and count.
            for pod in &workload.pods {
                if pod.node.as_ref().is_none_or(|node| !copy.pods.contains_key(node))
                    && !self.pods.contains_key(&pod.id)
                {
                    self.put_pod(Pod::clone(pod));
                }
            }
            self.workloads.entry(id.clone()).or_default().spec = workload.spec;
        }
        self.workloads.values_mut().for_each(|workload| workload.wanted = workload.active().count());
        // Set last: their counts already include the pods above, and from here on they only follow changes.
        self.budgets.clone_from(&copy.budgets);
        for group in self.live.groups.keys().cloned().collect::<Vec<_>>() {
            self.remember_sibling(&group);
        }
        self.reset_lowest();
    }

    fn load_pod(&mut self, pod: Pod) {
        let (id, starting) = (pod.id.clone(), pod.phase == PodPhase::Pending);
        if pod.deleted_at.is_some() {
            self.after(self.settings.drain, Event::PodGone(id.clone()));
        }
        if pod.phase == PodPhase::Running {
            self.attach_volumes(&pod);
        }
        self.put_pod(pod);
        if starting {
            self.prepare_pod(&id);
        }
    }

    fn instance_at(&self, addresses: &[String]) -> Option<InstanceId> {
        let mut servers = self.servers.iter();
        let found = servers.find(|(_, server)| server.machine.private_ip.iter().any(|ip| addresses.contains(ip)));
        found.map(|(id, _)| id.clone())
    }
}
