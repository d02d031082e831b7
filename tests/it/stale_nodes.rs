//! Which Node objects `apply` deletes, on a real control plane.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::{file, patched, pool};
use crate::support::kubernetes::ControlPlane;
use crate::support::moto::IMAGE;

fn add_node(plane: &ControlPlane, name: &str, instance: &Value, ready: bool) {
    let provider = format!("aws:///us-west-2a/{}", instance.as_str().unwrap());
    let node =
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"providerID": provider}});
    plane.apply(node);
    let condition = json!({"type": "Ready", "status": if ready { "True" } else { "Unknown" }});
    plane.patch(&format!("/api/v1/nodes/{name}/status"), json!({"status": {"conditions": [condition]}}));
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn only_unready_nodes_of_our_stopped_or_terminated_instances_are_deleted() {
    let plane = ControlPlane::start();
    let warm = |name, state| {
        let warm_pool = json!({"minSize": 2, "maxGroupPreparedCapacity": 2, "poolState": state});
        patched(pool(name, 1, 5), json!({"warmPool": warm_pool}))
    };
    let cold = patched(pool("cold", 1, 2), json!({"autoscaling": {"clusterAutoscaler": {"enabled": true}}}));
    let pools = file([warm("web", "Stopped"), warm("awake", "Running"), cold]);
    let cluster =
        Cluster::applied(&patched(pools, json!({"addons": {"clusterAutoscaler": {"enabled": true, "deploy": false}}})));
    let warm_in = |group| {
        let listed = cluster.aws.call("autoscaling", "DescribeWarmPool", json!({"AutoScalingGroupName": group}));
        [0, 1].map(|index| listed["Instances"][index]["InstanceId"].clone())
    };
    let ended = cluster.instances("prod-cold").remove(0);
    let params = json!({"InstanceId": ended, "ShouldDecrementDesiredCapacity": false});
    cluster.aws.call("autoscaling", "TerminateInstanceInAutoScalingGroup", params);
    let launched = cluster.aws.call("ec2", "RunInstances", json!({"ImageId": IMAGE, "MinCount": 1, "MaxCount": 1}));
    let foreign = &launched["Instances"][0]["InstanceId"];
    cluster.aws.call("ec2", "TerminateInstances", json!({"InstanceIds": [foreign]}));

    add_node(&plane, "gone", &ended, false);
    add_node(&plane, "warm", &warm_in("prod-web")[0], false);
    add_node(&plane, "kept-awake", &warm_in("prod-awake")[0], false);
    add_node(&plane, "kept-foreign", foreign, false);
    add_node(&plane, "kept-in-service", &cluster.instances("prod-web")[0], false);
    add_node(&plane, "kept-ready", &warm_in("prod-web")[1], true);
    add_node(&plane, "kept-unknown", &json!("i-0123456789abcdef0"), false);

    let kubeconfig = ["--kubeconfig", plane.admin.kubeconfig.to_str().unwrap()];
    let run = |arguments: &[&str]| cluster.run(&[arguments, &kubeconfig].concat()).exits(0);
    let planned = || -> Vec<_> { run(&["plan", "-o", "json"]).changes().iter().map(|it| it["name"].clone()).collect() };
    assert_eq!(planned(), ["warm", "gone"]);
    // The plan is made again for them, and keeps what the check of the autoscaler found.
    run(&["plan"]).prints("none with the usual labels runs");
    assert_eq!(cluster.plan(), [] as [Value; 0], "without Kubernetes there is nothing to show");
    run(&["drift"]);

    cluster.run(&["plan", "--save", "blind.json"]).exits(0);
    let saved = [&["apply", "--yes", "--plan", "blind.json"], &kubeconfig[..]].concat();
    cluster.run(&saved).exits(1).says("Node object gone: this change is not in it");
    assert_eq!(planned(), ["warm", "gone"]);

    run(&["apply", "--yes"]).prints("is in the warm pool").prints("is terminated");
    let left: Vec<_> = plane.list("/api/v1/nodes").iter().map(|node| node["metadata"]["name"].clone()).collect();
    assert_eq!(left, ["kept-awake", "kept-foreign", "kept-in-service", "kept-ready", "kept-unknown"]);
    assert_eq!(planned(), [] as [Value; 0]);
}
