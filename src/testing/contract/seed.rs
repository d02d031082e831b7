//! Where the contract runs.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;

/// What exists in the cloud beforehand, beside the instance type `m6i.large`. `tests/acceptance` sends one as JSON.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seed {
    pub account: String,
    pub region: String,
    /// Begins the name of all that a behaviour creates, so that it can be found and removed afterwards.
    pub prefix: String,
    /// In different zones.
    pub subnets: [String; 2],
    pub security_group: String,
    pub image: String,
    /// The only ones that are launched.
    pub instance_types: [String; 2],
    /// An EKS cluster that takes access entries.
    pub cluster: String,
    /// The ARNs of a lifecycle hook's target, and of a role that may publish to it.
    pub notification_target: String,
    pub notification_role: String,
    /// How long a read may take to show a write.
    pub lag_seconds: u64,
    /// How long a group may take to begin a launch.
    pub quiet_seconds: u64,
}

/// For a cloud that is the test's alone, and whose reads are never stale.
impl Default for Seed {
    fn default() -> Self {
        Self {
            account: "123456789012".into(),
            region: "us-west-2".into(),
            prefix: String::new(),
            subnets: Default::default(),
            security_group: String::new(),
            image: String::new(),
            instance_types: ["m6i.large".into(), "m5.large".into()],
            cluster: String::new(),
            notification_target: "arn:aws:sqs:us-west-2:123456789012:drain".into(),
            notification_role: "arn:aws:iam::123456789012:role/notify".into(),
            lag_seconds: 0,
            quiet_seconds: 0,
        }
    }
}

impl Seed {
    pub(super) fn name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub(super) fn names(&self, names: &[&str]) -> BTreeSet<String> {
        names.iter().map(|name| self.name(name)).collect()
    }

    pub(super) fn arn(&self, service: &str, resource: &str) -> String {
        let region = if service == "iam" { "" } else { &self.region };
        format!("arn:aws:{service}:{region}:{}:{resource}", self.account)
    }

    pub(super) fn lag(&self) -> Duration {
        Duration::from_secs(self.lag_seconds)
    }

    pub(super) fn quiet(&self) -> Duration {
        Duration::from_secs(self.quiet_seconds)
    }
}
