//! `import`, through the binary: from files, and from groups in moto.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::{file, patched, pool};
use crate::support::moto::{IMAGE, SECURITY_GROUP, SUBNETS};
use crate::support::state::launch_data;

const LIVE: [&str; 5] = ["import", "--cluster-name", "prod", "--region", "us-west-2"];
const SCRIPT: &str = "#!/bin/bash\n\n\t/etc/eks/bootstrap.sh prod --node-labels=team=web # \"$HOME\": é\n";

/// Fills the blank for cluster-autoscaler's role.
pub fn with_role(yaml: &str) -> String {
    yaml.replace("roleArn: \"<fill in>\"", "roleArn: arn:aws:iam::123456789012:role/autoscaler")
}

/// The file's pools, each with what it inherits from `defaults`.
pub fn pools(yaml: &str) -> Value {
    let worker = &serde_saphyr::from_str::<Value>(yaml).unwrap()["worker"];
    let defaults = worker.get("defaults").cloned().unwrap_or(json!({}));
    worker["nodePools"].as_array().unwrap().iter().map(|pool| patched(defaults.clone(), pool.clone())).collect()
}

/// An account with the group `legacy`, as Terraform would leave it.
fn account() -> Cluster {
    let cluster = Cluster::new(&file([pool("web", 0, 1)]));
    let profile = cluster.aws.call("iam", "CreateInstanceProfile", json!({"InstanceProfileName": "n", "Path": "/tf/"}));
    let root = cluster.aws.call("ec2", "DescribeImages", json!({"ImageIds": [IMAGE]}));
    let data = json!({
        "ImageId": IMAGE,
        "InstanceType": "m6i.large",
        "IamInstanceProfile": {"Arn": profile["InstanceProfile"]["Arn"]},
        "SecurityGroupIds": [SECURITY_GROUP],
        "MetadataOptions": {"HttpTokens": "required", "HttpPutResponseHopLimit": 2, "HttpEndpoint": "enabled"},
        "BlockDeviceMappings": [{
            "DeviceName": root["Images"][0]["RootDeviceName"],
            "Ebs": {"VolumeSize": 50, "VolumeType": "gp2", "DeleteOnTermination": true},
        }],
        "UserData": STANDARD.encode(SCRIPT),
    });
    cluster.aws.call(
        "ec2",
        "CreateLaunchTemplate",
        json!({"LaunchTemplateName": "terraform", "LaunchTemplateData": data}),
    );
    add_group(&cluster, "legacy", json!({"LaunchTemplate": {"LaunchTemplateName": "terraform", "Version": "$Latest"}}));
    cluster
}

fn add_group(cluster: &Cluster, name: &str, mut group: Value) {
    let tag = |key: &str, value: &str| json!({"Key": key, "Value": value, "PropagateAtLaunch": true});
    group["Tags"] = json!([tag("kubernetes.io/cluster/prod", "owned"), tag("Name", "node"), tag("Team", "web")]);
    (group["MinSize"], group["MaxSize"], group["VPCZoneIdentifier"]) = (json!(2), json!(4), json!(SUBNETS[0]));
    cluster.edit_group(name, "CreateAutoScalingGroup", group);
    cluster.edit_group(name, "SuspendProcesses", json!({"ScalingProcesses": ["AZRebalance"]}));
}

#[test]
fn a_live_group_is_adopted_with_only_ownership_tags_and_a_copy_of_its_template() {
    let cluster = account();
    let hook = json!({"LifecycleHookName": "flush", "LifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING"});
    cluster.edit_group("legacy", "PutLifecycleHook", hook);
    let (nodes, before) = (cluster.instances("legacy"), launch_data(&cluster.aws, &cluster.group("legacy")));
    cluster.run(&[&LIVE[..], &["-f", "cluster.yaml", "--force"]].concat()).exits(0).says("may hold secrets");
    cluster.assert_no_writes();

    let plan = cluster.run(&["plan", "-o", "json"]).exits(0);
    assert_eq!(plan.json()["summary"]["nodesReplaced"], 0);
    let changes = plan.changes();
    let paths: Vec<&str> = (changes.iter().flat_map(|change| change["fields"].as_array().into_iter().flatten()))
        .map(|field| field["path"].as_str().unwrap())
        .collect();
    let ours = ["tags.poolwright/", "tagSpecifications", "launchTemplate", "metadataOptions.instanceMetadataTags"];
    assert!(paths.contains(&"tags.poolwright/pool"), "{paths:?}");
    assert!(paths.iter().all(|path| ours.iter().any(|start| path.starts_with(start))), "{paths:?}");

    cluster.apply(&[]).exits(0);
    assert_eq!((cluster.plan(), cluster.instances("legacy")), (Vec::new(), nodes));
    let after = launch_data(&cluster.aws, &cluster.group("legacy"));
    for key in ["UserData", "ImageId", "IamInstanceProfile", "BlockDeviceMappings"] {
        assert_eq!(after[key], before[key], "{key}");
    }
    cluster.run(&LIVE).exits(1).says("manages it already");
}

#[test]
fn a_stacks_group_is_replaced_and_a_launch_configuration_is_read() {
    let cluster = account();
    cluster.tag_group("legacy", "aws:cloudformation:stack-name", "eksctl-prod");
    let machine =
        json!({"LaunchConfigurationName": "old", "ImageId": IMAGE, "InstanceType": "m6i.large", "UserData": SCRIPT});
    cluster.aws.call("autoscaling", "CreateLaunchConfiguration", machine);
    add_group(&cluster, "prod-old", json!({"LaunchConfigurationName": "old"}));
    let import = |flags: &[&str]| cluster.run(&[&LIVE[..], flags].concat());

    let stacked = import(&["--match", "asg:tag=aws:cloudformation:stack-name"]).exits(0).says("stack eksctl-prod");
    let pool = &pools(&stacked.stdout)[0];
    assert_eq!(
        (&pool["name"], &pool["replaces"], &pool["adopt"]),
        (&json!("legacy-v2"), &json!("legacy"), &json!(null))
    );
    assert_eq!(pool["userData"], SCRIPT);
    cluster.workspace.write("cluster.yaml", &stacked.stdout);
    cluster.run(&["plan"]).exits(0).prints("replaced by this pool");

    cluster.tag_group("legacy", "k8s.io/cluster-autoscaler/enabled", "true");
    cluster.tag_group("legacy", "k8s.io/cluster-autoscaler/node-template/label/team", "web");
    let scaled = import(&["--group", "legacy"]).exits(3).says("iam.roleArn:");
    assert_eq!(pools(&scaled.stdout)[0]["nodeLabels"], json!({"team": "web"}));

    let old = import(&["--group", "prod-old"]).exits(3).says("pool old: iam.instanceProfile.arn:");
    let old = pools(&old.stdout);
    assert_eq!([&old[0]["amiId"], &old[0]["userData"], &old[1]], [&json!(IMAGE), &json!(SCRIPT), &Value::Null]);
    import(&["--group", "legacy", "--group", "absent"]).exits(1).says("no group absent");
}

#[test]
fn a_group_that_is_not_sized_in_instances_is_left_out() {
    let cluster = account();
    let launch = json!({"LaunchTemplateName": "terraform"});
    add_group(&cluster, "by-cpu", json!({"LaunchTemplate": launch, "DesiredCapacityType": "vcpu"}));
    let outcome = cluster.run(&LIVE).exits(0).says("group by-cpu is left out");
    assert_eq!((&pools(&outcome.stdout)[0]["name"], &pools(&outcome.stdout)[1]), (&json!("legacy"), &Value::Null));
}

#[test]
fn weighted_sizes_become_nodes_and_a_type_with_another_template_is_asked_about() {
    let cluster = account();
    let other = json!({"LaunchTemplateName": "arm", "LaunchTemplateData": {"ImageId": IMAGE}});
    cluster.aws.call("ec2", "CreateLaunchTemplate", other);
    let import = |name: &str, overrides: Value| {
        let launch = json!({"LaunchTemplateName": "terraform", "Version": "1"});
        let mixed = json!({
            "LaunchTemplate": {"LaunchTemplateSpecification": launch, "Overrides": overrides},
            "InstancesDistribution": {"OnDemandBaseCapacity": 6},
        });
        let group =
            json!({"MixedInstancesPolicy": mixed, "MinSize": 8, "MaxSize": 32, "VPCZoneIdentifier": SUBNETS[0]});
        cluster.edit_group(name, "CreateAutoScalingGroup", group);
        cluster.run(&[&LIVE[..], &["--group", name]].concat())
    };
    let weighted = |name: &str, weight: &str| json!({"InstanceType": name, "WeightedCapacity": weight});

    let outcome = import("units", json!([weighted("m6i.2xlarge", "8"), weighted("m6i.xlarge", "4")]));
    let outcome = outcome.exits(0).says("8 to 32 units").says("different weights");
    let group = &pools(&outcome.stdout)[0]["autoScalingGroup"];
    assert_eq!([&group["minSize"], &group["maxSize"], &group["mixedInstances"]["onDemandBaseCapacity"]], [2, 8, 2]);

    let arm = json!({"InstanceType": "m6g.large", "LaunchTemplateSpecification": {"LaunchTemplateName": "arm", "Version": "1"}});
    let outcome = import("both", json!([{"InstanceType": "m6i.large"}, arm])).exits(3).says("m6g.large had another");
    assert_eq!(pools(&outcome.stdout)[0]["autoScalingGroup"]["mixedInstances"]["instanceTypes"], json!(["m6i.large"]));
}
