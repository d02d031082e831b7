//! A group's settings as AWS reports them, compared field by field with what a plan printed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::state::launch_data;

/// Identities, times and what follows from other members.
const NO_SETTINGS: [&str; 14] = [
    "AutoScalingGroupARN",
    "AutoScalingGroupName",
    "AvailabilityZones",
    "CreatedTime",
    "DesiredCapacity",
    "Instances",
    "LaunchConfigurationARN",
    "LaunchConfigurationName",
    "LaunchTemplateSpecification",
    "ResponseMetadata",
    "ServiceLinkedRoleARN",
    // Of the first network interface, which an instance has whether or not its template lists it.
    "DeviceIndex",
    "NetworkCardIndex",
    "TrafficSources",
];

/// Where a launch configuration, or a template in another form, has the same setting.
const SAME: [(&str, &str); 9] = [
    ("NetworkInterfaces.0.Groups", "SecurityGroupIds"),
    ("SecurityGroups", "SecurityGroupIds"),
    ("IamInstanceProfile.Arn", "IamInstanceProfile"),
    ("IamInstanceProfile.Name", "IamInstanceProfile"),
    ("InstanceMonitoring.Enabled", "Monitoring.Enabled"),
    ("AssociatePublicIpAddress", "NetworkInterfaces.0.AssociatePublicIpAddress"),
    ("SpotPrice", "InstanceMarketOptions.SpotOptions.MaxPrice"),
    ("PlacementTenancy", "Placement.Tenancy"),
    ("RamdiskId", "RamDiskId"),
];

/// Parts of AWS's paths, and what a plan calls them. Case does not count.
const PRINTED_AS: [(&str, &str); 8] = [
    ("BlockDeviceMappings.", "volumes."),
    (".Ebs.Volume", "."),
    (".Ebs.", "."),
    ("NetworkInterfaces.0.", "networkInterface."),
    ("MixedInstancesPolicy.LaunchTemplate.Overrides", "mixedInstances.instanceTypes"),
    ("MixedInstancesPolicy.InstancesDistribution", "mixedInstances"),
    ("IamInstanceProfile", "instanceProfile"),
    (".Enabled", ""),
];

/// By dotted path. What is unset, or says the same as unset, is absent.
pub struct Settings(BTreeMap<String, Value>);

impl Settings {
    pub fn of(cluster: &Cluster, name: &str) -> Self {
        let mut group = cluster.group(name);
        let launched = match group.get("LaunchConfigurationName") {
            Some(name) => {
                let names = json!({"LaunchConfigurationNames": [name]});
                cluster.aws.call("autoscaling", "DescribeLaunchConfigurations", names)["LaunchConfigurations"][0].take()
            }
            None => launch_data(&cluster.aws, &group),
        };
        group["LaunchTemplate"].take();
        let mut all = Self(BTreeMap::new());
        all.add("", &group);
        all.add("", &launched);
        all
    }

    pub fn get(&self, path: &str) -> &Value {
        self.0.get(path).unwrap_or(&Value::Null)
    }

    fn add(&mut self, path: &str, value: &Value) {
        let below = |key: &str| format!("{path}.{key}").trim_start_matches('.').to_owned();
        match value {
            Value::Object(map) => {
                let members = map.iter().filter(|(key, _)| !NO_SETTINGS.contains(&key.as_str()));
                members.for_each(|(key, member)| self.add(&below(key), member));
            }
            Value::Array(items) if path.ends_with("Tags") => {
                for tag in items {
                    let path = below(tag["Key"].as_str().unwrap()).replace(".Tags.", ".");
                    self.add(&format!("{path}.PropagateAtLaunch"), &tag["PropagateAtLaunch"]);
                    self.0.insert(path, tag["Value"].clone());
                }
            }
            Value::Array(items) if items.iter().any(Value::is_object) => {
                let member = |names: &[&str], item: &Value| names.iter().find_map(|name| item.get(*name).cloned());
                let words = items.iter().map(|item| member(&["InstanceType", "Metric", "ProcessName"], item));
                if let Some(words) = words.collect::<Option<Value>>() {
                    return self.add(path, &words);
                }
                for (index, item) in items.iter().enumerate() {
                    let mut item = item.clone();
                    let name = member(&["DeviceName", "ResourceType"], &item).unwrap_or(json!(index.to_string()));
                    item.as_object_mut().unwrap().retain(|key, _| key != "DeviceName" && key != "ResourceType");
                    self.add(&below(name.as_str().unwrap()), &item);
                }
            }
            _ => self.add_leaf(path, value.clone()),
        }
    }

    fn add_leaf(&mut self, path: &str, mut value: Value) {
        let path = SAME.iter().find(|(other, _)| *other == path).map_or(path, |(_, same)| same);
        match (path, &mut value) {
            ("SecurityGroupIds" | "EnabledMetrics", Value::Array(items)) => items.sort_by_key(Value::to_string),
            ("IamInstanceProfile", Value::String(text)) => *text = text.rsplit('/').next().unwrap().to_owned(),
            ("VPCZoneIdentifier", Value::String(text)) => value = json!(BTreeSet::from_iter(text.split(','))),
            _ => {}
        }
        let unset = match path.rsplit('.').next().unwrap() {
            "DeleteOnTermination" => json!(true),
            "AssociatePublicIpAddress" | "Ipv6AddressCount" => Value::Null,
            "HttpProtocolIpv6" => json!("disabled"),
            // A price implies it.
            "MarketType" => json!("spot"),
            _ if value.is_number() => json!(0),
            _ => json!(false),
        };
        if ![unset, Value::Null, json!(""), json!([])].contains(&value) {
            self.0.insert(path.to_owned(), value);
        }
    }

    /// Those that differ in `after`, apart from poolwright's own marks.
    fn changes<'a>(&'a self, after: &'a Self) -> Vec<(&'a str, &'a Value, &'a Value)> {
        let paths: BTreeSet<&String> = self.0.keys().chain(after.0.keys()).collect();
        let all = paths.into_iter().map(|path| (path.as_str(), self.get(path), after.get(path)));
        // A tag that comes or goes takes its switch along.
        let is_of_lone_tag = |path: &str| {
            path.strip_suffix(".PropagateAtLaunch")
                .is_some_and(|tag| self.get(tag).is_null() || after.get(tag).is_null())
        };
        all.filter(|(path, old, new)| old != new && !path.contains(".poolwright/") && !is_of_lone_tag(path)).collect()
    }

    /// Every difference is in the plan, with its old and its new value.
    #[track_caller]
    pub fn assert_changes_are_printed(&self, after: &Self, plan: &Value) {
        let mut changes = self.changes(after);
        assert!(!changes.is_empty());
        changes.retain(|(path, old, new)| {
            !fields(plan, path).any(|it| shows(path, &it["before"], old) && shows(path, &it["after"], new))
        });
        assert!(changes.is_empty(), "not printed: {changes:#?}\n{plan:#}");
    }

    /// `after` is another group. The plan has each value that is new, and `notes` each that is gone.
    #[track_caller]
    pub fn assert_replacement_is_printed(&self, after: &Self, plan: &Value, notes: &str) {
        let is_a_tools =
            |path: &str| [".aws:", ".eks:", "eksctl.io/", ".eksctl."].iter().any(|prefix| path.contains(prefix));
        let is_for_discovery =
            |path: &str| path.contains(".k8s.io/cluster-autoscaler/") && !path.contains("node-template");
        let mut changes = self.changes(after);
        changes.retain(|(path, _, new)| match (path.strip_suffix(".PropagateAtLaunch"), new) {
            // The new group's tags reach its instances, but for those that only cluster-autoscaler reads.
            (Some(tag), Value::Null) => !tag.contains("k8s.io/cluster-autoscaler/"),
            (Some(_), _) => false,
            (None, Value::Null) if is_a_tools(path) => !notes.contains("another tool knows its own resources"),
            (None, Value::Null) if is_for_discovery(path) => !notes.contains("the pool is not autoscaled"),
            (None, Value::Null) => !notes.contains(path.rsplit('.').next().unwrap()),
            (None, new) => !fields(plan, path).any(|it| shows(path, &it["after"], new)),
        });
        assert!(changes.is_empty(), "not printed: {changes:#?}\n{notes}\n{plan:#}");
    }
}

fn fields<'a>(plan: &'a Value, path: &str) -> impl Iterator<Item = &'a Value> {
    let printed = PRINTED_AS.iter().fold(path.to_owned(), |path, (aws, ours)| path.replace(aws, ours));
    let all = plan["changes"].as_array().unwrap().iter().filter_map(|change| change["fields"].as_array()).flatten();
    all.filter(move |field| field["path"].as_str().unwrap().eq_ignore_ascii_case(&printed))
}

fn shows(path: &str, printed: &Value, actual: &Value) -> bool {
    match actual {
        Value::Null => [Value::Null, json!(false), json!([])].contains(printed),
        // A plan has only its digest.
        _ if path == "UserData" => printed.is_string(),
        _ => printed == actual,
    }
}
