//! The repository that a config file sits in: its commit, its ancestry, and the file at a revision.

mod address;
pub mod remote;

use std::path::{Path, PathBuf};

use git2::{ErrorCode, MergeFileInput, Oid, Repository, Status};

use crate::model::plan::Commit;

/// A git repository that could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub hint: String,
}

/// A file in a repository's working tree.
pub struct Checkout {
    repository: Repository,
    /// From the top of the working tree.
    file: PathBuf,
}

impl Checkout {
    /// The repository around `file`; `None` outside git.
    pub fn around(file: &Path) -> Result<Option<Self>, Error> {
        let Ok(file) = file.canonicalize() else { return Ok(None) };
        let folder = file.parent().unwrap_or(&file);
        let repository = match Repository::discover(folder) {
            Ok(repository) => repository,
            Err(cause) if cause.code() == ErrorCode::NotFound => return Ok(None),
            Err(cause) => return Err(unreadable(folder, &cause)),
        };
        let top = repository.workdir().and_then(|top| top.canonicalize().ok());
        let file = top.and_then(|top| Some(file.strip_prefix(top).ok()?.to_owned()));
        Ok(file.map(|file| Self { repository, file }))
    }

    /// What is checked out; `None` before the first commit.
    pub fn head(&self) -> Result<Option<Commit>, Error> {
        let commit = match self.repository.head().and_then(|head| head.peel_to_commit()) {
            Ok(commit) => commit,
            Err(cause) if cause.code() == ErrorCode::UnbornBranch => return Ok(None),
            Err(cause) => return Err(unreadable(self.repository.path(), &cause)),
        };
        let uncommitted = self.repository.status_file(&self.file) != Ok(Status::CURRENT);
        Ok(Some(Commit { id: commit.id().to_string(), time: commit.time().seconds(), uncommitted }))
    }

    /// The parents of what is checked out. They are read from its text, because a shallow clone hides them.
    pub fn parents(&self) -> Vec<String> {
        let Ok(commit) = self.repository.head().and_then(|head| head.peel_to_commit()) else { return Vec::new() };
        let header = String::from_utf8_lossy(commit.raw_header_bytes());
        header.lines().filter_map(|line| line.strip_prefix("parent ")).map(str::to_owned).collect()
    }

    /// `None` if this clone does not have `revision`.
    pub fn commit_id(&self, revision: &str) -> Option<String> {
        self.find(revision).map(|id| id.to_string())
    }

    /// `None` if this clone lacks the history to tell.
    pub fn merge_base(&self, one: &str, other: &str) -> Option<String> {
        self.repository.merge_base(self.find(one)?, self.find(other)?).ok().map(|id| id.to_string())
    }

    fn find(&self, revision: &str) -> Option<Oid> {
        Some(self.repository.revparse_single(revision).ok()?.peel_to_commit().ok()?.id())
    }

    /// The file as it was at `revision`; `None` if it did not exist then.
    pub fn file_at(&self, revision: &str) -> Result<Option<Vec<u8>>, Error> {
        self.path_at(&self.file, revision)
    }

    /// The file's path from the top of the working tree.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Whether another file, by its path from the top, differs from what is committed. One that never existed does not.
    pub fn is_changed(&self, path: &Path) -> bool {
        self.repository.status_file(path).is_ok_and(|status| status != Status::CURRENT)
    }

    /// As [`Self::file_at`], for another file by its path from the top.
    pub fn path_at(&self, path: &Path, revision: &str) -> Result<Option<Vec<u8>>, Error> {
        let tree =
            self.repository.revparse_single(revision).and_then(|object| object.peel_to_tree()).map_err(|cause| {
                Error {
                    message: format!("could not find revision {revision}: {}", cause.message()),
                    hint:
                        "check the name; a shallow clone needs more history, which `fetch-depth: 0` gives in a workflow"
                            .to_owned(),
                }
            })?;
        let blob = tree.get_path(path).and_then(|entry| self.repository.find_blob(entry.id()));
        match blob {
            Ok(blob) => Ok(Some(blob.content().to_vec())),
            Err(_) if tree.get_path(path).is_err_and(|cause| cause.code() == ErrorCode::NotFound) => Ok(None),
            Err(cause) => Err(unreadable(self.repository.path(), &cause)),
        }
    }

    /// Whether `head` comes before a commit that an earlier run recorded.
    ///
    /// Ancestry decides where this clone has it. A shallow clone or another branch has only the times to go by.
    pub fn is_older(&self, head: &Commit, recorded: &str, recorded_time: i64) -> bool {
        let descends = |child: &str, parent: &str| match (Oid::from_str(child), Oid::from_str(parent)) {
            (Ok(child), Ok(parent)) => self.repository.graph_descendant_of(child, parent).unwrap_or(false),
            _ => false,
        };
        head.id != recorded
            && !descends(&head.id, recorded)
            && (descends(recorded, &head.id) || head.time < recorded_time)
    }
}

/// Two edits of one text, merged as git would; `None` if they conflict.
pub fn merge(ancestor: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let [ancestor, ours, theirs] = [ancestor, ours, theirs].map(|content| {
        let mut input = MergeFileInput::new();
        input.content(content);
        input
    });
    let merged = git2::merge_file(&ancestor, &ours, &theirs, None).ok()?;
    merged.is_automergeable().then(|| merged.content().to_vec())
}

fn unreadable(folder: &Path, cause: &git2::Error) -> Error {
    let hint = if cause.code() == ErrorCode::Owner {
        "another user owns the checkout; if you trust it, run `git config --global --add safe.directory` with its top folder"
    } else {
        "check the repository with `git status`"
    };
    Error {
        message: format!("could not read the git repository at {}: {}", folder.display(), cause.message()),
        hint: hint.to_owned(),
    }
}
