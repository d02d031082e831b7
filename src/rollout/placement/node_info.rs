//! A node that may take pods, and what is on it.

use std::borrow::Cow;

use super::Move;
use crate::model::cluster::{Node, Pod, PodId, PodPhase};
use crate::model::labels::{Labels, Resources};
use crate::model::scheduling::{HOSTNAME, HostPort};
use crate::model::workload::TEMPLATE_HASH;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Existing,
    /// A future node that will exist before any pod moves.
    Coming,
    /// A node that a pool could add, in this zone or another.
    Possible,
}

pub struct NodeInfo<'a> {
    pub node: Cow<'a, Node>,
    pub origin: Origin,
    /// The node's own pods, then the stand-ins placed on it.
    pod_infos: Vec<PodInfo<'a>>,
    /// How many of `pod_infos` are the node's own. `None` until its pods have been read.
    own: Option<usize>,
    used: Resources,
}

/// A pod, with the labels that it will have when the scheduler looks.
#[derive(Clone)]
pub struct PodInfo<'a> {
    pub pod: &'a Pod,
    pub labels: Cow<'a, Labels>,
}

impl<'a> PodInfo<'a> {
    pub fn as_it_is(pod: &'a Pod) -> Self {
        Self { pod, labels: Cow::Borrowed(&pod.labels) }
    }

    pub fn standing_in_for(pod: &'a Pod) -> Self {
        let mut pod_info = Self::as_it_is(pod);
        if let Some(surged) = &pod.surged {
            pod_info.labels.to_mut().insert(TEMPLATE_HASH.to_owned(), surged.hash.clone());
        }
        pod_info
    }

    /// What is left of `pod` on its node while its stand-in is placed.
    pub fn left_by(pod: &'a Pod, how: Move) -> Option<Self> {
        let mut pod_info = Self::as_it_is(pod);
        match how {
            Move::Evict => return None,
            Move::Surge => pod_info.labels.to_mut().remove(TEMPLATE_HASH),
        };
        Some(pod_info)
    }

    pub fn repels_widely(&self) -> bool {
        self.pod.constraints.anti_affinity.iter().any(|term| term.topology_key != HOSTNAME)
    }
}

impl<'a> NodeInfo<'a> {
    pub fn new(node: Cow<'a, Node>, origin: Origin) -> Self {
        Self { node, origin, pod_infos: Vec::new(), own: None, used: Resources::new() }
    }

    pub fn is_known(&self) -> bool {
        self.own.is_some()
    }

    pub fn fill(&mut self, pods: impl IntoIterator<Item = &'a Pod>) {
        for pod in pods.into_iter().filter(|pod| pod.phase != PodPhase::Finished) {
            self.hold(PodInfo::as_it_is(pod));
        }
        self.own = Some(self.pod_infos.len());
    }

    pub fn pod_infos(&self) -> &[PodInfo<'a>] {
        &self.pod_infos
    }

    pub fn own_pods(&self) -> &[PodInfo<'a>] {
        &self.pod_infos[..self.own.unwrap_or(0)]
    }

    pub fn stand_ins(&self) -> &[PodInfo<'a>] {
        &self.pod_infos[self.own.unwrap_or(0)..]
    }

    pub fn holds_any(&self) -> bool {
        !self.stand_ins().is_empty()
    }

    pub fn hold(&mut self, pod_info: PodInfo<'a>) {
        self.charge(pod_info.pod, i64::saturating_add);
        self.pod_infos.push(pod_info);
    }

    pub fn release(&mut self, pod: &PodId) {
        if let Some(place) = self.stand_ins().iter().position(|pod_info| pod_info.pod.id == *pod) {
            let pod_info = self.pod_infos.remove(self.own_pods().len() + place);
            self.charge(pod_info.pod, i64::saturating_sub);
        }
    }

    fn charge(&mut self, pod: &Pod, change: fn(i64, i64) -> i64) {
        for (name, amount) in &pod.requests {
            let used = self.used.entry(name.clone()).or_default();
            *used = change(*used, *amount);
        }
    }

    /// Whether `pod`'s requests fit. The node counts as empty until its pods have been read.
    pub fn has_room_for(&self, pod: &Pod) -> bool {
        let of = |resources: &Resources, name| resources.get(name).copied().unwrap_or(0);
        (pod.requests.iter().filter(|(_, amount)| **amount > 0))
            .all(|(name, amount)| *amount <= of(&self.node.allocatable, name).saturating_sub(of(&self.used, name)))
    }

    pub fn taken_port(&self, pod: &Pod) -> Option<i32> {
        let clash = |one: &HostPort, other: &HostPort| {
            (one.port, &one.protocol) == (other.port, &other.protocol)
                && (one.ip.is_none() || other.ip.is_none() || one.ip == other.ip)
        };
        let taken = || self.pod_infos.iter().flat_map(|pod_info| &pod_info.pod.constraints.host_ports);
        pod.constraints.host_ports.iter().find(|port| taken().any(|other| clash(port, other))).map(|port| port.port)
    }
}

/// Whether `pod` tolerates `node`'s taints. A cordon counts at once, though its taint appears a moment later.
pub fn tolerates(pod: &Pod, node: &Node, cordoned: bool) -> bool {
    pod.tolerates_taints_of(node) && (!cordoned || pod.tolerates_cordon())
}
