//! The cloud, split so that planning is handed nothing that can write.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use jiff::Timestamp;

use super::Result;
use crate::model::addon::Association;
use crate::model::discovery;
use crate::model::facts::{Account, ClusterFacts, Image, InstanceType};
use crate::model::iam::Policy;
use crate::model::ids::{GroupName, InstanceId};
use crate::model::live::{
    AccessEntryDetails, Group, Instance, LaunchFailure, Machine, Profile, Role, Template, Version,
};
use crate::model::spec::Hooks;
use crate::model::write::{Write, Written};

/// Which groups or templates to read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Select {
    /// Every one in the region.
    All,
    /// Those with every one of these tags; `None` takes any value.
    Tagged(Vec<(String, Option<String>)>),
    /// Those of these names that exist.
    Named(BTreeSet<String>),
    /// The managed instance groups of a Google Cloud project; see [`crate::model::discovery::prefix_pattern`].
    Prefixed { project: String, prefix: String },
}

impl Select {
    /// Whether it takes what has this name and these tags. A service's own filters only narrow a search; this decides.
    pub fn finds<'a>(&self, name: &str, tag: impl Fn(&str) -> Option<&'a str>) -> bool {
        match self {
            Self::All => true,
            Self::Named(names) => names.contains(name),
            Self::Prefixed { project, prefix } => {
                let short = name.strip_prefix(&format!("projects/{project}/")).and_then(|path| path.rsplit('/').next());
                short.zip(discovery::prefix_pattern(prefix).ok()).is_some_and(|(short, it)| it.is_match(short))
            }
            Self::Tagged(tags) => tags
                .iter()
                .all(|(key, wanted)| tag(key).is_some_and(|value| wanted.as_ref().is_none_or(|it| it == value))),
        }
    }
}

/// Reads. Each follows every page, and asks nothing when given nothing.
///
/// `None`, or absence from a collection, means that the service said so. A failed read is an error.
#[async_trait]
pub trait CloudRead: Send + Sync {
    async fn account(&self) -> Result<Account>;
    async fn cluster(&self, name: &str) -> Result<Option<ClusterFacts>>;
    /// The values of those of these CloudFormation exports that exist.
    async fn exports(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, String>>;
    async fn parameters(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, String>>;
    async fn subnet_zones(&self, ids: &BTreeSet<String>) -> Result<BTreeMap<String, String>>;
    async fn instance_types(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, InstanceType>>;
    async fn images(&self, ids: &BTreeSet<String>) -> Result<BTreeMap<String, Image>>;

    async fn groups(&self, select: &Select) -> Result<Vec<Group>>;
    async fn hooks(&self, group: &GroupName) -> Result<Hooks>;
    async fn warm_instances(&self, group: &GroupName) -> Result<Vec<Instance>>;
    /// Those of these machines that the cloud knows of. A new one can be missing for a while.
    async fn machines(&self, ids: &BTreeSet<InstanceId>) -> Result<BTreeMap<InstanceId, Machine>>;
    /// The machines that have an instance profile of one of these names.
    async fn machines_with_profiles(&self, names: &BTreeSet<String>) -> Result<BTreeMap<InstanceId, Machine>>;
    /// The group's most recent launch, if it failed and was started at `since` or later.
    async fn launch_failure(&self, group: &GroupName, since: Timestamp) -> Result<Option<LaunchFailure>>;
    /// The group's instances that are healthy in every one of its load balancers that is in use.
    async fn healthy_targets(&self, group: &Group) -> Result<BTreeSet<InstanceId>>;

    async fn templates(&self, select: &Select) -> Result<Vec<Template>>;
    /// The latest version of each of these templates, in as few calls as the cloud allows.
    async fn latest_versions(&self, templates: &BTreeSet<String>) -> Result<Vec<Version>>;
    /// Every version of a template from number `from` on.
    async fn versions(&self, template: &str, from: u64) -> Result<Vec<Version>>;

    /// At most three calls: the role, its managed policies and our inline policy.
    async fn role(&self, name: &str) -> Result<Option<Role>>;
    /// In two calls, without any inline policy.
    async fn foreign_role(&self, name: &str) -> Result<Option<Role>>;
    async fn inline_policy_names(&self, role: &str) -> Result<BTreeSet<String>>;
    async fn inline_policy(&self, role: &str, name: &str) -> Result<Option<Policy>>;
    /// The version in force. Two calls.
    async fn managed_policy(&self, arn: &str) -> Result<Option<Policy>>;
    /// The profiles whose path is exactly `path`, without their tags.
    async fn profiles(&self, path: &str) -> Result<Vec<Profile>>;
    /// The profiles, under any path, that hold one of these roles. Without their tags.
    async fn profiles_holding(&self, roles: &BTreeSet<String>) -> Result<Vec<Profile>>;
    /// With its tags.
    async fn profile(&self, name: &str) -> Result<Option<Profile>>;

    /// The principals that have an entry in an EKS cluster.
    async fn access_entries(&self, cluster: &str) -> Result<BTreeSet<String>>;
    async fn access_entry(&self, cluster: &str, principal: &str) -> Result<Option<AccessEntryDetails>>;
    /// The Pod Identity association of cluster-autoscaler's service account, in at most two calls.
    async fn association(&self, cluster: &str) -> Result<Option<Association>>;
    /// The ARN of the role that Pod Identity gives any service account, in at most two calls.
    async fn associated_role(&self, cluster: &str, namespace: &str, account: &str) -> Result<Option<String>>;
}

#[async_trait]
pub trait CloudWrite: Send + Sync {
    /// Makes one change, waiting out throttling, contention and IAM's propagation up to a deadline.
    ///
    /// Removing what is already gone succeeds. Creating what exists fails, unless it is this very call's
    /// work and only the reply was lost.
    async fn write(&self, write: &Write) -> Result<Written>;
}

pub trait Cloud: CloudRead + CloudWrite {}

impl<T: CloudRead + CloudWrite> Cloud for T {}
