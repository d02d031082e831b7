//! From the API's objects to the model's, and the order in which the cache takes them.

use serde_json::json;

use super::parse;
use crate::k8s::cache::{Cache, VersionedNode};
use crate::k8s::failure::Failure;
use crate::k8s::{budgets, eviction, nodes, pods};
use crate::model::cluster::{Eviction, Node, PodPhase};
use crate::model::labels::Taint;
use crate::model::quantity;
use crate::ports::ErrorKind;

#[test]
fn quantities_round_up_and_never_overflow() {
    let long = format!("0.{}1", "0".repeat(200));
    for (text, expected) in [
        ("0", 0),
        ("2", 2000),
        ("100m", 100),
        ("+.5", 500),
        ("5.", 5000),
        ("-1.5k", -1_500_000),
        ("1n", 1),
        ("1500u", 2),
        ("1.5Gi", 1_610_612_736_000),
        ("16181724Ki", 16_570_085_376_000),
        ("12e6", 12_000_000_000),
        ("1E3", 1_000_000),
        ("25e-3", 25),
        ("1E", i64::MAX),
        ("99999999999999999999999999999999999999999Ei", i64::MAX),
        ("1e9223372036854775807", i64::MAX),
        ("0e999", 0),
        ("1.0000000000000000000000001", 1001),
        (&long, 1),
    ] {
        assert_eq!(quantity::thousandths(text), Some(expected), "{text}");
    }
    for text in ["", ".", "m", "1.2.3", "1K", "1e", "1 Gi", "--1", "1é"] {
        assert_eq!(quantity::thousandths(text), None, "{text}");
    }
}

#[test]
fn only_a_provider_id_that_names_a_machine_gives_an_instance() {
    for (provider_id, expected) in [
        ("aws:///us-west-2a/i-0abc", Some("i-0abc")),
        ("aws:////i-0abc", Some("i-0abc")),
        ("i-0abc", Some("i-0abc")),
        ("gce://shop/europe-west1-b/web-x1", Some("europe-west1-b/web-x1")),
        ("aws:///us-west-2a/0f1e/fargate-ip-10-0-0-1.us-west-2.compute.internal", None),
        ("aws:///us-west-2a/", None),
        ("gce://shop/web-x1", None),
        ("alicloud://cn-hangzhou/i-0abc", None),
        ("", None),
    ] {
        let node = nodes::versioned(parse(json!({ "spec": { "providerID": provider_id } }))).node;
        assert_eq!(node.instance, expected.map(Into::into), "{provider_id}");
    }
}

#[test]
fn a_node_keeps_only_the_annotations_that_are_read() {
    let annotations = json!({ "poolwright/a": "", "karpenter.sh/b": "", "csi.volume.kubernetes.io/nodeid": "" });
    let node = nodes::versioned(parse(json!({ "metadata": { "annotations": annotations } }))).node;
    assert_eq!(node.annotations.keys().collect::<Vec<_>>(), ["karpenter.sh/b", "poolwright/a"]);
    assert!(!node.ready);
}

#[test]
fn requests_count_sidecars_init_containers_and_overhead() {
    let asking = |cpu, memory| json!({ "name": "c", "resources": { "requests": { "cpu": cpu, "memory": memory } } });
    let mut sidecar = asking("100m", "1");
    sidecar["restartPolicy"] = "Always".into();
    let spec = json!({
        "initContainers": [asking("2050m", "1"), sidecar, asking("2", "1")],
        "containers": [asking("500m", "10"), asking("500m", "10")],
        "overhead": { "cpu": "10m" },
    });
    let requests = pods::convert(parse(json!({ "spec": spec }))).requests;
    assert_eq!((requests["cpu"], requests["memory"], requests["pods"]), (2110, 21_000, 1000));
}

#[test]
fn a_pod_may_run_where_its_selector_one_term_and_its_tolerations_allow() {
    let term =
        |operator, value| json!({ "matchExpressions": [{ "key": "n", "operator": operator, "values": [value] }] });
    let required = json!({ "nodeSelectorTerms": [term("Gt", "5"), term("In", "1"), {}] });
    let pod = pods::convert(parse(json!({ "spec": {
        "containers": [],
        "nodeSelector": { "pool": "web" },
        "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": required } },
        "tolerations": [{ "key": "any", "operator": "Exists" }, { "key": "empty" }],
    } })));
    let fits = |pool: &str, n: &str, taint: &str| {
        pod.may_run_on(&Node {
            labels: [("pool".into(), pool.into()), ("n".into(), n.into())].into(),
            taints: vec![Taint { key: taint.into(), value: "x".into(), effect: "NoSchedule".into() }],
            ..Node::default()
        })
    };
    assert!(fits("web", "6", "any") && fits("web", "1", "any"));
    assert!(!fits("web", "3", "any") && !fits("db", "6", "any") && !fits("web", "6", "empty"));
}

#[test]
fn a_pod_shows_what_a_drain_has_to_know() {
    let annotated = |key: &str, value| pods::convert(parse(json!({ "metadata": { "annotations": { key: value } } })));
    let safe = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    assert_eq!(annotated(safe, "false").do_not_evict, Some(format!("{safe}=false")));
    assert_eq!(annotated(safe, "true").do_not_evict, None);
    assert!(annotated("karpenter.sh/do-not-disrupt", "true").do_not_evict.is_some());
    assert!(annotated("kubernetes.io/config.mirror", "hash").mirror);

    let owner =
        |kind, controller| json!({ "apiVersion": "v1", "kind": kind, "name": "", "uid": "", "controller": controller });
    let pod = pods::convert(parse(json!({
        "metadata": { "ownerReferences": [owner("ConfigMap", false), owner("DaemonSet", true)] },
        "spec": { "containers": [], "volumes": [{ "name": "scratch", "emptyDir": {} }] },
        "status": { "phase": "Failed" },
    })));
    assert!(pod.is_daemon() && pod.empty_dir && pod.phase == PodPhase::Finished);
}

#[test]
fn a_budget_allows_nothing_until_its_status_is_current() {
    let allowed = |observed| {
        let status = json!({ "observedGeneration": observed, "disruptionsAllowed": 3 });
        budgets::convert(parse(json!({ "metadata": { "generation": 2 }, "status": status }))).disruptions_allowed
    };
    assert_eq!((allowed(1), allowed(2)), (0, 3));
}

#[test]
fn only_an_answer_about_the_pod_settles_an_eviction() {
    let answer =
        |code, reason, message| Failure::Status(parse(json!({ "code": code, "reason": reason, "message": message })));
    let denial = r#"admission webhook "db.example.com" denied the request: it is the primary"#;
    for code in [400, 403, 404, 429] {
        assert_eq!(eviction::verdict(&answer(code, "", denial)), Some(Eviction::Refused(denial.to_owned())));
    }
    let changed = "the object has been modified";
    assert_eq!(eviction::verdict(&answer(409, "Conflict", changed)), Some(Eviction::Refused(changed.to_owned())));
    let going = json!({ "code": 403, "message": "No.", "details": { "causes": [
        { "reason": "NamespaceTerminating", "message": "namespace a is being terminated" },
    ] } });
    let words = "No. namespace a is being terminated".to_owned();
    assert_eq!(eviction::verdict(&Failure::Status(parse(going))), Some(Eviction::Refused(words)));

    for (failure, kind) in [
        (answer(429, "TooManyRequests", "Too many requests, please try again later."), ErrorKind::Throttled),
        (answer(500, "InternalError", "etcdserver: leader changed"), ErrorKind::Unavailable),
        (answer(404, "Failed to parse error data", "a proxy's page"), ErrorKind::Refused),
    ] {
        assert_eq!(eviction::verdict(&failure), None);
        assert_eq!(failure.during("create pods/eviction").kind, kind);
    }
}

fn seen(uid: &str, version: u64, cordoned: bool) -> VersionedNode {
    let metadata = json!({ "name": "a", "uid": uid, "resourceVersion": version.to_string() });
    nodes::versioned(parse(json!({ "metadata": metadata, "spec": { "unschedulable": cordoned } })))
}

fn cordons(cache: &Cache) -> Vec<bool> {
    cache.nodes().iter().map(|node| node.unschedulable).collect()
}

#[test]
fn an_older_list_or_event_does_not_undo_our_patch() {
    let cache = Cache::default();
    cache.replied(seen("1", 10, true));
    cache.listed(vec![seen("1", 7, false)]);
    cache.watched(seen("1", 9, false));
    assert_eq!(cordons(&cache), [true]);
    cache.watched(seen("1", 11, false));
    assert_eq!(cordons(&cache), [false]);
}

#[test]
fn a_reply_about_a_node_that_the_list_lacks_lasts_until_the_watch_has_passed_it() {
    let cache = Cache::default();
    cache.listed(Vec::new());
    cache.replied(seen("1", 5, true));
    assert_eq!(cordons(&cache), [true]);
    cache.watched(nodes::versioned(parse(json!({ "metadata": { "name": "b", "resourceVersion": "6" } }))));
    assert_eq!(cordons(&cache), [false]);
}

#[test]
fn a_deleted_node_stays_deleted_and_its_successor_shows() {
    let cache = Cache::default();
    cache.listed(vec![seen("1", 1, false)]);
    cache.gone(Some("1".to_owned()));
    cache.watched(seen("1", 2, false));
    assert!(cache.nodes().is_empty());
    cache.replied(seen("2", 5, true));
    cache.watched_deletion(&seen("1", 3, false));
    assert_eq!(cordons(&cache), [true]);
    cache.watched_deletion(&seen("2", 7, true));
    cache.replied(seen("2", 6, true));
    assert!(cache.nodes().is_empty());
}
