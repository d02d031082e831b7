//! The effects of a run, in order, through the ports.

mod addon;
pub mod agreement;
pub mod apply;
pub mod fleet;
pub mod forecast;
mod images;
pub mod lease;
pub mod left_behind;
pub mod observe;
mod outsiders;
pub mod resolve;
mod roll;
pub mod run;
mod snapshot;
mod stale_nodes;
pub mod survey;
#[cfg(test)]
mod tests;

use crate::ports::{Clock, Cloud, Cluster, Progress};

/// All that a run acts through.
#[derive(Clone, Copy)]
pub struct Ports<'a> {
    pub cloud: &'a dyn Cloud,
    /// `None` for a run that touches no node.
    pub cluster: Option<&'a dyn Cluster>,
    pub clock: Clock,
    pub progress: &'a dyn Progress,
}
