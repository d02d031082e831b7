//! A config and its lock file as the base branch has them, and as merging the pull request would leave them.

use std::path::Path;

use super::job::{self, WorkflowJob};
use crate::config::lock::Lock;
use crate::git::{self, Checkout};
use crate::github::event::Pull;
use crate::session::error::{Error, Result};
use crate::session::source::Files;

const FETCH_MORE: &str = "give the job `permissions: contents: read`, or set `fetch-depth: 0` on actions/checkout";

pub struct Versions {
    /// `Ok(None)` for a file that the pull request adds.
    pub base: Result<Option<Files>>,
    pub merged: Files,
}

/// One file's past: from git where the checkout has it, and else from GitHub.
pub struct History<'a> {
    pub job: &'a WorkflowJob<'a>,
    pub checkout: Option<Checkout>,
    /// From the top of the repository.
    pub path: String,
}

pub async fn versions(job: &WorkflowJob<'_>, pull: &Pull, path: &Path) -> Result<Versions> {
    let checkout = Checkout::around(path)?;
    let inside = checkout.as_ref().map_or(path, Checkout::file).display().to_string();
    let commit = checkout.as_ref().map(Checkout::head).transpose()?.flatten();
    let parents = checkout.as_ref().map(Checkout::parents).unwrap_or_default();
    let history = History { job, checkout, path: inside };

    // What actions/checkout gives by default. Its first parent can be newer than the event's base.
    if let [base, head] = parents.as_slice()
        && pull.head.as_ref() == Some(head)
    {
        return Ok(Versions { merged: job::read(path)?, base: history.file_at(base).await });
    }
    let Some(base) = history.base_tip(pull) else {
        return Ok(Versions { merged: job::read(path)?, base: Err(Error::new("the event names no base commit")) });
    };
    let at_head = commit.is_some_and(|commit| pull.head.as_ref() == Some(&commit.id));
    let (head, theirs) = match &pull.head {
        Some(head) if at_head => (head, job::read(path)?),
        // Here the default checkout is the base, and the pull request's file is only ever read as data.
        Some(head) if job.event.is_target() => match history.file_at(head).await? {
            Some(theirs) => (head, theirs),
            None => {
                history.file_at(&history.merge_base(&base, head).await?).await?.map_or(Ok(()), |_| {
                    Err(Error::with_hint(
                        format!("the pull request deletes {}", history.path),
                        "update the input `file`",
                    ))
                })?;
                return Ok(Versions { merged: job::read(path)?, base: history.file_at(&base).await });
            }
        },
        _ => return Ok(Versions { merged: job::read(path)?, base: history.file_at(&base).await }),
    };
    let ours = history.file_at(&base).await?;
    let merged = match &ours {
        Some(ours) if *ours != theirs => history.merge(&base, ours, head, &theirs).await?,
        Some(_) | None => theirs,
    };
    Ok(Versions { base: Ok(ours), merged })
}

impl History<'_> {
    /// The event's base, or the fetched branch if that has moved on from it.
    fn base_tip(&self, pull: &Pull) -> Option<String> {
        let fetched = || {
            let (checkout, branch) = (self.checkout.as_ref()?, format!("origin/{}", pull.base_branch.as_ref()?));
            let known = pull.base.as_ref().is_none_or(|base| checkout.merge_base(base, &branch).as_ref() == Some(base));
            checkout.commit_id(&branch).filter(|_| known)
        };
        fetched().or_else(|| pull.base.clone())
    }

    fn lock_path(&self) -> String {
        Lock::path_for(Path::new(&self.path)).display().to_string()
    }

    pub async fn file_at(&self, commit: &str) -> Result<Option<Files>> {
        if let Some(Ok(files)) = self.checkout.as_ref().map(|checkout| Files::at(checkout, commit)) {
            return Ok(files);
        }
        let Some(config) = self.fetch(commit, &self.path).await? else { return Ok(None) };
        Ok(Some(Files { config, lock: self.fetch(commit, &self.lock_path()).await? }))
    }

    async fn fetch(&self, commit: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let fetched = self.job.repository.file_at(commit, path).await;
        fetched
            .map_err(|error| Error::with_hint(format!("could not read {path} at commit {commit}: {error}"), FETCH_MORE))
    }

    async fn merge_base(&self, base: &str, head: &str) -> Result<String> {
        if let Some(found) = self.checkout.as_ref().and_then(|checkout| checkout.merge_base(base, head)) {
            return Ok(found);
        }
        self.job.repository.merge_base(base, head).await.map_err(|error| {
            Error::with_hint(
                format!("the checkout is not the pull request's merge, and its merge base is unknown: {error}"),
                "remove `ref` from actions/checkout, or set `fetch-depth: 0` on it",
            )
        })
    }

    async fn merge(&self, base: &str, ours: &Files, head: &str, theirs: &Files) -> Result<Files> {
        let ancestor = self.file_at(&self.merge_base(base, head).await?).await?.unwrap_or_default();
        let conflict = |path: &str| {
            Error::with_hint(
                format!("{path} conflicts with the base branch, so there is no merge result to plan"),
                "merge the base branch into this one, or rebase it",
            )
        };
        let config = git::merge(&ancestor.config, &ours.config, &theirs.config).ok_or_else(|| conflict(&self.path))?;
        let lock = match (ancestor.lock, &ours.lock, &theirs.lock) {
            (ancestor, ours, theirs) if ancestor == *ours || ours == theirs => Some(theirs.clone()),
            (ancestor, ours, theirs) if ancestor == *theirs => Some(ours.clone()),
            (ancestor, Some(ours), Some(theirs)) => git::merge(&ancestor.unwrap_or_default(), ours, theirs).map(Some),
            // One side changed it, and the other deleted it.
            _ => None,
        };
        Ok(Files { config, lock: lock.ok_or_else(|| conflict(&self.lock_path()))? })
    }
}
