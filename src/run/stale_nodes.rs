//! Finds and deletes the Node objects of instances that the cloud says are warm or terminated.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Ports;
use crate::model::cluster::Node;
use crate::model::ids::InstanceId;
use crate::model::live::{Group, Lifecycle};
use crate::model::stale::{Cause, StaleNode};
use crate::ports::{CloudRead, Result, Select};

/// The NotReady `nodes` whose instances from `groups` are terminated or stopped in a warm pool. An instance that the
/// cloud does not know is not taken to be terminated.
pub async fn among(cloud: &dyn CloudRead, groups: &[&Group], nodes: &[Arc<Node>]) -> Result<Vec<StaleNode>> {
    let running: BTreeSet<_> = groups.iter().flat_map(|group| group.running()).map(|instance| &instance.id).collect();
    let suspects = nodes.iter().filter(|node| !node.ready).filter_map(|node| Some((node, node.instance.as_ref()?)));
    let suspects: Vec<_> = suspects.filter(|(_, instance)| !running.contains(instance)).collect();
    if suspects.is_empty() {
        return Ok(Vec::new());
    }
    let ids: BTreeSet<InstanceId> = suspects.iter().map(|(_, instance)| (*instance).clone()).collect();
    let mut proven = BTreeMap::new();
    for group in groups.iter().filter(|group| reboots_warm_instances(group)) {
        let warm = cloud
            .auto_scaling()
            .warm_instances(&group.name)
            .await?
            .into_iter()
            .filter(|it| it.state == Lifecycle::Warm);
        proven.extend(warm.map(|instance| (instance.id, (group.name.clone(), Cause::Warm))));
    }
    for (id, machine) in cloud.machines(&ids).await?.into_iter().filter(|(_, machine)| machine.gone) {
        let ours = machine.group.filter(|name| groups.iter().any(|group| group.name == *name));
        proven.extend(ours.map(|group| (id, (group, Cause::Terminated))));
    }
    let stale = suspects.into_iter().filter_map(|(node, instance)| {
        let (group, cause) = proven.get(instance)?.clone();
        Some(StaleNode { name: node.name.clone(), instance: instance.clone(), group, cause })
    });
    Ok(stale.collect())
}

/// Whether warm instances boot afresh. A kubelet registers only at start, so a hibernated instance must keep its Node.
fn reboots_warm_instances(group: &Group) -> bool {
    group.warm_pool.as_ref().is_some_and(|warm| warm.spec.pool_state == "Stopped")
}

/// Deletes the Node if it is still stale: since the plan, its instance may have entered service or its name been
/// reused.
pub async fn delete(ports: Ports<'_>, planned: &StaleNode) -> Result<()> {
    let Some(cluster) = ports.cluster else { return Ok(()) };
    let groups = ports.cloud.groups(&Select::Named(BTreeSet::from([planned.group.to_string()]))).await?;
    let node = cluster.node(&planned.name).await?.filter(|node| node.instance.as_ref() == Some(&planned.instance));
    for stale in among(ports.cloud, &Vec::from_iter(&groups), node.as_slice()).await? {
        cluster.delete_node(&stale.name).await?;
    }
    Ok(())
}
