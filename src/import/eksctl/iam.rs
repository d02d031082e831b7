//! A node group's role.

use serde_json::{Value, json};

use crate::import::draft::{Draft, text};
use crate::import::input::Input;

const LISTS: [(&str, &str); 4] =
    [("Action", "actions"), ("NotAction", "notActions"), ("Resource", "resources"), ("NotResource", "notResources")];

/// Whether the group asks to be autoscaled.
pub fn convert(group: &mut Input, pool: &mut Draft) -> bool {
    let autoscaled = group.flag("iam.withAddonPolicies.autoScaler") == Some(true);
    if autoscaled {
        pool.note(
            "`iam.withAddonPolicies.autoScaler` makes the pool autoscaled, but its role does not get \
             cluster-autoscaler's permissions; see clusterAutoscalerSupport if it runs on these nodes",
        );
    }
    if let Some(profile) = group.take("iam.instanceProfileARN") {
        pool.set("iam.instanceProfile.arn", profile);
        return autoscaled;
    }
    pool.set("iam.role.permissionsBoundary", group.take("iam.instanceRolePermissionsBoundary"));
    let attached: Vec<Value> = group.texts("iam.attachPolicyARNs").iter().map(|arn| json!({ "arn": arn })).collect();
    if attached.is_empty() {
        pool.note("the role lacks AmazonSSMManagedInstanceCore, which eksctl adds; attach it for Session Manager");
    }
    pool.set("iam.role.managedPolicies", attached);
    group.read("iam.attachPolicy.Version", |version| (version == "2012-10-17").then_some(()));
    let statements = group.each("iam.attachPolicy.Statement", pool, statement);
    pool.set("iam.policy.statements", statements);
    autoscaled
}

fn statement(theirs: &mut Input, ours: &mut Draft) {
    theirs.carry(&[("Effect", "effect"), ("Condition", "conditions")], ours);
    for (their_key, our_key) in LISTS {
        ours.set(our_key, theirs.take(their_key).map(|value| text(&value).map_or(value, |one| json!([one]))));
    }
}
