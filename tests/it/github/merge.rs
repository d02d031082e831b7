//! The apply that follows a merge.

use serde_json::json;

use super::mock::RUNNER_TOKEN;
use super::{Repo, SECRET, assert_has, assert_lacks, max_size, web};
use crate::support::configs::{GROUP, file, pool};

const NO_ROLLOUT: (&str, &str) = ("INPUT_SKIP_ROLLOUT", "true");

#[test]
fn a_merge_is_applied_and_reported_and_a_rerun_of_an_older_one_is_refused() {
    let repo = Repo::applied(&max_size(5));
    repo.commit(&max_size(6));
    repo.run("push", &json!({}), &[NO_ROLLOUT, ("GITHUB_REF", "refs/heads/topic")], 0);
    repo.run("push", &json!({}), &[NO_ROLLOUT, ("INPUT_COMMAND", "apply"), ("INPUT_BRANCH", "release")], 1);
    repo.cluster.assert_no_writes();

    let step = repo.run("push", &json!({}), &[NO_ROLLOUT], 0);
    assert_eq!(repo.cluster.group(GROUP)["MaxSize"], 6);
    assert_eq!(step.outputs["outcome"], "applied");
    assert_has(&step.log.stdout, &["::group::3 groups\n", "::endgroup::\nApplied: 1 of 1"]);
    assert_has(&step.summary, &["Applied: 1 of 1"]);

    repo.cluster.aws.take_calls();
    repo.cluster.workspace.check_out(repo.base);
    repo.run("push", &json!({}), &[NO_ROLLOUT], 1).log.prints("is older than");
    repo.cluster.assert_no_writes();
    assert_has(&repo.github.only_comment(), &["Applied: 1 of 1", "`5` → `6`"]);
}

#[test]
fn a_rerun_applies_only_while_its_commit_is_the_newest() {
    let repo = Repo::applied(&max_size(5));
    let merge = repo.commit(&max_size(6)).to_string();
    let rerun = [NO_ROLLOUT, ("GITHUB_SHA", &merge), ("GITHUB_RUN_ATTEMPT", "2")];
    repo.run("push", &json!({}), &rerun, 1).log.prints("is unknown");
    repo.github.hub().tip = Some("a-revert".to_owned());
    repo.run("push", &json!({}), &rerun, 1).log.prints("has moved on to a-revert");
    repo.cluster.assert_no_writes();

    repo.github.hub().tip = Some(merge.clone());
    repo.run("push", &json!({}), &rerun, 0);
    assert_eq!(repo.cluster.group(GROUP)["MaxSize"], 6);
}

#[test]
fn a_scheduled_apply_finishes_the_work_and_its_comment() {
    let repo = Repo::applied(&file([pool("web", 0, 5)]));
    repo.commit(&web(json!({"autoScalingGroup": {"minSize": 0}, "preBootstrapCommands": [format!("login {SECRET}")]})));
    repo.cluster.aws.fail("CreateLaunchTemplateVersion", 1, "InvalidParameterValue", "ask @acme/everyone");
    let step = repo.run("push", &json!({}), &[NO_ROLLOUT], 1);
    assert_has(&repo.github.only_comment(), &["**Failed", "ask @&#8288;acme"]);
    for text in [&repo.github.only_comment(), &step.summary, &step.log.to_string()] {
        assert_lacks(text, SECRET);
    }

    for outcome in ["applied", "unchanged"] {
        let step = repo.run("schedule", &json!({}), &[NO_ROLLOUT, ("INPUT_COMMAND", "apply")], 0);
        assert_eq!(step.outputs["outcome"], outcome);
        assert_has(&repo.github.only_comment(), &["**Applied"]);
    }
}

#[test]
fn a_failed_comment_leaves_the_result_as_it_is() {
    let repo = Repo::applied(&file([pool("web", 0, 5), pool("old", 0, 1)]));
    repo.github.hub().read_only = true;
    repo.commit(&file([pool("web", 0, 5)]));
    for (allowed, code, outcome) in [("false", 3, "stopped"), ("true", 0, "applied")] {
        let step = repo.run("push", &json!({}), &[NO_ROLLOUT, ("INPUT_ALLOW_DELETE", allowed)], code);
        assert_eq!(step.outputs["outcome"], outcome);
        assert_has(&step.summary.to_lowercase(), &[outcome]);
        step.log.prints("pull-requests: write");
    }
}

#[test]
fn a_role_is_assumed_with_a_new_token_each_time_the_session_ends() {
    let repo = Repo::applied(&max_size(5));
    repo.commit(&max_size(6));
    let role = ("INPUT_ROLE_ARN", "arn:aws:iam::123456789012:role/apply");
    repo.run("push", &json!({}), &[NO_ROLLOUT, role], 1).log.prints("id-token: write");
    assert!(repo.cluster.aws.take_calls().is_empty());

    let url = format!("{}/oidc?api-version=2.0", repo.github.url);
    let runner = [("ACTIONS_ID_TOKEN_REQUEST_URL", &*url), ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", RUNNER_TOKEN)];
    repo.cluster.aws.fail("UpdateAutoScalingGroup", 1, "ExpiredToken", "The security token is expired");
    let step = repo.run("push", &json!({}), &[NO_ROLLOUT, role, runner[0], runner[1]], 0);
    assert_eq!(repo.cluster.group(GROUP)["MaxSize"], 6);
    let calls = repo.cluster.aws.take_calls();
    let exchanges = calls.iter().filter(|call| call.action == "AssumeRoleWithWebIdentity");
    assert_eq!(
        Vec::from_iter(exchanges.map(|call| &call.params["WebIdentityToken"])),
        ["oidc-token-1", "oidc-token-2"]
    );
    assert!(calls.iter().all(|call| call.access_key != "testing"));
    assert_lacks(&step.log.to_string(), "oidc-token");
}

#[test]
fn a_merged_file_with_errors_is_reported_on_its_pull_request() {
    let repo = Repo::applied(&max_size(5));
    let commit = repo.commit(&web(json!({"instanceTipe": "m7i.large"}))).to_string();
    repo.run("push", &json!({}), &[NO_ROLLOUT, ("GITHUB_SHA", &commit)], 1);
    assert_has(&repo.github.only_comment(), &["Nothing was applied.", "cluster.yaml:", "instanceTipe"]);
    repo.cluster.assert_no_writes();
}
