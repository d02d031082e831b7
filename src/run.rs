//! Carries out a run: reads the cloud and the cluster, takes the Lease, and applies the plan through the ports.

mod adoption;
mod attempts;
mod first_nodes;
pub mod fleet;
pub mod forecast;
mod headroom;
pub mod lease;
pub mod left_behind;
pub mod observe;
pub mod observed_state;
mod outside_users;
pub mod phases;
pub mod resolve;
mod rollout_loop;
pub mod sequence;
mod snapshot;
mod stale_nodes;
#[cfg(test)]
mod tests;

use crate::ports::{Checks, Clock, Cloud, Cluster, Progress};

/// All that a run acts through.
#[derive(Clone, Copy)]
pub struct Ports<'a> {
    pub cloud: &'a dyn Cloud,
    /// `None` for a run that touches no node.
    pub cluster: Option<&'a dyn Cluster>,
    pub checks: &'a dyn Checks,
    pub clock: Clock,
    pub progress: &'a dyn Progress,
}
