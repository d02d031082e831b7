//! The workloads that select on labels which only a replaced group's nodes have.

use std::collections::{BTreeMap, BTreeSet};

use super::forecast::subject;
use super::placement::future_node;
use super::turn::Turn;
use super::{Memory, Need, Snapshot};
use crate::model::cluster::{NODE_NAME, Node, Pod};
use crate::model::desired::DesiredPool;
use crate::model::job::Job;
use crate::model::labels::Selector;
use crate::model::live::Group;
use crate::model::scheduling::{HOSTNAME, INSTANCE_TYPE, ZONE};

/// The labels of these domains come from Kubernetes, the cloud and its drivers, so any node is taken to get them.
const COMMON_DOMAINS: [&str; 4] = ["kubernetes.io", "k8s.io", "k8s.aws", "csi.aws.com"];

/// The pool that takes the pods, and what else the file says of the cluster's future.
pub struct Succession<'a> {
    pub pool: &'a DesiredPool,
    pub group: Option<&'a Group>,
    pub pools: &'a [DesiredPool],
    /// Every group that a pool replaces.
    pub leaving: Vec<&'a Group>,
}

/// One warning for each such workload on the nodes of `job`'s group.
pub fn warnings(job: &Job, snapshot: &Snapshot, succession: &Succession<'_>) -> Result<Vec<String>, Need> {
    let turn = Turn::new(job, snapshot, Memory::default())?;
    let nodes_of = |group: &Group| {
        Vec::from_iter(group.running().filter_map(|instance| turn.index.node(&instance.id, &snapshot.machines)))
    };
    let leaving: BTreeSet<_> = succession.leaving.iter().flat_map(|it| nodes_of(it)).map(|node| &node.name).collect();
    let staying: Vec<&Node> =
        turn.cluster.nodes.iter().map(AsRef::as_ref).filter(|it| !leaving.contains(&it.name)).collect();
    let sample = succession.group.and_then(|group| nodes_of(group).pop());
    let daemons = turn.cluster.daemon_sets()?;
    turn.need_pods_of(&turn.members)?;

    let (pool, mut found) = (&succession.pool.names.pool, BTreeMap::new());
    for (member, old) in turn.members.iter().filter_map(|member| Some((member, member.node?))) {
        let new = models(succession.pool, sample, old);
        for daemon in daemons.into_iter().flatten() {
            if let Some(labels) = missed(daemon, old, &new) {
                found.entry(subject(daemon)).or_insert_with(|| format!("{labels}, so it will not run on pool {pool}"));
            }
        }
        for pod in turn.movable(member)? {
            let Some(labels) = missed(pod, old, &new) else { continue };
            let takes_it = |node: &Node| pod.may_run_on(node);
            let is_promised = || succession.pools.iter().any(|other| models(other, None, old).iter().any(takes_it));
            if !staying.iter().copied().any(takes_it) && !is_promised() {
                found.entry(subject(pod)).or_insert_with(|| {
                    format!("{labels}, which only the old nodes have, so pod {} cannot move to pool {pool}", pod.id)
                });
            }
        }
    }
    let advice = "change the selector, or add the label to the pool's nodeLabels";
    Ok(found.into_iter().map(|(subject, what)| format!("{subject} selects {what}; {advice}")).collect())
}

/// A node of each of the pool's types in `old`'s zone, with the labels of its `sample` node if it has one yet.
fn models(pool: &DesiredPool, sample: Option<&Node>, old: &Node) -> Vec<Node> {
    let is_common = |key: &str| {
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        !domain.starts_with("node-role.") && COMMON_DOMAINS.iter().any(|common| domain.ends_with(common))
    };
    let mut like = sample.cloned().unwrap_or_default();
    let zone = old.labels.get(ZONE).map_or("", String::as_str);
    let inherited = old.labels.iter().filter(|(key, _)| is_common(key) && (sample.is_none() || key.contains("/zone")));
    like.labels.extend(inherited.map(|(key, value)| (key.clone(), value.clone())));
    let model = future_node(&like, Some(&pool.shape), zone, "new-node");
    let of_type = |name: &String| {
        let mut node = model.clone();
        node.labels.insert(INSTANCE_TYPE.to_owned(), name.clone());
        node
    };
    pool.instance_types().iter().map(of_type).chain([model.clone()]).collect()
}

/// The labels by which `pod` selects `old` and none of `new`. A pod that names its node is reported elsewhere.
fn missed(pod: &Pod, old: &Node, new: &[Node]) -> Option<String> {
    if new.iter().any(|node| node.matches_any(&pod.node_terms)) {
        return None;
    }
    let term = pod.node_terms.iter().find(|term| old.matches_any(std::slice::from_ref(term)))?;
    let unmet =
        term.0.iter().filter(|test| !new.iter().any(|node| node.matches_any(&[Selector(vec![(*test).clone()])])));
    let keys = unmet.map(|(key, _)| key).filter(|key| ![HOSTNAME, NODE_NAME].contains(&key.as_str()));
    let labels: Vec<String> = keys.filter_map(|key| Some(format!("{key}={}", old.labels.get(key)?))).collect();
    (!labels.is_empty()).then(|| labels.join(", "))
}
