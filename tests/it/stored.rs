//! What earlier releases left in users' accounts, clusters and repositories. `tests/stored/capture.py` records it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::cluster::{Cluster, count};
use crate::support::configs::GROUP;
use crate::support::kubernetes::ControlPlane;
use crate::support::site::{APPLY, Site};
use crate::support::state::launch_data;

const RELEASE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/0.1.0");
/// Each goes on from the one before.
const SCENES: [&str; 4] = ["settled", "failed", "surging", "draining"];
const WORKLOAD: &str = include_str!("../stored/workload.yaml");
const WINDOWS_IMAGE: &str =
    "/aws/service/ami-windows-latest/Windows_Server-2022-English-Core-EKS_Optimized-1.34/image_id";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/default/deployments/web";
const PODS: &str = "/api/v1/namespaces/default/pods";

#[derive(Deserialize)]
struct Scene {
    writes: Vec<Value>,
    ids: Ids,
    nodes: BTreeMap<String, Value>,
    groups: BTreeMap<String, Value>,
}

/// Oldest first.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ids {
    instances: Vec<String>,
    templates: Vec<String>,
    replica_sets: Vec<String>,
}

fn stored(scene: &str, file: &str) -> String {
    fs::read_to_string(format!("{RELEASE}/{scene}/{file}")).unwrap()
}

fn pinned_image(scene: &str) -> Value {
    let lock: Value = serde_saphyr::from_str(&stored(scene, "cluster.lock.yaml")).unwrap();
    lock["images"].as_array().unwrap().iter().find(|entry| entry["pool"] == "web").unwrap()["id"].clone()
}

/// Puts a scene's files in the workspace, and the images that they name in the account.
fn check_out(cluster: &Cluster, scene: &str) {
    for file in ["cluster.yaml", "cluster.lock.yaml"] {
        cluster.workspace.write(file, stored(scene, file));
    }
    let lock: Value = serde_saphyr::from_str(&stored(scene, "cluster.lock.yaml")).unwrap();
    let images = Vec::from_iter(lock["images"].as_array().unwrap().iter().map(|entry| &entry["id"]));
    cluster.aws.seed(json!({ "images": images }));
}

/// `value`, with each recorded id replaced by the one that was made up in its place this time.
fn renamed(value: &Value, recorded: &[String], own: impl FnOnce() -> Vec<String>) -> Value {
    let text = value.to_string();
    if !recorded.iter().any(|id| text.contains(id)) {
        return value.clone();
    }
    let text = recorded.iter().zip(own()).fold(text, |text, (recorded, own)| text.replace(recorded, &own));
    serde_json::from_str(&text).unwrap()
}

/// Terminated ones included, oldest first.
fn launched(cluster: &Cluster) -> Vec<String> {
    let reply = cluster.aws.call("ec2", "DescribeInstances", json!({}));
    let instances = reply["Reservations"].as_array().unwrap().iter().flat_map(|it| it["Instances"].as_array().unwrap());
    instances.map(|instance| text(&instance["InstanceId"])).collect()
}

fn templates(cluster: &Cluster) -> Vec<String> {
    let reply = cluster.aws.call("ec2", "DescribeLaunchTemplates", json!({}));
    reply["LaunchTemplates"].as_array().unwrap().iter().map(|template| text(&template["LaunchTemplateId"])).collect()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// A group as a scene records it.
fn summary(group: &Value) -> Value {
    let each = |key: &str| group[key].as_array().unwrap().iter();
    let tags: Value = each("Tags").map(|tag| (text(&tag["Key"]), tag["Value"].clone())).collect();
    let state = |it: &Value| json!({"state": it["LifecycleState"], "version": it["LaunchTemplate"]["Version"]});
    let instances: Value = each("Instances").map(|it| (text(&it["InstanceId"]), state(it))).collect();
    json!({"tags": tags, "instances": instances})
}

fn instances_with(site: &Site, key: &str, value: &str) -> BTreeSet<String> {
    let group = summary(&site.cluster.group(GROUP));
    group["instances"].as_object().unwrap().iter().filter(|(_, it)| it[key] == value).map(|it| it.0.clone()).collect()
}

fn node_of(site: &Site, instance: &str) -> String {
    let nodes = site.plane.list("/api/v1/nodes");
    let node = nodes.iter().find(|node| text(&node["spec"]["providerID"]).ends_with(instance));
    text(&node.unwrap()["metadata"]["name"])
}

/// The account, the cluster and the workspace as the release left them in the scene `last`.
fn restore(plane: ControlPlane, last: &str) -> Site {
    let site = Site { cluster: Cluster::from_text(&stored(last, "cluster.yaml")), plane };
    site.cluster.aws.report_instances_to(&site.plane.kubelets(json!({})));
    // A seeded image is a Linux one, whereas this makes the fixture publish the image that the lock files name.
    site.cluster.aws.call("ssm", "GetParameter", json!({ "Name": WINDOWS_IMAGE }));
    for name in SCENES {
        let scene: Scene = serde_json::from_str(&stored(name, "state.json")).unwrap();
        check_out(&site.cluster, name);
        replay(&site.cluster, &scene);
        if name == last {
            furnish(&site, &scene);
            site.forget_calls();
            return site;
        }
    }
    panic!("there is no scene {last}");
}

fn replay(cluster: &Cluster, scene: &Scene) {
    let own = |value: &Value| {
        let value = renamed(value, &scene.ids.templates, || templates(cluster));
        renamed(&value, &scene.ids.instances, || launched(cluster))
    };
    for write in &scene.writes {
        cluster.aws.call(&text(&write["service"]), &text(&write["action"]), own(&write["params"]));
    }
    for (name, recorded) in &scene.groups {
        assert_eq!(summary(&cluster.group(name)), own(recorded), "the replay did not arrive at the recorded {name}");
    }
}

/// Starts the pods, and then marks the nodes.
fn furnish(site: &Site, scene: &Scene) {
    site.plane.wait_for("/api/v1/nodes", |nodes| {
        let nodes = nodes["items"].as_array().unwrap();
        nodes.len() == site.instances().len() && nodes.iter().all(|node| node["spec"]["taints"].is_null())
    });
    site.plane.apply_yaml(WORKLOAD);
    site.plane.wait_for(DEPLOYMENT, |it| it["status"]["readyReplicas"] == it["spec"]["replicas"]);
    let replica_set = text(&site.plane.list("/apis/apps/v1/replicasets")[0]["metadata"]["uid"]);
    let nodes = renamed(&json!(scene.nodes), &scene.ids.instances, || launched(&site.cluster));
    for (instance, marks) in renamed(&nodes, &scene.ids.replica_sets, || vec![replica_set]).as_object().unwrap() {
        site.plane.patch(&format!("/api/v1/nodes/{}", node_of(site, instance)), marks.clone());
    }
}

/// The instances that are on version 3, which the interrupted rollout is for, or on version 4, which is the same with
/// today's user data. Each has the names of its pods.
fn replaced(site: &Site) -> BTreeMap<String, BTreeSet<String>> {
    let with_pods = |instance: String| {
        let pods = site.plane.list(&format!("{PODS}?fieldSelector=spec.nodeName={}", node_of(site, &instance)));
        (instance, pods.iter().map(|pod| text(&pod["metadata"]["name"])).collect())
    };
    ["3", "4"].into_iter().flat_map(|number| instances_with(site, "version", number)).map(with_pods).collect()
}

/// That rollout is over, and has left alone what was [`replaced`] `before`.
#[track_caller]
fn assert_finished(site: &Site, before: &BTreeMap<String, BTreeSet<String>>) {
    let after = replaced(site);
    assert_eq!([before.len(), after.len(), site.instances().len()], [2, 3, 3], "from {before:?} to {after:?}");
    for (instance, pods) in before {
        assert!(after.get(instance).is_some_and(|now| pods.is_subset(now)), "from {before:?} to {after:?}");
    }
    site.assert_settled();
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_settled_cluster_keeps_its_nodes_and_its_lock_file_and_saved_plan_are_still_read() {
    let plane = ControlPlane::start();
    let site = restore(plane, "settled");

    // Today's user data makes a new template version, which nobody reviewed in the saved plan.
    check_out(&site.cluster, "upgrade");
    site.cluster.workspace.write("plan.json", stored("upgrade", "plan.json"));
    site.run(&["apply", "--yes", "--plan", "plan.json"]).exits(1).says("the saved plan is stale");
    site.cluster.assert_no_writes();

    check_out(&site.cluster, "settled");
    let (before, plan) = (site.instances(), site.cluster.plan());
    let keeps_nodes = |it: &Value| it["kind"] == "warmPool" || (it["action"] == "update" && it["kind"] != "nodes");
    assert!(plan.iter().all(keeps_nodes), "{plan:#?}");
    site.run(&APPLY).exits(0);
    assert_eq!(site.instances(), before);
    site.assert_settled();
    site.run(&["drift"]).exits(0);

    // Only the lock file names this image: it is neither the one last applied nor the published one.
    check_out(&site.cluster, "upgrade");
    let has_begun = || !instances_with(&site, "state", "Standby").is_empty();
    if let Some(ended) = site.spawn(&APPLY).kill_when(has_begun) {
        ended.exits(0);
    }
    assert_eq!(launch_data(&site.cluster.aws, &site.cluster.group(GROUP))["ImageId"], pinned_image("upgrade"));
    assert_ne!(pinned_image("upgrade"), pinned_image("settled"));
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_version_whose_canary_failed_is_still_refused() {
    let plane = ControlPlane::start();
    let site = restore(plane, "failed");
    let before = site.instances();

    site.run(&APPLY).exits(3).says("roll --retry");
    assert_eq!(count(&site.cluster.aws.take_calls(), "EnterStandby"), 0);
    assert_eq!(launch_data(&site.cluster.aws, &site.cluster.group(GROUP))["ImageId"], pinned_image("settled"));
    assert_eq!(site.instances(), before);
    site.assert_unharmed();
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_rollout_that_was_killed_with_a_node_in_standby_is_finished() {
    let plane = ControlPlane::start();
    let site = restore(plane, "surging");
    let before = replaced(&site);

    site.run(&APPLY).exits(0);
    assert_finished(&site, &before);
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_rollout_that_was_killed_in_a_drain_keeps_the_node_until_the_evicted_pod_is_ready() {
    // A slow machine can only hide a fault behind this, and never fail the test.
    const WATCHED_FOR: Duration = Duration::from_secs(8);
    let plane = ControlPlane::start();
    let site = restore(plane, "draining");
    let before = replaced(&site);
    let draining = instances_with(&site, "state", "Standby").pop_first().unwrap();
    let successor = evict_the_pod_of(&site, &node_of(&site, &draining));
    set_ready(&site, &successor, "False");
    site.plane.wait_for(DEPLOYMENT, |it| it["status"]["unavailableReplicas"] == 1);

    let run = site.spawn(&APPLY).until_it_says("web: ");
    let (since, mut kept) = (Instant::now(), true);
    while kept && since.elapsed() < WATCHED_FOR {
        std::thread::sleep(Duration::from_millis(200));
        kept = site.instances().contains(&draining);
    }
    let said = run.said();
    if !site.plane.get(&format!("{PODS}/{successor}")).is_null() {
        set_ready(&site, &successor, "True");
    }
    run.finish().exits(0);
    assert_finished(&site, &before);
    assert!(kept, "{draining} was terminated while pod {successor} was not Ready:\n{said}");
}

/// As the release had when it was killed. Gives the name of the pod that is made in its place, once that runs.
fn evict_the_pod_of(site: &Site, node: &str) -> String {
    let name = |pod: &Value| text(&pod["metadata"]["name"]);
    let before = site.plane.list(PODS);
    let evicted = Vec::from_iter(before.iter().filter(|pod| pod["spec"]["nodeName"] == node).map(name));
    assert_eq!(evicted.len(), 1, "the pods are not spread evenly");
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": evicted[0]}});
    site.plane.create(&format!("{PODS}/{}/eviction", evicted[0]), eviction);
    let after = site.plane.wait_for(PODS, |pods| {
        let pods = pods["items"].as_array().unwrap();
        let has_moved = |pod: &Value| pod["spec"]["nodeName"] != node && pod["status"]["phase"] == "Running";
        pods.len() == before.len() && pods.iter().all(has_moved)
    });
    let mut names = after["items"].as_array().unwrap().iter().map(name);
    names.find(|it| !before.iter().any(|pod| name(pod) == *it)).unwrap()
}

fn set_ready(site: &Site, pod: &str, status: &str) {
    let path = format!("{PODS}/{pod}/status");
    let mut conditions = site.plane.get(&path)["status"]["conditions"].take();
    let readiness = |it: &&mut Value| it["type"] == "Ready" || it["type"] == "ContainersReady";
    for condition in conditions.as_array_mut().unwrap().iter_mut().filter(readiness) {
        condition["status"] = status.into();
    }
    site.plane.patch(&path, json!({"status": {"conditions": conditions}}));
}
