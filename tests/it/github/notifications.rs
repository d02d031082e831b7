//! Notifications from the Action.

use serde_json::json;

use super::{Repo, max_size};
use crate::support::configs::{GROUP, patched};
use crate::support::webhook::{SECRET, Webhook};

#[test]
fn a_merge_is_told_and_the_issue_remembers_drift_and_a_pull_request_sends_nothing() {
    let config = |size| patched(max_size(size), json!({"notifications": [{"urlFromEnv": "HOOK"}]}));
    let (repo, hook) = (Repo::applied(&max_size(5)), Webhook::start());
    let hears = |event: &str, payload, more: &[(&str, &str)]| {
        let state = tempfile::tempdir().unwrap();
        let env = [("HOOK", hook.url.as_str()), ("POOLWRIGHT_STATE_DIR", state.path().to_str().unwrap())];
        let fails = event == "workflow_dispatch" || more.contains(&("INPUT_ON_DRIFT", "fail"));
        let log = repo.run(event, payload, &[&env, more].concat(), if fails { 2 } else { 0 }).log;
        let mask = format!("::add-mask::{}", hook.url);
        assert!(log.stdout.lines().all(|line| line == mask || !line.contains(SECRET)), "{log}");
        assert!(event == "pull_request" || log.stdout.contains(&mask), "{log}");
        hook.take()
    };
    let (proposal, none) = (repo.propose(&config(6)), json!({}));
    assert_eq!(hears("pull_request", &proposal, &[]).len(), 0);
    assert_eq!(
        hears("workflow_dispatch", &none, &[("INPUT_COMMAND", "drift"), ("GITHUB_REF", "refs/heads/topic")]).len(),
        0
    );
    let [started, finished] = hears("push", &none, &[("INPUT_SKIP_ROLLOUT", "true")]).try_into().unwrap();
    assert_eq!([&started["event"], &finished["event"]], ["Started", "Finished"]);
    assert_eq!(finished["runUrl"], "https://github.example/acme/infra/actions/runs/42");

    let drift = |size: u32| {
        repo.cluster.edit_group(GROUP, "UpdateAutoScalingGroup", json!({"MaxSize": size}));
        hears("schedule", &none, &[]).len()
    };
    hook.refuse(&[400]);
    assert_eq!([8, 8, 8, 6, 8].map(drift), [0, 1, 0, 0, 1]);

    let cached = tempfile::tempdir().unwrap();
    let failing = [("INPUT_ON_DRIFT", "fail"), ("POOLWRIGHT_STATE_DIR", cached.path().to_str().unwrap())];
    assert_eq!([(); 2].map(|()| hears("schedule", &none, &failing).len()), [1, 0]);
}
