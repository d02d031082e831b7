//! Which image a pool runs: `amiId`, else the one last applied, else the published one.
//!
//! A newly published image must not replace nodes, since nothing in git would show why.

use serde_json::json;

use super::{Context, family, hardware};
use crate::config::file::{File, Pool, Variant};
use crate::config::rules::Section;
use crate::diagnostic::Diagnostic;
use crate::model::desired::PoolNames;
use crate::model::digest;
use crate::model::facts::Facts;
use crate::model::live::{Live, Version};

const SOURCE_DIGITS: usize = 12;

/// What images call their root device. The first is Amazon Linux's.
pub const ROOT_DEVICES: [&str; 2] = ["/dev/xvda", "/dev/sda1"];

pub struct Chosen {
    /// `None` only beside an error.
    pub id: Option<String>,
    pub root_device: String,
    /// See `Stamp::image_source`.
    pub source: String,
}

/// The SSM parameter that holds the pool's published image.
pub fn parameter(file: &File, pool: &Pool, facts: &Facts) -> Option<String> {
    let kubernetes = file.written_version(pool).or_else(|| Some(facts.cluster.as_ref()?.version.clone()))?;
    family::parameter(pool, &kubernetes, &hardware::arch(pool, facts), pool.image.version.as_deref())
}

pub fn choose(context: &Context, pool: &Pool, names: &PoolNames, section: &mut Section) -> Chosen {
    let source = source(context.file, pool, context.facts, variant(context, pool, names, section));
    let id = match &pool.ami_id {
        Some(id) => {
            check_described(context.facts, pool, id, section);
            Some(id.clone())
        }
        None => kept_or_published(context, pool, last_applied(context.live, names, &source), section),
    };
    let root_device = root_device(context, pool, names, id.as_ref());
    if let Some(index) = pool.additional_volumes.iter().position(|volume| volume.device == root_device) {
        let path = format!("additionalVolumes[{index}].device");
        section.error(&path, format!("{root_device} is the image's root device"), "size that one with rootVolume");
    }
    Chosen { id, root_device, source }
}

/// The variant follows the instance type, but a pool that already runs this type on the standard image stays on it.
fn variant(context: &Context, pool: &Pool, names: &PoolNames, section: &mut Section) -> Variant {
    let wanted = family::variant(pool);
    if pool.image.variant.is_some() || wanted == Variant::Standard {
        return wanted;
    }
    let standard = source(context.file, pool, context.facts, Variant::Standard);
    let applied =
        versions(context.live, names).find_map(|it| Some((it.stamp.as_ref()?, it.data.instance_type.as_ref()?)));
    if !applied.is_some_and(|(stamp, name)| stamp.image_source == standard && name == pool.first_instance_type()) {
        return wanted;
    }
    if pool.ami_id.is_none() {
        let message = "the pool keeps the standard image, which has no drivers for its accelerators";
        section.warning("image", message, "write image.variant: any but standard replaces the nodes");
    }
    Variant::Standard
}

/// A stored format. The cluster's own version is left out, so that upgrading the control plane replaces no node.
fn source(file: &File, pool: &Pool, facts: &Facts, variant: Variant) -> String {
    let written = json!({
        "family": pool.image.family,
        "arch": hardware::arch(pool, facts),
        "variant": variant,
        "version": pool.image.version,
        "kubernetesVersion": file.written_version(pool),
    });
    digest::of_value(&written, SOURCE_DIGITS)
}

fn versions<'a>(live: &'a Live, names: &PoolNames) -> impl Iterator<Item = &'a Version> + use<'a> {
    let in_use = live.groups.get(&names.group).and_then(|group| live.version(group.launch.as_ref()?));
    let newest_first = live.versions.get(&names.template).into_iter().flat_map(|versions| versions.values().rev());
    in_use.into_iter().chain(newest_first)
}

fn last_applied<'a>(live: &'a Live, names: &PoolNames, source: &str) -> Option<&'a String> {
    versions(live, names)
        .filter(|version| version.stamp.as_ref().is_some_and(|stamp| stamp.image_source == source))
        .find_map(|version| version.data.image_id.as_ref())
}

fn kept_or_published(context: &Context, pool: &Pool, kept: Option<&String>, section: &mut Section) -> Option<String> {
    let facts = context.facts;
    let parameter = parameter(context.file, pool, facts).unwrap_or_default();
    let published = facts.parameters.get(&parameter);
    match (kept, published) {
        (Some(kept), Some(published)) if kept != published => {
            let name = facts.images.get(published).map(|image| format!(" ({})", image.name)).unwrap_or_default();
            let notice = Diagnostic::notice(format!("a newer image is published, {published}{name}; {kept} is kept"));
            section.add(notice.hint("to move to it, which replaces nodes, set image.version or amiId"));
        }
        (Some(_), _) => {}
        (None, Some(published)) => check_described(facts, pool, published, section),
        (None, None) => section.error(
            "image",
            format!("no image is published at the SSM parameter {parameter}"),
            "check kubernetesVersion, image.variant and image.version, or give amiId",
        ),
    }
    kept.or(published).cloned()
}

fn check_described(facts: &Facts, pool: &Pool, id: &str, section: &mut Section) {
    let wanted = hardware::arch(pool, facts);
    match facts.images.get(id) {
        Some(image) if image.arch != wanted => section.error(
            "amiId",
            format!("the image {id} is {}, but {} needs {wanted}", image.arch, pool.first_instance_type()),
            "choose an image and an instance type of one architecture",
        ),
        Some(_) => {}
        None => section.warning(
            "amiId",
            format!("EC2 does not describe the image {id}"),
            "check that it is in this region and shared with the account: otherwise no node will launch",
        ),
    }
}

/// An image that is no longer described keeps the root device that it was applied with.
fn root_device(context: &Context, pool: &Pool, names: &PoolNames, id: Option<&String>) -> String {
    let described = id.and_then(|id| context.facts.images.get(id)).map(|image| image.root_device.as_str());
    let as_applied = || {
        let applied = versions(context.live, names).find(|it| it.stamp.is_some() && it.data.image_id.as_ref() == id)?;
        let is_additional = |device: &str| pool.additional_volumes.iter().any(|volume| volume.device == device);
        ROOT_DEVICES.into_iter().find(|device| applied.data.volumes.contains_key(*device) && !is_additional(device))
    };
    family::sized_device(pool, described.filter(|device| !device.is_empty()).or_else(as_applied)).to_owned()
}
