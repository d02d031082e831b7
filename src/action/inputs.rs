//! The Action's inputs, which arrive as `INPUT_*` variables.

use std::path::{Path, PathBuf};

use super::choice::Task;
use crate::github::variable;
use crate::plan::Options;
use crate::session::error::{Error, Result};
use crate::session::stop::{self, Deadline};

pub struct Inputs {
    pub command: Option<Task>,
    pub files: Vec<PathBuf>,
    /// What `files` were found by.
    patterns: Vec<String>,
    pub options: Options,
    pub deadline: Deadline,
    pub branch: Option<String>,
    pub role_arn: Option<String>,
    pub fail_on_drift: bool,
    pub comment: bool,
    pub token: Option<String>,
}

impl Inputs {
    pub fn from_env() -> Result<Self> {
        let timeout =
            input("timeout").map(|text| stop::parse_duration(&text).map_err(|hint| bad("timeout", &text, hint)));
        let patterns =
            Some(list("file")).filter(|it| !it.is_empty()).unwrap_or_else(|| vec!["cluster.yaml".to_owned()]);
        Ok(Self {
            command: one_of("command", &[("plan", Task::Plan), ("apply", Task::Apply), ("drift", Task::Drift)])?,
            files: files(&patterns)?,
            patterns,
            options: Options {
                only: list("pool").into_iter().map(Into::into).collect(),
                approve_all: list("approve").iter().any(|name| name == "all"),
                approve: list("approve").into_iter().filter(|name| name != "all").map(Into::into).collect(),
                allow_delete: switch("allow-delete")?.unwrap_or(false),
                skip_rollout: switch("skip-rollout")?.unwrap_or(false),
                allow_older: switch("allow-older")?.unwrap_or(false),
                only_grow: switch("only-grow")?.unwrap_or(false),
                show_user_data: switch("show-user-data")?.unwrap_or(false),
                ..Options::default()
            },
            deadline: Deadline::after(timeout.transpose()?),
            branch: input("branch").map(|branch| branch.trim_start_matches("refs/heads/").to_owned()),
            role_arn: input("role-arn"),
            fail_on_drift: one_of("on-drift", &[("issue", false), ("fail", true)])?.unwrap_or(false),
            comment: switch("comment")?.unwrap_or(true),
            token: input("github-token").or_else(|| variable("GITHUB_TOKEN")),
        })
    }

    /// Refuses a pattern that finds no file.
    pub fn unmatched(&self) -> Result<()> {
        let Some(pattern) = self.patterns.iter().find(|it| matches(it).is_ok_and(|it| it.is_empty())) else {
            return Ok(());
        };
        let hint = "check the input `file`, and that actions/checkout runs before this step";
        Err(Error::with_hint(format!("no file matches {pattern}"), hint))
    }

    /// The name of the file at `inside` for a job that runs in `folder`, both from the top of the repository, if the
    /// input `file` covers it.
    pub fn name_for(&self, folder: &Path, inside: &Path) -> Option<PathBuf> {
        let shared = folder.ancestors().find(|above| inside.starts_with(above))?;
        let up = folder.strip_prefix(shared).ok()?.components().map(|_| Path::new(".."));
        let path: PathBuf = up.chain(inside.strip_prefix(shared)).collect();
        let options = glob::MatchOptions { require_literal_separator: true, ..Default::default() };
        let covers = |pattern: &str| {
            Path::new(pattern) == path
                || glob::Pattern::new(pattern).is_ok_and(|it| it.matches_path_with(&path, options))
        };
        (self.patterns.iter().any(|pattern| covers(pattern.trim_start_matches("./"))) && !is_lock(&path))
            .then_some(path)
    }
}

/// A lock file sits beside its config and has the same extension.
fn is_lock(path: &Path) -> bool {
    path.with_extension("").extension().is_some_and(|it| it == "lock")
}

fn input(name: &str) -> Option<String> {
    variable(&format!("INPUT_{}", name.to_uppercase().replace('-', "_")))
}

fn list(name: &str) -> Vec<String> {
    let text = input(name).unwrap_or_default();
    text.split(['\n', ',']).map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

fn switch(name: &str) -> Result<Option<bool>> {
    one_of(name, &[("true", true), ("false", false)])
}

fn one_of<T: Copy>(name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
    let Some(text) = input(name) else { return Ok(None) };
    let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&text));
    let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
    chosen.map(|(_, value)| Some(*value)).ok_or_else(|| bad(name, &text, format!("write one of: {}", words.join(", "))))
}

fn bad(name: &str, text: &str, hint: String) -> Error {
    Error::with_hint(format!("the input `{name}` cannot be `{text}`"), hint)
}

/// In the order given, which is the order of an apply, and each once.
fn files(patterns: &[String]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for pattern in patterns {
        for file in matches(pattern)? {
            if !files.contains(&file) {
                files.push(file);
            }
        }
    }
    Ok(files)
}

fn matches(pattern: &str) -> Result<Vec<PathBuf>> {
    let plain = PathBuf::from(pattern.trim_start_matches("./"));
    if !pattern.contains(['*', '?', '[']) || plain.exists() {
        return Ok(vec![plain]);
    }
    let paths = glob::glob(pattern).map_err(|cause| bad("file", pattern, cause.msg.to_owned()))?;
    let mut paths: Vec<PathBuf> =
        paths.collect::<std::result::Result<_, _>>().map_err(|it| Error::new(it.to_string()))?;
    paths.retain(|path| path.is_file() && !is_lock(path));
    Ok(paths)
}
