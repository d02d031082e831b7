//! Plans a group's warm pool. Warm instances keep the version they launched from, so an outdated warm pool is rebuilt.

use super::nodes::{self, Freshness};
use super::pool::Pool;
use super::step::Step;
use crate::diff;
use crate::model::fingerprint::Input;
use crate::model::image::ALIAS;
use crate::model::marks::RolloutMark;
use crate::model::plan::{Action, Kind, Phase};
use crate::model::words;
use crate::model::write::GroupWrite;
use crate::rollout::plan::Rollout;

pub fn step(pool: &Pool<'_>, rollout: &Rollout) -> Option<Step> {
    let live = pool.group.and_then(|group| group.warm_pool.as_ref()).filter(|warm| !warm.deleting);
    let desired = pool.desired.warm_pool.as_ref();
    let step = |action| {
        let fields = diff::fields("", &live.map(|warm| &warm.spec), &desired);
        pool.step(Phase::WarmPools, action, Kind::WarmPool).fields(fields)
    };
    let dropped = rollout.drops_warm_pool;
    let delete = (!dropped).then(|| pool.group_write(GroupWrite::DeleteWarmPool));
    let put = desired.map(|spec| pool.group_write(GroupWrite::PutWarmPool(spec.clone())));
    // The instances of a mixed group hibernate only if the version that it launches says so.
    let cannot_hibernate =
        pool.desired.template.hibernation && pool.launched_version().is_some_and(|version| !version.data.hibernation);
    match (live, desired) {
        (None, None) => None,
        (Some(_), None) => Some(step(Action::Delete).writes(delete)),
        // Only poolwright's template versions stop a warming instance from joining the cluster. A user's own check for
        // that is a boot setting, so the version's boot settings must be current too.
        (None, Some(_)) => {
            let ungated = match nodes::of_version(pool.desired, pool.launched_version()) {
                Freshness::Current => false,
                Freshness::Outdated(inputs) => inputs.contains(&Input::Boot),
                Freshness::Unknown | Freshness::Superseded => true,
            };
            // AWS refuses a warm pool while the group still looks its image up at launch.
            let image = pool.launched_version().and_then(|version| version.data.image_id.as_ref());
            let unfit = ungated || cannot_hibernate || image.is_some_and(|id| id.starts_with(ALIAS));
            let mark = pool.group.and_then(RolloutMark::read);
            let launches = pool.group.and_then(|group| group.launch.clone());
            let unproven = mark.is_some_and(|mark| ![mark.good, mark.proven].contains(&launches));
            let held = rollout.held.clone().filter(|_| unfit || unproven);
            let mut step = step(Action::Create).writes(put).pending(held);
            step.work.needs_rollout = unfit;
            Some(step)
        }
        (Some(warm), Some(_)) if dropped || (rollout.held.is_none() && has_stale_instances(pool)) => {
            let detail = match warm.size {
                0 => "the warm pool is dropped first and rebuilt here".to_owned(),
                1 => "1 outdated warm instance is dropped first and rebuilt here".to_owned(),
                size => format!("{} are dropped first and rebuilt here", words::count(size, "outdated warm instance")),
            };
            let origin = pool.step(Phase::WarmPools, Action::Replace, Kind::LaunchTemplate).change.origin;
            Some(step(Action::Replace).origin(origin).detail(detail).writes(delete.into_iter().chain(put)))
        }
        (Some(_), Some(_)) => {
            step(Action::Update).writes(put).pending(rollout.held.clone().filter(|_| cannot_hibernate)).if_needed()
        }
    }
}

fn has_stale_instances(pool: &Pool<'_>) -> bool {
    let mut instances = pool.live.warm_instances.get(&pool.desired.names.group).into_iter().flatten();
    instances.any(|instance| nodes::freshness(pool.live, pool.desired, instance) != Freshness::Current)
}
