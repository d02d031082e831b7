//! What others have put on a role or a group of ours: policies, attachments and hooks.
//!
//! All of these count as drift, are removed only with `--allow-delete`, and block no other change. The file can declare
//! or ignore them. Recorded digests of the names that the file has declared tell ours from theirs.

use std::collections::BTreeSet;

use super::step::Step;
use crate::model::ignore::{self, Ignored};
use crate::model::marks::TAG_VALUE_LIMIT;
use crate::model::plan::{Origin, Pending};
use crate::model::{digest, words};

/// Digits per name digest: few enough that 50 names, a group's limit for one kind, fit in one tag. A stored format.
const DIGITS: usize = 5;

const DETAIL: &str = "added by others";

/// A resource's live and desired names of one kind, classified by who added them.
#[derive(Clone, Debug, Default)]
pub struct Names {
    pub declared: BTreeSet<String>,
    /// Ours, and no longer in the file.
    pub dropped: BTreeSet<String>,
    pub theirs: BTreeSet<String>,
    pub ignored: BTreeSet<String>,
}

/// What is known of the names that the file has declared before.
#[derive(Clone, Copy)]
pub enum Record<'a> {
    Digests(&'a str),
    /// There is no record, but the resource is exactly as it was last applied.
    All,
}

impl<'a> Record<'a> {
    pub fn new(tag: Option<&'a str>, is_as_applied: impl FnOnce() -> bool) -> Self {
        match tag {
            None if is_as_applied() => Self::All,
            tag => Self::Digests(tag.unwrap_or_default()),
        }
    }

    fn has(self, name: &str) -> bool {
        match self {
            Self::Digests(digests) => {
                digests.as_bytes().chunks(DIGITS).any(|it| it == digest::of_text(name, DIGITS).as_bytes())
            }
            Self::All => true,
        }
    }
}

impl Names {
    pub fn sort<'n>(
        live: impl IntoIterator<Item = &'n String>,
        declared: impl IntoIterator<Item = &'n String>,
        record: Record<'_>,
        ignored: &Ignored,
    ) -> Self {
        let mut names = Self { declared: declared.into_iter().cloned().collect(), ..Self::default() };
        for name in live {
            let whose = match (names.declared.contains(name), record.has(name)) {
                (true, _) => continue,
                _ if ignored.covers(name) => &mut names.ignored,
                (false, true) => &mut names.dropped,
                (false, false) => &mut names.theirs,
            };
            whose.insert(name.clone());
        }
        names
    }

    /// The names present once the file is applied, including those that others added.
    pub fn applied(&self) -> BTreeSet<String> {
        &self.kept() | &self.theirs
    }

    /// The names present once the names that others added are removed too.
    pub fn kept(&self) -> BTreeSet<String> {
        &self.declared | &self.ignored
    }

    /// The record to store until the dropped names are removed.
    pub fn record_before(&self) -> String {
        digests(self.declared.iter().chain(&self.dropped))
    }

    pub fn record_after(&self) -> String {
        digests(&self.declared)
    }
}

fn digests<'n>(names: impl IntoIterator<Item = &'n String>) -> String {
    let digests = names.into_iter().map(|name| digest::of_text(name, DIGITS));
    digests.take(TAG_VALUE_LIMIT / DIGITS).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Marks `step`, which removes `theirs`, as drift, and defers it unless `allowed`. `key` is the file's ignore key.
pub fn removal<'n>(step: Step, theirs: impl IntoIterator<Item = &'n String>, key: &str, allowed: bool) -> Option<Step> {
    let names = words::some_of(theirs.into_iter().map(|name| ignore::name(name)));
    let why = format!(
        "poolwright did not add {names}; declare it in the file, list it under `{key}`, or remove it with --allow-delete"
    );
    step.origin(Origin::Edited)
        .detail(DETAIL)
        .pending((!allowed).then(|| Pending::deferred(why).until_allow_delete()))
        .if_needed()
}

pub fn is_removal(step: &Step) -> bool {
    step.change.detail.as_deref() == Some(DETAIL)
}

/// Guards a deletion that would affect `users` outside the file. A step that is already pending only gets a warning.
pub fn in_use(step: Step, users: Option<&BTreeSet<String>>, blocks: bool) -> Step {
    let Some(users) = users.map(words::some_of) else { return step };
    let why = format!("it is still used outside this file, by {users}");
    match (&step.change.pending, blocks) {
        (Some(_), _) => step.warning(Some(why)),
        (None, true) => {
            let release = format!("`poolwright release --pool {}`", step.change.pool);
            step.pending(Some(Pending::blocked(format!("{why}; move those off it, or give it up with {release}"))))
        }
        (None, false) => step.pending(Some(Pending::deferred(why))),
    }
}
