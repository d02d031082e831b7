//! What a real server will not do on request, from one that follows a script.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use http::StatusCode;
use serde_json::{Value, json};

use super::{connect, eks, eventually, from_file};
use crate::k8s::config::{self, Surroundings};
use crate::k8s::{Settings, connection};
use crate::model::cluster::{NodePatch, PodId};
use crate::model::scheduling::{Claim, ClaimId};
use crate::model::workload::PodQuery;
use crate::ports::{ClusterRead, ClusterWrite, ErrorKind};

/// Each request's URI, Authorization header and body.
type Log = Arc<Mutex<Vec<(String, String, Value)>>>;

/// In place of a status: the connection is cut.
const DROPPED: u16 = 0;

/// Gives the replies in turn, with the status in their `code`, and then 403. `/version` is always answered.
async fn server(replies: Vec<Value>) -> (String, Log) {
    let (replies, log) = (Arc::new(Mutex::new(VecDeque::from(replies))), Log::default());
    let record = log.clone();
    let answer = move |request: Request| async move {
        let uri = request.uri().to_string();
        let token = request.headers().get("authorization").map(|it| it.to_str().unwrap().to_owned());
        let body = axum::body::to_bytes(request.into_body(), usize::MAX).await.unwrap();
        let reply = if uri == "/version" { Some(json!({})) } else { replies.lock().unwrap().pop_front() };
        record.lock().unwrap().push((
            uri,
            token.unwrap_or_default(),
            serde_json::from_slice(&body).unwrap_or_default(),
        ));
        let reply = reply.unwrap_or(json!({ "code": 403 }));
        match reply["code"].as_u64().unwrap_or(200) as u16 {
            DROPPED => {
                let cut = futures::stream::iter([Err::<String, _>(std::io::Error::other("cut"))]);
                (StatusCode::OK, Body::from_stream(cut))
            }
            code => (StatusCode::from_u16(code).unwrap(), Body::from(format!("{reply}\n"))),
        }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    (url, log)
}

fn plain(url: &str) -> Settings {
    eks(url, "", &[("secret", 900)])
}

fn namespaces(count: usize) -> BTreeSet<String> {
    (0..count).map(|number| format!("team-{number}")).collect()
}

/// Those after `/version`.
fn uris(log: &Log) -> Vec<String> {
    log.lock().unwrap().iter().skip(1).map(|(uri, ..)| uri.clone()).collect()
}

fn page(name: &str, next: &str) -> Value {
    json!({ "metadata": { "resourceVersion": "1", "continue": next }, "items": [{ "metadata": { "name": name } }] })
}

#[tokio::test]
async fn a_token_is_used_until_it_is_due_or_turned_away() {
    let (url, log) = server(vec![page("a", ""), page("a", ""), json!({ "code": 401 }), page("a", "")]).await;
    let kube = connect(&eks(&url, "", &[("due", 0), ("good", 900), ("next", 900)])).await.unwrap();
    for _ in 0..3 {
        kube.budgets(&namespaces(1)).await.unwrap();
    }
    let tokens: Vec<_> = log.lock().unwrap().iter().map(|(_, token, _)| token.replace("Bearer ", "")).collect();
    assert_eq!(tokens, ["due", "good", "good", "good", "next"]);
    assert_eq!(connection::useful_life(Duration::from_secs(15 * 60)), Duration::from_secs(12 * 60));
}

#[tokio::test]
async fn a_list_waits_out_throttling_and_starts_again_when_its_token_expires() {
    let replies = vec![page("old", "x"), json!({ "code": 410 }), page("a", "y"), json!({ "code": 429 }), page("b", "")];
    let (url, log) = server(replies).await;
    let budgets = connect(&plain(&url)).await.unwrap().budgets(&namespaces(1)).await.unwrap();
    assert_eq!(budgets.iter().map(|budget| budget.name.as_str()).collect::<Vec<_>>(), ["a", "b"]);
    let continued: Vec<_> = log.lock().unwrap().iter().skip(1).map(|(uri, ..)| uri.contains("continue=")).collect();
    assert_eq!(continued, [false, true, false, true, true]);
}

#[tokio::test]
async fn a_list_outlasts_a_dropped_connection_a_fault_and_an_empty_page_but_not_endless_ones() {
    let empty = |next| json!({ "metadata": { "continue": next }, "items": [] });
    let faults = [json!({ "code": DROPPED }), empty("x"), json!({ "code": 503 }), page("a", "")];
    let (url, _) = server([&faults[..], &[empty("y"), empty("y")]].concat()).await;
    let kube = connect(&plain(&url)).await.unwrap();
    assert_eq!(kube.pods(&PodQuery::OnNode("n".into())).await.unwrap()[0].id.name, "a");
    assert_eq!(
        kube.pods(&PodQuery::OnNode("n".into())).await.unwrap_err().message,
        format!("the pages from {url} do not end")
    );
}

#[tokio::test]
async fn many_namespaces_are_read_one_by_one_only_where_the_cluster_has_more_than_a_short_page() {
    let (url, log) = server([vec![page("a", ""), page("a", "more")], vec![page("b", ""); 9]].concat()).await;
    let kube = connect(&plain(&url)).await.unwrap();
    assert_eq!(kube.budgets(&namespaces(9)).await.unwrap().len(), 1);
    assert_eq!(kube.budgets(&namespaces(9)).await.unwrap().len(), 9);
    let (narrow, wide): (Vec<_>, Vec<_>) = uris(&log).into_iter().partition(|uri| uri.contains("/namespaces/team-"));
    assert!(narrow.len() == 9 && wide.iter().all(|uri| uri.contains("limit=9")), "{wide:?}");
}

#[tokio::test]
async fn a_watch_that_is_cut_goes_on_from_where_it_was() {
    let added = |name, version| json!({ "type": "ADDED", "object": { "metadata": { "name": name, "resourceVersion": version } } });
    let (url, log) = server(vec![page("a", ""), added("b", "2"), added("c", "3")]).await;
    let kube = connect(&plain(&url)).await.unwrap();
    kube.nodes().await.unwrap();
    eventually("a second watch", async || uris(&log).len() >= 3).await;
    assert!(uris(&log)[2].contains("watch=true") && uris(&log)[2].ends_with("resourceVersion=2"), "{:?}", uris(&log));
}

#[tokio::test]
async fn the_list_of_nodes_outlasts_faults_and_an_expired_page_but_not_endless_ones() {
    let [dropped, expired, throttled] = [DROPPED, 410, 429].map(|code| json!({ "code": code }));
    let (url, _) = server(vec![dropped, page("old", "x"), expired, throttled, page("b", "y"), page("a", "")]).await;
    let nodes = connect(&plain(&url)).await.unwrap().nodes().await.unwrap();
    assert_eq!(Vec::from_iter(nodes.iter().map(|node| node.name.as_str())), ["a", "b"]);

    let (url, _) = server(vec![page("a", "x"); 20]).await;
    let error = connect(&plain(&url)).await.unwrap().nodes().await.unwrap_err();
    assert_eq!(error.message, format!("the pages from {url} do not end"));
}

#[tokio::test]
async fn a_watch_whose_token_has_expired_gives_way_to_a_list_with_a_new_one() {
    let expired = json!({ "code": 401 });
    let (url, log) = server(vec![page("a", ""), expired.clone(), expired, page("b", "")]).await;
    let kube = connect(&eks(&url, "", &[("old", 900), ("new", 900)])).await.unwrap();
    eventually("a second list", async || kube.nodes().await.unwrap()[0].name.as_str() == "b").await;
    assert_eq!(log.lock().unwrap()[4].1, "Bearer new");
}

#[tokio::test]
async fn a_claim_whose_volume_is_forbidden_is_forbidden_but_a_fault_is_an_error() {
    let ids = [ClaimId { namespace: "a".into(), name: "b".into() }].into();
    let (url, _) = server(vec![json!({ "code": 400 }), json!({ "spec": { "volumeName": "disk" } })]).await;
    let kube = connect(&plain(&url)).await.unwrap();
    assert_eq!(kube.claims(&ids).await.unwrap_err().action, "Kubernetes get persistentvolumeclaims");
    assert_eq!(Vec::from_iter(kube.claims(&ids).await.unwrap().into_values()), [Claim::Forbidden]);
}

#[tokio::test]
async fn after_a_lost_reply_a_patch_is_repeated_an_eviction_is_not_and_a_namesake_is_not_deleted() {
    let (dropped, node) =
        (json!({ "code": DROPPED }), json!({ "metadata": { "name": "a", "uid": "old", "resourceVersion": "2" } }));
    let namesake =
        json!({ "code": 409, "message": "Precondition failed: UID in precondition: old, UID in object meta: new" });
    let (url, log) = server(vec![dropped.clone(), node, dropped.clone(), dropped, namesake]).await;
    let kube = connect(&plain(&url)).await.unwrap();
    kube.patch_node(&"a".into(), &NodePatch { unschedulable: Some(true), ..NodePatch::default() }).await.unwrap();
    let pod = PodId { namespace: "a".into(), name: "b".into(), uid: "c".into() };
    let error = kube.evict(&pod, None).await.unwrap_err();
    assert_eq!((error.kind, error.action.as_str()), (ErrorKind::Unavailable, "Kubernetes create pods/eviction"));
    kube.delete_node(&"a".into()).await.unwrap();
    let bodies = Vec::from_iter(log.lock().unwrap().iter().skip(1).map(|(.., body)| body.clone()));
    assert!(bodies.len() == 5 && bodies[0] == bodies[1] && bodies[4]["preconditions"]["uid"] == "old", "{bodies:?}");
}

#[tokio::test]
async fn a_dead_watch_means_a_new_list_or_an_error() {
    let expired = json!({ "type": "ERROR", "object": { "code": 410 } });
    let then_cut = json!({ "type": "ADDED", "object": { "metadata": { "name": "c", "resourceVersion": "2" } } });
    let (url, _) = server(vec![page("a", ""), expired, page("b", ""), then_cut]).await;
    let kube = connect(&plain(&url)).await.unwrap();
    eventually("a second list", async || kube.nodes().await.unwrap()[0].name.as_str() == "b").await;
    eventually("an error", async || kube.nodes().await.is_err()).await;
    assert_eq!(kube.nodes().await.unwrap_err().action, "Kubernetes list nodes");
}

#[tokio::test]
async fn a_taint_that_somebody_adds_meanwhile_is_kept() {
    let theirs = json!([{ "key": "theirs", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z" }]);
    let node = |version, taints| json!({ "metadata": { "resourceVersion": version }, "spec": { "taints": taints } });
    let replies = vec![node("1", &json!([])), json!({ "code": 409 }), node("2", &theirs), node("3", &theirs)];
    let (url, log) = server(replies).await;
    let patch = NodePatch { taints: [("ours".to_owned(), None)].into(), ..NodePatch::default() };
    connect(&plain(&url)).await.unwrap().patch_node(&"a".into(), &patch).await.unwrap();
    let (.., sent) = log.lock().unwrap().pop().unwrap();
    assert_eq!((&sent["metadata"]["resourceVersion"], &sent["spec"]["taints"]), (&json!("2"), &theirs));
}

#[tokio::test]
async fn a_throttled_eviction_is_asked_for_once() {
    let (url, log) = server(vec![json!({ "code": 429 })]).await;
    let pod = PodId { namespace: "a".into(), name: "b".into(), uid: "c".into() };
    let error = connect(&plain(&url)).await.unwrap().evict(&pod, Some(Duration::from_millis(1))).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Throttled);
    let log = log.lock().unwrap();
    assert_eq!(log.len(), 2);
    assert_eq!(log[1].2["deleteOptions"], json!({ "gracePeriodSeconds": 1, "preconditions": { "uid": "c" } }));
}

#[tokio::test]
async fn a_server_that_never_answers_is_given_up_on() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let error = connect(&plain(&url)).await.err().unwrap();
    assert_eq!(error.to_string(), format!("Kubernetes connection failed: {url} did not answer within 5 s"));
    assert!(error.hint().unwrap().contains("proxy-url"));
}

fn kubeconfig(port: u16, user: Value) -> String {
    json!({
        "current-context": "only",
        "clusters": [{ "name": "c", "cluster": { "server": format!("http://127.0.0.1:{port}") } }],
        "users": [{ "name": "u", "user": user }],
        "contexts": [{ "name": "only", "context": { "cluster": "c", "user": "u" } }],
    })
    .to_string()
}

#[tokio::test]
async fn the_flag_comes_before_the_variable_the_home_folder_and_eks() {
    let home = tempfile::tempdir().unwrap();
    let [flag, listed, default, missing] = ["flag", "listed", ".kube/config", "missing"].map(|it| home.path().join(it));
    std::fs::create_dir(home.path().join(".kube")).unwrap();
    for (path, port) in [(&flag, 1), (&listed, 2), (&default, 3)] {
        std::fs::write(path, kubeconfig(port, json!({}))).unwrap();
    }
    let port = async |kubeconfig, listed, context: Option<&str>| {
        let settings = Settings { kubeconfig, context: context.map(Into::into), ..plain("http://127.0.0.1:4") };
        let around = Surroundings { listed, home: Some(home.path().into()), in_cluster: false };
        config::load(&settings, &around).await.map(|(config, _)| config.cluster_url.port_u16().unwrap())
    };
    assert_eq!(port(Some(flag), vec![listed.clone()], None).await, Ok(1));
    assert_eq!(port(None, vec![missing.clone(), listed, default.clone()], None).await, Ok(2));
    assert_eq!(port(None, vec![], None).await, Ok(3));
    assert!(port(None, vec![missing], None).await.unwrap_err().message.contains("cannot read"));
    assert!(port(None, vec![], Some("other")).await.unwrap_err().message.contains("--context from only"));
    std::fs::write(default, "kind: Config\n").unwrap();
    assert_eq!(port(None, vec![], None).await, Ok(4));
    assert!(port(None, vec![], Some("other")).await.unwrap_err().message.contains("no kubeconfig"));
}

#[tokio::test]
async fn the_files_context_comes_after_the_flag_and_is_ignored_without_a_kubeconfig() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let names = ["current", "file", "flag"];
    let cluster = |(name, port)| json!({"name": name, "cluster": {"server": format!("http://127.0.0.1:{port}")}});
    let contexts = names.map(|name| json!({"name": name, "context": {"cluster": name, "user": "u"}}));
    let clusters: Vec<_> = names.into_iter().zip(1..).map(cluster).collect();
    let users = json!([{"name": "u", "user": {}}]);
    let text = json!({"current-context": "current", "clusters": clusters, "contexts": contexts, "users": users});
    std::fs::write(&file, text.to_string()).unwrap();
    let port = async |has_kubeconfig: bool, flag: Option<&str>, of_file: Option<&str>| {
        let settings = Settings {
            kubeconfig: has_kubeconfig.then(|| file.path().into()),
            context: flag.map(Into::into),
            file_context: of_file.map(Into::into),
            ..plain("http://127.0.0.1:4")
        };
        config::load(&settings, &Surroundings::default()).await.map(|(it, _)| it.cluster_url.port_u16().unwrap())
    };
    assert_eq!(port(true, None, None).await, Ok(1));
    assert_eq!(port(true, None, Some("file")).await, Ok(2));
    assert_eq!(port(true, Some("flag"), Some("absent")).await, Ok(3));
    assert_eq!(port(false, None, Some("file")).await, Ok(4));
    assert!(port(true, None, Some("absent")).await.unwrap_err().message.contains("`kubeContext`; it has "));
}

#[tokio::test]
async fn a_broken_kubeconfig_or_plugin_does_not_show_its_token() {
    let plugin = |script| kubeconfig(1, json!({ "exec": { "command": "/bin/sh", "args": ["-c", script] } }));
    let file = tempfile::NamedTempFile::new().unwrap();
    for (text, expected) in [
        ("users: [{user: {token: s3cret}}".to_owned(), "is not a valid kubeconfig"),
        (plugin("echo s3cret; exit 1"), "exec plugin /bin/sh failed"),
        (plugin("echo s3cret"), "did not print an ExecCredential"),
    ] {
        std::fs::write(&file, text).unwrap();
        let error = connect(&from_file(file.path())).await.err().unwrap().to_string();
        assert!(error.contains(expected) && !error.contains("s3cret"), "{error}");
    }
}
