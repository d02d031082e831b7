//! How a run tells what it is doing.

use crate::model::ids::PoolName;
use crate::model::milestone::Milestone;
use crate::model::outcome::Status;
use crate::model::plan::{Change, Phase};

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    Phase(Phase),
    Started(&'a Change),
    Finished(&'a Change, &'a Status),
    /// The wait for the first node of a change that had finished is over.
    Awaited(&'a Change, &'a Status),
    /// A node, by name, has got this far.
    Node(&'a PoolName, &'a str, Milestone),
    /// What a pool's job now waits for.
    Waiting(&'a PoolName, &'a str),
    /// Something that a pool's job has found it cannot do, and goes on without.
    Warning(&'a PoolName, &'a str),
}

pub trait Progress: Send + Sync {
    fn event(&self, event: Event<'_>);

    /// A job has looked at its group again, whether or not there is news.
    fn alive(&self) {}
}

/// Tells nobody.
pub struct Silent;

impl Progress for Silent {
    fn event(&self, _: Event<'_>) {}
}
