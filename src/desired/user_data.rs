//! What a node runs at first boot to join the cluster, in a file for each operating system.
//!
//! Each includes the warm-pool gate, which keeps a warm instance from joining the cluster. The gate is there even
//! without a warm pool, so that no warm instance can ever launch from a version that lacks it.

mod al2;
mod al2023;
mod bottlerocket;
mod mime;
mod reserved_memory;
mod shell;
mod windows;

pub use self::bottlerocket::merge;
use super::cluster::Cluster;
use crate::config::file::{Family, Pool, spelling};
use crate::model::facts::Facts;

/// The same text for the same inputs.
pub fn render(cluster: &Cluster, pool: &Pool, facts: &Facts) -> String {
    match pool.image.family {
        Family::Al2023 => al2023::render(cluster, pool, facts),
        Family::Al2 => al2::render(cluster, pool, facts),
        Family::Bottlerocket => bottlerocket::render(cluster, pool),
        Family::Windows2019 | Family::Windows2022 | Family::Windows2025 => windows::render(cluster, pool),
        Family::Custom => pool.user_data.clone().unwrap_or_default(),
    }
}

/// The flags that register the pool's labels and taints, then the user's own.
fn kubelet_flags(pool: &Pool) -> Vec<String> {
    let labels: Vec<String> = pool.labels().iter().map(|(key, value)| format!("{key}={value}")).collect();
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
