//! Starting from a copy of a real cloud and cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::world::{Event, World};
use crate::model::cluster::{Budget, Node, Pod, PodPhase};
use crate::model::facts::{Account, Facts};
use crate::model::ids::{GroupName, InstanceId, NodeName};
use crate::model::live::{Group, Lifecycle, Live, Machine, Version};

impl World {
    pub fn learn(&mut self, facts: &Facts) {
        let Facts { account, cluster, exports, subnet_zones, instance_types, parameters, images, profile_roles } =
            facts.clone();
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

    pub fn load_cluster(&mut self, nodes: &[Arc<Node>], mut pods: BTreeMap<NodeName, Vec<Pod>>, budgets: &[Budget]) {
        for node in nodes {
            self.add_node(Arc::clone(node), node.instance.clone().or_else(|| self.instance_at(&node.internal_ips)));
            for pod in pods.remove(&node.name).unwrap_or_default() {
                if pod.deleted_at.is_some() {
                    self.after(self.settings.drain, Event::PodGone(node.name.clone(), pod.id.clone()));
                } else if pod.phase == PodPhase::Pending {
                    self.after(self.settings.drain, Event::PodReady(node.name.clone(), pod.id.clone()));
                }
                self.place(&node.name, pod);
            }
        }
        // Set last: their counts already include the pods above, and from here on they only follow changes.
        self.budgets = budgets.to_vec();
        for group in self.live.groups.keys().cloned().collect::<Vec<_>>() {
            self.remember_sibling(&group);
        }
        self.reset_lowest();
    }

    fn instance_at(&self, addresses: &[String]) -> Option<InstanceId> {
        let mut servers = self.servers.iter();
        let found = servers.find(|(_, server)| server.machine.private_ip.iter().any(|ip| addresses.contains(ip)));
        found.map(|(id, _)| id.clone())
    }
}
