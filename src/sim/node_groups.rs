//! What EKS does to the group behind a managed node group when it is asked to.

use super::world::World;
use crate::model::node_group::{NodeGroupStatus, ScalingConfig};

impl World {
    /// EKS refuses unless the node group is active, which the port counts as done.
    pub fn close_node_group(&mut self, name: &str) {
        if let Some(node_group) = self.live.node_groups.get_mut(name).filter(|it| it.status == NodeGroupStatus::Active)
        {
            node_group.scaling = ScalingConfig::CLOSED;
            self.impose_scaling(name, ScalingConfig::CLOSED);
        }
    }

    /// Auto Scaling then picks the nodes that are too many, whatever runs on them.
    pub fn impose_scaling(&mut self, node_group: &str, scaling: ScalingConfig) {
        let Some(name) = self.live.node_groups.get(node_group).and_then(|it| it.group.clone()) else { return };
        self.live.groups.entry(name.clone()).and_modify(|group| {
            (group.spec.min_size, group.spec.max_size) = (scaling.min_size, scaling.max_size);
            group.desired_capacity = scaling.desired_size;
        });
        self.reconcile(&name);
    }
}
