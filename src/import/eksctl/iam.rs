//! A node group's role.

use serde_json::{Value, json};

use super::{Context, addon_policies};
use crate::config::file::{CNI_POLICY, NODE_POLICIES};
use crate::import::draft::{BLANK, Draft, text};
use crate::import::input::Input;
use crate::model::iam::iam_name;
use crate::model::partition::Partition;

const SESSION_MANAGER: &str = "AmazonSSMManagedInstanceCore";
const PROFILE: &str = "iam.instanceProfile.arn";

const LISTS: [(&str, &str); 4] =
    [("Action", "actions"), ("NotAction", "notActions"), ("Resource", "resources"), ("NotResource", "notResources")];

pub fn convert(group: &mut Input, context: Context, pool: &mut Draft) {
    let with_ssm = group.flag("ssh.enableSsm") == Some(true);
    pool.set(PROFILE, group.take("iam.instanceProfileARN"));
    if let Some(role) = group.text("iam.instanceRoleARN") {
        let list = format!("aws iam list-instance-profiles-for-role --role-name {}", iam_name(&role));
        pool.require(
            PROFILE,
            &format!("a profile of your own for `iam.instanceRoleARN`, not EKS's eks-…; see `{list}`"),
        );
    }
    if pool.get(PROFILE).is_some() {
        return pool.note(
            "the pool shares the old group's role, and deleting that group can take away the role's access entry or \
             its line in aws-auth; see iam.accessEntry",
        );
    }
    if group.take("iam.instanceRoleName").is_some() {
        pool.check(
            "`iam.instanceRoleName` is not carried over: the old role keeps that name, so add the pool's own role to \
             whatever policies name it"
                .to_owned(),
        );
    }
    pool.set("iam.role.permissionsBoundary", group.take("iam.instanceRolePermissionsBoundary"));
    let partition = Partition::of(&context.cluster.region);
    let mut arns = attached(group, context, pool);
    let is_default = arns.is_empty();
    arns.extend((is_default || with_ssm).then(|| partition.aws_managed_policy(SESSION_MANAGER)));
    let (names, granted) = addon_policies::read(group, partition);
    arns.extend(names.into_iter().map(|name| partition.aws_managed_policy(name)));
    arns.retain(|arn| NODE_POLICIES.iter().all(|name| *arn != partition.aws_managed_policy(name)));
    arns.sort();
    arns.dedup();
    pool.set("iam.role.managedPolicies", Value::from_iter(arns.iter().map(|arn| json!({ "arn": arn }))));
    let written = inline(group, pool);
    pool.set("iam.policy.statements", [written, granted].concat());
}

/// A list takes the place of eksctl's own policies, which have the CNI's only if the CNI can have no role of its own.
fn attached(group: &mut Input, context: Context, pool: &mut Draft) -> Vec<String> {
    let listed = group.read("iam.attachPolicyARNs", |list| list.as_array().cloned()).unwrap_or_default();
    let arns: Vec<_> = listed.iter().map(|arn| text(arn).unwrap_or_else(|| BLANK.to_owned())).collect();
    if arns.iter().any(|arn| arn == BLANK) {
        pool.ask("iam.role.managedPolicies", "an entry of `iam.attachPolicyARNs` is not an ARN");
    }
    let has = |name: &str| arns.iter().any(|arn| iam_name(arn) == name);
    if !has(CNI_POLICY) && (context.cluster.with_oidc || !arns.is_empty()) {
        pool.set("iam.role.attachCniPolicy", false);
        pool.note(format!(
            "as under eksctl, the role lacks {CNI_POLICY}; remove attachCniPolicy unless aws-node has a role of its own"
        ));
    }
    if !arns.is_empty() && !has("AmazonEKSWorkerNodePolicy") {
        pool.note("the role also gets AmazonEKSWorkerNodePolicy, which `iam.attachPolicyARNs` lacks");
    }
    arns
}

fn inline(group: &mut Input, pool: &mut Draft) -> Vec<Value> {
    const STATEMENTS: &str = "iam.attachPolicy.Statement";
    group.read("iam.attachPolicy.Version", |version| (version == "2012-10-17").then_some(()));
    group.take("iam.attachPolicy.Id");
    let statements = group.take(STATEMENTS).map(|it| if it.is_array() { it } else { json!([it]) });
    Input::new(json!({"iam": {"attachPolicy": {"Statement": statements}}})).each(STATEMENTS, pool, statement)
}

fn statement(theirs: &mut Input, ours: &mut Draft) {
    theirs.take("Sid");
    theirs.carry(&[("Effect", "effect"), ("Condition", "conditions")], ours);
    for (their_key, our_key) in LISTS {
        ours.set(our_key, theirs.take(their_key).map(|value| text(&value).map_or(value, |one| json!([one]))));
    }
}
