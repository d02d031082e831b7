//! Brings statements within IAM's size limits, without changing what they allow.

use super::statement::{PrintedPolicy, Statement};
use crate::model::iam::INLINE_POLICY_LIMIT;

const MANAGED_POLICY_LIMIT: usize = 6_144;

/// One inline policy, if a role holds it: as it was written, or else with like statements joined and no `Sid`s.
pub fn inline(written: &PrintedPolicy) -> Option<PrintedPolicy> {
    [written.clone(), joined(written)].into_iter().find(|policy| policy.size() <= INLINE_POLICY_LIMIT)
}

fn joined(written: &PrintedPolicy) -> PrintedPolicy {
    let mut joined: Vec<Statement> = Vec::new();
    for statement in &written.statement {
        if !joined.iter_mut().any(|earlier| earlier.absorb(statement)) {
            joined.push(statement.clone().unnamed());
        }
    }
    PrintedPolicy::new(joined)
}

/// Managed policies that together allow the same. `None` if a statement is too large and has no list to cut.
pub fn managed(written: &PrintedPolicy) -> Option<Vec<PrintedPolicy>> {
    let room = MANAGED_POLICY_LIMIT - PrintedPolicy::new(Vec::new()).size();
    let mut policies: Vec<PrintedPolicy> = Vec::new();
    let mut left = Vec::from_iter(written.statement.iter().rev().cloned());
    while let Some(mut statement) = left.pop() {
        while statement.size() > room {
            left.push(statement.cut(room)?);
        }
        // It takes a comma too.
        let size = statement.size() + 1;
        match policies.iter_mut().find(|policy| policy.size() + size <= MANAGED_POLICY_LIMIT) {
            Some(policy) => policy.statement.push(statement),
            None => policies.push(PrintedPolicy::new(vec![statement])),
        }
    }
    Some(policies)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROLE: &str = "arn:aws:iam::1:role/a";

    #[test]
    fn statements_are_joined_only_where_no_action_gains_a_resource() {
        let allow = |action, resource: &str| Statement::allow("Sid", [action]).on([resource]);
        let count = |second| joined(&PrintedPolicy::new(vec![allow("iam:GetRole", ROLE), second])).statement.len();
        assert_eq!(count(allow("iam:GetRole", "arn:aws:iam::1:role/b")), 1);
        assert_eq!(count(allow("iam:TagRole", ROLE)), 1);
        assert_eq!(count(allow("eks:DescribeCluster", "arn:aws:eks:r:1:cluster/a")), 1);

        assert_eq!(count(allow("iam:TagRole", "arn:aws:iam::1:role/b")), 2);
        assert_eq!(count(allow("ec2:DescribeImages", "*")), 2);
        assert_eq!(count(allow("eks:DescribeCluster", "arn:aws:iam::1:role/b")), 2);
        assert_eq!(count(allow("iam:TagRole", ROLE).when("Null", "aws:TagKeys", ["true"])), 2);
        assert_eq!(count(Statement::allow("", ["iam:GetRole"]).on_all_but(ROLE.to_owned())), 2);
    }

    #[test]
    fn a_statement_with_two_long_lists_is_cut_into_pieces_that_cover_each_pair_once() {
        let list = |kind: &str| Vec::from_iter((0..150).map(|number| format!("arn:aws:iam::1:{kind}/{number:040}")));
        let statement = Statement::allow("Attach", ["iam:AttachRolePolicy"]).on(list("role"));
        let statement = statement.when("ArnLike", "iam:PolicyARN", list("policy"));
        let policies = managed(&PrintedPolicy::new(vec![statement])).unwrap();
        assert!(policies.iter().all(|policy| policy.size() <= MANAGED_POLICY_LIMIT));
        let pairs = policies.iter().flat_map(|policy| &policy.statement).map(|piece| {
            let text = serde_json::to_string(piece).unwrap();
            text.matches(":role/").count() * text.matches(":policy/").count()
        });
        assert_eq!(pairs.sum::<usize>(), 150 * 150);

        let uncut = Statement::allow("", ["iam:GetRole"]).on(["a".repeat(MANAGED_POLICY_LIMIT)]);
        assert!(managed(&PrintedPolicy::new(vec![uncut])).is_none());
    }
}
