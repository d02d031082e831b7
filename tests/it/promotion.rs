//! `pin --from` and `--soaked`, between two regions of one account.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::images::release;
use crate::support::cluster::{Cluster, tag};
use crate::support::configs::{GROUP, file, patched, pool};
use crate::support::moto::{ACCOUNT, IMAGE, Moto};
use crate::support::workspace::{Outcome, Running};

const FAR: &str = "far.yaml";
const FAR_LOCK: &str = "far.lock.yaml";
const LOCK: &str = "cluster.lock.yaml";
const RECORD: &str = "poolwright/image";
const FROM_FAR: [&str; 3] = ["pin", "--from", FAR];
const TO_FAR: [&str; 7] = ["pin", "-f", FAR, "--from", "cluster.yaml", "--soaked", "24h"];

/// Writes the file of the cluster `far`, which is in another region.
fn far(cluster: &Cluster, pools: impl IntoIterator<Item = Value>, patch: Value) {
    let text = patched(patched(file(pools), json!({"clusterName": "far", "region": "eu-west-1"})), patch).to_string();
    cluster.aws.seed(json!({"config": text}));
    cluster.workspace.write(FAR, text);
}

fn with(name: &str, patch: Value) -> Value {
    patched(pool(name, 0, 1), patch)
}

/// `cluster.yaml` has the pools `ours`, and the cluster `far` has pinned the pools `theirs`.
fn pair(ours: &[Value], theirs: &[Value]) -> Cluster {
    let cluster = Cluster::new(&file(ours.to_vec()));
    far(&cluster, theirs.to_vec(), json!({}));
    cluster.run(&["pin", "-f", FAR]).exits(0);
    cluster
}

fn promote(cluster: &Cluster, flags: &[&str]) -> Outcome {
    cluster.run(&[&FROM_FAR, flags].concat())
}

fn names(outcome: &Outcome) -> Vec<String> {
    outcome.json()["pools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["after"]["name"].as_str().unwrap().to_owned())
        .collect()
}

pub fn record(aws: &Moto, template: &str) -> Option<String> {
    let found = aws.call("ec2", "DescribeLaunchTemplates", json!({"LaunchTemplateNames": [template]}));
    tag(&found["LaunchTemplates"][0], RECORD).map(str::to_owned)
}

/// Makes the record that a run has written on `template` older.
#[track_caller]
pub fn age_record(aws: &Moto, template: &str, hours: i64) {
    let written = record(aws, template).expect("a record");
    let (image, since) = written.split_once('=').unwrap();
    let value = format!("{image}={}", since.parse::<Timestamp>().unwrap() - SignedDuration::from_hours(hours));
    let found = aws.call("ec2", "DescribeLaunchTemplates", json!({"LaunchTemplateNames": [template]}));
    let id = &found["LaunchTemplates"][0]["LaunchTemplateId"];
    aws.call("ec2", "CreateTags", json!({"Resources": [id], "Tags": [{"Key": RECORD, "Value": value}]}));
}

#[test]
fn every_family_and_build_gets_the_other_clusters_release_and_not_the_newest() {
    let shared = [
        with("a-al2", json!({"image": {"family": "AL2"}, "kubernetesVersion": "1.32"})),
        with("b-rocket", json!({"image": {"family": "Bottlerocket"}})),
        with("c-windows", json!({"image": {"family": "Windows2022"}, "rootVolume": {"size": 50}})),
    ];
    let ours = [with("d-renamed", json!({})), with("e-arm", json!({"instanceType": "m7g.large"}))];
    let cluster = pair(&[&shared[..], &ours].concat(), &[&shared[..], &[with("web", json!({}))]].concat());
    cluster.run(&["pin", "--check"]).exits(2);
    for path in [
        "eks/optimized-ami/1.32/amazon-linux-2/recommended",
        "bottlerocket/aws-k8s-1.34/x86_64/latest",
        "ami-windows-latest/Windows_Server-2022-English-Core-EKS_Optimized-1.34",
        "eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended",
        "eks/optimized-ami/1.34/amazon-linux-2023/arm64/standard/recommended",
    ] {
        let name = format!("/aws/service/{path}/image_id");
        cluster.aws.call("ssm", "PutParameter", json!({"Name": name, "Value": "next", "Overwrite": true}));
    }
    let newest = names(&cluster.run(&["pin", "--check", "-o", "json"]).exits(2));

    let promoted = promote(&cluster, &["-o", "json"]).exits(0).says("takes it as arm64 standard");
    let expected = [
        "amazon-eks-node-1.32-v20251101",
        "bottlerocket-aws-k8s-1.34-x86_64-v1.50.0-0123abcd",
        "Windows_Server-2022-English-Core-EKS_Optimized-1.34-2025.11.01",
        "amazon-eks-node-al2023-x86_64-standard-1.34-v20251101",
        "amazon-eks-node-al2023-arm64-standard-1.34-v20251101",
    ];
    assert_eq!(names(&promoted), expected);
    assert!(newest.iter().zip(expected).all(|(newest, promoted)| newest != promoted), "{newest:?}");
    assert_eq!(promoted.json()["pools"][3]["from"], json!({"cluster": "far", "pools": ["web"]}));
    promote(&cluster, &["--check"]).exits(0);
    assert!(!cluster.run(&["plan"]).exits(0).to_string().contains("does not describe"));
    cluster.assert_no_writes();
}

#[test]
fn a_pool_with_no_clear_counterpart_gets_nothing() {
    let old = with("old", json!({"image": {"version": "v20250101"}}));
    let cluster = pair(&[with("web", json!({}))], &[with("web", json!({})), old.clone()]);
    let follows = |name: &str| json!({"promotion": {"from": FAR, "pools": {"api": name}}});
    for (ours, top, words) in [
        (with("web", json!({"kubernetesVersion": "1.33"})), json!({}), "has Kubernetes 1.34, not 1.33"),
        (with("web", json!({"image": {"family": "Bottlerocket"}})), json!({}), "has AL2023, not Bottlerocket"),
        (with("web", json!({"image": {"ssmParameter": "/ours"}})), json!({}), "has no image.ssmParameter"),
        (with("web", json!({"image": {"version": "v20250202"}})), json!({}), "but cluster far has v20251101"),
        (with("api", json!({})), json!({}), "web has v20251101, old has v20250101"),
        (with("api", json!({})), follows("wbe"), "has no pool wbe"),
        (with("web", json!({})), follows("web"), "the file has no pool api"),
        (with("api", json!({"image": {"update": "AtLaunch"}})), follows("web"), "were not promoted"),
    ] {
        cluster.configure(&patched(file([ours]), top));
        promote(&cluster, &[]).exits(1).says(words);
        assert!(!cluster.workspace.folder().join(LOCK).exists());
    }
    let mut both =
        patched(file([with("api", json!({})), with("gpu", json!({"kubernetesVersion": "1.33"}))]), follows("old"));
    both["promotion"]["except"] = json!(["gpu"]);
    cluster.configure(&both);
    cluster.run(&["pin"]).exits(0).prints("1.34-v20250101").prints("1.33-v20251101");

    cluster.configure(&file([with("web", json!({"amiId": IMAGE}))]));
    promote(&cluster, &[]).exits(0).says("none is promoted from far");

    cluster.configure(&file([with("web", json!({}))]));
    let lock = cluster.workspace.read(FAR_LOCK);
    cluster.workspace.write(FAR_LOCK, lock.replace("v20251101", "v1"));
    promote(&cluster, &[]).exits(1).says("is not in us-west-2");
    cluster.workspace.write(FAR_LOCK, lock.replace("\"web\"", "\"gone\""));
    promote(&cluster, &[]).exits(1).says("has no entry for pool web");
    cluster.workspace.write(FAR_LOCK, lock);
    far(&cluster, [with("web", json!({"instanceType": "m7g.large"})), old], json!({}));
    promote(&cluster, &[]).exits(1).says("in the lock file of cluster far is stale");
    std::fs::remove_file(cluster.workspace.folder().join(FAR_LOCK)).unwrap();
    promote(&cluster, &[]).exits(1).says("far.lock.yaml is missing");
    cluster.run(&["pin", "--from", "./cluster.yaml"]).exits(1).says("from itself");
    cluster.run(&["pin", "--soaked", "1h"]).exits(1).says("add --from");
}

#[test]
fn an_own_image_is_found_by_its_name_among_its_owners() {
    let pools = [with("web", json!({"image": {"ssmParameter": "/images/node"}}))];
    let cluster = Cluster::new(&file(pools.clone()));
    far(&cluster, pools, json!({}));
    let settings = json!({
        "region": "eu-west-1", "family": "AL2023", "arch": "x86_64", "variant": "standard", "ssmParameter": "/images/node",
    });
    let lock = |name: &str| {
        let entry = json!({"pool": "web", "settings": settings, "name": name, "id": "ami-000000000000000ff"});
        cluster.workspace.write(FAR_LOCK, json!({"formatVersion": 1, "images": [entry]}).to_string());
    };
    let register = |name: &str| {
        let image = json!({"Name": name, "Architecture": "x86_64", "RootDeviceName": "/dev/xvda"});
        cluster.aws.call("ec2", "RegisterImage", image)["ImageId"].take()
    };
    let first = register("golden-1");
    // EC2 dates an image to the second.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let (second, third) = (register("golden-2"), register("golden-3"));
    cluster.aws.call("ssm", "PutParameter", json!({"Name": "/images/node", "Value": third, "Type": "String"}));
    let id = |flags: &[&str]| promote(&cluster, flags).exits(0).json()["pools"][0]["after"]["id"].take();

    lock("golden-*");
    promote(&cluster, &[]).exits(1).says("has no image named golden-*");
    lock("golden-2");
    assert_eq!(id(&["-o", "json"]), second);
    let search =
        cluster.aws.take_calls().into_iter().map(|it| it.params.to_string()).find(|it| it.contains("golden-2"));
    assert!(search.is_some_and(|it| it.contains("owner-id") && it.contains(ACCOUNT)));
    lock("golden-1");
    promote(&cluster, &[]).exits(1).says("older than this pool's golden-2");
    assert_eq!(id(&["-o", "json", "--allow-older"]), first);
}

#[test]
fn only_a_promotion_or_a_flag_changes_a_promoted_clusters_image() {
    let web = with("web", json!({}));
    let cluster = pair(std::slice::from_ref(&web), std::slice::from_ref(&web));
    cluster.run(&["pin", "--check"]).exits(2);
    release(&cluster);
    cluster.apply(&[]).exits(0);
    promote(&cluster, &[]).exits(1).says("older than this pool's").says("v20251102");
    promote(&cluster, &["--allow-older"]).exits(0);
    let promoted = cluster.workspace.read(LOCK);

    for top in [json!({}), json!({"promotion": {"from": FAR}})] {
        let upgraded = with("web", json!({"kubernetesVersion": "1.33"}));
        for pools in [vec![upgraded], vec![web.clone(), with("new", json!({"image": {"family": "Bottlerocket"}}))]] {
            cluster.configure(&patched(file(pools), top.clone()));
            cluster.run(&["validate"]).exits(0);
            cluster.apply(&[]).exits(1).says("none has been for these image settings");
            cluster.run(&["pin"]).exits(1);
        }
    }
    cluster.configure(&file([web.clone()]));
    cluster.run(&["pin"]).exits(1).says("promoted from far");
    cluster.configure(&patched(file([web]), json!({"promotion": {"from": FAR}})));
    cluster.run(&["pin"]).exits(0).prints("is up to date");
    assert_eq!(cluster.workspace.read(LOCK), promoted);
    cluster.run(&["pin", "--newest"]).exits(0).prints("v20251102");
    cluster.run(&["pin"]).exits(1).says("--allow-older");
}

#[test]
fn a_release_is_promoted_once_every_node_has_run_it_for_the_time() {
    let cluster = Cluster::new(&file([pool("web", 1, 3)]));
    far(&cluster, [pool("web", 0, 1)], json!({}));
    let refused = |reason: &str| {
        let outcome = cluster.run(&[&TO_FAR[..], &["-o", "json"]].concat()).exits(3);
        assert_eq!(outcome.json()["pools"][0]["unsoaked"]["reason"], reason, "{outcome}");
        assert!(!cluster.workspace.folder().join(FAR_LOCK).exists());
        outcome
    };
    let resize = |size: u32| cluster.edit_group(GROUP, "SetDesiredCapacity", json!({"DesiredCapacity": size}));
    cluster.run(&["pin"]).exits(0);
    cluster.run(&TO_FAR).exits(1).says("has none of its groups");
    cluster.apply(&[]).exits(0);
    age_record(&cluster.aws, GROUP, 20);
    refused("tooShort").says("4 h left");
    age_record(&cluster.aws, GROUP, 5);
    resize(2);
    cluster.aws.take_calls();
    cluster.apply(&[]).exits(0);
    cluster.run(&[&TO_FAR[..], &["--check"]].concat()).exits(2);
    cluster.assert_no_writes();

    release(&cluster);
    cluster.run(&["pin"]).exits(0);
    refused("notApplied").says("at least 24 h left");
    cluster.configure(&file([pool("web", 0, 3)]));
    cluster.apply(&[]).exits(0);
    assert_eq!(record(&cluster.aws, GROUP), None);
    resize(3);
    refused("rolling").says("1 of 3 nodes");
    resize(0);
    refused("noNodes");
    resize(1);
    refused("tooShort").says("youngest node");
    assert_eq!(cluster.plan(), [Value::Null; 0]);
    cluster.apply(&[]).exits(0);
    age_record(&cluster.aws, GROUP, 25);
    resize(0);
    resize(1);
    refused("tooShort").says("minSize of 0");
    cluster.configure(&file([pool("web", 1, 3)]));
    cluster.run(&["apply", "--yes", "--only-grow"]).exits(0);
    refused("tooShort").says("youngest node");
    cluster.apply(&[]).exits(0);
    age_record(&cluster.aws, GROUP, 25);
    cluster.tag_group(GROUP, "poolwright/paused", "true");
    refused("paused");
    cluster.run(&["pin", "-f", FAR, "--from", "cluster.yaml", "--check"]).exits(2);
    cluster.aws.call(
        "autoscaling",
        "DeleteTags",
        json!({"Tags": [{"ResourceId": GROUP, "ResourceType": "auto-scaling-group", "Key": "poolwright/paused"}]}),
    );
    let lock = cluster.workspace.read(LOCK);
    cluster.workspace.write(LOCK, lock.replace("v20251102", "v20251109"));
    cluster.run(&TO_FAR).exits(1).says("that id is of amazon-eks-node-al2023-x86_64-standard-1.34-v20251102");
    cluster.workspace.write(LOCK, lock);
    cluster.run(&TO_FAR).exits(0).prints("v20251102");

    cluster.edit_group(GROUP, "UpdateAutoScalingGroup", json!({"MinSize": 0, "DesiredCapacity": 0}));
    cluster.run(&TO_FAR).exits(0).prints("is up to date");
}

#[test]
fn the_printed_policies_let_one_cluster_read_the_other_through_a_role() {
    let cluster = Cluster::new(&file([pool("web", 1, 1)]));
    let [role, caller] = ["soak", "plan"].map(|name| format!("arn:aws:iam::{ACCOUNT}:role/{name}"));
    let promotion = json!({"from": "cluster.yaml", "soaked": "24h", "roleArn": role});
    far(&cluster, [pool("web", 0, 1)], json!({"promotion": promotion}));
    cluster.run(&["pin"]).exits(0);
    cluster.apply(&[]).exits(0);
    let print = |words: &[&str]| cluster.run(&[&["permissions"], words].concat()).exits(0).stdout;
    let trust = print(&["soak-trust", "--trust", &caller]);
    assert_eq!(serde_json::from_str::<Value>(&trust).unwrap()["Statement"][0]["Principal"], json!({"AWS": caller}));
    cluster.aws.call("iam", "CreateRole", json!({"RoleName": "soak", "AssumeRolePolicyDocument": trust}));
    let policy = json!({"RoleName": "soak", "PolicyName": "soak", "PolicyDocument": print(&["soak-policy"])});
    cluster.aws.call("iam", "PutRolePolicy", policy);
    cluster.aws.permit("planner", &print(&["plan-policy", "-f", FAR]));
    let pin = |flags: &[&str]| {
        let mut command = cluster.command(&[&["pin", "-f", FAR], flags].concat());
        Running::start(command.env("AWS_ACCESS_KEY_ID", "planner")).finish()
    };

    pin(&[]).exits(3).says("24 h left");
    pin(&["--from-role-arn", &caller]).exits(1).says("could not read cluster prod");
    pin(&["--no-soak", "--check"]).exits(2);
    pin(&["--soaked", "0s"]).exits(0).prints("was written");
}
