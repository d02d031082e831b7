//! Where a discovered group stands with `approveAfterCanary`. It bears no tag of ours, so its nodes have the record.

use super::jobs;
use crate::model::digest;
use crate::model::live::Group;
use crate::plan::discovered::{DiscoveredGroup, rolled_by};
use crate::plan::inputs::Inputs;
use crate::rollout::marks::{self, Consent};

const DIGITS: usize = 12;

/// A digest of what the group launches.
pub fn version_key(inputs: Inputs<'_>, group: &Group) -> String {
    digest::of_value(&(jobs::launched_version(inputs, group), &group.launch_configuration), DIGITS)
}

/// What the group's nodes say of the version that it launches. An approval outranks a wait.
pub fn recorded(inputs: Inputs<'_>, group: &Group) -> Option<Consent> {
    let key = version_key(inputs, group);
    let own = inputs.marked_nodes.iter().filter(|node| marks::group(node) == Some(group.name.as_str()));
    let consents = own.filter_map(|node| marks::consent(node)).filter(|(_, version)| *version == key);
    consents.map(|(consent, _)| consent).max_by_key(|consent| *consent == Consent::Given)
}

/// Whether its canary waits, and this run does not approve it.
pub fn is_awaited(inputs: Inputs<'_>, it: &DiscoveredGroup<'_>) -> bool {
    recorded(inputs, it.group) == Some(Consent::Awaited)
        && rolled_by(it).is_ok_and(|policy| policy.approve_after_canary)
        && !inputs.options.approves(&it.pool)
}
