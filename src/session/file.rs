//! Reading a user's file from disk.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::error::{Error, Result};

/// More than any file that poolwright accepts, so that reading a device or a dump ends.
const READ_LIMIT: usize = 256 << 20;

/// The bytes of a file that the user named.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    read_up_to(path, READ_LIMIT).map_err(|cause| {
        let hint = match cause.kind() {
            ErrorKind::NotFound if path.ends_with("cluster.yaml") => {
                "check the path; `poolwright init` writes a starter cluster.yaml"
            }
            ErrorKind::NotFound => "check the path",
            _ => "name a file that you can read",
        };
        Error::with_hint(format!("could not read {}: {cause}", path.display()), hint)
    })
}

pub fn read_up_to(path: &Path, limit: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(u64::try_from(limit).unwrap_or(u64::MAX)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The way from `folder` to `path`. Both start at one place, and have no `..`.
pub fn relative(folder: &Path, path: &Path) -> Option<PathBuf> {
    let shared = folder.ancestors().find(|above| path.starts_with(above))?;
    let up = folder.strip_prefix(shared).ok()?.components().map(|_| Path::new(".."));
    Some(up.chain(path.strip_prefix(shared)).collect())
}
