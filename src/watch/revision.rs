//! The bytes of every config at one moment.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::diagnostic::Diagnostic;
use crate::git::remote::Mirror;
use crate::model::plan::Commit;
use crate::session::error::{Error, Result};
use crate::session::source::{self, Files, Source};

pub struct Revision {
    /// The commit, or for files on disk a digest of them.
    pub id: String,
    /// `None` for a config that the commit does not have.
    files: Vec<(PathBuf, Option<Files>)>,
    fetched: Option<(Mirror, Commit)>,
}

impl Revision {
    pub fn at(mirror: Mirror, commit: Commit, paths: &[PathBuf]) -> Result<Self> {
        let read = |path: &PathBuf| Ok((path.clone(), Files::at(&mirror.checkout(path)?, &commit.id)?));
        let files = paths.iter().map(read).collect::<Result<_>>()?;
        Ok(Self { id: commit.id.clone(), files, fetched: Some((mirror, commit)) })
    }

    /// Reads the files once. They may be half written, so trust the result only if a second read [`Self::is`] the same.
    ///
    /// The kubelet swaps a link to a new folder and then empties the old one. Following the links first keeps a config
    /// with the lock file and the bases of its own version, and makes a swap show as a change of path.
    pub fn on_disk(paths: &[PathBuf]) -> Result<Self> {
        let mut digest = Sha256::new();
        let mut files = Vec::new();
        for path in paths {
            let path = path.canonicalize().unwrap_or_else(|_| path.clone());
            let read = Files::read(&path)?;
            digest.update(Sha256::digest(&read.config));
            digest.update(Sha256::digest(read.lock.as_deref().unwrap_or_default()));
            for base in &read.chain.bases {
                digest.update(Sha256::digest(&base.bytes));
            }
            files.push((path, Some(read)));
        }
        Ok(Self { id: format!("sha256:{}", hex::encode(digest.finalize())), files, fetched: None })
    }

    pub fn commit(&self) -> Option<&Commit> {
        self.fetched.as_ref().map(|(_, commit)| commit)
    }

    pub fn is(&self, other: &Self) -> bool {
        self.id == other.id && self.files == other.files
    }

    /// Whether both revisions have the same file contents, as after a commit to an unrelated file.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.files.iter().map(|(_, files)| files).eq(other.files.iter().map(|(_, files)| files))
    }

    /// Every config and their warnings, or the errors of them all.
    pub fn sources(&self) -> Result<(Vec<Source>, Vec<Diagnostic>)> {
        let (mut sources, mut said) = (Vec::new(), Vec::new());
        let all = || self.files.iter().filter_map(|(_, files)| files.as_ref());
        let is_base = |files: &Option<Files>| files.as_ref().is_some_and(|files| files.is_only_a_base(all()));
        let clusters: Vec<_> = self.files.iter().filter(|(_, files)| !is_base(files)).collect();
        for (path, files) in &clusters {
            match self.source(path, files.as_ref()).and_then(|(it, more)| Ok((it.apart_from(&sources)?, more))) {
                Ok((source, warnings)) => {
                    sources.push(source);
                    said.extend(warnings);
                }
                Err(error) => said.extend(error.diagnostics),
            }
        }
        if sources.len() == clusters.len() { Ok((sources, said)) } else { Err(said.into()) }
    }

    fn source(&self, path: &Path, files: Option<&Files>) -> Result<(Source, Vec<Diagnostic>)> {
        let name = path.display().to_string();
        let files = files.ok_or_else(|| {
            Error::with_hint(format!("commit {} has no {name}", self.id), "give -f its path from the repository's top")
        })?;
        let Some((mirror, commit)) = &self.fetched else { return Source::of(path, files) };
        let (config, warnings) = source::check(&name, files)?;
        let checkout = Some(mirror.checkout(path)?);
        Ok((Source { path: path.to_owned(), config, checkout, commit: Some(commit.clone()) }, warnings))
    }
}
