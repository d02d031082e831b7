//! `pin`, the lock file, and images that move without it.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::{GROUP, file, patched, pool};
use crate::support::kubernetes::ControlPlane;
use crate::support::site::Site;
use crate::support::state::launch_data;

const LOCK: &str = "cluster.lock.yaml";
const PARAMETER: &str = "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id";

/// AWS publishes the next AL2023 image, whose id this is.
pub fn release(cluster: &Cluster) -> Value {
    cluster.aws.call("ssm", "PutParameter", json!({"Name": PARAMETER, "Value": "next", "Overwrite": true}));
    let id = cluster.aws.call("ssm", "GetParameter", json!({"Name": PARAMETER}))["Parameter"]["Value"].take();
    cluster.aws.take_calls();
    id
}

fn launched_image(cluster: &Cluster) -> Value {
    launch_data(&cluster.aws, &cluster.group(GROUP))["ImageId"].take()
}

#[test]
fn an_upgrade_is_a_change_to_the_lock_file_alone() {
    let cluster = Cluster::applied(&file([pool("web", 2, 4)]));
    let old = launched_image(&cluster);
    cluster.run(&["pin", "--check"]).exits(2).prints("new entry");
    assert!(!cluster.workspace.folder().join(LOCK).exists());
    cluster.run(&["pin"]).exits(0).prints("was written");
    let (base, first) = (cluster.workspace.commit().to_string(), cluster.workspace.read(LOCK));
    cluster.run(&["pin", "--check"]).exits(0);

    let new = release(&cluster);
    cluster.run(&["plan", "--exit-code"]).exits(0).prints("a newer image is published");
    let found = cluster.run(&["pin", "--check", "-o", "json"]).exits(2).json();
    assert_eq!((&found["pools"][0]["after"]["id"], cluster.workspace.read(LOCK)), (&new, first));
    cluster.run(&["pin", "-o", "markdown"]).exits(0).prints("| web | newer image |");
    cluster.assert_no_writes();

    let offline = cluster.workspace.run(&["plan", "--base", &base, "-o", "json"]).exits(0).json();
    for plan in [offline, cluster.run(&["plan", "-o", "json"]).exits(0).json()] {
        let moved = &plan["imageMoves"][0];
        assert_eq!([&moved["before"]["id"], &moved["after"]["id"]], [&old, &new]);
        assert!(moved["before"]["name"].is_string() && moved["replacesNodes"] == true, "{moved}");
        assert_eq!((&plan["summary"]["nodesReplaced"], &plan["commit"]["uncommitted"]), (&json!(2), &json!(true)));
    }
    cluster.apply(&[]).exits(0);
    assert_eq!(launched_image(&cluster), new);
}

#[test]
fn each_config_has_its_own_lock_and_a_broken_one_stops_every_command() {
    let cluster = Cluster::new(&file([pool("web", 1, 1)]));
    cluster.workspace.write("old.yaml", cluster.workspace.read("cluster.yaml"));
    cluster.run(&["pin", "-f", "old.yaml"]).exits(0).prints("old.lock.yaml");
    release(&cluster);
    cluster.run(&["pin", "--pool", "wbe"]).exits(1).says("no pool named wbe");
    cluster.run(&["pin"]).exits(0);
    cluster.workspace.run(&["plan", "--against", "old.yaml"]).exits(0).prints("the lock file names it");

    let broken = cluster.workspace.read(LOCK).replace("id: \"ami-", "id: \"");
    cluster.workspace.write(LOCK, &broken);
    for command in [&["validate"][..], &["pin"], &["apply", "--yes", "--skip-rollout"]] {
        cluster.run(command).exits(1).says("cluster.lock.yaml:11");
    }
    assert_eq!(cluster.workspace.read(LOCK), broken);
    cluster.assert_no_writes();
}

#[test]
fn a_locked_image_that_the_control_plane_has_left_behind_is_refused() {
    let web = patched(pool("web", 0, 1), json!({"image": {"family": "Bottlerocket"}}));
    let cluster = Cluster::new(&file([patched(web.clone(), json!({"kubernetesVersion": "1.30"}))]));
    cluster.run(&["pin"]).exits(0);
    // As `pin` would have written it while the control plane was at 1.30.
    let lock = std::fs::read_to_string(cluster.workspace.folder().join("cluster.lock.yaml")).unwrap();
    cluster.workspace.write("cluster.lock.yaml", lock.replace("      kubernetesVersion: \"1.30\"\n", ""));
    cluster.configure(&file([web]));
    cluster.run(&["plan"]).exits(1).says("1.30 cannot join a control plane of 1.34");
    cluster.run(&["pin"]).exits(0);
    cluster.run(&["plan"]).exits(0);
}

#[test]
fn a_group_pointed_back_by_hand_does_not_take_its_nodes_back_to_the_old_image() {
    let cluster = Cluster::applied(&file([pool("web", 0, 2)]));
    let new = release(&cluster);
    cluster.run(&["pin"]).exits(0);
    cluster.apply(&[]).exits(0);
    cluster.edit_group(GROUP, "SetDesiredCapacity", json!({"DesiredCapacity": 1}));
    std::fs::remove_file(cluster.workspace.folder().join(LOCK)).unwrap();
    assert_eq!(cluster.plan(), [Value::Null; 0]);

    let first = json!({"LaunchTemplate": {"LaunchTemplateName": GROUP, "Version": "1"}});
    cluster.edit_group(GROUP, "UpdateAutoScalingGroup", first);
    assert_ne!(launched_image(&cluster), new);
    let drift = cluster.run(&["drift", "-o", "json"]).exits(2).json();
    assert_eq!((&drift["summary"]["nodesReplaced"], &drift["changes"][0]["origin"]), (&json!(0), &json!("edited")));
    cluster.apply(&[]).exits(0);
    assert_eq!((launched_image(&cluster), cluster.plan()), (new, vec![]));
}

#[test]
fn a_kept_image_that_the_control_plane_has_left_behind_gets_a_warning() {
    let cluster = Cluster::new(&file([patched(pool("web", 0, 1), json!({"image": {"family": "Bottlerocket"}}))]));
    let upgrade = |version: &str| cluster.aws.seed(json!({"kubernetes_version": version}));
    upgrade("1.30");
    cluster.apply(&[]).exits(0);
    upgrade("1.33");
    cluster.run(&["plan"]).exits(0).prints("is kept");
    upgrade("1.34");
    cluster.run(&["plan"]).exits(0).prints("1.30 cannot join a control plane of 1.34").prints("poolwright pin");
    cluster.run(&["pin"]).exits(0);
    assert!(!cluster.run(&["plan"]).exits(0).to_string().contains("cannot join"));
}

#[test]
fn at_launch_leaves_the_look_up_to_ec2() {
    let web = |min| file([patched(pool("web", min, 4), json!({"image": {"update": "AtLaunch"}}))]);
    let cluster = Cluster::applied(&web(1));
    assert_eq!(launched_image(&cluster), format!("resolve:ssm:{PARAMETER}"));
    let new = release(&cluster);
    cluster.configure(&web(2));
    cluster.apply(&[]).exits(0);

    assert_eq!(cluster.plan(), [Value::Null; 0]);
    let status = cluster.run(&["status", "-o", "json"]).exits(0).json();
    let nodes = status["pools"][0]["nodes"].as_array().unwrap();
    assert_eq!((nodes.len(), nodes.iter().filter(|node| node["image"] == new).count()), (2, 1));
    assert!(nodes.iter().all(|node| node["standing"] == "current"));
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn follow_nodes_reads_the_versions_that_a_real_cluster_reports() {
    let plane = ControlPlane::start();
    let image = json!({"image": {"family": "Bottlerocket", "update": "FollowNodes"}, "warmPool": {"minSize": 1}});
    let config = file([patched(pool("web", 2, 3), image)]);
    let site = Site::start(plane, &config, json!({}), 1);
    let (instances, old) = (site.instances(), launched_image(&site.cluster));
    let node = site.plane.list("/api/v1/nodes").remove(0)["metadata"]["name"].take();
    let system = "Bottlerocket OS 1.51.0 (aws-k8s-1.34)";
    let path = format!("/api/v1/nodes/{}/status", node.as_str().unwrap());
    site.plane.patch(&path, json!({"status": {"nodeInfo": {"osImage": system}}}));

    site.cluster.run(&["plan", "--exit-code"]).exits(0).prints("keep the image last applied");
    site.run(&["status"]).exits(0).prints(&format!("{}  {system}", old.as_str().unwrap()));
    site.run(&["apply", "--yes"]).exits(0).prints("1.51.0 runs on 1 of 2 nodes; no running node is replaced");
    assert_ne!(launched_image(&site.cluster), old);
    assert_eq!(site.instances(), instances);
    site.assert_settled();
    site.cluster.run(&["drift"]).exits(0);
}

#[test]
fn a_parameter_of_your_own_is_pinned_and_a_version_that_misses_it_is_said() {
    let own = |version: &str| {
        let keys = json!({"image": {"ssmParameter": "/images/node"}, "kubernetesVersion": version});
        file([patched(pool("web", 1, 2), keys)])
    };
    let cluster = Cluster::new(&own("1.33"));
    cluster.run(&["plan"]).exits(1).says("the SSM parameter /images/node does not exist");
    let image = crate::support::moto::IMAGE;
    cluster.aws.call("ssm", "PutParameter", json!({"Name": "/images/node", "Value": image, "Type": "String"}));
    cluster.run(&["pin"]).exits(0);
    assert!(cluster.workspace.read(LOCK).contains("ssmParameter: \"/images/node\""));
    cluster.apply(&[]).exits(0);
    assert_eq!(launched_image(&cluster), image);
    cluster.run(&["permissions", "plan-policy"]).exits(0).prints(":parameter/images/node\"");

    let base = cluster.workspace.commit().to_string();
    cluster.configure(&own("1.34"));
    cluster.run(&["pin"]).exits(0);
    cluster.workspace.run(&["plan", "--base", &base, "-o", "markdown"]).exits(0).prints("upgrades no node");
    cluster.run(&["plan"]).exits(0).prints("upgrades no node");
    cluster.apply(&[]).exits(0);
    assert!(!cluster.run(&["plan", "--exit-code"]).exits(0).stdout.contains("upgrades no node"));
}
