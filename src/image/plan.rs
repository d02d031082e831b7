//! A group's move to another image, as the plan shows it, and the record of since when all its nodes have run one.

use crate::model::fingerprint::Input;
use crate::model::image::{ImageMove, ImageOrigin};
use crate::model::live::Launch;
use crate::model::marks;
use crate::model::plan::Notice;
use crate::model::soak::{self, Record};
use crate::model::write::Write;
use crate::plan::nodes::{self, Freshness};
use crate::plan::pool::Pool;
use crate::plan::record;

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

/// Whether the group launches the file's image, has nodes, and has none on another image.
fn all_run_it(pool: &Pool<'_>) -> bool {
    let has_it = |launch: &Option<Launch>| {
        let version = launch.as_ref().and_then(|launch| pool.live.version(launch));
        version.is_some_and(|version| version.data.image_id == pool.desired.template.image_id)
    };
    pool.group.is_some_and(|it| {
        has_it(&it.launch) && it.running().next().is_some() && it.running().all(|it| has_it(&it.launch))
    })
}

fn record_holds(pool: &Pool<'_>) -> bool {
    let template = pool.live.templates.get(&pool.desired.names.template);
    let record = template.zip(pool.desired.template.image_id.as_ref()).and_then(|(it, id)| Record::of(&it.tags, id));
    record.is_some() && all_run_it(pool)
}

/// The write that begins the record, for when every node has the file's image. Only a lock file's image can be
/// promoted, so no other has one.
fn begin_record(pool: &Pool<'_>, rolled: bool) -> Option<Write> {
    let image = pool.desired.template.image_id.as_ref().filter(|_| pool.desired.image.origin == ImageOrigin::Lock)?;
    let value = (!record_holds(pool)).then(|| Record { image, time: pool.inputs.now, rolled }.to_string())?;
    record::put(pool, [(soak::KEY.to_owned(), value)].into()).pop()
}

/// What is known before the run changes anything: that the time counts from now, or that it no longer counts.
pub fn known_record(pool: &Pool<'_>) -> Option<Write> {
    // A rollout may have been killed between its last node and its record.
    let rolled = pool.group.is_some_and(|it| it.tag(marks::ROLLOUT).is_some());
    if all_run_it(pool) && !leaves_zero(pool) { begin_record(pool, rolled) } else { end_record(pool) }
}

fn end_record(pool: &Pool<'_>) -> Option<Write> {
    pool.recorded(soak::KEY)?;
    record::put(pool, [(soak::KEY.to_owned(), String::new())].into()).pop()
}

/// Whether the minimum is raised from 0. The group may have been empty, and would no longer show it.
fn leaves_zero(pool: &Pool<'_>) -> bool {
    pool.sizes.min > 0 && pool.group.is_some_and(|it| it.spec.min_size == 0)
}

/// For `scale` and `--only-grow`, which write no other record first.
pub fn record_before_growth(pool: &Pool<'_>) -> Option<Write> {
    end_record(pool).filter(|_| leaves_zero(pool))
}

/// The record for the end of a rollout that leaves no node outdated.
pub fn record_after_rollout(pool: &Pool<'_>) -> Option<Write> {
    let has_nodes = pool.group.is_some_and(|it| it.running().next().is_some());
    begin_record(pool, true).filter(|_| has_nodes && !all_run_it(pool))
}

/// The record for the end of a run that makes the pool's group, with nodes.
pub fn record_after_creation(pool: &Pool<'_>) -> Option<Write> {
    begin_record(pool, false).filter(|_| pool.group.is_none() && pool.sizes.min > 0)
}
