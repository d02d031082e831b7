//! Holds changes back when the file looks like a mistake, for example because it was truncated.

use std::collections::BTreeSet;

use super::inputs::Inputs;
use super::migration;
use super::pool::{self, Pool};
use super::step::Step;
use crate::model::live::{Group, Lifecycle};
use crate::model::marks;
use crate::model::plan::{Kind, Pending, Phase};
use crate::model::sizes::Sizes;
use crate::rollout::plan::jobs::REQUEST;

/// Blocks node removal when a pool has left the file and may not be deleted: the file may have lost other settings too.
pub fn refused_deletion(inputs: Inputs<'_>) -> Option<Pending> {
    let successors = migration::successors(inputs);
    let declared: BTreeSet<_> = inputs.pools.iter().map(|pool| &pool.names.group).collect();
    let is_refused =
        |group: &&Group| !declared.contains(&group.name) && (!inputs.options.allow_delete || group.undeletable);
    let groups = inputs.live.groups.values().filter(|group| inputs.manages_pools && !group.deleting).filter(is_refused);
    let pool = groups
        .filter_map(|group| inputs.scope.pool_of(&group.plain_tags()))
        .find(|pool| !successors.contains_key(pool))?;
    let refusal = Pending::blocked(format!(
        "nothing is taken away while the deletion of pool {pool} is refused, since the file may have been cut off; put \
         the pool back, or delete it with --allow-delete"
    ));
    Some(refusal.until_allow_delete())
}

/// Holds each of `steps` that takes away nodes, or something that they need.
pub fn freeze(steps: &mut [Step], frozen: Option<&Pending>) {
    let takes_away = |step: &&mut Step| {
        let is_cleanup = step.change.phase == Phase::Cleanup && step.change.kind != Kind::NodeObject;
        is_cleanup || (step.change.nodes.is_some() && !is_on_request(step))
    };
    for step in steps.iter_mut().filter(takes_away).filter(|step| step.change.pending.is_none()) {
        step.change.pending = frozen.cloned();
    }
}

/// Holds all of a pool's `steps`, but for those that take a rollout back or replace a node on request.
pub fn refuse(steps: &mut [Step], refusal: &Pending) {
    for step in steps.iter_mut().filter(|step| !step.work.is_rollback() && !is_on_request(step)) {
        step.change.pending = Some(refusal.clone());
    }
}

fn is_on_request(step: &Step) -> bool {
    step.change.fields.is_empty() && step.change.nodes.as_ref().is_some_and(|nodes| nodes.reasons == [REQUEST])
}

/// Why nothing of the file is applied to `pool`.
pub fn about(pool: &Pool<'_>) -> Option<Pending> {
    let group = pool.group?;
    vanished_key(pool, group).or_else(|| in_another_cluster(pool, group)).map(Pending::blocked)
}

fn vanished_key(pool: &Pool<'_>, group: &Group) -> Option<String> {
    let (written, file) = (pool.desired.written, Sizes::of(&pool.desired.group));
    let before = pool::sizes_last_in_file(pool, group);
    // A fixed size can be written as `minSize` or `maxSize` alone, so lowering that key lowers both sizes on purpose.
    let max_falls = |before: &Sizes| file.max < before.max && !(written.min_size && before.min == before.max);
    let min_falls = |before: &Sizes| file.min < before.min && !(written.max_size && file.max < before.min);
    let built_in = pool.desired.template.instance_type.as_deref().unwrap_or_default();
    // Only a version that poolwright wrote says what the file had.
    let versions = pool.live.versions.get(&pool.desired.names.template).into_iter().flat_map(|it| it.values().rev());
    let applied = pool.launched_version().into_iter().chain(versions).find(|version| version.stamp.is_some());
    let ran = applied.or(pool.launched_version()).and_then(|version| version.data.instance_type.as_deref());
    let ran = ran.or_else(|| Some(group.running().next()?.instance_type.as_str()));
    let (key, was, would_be) = match before.first()? {
        _ if !written.instance_type && ran.is_some_and(|ran| ran != built_in) => {
            ("instanceType", ran?.to_owned(), built_in.to_owned())
        }
        last if !written.max_size && before.iter().all(max_falls) => {
            ("maxSize", last.max.to_string(), file.max.to_string())
        }
        last if !written.min_size && before.iter().all(min_falls) => {
            ("minSize", last.min.to_string(), file.min.to_string())
        }
        _ => return None,
    };
    Some(format!(
        "the file gives no {key}, which would fall from {was} to the built-in {would_be}; check that the file is whole, \
         and write the {key} that you mean"
    ))
}

/// Refuses to adopt a group none of whose instances is a node of this cluster. They may serve another cluster, and a
/// rollout assumes that an instance without a Node holds no pods.
fn in_another_cluster(pool: &Pool<'_>, group: &Group) -> Option<String> {
    let nodes = pool.inputs.nodes.filter(|_| group.tag(marks::POOL).is_none())?;
    let serving: BTreeSet<_> =
        group.running().filter(|it| it.state != Lifecycle::Pending).map(|instance| &instance.id).collect();
    // A node without a providerID could be any of the instances: only the rollout matches nodes by IP address.
    let is_here = nodes.iter().any(|node| node.instance.as_ref().is_none_or(|id| serving.contains(id)));
    (!serving.is_empty() && !is_here).then(|| {
        format!(
            "none of the instances of group {} is a node of this cluster, so it is not adopted; check \
             autoScalingGroup.name and the Kubernetes context",
            group.name
        )
    })
}
