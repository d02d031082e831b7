//! An edit by hand to anything that poolwright manages is found, blamed on the edit, and repaired.

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, tag};
use crate::support::configs::{GROUP, ROLE, SSM_POLICY, TARGET_GROUP};
use crate::support::configs::{file, full_pool, mixed_pool, patched, pool};
use crate::support::moto::{IMAGE, SUBNETS};
use crate::support::state::State;

const ROLE_ARN: &str = "arn:aws:iam::123456789012:role/prod-us-west-2-web";
const ADMIN_POLICY: &str = "arn:aws:iam::aws:policy/AdministratorAccess";

/// A service, an operation and its parameters.
type Call = (&'static str, &'static str, Value);

fn role(operation: &'static str, params: Value) -> Call {
    ("iam", operation, patched(params, json!({ "RoleName": ROLE })))
}

fn group(operation: &'static str, params: Value) -> Call {
    ("autoscaling", operation, patched(params, json!({ "AutoScalingGroupName": GROUP })))
}

fn update(params: Value) -> Call {
    group("UpdateAutoScalingGroup", params)
}

fn tags(operation: &'static str, tag: Value) -> Call {
    let tag = patched(tag, json!({"ResourceId": GROUP, "ResourceType": "auto-scaling-group"}));
    ("autoscaling", operation, json!({ "Tags": [tag] }))
}

fn point_at(version: &str) -> Call {
    update(json!({"LaunchTemplate": {"LaunchTemplateName": GROUP, "Version": version}}))
}

fn new_version(data: Value) -> Call {
    let params = json!({"LaunchTemplateName": GROUP, "SourceVersion": "1", "LaunchTemplateData": data});
    ("ec2", "CreateLaunchTemplateVersion", params)
}

fn document(statement: Value) -> String {
    json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}

/// Each edit gets an account of its own, and must show as a change to a resource of this kind.
fn assert_repaired(pool: &Value, kind: &str, edits: impl IntoIterator<Item = Vec<Call>>) {
    for edit in edits {
        println!("{}", json!(edit));
        let cluster = Cluster::applied(&file([pool.clone()]));
        let applied = State::of(&cluster.aws);
        for (service, operation, params) in edit {
            cluster.aws.call(service, operation, params);
        }

        let drift = cluster.run(&["drift", "-o", "json"]).exits(2);
        assert!(drift.changes().iter().any(|change| change["kind"] == kind), "no {kind} from {drift}");
        assert!(drift.changes().iter().all(|change| change["origin"] == "edited"), "{drift}");
        cluster.assert_no_writes();

        cluster.apply(&[]).exits(0);
        applied.assert_holds_in(&cluster.aws);
        cluster.run(&["drift"]).exits(0);
    }
}

fn each(calls: impl IntoIterator<Item = Call>) -> impl Iterator<Item = Vec<Call>> {
    calls.into_iter().map(|call| vec![call])
}

#[test]
fn edits_to_the_role_are_repaired() {
    let trust = document(json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "111122223333"}}));
    let everything = document(json!({"Effect": "Allow", "Action": "*", "Resource": "*"}));
    let edits = [
        role("UpdateAssumeRolePolicy", json!({ "PolicyDocument": trust })),
        role("DeleteRolePermissionsBoundary", json!({})),
        role("PutRolePermissionsBoundary", json!({ "PermissionsBoundary": ADMIN_POLICY })),
        role("DetachRolePolicy", json!({ "PolicyArn": SSM_POLICY })),
        role("PutRolePolicy", json!({"PolicyName": "poolwright", "PolicyDocument": everything})),
        role("DeleteRolePolicy", json!({"PolicyName": "poolwright"})),
    ];
    assert_repaired(&full_pool(1), "role", each(edits));
}

#[test]
fn a_policy_by_our_name_on_a_role_that_has_none_is_removed() {
    let everything = document(json!({"Effect": "Allow", "Action": "*", "Resource": "*"}));
    let edits = [role("PutRolePolicy", json!({"PolicyName": "poolwright", "PolicyDocument": everything}))];
    assert_repaired(&pool("web", 1, 2), "role", each(edits));
}

#[test]
fn edits_to_the_instance_profile_are_repaired() {
    let empty = role("RemoveRoleFromInstanceProfile", json!({ "InstanceProfileName": ROLE }));
    let delete = ("iam", "DeleteInstanceProfile", json!({ "InstanceProfileName": ROLE }));
    assert_repaired(&full_pool(1), "instanceProfile", [vec![empty.clone()], vec![empty, delete]]);
}

#[test]
fn a_deleted_access_entry_is_restored() {
    let delete = ("eks", "DeleteAccessEntry", json!({"clusterName": "prod", "principalArn": ROLE_ARN}));
    assert_repaired(&full_pool(1), "accessEntry", each([delete]));
}

#[test]
fn a_template_version_edited_by_hand_is_taken_out_of_use() {
    let edits = [
        json!({ "ImageId": IMAGE }),
        json!({"InstanceType": "m5.24xlarge"}),
        json!({"UserData": "IyEvYmluL3NoCg=="}),
        json!({"KeyName": "debugging"}),
        json!({"MetadataOptions": {"HttpTokens": "optional"}}),
        json!({"BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 500}}]}),
        json!({"TagSpecifications": [{"ResourceType": "volume", "Tags": [{"Key": "a", "Value": "b"}]}]}),
        // A setting that poolwright has no key for.
        json!({"DisableApiTermination": true}),
    ];
    assert_repaired(&full_pool(1), "autoScalingGroup", edits.map(|data| vec![new_version(data), point_at("2")]));
}

#[test]
fn a_group_pointed_at_an_alias_is_pointed_back_at_a_number() {
    assert_repaired(&full_pool(1), "autoScalingGroup", each([point_at("$Latest"), point_at("$Default")]));
}

#[test]
fn a_deleted_template_or_group_is_made_again() {
    let template = ("ec2", "DeleteLaunchTemplate", json!({ "LaunchTemplateName": GROUP }));
    assert_repaired(&pool("web", 0, 2), "launchTemplate", each([template]));

    let cluster = Cluster::applied(&file([full_pool(1)]));
    let applied = State::of(&cluster.aws);
    cluster.edit_group(GROUP, "DeleteAutoScalingGroup", json!({"ForceDelete": true}));
    cluster.run(&["drift"]).exits(2).prints(GROUP);
    cluster.apply(&[]).exits(0);
    applied.assert_holds_in(&cluster.aws);
}

#[test]
fn a_group_that_still_has_the_id_of_a_template_since_made_again_is_repointed() {
    for pool in [pool("web", 1, 2), mixed_pool()] {
        let cluster = Cluster::applied(&file([pool]));
        cluster.aws.call("ec2", "DeleteLaunchTemplate", json!({ "LaunchTemplateName": GROUP }));
        cluster.aws.deny("UpdateAutoScalingGroup");
        cluster.apply(&[]).exits(1);
        cluster.aws.heal();
        let made = cluster.aws.call("ec2", "DescribeLaunchTemplates", json!({ "LaunchTemplateNames": [GROUP] }));
        let id = made["LaunchTemplates"][0]["LaunchTemplateId"].as_str().unwrap();
        let has_id = || patched(cluster.group(GROUP), json!({"Instances": null})).to_string().contains(id);
        assert!(!has_id());

        cluster.run(&["drift"]).exits(2).prints("launchTemplate");
        cluster.apply(&[]).exits(0);
        assert!(has_id());
        cluster.run(&["drift"]).exits(0);
    }
}

#[test]
fn edits_to_the_groups_settings_are_repaired() {
    let edits = [
        update(json!({"MinSize": 0})),
        update(json!({"MaxSize": 2})),
        update(json!({"MaxSize": 50})),
        update(json!({"VPCZoneIdentifier": SUBNETS[0]})),
        update(json!({"CapacityRebalance": true})),
        update(json!({"MaxInstanceLifetime": 86400})),
    ];
    assert_repaired(&full_pool(1), "autoScalingGroup", each(edits));
}

#[test]
fn edits_to_what_is_attached_to_the_group_are_repaired() {
    let edits = [
        group("SuspendProcesses", json!({"ScalingProcesses": ["Launch"]})),
        group("ResumeProcesses", json!({"ScalingProcesses": ["AZRebalance"]})),
        group("EnableMetricsCollection", json!({"Granularity": "1Minute"})),
        group("DisableMetricsCollection", json!({"Metrics": ["GroupMinSize"]})),
        group("DetachLoadBalancerTargetGroups", json!({"TargetGroupARNs": [TARGET_GROUP]})),
        group("DetachLoadBalancers", json!({"LoadBalancerNames": ["classic"]})),
    ];
    assert_repaired(&full_pool(1), "autoScalingGroup", each(edits));
}

#[test]
fn edits_to_the_mix_of_instances_are_repaired() {
    let mix = |policy: Value| update(json!({ "MixedInstancesPolicy": policy }));
    let edits = [
        mix(json!({"LaunchTemplate": {"Overrides": [{"InstanceType": "m5.large"}, {"InstanceType": "m6i.large"}]}})),
        mix(json!({"InstancesDistribution": {"OnDemandBaseCapacity": 3}})),
        mix(json!({"InstancesDistribution": {"OnDemandPercentageAboveBaseCapacity": 100}})),
        mix(json!({"InstancesDistribution": {"OnDemandAllocationStrategy": "lowest-price"}})),
        mix(json!({"InstancesDistribution": {"SpotAllocationStrategy": "lowest-price", "SpotInstancePools": 4}})),
        mix(json!({"InstancesDistribution": {"SpotMaxPrice": "0.05"}})),
        point_at("1"),
    ];
    assert_repaired(&mixed_pool(), "autoScalingGroup", each(edits));
}

#[test]
fn edits_to_our_tags_are_repaired() {
    let edits = [
        tags("CreateOrUpdateTags", json!({"Key": "CostCenter", "Value": "7", "PropagateAtLaunch": true})),
        tags("CreateOrUpdateTags", json!({"Key": "CostCenter", "Value": "42", "PropagateAtLaunch": false})),
        tags("DeleteTags", json!({"Key": "k8s.io/cluster-autoscaler/enabled"})),
        tags("DeleteTags", json!({"Key": "kubernetes.io/cluster/prod"})),
    ];
    assert_repaired(&full_pool(1), "autoScalingGroup", each(edits));
}

#[test]
fn edits_to_our_hooks_are_repaired() {
    let put = |params| group("PutLifecycleHook", patched(params, json!({"LifecycleHookName": "flush"})));
    let edits = [
        put(json!({"HeartbeatTimeout": 7200})),
        put(json!({"DefaultResult": "CONTINUE"})),
        put(json!({"NotificationMetadata": "by hand"})),
        group("DeleteLifecycleHook", json!({"LifecycleHookName": "flush"})),
    ];
    assert_repaired(&full_pool(1), "autoScalingGroup", each(edits));
}

#[test]
fn edits_to_the_warm_pool_are_repaired() {
    let edits = [
        group("PutWarmPool", json!({"MinSize": 2})),
        group("PutWarmPool", json!({"MaxGroupPreparedCapacity": -1})),
        group("PutWarmPool", json!({"PoolState": "Running"})),
        group("PutWarmPool", json!({"InstanceReusePolicy": {"ReuseOnScaleIn": true}})),
        group("DeleteWarmPool", json!({"ForceDelete": true})),
    ];
    assert_repaired(&full_pool(1), "warmPool", each(edits));
    assert_repaired(&pool("web", 1, 2), "warmPool", each([group("PutWarmPool", json!({}))]));
}

#[test]
fn a_commit_that_was_not_applied_is_told_from_an_edit() {
    let cluster = Cluster::new(&file([pool("web", 0, 5), pool("batch", 0, 5)]));
    cluster.workspace.commit();
    cluster.apply(&[]).exits(0);
    cluster.configure(&file([pool("web", 0, 9), pool("batch", 0, 5)]));
    cluster.workspace.commit();
    cluster.edit_group("prod-batch", "UpdateAutoScalingGroup", json!({"MaxSize": 9}));

    let changes = cluster.run(&["drift", "-o", "json"]).exits(2).changes();
    let origins: Value =
        changes.iter().map(|change| (change["pool"].as_str().unwrap(), change["origin"].clone())).collect();
    assert_eq!(origins, json!({"web": "unapplied", "batch": "edited"}));
}

#[test]
fn desired_capacity_and_the_tags_of_others_are_not_drift() {
    let cluster = Cluster::applied(&file([full_pool(1)]));
    cluster.edit_group(GROUP, "SetDesiredCapacity", json!({"DesiredCapacity": 4}));
    cluster.tag_group(GROUP, "backup", "daily");
    cluster.aws.call("iam", "TagRole", json!({"RoleName": ROLE, "Tags": [{"Key": "audit", "Value": "yes"}]}));
    cluster.run(&["drift"]).exits(0);

    cluster.configure(&file([patched(full_pool(1), json!({"instanceTags": null}))]));
    cluster.apply(&[]).exits(0);
    let group = cluster.group(GROUP);
    assert_eq!([tag(&group, "backup"), tag(&group, "CostCenter")], [Some("daily"), None]);
    assert_eq!(group["DesiredCapacity"], 4);
}

#[test]
fn a_policy_reworded_by_hand_is_not_drift() {
    let cluster = Cluster::applied(&file([patched(pool("web", 0, 1), json!({"iam": full_pool(0)["iam"]}))]));
    let reworded = json!({"Version": "2012-10-17", "Statement": {
        "Condition": {"StringEquals": {"aws:resourceaccount": ["123456789012"]}},
        "Resource": "arn:aws:s3:::assets/a b+c%20/*",
        "Action": "s3:GetObject",
        "Effect": "Allow",
    }});
    let params = json!({"RoleName": ROLE, "PolicyName": "poolwright", "PolicyDocument": format!("{reworded:#}")});
    cluster.aws.call("iam", "PutRolePolicy", params);

    cluster.run(&["drift"]).exits(0);
}

#[test]
fn work_that_a_skipped_rollout_put_off_is_not_blamed_on_an_edit() {
    let with_policy = json!({"iam": {"role": {"managedPolicies": [{"arn": SSM_POLICY}]}}});
    let cluster = Cluster::applied(&file([patched(pool("web", 1, 2), with_policy)]));
    cluster.configure(&file([patched(pool("web", 1, 2), json!({"nodeLabels": {"a": "b"}}))]));
    cluster.apply(&[]).exits(0);

    let left = cluster.run(&["drift", "-o", "json"]).exits(2).changes();
    let left: Value = left.iter().map(|change| json!([change["kind"], change["origin"]])).collect();
    assert_eq!(left, json!([["nodes", "unapplied"], ["role", "unapplied"]]));
}

#[test]
fn a_policy_attached_by_hand_is_drift_while_old_nodes_put_off_its_removal() {
    let cluster = Cluster::applied(&file([pool("web", 1, 2)]));
    cluster.configure(&file([patched(pool("web", 1, 2), json!({"nodeLabels": {"a": "b"}}))]));
    cluster.apply(&[]).exits(0);
    cluster.aws.call("iam", "AttachRolePolicy", json!({"RoleName": ROLE, "PolicyArn": ADMIN_POLICY}));

    cluster.run(&["drift"]).exits(2).prints(ADMIN_POLICY).prints("1 difference edited by hand");
}
