//! Whether a warning was there before a pull request.

use std::collections::BTreeMap;

use crate::diagnostic::{Diagnostic, Severity};
use crate::model::plan::{Level, Notice};

/// A longer number is an id, such as an account's.
const COUNT_DIGITS: usize = 6;

/// The warnings of a base, each as a pool and a message without its counts.
#[derive(Debug, Default)]
struct Known(BTreeMap<(String, String), usize>);

impl Known {
    fn of<'a>(warnings: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let mut known = Self::default();
        for key in warnings.flat_map(keys) {
            *known.0.entry(key).or_default() += 1;
        }
        known
    }

    /// Whether `base` has `warning` for each of its pools, and no less often.
    fn was_in(&self, base: &Self, warning: (&str, &str)) -> bool {
        keys(warning).iter().all(|key| base.0.get(key) >= self.0.get(key))
    }
}

/// Those of `now` that are new or no warnings, and then the warnings that `base` has too.
fn divide<T: Clone>(now: &[T], base: &[T], warning: fn(&T) -> Option<(&str, &str)>) -> (Vec<T>, Vec<T>) {
    let [ours, theirs] = [now, base].map(|all| Known::of(all.iter().filter_map(warning)));
    now.iter().cloned().partition(|it| !warning(it).is_some_and(|it| ours.was_in(&theirs, it)))
}

pub fn notices(now: &[Notice], base: &[Notice]) -> (Vec<Notice>, Vec<Notice>) {
    divide(now, base, |it| {
        (it.level == Level::Warning).then(|| (it.pool.as_ref().map_or("", |pool| pool.as_str()), it.message.as_str()))
    })
}

/// A file's problems that are new or are errors, and then the others.
pub fn diagnostics(now: &[Diagnostic], base: &[Diagnostic]) -> (Vec<Diagnostic>, Vec<Diagnostic>) {
    divide(now, base, |it| (it.severity != Severity::Error).then_some(("", it.message.as_str())))
}

/// A problem in a file starts with the pools that have it.
fn keys((pool, message): (&str, &str)) -> Vec<(String, String)> {
    let listed = message.strip_prefix("pool ").or_else(|| message.strip_prefix("pools "));
    let (pools, rest) =
        listed.and_then(|it| it.split_once(": ")).filter(|_| pool.is_empty()).unwrap_or((pool, message));
    let rest = without_counts(rest);
    pools.split(", ").map(|pool| (pool.to_owned(), rest.clone())).collect()
}

/// Numbers in names and versions stay.
fn without_counts(message: &str) -> String {
    let (mut words, mut follows_count) = (Vec::new(), false);
    for word in message.split([' ', '[', ']']) {
        let bare = word.trim_start_matches('(').trim_end_matches([',', ';', ':', '.', ')']);
        let is_count = (1..=COUNT_DIGITS).contains(&bare.len()) && bare.bytes().all(|it| it.is_ascii_digit());
        words.push(match (is_count, follows_count) {
            (true, _) => "#",
            (false, true) => bare.trim_end_matches('s'),
            (false, false) => word,
        });
        follows_count = is_count;
    }
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_old(now: &[&str], base: &[&str]) -> bool {
        let [now, base] = [now, base].map(|all| Vec::from_iter(all.iter().map(|it| Diagnostic::warning(*it))));
        diagnostics(&now, &base).0.is_empty()
    }

    #[test]
    fn counts_places_and_fewer_pools_do_not_make_a_warning_new() {
        assert!(is_old(&["2 nodes short: no capacity"], &["1 node short: no capacity"]));
        assert!(is_old(&["statements[3] is odd (line 14)"], &["statements[1] is odd (line 9)"]));
        assert!(is_old(&["pool b: AL2 is old"], &["pools a, b: AL2 is old"]));
        assert!(is_old(&["pools a, b: AL2 is old"], &["pool a: AL2 is old", "pool b: AL2 is old"]));
    }

    #[test]
    fn another_pool_name_version_or_occurrence_does() {
        for (now, base) in [
            ("pools a, b: AL2 is old", "pool a: AL2 is old"),
            ("pool 2: AL2 is old", "pool 1: AL2 is old"),
            ("pools a, b and 3 more: AL2 is old", "pools a, b and 2 more: AL2 is old"),
            ("m7i.large is not offered", "m6i.large is not offered"),
            ("the image is for 1.31", "the image is for 1.32"),
            ("account 111111111111 owns it", "account 222222222222 owns it"),
        ] {
            assert!(!is_old(&[now], &[base]), "{now}");
        }
        assert!(!is_old(&["it is odd", "it is odd"], &["it is odd"]));
        let error = [Diagnostic::error("it is wrong")];
        assert_eq!(diagnostics(&error, &error).0, error);
    }
}
