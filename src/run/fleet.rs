//! Reads what `import` needs to know of groups that exist.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream, try_join};

use crate::import::live::{Fleet, Found, goes_with, is_discoverable};
use crate::model::facts::{Account, Facts, LaunchFacts};
use crate::model::iam::iam_name;
use crate::model::live::{Group, Role, Template};
use crate::model::marks;
use crate::model::node_group::NodeGroup;
use crate::model::spec::TemplateData;
use crate::ports::{CloudRead, Result, Select};

/// Auto Scaling throttles early.
const GROUPS_AT_ONCE: usize = 4;

/// The groups that any of `selections` finds, each once and by name.
pub async fn read(cloud: &dyn CloudRead, cluster: &str, region: &str, selections: &[Select]) -> Result<Fleet> {
    let mut by_name = BTreeMap::new();
    for select in selections {
        by_name.extend(cloud.groups(select).await?.into_iter().map(|group| (group.name.clone(), group)));
    }
    let names = by_name.values().filter_map(|group| Some(group.launch.as_ref()?.template.clone())).collect();
    let templates = cloud.templates(&Select::Named(names)).await?;
    let reads: Vec<_> = by_name.into_values().map(|group| details(cloud, cluster, group, &templates)).collect();
    let groups: Vec<Found> = stream::iter(reads).buffered(GROUPS_AT_ONCE).try_collect().await?;

    let launched = || groups.iter().filter_map(|found| found.template.as_ref());
    let images = launched().filter_map(|data| data.image_id.clone()).filter(|id| id.starts_with("ami-")).collect();
    let subnets = groups.iter().flat_map(|found| found.group.spec.subnets.clone()).collect();
    let (account, eks, images, subnet_zones) = try_join!(
        cloud.lookups().account(),
        // EKS takes no name with dots, which kops's have.
        async { if cluster.contains('.') { Ok(None) } else { cloud.lookups().cluster(cluster).await } },
        cloud.lookups().images(&images),
        cloud.lookups().subnet_zones(&subnets)
    )?;
    let profiles = profiles(cloud, &account, launched().filter_map(|data| data.instance_profile.clone()).collect());
    let profiles = profiles.await?;
    let security_groups = launched().flat_map(|data| data.security_group_ids.clone()).collect();
    let security_group_tags = cloud.launching().security_groups(&security_groups).await?;
    let is_autoscaled = eks.is_some() && groups.iter().any(|found| is_discoverable(cluster, &found.group));
    let association = if is_autoscaled { cloud.eks().association(cluster).await? } else { None };
    let autoscaler_role = association.map(|it| it.role_arn);
    let launch = LaunchFacts { security_group_tags, ..LaunchFacts::default() };
    let facts = Facts { account, cluster: eks, images, subnet_zones, launch, ..Facts::default() };
    Ok(Fleet {
        cluster: cluster.to_owned(),
        region: region.to_owned(),
        groups,
        facts,
        profiles,
        autoscaler_role,
        ..Fleet::default()
    })
}

async fn details(cloud: &dyn CloudRead, cluster: &str, group: Group, templates: &[Template]) -> Result<Found> {
    let (hooks, template) = try_join!(cloud.auto_scaling().hooks(&group.name), launched(cloud, &group, templates))?;
    let unexplained = group.running().filter(|_| template.is_none()).map(|instance| instance.id.clone()).collect();
    let newest = cloud.machines(&unexplained).await?.into_values().max_by_key(|machine| machine.launched);
    let profile =
        template.as_ref().and_then(|data| data.instance_profile.as_deref()).filter(|it| goes_with(&group, it));
    let (node_group, role) = try_join!(node_group(cloud, cluster, &group), role(cloud, profile))?;
    Ok(Found { group, hooks, template, running_image: newest.map(|machine| machine.image_id), node_group, role })
}

async fn node_group(cloud: &dyn CloudRead, cluster: &str, group: &Group) -> Result<Option<NodeGroup>> {
    let Some(name) = group.tag(marks::EKS_NODE_GROUP) else { return Ok(None) };
    Ok(cloud.eks().node_group(cluster, name).await?.filter(|it| it.group.as_ref() == Some(&group.name)))
}

/// The role in `profile`, with all its inline policies as one.
async fn role(cloud: &dyn CloudRead, profile: Option<&str>) -> Result<Option<Role>> {
    let (iam, Some(profile)) = (cloud.iam(), profile) else { return Ok(None) };
    let profile = iam.profile(iam_name(profile)).await?;
    let Some(name) = profile.as_ref().and_then(|it| it.role_name()) else { return Ok(None) };
    let Some(mut role) = iam.foreign_role(name).await? else { return Ok(None) };
    for policy in iam.inline_policy_names(name).await? {
        let statements = iam.inline_policy(name, &policy).await?.into_iter().flat_map(|it| it.statements);
        role.spec.inline_policy.statements.extend(statements);
    }
    Ok(Some(role))
}

async fn launched(cloud: &dyn CloudRead, group: &Group, templates: &[Template]) -> Result<Option<TemplateData>> {
    if let Some(name) = &group.launch_configuration {
        return cloud.auto_scaling().launch_configuration(name).await;
    }
    let Some(launch) = &group.launch else { return Ok(None) };
    let Some(template) = templates.iter().find(|it| it.name == launch.template) else { return Ok(None) };
    let number = template.resolve(launch.version);
    let versions = cloud.auto_scaling().versions(&template.name, number).await?;
    Ok(versions.into_iter().find(|version| version.number == number).map(|version| version.data))
}

/// A profile's ARN holds its path, which only IAM knows.
async fn profiles(
    cloud: &dyn CloudRead,
    account: &Account,
    named: BTreeSet<String>,
) -> Result<BTreeMap<String, String>> {
    let mut arns = BTreeMap::new();
    for name in named.into_iter().filter(|name| !name.starts_with("arn:")) {
        if let Some(profile) = cloud.iam().profile(&name).await? {
            let Account { id, partition } = account;
            arns.insert(name, format!("arn:{partition}:iam::{id}:instance-profile{}{}", profile.path, profile.name));
        }
    }
    Ok(arns)
}
