//! A pool's Auto Scaling group, with its hooks and warm pool.

use std::collections::BTreeSet;

use super::context::Context;
use crate::config::file::{self, GROUP_METRICS, MarketType, Pool, Process, SpotStrategy, spelling};
use crate::config::rules::Section;
use crate::model::spec::{self, GroupOptions, GroupSpec, Hook, Hooks, MixedInstances, WarmPoolSpec};

/// AWS's default for the `lowest-price` strategy.
const SPOT_POOLS: u32 = 2;

/// More warm instances than this, when nobody wrote the number down, are probably a surprise on the bill.
const LARGE_WARM_POOL: u32 = 10;

pub fn spec(context: &Context, pool: &Pool) -> GroupSpec {
    let group = &pool.auto_scaling_group;
    let (min_size, max_size) = pool.sizes();
    GroupSpec {
        min_size,
        max_size,
        subnets: context.subnets.of(pool),
        mixed_instances: pool.mixed().map(|mixed| mixed_instances(pool, mixed)),
        capacity_rebalance: pool.capacity_rebalance,
        max_instance_lifetime: group.max_instance_lifetime,
        target_groups: pool.target_groups().into_iter().flat_map(|groups| groups.arns.clone()).collect(),
        load_balancers: pool.load_balancers().into_iter().flat_map(|balancers| balancers.names.clone()).collect(),
        // Rebalancing zones terminates nodes without draining them.
        suspended_processes: group.suspended_processes.iter().chain([&Process::AzRebalance]).map(spelling).collect(),
        metrics: match group.metrics_collection.as_ref().filter(|collection| collection.enabled) {
            Some(collection) if collection.metrics.is_empty() => GROUP_METRICS.map(str::to_owned).into(),
            Some(collection) => collection.metrics.iter().cloned().collect(),
            None => BTreeSet::new(),
        },
    }
}

pub fn options(pool: &Pool) -> GroupOptions {
    let group = &pool.auto_scaling_group;
    GroupOptions {
        health_checks: group.health_checks.as_ref().map(|checks| checks.iter().map(spelling).collect()),
        health_check_grace_period: group.health_check_grace_period,
        termination_policies: Some(group.termination_policies.clone()).filter(|it| !it.is_empty()),
        default_instance_warmup: group.default_instance_warmup,
    }
}

fn mixed_instances(pool: &Pool, mixed: &file::MixedInstances) -> MixedInstances {
    let by_price = mixed.spot_strategy() == SpotStrategy::LowestPrice;
    MixedInstances {
        instance_types: pool.instance_types().into_iter().map(str::to_owned).collect(),
        instance_requirements: mixed.instance_requirements.clone().map(spec::InstanceRequirements::normal),
        on_demand_allocation_strategy: spelling(mixed.on_demand_allocation_strategy),
        on_demand_base_capacity: mixed.on_demand_base_capacity,
        on_demand_percentage_above_base_capacity: mixed.on_demand_percentage(),
        spot_allocation_strategy: spelling(mixed.spot_strategy()),
        spot_instance_pools: by_price.then(|| mixed.spot_pools().unwrap_or(SPOT_POOLS)),
        spot_max_price: mixed.spot_max_price.as_deref().map(spec::price),
        other: BTreeSet::new(),
    }
}

pub fn hooks(pool: &Pool) -> Hooks {
    let hook = |written: &file::LifecycleHook| Hook {
        lifecycle_transition: spelling(written.lifecycle_transition),
        default_result: spelling(written.default_result),
        heartbeat_timeout: written.heartbeat_timeout,
        notification_target_arn: written.notification_target_arn.clone(),
        role_arn: written.role_arn.clone(),
        notification_metadata: written.notification_metadata.clone().filter(|text| !text.is_empty()),
    };
    pool.auto_scaling_group.lifecycle_hooks.iter().map(|written| (written.name.clone(), hook(written))).collect()
}

pub fn warm_pool(pool: &Pool) -> Option<WarmPoolSpec> {
    pool.warm().map(|warm| WarmPoolSpec {
        min_size: warm.min_size,
        max_group_prepared_capacity: warm.max_group_prepared_capacity,
        pool_state: spelling(warm.pool_state),
        reuse_on_scale_in: warm.reuse_on_scale_in,
    })
}

/// Settings that are allowed, but that whoever reviews the plan should see.
pub fn warn(pool: &Pool, section: &mut Section) {
    let undrained = [
        ("autoScalingGroup.maxInstanceLifetime", pool.auto_scaling_group.max_instance_lifetime.is_some()),
        ("autoScalingGroup.healthChecks", pool.auto_scaling_group.health_checks.iter().flatten().next().is_some()),
        ("capacityRebalance", pool.capacity_rebalance),
    ];
    for (path, _) in undrained.into_iter().filter(|(_, set)| *set) {
        let message = format!("{path} lets AWS remove nodes without draining them");
        section.warning(path, message, "run something that drains them, such as aws-node-termination-handler");
    }
    if pool.market_type() == Some(MarketType::CapacityBlock) {
        let message = "EC2 begins to terminate a Capacity Block's nodes, undrained, 30 minutes before the block ends";
        section.warning("instanceMarketOptions.marketType", message, "set the pool's sizes to 0 before then");
    }
    let (min_size, max_size) = pool.sizes();
    if let Some(warm) = warm_pool(pool).filter(|warm| warm.max_group_prepared_capacity.is_none()) {
        let size = warm.size(max_size, min_size);
        if size > LARGE_WARM_POOL.max(warm.min_size) {
            let message = format!("the warm pool will hold up to {size} instances, as AWS fills it to maxSize");
            section.warning("warmPool", message, "cap it with warmPool.maxGroupPreparedCapacity");
        }
    }
    if pool.warm().is_some_and(|warm| warm.reuse_on_scale_in) {
        let message = "reuseOnScaleIn returns nodes that have joined to the warm pool, where the gate cannot hide them";
        section.warning("warmPool.reuseOnScaleIn", message, "they stay as Node objects; leave it off if you can");
    }
    if pool.rollout.on_drain_timeout == file::OnDrainTimeout::Force {
        let message = "onDrainTimeout: Force deletes pods that outlast drainTimeout, whatever their budgets say";
        section.warning("rollout.onDrainTimeout", message, "use Fail or Skip where no pod may be dropped");
    }
}

/// Checks the settings that need a single zone. This needs look-ups, since only EC2 knows a subnet's zone.
pub fn check_zones(context: &Context, pool: &Pool, section: &mut Section) {
    if context.file.worker.node_pool_rolling_strategy == file::RollingStrategy::AvailabilityZone
        && zone_count(context, pool) > 1
    {
        let message = "the pool spans zones, and nodePoolRollingStrategy AvailabilityZone rolls a zone at a time";
        section.error("subnets", message, "give each pool the subnets of one zone, or use Sequential");
    }
    if pool.market_type() == Some(MarketType::CapacityBlock) && zone_count(context, pool) > 1 {
        let message = "the pool spans zones, and a Capacity Block is in one";
        section.error("subnets", message, "give the pool the subnets of the block's zone");
    }
    if pool.efa && zone_count(context, pool) > 1 {
        let message = "the pool spans zones, and Elastic Fabric Adapter traffic cannot cross them";
        section.warning("efa", message, "give the pool subnets of one zone");
    }
}

fn zone_count(context: &Context, pool: &Pool) -> usize {
    let subnets = context.subnets.of(pool);
    subnets.iter().filter_map(|id| context.facts.subnet_zones.get(id)).collect::<BTreeSet<_>>().len()
}
