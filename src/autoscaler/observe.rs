//! Reads what exists of the cluster-autoscaler add-on.

use futures::try_join;

use crate::model::cluster_autoscaler::{self, DesiredAutoscaler};
use crate::model::facts::Facts;
use crate::model::iam::iam_name;
use crate::model::live::{Installed, Live};
use crate::model::marks::Scope;
use crate::model::object::ObjectKind;
use crate::plan::options::Options;
use crate::ports::{CloudRead, ClusterRead, Result};
use crate::run::observe::each;

/// Adds the add-on's marker, role and association to `live`. Makes no call if the add-on is off and has no marker.
pub async fn observe(
    cloud: &dyn CloudRead,
    (scope, facts): (&Scope, &Facts),
    desired: Option<&DesiredAutoscaler>,
    options: &Options,
    live: &mut Live,
) -> Result<()> {
    let name = cluster_autoscaler::identity_name(scope);
    if !options.includes_addon() || (desired.is_none() && !live.profiles.contains_key(&name)) {
        return Ok(());
    }
    let association =
        async { if facts.cluster.is_some() { cloud.eks().association(&scope.cluster).await } else { Ok(None) } };
    let (marker, role, association) = try_join!(cloud.iam().profile(&name), cloud.iam().role(&name), association)?;
    if role.is_some() && (options.reads_inline_policies() || desired.is_none_or(|desired| desired.role.is_none())) {
        live.inline_policy_names.insert(name.clone(), cloud.iam().inline_policy_names(&name).await?);
    }
    live.profiles.remove(&name);
    live.profiles.extend(marker.map(|marker| (name.clone(), marker)));
    live.roles.extend(role.map(|role| (name, role)));
    // Look the new role up now, so that a mistyped ARN is caught before the working association is deleted.
    let handed = desired.filter(|desired| desired.role.is_none()).and_then(|desired| desired.association.as_ref());
    let next = handed.filter(|arn| !options.simulated && association.as_ref().is_some_and(|it| it.role_arn != **arn));
    if let Some(name) = next.map(|arn| iam_name(arn)) {
        live.roles.extend(cloud.iam().foreign_role(name).await?.map(|role| (name.to_owned(), role)));
    }
    live.association = association;
    Ok(())
}

pub async fn installed(cluster: &dyn ClusterRead, desired: Option<&DesiredAutoscaler>) -> Result<Installed> {
    let agent =
        desired.and_then(|desired| desired.association.as_ref()).map(|_| cluster_autoscaler::pod_identity_agent());
    let ids = cluster_autoscaler::KINDS.into_iter().map(cluster_autoscaler::object).chain(agent);
    let found = each(ids, |id| async move { cluster.object(&id).await }).await?;
    let objects = found.into_iter().filter_map(|(id, object)| Some((id, object?))).collect();
    let mut installed = Installed { objects, ..Installed::default() };
    let Some(desired) = desired.filter(|desired| !desired.objects.is_empty()) else { return Ok(installed) };
    (installed.rivals, installed.pods) = try_join!(cluster.autoscaler_deployments(), cluster.addon_pods())?;
    installed.rivals.remove(&cluster_autoscaler::object(ObjectKind::Deployment));
    if !desired.hosts.is_empty() {
        let nodes = cluster.nodes_labelled(cluster_autoscaler::HOST_LABEL).await?;
        let open = nodes.iter().filter(|node| node.ready && !node.unschedulable);
        installed.host_nodes = open.map(|node| node.instance.clone()).collect();
    }
    Ok(installed)
}
