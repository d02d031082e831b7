//! The statements that both identities have. None of them allows a write.

use super::Statement;
use super::subject::Subject;

/// IAM has no way to narrow these to a resource, but for the last, which reads a quota's value and nothing else.
const DESCRIBE: [&str; 17] = [
    "autoscaling:DescribeAutoScalingGroups",
    "autoscaling:DescribeLifecycleHooks",
    "autoscaling:DescribeScalingActivities",
    "autoscaling:DescribeWarmPool",
    "cloudformation:ListExports",
    "ec2:DescribeImages",
    "ec2:DescribeInstanceTypeOfferings",
    "ec2:DescribeInstanceTypes",
    "ec2:DescribeInstances",
    "ec2:DescribeKeyPairs",
    "ec2:DescribeLaunchTemplateVersions",
    "ec2:DescribeLaunchTemplates",
    "ec2:DescribeSecurityGroups",
    "ec2:DescribeSubnets",
    "elasticloadbalancing:DescribeInstanceHealth",
    "elasticloadbalancing:DescribeTargetHealth",
    "servicequotas:GetServiceQuota",
];
pub const ROLES: [&str; 4] =
    ["iam:GetRole", "iam:GetRolePolicy", "iam:ListAttachedRolePolicies", "iam:ListRolePolicies"];
pub const POLICIES: [&str; 2] = ["iam:GetPolicy", "iam:GetPolicyVersion"];
const PROFILES: [&str; 2] = ["iam:GetInstanceProfile", "iam:ListInstanceProfiles"];
const CLUSTER: [&str; 3] = ["eks:DescribeAccessEntry", "eks:DescribeCluster", "eks:ListAccessEntries"];

pub fn statements(subject: &Subject) -> Vec<Statement> {
    let (cluster, region) = (&subject.scope.cluster, &subject.scope.region);
    let eks = [format!("cluster/{cluster}"), format!("access-entry/{cluster}/*")];
    vec![
        Statement::allow("Describe", DESCRIBE).on(["*"]).when("StringEquals", "aws:RequestedRegion", [region]),
        Statement::allow("ReadImageIds", ["ssm:GetParameters"])
            .on([format!("arn:{}:ssm:{region}::parameter/aws/service/*", subject.partition.id)]),
        Statement::allow("ReadRoles", ROLES).on(subject.any_role()),
        // The listing has no resource type, so only `*` allows it.
        Statement::allow("ReadProfiles", PROFILES).on(["*"]),
        Statement::allow("ReadCniPolicy", POLICIES).on([subject.cni_ipv6_policy()]),
        Statement::allow("ReadCluster", CLUSTER)
            .on(eks.iter().filter(|_| subject.is_eks()).map(|resource| subject.arn("eks", resource))),
    ]
}
