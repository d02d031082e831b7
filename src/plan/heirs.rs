//! A group that is emptied into others, and what has to hold of those first. The pool may be replaced, lose a zone, turn
//! `perZone` on or off, or name another group.

use std::collections::BTreeSet;

use super::inputs::Inputs;
use super::others::{Names, Record};
use super::pool::Pool;
use super::step::Step;
use super::{migration, version};
use crate::model::desired::DesiredPool;
use crate::model::ids::PoolName;
use crate::model::ignore::{self, Ignored};
use crate::model::job::Goal;
use crate::model::live::Group;
use crate::model::plan::{Action, Kind, Pending, Phase};
use crate::model::policy::RolloutPolicy;
use crate::model::spec::GroupSpec;
use crate::model::{marks, words};

/// The groups that take over from one that the file does not declare: all those of one entry of the file.
pub struct Heirs<'a> {
    inputs: Inputs<'a>,
    group: &'a Group,
    /// The pool that `group` is tagged for, if it is ours.
    old: Option<PoolName>,
    pools: Vec<&'a DesiredPool>,
}

impl<'a> Heirs<'a> {
    pub fn of(inputs: Inputs<'a>, group: &'a Group) -> Self {
        let pool_of = |group: &Group| inputs.scope.pool_of(&group.plain_tags());
        let old = pool_of(group);
        let is_sibling = |other: PoolName| old.as_ref().is_some_and(|old| old.in_file() == other.in_file());
        let replaces_it = |pool: &&DesiredPool| {
            migration::predecessor(inputs, pool)
                .is_some_and(|it| it.name == group.name || pool_of(it).is_some_and(is_sibling))
        };
        let entry = inputs.pools.iter().find(replaces_it).map(|pool| &pool.names.pool).or(old.as_ref());
        let is_heir = |pool: &&DesiredPool| entry.is_some_and(|it| it.in_file() == pool.names.pool.in_file());
        let pools = inputs.pools.iter().filter(is_heir).collect();
        Self { inputs, group, old, pools }
    }

    /// Their `rollout` governs the drain.
    pub fn policy(&self) -> &'a RolloutPolicy {
        self.pools.first().map_or(self.inputs.default_policy, |pool| &pool.policy)
    }

    /// Why the group goes while its pool stays.
    pub fn reason(&self) -> Option<String> {
        let (old, first) = (self.old.as_ref()?, &self.pools.first()?.names.pool);
        let pool = Some(old.in_file()).filter(|it| *it == first.in_file())?;
        Some(match (old.zone(), first.zone()) {
            (Some(zone), Some(_)) if !self.is_move() => format!("pool {pool} has no subnet in {zone} any more"),
            (Some(_), None) => format!("pool {pool} is no longer perZone, and its pods move to one new group"),
            (None, Some(_)) => format!("pool {pool} is now perZone, and its pods move to the zones' groups"),
            (Some(_), Some(_)) | (None, None) => format!("pool {pool} names another group, and its pods move there"),
        })
    }

    /// Whether the heirs are new, and not just the zones that stay.
    fn is_move(&self) -> bool {
        let is_other_zone = |pool: &&DesiredPool| {
            let (old, own) = (self.old.as_ref(), &pool.names.pool);
            old.is_some_and(|old| old != own && old.in_file() == own.in_file() && old.zone().and(own.zone()).is_some())
        };
        !self.pools.iter().all(is_other_zone)
    }

    /// Why the group's nodes have to stay for now. `planned` holds the steps of the pools that stay.
    pub fn obstacle(&self, planned: &[Step]) -> Option<Pending> {
        if self.pools.is_empty() || self.group.running().next().is_none() {
            return None;
        }
        let group = |pool: &DesiredPool| self.inputs.live.groups.get(&pool.names.group);
        let is_made = |pool: &DesiredPool| {
            let mut changes = planned.iter().map(|step| &step.change).filter(|it| it.pool == pool.names.pool);
            changes.any(|it| (it.action, it.kind) == (Action::Create, Kind::AutoScalingGroup) && it.pending.is_none())
        };
        if let Some(missing) = self.pools.iter().find(|pool| group(pool).is_none() && !is_made(pool)) {
            return Some(Pending::blocked(format!("waits until group {} exists", missing.names.group)));
        }
        let has_node =
            |pool: &&DesiredPool| pool.group.min_size > 0 || group(pool).is_some_and(|it| it.desired_capacity > 0);
        if self.is_move() && !self.pools.iter().any(has_node) {
            let why = "the new groups have no node to prove them; set the minSize to 1 until the move is done";
            return Some(Pending::blocked(why));
        }
        let mut to_prove = self.pools.iter().filter(|_| self.is_move());
        self.unserved().or_else(|| to_prove.find_map(|pool| self.unprovable(pool, planned)))
    }

    /// Why this run cannot see `pool` work as the file describes it.
    fn unprovable(&self, pool: &DesiredPool, planned: &[Step]) -> Option<Pending> {
        let name = &pool.names.pool;
        if !self.inputs.options.includes(name) {
            return Some(Pending::deferred(format!("waits for pool {name}, which this run leaves out")));
        }
        if self.inputs.live.groups.get(&pool.names.group).is_some_and(|it| it.tag(marks::PAUSED).is_some()) {
            return Some(Pending::deferred(Pending::PAUSED));
        }
        let changes =
            planned.iter().map(|step| &step.change).filter(|it| it.pool == *name && it.phase < Phase::Cleanup);
        let mut on_nodes =
            changes.filter(|it| matches!(it.kind, Kind::LaunchTemplate | Kind::AutoScalingGroup | Kind::Nodes));
        let held = on_nodes.find_map(|it| it.pending.clone())?;
        Some(Pending { message: format!("waits for pool {name}: {}", held.message), ..held })
    }

    /// Holds the drain if a load balancer that the file has never named would lose its nodes and get no others.
    fn unserved(&self) -> Option<Pending> {
        let Inputs { live, pools, .. } = self.inputs;
        let template = self.group.launch.as_ref().and_then(|launch| live.templates.get(&launch.template));
        let lost = |key: &str, of: fn(&GroupSpec) -> &BTreeSet<String>| {
            let attached = pools.iter().filter_map(|pool| live.groups.get(&pool.names.group)).map(|it| &it.spec);
            let served = pools.iter().map(|pool| &pool.group).chain(attached).flat_map(of);
            let record = Record::new(template.and_then(|it| it.tags.get(key)).map(String::as_str), || false);
            Names::sort(of(&self.group.spec), served, record, &Ignored::default()).theirs
        };
        let (modern, classic) =
            (lost(marks::TARGET_GROUPS, |it| &it.target_groups), lost(marks::LOAD_BALANCERS, |it| &it.load_balancers));
        let (key, names) =
            if modern.is_empty() { ("loadBalancer.names", classic) } else { ("targetGroup.arns", modern) };
        (!names.is_empty()).then(|| {
            Pending::blocked(format!(
                "group {} serves {}, and no pool would; add that to the new pool's {key}, or detach it from the group",
                self.group.name,
                words::some_of(names.iter().map(|name| ignore::name(name)))
            ))
        })
    }
}

/// The heirs of the group that `step` is about to empty.
fn of_drain<'a>(inputs: Inputs<'a>, step: &Step) -> Option<Heirs<'a>> {
    let job = step.work.job.as_ref().filter(|job| matches!(job.goal, Goal::Empty { .. }))?;
    let runs = step.change.pending.is_none() && step.change.nodes.is_some();
    Some(Heirs::of(inputs, inputs.live.groups.get(&job.group).filter(|_| runs)?))
}

/// Holds each drain among `steps` whose heirs are not fit for it.
pub fn hold_drains(inputs: Inputs<'_>, steps: &mut [Step]) {
    let obstacles = Vec::from_iter(steps.iter().map(|step| of_drain(inputs, step)?.obstacle(steps)));
    for (step, obstacle) in steps.iter_mut().zip(obstacles) {
        step.change.pending = step.change.pending.take().or(obstacle);
    }
}

/// Has each move among `steps` wait until all nodes of all its heirs are Ready.
pub fn prove_first(inputs: Inputs<'_>, chosen: &[&Pool<'_>], steps: &mut Vec<Step>) {
    let mut unproven = BTreeSet::new();
    for step in steps.iter_mut() {
        let Some(heirs) = of_drain(inputs, step).filter(Heirs::is_move) else { continue };
        step.work.heirs = heirs.pools.iter().map(|pool| pool.names.pool.clone()).collect();
        unproven.extend(step.work.heirs.iter().cloned());
    }
    for job in steps.iter().filter(|step| step.change.pending.is_none()).filter_map(|step| step.work.job.as_ref()) {
        if matches!(&job.goal, Goal::Replace(replacement) if replacement.awaits_all) {
            unproven.remove(&job.pool);
        }
    }
    let pools = chosen.iter().filter(|pool| unproven.contains(pool.name()));
    steps.extend(pools.map(|pool| migration::prove(pool, &version::target(pool))));
}
