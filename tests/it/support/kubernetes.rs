//! A client for the Kubernetes control plane in `tests/kubernetes`, whose docstring describes the protocol.
//!
//! It blocks and stands alone, so that unit tests can include it with `#[path]`.

// Each test binary that includes this file uses a different part of it.
#![allow(dead_code)]

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// An empty cluster, which is stopped when this is dropped. Tests wait for their turn, so one must not hold two.
pub struct ControlPlane {
    fixture: Mutex<(Child, BufReader<ChildStdout>)>,
    pub admin: User,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct User {
    pub kubeconfig: PathBuf,
    pub server: String,
    /// PEM, in base64.
    pub certificate_authority: String,
    pub token: String,
}

/// A request by a [`User`], from the API server's audit log.
#[derive(Clone, Debug, Deserialize)]
pub struct Request {
    pub user: String,
    pub verb: String,
    /// As RBAC spells it: `pods/eviction`.
    pub resource: String,
    pub name: String,
    pub uri: String,
    pub code: u16,
    pub body: Value,
}

/// A namespace's pods, by their label `app`, since [`ControlPlane::follow_workloads`].
#[derive(Clone, Debug, Deserialize)]
pub struct Workloads {
    /// How many are Ready and not being deleted.
    pub serving: BTreeMap<String, u32>,
    /// The least that this has been.
    pub lowest: BTreeMap<String, u32>,
    /// Pods' names, one for each eviction. A workload that had none is left out.
    pub evicted: BTreeMap<String, Vec<String>>,
}

/// A node at the moment when its instance ended.
#[derive(Clone, Debug, Deserialize)]
pub struct Termination {
    pub instance: String,
    /// Those that still ran, other than per-node pods.
    pub pods: Vec<String>,
    /// Those that were still attached.
    pub volumes: Vec<String>,
    /// For how long it had been excluded from load balancers.
    pub excluded_seconds: Option<f64>,
}

impl ControlPlane {
    pub fn start() -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kubernetes/serve");
        let mut child = Command::new(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect(script);
        let mut answers = BufReader::new(child.stdout.take().expect("piped"));
        let admin = answer(&mut answers).unwrap_or_else(|| panic!("{script} did not start; its error is above"));
        Self { fixture: Mutex::new((child, answers)), admin }
    }

    /// A user with these rules of a ClusterRole and no more.
    pub fn user(&self, name: &str, rules: Value) -> User {
        self.command("user", json!({ "name": name, "rules": rules }))
    }

    /// A service account that exists, with whatever it is bound to.
    pub fn service_account(&self, namespace: &str, name: &str) -> User {
        self.command("service_account", json!({ "namespace": namespace, "name": name }))
    }

    /// `get("/api/v1/nodes/a")`; `Null` if there is no such object.
    pub fn get(&self, path: &str) -> Value {
        self.command("get", json!({ "path": path }))
    }

    /// `list("/api/v1/pods?labelSelector=app=web")`.
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)["items"].take()).expect("a list")
    }

    /// A server-side apply, by default in the namespace `default`.
    pub fn apply(&self, manifest: Value) -> Value {
        self.command("apply", json!({ "manifest": manifest }))
    }

    /// A POST, for what cannot be applied, such as a review.
    pub fn create(&self, path: &str, body: Value) -> Value {
        self.command("create", json!({ "path": path, "body": body }))
    }

    /// Applies each document.
    pub fn apply_yaml(&self, text: &str) -> Vec<Value> {
        self.command("apply_yaml", json!({ "text": text }))
    }

    /// A JSON merge patch.
    pub fn patch(&self, path: &str, patch: Value) -> Value {
        self.command("patch", json!({ "path": path, "patch": patch }))
    }

    pub fn delete(&self, path: &str) {
        self.command::<Value>("delete", json!({ "path": path }));
    }

    /// Waits until what [`Self::get`] gives for `path` passes the test, and gives that.
    #[track_caller]
    pub fn wait_for(&self, path: &str, test: impl Fn(&Value) -> bool) -> Value {
        let started = Instant::now();
        loop {
            let object = self.get(path);
            if test(&object) {
                return object;
            }
            assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting for {path}, which is {object}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// The users' requests since this was last asked. Those of the methods here are not among them.
    pub fn take_requests(&self) -> Vec<Request> {
        self.command("requests", json!({}))
    }

    /// The writes among [`Self::take_requests`], refused ones included.
    pub fn take_writes(&self) -> Vec<Request> {
        let is_write = |request: &Request| !["get", "list", "watch"].contains(&request.verb.as_str());
        self.take_requests().into_iter().filter(is_write).collect()
    }

    /// Starts running the pods that have a node, or changes the options from now on. They are the fields of `Options`
    /// in `tests/kubernetes/plane/kubelets.py`.
    ///
    /// `moto.report_instances_to(&plane.kubelets(json!({})))` also gives each instance in service a Node.
    pub fn kubelets(&self, options: Value) -> String {
        self.command("kubelets", options)
    }

    /// Has EKS's webhook give cluster-autoscaler's next `pods` pods no credentials.
    pub fn withhold_credentials(&self, pods: u32) {
        self.command::<Value>("withhold_credentials", json!({"pods": pods}));
    }

    /// The instances that were terminated or stopped while they ran a pod other than a per-node one.
    pub fn lost_undrained(&self) -> Vec<String> {
        self.command("lost_undrained", json!({}))
    }

    /// Starts the namespace's [`Workloads`] afresh. This and the next two need [`Self::kubelets`].
    pub fn follow_workloads(&self, namespace: &str) {
        self.command("follow_workloads", json!({ "namespace": namespace }))
    }

    pub fn workloads(&self, namespace: &str) -> Workloads {
        self.command("workloads", json!({ "namespace": namespace }))
    }

    pub fn terminations(&self) -> Vec<Termination> {
        self.command("terminations", json!({}))
    }

    fn command<T: DeserializeOwned>(&self, name: &str, mut request: Value) -> T {
        request["command"] = name.into();
        // A refusal panics once its whole answer has been read, so other threads can go on.
        let (child, answers) = &mut *self.fixture.lock().unwrap_or_else(PoisonError::into_inner);
        let input = child.stdin.as_mut().expect("piped");
        input.write_all(format!("{request}\n").as_bytes()).expect("the fixture takes a command");
        answer(answers).expect("the fixture answers")
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        // `wait` closes the fixture's input, at which it kills the servers that it started.
        let _ = self.fixture.get_mut().unwrap_or_else(PoisonError::into_inner).0.wait();
    }
}

/// `None` if the fixture has exited.
fn answer<T: DeserializeOwned>(answers: &mut impl BufRead) -> Option<T> {
    let line = answers.lines().next()?.expect("a line of text");
    let mut reply: Value = serde_json::from_str(&line).expect("the fixture answers in JSON");
    if let Some(error) = reply["error"].as_str() {
        panic!("the control plane: {error}");
    }
    Some(serde_json::from_value(reply["ok"].take()).expect("an answer of the right shape"))
}
