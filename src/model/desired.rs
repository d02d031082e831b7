//! What should exist, with every look-up made and every default filled in.

use std::collections::BTreeSet;

use super::fingerprint::{Input, Stamp};
use super::iam::RoleSpec;
use super::ids::{GroupName, PoolName};
use super::ignore::Ignored;
use super::image::ImageChoice;
use super::policy::RolloutPolicy;
use super::scheduling::NodeShape;
use super::spec::{GroupOptions, GroupSpec, GroupTags, Hooks, InstanceRequirements, TemplateData, WarmPoolSpec};

#[derive(Clone, Debug, PartialEq)]
pub struct DesiredPool {
    pub names: PoolNames,
    /// Present exactly when `names.role` is.
    pub role: Option<RoleSpec>,
    pub access_entry: Option<AccessEntry>,
    pub template: TemplateData,
    pub stamp: Stamp,
    pub image: ImageChoice,
    pub group: GroupSpec,
    pub group_options: GroupOptions,
    /// Without any `poolwright/` key: the planner adds those.
    pub tags: GroupTags,
    pub hooks: Hooks,
    pub warm_pool: Option<WarmPoolSpec>,
    pub policy: RolloutPolicy,
    /// Derived from the other fields, so it is in no fingerprint or digest.
    pub shape: NodeShape,
    /// The types that have the attributes which the pool requires today, where EC2 was asked. Only checks go by them.
    pub matching_types: Option<Vec<String>>,
    /// The types of the group's instances that lack those attributes.
    pub ruled_out: BTreeSet<String>,
    pub ignored: Ignored,
    pub written: WrittenKeys,
}

/// Which of the keys that have a built-in default the file gives the pool, itself or through `worker.defaults`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrittenKeys {
    pub instance_type: bool,
    pub min_size: bool,
    pub max_size: bool,
}

impl DesiredPool {
    /// The types that it may launch, as far as they are known.
    pub fn instance_types(&self) -> &[String] {
        let listed = self.matching_types.as_ref().or(self.group.mixed_instances.as_ref().map(|it| &it.instance_types));
        listed.map_or(self.template.instance_type.as_slice(), Vec::as_slice)
    }

    pub fn requirements(&self) -> Option<&InstanceRequirements> {
        self.group.mixed_instances.as_ref()?.instance_requirements.as_ref()
    }

    /// The types that the group lists, unless it has one type or chooses by attribute.
    pub fn listed_types(&self) -> Option<&Vec<String>> {
        self.group.mixed_instances.as_ref().filter(|it| it.is_list()).map(|it| &it.instance_types)
    }

    /// The types in which a node of the version stamped `stamp` is outdated. There are none under today's requirements:
    /// AWS chose that node's type, and would choose it again.
    pub fn ruled_out_for(&self, stamp: &Stamp) -> impl Iterator<Item = &String> + use<'_> {
        let [then, now] = [stamp, &self.stamp].map(|it| it.fingerprint.digest(Input::InstanceType));
        let changed = then != now;
        self.ruled_out.iter().filter(move |_| changed)
    }

    /// The inputs in which a node of the version stamped `stamp` differs from this pool's.
    pub fn differences(&self, stamp: &Stamp) -> Vec<Input> {
        let any_image = self.image.floats && stamp.image_source == self.stamp.image_source;
        let mut inputs = stamp.fingerprint.differences(&self.stamp.fingerprint);
        inputs.retain(|input| !(any_image && *input == Input::Image));
        inputs.retain(|input| *input != Input::InstanceType || self.requirements().is_none());
        inputs
    }
}

/// What a pool's resources are called. These follow from the file, unless the pool was made under another name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolNames {
    pub pool: PoolName,
    pub group: GroupName,
    pub template: String,
    /// The name of both the role and its instance profile; `None` when the file supplies an existing profile.
    pub role: Option<String>,
    /// Take `group` over even if it lacks our ownership tags.
    pub adopt: bool,
    pub replaces: Option<Predecessor>,
}

/// What a pool replaces, as the file names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Predecessor {
    /// A former pool, a group or an EKS managed node group, tried in that order.
    Named(String),
    NodeGroup(String),
}

impl Predecessor {
    pub fn name(&self) -> &str {
        let (Self::Named(name) | Self::NodeGroup(name)) = self;
        name
    }

    /// Its name, if it may be a pool's or a group's.
    pub fn pool_or_group(&self) -> Option<&str> {
        matches!(self, Self::Named(_)).then(|| self.name())
    }
}

/// What lets a role's nodes join an EKS cluster.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct AccessEntry {
    /// The role's ARN, with its path.
    pub principal: String,
    /// `EC2_LINUX` or `EC2_WINDOWS`.
    pub kind: String,
}
