//! The problems found while one file is read.

use std::collections::HashSet;

use super::limits::PROBLEMS;
use super::source::{Text, whole_file};
use super::tree::Span;
use crate::diagnostic::Diagnostic;

/// Keeps each problem once, however many pools inherit it.
pub struct Problems<'a> {
    pub text: &'a Text,
    found: Vec<Diagnostic>,
    seen: HashSet<(Span, String)>,
}

impl<'a> Problems<'a> {
    pub fn new(text: &'a Text) -> Self {
        Self { text, found: Vec::new(), seen: HashSet::new() }
    }

    pub fn add(&mut self, span: Span, problem: Diagnostic) {
        if !self.is_full() && self.seen.insert((span, problem.message.clone())) {
            self.found.push(problem.at(self.text.locate(span)));
        }
    }

    pub fn has_error_at(&self, span: Span) -> bool {
        let location = Some(self.text.locate(span));
        self.found.iter().any(|problem| problem.is_error() && problem.location == location)
    }

    pub fn is_full(&self) -> bool {
        self.found.len() >= PROBLEMS
    }

    pub fn finish(mut self) -> Vec<Diagnostic> {
        if self.is_full() {
            let stop = Diagnostic::error(format!("stopped after {PROBLEMS} problems"));
            self.found.push(stop.at(whole_file(self.text.name())).hint("fix these and run again"));
        }
        self.found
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
