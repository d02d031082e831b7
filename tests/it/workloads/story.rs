//! One pool in an account of its own, the workloads on it, and what can be said of both after a run.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::thread;

use serde_json::{Value, json};

use super::stage::{OLD, Stage, until};
use crate::support::cluster::Cluster;
use crate::support::configs::{file, patched, pool, waits};
use crate::support::kubernetes::{Termination, User, Workloads};
use crate::support::state::launch_data;
use crate::support::workspace::{Outcome, Running};

pub struct Story<'a> {
    pub stage: Stage<'a>,
    pub cluster: Cluster,
    pub group: String,
    /// The instances that it began with.
    pub old: BTreeSet<String>,
    pool: Value,
    user: User,
    /// Printed if the story fails.
    log: RefCell<Vec<String>>,
}

impl<'a> Story<'a> {
    /// A pool of a fixed size on the image [`OLD`], in two zones.
    pub fn new(stage: Stage<'a>, size: u32) -> Self {
        Self::with(stage, size, json!({}))
    }

    /// The same, with a patch to the pool.
    pub fn with(stage: Stage<'a>, size: u32, patch: Value) -> Self {
        let name = &stage.name;
        let pool = patched(patched(pool(name, size, size), json!({"nodeLabels": {"story": name}})), patch);
        stage.plane.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let user = stage.plane.user(name, json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
        let (cluster, group) = (Cluster::new(&file([pool.clone()])), format!("prod-{name}"));
        cluster.aws.report_instances_to(stage.kubelets);
        let mut story = Self { stage, cluster, group, old: BTreeSet::new(), pool, user, log: RefCell::default() };
        story.change(OLD, json!({}));
        story.cluster.apply(&[]).exits(0);
        story.old = story.states().into_keys().collect();
        until("untainted nodes", || story.nodes().iter().all(|node| node["spec"]["taints"].is_null()).then_some(()));
        story
    }

    /// Commits an image, and a patch to the pool's `rollout`.
    ///
    /// Services belong to the whole cluster, so each story sets its delay, or one story's would hold the others up.
    pub fn change(&self, image: &str, rollout: Value) {
        let rollout = patched(patched(waits("3s", Some("0s")), json!({"readyTimeout": "1m"})), rollout);
        let pool = patched(self.pool.clone(), json!({"amiId": image, "rollout": rollout}));
        self.cluster.configure(&patched(file([pool]), json!({"owner": self.stage.name})));
    }

    /// Leaves poolwright with these rules of a ClusterRole and no more.
    pub fn permit(&self, rules: Value) {
        self.stage.plane.user(&self.stage.name, rules);
    }

    /// In the story's namespace, and with any pods on the story's pool.
    pub fn add(&self, mut manifest: Value) -> Value {
        manifest["metadata"]["namespace"] = json!(self.stage.name);
        if let Some(pod) = manifest.pointer_mut("/spec/template/spec") {
            pod["nodeSelector"] = json!({"story": self.stage.name});
        }
        self.stage.plane.apply(manifest)
    }

    /// `path("/api/v1", "pods/ledger-0")`, in the story's namespace.
    pub fn path(&self, api: &str, rest: &str) -> String {
        format!("{api}/namespaces/{}/{rest}", self.stage.name)
    }

    /// Waits until this many pods of each workload serve, and forgets all that came before.
    #[track_caller]
    pub fn begin(&self, serving: &[(&str, u32)]) {
        self.await_serving(serving);
        let current = |it: &Value| {
            it["status"]["currentHealthy"].as_u64() > Some(0)
                && it["status"]["currentHealthy"] == it["status"]["expectedPods"]
        };
        let budgets = self.path("/apis/policy/v1", "poddisruptionbudgets");
        until("the budgets' status", || self.stage.plane.list(&budgets).iter().all(current).then_some(()));
        self.stage.plane.follow_workloads(&self.stage.name);
        self.cluster.aws.take_calls();
        self.stage.take_requests();
    }

    #[track_caller]
    pub fn await_serving(&self, serving: &[(&str, u32)]) {
        until(&format!("{serving:?} to serve"), || {
            let now = self.workloads().serving;
            serving.iter().all(|(app, count)| now.get(*app) == Some(count)).then_some(())
        });
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.cluster.command(arguments);
        command.env("KUBECONFIG", &self.user.kubeconfig);
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(arguments))
    }

    pub fn finish(&self, running: Running) -> Outcome {
        let outcome = running.finish();
        let seen = (self.workloads(), self.states(), self.image(), self.cordoned(), self.terminations());
        self.log.borrow_mut().push(format!("{outcome}--- afterwards\n{seen:?}"));
        outcome
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.finish(self.spawn(arguments))
    }

    pub fn workloads(&self) -> Workloads {
        self.stage.plane.workloads(&self.stage.name)
    }

    /// The fewest of the workload's pods that have served at once.
    pub fn lowest(&self, app: &str) -> u32 {
        self.workloads().lowest[app]
    }

    pub fn evictions(&self, app: &str) -> usize {
        self.workloads().evicted.get(app).map_or(0, Vec::len)
    }

    pub fn pods(&self, app: &str) -> Vec<Value> {
        self.stage.plane.list(&self.path("/api/v1", &format!("pods?labelSelector=app={app}")))
    }

    pub fn nodes(&self) -> Vec<Value> {
        self.stage.plane.list(&format!("/api/v1/nodes?labelSelector=story={}", self.stage.name))
    }

    pub fn cordoned(&self) -> Vec<String> {
        self.nodes().iter().filter(|node| node["spec"]["unschedulable"] == true).map(name).collect()
    }

    /// Each instance's lifecycle state, once none is Pending.
    pub fn states(&self) -> BTreeMap<String, String> {
        until("no instance to be Pending", || {
            let group = self.cluster.group(&self.group);
            let pair = |it: &Value| (text(&it["InstanceId"]), text(&it["LifecycleState"]));
            let states = BTreeMap::from_iter(group["Instances"].as_array().unwrap().iter().map(pair));
            states.values().all(|state| state != "Pending").then_some(states)
        })
    }

    /// What the group would launch.
    pub fn image(&self) -> String {
        text(&launch_data(&self.cluster.aws, &self.cluster.group(&self.group))["ImageId"])
    }

    /// Of the old instances.
    pub fn terminations(&self) -> Vec<Termination> {
        self.stage.plane.terminations().into_iter().filter(|it| self.old.contains(&it.instance)).collect()
    }

    /// Every instance is new, and no old one ended with a pod or a volume on it.
    #[track_caller]
    pub fn assert_replaced(&self) {
        self.assert_at_rest(&BTreeSet::new());
        let ended = self.terminations();
        assert_eq!(ended.len(), self.old.len());
        assert!(ended.iter().all(|it| it.pods.is_empty() && it.volumes.is_empty()), "ended too soon: {ended:#?}");
    }

    /// The group is as it began, and launches the old image.
    #[track_caller]
    pub fn assert_went_back(&self) {
        assert_eq!(self.image(), OLD, "the group was not pointed back");
        self.assert_at_rest(&self.old);
    }

    /// Of the old instances, just `kept` are left. The group has its size, and every instance can take pods.
    #[track_caller]
    pub fn assert_at_rest(&self, kept: &BTreeSet<String>) {
        let (states, group) = (self.states(), self.cluster.group(&self.group));
        assert_eq!(&self.old & &states.keys().cloned().collect(), *kept, "the old instances that are left");
        assert_eq!(Vec::from_iter(states.values()), vec!["InService"; self.old.len()], "{states:?}");
        let sizes = &self.pool["autoScalingGroup"];
        assert_eq!([&group["MinSize"], &group["MaxSize"]], [&sizes["minSize"], &sizes["maxSize"]]);
        assert_eq!(group["DesiredCapacity"], self.old.len());
        assert!(group["Instances"].as_array().unwrap().iter().all(|it| it["ProtectedFromScaleIn"] == false), "{group}");
        for node in self.nodes() {
            let marks = json!([node["metadata"]["labels"], node["metadata"]["annotations"], node["spec"]]).to_string();
            let hindrances = ["unschedulable", "exclude-from-external", "scale-down-disabled", "poolwright/outdated"];
            assert!(!hindrances.iter().any(|it| marks.contains(it)), "{marks}");
        }
        for call in self.cluster.aws.take_writes() {
            assert!(call.params.get("DesiredCapacity").is_none(), "{call:?}");
        }
    }

    /// To either API, since the calls were last taken.
    #[track_caller]
    pub fn assert_no_writes(&self) {
        self.cluster.assert_no_writes();
        let mut requests = self.stage.take_requests();
        assert!(!requests.is_empty(), "the cluster was not even read");
        requests.retain(|it| !["get", "list", "watch"].contains(&it.verb.as_str()));
        assert!(requests.is_empty(), "unexpected writes: {requests:#?}");
    }
}

impl Drop for Story<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("=== {}\n{}", thread::current().name().unwrap_or_default(), self.log.borrow().join("\n"));
        }
    }
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

pub fn name(object: &Value) -> String {
    text(&object["metadata"]["name"])
}

pub fn instance(node: &Value) -> String {
    text(&node["spec"]["providerID"]).rsplit('/').next().unwrap().to_owned()
}
