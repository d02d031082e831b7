//! Plans a pool's Auto Scaling group, except for its launch template version and its warm pool.

use std::collections::BTreeSet;

use super::group_options::Options;
use super::launch::USE_A_NEW_POOL;
use super::others::{self, Names, Record};
use super::pool::Pool;
use super::sizes::{self, protection_field};
use super::step::Step;
use super::{record, tags};
use crate::diff;
use crate::model::live::{Group, Launch};
use crate::model::plan::{Action, Kind, Origin, Pending, Phase};
use crate::model::sizes::Sizes;
use crate::model::spec::{GroupOptions, GroupSpec, Hooks};
use crate::model::write::{BALANCERS_PER_CALL, GroupUpdate, GroupWrite};
use crate::model::{marks, words};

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
        // Create the group empty and grow it after tagging, because instances inherit tags only at launch.
        created.min_size = 0;
    }
    let hooks = pool.desired.hooks.clone();
    let mut writes =
        vec![GroupWrite::Create { spec: Box::new(created.clone()), launch: launch.clone(), tags: first, hooks }];
    writes.extend(batches.into_iter().map(GroupWrite::PutTags));
    writes.extend(Options::of(pool).update(&GroupOptions::of_new_group()));
    writes.extend(writes_between(&created, desired));
    pool.step(Phase::Groups, Action::Create, Kind::AutoScalingGroup)
        .fields(diff::fields("", &(), desired))
        .fields(diff::fields("", &(), &pool.desired.group_options))
        .fields(diff::fields("lifecycleHooks", &(), &pool.desired.hooks))
        .fields(tag_fields)
        .writes(writes.into_iter().map(|write| pool.group_write(write)))
}

/// A group's attachments and lifecycle hooks, classified by who added them.
pub struct Attachments {
    target_groups: Names,
    load_balancers: Names,
    hooks: Names,
}

impl Attachments {
    pub fn of(pool: &Pool<'_>) -> Self {
        let (no_spec, no_hooks, desired) = (GroupSpec::default(), Hooks::new(), pool.desired);
        let live = pool.group.map_or(&no_spec, |group| &group.spec);
        let hooks = pool.live.hooks.get(&desired.names.group).unwrap_or(&no_hooks);
        let sort = |key, live: Vec<&String>, declared: Vec<&String>| {
            let is_as_applied = || !live.is_empty() && record::group_is_as_applied(pool);
            let record = Record::new(pool.recorded(key), is_as_applied);
            Names::sort(live, declared, record, &desired.ignored)
        };
        let list = Vec::from_iter;
        Self {
            target_groups: sort(marks::TARGET_GROUPS, list(&live.target_groups), list(&desired.group.target_groups)),
            load_balancers: sort(
                marks::LOAD_BALANCERS,
                list(&live.load_balancers),
                list(&desired.group.load_balancers),
            ),
            hooks: sort(marks::HOOKS, hooks.keys().collect(), desired.hooks.keys().collect()),
        }
    }

    /// Each kind, with the key of its record.
    pub fn kinds(&self) -> [(&'static str, &Names); 3] {
        [
            (marks::TARGET_GROUPS, &self.target_groups),
            (marks::LOAD_BALANCERS, &self.load_balancers),
            (marks::HOOKS, &self.hooks),
        ]
    }

    /// `spec` and the pool's hooks, keeping only the attachments and hooks that `which` selects.
    fn with(&self, pool: &Pool<'_>, spec: &GroupSpec, which: fn(&Names) -> BTreeSet<String>) -> (GroupSpec, Hooks) {
        let mut hooks = pool.live.hooks.get(&pool.desired.names.group).cloned().unwrap_or_default();
        hooks.extend(pool.desired.hooks.clone());
        let names = which(&self.hooks);
        hooks.retain(|name, _| names.contains(name));
        let (target_groups, load_balancers) = (which(&self.target_groups), which(&self.load_balancers));
        (GroupSpec { target_groups, load_balancers, ..spec.clone() }, hooks)
    }
}

fn update(pool: &Pool<'_>, group: &Group) -> Vec<Step> {
    let (live, desired) = (&group.spec, &pool.desired.group);
    let step = |phase| pool.step(phase, Action::Update, Kind::AutoScalingGroup);
    let mut steps = Vec::new();
    let attachments = Attachments::of(pool);
    let (mut now, new_hooks) = attachments.with(pool, desired, Names::applied);
    (now.min_size, now.max_size, now.mixed_instances) = (pool.sizes.min, pool.sizes.max, live.mixed_instances.clone());

    if let Some(refusal) = removed_zone(pool, group) {
        now.subnets.clone_from(&live.subnets);
        let subnets = diff::field("subnets", &live.subnets, &desired.subnets);
        steps.push(step(Phase::Groups).fields(subnets).pending(Some(refusal)));
    }
    let (shrink, guard) = match sizes::resize(pool, group) {
        Some((job, 0)) => (None, Some(job)),
        Some((job, excess)) => (Some(sizes::shrink(pool, group, job, excess)), None),
        None => (None, None),
    };
    // A job lowers the sizes itself, once the instances are protected.
    let grown = Sizes::of(live).at_least(pool.sizes);
    let grown = GroupSpec { min_size: grown.min, max_size: grown.max, ..now.clone() };
    let written = if shrink.is_some() || guard.is_some() { &grown } else { &now };
    let shown = if shrink.is_some() { &grown } else { &now };
    let sized = record::sizes(pool).filter(|_| shrink.is_none() && Sizes::of(live) != pool.sizes);
    steps.extend(shrink);

    let no_hooks = Hooks::new();
    let hooks = pool.live.hooks.get(&group.name).unwrap_or(&no_hooks);
    let mut tags = tags::changes(pool, group);
    if let Some(refusal) = tags.refusal.take() {
        steps.extend(step(Phase::Groups).fields(std::mem::take(&mut tags).fields).pending(Some(refusal)).if_needed());
    }
    let growth = sizes::growth(pool, group);
    // `--skip-rollout` takes no Lease, so a run that is at work on the group has to be told of the growth.
    let is_busy = [marks::ROLLOUT, marks::PROTECTED].iter().any(|mark| group.tag(mark).is_some());
    let told = growth.iter().filter(|_| pool.inputs.options.skip_rollout && is_busy).flat_map(|it| it.writes.clone());
    let options = Options::of(pool);
    let writes = writes_between(live, written).into_iter().chain(options.update(&group.options));
    let writes = writes.chain(hook_writes(hooks, &new_hooks)).chain(tags.writes);
    let dropped = attachments.kinds().into_iter().filter(|(_, names)| !names.dropped.is_empty());
    let mut main = step(Phase::Groups)
        .fields(diff::fields("", live, shown))
        .fields(diff::fields("", &group.options, &options.wanted()))
        .fields(diff::fields("lifecycleHooks", hooks, &new_hooks))
        .fields(tags.fields)
        .writes(told)
        .writes(writes.map(|write| pool.group_write(write)))
        .writes(record::put(pool, dropped.map(|(key, names)| (key.to_owned(), names.record_after())).collect()))
        .writes(options.record_after(pool))
        .growth(growth);
    if main.change.fields.iter().all(|field| matches!(field.path.as_str(), "minSize" | "maxSize")) {
        main = main.origin(sizes::origin(pool));
    }
    if group.tag(marks::PROTECTED).is_some() && now.suspended_processes != live.suspended_processes {
        // The processes were suspended by an interrupted deletion, not by hand.
        main = main.origin(Origin::Unapplied);
    }
    let main = match guard {
        Some(job) => main.fields(protection_field(group)).job(job, sized),
        None => main.writes(sized),
    };

    let (kept, kept_hooks) = attachments.with(pool, &now, Names::kept);
    let writes = writes_between(&now, &kept).into_iter().chain(hook_writes(&new_hooks, &kept_hooks));
    let removal = step(Phase::Cleanup)
        .fields(diff::fields("", &now, &kept))
        .fields(diff::fields("lifecycleHooks", &new_hooks, &kept_hooks))
        .writes(writes.map(|write| pool.group_write(write)));
    let theirs = attachments.kinds().into_iter().flat_map(|(_, names)| &names.theirs);
    steps.extend(others::removal(removal, theirs, "ignore", pool.inputs.options.allow_delete));
    main.if_needed().into_iter().chain(steps).collect()
}

/// Blocks the removal of a zone that holds nodes: AWS would replace them undrained.
fn removed_zone(pool: &Pool<'_>, group: &Group) -> Option<Pending> {
    let desired = &pool.desired.group.subnets;
    let staying: BTreeSet<&String> = desired.iter().filter_map(|id| pool.inputs.facts.subnet_zones.get(id)).collect();
    let occupied = group.running().map(|instance| &instance.zone).filter(|zone| group.zones.contains(*zone));
    let removed: BTreeSet<&String> = occupied.filter(|zone| !staying.contains(zone)).collect();
    (group.spec.subnets != *desired && !removed.is_empty()).then(|| {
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
        // The mixed instances policy is written together with the template version.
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
        options: GroupOptions::default(),
        clears_warmup: false,
    };
    let mut writes = Vec::new();
    // AZRebalance has to be off before a zone is added, or AWS moves nodes into it undrained.
    writes.extend(
        added(&before.suspended_processes, suspended_processes, usize::MAX)
            .into_iter()
            .map(GroupWrite::SuspendProcesses),
    );
    writes.extend((update != GroupUpdate::default()).then_some(GroupWrite::from(update)));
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
