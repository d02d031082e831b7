//! The nodes' identity: the group's instance profile, or a copy of its role where that goes with the old group.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Fleet, Found};
use crate::config::file::{CNI_POLICY, NODE_POLICIES};
use crate::import::draft::Draft;
use crate::model::iam::{Caseless, RoleSpec, Statement, iam_name};
use crate::model::live::{Group, Role};
use crate::model::marks;
use crate::model::partition::Partition;

/// Whether deleting the old node group or its stack would take `profile`, or its access to the cluster, from new nodes.
pub fn goes_with(group: &Group, profile: &str) -> bool {
    // CloudFormation names a profile `<stack>-<logical id>-<random>`.
    let is_in_stack = group.tag(marks::STACK).is_some_and(|stack| iam_name(profile).starts_with(&format!("{stack}-")));
    is_in_stack || group.tag(marks::EKS_NODE_GROUP).is_some()
}

pub fn convert(fleet: &Fleet, found: &Found, pool: &mut Draft) {
    if let Some((role, cluster)) = found.role.as_ref().zip(fleet.facts.cluster.as_ref()) {
        copy(Partition::of(&fleet.region), role, pool);
        if !cluster.access_entries {
            pool.check("the cluster takes no access entries; map the role that `plan` shows in aws-auth".to_owned());
        }
        return;
    }
    let named = found.template.as_ref().and_then(|data| data.instance_profile.as_ref());
    let arn = named.and_then(|it| if it.starts_with("arn:") { Some(it) } else { fleet.profiles.get(it) });
    pool.set("iam.instanceProfile.arn", arn);
    pool.require("iam.instanceProfile.arn", "the nodes' instance profile; the group names none that exists");
}

fn copy(partition: &Partition, role: &Role, pool: &mut Draft) {
    let RoleSpec { path, trust_policy: _, permissions_boundary, managed_policies, inline_policy } = &role.spec;
    pool.set("iam.role.path", Some(path).filter(|path| !["", "/"].contains(&path.as_str())));
    pool.set("iam.role.permissionsBoundary", permissions_boundary);
    let is_given = |arn: &&String| NODE_POLICIES.iter().any(|name| **arn == partition.aws_managed_policy(name));
    let more = managed_policies.iter().filter(|arn| !is_given(arn));
    pool.set("iam.role.managedPolicies", more.map(|arn| json!({ "arn": arn })).collect::<Value>());
    if !managed_policies.contains(&partition.aws_managed_policy(CNI_POLICY)) {
        pool.set("iam.role.attachCniPolicy", false);
    }
    pool.set("iam.policy.statements", inline_policy.statements.iter().map(statement).collect::<Value>());
    pool.note_with(
        format!("from {}", role.name),
        "the pool gets a role of its own with the old role's policies, since deleting the old group would lock nodes \
         with that role out. Add the new role to any key, bucket, repository or trust policy that names the old one",
    );
}

fn statement(theirs: &Statement) -> Value {
    let spelled = |names: &BTreeSet<Caseless>| Value::from_iter(names.iter().map(|it| it.0.as_str()));
    let tests = |tests: &BTreeMap<Caseless, BTreeSet<String>>| {
        Value::from_iter(tests.iter().map(|(key, values)| (key.0.clone(), json!(values))))
    };
    let mut ours = Draft::default();
    ours.set("effect", if theirs.deny { "Deny" } else { "Allow" });
    ours.set("actions", spelled(&theirs.actions));
    ours.set("notActions", spelled(&theirs.not_actions));
    ours.set("resources", &theirs.resources);
    ours.set("notResources", &theirs.not_resources);
    ours.set("conditions", Value::from_iter(theirs.conditions.iter().map(|(name, it)| (name.clone(), tests(it)))));
    ours.into_keys()
}
