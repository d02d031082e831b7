//! Workloads, volumes and pod surges, among the real controllers.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::k8s::Kube;
use crate::k8s::tests::kubernetes::ControlPlane;
use crate::k8s::tests::{connect, eventually, from_file};
use crate::model::cluster::{PodId, Surged};
use crate::model::labels::{LabelTest, Selector};
use crate::model::scheduling::{Attachment, Claim, ClaimId, Volume, ZONE};
use crate::model::workload::{PodQuery, TEMPLATE_HASH, Workload, WorkloadId};
use crate::ports::{ClusterRead, ClusterWrite, ErrorKind};

const NODE: &str = "host";
const MANY: usize = 6;

pub async fn check(plane: &ControlPlane) {
    super::add_node(plane, NODE);
    let rule = |group, resources: &[&str], verbs: &[&str]| json!({ "apiGroups": [group], "resources": resources, "verbs": verbs });
    let first = vec![
        rule("", &["nodes"], &["get", "list", "watch"]),
        rule("", &["pods"], &["get", "list"]),
        rule("policy", &["poddisruptionbudgets"], &["list"]),
    ];
    let added = vec![
        rule("apps", &["deployments", "statefulsets", "replicasets"], &["get", "list"]),
        rule("batch", &["jobs"], &["get", "list"]),
        rule("", &["persistentvolumeclaims", "persistentvolumes"], &["get", "list"]),
        rule("apps", &["daemonsets"], &["list"]),
        rule("", &["services"], &["list"]),
        rule("storage.k8s.io", &["csinodes", "volumeattachments"], &["list"]),
        rule("", &["pods"], &["patch"]),
    ];
    let user =
        async |name, rules: Vec<Value>| connect(&from_file(plane.user(name, rules.into()).kubeconfig)).await.unwrap();
    let (old, kube) = (user("first-release", first.clone()).await, user("current", [first, added].concat()).await);

    each_kind_of_controller_is_read_with_its_pods(plane, &kube).await;
    many_workloads_share_two_lists(plane, &kube).await;
    pods_are_selected(plane, &kube).await;
    a_surged_pod_stays_with_its_deployment_and_goes_back(&kube).await;
    a_jobs_failures_are_counted(plane, &kube).await;
    volumes_are_followed(plane, &kube).await;
    daemon_sets_and_services_are_listed(plane, &kube).await;
    the_first_releases_role_gives_pods_and_is_refused_once(plane, &old).await;
    an_admission_policy_refuses_a_surge(plane, &kube).await;
}

fn id(kind: &str, name: &str) -> WorkloadId {
    WorkloadId { namespace: "default".to_owned(), kind: kind.to_owned(), name: name.to_owned() }
}

fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": version, "kind": kind, "metadata": { "name": name }, "spec": spec })
}

fn template(labels: &Value) -> Value {
    let spec = json!({ "nodeName": NODE, "containers": [{ "name": "main", "image": "none" }] });
    json!({ "metadata": { "labels": labels }, "spec": spec })
}

fn controller(kind: &str, name: &str, replicas: u32, labels: Value) -> Value {
    let spec = json!({ "replicas": replicas, "selector": { "matchLabels": labels }, "template": template(&labels) });
    object("apps/v1", kind, name, spec)
}

async fn read(kube: &Kube, id: &WorkloadId) -> Workload {
    kube.workloads(&[id.clone()].into()).await.unwrap().remove(id).unwrap()
}

/// The workload, once it has so many pods and all are Ready.
async fn settled(kube: &Kube, id: &WorkloadId, count: usize) -> Workload {
    let is_settled = |it: Workload| it.pods.len() == count && it.pods.iter().all(|pod| pod.ready);
    eventually(&format!("{id} has {count} pods"), async || is_settled(read(kube, id).await)).await;
    read(kube, id).await
}

async fn each_kind_of_controller_is_read_with_its_pods(plane: &ControlPlane, kube: &Kube) {
    // The first two select each other's pods.
    plane.apply(controller("Deployment", "shop", 1, json!({ "app": "shop" })));
    plane.apply(controller("StatefulSet", "store", 2, json!({ "app": "shop", "tier": "store" })));
    plane.apply(controller("ReplicaSet", "plain", 1, json!({ "app": "plain" })));
    plane.apply(controller("ReplicaSet", "custom-abc", 2, json!({ "app": "custom", TEMPLATE_HASH: "abc" })));
    for (kind, name, replicas, surge) in [
        ("StatefulSet", "store", 2, 0),
        ("Deployment", "shop", 1, 1),
        ("ReplicaSet", "plain", 1, 0),
        ("Deployment", "custom", 2, 0),
        ("Deployment", "gone", 0, 0),
        ("StatefulSet", "gone", 0, 0),
    ] {
        let spec = settled(kube, &id(kind, name), replicas as usize).await.spec.unwrap();
        assert_eq!((spec.replicas, spec.max_surge), (replicas, surge), "{kind} {name}");
    }

    let owner = plane.apply(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "operator" } }));
    let mut pod = super::pod("operand", NODE);
    pod["metadata"]["ownerReferences"] = json!([
        { "apiVersion": "v1", "kind": "ConfigMap", "name": "operator", "uid": owner["metadata"]["uid"], "controller": true },
    ]);
    plane.apply(pod);
    assert_eq!(settled(kube, &id("ConfigMap", "operator"), 1).await.spec, None);
}

async fn many_workloads_share_two_lists(plane: &ControlPlane, kube: &Kube) {
    let ids = BTreeSet::from_iter((0..MANY).map(|number| id("Deployment", &format!("many-{number}"))));
    for id in &ids {
        plane.apply(controller("Deployment", &id.name, 1, json!({ "app": id.name })));
    }
    for id in &ids {
        settled(kube, id, 1).await;
    }
    plane.take_requests();
    for (id, workload) in kube.workloads(&ids).await.unwrap() {
        assert!(workload.pods.len() == 1 && workload.pods[0].labels["app"] == id.name && workload.spec.is_some());
    }
    let lists = Vec::from_iter(plane.take_requests().into_iter().filter(|it| it.verb == "list"));
    assert_eq!(Vec::from_iter(lists.iter().map(|it| it.resource.as_str())), ["deployments", "pods"]);
    assert_eq!(lists[1].uri.matches("many-").count(), MANY);
}

async fn pods_are_selected(plane: &ControlPlane, kube: &Kube) {
    super::add_node(plane, "elsewhere");
    for (name, key) in [("wide", ZONE), ("narrow", "kubernetes.io/hostname"), ("done", ZONE)] {
        let mut pod = super::pod(name, "elsewhere");
        let terms = json!([{ "topologyKey": key, "labelSelector": { "matchLabels": { "app": name } } }]);
        pod["spec"]["affinity"] =
            json!({ "podAntiAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": terms } });
        plane.apply(pod);
    }
    plane.patch("/api/v1/namespaces/default/pods/done/status", json!({ "status": { "phase": "Succeeded" } }));
    let names = async |query| Vec::from_iter(kube.pods(&query).await.unwrap().iter().map(|it| it.id.name.clone()));
    assert_eq!(names(PodQuery::OnNode("elsewhere".into())).await, ["narrow", "wide"]);
    assert_eq!(names(PodQuery::WithWideAntiAffinity { namespace: None }).await, ["wide"]);
    let uid = read(kube, &id("StatefulSet", "store")).await.pods[0].controller.clone().unwrap().uid;
    assert_eq!(names(PodQuery::OwnedBy(vec![uid])).await, ["store-0", "store-1"]);

    let selector = Selector(vec![
        ("app".to_owned(), LabelTest::In(["shop".to_owned(), "done".to_owned(), "not a value".to_owned()].into())),
        ("app".to_owned(), LabelTest::NotIn(["wide".to_owned()].into())),
        (TEMPLATE_HASH.to_owned(), LabelTest::DoesNotExist),
    ]);
    let matching = |namespace: Option<&str>| PodQuery::Matching {
        namespace: namespace.map(Into::into),
        selector: selector.clone(),
    };
    assert_eq!(names(matching(None)).await, ["store-0", "store-1"]);
    assert!(names(matching(Some("kube-system"))).await.is_empty());
}

async fn only_pod(kube: &Kube) -> (PodId, Surged) {
    let pod = settled(kube, &id("Deployment", "shop"), 1).await.pods.remove(0);
    (pod.id.clone(), Surged { deployment: "shop".to_owned(), hash: pod.labels[TEMPLATE_HASH].clone() })
}

async fn a_surged_pod_stays_with_its_deployment_and_goes_back(kube: &Kube) {
    let (shop, (pod, surged)) = (id("Deployment", "shop"), only_pod(kube).await);
    for gone in
        [PodId { uid: "an-earlier-one".to_owned(), ..pod.clone() }, PodId { name: "gone".to_owned(), ..pod.clone() }]
    {
        assert_eq!(kube.surge_pod(&gone, &surged).await, Ok(()));
        assert_eq!(read(kube, &shop).await.pods[0].surged, None);
    }
    kube.surge_pod(&pod, &surged).await.unwrap();
    let both = settled(kube, &shop, 2).await.pods;
    let marked = Vec::from_iter(both.iter().filter_map(|it| Some((&it.id, it.surged.as_ref()?))));
    assert_eq!(marked, [(&pod, &surged)]);

    kube.restore_pod(&pod, &surged).await.unwrap();
    let owned = async || {
        let pods = kube.pods(&PodQuery::OnNode(NODE.into())).await.unwrap();
        let pods = Vec::from_iter(pods.iter().filter(|it| it.id.name.starts_with("shop-")));
        pods.len() == 1 && pods[0].belongs_to(&shop) && pods[0].surged.is_none()
    };
    eventually("the ReplicaSet has adopted the pod and removed one", owned).await;
}

async fn a_jobs_failures_are_counted(plane: &ControlPlane, kube: &Kube) {
    let mut template = template(&json!({}));
    template["spec"]["restartPolicy"] = "Never".into();
    plane.apply(object("batch/v1", "Job", "report", json!({ "backoffLimit": 1, "template": template })));
    let job = id("Job", "report");
    let Workload { pods, spec } = settled(kube, &job, 1).await;
    assert!(pods[0].runs_to_completion && spec.is_some_and(|it| (it.replicas, it.spare_failures) == (1, 1)));
    plane.wait_for("/apis/batch/v1/namespaces/default/jobs/report", |job| job["status"]["active"] == 1);
    plane.delete(&format!("/api/v1/namespaces/default/pods/{}", pods[0].id.name));
    let counted = async || {
        assert_eq!(read(kube, &job).await.spec.unwrap().spare_failures, 0);
        plane.get("/apis/batch/v1/namespaces/default/jobs/report")["status"]["failed"] == 1
    };
    eventually("the Job has counted the failure", counted).await;
}

fn claim(name: &str) -> ClaimId {
    ClaimId { namespace: "default".to_owned(), name: name.to_owned() }
}

async fn volumes_are_followed(plane: &ControlPlane, kube: &Kube) {
    let (modes, size, driver) = (json!(["ReadWriteOnce"]), json!({ "storage": "1Gi" }), "disks.example.com");
    let csi = json!({ "driver": driver, "volumeHandle": "vol-1" });
    plane.apply(object(
        "v1",
        "PersistentVolume",
        "disk",
        json!({ "accessModes": modes, "capacity": size, "csi": csi }),
    ));
    for (name, volume) in [("data", Some("disk")), ("waiting", None)] {
        let spec = json!({ "accessModes": modes, "resources": { "requests": size }, "volumeName": volume, "storageClassName": volume.map_or("later", |_| "") });
        plane.apply(object("v1", "PersistentVolumeClaim", name, spec));
    }
    let volume = Volume {
        name: "disk".to_owned(),
        node_terms: Vec::new(),
        driver: Some(driver.to_owned()),
        attached_as: Some(format!("kubernetes.io/csi/{driver}^vol-1")),
        single_writer: true,
    };
    // By a request each, and by a list.
    for unbound in [&["waiting", "gone", "no/such?name"][..], &["waiting", "w", "x", "y", "z"]] {
        let mut claims = kube.claims(&unbound.iter().chain(&["data"]).map(|it| claim(it)).collect()).await.unwrap();
        assert_eq!(claims.remove(&claim("data")), Some(Claim::Bound(volume.clone())));
        assert_eq!(Vec::from_iter(claims.into_values()), vec![Claim::Unbound; unbound.len()]);
    }

    let drivers =
        json!([{ "name": driver, "nodeID": "a", "allocatable": { "count": 25 } }, { "name": "nfs", "nodeID": "a" }]);
    plane.apply(object("storage.k8s.io/v1", "CSINode", NODE, json!({ "drivers": drivers })));
    let limits = [(driver.to_owned(), Some(25)), ("nfs".to_owned(), None)].into();
    assert_eq!(kube.attach_limits().await, Ok(Some([(NODE.into(), limits)].into())));
    let spec = json!({ "attacher": driver, "nodeName": NODE, "source": { "persistentVolumeName": "disk" } });
    plane.apply(object("storage.k8s.io/v1", "VolumeAttachment", "attached", spec));
    assert_eq!(kube.attachments().await, Ok(Some(vec![Attachment { node: NODE.into(), volume: "disk".to_owned() }])));
}

async fn daemon_sets_and_services_are_listed(plane: &ControlPlane, kube: &Kube) {
    let labels = json!({ "app": "agent" });
    let mut template = template(&labels);
    template["spec"]["hostNetwork"] = true.into();
    template["spec"]["tolerations"] = json!([{ "key": "theirs", "operator": "Exists" }]);
    template["spec"]["containers"][0]["ports"] = json!([{ "containerPort": 9100 }]);
    template["spec"]["containers"][0]["resources"] = json!({ "limits": { "cpu": "100m" } });
    plane.apply(object(
        "apps/v1",
        "DaemonSet",
        "agent",
        json!({ "selector": { "matchLabels": labels }, "template": template }),
    ));
    let real = settled(kube, &id("DaemonSet", "agent"), 1).await.pods.remove(0);
    let foreseen = kube.daemon_sets().await.unwrap().unwrap().remove(0);
    assert_eq!((&foreseen.controller, &foreseen.requests), (&real.controller, &real.requests));
    assert_eq!((&foreseen.tolerations, &foreseen.constraints), (&real.tolerations, &real.constraints));

    let spec = json!({ "type": "LoadBalancer", "ports": [{ "port": 80 }], "selector": { TEMPLATE_HASH: "abc" } });
    plane.apply(object("v1", "Service", "shop", spec));
    let services = kube.services().await.unwrap().unwrap();
    let services = Vec::from_iter(services.iter().map(|it| (it.name.as_str(), it.targets_nodes, it.selects_by_hash)));
    assert_eq!(services, [("kubernetes", false, false), ("shop", true, true)]);
}

async fn the_first_releases_role_gives_pods_and_is_refused_once(plane: &ControlPlane, old: &Kube) {
    let (pod, surged) = only_pod(old).await;
    assert_eq!(old.surge_pod(&pod, &surged).await.unwrap_err().kind, ErrorKind::Denied);
    for first_time in [true, false] {
        plane.take_requests();
        let ids = [id("Deployment", "shop"), id("Job", "gone"), id("StatefulSet", "store")].into();
        let workloads = old.workloads(&ids).await.unwrap().into_values();
        assert_eq!(Vec::from_iter(workloads.map(|it| (it.pods.len(), it.spec))), [(1, None), (0, None), (2, None)]);
        assert_eq!(old.claims(&[claim("data")].into()).await, Ok([(claim("data"), Claim::Forbidden)].into()));
        assert_eq!((old.attach_limits().await, old.attachments().await), (Ok(None), Ok(None)));
        assert_eq!((old.daemon_sets().await, old.services().await), (Ok(None), Ok(None)));
        let requests = plane.take_requests();
        assert_eq!(requests.iter().filter(|it| it.resource == "pods" && it.verb == "list").count(), 1);
        assert_eq!(requests.iter().any(|it| it.code == 403), first_time, "{requests:?}");
    }
}

async fn an_admission_policy_refuses_a_surge(plane: &ControlPlane, kube: &Kube) {
    let rule = json!({ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"] });
    let validation = json!({ "expression": "!request.userInfo.username.endsWith('current')", "reason": "Forbidden" });
    let policy = json!({ "matchConstraints": { "resourceRules": [rule] }, "validations": [validation] });
    let binding = json!({ "policyName": "frozen", "validationActions": ["Deny"] });
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        plane.apply(object("admissionregistration.k8s.io/v1", kind, "frozen", spec));
    }
    let (pod, surged) = only_pod(kube).await;
    eventually("the policy is in force", async || kube.restore_pod(&pod, &surged).await.is_err()).await;
    assert_eq!(kube.surge_pod(&pod, &surged).await.unwrap_err().kind, ErrorKind::Refused);
}
