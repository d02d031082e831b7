//! `poolwright github`, with a runner's environment, against moto and a mock of GitHub.

mod extends;
mod faults;
mod left_behind;
mod merge;
mod mock;
mod notifications;
mod overtaken;
mod pull_request;
mod reading;
mod schedule;
mod unasked_checks;

use std::collections::BTreeMap;
use std::fs;

use git2::Oid;
use serde_json::{Value, json};

use self::mock::{Mock, PULL, TOKEN};
use crate::support::cluster::Cluster;
use crate::support::configs::{file, patched, pool};
use crate::support::workspace::{Outcome, Running};

const SECRET: &str = "hunter2-in-user-data";

/// A repository whose first commit has been applied.
struct Repo {
    cluster: Cluster,
    github: Mock,
    base: Oid,
}

/// What a step leaves behind.
struct Step {
    log: Outcome,
    summary: String,
    outputs: BTreeMap<String, String>,
}

/// The pool `web`, with two nodes.
fn web(patch: Value) -> Value {
    file([patched(pool("web", 2, 5), patch)])
}

fn max_size(size: u32) -> Value {
    web(json!({"autoScalingGroup": {"maxSize": size}}))
}

fn pull(base: impl ToString, head: impl ToString, from: &str) -> Value {
    json!({"pull_request": {
        "number": PULL,
        "base": {"sha": base.to_string(), "ref": "main", "repo": {"full_name": "acme/infra"}},
        "head": {"sha": head.to_string(), "repo": {"full_name": from}},
    }})
}

impl Repo {
    fn applied(config: &Value) -> Self {
        let cluster = Cluster::new(config);
        let base = cluster.workspace.commit();
        cluster.apply(&[]).exits(0);
        cluster.aws.take_calls();
        Self { cluster, github: Mock::start(), base }
    }

    fn commit(&self, config: &Value) -> Oid {
        self.cluster.configure(config);
        self.cluster.workspace.commit()
    }

    /// The event of a pull request that proposes `config`.
    fn propose(&self, config: &Value) -> Value {
        pull(self.base, self.commit(config), "acme/infra")
    }

    /// An empty value in `env` removes the variable.
    #[track_caller]
    fn run(&self, event: &str, payload: &Value, env: &[(&str, &str)], code: i32) -> Step {
        let temp = tempfile::tempdir().unwrap();
        let path = |name| temp.path().join(name);
        let payload = patched(payload.clone(), json!({"repository": {"default_branch": "main"}}));
        fs::write(path("event"), payload.to_string()).unwrap();
        let mut command = self.cluster.command(&["github"]);
        command.envs([
            ("GITHUB_EVENT_PATH", path("event")),
            ("GITHUB_STEP_SUMMARY", path("summary")),
            ("GITHUB_OUTPUT", path("output")),
            ("RUNNER_TEMP", self.cluster.workspace.folder().join("..")),
        ]);
        command.envs([
            ("GITHUB_EVENT_NAME", event),
            ("GITHUB_REF", if event == "pull_request" { "refs/pull/7/merge" } else { "refs/heads/main" }),
            ("GITHUB_API_URL", &format!("{}/api/v3", self.github.url)),
            ("GITHUB_SERVER_URL", "https://github.example"),
            ("GITHUB_REPOSITORY", "acme/infra"),
            ("GITHUB_RUN_ID", "42"),
            ("INPUT_GITHUB_TOKEN", TOKEN),
            ("INPUT_FILE", ""),
        ]);
        for (name, value) in env {
            if value.is_empty() {
                command.env_remove(name)
            } else {
                command.env(name, value)
            };
        }
        let log = Running::start(&mut command).finish().exits(code);
        let read = |name| fs::read_to_string(path(name)).unwrap_or_default();
        let pair = |line: &str| line.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).unwrap();
        Step { log, summary: read("summary"), outputs: read("output").lines().map(pair).collect() }
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

#[track_caller]
fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}
