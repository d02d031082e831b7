//! `action.yml`, and the workflows that use it.

mod binary;
mod events;
mod workflows;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn tool(name: &str) -> PathBuf {
    let install = Command::new(source("tests/action/install")).stderr(Stdio::inherit()).output().unwrap();
    assert!(install.status.success(), "tests/action/install failed; its error is above");
    let path = String::from_utf8(install.stdout).unwrap();
    std::env::split_paths(path.trim()).map(|folder| folder.join(name)).find(|it| it.exists()).expect(name)
}
