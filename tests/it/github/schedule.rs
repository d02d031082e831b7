//! The drift issue.

use serde_json::json;

use super::mock::add;
use super::{Repo, assert_has, max_size, web};
use crate::support::configs::GROUP;

fn resize(repo: &Repo, size: u32) {
    repo.cluster.edit_group(GROUP, "UpdateAutoScalingGroup", json!({ "MaxSize": size }));
}

#[test]
fn one_issue_is_opened_updated_and_closed() {
    let repo = Repo::applied(&max_size(5));
    let issue = |index: usize| repo.github.hub().issues[index].clone();
    resize(&repo, 8);
    assert_eq!(repo.run("schedule", &json!({}), &[], 0).outputs["outcome"], "drifted");
    assert_eq!(issue(0)["title"], "Drift in cluster prod (us-west-2)");
    let copy = json!({"body": issue(0)["body"]});
    let copy = add(&mut repo.github.hub().issues, "somebody", copy);

    resize(&repo, 9);
    repo.run("schedule", &json!({}), &[], 0);
    assert_has(issue(0)["body"].as_str().unwrap(), &["maxSize `9` → `5`", "edited by hand"]);

    resize(&repo, 5);
    repo.cluster.aws.deny("DescribeAutoScalingGroups");
    repo.run("schedule", &json!({}), &[], 1);
    repo.cluster.aws.heal();
    repo.run("workflow_dispatch", &json!({}), &[("INPUT_COMMAND", "drift"), ("GITHUB_REF", "refs/heads/topic")], 0);
    assert_eq!(issue(0)["state"], "open");

    assert_eq!(repo.run("schedule", &json!({}), &[], 0).outputs["changes"], "false");
    assert_eq!(issue(0)["state"], "closed");
    assert_has(repo.github.hub().issue_comments[0]["body"].as_str().unwrap(), &["No drift."]);
    assert_eq!(repo.github.hub().issues[1..], [copy]);
    repo.cluster.assert_no_writes();
}

#[test]
fn drift_fails_the_job_when_asked_or_when_no_issue_can_tell_of_it() {
    let repo = Repo::applied(&max_size(5));
    resize(&repo, 8);
    repo.run("schedule", &json!({}), &[("INPUT_ON_DRIFT", "fail")], 2);
    repo.github.hub().read_only = true;
    repo.run("schedule", &json!({}), &[], 2).log.prints("issues: write");
    assert!(repo.github.hub().issues.is_empty());
}

#[test]
fn a_deferred_rollout_is_not_drift() {
    let repo = Repo::applied(&max_size(5));
    repo.commit(&web(json!({"instanceType": "m7i.large"})));
    let skip = [("INPUT_SKIP_ROLLOUT", "true")];
    assert_eq!(repo.run("push", &json!({}), &skip, 0).outputs["outcome"], "deferred");
    assert_has(&repo.run("schedule", &json!({}), &skip, 0).summary, &["No drift: what is left was deferred"]);
    assert!(repo.github.hub().issues.is_empty());
}
