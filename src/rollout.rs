//! Every decision about a group's nodes: [`step`] looks at one moment and says what to do next.
//!
//! It reads progress from the group and from marks on the nodes, so a run can be killed after any write.
//! [`Memory`] holds only deadlines, and what this run has asked for that a lagging read may not show yet.

mod drain;
pub mod forecast;
mod headroom;
pub mod inventory;
pub mod marks;
mod memory;
pub mod placement;
pub mod pods;
mod reduce;
mod replace;
mod room;
mod snapshot;
mod turn;

use std::collections::BTreeSet;

pub use self::memory::Memory;
pub use self::reduce::may_have_marked_nodes;
pub use self::snapshot::{NodeIndex, Snapshot};
use self::turn::Turn;
use crate::model::cluster::{NodePatch, Pod, PodId};
use crate::model::ids::NodeName;
use crate::model::job::{Goal, Job};
use crate::model::milestone::Milestone;
use crate::model::write::GroupWrite;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Group(GroupWrite),
    Patch(NodeName, NodePatch),
    Evict(Box<Pod>),
    DeletePod(PodId),
    DeleteNode(NodeName),
}

#[derive(Debug)]
pub struct Decision {
    /// They do not depend on one another.
    pub actions: Vec<Action>,
    pub milestones: Vec<(String, Milestone)>,
    /// What the job waits for, in words.
    pub waiting: Vec<String>,
    /// The job is over once `actions` are done.
    pub end: Option<End>,
    pub memory: Memory,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    Done,
    Deferred(String),
    /// Work is left, and somebody has to look.
    Stopped(String),
    /// The new version has to be taken back.
    Retreat(String),
}

/// What [`step`] has to know before it can decide. Asking for it keeps reads in step with the nodes at hand.
#[derive(Debug, PartialEq, Eq)]
pub enum Need {
    Pods(BTreeSet<NodeName>),
    /// Of these controllers, by uid.
    UnscheduledPods(BTreeSet<String>),
    EveryNode,
    Fallbacks,
    Hosts,
}

pub fn step(job: &Job, snapshot: &Snapshot, memory: &Memory) -> Result<Decision, Need> {
    let mut turn = Turn::new(job, snapshot, memory.clone())?;
    if turn.is_elsewhere() {
        let why = "none of the group's instances is a node of this cluster, so they cannot be drained from here";
        turn.end(End::Stopped(why.to_owned()));
        return turn.finish(false);
    }
    match &job.goal {
        Goal::Replace(replacement) => replace::choose(&mut turn, replacement),
        Goal::Resize { .. } | Goal::Empty { .. } => reduce::choose(&mut turn),
    }
    turn.need_live_nodes()?;
    drain::advance(&mut turn)?;
    let done = match &job.goal {
        Goal::Replace(replacement) => replace::advance(&mut turn, replacement)?,
        Goal::Resize { min_size, max_size } => reduce::resize(&mut turn, *min_size, *max_size)?,
        Goal::Empty { at_once } => reduce::empty(&mut turn, *at_once)?,
    };
    turn.finish(done)
}
