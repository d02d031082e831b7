//! `action.yml`, and the workflows that use it.

mod binary;
mod events;
mod workflows;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// `None` when the tools cannot be had, which has then been said on standard error. Under CI that panics.
fn tool(name: &str) -> Option<PathBuf> {
    let install = Command::new(source("tests/action/install")).stderr(Stdio::inherit()).output().unwrap();
    if install.status.code() == Some(3) {
        return None;
    }
    assert!(install.status.success(), "tests/action/install failed; its error is above");
    let path = String::from_utf8(install.stdout).unwrap();
    Some(std::env::split_paths(path.trim()).map(|folder| folder.join(name)).find(|it| it.exists()).expect(name))
}
