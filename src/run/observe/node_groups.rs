//! Reads the managed node groups that pools replace. EKS is asked only where the file or a group's tags name one.

use std::collections::BTreeSet;

use super::each;
use crate::model::desired::{PoolNames, Predecessor};
use crate::model::iam::iam_name;
use crate::model::live::Live;
use crate::model::marks::{EKS_CLUSTER, EKS_NODE_GROUP, Scope};
use crate::ports::{CloudRead, Result, Select};

/// Adds them and their groups to `live`, which has to hold our own groups and those that the file names.
pub async fn observe(cloud: &dyn CloudRead, scope: &Scope, pools: &[PoolNames], live: &mut Live) -> Result<()> {
    let (mut names, mut unknown) = (BTreeSet::new(), BTreeSet::new());
    for old in pools.iter().filter_map(|pool| pool.replaces.as_ref()) {
        match (old, old.group_in(scope, live)) {
            (Predecessor::NodeGroup(name), _) => _ = names.insert(name.clone()),
            (Predecessor::Named(_), Some(group)) => names.extend(group.tag(EKS_NODE_GROUP).map(str::to_owned)),
            (Predecessor::Named(name), None) => _ = unknown.insert(name.as_str()),
        }
    }
    if !unknown.is_empty() {
        let managed =
            cloud.groups(&Select::Tagged(vec![(EKS_CLUSTER.to_owned(), Some(scope.cluster.clone()))])).await?;
        let tagged = managed.iter().filter_map(|group| group.tag(EKS_NODE_GROUP));
        names.extend(tagged.filter(|name| unknown.contains(name)).map(str::to_owned));
    }
    let found = each(names, |name| async move { cloud.eks().node_group(&scope.cluster, &name).await }).await?;
    live.node_groups = found.into_iter().filter_map(|(name, found)| Some((name, found?))).collect();
    if live.node_groups.is_empty() {
        return Ok(());
    }

    let unread =
        live.node_groups.values().filter_map(|it| it.group.as_ref()).filter(|it| !live.groups.contains_key(*it));
    let groups = cloud.groups(&Select::Named(unread.map(ToString::to_string).collect())).await?;
    live.groups.extend(groups.into_iter().map(|group| (group.name.clone(), group)));

    let roles = live.node_groups.values().map(|it| iam_name(&it.role_arn).to_owned()).collect();
    let profiles = cloud.iam().profiles_holding(&roles).await?;
    for node_group in live.node_groups.values_mut() {
        let holders = profiles.iter().filter(|profile| profile.role_name() == Some(iam_name(&node_group.role_arn)));
        node_group.profiles = holders.map(|profile| profile.name.clone()).collect();
    }
    Ok(())
}
