//! Whether a failed attempt is worth another, and when. Nothing here reads a clock.
//!
//! The SDK's retries are off. They count attempts where these waits need deadlines, from 2 s for a wrong endpoint to
//! 5 min for a scaling activity, and they do not tell the caller that an attempt may have taken effect unseen.

use std::collections::BTreeMap;
use std::time::Duration;

use super::fault::Fault;
use crate::ports::ErrorKind;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

const THROTTLED: [&str; 7] = [
    "Throttling",
    "ThrottlingException",
    "ThrottledException",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestThrottledException",
    "TooManyRequestsException",
];
const EXPIRED: [&str; 3] = ["ExpiredToken", "ExpiredTokenException", "RequestExpired"];
const INVALID_CREDENTIALS: [&str; 8] = [
    "AuthFailure",
    "IncompleteSignature",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "MissingAuthenticationToken",
    "MissingAuthenticationTokenException",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
];
const DENIED: [&str; 3] = ["AccessDenied", "AccessDeniedException", "UnauthorizedOperation"];

/// Writes that build on a role or profile which may be only moments old.
const AFTER_IAM_CREATE: [&str; 7] = [
    "iam:AddRoleToInstanceProfile",
    "iam:AttachRolePolicy",
    "iam:PutRolePermissionsBoundary",
    "iam:PutRolePolicy",
    "iam:TagInstanceProfile",
    "iam:TagRole",
    "iam:UpdateAssumeRolePolicy",
];

/// A transient condition that is worth waiting out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    Connection,
    /// A failed connection to an endpoint that has answered before, so the endpoint is known to be right.
    Reconnection,
    /// A server error or a lost reply: the only case in which a write may have taken effect.
    Service,
    Throttling,
    FreshCredentials,
    Contention,
    ScalingActivity,
    InstanceRefresh,
    /// Another service has yet to learn of a new role or profile.
    IamPropagation,
    /// A service has yet to catch up with the write just before.
    Consistency,
}

impl Wait {
    pub fn of(action: &str, fault: &Fault) -> Option<Self> {
        let (status, code) = match fault {
            Fault::Unsendable(_) => return None,
            Fault::Unreachable(_) => return Some(Self::Connection),
            Fault::Lost(_) => return Some(Self::Service),
            Fault::Answered { status, code, .. } => (*status, code.as_str()),
        };
        let launches = matches!(action, "autoscaling:CreateAutoScalingGroup" | "autoscaling:UpdateAutoScalingGroup");
        Some(match code {
            _ if THROTTLED.contains(&code) || status == 429 => Self::Throttling,
            _ if EXPIRED.contains(&code) => Self::FreshCredentials,
            "AccessDeniedException" if fault.says("token included in the request is expired") => Self::FreshCredentials,
            "ResourceContention" | "ConcurrentModification" | "EntityTemporarilyUnmodifiable" => Self::Contention,
            "ScalingActivityInProgress" => Self::ScalingActivity,
            "InstanceRefreshInProgress" => Self::InstanceRefresh,
            // These codes cover permanent errors too, and only the message tells the two apart.
            "ValidationError" if launches && fault.says("invalid iam instance profile") => Self::IamPropagation,
            "ValidationError" if launches && fault.says("specified launch template") => Self::Consistency,
            "InvalidParameterException" if action == "eks:CreateAccessEntry" && fault.says("invalid principal") => {
                Self::IamPropagation
            }
            "InvalidParameterException" if action == "eks:CreatePodIdentityAssociation" && fault.says("role") => {
                Self::IamPropagation
            }
            "NoSuchEntity" if AFTER_IAM_CREATE.contains(&action) && !fault.says(":policy/") => Self::Consistency,
            "DeleteConflict" => Self::Consistency,
            _ if status == 408 || (status >= 500 && status != 501) => Self::Service,
            _ => return None,
        })
    }

    fn limit(self) -> Duration {
        Duration::from_secs(match self {
            Self::FreshCredentials => 0,
            Self::Connection => 2,
            Self::Reconnection | Self::Service | Self::Consistency => 20,
            // A refresh can run for days, so only one that is about to end is worth the wait.
            Self::InstanceRefresh => 60,
            Self::Contention | Self::IamPropagation => 120,
            Self::Throttling | Self::ScalingActivity => 300,
        })
    }

    pub fn awaited(self) -> &'static str {
        match self {
            Self::Connection | Self::Reconnection => "the endpoint to accept a connection",
            Self::Service => "the service to answer",
            Self::Throttling => "AWS to stop throttling",
            Self::FreshCredentials => "fresh credentials",
            Self::Contention => "another change to the same resource to end",
            Self::ScalingActivity => "a scaling activity to end",
            Self::InstanceRefresh => "an instance refresh to end",
            Self::IamPropagation => "IAM to propagate",
            Self::Consistency => "an earlier change to become visible",
        }
    }
}

/// The kind of error to report for a fault that is not retried any more.
pub fn kind(action: &str, fault: &Fault) -> ErrorKind {
    match Wait::of(action, fault) {
        Some(Wait::Connection | Wait::Reconnection | Wait::Service) => ErrorKind::Unavailable,
        Some(Wait::Throttling) => ErrorKind::Throttled,
        Some(Wait::FreshCredentials) => ErrorKind::Credentials,
        Some(
            Wait::Contention | Wait::ScalingActivity | Wait::InstanceRefresh | Wait::IamPropagation | Wait::Consistency,
        ) => ErrorKind::Refused,
        None if INVALID_CREDENTIALS.contains(&fault.code()) => ErrorKind::Credentials,
        None if DENIED.contains(&fault.code()) => ErrorKind::Denied,
        None if matches!(fault, Fault::Answered { code, .. } if code.is_empty()) => ErrorKind::Unavailable,
        None => ErrorKind::Refused,
    }
}

/// What one call has spent on each thing that it waited for.
#[derive(Debug, Default)]
pub struct RetryBudget(BTreeMap<Wait, Spent>);

#[derive(Debug, Default)]
struct Spent {
    pauses: u32,
    time: Duration,
}

impl RetryBudget {
    /// The pause after an attempt that lasted `took`, or else the time spent in all. `jitter` is from 0 to 1.
    ///
    /// There is always a second attempt, even when the first used up the limit by timing out.
    pub fn pause(&mut self, wait: Wait, took: Duration, jitter: f64) -> Result<Duration, Duration> {
        let spent = self.0.entry(wait).or_default();
        spent.time += took;
        if spent.pauses > 0 && spent.time >= wait.limit() {
            return Err(spent.time);
        }
        let pause = backoff(spent.pauses, jitter).min(wait.limit().saturating_sub(spent.time).max(FIRST_PAUSE));
        spent.pauses += 1;
        spent.time += pause;
        Ok(pause)
    }
}

/// Doubles with each pause. Half of the pause is random, so that calls which failed together do not retry together.
pub fn backoff(pauses: u32, jitter: f64) -> Duration {
    FIRST_PAUSE.saturating_mul(2u32.saturating_pow(pauses)).min(LONGEST_PAUSE).mul_f64(0.5 + jitter / 2.0)
}
