//! Instance types by attribute, through the binary.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::{GROUP, file, patched, pool};
use crate::support::moto::{IMAGE, SUBNETS};

fn requiring(vcpus: u32) -> Value {
    let required = json!({"vCpuCount": {"min": vcpus}, "memoryMiB": {"min": 4096}, "memoryGiBPerVCpu": {"min": 1.5}});
    let mixed = json!({"autoScalingGroup": {"mixedInstances": {"instanceRequirements": required}}});
    file([patched(pool("web", 2, 4), mixed)])
}

#[test]
fn requirements_are_written_exported_and_compared() {
    let cluster = Cluster::applied(&requiring(2));
    let overrides = json!([{"InstanceRequirements":
        {"VCpuCount": {"Min": 2}, "MemoryMiB": {"Min": 4096}, "MemoryGiBPerVCpu": {"Min": 1.5}}}]);
    assert_eq!(cluster.group(GROUP)["MixedInstancesPolicy"]["LaunchTemplate"]["Overrides"], overrides);
    cluster.run(&["plan", "--exit-code"]).exits(0);
    cluster.run(&["export"]).exits(0).prints("MemoryGiBPerVCpu");
    let printed = cluster.run(&["permissions", "plan-policy"]).exits(0);
    printed.prints("ec2:GetInstanceTypesFromInstanceRequirements");

    for (vcpus, replaced) in [(1, 0), (4, 2)] {
        cluster.configure(&requiring(vcpus));
        let plan = cluster.run(&["plan", "-o", "json"]).exits(0).prints("instanceRequirements.vCpuCount.min").json();
        assert_eq!(plan["summary"]["nodesReplaced"], replaced);
    }
}

#[test]
fn a_group_with_requirements_in_an_override_or_its_template_is_adopted() {
    let required = json!({"VCpuCount": {"Min": 2, "Max": 8}, "MemoryMiB": {"Min": 0}, "BareMetal": "excluded"});
    for in_template in [false, true] {
        let cluster = Cluster::new(&file([]));
        let aws = &cluster.aws;
        aws.call("iam", "CreateInstanceProfile", json!({"InstanceProfileName": "nodes"}));
        let disk = json!([{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 40}}]);
        let mut data = json!({"ImageId": IMAGE, "IamInstanceProfile": {"Name": "nodes"}, "BlockDeviceMappings": disk,
            "UserData": "IyEvYmluL3NoCmpvaW4K", "SecurityGroupIds": [crate::support::moto::SECURITY_GROUP]});
        let mut launch = json!({"LaunchTemplateSpecification": {"LaunchTemplateName": "old", "Version": "1"}});
        if in_template {
            data["InstanceRequirements"] = required.clone();
        } else {
            launch["Overrides"] = json!([{ "InstanceRequirements": required }]);
        }
        aws.call("ec2", "CreateLaunchTemplate", json!({"LaunchTemplateName": "old", "LaunchTemplateData": data}));
        let group = json!({"AutoScalingGroupName": "old", "MinSize": 1, "MaxSize": 3, "VPCZoneIdentifier": SUBNETS[0],
            "MixedInstancesPolicy": {"LaunchTemplate": launch}});
        aws.call("autoscaling", "CreateAutoScalingGroup", group);

        let import = ["import", "--cluster-name", "prod", "--region", "us-west-2", "--group", "old"];
        let text = cluster.run(&import).exits(0).stdout;
        let imported = serde_saphyr::from_str::<Value>(&text).unwrap()["worker"]["nodePools"][0].take();
        let wanted = json!({"vCpuCount": {"min": 2, "max": 8}, "memoryMiB": {"min": 0}});
        assert_eq!(imported["autoScalingGroup"]["mixedInstances"]["instanceRequirements"], wanted, "{text}");
        assert_eq!(imported["adopt"], true);
        cluster.workspace.write("cluster.yaml", text);
        let before = cluster.group("old")["Instances"][0]["InstanceId"].take();
        cluster.apply(&[]).exits(0);
        cluster.run(&["plan", "--exit-code"]).exits(0);
        assert_eq!(cluster.group("old")["Instances"][0]["InstanceId"], before);
    }
}
