//! What happens to one node during a rollout, for logs and timelines.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Milestone {
    /// An old node went into Standby, which makes the group launch its replacement.
    Surged,
    /// A new node serves.
    Ready,
    Draining,
    /// Its drain timed out, and its pods are being deleted.
    Forced,
    /// Its drain timed out, and it serves again.
    GivenUp,
    /// Its pods have nowhere to go, so it was not drained.
    Skipped,
    /// It has left Standby, and stays.
    Returned,
    Terminated,
}

impl Milestone {
    pub fn words(self) -> &'static str {
        match self {
            Self::Surged => "is in Standby while its replacement boots",
            Self::Ready => "is Ready",
            Self::Draining => "is cordoned and draining",
            Self::Forced => "did not drain in time, so its pods are deleted",
            Self::GivenUp => "did not drain in time, and is uncordoned",
            Self::Skipped => "is skipped, since its pods have nowhere to go",
            Self::Returned => "is back in service",
            Self::Terminated => "is terminated",
        }
    }
}
