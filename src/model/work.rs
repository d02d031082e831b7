//! A plan together with the exact work behind each of its changes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::cluster_autoscaler::admission::Admission;
use super::ids::{GroupName, InstanceId, PoolName};
use super::job::{Goal, Job, NodeChange};
use super::object::ObjectWrite;
use super::plan::{Change, Field, Plan, Summary};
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
    /// After `object`, cluster-autoscaler's pod is made again until it has been admitted with this.
    pub admission: Option<Admission>,
    /// Runs after `writes`.
    pub job: Option<Job>,
    /// Made once `job` is done.
    pub closing: Vec<Write>,
    /// A Node object to delete, if it is still stale by then.
    pub stale_node: Option<StaleNode>,
    /// Skipped if the pool's rollout stops, since the group may then be left on its old version.
    pub needs_rollout: bool,
    /// Within a phase, pools of a lower wave finish before those of a higher one start.
    pub wave: usize,
    /// The number that the plan expects for the template version which `writes` adds.
    pub new_version: Option<u64>,
    /// It deletes a pool or a part of one, so it runs last, and only if nothing failed.
    pub deletes_pool: bool,
    /// It is not begun if this group has been paused since the plan was made.
    pub paused_by: Option<GroupName>,
    /// For a group that moves to a new version without a canary of its own: what that version changes on nodes.
    pub unproven: NodeChange,
    /// The parts of `unproven` that other pools have to prove first.
    pub awaits: NodeChange,
    /// The pools that take the pods of the group that it empties. It is not begun unless all their work is done.
    pub heirs: BTreeSet<PoolName>,
    /// An interrupted run has left marks on its group's nodes, so it goes first and its job always runs.
    pub resumes: bool,
    pub growth: Option<Growth>,
    /// The change has not worked until this node has come. That is awaited before the last phase.
    pub first_node: Option<FirstNode>,
}

/// The first of the nodes that a new or grown group is to launch.
#[derive(Clone, Debug, PartialEq)]
pub struct FirstNode {
    pub group: GroupName,
    /// A read that shows a lower minimum predates the change.
    pub min_size: u32,
    /// The instances that the group had before.
    pub known: BTreeSet<InstanceId>,
    pub timeout: Duration,
}

/// The part of a change that only raises a group's sizes, and so waits for no Lease.
#[derive(Clone, Debug, PartialEq)]
pub struct Growth {
    pub writes: Vec<Write>,
    pub fields: Vec<Field>,
}

/// The notes that go with a pool's changes, and are never a change themselves.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Records {
    /// Records that are true already. They are written first, even for a pool with nothing to do.
    pub known: Vec<Write>,
    /// The commit, written before the changes, so that an older commit is refused even if this run is killed.
    pub before: Vec<Write>,
    /// The spec's digests go last, so that unfinished work still reads as unapplied.
    pub after: Vec<Write>,
}

impl Work {
    pub fn only_grows(&self, change: &Change) -> bool {
        self.job.is_none() && self.growth.as_ref().is_some_and(|growth| growth.fields == change.fields)
    }

    /// Whether this work is a rollback, which nothing may block.
    pub fn is_rollback(&self) -> bool {
        self.job.as_ref().is_some_and(Job::is_rollback)
    }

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

    /// Whether it has work that two runs must not do at once.
    pub fn needs_lease(&self) -> bool {
        self.steps().any(|(change, work)| change.pending.is_none() && !work.only_grows(change))
    }

    /// A program of only the growth, and the index of each of its changes in this plan.
    pub fn growth(&self) -> (Self, Vec<usize>) {
        let mut plan = Plan { changes: Vec::new(), image_moves: Vec::new(), ..self.plan.clone() };
        let (mut work, mut records, mut places) = (Vec::new(), BTreeMap::new(), Vec::new());
        for (place, (change, whole)) in self.steps().enumerate().filter(|(_, (change, _))| change.pending.is_none()) {
            let Some(growth) = &whole.growth else { continue };
            let before = self.records.get(&change.pool).map(|it| it.before.clone()).unwrap_or_default();
            records.insert(change.pool.clone(), Records { before, ..Records::default() });
            plan.changes.push(Change { fields: growth.fields.clone(), ..change.clone() });
            work.push(Work { writes: growth.writes.clone(), growth: Some(growth.clone()), ..Work::default() });
            places.push(place);
        }
        plan.summary = Summary::of(&plan.changes);
        (Self { plan, work, records }, places)
    }

    /// Whether applying it would change anything.
    pub fn has_work(&self) -> bool {
        self.plan.changes.iter().any(|change| change.pending.is_none())
    }
}
