//! A kube-aws file, with what kube-aws assumed written out.

mod pool;

use serde_json::Value;

use self::pool::Shared;
use super::draft::{Draft, text};
use super::input::{Input, Renames};
use crate::config::kube_aws_keys::{self as keys, Fate};

pub const POOL_LIST: &str = "worker.nodePools";
/// What each pool may get a copy of.
pub const SHARED: [&str; 4] = ["subnets", "amiId", "keyName", "stackTags"];

const PLUGIN: &str = "kubeAwsPlugins.clusterAutoscaler.enabled";
const ADDON: &str = "addons.clusterAutoscaler.enabled";

const ONLY_POOL: Renames = &[
    ("workerCount", "count"),
    ("worker.autoScalingGroup", "autoScalingGroup"),
    ("workerInstanceType", "instanceType"),
    ("workerRootVolumeSize", "rootVolume.size"),
    ("workerRootVolumeType", "rootVolume.type"),
    ("workerRootVolumeIOPS", "rootVolume.iops"),
    ("workerSpotPrice", "spotPrice"),
    ("workerTenancy", "tenancy"),
    ("workerSecurityGroupIds", "securityGroupIds"),
];

/// Our own files have `clusterName` and `worker` too, so it takes a key that only kube-aws has.
pub fn recognises(root: &Value) -> bool {
    root.get("clusterName").is_some() && keys::in_file().any(|(key, _)| root.get(key).is_some())
}

pub fn convert(mut input: Input) -> Draft {
    let mut file = Draft::default();
    let same = ["clusterName", "region", "kubernetesVersion", "worker.nodePoolRollingStrategy"].map(|key| (key, key));
    input.carry(&same, &mut file);
    file.require("clusterName", "the cluster's name");
    file.require("region", "the cluster's region");
    let has_one_endpoint = input.peek("externalDNSName").is_some();
    api_server(&mut input, &mut file);
    let autoscaled = input.flag(PLUGIN) == Some(true);
    if input.flag(ADDON) == Some(true) || autoscaled {
        file.set(ADDON, true);
    }
    let shared = Shared {
        autoscaled,
        subnets: subnets(&mut input, &mut file),
        ami_id: input.take("amiId"),
        key_name: input.take("keyName"),
        tags: input.pairs("stackTags"),
        drain_minutes: input.number("experimental.nodeDrainer.drainTimeout"),
    };
    let mut pools = input.items(POOL_LIST);
    if pools.is_empty() {
        pools.extend(only_pool(&mut input, has_one_endpoint));
    }
    let pools: Vec<_> = pools.into_iter().map(|theirs| pool::convert(theirs, &shared)).collect();
    if pools.iter().any(|pool| pool.get(pool::HOSTS_AUTOSCALER).is_some()) {
        file.set("addons.clusterAutoscaler.iam.credentials", "NodeRole");
    }
    pools.into_iter().for_each(|pool| file.add_pool(pool));
    file.note(
        "each pool is a new group; to drain the old one into it, add `replaces` with the name of the Auto Scaling \
         group that has its kube-aws:node-pool:name tag",
    );
    file.note("kube-aws added the cluster's worker security group to every pool; add its id to securityGroupIds");
    input.report(&mut file, |path| advice(keys::in_file().find(|(key, _)| *key == path)));
    file
}

/// Before it had pools, kube-aws made one group of workers from keys at the top, or from their defaults.
fn only_pool(input: &mut Input, is_that_old: bool) -> Option<Input> {
    let mut theirs = Draft::default();
    input.carry(ONLY_POOL, &mut theirs);
    let is_given = ONLY_POOL.iter().any(|(_, key)| theirs.get(key).is_some());
    theirs.set("name", "workers");
    (is_given || is_that_old).then(|| Input::new(theirs.into_keys()))
}

/// A kube-aws cluster is not one of EKS's.
fn api_server(input: &mut Input, file: &mut Draft) {
    let wanted = input.take("worker.apiEndpointName");
    let endpoints = input.read("apiEndpoints", |list| list.as_array().cloned()).unwrap_or_default();
    let chosen = endpoints.iter().find(|it| wanted.as_ref().is_none_or(|name| it.get("name") == Some(name)));
    if !endpoints.is_empty() {
        file.note("`apiEndpoints` is not carried over, apart from the dnsName that workers use");
    }
    let host = chosen.and_then(|it| text(it.get("dnsName")?)).or_else(|| input.text("externalDNSName"));
    file.set("apiServer.endpoint", host.map(|host| format!("https://{host}")));
    file.set("apiServer.serviceCIDR", input.take("serviceCIDR"));
    file.require_api_server();
}

/// Writes the subnets, and gives each one's name and whether it is private.
fn subnets(input: &mut Input, file: &mut Draft) -> Vec<(String, bool)> {
    let mut listed = input.items("subnets");
    if listed.is_empty() {
        listed.push(Input::new(Value::Null));
    }
    let (mut names, mut written) = (Vec::new(), Vec::new());
    for (index, mut theirs) in listed.into_iter().enumerate() {
        let name = theirs.text("name").unwrap_or_else(|| format!("Subnet{index}"));
        let mut ours = Draft::default();
        ours.set("name", &name);
        theirs.carry(&[("id", "id"), ("idFromStackOutput", "idFromStackOutput")], &mut ours);
        if ours.get("idFromStackOutput").is_none() {
            ours.require("id", "the subnet that kube-aws made, which lasts only as long as its stack");
        }
        let private = theirs.flag("private") == Some(true);
        theirs.report(&mut ours, |_| Some("poolwright creates no network".to_owned()));
        written.push(file.absorb(&format!("subnet {name}"), ours));
        names.push((name, private));
    }
    file.set("subnets", written);
    names
}

fn advice(known: Option<(&str, Fate)>) -> Option<String> {
    Some(match known?.1 {
        Fate::Skipped => "poolwright manages node pools, not the control plane, the network or add-ons".to_owned(),
        Fate::Warned(advice) | Fate::Refused(advice) => advice.replace("`preBootstrapCommands`", "`userData`"),
        Fate::Moved(key) => format!("it is now `{key}`"),
    })
}
