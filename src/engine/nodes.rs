//! Reads the nodes of some groups without reading the whole of a large cluster.
//!
//! The API cannot select by providerID, so nodes are asked for by the host names that their instances usually have.
//! A name only narrows the read: [`NodeIndex`] still does the matching, and in doubt every node is read.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::model::ids::InstanceId;
use crate::model::live::{Group, Instance, Lifecycle, Machine};
use crate::ports::{CloudRead, ClusterRead, NodeView, Result};
use crate::rollout::NodeIndex;

/// An older instance that has no node under its usual names may have one under another.
const JOINS_WITHIN: SignedDuration = SignedDuration::from_mins(5);

type Machines = BTreeMap<InstanceId, Machine>;

/// A partial view lacks only the nodes of instances that have just been launched. It adds to `machines` what it reads.
pub async fn of_groups(
    cloud: &dyn CloudRead,
    cluster: &dyn ClusterRead,
    groups: &[&Group],
    machines: &mut Machines,
    now: Timestamp,
) -> Result<NodeView> {
    let view = cluster.nodes_among(&BTreeSet::new()).await?;
    if !view.partial {
        return Ok(view);
    }
    let index = NodeIndex::new(&view.nodes);
    let unfound: Vec<&Instance> = groups.iter().flat_map(|group| without_node(group, &index, machines)).collect();
    let unread = unfound.iter().map(|it| it.id.clone()).filter(|id| !machines.contains_key(id)).collect();
    machines.extend(cloud.machines(&unread).await?);
    let hosts = unfound.iter().flat_map(|it| host_names(it, machines.get(&it.id))).collect();
    let view = cluster.nodes_among(&hosts).await?;
    let index = NodeIndex::new(&view.nodes);
    if view.partial && groups.iter().any(|group| may_be_overlooked(group, &index, machines, now)) {
        return Ok(NodeView { nodes: cluster.nodes().await?, partial: false });
    }
    Ok(view)
}

fn without_node<'a>(group: &'a Group, index: &NodeIndex<'_>, machines: &Machines) -> Vec<&'a Instance> {
    group.running().filter(|instance| index.node(&instance.id, machines).is_none()).collect()
}

fn may_be_overlooked(group: &Group, index: &NodeIndex<'_>, machines: &Machines, now: Timestamp) -> bool {
    let unfound = without_node(group, index, machines);
    let none_found = unfound.len() == group.running().count();
    let had_its_time = |machine: &Machine| now.duration_since(machine.launched) >= JOINS_WITHIN;
    let due = |it: &&Instance| it.state == Lifecycle::Standby || machines.get(&it.id).is_some_and(had_its_time);
    unfound.iter().any(|instance| none_found || due(instance))
}

/// On Compute Engine a VM's name. On EC2 its address or its id, alone or in the region's private domain.
fn host_names(instance: &Instance, machine: Option<&Machine>) -> Vec<String> {
    if let Some((_zone, name)) = instance.id.as_str().split_once('/') {
        return vec![name.to_owned()];
    }
    // A zone's name goes on after its region's number: `us-west-2a`, `us-west-2-lax-1a`.
    let region = instance.zone.split_inclusive(|it: char| it.is_ascii_digit()).next().unwrap_or_default();
    let domain = if region == "us-east-1" { "ec2.internal".to_owned() } else { format!("{region}.compute.internal") };
    let by_address = machine.and_then(|it| it.private_ip.as_ref()).map(|ip| format!("ip-{}", ip.replace('.', "-")));
    let short = by_address.into_iter().chain([instance.id.to_string()]);
    short.flat_map(|name| [format!("{name}.{domain}"), name]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(id: &str, zone: &str) -> String {
        let instance = Instance {
            id: id.into(),
            zone: zone.to_owned(),
            instance_type: String::new(),
            state: Lifecycle::InService,
            launch: None,
            launch_configuration: None,
            protected: false,
        };
        let machine = Machine {
            launched: Timestamp::UNIX_EPOCH,
            private_ip: Some("10.0.3.17".to_owned()),
            image_id: String::new(),
            profile: None,
            group: None,
            gone: false,
        };
        host_names(&instance, Some(&machine)).join(" ")
    }

    #[test]
    fn host_names_follow_the_cloud_and_the_region() {
        assert_eq!(names("i-1", "us-east-1a"), "ip-10-0-3-17.ec2.internal ip-10-0-3-17 i-1.ec2.internal i-1");
        assert!(names("i-1", "us-west-2-lax-1a").starts_with("ip-10-0-3-17.us-west-2.compute.internal "));
        assert_eq!(names("europe-west1-b/web-x1", "europe-west1-b"), "web-x1");
    }
}
