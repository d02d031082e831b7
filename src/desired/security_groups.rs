//! Which security groups a pool's nodes get.
//!
//! The load balancer controller opens a node's ports in the one group that is tagged for the cluster, and fails on a
//! node that has two. EKS tags the cluster's own group, and other tools tag the groups that they make for nodes.

use std::collections::BTreeSet;

use serde_json::json;

use super::context::Context;
use crate::config::file::Pool;
use crate::config::rules::Section;
use crate::model::desired::PoolNames;
use crate::model::facts::Lookup;
use crate::model::fingerprint::{Input, Stamp};
use crate::model::live::Version;
use crate::model::words;

/// The groups that nodes are compared by. These follow the file, so a tag that somebody sets on a group replaces none.
pub fn declared(context: &Context, pool: &Pool, names: &PoolNames) -> BTreeSet<String> {
    let both = with_clusters(context, pool);
    // Writing `false` replaces no node where a tag has kept the cluster's group off them all.
    let was_left_off = || {
        let is_as_before = |stamp: &Stamp| stamp.fingerprint.is_of(Input::SecurityGroups, &json!(both));
        let launched = launched(context, names).filter(|it| it.data.security_group_ids == pool.security_groups());
        launched.is_some_and(|it| it.stamp.as_ref().is_some_and(is_as_before))
            && running_with_clusters(context, names) == 0
    };
    if pool.cluster_security_group == Some(false) && !was_left_off() { pool.security_groups() } else { both }
}

/// The groups that new nodes get.
pub fn attached(context: &Context, pool: &Pool, names: &PoolNames) -> BTreeSet<String> {
    let own = pool.security_groups();
    let brings_one = if context.facts.launch.unchecked.contains_key(&Lookup::SecurityGroups) {
        // The tags cannot be read, so go by what a run that could read them decided.
        let before = launched(context, names).map(|it| &it.data.security_group_ids);
        before.is_some_and(|ids| {
            !ids.is_disjoint(&own) && context.cluster.security_group.is_none_or(|id| !ids.contains(id))
        })
    } else {
        !tagged(context, &own).is_empty()
    };
    if pool.cluster_security_group.unwrap_or(!brings_one) { with_clusters(context, pool) } else { own }
}

fn with_clusters(context: &Context, pool: &Pool) -> BTreeSet<String> {
    pool.security_groups().into_iter().chain(context.cluster.security_group.cloned()).collect()
}

/// How many of the pool's nodes have the cluster's group.
fn running_with_clusters(context: &Context, names: &PoolNames) -> usize {
    let running = context.live.groups.get(&names.group).into_iter().flat_map(|group| group.running());
    let versions = running.filter_map(|instance| context.live.version(instance.launch.as_ref()?));
    versions
        .filter(|it| context.cluster.security_group.is_some_and(|id| it.data.security_group_ids.contains(id)))
        .count()
}

pub fn check(context: &Context, pool: &Pool, names: &PoolNames, section: &mut Section) {
    let attached = attached(context, pool, names);
    let (tagged, tag) = (tagged(context, &attached), tag(context));
    if tagged.len() > 1 {
        let message = format!(
            "security groups {} each have the tag {tag}, and the load balancer controller fails on a node with two",
            words::some_of(&tagged)
        );
        let (path, hint) = match pool.cluster_security_group {
            Some(true) => ("clusterSecurityGroup", "remove this key, or take the tag off the pool's own group"),
            _ => ("securityGroupIds", "keep one of them, or take the tag off the others"),
        };
        // Where the group launches such nodes already, an error would hold up every other command.
        match launched(context, names).is_some_and(|it| it.data.security_group_ids.is_superset(&attached)) {
            true => section.warning(path, message, hint),
            false => section.error(path, message, hint),
        }
    }
    let left_off = context.cluster.security_group.filter(|id| !attached.contains(*id));
    if let Some(id) = left_off.filter(|_| pool.cluster_security_group.is_none()) {
        let count = running_with_clusters(context, names);
        if count > 0 {
            let message = format!(
                "new nodes do not get the cluster's security group {id}, since the pool has its own with the tag \
                 {tag}; it is still on {}",
                words::count(count, "running node")
            );
            section.warning("securityGroupIds", message, "write `clusterSecurityGroup: false` to replace them");
        }
    }
}

fn tag(context: &Context) -> String {
    format!("kubernetes.io/cluster/{}", context.cluster.name)
}

fn tagged<'a>(context: &Context, ids: &'a BTreeSet<String>) -> Vec<&'a String> {
    let (known, tag) = (&context.facts.launch.security_group_tags, tag(context));
    let is_tagged = |id: &&String| {
        context.cluster.security_group == Some(*id) || known.get(*id).is_some_and(|tags| tags.contains_key(&tag))
    };
    ids.iter().filter(is_tagged).collect()
}

fn launched<'a>(context: &Context<'a>, names: &PoolNames) -> Option<&'a Version> {
    context.live.version(context.live.groups.get(&names.group)?.launch.as_ref()?)
}
