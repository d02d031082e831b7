//! Each changed pool's nodes, vCPUs and memory, before and after. What is not known is left out, and never guessed.

use std::collections::{BTreeMap, BTreeSet};

use super::inputs::Inputs;
use super::pool::Pool;
use super::step::Step;
use super::{migration, nodes};
use crate::model::desired::DesiredPool;
use crate::model::facts::Facts;
use crate::model::job::Goal;
use crate::model::live::{Group, Live};
use crate::model::plan::capacity::{Capacity, PoolCapacity, Span};
use crate::model::plan::{Action, Kind};
use crate::model::policy::Strategy;
use crate::model::sizes::Sizes;
use crate::model::spec::{Count, MixedInstances, Range, TemplateData};

/// For a plan without credentials. A type's vCPUs and memory never change.
const KNOWN_TYPES: &str = include_str!("capacity/types.txt");

/// One node's vCPUs and MiB.
type Node = (Span, Span);

/// What decides the size of a group's nodes.
#[derive(Clone, Copy)]
struct Launches<'a> {
    template: Option<&'a TemplateData>,
    mixed: Option<&'a MixedInstances>,
}

impl<'a> Launches<'a> {
    fn of(live: &'a Live, group: &'a Group) -> Self {
        let version = live.launch_of(group).and_then(|launch| live.version(launch));
        let configuration = || live.launch_configurations.get(group.launch_configuration.as_ref()?);
        Self { template: version.map(|it| &it.data).or_else(configuration), mixed: group.spec.mixed_instances.as_ref() }
    }

    fn types(self) -> &'a [String] {
        let listed = self.mixed.filter(|it| !it.instance_types.is_empty() || it.instance_requirements.is_some());
        let own = self.template.map(|it| it.instance_type.as_slice());
        listed.map(|it| it.instance_types.as_slice()).or(own).unwrap_or_default()
    }

    fn node(self, facts: &Facts) -> Option<Node> {
        let (vcpus, memory) = match self.mixed.and_then(|it| Some((it, it.instance_requirements.as_ref()?))) {
            // Further sets of requirements are only described in words.
            Some((mixed, _)) if !mixed.other.is_empty() => return None,
            Some((_, required)) => (required_span(required.v_cpu_count), required_span(required.memory_mib)),
            None => any_of(self.types().iter().map(|name| node_of(facts, name)))?,
        };
        let options = self.template.map(|it| &it.cpu_options);
        let enabled = options.and_then(|it| Some(it.core_count?.saturating_mul(it.threads_per_core?)));
        Some((enabled.map_or(vcpus, |count| Span::of(count, count)), memory))
    }
}

fn required_span(range: Range<Count>) -> Span {
    Span { min: range.least().0.into(), max: range.max.map(|max| max.0.into()) }
}

/// `None` if any of them is not known.
fn any_of(nodes: impl Iterator<Item = Option<Node>>) -> Option<Node> {
    nodes.reduce(|a, b| a.zip(b).map(|(a, b)| (a.0.or(b.0), a.1.or(b.1))))?
}

fn node_of(facts: &Facts, name: &str) -> Option<Node> {
    let described = facts.instance_types.get(name).filter(|it| it.attributes.is_some());
    let (vcpus, mib) = described.map(|it| (it.vcpus, it.memory_mib)).or_else(|| known(name))?;
    Some((Span::of(vcpus, vcpus), Span::of(mib, mib)))
}

fn known(name: &str) -> Option<(u32, u64)> {
    let (family, size) = name.split_once('.')?;
    let sizes = KNOWN_TYPES.lines().find_map(|line| line.strip_prefix(family)?.strip_prefix(' '))?;
    let (vcpus, mib) = sizes.split(' ').find_map(|it| it.strip_prefix(size)?.strip_prefix('='))?.split_once('/')?;
    vcpus.parse().ok().zip(mib.parse().ok())
}

fn capacity(nodes: Span, node: Option<Node>) -> Capacity {
    let node = if nodes.max == Some(0) { Some((nodes, nodes)) } else { node };
    Capacity {
        nodes: Some(nodes),
        vcpus: node.map(|it| it.0.times(nodes)),
        memory_mib: node.map(|it| it.1.times(nodes)),
    }
}

/// A group with weights counts its sizes in units, and launches until it has at least that many.
fn instances(group: &Group) -> Span {
    let weight = |weight: Option<&u32>| weight.copied().unwrap_or(1).max(1);
    let (lightest, heaviest) = (weight(group.extras.weights.first()), weight(group.extras.weights.last()));
    Span::of(group.spec.min_size.div_ceil(heaviest), group.spec.max_size.div_ceil(lightest))
}

/// `outgoing` holds the types of the nodes that the plan replaces, which the group may have stopped launching.
fn before(inputs: Inputs<'_>, group: &Group, outgoing: BTreeSet<&str>) -> Capacity {
    // Such a group's sizes may be in vCPUs or in MiB.
    if group.unrollable.is_some() {
        return Capacity { nodes: None, vcpus: None, memory_mib: None };
    }
    let launches = Launches::of(inputs.live, group);
    let others = outgoing.into_iter().filter(|name| !launches.types().iter().any(|it| it == name));
    capacity(
        instances(group),
        any_of(others.map(|name| node_of(inputs.facts, name)).chain([launches.node(inputs.facts)])),
    )
}

fn after(pool: &Pool<'_>) -> Capacity {
    let Sizes { min, max } = pool.sizes;
    let launches =
        Launches { template: Some(&pool.desired.template), mixed: pool.desired.group.mixed_instances.as_ref() };
    capacity(Span::of(min, max), launches.node(pool.inputs.facts))
}

fn outgoing<'a>(live: &Live, pool: &DesiredPool, group: &'a Group) -> BTreeSet<&'a str> {
    let rolled = group.running().filter(|_| pool.policy.strategy != Strategy::None);
    rolled.filter(|it| nodes::freshness(live, pool, it).is_outdated()).map(|it| it.instance_type.as_str()).collect()
}

/// The instance types that [`of`] needs beyond the file's. A plan with no change has none.
pub fn types_before(inputs: Inputs<'_>) -> BTreeSet<String> {
    let Inputs { live, scope, options, .. } = inputs;
    let (mut types, mut groups) = (BTreeSet::new(), Vec::new());
    for pool in inputs.pools.iter().filter(|pool| options.includes(&pool.names.pool)) {
        let own = live.groups.get(&pool.names.group);
        types.extend(own.into_iter().flat_map(|group| outgoing(live, pool, group)));
        groups.extend(own);
        groups.extend(migration::predecessor(inputs, pool).filter(|old| old.running().next().is_some()));
    }
    let is_ours = |group: &&Group| scope.pool_of(&group.plain_tags()).is_some_and(|pool| options.includes(&pool));
    let groups = groups.into_iter().chain(live.groups.values().filter(is_ours));
    types.extend(groups.flat_map(|group| Launches::of(live, group).types()).map(String::as_str));
    types.into_iter().map(str::to_owned).collect()
}

/// The declared or deleted pools that `steps` change.
pub fn of(inputs: Inputs<'_>, steps: &[Step]) -> Vec<PoolCapacity> {
    let live = inputs.live;
    let mut leaving: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for Step { change, work } in steps.iter().filter(|step| step.change.kind != Kind::NodeObject) {
        let emptied = work.job.as_ref().filter(|job| matches!(job.goal, Goal::Empty { .. }));
        let deleted = (change.kind, change.action) == (Kind::AutoScalingGroup, Action::Delete);
        let group = emptied.map(|job| job.group.as_str()).or(deleted.then_some(change.name.as_str()));
        leaving.entry(change.pool.in_file()).or_default().extend(group);
    }
    let of_pool = |(name, leaving): (&str, BTreeSet<&str>)| {
        let members = inputs.pools.iter().filter(|it| it.names.pool.in_file() == name);
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for pool in members.map(|desired| Pool::new(inputs, desired)) {
            let now = pool.group.map(|group| before(inputs, group, outgoing(live, pool.desired, group)));
            old.extend(now);
            new.extend(if inputs.options.includes(pool.name()) { Some(after(&pool)) } else { now });
        }
        let leaving = leaving.into_iter().filter_map(|name| live.groups.get(&name.into()));
        old.extend(leaving.map(|group| before(inputs, group, BTreeSet::new())));
        let [before, after] = [old, new].map(|parts| parts.into_iter().reduce(Capacity::plus));
        before.or(after).map(|_| PoolCapacity { pool: name.to_owned(), before, after })
    };
    leaving.into_iter().filter_map(of_pool).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_in_weighted_units_bound_the_instances() {
        let mut group = Group::default();
        (group.spec.min_size, group.spec.max_size) = (10, 21);
        assert_eq!(instances(&group), Span::of(10_u32, 21_u32));
        group.extras.weights = [2, 8].into();
        assert_eq!(instances(&group), Span::of(2_u32, 11_u32));
    }

    #[test]
    fn one_type_that_is_not_known_leaves_the_whole_unknown() {
        let node = |names: &[&str]| any_of(names.iter().map(|name| node_of(&Facts::default(), name)));
        assert_eq!(node(&["c6i.xlarge", "r6i.large"]), Some((Span::of(2_u32, 4_u32), Span::of(8192_u32, 16_384_u32))));
        assert_eq!([node(&["c6i.xlarge", "m99.large"]), node(&[])], [None; 2]);
    }

    #[test]
    fn a_type_is_known_by_its_whole_name_or_not_at_all() {
        assert_eq!(["m7i.2xlarge", "m7i-flex.large"].map(known), [Some((8, 32_768)), Some((2, 8192))]);
        assert_eq!(["m7i.3xlarge", "m7.large", "m7i.", "m99.large", "#.The", ""].map(known), [None; 6]);
    }
}
