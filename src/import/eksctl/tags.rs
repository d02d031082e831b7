//! A group's tags: the user's own, and those that tell cluster-autoscaler about its nodes.

use serde_json::{Map, Value};

use super::Context;
use crate::import::draft::Draft;
use crate::import::input::Input;
use crate::import::live::check_switch;
use crate::model::marks::{AUTOSCALER_ENABLED, NODE_TEMPLATE, is_discovery_key};

/// On a new group, these would make it pass for one of eksctl's or EKS's.
const OTHER_TOOLS: [&str; 3] = ["alpha.eksctl.io/", "eksctl.", "eks:"];
const EFFECTS: [&str; 3] = [":NoSchedule", ":PreferNoSchedule", ":NoExecute"];

/// Follows the pool's labels, taints and autoscaling.
pub fn convert(group: &mut Input, context: Context, pool: &mut Draft) {
    let cluster = context.cluster;
    let autoscaled = pool.get("autoscaling.clusterAutoscaler.enabled").is_some();
    let membership = format!("kubernetes.io/cluster/{}", cluster.name);
    let (mut own, mut resources, mut options, mut left) = (Map::new(), Map::new(), Map::new(), Vec::new());
    let all = Map::from_iter(cluster.tags.clone().into_iter().chain(group.pairs("tags")));
    check_switch(all.get(AUTOSCALER_ENABLED).and_then(Value::as_str).filter(|_| autoscaled), pool);
    for (key, value) in all {
        let has_effect = value.as_str().is_some_and(|it| EFFECTS.iter().any(|effect| it.ends_with(effect)));
        match key.strip_prefix(NODE_TEMPLATE).map(|rest| rest.split_once('/').unwrap_or((rest, ""))) {
            None if key == membership || is_discovery_key(&cluster.name, &key) => {}
            None if OTHER_TOOLS.iter().any(|prefix| key.starts_with(prefix)) => left.push(key),
            // An autoscaled pool gets these from its labels and taints.
            Some(("label", name)) if pool.get("nodeLabels").is_some_and(|labels| labels.get(name).is_some()) => {}
            Some(("taint" | "taints", name)) if has_taint(pool, name) => {}
            Some(("resources", name)) if autoscaled => drop(resources.insert(name.to_owned(), value)),
            Some(("autoscaling-options", name)) if autoscaled => drop(options.insert(name.to_owned(), value)),
            Some(("taint", _)) if has_effect => drop(own.insert(key, value)),
            None | Some(("label" | "resources" | "autoscaling-options", _)) => drop(own.insert(key, value)),
            Some(_) => left.push(key),
        }
    }
    if !left.is_empty() {
        let why = "they are another tool's marks, or cluster-autoscaler ignores them";
        pool.note(format!("these tags are not carried over, since {why}: {}", left.join(", ")));
    }
    let (prefix, name) = (group.text("instancePrefix"), group.text("instanceName"));
    if prefix.is_some() || name.is_some() {
        let name = name.unwrap_or_else(|| format!("{}-{}-Node", cluster.name, context.name));
        own.insert("Name".to_owned(), prefix.map_or(name.clone(), |prefix| format!("{prefix}-{name}")).into());
    }
    pool.set("instanceTags", own);
    pool.set("autoscaling.clusterAutoscaler.resources", resources);
    pool.set("autoscaling.clusterAutoscaler.options", options);
}

fn has_taint(pool: &Draft, key: &str) -> bool {
    let mut taints = pool.get("taints").and_then(Value::as_array).into_iter().flatten();
    taints.any(|taint| taint.get("key").is_some_and(|it| it == key))
}
