//! Rules of meaning: what has the right shape, but AWS or a kubelet would refuse or silently ignore.

mod autoscaled_pool;
mod autoscaler;
mod checks;
mod cluster;
mod discover;
mod family;
mod group;
mod iam;
mod instance;
mod machine;
mod node;
mod partition;
mod promotion;
mod report;
mod requirements;
mod rollout;
mod tags;
pub mod takes;
#[cfg(test)]
mod tests;
mod update;

use std::collections::BTreeSet;

pub use self::report::{Report, Section};
use super::Config;
use crate::diagnostic::Diagnostic;

/// Every problem that shows without any look-up or rendering.
pub fn check(config: &Config) -> Vec<Diagnostic> {
    let file = &config.file;
    let mut report = Report::new(config);
    cluster::check(file, &mut report);
    discover::check(file, &mut report);
    partition::check(file, &mut report);
    promotion::check(file, &mut report);
    report.each_pool(|pool, section| {
        group::check(pool, section);
        machine::check(pool, section);
        instance::check(pool, section);
        family::check(pool, section);
        requirements::check(pool, section);
        update::check(file, pool, section);
        node::check(pool, section);
        tags::check(file, pool, section);
        autoscaled_pool::check(file, pool, section);
        iam::check(file, pool, section);
    });
    rollout::check(config, &mut report);
    checks::check(config, &mut report);
    autoscaler::check(file, &mut report);
    report.finish()
}

/// Each item that equals an earlier one, with its index.
fn repeats<T: Ord + Clone>(items: impl IntoIterator<Item = T>) -> impl Iterator<Item = (usize, T)> {
    let mut seen = BTreeSet::new();
    items.into_iter().enumerate().filter(move |(_, item)| !seen.insert(item.clone()))
}

/// A hint that names the candidate which `word` is a slip for, or else says `otherwise`.
fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>, otherwise: impl Into<String>) -> String {
    // Enough for every time zone, and few enough that a huge file stays quick to refuse.
    const COMPARED: usize = 1_000;
    super::suggest::closest(word, candidates.into_iter().take(COMPARED))
        .map_or_else(|| otherwise.into(), |meant| format!("did you mean `{meant}`?"))
}
