//! A config file, checked, with the commit that it sits in.

use std::path::{Path, PathBuf};

use super::error::{Error, Result};
use super::{file, lock_file};
use crate::config::lock::Lock;
use crate::config::{self, Config, Loaded};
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

/// The bytes of a config, and of its lock file if it has one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Files {
    pub config: Vec<u8>,
    pub lock: Option<Vec<u8>>,
}

impl Files {
    pub fn load(&self, name: &str) -> Loaded {
        let mut loaded = config::load(name, &self.config);
        if let Some(lock) = &self.lock {
            loaded.add_lock(Lock::read(&Lock::path_for(Path::new(name)).display().to_string(), lock));
        }
        loaded
    }

    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self { config: file::read(path)?, lock: lock_file::read(path)? })
    }

    /// `None` if the config did not exist at `revision`.
    pub fn at(checkout: &Checkout, revision: &str) -> Result<Option<Self>> {
        let lock = checkout.path_at(&Lock::path_for(checkout.file()), revision)?;
        Ok(checkout.file_at(revision)?.map(|config| Self { config, lock }))
    }
}

/// A file's config and its warnings, or every problem in it and in its lock file.
pub fn check(name: &str, files: &Files) -> Result<(Config, Vec<Diagnostic>)> {
    let mut loaded = files.load(name);
    loaded.check(desired::check);
    let broken = loaded.has_errors();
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
            commit.uncommitted |= checkout.is_changed(&Lock::path_for(checkout.file()));
        }
        Ok((Self { path: path.to_owned(), config, checkout, commit }, warnings))
    }

    /// Loads each of `paths` with `load`, which is also given the sources loaded so far.
    pub fn gather(paths: &[PathBuf], load: impl Fn(&Path, &[Self]) -> Result<Self>) -> Result<Vec<Self>> {
        let mut sources: Vec<Self> = Vec::new();
        let mut problems = Vec::new();
        for path in paths {
            match load(path, &sources) {
                Ok(source) => sources.push(source),
                Err(error) => problems.extend(error.diagnostics),
            }
        }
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
