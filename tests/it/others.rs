//! What others have added to our roles and groups, or use of ours.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::{BOUNDARY, GROUP, ROLE, SSM_POLICY, TARGET_GROUP, file, full_pool, patched, pool};
use crate::support::moto::{IMAGE, SUBNETS};
use crate::support::state::State;

const ADMIN_POLICY: &str = "arn:aws:iam::aws:policy/AdministratorAccess";
const NAMES: [&str; 6] = ["web", "classic", "their-drain", "AdministratorAccess", "their-admin", "node-boundary"];

fn add_theirs(cluster: &Cluster) {
    cluster.aws.seed(json!({"config": file([full_pool(0)]).to_string()}));
    let hook =
        json!({"LifecycleHookName": "their-drain", "LifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING"});
    cluster.edit_group(GROUP, "AttachLoadBalancerTargetGroups", json!({"TargetGroupARNs": [TARGET_GROUP]}));
    cluster.edit_group(GROUP, "AttachLoadBalancers", json!({"LoadBalancerNames": ["classic"]}));
    cluster.edit_group(GROUP, "PutLifecycleHook", hook);
    let everything =
        json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]});
    for (operation, params) in [
        ("AttachRolePolicy", json!({ "PolicyArn": ADMIN_POLICY })),
        ("PutRolePolicy", json!({"PolicyName": "their-admin", "PolicyDocument": everything.to_string()})),
        ("PutRolePermissionsBoundary", json!({ "PermissionsBoundary": BOUNDARY })),
    ] {
        cluster.aws.call("iam", operation, patched(params, json!({ "RoleName": ROLE })));
    }
}

#[test]
fn what_others_added_is_drift_holds_nothing_up_and_goes_only_with_allow_delete() {
    let cluster = Cluster::applied(&file([pool("web", 0, 2)]));
    let ours = State::of(&cluster.aws);
    add_theirs(&cluster);
    let with_theirs = State::of(&cluster.aws);
    NAMES[1..].iter().fold(cluster.run(&["drift"]).exits(2), |drift, name| drift.prints(name));

    for max in [5, 2] {
        cluster.configure(&file([pool("web", 0, max)]));
        cluster.apply(&[]).exits(0).prints("added by others");
        assert_eq!(cluster.group(GROUP)["MaxSize"], max);
    }
    with_theirs.assert_holds_in(&cluster.aws);

    cluster.configure(&file([patched(pool("web", 0, 2), json!({ "ignore": NAMES }))]));
    cluster.run(&["drift"]).exits(0);
    cluster.apply(&["--allow-delete"]).exits(0);
    with_theirs.assert_holds_in(&cluster.aws);

    cluster.configure(&file([pool("web", 0, 2)]));
    cluster.apply(&["--allow-delete"]).exits(0);
    ours.assert_holds_in(&cluster.aws);
}

#[test]
fn what_the_file_has_declared_is_ours_to_remove_and_theirs_again_once_it_has() {
    let cluster = Cluster::applied(&file([pool("web", 0, 2)]));
    add_theirs(&cluster);
    let declared = json!({
        "targetGroup": {"arns": [TARGET_GROUP]},
        "iam": {"role": {"managedPolicies": [{"arn": ADMIN_POLICY}], "permissionsBoundary": BOUNDARY}},
        "ignore": ["their-*", "classic"],
    });
    cluster.configure(&file([patched(pool("web", 0, 2), declared)]));
    cluster.run(&["drift"]).exits(0);
    cluster.apply(&[]).exits(0);

    cluster.configure(&file([patched(pool("web", 0, 2), json!({"ignore": ["their-*", "classic"]}))]));
    cluster.apply(&[]).exits(0);
    cluster.run(&["drift"]).exits(0);
    assert_eq!(cluster.group(GROUP)["TargetGroupARNs"], json!([]));
    add_theirs(&cluster);
    cluster.apply(&[]).exits(0);
    cluster.run(&["drift"]).exits(2).prints(TARGET_GROUP).prints(ADMIN_POLICY).prints(BOUNDARY);
}

#[test]
fn a_pool_from_before_the_records_still_drops_what_it_was_given() {
    let cluster = Cluster::applied(&file([full_pool(0)]));
    let template = cluster.group(GROUP)["LaunchTemplate"]["LaunchTemplateId"].take();
    let keys = ["sizes", "nodes", "hooks", "target-groups", "load-balancers"]
        .map(|key| json!({"Key": format!("poolwright/{key}")}));
    cluster.aws.call("ec2", "DeleteTags", json!({"Resources": [template], "Tags": keys}));
    cluster.aws.call("iam", "UntagRole", json!({"RoleName": ROLE, "TagKeys": ["poolwright/policies"]}));
    cluster.apply(&[]).exits(0);
    cluster.assert_no_writes();

    let dropped = json!({"targetGroup": null, "iam": {"role": {"managedPolicies": null}}});
    cluster.configure(&file([patched(full_pool(0), dropped)]));
    cluster.apply(&[]).exits(0).prints(SSM_POLICY);
    cluster.assert_converged();
}

#[test]
fn what_something_outside_the_file_uses_is_not_deleted() {
    let group = |template: &str| {
        let launch = json!({"LaunchTemplateName": template, "Version": "1"});
        let group =
            json!({"AutoScalingGroupName": "theirs", "MinSize": 0, "MaxSize": 1, "VPCZoneIdentifier": SUBNETS[0]});
        ("autoscaling", "CreateAutoScalingGroup", patched(group, json!({ "LaunchTemplate": launch })))
    };
    let data = json!({"ImageId": IMAGE, "InstanceType": "m5.large", "IamInstanceProfile": {"Name": ROLE}});
    let template = ("ec2", "CreateLaunchTemplate", json!({"LaunchTemplateName": "theirs", "LaunchTemplateData": data}));
    let instance = ("ec2", "RunInstances", patched(data.clone(), json!({"MinCount": 1, "MaxCount": 1})));
    let profile = ("iam", "CreateInstanceProfile", json!({"InstanceProfileName": "theirs"}));
    let holds = ("iam", "AddRoleToInstanceProfile", json!({"InstanceProfileName": "theirs", "RoleName": ROLE}));
    let uses: [(Vec<(_, _, Value)>, _); 4] = [
        (vec![group(GROUP)], "group theirs"),
        (vec![template, group("theirs")], "group theirs"),
        (vec![instance], "instance i-"),
        (vec![profile, holds], "instance profile theirs"),
    ];
    for (place, (calls, user)) in uses.into_iter().enumerate() {
        let cluster = Cluster::applied(&file([pool("base", 0, 1), pool("web", 0, 1)]));
        calls.into_iter().for_each(|(service, operation, params)| drop(cluster.aws.call(service, operation, params)));
        let policies = || cluster.aws.call("iam", "ListAttachedRolePolicies", json!({ "RoleName": ROLE }));
        let before = policies();
        cluster.configure(&file([pool("base", 0, 1)]));

        cluster.run(&["plan"]).exits(0).prints(user);
        cluster.apply(&["--allow-delete"]).exits(3).says(user);
        let state = State::of(&cluster.aws);
        let has = |name: &str| state.names().iter().any(|it| it.starts_with(name) && it.ends_with("-web"));
        assert_eq!(["group", "template", "role", "profile", "entry"].map(has), [false, place == 0, true, true, true]);
        assert_eq!(policies(), before);
    }
}

#[test]
fn an_autoscaler_role_that_clusters_share_goes_only_with_allow_delete() {
    let addon = |addon| patched(file([pool("web", 0, 1)]), json!({"addons": {"clusterAutoscaler": addon}}));
    let cluster = Cluster::applied(&addon(json!({"enabled": true, "deploy": false, "iam": {"scopeTag": "fleet"}})));
    let has_role = || State::of(&cluster.aws).names().contains(&"role prod-us-west-2-addon@autoscaler");
    cluster.configure(&addon(json!({"enabled": false})));
    cluster.apply(&[]).exits(3).says("other clusters may use this role");
    assert!(has_role());
    cluster.apply(&["--allow-delete"]).exits(0);
    assert!(!has_role());
}

#[test]
fn a_file_that_no_longer_covers_its_pools_names_them() {
    let cluster = Cluster::applied(&file([pool("web", 2, 2)]));
    cluster.workspace.write("before.yaml", cluster.workspace.read("cluster.yaml"));
    cluster.configure(&patched(file([]), json!({"worker": null, "discover": [{"name": "other"}]})));
    cluster.run(&["drift"]).exits(0).prints("prod-web, with 2 nodes, keeps poolwright's tags").prints(ROLE);
    cluster.configure(&patched(file([pool("api", 1, 1)]), json!({"owner": "other"})));
    cluster.run(&["plan", "--against", "before.yaml"]).exits(0).prints("auto scaling group prod-web");
}

#[test]
fn a_running_pool_does_not_fall_to_a_built_in_default() {
    let whole = patched(pool("web", 5, 9), json!({"instanceType": "m5.large"}));
    let cluster = Cluster::applied(&file([whole.clone()]));
    let sized = |sizes| json!({ "autoScalingGroup": sizes });
    for (cut, key) in [
        (json!({"instanceType": null, "autoScalingGroup": null}), "no instanceType"),
        (sized(Value::Null), "no maxSize"),
        (sized(json!({"maxSize": null})), "no maxSize"),
        (sized(json!({"minSize": null})), "no minSize"),
    ] {
        cluster.configure(&file([patched(whole.clone(), cut)]));
        cluster.apply(&["--allow-delete"]).exits(3).says(key);
        cluster.assert_no_writes();
    }
}

#[test]
fn a_role_that_gives_way_to_another_keeps_what_others_added_until_allow_delete() {
    let cluster = Cluster::applied(&file([pool("web", 0, 2)]));
    add_theirs(&cluster);
    cluster.aws.take_calls();
    cluster.configure(&file([patched(pool("web", 0, 2), json!({"iam": {"role": {"name": "next"}}}))]));
    let deletes_role = || cluster.aws.take_writes().iter().any(|write| write.action == "DeleteRole");
    cluster.apply(&[]).exits(0).prints("did not add AdministratorAccess").prints("their-admin");
    assert!(!deletes_role());
    cluster.apply(&["--allow-delete"]).exits(0);
    assert!(deletes_role());
}
