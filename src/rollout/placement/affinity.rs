//! Required pod affinity and anti-affinity: the pod's own, and that of the pods already there.

use std::collections::{BTreeMap, BTreeSet};

use super::node_info::{NodeInfo, Origin, PodInfo};
use super::{Attempt, Layout, reads};
use crate::model::cluster::{Node, Pod};
use crate::model::labels::{Labels, Selector};
use crate::model::scheduling::{AffinityTerm, HOSTNAME};
use crate::model::workload::PodQuery;
use crate::rollout::inventory::Need;

/// The one label of a namespace that is known without reading it.
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Selected {
    No,
    /// It depends on the labels of the pod's namespace.
    Perhaps,
    Yes,
}

/// The values of node labels, by topology key.
#[derive(Default)]
struct Domains<'a>(BTreeMap<&'a str, BTreeSet<String>>);

/// The domains that affinity allows a pod and anti-affinity forbids. [`clash_on`] checks anti-affinity by host name.
pub struct Neighbours<'a> {
    affinity: &'a [AffinityTerm],
    /// Where the pods are that match every affinity term.
    partners: Domains<'a>,
    /// Where there may be such pods when the scheduler looks.
    possible_partners: Domains<'a>,
    /// The pod matches its own affinity terms, so it can be scheduled when no other pod matches them.
    may_be_first: bool,
    closed: Domains<'a>,
}

/// A pod on a node.
struct PlacedPod<'a, 'n> {
    pod_info: PodInfo<'a>,
    node: &'n Node,
    /// The pod is sure to be on the node when the stand-in is scheduled.
    certain: bool,
}

impl<'a> Neighbours<'a> {
    pub fn of(layout: &Layout<'a>, attempt: Attempt<'a>) -> Result<Self, Need> {
        let stand_in = PodInfo::standing_in_for(attempt.pod);
        let constraints = &attempt.pod.constraints;
        let affinity = constraints.affinity.as_slice();
        let mut neighbours = Self {
            affinity,
            partners: Domains::default(),
            possible_partners: Domains::default(),
            may_be_first: selected_by_all(affinity, &stand_in) == Selected::Yes,
            closed: Domains::default(),
        };
        if let Some(first) = affinity.first() {
            for seen in placed_pods(layout, attempt, reads::of_term(first))?.into_iter().chain(planned(layout, first)) {
                let domains = match selected_by_all(affinity, &seen.pod_info) {
                    Selected::No => continue,
                    Selected::Yes if seen.certain => &mut neighbours.partners,
                    Selected::Yes | Selected::Perhaps => &mut neighbours.possible_partners,
                };
                affinity.iter().for_each(|term| domains.add(term, seen.node));
            }
        }
        for term in constraints.anti_affinity.iter().filter(|term| term.topology_key != HOSTNAME) {
            let seen = placed_pods(layout, attempt, reads::of_term(term))?.into_iter().chain(planned(layout, term));
            for seen in seen.filter(|seen| selected(term, &seen.pod_info) != Selected::No) {
                neighbours.closed.add(term, seen.node);
            }
        }
        let read = layout.inventory.pods(layout.repellers_of(attempt.pod))?.iter().map(AsRef::as_ref);
        let read = read
            .filter(|pod: &&Pod| pod.constraints.anti_affinity.iter().any(|it| selected(it, &stand_in) != Selected::No))
            .filter_map(|pod| Some((pod, placed(layout, attempt, pod)?.node)));
        let planned = layout
            .repellers
            .iter()
            .map(|(pod_info, node_info)| (pod_info.pod, layout.node_infos[*node_info].node.as_ref()));
        for (pod, node) in read.chain(planned) {
            for term in pod.constraints.anti_affinity.iter().filter(|it| selected(it, &stand_in) != Selected::No) {
                neighbours.closed.add(term, node);
            }
        }
        Ok(neighbours)
    }

    pub fn attract_to(&self, node_info: &NodeInfo<'_>) -> bool {
        let node = node_info.node.as_ref();
        if !self.affinity.iter().all(|term| node.labels.contains_key(&term.topology_key)) {
            return false;
        }
        let is_partner = |pod_info| selected_by_all(self.affinity, pod_info) == Selected::Yes;
        self.affinity.iter().all(|term| self.partners.has(&term.topology_key, node))
            || (node_info.origin == Origin::Possible && node_info.pod_infos().iter().any(is_partner))
            || (self.may_be_first && self.partners.0.is_empty() && self.possible_partners.are_all_around(node))
    }

    pub fn repel_from(&self, node: &Node) -> bool {
        self.closed.0.keys().any(|key| self.closed.has(key, node))
    }

    pub fn repel_any(&self) -> bool {
        !self.closed.0.is_empty()
    }
}

/// Whether `stand_in` and a pod on `node_info` may not share a node, by the terms of either.
pub fn clash_on(node_info: &NodeInfo<'_>, stand_in: &PodInfo<'_>) -> bool {
    let repels = |one: &PodInfo<'_>, other: &PodInfo<'_>| {
        (one.pod.constraints.anti_affinity.iter())
            .any(|term| selected(term, other) != Selected::No && node_info.node.labels.contains_key(&term.topology_key))
    };
    node_info.pod_infos().iter().any(|pod_info| repels(stand_in, pod_info) || repels(pod_info, stand_in))
}

impl<'a> Domains<'a> {
    fn add(&mut self, term: &'a AffinityTerm, node: &Node) {
        if let Some(value) = node.labels.get(&term.topology_key).filter(|_| !self.has(&term.topology_key, node)) {
            self.0.entry(&term.topology_key).or_default().insert(value.clone());
        }
    }

    fn has(&self, key: &str, node: &Node) -> bool {
        self.0.get(key).zip(node.labels.get(key)).is_some_and(|(values, value)| values.contains(value))
    }

    fn are_all_around(&self, node: &Node) -> bool {
        self.0.iter().all(|(key, values)| values.len() == 1 && self.has(key, node))
    }
}

/// The pods that `queries` have found, without those that have left by the time of `attempt`.
fn placed_pods<'a>(
    layout: &Layout<'a>,
    attempt: Attempt<'a>,
    queries: Vec<PodQuery>,
) -> Result<Vec<PlacedPod<'a, 'a>>, Need> {
    let mut found = Vec::new();
    for query in queries {
        found.extend(layout.inventory.pods(query)?.iter().filter_map(|pod| placed(layout, attempt, pod)));
    }
    Ok(found)
}

fn placed<'a>(layout: &Layout<'a>, attempt: Attempt<'a>, pod: &'a Pod) -> Option<PlacedPod<'a, 'a>> {
    let node = layout.inventory.node(pod.node.as_ref()?)?;
    let terminating = pod.deleted_at.is_some();
    let how = if pod.id == attempt.pod.id { Some(attempt.how) } else { layout.moved.get(&pod.id).copied() };
    let goes_with_node = (terminating || attempt.without_emptied) && layout.emptied.contains(&node.name);
    let staying = how.map_or_else(|| Some(PodInfo::as_it_is(pod)), |how| PodInfo::left_by(pod, how));
    match staying.filter(|_| !goes_with_node) {
        Some(pod_info) => Some(PlacedPod { pod_info, node, certain: !terminating }),
        None => lingers(pod, attempt.pod).then(|| PlacedPod { pod_info: PodInfo::as_it_is(pod), node, certain: false }),
    }
}

/// Whether a pod that is on its way out can keep the stand-in for `moving` Pending even after it has gone.
///
/// The scheduler counts a terminating pod. When that is deleted, Kubernetes 1.34 tries a Pending pod again only if
/// the deleted one matched all its anti-affinity terms. Any other waits for up to five minutes.
fn lingers(leaving: &Pod, moving: &Pod) -> bool {
    // A StatefulSet makes the next pod only once the old one has gone.
    let in_turn = leaving.id == moving.id && moving.controller.as_ref().is_some_and(|it| it.kind == "StatefulSet");
    !in_turn && selected_by_all(&moving.constraints.anti_affinity, &PodInfo::as_it_is(leaving)) != Selected::Yes
}

/// The pods that `term` may select and that no read shows: stand-ins, and the DaemonSets' pods of coming nodes.
fn planned<'a, 'n>(layout: &'n Layout<'a>, term: &'n AffinityTerm) -> impl Iterator<Item = PlacedPod<'a, 'n>> {
    layout.node_infos.iter().flat_map(move |node_info| {
        let pod_infos = if node_info.origin == Origin::Coming { node_info.pod_infos() } else { node_info.stand_ins() };
        pod_infos.iter().filter(move |pod_info| selected(term, pod_info) != Selected::No).map(|pod_info| PlacedPod {
            pod_info: pod_info.clone(),
            node: node_info.node.as_ref(),
            certain: node_info.origin != Origin::Possible,
        })
    })
}

fn selected_by_all(terms: &[AffinityTerm], pod_info: &PodInfo<'_>) -> Selected {
    terms.iter().map(|term| selected(term, pod_info)).min().unwrap_or(Selected::No)
}

fn selected(term: &AffinityTerm, pod_info: &PodInfo<'_>) -> Selected {
    let namespace = &pod_info.pod.id.namespace;
    if !term.selector.as_ref().is_some_and(|selector| selector.matches(&pod_info.labels)) {
        return Selected::No;
    }
    if term.namespaces.contains(namespace) {
        return Selected::Yes;
    }
    let Some(Selector(tests)) = &term.namespace_selector else { return Selected::No };
    let (by_name, others): (Vec<_>, Vec<_>) = tests.iter().cloned().partition(|(key, _)| key == NAMESPACE_NAME);
    match Selector(by_name).matches(&Labels::from([(NAMESPACE_NAME.to_owned(), namespace.clone())])) {
        false => Selected::No,
        true if others.is_empty() => Selected::Yes,
        true => Selected::Perhaps,
    }
}
