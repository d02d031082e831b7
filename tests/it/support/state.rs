//! An account's contents as AWS reports them, so that tests need not take `plan`'s word for what `apply` did.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use similar::TextDiff;

use super::moto::{CLUSTER, Moto};

/// Members that differ between two accounts which hold the same things.
const INCIDENTAL: [&str; 14] = [
    "AutoScalingGroupARN",
    "CreateDate",
    "CreateTime",
    "CreatedTime",
    "DesiredCapacity",
    "InstanceProfileId",
    "Instances",
    "LatestVersionNumber",
    "LaunchTemplateId",
    "RoleId",
    "RoleLastUsed",
    "Version",
    "WarmPoolSize",
    "createdAt",
];

/// By a name such as `role prod-us-west-2-web`. Only the first page of each kind is read.
#[derive(Debug)]
pub struct State(BTreeMap<String, Value>);

impl State {
    pub fn of(aws: &Moto) -> Self {
        let mut all = BTreeMap::new();
        let mut add = |kind: &str, name: &Value, value: Value| {
            all.insert(format!("{kind} {}", name.as_str().unwrap()), normalised(value));
        };
        let list = |service, operation, params, key| aws.call(service, operation, params)[key].as_array().cloned();
        for listed in list("iam", "ListRoles", json!({}), "Roles").unwrap() {
            let reads = ["GetRole", "ListAttachedRolePolicies"];
            let [role, attached] = reads.map(|read| aws.call("iam", read, json!({"RoleName": listed["RoleName"]})));
            let inline = inline_policies(aws, &listed["RoleName"]);
            add("role", &listed["RoleName"], json!({"role": role, "attached": attached, "inline": inline}));
        }
        for listed in list("iam", "ListInstanceProfiles", json!({}), "InstanceProfiles").unwrap() {
            let name = &listed["InstanceProfileName"];
            add("profile", name, aws.call("iam", "GetInstanceProfile", json!({ "InstanceProfileName": name })));
        }
        for principal in list("eks", "ListAccessEntries", json!({ "clusterName": CLUSTER }), "accessEntries").unwrap() {
            let params = json!({ "clusterName": CLUSTER, "principalArn": principal });
            add("entry", &principal, aws.call("eks", "DescribeAccessEntry", params));
        }
        for template in list("ec2", "DescribeLaunchTemplates", json!({}), "LaunchTemplates").unwrap() {
            add("template", &template["LaunchTemplateName"], template.clone());
        }
        for group in list("autoscaling", "DescribeAutoScalingGroups", json!({}), "AutoScalingGroups").unwrap() {
            let name = &group["AutoScalingGroupName"];
            let hooks = aws.call("autoscaling", "DescribeLifecycleHooks", json!({ "AutoScalingGroupName": name }));
            add("group", name, json!({"group": group, "hooks": hooks, "launches": launch_data(aws, &group)}));
        }
        Self(all)
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    /// A unified diff, empty when the two are the same.
    pub fn diff(&self, other: &Self) -> String {
        let [before, after] = [self, other].map(|state| format!("{:#}\n", json!(state.0)));
        TextDiff::from_lines(&before, &after).unified_diff().to_string()
    }

    #[track_caller]
    pub fn assert_holds_in(&self, aws: &Moto) {
        let diff = self.diff(&Self::of(aws));
        assert!(diff.is_empty(), "the account (+) is not as expected (-):\n{diff}");
    }
}

/// The contents of the template version that a group points at.
pub fn launch_data(aws: &Moto, group: &Value) -> Value {
    let mixed = &group["MixedInstancesPolicy"]["LaunchTemplate"]["LaunchTemplateSpecification"];
    let launch = group.get("LaunchTemplate").unwrap_or(mixed);
    let params = json!({"LaunchTemplateId": launch["LaunchTemplateId"], "Versions": [launch["Version"]]});
    let found = aws.try_call("ec2", "DescribeLaunchTemplateVersions", params);
    found.map_or_else(
        |refusal| refusal.code.into(),
        |reply| reply["LaunchTemplateVersions"][0]["LaunchTemplateData"].clone(),
    )
}

fn inline_policies(aws: &Moto, role: &Value) -> Vec<Value> {
    let names = aws.call("iam", "ListRolePolicies", json!({ "RoleName": role }));
    let get = |name| aws.call("iam", "GetRolePolicy", json!({"RoleName": role, "PolicyName": name}));
    names["PolicyNames"].as_array().unwrap().iter().map(get).collect()
}

/// Without incidental members or poolwright's records of its progress, and with lists in one order.
fn normalised(value: Value) -> Value {
    match value {
        Value::Object(map) => map
            .into_iter()
            .filter(|(key, _)| !INCIDENTAL.contains(&key.as_str()))
            // The order of instance types is their priority.
            .map(|(key, value)| if key == "Overrides" { (key, value) } else { (key, normalised(value)) })
            .collect(),
        Value::Array(items) => {
            let is_record =
                |item: &Value| ["commit", "spec", "earlier"].iter().any(|it| item["Key"] == format!("poolwright/{it}"));
            let mut items: Vec<_> = items.into_iter().filter(|item| !is_record(item)).map(normalised).collect();
            items.sort_by_cached_key(Value::to_string);
            items.into()
        }
        scalar => scalar,
    }
}
