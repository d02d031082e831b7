//! The statements that both identities have. None of them allows a write.

use super::Statement;
use super::subject::Subject;

/// IAM has no way to narrow these to a resource.
const DESCRIBE: [&str; 13] = [
    "autoscaling:DescribeAutoScalingGroups",
    "autoscaling:DescribeLifecycleHooks",
    "autoscaling:DescribeScalingActivities",
    "autoscaling:DescribeWarmPool",
    "cloudformation:ListExports",
    "ec2:DescribeImages",
    "ec2:DescribeInstanceTypes",
    "ec2:DescribeInstances",
    "ec2:DescribeLaunchTemplateVersions",
    "ec2:DescribeLaunchTemplates",
    "ec2:DescribeSubnets",
    "elasticloadbalancing:DescribeInstanceHealth",
    "elasticloadbalancing:DescribeTargetHealth",
];
pub const ROLES: [&str; 4] =
    ["iam:GetRole", "iam:GetRolePolicy", "iam:ListAttachedRolePolicies", "iam:ListRolePolicies"];
const PROFILES: [&str; 2] = ["iam:GetInstanceProfile", "iam:ListInstanceProfiles"];
const CLUSTER: [&str; 3] = ["eks:DescribeAccessEntry", "eks:DescribeCluster", "eks:ListAccessEntries"];

pub fn statements(subject: &Subject) -> Vec<Statement> {
    let (cluster, region) = (&subject.scope.cluster, &subject.scope.region);
    let eks = [format!("cluster/{cluster}"), format!("access-entry/{cluster}/*")];
    vec![
        Statement::allow("Describe", DESCRIBE).on(["*"]).when("StringEquals", "aws:RequestedRegion", [region]),
        Statement::allow("ReadImageIds", ["ssm:GetParameters"])
            .on([format!("arn:{}:ssm:{region}::parameter/aws/service/*", subject.partition)]),
        Statement::allow("ReadRoles", ROLES).on(subject.any_role()),
        Statement::allow("ReadProfiles", PROFILES).on([subject.arn("iam", "instance-profile/*")]),
        Statement::allow("ReadCluster", CLUSTER)
            .on(eks.iter().filter(|_| subject.is_eks()).map(|resource| subject.arn("eks", resource))),
    ]
}
