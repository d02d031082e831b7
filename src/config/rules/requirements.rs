//! Instance types by attribute, and the settings that AWS refuses beside them.

use super::Section;
use crate::config::file::{MIXED, OnDemandStrategy, Pool, PoolState, REQUIREMENTS, SpotStrategy, Update};
use crate::model::spec::InstanceRequirements;

pub fn check(pool: &Pool, section: &mut Section) {
    let (Some(mixed), Some(required)) = (pool.mixed(), pool.requirements()) else { return };
    check_attributes(required, section);
    if !mixed.instance_types.is_empty() {
        let hint = "keep one; allowedInstanceTypes limits the choice by name";
        section.error(REQUIREMENTS, "instanceRequirements cannot be used with instanceTypes", hint);
    }
    let unordered = "types that are chosen by attribute have no order of priority";
    if mixed.on_demand_allocation_strategy == OnDemandStrategy::Prioritized {
        section.error(&format!("{MIXED}.onDemandAllocationStrategy"), unordered, "use lowest-price, or remove the key");
    }
    if mixed.spot_strategy() == SpotStrategy::CapacityOptimizedPrioritized {
        section.error(&format!("{MIXED}.spotAllocationStrategy"), unordered, "use price-capacity-optimized");
    }
    if pool.image.update == Update::AtLaunch {
        let message = "AWS chooses no types by attribute for a group that looks its image up at launch";
        section.error("image.update", message, "use Pinned, or list instanceTypes");
    }
    let hibernates = pool.warm().is_some_and(|warm| warm.pool_state == PoolState::Hibernated);
    if hibernates && !(required.require_hibernate_support && required.memory_mib.max.is_some()) {
        section.depending_on(&["requireHibernateSupport", "max"]).error(
            "warmPool.poolState",
            "instanceRequirements allows types that cannot hibernate on this root volume",
            "give it requireHibernateSupport: true and a memoryMiB.max, or use Stopped",
        );
    }
}

fn check_attributes(it: &InstanceRequirements, section: &mut Section) {
    let ranges = [
        ("vCpuCount", it.v_cpu_count.is_empty()),
        ("memoryMiB", it.memory_mib.is_empty()),
        ("memoryGiBPerVCpu", it.memory_gib_per_v_cpu.is_empty()),
        ("networkInterfaceCount", it.network_interface_count.is_empty()),
        ("networkBandwidthGbps", it.network_bandwidth_gbps.is_empty()),
        ("baselineEbsBandwidthMbps", it.baseline_ebs_bandwidth_mbps.is_empty()),
        ("totalLocalStorageGB", it.total_local_storage_gb.is_empty()),
        ("acceleratorCount", it.accelerator_count.is_empty()),
        ("acceleratorTotalMemoryMiB", it.accelerator_total_memory_mib.is_empty()),
    ];
    for (key, _) in ranges.into_iter().filter(|(_, is_empty)| *is_empty) {
        let message = format!("{key}.min is greater than its max");
        section.error(&format!("{REQUIREMENTS}.{key}.min"), message, "lower min or raise max");
    }
    let mut refuse_both = |one: &str, other: &str| {
        section.error(&format!("{REQUIREMENTS}.{one}"), format!("{one} cannot be used with {other}"), "keep one");
    };
    if !it.allowed_instance_types.is_empty() && !it.excluded_instance_types.is_empty() {
        refuse_both("excludedInstanceTypes", "allowedInstanceTypes");
    }
    if it.spot_max_price_percentage_over_lowest_price.is_some()
        && it.max_spot_price_as_percentage_of_optimal_on_demand_price.is_some()
    {
        refuse_both("spotMaxPricePercentageOverLowestPrice", "maxSpotPriceAsPercentageOfOptimalOnDemandPrice");
    }
}
