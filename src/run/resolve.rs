//! Looks up what a config refers to, once per run and in a number of calls that does not grow with its pools.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, join, stream, try_join};

use crate::config::Config;
use crate::config::file::File;
use crate::desired::{cni, lookups};
use crate::image;
use crate::model::facts::{ClusterFacts, Facts, LaunchFacts, Lookup};
use crate::model::iam::PolicyDocument;
use crate::ports::{CloudRead, ErrorKind, Result, if_allowed};

/// IAM reads one profile at a time, and throttles early.
const PROFILE_READS: usize = 4;

/// What the facts are for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Writing launch templates, or saying what they would hold.
    Templates,
    /// Anything else, such as `scale`, which must not wait for a read that it can do without.
    Other,
}

/// What does not exist is left out, for `desired::build` to report at its place in the file.
pub async fn resolve(cloud: &dyn CloudRead, config: &Config, purpose: Purpose) -> Result<Facts> {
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

    facts.managed_policies = readable_policy(cloud, cni::lookup(file, &facts)).await?.into_iter().collect();
    let images = image::lookups::images(config, &facts);
    (facts.images, facts.launch) = try_join!(cloud.lookups().images(&images), launch(cloud, file, &facts, purpose))?;
    let matching = facts.launch.searches.iter().flat_map(|(_, types)| types.clone()).collect();
    image::observe::describe_types(cloud, &mut facts, matching).await?;
    Ok(facts)
}

async fn launch(cloud: &dyn CloudRead, file: &File, facts: &Facts, purpose: Purpose) -> Result<LaunchFacts> {
    let for_templates = |names| if purpose == Purpose::Templates { names } else { BTreeSet::new() };
    let (groups, keys) = (lookups::security_groups(file), for_templates(lookups::key_pairs(file)));
    let mut found =
        if purpose == Purpose::Templates { search_types(cloud, file, facts).await } else { LaunchFacts::default() };
    let matching = found.searches.iter().flat_map(|(_, types)| types);
    let (ec2, types) =
        (cloud.launching(), for_templates(facts.instance_types.keys().chain(matching).cloned().collect()));
    let (tags, pairs, offered) = join!(ec2.security_groups(&groups), ec2.key_pairs(&keys), ec2.offerings(&types));
    let tags = match tags {
        // The tags decide what a template holds, so a read that may work next time is not done without.
        Err(error)
            if purpose == Purpose::Templates && !matches!(error.kind, ErrorKind::Denied | ErrorKind::Refused) =>
        {
            return Err(error);
        }
        tags => tags,
    };
    if let Some(tags) = or_unchecked(tags, Lookup::SecurityGroups, &mut found) {
        found.missing_security_groups = groups.into_iter().filter(|id| !tags.contains_key(id)).collect();
        found.security_group_tags = tags;
    }
    if let Some(pairs) = or_unchecked(pairs, Lookup::KeyPairs, &mut found) {
        found.missing_key_pairs = &keys - &pairs;
    }
    if let Some(offered) = or_unchecked(offered, Lookup::Offerings, &mut found) {
        let all = types.iter().flat_map(|name| facts.subnet_zones.values().map(|zone| (name.clone(), zone.clone())));
        found.not_offered = all.filter(|offering| !offered.contains(offering)).collect();
    }
    Ok(found)
}

/// One search for each set of instance requirements, however many pools share it.
async fn search_types(cloud: &dyn CloudRead, file: &File, facts: &Facts) -> LaunchFacts {
    let mut found = LaunchFacts::default();
    for pool in &file.worker.node_pools {
        if let Some(search) = image::requirements::search(pool, facts).filter(|it| found.matching(it).is_none()) {
            let read = cloud.launching().matching_types(&search).await;
            let Some(types) = or_unchecked(read, Lookup::Searches, &mut found) else { break };
            found.searches.push((search, Vec::from_iter(types)));
        }
    }
    found
}

fn or_unchecked<T>(read: Result<T>, lookup: Lookup, found: &mut LaunchFacts) -> Option<T> {
    read.map_err(|error| found.unchecked.insert(lookup, error.to_string())).ok()
}

async fn cluster(cloud: &dyn CloudRead, file: &File) -> Result<Option<ClusterFacts>> {
    if file.api_server.is_some() { Ok(None) } else { cloud.lookups().cluster(&file.cluster_name).await }
}

async fn readable_policy(cloud: &dyn CloudRead, arn: Option<String>) -> Result<Option<(String, PolicyDocument)>> {
    let Some(arn) = arn else { return Ok(None) };
    Ok(if_allowed(cloud.iam().managed_policy(&arn).await)?.map(|policy| (arn, policy)))
}

/// The role in each profile that needs an access entry.
async fn roles(cloud: &dyn CloudRead, file: &File) -> Result<BTreeMap<String, String>> {
    let wanted = lookups::profiles(file);
    let reads: Vec<_> = wanted.values().map(|profile| cloud.iam().profile(profile.name())).collect();
    let found: Vec<_> = stream::iter(reads).buffered(PROFILE_READS).try_collect().await?;
    Ok(wanted.into_keys().zip(found).filter_map(|(arn, found)| Some((arn.to_owned(), found?.role_arn?))).collect())
}
