//! Which lock file entries still match their pool's image settings.

use std::collections::BTreeMap;

use super::{architecture, family};
use crate::config::Config;
use crate::config::file::{File, Pool, Update, spelling};
use crate::config::lock::{Entry, Lock, Settings};
use crate::config::rules::Section;
use crate::diagnostic::Diagnostic;
use crate::model::facts::Facts;

pub fn is_pinnable(pool: &Pool) -> bool {
    pool.ami_id.is_none() && pool.image.update == Update::Pinned
}

/// Where the pool's images are promoted from, if they are. Without `promotion` the lock file remembers it, also for a
/// pool that is new to it.
pub fn promoted_from<'a>(file: &'a File, lock: &'a Lock, pool: &Pool) -> Option<&'a String> {
    match (&file.promotion, lock.get(&pool.name)) {
        (Some(promotion), _) => (!promotion.except.contains(&pool.name)).then_some(&promotion.from),
        (None, Some((entry, _))) => entry.promoted_from.as_ref(),
        (None, None) => lock.entries().find_map(|(entry, _)| entry.promoted_from.as_ref()),
    }
}

/// The cluster's own version is left out, so that upgrading the control plane makes no entry stale.
pub fn settings(file: &File, pool: &Pool, facts: &Facts) -> Settings {
    Settings {
        region: file.region.clone(),
        family: spelling(pool.image.family),
        arch: architecture::arch(pool, facts),
        variant: spelling(family::variant(pool)),
        version: pool.image.version.clone(),
        kubernetes_version: file.written_version(pool),
        ssm_parameter: pool.image.ssm_parameter.clone(),
    }
}

/// The pool's lock file entry, if the pool can be pinned and the entry matches its image settings.
pub fn locked<'a>(file: &File, lock: &'a Lock, pool: &Pool, facts: &Facts) -> Option<&'a Entry> {
    let (entry, _) = lock.get(&pool.name)?;
    (is_pinnable(pool) && entry.settings == settings(file, pool, facts)).then_some(entry)
}

/// Warns of each lock file entry that is ignored.
pub fn warn(config: &Config, facts: &Facts, section: &mut Section) {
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
            let renamed = if pools.contains_key(&entry.pool) { "" } else { ", or rename the entry with its pool" };
            let hint = format!("run `poolwright pin`{renamed}");
            section.add(Diagnostic::warning(message).at(location.clone()).hint(hint));
        }
    }
}
