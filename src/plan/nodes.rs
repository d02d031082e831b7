//! Whether an instance is what the file describes.

use super::inputs::Inputs;
use crate::model::desired::DesiredPool;
use crate::model::fingerprint::{Input, key_of};
use crate::model::live::{Instance, Live, Version};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Freshness {
    Current,
    /// The instance differs from the file in these inputs.
    Outdated(Vec<Input>),
    /// The instance's group, which poolwright does not own, now launches something else.
    Superseded,
    /// poolwright did not write the version that it launched from.
    Unknown,
}

impl Freshness {
    pub fn is_outdated(&self) -> bool {
        matches!(self, Self::Outdated(_))
    }
}

/// Whether `instance` was launched without a template of ours, for example before its group was adopted.
pub fn is_inherited(inputs: Inputs<'_>, instance: &Instance) -> bool {
    let template = instance.launch.as_ref().and_then(|launch| inputs.live.templates.get(&launch.template));
    template.is_none_or(|template| inputs.scope.pool_of(&template.tags).is_none())
}

pub fn of_version(desired: &DesiredPool, version: Option<&Version>) -> Freshness {
    let Some(stamp) = version.and_then(|version| version.stamp.as_ref()) else {
        return Freshness::Unknown;
    };
    let mut inputs = desired.differences(stamp);
    // With mixed instances the types are the group's and not the template's.
    inputs.retain(|input| *input != Input::InstanceType || desired.group.mixed_instances.is_none());
    if inputs.is_empty() { Freshness::Current } else { Freshness::Outdated(inputs) }
}

pub fn freshness(live: &Live, desired: &DesiredPool, instance: &Instance) -> Freshness {
    let version = instance.launch.as_ref().and_then(|launch| live.version(launch));
    // A node that the group was adopted with goes by the requirements that it was adopted with.
    let as_adopted = || live.versions.get(&desired.names.template)?.get(&1)?.stamp.as_ref();
    let stamp = version.and_then(|it| it.stamp.as_ref()).or_else(as_adopted);
    let ruled_out = stamp.is_some_and(|stamp| desired.ruled_out_for(stamp).any(|it| *it == instance.instance_type));
    let unlisted = ruled_out || desired.listed_types().is_some_and(|it| !it.contains(&instance.instance_type));
    match of_version(desired, version) {
        Freshness::Unknown if ruled_out => Freshness::Outdated(vec![Input::InstanceType]),
        Freshness::Current if unlisted => Freshness::Outdated(vec![Input::InstanceType]),
        Freshness::Outdated(inputs) if unlisted => Freshness::Outdated([inputs, vec![Input::InstanceType]].concat()),
        freshness => freshness,
    }
}

/// A key for the node configuration that the file asks for, independent of template version numbers.
pub fn nodes_key(desired: &DesiredPool) -> String {
    key_of(&desired.stamp.fingerprint, desired.group.mixed_instances.as_ref())
}
