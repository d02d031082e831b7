//! How a command ends.

use crate::diagnostic::Diagnostic;
use crate::ports;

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
        Diagnostic { hint: error.hint(), ..Diagnostic::error(error.to_string()) }.into()
    }
}
