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
    /// The canary has passed every check, and has to keep passing for the pool's `soak`.
    Soak,
    Rolling,
    RollingBack,
    /// The group is being resized or emptied. No new version is involved.
    Reducing,
}

/// The first canary check that has not passed yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lacking {
    NewNode,
    MovedPods,
    /// The pods that moved all went to other nodes.
    PodOnNewNode,
    /// The pods came back to the drained node despite the cordon, and move only when it is terminated.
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
    /// The job leaves the node alone.
    Staying,
    /// The node has to go, and nothing has been started on it.
    Outdated,
    /// The node has been chosen for a surge, and is about to enter Standby.
    Marked,
    /// The node keeps serving while its replacement boots.
    Standby,
    Draining,
    /// The node is empty, and kept until nothing depends on it.
    Settling,
    /// The node is going back into service, and its replacement will be terminated.
    Returning,
    /// The node has to go, but this run has given up on it.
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
