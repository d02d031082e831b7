//! Rollouts by `apply`, against moto and a real control plane. Starting one is slow, so each test tells a long story.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::cluster::{Cluster, count};
use crate::support::configs::{GROUP, TARGET_GROUP, file, patched, pool};
use crate::support::kubernetes::ControlPlane;
use crate::support::site::{APPLY, HELD, IMAGES, Site, web};
use crate::support::state::launch_data;
use crate::support::workspace::Running;

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_pool_under_a_budget_is_rolled_shrunk_and_deleted_without_losing_a_pod() {
    let plane = ControlPlane::start();
    let site = Site::start(plane, &file([web(3, 0, json!({}))]), json!({}), 3);
    let old = site.instances();

    let at = |hours| (Timestamp::now() + SignedDuration::from_hours(hours)).strftime("%H:%M").to_string();
    site.cluster.configure(&file([web(3, 1, json!({"windows": [{"start": at(6), "end": at(7)}]}))]));
    site.run(&APPLY).exits(0).prints("outside the pool's rollout windows");
    site.run(&["drift"]).exits(0);
    assert_eq!(site.instances(), old);
    site.assert_unharmed();

    site.cluster.configure(&file([web(3, 1, json!({"maxSurge": 2}))]));
    site.run(&["status"]).exits(0).prints("3 of 3 outdated").prints("Amazon Linux 2023");
    site.run(&APPLY).exits(0).prints("1 canary, then 2 at a time").says("is terminated");
    assert!(site.instances().len() == 3 && site.instances().is_disjoint(&old));
    site.assert_settled();

    site.cluster.configure(&file([web(1, 1, json!({}))]));
    site.run(&APPLY).exits(0);
    assert_eq!(site.instances().len(), 1);
    site.assert_settled();

    site.cluster.configure(&file([pool("spare", 1, 1)]));
    site.run(&APPLY).exits(3).prints("--allow-delete");
    assert_eq!(site.instances().len(), 1);
    site.run(&["apply", "--yes", "--allow-delete"]).exits(0);
    assert_eq!(site.cluster.group(GROUP), Value::Null);
    site.assert_settled();
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_blocked_drain_is_foreseen_named_and_resumable_on_a_lone_node_without_a_provider_id() {
    let plane = ControlPlane::start();
    let admin = &plane.admin;
    let server = json!({"endpoint": admin.server, "certificateAuthority": admin.certificate_authority, "serviceCIDR": "10.96.0.0/16"});
    let config = |image, rollout| {
        patched(file([web(1, image, rollout)]), json!({"apiServer": server, "kubernetesVersion": "1.34"}))
    };
    let site = Site::start(plane, &config(0, json!({})), json!({"custom_host_names": true, "provider_ids": false}), 1);
    let old = site.instances();
    site.allow_disruptions(0);

    site.cluster.configure(&config(1, json!({"drainTimeout": "3s"})));
    site.run(&["plan"]).exits(0).prints("will block: budget default/keep-web").prints(HELD);
    site.run(&["drift"]).exits(2);
    site.run(&["status"]).exits(0).prints("host-");
    site.run(&["rehearse"]).exits(3).prints("An apply would stop").prints("gave up waiting for host-").prints(HELD);
    site.assert_no_writes();

    let gave_up = site.run(&APPLY).exits(3).says("web: waiting for host-");
    for moment in ["web: waiting for host-", "gave up waiting for host-"] {
        let names_both = |line: &str| line.contains(moment) && line.contains("keep-web") && line.contains(HELD);
        assert!(gave_up.stderr.lines().any(names_both), "{moment}: {gave_up}");
    }
    assert!(site.plane.list("/api/v1/nodes").iter().all(|node| node["spec"]["unschedulable"].is_null()));

    site.cluster.configure(&config(1, json!({})));
    let first = site.spawn(&APPLY).until_it_says(HELD);
    site.cluster.aws.take_calls();
    site.run(&APPLY).exits(3).says("another run holds the cluster's Lease");
    site.cluster.assert_no_writes();
    first.signal("INT").finish().exits(3).says("interrupted by SIGINT");

    let status = site.status();
    let draining = status["nodes"].as_array().unwrap().iter().find(|node| node["stage"] == "draining");
    let name = draining.unwrap()["node"].as_str().unwrap();
    let node = format!("/api/v1/nodes/{name}");
    assert_eq!(site.plane.get(&node)["spec"]["unschedulable"], Value::Null, "the stop left it cordoned");
    let second = site.spawn(&APPLY).until_it_says(HELD);
    assert_eq!(site.plane.get(&node)["spec"]["unschedulable"], true, "it was drained without a cordon");
    second.signal("TERM").finish().exits(3).says("interrupted by SIGTERM");

    site.allow_disruptions(1);
    site.run(&APPLY).exits(0);
    let new = site.instances();
    assert!(new.len() == 1 && new.is_disjoint(&old));
    site.assert_settled();

    site.run(&["roll", "--yes", "--node", site.status()["nodes"][0]["node"].as_str().unwrap()]).exits(0);
    assert!(site.instances().is_disjoint(&new));
    site.assert_settled();
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_load_balanced_pool_turns_back_from_a_failed_canary_and_is_retried_on_request() {
    let plane = ControlPlane::start();
    let config =
        |image, rollout| file([patched(web(2, image, rollout), json!({"targetGroup": {"arns": [TARGET_GROUP]}}))]);
    let site = Site::start(plane, &config(0, json!({})), json!({"never_join": [IMAGES[1]]}), 2);

    site.cluster.configure(&config(1, json!({"readyTimeout": "5s"})));
    site.run(&APPLY).exits(3).says("the canary failed").says("launches version 1 again");
    assert_eq!(launch_data(&site.cluster.aws, &site.cluster.group(GROUP))["ImageId"], IMAGES[0]);
    let images = || Vec::from_iter(site.status()["nodes"].as_array().unwrap().iter().map(|node| node["image"].clone()));
    assert_eq!(images(), [IMAGES[0]; 2]);
    site.assert_unharmed();

    site.plane.kubelets(json!({}));
    site.cluster.configure(&config(1, json!({"maxSurge": 2})));
    site.run(&APPLY).exits(3).says("roll --retry");
    assert_eq!(count(&site.cluster.aws.take_calls(), "EnterStandby"), 0);
    site.run(&["roll", "--yes", "--retry"]).exits(0);
    assert_eq!(images(), [IMAGES[1]; 2]);
    let health = site.cluster.aws.call("elbv2", "DescribeTargetHealth", json!({"TargetGroupArn": TARGET_GROUP}));
    assert!(site.instances().iter().all(|id| health.to_string().contains(id)), "{health}");
    site.assert_settled();

    site.run(&["roll", "--yes", "--all"]).exits(0);
    let calls = site.cluster.aws.take_calls();
    let (surge, end) = ("EnterStandby", "TerminateInstanceInAutoScalingGroup");
    let moves = calls.iter().map(|call| call.action.as_str()).filter(|action| [surge, end].contains(action));
    assert_eq!(Vec::from_iter(moves), [surge, end, surge, end]);
    assert!(count(&calls, "DescribeTargetHealth") > 0);

    // The same control plane is a stranger to another account.
    let other = Cluster::applied(&file([web(1, 0, json!({}))]));
    site.forget_calls();
    for (image, arguments) in [(0, &["roll", "--yes", "--all"][..]), (1, &APPLY)] {
        other.configure(&file([web(1, image, json!({}))]));
        let mut command = other.command(arguments);
        Running::start(command.arg("--kubeconfig").arg(&site.plane.admin.kubeconfig))
            .finish()
            .exits(1)
            .says("is not cluster prod");
    }
    other.assert_no_writes();
    site.assert_no_writes();
}

#[test]
fn with_kubernetes_out_of_reach_commands_say_what_they_could_not_do() {
    let cluster = Cluster::applied(&file([web(2, 0, json!({}))]));
    let old = cluster.instances(GROUP);
    cluster.configure(&file([web(1, 1, json!({}))]));
    cluster.run(&["plan"]).exits(0).prints("budgets and pods were not checked");
    cluster.run(&["drift"]).exits(2).prints("budgets and pods were not checked");
    cluster.run(&["status"]).exits(0).prints("nodes are not shown").prints("2 of 2 outdated");
    cluster.run(&["rehearse"]).exits(0).prints("without Kubernetes");
    cluster.run(&APPLY).exits(1).says("apply --skip-rollout");
    cluster.assert_no_writes();

    let skipped = cluster.apply(&[]).exits(3).prints("--skip-rollout leaves the nodes as they are");
    skipped.says("nodes have to be drained first");
    assert_eq!(cluster.instances(GROUP), old);
}
