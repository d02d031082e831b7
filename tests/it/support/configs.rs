//! Config files as values, so that a test can change one key. JSON is YAML too.

use serde_json::{Value, json};

use super::moto::{ACCOUNT, CLUSTER, REGION, SUBNETS};

/// The group and the template of the pool `web`.
pub const GROUP: &str = "prod-web";
/// Its role and instance profile.
pub const ROLE: &str = "prod-us-west-2-web";

pub const BOUNDARY: &str = "arn:aws:iam::123456789012:policy/node-boundary";
pub const SSM_POLICY: &str = "arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore";
pub const TARGET_GROUP: &str = "arn:aws:elasticloadbalancing:us-west-2:123456789012:targetgroup/web/0123456789abcdef";

/// The settings of a rollout that only let time pass. `None` leaves the delay to its default.
pub fn waits(soak: &str, deregistration_delay: Option<&str>) -> Value {
    patched(json!({"soak": soak}), json!({"deregistrationDelay": deregistration_delay}))
}

/// With the add-on if a pool needs it, and with no soak unless a pool sets one.
pub fn file(pools: impl IntoIterator<Item = Value>) -> Value {
    let pools = Vec::from_iter(pools);
    let autoscaled = pools.iter().any(|pool| pool["autoscaling"]["clusterAutoscaler"]["enabled"] == true);
    json!({
        "clusterName": CLUSTER,
        "region": REGION,
        "accountId": ACCOUNT,
        "subnets": [{"name": "a", "id": SUBNETS[0]}, {"name": "b", "id": SUBNETS[1]}],
        "addons": {"clusterAutoscaler": {"enabled": autoscaled}},
        "worker": {"defaults": {"rollout": waits("0s", None)}, "nodePools": pools},
    })
}

/// A pool with no more than a pool needs. It starts with `min` instances.
pub fn pool(name: &str, min: u32, max: u32) -> Value {
    json!({"name": name, "instanceType": "m6i.large", "autoScalingGroup": {"minSize": min, "maxSize": max}})
}

/// The pool `web`, with one of every kind of resource and attachment.
pub fn full_pool(min: u32) -> Value {
    json!({
        "name": "web",
        "instanceType": "m6i.large",
        "rootVolume": {"size": 80},
        "autoScalingGroup": {
            "minSize": min,
            "maxSize": 5,
            "metricsCollection": {"metrics": ["GroupMinSize", "GroupMaxSize"]},
            "lifecycleHooks": [
                {"name": "flush", "lifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING", "heartbeatTimeout": 60},
            ],
        },
        "autoscaling": {"clusterAutoscaler": {"enabled": true}},
        "warmPool": {"minSize": 1, "maxGroupPreparedCapacity": 2},
        "targetGroup": {"arns": [TARGET_GROUP]},
        "loadBalancer": {"names": ["classic"]},
        "nodeLabels": {"team": "web", "empty": ""},
        "taints": [{"key": "dedicated", "value": "web", "effect": "NoSchedule"}],
        "instanceTags": {"CostCenter": "42"},
        "iam": {
            "role": {"permissionsBoundary": BOUNDARY, "managedPolicies": [{"arn": SSM_POLICY}]},
            "policy": {"statements": [{
                "effect": "Allow",
                "actions": ["s3:GetObject"],
                "resources": ["arn:aws:s3:::assets/a b+c%20/*"],
                "conditions": {"StringEquals": {"aws:ResourceAccount": ACCOUNT}},
            }]},
        },
    })
}

/// The pool `web` on a mix of Spot and On-Demand instances.
pub fn mixed_pool() -> Value {
    json!({
        "name": "web",
        "capacityRebalance": true,
        "autoScalingGroup": {"minSize": 0, "maxSize": 5, "mixedInstances": {
            "instanceTypes": ["m6i.large", "m5.large"],
            "onDemandBaseCapacity": 1,
            "onDemandPercentageAboveBaseCapacity": 25,
            "spotAllocationStrategy": "price-capacity-optimized",
        }},
    })
}

/// `base` with a JSON merge patch applied: maps merge, null removes, and anything else replaces.
pub fn patched(mut base: Value, patch: Value) -> Value {
    let (Some(map), Value::Object(changes)) = (base.as_object_mut(), &patch) else { return patch };
    for (key, change) in changes {
        let old = map.remove(key).unwrap_or_default();
        if !change.is_null() {
            map.insert(key.clone(), patched(old, change.clone()));
        }
    }
    base
}
