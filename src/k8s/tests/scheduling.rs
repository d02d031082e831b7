//! From the API's objects to what placement and pod moves need of them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::parse;
use crate::k8s::{budgets, daemon_sets, nodes, pods, selector, services, volumes};
use crate::model::cluster::{Node, Pod};
use crate::model::labels::{LabelTest, Selector, Taint};
use crate::model::scheduling::ZONE;
use crate::model::workload::{SURGED, TEMPLATE_HASH};

const START: &str = "2026-01-01T00:00:00Z";

fn with_spec(spec: Value) -> Pod {
    let metadata = json!({ "namespace": "shop", "name": "web", "labels": { "app": "web", "tenant": "a" } });
    pods::convert(parse(json!({ "metadata": metadata, "spec": spec })))
}

fn node(name: &str, labels: Value) -> Node {
    Node { name: name.into(), labels: parse(labels), ..Node::default() }
}

#[test]
fn a_node_tells_since_when_it_is_ready_and_which_volumes_it_holds() {
    let later = "2026-01-02T00:00:00Z";
    let with =
        |status| nodes::versioned(parse(json!({ "metadata": { "creationTimestamp": START }, "status": status })));
    let node = with(json!({
        "conditions": [{ "type": "DiskPressure", "status": "True" }, { "type": "Ready", "status": "Unknown", "lastTransitionTime": later }],
        "volumesAttached": [{ "name": "a" }, { "name": "b" }],
        "volumesInUse": ["b", "c"],
    }))
    .node;
    assert_eq!((node.ready, node.ready_changed.to_string()), (false, later.to_owned()));
    assert_eq!(Vec::from_iter(&node.volumes), ["a", "b", "c"]);
    assert_eq!(with(json!({})).node.ready_changed.to_string(), START);
}

#[test]
fn a_pod_names_its_node_and_its_claims() {
    let volumes =
        json!([{ "name": "a", "persistentVolumeClaim": { "claimName": "data" } }, { "name": "b", "ephemeral": {} }]);
    let pod = with_spec(json!({ "nodeName": "n", "restartPolicy": "OnFailure", "volumes": volumes }));
    assert_eq!((pod.node, pod.runs_to_completion), (Some("n".into()), true));
    assert_eq!((pod.claims, pod.ephemeral_claims), (vec!["data".to_owned()], vec!["web-b".to_owned()]));
    let pod = with_spec(json!({ "nodeName": "", "restartPolicy": "Always" }));
    assert!(pod.node.is_none() && !pod.runs_to_completion && !pod.is_daemon());
    let annotations = json!({ "cluster-autoscaler.kubernetes.io/daemonset-pod": "true" });
    assert!(pods::convert(parse(json!({ "metadata": { "annotations": annotations } }))).is_daemon());
}

#[test]
fn do_not_disrupt_holds_for_good_for_a_while_or_not_at_all() {
    let read = |annotations: Value, started: Option<&str>| {
        let pod = json!({ "metadata": { "annotations": annotations }, "status": { "startTime": started } });
        let pod = pods::convert(parse(pod));
        pod.do_not_evict.map(|_| pod.evictable_at.map(|end| end.to_string()))
    };
    let key = "karpenter.sh/do-not-disrupt";
    for (value, end) in [("1h30m", "01:30:00"), ("+1.5h", "01:30:00"), (".5m500ms", "00:00:30.5"), ("1h0s", "01:00:00")]
    {
        assert_eq!(read(json!({ key: value }), Some(START)), Some(Some(format!("2026-01-01T{end}Z"))), "{value}");
    }
    for value in ["false", "True", "", "0", "0s", "-1h", "30", "1d", "h", ".s", "1.2.3s", "1h ", "1é", "9999999999h"] {
        assert_eq!(read(json!({ key: value }), Some(START)), None, "{value}");
    }
    assert_eq!(read(json!({ key: "true" }), Some(START)), Some(None));
    assert_eq!(read(json!({ key: "1s" }), None), Some(None));
    let both = json!({ key: "1s", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" });
    assert_eq!(read(both, Some(START)), Some(None));
}

fn owned_by(version: &str, kind: &str, name: &str) -> Value {
    json!([{ "apiVersion": version, "kind": kind, "name": name, "uid": "1", "controller": true }])
}

#[test]
fn a_surge_mark_counts_only_on_a_pod_without_its_hash_or_a_new_controller() {
    let surged = |mark: &str, labels: Value, owners: Value| {
        let metadata = json!({ "annotations": { SURGED: mark }, "labels": labels, "ownerReferences": owners });
        pods::convert(parse(json!({ "metadata": metadata }))).surged.map(|it| [it.deployment, it.hash].join(" "))
    };
    assert_eq!(surged("web/abc", json!({}), json!([])).unwrap(), "web abc");
    assert_eq!(surged("web/abc", json!({}), owned_by("apps/v1", "ReplicaSet", "web-abc")).unwrap(), "web abc");
    assert_eq!(surged("web/abc", json!({}), owned_by("apps/v1", "ReplicaSet", "other")), None);
    assert_eq!(surged("web/abc", json!({ TEMPLATE_HASH: "abc" }), json!([])), None);
    for mark in ["", "web", "web/", "/abc"] {
        assert_eq!(surged(mark, json!({}), json!([])), None, "{mark}");
    }
}

#[test]
fn another_projects_job_is_not_taken_for_a_job() {
    let kind = |version, kind| {
        let pod = pods::convert(parse(json!({ "metadata": { "ownerReferences": owned_by(version, kind, "a") } })));
        pod.workload().unwrap().kind
    };
    assert_eq!(kind("batch/v1", "Job"), "Job");
    assert_eq!(kind("batch.volcano.sh/v1alpha1", "Job"), "Job.batch.volcano.sh");
    assert_eq!(kind("apps.kruise.io/v1alpha1", "DaemonSet"), "DaemonSet");
}

#[test]
fn host_ports_are_those_of_containers_and_sidecars() {
    let ports = |host_network| {
        let on = |port: i32| json!([{ "containerPort": port, "hostPort": port, "hostIP": "0.0.0.0" }]);
        let main = json!([{ "containerPort": 3, "hostPort": 3, "hostIP": "10.0.0.1", "protocol": "UDP" }, { "containerPort": 4 }]);
        let pod = with_spec(json!({
            "hostNetwork": host_network,
            "initContainers": [{ "ports": on(1) }, { "restartPolicy": "Always", "ports": on(2) }],
            "containers": [{ "ports": main }],
        }));
        let ports = pod.constraints.host_ports.into_iter();
        Vec::from_iter(ports.map(|it| format!("{}:{}/{}", it.ip.unwrap_or_default(), it.port, it.protocol)))
    };
    assert_eq!(ports(false), [":2/TCP", "10.0.0.1:3/UDP"]);
    assert_eq!(ports(true), [":2/TCP", "10.0.0.1:3/UDP", ":4/TCP"]);
}

#[test]
fn required_terms_and_hard_spreads_take_in_the_pods_own_labels() {
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let keyed = json!({ "labelSelector": {}, "matchLabelKeys": ["app", "absent"], "mismatchLabelKeys": ["tenant"] });
    let spread = |when| {
        json!({
            "whenUnsatisfiable": when, "topologyKey": ZONE, "maxSkew": 2, "nodeTaintsPolicy": "Honor",
            "labelSelector": { "matchLabels": { "app": "web" } }, "matchLabelKeys": ["app", "tenant"],
        })
    };
    let found = with_spec(json!({
        "affinity": {
            "podAffinity": { required: [keyed] },
            "podAntiAffinity": { required: [{ "namespaceSelector": {} }, { "namespaces": ["db"] }] },
        },
        "topologySpreadConstraints": [spread("ScheduleAnyway"), spread("DoNotSchedule")],
    }))
    .constraints;
    let spelt = |selector: &Option<Selector>| selector.as_ref().map(selector::query);
    assert_eq!(spelt(&found.affinity[0].selector).unwrap(), "app in (web),tenant notin (a)");
    assert_eq!(spelt(&found.anti_affinity[0].selector), None);
    let terms = found.affinity.iter().chain(&found.anti_affinity);
    assert_eq!(Vec::from_iter(terms.map(|it| it.namespaces.iter().cloned().collect::<String>())), ["shop", "", "db"]);
    let [spread] = &found.spread[..] else { panic!("{found:?}") };
    assert_eq!(spelt(&spread.selector).unwrap(), "app in (web),tenant in (a)");
    assert_eq!((spread.max_skew, spread.min_domains, spread.honors_affinity, spread.honors_taints), (2, 1, true, true));
}

#[test]
fn what_cannot_be_judged_is_named() {
    for (spec, named) in [
        (json!({ "schedulerName": "volcano" }), "volcano"),
        (json!({ "resourceClaims": [{ "name": "gpu" }] }), "gpu"),
        (json!({ "schedulingGates": [{ "name": "quota" }] }), "quota"),
        (json!({ "volumes": [{ "name": "data", "awsElasticBlockStore": { "volumeID": "vol-1" } }] }), "data"),
        (json!({ "tolerations": [{ "key": "a", "operator": "Gt", "value": "1" }] }), "Gt"),
    ] {
        assert!(with_spec(spec).constraints.opaque.unwrap().contains(named));
    }
    assert_eq!(with_spec(json!({ "schedulerName": "default-scheduler" })).constraints.opaque, None);
}

#[test]
fn a_field_term_tests_the_name_and_not_the_host_name() {
    let term = json!({ "matchFields": [{ "key": "metadata.name", "operator": "In", "values": ["a"] }] });
    let required = json!({ "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": [term] } });
    let pod = with_spec(json!({ "affinity": { "nodeAffinity": required } }));
    assert!(pod.may_run_on(&node("a", json!({}))));
    assert!(!pod.may_run_on(&node("b", json!({ "kubernetes.io/hostname": "a" }))));
}

#[test]
fn a_query_leaves_out_the_tests_that_the_server_would_refuse() {
    let values = |values: &[&str]| BTreeSet::from_iter(values.iter().map(|it| (*it).to_owned()));
    let tests = [
        ("a", LabelTest::In(values(&["1", "x.y"]))),
        ("b", LabelTest::In(values(&["1", "x),y"]))),
        ("c", LabelTest::NotIn(values(&[]))),
        ("d", LabelTest::Exists),
        ("e", LabelTest::DoesNotExist),
    ];
    assert_eq!(selector::query(&Selector(tests.map(|(key, test)| (key.to_owned(), test)).into())), "a in (1,x.y),d,!e");
}

#[test]
fn only_a_max_unavailable_of_nothing_forbids_all() {
    let forbids = |spec| budgets::convert(parse(json!({ "spec": spec }))).forbids_all;
    assert!(forbids(json!({ "maxUnavailable": 0 })) && forbids(json!({ "maxUnavailable": "0%" })));
    assert!(!forbids(json!({ "maxUnavailable": "1%" })) && !forbids(json!({ "minAvailable": "100%" })));
}

#[test]
fn a_daemon_sets_pod_has_what_the_controller_and_the_server_would_add() {
    let resources = json!({ "limits": { "cpu": "1", "memory": "2" }, "requests": { "memory": "1" } });
    let pod = |metadata: Value, host_network: bool| {
        let spec = json!({ "hostNetwork": host_network, "nodeName": "a", "containers": [{ "resources": resources }] });
        daemon_sets::convert(parse(json!({ "metadata": metadata, "spec": { "template": { "spec": spec } } })))
    };
    let [plain, on_host] = [false, true].map(|on_host| pod(json!({}), on_host).unwrap());
    assert!(plain.is_daemon() && plain.tolerates_cordon() && plain.node.is_none());
    assert_eq!((plain.requests["cpu"], plain.requests["memory"]), (1000, 1000));
    assert!(plain.may_run_on(&node("a", json!({}))) && !plain.may_run_on(&node("b", json!({}))));
    let key = "node.kubernetes.io/network-unavailable".to_owned();
    let taint = Taint { key, value: String::new(), effect: "NoSchedule".to_owned() };
    assert!(on_host.tolerates(&taint) && !plain.tolerates(&taint));
    assert_eq!(pod(json!({ "deletionTimestamp": START }), false), None);
}

#[test]
fn a_service_targets_nodes_unless_it_is_known_not_to() {
    let [kind, target] =
        ["type", "nlb-target-type"].map(|it| format!("service.beta.kubernetes.io/aws-load-balancer-{it}"));
    let balancer = json!({ "type": "LoadBalancer" });
    let unallocated = |ports| json!({ "type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": ports });
    for (spec, annotations, expected) in [
        (json!({ "type": "ClusterIP" }), json!({}), false),
        (json!({ "type": "NodePort" }), json!({}), true),
        (balancer.clone(), json!({}), true),
        (balancer.clone(), json!({ &kind: "nlb-ip" }), false),
        (balancer.clone(), json!({ &kind: "external", &target: "ip" }), false),
        (balancer, json!({ &kind: "nlb", &target: "ip" }), true),
        (
            json!({ "type": "LoadBalancer", "loadBalancerClass": "service.k8s.aws/nlb" }),
            json!({ &target: "ip" }),
            false,
        ),
        (unallocated(json!([{ "port": 80 }])), json!({}), false),
        (unallocated(json!([{ "port": 80, "nodePort": 30080 }])), json!({}), true),
    ] {
        let service = json!({ "metadata": { "annotations": annotations }, "spec": spec });
        assert_eq!(services::convert(parse(service.clone())).targets_nodes, expected, "{service}");
    }
}

#[test]
fn a_volume_is_tied_to_its_zones_or_its_node() {
    let beta = "failure-domain.beta.kubernetes.io/zone";
    let affinity = |key| json!({ "required": { "nodeSelectorTerms": [{ "matchExpressions": [{ "key": key, "operator": "In", "values": ["b"] }] }] } });
    for (labels, spec, expected) in [
        (json!({}), json!({ "nfs": {} }), "abc"),
        (json!({ beta: "a__b" }), json!({}), "ab"),
        (json!({ ZONE: "a__b" }), json!({ "nodeAffinity": affinity(ZONE) }), "b"),
        (json!({}), json!({ "nodeAffinity": affinity(beta), "awsElasticBlockStore": {} }), "b"),
        (json!({}), json!({ "nodeAffinity": affinity(ZONE), "hostPath": {} }), "b"),
        (json!({}), json!({ "hostPath": {} }), ""),
    ] {
        let volume = volumes::volume(parse(json!({ "metadata": { "labels": labels }, "spec": spec })));
        let zones =
            ["a", "b", "c"].into_iter().filter(|it| node("n", json!({ ZONE: it })).matches_any(&volume.node_terms));
        assert_eq!(zones.collect::<String>(), expected, "{labels} {spec}");
    }
}

#[test]
fn an_in_tree_disk_goes_by_its_csi_name() {
    let name = |zones: &str, spec: &Value| {
        let volume = volumes::volume(parse(json!({ "metadata": { "labels": { ZONE: zones } }, "spec": spec })));
        volume.attached_as.unwrap().strip_prefix("kubernetes.io/csi/").unwrap().to_owned()
    };
    let ebs = json!({ "awsElasticBlockStore": { "volumeID": "aws://us-west-2a/vol-1" } });
    assert_eq!(name("us-west-2a", &ebs), "ebs.csi.aws.com^vol-1");
    let (disk, head) =
        (json!({ "gcePersistentDisk": { "pdName": "d" } }), "pd.csi.storage.gke.io^projects/UNSPECIFIED");
    assert_eq!(name("us-east1-b", &disk), format!("{head}/zones/us-east1-b/disks/d"));
    assert_eq!(name("us-east1-b__us-east1-c", &disk), format!("{head}/regions/us-east1/disks/d"));
}

#[test]
fn a_claim_has_a_single_writer_unless_many_may_write_or_none() {
    let single = |modes: &[&str]| {
        volumes::binding(parse(json!({ "spec": { "volumeName": "v", "accessModes": modes } }))).unwrap().single_writer
    };
    assert!(single(&["ReadWriteOncePod"]) && single(&["ReadWriteOnce", "ReadOnlyMany"]));
    assert!(!single(&["ReadWriteOnce", "ReadWriteMany"]) && !single(&["ReadOnlyMany"]));
}
