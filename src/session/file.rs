//! Reading a user's file from disk.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use super::error::{Error, Result};

/// More than any file that poolwright accepts, so that reading a device or a dump ends.
const READ_LIMIT: u64 = 256 << 20;

/// The bytes of a file that the user named.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(READ_LIMIT).read_to_end(&mut bytes)).map_err(|cause| {
        let hint = match cause.kind() {
            ErrorKind::NotFound if path.ends_with("cluster.yaml") => {
                "check the path; `poolwright init` writes a starter cluster.yaml"
            }
            ErrorKind::NotFound => "check the path",
            _ => "name a file that you can read",
        };
        Error::with_hint(format!("could not read {}: {cause}", path.display()), hint)
    })?;
    Ok(bytes)
}
