//! Roles and policy statements.

use std::collections::BTreeSet;

use super::{Section, suggestion};
use crate::config::file::{File, NODE_POLICIES, Pool, Statement};

/// IAM's quota, unless the account has had it raised.
const MANAGED_POLICY_QUOTA: usize = 20;

const OPERATORS: [&str; 27] = [
    "StringEquals",
    "StringNotEquals",
    "StringEqualsIgnoreCase",
    "StringNotEqualsIgnoreCase",
    "StringLike",
    "StringNotLike",
    "NumericEquals",
    "NumericNotEquals",
    "NumericLessThan",
    "NumericLessThanEquals",
    "NumericGreaterThan",
    "NumericGreaterThanEquals",
    "DateEquals",
    "DateNotEquals",
    "DateLessThan",
    "DateLessThanEquals",
    "DateGreaterThan",
    "DateGreaterThanEquals",
    "Bool",
    "BinaryEquals",
    "IpAddress",
    "NotIpAddress",
    "ArnEquals",
    "ArnLike",
    "ArnNotEquals",
    "ArnNotLike",
    "Null",
];

pub fn check(file: &File, pool: &Pool, section: &mut Section) {
    if let Some(profile) = &pool.iam.instance_profile {
        check_handed_over(pool, section);
        if let Some(account) = file.account_id.as_ref().filter(|id| profile.arn.split(':').nth(4) != Some(id)) {
            let message = format!("this instance profile is not in account {account}");
            section.error("iam.instanceProfile.arn", message, "an instance can only use a profile of its own account");
        }
    }
    let policies: BTreeSet<&str> = pool.iam.role.managed_policies.iter().map(|policy| policy.arn.as_str()).collect();
    let is_extra = |arn: &&str| !arn.split_once(":aws:policy/").is_some_and(|(_, name)| NODE_POLICIES.contains(&name));
    let count = pool.iam.role.node_policies().count() + policies.into_iter().filter(is_extra).count();
    if count > MANAGED_POLICY_QUOTA {
        let message =
            format!("the role would have {count} managed policies, and IAM's quota is {MANAGED_POLICY_QUOTA}");
        section.warning("iam.role.managedPolicies", message, "merge some, unless the account's quota has been raised");
    }
    for (index, statement) in pool.iam.policy.statements.iter().enumerate() {
        let path = format!("iam.policy.statements[{index}]");
        check_statement(&path, statement, section);
        check_conditions(&format!("{path}.conditions"), statement, section);
    }
}

fn check_handed_over(pool: &Pool, section: &mut Section) {
    let role = &pool.iam.role;
    let edits = [
        ("iam.role.name", role.name.is_some()),
        ("iam.role.path", role.path.is_some()),
        ("iam.role.permissionsBoundary", role.permissions_boundary.is_some()),
        ("iam.role.attachCniPolicy", role.attach_cni_policy == Some(true)),
        ("iam.role.managedPolicies", !role.managed_policies.is_empty()),
        ("iam.policy.statements", !pool.iam.policy.statements.is_empty()),
    ];
    for (path, _) in edits.into_iter().filter(|(_, set)| *set) {
        let message = format!("{path} cannot be used with iam.instanceProfile, whose role is never edited");
        section.error(path, message, "remove one of the two; `[]` in a pool clears a list from defaults");
    }
}

fn check_statement(path: &str, statement: &Statement, section: &mut Section) {
    let actions = [("actions", &statement.actions), ("notActions", &statement.not_actions)];
    let resources = [("resources", &statement.resources), ("notResources", &statement.not_resources)];
    check_lists(path, actions, is_action, "an action is written like s3:GetObject, s3:Get* or \"*\"", section);
    check_lists(path, resources, is_resource, "a resource is an ARN, like arn:aws:s3:::bucket/*, or \"*\"", section);
}

/// A statement has a list or its negation, and every entry has the list's form.
fn check_lists(
    path: &str,
    lists: [(&str, &Vec<String>); 2],
    valid: fn(&str) -> bool,
    form: &str,
    section: &mut Section,
) {
    let [(key, list), (negated_key, negated)] = lists;
    if list.is_empty() == negated.is_empty() {
        section.depending_on(&["actions", "notActions", "resources", "notResources"]).error(
            path,
            format!("a statement needs exactly one of {key} and {negated_key}"),
            form,
        );
    }
    for (key, list) in lists {
        for (index, entry) in list.iter().enumerate().filter(|(_, entry)| !valid(entry)) {
            section.error(&format!("{path}.{key}[{index}]"), format!("IAM does not take `{entry}` in {key}"), form);
        }
    }
}

fn is_action(action: &str) -> bool {
    let made_of = |text: &str, others: &str| {
        !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || others.contains(it))
    };
    action == "*"
        || action.split_once(':').is_some_and(|(service, name)| made_of(service, "-") && made_of(name, "*?-_"))
}

fn is_resource(resource: &str) -> bool {
    let is_whole = resource.split(':').count() >= 6 || resource.ends_with('*');
    resource == "*" || (resource.starts_with("arn:") && is_whole && is_policy_text(resource))
}

/// A policy document holds nothing beyond Latin-1.
fn is_policy_text(text: &str) -> bool {
    text.chars().all(|character| matches!(character, ' '..='\u{ff}' | '\t' | '\n' | '\r'))
}

fn check_conditions(path: &str, statement: &Statement, section: &mut Section) {
    for (operator, tests) in &statement.conditions {
        let unqualified = ["ForAllValues:", "ForAnyValue:"].into_iter().find_map(|set| operator.strip_prefix(set));
        let unqualified = unqualified.unwrap_or(operator);
        let base = unqualified.strip_suffix("IfExists").filter(|base| *base != "Null").unwrap_or(unqualified);
        if !OPERATORS.contains(&base) {
            let hint = suggestion(base, OPERATORS, "use one such as StringEquals, ArnLike, Bool or Null");
            section.key_error(path, operator, format!("`{operator}` is not a condition operator"), hint);
        } else if tests.is_empty() {
            // Left out of the policy, it would widen the statement without a word.
            section.key_error(path, operator, format!("{operator} tests no key"), "add a condition key, or remove it");
        }
        for (key, values) in tests {
            if let Some((message, hint)) = condition_fault(base, key, values.as_slice()) {
                section.key_error(&format!("{path}.{operator}"), key, message, hint);
            }
        }
    }
}

fn condition_fault(operator: &str, key: &str, values: &[String]) -> Option<(String, &'static str)> {
    let is_switch = |value: &String| ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(value));
    if key.contains(['*', '?']) {
        let hint = "IAM matches wildcards only in values: put one common tag on the resources, and name it here";
        Some((format!("the condition key `{key}` has a wildcard"), hint))
    } else if !key.contains(':') {
        Some((format!("the condition key `{key}` names no service"), "write it like aws:ResourceTag/team"))
    } else if values.is_empty() {
        Some((format!("the condition on `{key}` has no value"), "give one value, or a list"))
    } else if matches!(operator, "Bool" | "Null") && !values.iter().all(is_switch) {
        Some((format!("{operator} compares `{key}` with true or false"), "use StringEquals for other values"))
    } else if !is_policy_text(key) || !values.iter().all(|value| is_policy_text(value)) {
        Some((format!("the condition on `{key}` has a character that IAM refuses"), "policies hold Latin-1 text only"))
    } else {
        None
    }
}
