//! Groups that exist, as pools that adopt or replace them.

pub(super) mod boot;
pub(super) mod image;
mod names;
mod node_group;
mod requirements;
mod role;
mod sharing;
mod sizes;
mod tags;
mod template;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

pub use self::boot::boot_keys;
use self::names::pool_name;
pub use self::role::goes_with;
pub(super) use self::tags::check_switch;
pub use self::tags::is_discoverable;
use super::Imported;
use super::draft::{BLANK, Draft, subnet_names};
use crate::config::file::Process;
use crate::config::rules::takes;
use crate::diagnostic::Diagnostic;
use crate::model::facts::Facts;
use crate::model::live::{Group, Role};
use crate::model::marks::{self, Scope};
use crate::model::node_group::NodeGroup;
use crate::model::spec::{GroupOptions, GroupSpec, Hooks, TemplateData};
use crate::model::words;

/// Everything that was read from the account.
#[derive(Debug, Default)]
pub struct Fleet {
    pub cluster: String,
    pub region: String,
    pub groups: Vec<Found>,
    /// The account, the cluster, the subnets' zones, and the images by what a template calls them.
    pub facts: Facts,
    /// The ARN of each instance profile that a template gives by name.
    pub profiles: BTreeMap<String, String>,
    /// The role that EKS Pod Identity gives cluster-autoscaler.
    pub autoscaler_role: Option<String>,
    /// Whether the file will be saved with a lock file, which can then hold the images.
    pub has_lock_file: bool,
}

impl Fleet {
    /// It has no owner, since no file describes the fleet yet.
    fn scope(&self) -> Scope {
        Scope { cluster: self.cluster.clone(), region: self.region.clone(), owner: String::new() }
    }
}

#[derive(Debug, Default)]
pub struct Found {
    pub group: Group,
    pub hooks: Hooks,
    /// Its launch template's version or its launch configuration, unless that is gone.
    pub template: Option<TemplateData>,
    /// What its newest instance runs. Read only when there is no template.
    pub running_image: Option<String>,
    /// The managed node group that it is behind.
    pub node_group: Option<NodeGroup>,
    /// Its nodes' role, with all inline policies as one. Read only if the role [`goes_with`] the group.
    pub role: Option<Role>,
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
    let mut skipped = BTreeMap::<_, Vec<_>>::new();
    for found in &fleet.groups {
        match left_out(fleet, &found.group) {
            Some(why) => skipped.entry(why).or_default().push(found.group.name.as_str()),
            None => file.add_pool(pool(fleet, found, &mut names, &mut subnets)),
        }
    }
    for (why, groups) in skipped {
        let subject = if groups.len() == 1 { "group" } else { "each of the groups" };
        file.note(format!("{subject} {} is left out: {why}", groups.join(", ")));
    }
    if !file.has_pools() {
        let error = Diagnostic::error("there is no group to import")
            .hint("check --cluster-name and --region, or choose groups with --group or --match");
        return Err(file.into_notes().into_iter().map(Diagnostic::notice).chain([error]).collect());
    }
    file.hoist("kubernetesVersion");
    file.set("subnets", subnets.iter().map(|(name, id)| json!({"name": name, "id": id})).collect::<Value>());
    sharing::convert(fleet, &mut file);
    file.note(
        "scaling policies, scheduled actions and notifications are not read: an adopted group keeps them, and a new \
         group has none",
    );
    super::finish("live groups", file).map_err(|fault| vec![fault])
}

fn left_out(fleet: &Fleet, group: &Group) -> Option<&'static str> {
    let is_control_plane =
        ["master", "control-plane", "apiserver"].iter().any(|it| group.tag(&format!("k8s.io/role/{it}")).is_some())
            || group.tag("Name").is_some_and(|it| it.ends_with("kube-aws-controller") || it.contains("kube-aws-etcd"));
    [
        (group.deleting, "AWS is deleting it"),
        (group.tag(marks::POOL).is_some(), "poolwright manages it already"),
        (
            group.unrollable.is_some() && group.tag(marks::EKS_NODE_GROUP).is_none(),
            "a service operates it, or it is not sized in instances",
        ),
        (is_control_plane, "its tags say that it runs the control plane"),
        (group.tag("k8s.io/role/bastion").is_some(), "its tags say that it runs a bastion"),
        (fleet.scope().is_another_clusters(group), "it is tagged for another cluster"),
    ]
    .into_iter()
    .find_map(|(holds, why)| holds.then_some(why))
}

fn pool(fleet: &Fleet, found: &Found, names: &mut BTreeSet<String>, subnets: &mut BTreeMap<String, String>) -> Draft {
    let mut pool = Draft::default();
    let group = &found.group;
    let adopts = take_over(found, &mut pool);
    let name = pool_name(fleet, group, adopts, names);
    pool.set("name", &name);
    names.insert(name);
    let own: Vec<String> = group.spec.subnets.iter().map(|id| name_subnet(fleet, id, subnets)).collect();
    pool.set("subnets", subnet_names(&own));
    pool.require("subnets", "the group names zones only; list its subnets at the top, and their names here");
    settings(found, &mut pool);
    requirements::convert(found, &mut pool);
    match &found.template {
        Some(data) => template::convert(fleet, data, &mut pool),
        None => template::unknown(found, &mut pool),
    }
    role::convert(fleet, found, &mut pool);
    node_group::convert(found, &mut pool);
    if let Some(data) = &found.template {
        template::check_security_groups(fleet, data, adopts && group.launch.is_some(), &mut pool);
    }
    if group.warm_pool.is_some() && pool.get("image.family") == Some(&json!("Custom")) {
        pool.require("userDataHasGate", "true, once you have checked that userData waits for InService");
    }
    if adopts {
        check_room_for_tags(group, &mut pool);
    } else {
        extras(group, &mut pool);
    }
    tags::convert(fleet, found, adopts, &mut pool);
    sizes::convert(group, adopts, &mut pool);
    pool
}

/// An adopted group keeps the tags that the file does not have, so the file alone does not show that it is full.
fn check_room_for_tags(group: &Group, pool: &mut Draft) {
    let needed = group.tags.keys().filter(|key| !key.starts_with("aws:")).count() + marks::RESERVED_GROUP_TAGS;
    if needed > marks::GROUP_TAG_LIMIT {
        let (name, surplus) = (&group.name, needed - marks::GROUP_TAG_LIMIT);
        pool.check(format!(
            "group {name} has no room for poolwright's tags; remove {surplus} of its own, and import again"
        ));
    }
}

/// What an adopted group keeps by itself.
fn extras(group: &Group, pool: &mut Draft) {
    pool.set("placement.groupName", &group.extras.placement_group);
    for setting in &group.extras.other {
        pool.note(format!("the group's {setting} is not carried over"));
    }
}

/// Whether the pool adopts the group in place.
fn take_over(Found { group, node_group, .. }: &Found, pool: &mut Draft) -> bool {
    let name = &group.name;
    if let Some(node_group) = node_group {
        pool.set("replaces.nodeGroup", &node_group.name);
        pool.note("a new group replaces the managed node group; delete that with its own tool once it is empty");
    } else if group.tag(marks::EKS_NODE_GROUP).is_some() {
        pool.check(format!(
            "group {name} has the tag {}, but is none of this cluster's node groups; if the tag is a copy, remove it \
             and import again",
            marks::EKS_NODE_GROUP
        ));
    } else if let Some(stack) = group.tag(marks::STACK) {
        pool.set("replaces", name);
        pool.note_with(
            format!("stack {stack}"),
            "a stack owns the group, so a new group replaces it. Before you delete the stack, move the pool off any \
             security group or `iam.instanceProfile` that the stack holds",
        );
    } else if group.spec.mixed_instances.as_ref().is_some_and(|mixed| !mixed.other.is_empty()) {
        pool.set("replaces", name);
        pool.note("AWS could resize the group if its overrides changed, so a new group replaces it");
    } else if !name.as_str().chars().all(|it| it.is_ascii_graphic() && it != ':') {
        pool.set("replaces", name);
        pool.note("autoScalingGroup.name cannot hold the group's name, so a new group replaces it");
    } else {
        pool.set("adopt", true);
        pool.set("autoScalingGroup.name", name);
        return true;
    }
    false
}

/// A subnet is named after its zone, or after its id where that name is taken.
fn name_subnet(fleet: &Fleet, id: &String, named: &mut BTreeMap<String, String>) -> String {
    let zone = fleet.facts.subnet_zones.get(id).filter(|zone| named.get(*zone).is_none_or(|other| other == id));
    let name = zone.unwrap_or(id).clone();
    named.insert(name.clone(), id.clone());
    name
}

fn settings(Found { group, hooks, node_group, .. }: &Found, pool: &mut Draft) {
    let GroupSpec {
        // They depend on what else the pool says.
        min_size: _,
        max_size: _,
        subnets: _,
        mixed_instances,
        capacity_rebalance,
        max_instance_lifetime,
        target_groups,
        load_balancers,
        suspended_processes,
        metrics,
    } = &group.spec;
    options(&group.options, pool);
    pool.set("autoScalingGroup.maxInstanceLifetime", max_instance_lifetime);
    let (metrics, unknown): (Vec<_>, Vec<_>) = metrics.iter().partition(|name| takes::metric(name));
    unknown.iter().for_each(|name| pool.note(format!("the metric {name} is not carried over")));
    pool.set("autoScalingGroup.metricsCollection.metrics", metrics);
    pool.set("capacityRebalance", capacity_rebalance.then_some(true));
    pool.set("targetGroup.arns", target_groups);
    pool.set("loadBalancer.names", load_balancers);
    let mut suspended = suspended_processes.clone();
    if !suspended.remove("AZRebalance") {
        pool.note("apply suspends AZRebalance, which removes nodes without draining them");
    }
    // When every process is suspended, AWS lists one that cannot be named in a request.
    let (suspended, unknown): (Vec<_>, Vec<_>) =
        suspended.iter().partition(|name| serde_json::from_value::<Process>(json!(name)).is_ok());
    unknown.iter().for_each(|name| pool.note(format!("the suspension of {name} is not carried over")));
    pool.set("autoScalingGroup.suspendedProcesses", suspended);
    if let Some(mixed) = mixed_instances {
        // Weights go into the sizes.
        for part in mixed.other.iter().filter(|part| !part.contains(" has weight ")) {
            pool.note(format!("not carried over from the overrides: {part}"));
        }
        pool.set("autoScalingGroup.mixedInstances", keys(json!(mixed), &["other", "instanceRequirements"]));
    }
    leave_out_types(group, pool);
    let hook =
        |(name, hook)| Value::from_iter(keys(json!(hook), &[]).into_iter().chain([("name".into(), json!(name))]));
    let hooks = hooks.iter().filter(|(name, _)| node_group.is_none() || !node_group::HOOKS.contains(&name.as_str()));
    pool.set("autoScalingGroup.lifecycleHooks", hooks.map(hook).collect::<Value>());
    if let Some(warm) = &group.warm_pool {
        pool.set("warmPool", keys(json!(warm.spec), &[]));
        pool.note("apply rebuilds the warm pool");
    }
}

/// Writes those that a new group would not have by default. An adopted group keeps the others as they are.
fn options(options: &GroupOptions, pool: &mut Draft) {
    let GroupOptions { health_checks, health_check_grace_period, termination_policies, default_instance_warmup } =
        options;
    pool.set("autoScalingGroup.healthChecks", health_checks);
    pool.set("autoScalingGroup.healthCheckGracePeriod", health_check_grace_period.filter(|seconds| *seconds > 0));
    pool.set("autoScalingGroup.terminationPolicies", termination_policies.as_ref().filter(|it| **it != ["Default"]));
    pool.set("autoScalingGroup.defaultInstanceWarmup", default_instance_warmup);
}

/// A type with a template or an image of its own, as for another architecture, may not boot the group's.
fn leave_out_types(group: &Group, pool: &mut Draft) {
    const TYPES: &str = "autoScalingGroup.mixedInstances.instanceTypes";
    let types = group.spec.mixed_instances.iter().flat_map(|mixed| &mixed.instance_types);
    let (apart, kept): (Vec<_>, Vec<_>) = types.partition(|name| group.extras.launched_otherwise.contains(*name));
    if !apart.is_empty() {
        pool.set(TYPES, if kept.is_empty() { json!(BLANK) } else { json!(kept) });
        let apart = words::some_of(apart);
        pool.ask(
            TYPES,
            &format!("{apart} had another template or image; add those that boot this pool's, or a pool for them"),
        );
    }
}

/// The keys of a model type that is spelled as the file spells it, without those that are unset.
fn keys(value: Value, except: &[&str]) -> serde_json::Map<String, Value> {
    let Value::Object(mut map) = value else { return serde_json::Map::new() };
    map.retain(|key, value| !value.is_null() && !except.contains(&key.as_str()));
    map
}
