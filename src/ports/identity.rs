//! Who nodes and pods are to AWS and to the cluster.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::Result;
use crate::model::iam::PolicyDocument;
use crate::model::live::{AccessEntryDetails, Association, Profile, Role};
use crate::model::node_group::NodeGroup;

/// Roles, their policies, and instance profiles.
#[async_trait]
pub trait Iam: Send + Sync {
    /// At most three calls: the role, its managed policies and our inline policy.
    async fn role(&self, name: &str) -> Result<Option<Role>>;
    /// In two calls, without any inline policy.
    async fn foreign_role(&self, name: &str) -> Result<Option<Role>>;
    async fn inline_policy_names(&self, role: &str) -> Result<BTreeSet<String>>;
    async fn inline_policy(&self, role: &str, name: &str) -> Result<Option<PolicyDocument>>;
    /// The version in force. Two calls.
    async fn managed_policy(&self, arn: &str) -> Result<Option<PolicyDocument>>;
    /// The profiles whose path is exactly `path`, without their tags.
    async fn profiles(&self, path: &str) -> Result<Vec<Profile>>;
    /// The profiles, under any path, that hold one of these roles. Without their tags.
    async fn profiles_holding(&self, roles: &BTreeSet<String>) -> Result<Vec<Profile>>;
    /// With its tags.
    async fn profile(&self, name: &str) -> Result<Option<Profile>>;
}

/// Access entries, Pod Identity associations and managed node groups.
#[async_trait]
pub trait Eks: Send + Sync {
    /// The principals that have an entry in an EKS cluster.
    async fn access_entries(&self, cluster: &str) -> Result<BTreeSet<String>>;
    async fn access_entry(&self, cluster: &str, principal: &str) -> Result<Option<AccessEntryDetails>>;
    /// The Pod Identity association of cluster-autoscaler's service account, in at most two calls.
    async fn association(&self, cluster: &str) -> Result<Option<Association>>;
    /// The ARN of the role that Pod Identity gives any service account, in at most two calls.
    async fn associated_role(&self, cluster: &str, namespace: &str, account: &str) -> Result<Option<String>>;
    async fn node_group(&self, cluster: &str, name: &str) -> Result<Option<NodeGroup>>;
}
