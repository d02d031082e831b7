//! kube-scheduler. It shares nothing with the rollout's placement, so that each is a check on the other.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::world::{Kubelet, World};
use crate::model::cluster::{Node, Pod, PodId, PodPhase};
use crate::model::ids::NodeName;
use crate::model::labels::{Labels, Resources};
use crate::model::scheduling::{AffinityTerm, HostPort, Spread, Volume};

/// How the cluster is to be taken to differ from what it is.
#[derive(Clone, Copy, Default)]
pub struct Supposing<'a> {
    pub without_pod: Option<&'a PodId>,
    /// Nodes that are cordoned or not Ready are no longer domains of a spread.
    pub without_closed_nodes: bool,
}

/// What one pod asks of a node, with what follows from the other pods worked out once.
struct Demands<'w> {
    pod: &'w Pod,
    volumes: Vec<&'w Volume>,
    /// The domains, as a label's key and value, that an anti-affinity keeps it out of.
    barred: BTreeSet<(&'w str, &'w str)>,
    /// Labels that the node has to have, each with one of these values or, for `None`, with any.
    needed: Vec<(&'w str, Option<BTreeSet<&'w str>>)>,
}

fn amount(resources: &Resources, name: &str) -> i64 {
    resources.get(name).copied().unwrap_or(0)
}

fn clash(one: &HostPort, other: &HostPort) -> bool {
    (one.port, &one.protocol) == (other.port, &other.protocol)
        && (one.ip.is_none() || other.ip.is_none() || one.ip == other.ip)
}

fn selects(term: &AffinityTerm, pod: &Pod) -> bool {
    // Namespaces are not simulated, so each has only the label that the API server gives it.
    let labels = || Labels::from([("kubernetes.io/metadata.name".to_owned(), pod.id.namespace.clone())]);
    term.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
        && (term.namespaces.contains(&pod.id.namespace)
            || term.namespace_selector.as_ref().is_some_and(|selector| selector.matches(&labels())))
}

fn domain<'n>(node: &'n Node, key: &str) -> Option<&'n str> {
    node.labels.get(key).map(String::as_str)
}

impl Kubelet {
    /// Adds, replaces or removes the pod of this id.
    pub fn hold(&mut self, id: &PodId, pod: Option<&Arc<Pod>>) {
        let old = match (self.pods.iter().position(|it| it.id == *id), pod) {
            (Some(place), Some(pod)) => Some(std::mem::replace(&mut self.pods[place], Arc::clone(pod))),
            (Some(place), None) => Some(self.pods.remove(place)),
            (None, _) => {
                self.pods.extend(pod.cloned());
                None
            }
        };
        let counted = |pod: &&Arc<Pod>| pod.phase != PodPhase::Finished;
        let (pod, sign) = match (old.as_ref().filter(counted), pod.filter(counted)) {
            (Some(old), None) => (old, -1),
            (None, Some(new)) => (new, 1),
            _ => return,
        };
        for (name, amount) in &pod.requests {
            let total = self.requested.entry(name.clone()).or_default();
            *total = total.saturating_add(amount.saturating_mul(sign));
        }
        let share = |name| amount(&self.requested, name) as f64 / amount(&self.node.allocatable, name).max(1) as f64;
        self.fullness = share("cpu") + share("memory");
    }

    fn has_room_for(&self, pod: &Pod) -> bool {
        let free = |name| amount(&self.node.allocatable, name).saturating_sub(amount(&self.requested, name));
        let running = self.pods.iter().filter(|it| it.phase != PodPhase::Finished);
        let ports = running.flat_map(|it| &it.constraints.host_ports);
        pod.requests.iter().all(|(name, wanted)| *wanted == 0 || *wanted <= free(name))
            && pod.constraints.host_ports.iter().all(|wanted| !ports.clone().any(|taken| clash(wanted, taken)))
    }

    /// Lower is better: no soft taint against the pod, and then the least requested.
    fn rank(&self, pod: &Pod) -> (bool, f64, usize) {
        let avoided = self.node.taints.iter().any(|it| it.effect == "PreferNoSchedule" && !pod.tolerates(it));
        (avoided, self.fullness, self.pods.len())
    }
}

impl World {
    /// Binds each waiting pod that has a place.
    pub fn schedule(&mut self) {
        let mut again = !self.unscheduled.is_empty();
        while std::mem::take(&mut again) {
            let mut waiting = self.unscheduled.clone();
            waiting.sort_by_key(|pod| Reverse(pod.priority));
            let mut waits_on_others = false;
            for pod in waiting {
                if let Some(node) = self.place_for(&pod, Supposing::default()).cloned() {
                    self.bind(&pod.id, &node);
                    again |= waits_on_others;
                    continue;
                }
                waits_on_others |= pod.constraints.involves_other_pods();
                if pod.unschedulable.is_none() {
                    let reason =
                        format!("0/{} nodes are available: none both suits it and has room", self.kubelets.len());
                    self.edit_pod(&pod.id, |pod| pod.unschedulable = Some(reason));
                }
            }
        }
    }

    /// The best node for a pod like this one.
    pub fn place_for(&self, pod: &Pod, supposing: Supposing) -> Option<&NodeName> {
        let demands = self.demands(pod, supposing);
        let mut best = None;
        for kubelet in self.kubelets.values().filter(|kubelet| kubelet.node.ready) {
            let rank = kubelet.rank(pod);
            if best.is_none_or(|(least, _)| rank < least) && self.meets(kubelet, &demands) {
                best = Some((rank, &kubelet.node.name));
            }
        }
        best.map(|(_, node)| node)
    }

    fn meets(&self, kubelet: &Kubelet, Demands { pod, volumes, barred, needed }: &Demands) -> bool {
        let node = &*kubelet.node;
        let within = |(key, values): &(&str, Option<BTreeSet<&str>>)| {
            domain(node, key).is_some_and(|value| values.as_ref().is_none_or(|values| values.contains(value)))
        };
        (!node.unschedulable || pod.tolerates_cordon())
            && pod.may_run_on(node)
            && kubelet.has_room_for(pod)
            && volumes.iter().all(|volume| node.matches_any(&volume.node_terms))
            && (barred.is_empty() || !node.labels.iter().any(|(key, value)| barred.contains(&(key, value))))
            && needed.iter().all(within)
            && self.can_attach(kubelet, volumes)
    }

    fn can_attach(&self, kubelet: &Kubelet, volumes: &[&Volume]) -> bool {
        volumes.iter().filter_map(|volume| volume.driver.as_ref()).all(|driver| {
            let Some(Some(limit)) = kubelet.attach_limits.get(driver) else { return true };
            let used = kubelet.pods.iter().flat_map(|pod| self.volumes_of(pod)).chain(volumes.iter().copied());
            let names: BTreeSet<_> = used.filter(|it| it.driver.as_ref() == Some(driver)).map(|it| &it.name).collect();
            names.len() <= *limit as usize
        })
    }

    fn demands<'w>(&'w self, pod: &'w Pod, supposing: Supposing) -> Demands<'w> {
        let host = |other: &Pod| {
            let node = other.node.as_ref().filter(|_| supposing.without_pod != Some(&other.id))?;
            Some(&*self.kubelets.get(node)?.node)
        };
        let domains_of = |term: &'w AffinityTerm| {
            let only = term.namespaces.first().filter(|_| term.namespaces.len() == 1);
            let only = only.filter(|_| term.namespace_selector.is_none()).map(String::as_str);
            let selected = self.pods_in(only).filter(|other| selects(term, other));
            selected.filter_map(|other| domain(host(other)?, &term.topology_key)).collect::<BTreeSet<_>>()
        };
        let mut barred = BTreeSet::new();
        for term in &pod.constraints.anti_affinity {
            barred.extend(domains_of(term).into_iter().map(|value| (term.topology_key.as_str(), value)));
        }
        for other in self.repelling.values() {
            let terms = other.constraints.anti_affinity.iter().filter(|term| selects(term, pod));
            barred.extend(terms.filter_map(|it| Some((&*it.topology_key, domain(host(other)?, &it.topology_key)?))));
        }
        let near = pod.constraints.affinity.iter().map(|term| {
            // The first of some pods that want to be together may go anywhere.
            let domains = Some(domains_of(term)).filter(|domains| !domains.is_empty() || !selects(term, pod));
            (term.topology_key.as_str(), domains)
        });
        let spread = pod.constraints.spread.iter();
        let spread = spread.map(|it| (it.topology_key.as_str(), Some(self.open_domains(pod, it, supposing))));
        let volumes = if pod.claims.is_empty() { Vec::new() } else { self.lasting_volumes_of(pod) };
        Demands { pod, volumes, barred, needed: near.chain(spread).collect() }
    }

    /// The domains that the pod may join without passing the skew. A cordoned node is a domain like any other.
    fn open_domains(&self, pod: &Pod, spread: &Spread, supposing: Supposing) -> BTreeSet<&str> {
        let selected = |it: &Pod| spread.selector.as_ref().is_some_and(|selector| selector.matches(&it.labels));
        let counts_for = |other: &&Arc<Pod>| {
            other.id.namespace == pod.id.namespace
                && other.deleted_at.is_none()
                && other.phase != PodPhase::Finished
                && supposing.without_pod != Some(&other.id)
                && selected(other)
        };
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for Kubelet { node, pods, .. } in self.kubelets.values() {
            let eligible = (!supposing.without_closed_nodes || (node.ready && !node.unschedulable))
                && (!spread.honors_affinity || node.matches_any(&pod.node_terms))
                && (!spread.honors_taints || pod.tolerates_taints_of(node));
            if let Some(value) = domain(node, &spread.topology_key).filter(|_| eligible) {
                *counts.entry(value).or_default() += pods.iter().filter(counts_for).count();
            }
        }
        let fewest = counts.values().min().filter(|_| counts.len() >= spread.min_domains as usize);
        let most = fewest.copied().unwrap_or(0) + spread.max_skew as usize;
        let own = usize::from(selected(pod));
        counts.into_iter().filter(|(_, count)| count + own <= most).map(|(value, _)| value).collect()
    }
}
