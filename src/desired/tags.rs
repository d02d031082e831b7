//! A group's tags: for the cluster, for people, and for cluster-autoscaler.

use std::collections::BTreeMap;

use super::Context;
use crate::config::file::{Pool, spelling};
use crate::model::desired::PoolNames;
use crate::model::spec::{GroupTag, GroupTags};

pub const NODE_TEMPLATE: &str = "k8s.io/cluster-autoscaler/node-template/";

pub fn build(context: &Context, pool: &Pool, names: &PoolNames) -> GroupTags {
    let mut tags = GroupTags::from([("Name".to_owned(), GroupTag::propagated(names.group.as_str()))]);
    if pool.is_autoscaled() {
        let shared = context.file.addons.cluster_autoscaler.iam.scope_tag.clone();
        tags.extend(shared.map(|key| (key, GroupTag::group_only("true"))));
        let discovery = context.scope.discovery_keys().into_iter().zip(["true", "owned"].map(str::to_owned));
        let template = node_template(context, pool).into_iter().map(|(key, it)| (format!("{NODE_TEMPLATE}{key}"), it));
        tags.extend(discovery.chain(template).map(|(key, value)| (key, GroupTag::group_only(value))));
    }
    tags.extend(pool.instance_tags.iter().map(|(key, value)| (key.clone(), GroupTag::propagated(value))));
    tags.insert(format!("kubernetes.io/cluster/{}", context.scope.cluster), GroupTag::propagated("owned"));
    tags
}

/// What a node of the pool would look like. With no node to copy, cluster-autoscaler knows nothing else.
fn node_template(context: &Context, pool: &Pool) -> BTreeMap<String, String> {
    let autoscaler = &pool.autoscaling.cluster_autoscaler;
    let mut tags = BTreeMap::new();
    // cluster-autoscaler takes an empty group for Linux.
    tags.extend(pool.is_windows().then(|| ("label/kubernetes.io/os".to_owned(), "windows".to_owned())));
    tags.extend(pool.labels().into_iter().map(|(key, value)| (format!("label/{key}"), value)));

    // There is one tag for each key, so of a key's effects the strictest is written last.
    let mut taints: Vec<_> = pool.taints.iter().collect();
    taints.sort_by_key(|taint| taint.effect);
    tags.extend(taints.iter().map(|it| (format!("taint/{}", it.key), format!("{}:{}", it.value, spelling(it.effect)))));

    tags.insert("resources/ephemeral-storage".to_owned(), format!("{}Gi", pool.root_volume.size));
    let first_type = context.facts.instance_types.get(pool.first_instance_type());
    if let Some(gpus) = first_type.map(|known| known.nvidia_gpus).filter(|gpus| *gpus > 0) {
        tags.insert("resources/nvidia.com/gpu".to_owned(), gpus.to_string());
    }
    tags.extend(autoscaler.resources.iter().map(|(name, amount)| (format!("resources/{name}"), amount.clone())));

    let options = autoscaler.options.iter();
    tags.extend(options.map(|(name, it)| (format!("autoscaling-options/{}", name.to_ascii_lowercase()), it.clone())));
    tags
}
