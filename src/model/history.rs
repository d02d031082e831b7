//! The order of commits. It goes by ancestry alone: a commit's time is whatever its author's clock said.

use super::marks::TAG_VALUE_LIMIT;
use super::plan::Commit;

/// How many ancestors of the checked-out commit are read. A record lists at least this many, if they exist.
pub const ANCESTORS: usize = 16;

const DIGITS: usize = 8;

/// What a clone knows. Commits are named by their ids, or by the start of them.
pub trait History {
    fn has(&self, commit: &str) -> bool;

    fn descends(&self, child: &str, ancestor: &str) -> bool;

    fn is_shallow(&self) -> bool;

    fn is_on_main_branch(&self, commit: &str) -> bool;
}

/// The value of [`super::marks::COMMIT`], a stored format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Applied {
    pub id: String,
    /// Its nearest ancestors and the commits that were applied before it, for a clone that does not have it.
    pub earlier: Vec<String>,
}

/// Why a commit must not be applied after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behind {
    Older,
    /// The applied commit is on the main branch, and the new commit is on a branch that lacks it.
    Forked,
    /// The clone has neither the applied commit nor any of its recorded ancestors.
    OutOfDate,
}

impl Applied {
    pub fn parse(value: &str) -> Option<Self> {
        let (id, rest) = value.split_once('@')?;
        let earlier = rest.split_once(" after=").map_or("", |(_, earlier)| earlier);
        let earlier = earlier.as_bytes().chunks_exact(DIGITS).map(|id| String::from_utf8_lossy(id).into_owned());
        Some(Self { id: id.to_owned(), earlier: earlier.collect() })
    }

    /// The record of `commit`, which is applied after `before`.
    pub fn value(commit: &Commit, before: &[Self]) -> String {
        let mut value = format!("{}@{} after=", commit.id, commit.time);
        let is_latest = |it: &&Self| !before.iter().any(|other| other.lists(&it.id));
        let applied = before.iter().filter(is_latest).flat_map(|it| std::iter::once(&it.id).chain(&it.earlier));
        let mut listed = Vec::new();
        for id in commit.ancestors.iter().chain(applied).filter_map(|id| id.get(..DIGITS)) {
            if value.len() + DIGITS <= TAG_VALUE_LIMIT && !commit.id.starts_with(id) && !listed.contains(&id) {
                value.push_str(id);
                listed.push(id);
            }
        }
        value
    }

    fn lists(&self, commit: &str) -> bool {
        self.earlier.iter().any(|start| commit.starts_with(start))
    }

    /// Why `head` must not be applied after this commit, if it must not. `at_tip` means that `head` was just fetched
    /// from the applied branch, so a commit not known to follow `head` was removed by a force-push.
    pub fn comes_after(&self, head: &Commit, history: &dyn History, at_tip: bool) -> Option<Behind> {
        if head.id == self.id || head.ancestors.contains(&self.id) || history.descends(&head.id, &self.id) {
            None
        } else if self.lists(&head.id) || history.descends(&self.id, &head.id) {
            Some(Behind::Older)
        } else if at_tip || history.is_shallow() {
            None
        } else if history.has(&self.id) {
            (history.is_on_main_branch(&self.id) && !history.is_on_main_branch(&head.id)).then_some(Behind::Forked)
        } else {
            let is_far = self.earlier.len() >= ANCESTORS && !self.earlier.iter().any(|id| history.has(id));
            is_far.then_some(Behind::OutOfDate)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commit(number: u32, ancestors: impl Iterator<Item = u32>) -> Commit {
        let id = |number| format!("{number:08x}{:032}", 0);
        Commit { id: id(number), time: 1_700_000_000, uncommitted: false, ancestors: ancestors.map(id).collect() }
    }

    #[test]
    fn records_made_in_shallow_clones_chain_up_and_fit_a_tag() {
        let mut before = Vec::new();
        for number in 1..=40 {
            let value = Applied::value(&commit(number, [number - 1].into_iter()), &before);
            assert!(value.len() <= TAG_VALUE_LIMIT);
            before = vec![Applied::parse(&value).unwrap()];
        }
        let listed = |number| before[0].lists(&commit(number, 0..0).id);
        assert!((20..40).all(listed) && !listed(40));
    }

    #[test]
    fn the_first_releases_record_is_read() {
        assert_eq!(Applied::parse("0a1b@1700000000"), Some(Applied { id: "0a1b".into(), earlier: Vec::new() }));
    }
}
