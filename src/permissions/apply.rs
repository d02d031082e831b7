//! The statements that only the writing identity has.
//!
//! Taking away is always allowed, because what has left the file cannot be read from it.

use std::collections::BTreeSet;

use super::subject::Subject;
use super::{Statement, set};
use crate::config::file::{NODE_POLICIES, Pool};
use crate::desired;
use crate::diagnostic::Diagnostic;
use crate::model::partition::COMMERCIAL;
use crate::model::{marks, words};

pub const CHANGE_GROUPS: [&str; 20] = [
    "autoscaling:AttachLoadBalancerTargetGroups",
    "autoscaling:AttachLoadBalancers",
    "autoscaling:CreateOrUpdateTags",
    "autoscaling:DeleteAutoScalingGroup",
    "autoscaling:DeleteLifecycleHook",
    "autoscaling:DeleteTags",
    "autoscaling:DeleteWarmPool",
    "autoscaling:DetachLoadBalancerTargetGroups",
    "autoscaling:DetachLoadBalancers",
    "autoscaling:DisableMetricsCollection",
    "autoscaling:EnableMetricsCollection",
    "autoscaling:EnterStandby",
    "autoscaling:ExitStandby",
    "autoscaling:PutLifecycleHook",
    "autoscaling:PutWarmPool",
    "autoscaling:ResumeProcesses",
    "autoscaling:SetInstanceProtection",
    "autoscaling:SuspendProcesses",
    "autoscaling:TerminateInstanceInAutoScalingGroup",
    "autoscaling:UpdateAutoScalingGroup",
];
const CHANGE_TEMPLATES: [&str; 4] =
    ["ec2:CreateLaunchTemplateVersion", "ec2:CreateTags", "ec2:DeleteLaunchTemplate", "ec2:DeleteTags"];
const TIDY_ROLES: [&str; 5] =
    ["iam:DeleteRole", "iam:DeleteRolePolicy", "iam:DetachRolePolicy", "iam:TagRole", "iam:UntagRole"];
const CHANGE_PROFILES: [&str; 6] = [
    "iam:AddRoleToInstanceProfile",
    "iam:CreateInstanceProfile",
    "iam:DeleteInstanceProfile",
    "iam:RemoveRoleFromInstanceProfile",
    "iam:TagInstanceProfile",
    "iam:UntagInstanceProfile",
];

pub fn statements(subject: &Subject) -> Vec<Statement> {
    let roles = Roles::of(subject);
    let mut statements = groups(subject);
    statements.extend(templates(subject));
    statements.extend(trial_launch(subject));
    statements.extend(roles.statements(subject));
    statements.extend(passing(subject, &roles));
    if subject.is_eks() {
        statements.extend(access_entries(subject, &roles));
    }
    if subject.config.checks().any(|(_, check)| check.cloud_watch_alarm.is_some()) {
        // CloudWatch shows composite alarms only to a permission on `*`.
        statements.push(Statement::allow("ReadAlarms", ["cloudwatch:DescribeAlarms"]).on(["*"]));
    }
    statements
}

pub fn notes(subject: &Subject) -> Vec<Diagnostic> {
    let roles = Roles::of(subject);
    let mut notes = Vec::new();
    if roles.inline && roles.boundaries.is_none() {
        let message = "the apply policy can write any inline policy on a node role, so it can make an administrator";
        let hint = "give every pool an iam.role.permissionsBoundary, or use managedPolicies in place of iam.policy";
        notes.push(Diagnostic::warning(message).hint(hint));
    }
    if subject.handed_roles.is_empty() && !roles.handed.is_empty() {
        let guessed = words::some_of(&roles.handed);
        let message = format!("each iam.instanceProfile is taken to hold a role of its own name: {guessed}");
        notes.push(Diagnostic::notice(message).hint("if they hold other roles, name them all with --pass-role"));
    }
    let pools = subject.config.file.worker.node_pools.iter();
    let with_new_role = pools.filter(|pool| pool.adopt && pool.iam.instance_profile.is_none());
    let with_new_role = Vec::from_iter(with_new_role.map(|pool| &pool.name));
    if subject.handed_roles.is_empty() && !with_new_role.is_empty() {
        let pools = words::some_of(with_new_role);
        let message =
            format!("a rollback passes the role that an adopted group had, which the file omits for: {pools}");
        let hint = "name it with --pass-role, or this policy denies the way back to the group's own launch template";
        notes.push(Diagnostic::warning(message).hint(hint));
    }
    notes
}

fn groups(subject: &Subject) -> Vec<Statement> {
    let scope = &subject.scope;
    let usual = format!("{}-", scope.cluster);
    // A group that is adopted is never made.
    let file = &subject.config.file;
    let names = file.worker.node_pools.iter().filter(|pool| !pool.adopt).filter_map(|pool| {
        let zones = if pool.per_zone { format!("-{}*", file.region) } else { String::new() };
        Some(file.group_name(pool)).filter(|name| !name.starts_with(&usual)).map(|name| literal(&name) + &zones)
    });
    let names = names.chain([format!("{usual}*")]);
    vec![
        Statement::allow("MakeGroups", ["autoscaling:CreateAutoScalingGroup", "autoscaling:CreateOrUpdateTags"])
            .on(names.map(|name| subject.group(&name)))
            .if_made_ours(scope)
            .unless_theirs(scope),
        // By tag alone, so that a group with a name of its own can be deleted after it has left the file.
        Statement::allow("ChangeGroups", CHANGE_GROUPS).on([subject.group("*")]).if_ours(scope),
        Statement::allow("FirstGroup", ["iam:CreateServiceLinkedRole"])
            .on([subject.arn("iam", "role/aws-service-role/autoscaling.amazonaws.com/*")]),
    ]
}

fn templates(subject: &Subject) -> Vec<Statement> {
    let (scope, templates) = (&subject.scope, subject.arn("ec2", "launch-template/*"));
    vec![
        Statement::allow("MakeTemplates", ["ec2:CreateLaunchTemplate"]).on([&templates]).if_made_ours(scope),
        Statement::allow("ChangeTemplates", CHANGE_TEMPLATES).on([&templates]).if_ours(scope),
        Statement::allow("TagAtCreation", ["ec2:CreateTags"]).on([subject.arn("ec2", "*")]).when(
            "StringEquals",
            "ec2:CreateAction",
            ["CreateLaunchTemplate", "RunInstances"],
        ),
    ]
}

/// Auto Scaling tries a launch as the caller whenever a group gets a template, and an adopted group is rolled back to
/// one that is not ours. Allowing any template adds nothing: ours could be copies of it, and its role must be passed.
fn trial_launch(subject: &Subject) -> [Statement; 2] {
    let instances = format!("arn:{}:ec2:*:*:instance/*", subject.partition.id);
    let templates = format!("arn:{}:ec2:{}:*:launch-template/*", subject.partition.id, subject.scope.region);
    [
        Statement::allow("Launch", ["ec2:RunInstances"]).on([&instances]).when(
            "ArnLike",
            "ec2:LaunchTemplate",
            [templates],
        ),
        // Some of what a launch uses, such as a resource group of reservations, has no `ec2:LaunchTemplate` key.
        Statement::allow("LaunchWith", ["ec2:RunInstances"]).on_all_but(instances),
    ]
}

/// What the file says of the nodes' roles.
struct Roles {
    /// Patterns for those that poolwright makes; none if every pool is handed a profile.
    made: BTreeSet<String>,
    handed: BTreeSet<String>,
    /// Those of `handed` that may need an access entry.
    admitted: BTreeSet<String>,
    managed_policies: BTreeSet<String>,
    /// `None` unless every role has one.
    boundaries: Option<BTreeSet<String>>,
    inline: bool,
}

impl Roles {
    fn of(subject: &Subject) -> Self {
        let file = &subject.config.file;
        let pools = &file.worker.node_pools;
        let own: Vec<&Pool> = pools.iter().filter(|pool| pool.iam.instance_profile.is_none()).collect();
        let prefix = desired::role_prefix(file);
        let paths = own.iter().map(|pool| literal(pool.iam.role.path.as_deref().unwrap_or("/")));
        let handed = |wanted: fn(&Pool) -> bool| {
            let profiles =
                pools.iter().filter(|pool| wanted(pool)).filter_map(|pool| pool.iam.instance_profile.as_ref());
            set(profiles.map(|profile| literal(&profile.arn.replacen(":instance-profile/", ":role/", 1))))
        };
        let (guessed, admitted) = (handed(|_| true), handed(|pool| pool.iam.access_entry == Some(true)));
        let named = (!subject.handed_roles.is_empty()).then(|| set(subject.handed_roles));
        let needed = NODE_POLICIES.map(|name| subject.partition.aws_managed_policy(name));
        let attached = own.iter().flat_map(|pool| &pool.iam.role.managed_policies).map(|policy| literal(&policy.arn));
        Self {
            made: paths.map(|path| subject.arn("iam", &format!("role{path}{prefix}*"))).collect(),
            admitted: named.clone().filter(|_| !admitted.is_empty()).unwrap_or(admitted),
            handed: named.unwrap_or(guessed),
            // The file does not say whether the cluster is an IPv6 one.
            managed_policies: attached.chain(needed).chain([subject.cni_ipv6_policy()]).collect(),
            boundaries: own.iter().map(|pool| pool.iam.role.permissions_boundary.as_deref().map(literal)).collect(),
            inline: own
                .iter()
                .any(|pool| !pool.iam.policy.statements.is_empty() || file.lends_role_to_autoscaler(pool)),
        }
    }

    fn statements(&self, subject: &Subject) -> Vec<Statement> {
        let scope = &subject.scope;
        let bounded = |statement: Statement| match &self.boundaries {
            Some(boundaries) => statement.on(&self.made).when("StringEquals", "iam:PermissionsBoundary", boundaries),
            None => statement.on(&self.made),
        };
        let changes = ["iam:PutRolePermissionsBoundary", "iam:UpdateAssumeRolePolicy"]
            .into_iter()
            .chain(self.inline.then_some("iam:PutRolePolicy"))
            .chain(self.boundaries.is_none().then_some("iam:DeleteRolePermissionsBoundary"));
        vec![
            bounded(Statement::allow("MakeRoles", ["iam:CreateRole"])).if_made_ours(scope),
            Statement::allow("TagNewRoles", ["iam:TagRole"]).on(&self.made).if_made_ours(scope).unless_theirs(scope),
            bounded(Statement::allow("ChangeRoles", changes)).if_ours(scope),
            bounded(Statement::allow("AttachPolicies", ["iam:AttachRolePolicy"]))
                .when("ArnLike", "iam:PolicyARN", &self.managed_policies)
                .if_ours(scope),
            // Under any path, since the file no longer gives that of a deleted pool's role.
            Statement::allow("TidyRoles", TIDY_ROLES).on(subject.any_role()).if_ours(scope),
            Statement::allow("Profiles", CHANGE_PROFILES)
                .on([subject.arn("iam", &format!("instance-profile{}*", scope.profile_path()))]),
        ]
    }
}

fn passing(subject: &Subject, roles: &Roles) -> [Statement; 2] {
    let pass = |sid, roles: BTreeSet<String>, services: Vec<&str>| {
        Statement::allow(sid, ["iam:PassRole"]).on(roles).when("StringEquals", "iam:PassedToService", services)
    };
    let mut services = vec![COMMERCIAL.ec2_principal, subject.partition.ec2_principal];
    services.extend(subject.is_eks().then_some("eks.amazonaws.com"));
    let hooks = subject.config.file.worker.node_pools.iter().flat_map(|pool| &pool.auto_scaling_group.lifecycle_hooks);
    let hook_roles = hooks.filter_map(|hook| hook.role_arn.as_deref().map(literal)).collect();
    [
        pass("PassNodeRoles", &roles.made | &roles.handed, services),
        pass("PassHookRoles", hook_roles, vec!["autoscaling.amazonaws.com"]),
    ]
}

fn access_entries(subject: &Subject, roles: &Roles) -> Vec<Statement> {
    let scope = &subject.scope;
    let cluster = subject.arn("eks", &format!("cluster/{}", scope.cluster));
    let entries = subject.arn("eks", &format!("access-entry/{}/*", scope.cluster));
    let principals = &roles.made | &roles.admitted;
    vec![
        // The type matters most: a STANDARD entry can join any Kubernetes group.
        Statement::allow("AdmitNodes", (!principals.is_empty()).then_some("eks:CreateAccessEntry"))
            .on([&cluster])
            .when("StringEquals", "eks:accessEntryType", ["EC2_LINUX", "EC2_WINDOWS"])
            .when("ArnLike", "eks:principalArn", principals),
        Statement::allow("TagEntries", ["eks:TagResource"]).on([&cluster, &entries]).when(
            "ForAllValues:StringLike",
            "aws:TagKeys",
            [format!("{}*", marks::PREFIX)],
        ),
        Statement::allow("DeleteEntries", ["eks:DeleteAccessEntry", "eks:UntagResource"]).on([&entries]).if_ours(scope),
    ]
}

/// A name from the file, with what IAM would read as a wildcard or a variable made to match only itself.
pub fn literal(name: &str) -> String {
    name.chars().map(|c| if matches!(c, '*' | '?' | '$') { format!("${{{c}}}") } else { c.to_string() }).collect()
}
