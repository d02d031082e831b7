//! `import` of a group that runs one of EKS's images, through the binary: the lock file, and upgrades afterwards.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzEncoder;
use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::{file, pool};
use crate::support::moto::{SECURITY_GROUP, SUBNETS};
use crate::support::state::launch_data;

const IMPORT: [&str; 5] = ["import", "--cluster-name", "prod", "--region", "us-west-2"];
const LOCK: &str = "cluster.lock.yaml";

fn parameter(version: &str) -> String {
    format!("/aws/service/eks/optimized-ami/{version}/amazon-linux-2023/x86_64/standard/recommended/image_id")
}

fn published(cluster: &Cluster, version: &str) -> String {
    let reply = cluster.aws.call("ssm", "GetParameter", json!({"Name": parameter(version)}));
    reply["Parameter"]["Value"].as_str().unwrap().to_owned()
}

/// An account whose group `web` has gzipped user data, and an image that is no longer the newest.
fn account() -> (Cluster, String) {
    let cluster = Cluster::new(&file([pool("web", 0, 1)]));
    let image = published(&cluster, "1.33");
    cluster.aws.call("ssm", "PutParameter", json!({"Name": parameter("1.33"), "Value": "next"}));
    let spec = json!({"cluster": {"name": "prod"}, "kubelet": {"flags": ["--node-labels=team=web"]}});
    let text = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec}).to_string();
    let mut zipped = Vec::new();
    GzEncoder::new(text.as_bytes(), Compression::fast()).read_to_end(&mut zipped).unwrap();
    let profile = cluster.aws.call("iam", "CreateInstanceProfile", json!({"InstanceProfileName": "nodes"}));
    let data = json!({
        "ImageId": image,
        "InstanceType": "m6i.large",
        "IamInstanceProfile": {"Arn": profile["InstanceProfile"]["Arn"]},
        "SecurityGroupIds": [SECURITY_GROUP],
        "BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 50, "VolumeType": "gp3"}}],
        "UserData": STANDARD.encode(zipped),
    });
    cluster.aws.call("ec2", "CreateLaunchTemplate", json!({"LaunchTemplateName": "old", "LaunchTemplateData": data}));
    let group = json!({
        "LaunchTemplate": {"LaunchTemplateName": "old", "Version": "1"},
        "MinSize": 1,
        "MaxSize": 2,
        "VPCZoneIdentifier": SUBNETS[0],
        "Tags": [{"Key": "kubernetes.io/cluster/prod", "Value": "owned", "PropagateAtLaunch": true}],
    });
    cluster.edit_group("web", "CreateAutoScalingGroup", group);
    (cluster, image)
}

#[test]
fn an_imported_pool_keeps_its_image_until_pin_or_the_version_moves_it() {
    let (cluster, image) = account();
    let (workspace, nodes) = (&cluster.workspace, cluster.instances("web"));
    let import = |flags: &[&str]| cluster.run(&[&IMPORT[..], flags].concat());

    import(&[]).exits(0).prints(&format!("amiId: {image}")).prints("family: AL2023").says("`import -f`");
    assert!(!workspace.folder().join(LOCK).exists());

    workspace.write("new.lock.yaml", "mine");
    import(&["-f", "new.yaml"]).exits(1).says("new.lock.yaml already exists");
    assert!(workspace.read("new.lock.yaml") == "mine" && !workspace.folder().join("new.yaml").exists());
    import(&["-f", "cluster.yaml"]).exits(1).says("cluster.yaml already exists");
    assert!(!workspace.folder().join(LOCK).exists());

    workspace.write(LOCK, "mine");
    import(&["-f", "cluster.yaml", "--force"]).exits(0).prints(LOCK);
    assert!(workspace.read(LOCK).contains(&image) && !workspace.read("cluster.yaml").contains("amiId"));
    cluster.apply(&[]).exits(0);
    let launched: Value = launch_data(&cluster.aws, &cluster.group("web"));
    let user_data = String::from_utf8(STANDARD.decode(launched["UserData"].as_str().unwrap()).unwrap()).unwrap();
    assert!(user_data.contains("--node-labels=team=web"), "{user_data}");
    assert_eq!((&launched["ImageId"], cluster.instances("web")), (&json!(image), nodes));

    cluster.run(&["pin"]).exits(0);
    assert!(workspace.read(LOCK).contains(&published(&cluster, "1.33")));
    workspace.write("cluster.yaml", workspace.read("cluster.yaml").replace("\"1.33\"", "\"1.34\""));
    cluster.run(&["plan"]).exits(0).prints(&published(&cluster, "1.34"));
}

#[test]
fn the_image_behind_a_parameter_gives_the_root_disk_and_a_key_pair_that_is_gone_is_a_blank() {
    let (cluster, _) = account();
    cluster.aws.seed(json!({"key_pairs": ["ops"]}));
    let mut data = launch_data(&cluster.aws, &cluster.group("web"));
    data["ImageId"] = json!(format!("resolve:ssm:{}", parameter("1.33")));
    data["KeyName"] = json!("ops");
    data.as_object_mut().unwrap().remove("BlockDeviceMappings");
    cluster.aws.call("ec2", "CreateLaunchTemplate", json!({"LaunchTemplateName": "alias", "LaunchTemplateData": data}));
    let launch = json!({"LaunchTemplate": {"LaunchTemplateName": "alias", "Version": "1"}});
    cluster.edit_group("web", "UpdateAutoScalingGroup", launch);
    cluster.run(&IMPORT).exits(0).prints("size: 20").prints("keyName: ops");

    cluster.aws.call("ec2", "DeleteKeyPair", json!({"KeyName": "ops"}));
    cluster.run(&IMPORT).exits(3).says("EC2 no longer has ops");
}

#[test]
fn an_eksctl_file_with_the_version_of_its_first_day_does_not_take_nodes_back_to_it() {
    let (cluster, _) = account();
    cluster.tag_group("web", "alpha.eksctl.io/cluster-name", "prod");
    cluster.tag_group("web", "alpha.eksctl.io/nodegroup-name", "app");
    let text =
        "kind: ClusterConfig\nmetadata: {name: prod, region: us-west-2, version: '1.31'}\nnodeGroups: [{name: app}]";
    cluster.workspace.write("eksctl.yaml", text);
    cluster.run(&["import", "eksctl.yaml"]).exits(0).prints("kubernetesVersion: \"1.33\"");
}
