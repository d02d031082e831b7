//! Writes to groups that bear none of our tags: those that the file adopts, replaces or rolls.

use super::Statement;
use super::apply::{CHANGE_GROUPS, literal};
use super::subject::Subject;
use crate::desired;
use crate::model::desired::Predecessor;
use crate::model::discovery::Search;
use crate::model::marks;

const ROLL: [&str; 3] =
    ["autoscaling:EnterStandby", "autoscaling:ExitStandby", "autoscaling:TerminateInstanceInAutoScalingGroup"];

const EMPTY: [&str; 7] = [
    "autoscaling:CreateOrUpdateTags",
    "autoscaling:DeleteTags",
    "autoscaling:ResumeProcesses",
    "autoscaling:SetInstanceProtection",
    "autoscaling:SuspendProcesses",
    "autoscaling:TerminateInstanceInAutoScalingGroup",
    "autoscaling:UpdateAutoScalingGroup",
];

const UUID_LENGTH: usize = 36;

pub fn statements(subject: &Subject) -> Vec<Statement> {
    let names = desired::names(subject.config);
    let adopted = names.iter().filter(|names| names.adopt).map(|names| names.group.as_str());
    let handed = adopted.chain(names.iter().filter_map(|names| names.replaces.as_ref()?.pool_or_group()));
    let changes = CHANGE_GROUPS.into_iter().filter(|action| *action != "autoscaling:DeleteAutoScalingGroup");
    let mut statements =
        vec![Statement::allow("HandedGroups", changes).on(handed.map(|name| subject.group(&literal(name))))];
    let replaced: Vec<_> = names.iter().filter_map(|names| names.replaces.as_ref()).collect();
    if subject.is_eks() && !replaced.is_empty() {
        statements.extend(node_groups(subject, &replaced));
    }
    for rule in desired::discovery::rules(&subject.config.file).iter().filter(|rule| rule.policy.is_some()) {
        // A policy may hold statements without a Sid, and any number of them.
        let roll = Statement::allow("", ROLL);
        statements.extend(match &rule.search {
            Search::Name(name) => Some(roll.on([subject.group(&literal(name))])),
            Search::Tags(tags) => Some(tags.iter().fold(roll.on([subject.group("*")]), |roll, (key, value)| {
                let key = format!("aws:ResourceTag/{key}");
                match value {
                    Some(value) => roll.when("StringEquals", &key, [literal(value)]),
                    None => roll.when("Null", &key, ["false"]),
                }
            })),
            Search::Prefix { .. } => None,
        });
    }
    statements
}

/// Any name may be a managed node group's. EKS names the group behind it, so that is found by EKS's tags.
fn node_groups(subject: &Subject, replaced: &[&Predecessor]) -> [Statement; 2] {
    let cluster = &subject.scope.cluster;
    let names = || replaced.iter().map(|old| literal(old.name()));
    // That group's name is `eks-`, perhaps the node group's name, and the id with which the node group's ARN ends.
    let ids = replaced.iter().filter_map(|old| {
        let rest = old.pool_or_group()?.strip_prefix("eks-")?;
        rest.get(rest.len().checked_sub(UUID_LENGTH)?..)
    });
    let paths = names().map(|name| format!("{name}/*")).chain(ids.map(|id| format!("*/{}", literal(id))));
    [
        Statement::allow("EmptyNodeGroups", EMPTY)
            .on([subject.group("*")])
            .when("StringEquals", &format!("aws:ResourceTag/{}", marks::EKS_CLUSTER), [cluster])
            .when("StringEquals", &format!("aws:ResourceTag/{}", marks::EKS_NODE_GROUP), names()),
        Statement::allow("CloseNodeGroups", ["eks:UpdateNodegroupConfig"])
            .on(paths.map(|path| subject.arn("eks", &format!("nodegroup/{cluster}/{path}")))),
    ]
}
