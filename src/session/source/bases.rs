//! Following `extends` from file to file. Links and `..` are resolved here and not by the operating system, so that a
//! working tree, a commit and GitHub's API give one answer.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use crate::config::limits::{BASES, FILE_BYTES};
use crate::config::{self, Base, Chain};
use crate::diagnostic::{Diagnostic, abridged};
use crate::git::Checkout;
use crate::session::error::{Error, Result};

/// On the way to one file, as Linux allows.
const LINKS: usize = 40;
/// The folders and `..` on the way to one file. Each can cost a request.
const STEPS: usize = 256;

/// The files of a repository at one moment, by their paths from its top.
pub trait Tree {
    /// Where the symbolic link at `path` points; `None` for anything else.
    async fn link(&self, path: &Path) -> Step<Option<PathBuf>>;

    /// `None` if there is no regular file at `path`.
    async fn file(&self, path: &Path) -> Step<Option<Vec<u8>>>;

    /// What diagnostics call the file at `path`.
    fn name(&self, path: &Path) -> String {
        path.display().to_string()
    }
}

pub type Step<T> = std::result::Result<T, Stop>;

pub enum Stop {
    /// The fault is the config's, and is reported at its `extends`.
    Refused(Diagnostic),
    /// The repository could not be read.
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub fn refused(message: impl Into<String>, hint: &str) -> Stop {
    Stop::Refused(Diagnostic::error(abridged(message.into())).hint(hint))
}

/// The bases of the file at `path`, which has no link in it, and which holds `bytes`.
pub async fn follow(tree: &impl Tree, path: &Path, bytes: &[u8]) -> Result<Chain> {
    let mut chain = Chain::default();
    match extend(tree, path, bytes, &mut chain).await {
        Ok(()) => Ok(chain),
        Err(Stop::Refused(fault)) => Ok(Chain { fault: Some(fault), ..chain }),
        Err(Stop::Failed(error)) => Err(error),
    }
}

async fn extend(tree: &impl Tree, path: &Path, bytes: &[u8], chain: &mut Chain) -> Step<()> {
    let mut here: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    let (mut visited, mut size, mut next) = (Vec::new(), bytes.len(), config::extended(bytes));
    while let Some(written) = next {
        if written.starts_with(['/', '~']) || written.contains(['\\', '\0']) || written.contains(":/") {
            let hint = "write the path from this file's folder, with forward slashes, such as `../base.yaml`";
            return Err(refused("`extends` takes a relative path, and no absolute path or URL", hint));
        }
        let folder = here.parent().unwrap_or(Path::new("")).to_owned();
        visited.push(here);
        here = resolve(tree, folder, Path::new(&written), &mut chain.paths).await?;
        let shown = || visited.iter().chain([&here]).map(|it| tree.name(it)).collect::<Vec<_>>().join(" → ");
        if visited.contains(&here) {
            return Err(refused(format!("`extends` makes a cycle: {}", shown()), "remove one `extends` of these"));
        }
        if chain.bases.len() == BASES {
            let message = format!("the chain is over the limit of {BASES} bases: {}", shown());
            return Err(refused(message, "merge some of them into one"));
        }
        chain.paths.push(here.clone());
        let name = tree.name(&here);
        let bytes = tree.file(&here).await?.ok_or_else(|| {
            let hint = "the path starts at this file's folder, and the base has to be committed with the file";
            refused(
                format!("the base {} does not exist, or is not a file", if name.is_empty() { &written } else { &name }),
                hint,
            )
        })?;
        size += bytes.len();
        // The reader refuses what is too large.
        next = (size <= FILE_BYTES).then(|| config::extended(&bytes)).flatten();
        chain.bases.push(Base { name, bytes });
    }
    Ok(())
}

/// Where `path` leads from `folder`, with no link and no `..` left. `links` gets each link that was followed.
pub async fn resolve(tree: &impl Tree, folder: PathBuf, path: &Path, links: &mut Vec<PathBuf>) -> Step<PathBuf> {
    let steps = |path: &Path| path.components().rev().map(|it| it.as_os_str().to_owned()).collect::<Vec<OsString>>();
    let outside = |how: &str| {
        let message = format!("{} leads outside the repository{how}", path.display());
        refused(message, "keep the base in the same repository, so that a commit says everything that is applied")
    };
    let (mut here, mut ahead, mut followed) = (folder, steps(path), 0);
    for _ in 0..STEPS {
        let Some(step) = ahead.pop() else { return Ok(here) };
        if step == "." {
            continue;
        }
        if step == ".." {
            if !here.pop() {
                return Err(outside(if followed == 0 { "" } else { ", through a symbolic link" }));
            }
            continue;
        }
        // It is in no commit, and can hold a token.
        if step.eq_ignore_ascii_case(".git") {
            return Err(outside(", into git's own folder"));
        }
        here.push(step);
        let Some(target) = tree.link(&here).await? else { continue };
        if target.has_root() {
            return Err(outside(&format!(": {} is a symbolic link to an absolute path", tree.name(&here))));
        }
        followed += 1;
        if followed > LINKS {
            let message = format!("{} leads through more than {LINKS} symbolic links", path.display());
            return Err(refused(message, "look for a link that leads back to itself"));
        }
        links.push(here.clone());
        here.pop();
        ahead.extend(steps(&target));
    }
    Err(refused(format!("the path to the base is over the limit of {STEPS} steps"), "write a shorter one"))
}

/// A commit of a clone.
pub struct AtCommit<'a> {
    pub checkout: &'a Checkout,
    pub revision: &'a str,
}

impl Tree for AtCommit<'_> {
    async fn link(&self, path: &Path) -> Step<Option<PathBuf>> {
        Ok(self.checkout.link_at(path, self.revision).map_err(Error::from)?)
    }

    async fn file(&self, path: &Path) -> Step<Option<Vec<u8>>> {
        Ok(self.checkout.regular_file_at(path, self.revision).map_err(Error::from)?)
    }
}
