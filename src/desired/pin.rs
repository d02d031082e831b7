//! Which of a lock file's entries count, and what `pin` makes of them.

use std::collections::{BTreeMap, BTreeSet};

use super::{cluster, family, hardware, image};
use crate::config::Config;
use crate::config::file::{File, Pool, Update, spelling};
use crate::config::lock::{Entry, Lock, Settings};
use crate::config::rules::{Report, Section};
use crate::diagnostic::Diagnostic;
use crate::model::facts::Facts;
use crate::model::image::{NamedImage, Pin, PinState};

/// A lock file's new entries, and how each chosen pool's compares with its old one.
#[derive(Debug)]
pub struct Pinning {
    pub entries: Vec<Entry>,
    pub pools: Vec<Pin>,
}

fn is_pinnable(pool: &Pool) -> bool {
    pool.ami_id.is_none() && pool.image.update == Update::Pinned
}

/// The cluster's own version is left out, so that upgrading the control plane makes no entry stale.
fn settings(file: &File, pool: &Pool, facts: &Facts) -> Settings {
    Settings {
        region: file.region.clone(),
        family: spelling(pool.image.family),
        arch: hardware::arch(pool, facts),
        variant: spelling(family::variant(pool)),
        version: pool.image.version.clone(),
        kubernetes_version: file.written_version(pool),
    }
}

/// The pool's entry, if it counts.
pub(super) fn locked<'a>(file: &File, lock: &'a Lock, pool: &Pool, facts: &Facts) -> Option<&'a Entry> {
    let (entry, _) = lock.get(&pool.name)?;
    (is_pinnable(pool) && entry.settings == settings(file, pool, facts)).then_some(entry)
}

/// A warning for each entry that does not count.
pub(super) fn warn(config: &Config, facts: &Facts, section: &mut Section) {
    let pools: BTreeMap<_, _> = config.file.worker.node_pools.iter().map(|pool| (&pool.name, pool)).collect();
    for (entry, location) in config.lock.entries() {
        let why = match pools.get(&entry.pool) {
            None => "the file has no such pool".to_owned(),
            Some(pool) if pool.ami_id.is_some() => "the pool has amiId".to_owned(),
            Some(pool) if !is_pinnable(pool) => format!("image.update is {}", spelling(pool.image.update)),
            Some(pool) => entry.settings.changes(&settings(&config.file, pool, facts)).join(", "),
        };
        if !why.is_empty() {
            let message = format!("the lock file's entry for pool {} is stale and is ignored: {why}", entry.pool);
            section.add(Diagnostic::warning(message).at(location.clone()).hint("run `poolwright pin`"));
        }
    }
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
    let id = image::published(file, pool, facts, section)?;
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
