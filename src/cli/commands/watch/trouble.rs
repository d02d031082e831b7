//! The types that errors are counted under.

use crate::aws;
use crate::diagnostic::Diagnostic;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    NoCapacity,
    BlockedDrain,
    FailedCanary,
    Denied,
    Throttled,
    Unavailable,
    BadConfig,
    OlderCommit,
    Source,
    Other,
}

/// A report keeps a failure only as words. A call's kind shows in its hint, which is ours alone.
const HINTS: [(&str, Trouble); 7] = [
    ("sign in", Trouble::Denied),
    ("for these credentials", Trouble::Denied),
    ("bind a Kubernetes role", Trouble::Denied),
    ("less busy", Trouble::Throttled),
    ("check the network", Trouble::Unavailable),
    ("can be reached from here", Trouble::Unavailable),
    ("commit a revert", Trouble::OlderCommit),
];

/// The first match wins. The last is any call that was refused.
const MESSAGES: [(&str, Trouble); 7] = [
    ("the new version failed", Trouble::FailedCanary),
    ("a drain cost a workload", Trouble::BlockedDrain),
    ("in an earlier run, at", Trouble::BlockedDrain),
    ("the canary failed", Trouble::FailedCanary),
    ("roll --retry", Trouble::FailedCanary),
    ("gave up waiting for", Trouble::BlockedDrain),
    (" failed: ", Trouble::Other),
];

impl Trouble {
    pub const ALL: [Self; 10] = [
        Self::NoCapacity,
        Self::BlockedDrain,
        Self::FailedCanary,
        Self::Denied,
        Self::Throttled,
        Self::Unavailable,
        Self::BadConfig,
        Self::OlderCommit,
        Self::Source,
        Self::Other,
    ];

    /// `otherwise` is what a problem at this stage of a run is, when it is no failed call and no stopped rollout.
    pub fn of(problem: &Diagnostic, otherwise: Self) -> Self {
        if problem.location.is_some() {
            return Self::BadConfig;
        }
        let find = |table: &[(&str, Self)], text: &str| table.iter().find(|it| text.contains(it.0)).map(|it| it.1);
        let by_hint = problem.hint.as_deref().and_then(|hint| find(&HINTS, hint));
        // A canary that found no capacity counts under its cause.
        let shortage = aws::tells_of_no_capacity(&problem.message).then_some(Self::NoCapacity);
        by_hint.or(shortage).or_else(|| find(&MESSAGES, &problem.message)).unwrap_or(otherwise)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::NoCapacity => "no_capacity",
            Self::BlockedDrain => "blocked_drain",
            Self::FailedCanary => "failed_canary",
            Self::Denied => "denied",
            Self::Throttled => "throttled",
            Self::Unavailable => "unavailable",
            Self::BadConfig => "bad_config",
            Self::OlderCommit => "older_commit",
            Self::Source => "source",
            Self::Other => "other",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::error::Error;
    use crate::ports::{self, ErrorKind};

    #[test]
    fn a_failed_call_counts_under_its_kind_whichever_api_it_was_to() {
        for (kind, expected) in [
            (ErrorKind::Credentials, Trouble::Denied),
            (ErrorKind::Denied, Trouble::Denied),
            (ErrorKind::Throttled, Trouble::Throttled),
            (ErrorKind::Unavailable, Trouble::Unavailable),
            (ErrorKind::Refused, Trouble::Other),
        ] {
            for error in [ports::Error::new(kind, "ec2:X", "no"), ports::Error::kubernetes(kind, "get pods", "no")] {
                assert_eq!(Trouble::of(&Error::from(error).diagnostics[0], Trouble::BadConfig), expected);
            }
        }
    }

    #[test]
    fn a_stopped_rollout_counts_under_its_cause() {
        for (message, expected) in [
            ("the canary failed: We currently do not have sufficient m5.large capacity", Trouble::NoCapacity),
            ("the canary failed: gave up after 5 min waiting for i-1", Trouble::FailedCanary),
            ("gave up waiting for node-a to drain", Trouble::BlockedDrain),
            ("deleting needs --allow-delete", Trouble::Other),
        ] {
            assert_eq!(Trouble::of(&Diagnostic::warning(message), Trouble::Other), expected);
        }
    }
}
