//! `rehearse` and `plan` against another config, which need no server.

use serde_json::Value;

use crate::support::workspace::{Outcome, Workspace};

const BEFORE: &str = include_str!("../../examples/upgrade/before.yaml");
const AFTER: &str = include_str!("../../examples/upgrade/after.yaml");
const PLAN_SCHEMA: &str = include_str!("../../schema/plan.schema.json");

fn against_before(command: &str, after: &str, flags: &[&str]) -> Outcome {
    let workspace = Workspace::new();
    workspace.write("before.yaml", BEFORE);
    workspace.write("after.yaml", after);
    workspace.run(&[&[command, "-f", "after.yaml", "--against", "before.yaml"], flags].concat())
}

#[test]
fn the_example_upgrade_is_planned_and_rehearsed_without_an_account() {
    for command in ["plan", "rehearse"] {
        for format in ["text", "markdown"] {
            let printed = against_before(command, AFTER, &["-o", format]).exits(0).stdout;
            insta::assert_snapshot!(format!("upgrade_{command}_{format}"), printed);
        }
    }
}

#[test]
fn the_published_plan_schema_is_current() {
    let printed = Workspace::new().run(&["schema", "--plan"]).exits(0).json();
    let is_current = printed == serde_json::from_str::<Value>(PLAN_SCHEMA).unwrap();
    assert!(is_current, "run `cargo run -- schema --plan > schema/plan.schema.json`");
}

#[test]
fn a_plan_and_a_rehearsal_in_json_follow_the_plan_schema() {
    let schema = jsonschema::validator_for(&serde_json::from_str(PLAN_SCHEMA).unwrap()).unwrap();
    for command in ["plan", "rehearse"] {
        let mut printed = against_before(command, AFTER, &["-o", "json"]).exits(0).json();
        let faults: Vec<_> = schema.iter_errors(&printed).map(|fault| fault.to_string()).collect();
        assert_eq!(faults, [""; 0], "{command}");
        printed["changes"][0]["action"] = "explode".into();
        assert!(!schema.is_valid(&printed));
    }
}

#[test]
fn a_slower_boot_makes_a_longer_rehearsal_and_no_less_capacity() {
    let simulate =
        |boot| against_before("rehearse", AFTER, &["-o", "json", "--boot", boot]).json()["simulation"].take();
    let (quick, slow) = (simulate("1m"), simulate("5m"));
    // A canary, then five nodes two at a time: four boots in a row.
    assert!(slow["seconds"].as_u64().unwrap() - quick["seconds"].as_u64().unwrap() >= 4 * 230, "{quick} {slow}");
    assert_eq!(slow["pools"][0]["lowestReady"], 6);
}

#[test]
fn a_rehearsal_starts_at_the_time_given() {
    let after = format!("{AFTER}      rollout: {{windows: [{{start: '22:00', end: '04:00'}}]}}\n");
    against_before("rehearse", &after, &["--at", "2027-01-04T12:00Z"]).exits(0).prints("opens Mon 2027-01-04 22:00");
    against_before("rehearse", &after, &["--at", "2027-01-04T22:00Z"]).exits(0).prints("terminated");
}

#[test]
fn a_pool_that_falls_back_on_itself_rolls_like_any_other() {
    let after = format!("{AFTER}      rollout: {{fallbackPools: [general]}}\n");
    let simulate = |after| against_before("rehearse", after, &["-o", "json"]).exits(0).json()["simulation"].take();
    assert_eq!(simulate(&after), simulate(AFTER));
}

#[test]
fn a_migration_counts_the_old_group_and_the_new_together() {
    let after = format!("{}      replaces: general\n", AFTER.replace("name: general", "name: next"));
    let rehearsal = against_before("rehearse", &after, &["--allow-delete"]).exits(0);
    rehearsal.prints("next: 6 Ready nodes at the start, and never fewer than 6");
}

#[test]
fn a_base_revision_stands_in_for_the_cloud() {
    let workspace = Workspace::new();
    workspace.write("cluster.yaml", BEFORE);
    workspace.run(&["plan", "--base", "HEAD"]).exits(1).says("not in a git repository");
    workspace.commit();
    workspace.run(&["plan", "--base", "HEAD", "--exit-code"]).exits(0);
    workspace.run(&["plan", "--base", "nowhere"]).exits(1).says("nowhere");
    workspace.run(&["plan", "--base", "HEAD", "--pool", "genral"]).exits(1).says("no pool named genral");

    workspace.write("cluster.yaml", AFTER);
    let by_revision = workspace.run(&["plan", "--base", "HEAD", "--exit-code", "-o", "json"]).exits(2).changes();
    assert_eq!(by_revision, against_before("plan", AFTER, &["-o", "json"]).changes());

    workspace.write("new.yaml", AFTER);
    let of_new_file = workspace.run(&["plan", "-f", "new.yaml", "--base", "HEAD", "-o", "json"]).exits(0).changes();
    assert!(!of_new_file.is_empty() && of_new_file.iter().all(|change| change["action"] == "create"));
}

#[test]
fn a_boot_that_outlasts_the_ready_timeout_fails_the_change_and_not_the_base() {
    let rehearsal = against_before("rehearse", AFTER, &["--boot", "2h"]);
    assert!(rehearsal.stdout.contains("m6i.large → m7i.large"), "{}", rehearsal.stderr);
}
