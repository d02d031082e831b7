//! The look-ups about images that have to wait until live state is known.

use std::collections::{BTreeMap, BTreeSet};

use super::promote::{Promotion, Search};
use super::{lock, soak};
use crate::config::Config;
use crate::desired;
use crate::model::facts::Facts;
use crate::model::ids::GroupName;
use crate::model::image::is_image_id;
use crate::model::live::{Group, Live};
use crate::model::marks::Scope;
use crate::ports::{CloudRead, ClusterRead, Result};
use crate::rollout::NodeIndex;
use crate::run::observe::{Subject, launches};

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

/// A cluster's groups, and the templates and versions that they and their instances refer to.
pub async fn launching(cloud: &dyn CloudRead, scope: &Scope) -> Result<Live> {
    let groups = cloud.groups(&Subject::tagged(scope)).await?.into_iter();
    // Warm instances run no pods, so they are not read.
    let groups = groups.map(|group| (group.name.clone(), Group { warm_pool: None, ..group }));
    let mut live = Live { groups: groups.collect(), ..Live::default() };
    launches(cloud, &mut live, BTreeSet::new(), false).await?;
    Ok(live)
}

/// Adds to `facts` the images of the releases that are wanted, and to `promotion` what pools without an entry launch.
pub async fn releases(
    cloud: &dyn CloudRead,
    config: &Config,
    facts: &mut Facts,
    promotion: &mut Promotion<'_>,
) -> Result<()> {
    let (mut parameters, mut names) = (BTreeSet::new(), BTreeSet::new());
    for wanted in promotion.wanted.values() {
        match &wanted.search {
            Search::Parameter(name) => parameters.insert(name.clone()),
            Search::Name { name, owner } => names.insert((name, owner)),
        };
    }
    for (name, owner) in names {
        facts.images.extend(cloud.lookups().images_named(name, owner).await?);
    }
    facts.parameters.extend(cloud.lookups().parameters(&parameters).await?);

    let pools = config.file.worker.node_pools.iter().filter(|pool| promotion.wanted.contains_key(&pool.name));
    let unlocked = Vec::from_iter(pools.filter(|pool| lock::locked(&config.file, &config.lock, pool, facts).is_none()));
    if !unlocked.is_empty() {
        let scope = desired::scope(config);
        let live = launching(cloud, &scope).await?;
        let image = |group| live.version(live.launch_of(group)?)?.data.image_id.clone();
        for pool in unlocked {
            let images = soak::groups(&scope, &live, &pool.name).filter_map(image).collect();
            promotion.launched.insert(pool.name.clone(), images);
        }
    }
    let theirs = promotion.wanted.values().map(|wanted| &wanted.theirs.id);
    let ids = theirs.chain(facts.parameters.values()).chain(promotion.launched.values().flatten()).cloned().collect();
    describe(cloud, facts, ids).await
}
