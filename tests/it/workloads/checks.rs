//! A team's own checks decide whether a rollout goes on.

use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::manifests::{budget, deployment};
use super::stage::{HEALTHY, OLD, Stage, together, until};
use super::story::Story;
use crate::support::configs::{file, patched, pool, waits};
use crate::support::prometheus::{Prometheus, Server};
use crate::support::site::APPLY;
use crate::support::workspace::Running;

const TOKEN: &str = "hunter2-hunter2";

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
#[cfg_attr(all(feature = "without-prometheus", not(feature = "without-kubernetes")), ignore = "needs tests/prometheus")]
fn a_rollout_goes_on_only_while_the_teams_checks_pass() {
    together![
        a_metric_that_goes_bad_during_the_soak_rolls_the_canary_back,
        a_closed_check_lets_no_drain_start_and_the_next_run_goes_on_once_it_opens,
        only_a_run_that_applies_asks_a_check_or_needs_its_secret,
        watch_runs_the_script_of_the_commit_that_it_applies,
        a_run_that_is_killed_in_mid_check_leaves_the_next_one_to_ask_again,
        a_shrink_and_a_deletion_wait_for_the_checks,
        a_command_gets_the_profile_and_the_role_of_the_run,
        a_private_authority_has_to_be_named,
    ];
}

/// Two nodes, with a workload that can spare one pod.
fn serving(stage: Stage) -> Story {
    let story = Story::new(stage, 2);
    story.add(deployment("checkout", 4, json!({})));
    story.add(budget("checkout", json!({"maxUnavailable": 1})));
    story.begin(&[("checkout", 4)]);
    story
}

fn check(name: &str, when: &[&str], kind: Value) -> Value {
    patched(json!({"name": name, "when": when, "timeout": "4s", "interval": "1s"}), kind)
}

fn write_script(story: &Story, body: &str) {
    let workspace = &story.cluster.workspace;
    fs::create_dir_all(workspace.folder().join("scripts")).unwrap();
    workspace.write("scripts/in-sync", format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(workspace.folder().join("scripts/in-sync"), PermissionsExt::from_mode(0o755)).unwrap();
}

fn a_metric_that_goes_bad_during_the_soak_rolls_the_canary_back(stage: Stage) {
    let prometheus = Prometheus::start();
    let story = serving(stage);
    prometheus.expose("error_ratio 0.001");
    // Its calls show when the soak is under way.
    let witness = Server::start();
    let query = json!({"prometheus": {"url": prometheus.url, "query": "error_ratio", "below": 0.01}});
    let checks = [check("errors", &["Soak"], query), check("seen", &["Soak"], json!({"http": {"url": witness.url()}}))];
    story.change(HEALTHY, json!({"soak": "2m", "checks": checks}));

    let running = story.spawn(&APPLY);
    for _ in 0..2 {
        until("the soak", || witness.take_requests().pop());
    }
    assert!(story.evictions("checkout") > 0 && story.terminations().is_empty());
    prometheus.expose("error_ratio 0.2");
    story.finish(running).exits(3).names("errors").names("is 0.2, and has to be below 0.01");
    story.assert_went_back();
    assert!(story.lowest("checkout") >= 3);
    story.await_serving(&[("checkout", 4)]);
}

fn a_closed_check_lets_no_drain_start_and_the_next_run_goes_on_once_it_opens(stage: Stage) {
    let story = serving(stage);
    let gate = r#"test -e open || { echo "broker 2 lags"; exit 1; }"#;
    write_script(&story, &format!("{gate}\necho \"$POOLWRIGHT_INSTANCE\" >>asked"));
    let in_sync = check("in-sync", &["BeforeDrain"], json!({"command": ["scripts/in-sync"]}));
    story.change(HEALTHY, json!({"soak": "0s", "checks": [in_sync]}));

    story.run(&APPLY).exits(3).names("in-sync").names("broker 2 lags");
    assert_eq!((story.evictions("checkout"), story.lowest("checkout")), (0, 4));
    assert!(story.terminations().is_empty() && story.cordoned().is_empty());

    story.cluster.workspace.write("open", "");
    story.run(&APPLY).exits(0);
    story.assert_replaced();
    assert!(story.lowest("checkout") >= 3);
    let asked = story.cluster.workspace.read("asked");
    assert!(story.old.iter().all(|instance| asked.contains(instance)), "{asked}");
}

fn only_a_run_that_applies_asks_a_check_or_needs_its_secret(stage: Stage) {
    let (story, server) = (Story::new(stage, 1), Server::start());
    let (aws, folder) = (&story.cluster.aws, story.cluster.workspace.folder());
    story.cluster.workspace.write("before.yaml", story.cluster.workspace.read("cluster.yaml"));
    let query = json!({"url": server.url(), "bearerTokenFromEnv": "SMOKE", "query": "up", "above": 0});
    server.answer(200, "", r#"{"status": "success", "data": {"resultType": "scalar", "result": [0, "1"]}}"#);
    let checks = [
        check("in-sync", &["BeforeDrain"], json!({"command": ["scripts/in-sync"]})),
        check("smoke", &["NodeReady"], json!({"http": {"urlFromEnv": "SMOKE_URL"}})),
        check("errors", &["AfterDrain"], json!({"prometheus": query})),
        check("checkout", &["Soak"], json!({"cloudWatchAlarm": "checkout"})),
    ];
    // A rehearsal's nodes take 90 s to boot.
    story.change(HEALTHY, json!({"readyTimeout": "5m", "checks": checks}));
    story.begin(&[]);

    let refused = story.run(&APPLY).exits(1).says("nothing was applied");
    refused.says("scripts/in-sync is not a file").says("SMOKE is unset").says("there is no alarm checkout");
    story.assert_no_writes();

    write_script(&story, r#"echo "$SMOKE"; read -r first <"${KUBECONFIG%%:*}"; echo "$first" >ran"#);
    let reads: [(&[&str], i32); 6] = [
        (&["plan"], 0),
        (&["plan", "--against", "before.yaml"], 0),
        (&["validate"], 0),
        (&["drift"], 2),
        (&["status"], 0),
        (&["rehearse"], 0),
    ];
    thread::scope(|scope| {
        for (arguments, code) in reads {
            let mut command = story.command(arguments);
            scope.spawn(move || Running::start(&mut command).finish().exits(code));
        }
    });
    assert!(!folder.join("ran").exists() && server.take_requests().is_empty());
    assert!(aws.take_calls().iter().all(|call| call.action != "DescribeAlarms"));

    aws.call("cloudwatch", "PutCompositeAlarm", json!({"AlarmName": "checkout", "AlarmRule": "FALSE"}));
    aws.call("cloudwatch", "SetAlarmState", json!({"AlarmName": "checkout", "StateValue": "OK", "StateReason": "r"}));
    aws.permit("testing", &story.run(&["permissions", "apply-policy"]).exits(0).stdout);
    let url = format!("http://me:{TOKEN}@{}/?key={TOKEN}", server.address);
    let log = "poolwright=trace,reqwest=trace,hyper=trace";
    let variables = [("SMOKE", TOKEN), ("SMOKE_URL", &url), ("POOLWRIGHT_LOG", log)];
    let applied = story.finish(Running::start(story.command(&APPLY).envs(variables))).exits(0);
    story.assert_replaced();
    assert!(!applied.to_string().contains(TOKEN));
    assert!(story.cluster.workspace.read("ran").contains("current-context"));
    let requests = server.take_requests();
    assert!(["POST /?key=", "GET /api/v1/query"].iter().all(|start| requests.iter().any(|it| it.starts_with(start))));
}

fn watch_runs_the_script_of_the_commit_that_it_applies(stage: Stage) {
    let story = Story::new(stage, 1);
    let workspace = &story.cluster.workspace;
    let in_sync = check("in-sync", &["BeforeDrain"], json!({"command": ["scripts/in-sync"]}));
    story.change(HEALTHY, json!({"soak": "0s", "checks": [in_sync]}));
    workspace.write("beside", "committed\n");
    write_script(&story, r#"read -r word <beside; echo "$word" >"$HOME/work/ran""#);
    workspace.commit();
    write_script(&story, "exit 1");
    workspace.write("beside", "edited\n");

    let (url, head) = (format!("file://{}", workspace.folder().display()), workspace.read(".git/HEAD"));
    let branch = head.trim().rsplit('/').next().unwrap();
    let mut command = story.command(&["watch", "--listen", "127.0.0.1:0", "--repo", &url, "--branch", branch]);
    let running = Running::start(command.env("TMPDIR", workspace.folder().parent().unwrap()));
    story.finish(running.until_it_says("Applied").signal("TERM")).exits(0);
    assert_eq!(workspace.read("ran"), "committed\n");
    story.assert_replaced();
}

fn a_run_that_is_killed_in_mid_check_leaves_the_next_one_to_ask_again(stage: Stage) {
    let story = Story::new(stage, 1);
    let workspace = &story.cluster.workspace;
    // It would have passed, had its run lived to hear it.
    write_script(&story, "test -e killed || { echo >killed; kill -9 $PPID; exit 0; }\ntest -e open");
    let settled = check("settled", &["AfterDrain"], json!({"command": ["scripts/in-sync"], "timeout": "2m"}));
    story.change(HEALTHY, json!({"soak": "0s", "checks": [settled]}));
    assert_eq!(story.run(&APPLY).code, None);
    // It would run out in 30 s.
    let lease = story.stage.take_requests().into_iter().rfind(|it| it.resource == "leases" && !it.name.is_empty());
    let path = format!("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{}", lease.unwrap().name);
    story.stage.plane.delete(&path);

    let running = story.spawn(&APPLY).until_it_says("exit code 1");
    assert!(story.terminations().is_empty());
    workspace.write("open", "");
    story.finish(running).exits(0);
    story.assert_replaced();
}

fn a_shrink_and_a_deletion_wait_for_the_checks(stage: Stage) {
    let story = Story::new(stage, 2);
    let (workspace, name) = (&story.cluster.workspace, &story.stage.name);
    write_script(&story, r#"test -e "$POOLWRIGHT_WHEN""#);
    let in_sync = check("in-sync", &["BeforeDrain", "AfterDrain"], json!({"command": ["scripts/in-sync"]}));
    let rollout = patched(waits("0s", Some("0s")), json!({"checks": [in_sync]}));
    let configure = |pools: Vec<Value>| {
        let more = json!({"owner": name, "worker": {"defaults": {"rollout": rollout}}});
        story.cluster.configure(&patched(file(pools), more));
    };
    let other = pool("other", 0, 1);
    configure(vec![patched(pool(name, 1, 1), json!({"amiId": OLD, "nodeLabels": {"story": name}})), other.clone()]);
    for moment in ["BeforeDrain", "AfterDrain"] {
        story.run(&APPLY).exits(3).names("in-sync");
        assert!(story.terminations().is_empty() && story.cordoned().is_empty());
        workspace.write(moment, "");
    }
    story.run(&["roll", "--retry", "--yes"]).exits(0).names("tries again to drain");
    story.run(&[&APPLY[..], &["--unattended"]].concat()).exits(0);
    assert_eq!(story.terminations().len(), 1);

    configure(vec![other]);
    fs::remove_file(workspace.folder().join("BeforeDrain")).unwrap();
    let delete = [&APPLY[..], &["--allow-delete"]].concat();
    story.run(&delete).exits(3).names("in-sync");
    assert_eq!(story.terminations().len(), 1);
    workspace.write("BeforeDrain", "");
    story.spawn(&delete).finish().exits(0);
    assert!(story.cluster.group(&story.group).is_null());
}

fn a_command_gets_the_profile_and_the_role_of_the_run(stage: Stage) {
    let story = Story::new(stage, 1);
    let workspace = &story.cluster.workspace;
    write_script(&story, r#"echo "$AWS_ACCESS_KEY_ID" >key; echo "$AWS_SECRET_ACCESS_KEY $AWS_REGION"; exit 1"#);
    let in_sync = check("in-sync", &["BeforeDrain"], json!({"command": ["scripts/in-sync"], "timeout": "2s"}));
    story.change(HEALTHY, json!({"checks": [in_sync]}));
    workspace.write("keys", format!("[prod]\naws_access_key_id = profiled\naws_secret_access_key = {TOKEN}\n"));
    let key_under = |flags: &[&str]| {
        let mut command = story.command(&[&APPLY[..], flags].concat());
        let running = Running::start(command.env("AWS_SHARED_CREDENTIALS_FILE", workspace.folder().join("keys")));
        story.finish(running).exits(3).names("$AWS_SECRET_ACCESS_KEY us-west-2");
        let key = workspace.read("key").trim().to_owned();
        assert_eq!(story.cluster.aws.take_calls().last().unwrap().access_key, key);
        key
    };
    assert_eq!(key_under(&["--profile", "prod"]), "profiled");

    let config = serde_json::from_str(&workspace.read("cluster.yaml")).unwrap();
    story.cluster.configure(&patched(config, json!({"assumeRoleArn": "arn:aws:iam::123456789012:role/apply"})));
    assert!(key_under(&[]).starts_with("ASIA"));
}

/// The API server stands in for an in-house server with a certificate of its own authority.
fn a_private_authority_has_to_be_named(stage: Stage) {
    let story = Story::new(stage, 1);
    let (workspace, admin) = (&story.cluster.workspace, &story.stage.plane.admin);
    workspace.write("authority", BASE64_STANDARD.decode(&admin.certificate_authority).unwrap());
    // As the story's own user, whose requests the stage keeps.
    let user = story.stage.plane.service_account("default", &story.stage.name);
    let url = format!("{}/api/v1/nodes/{{{{node}}}}?smoke", admin.server);
    let call = json!({"http": {"url": url, "method": "GET", "bearerTokenFromEnv": "SMOKE"}});
    let query = json!({"prometheus": {"url": admin.server, "query": "up", "above": 0}});
    let apply = |variable: &str| {
        let mut command = story.command(&APPLY);
        command.env(variable, workspace.folder().join("authority")).env("SMOKE", &user.token);
        story.finish(Running::start(&mut command))
    };
    for kind in [query, call] {
        story.change(HEALTHY, json!({"soak": "0s", "checks": [check("smoke", &["NodeReady"], kind)]}));
        apply("UNREAD").exits(1).says("the server is not trusted").says("nothing was applied");
    }
    apply("SSL_CERT_FILE").exits(0);
    story.assert_replaced();
    let asked = Vec::from_iter(story.stage.take_requests().into_iter().filter(|it| it.uri.ends_with("?smoke")));
    assert_eq!(Vec::from_iter(asked.iter().map(|it| it.code)), [200], "the trial makes no request: {asked:#?}");
}
