//! Whether a warning was there before a pull request.

use std::collections::BTreeMap;

use crate::diagnostic::{Diagnostic, Severity};
use crate::model::plan::{Level, Notice};

/// The warnings of a base, each as a pool and a message.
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
    let rest = without_places(rest);
    pools.split(", ").map(|pool| (pool.to_owned(), rest.clone())).collect()
}

/// Without the places in lists, as in `statements[3]`. Both sides are planned against one cloud, so any other number
/// that differs is the pull request's doing.
fn without_places(message: &str) -> String {
    let is_place = |part: &&str| part.bytes().all(|it| it.is_ascii_digit());
    Vec::from_iter(message.split(['[', ']']).filter(|part| !is_place(part))).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_old(now: &[&str], base: &[&str]) -> bool {
        let [now, base] = [now, base].map(|all| Vec::from_iter(all.iter().map(|it| Diagnostic::warning(*it))));
        diagnostics(&now, &base).0.is_empty()
    }

    #[test]
    fn places_and_fewer_pools_do_not_make_a_warning_new() {
        assert!(is_old(&["statements[3] is odd"], &["statements[1] is odd"]));
        assert!(is_old(&["pool b: AL2 is old"], &["pools a, b: AL2 is old"]));
        assert!(is_old(&["pools a, b: AL2 is old"], &["pool a: AL2 is old", "pool b: AL2 is old"]));
    }

    #[test]
    fn another_pool_name_number_or_occurrence_does() {
        for (now, base) in [
            ("pools a, b: AL2 is old", "pool a: AL2 is old"),
            ("pool 2: AL2 is old", "pool 1: AL2 is old"),
            ("pools a, b and 3 more: AL2 is old", "pools a, b and 2 more: AL2 is old"),
            ("it may not scale a, b and 3 more", "it may not scale a, b and 2 more"),
            ("--nodes keeps it between 1 and 5, not 1 and 50", "--nodes keeps it between 1 and 5, not 1 and 6"),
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
