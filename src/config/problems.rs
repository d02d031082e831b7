//! The problems found while one file is read.

use std::collections::HashMap;
use std::convert::identity;

use super::limits::{ERRORS, ERRORS_MET, WARNINGS};
use super::source::Text;
use super::tree::Span;
use crate::diagnostic::{Diagnostic, Location, abridged};
use crate::model::words;

/// What tells a problem from the others: its place, in either form, and its message.
type Identity = (Option<Span>, Option<Box<Location>>, String);

/// Keeps each problem once, however many pools inherit it, and no more of them than anybody would read.
pub struct Problems<'a> {
    pub text: &'a Text,
    found: Vec<Diagnostic>,
    /// Of each in `found`.
    positions: HashMap<Identity, usize>,
    errors: usize,
    errors_met: usize,
    has_more_warnings: bool,
}

impl<'a> Problems<'a> {
    pub fn new(text: &'a Text) -> Self {
        Self { text, found: Vec::new(), positions: HashMap::new(), errors: 0, errors_met: 0, has_more_warnings: false }
    }

    pub fn add(&mut self, span: Span, problem: Diagnostic) {
        self.list(Some(span), problem, identity);
    }

    /// The problem's position in the list, if there is room for it. Without a span it keeps the location that it has.
    ///
    /// `complete` runs only for a new problem, so a costly hint belongs there.
    pub fn list(
        &mut self,
        span: Option<Span>,
        mut problem: Diagnostic,
        complete: impl FnOnce(Diagnostic) -> Diagnostic,
    ) -> Option<usize> {
        if self.is_full() {
            return None;
        }
        self.errors_met += usize::from(problem.is_error());
        problem.message = abridged(problem.message);
        let key = (span, problem.location.clone(), problem.message.clone());
        if let Some(&position) = self.positions.get(&key) {
            return Some(position);
        }
        if problem.is_error() {
            self.errors += 1;
        } else if self.found.len() - self.errors >= WARNINGS {
            self.has_more_warnings = true;
            return None;
        }
        if let Some(span) = span {
            problem = problem.at(self.text.locate(span));
        }
        let problem = complete(problem);
        let position = self.found.len();
        self.found.push(Diagnostic { hint: problem.hint.map(abridged), ..problem });
        self.positions.insert(key, position);
        Some(position)
    }

    pub fn has_error_at(&self, span: Span) -> bool {
        let location = self.text.locate(span);
        self.found.iter().any(|problem| problem.is_error() && problem.location.as_deref() == Some(&location))
    }

    pub fn is_full(&self) -> bool {
        self.errors >= ERRORS || self.errors_met >= ERRORS_MET
    }

    /// For another list to take on, which will say what was left out.
    pub fn into_found(self) -> Vec<Diagnostic> {
        self.found
    }

    /// In the order found, and then what was left out.
    pub fn finish(self) -> Vec<Diagnostic> {
        let stop = self.is_full().then(|| {
            Diagnostic::error(format!("stopped after {}", words::count(self.errors, "error")))
                .hint("fix these and run again")
        });
        let more = self.has_more_warnings.then(|| {
            Diagnostic::warning(format!("only the first {WARNINGS} warnings are listed"))
                .hint("fix these to see the rest")
        });
        let left_out = stop.into_iter().chain(more).map(|note| note.at(Location::whole_file(self.text.name())));
        self.found.into_iter().chain(left_out).collect()
    }
}

/// A user's text in backticks, cut to a length that suits a message.
pub fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    let mut shown = String::new();
    for character in text.chars().take(SHOWN) {
        if character.is_control() || (character.is_whitespace() && character != ' ') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    format!("`{shown}{}`", if text.chars().nth(SHOWN).is_some() { "…" } else { "" })
}
