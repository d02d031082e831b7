//! Whatever interrupts an apply, the work is finished: by that run if it can be, or else by the next.

use serde_json::{Value, json};

use crate::support::cluster::{APPLY, Cluster, count};
use crate::support::configs::{GROUP, file, full_pool, patched, pool};
use crate::support::state::State;
use crate::support::workspace::Running;

const DELETE: [&str; 1] = ["--allow-delete"];

fn without_web() -> Value {
    file([pool("base", 0, 1)])
}

fn with_web(web: Value) -> Value {
    file([pool("base", 0, 1), web])
}

/// `full_pool`, with something in every resource changed, added or removed.
pub fn changed_pool() -> Value {
    let changes = json!({
        "instanceType": "m7i.large",
        "autoScalingGroup": {"maxSize": 9, "lifecycleHooks": null, "metricsCollection": null},
        "warmPool": {"poolState": "Running"},
        "loadBalancer": null,
        "instanceTags": {"CostCenter": null, "Team": "web"},
        "iam": {
            "role": {"managedPolicies": [{"arn": "arn:aws:iam::aws:policy/CloudWatchAgentServerPolicy"}]},
            "policy": {"statements": [{"effect": "Allow", "actions": ["sqs:SendMessage"], "resources": ["*"]}]},
        },
    });
    patched(full_pool(0), changes)
}

/// Kills the apply from `before` to `during` after its first write, then its second and so on, each time in a new
/// account. One apply of `after` must then leave the account as if only that file had ever been applied.
fn assert_converges_after_each_kill(before: &Value, during: &Value, after: &Value) {
    let expected = State::of(&Cluster::applied(after).aws);
    for write in 1.. {
        let cluster = Cluster::applied(before);
        cluster.configure(during);
        cluster.aws.hang_after_write(write);
        let running = Running::start(&mut cluster.command(&[&APPLY[..], &DELETE].concat()));
        if let Some(finished) = running.kill_when(|| cluster.aws.is_hung()) {
            finished.exits(0);
            assert!(write > 5, "the apply made only {} writes", write - 1);
            return;
        }
        cluster.aws.heal();
        println!("killed after write {write}, {}", cluster.aws.take_writes().last().unwrap().action);

        cluster.configure(after);
        cluster.apply(&DELETE).exits(0);
        expected.assert_holds_in(&cluster.aws);
        cluster.assert_converged();
    }
}

#[test]
fn a_create_killed_after_any_write_is_finished() {
    assert_converges_after_each_kill(&without_web(), &with_web(full_pool(1)), &with_web(full_pool(1)));
}

#[test]
fn a_create_killed_after_any_write_leaves_nothing_behind_once_reverted() {
    assert_converges_after_each_kill(&without_web(), &with_web(full_pool(0)), &without_web());
}

#[test]
fn an_update_killed_after_any_write_is_finished() {
    assert_converges_after_each_kill(&file([full_pool(0)]), &file([changed_pool()]), &file([changed_pool()]));
}

#[test]
fn an_update_killed_after_any_write_can_be_reverted() {
    assert_converges_after_each_kill(&file([full_pool(0)]), &file([changed_pool()]), &file([full_pool(0)]));
}

#[test]
fn a_delete_killed_after_any_write_is_finished() {
    assert_converges_after_each_kill(&with_web(full_pool(0)), &without_web(), &without_web());
}

#[test]
fn a_delete_killed_after_any_write_can_be_reverted() {
    assert_converges_after_each_kill(&with_web(full_pool(0)), &without_web(), &with_web(full_pool(0)));
}

#[test]
fn a_lost_reply_to_any_write_of_a_create_is_survived() {
    let config = file([full_pool(1)]);
    let undisturbed = Cluster::new(&config);
    undisturbed.apply(&[]).exits(0);
    let expected = State::of(&undisturbed.aws);

    for (index, write) in undisturbed.aws.take_writes().iter().enumerate() {
        println!("losing the reply to {}", write.action);
        let cluster = Cluster::new(&config);
        cluster.aws.drop_reply_to_write(index + 1);
        cluster.apply(&[]).exits(0);
        expected.assert_holds_in(&cluster.aws);
    }
}

#[test]
fn throttling_is_waited_out() {
    let cluster = Cluster::new(&file([full_pool(1)]));
    cluster.aws.throttle(0.2);
    cluster.apply(&[]).exits(0);

    let throttled = |code: &str| code.starts_with("Throttling") || code == "RequestLimitExceeded";
    assert!(cluster.aws.take_calls().iter().any(|call| call.error.as_deref().is_some_and(throttled)));
    cluster.aws.heal();
    cluster.assert_converged();
}

#[test]
fn a_new_identity_is_waited_for_until_other_services_see_it() {
    let cluster = Cluster::new(&file([pool("web", 1, 1)]));
    let unseen = "Value (prod-us-west-2-web) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name";
    cluster.aws.fail("CreateAutoScalingGroup", 2, "ValidationError", unseen);
    let unseen = "The specified principalArn is invalid: invalid principal.";
    cluster.aws.fail("CreateAccessEntry", 1, "InvalidParameterException", unseen);

    cluster.apply(&[]).exits(0);
    let writes = cluster.aws.take_writes();
    assert_eq!([count(&writes, "CreateAutoScalingGroup"), count(&writes, "CreateAccessEntry")], [3, 2]);
    cluster.assert_converged();
}

#[test]
fn a_busy_group_is_waited_for() {
    let cluster = Cluster::applied(&file([pool("web", 1, 1)]));
    for (max, code, status) in [(2, "ResourceContention", 500), (3, "ScalingActivityInProgress", 400)] {
        cluster.configure(&file([pool("web", 1, max)]));
        let action = "UpdateAutoScalingGroup";
        cluster.aws.fault(json!({"kind": "fail", "action": action, "times": 1, "code": code, "status": status}));
        cluster.apply(&[]).exits(0);
        assert_eq!(count(&cluster.aws.take_writes(), action), 2);
        assert_eq!(cluster.group(GROUP)["MaxSize"], max);
    }
}

#[test]
fn slow_deletions_are_waited_for() {
    let cluster = Cluster::applied(&with_web(full_pool(0)));
    cluster.configure(&without_web());
    cluster.aws.linger(1);

    cluster.apply(&DELETE).exits(0);
    State::of(&Cluster::applied(&without_web()).aws).assert_holds_in(&cluster.aws);
}

#[test]
fn a_failed_pool_stops_no_other_and_what_was_done_is_reported() {
    let cluster = Cluster::applied(&file([pool("old", 0, 1)]));
    cluster.configure(&file([pool("good", 1, 1), pool("web", 1, 1)]));
    cluster.aws.fault(json!({
        "kind": "fail", "action": "CreateLaunchTemplate", "containing": GROUP,
        "code": "InvalidParameterValue", "message": "No such luck",
    }));

    cluster.apply(&DELETE).exits(1).says("No such luck").says("prod-us-west-2-web").says("prod-good");
    assert_eq!(cluster.instances("prod-good").len(), 1);
    assert!(cluster.group(GROUP).is_null());
    assert!(!cluster.group("prod-old").is_null(), "a pool was deleted in a run where another failed");

    cluster.aws.heal();
    cluster.apply(&DELETE).exits(0);
    cluster.assert_converged();
}
