//! `init`, the adoption plan, renames and `perZone`, as a user sees them.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use crate::permissions::node_groups::add_node_group;
use crate::support::cluster::{Cluster, tag};
use crate::support::configs::{GROUP, file, patched, pool};
use crate::support::moto::{ACCOUNT, CLUSTER, REGION, SUBNETS};
use crate::support::site::IMAGES;
use crate::support::workspace::Running;

#[test]
fn init_fills_in_a_cluster_that_it_finds_and_says_why_it_did_not() {
    let cluster = Cluster::new(&file([]));
    let mut init = cluster.command(&["init", "--force", "--cluster-name", CLUSTER]);
    Running::start(init.env("AWS_REGION", REGION)).finish().exits(0);
    let text = cluster.workspace.read("cluster.yaml");
    let facts = [format!("\naccountId: \"{ACCOUNT}\""), "\nkubernetesVersion: \"1.".to_owned()];
    assert!(facts.iter().map(String::as_str).chain(SUBNETS).all(|it| text.contains(it)), "{text}");
    cluster.assert_no_writes();
    cluster.run(&["plan"]).exits(0).prints(SUBNETS[0]);

    cluster.run(&["init", "--force", "--cluster-name", "other"]).exits(0).says("no such EKS cluster in us-west-2");
    let example = cluster.workspace.read("cluster.yaml");
    cluster.workspace.run(&["init", "--force", "--cluster-name", "other"]).exits(0).says("no credentials");
    assert!(cluster.workspace.read("cluster.yaml") == example && example.contains("Replace these ids"));
    cluster.run(&["init", "-f", "new.yaml", "--cluster-name", CLUSTER, "--profile", "none"]).exits(1).says("profile");
    assert!(!cluster.workspace.folder().join("new.yaml").exists());
}

/// Applies `config` with no more than its printed policy allows.
fn apply_as_printed(cluster: &Cluster, config: &Value) {
    cluster.configure(config);
    cluster.aws.permit("apply", &cluster.run(&["permissions", "apply-policy"]).exits(0).stdout);
    let mut apply = cluster.command(&["apply", "--yes", "--skip-rollout"]);
    Running::start(apply.env("AWS_ACCESS_KEY_ID", "apply")).finish().exits(0);
    assert_eq!(cluster.plan(), [json!(null); 0]);
}

#[test]
fn a_pool_is_renamed_and_another_spread_over_zones_under_the_printed_policy() {
    let cluster = Cluster::applied(&file([pool("web", 1, 2)]));
    let nodes = cluster.instances(GROUP);
    let api = patched(pool("api", 1, 2), json!({"autoScalingGroup": {"name": GROUP}}));
    let db = patched(pool("db", 0, 2), json!({"perZone": true, "autoScalingGroup": {"name": "data"}}));
    apply_as_printed(&cluster, &file([api, db.clone()]));
    assert_eq!((cluster.instances(GROUP), tag(&cluster.group(GROUP), "poolwright/pool")), (nodes, Some("api")));
    let role = format!("arn:aws:iam::{ACCOUNT}:role/prod-us-west-2-web");
    let entry = cluster.aws.call("eks", "DescribeAccessEntry", json!({"clusterName": CLUSTER, "principalArn": role}));
    assert_eq!(entry["accessEntry"]["tags"]["poolwright/pool"], "api");

    assert_eq!(cluster.group("data-us-west-2b")["VPCZoneIdentifier"], SUBNETS[1]);
    cluster.run(&["status", "--pool", "db"]).exits(0).prints("db@us-west-2a").prints("db@us-west-2b");
    cluster.run(&["export", "--pool", "db"]).exits(0).prints("DbUsWest2aGroup").prints("DbUsWest2bGroup");
    cluster.run(&["pin", "--pool", "db"]).exits(0);
    assert!(!cluster.workspace.read("cluster.lock.yaml").contains("db@"));

    let mut release = cluster.command(&["release", "--all", "--yes"]);
    Running::start(release.env("AWS_ACCESS_KEY_ID", "apply")).finish().exits(0);
    assert_eq!(tag(&cluster.group("data-us-west-2b"), "poolwright/pool"), None);

    cluster.configure(&file([patched(db, json!({"adopt": true}))]));
    cluster.run(&["validate"]).exits(1).says("a pool adopts one group");
}

#[test]
fn the_adoption_plan_shows_old_and_new_of_a_template_or_a_configuration_and_no_secret() {
    let script = "#!/bin/bash\nlogin hunter2\n/etc/eks/bootstrap.sh prod --kubelet-extra-args '--node-labels=team=a --max-pods=58'\n";
    let adopted = |name: &str| {
        let own = json!({"adopt": true, "autoScalingGroup": {"name": name}, "nodeLabels": {"team": "b"}});
        patched(pool(name, 0, 2), own)
    };
    let cluster = Cluster::new(&file([adopted("templated"), adopted("configured")]));
    cluster.aws.seed(json!({"images": IMAGES}));
    let data =
        json!({"ImageId": IMAGES[0], "InstanceType": "m5.large", "KernelId": "aki-12345678", "EbsOptimized": true});
    let template = patched(data.clone(), json!({"UserData": BASE64_STANDARD.encode(script)}));
    cluster.aws.call(
        "ec2",
        "CreateLaunchTemplate",
        json!({"LaunchTemplateName": "old", "LaunchTemplateData": template}),
    );
    // boto3 encodes this one itself.
    let configuration = patched(data, json!({"LaunchConfigurationName": "old", "UserData": script}));
    cluster.aws.call("autoscaling", "CreateLaunchConfiguration", configuration);
    let template = json!({"LaunchTemplate": {"LaunchTemplateName": "old", "Version": "$Latest"}});
    let configuration = json!({"LaunchConfigurationName": "old"});
    for (name, launch, source) in [
        ("templated", template, "version 1 of template old"),
        ("configured", configuration, "launch configuration old"),
    ] {
        let group = json!({"MinSize": 0, "MaxSize": 2, "VPCZoneIdentifier": SUBNETS[0]});
        cluster.edit_group(name, "CreateAutoScalingGroup", patched(group, launch));
        let plan = cluster.run(&["plan", "--pool", name]).exits(0).stdout;
        let plan = Vec::from_iter(plan.split_whitespace()).join(" ");
        let settings =
            ["instanceType m5.large → m6i.large", "ebsOptimized true → false", "kernelId aki-12345678 → (none)"];
        let boot = ["nodeLabels: - team=a", "max-pods: 58 → (none)", "preBootstrapCommands: (hidden) → (none)"];
        for line in settings.into_iter().chain(boot).chain([source, "httpTokens (none) → required"]) {
            assert!(plan.contains(line), "{line}: {plan}");
        }
        assert!(!plan.contains("hunter2"), "{plan}");
    }
    cluster.aws.deny("DescribeLaunchConfigurations");
    cluster.run(&["plan"]).exits(0).prints("launch configuration old could not be read");
}

#[test]
fn status_lists_a_group_that_is_replaced_or_has_left_the_file_while_it_has_nodes() {
    let cluster = Cluster::applied(&file([pool("web", 2, 2), pool("batch", 1, 1), pool("idle", 0, 1)]));
    assert_eq!(cluster.run(&["status", "-o", "json"]).exits(0).json().get("leaving"), None);

    let managed = add_node_group(&cluster, "old", 1);
    let heir = |name, old| patched(pool(name, 1, 2), json!({"replaces": old}));
    cluster.configure(&file([heir("api", json!("web")), heir("next", json!({"nodeGroup": "old"}))]));
    let status = cluster.run(&["status", "-o", "json"]).exits(0).json();
    let row = |it: &Value| json!([it["pool"], it["group"], it["nodes"].as_array().unwrap().len()]);
    let leaving = Value::from_iter(status["leaving"].as_array().unwrap().iter().map(row));
    assert_eq!(leaving, json!([["next", managed, 1], ["batch", "prod-batch", 1], ["api", GROUP, 2]]));
    let one = cluster.run(&["status", "--pool", "api"]).exits(0).prints("max 2); to be emptied");
    assert!(!one.stdout.contains("batch"), "{one}");
}
