//! `import`, through the binary: from files, and from groups in moto.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::{file, pool};
use crate::support::moto::{IMAGE, SECURITY_GROUP, SUBNETS};
use crate::support::state::launch_data;
use crate::support::workspace::Workspace;

const LIVE: [&str; 5] = ["import", "--cluster-name", "prod", "--region", "us-west-2"];
const SCRIPT: &str = "#!/bin/bash\n\n\t/etc/eks/bootstrap.sh prod --node-labels=team=web # \"$HOME\": é\n";

/// Fills the blank for cluster-autoscaler's role.
fn with_role(yaml: &str) -> String {
    yaml.replace("roleArn: \"<fill in>\"", "roleArn: arn:aws:iam::123456789012:role/autoscaler")
}

fn pools(yaml: &str) -> Value {
    serde_saphyr::from_str::<Value>(yaml).unwrap()["worker"]["nodePools"].clone()
}

#[test]
fn an_eksctl_file_becomes_a_valid_one_with_its_defaults_written_out() {
    let workspace = Workspace::new();
    workspace.write("eksctl.yaml", include_str!("../fixtures/import/eksctl.yaml"));
    let outcome = workspace.run(&["import", "eksctl.yaml", "-f", "cluster.yaml"]).exits(3).says("iam.roleArn:");
    let text = workspace.read("cluster.yaml");
    workspace.write("cluster.yaml", with_role(&text));
    workspace.run(&["validate"]).exits(0);
    for key in ["`ebsOptimized`", "`cloudWatch`", "`iam.withAddonPolicies.ebs`", "`desiredCapacity` (3)"] {
        assert!(outcome.stderr.contains(key) && text.contains(key), "{key}");
    }
    assert!(text.contains("    enabled: true\n    deploy: false\n"), "{text}");
    assert!(text.contains("kubernetesVersion: \"1.30\""), "{text}");
    let pools = pools(&text);
    for (pointer, value) in [
        ("/0/instanceType", json!("m5.large")),
        ("/0/rootVolume", json!({"size": 80, "encrypted": false})),
        ("/0/metadataOptions/httpPutResponseHopLimit", json!(2)),
        ("/0/taints", json!([{"key": "dedicated", "value": "web", "effect": "NoSchedule"}])),
        ("/0/iam/policy/statements/0/actions", json!(["s3:GetObject"])),
        ("/1/subnets", json!([{"name": "private-second"}])),
        ("/1/autoScalingGroup/minSize", json!(2)),
        ("/1/autoScalingGroup/mixedInstances/onDemandPercentageAboveBaseCapacity", json!(100)),
        ("/2/autoScalingGroup/mixedInstances/onDemandPercentageAboveBaseCapacity", json!(0)),
        ("/2/subnets", json!([{"name": "public-us-west-2c"}])),
        ("/2/nodeLabels", json!({"team": "web", "canary": "no"})),
        ("/2/instanceTags", json!({"Env": "prod"})),
    ] {
        assert_eq!(pools.pointer(pointer), Some(&value), "{pointer}");
    }

    workspace.write("cluster.yaml", "mine");
    workspace.run(&["import", "eksctl.yaml", "-f", "cluster.yaml"]).exits(1).says("--force");
    workspace.run(&["import", "cluster.yaml"]).exits(1).says("neither an eksctl");
    assert_eq!(workspace.read("cluster.yaml"), "mine");
    workspace.run(&["import", "eksctl.yaml", "-f", "cluster.yaml", "--force"]).exits(3);
    assert_eq!(workspace.read("cluster.yaml"), text);
}

#[test]
fn a_kube_aws_file_is_valid_once_the_blanks_that_it_names_are_filled() {
    let workspace = Workspace::new();
    workspace.write("old.yaml", include_str!("../fixtures/import/kube-aws.yaml"));
    let outcome = workspace.run(&["import", "old.yaml"]).exits(3).says("subnet Subnet1: id:").says("fixed: userData:");
    let outcome = outcome.says("apiServer.certificateAuthority:").says("`customFiles`").says("`subnet`").says("`path`");
    assert!(!outcome.stdout.contains("hunter2") && !outcome.stderr.contains("hunter2"));
    let pools = pools(&outcome.stdout);
    assert_eq!(pools[0]["autoScalingGroup"]["mixedInstances"]["onDemandPercentageAboveBaseCapacity"], 0);
    assert_eq!((&pools[0]["targetGroup"], &pools[1]["autoscaling"]), (&Value::Null, &Value::Null));
    assert_eq!(pools[0]["autoscaling"]["clusterAutoscaler"]["enabled"], true);
    assert_eq!((&pools[1]["instanceType"], &pools[1]["rootVolume"]["type"]), (&json!("t2.medium"), &json!("gp2")));

    let authority = format!("Authority: {}", STANDARD.encode("-----BEGIN CERTIFICATE-----"));
    let filled =
        with_role(&outcome.stdout).replace("Authority: \"<fill in>\"", &authority).replace("<fill in>", SUBNETS[1]);
    workspace.write("cluster.yaml", filled.replace("      amiId:", "      userData: join\n      amiId:"));
    workspace.run(&["validate"]).exits(0);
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
fn a_stacks_group_is_replaced_and_a_launch_configuration_leaves_blanks() {
    let cluster = account();
    cluster.tag_group("legacy", "aws:cloudformation:stack-name", "eksctl-prod");
    let machine = json!({"LaunchConfigurationName": "old", "ImageId": IMAGE, "InstanceType": "m6i.large"});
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

    let old = import(&["--group", "prod-old"]).exits(3).says("launch configuration old").says("pool old: userData:");
    assert_eq!((&pools(&old.stdout)[0]["amiId"], &pools(&old.stdout)[1]), (&json!(IMAGE), &Value::Null));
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
