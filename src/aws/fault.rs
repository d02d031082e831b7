//! What went wrong with one attempt, in a form that is the same for every service.

use std::error::Error;
use std::fmt;

use aws_credential_types::Credentials;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

/// Where AWS's messages go on to quote the signed request, session token included, or a page of ciphertext.
const CUT_AT: [&str; 2] = ["The Canonical String", "Encoded authorization failure message"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The request could not be built, as with a malformed region or endpoint.
    Unsendable(String),
    /// No connection was made, so nothing happened.
    Unreachable(String),
    /// The request may have arrived, but no reply that we could read came back.
    Lost(String),
    /// `code` is empty when the reply was not the service's own, such as a proxy's.
    Answered { status: u16, code: String, message: String },
}

impl Fault {
    pub fn of<E: ProvideErrorMetadata + Error + 'static>(error: &SdkError<E, HttpResponse>) -> Self {
        let cause = error.source().map_or_else(|| error.to_string(), causes);
        match error {
            SdkError::ServiceError(reply) if !reply.raw().status().is_success() => Self::Answered {
                status: reply.raw().status().as_u16(),
                code: reply.err().code().unwrap_or_default().to_owned(),
                message: one_line(reply.err().message().unwrap_or_default()),
            },
            SdkError::ServiceError(_) => Self::Lost(format!("the reply could not be read: {cause}")),
            SdkError::ConstructionFailure(_) => Self::Unsendable(cause),
            // The HTTP client shows that it never connected only in its message.
            SdkError::DispatchFailure(_) => match cause.split_once("client error (Connect): ") {
                Some((_, reason)) => Self::Unreachable(reason.to_owned()),
                None => Self::Lost(cause),
            },
            _ => Self::Lost(cause),
        }
    }

    pub fn code(&self) -> &str {
        match self {
            Self::Answered { code, .. } => code,
            Self::Unsendable(_) | Self::Unreachable(_) | Self::Lost(_) => "",
        }
    }

    /// Whether the message holds `fragment`, which is in lower case.
    pub fn says(&self, fragment: &str) -> bool {
        matches!(self, Self::Answered { message, .. } if message.to_lowercase().contains(fragment))
    }

    /// Takes the credentials that signed the request out of whatever echoed them.
    pub fn without(mut self, credentials: &Credentials) -> Self {
        let (Self::Unsendable(text)
        | Self::Unreachable(text)
        | Self::Lost(text)
        | Self::Answered { message: text, .. }) = &mut self;
        let secrets = [Some(credentials.secret_access_key()), credentials.session_token()];
        // Local stand-ins for AWS take secrets such as `test`, which are ordinary words in a message.
        for secret in secrets.into_iter().flatten().filter(|secret| secret.len() > 8) {
            *text = text.replace(secret, "[redacted]");
        }
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsendable(cause) => write!(f, "the request could not be built: {cause}"),
            Self::Unreachable(cause) => write!(f, "could not connect: {cause}"),
            Self::Lost(cause) => write!(f, "no usable reply: {cause}"),
            Self::Answered { status, code, message } => {
                if code.is_empty() { write!(f, "HTTP {status}") } else { f.write_str(&one_line(code)) }?;
                if message.is_empty() { Ok(()) } else { write!(f, ": {message}") }
            }
        }
    }
}

/// An error and its sources on one line, each said once.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let mut parts: Vec<String> = Vec::new();
    for cause in std::iter::successors(Some(error), |&error| error.source()) {
        let text = cause.to_string();
        // The SDK ends a chain with a dump of the metadata that it has just put in words.
        if !text.starts_with("Error {") && !parts.iter().any(|part| part.contains(&text)) {
            parts.push(text);
        }
    }
    one_line(&parts.join(": "))
}

fn one_line(text: &str) -> String {
    let kept = CUT_AT.iter().fold(text, |text, mark| text.split(mark).next().unwrap_or(text));
    let words = kept.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}
