//! What follows from `instanceRequirements`, where other pools go by their instance types.
//!
//! The image and the tags follow from the file alone, so that a type which AWS adds changes neither.

use std::collections::BTreeSet;

use super::architecture::{self, AWS, accelerator_by_name};
use crate::config::file::{File, Pool, Variant};
use crate::desired::zones;
use crate::model::facts::{Facts, InstanceType, TypeSearch};
use crate::model::ids::GroupName;
use crate::model::live::Live;
use crate::model::spec::InstanceRequirements;

/// The accelerators that EC2 names and NVIDIA does not make.
const OTHER_MAKES: [&str; 2] = ["radeon-pro-v520", "vu9p"];

fn only(words: &BTreeSet<String>, word: &str) -> bool {
    words.len() == 1 && words.contains(word)
}

/// The drivers for the accelerators that are asked for. This picks images, so another answer would replace nodes.
pub fn accelerator(required: &InstanceRequirements) -> Option<Variant> {
    let InstanceRequirements { accelerator_manufacturers: makers, accelerator_names: models, .. } = required;
    let kinds = &required.accelerator_types;
    if required.accelerator_count.max.is_some_and(|max| max.0 == 0) {
        None
    } else if only(makers, AWS) || only(kinds, "inference") || only(models, "inferentia") {
        Some(Variant::Neuron)
    } else if let Some(variant) = required.allowed_instance_types.iter().find_map(|it| accelerator_by_name(it)) {
        Some(variant)
    } else {
        let allows_nvidia = (makers.is_empty() || makers.contains("nvidia"))
            && (kinds.is_empty() || kinds.contains("gpu"))
            && (models.is_empty() || models.iter().any(|model| !OTHER_MAKES.contains(&model.as_str())));
        (asks_for_accelerators(required) && allows_nvidia).then_some(Variant::Nvidia)
    }
}

fn asks_for_accelerators(required: &InstanceRequirements) -> bool {
    let named = [&required.accelerator_types, &required.accelerator_manufacturers, &required.accelerator_names];
    required.accelerator_count.least().0 > 0
        || required.accelerator_total_memory_mib.least().0 > 0
        || named.iter().any(|it| !it.is_empty())
}

/// How many accelerators of `kind` every node has.
pub fn least_accelerators(required: &InstanceRequirements, kind: Variant) -> u32 {
    let allowed = &required.allowed_instance_types;
    let all_have = asks_for_accelerators(required) || allowed.iter().all(|it| accelerator_by_name(it) == Some(kind));
    if accelerator(required) == Some(kind) && all_have { required.accelerator_count.least().0.max(1) } else { 0 }
}

/// The sizes and accelerators that every matching type has at least.
pub fn least(required: &InstanceRequirements) -> InstanceType {
    InstanceType {
        vcpus: required.v_cpu_count.least().0,
        memory_mib: required.memory_mib.least().0.into(),
        nvidia_gpus: least_accelerators(required, Variant::Nvidia),
        neuron_devices: least_accelerators(required, Variant::Neuron),
        ..InstanceType::default()
    }
}

/// The question to EC2 that lists the pool's types.
pub fn search(pool: &Pool, facts: &Facts) -> Option<TypeSearch> {
    Some(TypeSearch { requirements: pool.requirements()?.clone().normal(), arch: architecture::arch(pool, facts) })
}

/// The types that have the pool's attributes today, if EC2 was asked.
pub fn matching<'a>(pool: &Pool, facts: &'a Facts) -> Option<&'a Vec<String>> {
    facts.launch.matching(&search(pool, facts)?)
}

/// The types to look up, so that nodes can be compared with their pool's requirements.
pub fn running_types(file: &File, facts: &Facts, live: &Live) -> BTreeSet<String> {
    let pools = file.worker.node_pools.iter().filter(|pool| pool.requirements().is_some());
    let members = pools.flat_map(|pool| zones::members(file, pool, facts));
    members.flat_map(|(_, names)| types_in(live, &names.group)).collect()
}

/// The types in the pool's group that its requirements rule out.
pub fn ruled_out(pool: &Pool, group: &GroupName, facts: &Facts, live: &Live) -> BTreeSet<String> {
    let Some(required) = pool.requirements() else { return BTreeSet::new() };
    let mut types = types_in(live, group);
    types.retain(|name| required.rules_out(name, facts.instance_types.get(name)));
    types
}

fn types_in(live: &Live, group: &GroupName) -> BTreeSet<String> {
    let instances = live.groups.get(group).into_iter().flat_map(|group| &group.instances);
    instances.map(|it| it.instance_type.clone()).filter(|name| !name.is_empty()).collect()
}
