//! What a group launches: the template version, and the mix of instances.

use std::collections::BTreeSet;

use super::nodes::{self, Freshness};
use super::pool::{self, Pool};
use super::section::Section;
use super::step::Step;
use super::version::{self, Target};
use crate::diff;
use crate::model::live::{Group, Launch, Live};
use crate::model::plan::{Action, Kind, Pending, Phase};
use crate::model::spec::MixedInstances;
use crate::model::write::{GroupUpdate, GroupWrite};

/// The write that makes a group launch `launch`.
pub fn write(launch: &Launch, mixed: Option<&MixedInstances>) -> GroupWrite {
    GroupWrite::from(GroupUpdate { launch: Some((launch.clone(), mixed.cloned())), ..GroupUpdate::default() })
}

/// The write that takes `group` back to the version `good`, with the mix that it has. The version of a pool that chose by
/// attribute names no type, so once the group has lost its mix, it gets the types that run on that version.
pub fn write_back(live: &Live, group: &Group, good: &Launch) -> GroupWrite {
    let lacks_type = live.version(good).is_some_and(|it| it.data.instance_type.is_none());
    let running = group.running().filter(|it| lacks_type && it.launch.as_ref() == Some(good));
    let types = Vec::from_iter(running.map(|it| it.instance_type.clone()).collect::<BTreeSet<_>>());
    let stand_in = (!types.is_empty()).then(|| MixedInstances::of_types(types));
    write(good, group.spec.mixed_instances.as_ref().or(stand_in.as_ref()))
}

/// The step that makes the group launch the target version, with the file's mix of instances.
pub fn point(pool: &Pool<'_>, group: &Group, target: &Target) -> Option<Step> {
    let mixed = &pool.desired.group.mixed_instances;
    let before = pool.live.launch_of(group);
    let repoints = before != Some(&target.launch) || !target.exists;
    let (phase, section) = if repoints { (Phase::Rollout, Section::Template) } else { (Phase::Groups, Section::Group) };
    let mut step = pool.step(phase, Action::Update, Kind::AutoScalingGroup).origin(pool::origin(pool, section));
    if repoints {
        let source = before.map(|launch| &launch.template).or(group.launch_configuration.as_ref());
        let version = before.map(|launch| launch.version.to_string());
        step = step.fields(diff::field("launchTemplate", &source, &target.launch.template)).fields(diff::field(
            "launchTemplateVersion",
            &version,
            &target.launch.version.to_string(),
        ));
        if target.exists {
            // The version exists already, so no template change in this plan shows how it differs.
            step = step.fields(version::fields(pool, version::launched(pool).as_deref()));
        }
    }
    let mut mix = diff::fields("mixedInstances", &group.spec.mixed_instances, mixed);
    let dropped_type = |before: &MixedInstances, after: &MixedInstances| {
        after.is_list() && before.instance_types.iter().any(|it| !after.instance_types.contains(it))
    };
    let narrows = group
        .spec
        .mixed_instances
        .as_ref()
        .zip(mixed.as_ref())
        .is_some_and(|(before, after)| dropped_type(before, after));
    let rules_out = group.running().any(|it| pool.desired.ruled_out.contains(&it.instance_type));
    for field in &mut mix {
        field.replaces_nodes = (narrows && field.path.ends_with(".instanceTypes"))
            || (rules_out && field.path.contains(".instanceRequirements."));
    }

    // Warm instances keep their launch settings and serve the next scale-up, so outdated ones have to be deleted.
    let stale = repoints || narrows || pool.desired.warm_pool.is_none();
    let drop = (stale && group.warm_pool.is_some()).then_some(GroupWrite::DeleteWarmPool);
    let writes = drop.into_iter().chain([write(&target.launch, mixed.as_ref())]).map(|write| pool.group_write(write));
    step.fields(mix).writes(writes).pending(changed_spot_mix(pool, group)).if_needed()
}

/// Points the group at the new version before its new settings launch instances. A group with no outdated nodes gets no
/// rollout, so instances launched from the old version would not be replaced.
pub fn point_before_filling(pool: &Pool<'_>, steps: &mut Vec<Step>) {
    let fills = pool.group.is_some_and(|group| {
        let held = group.spec.suspends_launch();
        let min_size = pool.sizes.min;
        group.running().all(|it| nodes::freshness(pool.live, pool.desired, it) == Freshness::Current)
            && (min_size > group.spec.min_size || (held && min_size > 0))
    });
    let first_in = |phase| {
        let is_update = |step: &Step| {
            step.change.kind == Kind::AutoScalingGroup && step.change.pending.is_none() && step.work.awaits.is_empty()
        };
        steps.iter().position(|step| step.change.phase == phase && is_update(step))
    };
    if fills && let (Some(settings), Some(point)) = (first_in(Phase::Groups), first_in(Phase::Rollout)) {
        let mut point = steps.remove(point);
        point.change.phase = Phase::Groups;
        // Growth now comes after this step, so a pause must not block the step.
        point.work.paused_by = None;
        steps.insert(settings, point);
    }
}

/// AWS brings a group to a new share of spot instances by terminating nodes, undrained.
fn changed_spot_mix(pool: &Pool<'_>, group: &Group) -> Option<Pending> {
    let now = group.desired_capacity.max(group.running().count() as u32);
    let differs = |size: u32| {
        let on_demand = |mixed: &Option<MixedInstances>| mixed.as_ref().map_or(size, |it| it.on_demand(size));
        on_demand(&group.spec.mixed_instances) != on_demand(&pool.desired.group.mixed_instances)
    };
    // A growth in the same commit may come first.
    ((differs(now) || differs(now.max(pool.sizes.min))) && group.running().next().is_some())
        .then(|| Pending::blocked(format!("for a new spot mix AWS would terminate nodes undrained; {USE_A_NEW_POOL}")))
}

/// The way round a change that AWS would make by terminating nodes.
pub const USE_A_NEW_POOL: &str =
    "add a pool with the new settings under another name, with `replaces:` naming this one, and remove this one";
