//! What a change leaves with our tags and no file.

use std::fs;

use serde_json::json;

use super::{Repo, SECRET, assert_has, assert_lacks, max_size, pull, web};
use crate::support::configs::{GROUP, file, patched, pool};

const TEAMS: [(&str, &str); 2] = [("INPUT_FILE", "teams/*.yaml"), ("INPUT_SKIP_ROLLOUT", "true")];

#[test]
fn a_deleted_file_gets_a_comment_that_names_its_resources_and_a_moved_one_does_not() {
    let repo = Repo::applied(&max_size(5));
    let workspace = &repo.cluster.workspace;
    let teams = workspace.folder().join("teams");
    fs::create_dir(&teams).unwrap();
    for team in ["data", "shop"] {
        workspace.write(
            &format!("teams/{team}.yaml"),
            patched(file([pool(team, 2, 2)]), json!({ "owner": team })).to_string(),
        );
    }
    let base = workspace.commit();
    repo.run("push", &json!({}), &[TEAMS[0], TEAMS[1], ("INPUT_COMMENT", "false")], 0);

    fs::rename(teams.join("data.yaml"), workspace.folder().join("data.txt")).unwrap();
    let deleted = workspace.commit();
    repo.run("pull_request", &pull(base, deleted, "acme/infra"), &TEAMS, 0).log.prints("::warning");
    let named =
        ["group prod-data, with 2 nodes", "launch template prod-data", "role prod-us-west-2-data", "release --all"];
    assert_has(&repo.github.only_comment(), &named);
    fs::copy(workspace.folder().join("data.txt"), teams.join("data.yaml")).unwrap();
    repo.run("pull_request", &pull(base, workspace.commit(), "acme/infra"), &TEAMS, 0);
    assert_has(&repo.github.only_comment(), &["Nothing is left behind."]);
    fs::remove_file(teams.join("data.yaml")).unwrap();
    let deleted = workspace.commit();
    repo.run("pull_request", &pull(base, deleted, "acme/infra"), &TEAMS, 0);
    assert_has(&repo.github.only_comment(), &named);
    let merge = [TEAMS[0], TEAMS[1], ("GITHUB_SHA", &deleted.to_string()), ("INPUT_COMMENT", "false")];
    assert_has(&repo.run("push", &json!({"before": base.to_string()}), &merge, 0).summary, &named);

    fs::rename(workspace.folder().join("data.txt"), teams.join("moved.yaml")).unwrap();
    repo.run("pull_request", &pull(base, workspace.commit(), "acme/infra"), &TEAMS, 0);
    assert_has(&repo.github.only_comment(), &["Nothing is left behind."]);

    fs::remove_dir_all(&teams).unwrap();
    repo.run("pull_request", &pull(base, workspace.commit(), "acme/infra"), &TEAMS, 1).log.prints("no file matches");
    assert_has(&repo.github.comments().concat(), &["prod-data", "prod-shop"]);
}

#[test]
fn a_file_that_comes_to_describe_another_owner_names_what_it_had() {
    let repo = Repo::applied(&max_size(5));
    let event = repo.propose(&patched(file([pool("api", 0, 1)]), json!({"owner": "other"})));
    repo.run("pull_request", &event, &[], 0);
    assert_has(&repo.github.comments().concat(), &["group prod-web, with 2 nodes"]);
}

#[test]
fn a_scheduled_apply_removes_no_node_to_undo_an_edit_and_a_push_may() {
    let repo = Repo::applied(&max_size(5));
    repo.cluster.edit_group(GROUP, "UpdateAutoScalingGroup", json!({"MaxSize": 9, "DesiredCapacity": 8}));
    let apply = [("INPUT_COMMAND", "apply"), TEAMS[1]];
    assert_has(&repo.run("schedule", &json!({}), &apply, 0).summary, &["an unattended run removes no node"]);
    assert_has(&repo.run("push", &json!({}), &apply, 3).summary, &["have to be drained first"]);

    repo.commit(&max_size(12));
    repo.run("push", &json!({}), &[("INPUT_ONLY_GROW", "true")], 0);
    assert_eq!(repo.cluster.group(GROUP)["MaxSize"], 12);
}

#[test]
fn an_annotation_and_the_plan_file_hold_no_boot_text() {
    let repo = Repo::applied(&max_size(5));
    for (commands, code) in [(json!([format!("login {SECRET}")]), 0), (json!(format!("login {SECRET}")), 1)] {
        let step =
            repo.run("pull_request", &repo.propose(&web(json!({ "preBootstrapCommands": commands }))), &[], code);
        let plan = step.outputs.get("plan-file").map(|path| fs::read_to_string(path).unwrap()).unwrap_or_default();
        assert_lacks(&[step.log.to_string(), step.summary, plan, repo.github.only_comment()].concat(), SECRET);
    }
}
