//! Bases in a working tree, or in a folder outside git.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use futures::executor::block_on;

use super::bases::{self, Step, Tree, refused};
use crate::config::limits::FILE_BYTES;
use crate::config::{self, Chain};
use crate::diagnostic::Diagnostic;
use crate::git::Checkout;
use crate::session::error::Result;
use crate::session::file;

/// How far below a base's folder its files are looked for, where git does not know them.
const SEARCHED: [&str; 3] = ["*", "*/*", "*/*/*"];

struct Disk {
    /// Of the repository, or else of the file system.
    top: PathBuf,
    /// The folder that names start from; `None` if they are absolute.
    names_from: Option<PathBuf>,
}

/// The bases of the config that was read from `path`.
pub fn chain(path: &Path, bytes: &[u8]) -> Result<Chain> {
    let Some(real) = path.canonicalize().ok().filter(|real| real.is_file()) else {
        let fault = Diagnostic::error("a file that comes through a pipe has no folder for `extends` to start from");
        return Ok(Chain::broken(fault.hint("name the file itself, or pipe the output of `poolwright config`")));
    };
    let disk = Disk::around(&real, path);
    block_on(bases::follow(&disk, real.strip_prefix(&disk.top).unwrap_or(&real), bytes))
}

/// The files that extend the one at `path`, of those that git knows and those in its folder or just below.
pub fn extenders(path: &Path) -> Vec<PathBuf> {
    let Some(real) = path.canonicalize().ok().filter(|real| real.is_file()) else { return Vec::new() };
    let disk = Disk::around(&real, path);
    let tracked = Checkout::around(&real).ok().flatten().map(|checkout| checkout.tracked_files()).unwrap_or_default();
    let folder = glob::Pattern::escape(&real.parent().unwrap_or(&real).to_string_lossy());
    let below = SEARCHED.iter().filter_map(|depth| glob::glob(&format!("{folder}/{depth}")).ok()).flatten().flatten();
    let mut found: Vec<_> = tracked.iter().map(|it| disk.top.join(it)).chain(below).collect();
    found.retain(|it| it.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|it| end == *it)));
    found.sort();
    found.dedup();
    let extends_it = |other: &PathBuf| {
        let is_file = other.symlink_metadata().is_ok_and(|it| it.is_file());
        let bytes = is_file.then(|| file::read_up_to(other, FILE_BYTES + 1).ok()).flatten();
        let chain = bytes.filter(|it| config::extended(it).is_some()).and_then(|it| chain(other, &it).ok());
        chain.is_some_and(|chain| chain.paths.iter().any(|it| disk.top.join(it) == real))
    };
    found.retain(extends_it);
    found.iter().map(|it| disk.name(it).into()).collect()
}

impl Disk {
    /// Around the file at `real`, which the user called `given`.
    fn around(real: &Path, given: &Path) -> Self {
        // A runner without git checks a repository out with no `.git`.
        let workspace = || std::env::var_os("GITHUB_WORKSPACE").and_then(|it| Path::new(&it).canonicalize().ok());
        let top = (real.ancestors().skip(1).find(|folder| is_repository(folder)).map(Path::to_owned))
            .or_else(|| workspace().filter(|it| real.starts_with(it)))
            .unwrap_or_else(|| real.ancestors().last().unwrap_or(real).to_owned());
        Self { top, names_from: Path::new(".").canonicalize().ok().filter(|_| given.is_relative()) }
    }

    fn is_bounded(&self) -> bool {
        self.top.parent().is_some()
    }
}

fn is_repository(folder: &Path) -> bool {
    folder.join(".git").exists()
}

impl Tree for Disk {
    async fn link(&self, path: &Path) -> Step<Option<PathBuf>> {
        let whole = self.top.join(path);
        let Ok(target) = whole.read_link() else {
            if self.is_bounded() && is_repository(&whole) {
                let message = format!("the base is outside the repository: {} is one of its own", self.name(path));
                return Err(refused(message, "a commit does not hold a submodule's files; copy the base here"));
            }
            return Ok(None);
        };
        Ok(Some(match target.strip_prefix(&self.top) {
            Ok(from_top) if !self.is_bounded() => {
                path.iter().skip(1).map(|_| Path::new("..")).chain([from_top]).collect()
            }
            Ok(_) | Err(_) => target,
        }))
    }

    async fn file(&self, path: &Path) -> Step<Option<Vec<u8>>> {
        let whole = self.top.join(path);
        // Opening a named pipe would wait for ever.
        let read =
            whole.metadata().and_then(|it| it.is_file().then(|| file::read_up_to(&whole, FILE_BYTES + 1)).transpose());
        match read {
            Ok(bytes) => Ok(bytes),
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(cause) => Err(refused(
                format!("could not read the base {}: {cause}", self.name(path)),
                "name a file that you can read",
            )),
        }
    }

    fn name(&self, path: &Path) -> String {
        let whole = self.top.join(path);
        self.names_from
            .as_ref()
            .and_then(|folder| file::relative(folder, &whole))
            .unwrap_or(whole)
            .display()
            .to_string()
    }
}
