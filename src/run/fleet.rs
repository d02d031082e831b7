//! Reads what `import` needs to know of groups that exist.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream, try_join};

use crate::import::live::{Fleet, Found};
use crate::model::facts::{Account, Facts};
use crate::model::live::{Group, Template};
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
    let reads: Vec<_> = by_name.into_values().map(|group| details(cloud, group, &templates)).collect();
    let groups: Vec<Found> = stream::iter(reads).buffered(GROUPS_AT_ONCE).try_collect().await?;

    let launched = || groups.iter().filter_map(|found| found.template.as_ref());
    let images = launched().filter_map(|data| data.image_id.clone()).filter(|id| id.starts_with("ami-")).collect();
    let subnets = groups.iter().flat_map(|found| found.group.spec.subnets.clone()).collect();
    let (account, eks, images, subnet_zones) = try_join!(
        cloud.lookups().account(),
        cloud.lookups().cluster(cluster),
        cloud.lookups().images(&images),
        cloud.lookups().subnet_zones(&subnets)
    )?;
    let profiles = profiles(cloud, &account, launched().filter_map(|data| data.instance_profile.clone()).collect());
    let profiles = profiles.await?;
    let facts = Facts { account, cluster: eks, images, subnet_zones, ..Facts::default() };
    Ok(Fleet { cluster: cluster.to_owned(), region: region.to_owned(), groups, facts, profiles })
}

async fn details(cloud: &dyn CloudRead, group: Group, templates: &[Template]) -> Result<Found> {
    let (hooks, template) = try_join!(cloud.auto_scaling().hooks(&group.name), launched(cloud, &group, templates))?;
    let unexplained = group.running().filter(|_| template.is_none()).map(|instance| instance.id.clone()).collect();
    let newest = cloud.machines(&unexplained).await?.into_values().max_by_key(|machine| machine.launched);
    Ok(Found { group, hooks, template, running_image: newest.map(|machine| machine.image_id) })
}

async fn launched(cloud: &dyn CloudRead, group: &Group, templates: &[Template]) -> Result<Option<TemplateData>> {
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
