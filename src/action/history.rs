//! A config, its bases and its lock file as the base branch has them, and as merging the pull request would leave them.

use std::path::Path;

use super::ancestry::{self, Merge, Snapshot};
use super::job::{self, WorkflowJob};
use crate::config::lock::Lock;
use crate::config::{self, Chain};
use crate::git::Checkout;
use crate::github::event::Pull;
use crate::session::error::{Error, Result};
use crate::session::source::{Files, bases};

pub struct Versions {
    /// `Ok(None)` for a file that the pull request adds.
    pub base: Result<Option<Files>>,
    pub merged: Files,
    pub commits: Commits,
}

/// Where the two versions come from.
#[derive(Default)]
pub struct Commits {
    pub base: Option<String>,
    /// The pull request's head, if it was merged in memory. Otherwise the working tree is the merge result.
    pub unmerged: Option<String>,
}

impl Commits {
    fn of(base: &str, unmerged: Option<&String>) -> Self {
        Self { base: Some(base.to_owned()), unmerged: unmerged.cloned() }
    }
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
    let commit = checkout.as_ref().map(Checkout::head).transpose()?.flatten();
    let parents = checkout.as_ref().map(Checkout::parents).unwrap_or_default();
    let history = History::of(job, checkout, path);

    // What actions/checkout gives by default. Its first parent can be newer than the event's base.
    if let [base, head] = parents.as_slice()
        && pull.head.as_ref() == Some(head)
    {
        let commits = Commits::of(base, None);
        return Ok(Versions { merged: job::read(path)?, base: history.file_at(base).await, commits });
    }
    let Some(base) = history.base_tip(pull) else {
        let base = Err(Error::new("the event names no base commit"));
        return Ok(Versions { merged: job::read(path)?, base, commits: Commits::default() });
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
                // The file is newer than the pull request, which may yet change its bases.
                let files = job::read(path)?;
                let chain = history.merged_chain(&base, head, &files.config).await?;
                let commits = Commits::of(&base, Some(head));
                return Ok(Versions { merged: Files { chain, ..files }, base: history.file_at(&base).await, commits });
            }
        },
        _ => {
            let commits = Commits::of(&base, None);
            return Ok(Versions { merged: job::read(path)?, base: history.file_at(&base).await, commits });
        }
    };
    let ours = history.file_at(&base).await?;
    let merged = match &ours {
        Some(ours) if *ours != theirs => history.merge(&base, ours, head, &theirs).await?,
        Some(_) => theirs,
        None => Files { chain: history.merged_chain(&base, head, &theirs.config).await?, ..theirs },
    };
    Ok(Versions { base: Ok(ours), merged, commits: Commits::of(&base, Some(head)) })
}

impl<'a> History<'a> {
    pub fn of(job: &'a WorkflowJob<'a>, checkout: Option<Checkout>, path: &Path) -> Self {
        Self { job, path: checkout.as_ref().map_or(path, Checkout::file).display().to_string(), checkout }
    }

    /// The event's base, or the fetched branch if that has moved on from it.
    fn base_tip(&self, pull: &Pull) -> Option<String> {
        let fetched = || {
            let (checkout, branch) = (self.checkout.as_ref()?, format!("origin/{}", pull.base_branch.as_ref()?));
            let known = pull.base.as_ref().is_none_or(|base| checkout.merge_base(base, &branch).as_ref() == Some(base));
            checkout.commit_id(&branch).filter(|_| known)
        };
        fetched().or_else(|| pull.base.clone())
    }

    pub fn snapshot<'s>(&'s self, commit: &'s str) -> Snapshot<'s> {
        Snapshot { job: self.job, checkout: self.checkout.as_ref(), commit }
    }

    pub async fn file_at(&self, commit: &str) -> Result<Option<Files>> {
        if let Some(Ok(files)) = self.checkout.as_ref().map(|checkout| Files::at(checkout, commit)) {
            return Ok(files);
        }
        let (snapshot, path) = (self.snapshot(commit), Path::new(&self.path));
        let Some(config) = snapshot.fetch(path).await? else { return Ok(None) };
        let chain = bases::follow(&snapshot, path, &config).await?;
        Ok(Some(Files { config, chain, lock: snapshot.fetch(&Lock::path_for(path)).await? }))
    }

    pub async fn merge_base(&self, base: &str, head: &str) -> Result<String> {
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
        let (path, ours, theirs) = (Path::new(&self.path), ours.clone(), theirs.clone());
        let config = ancestry::merge(path, Some(ancestor.config), Some(ours.config), Some(theirs.config))?;
        let config = config.unwrap_or_default();
        let lock = ancestry::merge(&Lock::path_for(path), ancestor.lock, ours.lock, theirs.lock)?;
        Ok(Files { chain: self.merged_chain(base, head, &config).await?, config, lock })
    }

    /// The bases of `config` once `head` is merged into `base`.
    async fn merged_chain(&self, base: &str, head: &str, config: &[u8]) -> Result<Chain> {
        if config::extended(config).is_none() {
            return Ok(Chain::default());
        }
        let ancestor = self.merge_base(base, head).await?;
        let [ancestor, ours, theirs] = [ancestor.as_str(), base, head].map(|commit| self.snapshot(commit));
        bases::follow(&Merge { ancestor, ours, theirs }, Path::new(&self.path), config).await
    }
}
