//! A pool's role, and the access entry that lets it join.

use std::collections::{BTreeMap, BTreeSet};

use super::cni::{self, Grant};
use super::context::Context;
use crate::autoscaler;
use crate::config::file::{self, Effect, Pool};
use crate::config::rules::Section;
use crate::diagnostic::Diagnostic;
use crate::image::family;
use crate::model::desired::{AccessEntry, PoolNames};
use crate::model::facts::Account;
use crate::model::iam::{Caseless, Named, PolicyDocument, RoleSpec, Statement};
use crate::model::partition::Partition;

pub fn role(context: &Context, pool: &Pool, name: &str, section: &mut Section) -> RoleSpec {
    let (role, partition) = (&pool.iam.role, Partition::of(&context.file.region));
    let lent = context.file.lends_role_to_autoscaler(pool).then(|| autoscaler::desired::policy::statements(context));
    let needed = role.node_policies().map(|name| partition.aws_managed_policy(name));
    let mut spec = RoleSpec {
        path: path(pool).to_owned(),
        trust_policy: trust_in_ec2(partition),
        permissions_boundary: role.permissions_boundary.clone(),
        managed_policies: role.managed_policies.iter().map(|policy| policy.arn.clone()).chain(needed).collect(),
        inline_policy: PolicyDocument::new(
            pool.iam.policy.statements.iter().map(statement).chain(lent.into_iter().flatten()),
        ),
    };
    let live = context.live.roles.get(name).map(|role| &role.spec);
    match cni::grant(context, pool, live) {
        Some(Grant::Managed(arn)) => spec.managed_policies.extend([arn]),
        Some(Grant::Inline(policy)) => {
            let written = live.is_some_and(|role| role.inline_policy.statements.is_superset(&policy.statements));
            if !written && spec.inline_policy.is_empty() {
                section.add(inline_cni_notice());
            }
            spec.inline_policy.statements.extend(policy.statements);
        }
        None => {}
    }
    spec
}

fn inline_cni_notice() -> Diagnostic {
    let name = cni::POLICY_NAME;
    let message = format!("no fitting {name} was found, so the CNI gets its IPv6 actions from an inline policy");
    Diagnostic::notice(message).hint(format!(
        "under the printed apply policy, which writes none, first run `aws iam create-policy --policy-name {name} \
         --policy-document \"$(poolwright permissions cni-ipv6-policy)\"`"
    ))
}

fn path(pool: &Pool) -> &str {
    pool.iam.role.path.as_deref().unwrap_or("/")
}

fn trust_in_ec2(partition: &Partition) -> PolicyDocument {
    PolicyDocument::new([Statement {
        principals: Named::from([("Service".to_owned(), BTreeSet::from([partition.ec2_principal.to_owned()]))]),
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
            // aws-auth is unlikely to list a role that does not exist yet.
            let is_new = names.role.as_ref().is_some_and(|role| !context.live.roles.contains_key(role));
            section.add(if is_new { Diagnostic::warning(message) } else { Diagnostic::notice(message) }.hint(hint));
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

#[cfg(test)]
mod tests {
    use crate::desired::{assumed_facts, build};
    use crate::model::live::Live;

    #[test]
    fn a_role_trusts_the_principal_and_has_the_policies_of_its_partition() {
        for (region, partition, principal) in
            [("us-iso-east-1", "aws-iso", "ec2.c2s.ic.gov"), ("eusc-de-east-1", "aws-eusc", "ec2.amazonaws.com")]
        {
            let pools = "subnets: [{name: a, id: subnet-1}], worker: {nodePools: [{name: web}]}";
            let text = format!("{{clusterName: prod, region: {region}, {pools}}}");
            let config = crate::config::load("cluster.yaml", text.as_bytes()).config.unwrap();
            let role = build(&config, &assumed_facts(&config), &Live::default()).pools.remove(0).role.unwrap();
            assert!(role.trust_policy.to_text().contains(&format!("\"{principal}\"")), "{role:?}");
            assert!(role.managed_policies.iter().all(|arn| arn.starts_with(&format!("arn:{partition}:"))), "{role:?}");
        }
    }
}
