//! Bottlerocket: settings in TOML. The warm-pool gate is built in, and only has to be switched on.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Cluster;
use crate::config::file::{Pool, spelling};

pub fn render(cluster: &Cluster, pool: &Pool) -> String {
    let mut taints: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for taint in &pool.taints {
        taints.entry(&taint.key).or_default().push(format!("{}:{}", taint.value, spelling(taint.effect)));
    }
    taints.values_mut().for_each(|values| values.sort());
    let kubernetes = [
        ("cluster-name", json!(cluster.name)),
        ("api-server", json!(cluster.endpoint)),
        ("cluster-certificate", json!(cluster.certificate_authority)),
        ("cluster-dns-ip", json!(cluster.dns_address())),
        ("node-labels", json!(pool.labels())),
        ("node-taints", json!(taints)),
    ];
    let kubernetes: Value = kubernetes.into_iter().filter(|(_, it)| !it.is_null() && *it != json!({})).collect();
    let mut settings = json!({"autoscaling": {"should-wait": true}, "kubernetes": kubernetes});
    merge(&mut settings, json!(pool.bottlerocket.settings));
    settings.sort_all_objects();
    // The file's rules refuse whatever TOML cannot hold.
    toml::to_string(&json!({"settings": settings})).unwrap_or_default()
}

/// Maps are merged key by key, and any other value is replaced.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}
