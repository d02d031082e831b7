//! An AWS account whose instances are the nodes of a real control plane.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::configs::{GROUP, patched, pool};
use super::kubernetes::ControlPlane;
use super::workspace::{Outcome, Running};

pub const APPLY: [&str; 2] = ["apply", "--yes"];
pub const IMAGES: [&str; 3] = ["ami-00000000000000001", "ami-00000000000000002", "ami-00000000000000003"];
/// What a run says while the budget holds a pod.
pub const HELD: &str = "allows no disruption of pod default/web-";

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/default/deployments/web";
const BUDGET: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/keep-web";

/// The pool `web`, of a fixed size, on one of [`IMAGES`].
pub fn web(size: u32, image: usize, rollout: Value) -> Value {
    patched(pool("web", size, size), json!({"amiId": IMAGES[image], "rollout": rollout}))
}

pub struct Site {
    pub cluster: Cluster,
    pub plane: ControlPlane,
}

impl Site {
    /// With the file applied, and `replicas` pods running under a budget that lets one go at a time.
    pub fn start(plane: ControlPlane, config: &Value, kubelets: Value, replicas: u32) -> Self {
        let site = Self { cluster: Cluster::new(config), plane };
        site.cluster.aws.report_instances_to(&site.plane.kubelets(kubelets));
        site.run(&APPLY).exits(0);
        let labels = json!({"app": "web"});
        let spread = json!({
            "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": labels},
        });
        let pod = json!({"containers": [{"name": "main", "image": "none"}], "topologySpreadConstraints": [spread]});
        site.plane.wait_for("/api/v1/nodes", |nodes| {
            nodes["items"].as_array().unwrap().iter().all(|node| node["spec"]["taints"].is_null())
        });
        site.plane.apply(json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
            "spec": {
                "replicas": replicas, "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        }));
        site.allow_disruptions(1);
        site.forget_calls();
        site
    }

    pub fn allow_disruptions(&self, count: u32) {
        self.plane.apply(json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "keep-web"},
            "spec": {"maxUnavailable": count, "selector": {"matchLabels": {"app": "web"}}},
        }));
        self.plane.wait_for(BUDGET, |budget| {
            let status = &budget["status"];
            status["observedGeneration"] == budget["metadata"]["generation"]
                && status["expectedPods"] != 0
                && (count > 0 || status["disruptionsAllowed"] == 0)
        });
        if count == 0 || self.marks().is_empty() {
            self.wait_for_pods();
        }
    }

    fn wait_for_pods(&self) {
        self.plane.wait_for(DEPLOYMENT, |it| it["status"]["readyReplicas"] == it["spec"]["replicas"]);
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.cluster.command(arguments);
        command.env("KUBECONFIG", &self.plane.admin.kubeconfig);
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(arguments))
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.spawn(arguments).finish()
    }

    /// The instance ids of the pool `web`.
    pub fn instances(&self) -> BTreeSet<String> {
        self.cluster.instances(GROUP).iter().map(|id| id.as_str().unwrap().to_owned()).collect()
    }

    /// What `status` says of the pool `web`.
    #[track_caller]
    pub fn status(&self) -> Value {
        self.run(&["status", "--pool", "web", "-o", "json"]).exits(0).json()["pools"][0].take()
    }

    pub fn forget_calls(&self) {
        self.cluster.aws.take_calls();
        self.plane.take_requests();
    }

    /// To either API, since the calls were last taken.
    #[track_caller]
    pub fn assert_no_writes(&self) {
        self.cluster.assert_no_writes();
        let writes = self.plane.take_writes();
        assert!(writes.is_empty(), "unexpected writes: {writes:#?}");
    }

    /// All that a rollout sets on nodes, groups and instances for a while.
    pub fn marks(&self) -> Vec<String> {
        let on_nodes = ["poolwright/", "scale-down-disabled", "exclude-from-external", "unschedulable"];
        let on_groups =
            ["poolwright/rollout", "poolwright/paused", "poolwright/protected", "Standby", "FromScaleIn\":true"];
        let nodes = self.plane.list("/api/v1/nodes").into_iter().map(|node| {
            let text = json!([node["metadata"]["labels"], node["metadata"]["annotations"], node["spec"]]).to_string();
            (text, &on_nodes[..])
        });
        let groups = self.cluster.aws.call("autoscaling", "DescribeAutoScalingGroups", json!({})).to_string();
        let marked = |(text, marks): (String, &[&str])| {
            marks.iter().find(|mark| text.contains(**mark)).map(|mark| format!("{mark} in {text}"))
        };
        nodes.chain([(groups, &on_groups[..])]).filter_map(marked).collect()
    }

    /// No pod was dropped, desired capacity was not written, and no mark is left.
    #[track_caller]
    pub fn assert_unharmed(&self) {
        assert_eq!(self.plane.lost_undrained(), [""; 0], "instances ended with pods on them");
        assert_eq!(self.marks(), [""; 0]);
        for call in self.cluster.aws.take_writes().iter().filter(|call| call.action != "CreateAutoScalingGroup") {
            assert!(call.params.get("DesiredCapacity").is_none(), "{call:?}");
        }
        let deleted = self.plane.take_writes().into_iter().find(|it| it.verb == "delete" && it.resource == "pods");
        assert!(deleted.is_none(), "a pod was deleted instead of evicted: {deleted:?}");
        self.wait_for_pods();
    }

    /// The same, and nothing is left to do.
    #[track_caller]
    pub fn assert_settled(&self) {
        self.assert_unharmed();
        assert_eq!(self.run(&["plan", "-o", "json"]).exits(0).changes(), [Value::Null; 0]);
    }
}
