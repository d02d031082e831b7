//! Adds to a plan what only the cluster knows: which of its drains would be blocked.

use std::collections::BTreeSet;

use jiff::Timestamp;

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
    let (nodes, budgets) = futures::try_join!(cluster.nodes(), cluster.budgets())?;
    let index = NodeIndex::new(&nodes);
    for (change, work) in program.plan.changes.iter_mut().zip(&program.work) {
        let Some((job, group)) = work.job.as_ref().and_then(|job| Some((job, live.groups.get(&job.group)?))) else {
            continue;
        };
        let machines = cloud.machines(&index.in_doubt(group)).await?;
        let leaving = group.running().filter(|instance| surely_leaves(job, instance));
        let leaving: Vec<_> = leaving.filter_map(|instance| index.node(&instance.id, &machines)).collect();
        let names: BTreeSet<_> = leaving.iter().map(|node| &node.name).collect();
        let obstacles = each(names, |name| {
            let (budgets, node) = (&budgets, leaving.iter().find(|node| node.name == *name));
            async move {
                let pods = cluster.pods_on(name).await?;
                Ok(node.and_then(|node| forecast::obstacle(node, &pods, budgets, &job.policy, now)))
            }
        });
        let mut obstacles = obstacles.await?.into_values().flatten();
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
