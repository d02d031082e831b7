//! Why a request failed, in words that hold no credential.

use std::error::Error as _;
use std::time::Duration;

use kube::client::AuthError;
use kube::core::Status;

use crate::ports::{Error, ErrorKind};

#[derive(Debug)]
pub enum Failure {
    /// The server's answer.
    Status(Box<Status>),
    /// No answer, or one that makes no sense.
    Transport(String),
    /// The request was not sent.
    Local(ErrorKind, String),
    /// The cloud gave no token.
    Token(Error),
}

impl Failure {
    pub fn silence(server: &str, waited: Duration) -> Self {
        Self::Transport(format!("{server} did not answer within {} s", waited.as_secs()))
    }

    pub fn endless_pages(server: &str) -> Self {
        Self::Transport(format!("the pages from {server} do not end"))
    }

    pub fn of(error: kube::Error, server: &str) -> Self {
        match error {
            kube::Error::Api(status) => Self::Status(status),
            kube::Error::Auth(cause) => Self::Local(ErrorKind::Credentials, sign_in_words(&cause)),
            kube::Error::Service(cause) if cause.is::<AuthError>() => {
                Self::Local(ErrorKind::Credentials, cause.downcast_ref().map(sign_in_words).unwrap_or_default())
            }
            // Their messages quote the URL, which can hold a password.
            kube::Error::ProxyProtocolUnsupported { .. } | kube::Error::ProxyProtocolDisabled { .. } => {
                Self::Local(ErrorKind::Refused, "the proxy's URL must start with http, https or socks5".to_owned())
            }
            kube::Error::BuildRequest(_) | kube::Error::RustlsTls(_) => {
                Self::Local(ErrorKind::Refused, error.to_string())
            }
            other => {
                let root = std::iter::successors(other.source(), |cause| (*cause).source()).last();
                Self::Transport(format!("{server}: {}", root.map_or_else(|| other.to_string(), ToString::to_string)))
            }
        }
    }

    pub fn code(&self) -> Option<u16> {
        if let Self::Status(status) = self { Some(status.code) } else { None }
    }

    /// Said by Kubernetes itself: a proxy's 404 does not show that anything is gone.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Status(status) if status.reason == "NotFound")
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// The object that a UID precondition names is gone, and another has its name.
    pub fn is_about_a_namesake(&self) -> bool {
        let Self::Status(status) = self else { return false };
        match status.code {
            409 => status.message.contains("UID in"),
            // A patch has no preconditions: the UID in it reads as an attempt to change the object's.
            422 => status.details.iter().flat_map(|it| &it.causes).any(|cause| cause.field == "metadata.uid"),
            _ => false,
        }
    }

    /// `call` is a verb and a resource.
    pub fn during(self, call: &str) -> Error {
        match self {
            Self::Status(status) => Error::kubernetes(kind(&status), call, words(&status)),
            Self::Transport(message) => Error::kubernetes(ErrorKind::Unavailable, call, message),
            Self::Local(kind, message) => Error::kubernetes(kind, call, message),
            Self::Token(error) => error,
        }
    }
}

/// `None` for an object that does not exist.
pub fn found<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match result {
        Err(failure) if failure.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

/// Whether a webhook or an admission policy said no. Those choose their own status codes.
pub fn is_admission_denial(status: &Status) -> bool {
    let says = |text| status.message.contains(text);
    (says("admission webhook") && says("denied the request")) || says("ValidatingAdmissionPolicy")
}

fn kind(status: &Status) -> ErrorKind {
    match status.code {
        _ if is_admission_denial(status) => ErrorKind::Refused,
        401 => ErrorKind::Credentials,
        403 => ErrorKind::Denied,
        429 => ErrorKind::Throttled,
        408 | 500.. => ErrorKind::Unavailable,
        _ => ErrorKind::Refused,
    }
}

/// The server's message and its causes, which are where a budget is named.
pub fn words(status: &Status) -> String {
    // A proxy can answer with a whole web page.
    let mut text: String = status.message.chars().take(1000).collect();
    for cause in status.details.iter().flat_map(|details| &details.causes) {
        if !text.contains(&cause.message) {
            text = format!("{text} {}", cause.message);
        }
    }
    if text.is_empty() { format!("HTTP {}", status.code) } else { text }
}

/// Never with the plugin's standard output, which is where its token goes.
fn sign_in_words(error: &AuthError) -> String {
    match error {
        AuthError::AuthExecRun { cmd, out } => {
            let said = String::from_utf8_lossy(&out.stderr);
            format!("the kubeconfig's exec plugin {cmd} failed ({}) {}", out.status, said.trim()).trim().to_owned()
        }
        AuthError::AuthExecStart(cause) => format!("the kubeconfig's exec plugin cannot be started: {cause}"),
        AuthError::AuthExecParse(_) => "the kubeconfig's exec plugin did not print an ExecCredential".to_owned(),
        AuthError::AuthExec(_) | AuthError::ParseTokenKey(_) => {
            "the kubeconfig's auth provider gave no token".to_owned()
        }
        other => other.to_string(),
    }
}
