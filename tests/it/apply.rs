//! `apply` takes an account to what the file says, and then leaves it alone.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::cluster::{Cluster, count, tag};
use crate::support::configs::{BOUNDARY, GROUP, ROLE, SSM_POLICY, TARGET_GROUP};
use crate::support::configs::{file, full_pool, mixed_pool, patched, pool};
use crate::support::moto::{SECURITY_GROUP, SUBNETS};
use crate::support::state::{State, launch_data};
use crate::support::workspace::Workspace;

const IMAGE_PARAMETER: &str =
    "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id";

#[test]
fn every_example_converges_in_one_apply_and_a_second_writes_nothing() {
    let examples: Vec<_> = glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/*.yaml")).unwrap().collect();
    assert!(!examples.is_empty());
    for example in examples.into_iter().map(Result::unwrap) {
        println!("{}", example.display());
        let cluster = Cluster::from_text(&fs::read_to_string(example).unwrap());
        cluster.workspace.commit();
        cluster.apply(&[]).exits(0);
        assert!(count(&cluster.aws.take_writes(), "CreateAutoScalingGroup") > 0);

        assert_eq!(cluster.plan(), [] as [Value; 0]);
        cluster.run(&["drift"]).exits(0);
        cluster.apply(&[]).exits(0);
        cluster.assert_no_writes();
    }
}

#[test]
fn the_starter_file_is_made_and_checked_offline_and_then_applies() {
    let workspace = Workspace::new();
    workspace.run(&["init"]).exits(0);
    workspace.run(&["validate"]).exits(0);

    let cluster = Cluster::from_text(&workspace.read("cluster.yaml"));
    cluster.apply(&[]).exits(0);
    assert!(count(&cluster.aws.take_writes(), "CreateAutoScalingGroup") > 0);
    cluster.assert_converged();
}

#[test]
fn a_new_pool_gets_the_group_that_the_file_describes() {
    let cluster = Cluster::applied(&file([full_pool(2)]));

    let group = cluster.group(GROUP);
    assert_eq!([&group["MinSize"], &group["MaxSize"], &group["DesiredCapacity"]], [2, 5, 2]);
    assert_eq!(group["VPCZoneIdentifier"], SUBNETS[..2].join(","));
    assert_eq!(group["LaunchTemplate"]["Version"], "1");
    assert_eq!(group["TargetGroupARNs"], json!([TARGET_GROUP]));
    assert_eq!(group["LoadBalancerNames"], json!(["classic"]));
    assert_eq!(group["SuspendedProcesses"][0]["ProcessName"], "AZRebalance");
    assert_eq!(group["WarmPoolConfiguration"]["MaxGroupPreparedCapacity"], 2);
    for (key, value) in [
        ("poolwright/cluster", "prod"),
        ("poolwright/pool", "web"),
        ("poolwright/owner", "default"),
        ("kubernetes.io/cluster/prod", "owned"),
        ("k8s.io/cluster-autoscaler/enabled", "true"),
        ("k8s.io/cluster-autoscaler/prod", "owned"),
        ("k8s.io/cluster-autoscaler/node-template/label/team", "web"),
        ("k8s.io/cluster-autoscaler/node-template/label/empty", ""),
        ("k8s.io/cluster-autoscaler/node-template/taint/dedicated", "web:NoSchedule"),
        ("CostCenter", "42"),
    ] {
        assert_eq!(tag(&group, key), Some(value), "{key}");
    }
}

#[test]
fn a_new_pool_launches_the_published_image_with_the_clusters_facts() {
    let cluster = Cluster::applied(&file([full_pool(1)]));

    let data = launch_data(&cluster.aws, &cluster.group(GROUP));
    let published = cluster.aws.call("ssm", "GetParameter", json!({ "Name": IMAGE_PARAMETER }));
    assert_eq!(data["ImageId"], published["Parameter"]["Value"]);
    assert_eq!(data["SecurityGroupIds"], json!([SECURITY_GROUP]));
    assert_eq!(data["MetadataOptions"]["HttpTokens"], "required");
    let disk = &data["BlockDeviceMappings"][0]["Ebs"];
    assert_eq!(json!([disk["VolumeSize"], disk["VolumeType"], disk["Encrypted"]]), json!([80, "gp3", true]));
    let user_data = String::from_utf8(BASE64_STANDARD.decode(data["UserData"].as_str().unwrap()).unwrap()).unwrap();
    for part in ["NodeConfig", "https://127.0.0.1:1", "10.100.0.0/16", "team=web", "dedicated=web:NoSchedule"] {
        assert!(user_data.contains(part), "no {part} in {user_data}");
    }
}

#[test]
fn a_new_pool_gets_an_identity_that_can_join_the_cluster() {
    let Cluster { aws, .. } = Cluster::applied(&file([full_pool(1)]));

    let role = &aws.call("iam", "GetRole", json!({ "RoleName": ROLE }))["Role"];
    assert_eq!(role["PermissionsBoundary"]["PermissionsBoundaryArn"], BOUNDARY);
    assert!(role["AssumeRolePolicyDocument"].to_string().contains("ec2.amazonaws.com"));
    let attached = aws.call("iam", "ListAttachedRolePolicies", json!({ "RoleName": ROLE })).to_string();
    assert!(attached.contains(SSM_POLICY) && attached.contains("AmazonEKSWorkerNodePolicy"), "{attached}");
    let inline = aws.call("iam", "GetRolePolicy", json!({"RoleName": ROLE, "PolicyName": "poolwright"})).to_string();
    assert!(inline.contains("assets/a b+c%20/*") && inline.contains("aws:ResourceAccount"), "{inline}");
    let profile = &aws.call("iam", "GetInstanceProfile", json!({ "InstanceProfileName": ROLE }))["InstanceProfile"];
    assert_eq!(profile["Roles"][0]["Arn"], role["Arn"]);
    assert_eq!([tag(role, "poolwright/pool"), tag(profile, "poolwright/pool")], [Some("web"); 2]);
    let entry = aws.call("eks", "DescribeAccessEntry", json!({"clusterName": "prod", "principalArn": role["Arn"]}));
    assert_eq!(entry["accessEntry"]["type"], "EC2_LINUX");
}

#[test]
fn a_changed_file_leaves_the_account_as_a_first_apply_would() {
    let cluster = Cluster::applied(&file([pool("web", 0, 1)]));
    let opted_out = patched(full_pool(0), json!({"autoscaling": null, "warmPool": null, "instanceTags": null}));
    for next in [opted_out, mixed_pool(), pool("web", 0, 9), full_pool(0), pool("web", 0, 1)] {
        println!("{next}");
        let config = file([next]);
        cluster.configure(&config);
        cluster.apply(&[]).exits(0);
        cluster.assert_converged();
        State::of(&Cluster::applied(&config).aws).assert_holds_in(&cluster.aws);
    }
}

#[test]
fn desired_capacity_is_never_sent() {
    let cluster = Cluster::applied(&file([pool("web", 1, 5)]));
    cluster.edit_group(GROUP, "SetDesiredCapacity", json!({"DesiredCapacity": 4}));
    let running = cluster.instances(GROUP);

    for next in [pool("web", 2, 9), pool("web", 0, 4), patched(pool("web", 0, 4), json!({"instanceType": "m5.large"}))]
    {
        cluster.configure(&file([next]));
        cluster.apply(&[]).exits(0);
        let writes = cluster.aws.take_writes();
        assert!(count(&writes, "UpdateAutoScalingGroup") > 0);
        assert!(writes.iter().all(|write| write.params.get("DesiredCapacity").is_none()), "{writes:#?}");
        assert_eq!(cluster.instances(GROUP), running);
    }
    assert_eq!(cluster.group(GROUP)["LaunchTemplate"]["Version"], "2");
}

#[test]
fn a_newly_published_image_changes_nothing() {
    let cluster = Cluster::applied(&file([pool("web", 1, 2)]));
    cluster.aws.call("ssm", "PutParameter", json!({"Name": IMAGE_PARAMETER, "Value": "next"}));

    assert_eq!(cluster.plan(), [] as [Value; 0]);
    cluster.apply(&[]).exits(0);
    cluster.assert_no_writes();
}

#[test]
fn a_new_commit_alone_is_recorded_once_and_is_no_change() {
    let cluster = Cluster::new(&file([pool("web", 1, 2)]));
    cluster.workspace.commit();
    cluster.apply(&[]).exits(0);
    cluster.aws.take_calls();

    cluster.workspace.write("README.md", "Our pools");
    cluster.workspace.commit();
    cluster.run(&["plan", "--exit-code"]).exits(0);
    cluster.apply(&[]).exits(0);
    let writes = cluster.aws.take_writes();
    assert_eq!(Vec::from_iter(writes.iter().map(|it| &it.params["Tags"][0]["Key"])), ["poolwright/commit"]);
    cluster.apply(&[]).exits(0);
    cluster.assert_no_writes();
}

#[test]
fn more_tags_than_one_call_takes_are_added_and_removed() {
    let tags: Value = (0..35).map(|number| (format!("tag-{number}"), json!("x"))).collect();
    let plain = file([pool("web", 0, 1)]);
    let cluster = Cluster::applied(&plain);
    let untagged = State::of(&cluster.aws);

    cluster.configure(&file([patched(pool("web", 0, 1), json!({ "instanceTags": tags }))]));
    cluster.apply(&[]).exits(0);
    cluster.assert_converged();
    assert_eq!(tag(&cluster.group(GROUP), "tag-34"), Some("x"));

    cluster.configure(&plain);
    cluster.apply(&[]).exits(0);
    untagged.assert_holds_in(&cluster.aws);
}

#[test]
fn a_subnet_can_come_from_an_export_on_a_later_page() {
    let cluster = Cluster::new(&file([pool("web", 0, 1)]));
    let mut exports: Value = (0..150).map(|number| (format!("a-{number}"), json!("other"))).collect();
    exports["network-C"] = SUBNETS[2].into();
    cluster.aws.seed(json!({ "exports": exports }));
    let subnets = json!({"subnets": [{"name": "c", "idFromStackOutput": "network-C"}]});
    cluster.workspace.write("cluster.yaml", patched(file([pool("web", 0, 1)]), subnets).to_string());

    cluster.apply(&[]).exits(0);
    assert_eq!(cluster.group(GROUP)["VPCZoneIdentifier"], SUBNETS[2]);
}

#[test]
fn with_its_own_api_server_and_profile_a_file_touches_neither_eks_nor_iam() {
    let profile = "arn:aws:iam::123456789012:instance-profile/nodes";
    let own = json!({"securityGroupIds": ["sg-0abc"], "iam": {"instanceProfile": {"arn": profile}}});
    let server = json!({"kubernetesVersion": "1.34", "apiServer": {
        "endpoint": "https://127.0.0.1:1", "certificateAuthority": "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCg==", "serviceCIDR": "10.96.0.0/12",
    }});
    let cluster = Cluster::new(&patched(file([patched(pool("web", 1, 1), own)]), server));

    cluster.apply(&[]).exits(0);
    cluster.assert_converged();
    let calls = cluster.aws.take_calls();
    assert!(!calls.iter().any(|call| call.service == "eks" || (call.service == "iam" && call.write)), "{calls:#?}");
}
