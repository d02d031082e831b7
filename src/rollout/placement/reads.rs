//! What has to be read to place a pod.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Layout;
use super::node_info::Origin;
use crate::model::cluster::Pod;
use crate::model::scheduling::{AffinityTerm, HOSTNAME, Spread};
use crate::model::workload::PodQuery;
use crate::rollout::inventory::Need;

/// The server cannot select pods by their anti-affinity, so finding those that repel a pod means reading them all.
/// With more nodes than this, only the pod's own namespace is read.
const WHOLE_CLUSTER_NODES: usize = 250;

impl<'a> Layout<'a> {
    /// Requests what placing `pod` needs, and batches the same reads for the other pods that have to move.
    pub(super) fn need_for(&self, pod: &'a Pod) -> Result<(), Need> {
        let inventory = self.inventory;
        let all = || {
            let read = self.emptied.iter().filter_map(|name| inventory.pods.get(&PodQuery::OnNode(name.clone())));
            let others = read.flatten().map(AsRef::as_ref);
            others.filter(|other: &&Pod| !other.is_daemon() && !other.mirror).chain([pod])
        };
        if inventory.need_claims([pod]).is_err() {
            inventory.need_claims(all())?;
        }
        let missing = |pod| self.queries(pod).into_iter().filter(|query| !inventory.pods.contains_key(query));
        match missing(pod).next() {
            Some(_) => Err(Need::Pods(all().flat_map(missing).collect())),
            None => Ok(()),
        }
    }

    fn queries(&self, pod: &Pod) -> BTreeSet<PodQuery> {
        let constraints = &pod.constraints;
        // Affinity needs a pod that matches every term, so the first term's query is enough. Anti-affinity by host name
        // needs no query, as the node's pods are read anyway.
        let wide = constraints.anti_affinity.iter().filter(|term| term.topology_key != HOSTNAME);
        let terms = constraints.affinity.first().into_iter().chain(wide).flat_map(of_term);
        let spreads = constraints.spread.iter().filter_map(|spread| of_spread(pod, spread));
        terms.chain(spreads).chain([self.repellers_of(pod)]).collect()
    }

    pub(super) fn repellers_of(&self, pod: &Pod) -> PodQuery {
        let large = self.inventory.nodes.len() > WHOLE_CLUSTER_NODES;
        PodQuery::WithWideAntiAffinity { namespace: large.then(|| pod.id.namespace.clone()) }
    }

    /// Puts the DaemonSets' pods on those of `node_infos` that do not exist yet.
    pub(super) fn furnish(&mut self, node_infos: Range<usize>, pod: &Pod) -> Result<(), Need> {
        for index in node_infos {
            let node_info = &self.node_infos[index];
            if node_info.origin == Origin::Existing || node_info.is_known() {
                continue;
            }
            let daemons: Vec<&Pod> = match self.inventory.daemon_sets()? {
                Some(daemons) => daemons.iter().filter(|daemon| daemon.may_run_on(&node_info.node)).collect(),
                None => self.daemons_beside(pod)?,
            };
            let node_info = &mut self.node_infos[index];
            node_info.fill(daemons);
            let repellers = node_info.pod_infos().iter().filter(|pod_info| pod_info.repels_widely());
            self.repellers.extend(repellers.map(|pod_info| (pod_info.clone(), index)));
        }
        Ok(())
    }

    /// The DaemonSet pods on `pod`'s node: the best guess when RBAC forbids listing DaemonSets.
    fn daemons_beside(&self, pod: &Pod) -> Result<Vec<&'a Pod>, Need> {
        let Some(node) = pod.node.as_ref().or(self.emptied.first()) else { return Ok(Vec::new()) };
        let pods = self.inventory.pods(PodQuery::OnNode(node.clone()))?;
        Ok(pods.iter().map(AsRef::as_ref).filter(|pod| pod.is_daemon()).collect())
    }
}

/// Queries that find at least the pods that `term` selects.
pub fn of_term(term: &AffinityTerm) -> Vec<PodQuery> {
    let Some(selector) = &term.selector else { return Vec::new() };
    let query = |namespace| PodQuery::Matching { namespace, selector: selector.clone() };
    match term.namespace_selector {
        Some(_) => vec![query(None)],
        None => term.namespaces.iter().cloned().map(Some).map(query).collect(),
    }
}

/// The query for the pods that `spread` counts. As in the scheduler, a missing or empty selector counts none.
pub fn of_spread(pod: &Pod, spread: &Spread) -> Option<PodQuery> {
    let selector = spread.selector.clone().filter(|selector| !selector.0.is_empty())?;
    Some(PodQuery::Matching { namespace: Some(pod.id.namespace.clone()), selector })
}
