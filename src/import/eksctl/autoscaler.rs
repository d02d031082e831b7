//! Whether the cluster runs cluster-autoscaler, which groups it scales, and as whom.

use serde_json::Value;

use super::{Context, POOL_LISTS, Running};
use crate::import::draft::{Draft, text};
use crate::import::input::{Input, get, switch};
use crate::model::marks::{AUTOSCALER_PREFIX, is_discovery_key};
use crate::model::partition::Partition;

const ADDON: &str = "addons.clusterAutoscaler";
const NODE_POLICY: &str = "iam.withAddonPolicies.autoScaler";
const SUPPORT: &str = "clusterAutoscalerSupport.enabled";

/// The lists that may give it a role: their credentials, and an entry's keys for its service account and its role.
const IDENTITIES: [(&str, &str, &str, &str); 2] = [
    ("iam.podIdentityAssociations", "PodIdentity", "serviceAccountName", "roleARN"),
    ("iam.serviceAccounts", "IRSA", "metadata.name", "attachRoleARN"),
];

pub struct Autoscaler {
    /// Something in the file is there only for cluster-autoscaler.
    is_present: bool,
    /// How it gets a role of its own, and that role's ARN.
    identity: Option<(&'static str, Option<String>)>,
}

impl Autoscaler {
    pub fn find(input: &Input, region: &str, running: Option<&Running>) -> Self {
        let items = |path: &str| input.peek(path).and_then(Value::as_array).into_iter().flatten();
        let identity = IDENTITIES.into_iter().find_map(|(list, credentials, account, role)| {
            let is_named =
                |it: &Value| get(it, account).and_then(text).is_some_and(|it| it.contains("cluster-autoscaler"));
            let entry = items(list).find(|it| is_on(it, "wellKnownPolicies.autoScaler") || is_named(it))?;
            let by_name = || {
                let (account, name) = (&running?.account, text(get(entry, "roleName")?)?);
                Some(format!("arn:{}:iam::{account}:role/{name}", Partition::of(region).id))
            };
            Some((credentials, get(entry, role).and_then(text).or_else(by_name)))
        });
        let is_tagged = |tags: Option<&Value>| keys(tags).any(|key| key.starts_with(AUTOSCALER_PREFIX));
        let is_for_it =
            |it: &Value| is_on(it, NODE_POLICY) || is_on(it, "propagateASGTags") || is_tagged(get(it, "tags"));
        let in_groups = POOL_LISTS.into_iter().flat_map(items).any(is_for_it);
        Self { is_present: identity.is_some() || in_groups || is_tagged(input.peek("metadata.tags")), identity }
    }

    /// Without a role of its own it has the nodes', so the pools whose groups granted it that go on doing so.
    pub fn write(&self, pools: &mut [Draft], file: &mut Draft) {
        let is_host = |pool: &Draft| pool.get(SUPPORT).is_some();
        let stays_up = |pool: &Draft| pool.get("autoScalingGroup.minSize").is_some_and(|min| *min != 0);
        let unmark = |pool: &mut Draft| {
            pool.unset(SUPPORT);
            pool.note(format!("`{NODE_POLICY}` does not give the nodes' role the permissions of cluster-autoscaler"));
        };
        pools.iter_mut().filter(|pool| is_host(pool) && !can_host(pool)).for_each(unmark);
        if let Some((credentials, role)) = &self.identity {
            file.set(&format!("{ADDON}.enabled"), true);
            file.set(&format!("{ADDON}.iam.credentials"), credentials);
            file.set(&format!("{ADDON}.iam.roleArn"), role);
        } else if pools.iter().any(|pool| is_host(pool) && stays_up(pool)) {
            file.set(&format!("{ADDON}.enabled"), true);
            return file.set(&format!("{ADDON}.iam.credentials"), "NodeRole");
        }
        pools.iter_mut().filter(|pool| is_host(pool)).for_each(unmark);
    }
}

/// Whether cluster-autoscaler finds the group. A group that lends it its role is marked as a place for it.
pub fn scales(group: &mut Input, context: Context, pool: &mut Draft) -> bool {
    let has_policy = group.flag(NODE_POLICY) == Some(true);
    pool.set(SUPPORT, has_policy.then_some(true));
    // An autoscaled pool always has the tags that this asks for.
    group.flag("propagateASGTags");
    if context.managed {
        // EKS tags every managed group for it, whether or not it runs.
        return context.cluster.autoscaler.is_present;
    }
    let live = context.live.into_iter().flat_map(|live| live.tags.keys());
    let mut tags = keys(group.peek("tags")).chain(context.cluster.tags.keys()).chain(live);
    has_policy || tags.any(|key| is_discovery_key(&context.cluster.name, key))
}

/// Whether its pod could run on the pool and reach the node's credentials.
fn can_host(pool: &Draft) -> bool {
    let is_windows = pool.get("image.family").and_then(Value::as_str).is_some_and(|it| it.starts_with("Windows"));
    !is_windows && pool.get("metadataOptions.httpPutResponseHopLimit").is_none_or(|hops| *hops != 1)
}

fn is_on(value: &Value, path: &str) -> bool {
    get(value, path).and_then(switch) == Some(true)
}

fn keys(map: Option<&Value>) -> impl Iterator<Item = &String> {
    map.and_then(Value::as_object).into_iter().flat_map(|map| map.keys())
}
