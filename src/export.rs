//! Pools as a CloudFormation template.
//!
//! Users' text is only ever a literal. User data goes in as base64, where CloudFormation cannot see into it.

mod group;
mod launch;

use serde_json::{Map, Value, json};

use crate::diagnostic::Diagnostic;
use crate::model::desired::DesiredPool;
use crate::model::digest;
use crate::model::iam::{INLINE_POLICY, RoleSpec};
use crate::model::marks::Scope;

const RESOURCE_LIMIT: usize = 500;
const INLINE_BYTES: usize = 51_200;

#[derive(Debug)]
pub struct Exported {
    /// JSON.
    pub text: String,
    /// What a template cannot say.
    pub warnings: Vec<Diagnostic>,
}

pub fn template(scope: &Scope, pools: &[&DesiredPool]) -> Result<Exported, Diagnostic> {
    let (mut resources, mut warnings) = (Map::new(), Vec::new());
    for pool in pools {
        let own = resources_of(scope, pool, &logical_id(pool, pools));
        refuse_live_text(pool, &own)?;
        resources.extend(own);
        let suspended = Vec::from_iter(pool.group.suspended_processes.iter().map(String::as_str)).join(" ");
        warnings.push(
            Diagnostic::warning(format!("pool {}: a template cannot suspend {suspended}", pool.names.pool))
                .hint("run `aws autoscaling suspend-processes` on a group that the stack creates"),
        );
    }
    if resources.len() > RESOURCE_LIMIT {
        let message = format!("the template has {} resources, and a stack holds {RESOURCE_LIMIT}", resources.len());
        return Err(Diagnostic::error(message).hint("export some pools at a time with --pool"));
    }
    let description = format!("Node pools of the cluster {} in {}", scope.cluster, scope.region);
    let template =
        json!({"AWSTemplateFormatVersion": "2010-09-09", "Description": description, "Resources": resources});
    let text = format!("{template:#}");
    if text.len() >= INLINE_BYTES {
        let message = format!("the template is over the {INLINE_BYTES} bytes that CloudFormation takes inline");
        warnings
            .push(Diagnostic::notice(message).hint("pass it through S3, or export some pools at a time with --pool"));
    }
    Ok(Exported { text, warnings })
}

/// Logical ids take only letters and digits, so `a-b` and `a_b` need a digest to tell them apart.
fn logical_id(pool: &DesiredPool, pools: &[&DesiredPool]) -> String {
    let capital = |word: &str| {
        let mut letters = word.chars();
        letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect::<String>()
    };
    let plain = |pool: &DesiredPool| -> String {
        pool.names.pool.as_str().split(|it: char| !it.is_ascii_alphanumeric()).map(capital).collect()
    };
    let id = plain(pool);
    let is_shared = pools.iter().filter(|other| plain(other) == id).count() > 1;
    if is_shared { id + &digest::of_text(pool.names.pool.as_str(), 8) } else { id }
}

fn resources_of(scope: &Scope, pool: &DesiredPool, id: &str) -> Map<String, Value> {
    let [role, profile, entry, template, group, warm] =
        ["Role", "InstanceProfile", "AccessEntry", "LaunchTemplate", "Group", "WarmPool"].map(|it| format!("{id}{it}"));
    let mut all = Map::new();
    let own_role = pool.role.as_ref().zip(pool.names.role.as_ref());
    if let Some((spec, name)) = own_role {
        all.insert(role.clone(), resource("IAM::Role", role_properties(name, spec), None));
        let properties = json!({"InstanceProfileName": name, "Path": scope.profile_path(), "Roles": [{"Ref": role}]});
        all.insert(profile.clone(), resource("IAM::InstanceProfile", properties, None));
    }
    if let Some(access) = &pool.access_entry {
        let principal = own_role.map_or(json!(access.principal), |_| json!({"Fn::GetAtt": [role, "Arn"]}));
        let properties = json!({"ClusterName": scope.cluster, "PrincipalArn": principal, "Type": access.kind});
        all.insert(entry.clone(), resource("EKS::AccessEntry", properties, None));
    }
    let data = launch::data(&pool.template, own_role.map(|_| profile.as_str()));
    let properties = json!({"LaunchTemplateName": pool.names.template, "LaunchTemplateData": data});
    all.insert(template.clone(), resource("EC2::LaunchTemplate", properties, None));
    // A node cannot join before its role has an entry.
    let after = pool.access_entry.as_ref().map(|_| entry.as_str());
    all.insert(group.clone(), resource("AutoScaling::AutoScalingGroup", group::properties(pool, &template), after));
    if let Some(spec) = &pool.warm_pool {
        all.insert(warm, resource("AutoScaling::WarmPool", group::warm_pool(spec, &group), None));
    }
    all
}

fn role_properties(name: &str, spec: &RoleSpec) -> Value {
    let RoleSpec { path, trust_policy, permissions_boundary, managed_policies, inline_policy } = spec;
    let inline = json!([{"PolicyName": INLINE_POLICY, "PolicyDocument": inline_policy.to_json()}]);
    json!({
        "RoleName": name,
        "Path": path,
        "AssumeRolePolicyDocument": trust_policy.to_json(),
        "PermissionsBoundary": permissions_boundary,
        "ManagedPolicyArns": managed_policies,
        "Policies": (!inline_policy.is_empty()).then_some(inline),
    })
}

/// Retained, because importing a resource into a stack needs a policy, and deleting a group drains nothing.
fn resource(kind: &str, properties: Value, after: Option<&str>) -> Value {
    let mut resource = json!({
        "Type": format!("AWS::{kind}"),
        "DeletionPolicy": "Retain",
        "UpdateReplacePolicy": "Retain",
        "DependsOn": after,
        "Properties": properties,
    });
    drop_unset(&mut resource);
    resource
}

fn drop_unset(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        Value::Object(map) => {
            // An empty list in a policy's condition has a meaning.
            map.iter_mut().filter(|(key, _)| *key != "PolicyDocument").for_each(|(_, inner)| drop_unset(inner));
            map.retain(|_, inner| !(inner.is_null() || *inner == json!([]) || *inner == json!({})));
        }
        _ => {}
    }
}

/// CloudFormation has no escape for a dynamic reference, nor for a key that is a function's name.
fn refuse_live_text(pool: &DesiredPool, resources: &Map<String, Value>) -> Result<(), Diagnostic> {
    let refuse = |what: String| {
        let message = format!("pool {}: {what}, which CloudFormation would evaluate", pool.names.pool);
        Err(Diagnostic::error(message).hint("change that text; only user data can hold it"))
    };
    if let Some((id, _)) = resources.iter().find(|(_, it)| it.to_string().to_ascii_lowercase().contains("{{resolve:")) {
        return refuse(format!("a value of {id} holds `{{{{resolve:`"));
    }
    let conditions = pool.role.iter().flat_map(|role| &role.inline_policy.statements).flat_map(|it| &it.conditions);
    let mut keys = conditions.flat_map(|(operator, tests)| tests.keys().map(|key| &key.0).chain([operator]));
    match keys.find(|key| *key == "Ref" || key.starts_with("Fn::")) {
        Some(key) => refuse(format!("a policy condition has the key `{key}`")),
        None => Ok(()),
    }
}
