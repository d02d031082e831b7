//! `replaces`: a new pool is proven, and then an old group is drained across to it.

mod before;
mod node_group;
pub mod undo;

use std::collections::BTreeMap;

use self::before::Before;
use super::emptying;
use super::inputs::Inputs;
use super::pool::Pool;
use super::step::Step;
use super::version::Target;
use crate::diff;
use crate::model::desired::{DesiredPool, Predecessor};
use crate::model::ids::PoolName;
use crate::model::job::{Goal, Job, Replacement};
use crate::model::live::Group;
use crate::model::node_group::{NodeGroup, ScalingConfig};
use crate::model::plan::{Action, Kind, Notice, Origin, Pending, Phase};
use crate::model::write::{GroupUpdate, GroupWrite, Write};
use crate::model::{marks, words};
use crate::rollout::plan::jobs;

/// The group that `pool` replaces.
pub fn predecessor<'a>(inputs: Inputs<'a>, pool: &DesiredPool) -> Option<&'a Group> {
    pool.names.predecessor(inputs.scope, inputs.live)
}

/// Maps each of our pools that is being replaced to its successor, whose steps include deleting the old pool.
pub fn successors(inputs: Inputs<'_>) -> BTreeMap<PoolName, PoolName> {
    let old_name = |pool: &DesiredPool| match predecessor(inputs, pool) {
        Some(group) => inputs.scope.pool_of(&group.plain_tags()),
        None => pool.names.replaces.as_ref()?.pool_or_group().map(PoolName::from),
    };
    inputs.pools.iter().filter_map(|pool| Some((old_name(pool)?, pool.names.pool.clone()))).collect()
}

pub fn steps(pool: &Pool<'_>, target: &Target, notices: &mut Vec<Notice>) -> Vec<Step> {
    let Some(replaces) = &pool.desired.names.replaces else { return Vec::new() };
    let old = predecessor(pool.inputs, pool.desired);
    let managed = replaces.node_group_in(pool.inputs.scope, pool.live);
    notices.extend(managed.into_iter().flat_map(|it| node_group::shared_identity(pool.inputs, it)));
    let ours = old.is_some_and(|old| pool.inputs.scope.pool_of(&old.plain_tags()).is_some());
    let unfinished = |old: &&Group| {
        let marked = [marks::PROTECTED, marks::REPLACED].iter().any(|mark| old.tag(mark).is_some());
        let closed = old.spec.max_size == 0 || (managed.is_some() && node_group::is_closed(old));
        !old.instances.is_empty() || (!ours && (!closed || marked))
    };
    let Some(old) = old.filter(unfinished) else {
        let notice = if old.is_some() { Notice::note } else { Notice::warning };
        let (name, state) = match (managed, old, replaces) {
            (Some(it), Some(_), _) => (it.name.as_str(), "is an empty node group, for the tool that made it to delete"),
            (Some(it), None, _) => (it.name.as_str(), "is a node group without an Auto Scaling group"),
            (None, Some(_), _) => (replaces.name(), "is empty"),
            (None, None, Predecessor::Named(_)) => (replaces.name(), "is neither a group nor a pool"),
            (None, None, Predecessor::NodeGroup(_)) => (replaces.name(), "is no managed node group of this cluster"),
        };
        notices.extend(
            (!ours).then(|| notice(Some(pool.name()), format!("{name} {state}, so there is nothing to replace"))),
        );
        return Vec::new();
    };
    let nodes = old.running().count();
    // A new pool with no nodes cannot be proven to work, and drained pods would crowd on to the remaining old nodes.
    let unprovable = nodes > 0 && pool.sizes.min == 0 && pool.group.is_none_or(|it| it.desired_capacity == 0);
    let pending = refusal(pool, old, ours, managed)
        .or_else(|| node_group::busy(managed?, old))
        .or_else(|| {
            unprovable.then(|| {
                Pending::blocked("the new pool has no node to prove it; set its minSize to 1 until the move is done")
            })
        })
        .or_else(|| jobs::cannot_remove(pool.inputs, old, &pool.desired.policy).filter(|_| nodes > 0))
        .or_else(|| {
            pool.group.filter(|it| it.tag(marks::PAUSED).is_some()).map(|_| Pending::deferred(Pending::PAUSED))
        });
    let prove = (nodes > 0).then(|| prove(pool, target));
    prove
        .into_iter()
        .chain([drain(pool, old, ours, managed)])
        .map(|step| step.origin(Origin::Unapplied).pending(pending.clone()))
        .collect()
}

fn refusal(pool: &Pool<'_>, old: &Group, ours: bool, managed: Option<&NodeGroup>) -> Option<Pending> {
    let foreign_tags = old.tags.keys().filter(|key| !key.starts_with("aws:") && !Before::KEYS.contains(&key.as_str()));
    let claims =
        pool.inputs.pools.iter().filter(|it| predecessor(pool.inputs, it).is_some_and(|it| it.name == old.name));
    let why = if pool.inputs.scope.is_another_clusters(old) {
        "that group is tagged for another cluster, so its nodes cannot be drained from this one"
    } else if !ours && old.tag(marks::EKS_NODE_GROUP).is_some() && managed.is_none() {
        "that group has the tag eks:nodegroup-name, but EKS does not list it for this cluster; remove the tag if it is \
         a copy"
    } else if pool.inputs.pools.iter().any(|it| it.names.group == old.name) {
        "that group is still a pool of this file, so it would be filled again as it is emptied"
    } else if claims.count() > 1 {
        "another pool replaces that group too, under another name; keep one of them"
    } else if !ours && old.tag(marks::POOL).is_some() {
        "another poolwright file manages that group; run `poolwright release` there first"
    } else if !ours && foreign_tags.count() + Before::KEYS.len() > marks::GROUP_TAG_LIMIT {
        "that group has no room for the four tags that record the move; remove some of its own"
    } else {
        return None;
    };
    Some(Pending::blocked(why))
}

/// Waits until all of the pool's nodes are Ready.
pub fn prove(pool: &Pool<'_>, target: &Target) -> Step {
    let group = Group { name: pool.desired.names.group.clone(), ..Group::default() };
    let replacement = Replacement { target: Some(target.launch.clone()), awaits_all: true, ..Replacement::default() };
    let job = jobs::for_pool(pool, &group, Goal::Replace(Box::new(replacement)));
    pool.step(Phase::Rollout, Action::Update, Kind::Nodes).detail("wait until all are Ready").job(job, [])
}

fn drain(pool: &Pool<'_>, old: &Group, ours: bool, managed: Option<&NodeGroup>) -> Step {
    let to_old = |write| Write::Group(old.name.clone(), write);
    let width = pool.desired.policy.allowance(old.desired_capacity, false).width();
    let job = Job { foreign: !ours, ..jobs::for_pool(pool, old, Goal::Empty { at_once: width }) };
    // A group that we do not own is kept, so its sizes go as low as they can, to stop it from being scaled up again.
    let max = managed.map_or(0, |_| ScalingConfig::CLOSED.max_size);
    let shut = GroupWrite::from(GroupUpdate { min_size: Some(0), max_size: Some(max), ..GroupUpdate::default() });
    let in_eks = managed.and_then(|it| node_group::close(pool.inputs, it));
    let closing = [to_old(shut)].into_iter().chain(in_eks).chain([to_old(Before::erase())]).filter(|_| !ours);
    let scope = pool.inputs.scope;
    let record = (!ours).then(|| to_old(Before::of(scope, pool.name(), old).write(scope)));
    let stack = old
        .tag(marks::STACK)
        .map(|stack| format!("delete stack {stack} afterwards: an update to it could fill the group again"));
    let tagged = if ours { "" } else { "; it bears poolwright's tags until it is empty" };
    let mut step = Step::new(Phase::Cleanup, pool.name(), Action::Update, Kind::AutoScalingGroup, old.name.as_str());
    step.work.paused_by = Some(pool.desired.names.group.clone());
    let what = managed.map(|it| format!("managed node group {}, ", it.name)).unwrap_or_default();
    step.detail(format!("{what}replaced by this pool, {} at a time{tagged}", words::count(width, "node")))
        .fields(diff::field("minSize", &old.spec.min_size, &0))
        .fields(diff::field("maxSize", &old.spec.max_size, &max).filter(|_| !ours))
        .removes_nodes(old.running().count(), width)
        .warning(stack)
        .writes(record)
        .writes(emptying::stop_growing(pool.inputs, old))
        .job(job, closing)
}
