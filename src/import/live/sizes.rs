//! A live group's sizes, in nodes.

use serde_json::json;

use crate::import::draft::Draft;
use crate::model::live::Group;

const BASE: &str = "autoScalingGroup.mixedInstances.onDemandBaseCapacity";

/// Call it once the pool says whether it is autoscaled.
pub fn convert(group: &Group, adopts: bool, pool: &mut Draft) {
    let weights = || group.extras.weights.iter().copied();
    // By the lightest type, so that the pool has the group's capacity whichever types AWS picks.
    let lightest = weights().min().unwrap_or(1).max(1);
    let nodes = |units: u32| units.div_ceil(lightest);
    let (min, max) = (nodes(group.spec.min_size), nodes(group.spec.max_size));
    if weights().any(|weight| weight != 1) {
        pool.note_with(
            format!("{} to {} units at {lightest} a node", group.spec.min_size, group.spec.max_size),
            "the group's sizes are weighted, and the pool's count nodes",
        );
    }
    if weights().any(|weight| weight != lightest) {
        pool.note(
            "the types have different weights and now count alike, so the heavier ones give more capacity than before, \
             and cost more; keep types of one size",
        );
    }
    if let Some(mixed) = &group.spec.mixed_instances {
        let base = nodes(mixed.on_demand_base_capacity);
        pool.set(BASE, if max > 0 { base.min(max) } else { base });
    }
    let start = if adopts { min } else { starting_size(group, nodes(group.desired_capacity), pool).max(min) };
    if start > min {
        pool.note_with(
            format!("{min} before"),
            "minSize is raised, since a new group starts at it and has to take the old one's pods; lower it after the \
             move if something scales the pool",
        );
    }
    pool.set("autoScalingGroup.minSize", start);
    pool.set("autoScalingGroup.maxSize", max.max(start));
}

/// An autoscaler grows the new group as pods arrive, once one node has proven it. Nothing else would.
fn starting_size(group: &Group, desired: u32, pool: &Draft) -> u32 {
    let needed = desired.max(group.running().take(1).count() as u32);
    if pool.get("autoscaling.clusterAutoscaler.enabled") == Some(&json!(true)) { needed.min(1) } else { needed }
}
