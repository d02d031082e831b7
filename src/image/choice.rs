//! Which image a pool runs: `amiId`, else the lock file's, else the one last applied, else the published one.
//!
//! A newly published image must not replace nodes, since nothing in git would show why.

use serde_json::json;

use super::hardware::check_described;
use super::{architecture, family, follow, lock};
use crate::config::file::{File, Pool, Update, Variant};
use crate::config::rules::Section;
use crate::desired::context::Context;
use crate::diagnostic::Diagnostic;
use crate::model::desired::PoolNames;
use crate::model::facts::Facts;
use crate::model::fingerprint::{Stamp, key_of};
use crate::model::image::{ALIAS, ImageChoice, ImageOrigin, is_image_id};
use crate::model::live::{Group, Live, Version};
use crate::model::{digest, marks};

const SOURCE_DIGITS: usize = 12;

/// The Kubernetes versions that are tried against a digest are below 1.100.
const MINOR_VERSIONS: u32 = 100;

/// What images call their root device. The first is Amazon Linux's.
const ROOT_DEVICES: [&str; 2] = ["/dev/xvda", "/dev/sda1"];

pub struct Chosen {
    /// `None` only if an error was reported.
    pub id: Option<String>,
    pub root_device: String,
    /// See `Stamp::image_source`.
    pub source: String,
    pub choice: ImageChoice,
}

/// An image id, where it comes from, and the same in words.
type Found = (String, ImageOrigin, String);

/// The SSM parameter that holds the pool's published image.
pub fn parameter(file: &File, pool: &Pool, facts: &Facts) -> Option<String> {
    if let Some(own) = &pool.image.ssm_parameter {
        return Some(own.clone());
    }
    let kubernetes = file.written_version(pool).or_else(|| Some(facts.cluster.as_ref()?.version.clone()))?;
    family::parameter(pool, &kubernetes, &architecture::arch(pool, facts), pool.image.version.as_deref())
}

pub fn choose(context: &Context, pool: &Pool, names: &PoolNames, section: &mut Section) -> Chosen {
    let source = source(context.file, pool, context.facts, variant(context, pool, names, section));
    let found = find(context, pool, names, &source, section);
    let (id, origin, reason) =
        found.map_or((None, ImageOrigin::Published, String::new()), |(id, origin, reason)| (Some(id), origin, reason));
    let (floats, is_own) = (pool.image.update != Update::Pinned, pool.own_image_key().is_some());
    let choice = ImageChoice { origin, reason, floats, is_own };
    let root_device = root_device(context, pool, names, id.as_ref().map(|id| resolved(context.facts, id)));
    if let Some(index) = pool.additional_volumes.iter().position(|volume| volume.device == root_device) {
        let path = format!("additionalVolumes[{index}].device");
        section.error(&path, format!("{root_device} is the image's root device"), "size that one with rootVolume");
    }
    Chosen { id, root_device, source, choice }
}

/// The image that `id` stands for now, which is another only for an alias.
pub fn resolved<'a>(facts: &'a Facts, id: &'a String) -> &'a String {
    id.strip_prefix(ALIAS).and_then(|name| facts.parameters.get(name)).unwrap_or(id)
}

/// Whether the group launches `image` already, under image settings that differ only in `kubernetesVersion`.
pub fn only_version_changes(context: &Context, pool: &Pool, names: &PoolNames, image: &Chosen) -> bool {
    let Some((stamp, data)) = versions(context.live, names).find_map(|it| Some((it.stamp.as_ref()?, &it.data))) else {
        return false;
    };
    // A stamp holds only a digest of the settings.
    let mut earlier = (0..MINOR_VERSIONS).map(|minor| Some(format!("1.{minor}"))).chain([None]);
    let was = |version: Option<String>| {
        let source = |variant| source_at(version.as_deref(), pool, context.facts, variant);
        [family::variant(pool), Variant::Standard].into_iter().any(|variant| source(variant) == stamp.image_source)
    };
    data.image_id == image.id && stamp.image_source != image.source && earlier.any(was)
}

fn find(context: &Context, pool: &Pool, names: &PoolNames, source: &str, section: &mut Section) -> Option<Found> {
    let Context { file, lock, facts, live, .. } = *context;
    let found = |id: &String, origin, reason: &str| Some((id.clone(), origin, reason.to_owned()));
    let is_promoted = lock::promoted_from(file, lock, pool).is_some();
    if let Some(id) = &pool.ami_id {
        check_described(facts, pool, id, section);
        return found(id, ImageOrigin::AmiId, "amiId names it");
    }
    if let Some(entry) = lock::locked(file, lock, pool, facts) {
        check_described(facts, pool, &entry.id, section);
        warn_of_parameter(pool, facts, &entry.id, section);
        // Without credentials the published image is made up, and has no name.
        let newest = newest(file, pool, facts).filter(|id| facts.named(id).name.is_some());
        note_newer(facts, &entry.id, newest.filter(|_| !is_promoted), section);
        return found(&entry.id, ImageOrigin::Lock, "the lock file names it");
    }
    let Some(kept) = last_applied(live, names, source).filter(|_| pool.image.update != Update::AtLaunch) else {
        let id = published(file, pool, facts, section)?;
        if pool.image.update == Update::AtLaunch {
            let alias = format!("{ALIAS}{}", parameter(file, pool, facts)?);
            return found(&alias, ImageOrigin::AtLaunch, "EC2 looks it up at each launch");
        }
        // Without credentials it is not known what was last applied, and the published image has no name.
        if let Some(from) = lock::promoted_from(file, lock, pool)
            && lock::is_pinnable(pool)
            && facts.named(id).name.is_some()
        {
            let message = format!("its images are promoted from {from}, and none has been for these image settings");
            let how = if file.promotion.is_some() { "pin" } else { "pin --from FILE" };
            section.error(
                "image",
                message,
                format!("run `poolwright {how}`, and commit the lock file with this change"),
            );
        }
        let own = pool.image.ssm_parameter.as_ref().map(|_| "image.ssmParameter holds it");
        return found(id, ImageOrigin::Published, own.unwrap_or("it is the newest for the pool's image settings"));
    };
    warn_of_parameter(pool, facts, kept, section);
    if pool.image.update == Update::Pinned {
        note_newer(facts, kept, newest(file, pool, facts).filter(|_| !is_promoted), section);
    } else if let Some((id, reason)) = follow::next(pool, &names.group, kept, (facts, live), section) {
        return Some((id, ImageOrigin::FollowNodes, reason));
    }
    found(kept, ImageOrigin::Applied, "it was last applied for the pool's image settings")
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
    let first = pool.first_instance_type();
    if !applied.is_some_and(|(stamp, name)| stamp.image_source == standard && Some(name.as_str()) == first) {
        return wanted;
    }
    if pool.ami_id.is_none() {
        let message = "the pool keeps the standard image, which has no drivers for its accelerators";
        section.warning("image", message, "write image.variant: any but standard replaces the nodes");
    }
    Variant::Standard
}

/// The cluster's own version is left out, so that upgrading the control plane replaces no node.
fn source(file: &File, pool: &Pool, facts: &Facts, variant: Variant) -> String {
    source_at(file.written_version(pool).as_deref(), pool, facts, variant)
}

/// A stored format.
fn source_at(kubernetes: Option<&str>, pool: &Pool, facts: &Facts, variant: Variant) -> String {
    let written = json!({
        "family": pool.image.family,
        "arch": architecture::arch(pool, facts),
        "variant": variant,
        "version": pool.image.version,
        "kubernetesVersion": kubernetes,
        "ssmParameter": pool.image.ssm_parameter,
    });
    digest::of_value(&written, SOURCE_DIGITS)
}

fn versions<'a>(live: &'a Live, names: &PoolNames) -> impl Iterator<Item = &'a Version> + use<'a> {
    let in_use = live.groups.get(&names.group).and_then(|group| live.version(group.launch.as_ref()?));
    let newest_first = live.versions.get(&names.template).into_iter().flat_map(|versions| versions.values().rev());
    // Outside a rollout, a group on an older version than its nodes was pointed back by hand. Prefer the nodes'
    // version, so that the edit does not change their image.
    let group = live.groups.get(&names.group);
    let at_rest = group.filter(|group| [marks::ROLLOUT, marks::FAILED].iter().all(|mark| group.tag(mark).is_none()));
    let running =
        at_rest.into_iter().flat_map(|group| group.running()).filter_map(|it| live.version(it.launch.as_ref()?));
    let is_ahead = |version: &&Version| {
        version.stamp.is_some()
            && in_use.is_some_and(|it| it.template == version.template && it.number < version.number)
    };
    let ahead = running.filter(is_ahead).max_by_key(|version| version.number);
    // The newest version for earlier image settings may be one whose canary failed.
    let is_ours = in_use.is_some_and(|it| it.stamp.is_some());
    let proven = group.filter(|_| is_ours).map(|group| {
        let all = newest_first.clone();
        all.filter(move |version| has_run(live, group, version))
    });
    ahead.into_iter().chain(in_use).chain(proven.into_iter().flatten()).chain(newest_first)
}

/// Whether a node runs `version`, or the whole pool once did.
fn has_run(live: &Live, group: &Group, version: &Version) -> bool {
    let earlier = live.templates.get(&version.template).and_then(|it| it.tags.get(marks::EARLIER));
    let key = |stamp: &Stamp| key_of(&stamp.fingerprint, group.spec.mixed_instances.as_ref());
    let launch = version.launch();
    group.running().any(|instance| instance.launch.as_ref() == Some(&launch))
        || earlier.zip(version.stamp.as_ref()).is_some_and(|(keys, stamp)| keys.contains(&key(stamp)))
}

/// The image that the pool was last given, and any that it had under the file's image settings, as after a revert.
pub(super) fn applied<'a>(
    file: &File,
    pool: &Pool,
    facts: &Facts,
    live: &'a Live,
    names: &PoolNames,
) -> Vec<&'a String> {
    let last = versions(live, names).filter(|it| it.stamp.is_some()).find_map(|it| it.data.image_id.as_ref());
    let under = |variant| last_applied(live, names, &source(file, pool, facts, variant));
    [last, under(family::variant(pool)), under(Variant::Standard)].into_iter().flatten().collect()
}

fn last_applied<'a>(live: &'a Live, names: &PoolNames, source: &str) -> Option<&'a String> {
    versions(live, names)
        .filter(|version| version.stamp.as_ref().is_some_and(|stamp| stamp.image_source == source))
        .find_map(|version| version.data.image_id.as_ref())
        .filter(|id| !id.starts_with(ALIAS))
}

fn newest<'a>(file: &File, pool: &Pool, facts: &'a Facts) -> Option<&'a String> {
    facts.parameters.get(&parameter(file, pool, facts)?).filter(|value| is_image_id(value))
}

/// What is wrong with the pool's own parameter, and what to do. Its value is never shown, since it may be a secret.
fn parameter_fault(pool: &Pool, facts: &Facts) -> Option<(String, &'static str)> {
    let name = pool.image.ssm_parameter.as_ref()?;
    match facts.parameters.get(name) {
        None => Some((
            format!("the SSM parameter {name} does not exist"),
            "check its name and region; a parameter that another account shares goes by its ARN",
        )),
        Some(value) if !is_image_id(value) => Some((
            format!("the SSM parameter {name} does not hold an image id"),
            "it has to be a String with nothing but an id, such as ami-0123456789abcdef0",
        )),
        Some(_) => None,
    }
}

/// Only a warning, since the pool has an image, and an error would stop every command for every pool.
fn warn_of_parameter(pool: &Pool, facts: &Facts, kept: &str, section: &mut Section) {
    if let Some((fault, hint)) = parameter_fault(pool, facts) {
        section.warning("image.ssmParameter", format!("{fault}; {kept} is kept"), hint);
    }
}

/// The image that is published for the pool now, checked.
pub fn published<'a>(file: &File, pool: &Pool, facts: &'a Facts, section: &mut Section) -> Option<&'a String> {
    let id = newest(file, pool, facts);
    match (id, parameter_fault(pool, facts)) {
        (Some(id), _) => check_described(facts, pool, id, section),
        (None, Some((fault, hint))) => section.error("image.ssmParameter", fault, hint),
        (None, None) => section.error(
            "image",
            format!("no image is published at the SSM parameter {}", parameter(file, pool, facts).unwrap_or_default()),
            "check kubernetesVersion, image.variant and image.version, or give amiId",
        ),
    }
    id
}

fn note_newer(facts: &Facts, kept: &str, newest: Option<&String>, section: &mut Section) {
    if let Some(newest) = newest.filter(|newest| *newest != kept) {
        let notice = Diagnostic::notice(format!("a newer image is published, {}; {kept} is kept", facts.named(newest)));
        section.add(notice.hint("to move to it, which replaces nodes, run `poolwright pin` and commit the lock file"));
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
