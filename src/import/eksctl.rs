//! An eksctl `ClusterConfig`: its `nodeGroups` and `managedNodeGroups`.

mod iam;
mod machine;
mod network;

use serde_json::{Map, Value, json};

use self::network::Network;
use super::draft::{Draft, text};
use super::input::{Input, Renames};

pub const POOL_LISTS: [&str; 2] = ["nodeGroups", "managedNodeGroups"];
/// What each pool may get a copy of.
pub const SHARED: [&str; 3] = ["metadata.tags", "vpc.subnets", "availabilityZones"];

const DEFAULT_SIZE: u64 = 2;

const SAME: Renames = &[
    ("name", "name"),
    ("securityGroups.attachIDs", "securityGroupIds"),
    ("classicLoadBalancerNames", "loadBalancer.names"),
    ("targetGroupARNs", "targetGroup.arns"),
    ("maxInstanceLifetime", "autoScalingGroup.maxInstanceLifetime"),
    ("updateConfig.maxUnavailable", "rollout.maxUnavailable"),
    ("instancesDistribution.capacityRebalance", "capacityRebalance"),
];

const MIX: Renames = &[
    ("instanceTypes", "instanceTypes"),
    ("instancesDistribution.instanceTypes", "instanceTypes"),
    ("instancesDistribution.maxPrice", "spotMaxPrice"),
    ("instancesDistribution.onDemandBaseCapacity", "onDemandBaseCapacity"),
    ("instancesDistribution.onDemandPercentageAboveBaseCapacity", "onDemandPercentageAboveBaseCapacity"),
    ("instancesDistribution.spotInstancePools", "spotInstancePools"),
    ("instancesDistribution.spotAllocationStrategy", "spotAllocationStrategy"),
];

pub fn convert(mut input: Input) -> Draft {
    let mut file = Draft::default();
    input.take("apiVersion");
    input.take("kind");
    input.carry(&[("metadata.name", "clusterName"), ("metadata.region", "region")], &mut file);
    file.require("clusterName", "the cluster's name");
    file.require("region", "the cluster's region");
    let version = input.read("metadata.version", |value| text(value).filter(|it| it.starts_with("1.")));
    file.set("kubernetesVersion", version);
    let tags = input.pairs("metadata.tags");
    let mut network = Network::read(&mut input, &mut file);
    for (list, managed) in POOL_LISTS.into_iter().zip([false, true]) {
        for group in input.items(list) {
            file.add_pool(pool(group, managed, &tags, &mut network));
        }
    }
    network.write(&mut file);
    file.note("eksctl's own labels, such as alpha.eksctl.io/nodegroup-name, are not set; add any that pods select");
    input.report(&mut file, cluster_advice);
    file
}

fn pool(mut group: Input, managed: bool, cluster_tags: &Map<String, Value>, network: &mut Network) -> Draft {
    let mut pool = Draft::default();
    group.carry(SAME, &mut pool);
    let can_grow = sizes(&mut group, &mut pool);
    // EKS tags every managed group for cluster-autoscaler.
    if iam::convert(&mut group, &mut pool) || (managed && can_grow) {
        pool.set("autoscaling.clusterAutoscaler.enabled", true);
    }
    capacity(&mut group, &mut pool);
    machine::convert(&mut group, &mut pool);
    network.place(&mut group, &mut pool);
    pool.set("nodeLabels", group.pairs("labels"));
    pool.set("instanceTags", Map::from_iter(cluster_tags.clone().into_iter().chain(group.pairs("tags"))));
    taints(&mut group, &mut pool);
    metrics(&mut group, &mut pool);
    pool.set(
        "rollout.maxUnavailable",
        group.number("updateConfig.maxUnavailablePercentage").map(|it| format!("{it}%")),
    );
    if managed {
        pool.note("this is a new group; once it is up, delete the managed node group through EKS, which drains it");
    } else {
        pool.note(
            "this is a new group; to drain the old one into it, add `replaces` with the name of the Auto Scaling \
             group in the node group's stack",
        );
        pool.note(
            "nodes get the EKS cluster's security group, not the shared and local ones that eksctl makes; add the \
             shared one to securityGroupIds if rules elsewhere name it",
        );
    }
    group.report(&mut pool, group_advice);
    pool
}

/// Whether the bounds leave room to scale.
fn sizes(group: &mut Input, pool: &mut Draft) -> bool {
    let desired = group.number("desiredCapacity");
    let written_max = group.number("maxSize");
    let min =
        group.number("minSize").or(desired).unwrap_or(written_max.map_or(DEFAULT_SIZE, |it| it.min(DEFAULT_SIZE)));
    let max = written_max.or(desired).unwrap_or(min);
    pool.set("autoScalingGroup.minSize", min);
    pool.set("autoScalingGroup.maxSize", max);
    if let Some(desired) = desired.filter(|desired| *desired != min) {
        pool.note(format!("`desiredCapacity` ({desired}) is not carried over: the pool starts at minSize ({min})"));
    }
    min < max
}

fn capacity(group: &mut Input, pool: &mut Draft) {
    let mixed = |key: &str| format!("autoScalingGroup.mixedInstances.{key}");
    for (theirs, ours) in MIX {
        pool.set(&mixed(ours), group.take(theirs));
    }
    if group.flag("spot") == Some(true) {
        pool.set(&mixed("onDemandPercentageAboveBaseCapacity"), 0);
        pool.or(&mixed("spotAllocationStrategy"), "price-capacity-optimized");
        pool.note("EKS drained spot nodes before an interruption; run aws-node-termination-handler for that");
    }
    if pool.get("autoScalingGroup.mixedInstances").is_some() {
        pool.or(&mixed("onDemandPercentageAboveBaseCapacity"), 100);
    }
    pool.set("instanceType", group.text("instanceType").filter(|name| name != "mixed"));
    let is_listed = pool.get(&mixed("instanceTypes")).is_some();
    if !group.map("instanceSelector").is_empty() {
        pool.note("`instanceSelector` is not carried over: list the types under autoScalingGroup.mixedInstances");
        if !is_listed {
            pool.require("instanceType", "a type that instanceSelector would have chosen");
        }
    } else if !is_listed {
        pool.or("instanceType", "m5.large");
    }
}

/// A list like ours, or the older map of `key: value:Effect`.
fn taints(group: &mut Input, pool: &mut Draft) {
    let mut taints = group.each("taints", pool, |taint, ours| {
        taint.carry(&[("key", "key"), ("value", "value"), ("effect", "effect")], ours);
    });
    for (key, rest) in group.map("taints") {
        let rest = text(&rest).unwrap_or_default();
        let (value, effect) = rest.rsplit_once(':').unwrap_or(("", &rest));
        taints.push(json!({"key": key, "value": value, "effect": effect}));
    }
    pool.set("taints", taints);
}

fn metrics(group: &mut Input, pool: &mut Draft) {
    let mut lists = Vec::new();
    for mut collection in group.items("asgMetricsCollection") {
        // AWS has only one.
        collection.read("granularity", |value| (value == "1Minute").then_some(()));
        lists.push(collection.texts("metrics"));
        collection.report(pool, |_| Some("it is in asgMetricsCollection".to_owned()));
    }
    if lists.iter().any(Vec::is_empty) {
        pool.set("autoScalingGroup.metricsCollection.enabled", true);
    } else {
        pool.set("autoScalingGroup.metricsCollection.metrics", lists.concat());
    }
}

fn cluster_advice(path: &str) -> Option<String> {
    let advice = match path {
        "vpc" => "poolwright only takes the subnets from it",
        "iam"
        | "addons"
        | "addonsConfig"
        | "accessConfig"
        | "cloudWatch"
        | "secretsEncryption"
        | "privateCluster"
        | "fargateProfiles"
        | "identityProviders"
        | "kubernetesNetworkConfig"
        | "karpenter"
        | "gitops" => "it belongs to the cluster, which stays with eksctl",
        _ => return None,
    };
    Some(advice.to_owned())
}

fn group_advice(path: &str) -> Option<String> {
    let advice = match path {
        "overrideBootstrapCommand" => "use kubelet.flags and preBootstrapCommands, or the family Custom with userData",
        "launchTemplate" => "the file does not hold its settings; import the live group instead",
        "asgSuspendProcesses" => "eksctl suspended these only during a stack update",
        "propagateASGTags" => "an autoscaled pool always has the node-template tags",
        "kubeletExtraConfig" => "on this family, use kubelet.flags or bottlerocket.settings",
        "iam.instanceRoleARN" => "give the role's instance profile in iam.instanceProfile.arn",
        "iam.instanceRoleName" => "the old role keeps that name, and the pool gets a role of its own",
        "ssh" => "name an existing key pair in keyName, and open the port with securityGroupIds",
        _ if path.starts_with("iam.withAddonPolicies.") => "grant it in iam.policy.statements, or to the pods",
        _ => return None,
    };
    Some(advice.to_owned())
}
