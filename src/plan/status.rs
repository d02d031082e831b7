//! What `status` says of a pool.

use std::collections::BTreeMap;

use super::discovered::{self, Found};
use super::nodes::{self, Standing};
use crate::model::desired::DesiredPool;
use crate::model::ids::{GroupName, InstanceId, PoolName};
use crate::model::live::{Group, Instance, Live, Machine};
use crate::model::marks;
use crate::model::status::{NodeStatus, PoolStatus, Size};
use crate::rollout::{self, NodeIndex};

/// What all pools' statuses are read from.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub live: &'a Live,
    pub machines: &'a BTreeMap<InstanceId, Machine>,
    pub index: &'a NodeIndex<'a>,
}

pub fn of_pool(seen: Seen<'_>, desired: &DesiredPool) -> PoolStatus {
    let status =
        describe(seen, &desired.names.pool, &desired.names.group, |it| nodes::standing(seen.live, desired, it));
    let rollout = seen.live.groups.get(&desired.names.group).and_then(|group| progress(desired, group, &status.nodes));
    PoolStatus { rollout, ..status }
}

pub fn of_discovered(seen: Seen<'_>, found: &Found<'_>) -> PoolStatus {
    let status = describe(seen, &found.pool, &found.group.name, |it| discovered::standing(seen.live, found.group, it));
    let outdated = status.nodes.iter().filter(|node| !node.reasons.is_empty()).count();
    let state = match discovered::rolled_by(found) {
        Err(why) => Some(format!("off ({why})")),
        Ok(_) if status.nodes.iter().any(|node| node.stage.is_some()) => Some("under way".to_owned()),
        Ok(_) => (outdated > 0).then(|| "not started".to_owned()),
    };
    let rollout = state.map(|state| format!("{state}, {outdated} of {} outdated", status.nodes.len()));
    PoolStatus { rollout, discovered: true, ..status }
}

fn describe(seen: Seen<'_>, pool: &PoolName, name: &GroupName, judge: impl Fn(&Instance) -> Standing) -> PoolStatus {
    let Seen { live, machines, index } = seen;
    let group = live.groups.get(name);
    let describe = |instance: &Instance| {
        let (standing, reasons) = match judge(instance) {
            Standing::Superseded => ("outdated", vec!["what the group now launches"]),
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
        pool: pool.clone(),
        group: name.clone(),
        discovered: false,
        size: group.map(|group| Size {
            min: group.spec.min_size,
            desired: group.desired_capacity,
            max: group.spec.max_size,
        }),
        rollout: None,
        warm_instances: live.warm_instances.get(name).into_iter().flatten().map(describe).collect(),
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
