//! A group that has fewer working nodes than it should.

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Shortage {
    /// How many of its desired capacity are not launched, or have not become Ready.
    pub missing: u32,
    pub reason: Reason,
    /// The reason in words, which are the cloud's own for a launch that failed.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&'static str")]
pub enum Reason {
    NoCapacity,
    LaunchFailed,
    LaunchSuspended,
    NotReady,
    /// Nothing is known to be wrong.
    Launching,
}

impl Reason {
    pub const ALL: [Self; 5] =
        [Self::NoCapacity, Self::LaunchFailed, Self::LaunchSuspended, Self::NotReady, Self::Launching];
}

impl From<Reason> for &'static str {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::NoCapacity => "no_capacity",
            Reason::LaunchFailed => "launch_failed",
            Reason::LaunchSuspended => "launch_suspended",
            Reason::NotReady => "not_ready",
            Reason::Launching => "launching",
        }
    }
}

impl std::fmt::Display for Shortage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} short: {}", super::words::count(self.missing, "node"), self.message)
    }
}
