//! A problem with a user's file, as a value: the terminal, JSON and annotations all render it.

use serde::Serialize;

use crate::model::error_type::ErrorType;

/// Whether a [`Diagnostic`] stops the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Error,
    Warning,
    Notice,
}

/// A place in a file, with enough of its text to show a snippet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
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
    #[serde(skip)]
    pub boot_text: BootText,
}

/// How near a place is to the user's own boot text, which can hold secrets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum BootText {
    #[default]
    None,
    /// In a broken file, any line may be a part of it.
    InFile,
    Here,
}

impl Location {
    /// Characters of the line kept on each side of the column. Minified JSON is one line of megabytes.
    pub const CONTEXT: usize = 120;

    pub fn whole_file(name: &str) -> Self {
        Self { file: name.to_owned(), ..Self::default() }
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
    #[serde(skip)]
    pub error_type: Option<ErrorType>,
    /// The keys whose absence can cause it. A key with a bad value is read as absent, and has its own error.
    #[serde(skip)]
    pub depends_on: Vec<String>,
}

impl Diagnostic {
    fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, message: message.into(), location: None, hint: None, error_type: None, depends_on: Vec::new() }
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
        Self { location: Some(Box::new(location)), ..self }.of_type(ErrorType::BadConfig)
    }

    #[must_use]
    pub fn of_type(self, error_type: ErrorType) -> Self {
        Self { error_type: Some(error_type), ..self }
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Without its line of source, and without what its message quotes, where those may be boot text.
    pub fn concealed(&self) -> Self {
        let Some(at) = self.location.as_deref().filter(|at| at.boot_text != BootText::None) else {
            return self.clone();
        };
        let is_key = |text: &str| text.chars().all(|it| it.is_ascii_alphabetic() || ".[]".contains(it));
        // A command that has lost its indentation reads as a key.
        let is_misread = |text: &str| text.contains([' ', '=']) && at.source_line.contains(&format!("{text}:"));
        let is_secret = |text: &str| {
            if at.boot_text == BootText::Here { !is_key(text) } else { is_misread(text) || text.ends_with('…') }
        };
        let parts: Vec<&str> = self.message.split('`').collect();
        // The text may hold backticks of its own, so all is left out from the first such quote to the end of the last.
        let message = match (1..parts.len()).step_by(2).find(|place| is_secret(parts[*place])) {
            Some(place) if place + 1 < parts.len() => {
                format!("{}(hidden){}", parts[..place].join("`"), parts[parts.len() - 1])
            }
            Some(place) => format!("{}(hidden)", parts[..place].join("`")),
            None => self.message.clone(),
        };
        Self { message, ..self.clone() }.at(Location { source_line: String::new(), width: 0, ..at.clone() })
    }
}

/// `diagnostics` as a reader may see them who is, or is not, to see boot text.
pub fn shown(diagnostics: &[Diagnostic], with_boot_text: bool) -> Vec<Diagnostic> {
    diagnostics.iter().map(|it| if with_boot_text { it.clone() } else { it.concealed() }).collect()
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
