//! A config file, checked, with the commit that it sits in.

pub mod bases;
mod disk;

use std::path::{Path, PathBuf};

use futures::executor::block_on;

use self::bases::{AtCommit, Stop};
pub use self::disk::extenders;
use super::error::{Error, Result};
use super::{file, lock_file};
use crate::config::lock::Lock;
use crate::config::{self, Chain, Config, Loaded};
use crate::desired;
use crate::diagnostic::Diagnostic;
use crate::git::Checkout;
use crate::model::plan::Commit;

pub struct Source {
    pub path: PathBuf,
    pub config: Config,
    pub checkout: Option<Checkout>,
    pub commit: Option<Commit>,
}

/// The bytes of a config, of the files that it extends, and of its own lock file if it has one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Files {
    pub config: Vec<u8>,
    pub chain: Chain,
    pub lock: Option<Vec<u8>>,
}

impl Files {
    pub fn load(&self, name: &str) -> Loaded {
        let mut loaded = config::load_over(name, &self.config, &self.chain);
        if let Some(lock) = &self.lock {
            loaded.add_lock(Lock::read(&Lock::path_for(Path::new(name)).display().to_string(), lock));
        }
        loaded
    }

    pub fn read(path: &Path) -> Result<Self> {
        let config = file::read(path)?;
        Ok(Self { chain: disk::chain(path, &config)?, config, lock: lock_file::read(path)? })
    }

    /// `None` if the config did not exist at `revision`.
    pub fn at(checkout: &Checkout, revision: &str) -> Result<Option<Self>> {
        let tree = AtCommit { checkout, revision };
        let path = match block_on(bases::resolve(&tree, PathBuf::new(), checkout.file(), &mut Vec::new())) {
            Ok(path) => path,
            Err(Stop::Refused(fault)) => return Err(fault.into()),
            Err(Stop::Failed(error)) => return Err(error),
        };
        let Some(config) = checkout.path_at(&path, revision)? else { return Ok(None) };
        let chain = block_on(bases::follow(&tree, &path, &config))?;
        Ok(Some(Self { config, chain, lock: checkout.path_at(&Lock::path_for(&path), revision)? }))
    }

    /// Whether it lacks what every cluster has, as a base may.
    pub fn is_partial(&self) -> bool {
        config::is_partial(&self.config, &self.chain)
    }

    /// Whether this is no cluster but a base of one of `others`, such as a glob finds beside them.
    pub fn is_only_a_base<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> bool {
        // By the lengths, one file of a cycle is left to report it.
        let extends_it = |other: &Self| {
            let bases = &other.chain.bases;
            bases.len() > self.chain.bases.len() && bases.iter().any(|base| base.bytes == self.config)
        };
        others.into_iter().any(extends_it) && self.is_partial()
    }
}

/// What was read from a path.
pub type Read = (PathBuf, Result<Files>);

/// Reads each path once. The second list has those that are only bases of the others.
pub fn read_all(paths: &[PathBuf]) -> (Vec<Read>, Vec<PathBuf>) {
    let mut read: Vec<_> = paths.iter().map(|path| (path.clone(), Files::read(path))).collect();
    let readable = || read.iter().filter_map(|(path, files)| Some((path, files.as_ref().ok()?)));
    let bases = readable().filter(|(_, files)| files.is_only_a_base(readable().map(|(_, other)| other)));
    let bases: Vec<_> = bases.map(|(path, _)| path.clone()).collect();
    read.retain(|(path, _)| !bases.contains(path));
    (read, bases)
}

/// What to say of a file that [`read_all`] set aside.
pub fn passed_over(base: &Path) -> String {
    format!("{} is a base of other files, and is read only as a part of them.", base.display())
}

/// A file's config and its warnings, or every problem in it and in its lock file.
pub fn check(name: &str, files: &Files) -> Result<(Config, Vec<Diagnostic>)> {
    let mut loaded = files.load(name);
    loaded.check(desired::check);
    let broken = loaded.has_errors();
    // A base may be right for its other files.
    let is_base = |file: &String| files.chain.bases.iter().any(|base| base.name == *file);
    for error in loaded.diagnostics.iter_mut().filter(|it| it.is_error()) {
        if error.location.as_ref().is_some_and(|at| is_base(&at.file)) {
            let hint = error.hint.take().map(|hint| format!("{hint}; ")).unwrap_or_default();
            error.hint = Some(format!("{hint}this file was read as a base of {name}"));
        }
    }
    match loaded.config {
        Some(config) if !broken => Ok((config, loaded.diagnostics)),
        _ => Err(loaded.diagnostics.into()),
    }
}

/// The AWS account that a file says it is for.
pub fn account(config: &Config) -> Option<&str> {
    let file = &config.file;
    file.account_id.as_deref().or_else(|| file.assume_role_arn.as_ref()?.split(':').nth(4))
}

impl Source {
    /// `files` as the config at `path`, and their warnings.
    pub fn of(path: &Path, files: &Files) -> Result<(Self, Vec<Diagnostic>)> {
        let (config, warnings) = check(&path.display().to_string(), files)?;
        let checkout = Checkout::around(path)?;
        let mut commit = checkout.as_ref().map(Checkout::head).transpose()?.flatten();
        if let Some((commit, checkout)) = commit.as_mut().zip(checkout.as_ref()) {
            let lock = Lock::path_for(checkout.file());
            commit.uncommitted |= files.chain.paths.iter().chain([&lock]).any(|path| checkout.is_changed(path));
        }
        Ok((Self { path: path.to_owned(), config, checkout, commit }, warnings))
    }

    /// Loads each of `items` with `load`, which is also given the sources loaded so far.
    pub fn gather<T>(
        items: impl IntoIterator<Item = T>,
        load: impl Fn(T, &[Self]) -> Result<Self>,
    ) -> Result<Vec<Self>> {
        let mut sources: Vec<Self> = Vec::new();
        let mut problems = Vec::new();
        for item in items {
            match load(item, &sources) {
                Ok(source) => sources.push(source),
                Err(error) => problems.extend(error.diagnostics),
            }
        }
        // A problem in a base is met through each file that extends it.
        let mut seen = std::collections::HashSet::new();
        problems.retain(|problem| seen.insert((problem.location.clone(), problem.message.clone())));
        if problems.is_empty() { Ok(sources) } else { Err(problems.into()) }
    }

    pub fn account(&self) -> Option<&str> {
        account(&self.config)
    }

    /// Two files with one scope would each delete the other's pools.
    pub fn apart_from(self, others: &[Self]) -> Result<Self> {
        // A file that names no account may be in any.
        let elsewhere = |other: &Self| self.account().zip(other.account()).is_some_and(|(ours, theirs)| ours != theirs);
        let scope = desired::scope(&self.config);
        match others.iter().find(|other| desired::scope(&other.config) == scope && !elsewhere(other)) {
            None => Ok(self),
            Some(other) => Err(Error::with_hint(
                format!(
                    "{} and {} describe the same cluster with the same owner",
                    other.path.display(),
                    self.path.display()
                ),
                "give each file its own `owner`, or each would delete the other's pools; if they are for different \
                 accounts, give each its `accountId`",
            )),
        }
    }
}
