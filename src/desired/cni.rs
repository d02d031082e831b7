//! What the VPC CNI needs on an IPv6 cluster, and `AmazonEKS_CNI_Policy` lacks.
//!
//! AWS has no managed policy for it, and whoever may write an inline policy can make an administrator. So a role gets
//! the account's own policy where there is one, which the apply identity may attach and cannot edit.

use super::cluster::Cluster;
use super::context::Context;
use crate::config::file::{File, Pool};
use crate::model::facts::Facts;
use crate::model::iam::{Caseless, PolicyDocument, RoleSpec, Statement, iam_name};
use crate::model::partition::Partition;

/// The name in the EKS user guide, which the Terraform module for EKS uses too.
pub const POLICY_NAME: &str = "AmazonEKS_CNI_IPv6_Policy";

const ASSIGN: &str = "ec2:AssignIpv6Addresses";
const DESCRIBE: [&str; 5] = [
    "ec2:DescribeInstanceTypes",
    "ec2:DescribeInstances",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:DescribeTags",
];

/// How a role gets the actions.
pub enum Grant {
    /// By ARN.
    Managed(String),
    Inline(PolicyDocument),
}

pub fn policy(partition: &Partition) -> PolicyDocument {
    let allow = |actions: &[&str], resource: String| Statement {
        actions: actions.iter().copied().map(Caseless::from).collect(),
        resources: [resource].into(),
        ..Statement::default()
    };
    PolicyDocument::new([
        allow(&[&[ASSIGN][..], &DESCRIBE].concat(), "*".to_owned()),
        allow(&["ec2:CreateTags"], format!("arn:{}:ec2:*:*:network-interface/*", partition.id)),
    ])
}

pub fn policy_arn(partition: &str, account: &str) -> String {
    format!("arn:{partition}:iam::{account}:policy/{POLICY_NAME}")
}

/// The ARN of the account's policy, if a role may need it.
pub fn lookup(file: &File, facts: &Facts) -> Option<String> {
    let needed = Cluster::new(file, facts).is_ipv6() && file.worker.node_pools.iter().any(is_lacking);
    needed.then(|| policy_arn(&facts.account.partition, &facts.account.id))
}

/// `live` is the pool's role as it is.
pub fn grant(context: &Context, pool: &Pool, live: Option<&RoleSpec>) -> Option<Grant> {
    if !(context.cluster.is_ipv6() && is_lacking(pool)) {
        return None;
    }
    let arn = policy_arn(&context.facts.account.partition, &context.facts.account.id);
    // An identity that may not read the policy must not take it off a role.
    let attached = || live.is_some_and(|role| role.managed_policies.contains(&arn));
    Some(if context.facts.managed_policies.get(&arn).map_or_else(attached, serves) {
        Grant::Managed(arn)
    } else {
        Grant::Inline(policy(Partition::of(&context.file.region)))
    })
}

/// Whether poolwright makes the pool's role, and the file says nothing of the CNI's actions.
fn is_lacking(pool: &Pool) -> bool {
    let mut actions = pool.iam.policy.statements.iter().flat_map(|statement| &statement.actions);
    pool.iam.instance_profile.is_none()
        && pool.iam.role.serves_cni()
        && !pool.is_windows()
        && !pool.iam.role.managed_policies.iter().any(|policy| iam_name(&policy.arn) == POLICY_NAME)
        && !actions.any(|action| action.eq_ignore_ascii_case(ASSIGN))
}

/// A name proves nothing, so the policy has to assign addresses, and to allow nothing beyond the CNI's work.
fn serves(policy: &PolicyDocument) -> bool {
    let is_for_cni = |Caseless(action): &Caseless| {
        let action = action.to_ascii_lowercase();
        action.starts_with("ec2:describe")
            || ["ec2:assignipv6addresses", "ec2:unassignipv6addresses", "ec2:createtags"].contains(&action.as_str())
    };
    let is_narrow = |it: &Statement| !it.deny && it.not_actions.is_empty() && it.actions.iter().all(is_for_cni);
    let assign = Caseless::from(ASSIGN);
    policy.statements.iter().all(is_narrow) && policy.statements.iter().any(|it| it.actions.contains(&assign))
}
