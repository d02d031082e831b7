//! How a call through a port fails.

use crate::model::error_type::ErrorType;
use crate::model::holdup::{Holdup, Holdups};
use crate::model::outcome::Status;

pub type Result<T> = std::result::Result<T, Error>;

/// For a read that a run can do without: one that is denied finds nothing.
pub fn if_allowed<T: Default>(read: Result<T>) -> Result<T> {
    read.or_else(|error| if error.kind == ErrorKind::Denied { Ok(T::default()) } else { Err(error) })
}

/// How the action of a call to the Kubernetes API starts.
const KUBERNETES: &str = "Kubernetes ";

/// The action of getting a token from Google.
pub const GOOGLE_SIGN_IN: &str = "getting Google credentials";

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

    /// A failure of the Kubernetes API. `call` is a verb and a resource as RBAC spells them: `patch nodes`.
    pub fn kubernetes(kind: ErrorKind, call: &str, message: impl Into<String>) -> Self {
        Self::new(kind, format!("{KUBERNETES}{call}"), message)
    }

    /// Whether retrying cannot help. A refusal mostly means a change of state, which the next read shows.
    pub fn is_final(&self) -> bool {
        matches!(self.kind, ErrorKind::Denied | ErrorKind::Credentials)
    }

    pub fn error_type(&self) -> ErrorType {
        match self.kind {
            ErrorKind::Credentials | ErrorKind::Denied => ErrorType::Denied,
            ErrorKind::Throttled => ErrorType::Throttled,
            ErrorKind::Unavailable => ErrorType::Unavailable,
            ErrorKind::Refused => ErrorType::Other,
        }
    }

    pub fn holdups(&self) -> Holdups {
        match self.kind {
            ErrorKind::Denied | ErrorKind::Refused => [Holdup::Call(self.action.clone())].into(),
            // Which call meets these first is chance.
            ErrorKind::Credentials | ErrorKind::Throttled | ErrorKind::Unavailable => Holdups::new(),
        }
    }

    /// Whether the call was to Google Cloud.
    pub fn is_from_google(&self) -> bool {
        self.action == GOOGLE_SIGN_IN || self.action.starts_with("compute.")
    }

    /// The way out, where the message alone does not give it.
    pub fn hint(&self) -> Option<String> {
        if let Some(call) = self.action.strip_prefix(KUBERNETES) {
            return kubernetes_hint(self.kind, call);
        }
        match self.kind {
            ErrorKind::Credentials if self.is_from_google() => Some(
                "run `gcloud auth application-default login`, or name a credentials file in \
                 GOOGLE_APPLICATION_CREDENTIALS, as google-github-actions/auth does in a workflow"
                    .to_owned(),
            ),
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

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        Self::Failed {
            message: error.to_string(),
            hint: error.hint(),
            error_type: error.error_type(),
            holdups: error.holdups(),
        }
    }
}

fn kubernetes_hint(kind: ErrorKind, call: &str) -> Option<String> {
    Some(match kind {
        ErrorKind::Credentials => "sign in to the cluster again, or choose other credentials with --kubeconfig and \
                                   --context; on EKS, the IAM principal needs an access entry"
            .to_owned(),
        ErrorKind::Denied => format!("bind a Kubernetes role that allows `{call}` to this user, or use another"),
        ErrorKind::Throttled => {
            "run it again once the API server is less busy; it picks up where it stopped".to_owned()
        }
        ErrorKind::Unavailable => "check that the cluster's API server can be reached from here; a private endpoint \
                                   needs a VPN or the kubeconfig's proxy-url"
            .to_owned(),
        ErrorKind::Refused => return None,
    })
}
