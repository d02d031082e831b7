//! Groups that exist, as pools that adopt or replace them.

mod tags;
mod template;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Imported;
use super::draft::{Draft, subnet_names};
use crate::diagnostic::Diagnostic;
use crate::model::facts::Facts;
use crate::model::live::Group;
use crate::model::marks;
use crate::model::spec::{GroupSpec, Hooks, MixedInstances, TemplateData};

/// Where other tools keep a group's short name.
const NAME_TAGS: [&str; 3] = ["alpha.eksctl.io/nodegroup-name", "kube-aws:node-pool:name", marks::EKS_NODE_GROUP];
/// Leaves room for a suffix within a pool name's 63 characters.
const NAME_LENGTH: usize = 56;

/// Everything that was read from the account.
#[derive(Debug, Default)]
pub struct Fleet {
    pub cluster: String,
    pub region: String,
    pub groups: Vec<Found>,
    /// The account, the cluster, the subnets' zones and the images.
    pub facts: Facts,
    /// The ARN of each instance profile that a template gives by name.
    pub profiles: BTreeMap<String, String>,
}

#[derive(Debug, Default)]
pub struct Found {
    pub group: Group,
    pub hooks: Hooks,
    /// `None` for a launch configuration, or a template that is gone.
    pub template: Option<TemplateData>,
    /// What its newest instance runs. Read only when there is no template.
    pub running_image: Option<String>,
}

pub fn convert(fleet: &Fleet) -> Result<Imported, Vec<Diagnostic>> {
    let mut file = Draft::default();
    file.set("clusterName", &fleet.cluster);
    file.set("region", &fleet.region);
    file.set("accountId", &fleet.facts.account.id);
    if fleet.facts.cluster.is_none() {
        file.note(format!("EKS has no cluster {}, so the file needs apiServer", fleet.cluster));
        file.require_api_server();
    }
    let (mut names, mut subnets) = (BTreeSet::new(), BTreeMap::new());
    for found in &fleet.groups {
        match left_out(&found.group) {
            Some(why) => file.note(format!("group {} is left out: {why}", found.group.name)),
            None => file.add_pool(pool(fleet, found, &mut names, &mut subnets)),
        }
    }
    if !file.has_pools() {
        let error = Diagnostic::error("there is no group to import")
            .hint("check --cluster-name and --region, or choose groups with --group or --match");
        return Err(file.into_notes().into_iter().map(Diagnostic::notice).chain([error]).collect());
    }
    file.set("subnets", subnets.iter().map(|(name, id)| json!({"name": name, "id": id})).collect::<Value>());
    file.note(
        "health checks, termination and scaling policies, scheduled actions and notifications are not read: an \
         adopted group keeps them, and a new group has none",
    );
    super::finish("live groups", file).map_err(|fault| vec![fault])
}

fn left_out(group: &Group) -> Option<&'static str> {
    let is_control_plane = ["k8s.io/role/master", "k8s.io/role/control-plane"].iter().any(|it| group.tag(it).is_some())
        || group.tag("Name").is_some_and(|it| it.ends_with("kube-aws-controller") || it.contains("kube-aws-etcd"));
    [
        (group.deleting, "AWS is deleting it"),
        (group.tag(marks::POOL).is_some(), "poolwright manages it already"),
        (
            group.unrollable.is_some() && group.tag(marks::EKS_NODE_GROUP).is_none(),
            "a service operates it, or it is not sized in instances",
        ),
        (is_control_plane, "its tags say that it runs the control plane"),
    ]
    .into_iter()
    .find_map(|(holds, why)| holds.then_some(why))
}

fn pool(fleet: &Fleet, found: &Found, names: &mut BTreeSet<String>, subnets: &mut BTreeMap<String, String>) -> Draft {
    let mut pool = Draft::default();
    let group = &found.group;
    let adopts = take_over(group, &mut pool);
    let name = pool_name(fleet, group, adopts, names);
    pool.set("name", &name);
    names.insert(name);
    let own: Vec<String> = group.spec.subnets.iter().map(|id| name_subnet(fleet, id, subnets)).collect();
    pool.set("subnets", subnet_names(&own));
    pool.require("subnets", "the group names zones only; list its subnets at the top, and their names here");
    settings(found, &mut pool);
    match &found.template {
        Some(data) => template::convert(fleet, data, &mut pool),
        None => template::unknown(found, &mut pool),
    }
    tags::convert(&fleet.cluster, found, adopts, &mut pool);
    if !adopts && group.desired_capacity > group.spec.min_size {
        let (now, min) = (group.desired_capacity, group.spec.min_size);
        pool.note(format!(
            "the group has {now} nodes and the new one starts at {min}; raise minSize unless it is autoscaled"
        ));
    }
    pool
}

/// Whether the pool adopts the group in place.
fn take_over(group: &Group, pool: &mut Draft) -> bool {
    let name = &group.name;
    if group.tag(marks::EKS_NODE_GROUP).is_some() {
        pool.note(format!(
            "EKS manages group {name}, so this is a new group; once it is up, delete the node group through EKS. \
             That deletes its instance profile too, so remove iam.instanceProfile first"
        ));
    } else if let Some(stack) = group.tag(marks::STACK) {
        pool.set("replaces", name);
        pool.note(format!(
            "stack {stack} owns group {name}, so a new group replaces it. Before you delete the stack, move the \
             pool off any instance profile or security group that the stack holds"
        ));
    } else if group.spec.mixed_instances.as_ref().is_some_and(|mixed| !mixed.other.is_empty()) {
        pool.set("replaces", name);
        pool.note(format!("AWS could resize group {name} if its overrides changed, so a new group replaces it"));
    } else {
        pool.set("adopt", true);
        pool.set("autoScalingGroup.name", name);
        return true;
    }
    false
}

fn pool_name(fleet: &Fleet, group: &Group, adopts: bool, taken: &BTreeSet<String>) -> String {
    let full = group.name.as_str();
    let tagged = NAME_TAGS.iter().find_map(|key| group.tag(key));
    let short = tagged.or_else(|| full.strip_prefix(&format!("{}-", fleet.cluster))).unwrap_or(full);
    let words: Vec<&str> = short.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let base: String =
        if words.is_empty() { "pool".into() } else { words.join("-").chars().take(NAME_LENGTH).collect() };
    // The pool's template, and a new group, are named after it, and `replaces` may not name a pool of the file.
    let clashes = |name: &String| {
        let derived = format!("{}-{name}", fleet.cluster);
        let mut others = fleet.groups.iter().map(|found| &found.group).filter(|it| !adopts || it.name != group.name);
        taken.contains(name)
            || others.any(|other| {
                [name.as_str(), &derived].contains(&other.name.as_str())
                    || other.launch.as_ref().is_some_and(|launch| launch.template == derived)
            })
    };
    let numbered = (2..).map(|number: usize| format!("{base}-v{number}"));
    std::iter::once(base.clone()).chain(numbered).find(|name| !clashes(name)).unwrap_or_default()
}

/// A subnet is named after its zone, or after its id where that name is taken.
fn name_subnet(fleet: &Fleet, id: &String, named: &mut BTreeMap<String, String>) -> String {
    let zone = fleet.facts.subnet_zones.get(id).filter(|zone| named.get(*zone).is_none_or(|other| other == id));
    let name = zone.unwrap_or(id).clone();
    named.insert(name.clone(), id.clone());
    name
}

fn settings(Found { group, hooks, .. }: &Found, pool: &mut Draft) {
    let GroupSpec {
        min_size,
        max_size,
        subnets: _,
        mixed_instances,
        capacity_rebalance,
        max_instance_lifetime,
        target_groups,
        load_balancers,
        suspended_processes,
        metrics,
    } = &group.spec;
    pool.set("autoScalingGroup.minSize", min_size);
    pool.set("autoScalingGroup.maxSize", max_size);
    pool.set("autoScalingGroup.maxInstanceLifetime", max_instance_lifetime);
    pool.set("autoScalingGroup.metricsCollection.metrics", metrics);
    pool.set("capacityRebalance", capacity_rebalance.then_some(true));
    pool.set("targetGroup.arns", target_groups);
    pool.set("loadBalancer.names", load_balancers);
    let mut suspended = suspended_processes.clone();
    if !suspended.remove("AZRebalance") {
        pool.note("apply suspends AZRebalance, which removes nodes without draining them");
    }
    // AWS lists this one when every process is suspended, but it cannot be named in a request.
    if suspended.remove("RemoveFromLoadBalancerLowPriority") {
        pool.note("the suspension of RemoveFromLoadBalancerLowPriority is not carried over");
    }
    pool.set("autoScalingGroup.suspendedProcesses", suspended);
    if let Some(mixed) = mixed_instances {
        let MixedInstances { other, .. } = mixed;
        other.iter().for_each(|part| pool.note(format!("not carried over from the overrides: {part}")));
        pool.set("autoScalingGroup.mixedInstances", keys(json!(mixed), &["other"]));
    }
    let hook =
        |(name, hook)| Value::from_iter(keys(json!(hook), &[]).into_iter().chain([("name".into(), json!(name))]));
    pool.set("autoScalingGroup.lifecycleHooks", hooks.iter().map(hook).collect::<Value>());
    if let Some(warm) = &group.warm_pool {
        pool.set("warmPool", keys(json!(warm.spec), &[]));
        pool.require("userDataHasGate", "true, once you have checked that userData waits for InService");
        pool.note("apply rebuilds the warm pool");
    }
}

/// The keys of a model type that is spelled as the file spells it, without those that are unset.
fn keys(value: Value, except: &[&str]) -> serde_json::Map<String, Value> {
    let Value::Object(mut map) = value else { return serde_json::Map::new() };
    map.retain(|key, value| !value.is_null() && !except.contains(&key.as_str()));
    map
}
