//! What is read off a controller.

use std::sync::Arc;

use serde_json::{Value, json};

use super::parse;
use crate::k8s::workloads::spec_given;
use crate::k8s::workloads::specs::{self, UNLIMITED};
use crate::model::cluster::Pod;

#[test]
fn a_deployments_surge_rounds_up_and_its_unavailable_down() {
    let rolling = |surge: Value, most: Value| json!({ "rollingUpdate": { "maxSurge": surge, "maxUnavailable": most } });
    for (replicas, strategy, expected) in [
        (1, json!({}), (1, 0)),
        (10, json!({}), (3, 2)),
        (10, json!({ "type": "Recreate" }), (0, 0)),
        (3, rolling(json!(0), json!("10%")), (0, 1)),
        (3, rolling(json!(5), json!(5)), (5, 3)),
        (0, rolling(json!(1), json!(1)), (0, 0)),
    ] {
        let spec = specs::deployment(parse(json!({ "spec": { "replicas": replicas, "strategy": strategy } }))).spec;
        assert_eq!((spec.replicas, (spec.max_surge, spec.max_unavailable)), (replicas, expected), "{strategy}");
    }
}

#[test]
fn a_controller_that_is_being_deleted_wants_no_pods() {
    let going = json!({ "metadata": { "deletionTimestamp": "2026-01-01T00:00:00Z" }, "spec": { "replicas": 3 } });
    for owner in
        [specs::deployment(parse(going.clone())), specs::stateful_set(parse(going.clone())), specs::job(parse(going))]
    {
        assert_eq!(owner.spec.replicas, 0);
    }
}

#[test]
fn a_job_wants_no_more_pods_than_it_has_work_for() {
    let succeeded = json!({ "succeeded": 2, "active": 2, "uncountedTerminatedPods": { "succeeded": ["a"] } });
    for (spec, status, expected) in [
        (json!({ "parallelism": 3, "completions": 9 }), &succeeded, 3),
        (json!({ "parallelism": 3, "completions": 4 }), &succeeded, 1),
        (json!({ "parallelism": 3 }), &succeeded, 2),
        (json!({ "parallelism": 3 }), &json!({}), 3),
        (json!({ "suspend": true }), &json!({}), 0),
        (json!({}), &json!({ "conditions": [{ "type": "Failed", "status": "True" }] }), 0),
    ] {
        assert_eq!(specs::job(parse(json!({ "spec": spec, "status": status }))).spec.replicas, expected, "{spec}");
    }
}

#[test]
fn a_job_spares_what_its_limit_and_its_first_matching_rule_leave() {
    let evicted =
        |action| json!({ "action": action, "onPodConditions": [{ "type": "DisruptionTarget", "status": "True" }] });
    let exited = |action| json!({ "action": action, "onExitCodes": { "operator": "In", "values": [143] } });
    for (rules, per_index, expected) in [
        (json!([]), None, 3),
        (json!([]), Some(2), 0),
        (json!([evicted("Ignore"), exited("FailJob")]), Some(0), UNLIMITED),
        (json!([exited("Ignore"), evicted("Ignore")]), None, UNLIMITED),
        (json!([exited("Count"), evicted("Ignore"), exited("FailJob")]), None, 3),
        (json!([evicted("Count"), exited("FailJob")]), None, 3),
        (json!([exited("FailJob"), evicted("Ignore")]), None, 0),
        (json!([evicted("FailIndex")]), Some(2), 0),
    ] {
        let spec =
            json!({ "backoffLimit": 6, "backoffLimitPerIndex": per_index, "podFailurePolicy": { "rules": rules } });
        let status = json!({ "failed": 2, "uncountedTerminatedPods": { "failed": ["a"] } });
        assert_eq!(
            specs::job(parse(json!({ "spec": spec, "status": status }))).spec.spare_failures,
            expected,
            "{spec}"
        );
    }
}

#[test]
fn a_jobs_pod_that_is_leaving_or_has_left_unnoticed_uses_up_a_failure() {
    let job = specs::job(parse(json!({ "spec": { "backoffLimit": 2 }, "status": { "active": 2 } })));
    let [running, terminating] =
        [None, Some(Default::default())].map(|deleted_at| Arc::new(Pod { deleted_at, ..Pod::default() }));
    let spare = |pods: &[&Arc<Pod>]| spec_given(&job, &Vec::from_iter(pods.iter().copied().cloned())).spare_failures;
    assert_eq!([spare(&[&running, &running]), spare(&[&running, &terminating]), spare(&[&running])], [2, 1, 1]);
    assert_eq!(spare(&[&terminating, &terminating, &terminating]), 0);
}
