//! A group and its warm pool, as CloudFormation spells them.

use serde_json::{Value, json};

use crate::model::desired::DesiredPool;
use crate::model::spec::{GroupSpec, GroupTag, Hook, MixedInstances, WarmPoolSpec};

/// Without `DesiredCapacity`, which every stack update would put back.
pub fn properties(pool: &DesiredPool, template: &str) -> Value {
    let GroupSpec {
        min_size,
        max_size,
        subnets,
        mixed_instances,
        capacity_rebalance,
        max_instance_lifetime,
        target_groups,
        load_balancers,
        // CloudFormation has no property for them.
        suspended_processes: _,
        metrics,
    } = &pool.group;
    let options = &pool.group_options;
    let launch =
        json!({"LaunchTemplateId": {"Ref": template}, "Version": {"Fn::GetAtt": [template, "LatestVersionNumber"]}});
    json!({
        "AutoScalingGroupName": pool.names.group,
        "MinSize": min_size.to_string(),
        "MaxSize": max_size.to_string(),
        "VPCZoneIdentifier": subnets,
        "LaunchTemplate": mixed_instances.is_none().then_some(&launch),
        "MixedInstancesPolicy": mixed_instances.as_ref().map(|mixed| policy(mixed, &launch)),
        "CapacityRebalance": capacity_rebalance.then_some(true),
        "MaxInstanceLifetime": max_instance_lifetime,
        "HealthCheckType": options.health_check_type(),
        "HealthCheckGracePeriod": options.health_check_grace_period,
        "TerminationPolicies": options.termination_policies,
        "DefaultInstanceWarmup": options.default_instance_warmup,
        "TargetGroupARNs": target_groups,
        "LoadBalancerNames": load_balancers,
        "MetricsCollection": (!metrics.is_empty()).then(|| json!([{"Granularity": "1Minute", "Metrics": metrics}])),
        "LifecycleHookSpecificationList": pool.hooks.iter().map(hook).collect::<Value>(),
        "Tags": pool.tags.iter().map(tag).collect::<Value>(),
    })
}

fn policy(mixed: &MixedInstances, launch: &Value) -> Value {
    let listed = mixed.instance_types.iter().map(|name| json!({ "InstanceType": name }));
    let required =
        mixed.instance_requirements.iter().map(|it| json!({ "InstanceRequirements": capitalised(it.written()) }));
    let overrides: Value = listed.chain(required).collect();
    json!({
        "LaunchTemplate": {"LaunchTemplateSpecification": launch, "Overrides": overrides},
        "InstancesDistribution": {
            "OnDemandAllocationStrategy": mixed.on_demand_allocation_strategy,
            "OnDemandBaseCapacity": mixed.on_demand_base_capacity,
            "OnDemandPercentageAboveBaseCapacity": mixed.on_demand_percentage_above_base_capacity,
            "SpotAllocationStrategy": mixed.spot_allocation_strategy,
            "SpotInstancePools": mixed.spot_instance_pools,
            "SpotMaxPrice": mixed.spot_max_price,
        },
    })
}

/// With a capital at the start of every key, which is all that CloudFormation spells differently.
fn capitalised(value: Value) -> Value {
    let member = |(mut key, value): (String, Value)| {
        key.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        (key, capitalised(value))
    };
    match value {
        Value::Object(members) => members.into_iter().map(member).collect(),
        Value::Array(items) => items.into_iter().map(capitalised).collect(),
        scalar => scalar,
    }
}

fn hook((name, hook): (&String, &Hook)) -> Value {
    json!({
        "LifecycleHookName": name,
        "LifecycleTransition": hook.lifecycle_transition,
        "DefaultResult": hook.default_result,
        "HeartbeatTimeout": hook.heartbeat_timeout,
        "NotificationTargetARN": hook.notification_target_arn,
        "RoleARN": hook.role_arn,
        "NotificationMetadata": hook.notification_metadata,
    })
}

fn tag((key, tag): (&String, &GroupTag)) -> Value {
    json!({"Key": key, "Value": tag.value, "PropagateAtLaunch": tag.propagate})
}

pub fn warm_pool(spec: &WarmPoolSpec, group: &str) -> Value {
    let WarmPoolSpec { min_size, max_group_prepared_capacity, pool_state, reuse_on_scale_in } = spec;
    json!({
        "AutoScalingGroupName": {"Ref": group},
        "MinSize": min_size,
        "MaxGroupPreparedCapacity": max_group_prepared_capacity,
        "PoolState": pool_state,
        "InstanceReusePolicy": {"ReuseOnScaleIn": reuse_on_scale_in},
    })
}
