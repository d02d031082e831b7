//! What EKS does for a managed node group's nodes, which a pool has to do by itself or do without.

use serde_json::{Value, json};

use super::Found;
use crate::config::rules::takes;
use crate::import::draft::Draft;
use crate::model::labels::Taint;
use crate::model::node_group::NodeGroup;

/// EKS completes these. On another group, each would hold every instance until it timed out.
pub const HOOKS: [&str; 2] = ["Launch-LC-Hook", "Terminate-LC-Hook"];

/// Call it once the pool has the labels and taints of its user data.
pub fn convert(found: &Found, pool: &mut Draft) {
    let Some(node_group) = &found.node_group else { return };
    if pool.get("capacityRebalance") == Some(&json!(true)) {
        pool.note("the group's CapacityRebalance is left off, since nothing would drain the nodes that it terminates");
    }
    pool.unset("capacityRebalance");
    let mixed = found.group.spec.mixed_instances.as_ref();
    if mixed.is_some_and(|it| it.on_demand_percentage_above_base_capacity < 100) {
        pool.note("EKS drained spot nodes before an interruption; run aws-node-termination-handler for that");
    }
    if pool.get("image.family") == Some(&json!("Custom")) {
        ask_for_registration(node_group, pool);
    } else {
        register(node_group, pool);
    }
}

fn register(node_group: &NodeGroup, pool: &mut Draft) {
    let mut labels = pool.get("nodeLabels").and_then(Value::as_object).cloned().unwrap_or_default();
    for (key, value) in &node_group.labels {
        if takes::label(key, value) {
            labels.insert(key.clone(), json!(value));
        } else {
            pool.check(format!("EKS gave nodes the label {key}, which a kubelet may not set; no pod may select on it"));
        }
    }
    pool.set("nodeLabels", labels);

    let mut taints = pool.get("taints").and_then(Value::as_array).cloned().unwrap_or_default();
    for Taint { key, value, effect } in &node_group.taints {
        taints.retain(|taint| taint["key"] != *key || taint["effect"] != *effect);
        taints.push(
            super::keys(json!({"key": key, "value": Some(value).filter(|it| !it.is_empty()), "effect": effect}), &[])
                .into(),
        );
    }
    pool.set("taints", taints);
}

/// poolwright does not edit a `Custom` pool's user data.
fn ask_for_registration(node_group: &NodeGroup, pool: &mut Draft) {
    let text = pool.get("userData").and_then(Value::as_str).unwrap_or_default();
    let labels = node_group.labels.iter().map(|(key, value)| format!("{key}={value}"));
    let taints = node_group.taints.iter().map(|it| format!("{}={}:{}", it.key, it.value, it.effect));
    let missing: Vec<String> = labels.chain(taints).filter(|it| !text.contains(it)).collect();
    if !missing.is_empty() {
        let what = format!("have it register {}, which EKS put on nodes after they joined", missing.join(", "));
        pool.ask("userData", &what);
    }
}
