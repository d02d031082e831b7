//! `init --github`, and actionlint's view of every workflow.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::{source, tool};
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

    let workspace = Workspace::new();
    workspace.commit();
    workspace.run(&["init", "--github"]).exits(0);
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
