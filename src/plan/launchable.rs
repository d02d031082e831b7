//! Whether EC2 would launch what the file describes at all.

use std::collections::BTreeSet;

use super::inputs::Inputs;
use super::nodes::{self, Freshness};
use super::pool::Pool;
use super::step::Step;
use crate::model::plan::{Kind, Notice, Pending};
use crate::model::words;

/// Refuses a change after which the pool could launch nothing.
pub fn refusal(pool: &Pool<'_>) -> Option<Pending> {
    hopeless(pool).filter(|_| changes_what_launches(pool)).map(Pending::blocked)
}

/// A pool that cannot launch as it is can still be resized. But AWS would refuse it any new template version.
pub fn hold_new_version(pool: &Pool<'_>, steps: &mut [Step]) {
    let Some(why) = hopeless(pool) else { return };
    for Step { change, work } in steps.iter_mut().filter(|step| !step.work.is_rollback()) {
        let points = work.writes.iter_mut().any(|write| write.launch_mut().is_some());
        if points || work.new_version.is_some() || change.kind == Kind::WarmPool {
            change.pending.get_or_insert(Pending::blocked(&why));
        }
    }
}

/// Warns of a pool that cannot launch as it is, and of the zones in which one that changes could not.
pub fn warning(pool: &Pool<'_>) -> Option<Notice> {
    let (lacking, offering) = zones(pool);
    let message = match changes_what_launches(pool) {
        true => (!lacking.is_empty() && !offering.is_empty()).then(|| {
            format!("{}, so pods that need that zone get no node from this pool", not_offered(pool, &lacking))
        }),
        false => hopeless(pool),
    };
    Some(Notice::warning(Some(pool.name()), message?))
}

/// What a plan that changes launch templates or groups could not check.
pub fn unchecked(inputs: Inputs<'_>, steps: &[Step]) -> Vec<Notice> {
    let matters = steps.iter().any(|step| matches!(step.change.kind, Kind::LaunchTemplate | Kind::AutoScalingGroup));
    let unchecked = inputs.facts.launch.unchecked.iter().filter(|_| matters);
    unchecked.map(|(what, why)| Notice::note(None, format!("{} were not checked: {why}", what.subject()))).collect()
}

fn changes_what_launches(pool: &Pool<'_>) -> bool {
    let desired = &pool.desired.group;
    pool.group.is_none_or(|group| {
        nodes::of_version(pool.desired, pool.launched_version()) != Freshness::Current
            || group.spec.subnets != desired.subnets
            || group.spec.mixed_instances != desired.mixed_instances
    })
}

/// Why the pool could launch nothing, in words.
fn hopeless(pool: &Pool<'_>) -> Option<String> {
    let (facts, data, region) = (pool.inputs.facts, &pool.desired.template, &pool.inputs.scope.region);
    // An image that follows its nodes, or is found at launch, has not always been looked up.
    let image = data.image_id.iter().filter(|id| !pool.desired.image.floats && !facts.images.contains_key(*id));
    let image = image.map(|id| {
        format!("{region} has no image {id} that this account may use; choose another with amiId or `poolwright pin`")
    });
    let key = data.key_name.iter().filter(|name| facts.launch.missing_key_pairs.contains(*name));
    let key = key.map(|name| format!("{region} has no key pair {name}; correct keyName, or import the key"));
    let groups = data.security_group_ids.intersection(&facts.launch.missing_security_groups);
    let groups = groups.map(|id| format!("{region} has no security group {id}; correct securityGroupIds"));
    let (lacking, offering) = zones(pool);
    let nowhere = (offering.is_empty() && !lacking.is_empty())
        .then(|| format!("{}; choose another type, or other subnets", not_offered(pool, &lacking)));
    let unmatched = pool.desired.matching_types.iter().filter(|types| types.is_empty()).map(|_| {
        format!("{region} has no instance type for the image's architecture that meets instanceRequirements; ask less")
    });
    let obstacles: Vec<String> = image.chain(key).chain(groups).chain(nowhere).chain(unmatched).collect();
    (!obstacles.is_empty()).then(|| format!("no node can launch: {}", obstacles.join("; ")))
}

/// The pool's zones that offer none of its types, and the others.
fn zones<'a>(pool: &Pool<'a>) -> (BTreeSet<&'a String>, BTreeSet<&'a String>) {
    let (facts, types) = (pool.inputs.facts, pool.desired.instance_types());
    let zones = pool.desired.group.subnets.iter().filter_map(|id| facts.subnet_zones.get(id));
    let zones = zones.filter(|_| !types.is_empty());
    zones.partition(|zone| types.iter().all(|it| facts.launch.not_offered.contains(&(it.clone(), String::clone(zone)))))
}

fn not_offered(pool: &Pool<'_>, zones: &BTreeSet<&String>) -> String {
    format!("EC2 does not offer {} in {}", words::some_of(pool.desired.instance_types()), words::some_of(zones))
}
