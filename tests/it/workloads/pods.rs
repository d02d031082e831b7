//! Pods that an eviction does not simply move.

use std::collections::BTreeSet;

use serde_json::json;

use super::manifests::{HOST, budget, deployment, job, labelled, slow_to_start, spread};
use super::stage::{HEALTHY, Stage, together, until};
use super::story::{Story, name};
use crate::support::site::APPLY;

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn each_pod_moves_in_the_way_that_its_workload_can_bear() {
    together![
        pods_that_tolerate_every_taint_are_evicted_once,
        a_custom_controllers_per_node_pods_stay,
        a_hard_spread_by_host_name_rolls,
        a_job_that_an_eviction_would_fail_is_waited_for,
        pod_surge_gets_past_min_available_on_one_replica,
        pod_surge_does_not_get_past_max_unavailable_zero,
    ];
}

fn pods_that_tolerate_every_taint_are_evicted_once(stage: Stage) {
    let story = Story::new(stage, 1);
    // The preference makes sure of what otherwise depends on the scheduler's scores: they come back.
    let home = json!([{"weight": 100, "preference": labelled(HOST, &name(&story.nodes()[0]))}]);
    let clinging = json!({"spec": {
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": home}},
        "topologySpreadConstraints": null,
    }});
    story.add(deployment("limpet", 2, clinging));
    story.add(deployment("checkout", 2, json!({})));
    story.begin(&[("limpet", 2), ("checkout", 2)]);
    story.change(HEALTHY, json!({"drainTimeout": "45s"}));

    let outcome = story.run(&APPLY);
    assert!((1..=2).contains(&story.evictions("limpet")));
    outcome.exits(0).names("limpet");
    story.assert_at_rest(&BTreeSet::new());
    story.await_serving(&[("limpet", 2), ("checkout", 2)]);
}

fn a_custom_controllers_per_node_pods_stay(stage: Stage) {
    let story = Story::new(stage, 2);
    // Any kind that poolwright does not know will do for the controller.
    let owner = story.add(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "probe"}}));
    let uid = &owner["metadata"]["uid"];
    for node in story.nodes().iter().map(name) {
        story.add(json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {
                "name": format!("probe-{node}"), "labels": {"app": "probe"},
                "annotations": {"cluster-autoscaler.kubernetes.io/daemonset-pod": "true"},
                "ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "probe", "uid": uid, "controller": true}],
            },
            "spec": {"nodeSelector": {HOST: node}, "containers": [{"name": "main", "image": "none"}]},
        }));
    }
    story.add(deployment("checkout", 2, json!({})));
    story.begin(&[("probe", 2), ("checkout", 2)]);
    story.change(HEALTHY, json!({}));

    story.run(&APPLY).exits(0);
    story.assert_replaced();
    assert_eq!(story.evictions("probe"), 0);
}

/// The scheduler counts the emptied node as a domain, so the last pod to leave it stays Pending until it is gone.
fn a_hard_spread_by_host_name_rolls(stage: Stage) {
    let story = Story::new(stage, 2);
    let pod = json!({"spec": {"topologySpreadConstraints": [spread("checkout", "DoNotSchedule")]}});
    story.add(deployment("checkout", 4, pod));
    story.begin(&[("checkout", 4)]);
    story.change(HEALTHY, json!({"readyTimeout": "30s"}));

    story.run(&APPLY).exits(0);
    story.assert_replaced();
    story.await_serving(&[("checkout", 4)]);
    assert!(story.lowest("checkout") >= 3);
}

fn a_job_that_an_eviction_would_fail_is_waited_for(stage: Stage) {
    let story = Story::new(stage, 1);
    story.add(job("invoices"));
    story.add(deployment("checkout", 2, json!({})));
    story.begin(&[("invoices", 1), ("checkout", 2)]);
    let pod = name(&story.pods("invoices")[0]);
    story.change(HEALTHY, json!({}));

    let running = story.spawn(&APPLY);
    until("the run to come to the Job", || {
        (running.said().contains(&pod) || story.evictions("invoices") > 0).then_some(())
    });
    if story.evictions("invoices") == 0 {
        let ending = json!({"metadata": {"annotations": {"stand-in/end-seconds": "6"}}});
        story.stage.plane.patch(&story.path("/api/v1", &format!("pods/{pod}")), ending);
    }
    story.finish(running).exits(0);
    let ended = |job: &serde_json::Value| job["status"]["succeeded"] == 1 || job["status"]["failed"] == 1;
    let job = story.stage.plane.wait_for(&story.path("/apis/batch/v1", "jobs/invoices"), ended);
    assert_eq!(job["status"]["succeeded"], 1, "{}", job["status"]);
    story.assert_replaced();
}

fn pod_surge_gets_past_min_available_on_one_replica(stage: Stage) {
    let story = Story::new(stage, 1);
    story.add(deployment("console", 1, slow_to_start()));
    story.add(budget("console", json!({"minAvailable": 1})));
    story.begin(&[("console", 1)]);
    story.change(HEALTHY, json!({"drainTimeout": "45s"}));

    story.run(&APPLY).exits(0);
    story.assert_replaced();
    assert_eq!((story.evictions("console"), story.lowest("console"), story.pods("console").len()), (1, 1, 1));
}

/// The API server would allow the eviction after a surge, but such a budget means that its owner wants to be asked.
fn pod_surge_does_not_get_past_max_unavailable_zero(stage: Stage) {
    let story = Story::new(stage, 1);
    story.add(deployment("console", 1, json!({})));
    story.add(budget("console", json!({"maxUnavailable": 0})));
    story.begin(&[("console", 1)]);
    let before = story.pods("console");
    story.change(HEALTHY, json!({"drainTimeout": "10s", "readyTimeout": "15s"}));

    story.run(&APPLY).exits(3).names(&name(&before[0]));
    assert_eq!(story.pods("console"), before);
    story.assert_at_rest(&story.old);
}
