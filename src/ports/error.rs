//! How a call through a port fails.

pub type Result<T> = std::result::Result<T, Error>;

/// A call that failed, after whatever retries were safe.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{action} failed: {message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The call, as its permission is spelled: `autoscaling:UpdateAutoScalingGroup`.
    pub action: String,
    /// The service's own words, or the cause on our side. Never a credential.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// There are none, or they are invalid or expired.
    Credentials,
    /// The credentials are good but lack the permission.
    Denied,
    /// The service kept asking us to slow down.
    Throttled,
    /// No answer, or a fault of the service's own. A write may or may not have happened.
    Unavailable,
    /// The service understood and said no.
    Refused,
}

impl Error {
    pub fn new(kind: ErrorKind, action: impl Into<String>, message: impl Into<String>) -> Self {
        Self { kind, action: action.into(), message: message.into() }
    }

    /// The way out, where the message alone does not give it.
    pub fn hint(&self) -> Option<String> {
        match self.kind {
            ErrorKind::Credentials => Some(
                "sign in again (`aws sso login`), choose a profile with --profile, or set AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY"
                    .to_owned(),
            ),
            ErrorKind::Denied => Some(format!("allow {} for these credentials, or use others", self.action)),
            ErrorKind::Throttled => {
                Some("run it again once the account is less busy; it picks up where it stopped".to_owned())
            }
            ErrorKind::Unavailable => Some("check the network and the endpoint, then run it again".to_owned()),
            ErrorKind::Refused => None,
        }
    }
}
