//! A node's life: what it registers with, its readiness, patches to it and its removal.

use std::sync::Arc;
use std::time::Duration;

use super::world::{Event, Kubelet, Shape, Sibling, World};
use crate::model::cluster::{CORDON_TAINT, Node, NodePatch, Pod, PodPhase};
use crate::model::facts::InstanceType;
use crate::model::ids::{GroupName, InstanceId, NodeName};
use crate::model::labels::{Labels, Resources, Taint};
use crate::model::live::Instance;
use crate::model::marks;
use crate::model::scheduling::{HOSTNAME, ZONE};

pub const EXCLUDED_FROM_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// AWS's name for a zone that is the same in every account.
const ZONE_ID: &str = "topology.k8s.aws/zone-id";
const GPU: &str = "nvidia.com/gpu";

/// From Ready to passing a load balancer's health check.
pub const HEALTH_CHECK: Duration = Duration::from_secs(15);

/// One MiB, in the thousandths that [`Resources`] counts.
pub const MIB: i64 = 1024 * 1024 * 1000;

/// Whether a label or a taint tells what is happening to one node, rather than what kind of node it is.
fn is_passing(key: &str) -> bool {
    key.starts_with(marks::PREFIX) || key == EXCLUDED_FROM_BALANCERS || key.ends_with("ClusterAutoscaler")
}

/// The sibling's resources, with those that follow from the instance type worked out anew if that differs.
fn allocatable(sibling: &Sibling, type_name: &str, known: Option<&InstanceType>) -> Resources {
    let mut resources = sibling.node.allocatable.clone();
    if !resources.is_empty() && (sibling.instance_type == type_name || known.is_none()) {
        return resources;
    }
    let (vcpus, memory_mib, gpus) = known.map_or((4, 16 * 1024, 0), |it| (it.vcpus, it.memory_mib, it.nvidia_gpus));
    // The kubelet keeps back some of each.
    resources.insert("cpu".into(), (i64::from(vcpus) * 1000 - 80).max(0));
    resources.insert("memory".into(), i64::try_from(memory_mib).unwrap_or(i64::MAX).saturating_mul(MIB / 10 * 9));
    resources.entry("pods".into()).or_insert(110_000);
    resources.remove(GPU);
    resources.extend((gpus > 0).then(|| (GPU.to_owned(), i64::from(gpus) * 1000)));
    resources
}

impl World {
    fn shape_of(&self, instance: &Instance) -> Option<&Shape> {
        let stamp = self.live.version(instance.launch.as_ref()?)?.stamp.as_ref()?;
        self.shapes.get(&stamp.fingerprint.to_string())
    }

    /// Notes what the group's nodes are like, for a launch that may come when the last of them has gone.
    pub fn remember_sibling(&mut self, group: &GroupName) {
        let instances = self.live.groups.get(group).into_iter().flat_map(|group| &group.instances);
        let mut members = instances.filter_map(|instance| Some((instance, self.kubelet_of(&instance.id)?)));
        let Some((instance, kubelet)) = members.find(|(_, kubelet)| kubelet.node.ready) else { return };
        let mut node = Node::clone(&kubelet.node);
        node.labels.retain(|key, _| !is_passing(key));
        node.taints.retain(|taint| !is_passing(&taint.key) && !taint.key.starts_with("node.kubernetes.io/"));
        let sibling = Sibling {
            node,
            instance_type: instance.instance_type.clone(),
            own_labels: self.shape_of(instance).map(|shape| shape.labels.clone()).unwrap_or_default(),
            daemons: kubelet.pods.iter().filter(|pod| pod.is_daemon() && pod.deleted_at.is_none()).cloned().collect(),
            attach_limits: kubelet.attach_limits.clone(),
        };
        self.siblings.insert(group.clone(), sibling);
    }

    pub fn register(&mut self, id: &InstanceId) {
        let Some(server) = self.servers.get(id).filter(|server| !server.machine.gone && server.node.is_none()) else {
            return;
        };
        #[cfg(test)]
        if self.trial.never_joins(&server.machine) {
            return;
        }
        let (group, address) = (server.group.clone(), server.machine.private_ip.clone().unwrap_or_default());
        self.remember_sibling(&group);
        let sibling = self.siblings.get(&group).cloned().unwrap_or_default();
        let Some(node) = self.instance(id).map(|instance| self.new_node(instance, address, &sibling)) else { return };
        let limits = sibling.attach_limits;
        #[cfg(test)]
        let (node, limits) = self.trial.customise(node, limits);
        // Where a controller's own pod is not known, the sibling's shows what it would make.
        let unknown = |pod: &&Pod| !self.daemons.iter().any(|known| known.controller == pod.controller);
        let inherited = sibling.daemons.iter().map(Arc::as_ref).filter(unknown);
        let daemons: Vec<Pod> =
            inherited.chain(self.daemons.iter().filter(|it| it.may_run_on(&node))).cloned().collect();
        let name = node.name.clone();
        self.add_node(Kubelet {
            node: Arc::new(node),
            instance: Some(id.clone()),
            attach_limits: limits,
            ..<_>::default()
        });
        for daemon in &daemons {
            self.add_daemon(&name, daemon);
        }
    }

    /// The sibling's labels, with those that say where it is rewritten for a new node: volumes select by them.
    fn relocated(&self, sibling: &Node, name: &str, zone: &str) -> Labels {
        let mut labels = sibling.labels.clone();
        for (key, value) in &mut labels {
            if value == sibling.name.as_str() || sibling.labels.get(HOSTNAME) == Some(value) {
                name.clone_into(value);
            } else if key.ends_with("/zone") && sibling.labels.get(ZONE) == Some(value) {
                zone.clone_into(value);
            }
        }
        labels.extend(self.zone_keys.iter().map(|key| (key.clone(), zone.to_owned())));
        if labels.remove(ZONE_ID).is_some() {
            let others = self.kubelets.values().map(|kubelet| &kubelet.node.labels);
            let id = others.filter(|it| it.get(ZONE).is_some_and(|it| it == zone)).find_map(|it| it.get(ZONE_ID));
            labels.extend(id.map(|id| (ZONE_ID.to_owned(), id.clone())));
        }
        labels
    }

    fn new_node(&self, instance: &Instance, address: String, sibling: &Sibling) -> Node {
        let name = format!("ip-{}.simulated", address.replace('.', "-"));
        let known = self.facts.instance_types.get(&instance.instance_type);
        let (mut labels, mut taints) =
            (self.relocated(&sibling.node, &name, &instance.zone), sibling.node.taints.clone());
        labels.entry("kubernetes.io/os".into()).or_insert_with(|| "linux".into());
        if let Some(shape) = self.shape_of(instance) {
            labels.retain(|key, _| !sibling.own_labels.contains_key(key));
            labels.extend(shape.labels.clone());
            taints.clone_from(&shape.taints);
        }
        let arch = known.map(|it| ("kubernetes.io/arch", if it.arch == "arm64" { "arm64" } else { "amd64" }));
        let well_known = [
            (HOSTNAME, name.as_str()),
            (ZONE, &instance.zone),
            ("node.kubernetes.io/instance-type", &instance.instance_type),
        ];
        labels.extend(well_known.into_iter().chain(arch).map(|(key, value)| (key.to_owned(), value.to_owned())));
        Node {
            name: name.into(),
            instance: Some(instance.id.clone()),
            internal_ips: vec![address],
            created: self.now,
            ready: false,
            unschedulable: false,
            labels,
            annotations: Labels::new(),
            taints,
            allocatable: allocatable(sibling, &instance.instance_type, known),
            ready_changed: self.now,
            volumes: Default::default(),
            os_image: sibling.node.os_image.clone(),
            kubelet_version: sibling.node.kubelet_version.clone(),
        }
    }

    pub fn add_node(&mut self, kubelet: Kubelet) {
        if let Some(server) = kubelet.instance.as_ref().and_then(|id| self.servers.get_mut(id)) {
            server.node = Some(kubelet.node.name.clone());
        }
        self.kubelets.insert(kubelet.node.name.clone(), kubelet);
    }

    pub fn finish_boot(&mut self, id: &InstanceId) {
        if let Some(name) = self.servers.get(id).filter(|server| !server.machine.gone).and_then(|it| it.node.clone()) {
            self.set_ready(&name, true);
            #[cfg(test)]
            self.note_boot(&name);
            self.after(HEALTH_CHECK, Event::Answers(id.clone()));
            if let Some(group) = self.servers.get(id).map(|server| server.group.clone()) {
                self.remember_sibling(&group);
            }
        }
    }

    pub fn set_ready(&mut self, name: &NodeName, ready: bool) {
        #[cfg(test)]
        if !ready {
            self.note_loss(name);
        }
        let Some(kubelet) = self.kubelets.get_mut(name) else { return };
        let node = Arc::make_mut(&mut kubelet.node);
        if node.ready != ready {
            node.ready_changed = self.now;
        }
        let served = std::mem::replace(&mut node.ready, ready) && !node.unschedulable;
        node.taints.retain(|taint| !ready || taint.key != "node.kubernetes.io/not-ready");
        let (instance, pods) = (kubelet.instance.clone(), kubelet.pods.clone());
        for pod in pods {
            match (ready, pod.deleted_at) {
                (true, Some(_)) => self.finish_deletion(&pod.id),
                (true, None) if pod.phase == PodPhase::Pending && !pod.is_daemon() => self.prepare_pod(&pod.id),
                (true, None) => self.start_pod(&pod.id),
                (false, _) => self.edit_pod(&pod.id, |pod| pod.ready = false),
            }
        }
        if ready { self.schedule() } else { self.note_lowest(instance.as_ref().filter(|_| served)) }
    }

    pub fn patch_node(&mut self, name: &NodeName, patch: &NodePatch) {
        let Some(kubelet) = self.kubelets.get_mut(name) else { return };
        let mut node = kubelet.node.patched(patch);
        node.taints.retain(|taint| taint.key != CORDON_TAINT);
        if node.unschedulable {
            node.taints.push(Taint { key: CORDON_TAINT.into(), value: String::new(), effect: "NoSchedule".into() });
        }
        kubelet.node = Arc::new(node);
        if patch.unschedulable == Some(true) {
            let instance = kubelet.instance.clone();
            self.note_lowest(instance.as_ref());
        }
        self.schedule();
    }

    /// Removes the Node object, and with it the pods that were bound to it.
    pub fn remove_node(&mut self, name: &NodeName) {
        let Some(kubelet) = self.kubelets.remove(name) else { return };
        if let Some(server) = kubelet.instance.as_ref().and_then(|id| self.servers.get_mut(id)) {
            server.node = None;
        }
        if kubelet.node.ready {
            self.note_lowest(kubelet.instance.as_ref());
        }
        for pod in &kubelet.pods {
            self.remove_pod(&pod.id);
        }
        self.schedule();
    }
}
