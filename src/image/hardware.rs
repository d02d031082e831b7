//! What a pool's instance types can do.

use super::architecture::{self, arch, arch_of_type};
use super::{family, requirements};
use crate::config::file::{Pool, PoolState, REQUIREMENTS, Variant};
use crate::config::rules::Section;
use crate::diagnostic::Diagnostic;
use crate::model::facts::{Facts, InstanceType};
use crate::model::words;

/// EC2 hibernates no Linux instance with this much memory.
const HIBERNATION_LIMIT_GIB: u64 = 150;
/// EC2 hibernates no Windows instance with more memory than this.
const WINDOWS_HIBERNATION_GIB: u64 = 16;

/// The most Elastic Fabric Adapters that all of the pool's instance types support.
pub fn efa_interfaces(pool: &Pool, facts: &Facts) -> Option<u32> {
    let known = pool.instance_types().into_iter().filter_map(|name| facts.instance_types.get(name));
    pool.efa.then(|| known.map(|known| known.efa_interfaces).min().unwrap_or(1))
}

/// Each of the pool's types, with where it is written.
pub fn types(pool: &Pool) -> impl Iterator<Item = (String, &str)> {
    let listed = pool.mixed().is_some_and(|mixed| !mixed.instance_types.is_empty());
    let path = move |index| {
        if listed { format!("autoScalingGroup.mixedInstances.instanceTypes[{index}]") } else { "instanceType".into() }
    };
    pool.instance_types().into_iter().enumerate().map(move |(index, name)| (path(index), name))
}

pub fn check_arch(pool: &Pool, facts: &Facts, section: &mut Section) {
    let wanted = arch(pool, facts);
    for (path, name) in types(pool) {
        let actual = arch_of_type(name, facts);
        if actual != wanted {
            let message = format!("{name} is {actual}, but the pool's image is {wanted}");
            let hint = "a pool has one architecture: change the type or image.arch, or split the pool";
            section.error(&path, message, hint);
        }
    }
}

pub fn check(pool: &Pool, facts: &Facts, section: &mut Section) {
    check_arch(pool, facts, section);
    check_matching(pool, facts, section);
    if pool.network_interface.associate_public_ip_address == Some(true) && efa_interfaces(pool, facts) > Some(1) {
        let message =
            "EC2 gives no public address to an instance with several interfaces, and efa adds one on each card";
        section.error("networkInterface.associatePublicIpAddress", message, "remove it, and use a private subnet");
    }
    for (path, name) in types(pool) {
        let actual = arch_of_type(name, facts);
        match facts.instance_types.get(name) {
            Some(known) => check_abilities(pool, name, known, &path, section),
            None => section.warning(
                &path,
                format!("EC2 does not describe the instance type {name}, so it is taken to be {actual}"),
                "check the spelling, and that the region offers it: otherwise no node will launch",
            ),
        }
    }
}

fn check_abilities(pool: &Pool, name: &str, known: &InstanceType, path: &str, section: &mut Section) {
    if pool.efa && known.efa_interfaces == 0 {
        section.error(path, format!("{name} takes no Elastic Fabric Adapter"), "choose another type, or remove efa");
    }
    // Without credentials, the vCPUs are made up.
    let is_described = known.attributes.is_some();
    if let Some(asked) = pool.cpu_options.vcpus().filter(|asked| is_described && known.vcpus < *asked) {
        let message = format!("cpuOptions asks for {asked} vCPUs, and {name} has {}", known.vcpus);
        section.warning("cpuOptions", message, "lower coreCount: otherwise no node of that type will launch");
    }
    let unchosen = pool.image.variant.is_none() && pool.own_image_key().is_none();
    if known.nvidia_gpus > 0 && unchosen && family::variant(pool) == Variant::Standard {
        let warning = Diagnostic::warning(format!("{name} has NVIDIA GPUs, but the standard image has no drivers"));
        section.add(warning.hint("set image.variant: to nvidia if there is one, or to standard if you install them"));
    }
    check_hibernation(pool, name, known, path, section);
}

/// Only the file can be in error here: the types that match change as AWS adds new ones.
fn check_matching(pool: &Pool, facts: &Facts, section: &mut Section) {
    let Some(required) = pool.requirements() else { return };
    if let Some(max) = required.memory_mib.max {
        let largest = InstanceType { memory_mib: max.0.into(), hibernates: true, ..InstanceType::default() };
        check_hibernation(pool, "type of memoryMiB.max", &largest, REQUIREMENTS, section);
    }
    let matching = requirements::matching(pool, facts).into_iter().flatten();
    let without_efa = matching.filter(|name| facts.instance_types.get(*name).is_some_and(|it| it.efa_interfaces == 0));
    let without_efa = words::some_of(without_efa);
    if pool.efa && !without_efa.is_empty() {
        let message = format!("instanceRequirements matches types that take no Elastic Fabric Adapter: {without_efa}");
        section.warning(REQUIREMENTS, message, "leave them out with allowedInstanceTypes: AWS cannot launch them");
    }
}

fn check_hibernation(pool: &Pool, name: &str, known: &InstanceType, path: &str, section: &mut Section) {
    if pool.warm().is_none_or(|warm| warm.pool_state != PoolState::Hibernated) {
        return;
    }
    let memory = known.memory_mib.div_ceil(1024);
    if !known.hibernates || memory >= HIBERNATION_LIMIT_GIB || (pool.is_windows() && memory > WINDOWS_HIBERNATION_GIB) {
        section.error(path, format!("{name} cannot hibernate"), "choose another type, or warmPool.poolState: Stopped");
    } else if u64::from(pool.root_volume.size) <= memory {
        let message = format!("the root volume cannot hold the {memory} GiB of memory of a hibernated {name}");
        section.error("rootVolume.size", message, format!("add {memory} GiB to what the node itself needs"));
    }
}

pub fn check_described(facts: &Facts, pool: &Pool, id: &str, section: &mut Section) {
    let wanted = architecture::arch(pool, facts);
    let key = pool.own_image_key().unwrap_or("amiId");
    match (facts.images.get(id), pool.first_instance_type()) {
        (Some(image), Some(name)) if image.arch != wanted => section.error(
            key,
            format!("the image {id} is {}, but {name} needs {wanted}", image.arch),
            "choose an image and an instance type of one architecture",
        ),
        (Some(image), None) if image.arch != wanted => section.error(
            key,
            format!("the image {id} is {}, but the pool is {wanted}", image.arch),
            format!("set image.arch to {}, or choose another image", image.arch),
        ),
        (Some(_), _) => {}
        (None, _) => section.warning(
            key,
            format!("EC2 does not describe the image {id}"),
            "check that it is in this region and shared with the account: otherwise no node will launch",
        ),
    }
}
