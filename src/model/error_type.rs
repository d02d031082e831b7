//! The types that `watch` counts errors under. Whatever makes an error says which it is.

/// When there are several errors, the type that is listed first here is reported as the cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ErrorType {
    NoCapacity,
    BlockedDrain,
    FailedCanary,
    Denied,
    Throttled,
    Unavailable,
    BadConfig,
    OlderCommit,
    Source,
    #[default]
    Other,
}

impl ErrorType {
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
