//! Plans a group's minimum and maximum size. Growth is immediate, shrinking drains nodes, and `scale` overrides both.

use super::options::Scale;
use super::pool::{self, Pool, new_override, override_in_force};
use super::step::Step;
use super::{record, section};
use crate::diagnostic::Diagnostic;
use crate::diff;
use crate::model::job::{Goal, Job};
use crate::model::live::Group;
use crate::model::marks;
use crate::model::plan::{Action, Field, Kind, Notice, Origin, Pending, Phase};
use crate::model::sizes::{Override, Sizes};
use crate::model::spec::LAUNCH;
use crate::model::work::Growth;
use crate::model::write::{GroupUpdate, GroupWrite};
use crate::rollout::plan::jobs;

pub fn notice(pool: &Pool<'_>) -> Option<Notice> {
    let file = Sizes::of(&pool.desired.group);
    let message = format!("{}; the file has min {}, max {}", override_in_force(pool)?, file.min, file.max);
    Some(Notice::warning(Some(pool.name()), message))
}

/// Whether a difference in the sizes comes from an edit by hand or from an unapplied commit.
pub fn origin(pool: &Pool<'_>) -> Origin {
    match pool.recorded(marks::SIZES).and_then(Sizes::parse) {
        Some(applied) if applied == pool.sizes => Origin::Edited,
        Some(_) => Origin::Unapplied,
        None if pool.group.and_then(Override::read).is_some() => Origin::Unapplied,
        None => pool::origin(pool, section::Section::Group),
    }
}

fn fields(before: Sizes, after: Sizes) -> Vec<Field> {
    let (min, max) = (diff::field("minSize", &before.min, &after.min), diff::field("maxSize", &before.max, &after.max));
    max.into_iter().chain(min).collect()
}

/// The part of the change in sizes that raises them.
pub fn growth(pool: &Pool<'_>, group: &Group) -> Option<Growth> {
    let live = Sizes::of(&group.spec);
    let grown = live.at_least(pool.sizes);
    let raised = |before: u32, after: u32| (after > before).then_some(after);
    let update = GroupUpdate {
        min_size: raised(live.min, grown.min),
        max_size: raised(live.max, grown.max),
        ..GroupUpdate::default()
    };
    let expired = Override { sizes: pool.sizes, until: pool.inputs.now, file: vec![pool.sizes] };
    let notice = (override_in_force(pool).is_none() && pool.inputs.options.scale.is_none()).then(|| expired.write());
    let writes = notice.into_iter().chain([GroupWrite::from(update)]).map(|write| pool.group_write(write));
    let writes = crate::image::plan::record_before_growth(pool).into_iter().chain(writes);
    let record = (grown == pool.sizes).then(|| record::sizes(pool)).flatten();
    // A node that launched into a subnet which the file drops would keep its zone from being removed.
    let must_wait = pool.inputs.options.scale.is_none() && !group.spec.subnets.is_subset(&pool.desired.group.subnets);
    (grown != live && group.tag(marks::POOL).is_some() && !must_wait)
        .then(|| Growth { writes: writes.chain(record).collect(), fields: fields(live, grown) })
}

/// The job that lowers the maximum or clears leftover scale-in protection, and how many nodes it has to drain.
///
/// When the maximum drops below the group's size, AWS terminates the excess undrained. cluster-autoscaler can grow the
/// group at any moment, so lowering the maximum needs a job even while the group is small enough.
pub fn resize(pool: &Pool<'_>, group: &Group) -> Option<(Job, usize)> {
    let Sizes { min: min_size, max: max_size } = pool.sizes;
    let size = group.counted();
    let lowers = max_size < group.spec.max_size && (size > 0 || group.desired_capacity > 0);
    let protected = group.tag(marks::PROTECTED).is_some();
    let stays = if protected { group.desired_capacity.clamp(min_size, max_size.max(min_size)) } else { max_size };
    let keeps_nodes = lowers && pool.inputs.options.unattended && origin(pool) == Origin::Edited;
    let job = || Job { keeps_nodes, ..jobs::for_pool(pool, group, Goal::Resize { min_size, max_size }) };
    (lowers || protected).then(|| (job(), size.saturating_sub(stays as usize)))
}

pub fn shrink(pool: &Pool<'_>, group: &Group, job: Job, excess: usize) -> Step {
    let (grown, wanted) = (Sizes::of(&group.spec).at_least(pool.sizes), pool.sizes);
    pool.step(Phase::Cleanup, Action::Update, Kind::AutoScalingGroup)
        .origin(origin(pool))
        .fields(diff::field("minSize", &grown.min, &wanted.min))
        .fields(diff::field("maxSize", &grown.max, &wanted.max))
        .fields(protection_field(group))
        .removes_nodes(excess, job.policy.allowance(wanted.max, group.balanced()).width())
        .pending(job.keeps_nodes.then(|| Pending::deferred(Pending::UNATTENDED)))
        .pending(jobs::cannot_remove(pool.inputs, group, &job.policy))
        .job(job, record::sizes(pool))
}

/// The one step of `apply --only-grow`.
pub fn only_growth(pool: &Pool<'_>) -> Option<Step> {
    let growth = growth(pool, pool.group?)?;
    let step = pool.step(Phase::Groups, Action::Update, Kind::AutoScalingGroup).origin(origin(pool));
    Some(step.fields(growth.fields.clone()).writes(growth.writes.clone()).growth(Some(growth)))
}

/// The steps of `scale`. The override and any growth need no Lease; a lower size is a change like any other.
pub fn scale(pool: &Pool<'_>, scale: Scale) -> Result<Vec<Step>, Diagnostic> {
    let group = pool.group.filter(|group| group.tag(marks::POOL).is_some()).ok_or_else(|| {
        Diagnostic::error(format!("pool {} has no group yet", pool.name())).hint("run `poolwright apply` first")
    })?;
    let (set, detail) = match scale {
        Scale::Set { min, max, lasts } => {
            let set = new_override(pool, group, min, max, lasts);
            (Some(set.clone()), format!("overrides the file's sizes until {}", set.until))
        }
        Scale::Clear => (None, "goes back to the file's sizes".to_owned()),
    };
    let mark =
        set.as_ref().map(Override::write).or_else(|| group.tag(marks::SCALE).map(|_| marks::remove(marks::SCALE)));
    let is_marked = mark.is_some();
    let (live, grown) = (Sizes::of(&group.spec), Sizes::of(&group.spec).at_least(pool.sizes));
    let unchanged =
        Growth { writes: Vec::from_iter(record::sizes(pool).filter(|_| live == pool.sizes)), fields: Vec::new() };
    let mut first = growth(pool, group).unwrap_or(unchanged);
    first.writes.splice(..0, mark.map(|mark| pool.group_write(mark)));
    // An abandoned deletion leaves the Launch process suspended, which would stop the group from growing.
    if group.spec.suspends_launch() && !pool.desired.group.suspends_launch() && grown != live {
        first.writes.push(pool.group_write(GroupWrite::ResumeProcesses([LAUNCH.to_owned()].into())));
        first.fields.extend(diff::field("suspendedProcesses", &[LAUNCH], &Vec::<String>::new()));
    }
    let step = |phase| pool.step(phase, Action::Update, Kind::AutoScalingGroup).origin(Origin::Unapplied);
    let mut resized = resize(pool, group).filter(|_| pool.sizes.max < live.max);
    resized.iter_mut().for_each(|(job, _)| job.known_overrides.extend(set.clone()));
    let Sizes { min: min_size, max: max_size } = pool.sizes;
    let lowered = step(Phase::Groups).fields(fields(grown, pool.sizes));
    let second = match resized {
        Some((job, 0)) => Some(lowered.job(job, record::sizes(pool))),
        Some((job, excess)) => Some(shrink(pool, group, job, excess).origin(Origin::Unapplied)),
        None => {
            let update = GroupUpdate { min_size: Some(min_size), max_size: Some(max_size), ..GroupUpdate::default() };
            lowered.writes([pool.group_write(GroupWrite::from(update))]).writes(record::sizes(pool)).if_needed()
        }
    };
    let first = step(Phase::Groups)
        .detail(detail)
        .fields(first.fields.clone())
        .writes(first.writes.clone())
        .growth(Some(first));
    Ok(if is_marked { Some(first) } else { first.if_needed() }.into_iter().chain(second).collect())
}

/// The plan field for scale-in protection that poolwright set. A saved plan need not list it.
pub const PROTECTION_FIELD: &str = "protectedByPoolwright";

/// Shows the scale-in protection that an interrupted run left.
pub fn protection_field(group: &Group) -> Option<Field> {
    diff::field(PROTECTION_FIELD, &group.tag(marks::PROTECTED).is_some(), &false)
}
