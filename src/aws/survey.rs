//! What `init` fills in about a cluster that no file describes yet.

use std::collections::BTreeSet;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;

use super::{Aws, text};
use crate::ports::{Lookups, Result};

pub struct Survey {
    pub account: String,
    /// Such as `1.34`.
    pub version: Option<String>,
    pub subnets: Vec<ClusterSubnet>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClusterSubnet {
    pub zone: String,
    pub id: String,
    /// It gives instances a public address.
    pub public: bool,
}

impl Aws {
    /// The region of the standard variables and files. The instance metadata is not asked.
    pub async fn configured_region(profile: Option<&str>) -> Option<String> {
        let files = profile.into_iter().fold(ProfileFileRegionProvider::builder(), |it, name| it.profile_name(name));
        let chain = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new()).or_else(files.build());
        Some(chain.region().await?.to_string())
    }

    /// `None` if there is no such cluster. One that is still being created has all that this needs.
    pub async fn survey(&self, cluster: &str) -> Result<Option<Survey>> {
        let account = self.account().await?.id;
        let Some(cluster) = self.eks.describe(cluster).await? else { return Ok(None) };
        let ids: BTreeSet<String> =
            cluster.resources_vpc_config().iter().flat_map(|it| it.subnet_ids()).cloned().collect();
        let subnets = self.ec2.subnets(&ids).await?.into_iter().filter_map(|subnet| {
            let public = subnet.map_public_ip_on_launch.unwrap_or_default();
            Some(ClusterSubnet { zone: subnet.availability_zone?, id: subnet.subnet_id?, public })
        });
        Ok(Some(Survey { account, version: text(cluster.version()), subnets: subnets.collect() }))
    }
}
