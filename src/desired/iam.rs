//! A pool's role, and the access entry that lets it join.

use std::collections::{BTreeMap, BTreeSet};

use super::context::Context;
use crate::autoscaler;
use crate::config::file::{self, Effect, NODE_POLICIES, Pool};
use crate::config::rules::Section;
use crate::diagnostic::Diagnostic;
use crate::image::family;
use crate::model::desired::{AccessEntry, PoolNames};
use crate::model::facts::Account;
use crate::model::iam::{Caseless, Named, PolicyDocument, RoleSpec, Statement};

pub fn role(context: &Context, pool: &Pool) -> RoleSpec {
    let (role, account) = (&pool.iam.role, &context.facts.account);
    let lent = context.file.lends_role_to_autoscaler(pool).then(|| autoscaler::desired::policy::statements(context));
    let needed = NODE_POLICIES.map(|name| format!("arn:{}:iam::aws:policy/{name}", account.partition));
    RoleSpec {
        path: path(pool).to_owned(),
        trust_policy: trust_in_ec2(account),
        permissions_boundary: role.permissions_boundary.clone(),
        managed_policies: role.managed_policies.iter().map(|policy| policy.arn.clone()).chain(needed).collect(),
        inline_policy: PolicyDocument::new(
            pool.iam.policy.statements.iter().map(statement).chain(lent.into_iter().flatten()),
        ),
    }
}

fn path(pool: &Pool) -> &str {
    pool.iam.role.path.as_deref().unwrap_or("/")
}

fn trust_in_ec2(account: &Account) -> PolicyDocument {
    let service = if account.partition == "aws-cn" { "ec2.amazonaws.com.cn" } else { "ec2.amazonaws.com" };
    PolicyDocument::new([Statement {
        principals: Named::from([("Service".to_owned(), BTreeSet::from([service.to_owned()]))]),
        actions: BTreeSet::from(["sts:AssumeRole".into()]),
        ..Statement::default()
    }])
}

fn statement(written: &file::Statement) -> Statement {
    let mut conditions: BTreeMap<String, BTreeMap<Caseless, BTreeSet<String>>> = BTreeMap::new();
    for (operator, tests) in &written.conditions {
        for (key, values) in tests {
            let tests = conditions.entry(operator.clone()).or_default();
            tests.entry(key.as_str().into()).or_default().extend(values.as_slice().iter().cloned());
        }
    }
    Statement {
        deny: written.effect == Effect::Deny,
        actions: written.actions.iter().cloned().map(Caseless).collect(),
        not_actions: written.not_actions.iter().cloned().map(Caseless).collect(),
        resources: written.resources.iter().cloned().collect(),
        not_resources: written.not_resources.iter().cloned().collect(),
        conditions,
        ..Statement::default()
    }
}

pub fn access_entry(context: &Context, pool: &Pool, names: &PoolNames, section: &mut Section) -> Option<AccessEntry> {
    let eks = context.facts.cluster.as_ref().filter(|_| context.file.api_server.is_none())?;
    if !pool.iam.access_entry.unwrap_or(names.role.is_some()) {
        return None;
    }
    if !eks.access_entries {
        let hint = "map the role in the aws-auth ConfigMap and set iam.accessEntry to false, or switch the cluster's \
                    authentication mode to API_AND_CONFIG_MAP";
        if pool.iam.access_entry.is_some() {
            section.error("iam.accessEntry", "the cluster takes no access entries", hint);
        } else {
            let message = "the cluster takes no access entries, so nodes join only if aws-auth lists their role";
            section.add(Diagnostic::notice(message).hint(hint));
        }
        return None;
    }
    Some(AccessEntry {
        principal: role_arn(context, pool, names, section)?,
        kind: family::access_entry_type(pool).to_owned(),
    })
}

fn role_arn(context: &Context, pool: &Pool, names: &PoolNames, section: &mut Section) -> Option<String> {
    let Account { id, partition } = &context.facts.account;
    let Some(profile) = &pool.iam.instance_profile else {
        return Some(format!("arn:{partition}:iam::{id}:role{}{}", path(pool), names.role.as_ref()?));
    };
    let role = context.facts.profile_roles.get(&profile.arn);
    if role.is_none() {
        section.error(
            "iam.instanceProfile.arn",
            format!("account {id} has no instance profile {} with a role in it", profile.name()),
            "check the ARN with `aws iam get-instance-profile`",
        );
    }
    role.cloned()
}
