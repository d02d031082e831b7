//! What should exist, with every look-up made and every default filled in.

use super::fingerprint::{Input, Stamp};
use super::iam::RoleSpec;
use super::ids::{GroupName, PoolName};
use super::ignore::Ignored;
use super::image::ImageChoice;
use super::policy::RolloutPolicy;
use super::scheduling::NodeShape;
use super::spec::{GroupOptions, GroupSpec, GroupTags, Hooks, TemplateData, WarmPoolSpec};

#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// The types that it may launch, in order of priority.
    pub fn instance_types(&self) -> &[String] {
        self.group.mixed_instances.as_ref().map_or(self.template.instance_type.as_slice(), |it| &it.instance_types)
    }

    /// The inputs in which a node of the version stamped `stamp` differs from this pool's.
    pub fn differences(&self, stamp: &Stamp) -> Vec<Input> {
        let any_image = self.image.floats && stamp.image_source == self.stamp.image_source;
        let mut inputs = stamp.fingerprint.differences(&self.stamp.fingerprint);
        inputs.retain(|input| !(any_image && *input == Input::Image));
        inputs
    }
}

/// What a pool's resources are called. These follow from the file alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolNames {
    pub pool: PoolName,
    pub group: GroupName,
    pub template: String,
    /// The name of both the role and its instance profile; `None` when the file supplies an existing profile.
    pub role: Option<String>,
    /// Take `group` over even if it lacks our ownership tags.
    pub adopt: bool,
    /// The group, or former pool, that this pool replaces.
    pub replaces: Option<String>,
}

/// What lets a role's nodes join an EKS cluster.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct AccessEntry {
    /// The role's ARN, with its path.
    pub principal: String,
    /// `EC2_LINUX` or `EC2_WINDOWS`.
    pub kind: String,
}
