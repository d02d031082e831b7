//! What poolwright itself must be allowed in order to plan or apply a file: IAM policies and RBAC.
//!
//! Reading is granted for whatever the file may come to hold, so that any pull request can be planned. Writing is
//! granted for what it holds now, so that giving nodes more than today takes a new policy as well as a commit.

pub mod apply;
mod fit;
mod foreign;
pub mod gce;
pub mod promotion;
pub mod rbac;
pub mod read;
pub mod statement;
pub mod subject;
pub mod trust;

use std::collections::BTreeSet;

pub use self::statement::PrintedPolicy;
use self::statement::Statement;
pub use self::subject::{Access, Subject};
use crate::autoscaler;
use crate::diagnostic::Diagnostic;

/// The fewest managed policies that an account's quota lets a role have.
const MANAGED_POLICY_QUOTA: usize = 10;

/// What an identity is allowed, in a form that IAM takes.
pub enum Policies {
    Inline(PrintedPolicy),
    Managed(Vec<PrintedPolicy>),
}

/// The identity's IAM policy, and what its user should know about it. It is an inline policy if one holds it and
/// `managed` is false, and `None` if it fits no policies at all.
pub fn policy(subject: &Subject, access: Access, managed: bool) -> Option<(Policies, Vec<Diagnostic>)> {
    let mut statements = read::statements(subject);
    statements
        .extend(autoscaler::permissions::reads(subject).into_iter().chain(autoscaler::permissions::checks(subject)));
    if access == Access::Plan {
        statements.push(promotion::assume(subject));
    }
    let mut notes = Vec::new();
    if access == Access::Apply {
        statements.extend(apply::statements(subject));
        statements.extend(foreign::statements(subject));
        statements.extend(autoscaler::permissions::writes(subject));
        notes.extend(apply::notes(subject).into_iter().chain(autoscaler::permissions::note(subject)));
    }
    if let Some(role) = &subject.config.file.assume_role_arn {
        notes.push(Diagnostic::notice(format!("the file's assumeRoleArn makes every command run as {role}")).hint(
            "give that role the apply policy, and the caller sts:AssumeRole on it; for plans that cannot write, \
             remove assumeRoleArn and start with the right role's credentials",
        ));
    }
    let written = PrintedPolicy::new(statements);
    if !managed && let Some(policy) = fit::inline(&written) {
        return Some((Policies::Inline(policy), notes));
    }
    let policies = fit::managed(&written)?;
    let count = policies.len();
    if !managed {
        let message = format!("the policy is too large to be inline, so it is {count} managed policies, one to a line");
        notes.push(Diagnostic::warning(message).hint("create each with `aws iam create-policy`, and attach them all"));
    }
    if count > MANAGED_POLICY_QUOTA {
        let message = format!("{count} managed policies may be more than the account's quota lets a role have");
        let hint = "raise the quota, or share the pools among files that each have an owner and a role";
        notes.push(Diagnostic::warning(message).hint(hint));
    }
    Some((Policies::Managed(policies), notes))
}

fn set<T: Into<String>>(items: impl IntoIterator<Item = T>) -> BTreeSet<String> {
    items.into_iter().map(Into::into).collect()
}
