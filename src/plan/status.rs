//! What `status` says of a pool.

use std::collections::BTreeMap;

use super::nodes::{self, Standing};
use crate::model::desired::DesiredPool;
use crate::model::ids::InstanceId;
use crate::model::live::{Group, Instance, Live, Machine};
use crate::model::marks;
use crate::model::status::{NodeStatus, PoolStatus, Size};
use crate::rollout::{self, NodeIndex};

pub fn of_pool(
    desired: &DesiredPool,
    live: &Live,
    machines: &BTreeMap<InstanceId, Machine>,
    index: &NodeIndex<'_>,
) -> PoolStatus {
    let group = live.groups.get(&desired.names.group);
    let describe = |instance: &Instance| {
        let (standing, reasons) = match nodes::standing(live, desired, instance) {
            Standing::Current => ("current", Vec::new()),
            Standing::Outdated(inputs) => ("outdated", inputs.into_iter().map(|input| input.name()).collect()),
            Standing::Unknown => ("unknown", Vec::new()),
        };
        let node = index.node(&instance.id, machines);
        NodeStatus {
            instance: instance.id.clone(),
            zone: instance.zone.clone(),
            instance_type: instance.instance_type.clone(),
            state: format!("{:?}", instance.state),
            template_version: instance.launch.as_ref().map(|launch| launch.version.to_string()),
            image: machines.get(&instance.id).map(|machine| machine.image_id.clone()),
            standing,
            reasons,
            node: node.map(|node| node.name.clone()),
            ready: node.map(|node| node.ready),
            cordoned: node.map(|node| node.unschedulable),
            os_version: node.map(|node| node.os_image.clone()),
            kubelet_version: node.map(|node| node.kubelet_version.clone()),
            stage: node.and_then(rollout::marks::stage).map(rollout::marks::Stage::name),
        }
    };
    let nodes: Vec<_> = group.iter().flat_map(|group| group.running()).map(describe).collect();
    PoolStatus {
        pool: desired.names.pool.clone(),
        group: desired.names.group.clone(),
        size: group.map(|group| Size {
            min: group.spec.min_size,
            desired: group.desired_capacity,
            max: group.spec.max_size,
        }),
        rollout: group.and_then(|group| progress(desired, group, &nodes)),
        warm_instances: live.warm_instances.get(&desired.names.group).into_iter().flatten().map(describe).collect(),
        nodes,
    }
}

fn progress(desired: &DesiredPool, group: &Group, nodes: &[NodeStatus]) -> Option<String> {
    let outdated = nodes.iter().filter(|node| !node.reasons.is_empty()).count();
    let state = match (group.tag(marks::PAUSED), group.tag(marks::ROLLOUT)) {
        _ if group.tag(marks::FAILED) == Some(&super::rollout::failure_key(desired)) => {
            "turned back after a failed canary or an abort"
        }
        (Some(marks::ABORT), _) => "turning back",
        (Some(_), _) => "paused",
        (None, Some(_)) => "under way",
        (None, None) if outdated > 0 => "not started",
        (None, None) => return None,
    };
    Some(format!("{state}, {outdated} of {} outdated", nodes.len()))
}
