//! What poolwright itself must be allowed in order to plan or apply a file: IAM policies and RBAC.
//!
//! Reading is granted for whatever the file may come to hold, so that any pull request can be planned. Writing is
//! granted for what it holds now, so that giving nodes more than today takes a new policy as well as a commit.

mod addon;
mod apply;
mod foreign;
pub mod gce;
pub mod rbac;
mod read;
mod statement;
pub mod trust;

use std::collections::BTreeSet;

pub use self::statement::Policy;
use self::statement::Statement;
use crate::config::Config;
use crate::desired;
use crate::diagnostic::Diagnostic;
use crate::model::iam::INLINE_POLICY_LIMIT;
use crate::model::marks::Scope;

/// The two identities: one for `plan`, `drift`, `status` and `rehearse`, and one for `apply` and `roll`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Plan,
    Apply,
}

/// A file, and what ARNs need beyond it.
pub struct Subject<'a> {
    config: &'a Config,
    scope: Scope,
    partition: String,
    /// `None` where neither the file nor the user names it.
    account: Option<&'a str>,
    /// The roles inside the instance profiles that the file hands us.
    handed_roles: &'a [String],
}

impl<'a> Subject<'a> {
    pub fn new(config: &'a Config, account: Option<&'a str>, handed_roles: &'a [String]) -> Self {
        let partition = desired::assumed_facts(config).account.partition;
        Self { config, scope: desired::scope(config), partition, account, handed_roles }
    }

    fn arn(&self, service: &str, resource: &str) -> String {
        let region = if service == "iam" { "" } else { &self.scope.region };
        format!("arn:{}:{service}:{region}:{}:{resource}", self.partition, self.account.unwrap_or("*"))
    }

    /// `name` may hold wildcards.
    fn group(&self, name: &str) -> String {
        self.arn("autoscaling", &format!("autoScalingGroup:*:autoScalingGroupName/{name}"))
    }

    /// The roles that have the name of one of ours, under whichever path.
    fn any_role(&self) -> [String; 2] {
        let prefix = desired::role_prefix(&self.config.file);
        ["/", "/*/"].map(|path| self.arn("iam", &format!("role{path}{prefix}*")))
    }

    fn is_eks(&self) -> bool {
        self.config.file.api_server.is_none()
    }
}

/// The identity's IAM policy, and what its user should know about it.
pub fn policy(subject: &Subject, access: Access) -> (Policy, Vec<Diagnostic>) {
    let mut statements = read::statements(subject);
    statements.extend(addon::reads(subject).into_iter().chain(addon::checks(subject)));
    let mut notes = Vec::new();
    if access == Access::Apply {
        statements.extend(apply::statements(subject));
        statements.extend(foreign::statements(subject));
        statements.extend(addon::writes(subject));
        notes.extend(apply::notes(subject).into_iter().chain(addon::note(subject)));
    }
    if let Some(role) = &subject.config.file.assume_role_arn {
        notes.push(Diagnostic::notice(format!("the file's assumeRoleArn makes every command run as {role}")).hint(
            "give that role the apply policy, and the caller sts:AssumeRole on it; for plans that cannot write, \
             remove assumeRoleArn and start with the right role's credentials",
        ));
    }
    let policy = Policy::new(statements);
    if policy.size() > INLINE_POLICY_LIMIT {
        let message = format!("the policy has {} characters, and a role holds {INLINE_POLICY_LIMIT}", policy.size());
        notes.push(Diagnostic::warning(message).hint("move some of its statements to a managed policy"));
    }
    (policy, notes)
}

fn set<T: Into<String>>(items: impl IntoIterator<Item = T>) -> BTreeSet<String> {
    items.into_iter().map(Into::into).collect()
}
