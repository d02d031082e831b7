//! The statements that both identities have. None of them allows a write.

use super::Statement;
use super::subject::Subject;

/// IAM has no way to narrow these to a resource, but for the last, which reads a quota's value and nothing else.
const DESCRIBE: [&str; 18] = [
    "autoscaling:DescribeAutoScalingGroups",
    "autoscaling:DescribeLaunchConfigurations",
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
const CLUSTER: [&str; 4] =
    ["eks:DescribeAccessEntry", "eks:DescribeCluster", "eks:DescribeNodegroup", "eks:ListAccessEntries"];

pub fn statements(subject: &Subject) -> Vec<Statement> {
    let (cluster, region) = (&subject.scope.cluster, &subject.scope.region);
    let eks = [format!("cluster/{cluster}"), format!("access-entry/{cluster}/*"), format!("nodegroup/{cluster}/*")];
    let pools = &subject.config.file.worker.node_pools;
    let search =
        pools.iter().find_map(|pool| pool.requirements()).map(|_| "ec2:GetInstanceTypesFromInstanceRequirements");
    let own_images = pools.iter().filter_map(|pool| parameter_arn(subject, pool.image.ssm_parameter.as_ref()?));
    let published = format!("arn:{}:ssm:{region}::parameter/aws/service/*", subject.partition.id);
    vec![
        Statement::allow("Describe", DESCRIBE.into_iter().chain(search)).on(["*"]).when(
            "StringEquals",
            "aws:RequestedRegion",
            [region],
        ),
        Statement::allow("ReadImageIds", ["ssm:GetParameters"]).on(own_images.chain([published])),
        Statement::allow("ReadRoles", ROLES).on(subject.any_role()),
        // The listing has no resource type, so only `*` allows it.
        Statement::allow("ReadProfiles", PROFILES).on(["*"]),
        Statement::allow("ReadCniPolicy", POLICIES).on([subject.cni_ipv6_policy()]),
        Statement::allow("ReadCluster", CLUSTER)
            .on(eks.iter().filter(|_| subject.is_eks()).map(|resource| subject.arn("eks", resource))),
    ]
}

/// Without the version or label. `None` for the name of a public parameter, which every file may read.
fn parameter_arn(subject: &Subject, parameter: &str) -> Option<String> {
    if parameter.starts_with("arn:") {
        return Some(Vec::from_iter(parameter.split(':').take(6)).join(":"));
    }
    let name = parameter.split(':').next()?.trim_start_matches('/');
    (!name.starts_with("aws/service/")).then(|| subject.arn("ssm", &format!("parameter/{name}")))
}
