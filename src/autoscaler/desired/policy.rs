//! What cluster-autoscaler may do in AWS, and who may act as it.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::file::AutoscalerCredentials;
use crate::config::rules::Section;
use crate::desired::context::Context;
use crate::model::cluster_autoscaler::{NAME, NAMESPACE, SCALING};
use crate::model::facts::Account;
use crate::model::iam::{Caseless, Named, PolicyDocument, RoleSpec, Statement};

/// These actions do not support resource tags, so a tag condition would deny them.
const READS: [&str; 9] = [
    "autoscaling:DescribeAutoScalingGroups",
    "autoscaling:DescribeAutoScalingInstances",
    "autoscaling:DescribeLaunchConfigurations",
    "autoscaling:DescribeScalingActivities",
    "ec2:DescribeImages",
    "ec2:DescribeInstanceTypes",
    "ec2:DescribeLaunchTemplateVersions",
    "ec2:GetInstanceTypesFromInstanceRequirements",
    "eks:DescribeNodegroup",
];

type Conditions = BTreeMap<String, BTreeMap<Caseless, BTreeSet<String>>>;

pub fn statements(context: &Context) -> [Statement; 2] {
    let Account { id, partition } = &context.facts.account;
    let [_, own_tag] = context.scope.discovery_keys();
    // A cluster of the same name in another region has the same tag.
    let (tag, region) = match &context.file.addons.cluster_autoscaler.iam.scope_tag {
        Some(shared) => (shared, "*"),
        None => (&own_tag, context.scope.region.as_str()),
    };
    let groups = format!("arn:{partition}:autoscaling:{region}:{id}:autoScalingGroup:*:autoScalingGroupName/*");
    [
        Statement { actions: actions(&READS), resources: ["*".to_owned()].into(), ..Statement::default() },
        Statement {
            actions: actions(&SCALING),
            resources: [groups].into(),
            conditions: conditions("Null", [(format!("aws:ResourceTag/{tag}"), "false".to_owned())]),
            ..Statement::default()
        },
    ]
}

/// The role to create for cluster-autoscaler, if `credentials` need one.
pub(super) fn role(context: &Context, credentials: AutoscalerCredentials, top: &mut Section) -> Option<RoleSpec> {
    let trust = match credentials {
        AutoscalerCredentials::PodIdentity => trust_in_pod_identity(context),
        AutoscalerCredentials::Irsa => trust_in_issuer(context, top)?,
        AutoscalerCredentials::NodeRole => return None,
    };
    Some(RoleSpec {
        path: "/".to_owned(),
        trust_policy: PolicyDocument::new([trust]),
        permissions_boundary: context.file.addons.cluster_autoscaler.iam.permissions_boundary.clone(),
        managed_policies: BTreeSet::new(),
        inline_policy: PolicyDocument::new(statements(context)),
    })
}

fn trust_in_pod_identity(context: &Context) -> Statement {
    let (Account { id, partition }, scope) = (&context.facts.account, &context.scope);
    let mut tags =
        vec![("kubernetes-namespace", NAMESPACE.to_owned()), ("kubernetes-service-account", NAME.to_owned())];
    if context.file.addons.cluster_autoscaler.iam.scope_tag.is_none() {
        tags.push(("eks-cluster-arn", format!("arn:{partition}:eks:{}:{id}:cluster/{}", scope.region, scope.cluster)));
    }
    let tests = tags.into_iter().map(|(tag, value)| (format!("aws:RequestTag/{tag}"), value));
    Statement {
        principals: principal("Service", "pods.eks.amazonaws.com".to_owned()),
        actions: actions(&["sts:AssumeRole", "sts:TagSession"]),
        conditions: conditions("StringEquals", tests),
        ..Statement::default()
    }
}

fn trust_in_issuer(context: &Context, top: &mut Section) -> Option<Statement> {
    let Account { id, partition } = &context.facts.account;
    let Some(url) = &context.facts.cluster.as_ref()?.oidc_issuer else {
        let path = "addons.clusterAutoscaler.iam.credentials";
        top.error(path, "EKS gives no OIDC issuer for the cluster", "wait until it is active, or use PodIdentity");
        return None;
    };
    let issuer = url.trim_start_matches("https://");
    let claims = [("aud", "sts.amazonaws.com".to_owned()), ("sub", super::service_account_subject())];
    Some(Statement {
        principals: principal("Federated", format!("arn:{partition}:iam::{id}:oidc-provider/{issuer}")),
        actions: actions(&["sts:AssumeRoleWithWebIdentity"]),
        conditions: conditions("StringEquals", claims.map(|(claim, value)| (format!("{issuer}:{claim}"), value))),
        ..Statement::default()
    })
}

fn actions(names: &[&str]) -> BTreeSet<Caseless> {
    names.iter().copied().map(Caseless::from).collect()
}

fn principal(kind: &str, name: String) -> Named {
    Named::from([(kind.to_owned(), BTreeSet::from([name]))])
}

fn conditions(operator: &str, tests: impl IntoIterator<Item = (String, String)>) -> Conditions {
    let tests = tests.into_iter().map(|(key, value)| (Caseless(key), BTreeSet::from([value])));
    Conditions::from([(operator.to_owned(), tests.collect())])
}
