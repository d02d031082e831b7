//! Anybody can write a check in a pull request, so its plan asks none.

use serde_json::json;

use super::{Repo, assert_has};
use crate::support::configs::{file, patched, pool};
use crate::support::prometheus::Server;

#[test]
fn a_pull_request_asks_no_check_and_needs_no_secret() {
    let (repo, server) = (Repo::applied(&file([pool("web", 1, 1)])), Server::start());
    let when = ["NodeReady", "BeforeDrain", "AfterDrain"];
    let checks = json!([
        {"name": "in-sync", "when": when, "command": ["/bin/sh", "-c", "echo >ran"]},
        {"name": "smoke", "when": when, "http": {"url": server.url()}},
        {"name": "errors", "when": when, "prometheus": {"url": server.url(), "query": "up", "above": 0}},
        {"name": "secret", "when": when, "http": {"urlFromEnv": "UNSET"}},
        {"name": "checkout", "when": when, "cloudWatchAlarm": "checkout"},
    ]);
    let changed = patched(pool("web", 1, 1), json!({"instanceType": "m7i.large", "rollout": {"checks": checks}}));
    repo.run("pull_request", &repo.propose(&file([changed])), &[], 0);

    assert_has(&repo.github.only_comment(), &["in-sync", "smoke"]);
    assert!(!repo.cluster.workspace.folder().join("ran").exists() && server.take_requests().is_empty());
    assert!(repo.cluster.aws.take_calls().iter().all(|call| call.action != "DescribeAlarms"));
}
