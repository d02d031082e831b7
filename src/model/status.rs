//! Pools and their nodes as they are now, judged against the file.

use serde::Serialize;

use super::ids::{GroupName, InstanceId, NodeName, PoolName};
use super::shortage::Shortage;
use super::sizes::Override;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    pub format_version: u32,
    pub cluster: String,
    pub region: String,
    pub pools: Vec<PoolStatus>,
    /// Groups that still have nodes, though a pool replaces them or they have left the file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub leaving: Vec<PoolStatus>,
    /// What could not be looked at.
    pub notices: Vec<String>,
    /// Only `--watch` reads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<LeaseStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LeaseStatus {
    /// The run that is at work, if there is one.
    pub holder: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    pub pool: PoolName,
    pub group: GroupName,
    /// It was made elsewhere, and found through `discover`.
    pub discovered: bool,
    /// `None` while the group does not exist.
    pub size: Option<Size>,
    /// What `poolwright scale` has set, while it is in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_override: Option<Override>,
    /// Where a rollout stands, in words, if there is anything to say.
    pub rollout: Option<String>,
    /// The same, as one word.
    pub phase: PoolPhase,
    /// Present while the group has fewer working nodes than its desired capacity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortage: Option<Shortage>,
    pub nodes: Vec<NodeStatus>,
    pub warm_instances: Vec<NodeStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Size {
    pub min: u32,
    pub desired: u32,
    pub max: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    pub instance: InstanceId,
    pub zone: String,
    pub instance_type: String,
    /// In its group, such as `InService`.
    pub state: String,
    pub template_version: Option<String>,
    /// The image that it launched from. An update in place does not change it.
    pub image: Option<String>,
    /// `current`, `outdated`, `leaving` with its group, or `unknown` for a version that poolwright did not write.
    pub standing: &'static str,
    /// What differs, if it is outdated.
    pub reasons: Vec<&'static str>,
    /// This and the rest are `None` without a node, or without access to Kubernetes.
    pub node: Option<NodeName>,
    pub ready: Option<bool>,
    pub cordoned: Option<bool>,
    pub os_version: Option<String>,
    pub kubelet_version: Option<String>,
    /// `surging` or `draining`, while a rollout has it in hand.
    pub stage: Option<&'static str>,
    /// `roll` was asked to replace it, and a later run will.
    pub requested: bool,
    /// What a rollout waits for here, as far as marks show it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
}

/// Where the work on a pool's nodes stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PoolPhase {
    /// No run has a node of it to replace or remove.
    Settled,
    NotStarted,
    /// The new version is not proven yet. The soak is a part of this.
    Canary,
    Rolling,
    Shrinking,
    Emptying,
    RollingBack,
    Paused,
    AwaitingApproval,
    /// It waits for another pool, or for a refused change.
    Held,
    /// It has gone back, or a drain did harm. Only a person or a commit makes it go on.
    Stopped,
}

/// What the phases of some pools come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Settled,
    Unfinished,
    Stopped,
}

impl Standing {
    pub fn of(phases: impl IntoIterator<Item = PoolPhase>) -> Self {
        use PoolPhase::*;
        let (mut is_stopped, mut waits) = (false, false);
        for phase in phases {
            match phase {
                Canary | Rolling | Shrinking | Emptying | RollingBack => return Self::Unfinished,
                NotStarted | Paused | AwaitingApproval | Held => waits = true,
                Stopped => is_stopped = true,
                Settled => {}
            }
        }
        match (is_stopped, waits) {
            (true, _) => Self::Stopped,
            (false, true) => Self::Unfinished,
            (false, false) => Self::Settled,
        }
    }
}

impl ClusterStatus {
    pub fn all_pools(&self) -> impl Iterator<Item = &PoolStatus> {
        self.pools.iter().chain(&self.leaving)
    }
}
