//! EKS's watch over a managed node group: it follows the group's sizes, and objects to most other edits.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Mishap, Promise};
use crate::model::cluster::NodePatch;
use crate::model::ids::GroupName;
use crate::model::live::Group;
use crate::model::node_group::{NodeGroup, NodeGroupStatus, ScalingConfig};
use crate::model::spec::GroupTag;
use crate::sim::Sim;
use crate::sim::world::{Event, World};

/// How often EKS looks at the group. Its copy of the sizes is up to this old.
const SYNC: Duration = Duration::from_secs(100);

/// What EKS might do, against our inference that it does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EksQuirk {
    /// It puts its own minimum and maximum back, where its guide says that it follows the group's.
    ImposesItsBounds,
    RestoresItsTags,
    /// It holds a suspended Launch process against the node group, until that is resumed.
    MindsSuspendedLaunch,
}

/// By the node group's name: its group as EKS made it, and EKS's quirk.
pub type Managed = BTreeMap<String, (Group, Option<EksQuirk>)>;

impl World {
    /// Runs after each write to a group, so that an edit which is undone again still counts.
    pub fn check_node_groups(&mut self) {
        for (name, (made, quirk)) in self.trial.managed.clone() {
            let Some(group) = self.live.groups.get(&made.name) else { continue };
            let issues = [
                (group.launch != made.launch, "its launch template is not EKS's"),
                (group.spec.mixed_instances != made.spec.mixed_instances, "its instance types are not EKS's"),
                (group.spec.subnets != made.spec.subnets, "its subnets are not EKS's"),
                (group.warm_pool.is_some() != made.warm_pool.is_some(), "its warm pool is not EKS's"),
                (group.spec.max_size == 0, "its maximum is below 1"),
                (group.spec.suspended_processes.contains("Terminate"), "it cannot terminate"),
                (group.tag("eks:nodegroup-name") != Some(name.as_str()), "it has lost EKS's tag"),
            ];
            let issue = issues.into_iter().find_map(|(found, issue)| found.then_some(issue));
            let minded =
                quirk == Some(EksQuirk::MindsSuspendedLaunch) && group.spec.suspended_processes.contains("Launch");
            let Some(node_group) = self.live.node_groups.get_mut(&name) else { continue };
            if matches!(node_group.status, NodeGroupStatus::Active | NodeGroupStatus::Unhealthy) {
                node_group.status =
                    if issue.is_some() || minded { NodeGroupStatus::Unhealthy } else { NodeGroupStatus::Active };
            }
            if let Some(issue) = issue {
                self.violate(Promise::NotDegraded, &format!("node group {name} is DEGRADED: {issue}"));
            }
        }
    }

    pub(super) fn sync_node_group(&mut self, name: String) {
        let (made, quirk) = self.trial.managed[&name].clone();
        let (Some(group), Some(node_group)) =
            (self.live.groups.get_mut(&made.name), self.live.node_groups.get_mut(&name))
        else {
            return;
        };
        if quirk == Some(EksQuirk::RestoresItsTags) {
            group.tags.extend(made.tags);
        }
        if quirk == Some(EksQuirk::ImposesItsBounds) {
            let stored = &mut node_group.scaling;
            stored.desired_size = group.desired_capacity.clamp(stored.min_size, stored.max_size);
            let stored = *stored;
            self.impose_scaling(&name, stored);
        } else {
            node_group.scaling = scaling_of(group);
        }
        self.after(SYNC, Event::Mishap(Mishap::EksSyncs(name)));
    }
}

fn scaling_of(group: &Group) -> ScalingConfig {
    ScalingConfig { min_size: group.spec.min_size, max_size: group.spec.max_size, desired_size: group.desired_capacity }
}

impl Sim {
    /// A settled managed node group of the cluster `prod`, with the role `eks-nodes`. Returns its group.
    pub fn add_node_group(&self, name: &str, scaling: ScalingConfig, quirk: Option<EksQuirk>) -> GroupName {
        let group = self.add_group(&format!("eks-{name}-1"), scaling.desired_size, scaling.max_size);
        let tags = [
            ("eks:cluster-name", "prod"),
            ("eks:nodegroup-name", name),
            ("k8s.io/cluster-autoscaler/enabled", "true"),
            ("k8s.io/cluster-autoscaler/prod", "owned"),
            ("kubernetes.io/cluster/prod", "owned"),
        ];
        self.edit_group(&group, |group| {
            group.spec.min_size = scaling.min_size;
            group.tags.extend(tags.map(|(key, value)| (key.to_owned(), GroupTag::propagated(value))));
        });
        let labels = [("eks.amazonaws.com/nodegroup", name), ("eks.amazonaws.com/capacityType", "ON_DEMAND")];
        let labels = labels.map(|(key, value)| (key.to_owned(), Some(value.to_owned()))).into();
        let patch = NodePatch { labels, ..NodePatch::default() };
        self.nodes_of(&group).iter().for_each(|node| self.edit_node(&node.name, &patch));
        self.meddle(|world| {
            let node_group = NodeGroup {
                name: name.to_owned(),
                status: NodeGroupStatus::Active,
                group: Some(group.clone()),
                scaling,
                role_arn: "arn:aws:iam::123456789012:role/eks-nodes".to_owned(),
                ..NodeGroup::default()
            };
            world.live.node_groups.insert(name.to_owned(), node_group);
            world.trial.managed.insert(name.to_owned(), (world.live.groups[&group].clone(), quirk));
            world.remember_sibling(&group);
            world.sync_node_group(name.to_owned());
        });
        group
    }

    pub fn node_group_now(&self, name: &str) -> NodeGroup {
        self.world().live.node_groups[name].clone()
    }

    pub fn set_node_group_status(&self, name: &str, status: NodeGroupStatus) {
        self.world().live.node_groups.get_mut(name).unwrap().status = status;
    }
}
