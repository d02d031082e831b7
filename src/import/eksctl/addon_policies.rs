//! What `iam.withAddonPolicies` lets a node's role do. cluster-autoscaler's part is the add-on's to grant.

use serde_json::{Map, Value, json};

use crate::import::input::Input;
use crate::model::partition::Partition;

/// Keys, and the AWS managed policy that each attaches.
const MANAGED: [(&str, &str); 3] = [
    ("imageBuilder", "AmazonEC2ContainerRegistryPowerUser"),
    ("cloudWatch", "CloudWatchAgentServerPolicy"),
    ("ebs", "service-role/AmazonEBSCSIDriverPolicy"),
];

/// The keys that ask for a grant, its actions, and its resources as ARNs from the service on, with none for all.
/// Each list is separated by spaces, and an action without a service is of the same one as the action before it.
type Grant = (&'static str, &'static str, &'static str);

const BALANCERS: &str = "awsLoadBalancerController albIngress";

const GRANTS: &[Grant] = &[
    ("externalDNS certManager", "route53:ChangeResourceRecordSets", "route53:::hostedzone/*"),
    ("externalDNS", "route53:ListHostedZones ListResourceRecordSets ListTagsForResource", ""),
    ("certManager", "route53:ListHostedZonesByName ListResourceRecordSets", ""),
    ("certManager", "route53:GetChange", "route53:::change/*"),
    ("appMesh", "appmesh:*", ""),
    ("appMeshPreview", "appmesh-preview:*", ""),
    (
        "appMesh appMeshPreview",
        "route53:ChangeResourceRecordSets CreateHealthCheck DeleteHealthCheck GetHealthCheck UpdateHealthCheck \
         servicediscovery:CreateService DeleteService DeregisterInstance GetInstance GetInstancesHealthStatus \
         GetOperation GetService ListInstances ListNamespaces ListServices RegisterInstance \
         UpdateInstanceCustomHealthStatus",
        "",
    ),
    ("fsx", "fsx:*", ""),
    ("fsx", "iam:AttachRolePolicy CreateServiceLinkedRole PutRolePolicy", "iam::*:role/aws-service-role/*"),
    (
        "efs",
        "elasticfilesystem:* ec2:CreateNetworkInterface DeleteNetworkInterface DescribeNetworkInterfaceAttribute \
         DescribeNetworkInterfaces DescribeSubnets ModifyNetworkInterfaceAttribute",
        "",
    ),
    (
        "xRay",
        "xray:GetSamplingRules GetSamplingStatisticSummaries GetSamplingTargets PutTelemetryRecords PutTraceSegments",
        "",
    ),
    (
        BALANCERS,
        "acm:DescribeCertificate ListCertificates cognito-idp:DescribeUserPoolClient \
         ec2:AuthorizeSecurityGroupIngress CreateSecurityGroup DescribeAccountAttributes DescribeAddresses \
         DescribeAvailabilityZones DescribeCoipPools DescribeInstances DescribeInternetGateways DescribeIpamPools \
         DescribeNetworkInterfaces DescribeRouteTables DescribeSecurityGroups DescribeSubnets DescribeTags \
         DescribeVpcPeeringConnections DescribeVpcs GetCoipPoolUsage GetSecurityGroupsForVpc \
         RevokeSecurityGroupIngress elasticloadbalancing:AddListenerCertificates CreateListener CreateRule \
         DeleteListener DeleteRule Describe* ModifyListener ModifyRule RemoveListenerCertificates SetRulePriorities \
         SetWebAcl iam:CreateServiceLinkedRole GetServerCertificate ListServerCertificates shield:CreateProtection \
         DeleteProtection DescribeProtection GetSubscriptionState waf-regional:AssociateWebACL DisassociateWebACL \
         GetWebACL GetWebACLForResource wafv2:AssociateWebACL DisassociateWebACL GetWebACL GetWebACLForResource",
        "",
    ),
    (BALANCERS, "elasticloadbalancing:DeregisterTargets RegisterTargets", "elasticloadbalancing:*:*:targetgroup/*/*"),
    (
        BALANCERS,
        "elasticloadbalancing:AddTags RemoveTags",
        "elasticloadbalancing:*:*:listener/app/*/*/* elasticloadbalancing:*:*:listener/net/*/*/* \
         elasticloadbalancing:*:*:listener-rule/app/*/*/* elasticloadbalancing:*:*:listener-rule/net/*/*/*",
    ),
];

/// The load balancer controller's other grants hold only for what has, or is being given, its tag.
fn on_tagged(partition: &Partition) -> Vec<Value> {
    const REQUEST: &str = "aws:RequestTag/elbv2.k8s.aws/cluster";
    const RESOURCE: &str = "aws:ResourceTag/elbv2.k8s.aws/cluster";
    const GROUPS: &str = "ec2:*:*:security-group/*";
    const TAGGABLE: &str = "elasticloadbalancing:*:*:loadbalancer/app/*/* \
                            elasticloadbalancing:*:*:loadbalancer/net/*/* elasticloadbalancing:*:*:targetgroup/*/*";
    let creating = |key: &str, actions: &[&str]| json!({"Null": {REQUEST: "false"}, "StringEquals": {key: actions}});
    let retagging = json!({"Null": {REQUEST: "true", RESOURCE: "false"}});
    let grants = [
        ("elasticloadbalancing:CreateLoadBalancer CreateTargetGroup", "", json!({"Null": {REQUEST: "false"}})),
        ("ec2:CreateTags", GROUPS, creating("ec2:CreateAction", &["CreateSecurityGroup"])),
        (
            "elasticloadbalancing:AddTags",
            TAGGABLE,
            creating("elasticloadbalancing:CreateAction", &["CreateLoadBalancer", "CreateTargetGroup"]),
        ),
        ("ec2:CreateTags DeleteTags", GROUPS, retagging.clone()),
        ("elasticloadbalancing:AddTags RemoveTags", TAGGABLE, retagging),
        (
            "ec2:DeleteSecurityGroup elasticloadbalancing:DeleteLoadBalancer DeleteTargetGroup \
             ModifyCapacityReservation ModifyIpPools ModifyListenerAttributes ModifyLoadBalancerAttributes \
             ModifyTargetGroup ModifyTargetGroupAttributes SetIpAddressType SetSecurityGroups SetSubnets",
            "",
            json!({"Null": {RESOURCE: "false"}}),
        ),
    ];
    grants.map(|(actions, resources, conditions)| statement(partition, actions, resources, Some(conditions))).into()
}

/// The names of AWS's managed policies, and statements.
pub fn read(group: &mut Input, partition: &Partition) -> (Vec<&'static str>, Vec<Value>) {
    let known = MANAGED.iter().map(|it| it.0).chain(GRANTS.iter().flat_map(|it| it.0.split(' ')));
    let on: Vec<_> = known.filter(|key| group.flag(&format!("iam.withAddonPolicies.{key}")) == Some(true)).collect();
    let is_wanted = |keys: &str| keys.split(' ').any(|key| on.contains(&key));
    let granted = GRANTS.iter().filter(|it| is_wanted(it.0)).map(|it| statement(partition, it.1, it.2, None));
    let tagged = is_wanted(BALANCERS).then(|| on_tagged(partition)).into_iter().flatten();
    (MANAGED.iter().filter(|it| is_wanted(it.0)).map(|it| it.1).collect(), granted.chain(tagged).collect())
}

fn statement(partition: &Partition, actions: &'static str, resources: &str, conditions: Option<Value>) -> Value {
    let actions = actions.split(' ').scan("", |service, word| {
        let action;
        (*service, action) = word.split_once(':').unwrap_or((*service, word));
        Some(format!("{service}:{action}"))
    });
    let arn = |rest: &str| if rest.is_empty() { "*".to_owned() } else { format!("arn:{}:{rest}", partition.id) };
    let lists = [("actions", Value::from_iter(actions)), ("resources", resources.split(' ').map(arn).collect())];
    let keys = lists.into_iter().chain(conditions.map(|it| ("conditions", it)));
    Value::Object(Map::from_iter(keys.map(|(key, value)| (key.to_owned(), value))))
}
