//! `docs/incidents.md`, with each command typed as it stands there, against moto and a real control plane.

use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::{GROUP, file, patched, pool};
use crate::support::kubernetes::ControlPlane;
use crate::support::site::{APPLY, HELD, IMAGES, Site, web};
use crate::support::state::launch_data;
use crate::support::workspace::{Outcome, Running};

const PAGE: &str = include_str!("../../docs/incidents.md");

/// The lines of each block of commands under a heading.
fn blocks(heading: &str) -> Vec<Vec<&'static str>> {
    let section = PAGE.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    section.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap().lines().collect()).collect()
}

/// Runs a block, each line of which has to succeed, and gives the last one's outcome.
#[track_caller]
fn type_in(command: impl Fn(&[&str]) -> Command, lines: &[&str], node: &str) -> Outcome {
    let run = |line: &&str| {
        let words = Vec::from_iter(line.split(' ').map(|word| if word == "NODE" { node } else { word }));
        let mut command = command(&words[1..]);
        if words[0] == "git" {
            let folder = command.get_current_dir().unwrap().to_owned();
            command = Command::new("git");
            command
                .args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
                .args(&words[1..])
                .current_dir(folder);
        }
        Running::start(&mut command).finish().exits(0)
    };
    lines.iter().map(run).collect::<Vec<_>>().pop().unwrap()
}

fn pools(image: usize) -> Value {
    let on_image = |name, size| patched(pool(name, size, 2), json!({"amiId": IMAGES[image]}));
    let tainted = json!({"taints": [{"key": "other", "effect": "NoSchedule"}]});
    file([on_image("idle", 0), web(2, image, json!({})), patched(on_image("later", 0), tainted)])
}

fn launches(site: &Site) -> [Value; 3] {
    ["prod-idle", GROUP, "prod-later"]
        .map(|name| launch_data(&site.cluster.aws, &site.cluster.group(name))["ImageId"].take())
}

fn sizes(cluster: &Cluster) -> Value {
    let group = cluster.group(GROUP);
    json!([group["MinSize"], group["MaxSize"]])
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_live_rollout_is_stopped_resumed_and_taken_back_and_one_node_is_removed_meanwhile() {
    let plane = ControlPlane::start();
    let site = Site::start(plane, &pools(0), json!({}), 2);
    let typed = |lines: &[&str], node: &str| type_in(|words| site.command(words), lines, node);
    let ([stop, go_on], [abort, revert], [remove]) = (
        <[_; 2]>::try_from(blocks("Stop")).unwrap(),
        <[_; 2]>::try_from(blocks("Go back")).unwrap(),
        <[_; 1]>::try_from(blocks("Remove one node")).unwrap(),
    );
    let commit = |image| {
        site.cluster.configure(&pools(image));
        site.cluster.workspace.commit();
    };
    commit(0);

    commit(1);
    site.allow_disruptions(0);
    let run = site.spawn(&APPLY).until_it_says(HELD);
    typed(&stop, "").prints("rollout paused");
    site.allow_disruptions(1);
    run.finish().exits(0);
    site.run(&APPLY).exits(0).prints("paused");
    assert!(launches(&site)[0] == IMAGES[0] && launches(&site)[2] == IMAGES[0]);
    typed(&go_on, "");
    assert_eq!(launches(&site), [IMAGES[1]; 3]);
    site.assert_settled();

    commit(2);
    site.allow_disruptions(0);
    let run = site.spawn(&APPLY).until_it_says(HELD);
    typed(&abort, "").says("aborted in cluster prod: web");
    assert_eq!(launches(&site), [IMAGES[1]; 3]);
    site.allow_disruptions(1);
    run.finish().exits(3);
    site.run(&APPLY).exits(3).says("pool idle: the same change failed its canary or was aborted in pool web");
    assert_eq!(launches(&site), [IMAGES[1]; 3]);

    let sick = site.status()["nodes"][0].take();
    typed(&remove, sick["node"].as_str().unwrap());
    assert!(!site.instances().contains(sick["instance"].as_str().unwrap()));
    assert_eq!(launches(&site), [IMAGES[1]; 3]);
    typed(&revert, "");
    site.assert_settled();
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_pool_grows_beside_a_live_rollout_and_a_request_waits_for_its_window() {
    let plane = ControlPlane::start();
    let site = Site::start(plane, &file([web(2, 0, json!({}))]), json!({}), 2);
    let typed = |lines: &[&str]| type_in(|words| site.command(words), lines, "");
    let [grow, clear, only_grow] = <[_; 3]>::try_from(blocks("Grow now")).unwrap();

    site.cluster.configure(&file([web(2, 1, json!({}))]));
    site.allow_disruptions(0);
    let run = site.spawn(&APPLY).until_it_says(HELD);
    typed(&grow);
    assert_eq!(sizes(&site.cluster), json!([4, 6]));
    site.allow_disruptions(1);
    run.finish().exits(0);
    for command in ["status", "plan", "drift"] {
        site.run(&[command]).exits(0).prints("overrides its sizes with min 4, max 6 until 20");
    }
    assert_eq!(site.status()["sizeOverride"]["max"], 6);
    typed(&clear);
    assert_eq!((sizes(&site.cluster), site.instances().len()), (json!([2, 2]), 2));
    site.assert_settled();

    let at = |hours| (Timestamp::now() + SignedDuration::from_hours(hours)).strftime("%H:%M").to_string();
    site.cluster.configure(&file([web(3, 1, json!({"windows": [{"start": at(6), "end": at(7)}]})), pool("new", 0, 1)]));
    typed(&only_grow);
    assert_eq!((sizes(&site.cluster), site.cluster.group("prod-new")), (json!([3, 3]), Value::Null));
    let sick = site.status()["nodes"][0]["instance"].as_str().unwrap().to_owned();
    site.run(&["roll", "--yes", "--node", &sick]).exits(0).prints("record the request for 1 node");
    assert!(site.instances().contains(&sick));
    site.run(&["status"]).exits(0).prints("requested");
    site.cluster.configure(&file([web(3, 1, json!({}))]));
    site.run(&APPLY).exits(0).prints("because of a request");
    assert!(!site.instances().contains(&sick));
    site.assert_settled();
}

#[test]
fn scale_needs_no_kubernetes_and_refuses_what_makes_no_sense() {
    let cluster = Cluster::applied(&file([pool("web", 1, 8)]));
    cluster.run(&["scale", "web"]).exits(1).says("--min");
    cluster.run(&["scale", "wbe", "--min", "3"]).exits(1).says("did you mean web");
    cluster.run(&["scale", "web", "--min", "3", "--max", "2"]).exits(1).says("--min 3 is above --max 2");
    cluster.run(&["scale", "web", "--min", "3", "--for", "1000h"]).exits(1).says("at most 720h");
    cluster.assert_no_writes();

    cluster.run(&["scale", "web", "--min", "3", "--max", "5"]).exits(0);
    assert_eq!((sizes(&cluster), cluster.instances(GROUP).len()), (json!([3, 5]), 3));
    cluster.run(&["scale", "web", "--max", "1", "--yes"]).exits(3).says("have to be drained");
    assert_eq!(cluster.instances(GROUP).len(), 3);
}

#[test]
fn an_older_commit_is_applied_on_request_and_then_counts_as_the_newest() {
    let cluster = Cluster::new(&file([pool("web", 0, 1), pool("batch", 0, 1)]));
    let older = cluster.workspace.commit();
    cluster.configure(&file([pool("web", 0, 2), pool("batch", 0, 2)]));
    cluster.workspace.commit();
    cluster.apply(&[]).exits(0);

    cluster.workspace.check_out(older);
    cluster.apply(&[]).exits(1).says("--allow-older");
    type_in(
        |words| cluster.command(&[words, &["--skip-rollout", "--pool", "web"]].concat()),
        &blocks("After a force-push")[0],
        "",
    );
    cluster.apply(&[]).exits(0);
    assert_eq!(cluster.group("prod-batch")["MaxSize"], 1);
}
