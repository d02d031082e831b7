//! What differs between operating systems: where their images are published, and which disks they have.

use super::{architecture, requirements};
use crate::config::file::{Arch, Family, Pool, Variant, spelling};
use crate::config::rules::Section;
use crate::desired::cluster::Cluster;
use crate::model::facts::Facts;

/// The root device of Amazon Linux and of Bottlerocket.
pub const LINUX_ROOT: &str = "/dev/xvda";
const WINDOWS_ROOT: &str = "/dev/sda1";
pub const BOTTLEROCKET_DATA: &str = "/dev/xvdb";
/// The size in GiB of the data disk in Bottlerocket's images.
pub const BOTTLEROCKET_DATA_SIZE: u32 = 20;

/// The SSM parameter of a published image, at `version` or else the newest. `Custom` publishes none.
pub fn parameter(pool: &Pool, kubernetes: &str, arch: &str, version: Option<&str>) -> Option<String> {
    let variant = variant(pool);
    let name = spelling(variant);
    let amazon_linux = |flavour: String, image: String| {
        let release = version.map_or_else(|| "recommended".to_owned(), |it| format!("{image}-{kubernetes}-{it}"));
        format!("eks/optimized-ami/{kubernetes}/{flavour}/{release}")
    };
    let windows = |year: u32| {
        let edition = if variant == Variant::Full { "Full" } else { "Core" };
        format!("ami-windows-latest/Windows_Server-{year}-English-{edition}-EKS_Optimized-{kubernetes}")
    };
    let path = match pool.image.family {
        Family::Al2023 => {
            amazon_linux(format!("amazon-linux-2023/{arch}/{name}"), format!("amazon-eks-node-al2023-{arch}-{name}"))
        }
        Family::Al2 => {
            // One image holds both NVIDIA's drivers and Neuron's.
            let accelerated = if variant == Variant::Standard { "" } else { "-gpu" };
            let suffix = if arch == spelling(Arch::Arm64) { "-arm64" } else { accelerated };
            amazon_linux(format!("amazon-linux-2{suffix}"), format!("amazon-eks{suffix}-node"))
        }
        Family::Bottlerocket => {
            let suffix = if variant == Variant::Standard { String::new() } else { format!("-{name}") };
            let release = version.map_or("latest", |version| version.trim_start_matches('v'));
            format!("bottlerocket/aws-k8s-{kubernetes}{suffix}/{arch}/{release}")
        }
        Family::Windows2019 => windows(2019),
        Family::Windows2022 => windows(2022),
        Family::Windows2025 => windows(2025),
        Family::Custom => return None,
    };
    Some(format!("/aws/service/{path}/image_id"))
}

/// The variant that the file names, else the one with drivers for the pool's instance types. An image of the pool's own
/// SSM parameter has no variants.
///
/// It follows from the file alone, so that no answer from EC2 can change a pool's image.
pub fn variant(pool: &Pool) -> Variant {
    let family = pool.image.family;
    if pool.image.ssm_parameter.is_some() {
        return Variant::Standard;
    }
    if let Some(required) = pool.requirements() {
        let published = family.variants(known_arch(pool, &Facts::default()));
        let wanted = requirements::accelerator(required).filter(|variant| published.contains(variant));
        return pool.image.variant.or(wanted).unwrap_or_default();
    }
    let wanted = |name: &str| {
        architecture::accelerator_by_name(name)
            .filter(|variant| family.variants(architecture::arch_by_name(name)).contains(variant))
    };
    pool.image.variant.or_else(|| pool.instance_types().into_iter().find_map(wanted)).unwrap_or_default()
}

/// The device that `rootVolume` describes, given the image's own root device if that is known.
///
/// Bottlerocket's root is small and read-only. Images and pods' storage are on its second disk.
pub fn sized_device<'a>(pool: &Pool, root: Option<&'a str>) -> &'a str {
    if pool.image.family == Family::Bottlerocket { BOTTLEROCKET_DATA } else { root.unwrap_or(usual_root(pool)) }
}

/// The size in GiB of the disk that holds pods' ephemeral storage.
pub fn storage_size(pool: &Pool) -> u32 {
    // For a `Custom` image, only the user data shows that it is Bottlerocket.
    let has_settings = |text: &String| toml::from_str::<toml::Table>(text).is_ok_and(|it| it.contains_key("settings"));
    if !pool.user_data.as_ref().is_some_and(has_settings) {
        return pool.root_volume.size;
    }
    let data = pool.additional_volumes.iter().find(|volume| volume.device == BOTTLEROCKET_DATA);
    data.map_or(BOTTLEROCKET_DATA_SIZE, |volume| volume.size)
}

pub fn usual_root(pool: &Pool) -> &'static str {
    if pool.is_windows() { WINDOWS_ROOT } else { LINUX_ROOT }
}

/// The type of EKS access entry that the pool's nodes join with.
pub fn access_entry_type(pool: &Pool) -> &'static str {
    if pool.is_windows() { "EC2_WINDOWS" } else { "EC2_LINUX" }
}

fn known_arch(pool: &Pool, facts: &Facts) -> Arch {
    if architecture::arch(pool, facts) == spelling(Arch::Arm64) { Arch::Arm64 } else { Arch::X86_64 }
}

/// Whether the family has an image for the pool's architecture and variant.
pub fn check(pool: &Pool, facts: &Facts, section: &mut Section) {
    let family = pool.image.family;
    let arch = known_arch(pool, facts);
    let (name, variants) = (spelling(family), family.variants(arch));
    if variants.is_empty() {
        let message = format!("{name} has no {} image", spelling(arch));
        section.error("image.family", message, "use an x86_64 instance type");
    } else if let Some(variant) = pool.image.variant.filter(|it| !variants.contains(it) && family != Family::Custom) {
        let message = format!("{name} has no {} variant for {}", spelling(variant), spelling(arch));
        let choices: Vec<String> = variants.iter().map(spelling).collect();
        section.error("image.variant", message, format!("use one of: {}", choices.join(", ")));
    }
}

pub fn check_network(pool: &Pool, cluster: &Cluster, section: &mut Section) {
    if pool.image.family.is_windows() && cluster.is_ipv6() {
        section.error("image.family", "Windows nodes cannot join an IPv6 cluster", "use a Linux family");
    }
}
