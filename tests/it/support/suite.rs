//! Runs `tests/acceptance` against moto, and against nothing else. Unit tests include it with `#[path]`.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use super::moto::{Moto, REGION};

/// What a child needs of our environment to find Python and the fixture.
pub const KEPT: [&str; 5] = ["PATH", "HOME", "XDG_CACHE_HOME", "POOLWRIGHT_CACHE", "POOLWRIGHT_TEST_MOTO"];

/// `folder` takes the suite's temporary files.
pub fn suite(moto: &Moto, folder: &Path, account: &str) -> Command {
    assert!(moto.endpoint.starts_with("http://127.0.0.1:"));
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/acceptance/run"));
    command.args([account, "--region", REGION]).stdin(Stdio::null()).env_clear();
    command.envs(std::env::vars_os().filter(|(name, _)| KEPT.iter().any(|kept| name == kept)));
    command.envs(moto.env()).env("TMPDIR", folder);
    command.env("AWS_CONFIG_FILE", "/dev/null").env("AWS_SHARED_CREDENTIALS_FILE", "/dev/null");
    command
}

/// All that the account holds, of each kind that the suite or the product can make.
pub fn inventory(moto: &Moto) -> BTreeSet<String> {
    let alive = json!({"Filters": [{"Name": "instance-state-name", "Values": ["pending", "running", "stopped"]}]});
    let kinds = [
        ("autoscaling", "DescribeAutoScalingGroups", json!({}), "AutoScalingGroups", "/AutoScalingGroupName"),
        ("ec2", "DescribeInstances", alive, "Reservations", "/Instances/0/InstanceId"),
        ("ec2", "DescribeLaunchTemplates", json!({}), "LaunchTemplates", "/LaunchTemplateName"),
        ("ec2", "DescribeSecurityGroups", json!({}), "SecurityGroups", "/GroupId"),
        ("ec2", "DescribeSubnets", json!({}), "Subnets", "/SubnetId"),
        ("ec2", "DescribeVpcs", json!({}), "Vpcs", "/VpcId"),
        ("eks", "ListClusters", json!({}), "clusters", ""),
        ("iam", "ListInstanceProfiles", json!({}), "InstanceProfiles", "/InstanceProfileName"),
        ("iam", "ListPolicies", json!({"Scope": "Local"}), "Policies", "/PolicyName"),
        ("iam", "ListRoles", json!({}), "Roles", "/RoleName"),
        ("sns", "ListTopics", json!({}), "Topics", "/TopicArn"),
    ];
    let mut all = BTreeSet::new();
    for (service, operation, params, list, name) in kinds {
        let reply = moto.call(service, operation, params);
        all.extend(reply[list].as_array().unwrap().iter().map(|it| format!("{list} {}", it.pointer(name).unwrap())));
    }
    all
}
