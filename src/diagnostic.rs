//! A problem with a user's file, as a value: the terminal, JSON and annotations all render it.

use serde::Serialize;

/// Whether a [`Diagnostic`] stops the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Error,
    Warning,
    Notice,
}

/// A place in a file, with enough of its text to show a snippet.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    pub file: String,
    /// From 1. Zero stands for the file as a whole.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    /// How many characters to underline.
    #[serde(skip)]
    pub width: usize,
    /// The line itself, without its ending, and cut [`Location::CONTEXT`] characters from the column.
    #[serde(skip)]
    pub source_line: String,
}

impl Location {
    /// Characters of the line kept on each side of the column. Minified JSON is one line of megabytes.
    pub const CONTEXT: usize = 120;

    pub fn whole_file(name: &str) -> Self {
        Self { file: name.to_owned(), line: 0, column: 0, width: 0, source_line: String::new() }
    }
}

/// What is wrong, where, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// Boxed, since a diagnostic is the error of many a `Result`.
    #[serde(flatten)]
    pub location: Option<Box<Location>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Diagnostic {
    fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, message: message.into(), location: None, hint: None }
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message)
    }

    pub fn notice(message: impl Into<String>) -> Self {
        Self::new(Severity::Notice, message)
    }

    #[must_use]
    pub fn at(self, location: Location) -> Self {
        Self { location: Some(Box::new(location)), ..self }
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// `text` without its middle if it is too long to read, as a message is that quotes a huge value.
pub fn abridged(text: String) -> String {
    const END: usize = 500;
    if text.len() <= 3 * END {
        return text;
    }
    let (head, tail) = (text.floor_char_boundary(END), text.ceil_char_boundary(text.len() - END));
    format!("{} … {}", &text[..head], &text[tail..])
}
