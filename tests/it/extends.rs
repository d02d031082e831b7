//! `extends` and `config` on real folders and commits. What a merge means is tested in `src/config/extends`.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::{file, full_pool, patched, pool};
use crate::support::workspace::{Running, Workspace};

const BASE: &str = "\
region: us-west-2
subnets: [{name: a, id: subnet-0000000a}]
worker:
  nodePools:
    - name: web
      instanceType: m6i.large
      autoScalingGroup: {minSize: 1, maxSize: 4}
";
const PROD: &str = "envs/prod/cluster.yaml";

fn child(base: &str) -> String {
    format!("extends: {base}\nclusterName: prod\n")
}

fn repository() -> Workspace {
    let workspace = Workspace::new();
    for folder in ["envs/prod", "shared/deep"] {
        fs::create_dir_all(workspace.folder().join(folder)).unwrap();
    }
    workspace.write("shared/base.yaml", BASE);
    workspace.write(PROD, child("../../shared/base.yaml"));
    workspace.commit();
    workspace
}

fn link(workspace: &Workspace, name: &str, target: impl AsRef<std::path::Path>) {
    symlink(target, workspace.folder().join(name)).unwrap();
}

#[test]
fn a_change_to_the_base_alone_is_planned_against_the_base_of_that_commit() {
    let workspace = repository();
    // `..` after a link leaves the link's target, and a base's own path starts at the folder that it is really in.
    workspace.write("shared/deep/middle.yaml", "extends: ../base.yaml\n");
    link(&workspace, "envs/deep", "../shared/deep");
    link(&workspace, "shared/latest.yaml", "deep/middle.yaml");
    workspace.write(PROD, child("./../deep/../latest.yaml"));
    workspace.commit();
    let plan = || workspace.run(&["plan", "-f", PROD, "--base", "HEAD"]).exits(0);
    assert!(!plan().prints("nothing to change").stdout.contains("uncommitted"));

    workspace.write("shared/base.yaml", BASE.replace("maxSize: 4", "maxSize: 9"));
    plan().prints("4 → 9").names("uncommitted");
    let mut inside = workspace.command(&["plan", "--base", "HEAD"]);
    Running::start(inside.current_dir(workspace.folder().join("envs/prod"))).finish().exits(0).prints("4 → 9");
    workspace.write("old.yaml", format!("clusterName: prod\n{BASE}"));
    workspace.run(&["plan", "-f", "old.yaml", "--against", PROD]).exits(0).prints("9 → 4");
}

#[test]
fn what_a_working_tree_refuses_a_commit_refuses_too() {
    let workspace = repository();
    workspace.write("../outside.yaml", BASE);
    link(&workspace, "up.yaml", "../outside.yaml");
    link(&workspace, "absolute.yaml", workspace.folder().join("shared/base.yaml"));
    link(&workspace, "loop.yaml", "loop.yaml");
    workspace.write("a.yaml", "extends: cluster.yaml\n");
    for step in 0..16 {
        workspace.write(&format!("{step}.yaml"), format!("extends: {}.yaml\n", step + 1));
    }
    workspace.write("16.yaml", BASE);
    let absolute = workspace.folder().join("shared/base.yaml").display().to_string();
    for (base, place, why) in [
        ("../outside.yaml", "cluster.yaml:1", "leads outside the repository"),
        ("../work/shared/base.yaml", "cluster.yaml:1", "leads outside the repository"),
        ("up.yaml", "cluster.yaml:1", "through a symbolic link"),
        ("absolute.yaml", "cluster.yaml:1", "link to an absolute path"),
        ("loop.yaml", "cluster.yaml:1", "40 symbolic links"),
        (".git/config", "cluster.yaml:1", "git's own folder"),
        (&absolute, "cluster.yaml:1", "takes a relative path"),
        ("absent.yaml", "cluster.yaml:1", "absent.yaml does not exist"),
        ("shared", "cluster.yaml:1", "is not a file"),
        (".", "cluster.yaml:1", "is not a file"),
        ("a.yaml", "a.yaml:1", "cycle: cluster.yaml → a.yaml → cluster.yaml"),
        ("0.yaml", "15.yaml:1", "limit of 16 bases"),
    ] {
        workspace.write("cluster.yaml", child(base));
        workspace.run(&["validate"]).exits(1).says(place).says(why);
        workspace.commit();
        workspace.write("cluster.yaml", child("1.yaml"));
        workspace.run(&["plan", "--base", "HEAD"]).exits(1).says(&format!("HEAD:{place}")).says(why);
    }
    workspace.run(&["validate", "-f", "a.yaml"]).exits(1).says("limit of 16 bases");
}

#[test]
fn a_base_in_a_submodule_is_refused() {
    let workspace = repository();
    workspace.write("shared/.git", "gitdir: ../.git/modules/shared\n");
    workspace.run(&["validate", "-f", PROD]).exits(1).says("shared is one of its own");
}

#[test]
fn printing_a_command_from_another_folder_gets_a_warning() {
    let workspace = repository();
    let check = "      rollout: {checks: [{name: a, when: [Soak], command: [scripts/a]}]}\n";
    workspace.write("shared/base.yaml", format!("{BASE}{check}"));
    workspace.run(&["config", "-f", PROD]).exits(0).prints("scripts/a").says("shared/base.yaml:8");
}

#[test]
fn outside_git_any_relative_path_will_do_and_a_pipe_has_none() {
    let workspace = Workspace::new();
    workspace.write("../base.yaml", BASE);
    link(&workspace, "link.yaml", workspace.folder().join("../base.yaml"));
    for base in ["../base.yaml", "link.yaml"] {
        workspace.write("cluster.yaml", child(base));
        workspace.run(&["validate"]).exits(0).prints("1 pool");
    }
    let mut in_workflow = workspace.command(&["validate"]);
    in_workflow.env("GITHUB_WORKSPACE", workspace.folder());
    Running::start(&mut in_workflow).finish().exits(1).says("outside the repository");
    let mut cat = std::process::Command::new("cat");
    let mut cat = cat.arg(workspace.folder().join("cluster.yaml")).stdout(Stdio::piped()).spawn().unwrap();
    let mut piped = workspace.command(&["validate", "-f", "/dev/stdin"]);
    Running::start(piped.stdin(cat.stdout.take().unwrap())).finish().exits(1).says("through a pipe");
    cat.wait().unwrap();
}

#[test]
fn a_base_is_checked_through_the_files_that_extend_it() {
    let workspace = repository();
    let both = ["-f", "shared/base.yaml", "-f", PROD];
    workspace.run(&[&["plan", "--base", "HEAD"], &both[..]].concat()).exits(0).says("shared/base.yaml is a base");
    let files = |flags: &[&str], code| workspace.run(&[&["validate", "-o", "json"], flags].concat()).exits(code).json();
    for flags in [&both[..], &both[..2]] {
        let report = files(flags, 0);
        assert_eq!((&report["files"][0]["file"], &report["files"][1]), (&json!(PROD), &Value::Null));
    }
    workspace.write("shared/base.yaml", BASE.replace("minSize: 1", "minSize: 5"));
    let problem = &files(&both[..2], 1)["files"][0]["diagnostics"][0];
    assert_eq!((&problem["file"], &problem["line"]), (&json!("shared/base.yaml"), &json!(7)));
    workspace.run(&["plan", "-f", PROD]).exits(1).says("shared/base.yaml:7").says(&format!("a base of {PROD}"));

    workspace.write("staging.yaml", format!("clusterName: staging\n{BASE}"));
    workspace.write("prod.yaml", child("staging.yaml"));
    assert_eq!(files(&["-f", "staging.yaml", "-f", "prod.yaml"], 0)["files"].as_array().unwrap().len(), 2);
    workspace.write("alone.yaml", BASE);
    workspace.run(&["validate", "-f", "alone.yaml"]).exits(1).says("no `clusterName`");
}

#[test]
fn an_editor_takes_a_base_and_a_child_and_still_sees_a_wrong_key() {
    let schema = jsonschema::validator_for(&Workspace::new().run(&["schema"]).json()).unwrap();
    let is_valid = |text: &str| schema.is_valid(&serde_saphyr::from_str::<Value>(text).unwrap());
    assert!(is_valid(BASE) && is_valid(&format!("{}drop: [worker.nodePools.web]\n", child("../base.yaml"))));
    assert!(!is_valid("extend: base.yaml") && !is_valid("extends: /base.yaml") && !is_valid("drop: [owner]"));
}

#[test]
fn moving_settings_into_a_base_plans_nothing_and_nor_does_the_printed_file() {
    let whole = file([patched(full_pool(1), json!({"preBootstrapCommands": ["login hunter2\n\n"]}))]);
    let cluster = Cluster::applied(&whole);
    let workspace = &cluster.workspace;
    cluster.run(&["pin"]).exits(0);
    cluster.apply(&[]).exits(0);
    let mut base = whole.clone();
    let name = base.as_object_mut().unwrap().remove("clusterName");
    workspace.write("base.yaml", base.to_string());
    workspace.write("base.lock.yaml", "not read");
    workspace.write("cluster.yaml", json!({"extends": "base.yaml", "clusterName": name}).to_string());
    assert_eq!(cluster.plan(), [Value::Null; 0]);

    let print = |flags: &[&str]| workspace.run(&[&["config"], flags].concat()).exits(0);
    let hidden = [print(&[]), print(&["-o", "json"])];
    for printed in [print(&["--show-user-data"]), print(&["--show-user-data", "-o", "json"])] {
        workspace.write("cluster.yaml", printed.stdout);
        assert_eq!(cluster.plan(), [Value::Null; 0]);
    }
    for printed in hidden {
        assert!(!printed.to_string().contains("hunter2"));
        workspace.write("cluster.yaml", printed.says("boot text is hidden").stdout);
        workspace.run(&["validate"]).exits(1).says("--show-user-data");
    }
}

#[test]
fn each_file_asks_for_its_own_context_and_the_flag_overrides_them() {
    let of = |team: &str| {
        patched(file([pool(team, 1, 1)]), json!({"owner": team, "kubeContext": format!("{team}-context")}))
    };
    let cluster = Cluster::applied(&of("shop"));
    cluster.workspace.write("data.yaml", of("data").to_string());
    cluster.apply(&["-f", "data.yaml"]).exits(0);
    cluster.workspace.write("kubeconfig", "contexts: [{name: other, context: {cluster: none}}]\n");
    let status = ["status", "-f", "cluster.yaml", "-f", "data.yaml", "--kubeconfig", "kubeconfig"];
    cluster.run(&status).names("no context shop-context").names("no context data-context");
    let overridden = cluster.run(&[&status[..], &["--context", "flag"]].concat()).names("no context flag");
    assert!(!overridden.to_string().contains("shop-context"));
}
