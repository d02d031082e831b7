//! However many pools a file has, IAM takes what is printed. The fixture refuses a policy that is over a limit.

use serde_json::{Value, json};

use super::adopted::{add_group, profile};
use super::{assert_nothing_denied, grant, offline, run_as};
use crate::support::cluster::{APPLY, Cluster, tag};
use crate::support::configs::{file, full_pool, patched, pool};

fn name(number: usize) -> String {
    format!("terraform-workers-2025010112000000000000{number:04}")
}

/// Pools as `import` writes them.
fn imported(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|number| {
        let iam = json!({"instanceProfile": {"arn": profile(&name(number))}});
        let own = json!({"adopt": true, "autoScalingGroup": {"name": name(number)}, "iam": iam});
        patched(pool(&format!("pool{number}"), 0, 3), own)
    })
}

#[test]
fn twenty_imported_pools_fit_an_inline_policy() {
    let cluster = Cluster::new(&file(imported(20)));
    assert!(cluster.run(&["permissions", "apply-policy"]).exits(0).json().is_object());
    grant(&cluster, "apply-policy");
}

#[test]
fn a_joined_policy_and_a_split_one_each_allow_the_whole_file() {
    let config = |count| file(imported(count).chain([full_pool(0)]));
    // Those at the two ends of each list stand for the rest.
    for (count, joined) in [(8, true), (100, false)] {
        let cluster = Cluster::new(&config(1));
        cluster.workspace.write("cluster.yaml", config(count).to_string());
        let printed = cluster.run(&["permissions", "apply-policy"]).exits(0);
        assert_eq!(!printed.stdout.contains("\"Sid\""), joined, "{printed}");
        assert_eq!(!printed.stderr.contains("managed policies, one to a line"), joined, "{printed}");
        grant(&cluster, "apply-policy");

        let ends = imported(count).enumerate().filter(|(number, _)| [0, count - 1].contains(number));
        cluster.configure(&file(ends.map(|(_, pool)| pool).chain([full_pool(0)])));
        add_group(&cluster, &name(0), 0);
        add_group(&cluster, &name(count - 1), 0);
        run_as(&cluster, "apply-policy", &APPLY).exits(0);
        assert_nothing_denied(&cluster);
        assert!(tag(&cluster.group(&name(count - 1)), "poolwright/pool").is_some());

        add_group(&cluster, &name(count), 0);
        cluster.configure(&file(imported(count + 1).skip(count)));
        let beyond = run_as(&cluster, "apply-policy", &[&APPLY[..], &["--pool", &format!("pool{count}")]].concat());
        assert!(beyond.exits(1).to_string().contains("not authorized"));
    }
}

#[test]
fn managed_policies_are_printed_on_request_and_too_many_are_warned_of() {
    let small = file([full_pool(0)]);
    let printed = offline(&small, &["apply-policy", "--managed"]).exits(0);
    let lines = Vec::from_iter(printed.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(lines.len(), 2);
    assert_eq!(offline(&small, &["apply-policy", "--managed", "-o", "json"]).exits(0).json(), json!(lines));
    offline(&file(imported(400)), &["apply-policy"]).exits(0).says("the account's quota");
}
