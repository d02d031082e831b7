//! A plan together with the exact work behind each of its changes.

use std::collections::BTreeMap;

use super::ids::PoolName;
use super::job::{Goal, Job};
use super::object::ObjectWrite;
use super::plan::{Change, Plan};
use super::stale::StaleNode;
use super::write::Write;

/// All that `apply` is given. It carries this out and decides nothing.
#[derive(Clone, Debug)]
pub struct Program {
    pub plan: Plan,
    /// The work for each of `plan.changes`, in the same order.
    pub work: Vec<Work>,
    pub records: BTreeMap<PoolName, Records>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    pub writes: Vec<Write>,
    /// Made in Kubernetes, after `writes`.
    pub object: Option<ObjectWrite>,
    /// Runs after `writes`.
    pub job: Option<Job>,
    /// Made once `job` is done.
    pub closing: Vec<Write>,
    /// A Node object to delete, if it is still stale by then.
    pub stale_node: Option<StaleNode>,
    /// It must not be done if the pool's rollout stops, which may leave the group on its old version.
    pub needs_rollout: bool,
    /// Within a phase, pools of a lower wave finish before those of a higher one start.
    pub wave: usize,
    /// The number that the plan expects for the template version which `writes` adds.
    pub new_version: Option<u64>,
    /// It deletes a pool or a part of one, so it runs last, and only if nothing failed.
    pub deletes_pool: bool,
}

/// The notes that go with a pool's changes, and are never a change themselves.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Records {
    /// The commit goes first, so that an older one cannot cut in on a run that was killed.
    pub before: Vec<Write>,
    /// The spec's digests go last, so that unfinished work still reads as unapplied.
    pub after: Vec<Write>,
}

impl Work {
    /// Whether it cannot be done without Kubernetes.
    pub fn involves_nodes(&self, change: &Change) -> bool {
        self.job.as_ref().is_some_and(|job| change.nodes.is_some() || matches!(job.goal, Goal::Replace(_)))
    }
}

impl Program {
    pub fn steps(&self) -> impl Iterator<Item = (&Change, &Work)> {
        self.plan.changes.iter().zip(&self.work)
    }

    /// Whether it has nodes to drain or unmark, now or later.
    pub fn involves_nodes(&self) -> bool {
        self.steps().any(|(change, work)| work.involves_nodes(change))
    }

    /// Whether applying it would write anything.
    pub fn has_work(&self) -> bool {
        self.plan.changes.iter().any(|change| change.pending.is_none())
    }
}
