//! How a run tells what it is doing.

use crate::model::outcome::Status;
use crate::model::plan::{Change, Phase};

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    Phase(Phase),
    Started(&'a Change),
    Finished(&'a Change, &'a Status),
}

pub trait Progress: Send + Sync {
    fn event(&self, event: Event<'_>);
}
