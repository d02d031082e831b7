//! Whether an instance is what the file describes.

use super::Inputs;
use crate::model::desired::DesiredPool;
use crate::model::fingerprint::Input;
use crate::model::live::{Instance, Live, Version};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Current,
    /// It differs in these.
    Outdated(Vec<Input>),
    /// Its group, which is not ours, now launches something else.
    Superseded,
    /// poolwright did not write the version that it launched from.
    Unknown,
}

impl Standing {
    pub fn is_outdated(&self) -> bool {
        matches!(self, Self::Outdated(_))
    }
}

/// Whether `instance` launched from something that is not ours, as those do that a group had before it was adopted.
pub fn is_inherited(inputs: Inputs<'_>, instance: &Instance) -> bool {
    let template = instance.launch.as_ref().and_then(|launch| inputs.live.templates.get(&launch.template));
    template.is_none_or(|template| inputs.scope.pool_of(&template.tags).is_none())
}

pub fn of_version(desired: &DesiredPool, version: Option<&Version>) -> Standing {
    let Some(stamp) = version.and_then(|version| version.stamp.as_ref()) else {
        return Standing::Unknown;
    };
    let mut inputs = desired.differences(stamp);
    // With mixed instances the types are the group's and not the template's.
    inputs.retain(|input| *input != Input::InstanceType || desired.group.mixed_instances.is_none());
    if inputs.is_empty() { Standing::Current } else { Standing::Outdated(inputs) }
}

pub fn standing(live: &Live, desired: &DesiredPool, instance: &Instance) -> Standing {
    let unlisted =
        desired.group.mixed_instances.as_ref().is_some_and(|it| !it.instance_types.contains(&instance.instance_type));
    match of_version(desired, instance.launch.as_ref().and_then(|launch| live.version(launch))) {
        Standing::Current if unlisted => Standing::Outdated(vec![Input::InstanceType]),
        Standing::Outdated(inputs) if unlisted => Standing::Outdated([inputs, vec![Input::InstanceType]].concat()),
        standing => standing,
    }
}
