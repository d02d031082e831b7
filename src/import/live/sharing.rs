//! What the cluster has already, and the new file must leave alone: cluster-autoscaler's role, and other files' pools.

use super::Fleet;
use crate::import::draft::Draft;
use crate::model::{cluster_autoscaler, marks};

pub fn convert(fleet: &Fleet, file: &mut Draft) {
    let ours = cluster_autoscaler::role_arn(&fleet.scope(), &fleet.facts.account);
    file.autoscaler_has_our_role = fleet.autoscaler_role.as_ref() == Some(&ours);
    if let Some(role) = fleet.autoscaler_role.as_ref().filter(|_| file.get("addons.clusterAutoscaler").is_some()) {
        file.set("addons.clusterAutoscaler.iam.credentials", "PodIdentity");
        file.set("addons.clusterAutoscaler.iam.roleArn", Some(role).filter(|role| **role != ours));
    }

    // Under another file's owner, the plan would delete that file's pools and add-on.
    let groups = fleet.groups.iter().map(|found| &found.group);
    let pools = groups.filter(|group| group.tag(marks::CLUSTER) == Some(&fleet.cluster));
    let mut taken: Vec<&str> = pools.filter_map(|group| group.tag(marks::OWNER)).collect();
    taken.extend(file.autoscaler_has_our_role.then_some(marks::DEFAULT_OWNER));
    if taken.contains(&marks::DEFAULT_OWNER) {
        let mut names = (1..=taken.len()).map(|number| format!("imported-{number}"));
        file.set("owner", names.find(|name| !taken.contains(&name.as_str())));
        file.note("another file manages part of this cluster, so this one has its own `owner`; or copy its pools into that file");
    }
}
