//! The simulation's state, and the queue of events that moves it on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Settings;
use super::workload::{Controlled, Pods};
use crate::model::cluster::{Budget, Lease, Node, Pod, PodId};
use crate::model::cluster_autoscaler::installation::Installation;
use crate::model::facts::Facts;
use crate::model::iam::PolicyDocument;
use crate::model::ids::{GroupName, InstanceId, NodeName};
use crate::model::labels::{Labels, Resources, Taint};
use crate::model::live::{Instance, LaunchFailure, Lifecycle, Live, Machine};
use crate::model::scheduling::{Claim, ClaimId, Volume};
use crate::model::workload::{Service, WorkloadId};

#[derive(Default)]
pub struct World {
    pub now: Timestamp,
    pub settings: Settings,
    pub facts: Facts,
    pub rng: fastrand::Rng,
    serial: u64,
    /// By time, then by order of queueing.
    events: BTreeMap<(Timestamp, u64), Event>,

    /// The whole cloud, with every version and every warm instance.
    pub live: Live,
    /// Profiles that loaded versions name, and that therefore exist though we have not seen them.
    pub unseen_profiles: BTreeSet<String>,
    /// Policies that are not ours: managed ones by ARN, and inline ones by `role/name`.
    pub policies: BTreeMap<String, PolicyDocument>,
    pub servers: BTreeMap<InstanceId, Server>,
    /// Each group's latest launch, if it failed.
    pub failures: BTreeMap<GroupName, (Timestamp, LaunchFailure)>,
    /// The groups for which a [`Event::Review`] is queued.
    pub under_review: BTreeSet<GroupName>,
    /// The extra instance that AZRebalance is waiting for.
    pub rebalancing: BTreeMap<GroupName, InstanceId>,

    /// By fingerprint.
    pub shapes: BTreeMap<String, Shape>,
    /// What each group's next node takes after.
    pub siblings: BTreeMap<GroupName, Sibling>,
    pub kubelets: BTreeMap<NodeName, Kubelet>,
    /// The keys of the labels that name a node's zone, besides the usual one.
    pub zone_keys: BTreeSet<String>,
    /// Every pod. The next five, and each kubelet's pods, are indexes of it.
    pub pods: Pods,
    pub unscheduled: Vec<Arc<Pod>>,
    /// Those with a required anti-affinity.
    pub repelling: Pods,
    /// Those of poolwright and of cluster-autoscaler.
    pub programs: Pods,
    pub workloads: BTreeMap<WorkloadId, Controlled>,
    /// By the uid of a pod's controller.
    pub owners: BTreeMap<String, WorkloadId>,
    /// The pod that each controller of per-node pods makes.
    pub daemons: Vec<Pod>,
    pub claims: BTreeMap<ClaimId, Claim>,
    /// By volume. An attachment outlives its Node object.
    pub attached: BTreeMap<String, BTreeSet<NodeName>>,
    /// Bound pods of which a volume is still attached to another node.
    pub awaiting_volumes: BTreeSet<PodId>,
    pub services: Vec<Service>,
    pub forbidden: Forbidden,
    pub budgets: Vec<Budget>,
    pub autoscalers: Vec<Installation>,
    /// By a service account's namespace and name.
    pub annotated_roles: BTreeMap<(String, String), String>,
    pub leases: BTreeMap<String, Lease>,
    pub lowest: BTreeMap<GroupName, usize>,
    /// The groups whose nodes count towards each one's, itself included, where it does not stand alone.
    pub counted_with: BTreeMap<GroupName, BTreeSet<GroupName>>,

    #[cfg(test)]
    pub trial: crate::testing::trial::Trial,
}

/// What RBAC, admission or IAM refuses.
#[derive(Clone, Copy, Default)]
pub struct Forbidden {
    pub specs: bool,
    pub claims: bool,
    pub attach_limits: bool,
    pub attachments: bool,
    pub daemon_sets: bool,
    pub services: bool,
    pub pod_patches: bool,
    pub new_pods: bool,
    /// Until then EKS's webhook gives no pod credentials.
    pub credentials_until: Option<Timestamp>,
    pub exit_standby: bool,
}

/// What stands behind an instance.
pub struct Server {
    pub group: GroupName,
    pub machine: Machine,
    pub node: Option<NodeName>,
    /// Whether it would pass a load balancer's health check.
    pub answers: bool,
}

/// A node and what runs on it.
#[derive(Default)]
pub struct Kubelet {
    pub node: Arc<Node>,
    /// Known here even when the node has no providerID.
    pub instance: Option<InstanceId>,
    pub pods: Vec<Arc<Pod>>,
    pub requested: Resources,
    /// The shares of its processors and of its memory that are requested, added up.
    pub fullness: f64,
    /// By CSI driver.
    pub attach_limits: BTreeMap<String, Option<u32>>,
}

#[derive(Clone, Default)]
pub struct Shape {
    pub labels: Labels,
    pub taints: Vec<Taint>,
}

#[derive(Clone, Default)]
pub struct Sibling {
    pub node: Node,
    pub instance_type: String,
    /// The labels that it is known to have from its own template version.
    pub own_labels: Labels,
    pub daemons: Vec<Arc<Pod>>,
    pub attach_limits: BTreeMap<String, Option<u32>>,
}

pub enum Event {
    InService(InstanceId),
    Register(InstanceId),
    Ready(InstanceId),
    Answers(InstanceId),
    Standby(InstanceId),
    /// A terminated instance leaves its group's list.
    Unlist(InstanceId),
    /// The cloud controller removes the node of a terminated instance.
    RemoveNode(InstanceId),
    PodReady(PodId),
    /// It has run to its end.
    PodDone(PodId),
    PodGone(PodId),
    Detach {
        volume: Box<Volume>,
        node: NodeName,
        /// Without the kubelet's word that it is unmounted.
        forced: bool,
    },
    /// Auto Scaling tries failed launches again, and looks at the balance of zones.
    Review(GroupName),
    #[cfg(test)]
    Autoscale,
    #[cfg(test)]
    Mishap(crate::testing::trial::Mishap),
}

impl Event {
    /// Whether it is part of something that boots, starts or stops, as opposed to what recurs or lies ahead.
    fn is_transition(&self) -> bool {
        #[cfg(test)]
        if matches!(self, Self::Autoscale | Self::Mishap(_)) {
            return false;
        }
        !matches!(self, Self::Review(_) | Self::PodDone(_))
    }
}

impl World {
    pub fn new(now: Timestamp, facts: Facts, settings: Settings) -> Self {
        Self { now, settings, facts, rng: fastrand::Rng::with_seed(settings.seed), ..Self::default() }
    }

    /// A number that nothing else has been given.
    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn time_in(&self, delay: Duration) -> Timestamp {
        self.now.checked_add(delay).unwrap_or(Timestamp::MAX)
    }

    pub fn after(&mut self, delay: Duration, event: Event) {
        let key = (self.time_in(delay), self.serial());
        self.events.insert(key, event);
    }

    pub fn catch_up(&mut self, now: Timestamp) {
        while let Some(next) = self.events.first_entry().filter(|next| next.key().0 <= now) {
            self.now = next.key().0;
            let event = next.remove();
            self.play(event);
        }
        self.now = now;
    }

    pub fn settle(&mut self) {
        while let Some(key) = self.events.iter().find(|(_, event)| event.is_transition()).map(|(key, _)| *key) {
            if let Some(event) = self.events.remove(&key) {
                self.play(event);
            }
        }
        self.reset_lowest();
    }

    fn play(&mut self, event: Event) {
        #[cfg(test)]
        let spares_groups = matches!(event, Event::PodReady(_) | Event::PodDone(_) | Event::PodGone(_));
        match event {
            Event::InService(id) => self.enter_service(&id),
            Event::Register(id) => self.register(&id),
            Event::Ready(id) => self.finish_boot(&id),
            Event::Answers(id) => {
                self.servers.entry(id).and_modify(|server| server.answers = true);
            }
            Event::Standby(id) => self.advance(&id, Lifecycle::EnteringStandby, Lifecycle::Standby),
            Event::Unlist(id) => self.unlist(&id),
            Event::RemoveNode(id) => {
                if let Some(name) = self.node_of(&id) {
                    self.remove_node(&name);
                }
            }
            Event::PodReady(pod) => self.start_pod(&pod),
            Event::PodDone(pod) => self.complete_pod(&pod),
            Event::PodGone(pod) => self.finish_deletion(&pod),
            Event::Detach { volume, node, forced } => self.detach(volume, node, forced),
            Event::Review(group) => self.review(&group),
            #[cfg(test)]
            Event::Autoscale => self.autoscale(),
            #[cfg(test)]
            Event::Mishap(mishap) => self.suffer(mishap),
        }
        #[cfg(test)]
        if !spares_groups {
            self.remember_groups();
        }
    }

    pub fn instance(&self, id: &InstanceId) -> Option<&Instance> {
        self.live.groups.get(&self.servers.get(id)?.group)?.instances.iter().find(|instance| instance.id == *id)
    }

    pub fn instance_mut(&mut self, id: &InstanceId) -> Option<&mut Instance> {
        let group = self.live.groups.get_mut(&self.servers.get(id)?.group)?;
        group.instances.iter_mut().find(|instance| instance.id == *id)
    }

    pub fn node_of(&self, id: &InstanceId) -> Option<NodeName> {
        self.servers.get(id)?.node.clone()
    }

    pub fn kubelet_of(&self, id: &InstanceId) -> Option<&Kubelet> {
        self.kubelets.get(self.servers.get(id)?.node.as_ref()?)
    }

    /// How many Ready, uncordoned nodes the group has.
    pub fn serving(&self, group: &GroupName) -> Option<usize> {
        let groups: Vec<_> = match self.counted_with.get(group) {
            Some(names) => names.iter().filter_map(|name| self.live.groups.get(name)).collect(),
            None => vec![self.live.groups.get(group)?],
        };
        let kubelets = groups.iter().flat_map(|group| group.running()).filter_map(|it| self.kubelet_of(&it.id));
        Some(kubelets.filter(|kubelet| kubelet.node.ready && !kubelet.node.unschedulable).count())
    }

    /// To be called when an instance may have stopped serving.
    pub fn note_lowest(&mut self, id: Option<&InstanceId>) {
        let Some(group) = id.and_then(|id| self.servers.get(id)).map(|server| server.group.clone()) else { return };
        let Some(serving) = self.serving(&group) else { return };
        for group in self.counted_with.get(&group).cloned().unwrap_or_else(|| [group].into()) {
            let lowest = self.lowest.entry(group).or_insert(serving);
            *lowest = serving.min(*lowest);
        }
    }

    pub fn reset_lowest(&mut self) {
        let names = self.live.groups.keys().chain(self.counted_with.keys());
        self.lowest = names.filter_map(|name| Some((name.clone(), self.serving(name)?))).collect();
        #[cfg(test)]
        self.trial.forget_lowest();
    }
}
