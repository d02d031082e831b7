//! What `pin` writes to the lock file.

use std::collections::{BTreeMap, BTreeSet};

use super::choice;
use super::lock::{is_pinnable, settings};
use crate::config::Config;
use crate::config::file::{File, Pool};
use crate::config::lock::Entry;
use crate::config::rules::{Report, Section};
use crate::desired::cluster;
use crate::diagnostic::Diagnostic;
use crate::model::facts::Facts;
use crate::model::image::{NamedImage, Pin, PinState};

/// A lock file's new entries, and how each chosen pool's compares with its old one.
#[derive(Debug)]
pub struct Pinning {
    pub entries: Vec<Entry>,
    pub pools: Vec<Pin>,
}

/// Pins the pools named in `only`, or all of them, to their published images. Other entries stay as they are.
pub fn pin(config: &Config, facts: &Facts, only: &[String]) -> Result<Pinning, Vec<Diagnostic>> {
    if let Some(cause) = cluster::wrong_place(config, facts) {
        return Err(vec![cause]);
    }
    let chosen = |name: &String| only.is_empty() || only.contains(name);
    let mut report = Report::new(config);
    let found = report.each_pool(|pool, section| {
        (chosen(&pool.name) && is_pinnable(pool)).then(|| published(&config.file, pool, facts, section)).flatten()
    });
    let problems = report.finish();
    if !problems.is_empty() {
        return Err(problems);
    }
    let old: BTreeMap<_, _> = config.lock.entries().map(|(entry, _)| (&entry.pool, entry)).collect();
    let mut new: BTreeMap<_, _> = found.iter().flatten().map(|entry| (&entry.pool, entry)).collect();
    let names: BTreeSet<_> = old.keys().chain(new.keys()).copied().filter(|name| chosen(name)).collect();
    let pools = names.into_iter().map(|name| compare(name, old.get(name).copied(), new.get(name).copied())).collect();
    new.extend(old.into_iter().filter(|(name, _)| !chosen(name)));
    Ok(Pinning { entries: new.into_values().cloned().collect(), pools })
}

fn published(file: &File, pool: &Pool, facts: &Facts, section: &mut Section) -> Option<Entry> {
    let id = choice::published(file, pool, facts, section)?;
    let name = facts.images.get(id)?.name.clone();
    Some(Entry { pool: pool.name.clone(), settings: settings(file, pool, facts), name, id: id.clone() })
}

fn compare(pool: &str, old: Option<&Entry>, new: Option<&Entry>) -> Pin {
    let state = match (old, new) {
        (None, _) => PinState::Added,
        (_, None) => PinState::Removed,
        (Some(old), Some(new)) if old.settings != new.settings => PinState::Stale,
        (Some(old), Some(new)) if old != new => PinState::Newer,
        (Some(_), Some(_)) => PinState::Current,
    };
    let named = |entry: &Entry| NamedImage { id: entry.id.clone(), name: Some(entry.name.clone()) };
    Pin { pool: pool.to_owned(), state, before: old.map(named), after: new.map(named) }
}
