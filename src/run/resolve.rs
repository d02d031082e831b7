//! Looks up what a config refers to, once per run and in a number of calls that does not grow with its pools.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream, try_join};

use crate::config::Config;
use crate::config::file::File;
use crate::desired::lookups;
use crate::image;
use crate::model::facts::{ClusterFacts, Facts};
use crate::ports::{CloudRead, Result};

/// IAM reads one profile at a time, and throttles early.
const PROFILE_READS: usize = 4;

/// What does not exist is left out, for `desired::build` to report at its place in the file.
pub async fn resolve(cloud: &dyn CloudRead, config: &Config) -> Result<Facts> {
    let file = &config.file;
    if !file.uses_aws() {
        return Ok(Facts::default());
    }
    let mut facts = Facts { account: cloud.lookups().account().await?, ..Facts::default() };
    // Stop if the credentials are for the wrong account: errors from further reads would hide that cause.
    if lookups::is_wrong_account(file, &facts) {
        return Ok(facts);
    }

    let (exports, types) = (lookups::exports(file), lookups::instance_types(file));
    (facts.cluster, facts.exports, facts.instance_types, facts.profile_roles) = try_join!(
        cluster(cloud, file),
        cloud.lookups().exports(&exports),
        cloud.lookups().instance_types(&types),
        roles(cloud, file)
    )?;

    let (subnets, parameters) = (lookups::subnet_ids(file, &facts), image::lookups::parameters(file, &facts));
    (facts.subnet_zones, facts.parameters) =
        try_join!(cloud.lookups().subnet_zones(&subnets), cloud.lookups().parameters(&parameters))?;

    facts.images = cloud.lookups().images(&image::lookups::images(config, &facts)).await?;
    Ok(facts)
}

async fn cluster(cloud: &dyn CloudRead, file: &File) -> Result<Option<ClusterFacts>> {
    if file.api_server.is_some() { Ok(None) } else { cloud.lookups().cluster(&file.cluster_name).await }
}

/// The role in each profile that needs an access entry.
async fn roles(cloud: &dyn CloudRead, file: &File) -> Result<BTreeMap<String, String>> {
    let wanted = lookups::profiles(file);
    let reads: Vec<_> = wanted.values().map(|profile| cloud.iam().profile(profile.name())).collect();
    let found: Vec<_> = stream::iter(reads).buffered(PROFILE_READS).try_collect().await?;
    Ok(wanted.into_keys().zip(found).filter_map(|(arn, found)| Some((arn.to_owned(), found?.role_arn?))).collect())
}
