//! Collects problems, so that one mistake in `defaults` is reported once and not for every pool.

use std::convert::identity;

use crate::config::file::{Pool, pool_path};
use crate::config::problems::Problems;
use crate::config::tree::Span;
use crate::config::{Config, source};
use crate::diagnostic::{Diagnostic, Location};
use crate::model::words;

/// The problems found in one file.
pub struct Report<'a> {
    config: &'a Config,
    problems: Problems<'a>,
    /// For each problem in turn, the pools that have it.
    pools: Vec<Vec<&'a str>>,
}

impl<'a> Report<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self { config, problems: Problems::new(&config.text), pools: Vec::new() }
    }

    /// For problems outside any pool; paths start at the top of the file.
    pub fn top(&mut self) -> Section<'_, 'a> {
        self.under(String::new())
    }

    /// The same, with paths that start at `prefix`.
    pub fn under(&mut self, prefix: String) -> Section<'_, 'a> {
        Section { report: self, prefix, pool: None, depends_on: &[] }
    }

    /// Visits each pool in order; paths start at the pool.
    pub fn each_pool<T>(&mut self, mut visit: impl FnMut(&'a Pool, &mut Section<'_, 'a>) -> T) -> Vec<T> {
        let pools = self.config.file.worker.node_pools.iter().enumerate();
        pools
            .map(|(index, pool)| {
                visit(
                    pool,
                    &mut Section { report: self, prefix: pool_path(index), pool: Some(&pool.name), depends_on: &[] },
                )
            })
            .collect()
    }

    pub fn finish(self) -> Vec<Diagnostic> {
        let mut found = self.problems.finish();
        for (problem, pools) in found.iter_mut().zip(self.pools).filter(|(_, pools)| !pools.is_empty()) {
            let noun = if pools.len() == 1 { "pool" } else { "pools" };
            problem.message = format!("{noun} {}: {}", words::some_of(pools), problem.message);
        }
        found
    }
}

/// A part of the file that problems are reported in.
pub struct Section<'r, 'a> {
    report: &'r mut Report<'a>,
    prefix: String,
    pool: Option<&'a str>,
    depends_on: &'static [&'static str],
}

impl<'a> Section<'_, 'a> {
    /// For a rule that can fire because one of `keys` is absent. A rule always depends on the key that it points at.
    pub fn depending_on(&mut self, keys: &'static [&'static str]) -> Section<'_, 'a> {
        Section { report: self.report, prefix: self.prefix.clone(), pool: self.pool, depends_on: keys }
    }

    pub fn error(&mut self, path: &str, message: impl Into<String>, hint: impl Into<String>) {
        self.add_at(path, None, Diagnostic::error(message).hint(hint), identity);
    }

    /// An error whose hint takes a search, which is made once however many pools inherit the error.
    pub fn error_with(&mut self, path: &str, message: impl Into<String>, hint: impl FnOnce() -> String) {
        self.add_at(path, None, Diagnostic::error(message), |error| error.hint(hint()));
    }

    pub fn warning(&mut self, path: &str, message: impl Into<String>, hint: impl Into<String>) {
        self.add_at(path, None, Diagnostic::warning(message).hint(hint), identity);
    }

    /// An error that does not quote the line.
    pub fn secret_error(&mut self, path: &str, message: &str, hint: &str) {
        let location = Location { source_line: String::new(), width: 0, ..self.report.config.locate(&self.full(path)) };
        self.add(Diagnostic::error(message).at(location).hint(hint));
    }

    /// An error at one entry of the map at `path`.
    pub fn key_error(&mut self, path: &str, key: &str, message: impl Into<String>, hint: impl Into<String>) {
        self.add_at(path, Some(key), Diagnostic::error(message).hint(hint), identity);
    }

    pub fn add(&mut self, problem: Diagnostic) {
        let position = self.report.problems.list(None, problem, identity);
        self.name_pool(position);
    }

    fn add_at(
        &mut self,
        path: &str,
        key: Option<&str>,
        problem: Diagnostic,
        complete: impl FnOnce(Diagnostic) -> Diagnostic,
    ) {
        if self.report.problems.is_full() {
            return;
        }
        let config = self.report.config;
        let span = source::follow(&config.tree, source::steps(&self.full(path)).chain(key)).span;
        let span = span.map(|span| self.overriding(path, span).unwrap_or(span));
        let problem = if span.is_some() { problem } else { problem.at(Location::whole_file(config.text.name())) };
        let keys = path.rsplit('.').take(1).chain(self.depends_on.iter().copied());
        let problem = Diagnostic { depends_on: keys.map(str::to_owned).collect(), ..problem };
        let position = self.report.problems.list(span, problem, complete);
        self.name_pool(position);
    }

    /// The key beside `path` that the rule depends on, if a file writes it over the base that has `span`. The base was
    /// right until then.
    fn overriding(&self, path: &str, span: Span) -> Option<Span> {
        let Config { tree, text, .. } = self.report.config;
        let section = self.full(path.rsplit_once('.').map_or("", |(section, _)| section));
        let section = source::follow(tree, source::steps(&section)).node?;
        let others = self.depends_on.iter().filter_map(|key| Some(section.entry(key)?.focus()));
        others.min_by_key(|other| text.depth(*other)).filter(|other| text.depth(*other) < text.depth(span))
    }

    fn name_pool(&mut self, position: Option<usize>) {
        let (Some(position), Some(pool)) = (position, self.pool) else { return };
        let lists = &mut self.report.pools;
        lists.resize_with(lists.len().max(position + 1), Vec::new);
        if let Some(pools) = lists.get_mut(position).filter(|pools| pools.last() != Some(&pool)) {
            pools.push(pool);
        }
    }

    pub fn is_written(&self, path: &str) -> bool {
        self.report.config.is_written(&self.full(path))
    }

    fn full(&self, path: &str) -> String {
        [self.prefix.as_str(), path].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
    }
}
