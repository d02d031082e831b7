//! What has been told, as digests. This is a stored format.

use std::collections::BTreeSet;
use std::fmt;

use crate::model::digest;

const SUBJECT_DIGITS: usize = 6;
const REVISION_DIGITS: usize = 4;
const WHAT_DIGITS: usize = 6;

/// The length of an entry, all of it hex digits.
pub const ENTRY_LENGTH: usize = SUBJECT_DIGITS + REVISION_DIGITS + WHAT_DIGITS;

/// What entries are about: a pool under one revision of its part of the file, or a kind of run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    name: String,
    revision: String,
}

/// One thing that one webhook has been told of a subject, or is still owed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry(String);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ledger(pub BTreeSet<Entry>);

impl Subject {
    pub fn new(name: &str, revision: &str) -> Self {
        Self { name: digest::of_text(name, SUBJECT_DIGITS), revision: digest::of_text(revision, REVISION_DIGITS) }
    }

    pub fn entry(&self, hook: &str, what: &str) -> Entry {
        Entry(format!("{}{}{}", self.name, self.revision, digest::of_text(&format!("{hook}\n{what}"), WHAT_DIGITS)))
    }

    /// Under any revision.
    pub fn has(&self, entry: &Entry) -> bool {
        entry.0.starts_with(&self.name)
    }
}

impl Ledger {
    /// Whatever is not an entry is left out, which at worst repeats a message.
    pub fn read(text: &str) -> Self {
        let is_entry = |word: &&str| word.len() == ENTRY_LENGTH && word.bytes().all(|it| it.is_ascii_hexdigit());
        text.split_whitespace().filter(is_entry).map(|word| Entry(word.to_owned())).collect()
    }

    pub fn forget(&mut self, subject: &Subject) {
        self.0.retain(|entry| !subject.has(entry));
    }

    pub fn forget_other_revisions(&mut self, subject: &Subject) {
        self.0.retain(|entry| entry.0.strip_prefix(&subject.name).is_none_or(|it| it.starts_with(&subject.revision)));
    }

    pub fn knows_of(&self, subject: &Subject) -> bool {
        self.0.iter().any(|entry| subject.has(entry))
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    pub fn with(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }
}

impl FromIterator<Entry> for Ledger {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(|entry| entry.0.as_str())).join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_three_digests_and_reads_back_from_among_other_text() {
        let digits = |text, count| digest::of_text(text, count);
        let ledger = Ledger::from_iter([Subject::new("web", "1").entry("HOOK", "Started")]);
        assert_eq!(ledger.to_string(), digits("web", 6) + &digits("1", 4) + &digits("HOOK\nStarted", 6));
        assert_eq!(Ledger::read(&format!("<!-- told {ledger} größergrößer12 abc -->")), ledger);
    }
}
