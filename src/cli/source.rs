//! A config file, checked, with the commit that it sits in.

use std::path::{Path, PathBuf};

use super::context;
use super::error::{Error, Result};
use super::ui::Ui;
use crate::config::{self, Config};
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

/// A file's config and its warnings, or every problem in it.
pub fn check(name: &str, bytes: &[u8]) -> Result<(Config, Vec<Diagnostic>)> {
    let mut loaded = config::load(name, bytes);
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
    pub fn load(path: &Path, ui: &Ui) -> Result<Self> {
        let (source, warnings) = Self::of(path, &context::read(path)?)?;
        ui.diagnostics(&warnings);
        Ok(source)
    }

    /// `bytes` as the file at `path`, and their warnings.
    pub fn of(path: &Path, bytes: &[u8]) -> Result<(Self, Vec<Diagnostic>)> {
        let (config, warnings) = check(&path.display().to_string(), bytes)?;
        let checkout = Checkout::around(path)?;
        let commit = checkout.as_ref().map(Checkout::head).transpose()?.flatten();
        Ok((Self { path: path.to_owned(), config, checkout, commit }, warnings))
    }

    /// Every file, or the problems of them all: none is acted on while another is broken.
    pub fn load_all(paths: &[PathBuf], ui: &Ui) -> Result<Vec<Self>> {
        Self::gather(paths, |path, others| Self::load(path, ui)?.apart_from(others))
    }

    /// The same, by a `load` that is also given the files before its own.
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
