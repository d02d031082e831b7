//! What `status` says of a pool.

mod phase;

use super::discovered::{self, DiscoveredGroup};
use super::inputs::Inputs;
use super::nodes::{self, Freshness};
use super::pool::{self, Pool};
use super::{migration, safeguards, shortage};
use crate::model::cluster::Node;
use crate::model::ids::{GroupName, PoolName};
use crate::model::live::{Group, Instance, Live};
use crate::model::marks;
use crate::model::policy::Strategy;
use crate::model::status::{NodeStatus, PoolPhase, PoolStatus, Size};
use crate::rollout::plan::holds::Holds;
use crate::rollout::plan::progress::RolloutProgress;
use crate::rollout::plan::{Move, jobs};
use crate::rollout::{self, NodeIndex};

/// What all pools' statuses are read from.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub live: &'a Live,
    pub index: &'a NodeIndex<'a>,
    /// False where Kubernetes is out of reach.
    pub has_nodes: bool,
}

/// The pools that the run includes, declared and then discovered.
pub fn of_all(inputs: Inputs<'_>, seen: Seen<'_>) -> Vec<PoolStatus> {
    let pools: Vec<Pool> = inputs.pools.iter().map(|desired| Pool::new(inputs, desired)).collect();
    let (holds, frozen) = (Holds::among(inputs, &pools), safeguards::refused_deletion(inputs));
    let of_pool = |pool: &Pool| {
        let names = &pool.desired.names;
        let status = describe(seen, &names.pool, &names.group, |it| nodes::freshness(seen.live, pool.desired, it));
        let Some(progress) = RolloutProgress::of(pool) else { return status };
        let stop = Move::new(&progress, &holds, frozen.as_ref()).stop().filter(|_| progress.rolls);
        let harm = harm(inputs, &names.pool, progress.group);
        let phase = phase::of_declared(&progress, stop.as_ref(), harm.is_some(), &status.nodes);
        let rollout = in_words(&progress, stop.map(|it| it.message).or(harm), &status.nodes);
        PoolStatus { rollout, phase, size_override: pool::override_in_force(pool), ..status }
    };
    let declared = pools.iter().filter(|pool| inputs.options.includes(pool.name())).map(of_pool);
    let found = discovered::found(inputs).into_iter().filter(|found| inputs.options.includes(&found.pool));
    let mut short = shortage::all(inputs);
    let all = declared.chain(found.map(|found| of_discovered(inputs, seen, &holds, &found)));
    all.map(|status| PoolStatus { shortage: short.remove(&status.pool), ..status }).collect()
}

/// The groups that are yet to be emptied, each under the pool that replaces it or that it belonged to.
pub fn of_leaving(inputs: Inputs<'_>, seen: Seen<'_>) -> Vec<PoolStatus> {
    let heir_of = |group: &Group| {
        let replaces_it = |pool| migration::predecessor(inputs, pool).is_some_and(|old| old.name == group.name);
        inputs.pools.iter().find(|pool| replaces_it(pool)).map(|pool| &pool.names)
    };
    let is_declared = |group: &Group| inputs.pools.iter().any(|pool| pool.names.group == group.name);
    let groups = inputs.live.groups.values().filter(|group| group.running().next().is_some() && !is_declared(group));
    groups
        .filter_map(|group| {
            let heir = heir_of(group);
            let own = || inputs.scope.pool_of(&group.plain_tags()).filter(|_| inputs.manages_pools);
            let pool = heir.map(|it| it.pool.clone()).or_else(own).filter(|pool| inputs.options.includes(pool))?;
            let mut status = describe(seen, &pool, &group.name, |_| Freshness::Unknown);
            status.nodes.iter_mut().chain(&mut status.warm_instances).for_each(|node| node.standing = "leaving");
            let heir = heir.and_then(|it| inputs.live.groups.get(&it.group));
            let phase = phase::of_leaving(inputs, group, heir, harm(inputs, &pool, group).is_some(), &status.nodes);
            Some(PoolStatus { phase, ..status })
        })
        .collect()
}

fn of_discovered(inputs: Inputs<'_>, seen: Seen<'_>, holds: &Holds<'_>, found: &DiscoveredGroup<'_>) -> PoolStatus {
    let status = describe(seen, &found.pool, &found.group.name, |it| discovered::freshness(seen.live, found.group, it));
    let outdated = status.nodes.iter().filter(|node| !node.reasons.is_empty()).count();
    let state = match discovered::rolled_by(found) {
        Err(why) => Some(format!("off ({why})")),
        Ok(_) if jobs::pause(inputs, found.group) == Some(marks::ABORT) => Some("aborted".to_owned()),
        Ok(_) if jobs::pause(inputs, found.group).is_some() => Some("paused".to_owned()),
        Ok(_) if status.nodes.iter().any(|node| node.stage.is_some()) => Some("under way".to_owned()),
        Ok(_) => (outdated > 0).then(|| "not started".to_owned()),
    };
    let rollout = state.map(|state| format!("{state}, {outdated} of {} outdated", status.nodes.len()));
    let phase = match discovered::rolled_by(found) {
        Ok(policy) if policy.strategy != Strategy::None || status.nodes.iter().any(|node| node.stage.is_some()) => {
            let harmed = harm(inputs, &found.pool, found.group).is_some();
            phase::of_discovered(inputs, holds, found, harmed, &status.nodes)
        }
        _ => PoolPhase::Settled,
    };
    PoolStatus { rollout, phase, discovered: true, ..status }
}

fn describe(seen: Seen<'_>, pool: &PoolName, name: &GroupName, judge: impl Fn(&Instance) -> Freshness) -> PoolStatus {
    let (Seen { live, index, has_nodes }, machines) = (seen, &seen.live.machines);
    let group = live.groups.get(name);
    let describe = |instance: &Instance| {
        let (freshness, reasons) = match judge(instance) {
            Freshness::Superseded => ("outdated", vec!["what the group now launches"]),
            Freshness::Current => ("current", Vec::new()),
            Freshness::Outdated(inputs) => ("outdated", inputs.into_iter().map(|input| input.name()).collect()),
            Freshness::Unknown => ("unknown", Vec::new()),
        };
        let node = index.node(&instance.id, machines);
        NodeStatus {
            instance: instance.id.clone(),
            zone: instance.zone.clone(),
            instance_type: instance.instance_type.clone(),
            state: format!("{:?}", instance.state),
            template_version: instance.launch.as_ref().map(|launch| launch.version.to_string()),
            image: machines.get(&instance.id).map(|machine| machine.image_id.clone()),
            standing: freshness,
            reasons,
            node: node.map(|node| node.name.clone()),
            ready: node.map(|node| node.ready),
            cordoned: node.map(|node| node.unschedulable),
            os_version: node.map(|node| node.os_image.clone()),
            kubelet_version: node.map(|node| node.kubelet_version.clone()),
            stage: node.and_then(rollout::marks::stage).map(rollout::marks::Stage::name),
            requested: node.is_some_and(rollout::marks::requested),
            waits_for: phase::waits_for(instance, node.map(|node| node as &Node), has_nodes),
        }
    };
    let nodes: Vec<_> = group.iter().flat_map(|group| group.running()).map(describe).collect();
    PoolStatus {
        pool: pool.clone(),
        group: name.clone(),
        discovered: false,
        size: group.map(|group| Size {
            min: group.spec.min_size,
            desired: group.desired_capacity,
            max: group.spec.max_size,
        }),
        size_override: None,
        rollout: None,
        phase: PoolPhase::Settled,
        shortage: None,
        warm_instances: live.warm_instances.get(name).into_iter().flatten().map(describe).collect(),
        nodes,
    }
}

/// Why a drain in `group` cost a workload pods, if one did and the file has not changed since.
fn harm(inputs: Inputs<'_>, pool: &PoolName, group: &Group) -> Option<String> {
    let ours = inputs.marked_nodes.iter().filter(|node| rollout::marks::group(node) == Some(group.name.as_str()));
    let mut failures = ours.filter_map(|node| rollout::marks::failure(node));
    failures.find(|it| it.revision == jobs::revision(inputs, pool, group)).map(|it| it.why.to_owned())
}

fn in_words(progress: &RolloutProgress<'_>, why_held: Option<String>, nodes: &[NodeStatus]) -> Option<String> {
    let (group, outdated) = (progress.group, nodes.iter().filter(|node| !node.reasons.is_empty()).count());
    let state = match (group.tag(marks::PAUSED), why_held) {
        (Some(marks::ABORT), _) => "turning back".to_owned(),
        _ if progress.has_failed() => "turned back after a failed canary or an abort".to_owned(),
        (Some(_), _) => "paused".to_owned(),
        (None, Some(why)) => format!("held ({why})"),
        (None, None) if progress.mark.is_some() => "under way".to_owned(),
        (None, None) if outdated > 0 => "not started".to_owned(),
        (None, None) => return None,
    };
    Some(format!("{state}, {outdated} of {} outdated", nodes.len()))
}
