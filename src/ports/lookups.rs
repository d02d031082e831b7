//! What a file refers to and poolwright never changes.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;

use super::Result;
use crate::model::facts::{Account, ClusterFacts, Image, InstanceType};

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
}
