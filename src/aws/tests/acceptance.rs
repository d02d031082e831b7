//! The part of `tests/acceptance` that drives this very binary, against moto. `tests/it/acceptance.rs` has the rest.

use std::env::current_exe;
use std::process::{Command, Output};

use serde_json::{Value, json};

use super::contract::HANDOVER;
use super::moto::{ACCOUNT, Moto, REGION};
use super::suite::{KEPT, inventory, suite};

const BEHAVIOURS: &str = "aws::tests::contract::";

fn text(output: &Output) -> String {
    format!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr))
}

#[test]
fn the_whole_contract_runs_in_the_account_and_one_broken_behaviour_hides_no_other() {
    let (moto, folder) = (Moto::start(), tempfile::tempdir().unwrap());
    let before = inventory(&moto);
    moto.deny("SuspendProcesses");
    let mut command = suite(&moto, folder.path(), ACCOUNT);
    let ran = command.args(["--yes", "--only", "contract", "--contract-tests"]).arg(current_exe().unwrap());
    let ran = ran.output().unwrap();
    let said = text(&ran);
    assert_eq!(ran.status.code(), Some(1), "{said}");

    let listed = text(&Command::new(current_exe().unwrap()).args(["--list", BEHAVIOURS]).output().unwrap());
    let names = Vec::from_iter(listed.lines().filter_map(|it| it.strip_prefix(BEHAVIOURS)?.strip_suffix(": test")));
    assert!(names.len() > 20, "{listed}");
    for name in names {
        let verdict = if name == "an_empty_set_changes_nothing" { "DID NOT HOLD" } else { "held" };
        assert!(said.contains(&format!("{verdict:13} contract/{name}\n")), "{name}: {said}");
    }
    assert!(said.contains("autoscaling:SuspendProcesses"), "{said}");

    assert_eq!(inventory(&moto), before);
    let writes = moto.take_writes();
    assert!(writes.iter().filter(|it| it.action == "CreateAutoScalingGroup").count() > 10);
    assert!(writes.iter().all(|it| !it.params.to_string().contains(".large")));
}

#[test]
fn the_contract_goes_to_no_account_but_the_one_that_its_own_parent_names() {
    let moto = Moto::start();
    let seed = |account: &str| {
        json!({
            "account": account, "region": REGION, "prefix": "", "subnets": ["a", "b"], "security_group": "",
            "image": "", "instance_types": ["a", "b"], "cluster": "", "notification_target": "",
            "notification_role": "", "lag_seconds": 0, "quiet_seconds": 0,
        })
    };
    let run = |handover: Option<Value>| {
        let mut command = Command::new(current_exe().unwrap());
        command.args(["--include-ignored", &format!("{BEHAVIOURS}a_new_version_inherits_nothing")]);
        let kept = std::env::vars_os().filter(|(name, _)| KEPT.iter().any(|kept| name == kept));
        command.env_clear().envs(kept).env("AWS_CONFIG_FILE", "/dev/null");
        text(&command.envs(moto.env()).envs(handover.map(|it| (HANDOVER, it.to_string()))).output().unwrap())
    };
    assert!(run(None).contains("1 passed"));
    assert!(run(Some(json!([0, seed(ACCOUNT)]))).contains("only tests/acceptance/run may set"));
    assert!(moto.take_calls().is_empty());

    let said = run(Some(json!([std::process::id(), seed("999999999999")])));
    assert!(said.contains("another account's") && moto.take_writes().is_empty(), "{said}");
}
