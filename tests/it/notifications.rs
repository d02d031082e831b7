//! Notifications from the command line and `watch`, to a webhook on loopback. The simulator has the rollouts.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::cluster::{APPLY, Cluster};
use crate::support::configs::{GROUP, file, patched, pool};
use crate::support::kubernetes::ControlPlane;
use crate::support::site::{self, Site};
use crate::support::webhook::{SECRET, Webhook};
use crate::support::workspace::{Outcome, Running};

const NOTHING: [&str; 0] = [];

fn notifying(pool: Value) -> Value {
    patched(file([pool]), json!({"notifications": [{"urlFromEnv": "HOOK"}]}))
}

fn max_size(size: u32) -> Value {
    notifying(pool("web", 0, size))
}

/// As on a new machine, with every log on.
#[track_caller]
fn run(mut command: Command, hook: &Webhook) -> Outcome {
    let state = tempfile::tempdir().unwrap();
    command.env("HOOK", &hook.url).env("XDG_STATE_HOME", state.path());
    let outcome =
        Running::start(command.env("POOLWRIGHT_LOG", "poolwright=trace,reqwest=trace,hyper_util=trace")).finish();
    let said = outcome.to_string();
    assert!(!said.contains(SECRET) && !said.contains(&format!("{}/", hook.url.split('/').nth(2).unwrap())), "{said}");
    outcome
}

#[test]
fn an_apply_is_told_in_both_formats_and_a_failing_webhook_changes_nothing() {
    let (hook, slack) = (Webhook::start(), Webhook::start());
    let both = json!([{"urlFromEnv": "HOOK"}, {"urlFromEnv": "SLACK", "format": "Slack", "events": ["Finished"]}]);
    let web = patched(pool("web", 0, 2), json!({"preBootstrapCommands": ["login hunter2"]}));
    let config = |max| {
        patched(
            file([patched(web.clone(), json!({"autoScalingGroup": {"maxSize": max}}))]),
            json!({"notifications": both}),
        )
    };
    let cluster = Cluster::new(&config(2));
    let commit = cluster.workspace.commit();
    for quiet in [&["plan"][..], &["validate"], &["status"], &["rehearse"], &["apply", "--skip-rollout"]] {
        run(cluster.command(quiet), &hook);
    }
    assert_eq!(hook.take_events(), NOTHING);

    hook.refuse(&[429, 503]);
    let mut command = cluster.command(&[&APPLY[..], &["--show-user-data"]].concat());
    command.env("SLACK", &slack.url).env("CI_JOB_URL", "https://ci.example/7");
    run(command, &hook).exits(0);
    let [started, mut finished] = hook.take().try_into().unwrap();
    assert!(started["event"] == "Started" && !started.to_string().contains("hunter2"), "{started}");
    assert!(finished["time"].take().as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    assert!(finished["pools"][0]["changes"].take().to_string().contains("create auto scaling group prod-web"));
    let reason = finished["reason"].clone();
    let expected = json!({
        "formatVersion": 1, "event": "Finished", "time": null, "summary": "Finished: pool web of cluster prod",
        "cluster": "prod", "region": "us-west-2", "owner": "default", "file": "cluster.yaml",
        "commit": commit.to_string(), "uncommitted": false, "runUrl": "https://ci.example/7",
        "pools": [{"name": "web", "changes": null, "reason": reason}], "reason": reason,
        "nextCommand": "poolwright status -f cluster.yaml --pool web",
    });
    assert_eq!(finished, expected);
    let [message] = slack.take().try_into().unwrap();
    assert_eq!(message["blocks"][0]["text"]["text"], finished["summary"]);

    cluster.configure(&config(3));
    hook.refuse(&[302, 404]);
    run(cluster.command(&APPLY), &hook)
        .exits(0)
        .says("nothing is sent to SLACK: the variable is not set")
        .says("the Started notification was not delivered to HOOK: the webhook answered with HTTP 302")
        .says("the Finished notification was not delivered to HOOK: the webhook answered with HTTP 404");
    cluster.assert_converged();
    for late in [&["Finished"][..], &[]] {
        cluster.aws.take_calls();
        run(cluster.command(&APPLY), &hook).exits(0);
        assert_eq!(hook.take_events(), late);
    }
    cluster.assert_no_writes();
}

#[test]
fn a_run_that_is_refused_or_fails_is_told_once_for_each_cause() {
    let (hook, cluster) = (Webhook::start(), Cluster::applied(&max_size(2)));
    let hears = |arguments: &[&str], code| {
        run(cluster.command(arguments), &hook).exits(code);
        hook.take_events()
    };
    cluster.configure(&max_size(3));
    for (action, first) in [("GetRole", &["Stopped"][..]), ("UpdateAutoScalingGroup", &["Started", "Stopped"])] {
        cluster.aws.deny(action);
        assert_eq!(hears(&APPLY, 1), first);
        assert_eq!(hears(&APPLY, 1), NOTHING);
        cluster.aws.heal();
    }
    assert_eq!(hears(&APPLY, 0), ["Finished"]);
    cluster.aws.deny("GetRole");
    assert_eq!(hears(&APPLY, 1), ["Stopped"]);
    cluster.aws.heal();

    cluster.aws.take_calls();
    cluster.workspace.write("cluster.yaml", patched(max_size(3), json!({"accountId": "999999999999"})).to_string());
    assert_eq!(hears(&APPLY, 1), ["Stopped"]);
    cluster.assert_no_writes();
}

#[test]
fn refused_input_writes_nothing_unless_it_is_unattended_and_the_record_disturbs_no_command() {
    let (hook, cluster) = (Webhook::start(), Cluster::applied(&max_size(2)));
    cluster.run(&["plan", "--save", "empty.json"]).exits(0);
    cluster.configure(&max_size(3));
    cluster.run(&["plan", "--save", "grow.json"]).exits(0);
    let stale = |flags: &[&str], state: &str| {
        let mut command = cluster.command(&[&APPLY[..], &["--plan", "empty.json"], flags].concat());
        command.env("POOLWRIGHT_STATE_DIR", state);
        run(command, &hook).exits(1).says("the saved plan is stale");
        hook.take_events().len()
    };
    cluster.aws.take_calls();
    assert_eq!([stale(&[], "laptop"), stale(&[], "laptop")], [1, 0]);
    cluster.assert_no_writes();
    assert_eq!([stale(&["--unattended"], "first"), stale(&["--unattended"], "second")], [1, 0]);
    assert_eq!(Vec::from_iter(cluster.aws.take_writes().into_iter().map(|it| it.action)), ["CreateTags"]);

    let is_recorded =
        || cluster.aws.call("ec2", "DescribeLaunchTemplates", json!({})).to_string().contains("poolwright/notified");
    // Without the key, a run leaves the record alone.
    cluster.configure(&file([pool("web", 0, 3)]));
    cluster.apply(&["--plan", "grow.json"]).exits(0);
    assert!(is_recorded());
    cluster.run(&["drift"]).exits(0);
    cluster.run(&["release", "--all", "--yes"]).exits(0);
    assert!(!is_recorded());
}

#[test]
fn drift_is_told_once_by_a_state_file_and_writes_nothing() {
    let (hook, cluster) = (Webhook::start(), Cluster::applied(&max_size(2)));
    cluster.workspace.write("-it's mine.yaml", cluster.workspace.read("cluster.yaml"));
    let drift = |size: u32, event: &str| {
        cluster.edit_group(GROUP, "UpdateAutoScalingGroup", json!({"MaxSize": size}));
        cluster.aws.take_calls();
        let mut command = cluster.command(&["drift", "--file=-it's mine.yaml"]);
        command.env("POOLWRIGHT_STATE_DIR", "state").env("GITHUB_EVENT_NAME", event);
        run(command, &hook).exits(if size == 2 { 0 } else { 2 });
        cluster.assert_no_writes();
        hook.take()
    };
    assert_eq!(drift(8, "pull_request").len(), 0);
    hook.refuse(&[400]);
    assert_eq!([8, 8, 8, 9, 2].map(|size| drift(size, "").len()), [0, 1, 0, 1, 0]);
    let [told] = drift(9, "").try_into().unwrap();
    assert_eq!((&told["event"], &told["reason"]), (&json!("Drift"), &json!("edited by hand")));

    let pasted = shlex::split(told["nextCommand"].as_str().unwrap()).unwrap();
    let arguments = Vec::from_iter(pasted[1..].iter().map(String::as_str).chain(APPLY[1..].iter().copied()));
    cluster.run(&arguments).exits(0);
    assert_eq!(cluster.group(GROUP)["MaxSize"], 2);
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn watch_tells_of_an_edit_by_hand_and_of_a_broken_file() {
    let (hook, config) = (Webhook::start(), notifying(site::web(1, 0, json!({}))));
    let site = Site::start(ControlPlane::start(), &config, json!({}), 1);
    let hears = |expected: &[&str]| {
        let (began, mut heard) = (Instant::now(), Vec::new());
        while heard.len() < expected.len() && began.elapsed() < Duration::from_secs(150) {
            std::thread::sleep(Duration::from_millis(50));
            heard.extend(hook.take_events());
        }
        assert_eq!(heard, expected);
    };
    let watch =
        Running::start(site.command(&["watch", "--interval", "1s", "--listen", "127.0.0.1:0"]).env("HOOK", &hook.url));
    site.cluster.edit_group(GROUP, "UpdateAutoScalingGroup", json!({"MinSize": 0}));
    hears(&["Drift", "Started", "Finished"]);
    site.cluster.workspace.write("cluster.yaml", "worker: [");
    hears(&["Stopped"]);
    watch.signal("TERM").finish().exits(0);
    assert_eq!(hook.take_events(), NOTHING);
}
