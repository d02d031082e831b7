//! What a node runs at first boot to join the cluster, in a file for each operating system.

mod al2023;
mod mime;

use super::cluster::Cluster;
use crate::config::file::{Pool, spelling};

/// The same text for the same inputs.
pub fn render(cluster: &Cluster, pool: &Pool) -> String {
    al2023::render(cluster, pool)
}

/// The flags that register the pool's labels and taints, then the user's own.
fn kubelet_flags(pool: &Pool) -> Vec<String> {
    let labels: Vec<String> = pool.node_labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let mut taints: Vec<String> =
        pool.taints.iter().map(|taint| format!("{}={}:{}", taint.key, taint.value, spelling(taint.effect))).collect();
    taints.sort();
    [("--node-labels", labels), ("--register-with-taints", taints)]
        .into_iter()
        .filter(|(_, items)| !items.is_empty())
        .map(|(flag, items)| format!("{flag}={}", items.join(",")))
        .chain(pool.kubelet.flags.iter().cloned())
        .collect()
}
