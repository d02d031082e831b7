//! Whether the subnets and the account's quotas have room for the nodes that a plan launches.
//!
//! These are warnings, since both change by the minute, and AWS tries another zone when one is full.

use std::collections::{BTreeMap, BTreeSet};

use super::inputs::Inputs;
use super::pool::Pool;
use crate::model::facts::InstanceType;
use crate::model::ids::PoolName;
use crate::model::plan::{Action, Kind, Notice};
use crate::model::policy::PoolOrder;
use crate::model::quota::{Quota, Running};
use crate::model::words;
use crate::model::work::Program;

/// The nodes that a plan launches in one pool.
pub struct Launches<'a> {
    pool: Pool<'a>,
    added: u32,
    replaced: u32,
    /// How many replacements run beside their old nodes at once.
    surge: u32,
}

/// What one pool takes of something: for good, and on top of that while it rolls.
struct Demand<'a> {
    pool: &'a PoolName,
    lasting: u32,
    passing: u32,
}

type Types = BTreeMap<String, InstanceType>;

pub fn launches<'a>(inputs: Inputs<'a>, program: &Program) -> Vec<Launches<'a>> {
    let of_pool = |pool: Pool<'a>| {
        let steps = || program.steps().filter(|(change, _)| change.pool == *pool.name());
        let size = pool.group.map_or(0, |group| group.desired_capacity);
        let grows = steps().any(|(change, _)| change.kind == Kind::AutoScalingGroup && change.raises("minSize"));
        let added = if grows { pool.sizes.min.saturating_sub(size) } else { 0 };
        // A rollout that waits for its window needs the room too.
        let rollouts = steps().filter(|(change, _)| change.kind == Kind::Nodes && change.action == Action::Replace);
        let replaced: u32 = rollouts.filter_map(|(change, _)| Some(change.nodes.as_ref()?.count)).sum();
        let balanced = pool.group.is_some_and(|group| group.balanced());
        let surge = replaced.min(pool.desired.policy.allowance(size, balanced).surge as u32);
        (added + replaced > 0).then_some(Launches { pool, added, replaced, surge })
    };
    inputs.pools.iter().filter_map(|desired| of_pool(Pool::new(inputs, desired))).collect()
}

pub fn subnets(all: &[Launches<'_>]) -> BTreeSet<String> {
    all.iter().flat_map(|it| &it.pool.desired.group.subnets).cloned().collect()
}

pub fn quotas(all: &[Launches<'_>]) -> BTreeSet<Quota> {
    all.iter().flat_map(|it| it.vcpus(&Types::new())).map(|(quota, _)| quota).collect()
}

/// A warning for each subnet with fewer `free` addresses than its share of the new nodes takes.
pub fn too_few_addresses(all: &[Launches<'_>], free: &BTreeMap<String, u32>) -> Vec<Notice> {
    let short = peaks(all, |it| it.addresses(free)).into_iter().filter_map(|(subnet, (pools, needed))| {
        let free = *free.get(subnet).filter(|free| **free < needed)?;
        let message = format!(
            "subnet {subnet} has {free} free addresses, and the new nodes of {pools} take about {needed} there; free \
             some, add a subnet or lower maxSurge"
        );
        Some(Notice::warning(None, message))
    });
    short.collect()
}

/// A warning for each quota that the new nodes would pass. `types` describes those of `running`.
pub fn too_few_vcpus(
    all: &[Launches<'_>],
    limits: &BTreeMap<Quota, u32>,
    running: &[Running],
    types: &Types,
) -> Vec<Notice> {
    let short = peaks(all, |it| it.vcpus(types)).into_iter().filter_map(|(quota, (pools, needed))| {
        let counted = running.iter().filter(|it| Quota::of(&it.instance_type, it.spot) == Some(quota));
        let used: u32 = counted.filter_map(|it| Some(types.get(&it.instance_type)?.vcpus)).sum();
        let limit = limits.get(&quota).filter(|limit| needed > 0 && used.saturating_add(needed) > **limit)?;
        let message = format!(
            "the quota for {quota} is {limit} vCPUs, of which {used} are in use, and the new nodes of {pools} need \
             {needed} more; have it raised, or lower maxSurge"
        );
        Some(Notice::warning(None, message))
    });
    short.collect()
}

/// For each thing that is taken: which pools take it, in words, and the most that they take at once.
fn peaks<'a, 'b, K: Ord>(
    all: &'b [Launches<'a>],
    demands: impl Fn(&'b Launches<'a>) -> Vec<(K, Demand<'a>)>,
) -> BTreeMap<K, (String, u32)> {
    let together = all.first().is_some_and(|it| it.pool.inputs.order == PoolOrder::Parallel);
    let mut by_key: BTreeMap<K, Vec<Demand>> = BTreeMap::new();
    all.iter().flat_map(demands).for_each(|(key, demand)| by_key.entry(key).or_default().push(demand));
    let peak = |demands: Vec<Demand>| {
        let passing =
            demands.iter().map(|it| it.passing).fold(0, if together { u32::saturating_add } else { u32::max });
        let pools = words::some_of(demands.iter().map(|it| format!("pool {}", it.pool)));
        (pools, demands.iter().map(|it| it.lasting).fold(passing, u32::saturating_add))
    };
    by_key.into_iter().map(|(key, demands)| (key, peak(demands))).collect()
}

impl<'a> Launches<'a> {
    /// The smallest of the pool's types, so that a warning is never a false alarm.
    fn smallest(&self) -> Option<(&'a String, &'a InstanceType)> {
        let known = &self.pool.inputs.facts.instance_types;
        let types = self.pool.desired.instance_types().iter().filter_map(|name| known.get_key_value(name));
        types.min_by_key(|(_, it)| it.vcpus)
    }

    /// AWS spreads instances evenly over zones, and within a zone takes the subnet that has the most addresses.
    fn addresses(&self, free: &BTreeMap<String, u32>) -> Vec<(&'a String, Demand<'a>)> {
        let facts = self.pool.inputs.facts;
        let mut subnets = Vec::from_iter(&self.pool.desired.group.subnets);
        subnets.sort_by_key(|id| free.get(*id).copied().unwrap_or(u32::MAX));
        let by_zone: BTreeMap<_, _> = subnets.into_iter().map(|id| (facts.subnet_zones.get(id), id)).collect();
        // On an IPv4 cluster, EKS's CNI fills a node's first network interface with addresses as soon as it starts.
        let has_cni =
            facts.cluster.as_ref().and_then(|it| it.service_cidr.as_ref()).is_some_and(|it| !it.contains(':'));
        let each = self.smallest().filter(|_| has_cni).map_or(1, |(_, it)| it.addresses_per_interface.max(1));
        let share = |nodes: u32| nodes.div_ceil(by_zone.len() as u32).saturating_mul(each);
        let demand = || Demand { pool: self.pool.name(), lasting: share(self.added), passing: share(self.surge) };
        by_zone.values().map(|subnet| (*subnet, demand())).collect()
    }

    /// An old node gives its vCPUs back once it is replaced. `types` describes the old nodes.
    fn vcpus(&self, types: &Types) -> Vec<(Quota, Demand<'a>)> {
        let Self { pool, added, replaced, surge } = self;
        let (data, mixed) = (&pool.desired.template, &pool.desired.group.mixed_instances);
        // A reservation counted against the quota when it was made.
        let is_reserved = data.capacity_reservation.as_ref().is_some_and(|it| it.has_target());
        let Some((name, new)) = self.smallest().filter(|_| !is_reserved) else { return Vec::new() };
        let size = pool.group.map_or(0, |group| group.desired_capacity).saturating_add(*added).max(1);
        let on_demand = mixed.as_ref().map_or(if data.spot { 0 } else { size }, |it| it.on_demand(size));
        let demand = |(spot, part): (bool, u32)| {
            let quota = Quota::of(name, spot).filter(|_| part > 0)?;
            let old = pool.group.into_iter().flat_map(|group| group.running()).map(|it| &it.instance_type);
            let old = old.filter(|it| Quota::of(it, spot) == Some(quota)).filter_map(|it| types.get(it));
            let freed = old.map(|it| it.vcpus).max().unwrap_or(0).min(new.vcpus);
            let vcpus = |nodes: u32, each: u32| nodes.saturating_mul(part).div_ceil(size).saturating_mul(each);
            let lasting = vcpus(*added, new.vcpus).saturating_add(vcpus(*replaced, new.vcpus - freed));
            Some((quota, Demand { pool: pool.name(), lasting, passing: vcpus(*surge, freed) }))
        };
        [(false, on_demand), (true, size.saturating_sub(on_demand))].into_iter().filter_map(demand).collect()
    }
}
