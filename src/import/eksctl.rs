//! An eksctl `ClusterConfig`: its `nodeGroups` and `managedNodeGroups`.
//!
//! A key of a group that is not read here is listed as work left, unless it is known to change nothing on a node.

mod addon_policies;
mod autoscaler;
mod boot;
mod capacity;
mod iam;
mod image;
mod machine;
mod network;
mod tags;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use self::autoscaler::Autoscaler;
use self::network::Network;
use super::draft::{Draft, text};
use super::input::{Input, Renames, get, switch};
use super::live::boot::DRAINED_BY;
use super::live::image::{Published, published};
use crate::image::versions::{may_join, minor};
use crate::model::ids::GroupName;
use crate::model::live::Group;
use crate::model::marks::EKS_NODE_GROUP;

pub const POOL_LISTS: [&str; 2] = ["nodeGroups", "managedNodeGroups"];
/// What each pool may get a copy of.
pub const SHARED: [&str; 4] = ["metadata.tags", "vpc.subnets", "vpc.sharedNodeSecurityGroup", "availabilityZones"];

const SAME: Renames = &[
    ("name", "name"),
    ("classicLoadBalancerNames", "loadBalancer.names"),
    ("targetGroupARNs", "targetGroup.arns"),
    // EKS launches that many nodes before it drains any.
    ("updateConfig.maxUnavailable", "rollout.maxSurge"),
];

/// What AWS says of the cluster that a file describes.
#[derive(Clone, Debug, Default)]
pub struct Running {
    pub account: String,
    /// Of the control plane, such as `1.34`.
    pub version: Option<String>,
    /// The cluster's subnets, and whether each is a public one.
    pub public: BTreeMap<String, bool>,
    /// The zone of each subnet that exists, of those here and those in the file.
    pub zones: BTreeMap<String, String>,
    /// The Auto Scaling groups of the cluster's node groups.
    pub groups: Vec<Group>,
    /// The name of the image of each group's newest node, if it is one of AWS's.
    pub images: BTreeMap<GroupName, String>,
}

impl Running {
    fn group(&self, name: &str, managed: bool) -> Option<&Group> {
        let is_it = |group: &&Group| match group.tag(EKS_NODE_GROUP) {
            Some(tagged) => managed && tagged == name,
            None => !managed && group.tag("alpha.eksctl.io/nodegroup-name") == Some(name),
        };
        self.groups.iter().filter(|group| !group.deleting).find(is_it)
    }

    fn image(&self, group: &Group) -> Option<Published> {
        published(self.images.get(&group.name)?)
    }

    /// The version of Kubernetes that every group with a known image runs.
    fn nodes_version(&self) -> Option<String> {
        let mut versions = self.groups.iter().filter_map(|group| Some(self.image(group)?.kubernetes));
        versions.next().filter(|first| versions.all(|other| other == *first))
    }
}

/// What each group takes from the rest of the file.
struct Cluster {
    name: String,
    region: String,
    /// The nodes' minor version of Kubernetes.
    minor: Option<u32>,
    /// The control plane's version, if it was looked up.
    plane: Option<String>,
    /// The CNI is set up so that a node has addresses for more or fewer pods than its image assumes.
    changes_max_pods: bool,
    tags: Map<String, Value>,
    with_oidc: bool,
    shared_security_group: Option<String>,
    autoscaler: Autoscaler,
}

/// What a group is, beyond its own keys.
#[derive(Clone, Copy)]
struct Context<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    managed: bool,
    /// It launches from a template of the user's, so eksctl's defaults for a machine do not apply.
    has_template: bool,
    live: Option<&'a Group>,
    /// What its nodes run, which the file need not say any more.
    runs: Option<&'a Published>,
}

pub fn recognises(root: &Value) -> bool {
    let text = |key| root.get(key).and_then(Value::as_str);
    text("kind") == Some("ClusterConfig") && text("apiVersion").is_none_or(|it| it.starts_with("eksctl.io/"))
}

pub fn convert(mut input: Input, running: Option<&Running>) -> Draft {
    let mut file = Draft::default();
    let cluster = cluster(&mut input, running, &mut file);
    let mut network = Network::read(&mut input, &cluster.region, running, &mut file);
    let mut pools = Vec::new();
    for (list, managed) in POOL_LISTS.into_iter().zip([false, true]) {
        for group in input.items(list) {
            let name = group.peek("name").and_then(text).unwrap_or_default();
            let live = running.and_then(|it| it.group(&name, managed));
            let runs = running.zip(live).and_then(|(running, group)| running.image(group));
            let has_template = group.peek("launchTemplate").is_some();
            pools.push(pool(
                group,
                Context { cluster: &cluster, name: &name, managed, has_template, live, runs: runs.as_ref() },
                &mut network,
            ));
        }
        if input.take(list).is_some() {
            file.check(format!("`{list}` is not carried over: it is not a list"));
        }
    }
    cluster.autoscaler.write(&mut pools, &mut file);
    pools.into_iter().for_each(|pool| file.add_pool(pool));
    network.write(&mut file);
    file.note(
        "nodes lack the labels that eksctl and EKS add, such as alpha.eksctl.io/nodegroup-name, node-lifecycle and \
         eks.amazonaws.com/capacityType; have pods select on labels of your own",
    );
    if input.take("outpost").is_some() {
        file.check(
            "`outpost` is not carried over: poolwright's nodes cannot join a control plane on an Outpost".into(),
        );
    }
    if input.peek("accessConfig.authenticationMode").is_some_and(|mode| mode == "CONFIG_MAP") {
        file.check("the cluster takes no access entries: add each pool's role to the aws-auth ConfigMap".into());
    }
    input.report(&mut file, cluster_advice);
    file
}

fn cluster(input: &mut Input, running: Option<&Running>, file: &mut Draft) -> Cluster {
    input.take("apiVersion");
    input.take("kind");
    input.carry(&[("metadata.name", "clusterName"), ("metadata.region", "region")], file);
    let [name, region] = ["clusterName", "region"].map(|key| file.get(key).and_then(text).unwrap_or_default());
    file.require("clusterName", "the cluster's name");
    file.require("region", "the cluster's region");
    file.set("accountId", running.map(|it| &it.account));
    let plane = running.and_then(|it| it.version.clone());
    Cluster {
        minor: version(input, running.and_then(Running::nodes_version), plane.as_deref(), file),
        plane,
        changes_max_pods: changes_max_pods(input),
        autoscaler: Autoscaler::find(input, &region, running),
        tags: input.pairs("metadata.tags"),
        with_oidc: input.flag("iam.withOIDC") == Some(true),
        shared_security_group: input.text("vpc.sharedNodeSecurityGroup"),
        name,
        region,
    }
}

/// A file often keeps the version that the cluster was created with.
fn version(input: &mut Input, nodes: Option<String>, plane: Option<&str>, file: &mut Draft) -> Option<u32> {
    let written = input.text("metadata.version").filter(|it| !["auto", "default", "latest"].contains(&it.as_str()));
    let nodes = nodes.filter(|nodes| plane.is_some_and(|plane| may_join(nodes, plane)));
    let version = match (written.as_deref(), nodes.as_deref(), plane) {
        (written, Some(nodes), _) => {
            if let Some(written) = written.filter(|written| *written != nodes) {
                file.note(format!("`metadata.version` is {written}, and the pools get the {nodes} that nodes run"));
            }
            Some(nodes)
        }
        (Some(node), None, Some(plane)) if !may_join(node, plane) => {
            file.note(format!("`metadata.version` is {node}, and the pools get the control plane's {plane}"));
            Some(plane)
        }
        (Some(node), None, plane) if plane != Some(node) => {
            file.note("kubernetesVersion is `metadata.version`; correct it if the cluster has been upgraded since");
            Some(node)
        }
        (node, None, plane) => node.or(plane),
    };
    file.set("kubernetesVersion", version);
    minor(version?)
}

fn changes_max_pods(input: &Input) -> bool {
    const SWITCHES: [&str; 2] = ["ENABLE_PREFIX_DELEGATION", "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"];
    let addons = input.peek("addons").and_then(Value::as_array).into_iter().flatten();
    let mut settings = addons.filter_map(|it| serde_saphyr::from_str(get(it, "configurationValues")?.as_str()?).ok());
    let is_on = |values: &Value, name: &str| get(values, &format!("env.{name}")).and_then(switch) == Some(true);
    let family = input.peek("kubernetesNetworkConfig.ipFamily").and_then(text);
    family.is_some_and(|it| it.eq_ignore_ascii_case("IPv6"))
        || settings.any(|values: Value| SWITCHES.iter().any(|name| is_on(&values, name)))
}

fn pool(mut group: Input, context: Context, network: &mut Network) -> Draft {
    let mut pool = Draft::default();
    group.carry(SAME, &mut pool);
    replaces(context, &mut pool);
    labels(&mut group, &mut pool);
    taints(&mut group, &mut pool);
    let autoscaled = autoscaler::scales(&mut group, context, &mut pool);
    capacity::convert(&mut group, context, autoscaled, &mut pool);
    tags::convert(&mut group, context, &mut pool);
    iam::convert(&mut group, context, &mut pool);
    image::convert(&mut group, context, &mut pool);
    machine::convert(&mut group, context, &mut pool);
    boot::convert(&mut group, context, &mut pool);
    boot::check_max_pods(context, &mut pool);
    network.place(&mut group, context, &mut pool);
    metrics(&mut group, &mut pool);
    pool.set("autoScalingGroup.maxInstanceLifetime", group.number("maxInstanceLifetime").filter(|it| *it > 0));
    let percentage = group.number("updateConfig.maxUnavailablePercentage");
    pool.set("rollout.maxSurge", percentage.map(|it| format!("{it}%")));
    if !group.texts("asgSuspendProcesses").is_empty() {
        pool.note("`asgSuspendProcesses` is not carried over: eksctl suspended these only during a stack update");
    }
    group.report_losses(&mut pool, group_advice);
    pool
}

fn replaces(context: Context, pool: &mut Draft) {
    match context.live {
        _ if context.managed => pool.set("replaces.nodeGroup", Some(context.name).filter(|name| !name.is_empty())),
        Some(group) => pool.set("replaces", group.name.as_str()),
        None if context.cluster.plane.is_some() => {
            pool.note("the look-up found no group of this name, so the pool replaces none");
        }
        None => pool.note(
            "this is a new group; to drain the old one into it, add `replaces` with the name of its Auto Scaling \
             group, which an import with credentials fills in",
        ),
    }
}

fn labels(group: &mut Input, pool: &mut Draft) {
    let mut labels = group.pairs("labels");
    for key in DRAINED_BY {
        if labels.remove(key).is_some() {
            pool.check(format!(
                "the label {key} is not carried over: deleting the old group drains every node with it"
            ));
        }
    }
    pool.set("nodeLabels", labels);
}

/// A list like ours, or the older map of `key: value:Effect`.
fn taints(group: &mut Input, pool: &mut Draft) {
    let mut taints = group.each("taints", pool, |taint, ours| {
        taint.carry(&[("key", "key"), ("value", "value"), ("effect", "effect")], ours);
        ours.require("key", "the taint's key");
        ours.require("effect", "NoSchedule, PreferNoSchedule or NoExecute");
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
        "metadata.annotations" | "metadata.accountID" | "metadata.forceUpdateVersion" => "it is for eksctl itself",
        _ if path == "metadata" || path.contains('.') => return None,
        _ => "poolwright takes only the node groups, and the cluster stays with eksctl",
    };
    Some(advice.to_owned())
}

fn group_advice(path: &str) -> Option<String> {
    let advice = match path {
        "overrideBootstrapCommand" => "use kubelet.flags and preBootstrapCommands, or the family Custom with userData",
        "preBootstrapCommands" => "it takes a list of text, and a family that runs commands",
        "kubeletExtraConfig" => "on this family, use kubelet.flags or bottlerocket.settings",
        "nodeRepairConfig" => "EKS repairs only the nodes of its own groups",
        "connectionTracking" => "nodes get EC2's default timeouts",
        "containerRuntime" => "nodes run the image's own runtime",
        "outpostARN" => "give the pool the Outpost's subnets, and types and volumes that it has",
        "releaseVersion" => "choose the image with image.version or amiId",
        "volumeName" => "rootVolume is always the disk that holds images and pods' storage",
        "instanceSelector.allow" | "instanceSelector.deny" => {
            "use allowedInstanceTypes or excludedInstanceTypes under instanceRequirements, with `*` for any text"
        }
        _ => return None,
    };
    Some(advice.to_owned())
}
