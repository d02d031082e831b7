//! Every decision about a group's nodes: [`step`] looks at one moment and says what to do next.
//!
//! The rollout's [`Phase`] and each node's [`NodeState`] are worked out from the group and from marks on the nodes, so
//! a run can be killed after any write. [`Memory`] holds deadlines, and writes that a lagging read may not show yet.

mod approval;
mod canary;
mod capacity;
mod checks;
mod drain;
pub mod failure;
mod finish;
pub mod first_node;
pub mod forecast;
pub mod inventory;
pub mod marks;
mod max_size;
mod memory;
mod moves;
mod passing_shortage;
pub mod placement;
pub mod plan;
mod pods;
pub mod policy;
mod reasons;
mod reduce;
mod replace;
mod resting;
pub mod retire;
mod returning;
mod rollback;
mod room;
mod settle;
mod snapshot;
mod state;
pub mod stranded;
mod surge;
pub mod transitions;
mod trials;
mod turn;
mod workloads;
mod zones;

use std::sync::Arc;

pub use self::inventory::Need;
pub use self::memory::Memory;
pub use self::reasons::Wait;
pub use self::reduce::may_have_marked_nodes;
pub use self::snapshot::{NodeIndex, Snapshot};
pub use self::trials::Attempt;
pub use self::turn::READ_LAG;
use self::turn::Turn;
use crate::model::cluster::{NodePatch, Pod, PodId, Surged};
use crate::model::error_type::ErrorType;
use crate::model::holdup::{Holdup, Holdups};
use crate::model::ids::{NodeName, PoolName};
use crate::model::job::{Goal, Job};
use crate::model::live::Group;
use crate::model::marks::PAUSED;
use crate::model::milestone::Milestone;
use crate::model::plan::Pending;
use crate::model::write::GroupWrite;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Group(GroupWrite),
    Patch(NodeName, NodePatch),
    Evict(Arc<Pod>),
    SurgePod(Arc<Pod>, Surged),
    RestorePod(PodId, Surged),
    DeletePod(PodId),
    DeleteNode(NodeName),
}

/// A write that puts a node or pod back in service if the run has to end at once.
#[derive(Clone, Debug, PartialEq)]
pub enum Undo {
    Reopen(NodeName, NodePatch),
    RestorePod(PodId, Surged),
}

#[derive(Debug)]
pub struct Decision {
    /// Independent writes, which may be made in any order.
    pub actions: Vec<Action>,
    /// The writes that uncordon our nodes and restore surged pods if the run has to end before the next step.
    pub undo: Vec<Undo>,
    pub milestones: Vec<(String, Milestone)>,
    pub waiting: Vec<Wait>,
    /// The attempts at checks that have to be under way. Any other is called off.
    pub attempts: Vec<Attempt>,
    /// Other pools with one of this job's `BeforeDrain` checks have to wait.
    pub takes_gate: bool,
    /// The job is over once `actions` are done.
    pub end: Option<End>,
    pub memory: Memory,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    Done,
    Deferred(String),
    /// The canary has soaked, and stays beside its old node until a person approves.
    AwaitsApproval,
    /// Work is left, and needs a person's attention.
    Stopped(String, ErrorType, Holdups),
    /// The new version has failed or was aborted, and has to be rolled back.
    RollBack(String, ErrorType),
}

impl End {
    pub fn stopped(why: impl Into<String>) -> Self {
        Self::Stopped(why.into(), ErrorType::Other, Holdups::new())
    }

    fn blocked_drain(why: String) -> Self {
        Self::Stopped(why, ErrorType::BlockedDrain, Holdups::new())
    }
}

pub fn step(job: &Job, snapshot: &Snapshot, memory: &Memory) -> Result<Decision, Need> {
    let mut turn = Turn::new(job, snapshot, memory.clone())?;
    capacity::apply_gates(&mut turn)?;
    checks::admit(&mut turn);
    if turn.is_elsewhere() {
        let which = if job.foreign { "group's instances" } else { "instances that the group was adopted with" };
        let why = format!("none of the {which} is a node of this cluster, so they cannot be drained from here");
        turn.end(End::stopped(why));
        return finish::decide(turn, false);
    }
    workloads::review(&mut turn)?;
    let done = match &job.goal {
        Goal::Replace(replacement) if turn.memory.rests => return resting::rest(turn, replacement),
        Goal::Replace(replacement) => replace::advance(&mut turn, replacement)?,
        Goal::Resize { min_size, max_size } => reduce::resize(&mut turn, *min_size, *max_size)?,
        Goal::Empty { at_once } => reduce::empty(&mut turn, *at_once)?,
    };
    finish::decide(turn, done)
}

/// How other pools' jobs with the same change must end, if this job has failed, harmed a workload or been paused.
pub fn hold_on_others(job: &Job, group: &Group, memory: &Memory) -> Option<End> {
    let pool = &job.pool;
    if matches!(memory.ending, Some(End::RollBack(..))) {
        Some(hold_for_failure_in(pool))
    } else if memory.harmed_before || !memory.failures.is_empty() {
        let why = format!("the same change cost a workload pods in pool {pool}");
        Some(End::Stopped(why, ErrorType::BlockedDrain, [Holdup::OtherPool].into()))
    } else {
        let paused = group.tag(PAUSED).is_some() && !job.despite_pause;
        paused.then(|| End::Deferred(Pending::paused_in(pool).message))
    }
}

/// How other pools' jobs must end if their change has failed or was aborted in `pool`.
pub fn hold_for_failure_in(pool: &PoolName) -> End {
    End::Stopped(Pending::failed_in(pool).message, ErrorType::FailedCanary, [Holdup::OtherPool].into())
}
