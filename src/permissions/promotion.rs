//! What `pin --soaked` needs in order to read the cluster that it promotes from.

use super::subject::Subject;
use super::{PrintedPolicy, Statement};

const READS: [&str; 5] = [
    "autoscaling:DescribeAutoScalingGroups",
    "ec2:DescribeImages",
    "ec2:DescribeInstances",
    "ec2:DescribeLaunchTemplateVersions",
    "ec2:DescribeLaunchTemplates",
];

/// For the identity that reads the subject's cluster.
pub fn policy(subject: &Subject) -> PrintedPolicy {
    let reads = Statement::allow("ReadSoak", READS).on(["*"]);
    PrintedPolicy::new(vec![reads.when("StringEquals", "aws:RequestedRegion", [&subject.scope.region])])
}

/// Lets these roles become that identity.
pub fn trust(roles: &[String]) -> PrintedPolicy {
    PrintedPolicy::new(
        roles.iter().map(|role| Statement::allow("", ["sts:AssumeRole"]).for_role(role.clone())).collect(),
    )
}

/// For the plan identity of the cluster that is promoted to.
pub fn assume(subject: &Subject) -> Statement {
    let role = subject.config.file.promotion.as_ref().and_then(|it| it.role_arn.as_ref());
    Statement::allow("AssumeSoakRole", ["sts:AssumeRole"]).on(role)
}
