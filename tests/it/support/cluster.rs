//! A folder with a `cluster.yaml`, and an AWS account to apply it to.

use std::process::Command;

use serde_json::{Value, json};

use super::moto::{Call, Moto};
use super::workspace::{Outcome, Running, Workspace};

/// These tests have no Kubernetes API, so they never ask for a rollout.
pub const APPLY: [&str; 3] = ["apply", "--yes", "--skip-rollout"];

pub struct Cluster {
    pub aws: Moto,
    pub workspace: Workspace,
}

impl Cluster {
    /// The account has what the file names, and nothing that poolwright would make.
    pub fn from_text(config: &str) -> Self {
        let cluster = Self { aws: Moto::for_config(config), workspace: Workspace::new() };
        cluster.workspace.write("cluster.yaml", config);
        cluster
    }

    pub fn new(config: &Value) -> Self {
        Self::from_text(&format!("{config:#}"))
    }

    /// With the file applied, and the call log empty.
    #[track_caller]
    pub fn applied(config: &Value) -> Self {
        let cluster = Self::new(config);
        cluster.apply(&[]).exits(0);
        cluster.aws.take_calls();
        cluster
    }

    /// Replaces the file, and adds what it names to the account.
    pub fn configure(&self, config: &Value) {
        let text = format!("{config:#}");
        self.aws.seed(json!({ "config": text }));
        self.workspace.write("cluster.yaml", text);
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.workspace.command(arguments);
        command.envs(self.aws.env());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Running::start(&mut self.command(arguments)).finish()
    }

    pub fn apply(&self, flags: &[&str]) -> Outcome {
        self.run(&[&APPLY, flags].concat())
    }

    #[track_caller]
    pub fn plan(&self) -> Vec<Value> {
        self.run(&["plan", "-o", "json"]).exits(0).changes()
    }

    /// Nothing is left to do, apart from replacing the nodes that a skipped rollout left behind.
    #[track_caller]
    pub fn assert_converged(&self) {
        let left: Vec<_> = self.plan().into_iter().filter(|change| change["kind"] != "nodes").collect();
        assert!(left.is_empty(), "the plan is not empty: {:#}", json!(left));
    }

    /// Since the call log was last taken.
    #[track_caller]
    pub fn assert_no_writes(&self) {
        let writes = self.aws.take_writes();
        assert!(writes.is_empty(), "unexpected writes: {writes:#?}");
    }

    /// As DescribeAutoScalingGroups has it; null if there is none.
    pub fn group(&self, name: &str) -> Value {
        let params = json!({ "AutoScalingGroupNames": [name] });
        self.aws.call("autoscaling", "DescribeAutoScalingGroups", params)["AutoScalingGroups"][0].clone()
    }

    pub fn instances(&self, group: &str) -> Vec<Value> {
        self.group(group)["Instances"].as_array().unwrap().iter().map(|one| one["InstanceId"].clone()).collect()
    }

    /// A call to Auto Scaling that somebody else makes about a group.
    #[track_caller]
    pub fn edit_group(&self, name: &str, operation: &str, mut params: Value) {
        params["AutoScalingGroupName"] = name.into();
        self.aws.call("autoscaling", operation, params);
    }

    pub fn tag_group(&self, name: &str, key: &str, value: &str) {
        let tag = json!({
            "ResourceId": name, "ResourceType": "auto-scaling-group",
            "Key": key, "Value": value, "PropagateAtLaunch": false,
        });
        self.aws.call("autoscaling", "CreateOrUpdateTags", json!({ "Tags": [tag] }));
    }
}

/// The value of `key` among a resource's `Tags`.
pub fn tag<'a>(resource: &'a Value, key: &str) -> Option<&'a str> {
    resource["Tags"].as_array()?.iter().find(|tag| tag["Key"] == key)?["Value"].as_str()
}

pub fn count(calls: &[Call], action: &str) -> usize {
    calls.iter().filter(|call| call.action == action).count()
}
