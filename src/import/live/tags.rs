//! A live group's tags: what cluster-autoscaler is told, and the user's own.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Fleet, Found};
use crate::config::rules::takes;
use crate::import::draft::Draft;
use crate::model::live::Group;
use crate::model::marks::{self, AUTOSCALER_PREFIX, NODE_TEMPLATE, discovery_keys};
use crate::model::spec::Tags;

/// On a new group, these would make it pass for one of that tool's.
const OTHER_TOOLS: [&str; 6] = [marks::PREFIX, "aws:", "eks:", "alpha.eksctl.io/", "eksctl.", "kube-aws:"];
const OPTIONS: [&str; 5] = [
    "scaleDownUtilizationThreshold",
    "scaleDownGpuUtilizationThreshold",
    "scaleDownUnneededTime",
    "scaleDownUnreadyTime",
    "ignoreDaemonSetsUtilization",
];

/// Whether cluster-autoscaler would find the group.
pub fn is_discoverable(cluster: &str, group: &Group) -> bool {
    let [enabled, own] = discovery_keys(cluster).map(|key| group.tags.contains_key(&key));
    // Early releases of the Terraform EKS module gave the cluster's tag to every group, beside this one.
    enabled || (own && group.tag(&format!("{AUTOSCALER_PREFIX}disabled")).is_none())
}

/// Whether anything shows that the cluster runs cluster-autoscaler. The discovery tags of a managed node group do not,
/// since EKS puts them on every one.
pub fn shows_autoscaler(fleet: &Fleet) -> bool {
    let is_meant = |group: &Group| {
        group.tag(marks::EKS_NODE_GROUP).is_none() || group.tags.keys().any(|key| key.starts_with(NODE_TEMPLATE))
    };
    let mut groups = fleet.groups.iter().map(|found| &found.group);
    fleet.autoscaler_role.is_some() || groups.any(|group| is_discoverable(&fleet.cluster, group) && is_meant(group))
}

/// Call it once the pool has the labels and taints of its user data.
pub fn convert(fleet: &Fleet, Found { group, template, .. }: &Found, adopts: bool, pool: &mut Draft) {
    let cluster = &fleet.cluster;
    let (discovery, membership) = (discovery_keys(cluster), format!("kubernetes.io/cluster/{cluster}"));
    let autoscaled = is_autoscaled(fleet, group, pool);
    let mut launched = template.as_ref().map(|data| data.tag_specifications.clone()).unwrap_or_default();
    let on_instances = launched.remove("instance").unwrap_or_default();

    // A group's tag wins over its template's only where it reaches the instances.
    let mut all = group.plain_tags();
    let reaches = |key: &String| group.tags.get(key).is_some_and(|tag| tag.propagate);
    all.extend(on_instances.clone().into_iter().filter(|(key, _)| !reaches(key)));
    all.retain(|key, _| !discovery.contains(key) && *key != membership);

    let mut node = NodeTemplate::of(pool, group);
    let (mut own, mut staying, mut lost) = (Tags::new(), BTreeSet::new(), BTreeSet::new());
    for (key, value) in all {
        if autoscaled && node.take(&key, &value).is_some() {
            continue;
        }
        let is_needed = !adopts || key == "Name" || reaches(&key) || on_instances.contains_key(&key);
        if is_needed && !is_a_tools(&key) && takes::instance_tag(cluster, &key, &value) {
            own.insert(key, value);
        } else if adopts && group.tags.contains_key(&key) {
            staying.insert(key);
        } else {
            lost.insert(key);
        }
    }
    // The group gets this name by default, but its template does not.
    if adopts && !on_instances.contains_key("Name") {
        own.retain(|key, value| key != "Name" || value != group.name.as_str());
    }
    for (resource, path) in [("volume", "volumeTags"), ("network-interface", "networkInterfaceTags")] {
        let tags = launched.remove(resource).unwrap_or_default().into_iter();
        let (kept, dropped): (Tags, Tags) = tags
            .filter(|(key, value)| own.get(key) != Some(value))
            .partition(|(key, value)| !is_a_tools(key) && takes::tag(key, value));
        pool.set(path, kept);
        lost.extend(dropped.into_keys());
    }
    for resource in launched.keys() {
        pool.note(format!("the template's tags for the resource type {resource} are not carried over"));
    }
    pool.set("instanceTags", own);
    report(staying, "stay on the group, unmanaged", pool);
    report(lost, "are not carried over", pool);

    if adopts && group.tag(&membership) != Some("owned") {
        pool.note(format!("apply sets the tag {membership} to owned"));
    }
    if autoscaled && !discovery.iter().all(|key| group.tags.contains_key(key)) {
        pool.note("apply adds the other discovery tag, so cluster-autoscaler may begin to scale this group");
    }
    if autoscaled {
        check_switch(group.tag(marks::AUTOSCALER_ENABLED), pool);
        node.write(pool);
    }
}

/// `value` is that of an autoscaled group's `enabled` tag, which poolwright sets to `true`.
pub fn check_switch(value: Option<&str>, pool: &mut Draft) {
    if value.is_some_and(|it| it.eq_ignore_ascii_case("false")) {
        let tag = marks::AUTOSCALER_ENABLED;
        pool.ask(
            "autoscaling",
            &format!("the tag {tag} is false, which cluster-autoscaler heeds only if told to; remove this if it does"),
        );
    }
}

fn is_a_tools(key: &str) -> bool {
    OTHER_TOOLS.iter().any(|prefix| key.starts_with(prefix))
}

fn is_autoscaled(fleet: &Fleet, group: &Group, pool: &mut Draft) -> bool {
    if !is_discoverable(&fleet.cluster, group) {
        return false;
    }
    if group.tag(marks::EKS_NODE_GROUP).is_none() {
        return true;
    }
    let has_range = group.spec.min_size < group.spec.max_size;
    let autoscaled = has_range && shows_autoscaler(fleet);
    if has_range && !autoscaled {
        pool.note(
            "the pool is not autoscaled: EKS tags every node group for cluster-autoscaler, and nothing else shows that \
             one runs. If one does, set autoscaling.clusterAutoscaler.enabled and addons.clusterAutoscaler",
        );
    }
    autoscaled
}

/// Nobody chose a tool's own tags, so they are not listed.
fn report(mut keys: BTreeSet<String>, fate: &str, pool: &mut Draft) {
    let count = keys.len();
    keys.retain(|key| !is_a_tools(key));
    if keys.len() < count {
        pool.note(format!("the tags by which AWS or another tool knows its own resources {fate}"));
    }
    if !keys.is_empty() {
        pool.note(format!("these tags {fate}: {}", Vec::from_iter(keys).join(", ")));
    }
}

/// The keys from which poolwright writes the `node-template` tags.
#[derive(Default)]
struct NodeTemplate {
    labels: Tags,
    taints: Vec<Value>,
    resources: Tags,
    options: Tags,
    /// Whether poolwright writes the user data, so that one more label or taint would change the nodes.
    registers: bool,
    /// kops labels a node by its instance's tags, so these have to go on reaching it.
    labels_by_tags: bool,
}

impl NodeTemplate {
    fn of(pool: &Draft, group: &Group) -> Self {
        fn written<T: serde::de::DeserializeOwned + Default>(pool: &Draft, path: &str) -> T {
            pool.get(path).and_then(|value| T::deserialize(value).ok()).unwrap_or_default()
        }
        Self {
            labels: written(pool, "nodeLabels"),
            taints: written(pool, "taints"),
            registers: pool.get("image.family") != Some(&json!("Custom")),
            labels_by_tags: ["kops.k8s.io/instancegroup", "k8s.io/role/node"].iter().any(|it| group.tag(it).is_some()),
            ..Self::default()
        }
    }

    /// `None` for a tag that no key of ours stands for.
    fn take(&mut self, key: &str, value: &str) -> Option<()> {
        let (kind, name) = key.strip_prefix(NODE_TEMPLATE)?.split_once('/')?;
        match kind {
            "label" if self.labels_by_tags => return None,
            "label" if self.labels.contains_key(name) => {}
            "label" if !self.registers && takes::label(name, value) => {
                drop(self.labels.insert(name.into(), value.into()))
            }
            // This one is replaced even if it lacks its effect, as some that eksctl wrote do.
            "taint" if self.taints.iter().any(|taint| taint["key"] == name) => {}
            "taint" if !self.registers => {
                let (value, effect) = value.split_once(':').filter(|(it, effect)| takes::taint(name, it, effect))?;
                self.taints.push(json!({"key": name, "value": value, "effect": effect}));
            }
            "resources" if takes::resource(name, value) => drop(self.resources.insert(name.into(), value.into())),
            "autoscaling-options" if takes::autoscaler_option(name, value) => {
                self.options.insert(OPTIONS.into_iter().find(|it| it.eq_ignore_ascii_case(name))?.into(), value.into());
            }
            _ => return None,
        }
        Some(())
    }

    fn write(self, pool: &mut Draft) {
        if !self.resources.contains_key("ephemeral-storage") {
            pool.note("apply adds the tag that tells cluster-autoscaler the size of the nodes' ephemeral storage");
        }
        pool.set("autoscaling.clusterAutoscaler.enabled", true);
        pool.set("autoscaling.clusterAutoscaler.resources", self.resources);
        pool.set("autoscaling.clusterAutoscaler.options", self.options);
        pool.set("nodeLabels", self.labels);
        pool.set("taints", self.taints);
    }
}
