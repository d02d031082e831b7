//! Adds to a plan what only the cluster knows: which workloads would block its drains, or be down for them.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::snapshot::Reader;
use crate::model::job::Goal;
use crate::model::live::Live;
use crate::model::plan::{Action, Change, Kind, Notice};
use crate::model::work::Program;
use crate::ports::{CloudRead, ClusterRead, Result};
use crate::rollout::{Snapshot, forecast};

/// The most warnings shown for one change. More would crowd the rest out of a pull request's comment.
const SHOWN: usize = 100;

pub async fn warn_of_obstacles(
    cloud: &dyn CloudRead,
    cluster: &dyn ClusterRead,
    live: &Live,
    program: &mut Program,
    now: Timestamp,
) -> Result<()> {
    let may_add_nodes = |change: &Change| {
        change.kind == Kind::AutoScalingGroup
            && (change.action == Action::Create || change.raises("minSize") || change.raises("maxSize"))
    };
    let room_may_come = program.plan.changes.iter().any(may_add_nodes);
    let mut reader = Reader::new(cloud, cluster);
    let mut unchecked = BTreeSet::new();
    for (change, work) in program.plan.changes.iter_mut().zip(&program.work) {
        let job = work.job.as_ref().filter(|job| change.nodes.is_some() || matches!(job.goal, Goal::Replace(_)));
        let Some((job, group)) = job.and_then(|job| Some((job, live.groups.get(&job.group)?))) else { continue };
        let mut snapshot = Snapshot { now, group: group.clone(), ..Snapshot::default() };
        reader.read_nodes(&mut snapshot, BTreeSet::new(), &BTreeSet::new()).await?;
        let found = reader.decide(job, &mut snapshot, |it| forecast::workloads(job, it, room_may_come)).await?;
        let more = found.warnings.len().checked_sub(SHOWN).filter(|more| *more > 0);
        change.warnings.extend(found.warnings.into_iter().take(SHOWN));
        change.warnings.extend(more.map(|more| format!("and {more} more")));
        unchecked.extend(found.unchecked);
    }
    program.plan.notices.extend(unchecked.into_iter().map(|what| {
        Notice::warning(
            None,
            format!("RBAC does not let this user read {what}; apply the roles from `poolwright permissions`"),
        )
    }));
    Ok(())
}
