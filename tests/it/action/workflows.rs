//! `init --github`, and actionlint's view of every workflow.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{source, tool};
use crate::environments;
use crate::support::configs::{file, patched, pool};
use crate::support::workspace::{Outcome, Running, Workspace};

pub const WORKFLOWS: [&str; 4] = [
    ".github/workflows/poolwright-plan.yml",
    ".github/workflows/poolwright-apply.yml",
    ".github/workflows/poolwright-schedule.yml",
    ".github/workflows/poolwright-drift.yml",
];
pub const ACTION: &str = concat!("poolwright/poolwright@v", env!("CARGO_PKG_VERSION"));

fn lint(actionlint: &Path, folder: &Path) -> Outcome {
    let files = fs::read_dir(folder.join(".github/workflows")).unwrap().map(|entry| entry.unwrap().path());
    Running::start(Command::new(actionlint).args(files).current_dir(folder)).finish()
}

#[test]
#[cfg_attr(feature = "without-action", ignore = "needs tests/action")]
fn actionlint_passes_our_own_workflows_and_the_generated_ones() {
    let actionlint = tool("actionlint");
    lint(&actionlint, &source("")).exits(0);

    let single = Workspace::new();
    single.commit();
    single.run(&["init", "--github"]).exits(0);
    for workspace in [single, environments::copy()] {
        lint(&actionlint, &workspace.folder()).exits(0);

        // Only of a local action does it know the inputs.
        fs::copy(source("action.yml"), workspace.folder().join("action.yml")).unwrap();
        for name in WORKFLOWS {
            workspace.write(name, workspace.read(name).replace(ACTION, "./"));
        }
        lint(&actionlint, &workspace.folder()).exits(0);
        workspace.write(WORKFLOWS[0], workspace.read(WORKFLOWS[0]).replace("role-arn:", "role:"));
        lint(&actionlint, &workspace.folder()).exits(1).prints("\"role\" is not defined");
    }
}

#[test]
fn every_input_reaches_the_binary_through_the_environment_alone() {
    let action: serde_json::Value = serde_saphyr::from_str(&fs::read_to_string(source("action.yml")).unwrap()).unwrap();
    let step = &action["runs"]["steps"][0];
    assert!(!step["run"].as_str().unwrap().contains("${{"));
    for name in action["inputs"].as_object().unwrap().keys().filter(|name| *name != "working-directory") {
        let variable = format!("INPUT_{}", name.to_uppercase().replace('-', "_"));
        assert_eq!(step["env"][variable], format!("${{{{ inputs.{name} }}}}"));
    }
}

#[test]
fn a_schedule_shares_its_workflow_with_no_other_trigger_and_takes_turns_with_a_merge() {
    let workspace = Workspace::new();
    workspace.commit();
    workspace.run(&["init", "--github"]).exits(0);
    let manual = fs::read_to_string(source("docs/github-action.md")).unwrap();
    let workflows = WORKFLOWS.map(|name| {
        let text = workspace.read(name);
        assert!(manual.contains(&text.replace(ACTION, "OWNER/poolwright@VERSION")), "the manual lacks {name}");
        serde_saphyr::from_str::<serde_json::Value>(&text).unwrap()
    });
    let triggers = workflows.each_ref().map(|it| Vec::from_iter(it["on"].as_object().unwrap().keys()));
    assert_eq!(json!(triggers), json!([["pull_request"], ["push", "workflow_dispatch"], ["schedule"], ["schedule"]]));
    let turns = json!({"group": "poolwright-apply", "cancel-in-progress": false});
    assert!(workflows[1..3].iter().all(|it| it["jobs"]["apply"]["concurrency"] == turns));
}

#[test]
fn the_examples_name_this_versions_release_and_image() {
    let version = env!("CARGO_PKG_VERSION");
    for (file, text) in [
        ("examples/in-cluster/deployment.yaml", format!("image: ghcr.io/poolwright/poolwright:{version}\n")),
        ("examples/environments/.github/workflows/poolwright-promote.yml", format!("gh release download v{version} ")),
        ("examples/workflows/pin-images.yml", format!("gh release download v{version} ")),
    ] {
        assert!(fs::read_to_string(source(file)).unwrap().contains(&text), "{file} lacks {text}");
    }
}

#[test]
fn workflows_go_to_the_top_of_the_checkout_and_an_existing_config_is_kept() {
    let workspace = Workspace::new();
    fs::create_dir(workspace.folder().join("prod")).unwrap();
    workspace.write("prod/cluster.yaml", "mine");
    workspace.commit();
    let init = |flags: &[&str]| {
        let mut command = workspace.command(&[&["init", "--github"], flags].concat());
        Running::start(command.current_dir(workspace.folder().join("prod"))).finish()
    };

    init(&["--branch", "trunk"]).exits(0).prints("POOLWRIGHT_APPLY_ROLE");
    assert!(WORKFLOWS.iter().all(|name| workspace.read(name).contains("file: \"prod/cluster.yaml\"")));
    assert!(workspace.read(WORKFLOWS[1]).contains("branches: [\"trunk\"]"));

    fs::remove_file(workspace.folder().join(WORKFLOWS[0])).unwrap();
    init(&[]).exits(1).says("poolwright-apply.yml already exists");
    init(&["--force", "--region", "eu-west-1"]).exits(1).says("keeps it");
    init(&["--force", "--branch", "${{ secrets.X }}"]).exits(1).says("branch name");
    init(&["--force", "-f", "a,b*.yaml"]).exits(1).says("pattern");
    assert!(!workspace.folder().join(WORKFLOWS[0]).exists());

    init(&["--force"]).exits(0);
    assert_eq!(workspace.read("prod/cluster.yaml"), "mine");
}

#[test]
fn each_file_has_its_own_roles_and_its_secrets_reach_only_the_steps_that_read_them() {
    let workspace = Workspace::new();
    let http =
        json!({"urlFromEnv": "SMOKE_URL", "bearerTokenFromEnv": "SMOKE_TOKEN", "headersFromEnv": {"X-Key": "KEY"}});
    let script = json!({"name": "script", "when": ["Soak"], "command": ["true"], "secretsFromEnv": ["KAFKA"]});
    let checked = json!({"rollout": {"checks": [{"name": "smoke", "when": ["NodeReady"], "http": http}, script]}});
    let hooks = json!([{"urlFromEnv": "DRIFT", "events": ["Drift"]}, {"urlFromEnv": "ALL"}]);
    workspace.write("true.yaml", file([patched(pool("web", 0, 1), checked)]).to_string());
    workspace.write("My prod.yaml", patched(file([]), json!({"clusterName": "b", "notifications": hooks})).to_string());
    workspace.commit();
    let init = |second: &str| workspace.run(&["init", "--github", "-f", "true.yaml", "-f", second]);
    init("missing.yaml").exits(1).says("missing.yaml does not exist");
    init("./true.yaml").exits(1).says("describe the same cluster");
    workspace.run(&["init", "-f", "a.yaml", "-f", "b.yaml"]).exits(1).says("one config file");
    assert!(!workspace.folder().join(".github").exists());
    init("My prod.yaml").exits(0).prints("KAFKA, KEY, SMOKE_TOKEN, SMOKE_URL");

    let mut jobs = Vec::new();
    for name in WORKFLOWS {
        let (text, mut secrets) = (workspace.read(name), 0);
        let workflow: Value = serde_saphyr::from_str(&text).unwrap();
        assert!(!workflow["on"].to_string().contains("paths"), "a change to any file has to start {name}");
        for (id, job) in workflow["jobs"].as_object().unwrap() {
            let step = &job["steps"][1];
            let names = Vec::from_iter(step["env"].as_object().into_iter().flatten().map(|(name, _)| name));
            secrets += names.len();
            let role = step["with"]["role-arn"].as_str().unwrap().replace(['$', '{', '}', ' '], "");
            jobs.push(json!([id, step["with"]["file"], job["environment"], role, names]));
        }
        assert_eq!(text.matches("secrets.").count(), secrets);
    }
    let of_checks = ["KAFKA", "KEY", "SMOKE_TOKEN", "SMOKE_URL"];
    let expected = [
        json!(["plan-true", "true.yaml", null, "vars.POOLWRIGHT_TRUE_PLAN_ROLE", []]),
        json!(["plan-my-prod", "My prod.yaml", null, "vars.POOLWRIGHT_MY_PROD_PLAN_ROLE", []]),
        json!(["grow-true", "true.yaml", "true", "vars.POOLWRIGHT_TRUE_APPLY_ROLE", []]),
        json!(["grow-my-prod", "My prod.yaml", "my-prod", "vars.POOLWRIGHT_MY_PROD_APPLY_ROLE", []]),
        json!(["apply-true", "true.yaml", "true", "vars.POOLWRIGHT_TRUE_APPLY_ROLE", of_checks]),
        json!(["apply-my-prod", "My prod.yaml", "my-prod", "vars.POOLWRIGHT_MY_PROD_APPLY_ROLE", ["ALL"]]),
        json!(["drift-true", "true.yaml", null, "vars.POOLWRIGHT_TRUE_PLAN_ROLE", []]),
        json!(["drift-my-prod", "My prod.yaml", null, "vars.POOLWRIGHT_MY_PROD_PLAN_ROLE", ["ALL", "DRIFT"]]),
    ];
    assert!(jobs.iter().all(|job| expected.contains(job)) && jobs.len() == expected.len() + 2, "{:#}", json!(jobs));
}

/// Takes the Action's place. Staging ends as `STAGING` says, and each job says what it was given.
const STAND_IN: &str = r#"
name: stand-in
description: Ends as it is told to
inputs: {file: {}, approve: {}, only-grow: {}}
outputs:
  outcome: {description: As told, value: "${{ steps.run.outputs.outcome }}"}
runs:
  using: composite
  steps:
    - id: run
      shell: bash
      run: |
        [ -z "${{ inputs.only-grow }}" ] || exit 0
        echo "ran ${{ inputs.file }} with '${{ inputs.approve }}'"
        echo "outcome=$STAGING" >>"$GITHUB_OUTPUT"
        [ "$STAGING" != stopped ]
"#;

#[test]
#[cfg_attr(feature = "without-action", ignore = "needs tests/action")]
fn production_is_applied_only_once_staging_has_finished() {
    let (act, workspace) = (tool("act"), environments::copy());
    workspace.write("action.yml", STAND_IN);
    let home = workspace.folder().join("..");
    let inputs = json!({"inputs": {"cluster": "production", "approve": "general"}});
    fs::write(home.join("workflow_dispatch"), inputs.to_string()).unwrap();
    ["push", "schedule"].into_iter().for_each(|event| fs::write(home.join(event), "{}").unwrap());
    for name in WORKFLOWS {
        workspace.write(name, workspace.read(name).replace(ACTION, "./"));
    }
    for (workflow, event, staging, approved) in [
        (1, "push", "applied", Some("")),
        (1, "push", "deferred", None),
        (1, "push", "stopped", None),
        (1, "workflow_dispatch", "unchanged", Some("general")),
        (2, "schedule", "unchanged", Some("")),
        (2, "schedule", "deferred", None),
    ] {
        let arguments = format!(
            "{event} --workflows {} --eventpath ../{event} --platform ubuntu-latest=-self-hosted --env STAGING={staging} \
             --action-offline-mode --pull=false --no-cache-server --cache-server-addr 127.0.0.1 \
             --artifact-server-addr 127.0.0.1 --container-daemon-socket -",
            WORKFLOWS[workflow]
        );
        let mut command = Command::new(source("tests/action/isolate"));
        command.arg(&act).args(arguments.split(' ')).current_dir(workspace.folder()).env_clear();
        command.env("HOME", &home).env("PATH", "/usr/local/bin:/usr/bin:/bin").env("ACT_DISABLE_VERSION_CHECK", "1");
        let run = Running::start(&mut command).finish().prints("| ran staging.yaml with ''");
        let production = run.stdout.split_once("| ran production.yaml with '").and_then(|it| it.1.split('\'').next());
        assert_eq!(production, approved, "{event} after {staging}: {run}");
    }
}
