//! The Action's inputs, which arrive as `INPUT_*` variables.

use std::path::PathBuf;

use super::choice::Task;
use crate::cli::error::{Error, Result};
use crate::cli::stop::{self, Deadline};
use crate::github::variable;
use crate::plan::Options;

pub struct Inputs {
    pub command: Option<Task>,
    pub files: Vec<PathBuf>,
    pub options: Options,
    pub deadline: Deadline,
    pub branch: Option<String>,
    pub role_arn: Option<String>,
    pub fail_on_drift: bool,
    pub show_user_data: bool,
    pub comment: bool,
    pub token: Option<String>,
}

impl Inputs {
    pub fn from_env() -> Result<Self> {
        let timeout =
            input("timeout").map(|text| stop::parse_duration(&text).map_err(|hint| bad("timeout", &text, hint)));
        Ok(Self {
            command: one_of("command", &[("plan", Task::Plan), ("apply", Task::Apply), ("drift", Task::Drift)])?,
            files: files(list("file"))?,
            options: Options {
                only: list("pool").into_iter().map(Into::into).collect(),
                allow_delete: switch("allow-delete")?.unwrap_or(false),
                skip_rollout: switch("skip-rollout")?.unwrap_or(false),
                ..Options::default()
            },
            deadline: Deadline::after(timeout.transpose()?),
            branch: input("branch").map(|branch| branch.trim_start_matches("refs/heads/").to_owned()),
            role_arn: input("role-arn"),
            fail_on_drift: one_of("on-drift", &[("issue", false), ("fail", true)])?.unwrap_or(false),
            show_user_data: switch("show-user-data")?.unwrap_or(false),
            comment: switch("comment")?.unwrap_or(true),
            token: input("github-token").or_else(|| variable("GITHUB_TOKEN")),
        })
    }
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
fn files(patterns: Vec<String>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for pattern in patterns {
        for file in matches(&pattern)? {
            if !files.contains(&file) {
                files.push(file);
            }
        }
    }
    Ok(if files.is_empty() { vec!["cluster.yaml".into()] } else { files })
}

fn matches(pattern: &str) -> Result<Vec<PathBuf>> {
    let plain = PathBuf::from(pattern.trim_start_matches("./"));
    if !pattern.contains(['*', '?', '[']) || plain.exists() {
        return Ok(vec![plain]);
    }
    let paths = glob::glob(pattern).map_err(|cause| bad("file", pattern, cause.msg.to_owned()))?;
    let mut paths: Vec<PathBuf> =
        paths.collect::<std::result::Result<_, _>>().map_err(|it| Error::new(it.to_string()))?;
    // A lock file sits beside its config and has the same extension.
    paths.retain(|path| path.is_file() && path.with_extension("").extension().is_none_or(|it| it != "lock"));
    if paths.is_empty() {
        let hint = "check the input `file`, and that actions/checkout runs before this step";
        return Err(Error::with_hint(format!("no file matches {pattern}"), hint));
    }
    Ok(paths)
}
