//! `export`, through the binary and cfn-lint.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::{GROUP, file, full_pool, mixed_pool, patched, pool};
use crate::support::moto::IMAGE;
use crate::support::state::launch_data;
use crate::support::workspace::{Running, Workspace};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn every_example_passes_cfn_lint() {
    let examples = glob::glob(&format!("{}/examples/**/*.yaml", glob::Pattern::escape(ROOT))).unwrap();
    let mut configs: Vec<String> = examples.map(|path| fs::read_to_string(path.unwrap()).unwrap()).collect();
    configs.retain(|text| text.contains("nodePools:") && text.contains("clusterName:") && !text.contains("extends:"));
    assert!(configs.len() >= 10);
    let alike = [patched(mixed_pool(), json!({"name": "a-b"})), pool("a_b", 0, 1)];
    configs.push(file([full_pool(1)].into_iter().chain(alike)).to_string());
    let templates = Workspace::new();
    let mut lint = Command::new(format!("{ROOT}/tests/cloudformation/lint"));
    for (index, config) in configs.iter().enumerate() {
        let name = format!("{index}.json");
        templates.write(&name, Cluster::from_text(config).run(&["export"]).exits(0).stdout);
        lint.arg(templates.folder().join(name));
    }
    Running::start(&mut lint).finish().exits(0);
}

#[test]
fn the_template_holds_what_apply_wrote_without_capacity_or_ownership() {
    let cluster = Cluster::applied(&file([full_pool(1), pool("a-b", 0, 1), pool("a_b", 0, 1)]));
    let all = cluster.run(&["export"]).exits(0).json();
    assert_eq!(all["Resources"].as_object().unwrap().len(), 16);
    let outcome = cluster.run(&["export", "--pool", "web"]).exits(0).says("cannot suspend AZRebalance");
    cluster.assert_no_writes();
    assert!(!outcome.stdout.contains("\"DesiredCapacity") && !outcome.stdout.contains("\"poolwright/"));
    let (resources, group) = (&outcome.json()["Resources"], cluster.group(GROUP));
    assert_eq!(resources.as_object().unwrap().len(), 6);
    let live = launch_data(&cluster.aws, &group);
    for key in ["ImageId", "InstanceType", "UserData", "SecurityGroupIds", "BlockDeviceMappings"] {
        assert_eq!(resources["WebLaunchTemplate"]["Properties"]["LaunchTemplateData"][key], live[key], "{key}");
    }
    for key in ["AutoScalingGroupName", "TargetGroupARNs", "LoadBalancerNames"] {
        assert_eq!(resources["WebGroup"]["Properties"][key], group[key], "{key}");
    }
    cluster.run(&["export", "--pool", "wbe"]).exits(1).says("no pool named wbe");
}

#[test]
fn users_text_is_never_evaluated() {
    let script = "echo ${AWS::Region} {{resolve:ssm:/secret}}";
    let custom = json!({"image": {"family": "Custom"}, "amiId": IMAGE, "userData": script});
    let with = |patch: Value| file([patched(patched(pool("web", 0, 1), custom.clone()), patch)]);
    let cluster = Cluster::new(&with(json!({"instanceTags": {"Note": "${AWS::Region}"}})));
    let outcome = cluster.run(&["export"]).exits(0).prints(&STANDARD.encode(script)).prints("\"${AWS::Region}\"");
    assert!(!outcome.stdout.contains("Fn::Sub") && !outcome.stdout.contains("{{resolve:"));

    cluster.configure(&with(json!({"instanceTags": {"Note": "{{resolve:ssm:/secret}}"}})));
    assert_eq!(cluster.run(&["export"]).exits(1).says("would evaluate").stdout, "");
    let statement = json!({"actions": ["s3:*"], "resources": ["*"], "conditions": {"StringEquals": {"Fn::Sub": "x"}}});
    cluster.configure(&with(json!({"iam": {"policy": {"statements": [statement]}}})));
    cluster.run(&["export"]).exits(1).says("Fn::Sub");
}

#[test]
fn a_file_without_pools_is_refused_before_any_cloud_is_asked() {
    let workspace = Workspace::new();
    let groups = json!({"match": "mig:namePrefix=web,max=2", "project": "shop"});
    workspace.write("cluster.yaml", json!({"clusterName": "prod", "discover": [groups]}).to_string());
    workspace.run(&["export"]).exits(1).says("no pools to export");
}
