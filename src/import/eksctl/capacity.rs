//! How many nodes a group has, of which types, and how they are bought.

use serde_json::{Value, json};

use super::Context;
use crate::config::file::MIXED;
use crate::import::draft::{Draft, text};
use crate::import::input::{Input, Renames};

const DEFAULT_SIZE: u64 = 2;

const MIX: Renames = &[
    ("instanceTypes", "instanceTypes"),
    ("instancesDistribution.instanceTypes", "instanceTypes"),
    ("instancesDistribution.maxPrice", "spotMaxPrice"),
    ("instancesDistribution.onDemandBaseCapacity", "onDemandBaseCapacity"),
    ("instancesDistribution.onDemandPercentageAboveBaseCapacity", "onDemandPercentageAboveBaseCapacity"),
    ("instancesDistribution.spotInstancePools", "spotInstancePools"),
    ("instancesDistribution.spotAllocationStrategy", "spotAllocationStrategy"),
];

const PURCHASE: Renames = &[
    ("instanceMarketOptions.marketType", "instanceMarketOptions.marketType"),
    ("capacityReservation.capacityReservationPreference", "capacityReservation.capacityReservationPreference"),
    (
        "capacityReservation.capacityReservationTarget.capacityReservationID",
        "capacityReservation.capacityReservationTarget.capacityReservationId",
    ),
    (
        "capacityReservation.capacityReservationTarget.capacityReservationResourceGroupARN",
        "capacityReservation.capacityReservationTarget.capacityReservationResourceGroupArn",
    ),
];

pub fn convert(group: &mut Input, context: Context, autoscaled: bool, pool: &mut Draft) {
    sizes(group, context, autoscaled, pool);
    group.carry(PURCHASE, pool);
    if pool.get("capacityReservation.capacityReservationTarget").is_some() {
        pool.note("the old group uses the same reservation, which needs room for the nodes of both during the move");
    }
    types(group, context, pool);
    pool.set("capacityRebalance", group.flag("instancesDistribution.capacityRebalance").filter(|on| *on));
    if group.flag("spot") == Some(true) {
        pool.set(&mixed("onDemandPercentageAboveBaseCapacity"), 0);
        pool.or(&mixed("spotAllocationStrategy"), "price-capacity-optimized");
        pool.note("EKS drained spot nodes before an interruption; run aws-node-termination-handler for that");
    }
    if pool.get(MIXED).is_some() {
        pool.or(&mixed("onDemandPercentageAboveBaseCapacity"), 100);
    }
}

pub fn is_capacity_block(pool: &Draft) -> bool {
    pool.get("instanceMarketOptions.marketType").is_some_and(|market| market == "capacity-block")
}

fn mixed(key: &str) -> String {
    format!("{MIXED}.{key}")
}

/// A new group starts at its minimum, so where nothing would grow it, that has to be the size that runs today.
fn sizes(group: &mut Input, context: Context, autoscaled: bool, pool: &mut Draft) {
    const KEYS: [&str; 3] = ["minSize", "desiredCapacity", "maxSize"];
    let [min, desired, max] = KEYS.map(|key| group.number(key));
    if let Some(key) = KEYS.into_iter().find(|key| group.peek(key).is_some()) {
        let what = format!("`{key}` is not a plain number");
        return ["minSize", "maxSize"].iter().for_each(|it| pool.require(&format!("autoScalingGroup.{it}"), &what));
    }
    let least = min.or(desired).unwrap_or(max.map_or(DEFAULT_SIZE, |it| it.min(DEFAULT_SIZE)));
    let live = context.live.map(|live| u64::from(live.desired_capacity));
    let running = live.or(desired).unwrap_or(least);
    let most = max.or(desired).unwrap_or(least).max(live.unwrap_or(0));
    let autoscaled = autoscaled && least < most;
    let is_moved = pool.get("replaces").is_some();
    let start = if autoscaled { least.max(running.min(is_moved.into())) } else { least.max(running) };
    pool.set("autoScalingGroup.minSize", start);
    pool.set("autoScalingGroup.maxSize", most);
    pool.set("autoscaling.clusterAutoscaler.enabled", autoscaled.then_some(true));
    if autoscaled && start > least {
        pool.note(
            "minSize is 1, since a node has to prove the pool before the old group is drained; lower it to 0 then",
        );
    } else if start > least {
        pool.note(format!(
            "minSize is {start}, not {least}: the group runs that many nodes, and nothing would grow it"
        ));
    } else if is_moved && start == 0 && live.is_none() {
        pool.note("if the old group has nodes, set minSize to 1 until they have moved");
    }
    if autoscaled && running > start {
        pool.note(format!("the pool starts below the group's {running} nodes, and cluster-autoscaler grows it"));
    } else if context.managed && !autoscaled && least < most {
        pool.note("the file shows no cluster-autoscaler; if one scales this group, set autoscaling.clusterAutoscaler");
    }
}

fn types(group: &mut Input, context: Context, pool: &mut Draft) {
    for (theirs, ours) in MIX {
        pool.set(&mixed(ours), group.take(theirs));
    }
    if pool.get(&mixed("spotAllocationStrategy")).is_some_and(|strategy| strategy != "lowest-price") {
        pool.unset(&mixed("spotInstancePools"));
    }
    pool.set("instanceType", group.take("instanceType").filter(|name| name != "mixed"));
    // A market type cannot go with a mixed instances policy, which one type does not need.
    if let Some([only]) = pool.get(&mixed("instanceTypes")).and_then(Value::as_array).cloned().as_deref()
        && context.managed
    {
        pool.set("instanceType", only);
        pool.unset(&mixed("instanceTypes"));
    }
    if pool.get("instanceType").or(pool.get(&mixed("instanceTypes"))).is_some() {
        // eksctl only checks that a selector agrees with them.
        group.take("instanceSelector");
    } else if group.peek("instanceSelector").is_some() {
        requirements(group, pool);
    } else if context.has_template {
        pool.require("instanceType", "the type in the launch template");
    } else {
        pool.set("instanceType", "m5.large");
    }
}

/// eksctl chose its types once. AWS chooses at each launch.
fn requirements(group: &mut Input, pool: &mut Draft) {
    let key = |name: &str| mixed(&format!("instanceRequirements.{name}"));
    let range = |amount: Option<u64>| amount.map_or(json!({"min": 1}), |it| json!({"min": it, "max": it}));
    pool.set(&key("vCpuCount"), range(group.number("instanceSelector.vCPUs").filter(|count| *count > 0)));
    pool.set(&key("memoryMiB"), range(group.read("instanceSelector.memory", |it| mebibytes(&text(it)?))));
    pool.set(&key("burstablePerformance"), "included");
    let [gpus, neurons] = ["gpus", "neuron_devices"].map(|it| group.number(&format!("instanceSelector.{it}")));
    let accelerator = match (gpus, neurons) {
        (Some(count @ 1..), _) => Some((count, "nvidia", "nvidia")),
        (_, Some(count @ 1..)) => Some((count, "amazon-web-services", "neuron")),
        _ => None,
    };
    // A pool has one image, and the standard one has no drivers.
    pool.set(&key("acceleratorCount"), accelerator.map_or(json!({"max": 0}), |it| range(Some(it.0))));
    pool.set(&key("acceleratorManufacturers"), accelerator.map(|it| [it.1]));
    pool.set("image.variant", accelerator.map(|it| it.2));
    let arch = group.text("instanceSelector.cpuArchitecture").filter(|arch| arch != "amd64");
    pool.set("image.arch", arch.as_deref().unwrap_or("x86_64"));
    pool.note("`instanceSelector` became instanceRequirements, so AWS may launch types that eksctl did not choose");
}

/// GiB, unless it has a unit.
fn mebibytes(amount: &str) -> Option<u64> {
    let number = amount.trim_end_matches(char::is_alphabetic);
    let factor = match amount.strip_prefix(number)?.to_ascii_lowercase().as_str() {
        "m" | "mi" | "mb" | "mib" => 1.0,
        "" | "g" | "gi" | "gb" | "gib" => 1024.0,
        "t" | "ti" | "tb" | "tib" => 1024.0 * 1024.0,
        _ => return None,
    };
    (number.trim().parse::<f64>().ok()? * factor).round().to_string().parse().ok()
}
