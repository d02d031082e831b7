//! What `pin` writes to the lock file.

use std::collections::{BTreeMap, BTreeSet};

use super::choice;
use super::lock::{is_pinnable, promoted_from, settings};
use super::promote::Promotion;
use crate::config::Config;
use crate::config::file::{File, Pool};
use crate::config::lock::Entry;
use crate::config::rules::{Report, Section};
use crate::desired::cluster;
use crate::diagnostic::Diagnostic;
use crate::model::facts::Facts;
use crate::model::image::{NamedImage, Pin, PinSource, PinState};

/// A lock file's new entries, and how each chosen pool's compares with its old one.
#[derive(Debug)]
pub struct Pinning {
    pub entries: Vec<Entry>,
    pub pools: Vec<Pin>,
}

/// Pins the pools named in `only`, or all of them, to their published images. Other entries stay as they are.
pub fn pin(config: &Config, facts: &Facts, only: &[String]) -> Result<Pinning, Vec<Diagnostic>> {
    pin_with(config, facts, only, |pool, section| published(&config.file, pool, facts, section))
}

/// The same, but the pools of `promotion` get the other cluster's releases.
pub fn promote(
    config: &Config,
    facts: &Facts,
    only: &[String],
    promotion: &Promotion,
) -> Result<Pinning, Vec<Diagnostic>> {
    let mut pinning = pin_with(config, facts, only, |pool, section| {
        if promotion.wanted.contains_key(&pool.name) {
            promotion.entry(config, pool, facts, section)
        } else {
            published(&config.file, pool, facts, section)
        }
    })?;
    for pin in &mut pinning.pools {
        pin.from = promotion.wanted.get(&pin.pool).map(|wanted| PinSource {
            cluster: promotion.cluster.to_owned(),
            pools: wanted.sources.iter().map(|entry| entry.pool.clone()).collect(),
        });
    }
    Ok(pinning)
}

/// Refuses the newest images to pools whose images are promoted.
pub fn refuse_promoted(config: &Config, only: &[String]) -> Result<(), Diagnostic> {
    let Config { file, lock, .. } = config;
    let chosen =
        file.worker.node_pools.iter().filter(|it| is_pinnable(it) && (only.is_empty() || only.contains(&it.name)));
    let Some((pool, from)) = chosen.into_iter().find_map(|pool| Some((&pool.name, promoted_from(file, lock, pool)?)))
    else {
        return Ok(());
    };
    let cluster = &file.cluster_name;
    let message =
        format!("the images of cluster {cluster} are promoted from {from}, so pool {pool} does not get the newest");
    Err(Diagnostic::error(message)
        .hint("add --from FILE, or set promotion.from; --newest takes the newest all the same"))
}

fn pin_with(
    config: &Config,
    facts: &Facts,
    only: &[String],
    entry: impl Fn(&Pool, &mut Section) -> Option<Entry>,
) -> Result<Pinning, Vec<Diagnostic>> {
    if let Some(cause) = cluster::wrong_place(config, facts) {
        return Err(vec![cause]);
    }
    let chosen = |name: &String| only.is_empty() || only.contains(name);
    let mut report = Report::new(config);
    let found = report
        .each_pool(|pool, section| (chosen(&pool.name) && is_pinnable(pool)).then(|| entry(pool, section)).flatten());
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
    Some(Entry {
        pool: pool.name.clone(),
        settings: settings(file, pool, facts),
        promoted_from: None,
        name,
        id: id.clone(),
    })
}

fn compare(pool: &str, old: Option<&Entry>, new: Option<&Entry>) -> Pin {
    let state = match (old, new) {
        (None, _) => PinState::Added,
        (_, None) => PinState::Removed,
        (Some(old), Some(new)) if old.settings != new.settings => PinState::Stale,
        (Some(old), Some(new)) if old != new && new.promoted_from.is_some() => PinState::Promoted,
        (Some(old), Some(new)) if old != new => PinState::Newer,
        (Some(_), Some(_)) => PinState::Current,
    };
    let named = |entry: &Entry| NamedImage { id: entry.id.clone(), name: Some(entry.name.clone()) };
    Pin { pool: pool.to_owned(), state, before: old.map(named), after: new.map(named), from: None, unsoaked: None }
}
