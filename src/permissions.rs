//! What poolwright itself must be allowed in order to plan or apply a file: IAM policies and RBAC.
//!
//! Reading is granted for whatever the file may come to hold, so that any pull request can be planned. Writing is
//! granted for what it holds now, so that giving nodes more than today takes a new policy as well as a commit.

pub mod apply;
mod foreign;
pub mod gce;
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
use crate::model::iam::INLINE_POLICY_LIMIT;

/// The identity's IAM policy, and what its user should know about it.
pub fn policy(subject: &Subject, access: Access) -> (PrintedPolicy, Vec<Diagnostic>) {
    let mut statements = read::statements(subject);
    statements
        .extend(autoscaler::permissions::reads(subject).into_iter().chain(autoscaler::permissions::checks(subject)));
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
    let policy = PrintedPolicy::new(statements);
    if policy.size() > INLINE_POLICY_LIMIT {
        let message = format!("the policy has {} characters, and a role holds {INLINE_POLICY_LIMIT}", policy.size());
        notes.push(Diagnostic::warning(message).hint("move some of its statements to a managed policy"));
    }
    (policy, notes)
}

fn set<T: Into<String>>(items: impl IntoIterator<Item = T>) -> BTreeSet<String> {
    items.into_iter().map(Into::into).collect()
}
