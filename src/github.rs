//! GitHub, as a workflow's step sees it: the event, the runner and the REST API. Text arrives already rendered.

mod client;
pub mod event;
mod limits;
mod repository;
pub mod runner;

pub use self::repository::{Marker, Note, Repository};

pub type Result<T> = std::result::Result<T, Error>;

/// Something that GitHub or its runner did not give us.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub kind: ErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The token lacks permission. Rate limits also use status 403, but are `RateLimited`.
    Forbidden,
    NotFound,
    /// The token is expired or invalid.
    Unauthorized,
    RateLimited,
    /// No answer, or a fault of GitHub's own. A write may or may not have happened.
    Unavailable,
    Other,
}

impl Error {
    fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), kind: ErrorKind::Other }
    }

    /// GitHub also answers 404 for what a token may not see.
    pub fn is_refusal(&self) -> bool {
        matches!(self.kind, ErrorKind::Forbidden | ErrorKind::NotFound)
    }
}

/// An environment variable. Workflows pass what is unset as empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
