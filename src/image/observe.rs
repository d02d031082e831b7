//! The look-ups about images that have to wait until live state is known.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::facts::Facts;
use crate::model::ids::GroupName;
use crate::model::image::is_image_id;
use crate::model::live::Group;
use crate::ports::{CloudRead, ClusterRead, Result};
use crate::rollout::NodeIndex;

/// Adds to `facts` those of `ids` that it lacks.
pub async fn describe(cloud: &dyn CloudRead, facts: &mut Facts, mut ids: BTreeSet<String>) -> Result<()> {
    ids.retain(|id| is_image_id(id) && !facts.images.contains_key(id));
    if !ids.is_empty() {
        facts.images.extend(cloud.lookups().images(&ids).await?);
    }
    Ok(())
}

/// Adds to `facts` those of these instance types that it lacks.
pub async fn describe_types(cloud: &dyn CloudRead, facts: &mut Facts, mut names: BTreeSet<String>) -> Result<()> {
    names.retain(|name| !facts.instance_types.contains_key(name));
    if !names.is_empty() {
        facts.instance_types.extend(cloud.lookups().instance_types(&names).await?);
    }
    Ok(())
}

/// What the Ready nodes of each group say that they run. `Ok(Err(_))` when only Kubernetes could not be read.
pub async fn running_systems(
    cloud: &dyn CloudRead,
    cluster: &dyn ClusterRead,
    groups: &[&Group],
) -> Result<std::result::Result<BTreeMap<GroupName, Vec<String>>, String>> {
    let nodes = match cluster.nodes().await {
        Ok(nodes) => nodes,
        Err(error) => return Ok(Err(error.to_string())),
    };
    let index = NodeIndex::new(&nodes);
    let machines = cloud.machines(&groups.iter().flat_map(|group| index.in_doubt(group)).collect()).await?;
    let systems = |group: &Group| {
        let nodes = group.running().filter_map(|instance| index.node(&instance.id, &machines));
        nodes.filter(|node| node.ready).map(|node| node.os_image.clone()).collect()
    };
    Ok(Ok(groups.iter().map(|group| (group.name.clone(), systems(group))).collect()))
}
