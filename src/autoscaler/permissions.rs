//! The IAM and RBAC permissions needed to manage the cluster-autoscaler add-on.

use serde_json::{Value, json};

use super::desired::rbac::{self, IN_CLUSTER, IN_NAMESPACE};
use crate::config::file::AutoscalerCredentials;
use crate::diagnostic::Diagnostic;
use crate::model::cluster_autoscaler::{self, NAME};
use crate::model::object::ObjectKind;
use crate::permissions::apply::literal;
use crate::permissions::read;
use crate::permissions::statement::Statement;
use crate::permissions::subject::{Access, Subject};

const READ_ASSOCIATIONS: [&str; 2] = ["eks:DescribePodIdentityAssociation", "eks:ListPodIdentityAssociations"];
const CHANGE_ROLE: [&str; 3] = ["iam:PutRolePermissionsBoundary", "iam:PutRolePolicy", "iam:UpdateAssumeRolePolicy"];

fn cluster(subject: &Subject) -> String {
    subject.arn("eks", &format!("cluster/{}", subject.scope.cluster))
}

fn associations(subject: &Subject) -> String {
    subject.arn("eks", &format!("podidentityassociation/{}/*", subject.scope.cluster))
}

fn own_role(subject: &Subject) -> String {
    subject.arn("iam", &format!("role/{}", cluster_autoscaler::identity_name(&subject.scope)))
}

fn makes_role(subject: &Subject) -> bool {
    let file = &subject.config.file;
    file.addons.cluster_autoscaler.iam.role_arn.is_none()
        && file.autoscaler_credentials().is_some_and(|it| it != AutoscalerCredentials::NodeRole)
}

fn deploys(subject: &Subject) -> bool {
    let written = &subject.config.file.addons.cluster_autoscaler;
    written.enabled && written.deploy
}

pub fn reads(subject: &Subject) -> Option<Statement> {
    let resources = [cluster(subject), associations(subject)];
    subject.is_eks().then(|| Statement::allow("ReadAssociations", READ_ASSOCIATIONS).on(resources))
}

/// The permissions to check cluster-autoscaler's role. If the file names no role, they cover every role.
pub fn checks(subject: &Subject) -> Vec<Statement> {
    let written = &subject.config.file.addons.cluster_autoscaler;
    let unnamed = (!written.deploy || !makes_role(subject)).then(|| subject.arn("iam", "role/*"));
    let roles = written.iam.role_arn.as_deref().map(literal).or(unnamed);
    let policies = [subject.arn("iam", "policy/*"), subject.partition.aws_managed_policy("*")];
    let statements = [
        Statement::allow("CheckAutoscalerRole", read::ROLES).on(roles),
        Statement::allow("CheckAutoscalerPolicies", read::POLICIES).on(policies),
    ];
    statements.into_iter().filter(|_| written.enabled).collect()
}

/// The permissions to write the add-on. The statements for pools already allow deleting its role and marker.
pub fn writes(subject: &Subject) -> Vec<Statement> {
    let (file, scope) = (&subject.config.file, &subject.scope);
    let mut statements = if makes_role(subject) { role(subject) } else { Vec::new() };
    if file.autoscaler_credentials() == Some(AutoscalerCredentials::PodIdentity) {
        let role = file.addons.cluster_autoscaler.iam.role_arn.as_deref().map_or_else(|| own_role(subject), literal);
        statements.extend([
            Statement::allow("Associate", ["eks:CreatePodIdentityAssociation", "eks:TagResource"])
                .on([cluster(subject), associations(subject)])
                .if_made_ours(scope)
                .unless_theirs(scope),
            Statement::allow("PassAutoscalerRole", ["iam:GetRole", "iam:PassRole"]).on([role]),
        ]);
    }
    let dissociate = Statement::allow("Dissociate", ["eks:DeletePodIdentityAssociation"]).on([associations(subject)]);
    statements.extend(subject.is_eks().then(|| dissociate.if_ours(scope)));
    statements
}

fn role(subject: &Subject) -> Vec<Statement> {
    let boundary = subject.config.file.addons.cluster_autoscaler.iam.permissions_boundary.as_deref().map(literal);
    let actions = CHANGE_ROLE.into_iter().chain(["iam:CreateRole"]);
    let actions = actions.chain(boundary.is_none().then_some("iam:DeleteRolePermissionsBoundary"));
    let change = Statement::allow("AutoscalerRole", actions).on([own_role(subject)]).unless_theirs(&subject.scope);
    let change = match boundary {
        Some(boundary) => change.when("StringEquals", "iam:PermissionsBoundary", [boundary]),
        None => change,
    };
    let tag = Statement::allow("TagAutoscalerRole", ["iam:TagRole"]).on([own_role(subject)]);
    vec![change, tag.unless_theirs(&subject.scope)]
}

pub fn note(subject: &Subject) -> Option<Diagnostic> {
    let unbounded = subject.config.file.addons.cluster_autoscaler.iam.permissions_boundary.is_none();
    (makes_role(subject) && unbounded).then(|| {
        Diagnostic::warning(
            "the apply policy can write any policy on cluster-autoscaler's role, so it can make an administrator",
        )
        .hint("set addons.clusterAutoscaler.iam.permissionsBoundary, or hand over a role in iam.roleArn")
    })
}

/// The rules for the add-on's objects, either those in its namespace or the others.
pub fn rules(subject: &Subject, access: Access, namespaced: bool) -> Vec<Value> {
    let writes = access == Access::Apply && deploys(subject);
    let verbs: &[&str] = match access {
        Access::Plan => &["get"],
        Access::Apply if writes => &["create", "delete", "get", "patch"],
        Access::Apply => &["delete", "get"],
    };
    let named = |kind: ObjectKind, name: &str, verbs: &[&str]| json!({"apiGroups": [kind.group()], "resources": [kind.resource()], "resourceNames": [name], "verbs": verbs});
    let kinds = cluster_autoscaler::KINDS.into_iter().filter(|kind| kind.is_namespaced() == namespaced);
    let mut rules: Vec<Value> = kinds.map(|kind| named(kind, NAME, verbs)).collect();
    rules.extend(
        namespaced.then(|| named(ObjectKind::DaemonSet, &cluster_autoscaler::pod_identity_agent().name, &["get"])),
    );
    let checks = !namespaced && subject.config.file.addons.cluster_autoscaler.enabled;
    rules.extend(checks.then(|| json!({"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["get"]})));
    // Kubernetes lets a user grant only what the user has. `escalate` would lift that, for any rule at all.
    let granted = if namespaced { &IN_NAMESPACE[..] } else { &IN_CLUSTER[..] };
    rules.extend(granted.iter().filter(|_| writes).copied().map(rbac::rule));
    rules
}
