//! What cluster-autoscaler and a rollout are told of a node that does not exist yet.

use super::built;
use crate::model::facts::{Facts, InstanceType};
use crate::model::live::Live;
use crate::model::marks::NODE_TEMPLATE;

const AUTOSCALED: &str = "autoscaling: {clusterAutoscaler: {enabled: true}}";

fn describe(facts: &mut Facts) {
    for (name, known) in &mut facts.instance_types {
        let (vcpus, memory_mib, nvidia_gpus, neuron_devices) = match name.as_str() {
            "c5.large" => (2, 4096, 0, 0),
            "c4.large" => (2, 3840, 0, 0),
            "c5.2xlarge" => (8, 16384, 0, 0),
            "m5.xlarge" => (4, 16384, 0, 0),
            "g5.xlarge" => (4, 16384, 1, 0),
            "trn1.32xlarge" => (128, 524_288, 0, 16),
            _ => (2, 8192, 0, 0),
        };
        let rest = InstanceType { addresses_per_interface: 10, efa_interfaces: 8, ..known.clone() };
        *known = InstanceType { vcpus, memory_mib, nvidia_gpus, neuron_devices, ..rest };
    }
}

fn told(settings: &str) -> Vec<String> {
    let tags = built(settings, describe, &Live::default()).pools.remove(0).tags;
    tags.iter().filter_map(|(key, tag)| Some(format!("{}={}", key.strip_prefix(NODE_TEMPLATE)?, tag.value))).collect()
}

#[test]
fn each_kind_of_node_is_described_with_what_its_pods_ask_for() {
    let disks = "rootVolume: {size: 80}, additionalVolumes: [{device: /dev/xvdf, size: 500}]";
    let storage = "resources/ephemeral-storage=80Gi";
    let table: [(&str, &[&str]); 5] = [
        ("image: {family: AL2023}", &[storage]),
        ("image: {family: Bottlerocket}", &[storage]),
        ("instanceType: g5.xlarge", &[storage, "resources/nvidia.com/gpu=1"]),
        (
            "instanceType: trn1.32xlarge, efa: true",
            &["resources/aws.amazon.com/neuron=16", storage, "resources/vpc.amazonaws.com/efa=8"],
        ),
        (
            "image: {family: Windows2022}",
            &[
                "label/kubernetes.io/os=windows",
                "label/node.kubernetes.io/windows-build=10.0.20348",
                storage,
                "resources/vpc.amazonaws.com/PrivateIPv4Address=9",
            ],
        ),
    ];
    for (settings, expected) in table {
        assert_eq!(told(&format!("{AUTOSCALED}, {disks}, {settings}")), expected, "{settings}");
    }
}

#[test]
fn the_users_own_resources_win() {
    let resources = "resources: {ephemeral-storage: 1Ti, nvidia.com/gpu: '7'}";
    let told =
        told(&format!("instanceType: g5.xlarge, autoscaling: {{clusterAutoscaler: {{enabled: true, {resources}}}}}"));
    assert_eq!(told, ["resources/ephemeral-storage=1Ti", "resources/nvidia.com/gpu=7"]);
}

#[test]
fn mixed_types_of_different_sizes_are_warned_of_only_where_the_pool_is_autoscaled() {
    for (types, settings, warnings) in [
        ("m5.large, m6i.large", AUTOSCALED, 0),
        ("c5.large, c4.large", AUTOSCALED, 0),
        ("m5.large, c5.large", AUTOSCALED, 1),
        ("m5.xlarge, c5.2xlarge", AUTOSCALED, 1),
        ("g5.xlarge, m5.xlarge, m5.large", AUTOSCALED, 2),
        ("m5.large, c5.large", "", 0),
    ] {
        let mixed = format!("mixedInstances: {{enabled: true, instanceTypes: [{types}]}}");
        let found =
            built(&format!("autoScalingGroup: {{maxSize: 5, {mixed}}}, {settings}"), describe, &Live::default());
        let found = found.diagnostics.iter().filter(|it| !it.is_error() && it.message.contains("takes every node"));
        assert_eq!(found.count(), warnings, "{types}");
    }
}

#[test]
fn a_rollout_is_told_of_the_smallest_type_and_of_the_labels_and_taints_in_the_file() {
    let settings = "autoScalingGroup: {mixedInstances: {enabled: true, instanceTypes: [m5.xlarge, c5.large]}}, \
        nodeLabels: {team: a}, taints: [{key: k, value: v, effect: NoExecute}]";
    let shape = built(settings, describe, &Live::default()).pools.remove(0).shape;
    let labels = ["node.kubernetes.io/instance-type", "kubernetes.io/arch", "team"].map(|key| &shape.labels[key]);
    assert_eq!(labels, ["c5.large", "amd64", "a"]);
    assert_eq!(["cpu", "memory", "nvidia.com/gpu"].map(|name| shape.capacity[name]), [2000, 1000 << 32, 0]);
    assert_eq!(
        Vec::from_iter(shape.taints.iter().map(|it| [&it.key, &it.value, &it.effect])),
        [["k", "v", "NoExecute"]]
    );
    assert_eq!(super::pool("instanceType: m7g.large").shape.labels["kubernetes.io/arch"], "arm64");
}

#[test]
fn a_startup_taint_gets_no_tag_and_saying_so_changes_no_node() {
    let settings = |startup: bool| {
        format!(
            "{AUTOSCALED}, taints: [{{key: own, effect: NoSchedule, startup: {startup}}}, \
             {{key: node.cilium.io/agent-not-ready, effect: NoExecute}}, {{key: gpu, effect: NoSchedule}}]"
        )
    };
    let taints = |startup| Vec::from_iter(told(&settings(startup)).into_iter().filter(|it| it.starts_with("taint/")));
    assert_eq!(taints(false), ["taint/gpu=:NoSchedule", "taint/own=:NoSchedule"]);
    assert_eq!(taints(true), ["taint/gpu=:NoSchedule"]);
    let [before, after] = [false, true].map(|startup| super::pool(&settings(startup)));
    assert_eq!(Vec::from_iter(after.shape.taints.iter().map(|taint| &taint.key)), ["gpu"]);
    assert_eq!((before.stamp, before.template), (after.stamp, after.template));
}
