//! A pool's group: everything about it but what it launches and its warm pool.

use std::collections::BTreeSet;

use super::step::{Pool, Step};
use super::{jobs, tags};
use crate::diff;
use crate::model::job::{Goal, Job};
use crate::model::live::{Group, Launch};
use crate::model::marks;
use crate::model::plan::{Action, Field, Kind, Origin, Pending, Phase};
use crate::model::spec::{GroupSpec, Hooks};
use crate::model::words;
use crate::model::write::{BALANCERS_PER_CALL, GroupUpdate, GroupWrite};

/// The way round a change that AWS would make by terminating nodes.
pub const USE_A_NEW_POOL: &str =
    "add a pool with the new settings under another name, with `replaces:` naming this one, and remove this one";

/// Our own protection, which a saved plan need not have foreseen.
pub const PROTECTION_FIELD: &str = "protectedByPoolwright";

pub fn steps(pool: &Pool<'_>, launch: &Launch) -> Vec<Step> {
    match pool.group {
        None => vec![create(pool, launch)],
        Some(group) => update(pool, group),
    }
}

fn create(pool: &Pool<'_>, launch: &Launch) -> Step {
    let desired = &pool.desired.group;
    let (mut batches, tag_fields) = tags::for_new_group(pool);
    let first = if batches.is_empty() { Default::default() } else { batches.remove(0) };
    let mut created = GroupSpec { suspended_processes: BTreeSet::new(), metrics: BTreeSet::new(), ..desired.clone() };
    if batches.iter().flatten().any(|(_, tag)| tag.propagate) {
        // Instances inherit only the tags that the group has when they launch.
        created.min_size = 0;
    }
    let hooks = pool.desired.hooks.clone();
    let mut writes =
        vec![GroupWrite::Create { spec: Box::new(created.clone()), launch: launch.clone(), tags: first, hooks }];
    writes.extend(batches.into_iter().map(GroupWrite::PutTags));
    writes.extend(writes_between(&created, desired));
    pool.step(Phase::Groups, Action::Create, Kind::AutoScalingGroup)
        .fields(diff::fields("", &(), desired))
        .fields(diff::fields("lifecycleHooks", &(), &pool.desired.hooks))
        .fields(tag_fields)
        .writes(writes.into_iter().map(|write| pool.group_write(write)))
}

fn update(pool: &Pool<'_>, group: &Group) -> Vec<Step> {
    let (live, desired) = (&group.spec, &pool.desired.group);
    let step = |phase| pool.step(phase, Action::Update, Kind::AutoScalingGroup);
    let mut steps = Vec::new();
    let mut now = GroupSpec { mixed_instances: live.mixed_instances.clone(), ..desired.clone() };

    if let Some(refusal) = removed_zone(pool, group, step(Phase::Groups).change.origin) {
        now.subnets.clone_from(&live.subnets);
        let subnets = diff::field("subnets", &live.subnets, &desired.subnets);
        steps.push(step(Phase::Groups).fields(subnets).pending(Some(refusal)));
    }
    let (shrink, guard) = match resize(pool, group) {
        Some((job, 0)) => (None, Some(job)),
        Some((job, excess)) => (Some(shrink(pool, group, job, excess)), None),
        None => (None, None),
    };
    // A job writes the sizes itself, once the instances are protected.
    let old_sizes = GroupSpec { min_size: live.min_size, max_size: live.max_size, ..now.clone() };
    let written = if shrink.is_some() || guard.is_some() { &old_sizes } else { &now };
    let shown = if shrink.is_some() { &old_sizes } else { &now };
    steps.extend(shrink);

    let no_hooks = Hooks::new();
    let hooks = pool.live.hooks.get(&group.name).unwrap_or(&no_hooks);
    let mut tags = tags::changes(pool, group);
    if let Some(refusal) = tags.refusal.take() {
        steps.extend(step(Phase::Groups).fields(std::mem::take(&mut tags).fields).pending(Some(refusal)).if_needed());
    }
    let writes =
        writes_between(live, written).into_iter().chain(hook_writes(hooks, &pool.desired.hooks)).chain(tags.writes);
    let main = step(Phase::Groups)
        .fields(diff::fields("", live, shown))
        .fields(diff::fields("lifecycleHooks", hooks, &pool.desired.hooks))
        .fields(tags.fields)
        .writes(writes.map(|write| pool.group_write(write)));
    let main = match guard {
        Some(job) => main.fields(protection_field(group)).job(job, []),
        None => main,
    };
    main.if_needed().into_iter().chain(steps).collect()
}

/// The job for a lower maximum or for protection left behind, and how many nodes it has to drain.
///
/// AWS answers a maximum below the group's size by terminating the excess, undrained. cluster-autoscaler can
/// bring that about at any moment, so a lower maximum is a job even while the group is small enough.
fn resize(pool: &Pool<'_>, group: &Group) -> Option<(Job, usize)> {
    let GroupSpec { min_size, max_size, .. } = pool.desired.group;
    let size = group.counted();
    let lowers = max_size < group.spec.max_size && (size > 0 || group.desired_capacity > 0);
    let protected = group.tag(marks::PROTECTED).is_some();
    let stays = if protected { group.desired_capacity.clamp(min_size, max_size.max(min_size)) } else { max_size };
    let job = || jobs::for_pool(pool, group, Goal::Resize { min_size, max_size });
    (lowers || protected).then(|| (job(), size.saturating_sub(stays as usize)))
}

fn shrink(pool: &Pool<'_>, group: &Group, job: Job, excess: usize) -> Step {
    let (live, desired) = (&group.spec, &pool.desired.group);
    pool.step(Phase::Cleanup, Action::Update, Kind::AutoScalingGroup)
        .fields(diff::field("minSize", &live.min_size, &desired.min_size))
        .fields(diff::field("maxSize", &live.max_size, &desired.max_size))
        .fields(protection_field(group))
        .removes_nodes(excess, job.policy.allowance(desired.max_size, group.balanced()).width())
        .pending(jobs::cannot_remove(pool.inputs, group, &job.policy))
        .job(job, [])
}

/// Shows the scale-in protection that an interrupted run left.
pub fn protection_field(group: &Group) -> Option<Field> {
    diff::field(PROTECTION_FIELD, &group.tag(marks::PROTECTED).is_some(), &false)
}

/// AWS replaces the instances of a zone that a group loses, undrained.
fn removed_zone(pool: &Pool<'_>, group: &Group, origin: Origin) -> Option<Pending> {
    let desired = &pool.desired.group.subnets;
    let staying: BTreeSet<&String> = desired.iter().filter_map(|id| pool.inputs.facts.subnet_zones.get(id)).collect();
    let removed: Vec<&String> = group.zones.iter().filter(|zone| !staying.contains(zone)).collect();
    // A zone that was added by hand and is still empty can simply go again.
    let at_risk = group.running().any(|instance| origin != Origin::Edited || removed.contains(&&instance.zone));
    (group.spec.subnets != *desired && !removed.is_empty() && at_risk).then(|| {
        Pending::blocked(format!(
            "without zone {} AWS would terminate nodes undrained; {USE_A_NEW_POOL}",
            words::some_of(removed)
        ))
    })
}

fn writes_between(before: &GroupSpec, after: &GroupSpec) -> Vec<GroupWrite> {
    fn changed<T: Clone + PartialEq>(before: &T, after: &T) -> Option<T> {
        (before != after).then(|| after.clone())
    }
    fn added(before: &BTreeSet<String>, after: &BTreeSet<String>, per_call: usize) -> Vec<BTreeSet<String>> {
        let added: Vec<String> = after.difference(before).cloned().collect();
        added.chunks(per_call).map(|batch| batch.iter().cloned().collect()).collect()
    }
    let GroupSpec {
        min_size,
        max_size,
        subnets,
        // It is written with the template version.
        mixed_instances: _,
        capacity_rebalance,
        max_instance_lifetime,
        target_groups,
        load_balancers,
        suspended_processes,
        metrics,
    } = after;
    let update = GroupUpdate {
        min_size: changed(&before.min_size, min_size),
        max_size: changed(&before.max_size, max_size),
        subnets: changed(&before.subnets, subnets),
        launch: None,
        capacity_rebalance: changed(&before.capacity_rebalance, capacity_rebalance),
        max_instance_lifetime: changed(&before.max_instance_lifetime, max_instance_lifetime)
            .map(Option::unwrap_or_default),
    };
    let mut writes = Vec::new();
    // AZRebalance has to be off before a zone is added, or AWS moves nodes into it undrained.
    writes.extend(
        added(&before.suspended_processes, suspended_processes, usize::MAX)
            .into_iter()
            .map(GroupWrite::SuspendProcesses),
    );
    writes.extend((update != GroupUpdate::default()).then_some(GroupWrite::Update(update)));
    type Call = fn(BTreeSet<String>) -> GroupWrite;
    let sets: [(_, _, _, Call); 7] = [
        (suspended_processes, &before.suspended_processes, usize::MAX, GroupWrite::ResumeProcesses),
        (&before.metrics, metrics, usize::MAX, GroupWrite::EnableMetrics),
        (metrics, &before.metrics, usize::MAX, GroupWrite::DisableMetrics),
        (&before.target_groups, target_groups, BALANCERS_PER_CALL, GroupWrite::AttachTargetGroups),
        (&before.load_balancers, load_balancers, BALANCERS_PER_CALL, GroupWrite::AttachLoadBalancers),
        (target_groups, &before.target_groups, BALANCERS_PER_CALL, GroupWrite::DetachTargetGroups),
        (load_balancers, &before.load_balancers, BALANCERS_PER_CALL, GroupWrite::DetachLoadBalancers),
    ];
    for (from, until, per_call, call) in sets {
        writes.extend(added(from, until, per_call).into_iter().map(call));
    }
    writes
}

fn hook_writes(before: &Hooks, after: &Hooks) -> Vec<GroupWrite> {
    let put = after.iter().filter(|(name, hook)| before.get(*name) != Some(hook));
    let delete = before.keys().filter(|name| !after.contains_key(*name)).cloned().map(GroupWrite::DeleteHook);
    put.map(|(name, hook)| GroupWrite::PutHook(name.clone(), hook.clone())).chain(delete).collect()
}
