//! The base branch's side of a pull request: its file, its warnings and its checks.

use std::path::{Path, PathBuf};

use crate::action::ancestry::Merge;
use crate::action::history::{self, Commits, History, Versions};
use crate::action::job::{self, WorkflowJob};
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::git::Checkout;
use crate::model::plan::checks::CheckChange;
use crate::plan::checks::{self, Declared};
use crate::render::comment::known;
use crate::session::error::{Error, Result};
use crate::session::scripts;
use crate::session::source::{self, Files, Source};

/// The file on the base branch.
pub enum Base {
    /// The pull request leaves it as it is.
    Same(Box<Config>),
    Changed(Box<Config>),
    /// It is new, or this is no pull request.
    Absent,
    Unknown(Error),
}

pub struct Before {
    pub base: Base,
    warnings: Vec<Diagnostic>,
    commits: Commits,
}

/// The base's side, and the files to plan.
pub async fn read(job: &WorkflowJob<'_>, path: &Path) -> (Before, Result<Files>) {
    let absent = || Before { base: Base::Absent, warnings: Vec::new(), commits: Commits::default() };
    let Some(pull) = &job.event.pull else { return (absent(), job::read(path)) };
    let Versions { base, merged, commits } = match history::versions(job, pull, path).await {
        Ok(versions) => versions,
        Err(error) => return (absent(), Err(error)),
    };
    let (base, warnings) = match base {
        Ok(Some(files)) => match source::check(&path.display().to_string(), &files) {
            Ok((config, warnings)) if files == merged => (Base::Same(Box::new(config)), warnings),
            Ok((config, warnings)) => (Base::Changed(Box::new(config)), warnings),
            Err(error) => (Base::Unknown(Error::new("the base branch's file has errors")), error.diagnostics),
        },
        Ok(None) => (Base::Absent, Vec::new()),
        Err(error) => (Base::Unknown(error), Vec::new()),
    };
    (Before { base, warnings, commits }, Ok(merged))
}

impl Before {
    pub fn config(&self) -> Option<&Config> {
        match &self.base {
            Base::Same(config) | Base::Changed(config) => Some(config),
            Base::Absent | Base::Unknown(_) => None,
        }
    }

    /// `files` as the config at `path`. Only errors and new warnings become annotations.
    pub fn source(&self, job: &WorkflowJob<'_>, path: &Path, files: &Files) -> Result<Source> {
        let new = |problems: &[Diagnostic]| {
            let (new, old) = known::diagnostics(problems, &self.warnings);
            job.log.old_diagnostics(&old);
            new
        };
        let (source, warnings) = Source::of(path, files).map_err(|error| Error::from(new(&error.diagnostics)))?;
        job.log.diagnostics(&new(&warnings));
        Ok(source)
    }

    /// If the base is not known, every check reads as added.
    pub async fn check_changes(&self, job: &WorkflowJob<'_>, source: &Source) -> Vec<CheckChange> {
        let has_checks = |config: &Config| config.checks().next().is_some();
        if job.event.pull.is_none() || !(has_checks(&source.config) || self.config().is_some_and(has_checks)) {
            return Vec::new();
        }
        let history = History::of(job, Checkout::around(&source.path).ok().flatten(), &source.path);
        let own_name = source.path.display().to_string();
        let path_of = |name: &str| PathBuf::from(if name == own_name { &history.path } else { name });
        let before = match self.config().zip(self.commits.base.as_ref()) {
            Some((config, base)) => scripts::in_tree(config, &history.snapshot(base), path_of).await,
            None => Declared::new(),
        };
        let after = match self.commits.base.as_ref().zip(self.commits.unmerged.as_ref()) {
            None => scripts::tracked(source),
            Some((base, head)) => match history.merge_base(base, head).await {
                Ok(ancestor) => {
                    let [ancestor, ours, theirs] = [&ancestor, base, head].map(|commit| history.snapshot(commit));
                    scripts::in_tree(&source.config, &Merge { ancestor, ours, theirs }, path_of).await
                }
                // The base's own newer edits then count too, which shows too much and hides nothing.
                Err(_) => scripts::in_tree(&source.config, &history.snapshot(head), path_of).await,
            },
        };
        let [before, after] = [before, after].map(|it| scripts::chosen(it, &job.inputs.options));
        checks::changes(&before, &after)
    }
}
