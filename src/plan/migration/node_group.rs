//! What differs when the old group is behind an EKS managed node group.
//!
//! It is emptied through Auto Scaling, whose sizes EKS follows. EKS is given sizes only once no node is left, because it
//! then writes its own copy of the desired size, which can be stale, and terminates nodes to meet it.

use crate::model::iam::iam_name;
use crate::model::live::Group;
use crate::model::node_group::{NodeGroup, NodeGroupStatus, ScalingConfig};
use crate::model::plan::{Notice, Pending};
use crate::model::write::Write;
use crate::plan::inputs::Inputs;

/// Whether the group can launch nothing, and has the smallest sizes that EKS takes.
pub fn is_closed(group: &Group) -> bool {
    group.spec.min_size == 0 && group.spec.max_size <= ScalingConfig::CLOSED.max_size && group.spec.suspends_launch()
}

/// Waits while EKS launches or removes nodes itself.
pub fn busy(node_group: &NodeGroup, group: &Group) -> Option<Pending> {
    let doing = match node_group.status {
        NodeGroupStatus::Deleting => "deleting",
        NodeGroupStatus::Changing if group.running().next().is_some() => "creating or updating",
        NodeGroupStatus::Changing | NodeGroupStatus::Active | NodeGroupStatus::Unhealthy => return None,
    };
    Some(Pending::deferred(format!("EKS is {doing} node group {}; apply again when it has finished", node_group.name)))
}

/// The write that keeps EKS's own copy of the sizes from ever filling the group again.
pub fn close(inputs: Inputs<'_>, node_group: &NodeGroup) -> Option<Write> {
    (node_group.scaling != ScalingConfig::CLOSED)
        .then(|| Write::CloseNodeGroup { cluster: inputs.scope.cluster.clone(), name: node_group.name.clone() })
}

/// A warning for each pool whose nodes would break when the node group is deleted.
pub fn shared_identity(inputs: Inputs<'_>, node_group: &NodeGroup) -> Vec<Notice> {
    let NodeGroup { name, role_arn, profiles, group, .. } = node_group;
    let launched =
        group.as_ref().and_then(|group| inputs.live.version(inputs.live.groups.get(group)?.launch.as_ref()?));
    let own_profile = launched.and_then(|version| version.data.instance_profile.as_deref()).map(iam_name);
    let has_entries = inputs.facts.cluster.as_ref().is_some_and(|cluster| cluster.access_entries);
    let entry = if has_entries { ", and can delete its access entry" } else { "" };
    let warnings = inputs.pools.iter().filter_map(|pool| {
        let profile = iam_name(pool.template.instance_profile.as_deref()?);
        let is_its_own = own_profile == Some(profile);
        if !is_its_own && !profiles.contains(profile) {
            return None;
        }
        let deleted = if is_its_own { format!(" deletes instance profile {profile},") } else { String::new() };
        let advice = match pool.role {
            Some(_) => "give the node group's role to another managed node group first",
            None => "first remove iam.instanceProfile, which gives the pool a role of its own, and apply",
        };
        let message = format!(
            "this pool shares role {} with node group {name}. Deleting the node group{deleted} takes the role out of \
             aws-auth unless another managed node group has it{entry}, which would lock this pool's nodes out; {advice}",
            iam_name(role_arn)
        );
        Some(Notice::warning(Some(&pool.names.pool), message))
    });
    warnings.collect()
}
