//! Adds to a plan what only the cluster knows: which workloads would block its drains, or be down for them.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::observed_state::ObservedState;
use super::snapshot::Reader;
use crate::model::desired::DesiredPool;
use crate::model::job::Goal;
use crate::model::live::Group;
use crate::model::plan::{Action, Change, Kind, Notice};
use crate::model::work::Program;
use crate::ports::{CloudRead, ClusterRead, Result};
use crate::rollout::stranded::{self, Succession};
use crate::rollout::{Snapshot, forecast};

/// The most warnings shown for one change. More would crowd the rest out of a pull request's comment.
const SHOWN: usize = 100;

pub async fn warn_of_obstacles(
    cloud: &dyn CloudRead,
    cluster: &dyn ClusterRead,
    observed: &ObservedState,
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
        let Some((job, group)) = job.and_then(|job| Some((job, observed.live.groups.get(&job.group)?))) else {
            continue;
        };
        let mut snapshot = Snapshot { now, group: group.clone(), ..Snapshot::default() };
        reader.read_nodes(&mut snapshot, BTreeSet::new(), &BTreeSet::new()).await?;
        let mut found = reader.decide(job, &mut snapshot, |it| forecast::workloads(job, it, room_may_come)).await?;
        if let Some(succession) = succession(observed, group) {
            let stranded = reader.decide(job, &mut snapshot, |it| stranded::warnings(job, it, &succession)).await?;
            found.warnings.splice(..0, stranded);
        }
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

/// `None` unless a pool replaces `group`.
fn succession<'a>(observed: &'a ObservedState, group: &Group) -> Option<Succession<'a>> {
    let ObservedState { scope, live, pools, .. } = observed;
    let replaced = |pool: &DesiredPool| pool.names.predecessor(scope, live);
    let pool = pools.iter().find(|pool| replaced(pool).is_some_and(|old| old.name == group.name))?;
    let leaving = pools.iter().filter_map(replaced).collect();
    Some(Succession { pool, group: live.groups.get(&pool.names.group), pools, leaving })
}
