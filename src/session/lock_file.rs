//! The lock file beside a config on disk.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::error::{Error, Result};
use super::file;
use crate::config::lock::Lock;

/// A link to a config shares the lock of the file that it points to, which is also the file that git is asked about.
pub fn path_for(config: &Path) -> PathBuf {
    let target = config.is_symlink().then(|| config.canonicalize().ok()).flatten();
    Lock::path_for(target.as_deref().unwrap_or(config))
}

/// `None` only where there is no such file.
pub fn read(config: &Path) -> Result<Option<Vec<u8>>> {
    let path = path_for(config);
    match path.symlink_metadata() {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Ok(_) | Err(_) => file::read(&path).map(Some),
    }
}

/// Leaves the old file or the new one, and never part of either.
pub fn write(path: &Path, text: &str) -> Result<()> {
    let draft = path.with_extension(format!("{:08x}.tmp", fastrand::u32(..)));
    let written = std::fs::File::create_new(&draft).and_then(|mut file| {
        let placed = (file.write_all(text.as_bytes()))
            .and_then(|()| file.sync_all())
            .and_then(|()| std::fs::rename(&draft, path));
        placed.inspect_err(|_| drop(std::fs::remove_file(&draft)))
    });
    written.map_err(|cause| {
        Error::with_hint(format!("could not write {}: {cause}", path.display()), "check that you can write its folder")
    })
}
