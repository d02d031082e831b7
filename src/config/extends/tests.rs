//! What a chain means once read. Finding its files is tested through the binary.

use serde_json::{Value, json};

use crate::config::{self, Base, Chain, Config, Loaded};

const BASE: &str = "\
region: us-west-2
subnets: [{name: a, id: subnet-1}]
worker:
  defaults:
    instanceType: m6i.large
    autoScalingGroup: {minSize: 1, maxSize: 4}
    nodeLabels: {example.com/team: shop, tier: base}
    securityGroupIds: [sg-1, sg-2]
  nodePools:
    - name: web
      keyName: ops
    - name: batch
      instanceType: c6i.large
      count: 3
";

const CHILD: &str = "extends: base.yaml\nclusterName: prod\n";

/// The first text is `0.yaml`, and extends the next.
fn load(texts: &[&str]) -> Loaded {
    let bases = (1..).zip(&texts[1..]).map(|(n, text)| Base { name: format!("{n}.yaml"), bytes: (*text).into() });
    config::load_over("0.yaml", texts[0].as_bytes(), &Chain { bases: bases.collect(), ..Chain::default() })
}

#[track_caller]
fn valid(texts: &[&str]) -> Config {
    let loaded = load(texts);
    assert_eq!(loaded.diagnostics, []);
    loaded.config.unwrap()
}

#[track_caller]
fn pools(child: &str) -> Value {
    valid(&[&format!("{CHILD}{child}"), BASE]).merged(true).document["worker"]["nodePools"].clone()
}

fn names(pools: &Value) -> Vec<&str> {
    pools.as_array().unwrap().iter().map(|pool| pool["name"].as_str().unwrap()).collect()
}

/// Each diagnostic as `file:line severity message hint`.
fn said(texts: &[&str]) -> Vec<String> {
    let line = |it: crate::diagnostic::Diagnostic| {
        let at = it.location.unwrap();
        format!("{}:{} {:?} {} {}", at.file, at.line, it.severity, it.message, it.hint.unwrap())
    };
    load(texts).diagnostics.into_iter().map(line).collect()
}

#[track_caller]
fn assert_one(texts: &[&str], start: &str, part: &str) {
    let said = said(texts);
    assert!(said.len() == 1 && said[0].starts_with(start) && said[0].contains(part), "{said:#?}");
}

#[test]
fn moving_everything_into_a_base_changes_nothing() {
    let whole = valid(&[&format!("clusterName: prod\n{BASE}")]).file;
    assert_eq!(valid(&[CHILD, BASE]).file, whole);
    assert_eq!(valid(&["extends: a", CHILD, "extends: b\nworker:\n", BASE]).file, whole);
}

#[test]
fn a_pools_own_key_beats_any_defaults_and_the_nearer_file_beats_the_farther() {
    let pools =
        pools("worker:\n  defaults: {instanceType: m7i.large, keyName: all}\n  nodePools: [{name: web, keyName: own}]");
    assert_eq!([&pools[0]["instanceType"], &pools[1]["instanceType"]], ["m7i.large", "c6i.large"]);
    assert_eq!([&pools[0]["keyName"], &pools[1]["keyName"]], ["own", "all"]);
}

#[test]
fn maps_merge_lists_replace_a_null_inherits_and_rivals_give_way() {
    let defaults = "{nodeLabels: {tier: , new: x}, securityGroupIds: [sg-3], instanceType: , count: 2}";
    let pools = pools(&format!(
        "worker:\n  defaults: {defaults}\n  nodePools: [{{name: batch, autoScalingGroup: {{minSize: 0, maxSize: 9}}}}]"
    ));
    assert_eq!(pools[0]["nodeLabels"], json!({"example.com/team": "shop", "tier": "", "new": "x"}));
    assert_eq!((&pools[0]["securityGroupIds"], &pools[0]["instanceType"]), (&json!(["sg-3"]), &json!("m6i.large")));
    assert_eq!((&pools[0]["count"], &pools[0]["autoScalingGroup"]), (&json!(2), &json!({})));
    assert_eq!((&pools[1]["count"], &pools[1]["autoScalingGroup"]["maxSize"]), (&Value::Null, &json!(9)));
}

#[test]
fn the_bases_pools_keep_their_order_and_new_ones_follow() {
    assert_eq!(
        names(&pools("worker: {nodePools: [{name: gpu}, {name: batch}, {name: web2}]}")),
        ["web", "batch", "gpu", "web2"]
    );
    assert_one(&[&format!("{CHILD}worker: {{nodePools: []}}"), BASE], "0.yaml:3 Warning", "drop: [worker.nodePools]");
    assert_one(
        &[&format!("{CHILD}worker:\n  nodePools:\n  - name: web\n  - name: web"), BASE],
        "0.yaml:6 Error",
        "web",
    );
}

#[test]
fn drop_takes_out_pools_and_keys_and_lets_them_be_written_anew() {
    assert_eq!(names(&pools("drop: [worker.nodePools.web, worker.nodePools.web.keyName]")), ["batch"]);
    let keys = pools("drop: [worker.nodePools.web.keyName, worker.defaults.nodeLabels.example.com/team]");
    assert_eq!((&keys[0]["keyName"], &keys[0]["nodeLabels"]), (&Value::Null, &json!({"tier": "base"})));
    let anew = pools("drop: [worker.nodePools.web]\nworker: {nodePools: [{name: web}]}");
    assert_eq!((names(&anew), &anew[1]["keyName"]), (vec!["batch", "web"], &Value::Null));
    assert_eq!(pools("drop: [worker.nodePools]\nworker: {nodePools: []}"), json!([]));
}

#[test]
fn a_slip_neither_makes_a_pool_nor_keeps_one() {
    for (child, start, part) in [
        ("worker: {nodePools: [{name: wbe, count: 9}]}", "0.yaml:3 Error", "did you mean `web`?"),
        ("worker: {nodePools: [{name: patch, instanceType: m7i.large}]}", "0.yaml:3 Warning", "did you mean `batch`?"),
        ("drop: [worker.nodePools.bacth]", "0.yaml:3 Error", "did you mean `batch`?"),
        ("drop: [worker.nodePools.web.instanceType]", "0.yaml:3 Error", "drop it there"),
        ("drop: [worker.nodePools.web.name]", "0.yaml:3 Error", "keeps its name"),
        ("drop: [subnets.a]", "0.yaml:3 Error", "the whole list"),
        ("drop: worker.nodePools.web", "0.yaml:3 Error", "must be a list"),
        ("drop: [worker.nodePools]", "1.yaml:3 Error", "is missing"),
    ] {
        assert_one(&[&format!("{CHILD}{child}"), BASE], start, part);
    }
    assert_eq!(names(&pools("worker: {nodePools: [{name: web}, {name: wbe}]}")), ["web", "batch", "wbe"]);
}

#[test]
fn each_kind_of_problem_points_into_the_file_that_has_it() {
    for (old, new, start, part) in [
        ("keyName: ops", "keyName: ops: x", "2.yaml:11", "invalid YAML"),
        ("keyName: ops", "keyName: *ops", "2.yaml:11", "define the anchor"),
        ("keyName: ops", "keyName: o\u{1}", "2.yaml:11", "control character"),
        ("keyName: ops", "name: web", "2.yaml:11", "also on line 10"),
        ("keyName: ops", "keyNmae: ops", "2.yaml:11", "unknown key"),
        ("keyName: ops", "keyName: {{ .Key }}", "2.yaml:11", "Go template"),
        ("count: 3", "count: many", "2.yaml:14", "`count` must be"),
        ("minSize: 1", "minSize: 5", "2.yaml:6", "pool web"),
        ("id: subnet-1", "id: [subnet-1]", "2.yaml:2", "must be"),
        (BASE, "# nothing", "2.yaml:0", "empty"),
        (BASE, "TOKEN=secret", "1.yaml:2", "not a map"),
    ] {
        let child = format!("x-ops: &ops ops\n{CHILD}worker: {{nodePools: [{{name: web}}]}}");
        assert_one(&[&child, "# größe\nextends: b", &BASE.replace(old, new)], start, part);
    }
    assert_one(&[&format!("{CHILD}worker: {{defaults: {{efa: maybe}}}}"), BASE], "0.yaml:3", "`efa`");
    assert_one(&["extends: base.yaml", BASE], "0.yaml:1", "no `clusterName`");
    assert_one(&["extends:\nclusterName: a"], "0.yaml:1", "the path of one file");
    assert_one(&[&format!("extend: a\nclusterName: a\n{BASE}")], "0.yaml:1", "did you mean `extends`?");
    let config = valid(&[&format!("{CHILD}worker: {{nodePools: [{{name: web, efa: false}}]}}"), BASE]);
    let place = |key: &str| Some(config.locate(&format!("worker.nodePools[0].{key}"))).map(|at| (at.file, at.line));
    assert_eq!([place("efa"), place("instanceType")], [Some(("0.yaml".into(), 3)), Some(("1.yaml".into(), 5))]);
}

#[test]
fn a_list_of_pools_that_is_wrong_in_the_base_is_not_replaced_unnoticed() {
    let child = format!("{CHILD}region: us-west-2\nworker: {{nodePools: [{{name: gpu}}]}}");
    for base in ["worker: {nodePools: {name: web}}", "worker: [web]"] {
        assert_one(&[&child, base], "1.yaml:1 Error", "must be");
    }
}

#[test]
fn hidden_boot_text_does_not_read_back() {
    let config = valid(&[&format!("{CHILD}worker: {{defaults: {{preBootstrapCommands: [login hunter2]}}}}"), BASE]);
    let [shown, hidden] = [true, false].map(|shown| json!(config.merged(shown).document).to_string());
    assert_eq!(valid(&[&shown]).file, config.file);
    assert!(!hidden.contains("hunter2") && said(&[&hidden])[0].contains("--show-user-data"), "{hidden}");
}

#[test]
fn a_value_that_contradicts_the_base_is_blamed_in_the_file_that_brings_it() {
    let base = BASE.replace("minSize: 1", "minSize: 3");
    let child = format!("{CHILD}worker: {{nodePools: [{{name: web, autoScalingGroup: {{maxSize: 2}}}}]}}");
    assert_one(&[&child, &base], "0.yaml:3 Error", "minSize 3 is greater than maxSize 2");
}

#[test]
fn what_names_one_cluster_is_not_inherited_by_another() {
    let arn = "arn:aws:elasticloadbalancing:us-west-2:123456789012:targetgroup/web/0123456789abcdef";
    let in_web = |keys: &str| BASE.replace("keyName: ops", keys);
    let in_defaults = |keys: &str| BASE.replace("securityGroupIds: [sg-1, sg-2]", keys);
    for (staging, drop, in_any_place) in [
        (format!("{BASE}kubeContext: staging"), "kubeContext", true),
        (format!("{BASE}promotion: {{from: dev.yaml}}"), "promotion", true),
        (format!("{BASE}apiServer: {{endpoint: https://staging}}"), "apiServer", true),
        (format!("{BASE}apiServer: {{certificateAuthority: AAAA}}"), "apiServer", true),
        (in_web("autoScalingGroup: {name: old}"), "worker.nodePools.web.autoScalingGroup.name", false),
        (in_web(&format!("targetGroup: {{arns: [{arn}]}}")), "worker.nodePools.web.targetGroup", false),
        (in_defaults("loadBalancer: {names: [old]}"), "worker.defaults.loadBalancer", false),
    ] {
        let refuses = |texts: &[&str]| {
            said(texts).iter().any(|it| it.starts_with("0.yaml:2 Error") && it.contains(&format!("`{drop}` to `drop`")))
        };
        let named = format!("clusterName: staging\n{staging}");
        assert!(refuses(&[CHILD, &named]) && refuses(&[CHILD, "extends: a", &named]), "{drop}");
        assert_eq!(refuses(&["extends: a\nregion: us-east-1", &named]), in_any_place, "{drop}");
        valid(&[&format!("{CHILD}drop: [{drop}]"), &named]);
        // Written anew; from a base that is no cluster's; and for the same cluster.
        assert!(!refuses(&[&format!("{CHILD}{staging}"), &named]), "{drop}");
        assert!(!refuses(&[CHILD, "extends: a\nclusterName: staging", &staging]), "{drop}");
        assert!(!refuses(&["extends: a\nclusterName: staging\nowner: data", &named]), "{drop}");
    }
    let staging = format!("clusterName: staging\n{}", in_web("loadBalancer: {names: [old]}"));
    valid(&[&format!("{CHILD}worker: {{nodePools: [{{name: web, loadBalancer: {{enabled: false}}}}]}}"), &staging]);
}
