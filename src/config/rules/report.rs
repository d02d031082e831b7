//! Collects problems, so that one mistake in `defaults` is reported once and not for every pool.

use std::collections::BTreeMap;

use crate::config::Config;
use crate::config::file::{Pool, pool_path};
use crate::diagnostic::{Diagnostic, Location};
use crate::model::words;

/// The problems found in one file.
pub struct Report<'a> {
    config: &'a Config,
    /// In the order found, each with the pools that have it.
    found: Vec<(Diagnostic, Vec<&'a str>)>,
    positions: BTreeMap<(Option<Location>, String), usize>,
}

impl<'a> Report<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self { config, found: Vec::new(), positions: BTreeMap::new() }
    }

    /// For problems outside any pool; paths start at the top of the file.
    pub fn top(&mut self) -> Section<'_, 'a> {
        self.under(String::new())
    }

    /// The same, with paths that start at `prefix`.
    pub fn under(&mut self, prefix: String) -> Section<'_, 'a> {
        Section { report: self, prefix, pool: None }
    }

    /// Visits each pool in order; paths start at the pool.
    pub fn each_pool<T>(&mut self, mut visit: impl FnMut(&'a Pool, &mut Section<'_, 'a>) -> T) -> Vec<T> {
        let pools = self.config.file.worker.node_pools.iter().enumerate();
        pools
            .map(|(index, pool)| {
                visit(pool, &mut Section { report: self, prefix: pool_path(index), pool: Some(&pool.name) })
            })
            .collect()
    }

    pub fn finish(self) -> Vec<Diagnostic> {
        let name_pools = |(mut diagnostic, pools): (Diagnostic, Vec<&str>)| {
            if !pools.is_empty() {
                let noun = if pools.len() == 1 { "pool" } else { "pools" };
                diagnostic.message = format!("{noun} {}: {}", words::some_of(pools), diagnostic.message);
            }
            diagnostic
        };
        self.found.into_iter().map(name_pools).collect()
    }
}

/// A part of the file that problems are reported in.
pub struct Section<'r, 'a> {
    report: &'r mut Report<'a>,
    prefix: String,
    pool: Option<&'a str>,
}

impl Section<'_, '_> {
    pub fn error(&mut self, path: &str, message: impl Into<String>, hint: impl Into<String>) {
        self.add(Diagnostic::error(message).at(self.locate(path)).hint(hint));
    }

    pub fn warning(&mut self, path: &str, message: impl Into<String>, hint: impl Into<String>) {
        self.add(Diagnostic::warning(message).at(self.locate(path)).hint(hint));
    }

    /// An error that does not quote the line.
    pub fn secret_error(&mut self, path: &str, message: &str, hint: &str) {
        let location = Location { source_line: String::new(), width: 0, ..self.locate(path) };
        self.add(Diagnostic::error(message).at(location).hint(hint));
    }

    /// An error at one entry of the map at `path`.
    pub fn key_error(&mut self, path: &str, key: &str, message: impl Into<String>, hint: impl Into<String>) {
        let location = self.report.config.locate_key(&self.full(path), key);
        self.add(Diagnostic::error(message).at(location).hint(hint));
    }

    pub fn add(&mut self, diagnostic: Diagnostic) {
        let Report { found, positions, .. } = &mut *self.report;
        let key = (diagnostic.location.clone(), diagnostic.message.clone());
        let position = *positions.entry(key).or_insert_with(|| {
            found.push((diagnostic, Vec::new()));
            found.len() - 1
        });
        if let (Some((_, pools)), Some(pool)) = (found.get_mut(position), self.pool)
            && pools.last() != Some(&pool)
        {
            pools.push(pool);
        }
    }

    pub fn is_written(&self, path: &str) -> bool {
        self.report.config.is_written(&self.full(path))
    }

    fn locate(&self, path: &str) -> Location {
        self.report.config.locate(&self.full(path))
    }

    fn full(&self, path: &str) -> String {
        [self.prefix.as_str(), path].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
    }
}
