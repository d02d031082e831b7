//! A group's move to another image, as the plan records it.

use crate::model::fingerprint::Input;
use crate::model::image::ImageMove;
use crate::model::plan::Notice;
use crate::plan::nodes::{self, Freshness};
use crate::plan::pool::Pool;

pub fn movement(pool: &Pool<'_>) -> Option<ImageMove> {
    let launched = pool.launched_version()?;
    let (before, after) = (launched.data.image_id.as_ref()?, pool.desired.template.image_id.as_ref()?);
    let standing = nodes::of_version(pool.desired, Some(launched));
    (before != after).then(|| ImageMove {
        pool: pool.name().clone(),
        before: pool.inputs.facts.named(before),
        after: pool.inputs.facts.named(after),
        origin: pool.desired.image.origin,
        reason: pool.desired.image.reason.clone(),
        replaces_nodes: matches!(standing, Freshness::Outdated(inputs) if inputs.contains(&Input::Image)),
    })
}

/// The fields of a change give only ids, which tell a reviewer nothing.
pub fn notice(ImageMove { pool, before, after, reason, replaces_nodes, .. }: &ImageMove) -> Notice {
    let effect = if *replaces_nodes { "" } else { "; no running node is replaced for it" };
    Notice::note(Some(pool), format!("the image moves from {before} to {after}: {reason}{effect}"))
}
