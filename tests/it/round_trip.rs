//! Groups as other tools make them: imported, applied, and then given another type and Kubernetes version.

mod compare;
mod tools;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use self::compare::Settings;
use self::tools::{Made, NEW_VERSION};
use crate::import::with_role;
use crate::support::configs::{file, patched, pool};
use crate::support::workspace::{Outcome, Workspace};

const NEW_TYPE: &str = "m6i.xlarge";

/// Gives what `import` said, and the settings of the pool's group at the end.
fn round_trip(made: &Made, name: &str) -> (Outcome, Settings) {
    let Made { cluster, cluster_name, group: old, .. } = made;
    let (nodes, original) = (cluster.instances(old), Settings::of(cluster, old));
    let imported =
        cluster.run(&["import", "--cluster-name", cluster_name, "--region", "us-west-2", "-f", "cluster.yaml"]);
    let imported = imported.exits(if made.blanks { 3 } else { 0 });
    cluster.assert_no_writes();
    let mut file: Value = serde_saphyr::from_str(&with_role(&cluster.workspace.read("cluster.yaml"))).unwrap();
    if !file["apiServer"].is_null() {
        let authority = STANDARD.encode("-----BEGIN CERTIFICATE-----");
        file["apiServer"] = json!({"endpoint": "https://api.example.com", "certificateAuthority": authority, "serviceCIDR": "100.64.0.0/13"});
    }
    let pool = &file["worker"]["nodePools"][0];
    assert_eq!(pool["name"], name);
    let adopts = pool["adopt"] == true;
    let group = if adopts { old.clone() } else { format!("{cluster_name}-{name}") };

    let (plan, moved_in) = apply(made, &file, &group);
    assert_eq!(cluster.instances(old), nodes);
    if adopts {
        assert_eq!((&plan["summary"]["nodesReplaced"], cluster.plan()), (&json!(0), vec![]));
        original.assert_changes_are_printed(&moved_in, &plan);
    } else {
        assert_eq!(cluster.instances(&group).len(), nodes.len());
        original.assert_replacement_is_printed(&moved_in, &plan, &imported.stderr);
    }

    let pool = &mut file["worker"]["nodePools"][0];
    match pool.pointer_mut("/autoScalingGroup/mixedInstances/instanceTypes") {
        Some(types) => *types = json!([NEW_TYPE]),
        None => pool["instanceType"] = json!(NEW_TYPE),
    }
    if made.new_image.is_some() {
        pool["kubernetesVersion"] = json!(NEW_VERSION);
        cluster.workspace.write("cluster.yaml", format!("{file:#}"));
        cluster.run(&["pin"]).exits(0);
    }
    let (plan, upgraded) = apply(made, &file, &group);
    moved_in.assert_changes_are_printed(&upgraded, &plan);
    assert!(plan["summary"]["nodesReplaced"].as_u64() >= Some(nodes.len() as u64), "{plan:#}");
    assert_eq!(upgraded.get("InstanceType"), NEW_TYPE);
    assert_eq!(upgraded.get("ImageId"), made.new_image.as_ref().unwrap_or(original.get("ImageId")));
    let boot = String::from_utf8(STANDARD.decode(upgraded.get("UserData").as_str().unwrap()).unwrap()).unwrap();
    for text in made.boots_with {
        assert!(boot.contains(text), "`{text}` is lost from:\n{boot}");
    }
    (imported, upgraded)
}

/// Gives the plan, and the group's settings afterwards.
fn apply(Made { cluster, group: old, .. }: &Made, file: &Value, group: &str) -> (Value, Settings) {
    cluster.workspace.write("cluster.yaml", format!("{file:#}"));
    let plan = cluster.run(&["plan", "-o", "json"]).exits(0).json();
    // Without Kubernetes, a group that is replaced keeps its nodes, and so work is left.
    cluster.apply(&[]).exits(if group == old { 0 } else { 3 });
    (plan, Settings::of(cluster, group))
}

#[test]
fn a_group_of_the_terraform_module() {
    let (_, end) = round_trip(&tools::terraform_module(), "web");
    assert_eq!(end.get("TagSpecifications.network-interface.CostCenter"), "42");
    assert_eq!(end.get("Monitoring.Enabled"), true);
}

#[test]
fn a_group_of_an_early_terraform_module_on_a_launch_configuration() {
    let (_, end) = round_trip(&tools::terraform_launch_configuration(), "batch");
    assert_eq!(end.get("BlockDeviceMappings./dev/xvda.Ebs.VolumeSize"), 100);
    assert_eq!(end.get("InstanceMarketOptions.SpotOptions.MaxPrice"), "0.2");
}

#[test]
fn a_group_of_eksctl() {
    let (_, end) = round_trip(&tools::eksctl(), "gpu-jobs");
    assert_eq!(end.get("Tags.k8s.io/cluster-autoscaler/node-template/taint/dedicated"), "jobs:NoSchedule");
}

#[test]
fn a_managed_node_group_gives_a_pool_that_needs_nothing_of_it() {
    let made = tools::managed_node_group();
    let (imported, end) = round_trip(&made, "web");
    assert!(imported.stderr.contains("aws-node-termination-handler"), "{}", imported.stderr);
    assert_eq!(
        (end.get("IamInstanceProfile"), end.get("CapacityRebalance")),
        (&json!("prod-us-west-2-web"), &Value::Null)
    );
    let call = |service, operation, request| made.cluster.aws.call(service, operation, request).to_string();
    let role = json!({"RoleName": "prod-us-west-2-web"});
    assert!(call("iam", "ListAttachedRolePolicies", role.clone()).contains("policy/assets"));
    let inline = call("iam", "GetRolePolicy", patched(role, json!({"PolicyName": "poolwright"})));
    assert!(inline.contains("assets/*") && inline.contains("aws:SecureTransport"), "{inline}");
    assert!(
        !call("autoscaling", "DescribeLifecycleHooks", json!({"AutoScalingGroupName": "prod-web"})).contains("LC-Hook")
    );
    made.cluster.run(&["plan"]).exits(0).prints("managed node group web-20250301101530123400000007, replaced by");
}

#[test]
fn a_group_of_kops() {
    let (imported, end) = round_trip(&tools::kops(), "nodes-us-west-2a");
    // kops labels a node by this tag of its instance.
    let role = "k8s.io/cluster-autoscaler/node-template/label/node-role.kubernetes.io/node";
    assert_eq!(end.get(&format!("Tags.{role}.PropagateAtLaunch")), true);
    assert!(!imported.stderr.contains("may not set the label"), "{}", imported.stderr);

    let workspace = Workspace::new();
    workspace.write("cluster.yaml", patched(file([pool("web", 1, 1)]), json!({"clusterName": "a.b"})).to_string());
    workspace.run(&["validate"]).exits(1).says("has no dots");
}

#[test]
fn a_group_of_the_template_that_aws_publishes() {
    let (_, end) = round_trip(&tools::aws_template(), "workers");
    assert_eq!(end.get("HealthCheckGracePeriod"), 120);
    assert_eq!(end.get("TerminationPolicies"), &json!(["OldestInstance"]));
}
