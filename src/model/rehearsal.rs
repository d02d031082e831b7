//! What an apply did to a simulated world.

use serde::Serialize;

use super::ids::PoolName;
use super::milestone::Milestone;
use super::outcome::Report;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rehearsal {
    #[serde(flatten)]
    pub report: Report,
    pub simulation: Simulation,
}

/// All times are in virtual seconds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Simulation {
    pub boot_seconds: u64,
    pub drain_seconds: u64,
    pub seconds: u64,
    /// The pools whose nodes were touched.
    pub pools: Vec<PoolTimeline>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolTimeline {
    pub pool: PoolName,
    pub ready_at_start: usize,
    /// The fewest Ready, uncordoned nodes that it had.
    pub lowest_ready: usize,
    pub nodes: Vec<NodeTimeline>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeTimeline {
    pub node: String,
    pub events: Vec<Moment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Moment {
    pub second: u64,
    pub milestone: Milestone,
}
