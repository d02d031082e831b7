//! The fixture is as strict as AWS. Were it not, the other tests would pass on code that AWS refuses.

use serde_json::{Value, json};

use crate::support::configs::patched;
use crate::support::moto::{IMAGE, Moto, SUBNETS};

fn version(data: Value) -> Value {
    let usable = json!({"ImageId": IMAGE, "InstanceType": "m6i.large", "UserData": "aGk="});
    json!({"LaunchTemplateName": "nodes", "LaunchTemplateData": patched(usable, data)})
}

fn group(params: Value) -> Value {
    patched(json!({"AutoScalingGroupName": "nodes"}), params)
}

fn launching(version: &str) -> Value {
    group(json!({"LaunchTemplate": {"LaunchTemplateName": "nodes", "Version": version}}))
}

fn new_group() -> Value {
    patched(launching("1"), json!({"MinSize": 1, "MaxSize": 3, "VPCZoneIdentifier": SUBNETS[0]}))
}

fn with_one_instance() -> Moto {
    let aws = Moto::start();
    aws.call("ec2", "CreateLaunchTemplate", version(json!({})));
    aws.call("autoscaling", "CreateAutoScalingGroup", new_group());
    aws
}

fn versions_running(aws: &Moto) -> Value {
    let groups = aws.call("autoscaling", "DescribeAutoScalingGroups", json!({}));
    let instances = groups["AutoScalingGroups"][0]["Instances"].as_array().unwrap();
    instances.iter().map(|instance| instance["LaunchTemplate"]["Version"].clone()).collect()
}

#[test]
fn accounts_share_nothing() {
    let (_busy, fresh) = (with_one_instance(), Moto::start());
    assert_eq!(fresh.call("autoscaling", "DescribeAutoScalingGroups", json!({}))["AutoScalingGroups"], json!([]));
}

#[test]
fn an_instance_keeps_the_version_it_launched_from_and_none_launches_while_suspended() {
    let aws = with_one_instance();
    aws.call("ec2", "CreateLaunchTemplateVersion", version(json!({})));
    aws.call("autoscaling", "SuspendProcesses", group(json!({"ScalingProcesses": ["Launch"]})));
    aws.call("autoscaling", "UpdateAutoScalingGroup", patched(launching("2"), json!({"MinSize": 2})));
    assert_eq!(versions_running(&aws), json!(["1"]));

    aws.call("autoscaling", "ResumeProcesses", group(json!({})));
    assert_eq!(versions_running(&aws), json!(["1", "2"]));
}

#[test]
fn a_lower_max_size_terminates_instances() {
    let aws = with_one_instance();
    aws.call("autoscaling", "UpdateAutoScalingGroup", group(json!({"MinSize": 0, "MaxSize": 0})));
    assert_eq!(versions_running(&aws), json!([]));
}

#[test]
fn a_client_token_makes_one_version() {
    let aws = with_one_instance();
    let create = |data| {
        aws.try_call("ec2", "CreateLaunchTemplateVersion", patched(version(data), json!({"ClientToken": "once"})))
    };
    for _ in 0..2 {
        assert_eq!(create(json!({})).unwrap()["LaunchTemplateVersion"]["VersionNumber"], 2);
    }
    assert_eq!(create(json!({"KeyName": "other"})).unwrap_err().code, "IdempotentParameterMismatch");
}

#[test]
fn what_aws_refuses_is_refused() {
    let aws = with_one_instance();
    let tags = |numbers: std::ops::Range<u32>| {
        let tag = |number| json!({"ResourceId": "nodes", "Key": format!("key-{number}"), "Value": ""});
        json!({"Tags": numbers.map(tag).collect::<Value>()})
    };
    aws.call("autoscaling", "CreateOrUpdateTags", tags(0..25));
    aws.call("autoscaling", "CreateOrUpdateTags", tags(25..50));
    aws.call("ec2", "CreateLaunchTemplateVersion", version(json!({"IamInstanceProfile": {"Name": "absent"}})));
    aws.call("autoscaling", "PutWarmPool", group(json!({})));
    let another = patched(new_group(), json!({"AutoScalingGroupName": "another"}));

    for (operation, params, code) in [
        ("CreateAutoScalingGroup", new_group(), "AlreadyExists"),
        ("CreateAutoScalingGroup", patched(another, tags(0..26)), "ValidationError"),
        ("UpdateAutoScalingGroup", group(json!({"MinSize": 4})), "ValidationError"),
        ("UpdateAutoScalingGroup", launching("2"), "ValidationError"),
        ("SetDesiredCapacity", group(json!({"DesiredCapacity": 4})), "ValidationError"),
        ("CreateOrUpdateTags", tags(0..26), "ValidationError"),
        ("CreateOrUpdateTags", tags(50..51), "LimitExceeded"),
        ("DeleteWarmPool", group(json!({})), "ResourceInUse"),
        ("DeleteAutoScalingGroup", group(json!({})), "ResourceInUse"),
    ] {
        assert_eq!(aws.try_call("autoscaling", operation, params).expect_err(operation).code, code, "{operation}");
    }
    let too_long = version(json!({"UserData": "AAAA".repeat(16384 / 3 + 1)}));
    assert_eq!(
        aws.try_call("ec2", "CreateLaunchTemplateVersion", too_long).unwrap_err().code,
        "InvalidUserData.Malformed"
    );
}
