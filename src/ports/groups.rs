//! Groups, their instances and their launch templates.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use jiff::Timestamp;

use super::Result;
use crate::model::discovery;
use crate::model::ids::{GroupName, InstanceId};
use crate::model::live::{Group, Instance, LaunchFailure, Machine, Template, Version};
use crate::model::spec::{Hooks, TemplateData};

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

/// What both AWS and Compute Engine have.
#[async_trait]
pub trait Groups: Send + Sync {
    async fn groups(&self, select: &Select) -> Result<Vec<Group>>;
    /// Those of these machines that the cloud knows of. A new one can be missing for a while.
    async fn machines(&self, ids: &BTreeSet<InstanceId>) -> Result<BTreeMap<InstanceId, Machine>>;
    /// The group's most recent launch, if it failed and was started at `since` or later.
    async fn launch_failure(&self, group: &GroupName, since: Timestamp) -> Result<Option<LaunchFailure>>;
    async fn templates(&self, select: &Select) -> Result<Vec<Template>>;
    /// The latest version of each of these templates, in as few calls as the cloud allows.
    async fn latest_versions(&self, templates: &BTreeSet<String>) -> Result<Vec<Version>>;
}

/// What only AWS has.
#[async_trait]
pub trait AutoScaling: Send + Sync {
    async fn hooks(&self, group: &GroupName) -> Result<Hooks>;
    async fn warm_instances(&self, group: &GroupName) -> Result<Vec<Instance>>;
    /// The group's instances that are healthy in every one of its load balancers that is in use.
    async fn healthy_targets(&self, group: &Group) -> Result<BTreeSet<InstanceId>>;
    /// Every version of a template from number `from` on.
    async fn versions(&self, template: &str, from: u64) -> Result<Vec<Version>>;
    /// What a launch configuration launches, as a template would say it.
    async fn launch_configuration(&self, name: &str) -> Result<Option<TemplateData>>;
    /// The machines that have an instance profile of one of these names.
    async fn machines_with_profiles(&self, names: &BTreeSet<String>) -> Result<BTreeMap<InstanceId, Machine>>;
}
