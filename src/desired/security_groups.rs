//! Which security groups a pool's nodes get.
//!
//! The load balancer controller opens a node's ports in the one group that is tagged for the cluster, and fails on a
//! node that has two. EKS tags the cluster's own group, and other tools tag the groups that they make for nodes.

use std::collections::BTreeSet;

use super::context::Context;
use crate::config::file::Pool;
use crate::config::rules::Section;
use crate::model::desired::PoolNames;
use crate::model::facts::Lookup;
use crate::model::live::Version;
use crate::model::words;

/// The groups by the file alone. Nodes are compared by these, so a tag that somebody sets on a group replaces none.
pub fn declared(context: &Context, pool: &Pool) -> BTreeSet<String> {
    let of_cluster = context.cluster.security_group.filter(|_| pool.cluster_security_group != Some(false));
    pool.security_groups().into_iter().chain(of_cluster.cloned()).collect()
}

/// The groups that new nodes get.
pub fn attached(context: &Context, pool: &Pool, names: &PoolNames) -> BTreeSet<String> {
    let own = pool.security_groups();
    let brings_one = if context.facts.launch.unchecked.contains_key(&Lookup::SecurityGroups) {
        // The tags cannot be read, so go by what a run that could read them decided.
        !own.is_empty() && launched(context, names).is_some_and(|it| it.data.security_group_ids == own)
    } else {
        !tagged(context, &own).is_empty()
    };
    if brings_one && pool.cluster_security_group.is_none() { own } else { declared(context, pool) }
}

pub fn check(context: &Context, pool: &Pool, names: &PoolNames, section: &mut Section) {
    let attached = attached(context, pool, names);
    let (tagged, tag) = (tagged(context, &attached), tag(context));
    if tagged.len() > 1 {
        let message = format!(
            "security groups {} each have the tag {tag}, and the load balancer controller fails on a node with two",
            words::some_of(&tagged)
        );
        let hint = "keep one of them, or take the tag off the others";
        if pool.cluster_security_group == Some(true) {
            section.error("clusterSecurityGroup", message, "remove this key, or take the tag off the pool's own group");
        } else if launched(context, names).is_some_and(|it| it.data.security_group_ids.is_superset(&attached)) {
            // The group launches such nodes already, and a refusal would hold up every other change.
            section.warning("securityGroupIds", message, hint);
        } else {
            section.error("securityGroupIds", message, hint);
        }
    }
    let left_off = context.cluster.security_group.filter(|id| !attached.contains(*id));
    if let Some(id) = left_off.filter(|_| pool.cluster_security_group.is_none()) {
        let running = context.live.groups.get(&names.group).into_iter().flat_map(|group| group.running());
        let versions = running.filter_map(|instance| context.live.version(instance.launch.as_ref()?));
        let count = versions.filter(|version| version.data.security_group_ids.contains(id)).count();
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
