//! A group's tags: for the cluster, for people, and for cluster-autoscaler.

use super::context::Context;
use crate::autoscaler::node_template;
use crate::config::file::Pool;
use crate::model::desired::PoolNames;
use crate::model::marks::NODE_TEMPLATE;
use crate::model::spec::{GroupTag, GroupTags};

pub fn build(context: &Context, pool: &Pool, names: &PoolNames) -> GroupTags {
    let mut tags = GroupTags::from([("Name".to_owned(), GroupTag::propagated(names.group.as_str()))]);
    if pool.is_autoscaled() {
        let shared = context.file.addons.cluster_autoscaler.iam.scope_tag.clone();
        tags.extend(shared.map(|key| (key, GroupTag::group_only("true"))));
        let discovery = context.scope.discovery_keys().into_iter().zip(["true", "owned"].map(str::to_owned));
        let zone = names.pool.zone().into_iter().flat_map(node_template::zone_tags);
        let template = zone.chain(node_template::tags(pool, context.facts));
        let template = template.map(|(key, it)| (format!("{NODE_TEMPLATE}{key}"), it));
        tags.extend(discovery.chain(template).map(|(key, value)| (key, GroupTag::group_only(value))));
    }
    tags.extend(pool.instance_tags.iter().map(|(key, value)| (key.clone(), GroupTag::propagated(value))));
    tags.insert(format!("kubernetes.io/cluster/{}", context.scope.cluster), GroupTag::propagated("owned"));
    tags
}
