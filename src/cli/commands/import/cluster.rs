//! Looks up what an eksctl file leaves out, where there are credentials.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::join;
use tokio::time::timeout;

use crate::aws::{Aws, Settings};
use crate::import::{Running, Source};
use crate::model::ids::GroupName;
use crate::model::live::Group;
use crate::model::marks::EKS_CLUSTER;
use crate::ports::{self, Groups, Lookups, Select, if_allowed};

/// A file can be imported without AWS, so this does not wait as long as other commands do.
const PATIENCE: Duration = Duration::from_secs(15);

/// `Ok(None)` without credentials. The error says why a look-up that was tried gave nothing.
pub async fn look_up(source: &Source, profile: Option<&String>) -> Result<Option<Running>, String> {
    let Some((cluster, region)) = source.cluster() else { return Ok(None) };
    let settings = Settings { region: region.to_owned(), profile: profile.cloned(), assume_role_arn: None };
    let late = |_| format!("AWS gave no answer in {}s", PATIENCE.as_secs());
    let connected = match profile {
        // It may prompt for a second factor, and has a deadline of its own.
        Some(_) => Aws::connect(&settings).await.map(Some),
        None => timeout(PATIENCE, Aws::connect_if_configured(&settings)).await.map_err(late)?,
    };
    let Some(aws) = connected.map_err(|error| error.to_string())? else { return Ok(None) };
    let running = timeout(PATIENCE, read(&aws, cluster, source.subnet_ids())).await.map_err(late)?;
    let absent = || format!("the account has no EKS cluster {cluster} in {region}");
    running.map_err(|error| error.to_string())?.map(Some).ok_or_else(absent)
}

/// What may not be read leaves a blank or a note, as it does without credentials.
async fn read(aws: &Aws, cluster: &str, mut ids: BTreeSet<String>) -> ports::Result<Option<Running>> {
    let Some(survey) = aws.survey(cluster).await? else { return Ok(None) };
    let tagged = |key: &str| Select::Tagged(vec![(key.to_owned(), Some(cluster.to_owned()))]);
    let (unmanaged, managed) = (tagged("alpha.eksctl.io/cluster-name"), tagged(EKS_CLUSTER));
    let export = |kind: &str| format!("eksctl-{cluster}-cluster::Subnets{kind}");
    let names = BTreeSet::from(["Private", "Public"].map(export));
    let (unmanaged, managed, exports) = join!(aws.groups(&unmanaged), aws.groups(&managed), aws.exports(&names));
    let groups = [if_allowed(unmanaged)?, if_allowed(managed)?].concat();
    let exports = if_allowed(exports)?;

    // eksctl's stack knows which subnets are private. Of any other cluster's, only their addresses tell.
    let exported = |kind: &str, public: bool| {
        let list = exports.get(&export(kind)).into_iter().flat_map(|ids| ids.split(','));
        list.map(move |id| (id.trim().to_owned(), public))
    };
    let mut public: BTreeMap<String, bool> = exported("Private", false).chain(exported("Public", true)).collect();
    if public.is_empty() {
        public = survey.subnets.into_iter().map(|subnet| (subnet.id, subnet.public)).collect();
    }
    ids.extend(public.keys().chain(groups.iter().flat_map(|group| &group.spec.subnets)).cloned());
    let zones = aws.subnet_zones(&ids).await?;
    let images = if_allowed(images(aws, &groups).await)?;
    Ok(Some(Running { account: survey.account, version: survey.version, public, zones, groups, images }))
}

async fn images(aws: &Aws, groups: &[Group]) -> ports::Result<BTreeMap<GroupName, String>> {
    let machines = aws.machines(&groups.iter().flat_map(Group::running).map(|it| it.id.clone()).collect()).await?;
    let images = aws.images(&machines.values().map(|it| it.image_id.clone()).collect()).await?;
    let newest = |group: &Group| {
        let machine = group.running().filter_map(|it| machines.get(&it.id)).max_by_key(|it| it.launched)?;
        let image = images.get(&machine.image_id).filter(|image| image.from_aws)?;
        Some((group.name.clone(), image.name.clone()))
    };
    Ok(groups.iter().filter_map(newest).collect())
}
