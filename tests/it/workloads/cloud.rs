//! The AWS fixture places, returns and removes instances as AWS does. The stories rest on that.

use serde_json::{Value, json};

use crate::support::configs::patched;
use crate::support::moto::{IMAGE, Moto, Refusal, SUBNETS};

/// A group of two, which may grow to three, in the zones a and b.
fn account() -> Moto {
    let aws = Moto::start();
    let data = json!({"ImageId": IMAGE, "InstanceType": "m6i.large"});
    aws.call("ec2", "CreateLaunchTemplate", json!({"LaunchTemplateName": "nodes", "LaunchTemplateData": data}));
    let group = json!({
        "MinSize": 0, "MaxSize": 3, "DesiredCapacity": 2, "VPCZoneIdentifier": SUBNETS[..2].join(","),
        "LaunchTemplate": {"LaunchTemplateName": "nodes", "Version": "1"},
    });
    call(&aws, "CreateAutoScalingGroup", group).unwrap();
    aws
}

fn call(aws: &Moto, operation: &str, params: Value) -> Result<Value, Refusal> {
    aws.try_call("autoscaling", operation, patched(params, json!({"AutoScalingGroupName": "nodes"})))
}

fn group(aws: &Moto) -> Value {
    aws.call("autoscaling", "DescribeAutoScalingGroups", json!({}))["AutoScalingGroups"][0].take()
}

/// One field of each instance, from the oldest.
fn each(aws: &Moto, field: &str) -> Vec<Value> {
    group(aws)["Instances"].as_array().unwrap().iter().map(|it| it[field].clone()).collect()
}

fn enter_standby(aws: &Moto, id: &Value) {
    call(aws, "EnterStandby", json!({"InstanceIds": [id], "ShouldDecrementDesiredCapacity": false})).unwrap();
}

fn terminate(aws: &Moto, id: &Value, decrement: bool) {
    let params = json!({"InstanceId": id, "ShouldDecrementDesiredCapacity": decrement});
    aws.call("autoscaling", "TerminateInstanceInAutoScalingGroup", params);
}

#[test]
fn a_launch_goes_to_the_zone_with_the_fewest_in_service_unless_it_is_placed() {
    let aws = account();
    let ids = each(&aws, "InstanceId");
    enter_standby(&aws, &ids[1]);
    aws.launch_next_in(&["us-west-2b"]);
    enter_standby(&aws, &ids[0]);
    call(&aws, "SetDesiredCapacity", json!({"DesiredCapacity": 3})).unwrap();
    assert_eq!(each(&aws, "AvailabilityZone"), ["a", "b", "b", "b", "a"].map(|zone| format!("us-west-2{zone}")));
}

#[test]
fn leaving_standby_adds_one_to_the_desired_capacity_and_a_decrement_takes_it_off() {
    let aws = account();
    let old = each(&aws, "InstanceId");
    let exit = |id| call(&aws, "ExitStandby", json!({"InstanceIds": [id]}));
    assert!(exit(&old[0]).is_err(), "it is not in Standby");
    old.iter().for_each(|id| enter_standby(&aws, id));
    exit(&old[0]).unwrap();
    assert!(exit(&old[1]).is_err(), "the group is at its maximum");
    let protection = json!({"InstanceIds": [old[0]], "ProtectedFromScaleIn": true});
    assert!(call(&aws, "SetInstanceProtection", protection).is_err(), "it is Pending");
    assert_eq!(each(&aws, "LifecycleState"), ["Pending", "Standby", "InService", "InService"]);
    assert_eq!(group(&aws)["DesiredCapacity"], 3);

    terminate(&aws, &each(&aws, "InstanceId")[3], true);
    assert_eq!(each(&aws, "LifecycleState"), ["InService", "Standby", "InService"]);
    assert_eq!(group(&aws)["DesiredCapacity"], 2);
}

#[test]
fn a_lower_maximum_spares_protected_instances_until_their_protection_is_lifted() {
    let aws = account();
    let ids = each(&aws, "InstanceId");
    let protect =
        |ids, on| call(&aws, "SetInstanceProtection", json!({"InstanceIds": ids, "ProtectedFromScaleIn": on}));
    protect(&ids[..], true).unwrap();
    call(&aws, "UpdateAutoScalingGroup", json!({"MaxSize": 1})).unwrap();
    assert_eq!((&group(&aws)["DesiredCapacity"], &each(&aws, "InstanceId")), (&json!(1), &ids));
    protect(&ids[1..], false).unwrap();
    assert_eq!(each(&aws, "InstanceId"), ids[..1]);
}

#[test]
fn under_a_cap_a_launch_fails_as_an_activity_until_an_instance_ends() {
    let aws = account();
    let old = each(&aws, "InstanceId");
    let last = || call(&aws, "DescribeScalingActivities", json!({})).unwrap()["Activities"][0]["StatusCode"].take();
    aws.cap_instances(2);
    enter_standby(&aws, &old[0]);
    assert_eq!((last(), &each(&aws, "InstanceId")), (json!("Failed"), &old));
    terminate(&aws, &old[0], false);
    assert_eq!(last(), "Successful");
    assert_eq!(each(&aws, "LifecycleState"), ["InService"; 2]);
}
