//! What makes a launch fail on AWS although every call succeeds, and what is said of it before and after the merge.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::{GROUP, file, patched, pool};
use crate::support::kubernetes::ControlPlane;
use crate::support::moto::{SECURITY_GROUP, SUBNETS};
use crate::support::site::{self, IMAGES, Site};
use crate::support::state::launch_data;

const FULL: &str = "does not have sufficient compatible and available capacity";
const OWN: [&str; 2] = ["sg-0000000a", "sg-0000000b"];

/// The pool `web`, which gives up on a node at once.
fn web(min: u32, settings: Value) -> Value {
    file([patched(patched(pool("web", min, 8), json!({"rollout": {"readyTimeout": "1s"}})), settings)])
}

fn launched(cluster: &Cluster) -> Value {
    launch_data(&cluster.aws, &cluster.group(GROUP))
}

/// Changes the file, and adds nothing to the account.
fn propose(cluster: &Cluster, config: &Value) {
    cluster.workspace.write("cluster.yaml", config.to_string());
}

fn tag_for_cluster(cluster: &Cluster, id: &str) {
    let tags = json!([{"Key": "kubernetes.io/cluster/prod", "Value": "owned"}]);
    cluster.aws.call("ec2", "CreateTags", json!({"Resources": [id], "Tags": tags}));
}

#[test]
fn nodes_launch_in_an_account_that_shows_tags_in_the_metadata_by_default() {
    let cluster = Cluster::new(&web(2, json!({})));
    cluster.aws.fault(json!({"kind": "expose"}));

    cluster.apply(&[]).exits(0);
    assert_eq!(cluster.instances(GROUP).len(), 2);
    let exported = cluster.run(&["export"]).exits(0).stdout;
    assert!(exported.replace(['"', ' '], "").contains("InstanceMetadataTags:disabled"), "{exported}");
}

#[test]
fn a_new_pool_that_launches_nothing_fails_with_the_reason_and_so_does_every_report_until_it_is_mended() {
    let cluster = Cluster::new(&web(2, json!({})));
    cluster.aws.cap_instances(0);

    cluster.apply(&[]).exits(3).says(FULL);
    cluster.apply(&[]).exits(3).prints(FULL);
    cluster.run(&["drift"]).exits(2).prints("0 working of 2").prints(FULL);
    cluster.run(&["status"]).exits(0).prints("2 nodes short").prints(FULL);
    let shortage = cluster.run(&["status", "-o", "json"]).json()["pools"][0]["shortage"].take();
    assert_eq!([&shortage["missing"], &shortage["reason"]], [&json!(2), &json!("no_capacity")]);

    cluster.aws.heal();
    cluster.edit_group(GROUP, "SetDesiredCapacity", json!({"DesiredCapacity": 2}));
    cluster.run(&["drift"]).exits(0);
}

#[test]
fn growth_that_launches_nothing_fails_however_it_was_asked_for() {
    let ways: [&[&str]; 3] =
        [&["apply", "--yes", "--skip-rollout"], &["apply", "--yes", "--only-grow"], &["scale", "web", "--min", "3"]];
    for way in ways {
        let cluster = Cluster::applied(&web(1, json!({})));
        cluster.aws.fault(json!({"kind": "cap", "instances": 1, "message": "The KMS key is in an incorrect state."}));
        cluster.configure(&web(if way[0] == "scale" { 1 } else { 3 }, json!({})));

        cluster.run(way).exits(3).says("KMS key");
        assert_eq!(cluster.group(GROUP)["MinSize"], 3);
    }
}

#[test]
fn a_pool_that_is_stuck_is_no_success_beside_a_change_that_cannot_mend_it_whatever_its_minimum() {
    let cluster = Cluster::applied(&web(0, json!({})));
    cluster.aws.fault(json!({"kind": "cap", "instances": 0, "message": "The KMS key is in an incorrect state."}));
    cluster.edit_group(GROUP, "SetDesiredCapacity", json!({"DesiredCapacity": 2}));
    cluster.run(&["drift"]).exits(2).prints("KMS key");

    cluster.configure(&web(0, json!({"autoScalingGroup": {"maxSize": 9}})));
    cluster.apply(&[]).exits(3).prints("KMS key");
    assert_eq!(cluster.group(GROUP)["MaxSize"], 9);
}

#[test]
fn a_growth_is_made_and_awaited_whatever_becomes_of_the_reads_that_only_explain() {
    let cluster = Cluster::applied(&web(1, json!({})));
    cluster.aws.cap_instances(1);
    cluster.aws.deny("DescribeScalingActivities");

    cluster.run(&["scale", "web", "--min", "2"]).exits(3).says("to launch an instance");
    assert!(cluster.aws.take_calls().iter().all(|call| call.action != "DescribeInstanceTypeOfferings"));
}

#[test]
fn a_group_that_is_short_above_its_minimum_is_a_warning_and_no_drift() {
    let cluster = Cluster::applied(&web(1, json!({})));
    cluster.aws.cap_instances(1);
    cluster.edit_group(GROUP, "SetDesiredCapacity", json!({"DesiredCapacity": 4}));

    cluster.run(&["drift"]).exits(0).prints("pool web: 3 nodes short").prints(FULL);
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_new_pool_whose_instances_never_join_is_no_success_the_first_time_or_the_next() {
    // The other pool's node shows that the API server is this cluster's.
    let config = |image, timeout| file([site::web(1, image, json!({"readyTimeout": timeout})), pool("system", 1, 1)]);
    let site = Site { cluster: Cluster::new(&config(0, "3s")), plane: ControlPlane::start() };
    site.cluster.aws.report_instances_to(&site.plane.kubelets(json!({"never_join": [IMAGES[0]]})));

    let first = site.run(&site::APPLY).exits(3);
    let instance = site.instances().pop_first().unwrap();
    first.says(&format!("{instance} to join the cluster"));
    site.run(&site::APPLY).exits(3).prints(&format!("no Ready node for {instance}"));
    assert_eq!(site.status()["shortage"]["reason"], "not_ready");

    site.cluster.configure(&config(1, "1m"));
    site.run(&site::APPLY).exits(0);
    assert_eq!(site.status()["shortage"], Value::Null);
}

#[test]
fn a_pool_that_brings_a_group_tagged_for_the_cluster_does_not_get_the_clusters_own() {
    let groups = |settings: Value, tagged: &[&str]| {
        let cluster = Cluster::new(&web(1, patched(json!({"securityGroupIds": [OWN[0]]}), settings)));
        tagged.iter().for_each(|id| tag_for_cluster(&cluster, id));
        let outcome = cluster.apply(&[]);
        if outcome.code != Some(0) {
            cluster.assert_no_writes();
            return json!(outcome.exits(1).stderr.contains("load balancer controller"));
        }
        launched(&cluster)["SecurityGroupIds"].take()
    };
    assert_eq!(groups(json!({}), &[]), json!([OWN[0], SECURITY_GROUP]));
    assert_eq!(groups(json!({}), &OWN[..1]), json!([OWN[0]]));
    assert_eq!(groups(json!({"clusterSecurityGroup": false}), &[]), json!([OWN[0]]));
    assert_eq!(groups(json!({"clusterSecurityGroup": true}), &OWN[..1]), true);
    assert_eq!(groups(json!({"securityGroupIds": OWN}), &OWN), true);
}

#[test]
fn a_tag_on_a_security_group_replaces_no_node_and_a_denied_read_does_not_bring_the_second_group_back() {
    let cluster = Cluster::applied(&web(2, json!({"securityGroupIds": [OWN[0]]})));
    tag_for_cluster(&cluster, OWN[0]);

    cluster.apply(&[]).exits(0).prints("0 nodes replaced").prints("still on 2 running nodes");
    assert_eq!(launched(&cluster)["SecurityGroupIds"], json!([OWN[0]]));
    cluster.aws.deny("DescribeSecurityGroups");
    assert_eq!(cluster.plan(), [Value::Null; 0]);

    cluster.configure(&web(2, json!({"securityGroupIds": [OWN[0]], "clusterSecurityGroup": false})));
    cluster.run(&["plan"]).exits(0).prints("2 nodes replaced");

    cluster.configure(&web(2, json!({ "securityGroupIds": OWN })));
    cluster.apply(&[]).exits(0);
    assert_eq!(launched(&cluster)["SecurityGroupIds"], json!(OWN));
}

#[test]
fn writing_down_that_nodes_lack_the_clusters_group_replaces_none() {
    let cluster = Cluster::new(&web(1, json!({"securityGroupIds": [OWN[0]]})));
    tag_for_cluster(&cluster, OWN[0]);
    cluster.apply(&[]).exits(0);

    cluster.configure(&web(1, json!({"securityGroupIds": [OWN[0]], "clusterSecurityGroup": false})));
    assert_eq!(cluster.plan(), [Value::Null; 0]);
}

#[test]
fn a_second_tag_that_somebody_sets_blocks_no_command() {
    let cluster = Cluster::applied(&web(1, json!({"securityGroupIds": [OWN[0]], "clusterSecurityGroup": true})));
    tag_for_cluster(&cluster, OWN[0]);
    cluster.run(&["scale", "web", "--min", "2"]).exits(0).prints("load balancer controller");
}

#[test]
fn a_change_after_which_no_node_could_launch_is_refused_and_nothing_is_written() {
    let cluster = Cluster::applied(&web(1, json!({})));
    cluster.aws.fault(json!({"kind": "withdraw", "instance_type": "c7i.large", "zones": ["us-west-2a", "us-west-2b"]}));
    for (change, why) in [
        (json!({"keyName": "admin"}), "has no key pair admin"),
        (json!({"securityGroupIds": ["sg-0badbad0"]}), "has no security group sg-0badbad0"),
        (json!({"amiId": "ami-0badbad0"}), "has no image ami-0badbad0"),
        (json!({"instanceType": "c7i.large"}), "does not offer c7i.large in us-west-2a, us-west-2b"),
    ] {
        propose(&cluster, &web(1, change));
        cluster.run(&["plan", "-o", "markdown"]).exits(0).prints(why);
        cluster.apply(&[]).exits(3).prints(why);
        cluster.assert_no_writes();
    }
}

#[test]
fn a_pool_that_can_no_longer_launch_is_warned_of_and_can_still_be_resized() {
    let cluster = Cluster::applied(&web(1, json!({"keyName": "admin"})));
    cluster.aws.call("ec2", "DeleteKeyPair", json!({"KeyName": "admin"}));
    propose(&cluster, &web(0, json!({"keyName": "admin"})));

    cluster.apply(&[]).exits(0).prints("has no key pair admin");
    assert_eq!(cluster.group(GROUP)["MinSize"], 0);

    // A new version that is the same to nodes, as after an upgrade, is held by itself.
    let hibernated =
        json!({"keyName": "admin", "warmPool": {"poolState": "Hibernated", "maxGroupPreparedCapacity": 0}});
    propose(&cluster, &web(1, hibernated));
    cluster.apply(&[]).exits(3).prints("has no key pair admin");
    let group = cluster.group(GROUP);
    assert_eq!([&group["MinSize"], &group["LaunchTemplate"]["Version"]], [&json!(1), &json!("1")]);
}

#[test]
fn a_zone_that_offers_none_of_a_pools_types_is_warned_of() {
    let cluster = Cluster::new(&web(1, json!({})));
    cluster.aws.fault(json!({"kind": "withdraw", "instance_type": "m6i.large", "zones": ["us-west-2b"]}));
    cluster.run(&["plan"]).exits(0).prints("does not offer m6i.large in us-west-2b");

    propose(
        &cluster,
        &web(1, json!({"autoScalingGroup": {"mixedInstances": {"instanceTypes": ["m6i.large", "m5.large"]}}})),
    );
    assert!(!cluster.run(&["plan"]).exits(0).stdout.contains("does not offer"));
}

#[test]
fn the_quota_has_to_hold_the_surge_and_the_larger_nodes() {
    // Four nodes of 2 vCPUs run, and one is replaced at a time.
    let cluster = Cluster::applied(&web(4, json!({})));
    for (change, needed) in [
        (web(4, json!({"nodeLabels": {"a": "b"}})), 2),
        (web(4, json!({"nodeLabels": {"a": "b"}, "rollout": {"maxSurge": 3}})), 6),
        (web(4, json!({"instanceType": "m6i.xlarge"})), 10),
        (web(6, json!({})), 4),
    ] {
        propose(&cluster, &change);
        cluster.aws.fault(json!({"kind": "quota", "vcpus": 8 + needed}));
        assert!(!cluster.run(&["plan"]).exits(0).stdout.contains("quota"));
        cluster.aws.fault(json!({"kind": "quota", "vcpus": 7 + needed}));
        let warning = format!("of which 8 are in use, and the new nodes of pool web need {needed} more");
        cluster.run(&["plan"]).exits(0).prints("standard on-demand instances (L-1216C47A)").prints(&warning);
    }
}

#[test]
fn a_subnet_has_to_hold_the_addresses_that_the_cni_takes() {
    let cluster = Cluster::new(&web(1, json!({})));
    let known = cluster.aws.call("ec2", "DescribeSubnets", json!({"SubnetIds": [SUBNETS[0]]}));
    let small = json!({"VpcId": known["Subnets"][0]["VpcId"], "CidrBlock": "10.0.200.0/28"});
    let id = cluster.aws.call("ec2", "CreateSubnet", small)["Subnet"]["SubnetId"].take();
    let plan = |min| {
        propose(&cluster, &patched(web(min, json!({})), json!({"subnets": [{"name": "small", "id": id}]})));
        cluster.run(&["plan"]).exits(0)
    };
    assert!(!plan(1).stdout.contains("free addresses"));
    plan(2).prints("has 11 free addresses, and the new nodes of pool web take about 20");
}

#[test]
fn a_denied_read_is_not_checked_and_stops_nothing() {
    let cluster = Cluster::new(&web(1, json!({"keyName": "admin", "securityGroupIds": [OWN[0]]})));
    for action in ["DescribeKeyPairs", "DescribeSecurityGroups", "DescribeInstanceTypeOfferings", "GetServiceQuota"] {
        cluster.aws.deny(action);
    }
    let mut plan = cluster.run(&["plan"]).exits(0);
    for subject in ["key pairs", "security groups", "each instance type", "vCPU quotas"] {
        plan = plan.prints(&format!("{subject} were not checked"));
    }
    cluster.apply(&[]).exits(0);
    assert_eq!(cluster.instances(GROUP).len(), 1);
}

#[test]
fn a_zone_that_holds_no_instance_can_be_removed() {
    let cluster = Cluster::applied(&web(1, json!({})));
    let running = cluster.instances(GROUP);
    cluster.configure(&web(2, json!({"subnets": [{"name": "a"}]})));
    cluster.run(&["apply", "--yes", "--only-grow"]).exits(0);
    cluster.configure(&web(1, json!({"subnets": [{"name": "a"}]})));

    cluster.apply(&[]).exits(0);
    assert_eq!(
        (cluster.group(GROUP)["VPCZoneIdentifier"].take(), cluster.instances(GROUP)),
        (json!(SUBNETS[0]), running)
    );
}

#[test]
fn a_spot_mix_that_leaves_every_running_node_as_it_is_can_be_set() {
    let mixed = |min, base| {
        let mix = json!({"instanceTypes": ["m6i.large"], "onDemandBaseCapacity": base, "onDemandPercentageAboveBaseCapacity": 0});
        web(min, json!({"autoScalingGroup": {"mixedInstances": mix}}))
    };
    let cluster = Cluster::applied(&mixed(2, 4));
    for (min, base, code) in [(2, 3, 0), (2, 1, 3), (4, 2, 3)] {
        cluster.configure(&mixed(min, base));
        cluster.apply(&[]).exits(code);
    }
}
