//! An EKS managed node group, which a pool can replace.

use std::collections::BTreeSet;

use super::ids::GroupName;
use super::labels::Taint;
use super::spec::Tags;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeGroup {
    pub name: String,
    pub status: NodeGroupStatus,
    /// The Auto Scaling group behind it, unless EKS has yet to make it.
    pub group: Option<GroupName>,
    /// EKS's own copy of the sizes, which follows the group's with a delay.
    pub scaling: ScalingConfig,
    /// EKS puts these on the nodes after they join, whether or not the user data has them.
    pub labels: Tags,
    pub taints: Vec<Taint>,
    pub role_arn: String,
    /// The instance profiles that hold its role, by name. IAM knows these, so EKS's port leaves them out.
    pub profiles: BTreeSet<String>,
}

/// EKS's statuses, folded to the ones that matter here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeGroupStatus {
    #[default]
    Active,
    /// `DEGRADED`, `CREATE_FAILED` or `DELETE_FAILED`: EKS is not at work on it, and may refuse changes.
    Unhealthy,
    /// `CREATING`, `UPDATING` or a status that this release does not know.
    Changing,
    Deleting,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ScalingConfig {
    pub min_size: u32,
    pub max_size: u32,
    pub desired_size: u32,
}

impl ScalingConfig {
    /// The smallest that EKS takes.
    pub const CLOSED: Self = Self { min_size: 0, max_size: 1, desired_size: 0 };
}
