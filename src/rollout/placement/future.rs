//! Models of nodes that do not exist yet.
//!
//! The models are optimistic. A strict model would block a rollout for good, while an optimistic one only wastes a
//! surge: no pod is evicted before the real node has been checked.

use super::volumes::is_name_of;
use crate::model::cluster::Node;
use crate::model::labels::{Resources, Taint, is_startup_key};
use crate::model::marks::PREFIX;
use crate::model::scheduling::{HOSTNAME, INSTANCE_TYPE, NodeShape, ZONE};

const EXCLUDE_FROM_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// AWS's zone ID, which cannot be derived from the zone's name.
const ZONE_ID: &str = "topology.k8s.aws/zone-id";

/// Key prefixes of the taints that describe a node's temporary state rather than its purpose.
const PASSING_TAINTS: [&str; 7] = [
    PREFIX,
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "aws-node-termination-handler/",
];

/// The kubelet's default `maxPods`, in thousandths.
const DEFAULT_PODS: i64 = 110_000;

/// A model of a node that the group would launch in `zone`: a copy of the real node `like`, without temporary taints
/// and labels, and with `shape` applied.
pub fn future_node(like: &Node, shape: Option<&NodeShape>, zone: &str, name: &str) -> Node {
    let mut node = Node {
        name: name.into(),
        ready: true,
        labels: like.labels.clone(),
        taints: shape.map_or(&like.taints, |shape| &shape.taints).iter().filter(|it| lasts(it)).cloned().collect(),
        allocatable: like.allocatable.clone(),
        os_image: like.os_image.clone(),
        kubelet_version: like.kubelet_version.clone(),
        ..Node::default()
    };
    let moved = like.labels.get(ZONE).is_none_or(|old| old != zone);
    node.labels
        .retain(|key, value| key != EXCLUDE_FROM_BALANCERS && !(moved && key == ZONE_ID) && !is_name_of(like, value));
    for (key, value) in &mut node.labels {
        if key.ends_with("/zone") && like.labels.get(ZONE).is_none_or(|old| old == value) {
            zone.clone_into(value);
        }
    }
    node.labels.extend([(ZONE, zone), (HOSTNAME, name)].map(|(key, value)| (key.to_owned(), value.to_owned())));
    if let Some(shape) = shape {
        node.labels.extend(shape.labels.clone());
        resize(&mut node.allocatable, shape, like.labels.get(INSTANCE_TYPE) == Some(&shape.instance_type));
    }
    node
}

/// A copy of `model` with a unique name and host name label.
pub fn numbered(model: &Node, number: usize) -> Node {
    let name = format!("{}#{number}", model.name);
    let mut node = Node { name: name.as_str().into(), ..model.clone() };
    node.labels.insert(HOSTNAME.to_owned(), name);
    node
}

fn lasts(taint: &Taint) -> bool {
    !PASSING_TAINTS.iter().any(|start| taint.key.starts_with(start)) && !is_startup_key(&taint.key)
}

/// Applies `shape`'s capacity. System reservations on another instance type are unknown, and taken to be zero.
fn resize(allocatable: &mut Resources, shape: &NodeShape, same_type: bool) {
    for (name, capacity) in &shape.capacity {
        let had = allocatable.get(name).copied().unwrap_or(0);
        let amount = match name.as_str() {
            "cpu" | "memory" if same_type => had,
            "cpu" | "memory" => *capacity,
            _ if *capacity == 0 && !same_type => 0,
            // A device plugin may offer one device several times over.
            _ => had.max(*capacity),
        };
        allocatable.insert(name.clone(), amount);
    }
    if let Some(pods) = allocatable.get_mut("pods").filter(|_| !same_type && shape.capacity.contains_key("cpu")) {
        *pods = DEFAULT_PODS.max(*pods);
    }
}
