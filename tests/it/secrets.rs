//! The user's own boot text appears only on a terminal, or on request.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::{file, patched, pool};
use crate::support::moto::IMAGE;
use crate::support::workspace::{Running, Workspace};

const SECRET: &str = "hunter2";

fn web(patch: Value) -> Value {
    file([patched(pool("web", 1, 2), patch)])
}

fn boots_with(token: &str) -> [(&'static str, Value); 6] {
    let commands = json!([format!("login --node-labels=a={token}")]);
    let windows = json!({"image": {"family": "Windows2022"}, "preBootstrapCommands": commands});
    [
        ("preBootstrapCommands", json!({ "preBootstrapCommands": commands })),
        ("preBootstrapCommands", windows),
        ("kubelet.flags", json!({"kubelet": {"flags": [format!("--token={token}")]}})),
        ("kubelet.config", json!({"kubelet": {"config": {"token": token}}})),
        (
            "bottlerocket.settings",
            json!({"image": {"family": "Bottlerocket"}, "bottlerocket": {"settings": {"a": {"b": token}}}}),
        ),
        ("userData", json!({"image": {"family": "Custom"}, "amiId": IMAGE, "userData": format!("team {token}")})),
    ]
}

#[test]
fn a_plan_names_the_key_that_changed_and_shows_no_boot_text() {
    let workspace = Workspace::new();
    for ((key, before), (_, after)) in boots_with(SECRET).into_iter().zip(boots_with("hunter23")) {
        let labelled = patched(
            before.clone(),
            json!({"nodeLabels": {"team": "web"}, "taints": [{"key": "team", "effect": "NoSchedule"}]}),
        );
        workspace.write("before.yaml", web(before).to_string());
        for (after, shown) in
            [(after, vec![key]), (labelled, vec!["nodeLabels: + team=web", "taints: + team=:NoSchedule"])]
        {
            workspace.write("cluster.yaml", web(after).to_string());
            for form in ["text", "json", "markdown"] {
                let plan = workspace.run(&["plan", "--against", "before.yaml", "-o", form]).exits(0);
                assert!(!plan.to_string().contains(SECRET), "{plan}");
                shown.iter().filter(|it| key != "userData" || **it == key).fold(plan, |plan, text| plan.prints(text));
            }
            if key != "userData" {
                workspace
                    .run(&["plan", "--against", "before.yaml", "-o", "json", "--show-user-data"])
                    .exits(0)
                    .prints(SECRET);
            }
        }
    }
}

#[test]
fn a_saved_plan_is_private_and_still_notices_a_change_in_the_boot_text() {
    let commands = |token: &str| web(json!({"preBootstrapCommands": [format!("login {SECRET}{token}")]}));
    let cluster = Cluster::applied(&commands("a"));
    let saved = cluster.workspace.folder().join("plan.json");
    fs::write(&saved, "").unwrap();
    fs::set_permissions(&saved, Permissions::from_mode(0o644)).unwrap();
    cluster.configure(&commands("b"));
    cluster.run(&["plan", "--save", "plan.json"]).exits(0);
    assert!(!cluster.workspace.read("plan.json").contains(SECRET));
    assert_eq!(fs::metadata(&saved).unwrap().permissions().mode() & 0o777, 0o600);

    cluster.configure(&commands("c"));
    let refused = cluster.apply(&["--plan", "plan.json"]).exits(1).says("userData");
    cluster.configure(&commands("b"));
    let others = [
        cluster.run(&["drift"]),
        cluster.run(&["rehearse", "-o", "json"]),
        cluster.apply(&["--plan", "plan.json"]).exits(0),
    ];
    for outcome in others.iter().chain([&refused]) {
        assert!(
            outcome.stdout.contains("sha256:") != outcome.stdout.is_empty() && !outcome.to_string().contains(SECRET),
            "{outcome}"
        );
    }
}

#[test]
fn a_terminal_shows_boot_text_unless_it_is_a_ci_jobs() {
    let workspace = Workspace::new();
    workspace.write("before.yaml", web(json!({})).to_string());
    workspace.write("cluster.yaml", web(json!({"preBootstrapCommands": [SECRET]})).to_string());
    for ci in ["", "true"] {
        let mut command = Command::new("python3");
        command.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_poolwright")]);
        command.args(["plan", "--against", "before.yaml"]).current_dir(workspace.folder()).env("CI", ci);
        let shown = Running::start(command.stdin(std::process::Stdio::null())).finish().prints("userData");
        assert_eq!(shown.stdout.contains(SECRET), ci.is_empty(), "{shown}");
    }
}

#[test]
fn an_error_quotes_no_boot_text() {
    let head = "clusterName: prod\nregion: us-west-2\nsubnets: [{name: a, id: subnet-1}]\n";
    let pool = "worker:\n  nodePools:\n    - name: web\n";
    let workspace = Workspace::new();
    let policy = json!({"properties": {"worker": {"properties": {"nodePools": {"items": {"properties": {
        "preBootstrapCommands": {"items": {"maxLength": 3}},
    }}}}}}});
    workspace.write("policy.json", policy.to_string());
    for (top, keys) in [
        ("", "      customFiles: [{path: /a, content: hunter2}]\n"),
        ("", "      preBootstrapCommands: login hunter2\n"),
        ("", "      preBootstrapCommands: [login hunter2]\n"),
        ("", "      preBootstrapCommand: [login hunter2]\n"),
        ("", "      preBootstrapCommands:\n        - curl -H Token: hunter2\n"),
        ("", "      preBootstrapCommands:\n        - \"login hunter2\n"),
        ("", "      preBootstrapCommands:\n        - !hunter2 x\n"),
        ("", "      preBootstrapCommands:\n        - a\n      login hunter2: x\n"),
        ("", "      preBootstrapCommands:\n        - a\n  login hunter2\n"),
        ("", "      kubelet: {flags: ['--a `b` hunter2']}\n"),
        ("", "      userData: login hunter2\n"),
        ("x-boot: &boot\n  login hunter2\n", "      preBootstrapCommands: *boot\n"),
    ] {
        workspace.write("cluster.yaml", [head, top, pool, keys].concat());
        let validate =
            |flags: &[&str]| workspace.run(&[&["validate", "--policy", "policy.json"], flags].concat()).exits(1);
        for form in ["text", "json", "markdown"] {
            let refused = validate(&["-o", form]);
            assert!(!refused.to_string().contains(SECRET), "{refused}");
        }
        validate(&["--show-user-data"]).says(SECRET);
    }
}
