//! The node-template tags that describe a pool's nodes to cluster-autoscaler while the group is empty.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::file::{Family, Pool, REQUIREMENTS, Variant, spelling};
use crate::config::rules::Section;
use crate::image::{family, hardware, requirements};
use crate::model::facts::{Facts, InstanceType};
use crate::model::scheduling::ZONE;

/// Types that are sold as the same size differ a little in memory: c5.large has 4 GiB, and c4.large 3.75.
const MEMORY_TOLERANCE_PERCENT: u64 = 7;

/// The tags, by their keys below `node-template/`.
pub fn tags(pool: &Pool, facts: &Facts) -> BTreeMap<String, String> {
    let autoscaler = &pool.autoscaling.cluster_autoscaler;
    let mut tags = BTreeMap::new();
    // cluster-autoscaler assumes that an empty group runs Linux.
    tags.extend(pool.is_windows().then(|| ("label/kubernetes.io/os".to_owned(), "windows".to_owned())));
    let build = windows_build(pool.image.family);
    tags.extend(build.map(|build| ("label/node.kubernetes.io/windows-build".to_owned(), build.to_owned())));
    tags.extend(pool.labels().into_iter().map(|(key, value)| (format!("label/{key}"), value)));

    // Each taint key has one tag, so sort the strictest effect last, where it overwrites the others.
    // A startup taint gets none: no pod tolerates it, so its tag would keep the pool at zero.
    let mut taints: Vec<_> = pool.lasting_taints().collect();
    taints.sort_by_key(|taint| taint.effect);
    tags.extend(taints.iter().map(|it| (format!("taint/{}", it.key), format!("{}:{}", it.value, spelling(it.effect)))));

    tags.insert("resources/ephemeral-storage".to_owned(), format!("{}Gi", family::storage_size(pool)));
    let devices = devices(pool, facts).into_iter().filter(|(_, count)| *count > 0);
    tags.extend(devices.map(|(name, count)| (format!("resources/{name}"), count.to_string())));
    tags.extend(autoscaler.resources.iter().map(|(name, amount)| (format!("resources/{name}"), amount.clone())));

    let options = autoscaler.options.iter();
    tags.extend(options.map(|(name, it)| (format!("autoscaling-options/{}", name.to_ascii_lowercase()), it.clone())));
    tags
}

/// The labels by which volumes ask for a zone. cluster-autoscaler ignores both when it balances similar groups.
pub fn zone_tags(zone: &str) -> [(String, String); 2] {
    [ZONE, "topology.ebs.csi.aws.com/zone"].map(|key| (format!("label/{key}"), zone.to_owned()))
}

/// The value of the `windows-build` label, by which pods select a Windows release that their image runs on.
pub fn windows_build(family: Family) -> Option<&'static str> {
    match family {
        Family::Windows2019 => Some("10.0.17763"),
        Family::Windows2022 => Some("10.0.20348"),
        Family::Windows2025 => Some("10.0.26100"),
        Family::Al2023 | Family::Al2 | Family::Bottlerocket | Family::Custom => None,
    }
}

/// The extended resources of the first type, which is the one that cluster-autoscaler models.
fn devices(pool: &Pool, facts: &Facts) -> [(&'static str, u32); 4] {
    let first = pool.first_instance_type().and_then(|name| facts.instance_types.get(name)).cloned().unwrap_or_default();
    let required = |kind| pool.requirements().map(|it| requirements::least_accelerators(it, kind));
    // On EKS each Windows pod needs an IP address of the node's single interface, and the node itself uses one.
    let addresses = if pool.is_windows() { first.addresses_per_interface.saturating_sub(1) } else { 0 };
    [
        ("nvidia.com/gpu", required(Variant::Nvidia).unwrap_or(first.nvidia_gpus)),
        ("aws.amazon.com/neuron", required(Variant::Neuron).unwrap_or(first.neuron_devices)),
        ("vpc.amazonaws.com/efa", hardware::efa_interfaces(pool, facts).unwrap_or(0)),
        ("vpc.amazonaws.com/PrivateIPv4Address", addresses),
    ]
}

/// Reports settings that node-template tags cannot describe accurately.
pub fn check(pool: &Pool, facts: &Facts, section: &mut Section) {
    if !pool.is_autoscaled() {
        return;
    }
    if pool.requirements().is_some_and(|it| it.v_cpu_count.least().0 == 0 || it.memory_mib.least().0 == 0) {
        let message = "cluster-autoscaler takes an empty pool's nodes to have the least vCPUs and memory that \
            instanceRequirements allows, which is none";
        section.warning(REQUIREMENTS, message, "give vCpuCount and memoryMiB a min that your pods fit");
    }
    let Some(first_name) = pool.first_instance_type() else { return };
    let Some(first) = facts.instance_types.get(first_name) else { return };
    let mut seen = BTreeSet::new();
    for (path, name) in hardware::types(pool).filter(|(_, name)| seen.insert(*name)) {
        let Some(other) = facts.instance_types.get(name).filter(|other| !alike(first, other)) else { continue };
        let message = format!(
            "cluster-autoscaler takes every node of the pool for a {first_name} ({}), but {name} has {}",
            size(first),
            size(other)
        );
        section.warning(&path, message, "mix types of one size, or give each size a pool");
    }
}

fn alike(one: &InstanceType, other: &InstanceType) -> bool {
    let counts = |it: &InstanceType| (it.vcpus, it.nvidia_gpus, it.neuron_devices);
    let tolerance = one.memory_mib.max(other.memory_mib) / 100 * MEMORY_TOLERANCE_PERCENT;
    counts(one) == counts(other) && one.memory_mib.abs_diff(other.memory_mib) <= tolerance
}

fn size(known: &InstanceType) -> String {
    let accelerators = known.nvidia_gpus.saturating_add(known.neuron_devices);
    let accelerators =
        (accelerators > 0).then(|| format!(", {}", crate::model::words::count(accelerators, "accelerator")));
    format!("{} vCPU, {} MiB{}", known.vcpus, known.memory_mib, accelerators.unwrap_or_default())
}
