//! How a command ends.

use crate::diagnostic::Diagnostic;
use crate::model::outcome::Outcome;
use crate::run::observed_state;
use crate::{git, ports};

pub type Result<T> = std::result::Result<T, Error>;

/// Exit codes, in the order in which one file's outcome outranks another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done,
    Differences,
    WorkLeft,
    Error,
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Done => 0,
            Exit::Error => 1,
            Exit::Differences => 2,
            Exit::WorkLeft => 3,
        })
    }
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Unchanged | Outcome::Applied | Outcome::Deferred => Self::Done,
            Outcome::Stopped => Self::WorkLeft,
            Outcome::Failed => Self::Error,
        }
    }
}

/// Why a command could not do its job. It exits with 1.
#[derive(Debug)]
pub struct Error {
    pub diagnostics: Vec<Diagnostic>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Diagnostic::error(message).into()
    }

    pub fn with_hint(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Diagnostic::error(message).hint(hint).into()
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&crate::model::words::some_of(
            self.diagnostics.iter().map(|diagnostic| diagnostic.concealed().message),
        ))
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        vec![diagnostic].into()
    }
}

impl From<Vec<Diagnostic>> for Error {
    fn from(diagnostics: Vec<Diagnostic>) -> Self {
        Self { diagnostics }
    }
}

impl From<ports::Error> for Error {
    fn from(error: ports::Error) -> Self {
        observed_state::Error::Read(error).into()
    }
}

impl From<observed_state::Error> for Error {
    fn from(error: observed_state::Error) -> Self {
        error.diagnostics().into()
    }
}

impl From<git::Error> for Error {
    fn from(error: git::Error) -> Self {
        Self::with_hint(error.message, error.hint)
    }
}
