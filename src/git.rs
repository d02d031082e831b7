//! The repository that a config file sits in: its commit, its ancestry, and the file at a revision.

pub mod address;
mod export;
pub mod remote;

use std::path::{Path, PathBuf};

use git2::{ErrorCode, FileMode, MergeFileInput, Oid, Repository, Status};

use crate::model::history::{ANCESTORS, History};
use crate::model::plan::Commit;

/// How far back the merges of a branch are looked for.
const FIRST_PARENTS: usize = 1000;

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
        let folder = file.parent().filter(|_| !file.is_dir()).unwrap_or(&file);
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
        Ok(Some(Commit { uncommitted, ..describe(&commit) }))
    }

    /// The parents of what is checked out.
    pub fn parents(&self) -> Vec<String> {
        self.repository.head().and_then(|head| head.peel_to_commit()).map(|it| parents(&it)).unwrap_or_default()
    }

    /// What is checked out and the commits before it on its branch, as far as this clone can name them.
    pub fn first_parents(&self) -> Vec<String> {
        let parent = |id: &String| parents(&self.repository.find_commit(id.parse().ok()?).ok()?).into_iter().next();
        std::iter::successors(self.commit_id("HEAD"), parent).take(FIRST_PARENTS).collect()
    }

    /// Whether `commit` differs from its first parent at `path`; `None` if this clone lacks the history to tell.
    pub fn changes(&self, commit: &str, path: &Path) -> Option<bool> {
        let find = |id: &str| self.repository.find_commit(id.parse().ok()?).ok();
        let entry = |commit: &git2::Commit<'_>| Some(commit.tree().ok()?.get_path(path).ok().map(|entry| entry.id()));
        let commit = find(commit)?;
        let before = match parents(&commit).first() {
            Some(parent) => entry(&find(parent)?)?,
            None => None,
        };
        Some(entry(&commit)? != before)
    }

    /// The newest commit of the branch that changed or deleted the file, or one of `others`.
    pub fn last_change(&self, others: &[PathBuf]) -> Option<String> {
        let paths = || others.iter().chain([&self.file]);
        self.first_parents().into_iter().find(|commit| paths().any(|path| self.changes(commit, path) == Some(true)))
    }

    /// The files in the index, by their paths from the top.
    pub fn tracked_files(&self) -> Vec<PathBuf> {
        let paths = |index: git2::Index| index.iter().map(|entry| path_of(&entry.path)).collect();
        self.repository.index().map(paths).unwrap_or_default()
    }

    /// The same repository, for another file by its path from the top.
    pub fn for_file(self, file: &Path) -> Self {
        Self { file: file.to_owned(), ..self }
    }

    /// The files of `base` that `head` has changed or deleted; `None` if this clone lacks the history to tell.
    pub fn changed_files(&self, base: &str, head: &str) -> Option<Vec<String>> {
        let tree = |id| self.repository.find_commit(id).and_then(|commit| commit.tree()).ok();
        let (base, head) = (self.find(base)?, self.find(head)?);
        let (from, to) = (tree(self.repository.merge_base(base, head).ok()?)?, tree(head)?);
        let diff = self.repository.diff_tree_to_tree(Some(&from), Some(&to), None).ok()?;
        let changed = diff.deltas().filter(|delta| delta.status() != git2::Delta::Added);
        Some(changed.filter_map(|delta| Some(delta.old_file().path()?.to_str()?.to_owned())).collect())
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

    /// The file's path from the top of the working tree.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Whether another file, by its path from the top, differs from what is committed. One that never existed does not.
    pub fn is_changed(&self, path: &Path) -> bool {
        self.repository.status_file(path).is_ok_and(|status| status != Status::CURRENT)
    }

    /// A file, by its path from the top, as it was at `revision`; `None` if it did not exist then.
    pub fn path_at(&self, path: &Path, revision: &str) -> Result<Option<Vec<u8>>, Error> {
        self.content_at(path, revision, |_| true)
    }

    /// The same, with `None` also for a folder, a link or a submodule.
    pub fn regular_file_at(&self, path: &Path, revision: &str) -> Result<Option<Vec<u8>>, Error> {
        self.content_at(path, revision, |mode| {
            [FileMode::Blob, FileMode::BlobExecutable].map(i32::from).contains(&mode)
        })
    }

    /// Where the symbolic link at `path` pointed at `revision`; `None` for anything else.
    pub fn link_at(&self, path: &Path, revision: &str) -> Result<Option<PathBuf>, Error> {
        Ok(self.content_at(path, revision, |mode| mode == i32::from(FileMode::Link))?.as_deref().map(path_of))
    }

    fn content_at(&self, path: &Path, revision: &str, takes: fn(i32) -> bool) -> Result<Option<Vec<u8>>, Error> {
        let tree =
            self.repository.revparse_single(revision).and_then(|object| object.peel_to_tree()).map_err(|cause| {
                Error {
                    message: format!("could not find revision {revision}: {}", cause.message()),
                    hint:
                        "check the name; a shallow clone needs more history, which `fetch-depth: 0` gives in a workflow"
                            .to_owned(),
                }
            })?;
        if path.as_os_str().is_empty() {
            return Ok(None);
        }
        let blob = match tree.get_path(path) {
            Ok(entry) if takes(entry.filemode()) => self.repository.find_blob(entry.id()),
            Err(cause) if cause.code() != ErrorCode::NotFound => Err(cause),
            Ok(_) | Err(_) => return Ok(None),
        };
        blob.map(|blob| Some(blob.content().to_vec())).map_err(|cause| unreadable(self.repository.path(), &cause))
    }
}

fn path_of(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

impl History for Checkout {
    fn has(&self, commit: &str) -> bool {
        self.find(commit).is_some()
    }

    fn descends(&self, child: &str, ancestor: &str) -> bool {
        let ids = self.find(child).zip(self.find(ancestor));
        ids.is_some_and(|(child, ancestor)| self.repository.graph_descendant_of(child, ancestor).unwrap_or(false))
    }

    fn is_shallow(&self) -> bool {
        self.repository.is_shallow()
    }

    fn is_on_main_branch(&self, commit: &str) -> bool {
        let tips = ["origin/HEAD", "origin/main", "origin/master", "main", "master"].map(|name| self.commit_id(name));
        tips.iter().flatten().any(|tip| tip == commit || self.descends(tip, commit))
    }
}

fn describe(commit: &git2::Commit<'_>) -> Commit {
    let first_parents = std::iter::successors(Some(commit.clone()), |commit| commit.parent(0).ok());
    let ancestors = first_parents.take(ANCESTORS).filter_map(|commit| parents(&commit).into_iter().next());
    Commit {
        id: commit.id().to_string(),
        time: commit.time().seconds(),
        uncommitted: false,
        ancestors: ancestors.collect(),
    }
}

/// Reads the parents from the raw commit header, because a shallow clone hides them.
fn parents(commit: &git2::Commit<'_>) -> Vec<String> {
    let header = String::from_utf8_lossy(commit.raw_header_bytes());
    header.lines().filter_map(|line| line.strip_prefix("parent ")).map(str::to_owned).collect()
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
