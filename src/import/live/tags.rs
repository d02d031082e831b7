//! A live group's tags: what cluster-autoscaler is told, and the user's own.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Found;
use crate::import::draft::Draft;
use crate::model::marks;
use crate::model::spec::Tags;

const NODE_TEMPLATE: &str = "k8s.io/cluster-autoscaler/node-template/";
/// On a new group, these would make it pass for one of that tool's.
const OTHER_TOOLS: [&str; 5] = ["aws:", "eks:", "alpha.eksctl.io/", "eksctl.", "kube-aws:"];
const OPTIONS: [&str; 5] = [
    "scaleDownUtilizationThreshold",
    "scaleDownGpuUtilizationThreshold",
    "scaleDownUnneededTime",
    "scaleDownUnreadyTime",
    "ignoreDaemonSetsUtilization",
];

pub fn convert(cluster: &str, Found { group, template, .. }: &Found, adopts: bool, pool: &mut Draft) {
    let discovery = [marks::AUTOSCALER_ENABLED.to_owned(), format!("k8s.io/cluster-autoscaler/{cluster}")];
    let autoscaled = discovery.iter().any(|key| group.tags.contains_key(key));
    let membership = format!("kubernetes.io/cluster/{cluster}");
    let is_written_anyway = |key: &String| discovery.contains(key) || *key == membership;
    let is_a_tools = |key: &str| key.starts_with(marks::PREFIX) || OTHER_TOOLS.iter().any(|it| key.starts_with(it));
    let (mut own, mut node, mut left) = (Tags::new(), NodeTemplate::default(), Vec::new());
    for (resource, tags) in template.iter().flat_map(|data| &data.tag_specifications) {
        for (key, value) in tags {
            if resource != "instance" || is_a_tools(key) {
                pool.note(format!("the template's {resource} tag {key} is not carried over"));
            } else if !is_written_anyway(key) {
                own.insert(key.clone(), value.clone());
            }
        }
    }
    for (key, tag) in group.tags.iter().filter(|(key, _)| !is_written_anyway(key)) {
        if autoscaled && node.take(key, &tag.value).is_some() {
            continue;
        }
        if (tag.propagate || key == "Name") && !is_a_tools(key) {
            own.insert(key.clone(), tag.value.clone());
        } else {
            left.push(key.as_str());
        }
    }
    own.retain(|key, value| !(key == "Name" && adopts && value == group.name.as_str()));
    pool.set("instanceTags", own);
    if !left.is_empty() {
        let fate = if adopts { "stay on the group, unmanaged" } else { "are not carried over" };
        pool.note(format!("these tags {fate}: {}", left.join(", ")));
    }
    if group.tag(&membership) != Some("owned") {
        pool.note(format!("apply sets the tag {membership} to owned"));
    }
    if autoscaled && !discovery.iter().all(|key| group.tags.contains_key(key)) {
        pool.note("apply adds the other discovery tag, so cluster-autoscaler may begin to scale this group");
    }
    if autoscaled {
        node.write(pool);
    }
}

#[derive(Default)]
struct NodeTemplate {
    labels: Tags,
    taints: Vec<Value>,
    resources: Tags,
    options: BTreeMap<&'static str, String>,
}

impl NodeTemplate {
    /// `None` for a tag that no key of ours stands for.
    fn take(&mut self, key: &str, value: &str) -> Option<()> {
        match key.strip_prefix(NODE_TEMPLATE)?.split_once('/')? {
            ("label", name) => drop(self.labels.insert(name.to_owned(), value.to_owned())),
            ("resources", name) => drop(self.resources.insert(name.to_owned(), value.to_owned())),
            ("taint", name) => {
                let (value, effect) = value.rsplit_once(':')?;
                self.taints.push(json!({"key": name, "value": value, "effect": effect}));
            }
            ("autoscaling-options", name) => {
                self.options.insert(OPTIONS.into_iter().find(|it| it.eq_ignore_ascii_case(name))?, value.to_owned());
            }
            _ => return None,
        }
        Some(())
    }

    fn write(self, pool: &mut Draft) {
        if !self.resources.contains_key("ephemeral-storage") {
            pool.note("apply adds the tag that tells cluster-autoscaler the size of the root disk");
        }
        pool.set("autoscaling.clusterAutoscaler.enabled", true);
        pool.set("autoscaling.clusterAutoscaler.resources", self.resources);
        pool.set("autoscaling.clusterAutoscaler.options", self.options);
        pool.set("nodeLabels", self.labels);
        pool.set("taints", self.taints);
    }
}
