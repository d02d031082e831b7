//! A Ready node and a scheduled pod are weak signs of health. Only a pod that serves is a strong one.

use serde_json::{Value, json};

use super::manifests::{budget, daemon_set, deployment, slow_to_start};
use super::stage::{GOES_NOT_READY, HEALTHY, STARTS_NO_PODS, Stage, together};
use super::story::Story;
use crate::support::cluster::count;
use crate::support::configs::{patched, waits};
use crate::support::site::APPLY;

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_rollout_goes_on_only_while_moved_pods_come_to_serve() {
    together![
        nodes_on_which_no_pod_starts_fail_the_canary,
        nodes_on_which_no_pod_starts_fail_the_canary_under_a_budget,
        a_canary_that_goes_not_ready_during_the_soak_fails,
        slow_pods_move_one_at_a_time_and_a_single_replica_has_no_gap,
        pods_that_cannot_be_made_again_stop_this_run_and_the_next,
        the_rbac_of_the_first_release_rolls_safely_and_is_told_what_it_lacks,
    ];
}

fn roll_on_to_barren_nodes(stage: Stage, with_budget: Option<Value>, fewest: u32) {
    let story = Story::new(stage, 4);
    story.add(daemon_set("agent"));
    story.add(deployment("checkout", 8, json!({})));
    if let Some(spec) = with_budget {
        story.add(budget("checkout", spec));
    }
    story.begin(&[("checkout", 8), ("agent", 4)]);
    story.change(STARTS_NO_PODS, json!({"readyTimeout": "12s", "drainTimeout": "30s"}));

    story.run(&APPLY).exits(3).names("checkout");
    story.assert_went_back();
    assert!(story.lowest("checkout") >= fewest);
    story.await_serving(&[("checkout", 8)]);
}

fn nodes_on_which_no_pod_starts_fail_the_canary(stage: Stage) {
    roll_on_to_barren_nodes(stage, None, 6);
}

fn nodes_on_which_no_pod_starts_fail_the_canary_under_a_budget(stage: Stage) {
    roll_on_to_barren_nodes(stage, Some(json!({"maxUnavailable": 1})), 7);
}

fn a_canary_that_goes_not_ready_during_the_soak_fails(stage: Stage) {
    let story = Story::new(stage, 3);
    story.add(deployment("checkout", 3, json!({})));
    story.begin(&[("checkout", 3)]);
    story.change(GOES_NOT_READY, patched(waits("20s", Some("0s")), json!({"readyTimeout": "12s"})));

    story.run(&APPLY).exits(3);
    story.assert_went_back();
    assert!(story.lowest("checkout") >= 2);
    story.await_serving(&[("checkout", 3)]);
}

fn slow_pods_move_one_at_a_time_and_a_single_replica_has_no_gap(stage: Stage) {
    let story = Story::new(stage, 2);
    story.add(deployment("checkout", 4, slow_to_start()));
    story.add(deployment("console", 1, slow_to_start()));
    story.begin(&[("checkout", 4), ("console", 1)]);
    story.change(HEALTHY, json!({}));

    story.run(&APPLY).exits(0);
    story.assert_replaced();
    assert!(story.lowest("checkout") >= 3 && story.lowest("console") == 1);
    assert_eq!([story.pods("checkout").len(), story.pods("console").len()], [4, 1]);
}

fn pods_that_cannot_be_made_again_stop_this_run_and_the_next(stage: Stage) {
    let story = Story::new(stage, 2);
    story.add(deployment("checkout", 4, json!({})));
    story.begin(&[("checkout", 4)]);
    let tightened = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    story.stage.plane.patch(&format!("/api/v1/namespaces/{}", story.stage.name), tightened);
    story.change(HEALTHY, json!({"readyTimeout": "12s"}));

    story.run(&APPLY).exits(3).names("checkout");
    story.assert_at_rest(&story.old);
    assert_eq!((story.evictions("checkout"), story.lowest("checkout")), (1, 3));

    story.run(&APPLY).exits(3);
    assert_eq!((story.evictions("checkout"), story.lowest("checkout")), (1, 3));
    assert_eq!(count(&story.cluster.aws.take_calls(), "EnterStandby"), 0);
    story.assert_at_rest(&story.old);
}

fn the_rbac_of_the_first_release_rolls_safely_and_is_told_what_it_lacks(stage: Stage) {
    let story = Story::new(stage, 2);
    let rule = |group, resource, verbs: &[&str]| json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
    story.permit(json!([
        rule("", "nodes", &["get", "list", "watch", "delete", "patch"]),
        rule("", "pods", &["get", "list"]),
        rule("", "pods/eviction", &["create"]),
        rule("", "events", &["create"]),
        rule("policy", "poddisruptionbudgets", &["list"]),
        rule("coordination.k8s.io", "leases", &["create", "get", "update"]),
    ]));
    story.add(deployment("checkout", 4, slow_to_start()));
    story.begin(&[("checkout", 4)]);
    story.change(HEALTHY, json!({}));

    let outcome = story.run(&APPLY).exits(0);
    story.assert_replaced();
    assert!(story.lowest("checkout") >= 3);
    let forbidden = story.stage.take_requests().into_iter().filter(|request| request.code == 403);
    let forbidden = Vec::from_iter(forbidden.map(|request| request.resource));
    // The singular is part of the plural, and so either will do.
    let said = outcome.to_string().to_lowercase();
    assert!(forbidden.iter().any(|it| said.contains(it.trim_end_matches('s'))), "none of {forbidden:?} was named");
}
