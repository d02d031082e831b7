//! The two state machines: one for a rollout, and one for each node.
//!
//! ```text
//! rollout   Canary → Soak → Rolling → done          a failure of the version → RollingBack
//! node      Outdated → Marked → Standby → Draining → Settling → terminated
//!               └────────┴────────┴─────────┴──────────┴─→ Returning → Skipped
//! ```

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The version is unproven, so nodes go one at a time.
    Canary(Lacking),
    /// Every sign is good, and has to stay so for the pool's `soak`.
    Soak,
    Rolling,
    RollingBack,
    /// The group is being resized or emptied. No new version is involved.
    Reducing,
}

/// The first sign of a working version that has not been seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lacking {
    NewNode,
    MovedPods,
    /// The pods that moved all went to other nodes.
    PodOnNewNode,
    /// Or they came back in spite of the cordon, and move only when their node goes.
    ReturnedPod,
}

impl Phase {
    pub fn is_unproven(self) -> bool {
        match self {
            Self::Canary(_) | Self::Soak => true,
            Self::Rolling | Self::RollingBack | Self::Reducing => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeState {
    /// The job wants nothing of it.
    Staying,
    /// It has to go, and nothing has been started on it.
    Outdated,
    /// It is ours to retire, and is about to enter Standby.
    Marked,
    /// It serves on while its replacement boots.
    Standby,
    Draining,
    /// It is empty, and kept until nothing depends on it.
    Settling,
    /// It goes back into service, and the group gives up a replacement for it.
    Returning,
    /// It has to go, and this run has given up on it.
    Skipped,
}

impl NodeState {
    /// Whether the job has yet to begin its drain.
    pub fn is_queued(self) -> bool {
        match self {
            Self::Outdated | Self::Marked | Self::Standby => true,
            Self::Staying | Self::Draining | Self::Settling | Self::Returning | Self::Skipped => false,
        }
    }

    pub fn is_cordoned(self) -> bool {
        match self {
            Self::Draining | Self::Settling => true,
            Self::Staying | Self::Outdated | Self::Marked | Self::Standby | Self::Returning | Self::Skipped => false,
        }
    }
}
