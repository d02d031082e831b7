//! The adapter against a real control plane. The checks share one, since it takes seconds to start.

mod workloads;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::kubernetes::ControlPlane;
use super::{connect, eks, eventually, from_file};
use crate::k8s::Kube;
use crate::k8s::config::Surroundings;
use crate::k8s::hosts::Own;
use crate::model::cluster::{Eviction, Lease, Node, NodePatch, PodId};
use crate::model::labels::Taint;
use crate::model::workload::PodQuery;
use crate::ports::{ClusterRead, ClusterWrite, ErrorKind};

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
async fn the_ports_hold_against_a_real_control_plane() {
    let plane = ControlPlane::start();
    plane.kubelets(json!({}));
    let kube = connect(&from_file(&plane.admin.kubeconfig)).await.unwrap();
    budgets_refuse_evictions_by_name(&plane, &kube).await;
    a_successor_of_the_same_name_is_left_alone(&plane, &kube).await;
    unscheduled_pods_carry_the_reason(&plane, &kube).await;
    hosts_are_found(&plane).await;
    a_missing_permission_is_named(&plane).await;
    one_of_two_writers_gets_a_lease(&kube).await;
    an_eks_token_signs_in_and_the_authority_is_known(&plane).await;
    an_exec_plugin_signs_in_through_a_proxy(&plane).await;
    nodes_are_listed_once_and_stay_fresh(&plane, &kube).await;
    workloads::check(&plane).await;
}

fn add_node(plane: &ControlPlane, name: &str) {
    let spec = json!({ "taints": [{ "key": "theirs", "effect": "NoSchedule" }] });
    plane.apply(json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": name }, "spec": spec }));
}

fn pod(app: &str, node: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": { "name": app, "labels": { "app": app } },
        "spec": { "nodeName": node, "containers": [{ "name": "main", "image": "none" }] },
    })
}

/// Runs a pod on a node of its own, of the same name.
async fn run_pod(plane: &ControlPlane, kube: &Kube, app: &str) -> PodId {
    add_node(plane, app);
    plane.apply(pod(app, app));
    plane.wait_for(&format!("/api/v1/namespaces/default/pods/{app}"), |pod| pod["status"]["phase"] == "Running");
    let pods = kube.pods(&PodQuery::OnNode(app.into())).await.unwrap();
    assert!(pods.len() == 1 && pods[0].ready, "{pods:?}");
    pods[0].id.clone()
}

async fn refusal(kube: &Kube, pod: &PodId) -> String {
    match kube.evict(pod, None).await.unwrap() {
        Eviction::Refused(words) => words,
        Eviction::Accepted => panic!("{pod} was evicted"),
    }
}

async fn budgets_refuse_evictions_by_name(plane: &ControlPlane, kube: &Kube) {
    let web = run_pod(plane, kube, "web").await;
    let path = |name| format!("/apis/policy/v1/namespaces/default/poddisruptionbudgets/{name}");
    let add_budget = |name| {
        let spec = json!({ "minAvailable": 1, "selector": { "matchLabels": { "app": "web" } } });
        let metadata = json!({ "name": name });
        plane.apply(
            json!({ "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec }),
        );
        plane.wait_for(&path(name), |budget| budget["status"]["currentHealthy"] == 1);
    };
    add_budget("first");
    assert!(
        kube.budgets(&["default".to_owned()].into()).await.unwrap()[0]
            .holds(&kube.pods(&PodQuery::OnNode("web".into())).await.unwrap()[0])
    );
    let words = refusal(kube, &web).await;
    assert!(words.contains("budget first needs 1 healthy pods"), "{words}");
    add_budget("second");
    let words = refusal(kube, &web).await;
    assert!(words.contains("more than one PodDisruptionBudget"), "{words}");

    plane.delete(&path("first"));
    plane.delete(&path("second"));
    assert_eq!(kube.evict(&web, Some(Duration::from_secs(7))).await, Ok(Eviction::Accepted));
    plane.wait_for("/api/v1/namespaces/default/pods/web", Value::is_null);
    assert_eq!(kube.evict(&web, None).await, Ok(Eviction::Accepted));
    assert_eq!(kube.delete_pod(&web, None).await, Ok(()));
    let evictions = plane.take_writes().into_iter().filter(|write| write.resource == "pods/eviction");
    assert_eq!(evictions.map(|write| write.code).collect::<Vec<_>>(), [429, 500, 201, 404]);
}

async fn a_successor_of_the_same_name_is_left_alone(plane: &ControlPlane, kube: &Kube) {
    let successor = run_pod(plane, kube, "db").await;
    let earlier = PodId { uid: "an-earlier-one".to_owned(), ..successor.clone() };
    assert_eq!(kube.evict(&earlier, None).await, Ok(Eviction::Accepted));
    assert_eq!(kube.delete_pod(&earlier, None).await, Ok(()));
    assert_eq!(kube.pods(&PodQuery::OnNode("db".into())).await.unwrap()[0].deleted_at, None);
    kube.delete_pod(&successor, None).await.unwrap();
    plane.wait_for("/api/v1/namespaces/default/pods/db", Value::is_null);
}

async fn unscheduled_pods_carry_the_reason(plane: &ControlPlane, kube: &Kube) {
    plane.apply(pod("homeless", ""));
    plane.wait_for("/api/v1/namespaces/default/pods/homeless", |pod| pod["status"]["conditions"].is_array());
    let query = PodQuery::Matching { namespace: Some("default".into()), selector: Default::default() };
    let mut pods = kube.pods(&query).await.unwrap();
    pods.retain(|pod| pod.node.is_none());
    assert!(pods.len() == 1 && pods[0].unschedulable.as_ref().unwrap().contains("nodes are available"), "{pods:?}");
}

async fn hosts_are_found(plane: &ControlPlane) {
    let own = Own { namespace: Some("default".into()), pod: Some("roller".into()), node: None };
    let kube = Kube::connect_from(&from_file(&plane.admin.kubeconfig), &Surroundings::default(), own).await.unwrap();
    assert_eq!(kube.hosts().await, Ok(Default::default()));
    let roller = run_pod(plane, &kube, "roller").await;
    run_pod(plane, &kube, "cluster-autoscaler").await;
    let hosts = kube.hosts().await.unwrap();
    assert_eq!((hosts.own_pod, hosts.own_node), (Some(roller), Some("roller".into())));
    assert_eq!(hosts.autoscaler, ["cluster-autoscaler".into()].into());
}

async fn a_missing_permission_is_named(plane: &ControlPlane) {
    let reader = plane.user("reader", json!([{ "apiGroups": [""], "resources": ["pods"], "verbs": ["list"] }]));
    let kube = connect(&from_file(reader.kubeconfig)).await.unwrap();
    let error =
        kube.evict(&kube.pods(&PodQuery::OnNode("roller".into())).await.unwrap()[0].id, None).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Denied);
    assert!(error.hint().unwrap().contains("Kubernetes role that allows `create pods/eviction`"));
}

async fn one_of_two_writers_gets_a_lease(kube: &Kube) {
    let held = |holder: &str, from: &Lease| Lease {
        notified: "0123456789abcdef".to_owned(),
        holder: Some(holder.to_owned()),
        seconds: 60,
        renewed: "2026-01-01T00:00:00.123456Z".parse().ok(),
        version: from.version.clone(),
    };
    let absent = kube.lease("roll").await.unwrap();
    assert_eq!(absent, Lease::default());
    let first = kube.put_lease("roll", &held("a", &absent)).await.unwrap().unwrap();
    assert_eq!(first, held("a", &first));
    assert_eq!(kube.put_lease("roll", &held("b", &absent)).await, Ok(None));
    let released = kube.put_lease("roll", &Lease { version: first.version.clone(), ..absent }).await.unwrap().unwrap();
    assert_eq!(kube.put_lease("roll", &held("b", &first)).await, Ok(None));
    assert_eq!(kube.lease("roll").await, Ok(Lease { holder: None, ..released }));
}

async fn an_eks_token_signs_in_and_the_authority_is_known(plane: &ControlPlane) {
    let admin = &plane.admin;
    let with = |token| eks(&admin.server, &admin.certificate_authority, &[(token, 900)]);
    let kube = connect(&with(&admin.token)).await.unwrap();
    assert!(kube.node(&"web".into()).await.unwrap().is_some());
    assert_eq!(kube.server(), admin.server);
    let other = BASE64_STANDARD.encode("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    assert!(kube.trusts(&admin.certificate_authority) && !kube.trusts(&other) && !kube.trusts("?"));
    let error = connect(&with("s3cret")).await.err().unwrap();
    assert!(error.kind == ErrorKind::Credentials && !error.to_string().contains("s3cret"), "{error}");
}

/// An HTTP proxy that tunnels to `target` only, and the request lines that it got.
async fn proxy(target: String) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, log) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<String>>>::default());
    let record = log.clone();
    tokio::spawn(async move {
        loop {
            let mut head = BufReader::new(listener.accept().await.unwrap().0).lines();
            let request = head.next_line().await.unwrap().unwrap();
            record.lock().unwrap().push(request);
            while !head.next_line().await.unwrap().unwrap().is_empty() {}
            let (mut client, mut server) = (head.into_inner(), TcpStream::connect(&target).await.unwrap());
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    (url, log)
}

async fn an_exec_plugin_signs_in_through_a_proxy(plane: &ControlPlane) {
    let target = plane.admin.server.replace("https://", "");
    let (proxy_url, tunnels) = proxy(target.clone()).await;
    let version = "client.authentication.k8s.io/v1";
    let credential =
        json!({ "apiVersion": version, "kind": "ExecCredential", "status": { "token": plane.admin.token } });
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(&plane.admin.kubeconfig).unwrap()).unwrap();
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] = proxy_url.into();
    kubeconfig["users"][0]["user"] =
        json!({ "exec": { "apiVersion": version, "command": "/bin/echo", "args": [credential.to_string()] } });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let kube = connect(&from_file(file.path())).await.unwrap();
    assert!(kube.node(&"web".into()).await.unwrap().is_some());
    assert_eq!(tunnels.lock().unwrap()[0], format!("CONNECT {target} HTTP/1.1"));
}

async fn cached(kube: &Kube, name: &str) -> Option<Arc<Node>> {
    kube.nodes().await.unwrap().into_iter().find(|node| node.name.as_str() == name)
}

async fn nodes_are_listed_once_and_stay_fresh(plane: &ControlPlane, kube: &Kube) {
    assert_eq!(kube.nodes().await.unwrap().len(), 4);
    add_node(plane, "late");
    eventually("the new node shows", async || cached(kube, "late").await.is_some()).await;

    let patch = |on: bool| NodePatch {
        annotations: [("poolwright/mark".into(), on.then(|| "x".into()))].into(),
        labels: [("mark".into(), on.then(|| "x".into()))].into(),
        unschedulable: Some(on),
        taints: [(
            "ours".into(),
            on.then(|| Taint { key: "ours".into(), value: "".into(), effect: "NoSchedule".into() }),
        )]
        .into(),
    };
    for on in [true, false] {
        kube.patch_node(&"late".into(), &patch(on)).await.unwrap();
        let node = cached(kube, "late").await.unwrap();
        let marks = [node.annotations.contains_key("poolwright/mark"), node.labels.contains_key("mark")];
        assert_eq!((marks, node.unschedulable, node.has_taint("ours")), ([on; 2], on, on));
        assert!(node.has_taint("theirs"));
    }

    kube.delete_node(&"late".into()).await.unwrap();
    assert_eq!(cached(kube, "late").await, None);
    assert_eq!(kube.node(&"late".into()).await, Ok(None));
    assert_eq!(kube.delete_node(&"late".into()).await, Ok(()));
    assert_eq!(kube.patch_node(&"late".into(), &patch(true)).await, Ok(()));
    plane.delete("/api/v1/nodes/web");
    eventually("the deleted node goes", async || cached(kube, "web").await.is_none()).await;
    assert_eq!(plane.take_requests().iter().filter(|it| it.verb == "list" && it.resource == "nodes").count(), 1);
}
