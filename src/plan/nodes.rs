//! Whether an instance is what the file describes.

use crate::model::desired::DesiredPool;
use crate::model::fingerprint::Input;
use crate::model::live::{Instance, Live};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Current,
    /// It differs in these.
    Outdated(Vec<Input>),
    /// poolwright did not write the version that it launched from.
    Unknown,
}

pub fn standing(live: &Live, desired: &DesiredPool, instance: &Instance) -> Standing {
    let version = instance.launch.as_ref().and_then(|launch| live.version(launch));
    let Some(stamp) = version.and_then(|version| version.stamp.as_ref()) else {
        return Standing::Unknown;
    };
    let mut inputs = stamp.fingerprint.differences(&desired.stamp.fingerprint);
    // With mixed instances the types are the group's and not the template's.
    let mixed = desired.group.mixed_instances.as_ref();
    if let Some(mixed) = mixed {
        inputs.retain(|input| *input != Input::InstanceType);
        if !mixed.instance_types.contains(&instance.instance_type) {
            inputs.push(Input::InstanceType);
        }
    }
    if inputs.is_empty() { Standing::Current } else { Standing::Outdated(inputs) }
}
