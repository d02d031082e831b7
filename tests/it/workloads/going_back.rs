//! The canary's verdict, and going back without draining a node that is well.

use serde_json::{Value, json};

use super::approval::{an_abort_in_its_place_boots_nothing, an_approval_finishes_the_rollout};
use super::manifests::{deployment, stateful_set};
use super::stage::{HEALTHY, NEVER_JOINS, OLD, Stage, together, until};
use super::story::{Story, instance, name};
use crate::support::cluster::count;
use crate::support::site::APPLY;

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn only_a_proven_version_goes_on_and_going_back_harms_nobody() {
    together![
        the_old_node_returns_when_the_canary_fails_a_gate,
        skipping_a_node_in_standby_returns_it,
        aborting_returns_a_node_in_standby,
        reverting_returns_a_node_in_standby,
        a_canary_that_the_autoscaler_removes_unregistered_has_failed,
        without_surge_the_canary_goes_in_place_under_a_full_reservation,
        the_proven_mark_is_written_again_if_its_write_fails,
        an_approval_finishes_the_rollout,
        an_abort_in_its_place_boots_nothing,
    ];
}

fn gated(ready_timeout: &str) -> Value {
    json!({"readinessGates": [{"label": "warmed"}], "readyTimeout": ready_timeout})
}

fn the_old_node_returns_when_the_canary_fails_a_gate(stage: Stage) {
    let story = Story::new(stage, 2);
    story.add(deployment("checkout", 4, json!({})));
    story.begin(&[("checkout", 4)]);
    story.change(HEALTHY, gated("10s"));

    story.run(&APPLY).exits(3).names("warmed");
    assert_eq!((story.evictions("checkout"), story.lowest("checkout")), (0, 4));
    story.assert_went_back();
}

/// A killed run has left the only old node, whose name is given, in Standby. Its replacement could take its pod.
fn stuck_in_standby(stage: Stage) -> (Story, String) {
    let story = Story::new(stage, 1);
    story.add(stateful_set("ledger", json!({})));
    story.begin(&[("ledger", 1)]);
    let node = name(&story.nodes()[0]);
    // The gate holds the run at this point for as long as it takes to kill it.
    story.change(HEALTHY, gated("5m"));
    let running = story.spawn(&APPLY);
    let new = until("a replacement", || story.nodes().into_iter().find(|it| !story.old.contains(&instance(it))));
    drop(running);
    assert!(story.old.iter().all(|id| story.states()[id] == "Standby"));

    let plane = story.stage.plane;
    plane.patch(&format!("/api/v1/nodes/{}", name(&new)), json!({"metadata": {"labels": {"warmed": "true"}}}));
    story.change(HEALTHY, gated("1m"));
    // This saves waiting for the killed run's Lease to run out.
    let requests = story.stage.take_requests();
    let lease = requests.iter().find(|it| it.resource == "leases" && !it.name.is_empty()).unwrap();
    plane.delete(&format!("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{}", lease.name));
    (story, node)
}

#[track_caller]
fn assert_returned(story: &Story) {
    assert_eq!((story.evictions("ledger"), story.lowest("ledger")), (0, 1));
    story.assert_at_rest(&story.old);
}

fn skipping_a_node_in_standby_returns_it(stage: Stage) {
    let (story, node) = stuck_in_standby(stage);
    story.run(&["roll", "--yes", "--skip-node", &node]).exits(0);
    assert_returned(&story);
}

fn aborting_returns_a_node_in_standby(stage: Stage) {
    let (story, _) = stuck_in_standby(stage);
    story.run(&["roll", "--yes", "--abort"]).exits(0);
    assert_returned(&story);
    assert_eq!(story.image(), OLD);
}

fn reverting_returns_a_node_in_standby(stage: Stage) {
    let (story, _) = stuck_in_standby(stage);
    story.change(OLD, json!({}));
    story.run(&APPLY).exits(0);
    assert_returned(&story);
    assert_eq!(story.image(), OLD);
}

fn a_canary_that_the_autoscaler_removes_unregistered_has_failed(stage: Stage) {
    let mut story = Story::with(stage, 2, json!({"autoScalingGroup": {"minSize": 1, "maxSize": 3}}));
    // The autoscaler removes nothing from a group at its minimum.
    story.cluster.edit_group(&story.group, "SetDesiredCapacity", json!({"DesiredCapacity": 2}));
    story.old = story.states().into_keys().collect();
    story.add(deployment("checkout", 4, json!({})));
    story.begin(&[("checkout", 4)]);
    story.change(NEVER_JOINS, json!({"readyTimeout": "40s"}));

    let running = story.spawn(&APPLY);
    let canary = until("a canary", || story.states().into_keys().find(|id| !story.old.contains(id)));
    let aws = &story.cluster.aws;
    aws.take_calls();
    until("the run to see it", || (count(&aws.take_calls(), "DescribeAutoScalingGroups") > 0).then_some(()));
    let removal = json!({"InstanceId": canary, "ShouldDecrementDesiredCapacity": true});
    aws.call("autoscaling", "TerminateInstanceInAutoScalingGroup", removal);

    story.finish(running).exits(3).names(&canary);
    assert_eq!((story.evictions("checkout"), story.lowest("checkout")), (0, 4));
    story.assert_went_back();
}

fn without_surge_the_canary_goes_in_place_under_a_full_reservation(stage: Stage) {
    let story = Story::new(stage, 2);
    story.add(deployment("checkout", 2, json!({})));
    story.begin(&[("checkout", 2)]);
    story.cluster.aws.cap_instances(2);
    story.change(HEALTHY, json!({"maxSurge": 0, "maxUnavailable": 1, "readyTimeout": "30s"}));

    story.run(&APPLY).exits(0);
    story.assert_replaced();
    assert!(story.lowest("checkout") >= 1);
}

/// A run that takes over knows only by this mark that the version needs no second canary.
fn the_proven_mark_is_written_again_if_its_write_fails(stage: Stage) {
    let story = Story::new(stage, 2);
    story.add(deployment("checkout", 2, json!({})));
    story.begin(&[("checkout", 2)]);
    story.change(HEALTHY, json!({}));
    // An error that is not retried within the call.
    story.cluster.aws.fault(json!({
        "kind": "fail", "action": "CreateOrUpdateTags", "containing": "proven=", "code": "ValidationError", "times": 1,
    }));

    story.run(&APPLY).exits(0);
    let marks = story.cluster.aws.take_writes().into_iter().filter(|call| call.params.to_string().contains("proven="));
    let succeeded = Vec::from_iter(marks.map(|call| call.error.is_none()));
    assert!(succeeded.starts_with(&[false, true]), "{succeeded:?}");
    story.assert_replaced();
}
