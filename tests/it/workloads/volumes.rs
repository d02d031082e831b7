//! What ties a pod to its node or outlives it there: volumes, and load balancers' targets.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::manifests::{HOST, ZONE, deployment, labelled, stateful_set};
use super::stage::{HEALTHY, Stage, together, until};
use super::story::{Story, instance, name};
use crate::support::configs::{patched, waits};
use crate::support::site::APPLY;

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn no_pod_is_evicted_with_nowhere_to_go_and_no_node_ends_while_it_is_needed() {
    together![
        a_pod_with_a_local_volume_is_named_beforehand,
        a_pod_with_a_zonal_volume_is_named_beforehand,
        a_pod_with_a_local_volume_is_never_evicted,
        a_pod_with_a_zonal_volume_stays_when_replacements_land_elsewhere,
        the_fixture_moves_a_volume_only_after_a_slow_detach,
        a_node_waits_for_its_volume_to_detach,
        a_node_waits_for_a_shared_volume_although_its_pod_serves_elsewhere,
        a_node_waits_out_the_deregistration_delay,
    ];
}

/// Adds a bound claim, and gives the patch that makes a pod use it.
fn volume(story: &Story, mode: &str, source: Value, reach: Value) -> Value {
    let (name, size) = (&story.stage.name, json!({"storage": "1Gi"}));
    let spec =
        json!({"capacity": size, "accessModes": [mode], "nodeAffinity": {"required": {"nodeSelectorTerms": [reach]}}});
    let spec = patched(spec, source);
    story
        .stage
        .plane
        .apply(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}));
    story.add(json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
        "spec": {"volumeName": name, "accessModes": [mode], "resources": {"requests": size}},
    }));
    json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}})
}

/// A volume of the stand-in driver in zone a.
fn zonal_volume(story: &Story, mode: &str) -> Value {
    let source = json!({"csi": {"driver": "disk.stand-in.test", "volumeHandle": story.stage.name}});
    volume(story, mode, source, labelled(ZONE, "us-west-2a"))
}

#[derive(Clone, Copy)]
enum Disk {
    Local,
    Zonal,
}

/// A node in each of two zones, and a database tied to that in zone a, whose instance is given. Every new node lands
/// in zone b.
fn tied_database(stage: Stage, disk: Disk) -> (Story, BTreeSet<String>) {
    let story = Story::new(stage, 2);
    let node = story.nodes().into_iter().find(|node| node["metadata"]["labels"][ZONE] == "us-west-2a").unwrap();
    let pod = match disk {
        Disk::Local => {
            volume(&story, "ReadWriteOnce", json!({"local": {"path": "/data"}}), labelled(HOST, &name(&node)))
        }
        Disk::Zonal => zonal_volume(&story, "ReadWriteOnce"),
    };
    story.add(deployment("checkout", 2, json!({})));
    story.await_serving(&[("checkout", 2)]);
    story.add(stateful_set("ledger", pod));
    story.begin(&[("ledger", 1)]);
    story.cluster.aws.launch_next_in(&["us-west-2b"; 8]);
    story.change(HEALTHY, json!({"readyTimeout": "12s"}));
    (story, BTreeSet::from([instance(&node)]))
}

fn a_pod_with_a_local_volume_is_named_beforehand(stage: Stage) {
    let (story, _) = tied_database(stage, Disk::Local);
    let (plan, rehearsal) = (story.run(&["plan"]), story.run(&["rehearse"]));
    plan.exits(0).prints("ledger-0");
    rehearsal.exits(3).prints("ledger-0");
    story.assert_no_writes();
}

/// Nobody can tell beforehand where a replacement will land, so the rehearsal may or may not finish.
fn a_pod_with_a_zonal_volume_is_named_beforehand(stage: Stage) {
    let (story, _) = tied_database(stage, Disk::Zonal);
    let (plan, rehearsal) = (story.run(&["plan"]), story.run(&["rehearse"]));
    plan.exits(0).prints("ledger-0");
    assert!(matches!(rehearsal.prints("ledger-0").code, Some(0 | 3)));
    story.assert_no_writes();
}

/// The second run is the hourly one that follows.
fn roll_around_the_database(stage: Stage, disk: Disk) {
    let (story, host) = tied_database(stage, disk);
    for _ in 0..2 {
        let outcome = story.run(&APPLY);
        assert_eq!((story.evictions("ledger"), story.lowest("ledger")), (0, 1));
        outcome.exits(3).names("ledger-0");
        story.assert_at_rest(&host);
    }
    assert!(story.lowest("checkout") >= 1);
}

fn a_pod_with_a_local_volume_is_never_evicted(stage: Stage) {
    roll_around_the_database(stage, Disk::Local);
}

fn a_pod_with_a_zonal_volume_stays_when_replacements_land_elsewhere(stage: Stage) {
    roll_around_the_database(stage, Disk::Zonal);
}

/// A drain by hand, which shows that the stories below ask for nothing that the stand-in driver cannot do.
fn the_fixture_moves_a_volume_only_after_a_slow_detach(stage: Stage) {
    let story = Story::with(stage, 2, json!({"subnets": [{"name": "a"}]}));
    story.add(stateful_set("ledger", zonal_volume(&story, "ReadWriteOnce")));
    story.begin(&[("ledger", 1)]);
    let (plane, host) = (story.stage.plane, story.pods("ledger")[0]["spec"]["nodeName"].take());
    let attachments = || {
        let all = plane.list("/apis/storage.k8s.io/v1/volumeattachments");
        Vec::from_iter(all.into_iter().filter(|it| it["spec"]["nodeName"] == host))
    };
    plane.patch(&format!("/api/v1/nodes/{}", host.as_str().unwrap()), json!({"spec": {"unschedulable": true}}));
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "ledger-0"}});
    plane.create(&story.path("/api/v1", "pods/ledger-0/eviction"), eviction);

    until("a detach", || attachments().pop().filter(|it| it["metadata"]["deletionTimestamp"].is_string()));
    story.await_serving(&[("ledger", 1)]);
    assert_eq!(attachments(), [Value::Null; 0]);
    assert_eq!((story.evictions("ledger"), story.lowest("ledger")), (1, 0));
}

fn roll_with_a_volume(stage: Stage, mode: &str, workload: fn(Value) -> Value) {
    let story = Story::with(stage, 1, json!({"subnets": [{"name": "a"}]}));
    story.add(workload(zonal_volume(&story, mode)));
    story.begin(&[("ledger", 1)]);
    assert!(story.nodes()[0]["status"]["volumesAttached"].is_array());
    story.change(HEALTHY, json!({}));

    story.run(&APPLY).exits(0);
    story.assert_replaced();
    assert_eq!((story.evictions("ledger"), story.workloads().serving["ledger"]), (1, 1));
}

fn a_node_waits_for_its_volume_to_detach(stage: Stage) {
    roll_with_a_volume(stage, "ReadWriteOnce", |pod| stateful_set("ledger", pod));
}

/// Here waiting for the moved pod is not enough, as it needs no detach to start.
fn a_node_waits_for_a_shared_volume_although_its_pod_serves_elsewhere(stage: Stage) {
    roll_with_a_volume(stage, "ReadWriteMany", |pod| deployment("ledger", 1, pod));
}

fn a_node_waits_out_the_deregistration_delay(stage: Stage) {
    let story = Story::new(stage, 2);
    story.add(deployment("checkout", 2, json!({})));
    story.add(json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "checkout"},
        "spec": {"type": "LoadBalancer", "selector": {"app": "checkout"}, "ports": [{"port": 80}]},
    }));
    story.begin(&[("checkout", 2)]);
    story.change(HEALTHY, waits("3s", Some("10s")));

    story.run(&APPLY).exits(0);
    story.assert_replaced();
    // The observer hears of an exclusion a moment after it is made.
    let ended = story.terminations();
    assert!(ended.iter().all(|it| it.excluded_seconds >= Some(8.0)), "{ended:#?}");
}
