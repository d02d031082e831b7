//! What a pool's next node registers with, so that a rollout can tell whether pods would fit on it.

use crate::autoscaler::node_template;
use crate::config::file::{Pool, spelling};
use crate::image::{architecture, requirements};
use crate::model::facts::{Facts, InstanceType};
use crate::model::labels::{Resources, Taint};
use crate::model::quantity::thousandths;
use crate::model::scheduling::{INSTANCE_TYPE, NodeShape};

pub fn of(pool: &Pool, facts: &Facts) -> NodeShape {
    let matching = requirements::matching(pool, facts).into_iter().flatten().map(String::as_str);
    let names = pool.instance_types().into_iter().chain(matching);
    let known = names.filter_map(|name| Some((name, facts.instance_types.get(name)?)));
    let smallest = known.filter(|(_, it)| it.vcpus > 0).min_by_key(|(_, it)| (it.vcpus, it.memory_mib));
    let instance_type = smallest.map(|(name, _)| name).or(pool.first_instance_type()).unwrap_or_default();
    let size = smallest.map(|(_, it)| it.clone()).or_else(|| least_required(pool));

    let arch = if architecture::arch(pool, facts) == "arm64" { "arm64" } else { "amd64" };
    let os = if pool.is_windows() { "windows" } else { "linux" };
    let own = [
        ("kubernetes.io/arch", arch),
        ("beta.kubernetes.io/arch", arch),
        ("kubernetes.io/os", os),
        ("beta.kubernetes.io/os", os),
        (INSTANCE_TYPE, instance_type),
        ("beta.kubernetes.io/instance-type", instance_type),
    ];
    let build = node_template::windows_build(pool.image.family).map(|it| ("node.kubernetes.io/windows-build", it));
    let own = own.into_iter().chain(build).filter(|(_, value)| !value.is_empty());
    let own = own.map(|(key, value)| (key.to_owned(), value.to_owned()));

    let amounts = size.into_iter().flat_map(|it| {
        [
            ("cpu", pool.cpu_options.vcpus().unwrap_or(it.vcpus).to_string()),
            ("memory", format!("{}Mi", it.memory_mib)),
            ("nvidia.com/gpu", it.nvidia_gpus.to_string()),
            ("aws.amazon.com/neuron", it.neuron_devices.to_string()),
        ]
    });
    let declared = pool.autoscaling.cluster_autoscaler.resources.iter().map(|(name, it)| (name.as_str(), it.clone()));
    let amounts = amounts.chain([("ephemeral-storage", format!("{}Gi", pool.root_volume.size))]).chain(declared);
    let capacity: Resources = amounts.filter_map(|(name, it)| Some((name.to_owned(), thousandths(&it)?))).collect();

    let taints = pool.lasting_taints();
    NodeShape {
        labels: own.chain(pool.labels()).collect(),
        taints: taints
            .map(|it| Taint { key: it.key.clone(), value: it.value.clone(), effect: spelling(it.effect) })
            .collect(),
        instance_type: instance_type.to_owned(),
        capacity,
    }
}

/// The size that every type of a pool with instance requirements has, if they give one.
fn least_required(pool: &Pool) -> Option<InstanceType> {
    pool.requirements().map(requirements::least).filter(|least| least.vcpus > 0 && least.memory_mib > 0)
}
