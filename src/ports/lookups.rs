//! What a file refers to and poolwright never changes.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;

use super::Result;
use crate::model::facts::{Account, ClusterFacts, Image, InstanceType, TypeSearch};
use crate::model::quota::{Quota, Running};
use crate::model::spec::Tags;

/// The account, the cluster, and what ids and names in the file stand for.
#[async_trait]
pub trait Lookups: Send + Sync {
    async fn account(&self) -> Result<Account>;
    async fn cluster(&self, name: &str) -> Result<Option<ClusterFacts>>;
    /// The values of those of these CloudFormation exports that exist.
    async fn exports(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, String>>;
    async fn parameters(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, String>>;
    async fn subnet_zones(&self, ids: &BTreeSet<String>) -> Result<BTreeMap<String, String>>;
    async fn instance_types(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, InstanceType>>;
    async fn images(&self, ids: &BTreeSet<String>) -> Result<BTreeMap<String, Image>>;
    /// The images of this name that the account `owner` has, and ours can launch.
    async fn images_named(&self, name: &str, owner: &str) -> Result<BTreeMap<String, Image>>;
}

/// What decides whether EC2 can launch an instance. A plan does without any of these that it may not read.
#[async_trait]
pub trait Launching: Send + Sync {
    /// The tags of those of these security groups that exist.
    async fn security_groups(&self, ids: &BTreeSet<String>) -> Result<BTreeMap<String, Tags>>;
    /// Those of these key pairs that exist.
    async fn key_pairs(&self, names: &BTreeSet<String>) -> Result<BTreeSet<String>>;
    /// Each of these instance types with each zone that offers it.
    async fn offerings(&self, types: &BTreeSet<String>) -> Result<BTreeSet<(String, String)>>;
    /// The instance types that have these attributes today, whatever their price.
    async fn matching_types(&self, search: &TypeSearch) -> Result<BTreeSet<String>>;
    /// The unused IPv4 addresses of those of these subnets that have a limit.
    async fn free_addresses(&self, subnets: &BTreeSet<String>) -> Result<BTreeMap<String, u32>>;
    /// In vCPUs; `None` for no limit.
    async fn quota(&self, quota: Quota) -> Result<Option<u32>>;
    /// Every instance in the region that counts against a quota.
    async fn running(&self) -> Result<Vec<Running>>;
}
