//! Groups made elsewhere, through the binary: discovered, adopted, replaced and released.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, tag};
use crate::support::configs::{GROUP, file, patched, pool};
use crate::support::kubernetes::ControlPlane;
use crate::support::site::{APPLY, HELD, IMAGES, Site, web};

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_pool_is_released_then_discovered_and_rolled_then_replaced_by_a_new_one() {
    let plane = ControlPlane::start();
    let site = Site::start(plane, &file([web(2, 0, json!({}))]), json!({}), 2);
    let old = site.instances();
    // What else the file has come to say is no concern of `release`.
    site.cluster.configure(&file([web(2, 1, json!({}))]));
    site.run(&["release", "--yes"]).exits(1).says("--pool");
    site.run(&["release", "--yes", "--pool", "web"]).exits(0).prints("released");
    site.run(&APPLY).exits(1).says("is not ours");
    assert_eq!(site.instances(), old);

    let found = json!({"match": "asg:tag=kubernetes.io/cluster/prod", "rollout": {"maxSurge": 1, "soak": "0s"}});
    site.cluster.configure(&json!({"clusterName": "prod", "region": "us-west-2", "discover": [found]}));
    site.run(&["drift"]).exits(0).prints("discovered, with 2 nodes and 0 outdated");
    let version =
        json!({"LaunchTemplateName": GROUP, "SourceVersion": "1", "LaunchTemplateData": {"ImageId": IMAGES[1]}});
    site.cluster.aws.call("ec2", "CreateLaunchTemplateVersion", version);
    let latest = json!({"LaunchTemplate": {"LaunchTemplateName": GROUP, "Version": "$Latest"}});
    site.cluster.edit_group(GROUP, "UpdateAutoScalingGroup", latest);
    site.run(&["status"]).exits(0).prints("discovered group prod-web").prints("2 of 2 outdated");
    let drift = site.run(&["drift"]).exits(2).prints("1 difference behind what the group launches");
    assert!(!drift.stdout.contains("in git"), "{drift}");
    site.run(&["rehearse"]).exits(0).prints("never fewer than 2");
    site.forget_calls();
    site.run(&APPLY).exits(0);
    assert!(site.instances().len() == 2 && site.instances().is_disjoint(&old));
    let writes = site.cluster.aws.take_writes();
    assert!(
        writes
            .iter()
            .all(|call| ["EnterStandby", "TerminateInstanceInAutoScalingGroup"].contains(&call.action.as_str()))
    );
    site.assert_settled();

    site.cluster.configure(&file([patched(pool("next", 2, 2), json!({"replaces": GROUP}))]));
    site.run(&APPLY).exits(0).prints("drains and removes 2 nodes");
    assert_eq!((site.instances().len(), &site.cluster.group(GROUP)["MaxSize"]), (0, &json!(0)));
    assert!(!site.cluster.group(GROUP)["Tags"].to_string().contains("poolwright/"));
    site.assert_settled();
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_group_is_restored_when_its_replacement_is_given_up_halfway() {
    let plane = ControlPlane::start();
    let autoscaled = json!({"autoscaling": {"clusterAutoscaler": {"enabled": true}}});
    let old = patched(pool("web", 2, 3), autoscaled);
    let with = |pools: Vec<Value>| patched(file(pools), json!({"addons": {"clusterAutoscaler": {"deploy": false}}}));
    let site = Site::start(plane, &with(vec![old.clone()]), json!({}), 4);
    site.cluster.configure(&with(vec![old, pool("next", 2, 2)]));
    site.run(&APPLY).exits(0);
    site.run(&["release", "--yes", "--pool", "web"]).exits(0);
    site.cluster.edit_group(GROUP, "SuspendProcesses", json!({"ScalingProcesses": ["ScheduledActions"]}));
    let state = || {
        let group = site.cluster.group(GROUP);
        let sorted = |key: &str| BTreeSet::from_iter(group[key].as_array().unwrap().iter().map(Value::to_string));
        (sorted("Tags"), sorted("SuspendedProcesses"), sorted("Instances"), group["MinSize"].clone())
    };
    let (before, given_up) = (state(), file([pool("next", 2, 2)]));
    let replacing = file([patched(pool("next", 2, 2), json!({"replaces": GROUP}))]);
    site.cluster.configure(&given_up);
    site.run(&APPLY).exits(0);
    site.allow_disruptions(0);

    // The record, the discovery tags, the processes, the minimum, and last a drain that the budget holds.
    for write in 1..=5 {
        site.cluster.configure(&replacing);
        if write < 5 {
            let call = ["CreateOrUpdateTags", "DeleteTags", "SuspendProcesses", "UpdateAutoScalingGroup"][write - 1];
            site.cluster.aws.deny(call);
            site.run(&APPLY).exits(1).says(call);
            site.cluster.aws.heal();
        } else {
            site.spawn(&APPLY).until_it_says(HELD).signal("INT").finish().exits(3);
            let marks = site.marks().concat();
            assert!(marks.contains("draining") && !marks.contains("unschedulable"), "{marks}");
        }
        site.cluster.configure(&given_up);
        if write > 1 {
            site.run(&["drift"]).exits(2).prints("no longer replaced, so restored");
            site.cluster.apply(&[]).exits(3);
        }
        site.run(&APPLY).exits(0);
        assert_eq!(state(), before, "stopped at write {write}");
    }
    site.assert_settled();
}

#[test]
fn a_group_on_a_launch_configuration_is_adopted_with_its_nodes_unless_a_stack_owns_it() {
    let adopted = patched(pool("web", 2, 4), json!({"adopt": true, "autoScalingGroup": {"name": "legacy"}}));
    let config = file([adopted]);
    let cluster = Cluster::new(&config);
    cluster.apply(&[]).exits(1).says("no group legacy to adopt");

    let machine = json!({"LaunchConfigurationName": "legacy", "ImageId": IMAGES[0], "InstanceType": "m6i.large"});
    cluster.aws.call("autoscaling", "CreateLaunchConfiguration", machine);
    let group = json!({"LaunchConfigurationName": "legacy", "MinSize": 2, "MaxSize": 4, "VPCZoneIdentifier": config["subnets"][0]["id"]});
    cluster.edit_group("legacy", "CreateAutoScalingGroup", group);
    let nodes = cluster.instances("legacy");

    cluster.tag_group("legacy", "aws:cloudformation:stack-name", "eksctl-prod");
    cluster.apply(&[]).exits(1).says("stack eksctl-prod");
    let stack =
        json!({"ResourceId": "legacy", "ResourceType": "auto-scaling-group", "Key": "aws:cloudformation:stack-name"});
    cluster.aws.call("autoscaling", "DeleteTags", json!({"Tags": [stack]}));

    assert_eq!(cluster.run(&["plan", "-o", "json"]).exits(0).json()["summary"]["nodesReplaced"], 0);
    cluster.apply(&[]).exits(0);
    cluster.assert_converged();
    assert_eq!((cluster.instances("legacy"), tag(&cluster.group("legacy"), "poolwright/pool")), (nodes, Some("web")));
}

#[test]
fn a_file_with_only_discover_deletes_no_pool() {
    let cluster = Cluster::applied(&file([pool("web", 0, 1)]));
    cluster.configure(&json!({"clusterName": "prod", "region": "us-west-2", "discover": [{"match": "asg:tag=none"}]}));
    let plan = cluster.run(&["plan", "--allow-delete", "-o", "json"]).exits(0).prints("finds no group");
    assert_eq!(plan.changes(), [Value::Null; 0]);
}
