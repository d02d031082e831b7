//! The nodes' AWS identity.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::POLICY_ARN;
use crate::model::iam::iam_name;

pub const CNI_POLICY: &str = "AmazonEKS_CNI_Policy";

/// The AWS managed policies that a role made for a pool gets, since an EKS node needs them.
pub const NODE_POLICIES: [&str; 3] = ["AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly", CNI_POLICY];

/// The nodes' AWS identity and permissions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Iam {
    /// The role that poolwright makes for the pool.
    pub role: Role,
    /// That role's inline policy.
    pub policy: Policy,
    /// An existing instance profile to use, in place of `role` and `policy`. It is never edited.
    pub instance_profile: Option<InstanceProfile>,
    /// Whether poolwright keeps the EKS access entry that lets the nodes join. Default: yes for a role that it makes,
    /// no for `instanceProfile`.
    pub access_entry: Option<bool>,
}

/// The role that poolwright makes for the pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Role {
    /// The last part of the role's name, `<clusterName>-<region>-<name>`. Default: the pool's name.
    #[schemars(regex(pattern = "^[A-Za-z0-9+=,.@_-]{1,64}$"))]
    pub name: Option<String>,
    /// The role's IAM path, such as `/nodes/`. Default: `/`.
    #[schemars(regex(pattern = "^/([!-~]{1,510}/)?$"))]
    pub path: Option<String>,
    /// The ARN of a managed policy that caps the role's permissions.
    #[schemars(regex(pattern = POLICY_ARN))]
    pub permissions_boundary: Option<String>,
    /// Managed policies to attach, besides the three that an EKS node needs.
    pub managed_policies: Vec<ManagedPolicy>,
    /// `false` leaves the VPC CNI's permissions off the role, for a cluster whose `aws-node` has a role of its own or
    /// that runs another CNI. Default: `true`.
    pub attach_cni_policy: Option<bool>,
}

impl Role {
    pub fn serves_cni(&self) -> bool {
        self.attach_cni_policy != Some(false)
    }

    /// Those of [`NODE_POLICIES`] that it gets.
    pub fn node_policies(&self) -> impl Iterator<Item = &'static str> {
        NODE_POLICIES.into_iter().filter(|name| *name != CNI_POLICY || self.serves_cni())
    }
}

/// A managed policy to attach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ManagedPolicy {
    /// Such as `arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore`.
    #[schemars(regex(pattern = POLICY_ARN))]
    pub arn: String,
}

/// An existing instance profile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct InstanceProfile {
    /// Such as `arn:aws:iam::123456789012:instance-profile/nodes`.
    #[schemars(regex(pattern = "^arn:aws[a-z-]*:iam::[0-9]{12}:instance-profile/[!-~]+$"))]
    pub arn: String,
}

impl InstanceProfile {
    pub fn name(&self) -> &str {
        iam_name(&self.arn)
    }
}

/// The role's inline policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Policy {
    /// The policy's statements. Their order does not matter.
    pub statements: Vec<Statement>,
}

/// One statement of an IAM policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Statement {
    /// Whether the statement grants or forbids.
    pub effect: Effect,
    /// The actions that it covers, such as `s3:GetObject`.
    pub actions: Vec<String>,
    /// In place of `actions`: it covers every action but these.
    pub not_actions: Vec<String>,
    /// The ARNs that it covers, or `"*"`.
    pub resources: Vec<String>,
    /// In place of `resources`: it covers every resource but these.
    pub not_resources: Vec<String>,
    /// When it applies: values by condition key, by operator, as in IAM's `Condition`.
    pub conditions: BTreeMap<String, BTreeMap<String, ConditionValues>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Effect {
    #[default]
    Allow,
    Deny,
}

/// One value, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ConditionValues {
    One(String),
    Many(Vec<String>),
}

impl ConditionValues {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::Many(values) => values,
        }
    }
}
