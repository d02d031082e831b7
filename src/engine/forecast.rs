//! Adds to a plan what only the cluster knows: which of its drains would be blocked.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::nodes;
use super::observe::each;
use crate::model::job::{Goal, Job};
use crate::model::live::{Instance, Live};
use crate::model::work::Program;
use crate::ports::{CloudRead, ClusterRead, Result};
use crate::rollout::{NodeIndex, forecast};

/// Obstacles named for one change. One budget can hold every node of a pool.
const SHOWN: usize = 5;

pub async fn warn_of_obstacles(
    cloud: &dyn CloudRead,
    cluster: &dyn ClusterRead,
    live: &Live,
    program: &mut Program,
    now: Timestamp,
) -> Result<()> {
    for (change, work) in program.plan.changes.iter_mut().zip(&program.work) {
        let Some((job, group)) = work.job.as_ref().and_then(|job| Some((job, live.groups.get(&job.group)?))) else {
            continue;
        };
        let mut machines = BTreeMap::new();
        let view = nodes::of_groups(cloud, cluster, &[group], &mut machines, now).await?;
        let index = NodeIndex::new(&view.nodes);
        machines.extend(cloud.machines(&index.in_doubt(group)).await?);
        let leaving = group.running().filter(|instance| surely_leaves(job, instance));
        let leaving = leaving.filter_map(|instance| index.node(&instance.id, &machines));
        let leaving: BTreeMap<_, _> = leaving.map(|node| (&node.name, node)).collect();
        let pods = each(leaving.keys().copied(), |name| cluster.pods_on(name)).await?;
        let namespaces = pods.values().flatten().filter(|pod| !pod.is_daemon()).map(|pod| pod.id.namespace.clone());
        let budgets = cluster.budgets(&namespaces.collect()).await?;
        let mut obstacles =
            pods.iter().filter_map(|(name, pods)| forecast::obstacle(leaving[name], pods, &budgets, &job.policy, now));
        change.warnings.extend(obstacles.by_ref().take(SHOWN));
        change
            .warnings
            .extend(Some(obstacles.count()).filter(|more| *more > 0).map(|more| format!("and {more} more will block")));
    }
    Ok(())
}

/// Which nodes a shrink takes is decided when it runs.
fn surely_leaves(job: &Job, instance: &Instance) -> bool {
    match &job.goal {
        Goal::Replace(it) => {
            (it.is_outdated(instance) || it.requested.contains(&instance.id)) && !it.spared.contains(&instance.id)
        }
        Goal::Resize { .. } => false,
        Goal::Empty { .. } => true,
    }
}
