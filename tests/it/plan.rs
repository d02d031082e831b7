//! `plan` says what would change, cheaply, and changes nothing.

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, count};
use crate::support::configs::{file, full_pool, patched, pool};

fn field<'a>(changes: &'a [Value], path: &str) -> &'a Value {
    let mut fields = changes.iter().flat_map(|change| change["fields"].as_array().unwrap());
    fields.find(|field| field["path"] == path).unwrap_or_else(|| panic!("no field {path} in {changes:#?}"))
}

#[test]
fn a_spot_price_is_not_marked_as_replacing_nodes_when_another_key_is() {
    let spot = |price, key| file([patched(pool("web", 1, 1), json!({"spotPrice": price, "keyName": key}))]);
    let cluster = Cluster::applied(&spot("0.1", "one"));
    cluster.configure(&spot("0.2", "two"));
    let fields = cluster.plan()[0]["fields"].take();
    let marked = fields.as_array().unwrap().iter().map(|it| json!([it["path"], it["replacesNodes"]]));
    assert_eq!(Value::from_iter(marked), json!([["keyName", true], ["spotPrice", false]]));
}

#[test]
fn plan_and_drift_write_nothing() {
    let cluster = Cluster::applied(&file([full_pool(1), pool("old", 0, 1)]));
    cluster.configure(&file([pool("web", 1, 9), pool("new", 1, 1)]));

    for format in ["text", "json", "markdown"] {
        cluster.run(&["plan", "-o", format]).exits(0).prints("prod-new");
        cluster.run(&["drift", "-o", format]).exits(2).prints("prod-old");
    }
    cluster.assert_no_writes();
}

#[test]
fn a_first_plan_creates_each_resource_in_its_phase() {
    let plan = Cluster::new(&file([full_pool(1)])).run(&["plan", "-o", "json"]).exits(0);

    let row = |change: &Value| json!([change["phase"], change["action"], change["kind"], change["pool"]]);
    assert_eq!(
        plan.changes().iter().map(row).collect::<Value>(),
        json!([
            ["identity", "create", "instanceProfile", "web"],
            ["identity", "create", "role", "web"],
            ["identity", "create", "accessEntry", "web"],
            ["identity", "create", "instanceProfile", "@autoscaler"],
            ["identity", "create", "role", "@autoscaler"],
            ["identity", "create", "podIdentityAssociation", "@autoscaler"],
            ["templates", "create", "launchTemplate", "web"],
            ["groups", "create", "autoScalingGroup", "web"],
            ["warm-pools", "create", "warmPool", "web"],
        ])
    );
    assert_eq!(plan.json()["formatVersion"], 1);
    assert_eq!(plan.json()["summary"], json!({"create": 9, "update": 0, "delete": 0, "nodesReplaced": 0}));
}

#[test]
fn only_the_field_that_replaces_nodes_is_marked() {
    let cluster = Cluster::applied(&file([pool("web", 2, 10)]));
    cluster.configure(&file([patched(pool("web", 2, 20), json!({"instanceType": "m7i.large"}))]));

    let changes = cluster.plan();
    assert_eq!(
        *field(&changes, "maxSize"),
        json!({"path": "maxSize", "before": 10, "after": 20, "replacesNodes": false})
    );
    assert_eq!(
        *field(&changes, "instanceType"),
        json!({"path": "instanceType", "before": "m6i.large", "after": "m7i.large", "replacesNodes": true})
    );
    cluster.run(&["plan"]).exits(0).prints("m6i.large → m7i.large").prints("replaces nodes").prints("10 → 20");
}

#[test]
fn exit_code_is_two_only_while_there_are_changes() {
    let cluster = Cluster::new(&file([pool("web", 0, 1)]));
    cluster.run(&["plan", "--exit-code"]).exits(2);
    cluster.run(&["plan", "--exit-cod"]).exits(1);
    cluster.apply(&[]).exits(0);
    cluster.run(&["plan", "--exit-code"]).exits(0);
}

#[test]
fn a_plan_names_its_commit_and_whether_the_file_differs_from_it() {
    let cluster = Cluster::new(&file([pool("web", 0, 1)]));
    let commit = || cluster.run(&["plan", "-o", "json"]).exits(0).json()["commit"].clone();
    assert_eq!(commit(), Value::Null);

    let id = cluster.workspace.commit().to_string();
    assert_eq!(commit()["uncommitted"], false);
    cluster.run(&["plan"]).exits(0).prints(&format!("prod (us-west-2) at {}", &id[..7]));

    cluster.configure(&file([pool("web", 0, 2)]));
    let dirty = commit();
    assert_eq!(json!([dirty["id"], dirty["uncommitted"]]), json!([id, true]));
}

#[test]
fn hibernation_waits_for_the_version_that_allows_it() {
    let web = |patch: Value| file([patched(pool("web", 1, 5), patch)]);
    for before in [json!({}), json!({"warmPool": {"minSize": 1}})] {
        let cluster = Cluster::applied(&web(before));
        cluster.tag_group("prod-web", "poolwright/paused", "true");
        for (state, waits) in [("Running", false), ("Hibernated", true)] {
            cluster.configure(&web(json!({"instanceType": "m7i.large", "warmPool": {"poolState": state}})));
            let changes = cluster.plan();
            let warm = changes.iter().find(|change| change["kind"] == "warmPool").unwrap();
            assert_eq!(!warm["pending"].is_null(), waits, "{warm:#}");
        }
    }
}

#[test]
fn a_warm_pool_that_defaults_to_a_large_size_gets_a_warning() {
    let warnings = |warm_pool: Value| {
        let cluster = Cluster::new(&file([patched(pool("web", 5, 100), json!({ "warmPool": warm_pool }))]));
        let plan = cluster.run(&["plan"]).exits(0);
        plan.stdout + &plan.stderr
    };
    assert!(warnings(json!({"minSize": 1})).contains(" 95 "));
    assert!(!warnings(json!({"minSize": 1, "maxGroupPreparedCapacity": 6})).contains(" 95 "));
}

#[test]
fn over_a_hundred_pools_are_paged_and_cost_four_calls_each() {
    const POOLS: usize = 105;
    let with_policy = |number| patched(pool(&format!("p{number}"), 0, 1), json!({"iam": full_pool(0)["iam"]}));
    let cluster = Cluster::applied(&file((0..POOLS).map(with_policy)));

    assert_eq!(cluster.plan(), [] as [Value; 0]);
    let calls = cluster.aws.take_calls();
    assert!(calls.len() <= 4 * POOLS + 20, "{} calls", calls.len());
    assert!(count(&calls, "DescribeAutoScalingGroups") > 1);

    // Pools that the file no longer names can be found only by listing.
    cluster.configure(&file([with_policy(0)]));
    let deleted = |change: &&Value| change["action"] == "delete" && change["kind"] == "autoScalingGroup";
    assert_eq!(cluster.plan().iter().filter(deleted).count(), POOLS - 1);
}

#[test]
fn pools_with_instances_and_warm_pools_cost_four_calls_each() {
    const POOLS: usize = 25;
    let cluster = Cluster::applied(&file((0..POOLS).map(|n| patched(full_pool(1), json!({"name": format!("p{n}")})))));

    assert_eq!(cluster.plan(), [] as [Value; 0]);
    let calls = cluster.aws.take_calls().len();
    assert!(calls <= 4 * POOLS + 20, "{calls} calls");
}

#[test]
fn validate_gives_the_warnings_that_need_no_look_up_and_a_plan_gives_them_once() {
    let risky = json!({"warmPool": {"minSize": 1}, "autoScalingGroup": {"maxInstanceLifetime": 86400}});
    let cluster = Cluster::new(&file([patched(pool("web", 5, 100), risky)]));

    let validated = cluster.workspace.run(&["validate"]).exits(0).prints("is valid: 1 pool, 2 warnings");
    let planned = cluster.run(&["plan"]).exits(0);
    for output in [validated.stderr, planned.stdout + &planned.stderr] {
        for words in ["up to 95 instances", "maxInstanceLifetime lets AWS remove nodes"] {
            assert_eq!(output.matches(words).count(), 1, "{output}");
        }
    }
}

#[test]
fn values_line_up_however_long_their_paths_are() {
    let plan = Cluster::new(&file([full_pool(1)])).run(&["plan"]).exits(0).stdout;
    let column = |path: &str| {
        let line = plan.lines().find(|line| line.trim_start().starts_with(path)).expect(path);
        line.rfind("   ").expect(line)
    };
    assert_eq!(column("maxSize"), column("lifecycleHooks.flush.lifecycleTransition"));
    assert_eq!(column("tags.Name"), column("tags.k8s.io/cluster-autoscaler/node-template/label/team"));
    assert!(column("maxSize") < column("tags.Name"));
}

#[test]
fn a_policy_is_shown_in_the_usual_order() {
    let changes = Cluster::new(&file([full_pool(1)])).plan();
    let text = field(&changes, "policy")["after"].as_str().unwrap();
    let keys = ["Version", "Statement", "Effect", "Action", "Resource", "Condition"];
    assert!(keys.map(|key| text.find(&format!("\"{key}\"")).expect(key)).is_sorted(), "{text}");
}
