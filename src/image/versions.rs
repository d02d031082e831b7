//! Which Kubernetes versions a pool's nodes may run: those that the control plane allows and the family has images for.

use std::ops::RangeInclusive;

use crate::config::file::{Family, File, Pool, spelling};
use crate::config::rules::Section;
use crate::desired::context::Context;
use crate::model::image::ImageOrigin;

/// How many minor versions a kubelet may be behind the API server. It may never be ahead.
const SKEW: u32 = 3;
/// Before Kubernetes 1.28 the allowed skew was one version less.
const SKEW_SINCE: u32 = 28;

/// The minor versions that a family's images have been published for.
fn published(family: Family) -> RangeInclusive<u32> {
    match family {
        Family::Al2 => 0..=32,
        Family::Al2023 | Family::Windows2022 => 23..=u32::MAX,
        Family::Windows2025 => 35..=u32::MAX,
        Family::Bottlerocket | Family::Windows2019 | Family::Custom => 0..=u32::MAX,
    }
}

/// Checks the Kubernetes version that the file names, without any look-up.
pub fn check_written(file: &File, pool: &Pool, section: &mut Section) {
    if let Some(node) = file.written_version(pool).as_deref().and_then(minor) {
        check_published(pool, node, section);
    }
}

/// `image` is the one that was chosen, if any was.
pub fn check(context: &Context, pool: &Pool, image: Option<&String>, origin: ImageOrigin, section: &mut Section) {
    let Some(plane) = context.facts.cluster.as_ref().filter(|it| !it.assumed).and_then(|it| minor(&it.version)) else {
        return;
    };
    let written = context.file.written_version(pool).as_deref().and_then(minor);
    if written.is_none() && image.is_none() {
        check_published(pool, plane, section);
    }
    // A locked image stays as it is while the control plane is upgraded.
    let named = image.and_then(|id| in_name(&context.facts.images.get(id)?.name));
    let Some(node) = named.or(written) else { return };
    let (path, remedy) = match (named, pool.own_image_key()) {
        (Some(_), Some(key)) => (key, "use"),
        (Some(_), None) if named != written => ("image", "run `poolwright pin`, or set kubernetesVersion to one of"),
        _ => ("kubernetesVersion", "use"),
    };
    let oldest = oldest(plane);
    if (oldest..=plane).contains(&node) {
        return;
    }
    let message = format!("nodes of Kubernetes 1.{node} cannot join a control plane of 1.{plane}");
    let hint = format!("{remedy} 1.{oldest} to 1.{plane}; the control plane is upgraded before its nodes");
    // Only warn about an image kept from the last apply: git does not ask for it, and an error would stop every command
    // for every pool.
    if origin == ImageOrigin::Applied && named != written {
        section.warning(path, message, hint);
    } else {
        section.error(path, message, hint);
    }
}

fn oldest(plane: u32) -> u32 {
    plane.saturating_sub(if plane < SKEW_SINCE { SKEW - 1 } else { SKEW })
}

/// Whether a control plane takes nodes of this version.
pub fn may_join(node: &str, plane: &str) -> bool {
    minor(node).zip(minor(plane)).is_none_or(|(node, plane)| (oldest(plane)..=plane).contains(&node))
}

fn check_published(pool: &Pool, node: u32, section: &mut Section) {
    let (family, range) = (spelling(pool.image.family), published(pool.image.family));
    if pool.own_image_key().is_some() || range.contains(&node) {
        return;
    }
    let hint = if node > *range.end() {
        format!("the last is 1.{0}: set kubernetesVersion to \"1.{0}\", or use another family", range.end())
    } else {
        format!("the first is 1.{}: upgrade, or use another family", range.start())
    };
    section.error("image.family", format!("{family} has no image for Kubernetes 1.{node}"), hint);
}

pub fn minor(version: &str) -> Option<u32> {
    version.strip_prefix("1.")?.split('.').next()?.parse().ok()
}

/// The Kubernetes minor version in the name of an AWS image. In other names a number may mean something else.
pub fn in_name(image: &str) -> Option<u32> {
    let published = ["amazon-eks-", "bottlerocket-aws-k8s-", "Windows_Server-"].iter().any(|it| image.starts_with(it));
    image.split('-').find_map(minor).filter(|_| published)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_read_from_the_names_that_aws_gives_images() {
        for (name, version) in [
            ("amazon-eks-node-al2023-x86_64-standard-1.33-v20251103", Some(33)),
            ("bottlerocket-aws-k8s-1.34-nvidia-aarch64-v1.50.0-80378023", Some(34)),
            ("Windows_Server-2022-English-Core-EKS_Optimized-1.32-2025.11.14", Some(32)),
            ("golden-1.2", None),
        ] {
            assert_eq!(in_name(name), version, "{name}");
        }
    }
}
