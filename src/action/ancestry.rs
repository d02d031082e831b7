//! The bases of a config at a commit that the checkout may lack, and in a merge that nobody has made yet.

use std::path::{Path, PathBuf};

use super::job::WorkflowJob;
use crate::git::{self, Checkout};
use crate::github;
use crate::session::error::{Error, Result};
use crate::session::source::bases::{Step, Tree};

const FETCH_MORE: &str = "give the job `permissions: contents: read`, or set `fetch-depth: 0` on actions/checkout";

/// One commit: from git where the checkout has it, and else from GitHub.
pub struct Snapshot<'a> {
    pub job: &'a WorkflowJob<'a>,
    pub checkout: Option<&'a Checkout>,
    pub commit: &'a str,
}

impl Snapshot<'_> {
    pub async fn fetch(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let fetched = self.job.repository.file_at(self.commit, &path.to_string_lossy()).await;
        fetched.map_err(|error| self.unread(path, &error))
    }

    fn unread(&self, path: &Path, error: &github::Error) -> Error {
        Error::with_hint(format!("could not read {} at commit {}: {error}", path.display(), self.commit), FETCH_MORE)
    }
}

impl Tree for Snapshot<'_> {
    async fn link(&self, path: &Path) -> Step<Option<PathBuf>> {
        if let Some(Ok(target)) = self.checkout.map(|checkout| checkout.link_at(path, self.commit)) {
            return Ok(target);
        }
        let target = self.job.repository.link_at(self.commit, &path.to_string_lossy()).await;
        Ok(target.map_err(|error| self.unread(path, &error))?.map(PathBuf::from))
    }

    async fn file(&self, path: &Path) -> Step<Option<Vec<u8>>> {
        match self.checkout.map(|checkout| checkout.regular_file_at(path, self.commit)) {
            Some(Ok(bytes)) => Ok(bytes),
            Some(Err(_)) | None => Ok(self.fetch(path).await?),
        }
    }
}

/// What merging two commits would give.
pub struct Merge<'a> {
    pub ancestor: Snapshot<'a>,
    pub ours: Snapshot<'a>,
    pub theirs: Snapshot<'a>,
}

impl Tree for Merge<'_> {
    async fn link(&self, path: &Path) -> Step<Option<PathBuf>> {
        let (ours, theirs) = (self.ours.link(path).await?, self.theirs.link(path).await?);
        if ours == theirs {
            return Ok(ours);
        }
        match self.ancestor.link(path).await? {
            ancestor if ancestor == ours => Ok(theirs),
            ancestor if ancestor == theirs => Ok(ours),
            _ => Err(conflict(path).into()),
        }
    }

    async fn file(&self, path: &Path) -> Step<Option<Vec<u8>>> {
        let (ours, theirs) = (self.ours.file(path).await?, self.theirs.file(path).await?);
        if ours == theirs {
            return Ok(ours);
        }
        Ok(merge(path, self.ancestor.file(path).await?, ours, theirs)?)
    }
}

/// One file after a merge. `None` stands for a file that is not there.
pub fn merge(
    path: &Path,
    ancestor: Option<Vec<u8>>,
    ours: Option<Vec<u8>>,
    theirs: Option<Vec<u8>>,
) -> Result<Option<Vec<u8>>> {
    let merged = match (ancestor, ours, theirs) {
        (ancestor, ours, theirs) if ancestor == ours || ours == theirs => Some(theirs),
        (ancestor, ours, theirs) if ancestor == theirs => Some(ours),
        (ancestor, Some(ours), Some(theirs)) => git::merge(&ancestor.unwrap_or_default(), &ours, &theirs).map(Some),
        // One side changed it, and the other deleted it.
        _ => None,
    };
    merged.ok_or_else(|| conflict(path))
}

fn conflict(path: &Path) -> Error {
    Error::with_hint(
        format!("{} conflicts with the base branch, so there is no merge result to plan", path.display()),
        "merge the base branch into this one, or rebase it",
    )
}
