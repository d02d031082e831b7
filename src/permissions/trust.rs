//! Which of a GitHub repository's jobs may assume each role.

use super::subject::Subject;
use super::{Access, PrintedPolicy, Statement};

const ISSUER: &str = "token.actions.githubusercontent.com";

/// Where the workflows run.
pub struct Workflows<'a> {
    /// As the token's subject spells it: `owner/name`, or `owner@id/name@id`.
    pub repository: &'a str,
    pub branch: &'a str,
    /// The environment of the apply job, which GitHub then names in place of the branch.
    pub environment: Option<&'a str>,
}

/// `None` without an account, since a principal takes no wildcard.
pub fn policy(subject: &Subject, access: Access, workflows: &Workflows) -> Option<PrintedPolicy> {
    let provider = format!("arn:{}:iam::{}:oidc-provider/{ISSUER}", subject.partition.id, subject.account?);
    let branch = format!("ref:refs/heads/{}", workflows.branch);
    let contexts = match (access, workflows.environment) {
        (Access::Plan, _) => vec!["pull_request".to_owned(), branch],
        (Access::Apply, None) => vec![branch],
        (Access::Apply, Some(environment)) => vec![format!("environment:{}", environment.replace(':', "%3A"))],
    };
    let subjects = contexts.iter().map(|context| format!("repo:{}:{context}", workflows.repository));
    let statement = Statement::allow("GitHub", ["sts:AssumeRoleWithWebIdentity"])
        .for_provider(provider)
        .when("StringEquals", &format!("{ISSUER}:aud"), [subject.partition.audience])
        .when("StringEquals", &format!("{ISSUER}:sub"), subjects);
    Some(PrintedPolicy::new(vec![statement]))
}
