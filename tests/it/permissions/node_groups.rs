//! Moving off an EKS managed node group, through the binary and under exactly the printed policies.

use serde_json::{Value, json};

use super::{assert_nothing_denied, grant, offline, run_as};
use crate::support::cluster::{APPLY, Cluster};
use crate::support::configs::{file, patched, pool};
use crate::support::kubernetes::ControlPlane;
use crate::support::moto::{ACCOUNT, SUBNETS};
use crate::support::site::Site;

/// Returns the name of its Auto Scaling group.
pub fn add_node_group(cluster: &Cluster, name: &str, size: u32) -> String {
    let request = json!({
        "clusterName": "prod", "nodegroupName": name, "subnets": [SUBNETS[0]],
        "nodeRole": format!("arn:aws:iam::{ACCOUNT}:role/eks-nodes"),
        "scalingConfig": {"minSize": size, "maxSize": 4, "desiredSize": size},
    });
    let made = cluster.aws.call("eks", "CreateNodegroup", request);
    made["nodegroup"]["resources"]["autoScalingGroups"][0]["name"].as_str().unwrap().to_owned()
}

pub fn node_group(cluster: &Cluster, operation: &str) -> Value {
    cluster.aws.call("eks", operation, json!({"clusterName": "prod", "nodegroupName": "web"}))["nodegroup"].take()
}

pub fn replacing(size: u32, replaces: &Value) -> Value {
    file([patched(pool("next", size, 2), json!({"replaces": replaces}))])
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_managed_node_group_is_drained_into_a_pool_and_left_for_eks_to_delete() {
    let config = replacing(2, &json!({"nodeGroup": "web"}));
    let site = Site { cluster: Cluster::new(&config), plane: ControlPlane::start() };
    let Site { cluster, plane } = &site;
    cluster.aws.report_instances_to(&plane.kubelets(json!({})));
    let group = add_node_group(cluster, "web", 2);
    let deploy = |selector: Value| {
        let labels = json!({"app": "web"});
        let pod = json!({"containers": [{"name": "main", "image": "none"}], "nodeSelector": selector});
        plane.apply(json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
            "spec": {
                "replicas": 2, "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        }));
        plane.wait_for("/api/v1/namespaces/default/pods", |pods| {
            let runs = |pod: &Value| pod["spec"]["nodeSelector"] == selector && pod["status"]["phase"] == "Running";
            pods["items"].as_array().is_some_and(|pods| pods.len() == 2 && pods.iter().all(runs))
        });
    };
    let run = |key: &str, arguments: &[&str]| {
        grant(cluster, key);
        run_as(cluster, key, &[arguments, &["--kubeconfig", plane.admin.kubeconfig.to_str().unwrap()]].concat())
    };
    deploy(json!({"eks.amazonaws.com/nodegroup": "web"}));
    run("plan-policy", &["plan"]).exits(0).prints("default/web selects eks.amazonaws.com/nodegroup=web");

    deploy(json!({"kubernetes.io/os": "linux"}));
    site.allow_disruptions(1);
    run("plan-policy", &["rehearse"]).exits(0);
    site.forget_calls();
    run("apply-policy", &["apply", "--yes"]).exits(0).prints("drains and removes 2 nodes");
    site.assert_settled();
    let left = node_group(cluster, "DescribeNodegroup");
    let closed = json!({"minSize": 0, "maxSize": 1, "desiredSize": 0});
    assert_eq!((&left["status"], &left["scalingConfig"]), (&json!("ACTIVE"), &closed));

    cluster.edit_group(&group, "SetDesiredCapacity", json!({"DesiredCapacity": 1}));
    assert_eq!(cluster.instances(&group).len(), 0);
    node_group(cluster, "DeleteNodegroup");
    site.assert_settled();
}

#[test]
fn a_plain_name_closes_that_node_group_and_its_policy_reaches_no_other() {
    for (by_group, degrades) in [(false, false), (true, false), (false, true)] {
        let cluster = Cluster::new(&file([pool("next", 0, 2)]));
        let [group, _] = ["web", "other"].map(|name| add_node_group(&cluster, name, 0));
        if degrades {
            cluster.aws.fault(json!({"kind": "otherwise", "rule": "suspended_launch_degrades_a_node_group"}));
        }
        cluster.configure(&replacing(0, &json!(if by_group { group.as_str() } else { "web" })));
        grant(&cluster, "apply-policy");
        run_as(&cluster, "apply-policy", &APPLY).exits(0);
        assert_nothing_denied(&cluster);
        cluster.assert_converged();
        let left = node_group(&cluster, "DescribeNodegroup");
        let status = if degrades { "DEGRADED" } else { "ACTIVE" };
        assert_eq!((&left["status"], &left["scalingConfig"]["maxSize"]), (&json!(status), &json!(1)));

        cluster.configure(&replacing(0, &json!({"nodeGroup": "other"})));
        run_as(&cluster, "apply-policy", &APPLY).exits(1).says("autoscaling:CreateOrUpdateTags");
    }
}

#[test]
fn a_pool_on_the_node_groups_own_instance_profile_is_warned() {
    let cluster = Cluster::new(&file([pool("next", 0, 2)]));
    let profile = add_node_group(&cluster, "web", 0).replace("eks-web-", "eks-");
    let iam = json!({"instanceProfile": {"arn": super::adopted::profile(&profile)}});
    let next = patched(pool("next", 0, 2), json!({"replaces": {"nodeGroup": "web"}, "iam": iam}));
    cluster.configure(&file([next]));
    let warning = format!("Deleting the node group deletes instance profile {profile}, takes the role out of aws-auth");
    cluster.run(&["plan"]).exits(0).prints(&warning).prints("its access entry");
}

#[test]
fn a_node_group_needs_a_name_that_no_policy_reads_as_a_pattern() {
    offline(&replacing(0, &json!({"nodeGroup": "*"})), &["apply-policy"]).exits(1).says("is not valid for");
}
