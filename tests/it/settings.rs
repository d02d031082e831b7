//! The keys that stand for a setting of a launch template or a group, from the file to AWS and back.

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, count};
use crate::support::configs::{GROUP, file, patched, pool};
use crate::support::site::IMAGES;
use crate::support::state::launch_data;
use crate::support::workspace::Running;

fn web(settings: Value) -> Value {
    file([patched(pool("web", 1, 2), settings)])
}

/// The launch template's contents as CloudFormation would make them.
fn exported(cluster: &Cluster) -> Value {
    let template: Value = serde_saphyr::from_str(&cluster.run(&["export"]).exits(0).stdout).unwrap();
    let mut resources = template["Resources"].as_object().unwrap().values();
    resources.find(|it| it["Type"] == "AWS::EC2::LaunchTemplate").unwrap()["Properties"]["LaunchTemplateData"].clone()
}

#[test]
fn each_machine_setting_reaches_ec2_and_the_export_and_reads_back_as_no_change() {
    let block = json!({"capacityReservationTarget": {"capacityReservationId": "cr-0123abcd"}});
    let table = [
        (json!({"detailedMonitoring": true}), "/Monitoring/Enabled", json!(true)),
        (json!({"ebsOptimized": true}), "/EbsOptimized", json!(true)),
        (json!({"enclaveOptions": {"enabled": true}}), "/EnclaveOptions/Enabled", json!(true)),
        (json!({"cpuCredits": "standard"}), "/CreditSpecification/CpuCredits", json!("standard")),
        (
            json!({"cpuOptions": {"coreCount": 1, "threadsPerCore": 1}}),
            "/CpuOptions",
            json!({"CoreCount": 1, "ThreadsPerCore": 1}),
        ),
        (
            json!({"networkInterface": {"associatePublicIpAddress": false}}),
            "/NetworkInterfaces/0/AssociatePublicIpAddress",
            json!(false),
        ),
        (json!({"networkInterface": {"ipv6AddressCount": 1}}), "/NetworkInterfaces/0/Ipv6AddressCount", json!(1)),
        (
            json!({"privateDnsNameOptions": {"hostnameType": "resource-name"}}),
            "/PrivateDnsNameOptions/HostnameType",
            json!("resource-name"),
        ),
        (
            json!({"metadataOptions": {"httpProtocolIpv6": "enabled"}}),
            "/MetadataOptions/HttpProtocolIpv6",
            json!("enabled"),
        ),
        (
            json!({"rootVolume": {"deleteOnTermination": false}}),
            "/BlockDeviceMappings/0/Ebs/DeleteOnTermination",
            json!(false),
        ),
        (
            json!({"instanceMarketOptions": {"marketType": "spot"}}),
            "/InstanceMarketOptions",
            json!({"MarketType": "spot"}),
        ),
        (
            json!({"instanceMarketOptions": {"marketType": "capacity-block"}, "capacityReservation": block, "subnets": [{"name": "a"}]}),
            "/InstanceMarketOptions",
            json!({"MarketType": "capacity-block"}),
        ),
    ];
    let cluster = Cluster::applied(&web(json!({})));
    for (settings, pointer, expected) in table {
        cluster.configure(&web(settings));
        cluster.run(&["plan"]).exits(0).prints("replaces nodes");
        cluster.apply(&[]).exits(0);
        cluster.assert_converged();
        assert_eq!(launch_data(&cluster.aws, &cluster.group(GROUP)).pointer(pointer), Some(&expected));
        assert_eq!(exported(&cluster).pointer(pointer), Some(&expected));
    }
}

#[test]
fn tags_reach_volumes_and_network_interfaces_and_replace_no_node() {
    let cluster = Cluster::applied(&web(json!({})));
    let tags = json!({"instanceTags": {"team": "web"}, "volumeTags": {"backup": "no"}, "networkInterfaceTags": {"team": "net"}});
    cluster.configure(&web(tags));

    cluster.apply(&[]).exits(0).prints("0 nodes replaced");
    assert_eq!(cluster.plan(), [Value::Null; 0]);
    for data in [launch_data(&cluster.aws, &cluster.group(GROUP)), exported(&cluster)] {
        let on = |resource: &str, key| {
            let found = data["TagSpecifications"].as_array().unwrap().iter().find(|it| it["ResourceType"] == resource);
            crate::support::cluster::tag(found.unwrap(), key)
        };
        assert_eq!(
            [on("instance", "team"), on("volume", "team"), on("network-interface", "team")],
            ["web", "web", "net"].map(Some)
        );
        assert_eq!([on("volume", "backup"), on("network-interface", "backup")], [Some("no"), None]);
    }
}

#[test]
fn a_groups_health_checks_are_kept_as_they_are_until_the_file_gives_them() {
    let cluster = Cluster::applied(&web(json!({})));
    let by_hand =
        json!({"HealthCheckType": "ELB", "HealthCheckGracePeriod": 90, "TerminationPolicies": ["NewestInstance"]});
    cluster.edit_group(GROUP, "UpdateAutoScalingGroup", by_hand.clone());
    cluster.run(&["drift"]).exits(0);

    let options =
        json!({"healthChecks": [], "terminationPolicies": ["OldestInstance", "Default"], "defaultInstanceWarmup": 120});
    cluster.configure(&web(json!({ "autoScalingGroup": options })));
    cluster.apply(&[]).exits(0).prints("0 nodes replaced");
    let group = cluster.group(GROUP);
    assert_eq!(
        [&group["HealthCheckType"], &group["TerminationPolicies"]],
        [&json!("EC2"), &options["terminationPolicies"]]
    );
    assert_eq!([&group["HealthCheckGracePeriod"], &group["DefaultInstanceWarmup"]], [90, 120]);

    cluster.edit_group(GROUP, "UpdateAutoScalingGroup", by_hand);
    cluster.run(&["drift"]).exits(2).prints("healthChecks").prints("edited by hand");
}

#[test]
fn a_new_group_gets_its_health_checks_with_a_warning_that_aws_does_not_drain() {
    let cluster =
        Cluster::new(&web(json!({"autoScalingGroup": {"healthChecks": ["EBS"], "healthCheckGracePeriod": 300}})));
    cluster.apply(&[]).exits(0).prints("without draining");
    let group = cluster.group(GROUP);
    assert_eq!([&group["HealthCheckType"], &group["HealthCheckGracePeriod"]], [&json!("EBS"), &json!(300)]);
    assert_eq!((count(&cluster.aws.take_calls(), "UpdateAutoScalingGroup"), cluster.plan()), (1, vec![]));
}

#[test]
fn a_revert_gives_a_group_back_the_health_checks_that_it_had() {
    let given = web(json!({"autoScalingGroup": {
        "healthChecks": ["ELB"], "healthCheckGracePeriod": 5,
        "terminationPolicies": ["OldestInstance"], "defaultInstanceWarmup": 120,
    }}));
    let cluster = Cluster::applied(&given);
    let revert = |grace: u32| {
        cluster.configure(&web(json!({})));
        cluster.apply(&[]).exits(0).prints("healthChecks");
        let keys = ["HealthCheckType", "HealthCheckGracePeriod", "TerminationPolicies", "DefaultInstanceWarmup"];
        let group = cluster.group(GROUP);
        assert_eq!(json!(keys.map(|key| &group[key])), json!(["EC2", grace, ["Default"], null]));
    };
    revert(0);

    cluster.edit_group(GROUP, "UpdateAutoScalingGroup", json!({"HealthCheckGracePeriod": 300}));
    cluster.run(&["drift"]).exits(0);
    cluster.configure(&given);
    cluster.apply(&[]).exits(0);
    revert(300);
    cluster.assert_converged();
}

#[test]
fn a_plan_names_settings_that_the_instance_type_cannot_launch_with() {
    let cluster = Cluster::new(&web(json!({"cpuOptions": {"coreCount": 2, "threadsPerCore": 2}})));
    cluster.run(&["plan"]).exits(0).prints("asks for 4 vCPUs, and m6i.large has 2");
    assert!(!cluster.run(&["validate"]).exits(0).stderr.contains("vCPUs"));
    let public = json!({"associatePublicIpAddress": true});
    cluster.configure(&web(json!({"instanceType": "p4d.24xlarge", "efa": true, "networkInterface": public})));
    cluster.run(&["plan"]).exits(1).says("no public address");
}

#[test]
fn a_parameter_is_read_by_version_label_or_arn_under_the_printed_policy() {
    let cluster = Cluster::new(&web(json!({})));
    cluster.aws.seed(json!({"images": IMAGES}));
    for image in IMAGES {
        let put = json!({"Name": "/images/node", "Value": image, "Type": "String", "Overwrite": true});
        cluster.aws.call("ssm", "PutParameter", put);
    }
    let label = json!({"Name": "/images/node", "ParameterVersion": 2, "Labels": ["tested"]});
    cluster.aws.call("ssm", "LabelParameterVersion", label);
    for name in ["/images/node", "arn:aws:ssm:us-west-2:123456789012:parameter/images/node"] {
        for (selector, image) in [":1", ":tested", ""].into_iter().zip(IMAGES) {
            cluster.configure(&web(json!({"image": {"ssmParameter": format!("{name}{selector}")}})));
            cluster.aws.permit("plan", &cluster.run(&["permissions", "plan-policy"]).exits(0).stdout);
            Running::start(cluster.command(&["plan"]).env("AWS_ACCESS_KEY_ID", "plan")).finish().exits(0).prints(image);
        }
    }
}

#[test]
fn an_upgrade_is_reverted_halfway_to_an_image_that_is_no_longer_the_newest() {
    let cluster = Cluster::applied(&web(json!({"kubernetesVersion": "1.33"})));
    let image = || launch_data(&cluster.aws, &cluster.group(GROUP))["ImageId"].clone();
    let first = image();
    let name = "/aws/service/eks/optimized-ami/1.33/amazon-linux-2023/x86_64/standard/recommended/image_id";
    cluster.aws.call("ssm", "PutParameter", json!({"Name": name, "Value": "next", "Overwrite": true}));
    for (version, is_first) in [("1.34", false), ("1.33", true)] {
        cluster.configure(&web(json!({ "kubernetesVersion": version })));
        cluster.apply(&[]).exits(0);
        assert_eq!(image() == first, is_first);
    }
    assert_eq!(cluster.plan(), [Value::Null; 0]);
}
