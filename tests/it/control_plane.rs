//! The stand-in for the kubelets, on which the rollouts' tests rely to notice a lost pod.

use serde_json::{Value, json};

use crate::support::kubernetes::ControlPlane;
use crate::support::moto::{IMAGE, Moto, SUBNETS};

const WORKLOADS: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {nodeSelector: {pool: web}, containers: [{name: main, image: none}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: main, image: none}]}
";

fn add_group(moto: &Moto) {
    let data = json!({ "ImageId": IMAGE, "InstanceType": "m5.large" });
    moto.call("ec2", "CreateLaunchTemplate", json!({ "LaunchTemplateName": "web", "LaunchTemplateData": data }));
    let group = json!({
        "AutoScalingGroupName": "web", "MinSize": 0, "MaxSize": 5, "DesiredCapacity": 2,
        "LaunchTemplate": { "LaunchTemplateName": "web", "Version": "1" }, "VPCZoneIdentifier": SUBNETS[0],
        "Tags": [{ "Key": "k8s.io/cluster-autoscaler/node-template/label/pool", "Value": "web" }],
    });
    moto.call("autoscaling", "CreateAutoScalingGroup", group);
}

/// Terminates a node's instance, which the group replaces.
fn terminate(moto: &Moto, node: &Value) -> String {
    let id = node["spec"]["providerID"].as_str().unwrap().rsplit('/').next().unwrap();
    let params = json!({ "InstanceId": id, "ShouldDecrementDesiredCapacity": false });
    moto.call("autoscaling", "TerminateInstanceInAutoScalingGroup", params);
    id.to_owned()
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn instances_join_and_only_one_that_ends_with_a_workload_counts_as_lost() {
    let plane = ControlPlane::start();
    let moto = Moto::start();
    add_group(&moto);
    moto.report_instances_to(&plane.kubelets(json!({})));
    plane.apply_yaml(WORKLOADS);
    plane.wait_for("/apis/apps/v1/namespaces/default/deployments/web", |it| it["status"]["readyReplicas"] == 1);
    plane.wait_for("/apis/apps/v1/namespaces/default/daemonsets/agent", |it| it["status"]["numberReady"] == 2);
    let host = plane.list("/api/v1/pods?labelSelector=app=web")[0]["spec"]["nodeName"].take();
    let (busy, idle): (Vec<_>, Vec<_>) =
        plane.list("/api/v1/nodes").into_iter().partition(|node| node["metadata"]["name"] == host);

    plane.kubelets(json!({ "never_join": [IMAGE] }));
    terminate(&moto, &idle[0]);
    assert_eq!((plane.lost_undrained().len(), plane.list("/api/v1/nodes").len()), (0, 1));

    plane.kubelets(json!({ "custom_host_names": true, "provider_ids": false }));
    let lost = terminate(&moto, &busy[0]);
    assert_eq!(plane.lost_undrained(), [lost]);
    let nodes = plane.list("/api/v1/nodes");
    let custom = |node: &Value| node["metadata"]["name"].as_str().unwrap().starts_with("host-");
    assert!(nodes.len() == 2 && nodes.iter().all(|node| custom(node) && node["spec"]["providerID"].is_null()));
    plane.wait_for("/api/v1/pods?labelSelector=app=web", |pods| {
        pods["items"][0]["spec"]["nodeName"] != host && pods["items"][0]["status"]["phase"] == "Running"
    });
}
