//! The acceptance suite, against moto. `src/aws/tests/acceptance.rs` has its run of the ports' contract.

use std::collections::BTreeSet;

use serde_json::json;
use tempfile::TempDir;

use crate::support::cluster::Cluster;
use crate::support::configs::{file, pool};
use crate::support::moto::{ACCOUNT, Moto};
use crate::support::state::State;
use crate::support::suite::{inventory, suite};
use crate::support::workspace::{Outcome, Running};

fn start(aws: &Moto, folder: &TempDir, arguments: &[&str]) -> Running {
    let mut command = suite(aws, folder.path(), ACCOUNT);
    Running::start(command.args(["--poolwright", env!("CARGO_BIN_EXE_poolwright")]).args(arguments))
}

fn run(aws: &Moto, arguments: &[&str]) -> Outcome {
    start(aws, &TempDir::new().unwrap(), arguments).finish()
}

/// The checks that the report gives this verdict.
fn with_verdict<'a>(outcome: &'a Outcome, verdict: &str) -> BTreeSet<&'a str> {
    outcome.stdout.lines().filter_map(|line| line.strip_prefix(&format!("{verdict:13} "))).collect()
}

#[test]
fn every_inference_holds_of_the_fixture_and_what_is_somebody_elses_survives() {
    let cluster = Cluster::applied(&file([pool("web", 1, 2)]));
    let aws = &cluster.aws;
    for name in ["poolwright-acceptance", "poolwright-acceptance-runner", "poolwright-acceptance-0123456789-web"] {
        let tags = json!([{"ResourceType": "vpc", "Tags": [{"Key": "Name", "Value": name}]}]);
        aws.call("ec2", "CreateVpc", json!({"CidrBlock": "10.9.0.0/16", "TagSpecifications": tags}));
        aws.call("iam", "CreateRole", json!({"RoleName": name, "AssumeRolePolicyDocument": "{}"}));
        aws.call("sns", "CreateTopic", json!({"Name": name}));
    }
    let (before, state) = (inventory(aws), format!("{:?}", State::of(aws)));

    let outcome = run(aws, &["--yes", "--only", "aws", "--only", "iam"]).exits(0);
    let outcome = outcome.says("an EKS cluster").prints("a replacement launches at the maximum");
    let outcome = outcome.prints("not AWS").prints("Nothing is left");
    assert_eq!((inventory(aws), format!("{:?}", State::of(aws))), (before, state));

    let checks = &with_verdict(&outcome, "held") | &with_verdict(&outcome, "answered");
    let docs = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/acceptance.md")).unwrap();
    let rows = docs.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    assert_eq!(checks, rows.filter(|name| name.starts_with("aws/") || name.starts_with("iam/")).collect());
}

#[test]
fn nothing_is_written_to_another_account_or_without_consent() {
    let aws = Moto::start();
    let folder = TempDir::new().unwrap();
    for arguments in [&["--yes", "--only", "aws"][..], &["--clean-up"]] {
        let outcome = Running::start(suite(&aws, folder.path(), "999999999999").args(arguments)).finish();
        outcome.exits(2).says(&format!("are for account {ACCOUNT}, not 999999999999"));
    }
    assert!(aws.take_calls().iter().all(|call| call.action == "GetCallerIdentity"));

    Running::start(&mut suite(&aws, folder.path(), "sandbox")).finish().exits(2).says("12 digits");
    run(&aws, &["--yes", "--only", "aws/nothing"]).exits(2).says("aws/standby_at_the_maximum");
    run(&aws, &["--only", "aws"]).exits(2).says("t3.nano").says("--yes");
    assert!(aws.take_writes().is_empty());
}

#[test]
fn an_inference_that_does_not_hold_is_printed_so_and_hides_no_other() {
    let aws = Moto::start();
    let before = inventory(&aws);
    for rule in ["standby_counts_against_the_maximum", "every_terminate_is_replaced", "templates_gain_defaults"] {
        aws.fault(json!({"kind": "otherwise", "rule": rule}));
    }
    aws.deny("PutWarmPool");
    let only = ["aws/standby_at", "aws/terminate_above", "aws/templates_read", "aws/warm_pool_fields", "aws/absent"];
    let arguments = Vec::from_iter(only.into_iter().flat_map(|name| ["--only", name]).chain(["--yes"]));
    let outcome = run(&aws, &arguments).exits(1).prints("only once the maximum is raised").prints("EbsOptimized");
    let broken = ["aws/templates_read_back_unchanged", "aws/terminate_above_desired"];
    assert_eq!(with_verdict(&outcome, "DID NOT HOLD"), BTreeSet::from(broken));
    assert_eq!(with_verdict(&outcome, "NOT SETTLED"), BTreeSet::from(["aws/warm_pool_fields_left_out"]));
    assert_eq!(with_verdict(&outcome, "answered"), BTreeSet::from(["aws/standby_at_the_maximum"]));
    assert_eq!(with_verdict(&outcome, "held"), BTreeSet::from(["aws/absent_names"]));
    assert_eq!(inventory(&aws), before);
}

#[test]
fn a_policy_that_iam_finds_wanting_does_not_hold() {
    let aws = Moto::start();
    aws.deny("CreateAccessEntry");
    let outcome = run(&aws, &["--yes", "--only", "iam/a_pool"]).exits(1).prints("eks:CreateAccessEntry");
    assert_eq!(with_verdict(&outcome, "DID NOT HOLD").len(), 1, "{outcome}");
}

#[test]
fn what_a_killed_run_leaves_is_removed_by_the_next() {
    let (aws, folder) = (Moto::start(), TempDir::new().unwrap());
    let before = inventory(&aws);
    let standby = ["--yes", "--only", "aws/returning_from_standby"];
    // In the set-up, with an instance in Standby, and while the product writes.
    for (write, killed, next) in [
        (2, standby, &["--clean-up"][..]),
        (14, standby, &["--yes", "--only", "aws/absent"]),
        (21, ["--yes", "--only", "iam/a_pool"], &["--clean-up"]),
    ] {
        aws.hang_after_write(write);
        assert!(start(&aws, &folder, &killed).kill_when(|| aws.is_hung()).is_none());
        assert_ne!(inventory(&aws), before);
        aws.heal();
        aws.linger(3);
        start(&aws, &folder, next).finish().exits(0).says("Removing");
        assert_eq!(inventory(&aws), before, "killed at write {write}");
    }
}

#[test]
fn an_interrupted_run_reports_and_cleans_up() {
    let (aws, folder) = (Moto::start(), TempDir::new().unwrap());
    let before = inventory(&aws);
    // The first check's group, so that the second check cannot begin before the signal.
    aws.hang_after_write(12);
    let running = start(&aws, &folder, &["--yes", "--only", "aws/standby", "--jobs", "1"]);
    let running = running.until_it_says("Checking").signal("TERM").until_it_says("Stopping");
    aws.heal();
    running.finish().exits(1).prints("interrupted").prints("Nothing is left");
    assert_eq!(inventory(&aws), before);
}

#[test]
fn what_cannot_be_removed_is_named_and_the_rest_is_removed() {
    let aws = Moto::start();
    let before = inventory(&aws);
    aws.deny("DeleteTopic");
    let outcome = run(&aws, &["--yes", "--only", "aws/absent"]).exits(3).prints("--clean-up");
    outcome.prints("LEFT BEHIND   topic poolwright-acceptance-");
    assert_eq!((&inventory(&aws) - &before).len(), 1);
    aws.heal();
    run(&aws, &["--clean-up"]).exits(0);
    assert_eq!(inventory(&aws), before);
}
