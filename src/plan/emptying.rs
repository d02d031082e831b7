//! What keeps a group from launching instances while it is emptied.

use std::collections::BTreeSet;

use super::inputs::Inputs;
use crate::model::live::Group;
use crate::model::marks;
use crate::model::write::{GroupUpdate, GroupWrite, Write};

/// The processes suspended while a group is emptied. With a minimum of zero, a scaling policy or a scheduled action
/// could terminate nodes before they are protected.
pub const SUSPENDED: [&str; 4] = [AZ_REBALANCE, "AlarmNotification", "Launch", "ScheduledActions"];

pub const AZ_REBALANCE: &str = "AZRebalance";

/// Whether the group has a warm pool to delete. A managed node group's is EKS's alone to change, and goes with it.
pub fn loses_warm_pool(group: &Group) -> bool {
    group.warm_pool.is_some() && group.tag(marks::EKS_NODE_GROUP).is_none()
}

/// The writes that keep a group from launching anything while it is emptied.
pub fn stop_growing(inputs: Inputs<'_>, group: &Group) -> Vec<Write> {
    let discovery: BTreeSet<String> =
        inputs.scope.discovery_keys().into_iter().filter(|key| group.tags.contains_key(key)).collect();
    let writes = [
        (!discovery.is_empty()).then_some(GroupWrite::DeleteTags(discovery)),
        Some(GroupWrite::SuspendProcesses(SUSPENDED.map(str::to_owned).into())),
        loses_warm_pool(group).then_some(GroupWrite::DeleteWarmPool),
        (group.spec.min_size > 0)
            .then(|| GroupWrite::from(GroupUpdate { min_size: Some(0), ..GroupUpdate::default() })),
    ];
    writes
        .into_iter()
        .flatten()
        .filter(|_| !group.deleting)
        .map(|write| Write::Group(group.name.clone(), write))
        .collect()
}
