//! Finding a command's program, and what would keep it from starting.

use std::env::split_paths;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::{Environment, Obstacle, Setting};
use crate::model::check::{Check, one_line};
use crate::model::ids::PoolName;

/// What the C library searches when there is no PATH.
const USUAL_PATH: &str = "/bin:/usr/bin";
/// As much of a script as the kernel reads for its `#!` line.
const HEAD: u64 = 256;

pub struct Program {
    pub path: PathBuf,
    /// Where it runs.
    pub folder: PathBuf,
}

pub fn find(setting: &Setting, check: &Check, words: &[String], pool: &PoolName) -> Result<Program, Obstacle> {
    let folder = (setting.folders)(check, pool)
        .map_err(|what| Obstacle { what, hint: "check that the folder can be read, and TMPDIR written" })?;
    let name = words.first().map_or("", String::as_str);
    let refuse = |fault: &str, hint| Err(Obstacle { what: one_line(&format!("{name} {fault}"), 400), hint });
    let Some(path) = locate(name, &folder, &setting.environment) else {
        return match name.contains('/') {
            true => refuse(
                &format!("is not a file in {}", folder.display()),
                "a path starts at the folder of the file in which the check is written",
            ),
            false => refuse("is not on PATH", "install it, or start with `./` for a script beside the file"),
        };
    };
    if !is_executable(&path) {
        return refuse("is not executable", "run `chmod +x` on it, and commit that");
    }
    let mut head = Vec::new();
    // A program may be executable without being readable.
    if File::open(&path).and_then(|file| file.take(HEAD).read_to_end(&mut head)).is_ok() && !head.contains(&0) {
        let head = String::from_utf8_lossy(&head);
        let Some(line) = head.strip_prefix("#!").and_then(|rest| rest.split('\n').next()) else {
            return refuse("does not start with `#!`", "name its interpreter on the first line, as in `#!/bin/sh`");
        };
        if line.ends_with('\r') {
            return refuse("has Windows line endings", "save it with LF endings");
        }
        let is_there = |name: &&str| locate(name, &folder, &setting.environment).is_some_and(|it| is_executable(&it));
        if let Some(missing) = interpreters(line).find(|name| !is_there(name)) {
            return refuse(&format!("needs {missing}, which is not installed"), "install it where poolwright runs");
        }
    }
    Ok(Program { path, folder })
}

/// What a `#!` line names, and what `env` goes on to.
fn interpreters(line: &str) -> impl Iterator<Item = &str> {
    let mut words = line.split_whitespace();
    let first = words.next();
    let through_env = words.next().filter(|word| !word.starts_with('-') && !word.contains('='));
    first.into_iter().chain(through_env.filter(|_| first.is_some_and(|it| it.ends_with("/env"))))
}

fn locate(name: &str, folder: &Path, environment: &Environment) -> Option<PathBuf> {
    if name.contains('/') {
        return Some(folder.join(name)).filter(|path| path.is_file());
    }
    let search = environment.get(OsStr::new("PATH")).map_or(OsStr::new(USUAL_PATH), |path| path);
    split_paths(search).map(|entry| folder.join(entry).join(name)).find(|path| path.is_file() && is_executable(path))
}

fn is_executable(path: &Path) -> bool {
    access(path, Access::EXEC_OK).is_ok()
}
