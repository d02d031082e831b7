//! Splits a rollout's change into parts, so that the same change can be recognised in pools that otherwise differ.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::progress::RolloutProgress;
use crate::model::fingerprint::Input;
use crate::model::ids::PoolName;
use crate::model::job::NodeChange;
use crate::model::live::{Launch, Version};
use crate::model::plan::Field;
use crate::plan::nodes::{self, Freshness};
use crate::plan::version;

/// Stands for any published image. One release has an AMI per architecture and variant, so ids cannot be compared.
const PUBLISHED_IMAGE: &str = "a published image";

pub fn of(progress: &RolloutProgress<'_>) -> NodeChange {
    let pool = progress.pool;
    let launches: BTreeSet<&Launch> =
        progress.outdated().filter_map(|instance| instance.launch.as_ref()).chain(progress.launched()).collect();
    let mut change = NodeChange::new();
    for version in launches.into_iter().filter_map(|launch| pool.live.version(launch)) {
        let Freshness::Outdated(inputs) = nodes::of_version(pool.desired, Some(version)) else { continue };
        let fields = version::differences(pool.desired, Some(version));
        change.extend(fields.iter().filter(|field| field.replaces_nodes).flat_map(parts));
        let is_published = inputs.contains(&Input::Image) && !pool.desired.image.is_own;
        change.extend(is_published.then(|| PUBLISHED_IMAGE.to_owned()));
    }
    let is_dropped = |name: &&String| {
        pool.desired.ruled_out.contains(*name) || pool.desired.listed_types().is_some_and(|it| !it.contains(name))
    };
    let types = progress.outdated().map(|instance| &instance.instance_type);
    change.extend(types.filter(is_dropped).map(|it| format!("instanceTypes -{it}")));
    let of_zones = across_zones(pool.name()).filter(|_| !change.is_empty());
    change.extend(of_zones);
    change
}

/// The part that every change to a zone of a `perZone` pool has, so that a stop holds its other zones whatever changed.
pub fn across_zones(pool: &PoolName) -> Option<String> {
    pool.zone().map(|_| format!("the zones of {}", pool.in_file()))
}

/// For a group that is not ours, whose versions have no fingerprints.
pub fn between(before: &Version, after: &Version) -> NodeChange {
    version::data_fields(Some(&before.data), &after.data).iter().flat_map(parts).collect()
}

/// The part that stands for a move to this image.
pub fn to_image(id: &str) -> String {
    format!("imageId {}", Value::from(id))
}

/// The parts of a changed field: a scalar's new value, or each word added to or removed from a list or document.
fn parts(field: &Field) -> Vec<String> {
    if !(field.document || field.before.is_array() || field.after.is_array()) {
        return vec![format!("{} {}", field.path, field.after)];
    }
    let mut counts: BTreeMap<String, i64> = BTreeMap::new();
    for (side, sign) in [(&field.before, -1), (&field.after, 1)].into_iter().filter(|(side, _)| !side.is_null()) {
        let text = side.as_str().map_or_else(|| side.to_string(), str::to_owned);
        for word in text.split(|it: char| !it.is_alphanumeric() && !"._/-".contains(it)) {
            *counts.entry(word.to_owned()).or_default() += sign;
        }
    }
    counts.retain(|word, count| *count != 0 && word.contains(char::is_alphanumeric));
    counts
        .into_iter()
        .map(|(word, count)| format!("{} {}{word}", field.path, if count > 0 { '+' } else { '-' }))
        .collect()
}
