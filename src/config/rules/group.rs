//! Sizes, purchase options, warm pools and the rest of a group.

use super::{Section, repeats, suggestion};
use crate::config::file::{
    GROUP_METRICS, MIXED, MixedInstances, Pool, PoolState, Process, SpotStrategy, WarmPool, spelling,
};

const TYPE_LIMIT: usize = 40;
/// Of a group's hooks, of its target groups, and of its classic load balancers.
const ATTACHMENT_LIMIT: usize = 50;
const METADATA_LIMIT: usize = 4000;
const LOWEST_PRICE: f64 = 0.001;

pub fn check(pool: &Pool, section: &mut Section) {
    check_sizes(pool, section);
    check_price("spotPrice", pool.spot_price.as_deref(), section);
    if let Some(mixed) = pool.mixed() {
        check_mixed(pool, mixed, section);
    }
    if let Some(warm) = pool.warm() {
        check_warm(pool, warm, section);
    }
    check_hooks(pool, section);
    check_attachments(pool, section);
    check_metrics(pool, section);
    for (index, process) in pool.auto_scaling_group.suspended_processes.iter().enumerate() {
        if matches!(process, Process::Launch | Process::Terminate) {
            section.warning(
                &format!("autoScalingGroup.suspendedProcesses[{index}]"),
                format!("with {} suspended, the pool can neither scale freely nor replace nodes", spelling(process)),
                "keep it suspended only for a short while",
            );
        }
    }
}

fn check_sizes(pool: &Pool, section: &mut Section) {
    let group = &pool.auto_scaling_group;
    let (min, max) = pool.sizes();
    // kube-aws's own files keep its default, `count: 1`, beside a range.
    if pool.count.is_some_and(|count| count != 1) && (group.min_size.is_some() || group.max_size.is_some()) {
        let message = "count cannot be used with autoScalingGroup.minSize or maxSize";
        section.error("count", message, "keep count for a fixed size, or minSize and maxSize for a range");
    } else if min > max {
        let message = format!("minSize {min} is greater than maxSize {max}");
        section.depending_on(&["maxSize"]).error("autoScalingGroup.minSize", message, "lower minSize or raise maxSize");
    }
}

fn check_price(path: &str, price: Option<&str>, section: &mut Section) {
    if price.and_then(|price| price.parse::<f64>().ok()).is_some_and(|price| price <= LOWEST_PRICE) {
        section.error(path, format!("a spot price must be more than {LOWEST_PRICE}"), "it is in US dollars an hour");
    }
}

fn check_mixed(pool: &Pool, mixed: &MixedInstances, section: &mut Section) {
    if pool.spot_price.is_some() {
        let hint = "use its spotMaxPrice and onDemandPercentageAboveBaseCapacity";
        section.error("spotPrice", "spotPrice cannot be used with mixedInstances", hint);
    }
    check_price(&format!("{MIXED}.spotMaxPrice"), mixed.spot_max_price.as_deref(), section);
    if mixed.instance_types.len() > TYPE_LIMIT {
        let message = format!("there are {} instanceTypes, and a group takes {TYPE_LIMIT}", mixed.instance_types.len());
        section.error(&format!("{MIXED}.instanceTypes"), message, "remove some, or split the pool");
    }
    for (index, name) in repeats(&mixed.instance_types) {
        section.error(&format!("{MIXED}.instanceTypes[{index}]"), format!("{name} is listed twice"), "remove one");
    }
    if mixed.spot_pools().is_some() && mixed.spot_strategy() != SpotStrategy::LowestPrice {
        let message = "spotInstancePools only goes with the lowest-price strategy";
        section.depending_on(&["spotAllocationStrategy"]).error(
            &format!("{MIXED}.spotInstancePools"),
            message,
            "remove it",
        );
    }
    let (_, max) = pool.sizes();
    if max > 0 && mixed.on_demand_base_capacity > max {
        let message = format!("onDemandBaseCapacity {} is greater than maxSize {max}", mixed.on_demand_base_capacity);
        section.depending_on(&["maxSize"]).error(
            &format!("{MIXED}.onDemandBaseCapacity"),
            message,
            "lower it or raise maxSize",
        );
    }
    let means_spot = mixed.spot_allocation_strategy.is_some() || mixed.spot_max_price.is_some();
    if means_spot && mixed.on_demand_percentage_above_base_capacity.is_none() {
        let hint = "set onDemandPercentageAboveBaseCapacity: it defaults to 100, and 0 is all spot";
        section.depending_on(&["onDemandPercentageAboveBaseCapacity"]).warning(
            MIXED,
            "there are spot settings, but every node will be on-demand",
            hint,
        );
    }
}

fn check_warm(pool: &Pool, warm: &WarmPool, section: &mut Section) {
    if pool.uses_spot() {
        let message = "a warm pool cannot be used with spot instances";
        section.error("warmPool", message, "make the pool wholly on-demand, or remove warmPool");
    }
    if let Some(prepared) = warm.max_group_prepared_capacity.filter(|prepared| *prepared < warm.min_size) {
        let message = format!("warmPool.minSize {} is greater than maxGroupPreparedCapacity {prepared}", warm.min_size);
        section.error("warmPool.minSize", message, "make them equal for a warm pool of a fixed size");
    }
    if warm.pool_state == PoolState::Hibernated && !pool.root_volume.encrypted {
        let hint = "encrypt it, or use warmPool.poolState: Stopped";
        section.error("rootVolume.encrypted", "hibernation needs an encrypted root volume", hint);
    }
}

fn check_hooks(pool: &Pool, section: &mut Section) {
    let hooks = &pool.auto_scaling_group.lifecycle_hooks;
    let path = |index: usize, key: &str| format!("autoScalingGroup.lifecycleHooks[{index}].{key}");
    for (index, name) in repeats(hooks.iter().map(|hook| &hook.name)) {
        section.error(&path(index, "name"), format!("duplicate hook name `{name}`"), "give each hook its own name");
    }
    for (index, hook) in hooks.iter().enumerate() {
        if hook.notification_target_arn.is_some() != hook.role_arn.is_some() {
            let message = "a hook needs both notificationTargetArn and roleArn, or neither";
            section.depending_on(&["notificationTargetArn"]).error(
                &path(index, "roleArn"),
                message,
                "with neither, it still notifies EventBridge",
            );
        }
        if hook.notification_metadata.as_ref().is_some_and(|text| text.chars().count() > METADATA_LIMIT) {
            let message = format!("notificationMetadata is over {METADATA_LIMIT} characters");
            section.error(&path(index, "notificationMetadata"), message, "shorten it");
        }
    }
}

fn check_attachments(pool: &Pool, section: &mut Section) {
    let counts = [
        ("autoScalingGroup.lifecycleHooks", pool.auto_scaling_group.lifecycle_hooks.len()),
        ("targetGroup.arns", pool.target_groups().map_or(0, |groups| groups.arns.len())),
        ("loadBalancer.names", pool.load_balancers().map_or(0, |balancers| balancers.names.len())),
    ];
    for (path, count) in counts.into_iter().filter(|(_, count)| *count > ATTACHMENT_LIMIT) {
        section.error(path, format!("{path} has {count} entries, and a group takes {ATTACHMENT_LIMIT}"), "remove some");
    }
}

fn check_metrics(pool: &Pool, section: &mut Section) {
    let metrics = pool.auto_scaling_group.metrics_collection.iter().flat_map(|collection| &collection.metrics);
    for (index, name) in metrics.enumerate().filter(|(_, name)| !super::takes::metric(name)) {
        let path = format!("autoScalingGroup.metricsCollection.metrics[{index}]");
        let hint = || suggestion(name, GROUP_METRICS, "leave the list out to collect every metric");
        section.error_with(&path, format!("`{name}` is not a group metric"), hint);
    }
}
