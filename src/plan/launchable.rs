//! Whether EC2 would launch what the file describes at all.

use std::collections::BTreeSet;

use super::inputs::Inputs;
use super::pool::Pool;
use super::step::Step;
use super::version;
use crate::model::plan::{Kind, Notice, Pending};
use crate::model::words;

/// Refuses a change after which the pool could launch nothing. A pool that cannot as it is gets a warning instead, so
/// that it can still be shrunk.
pub fn refusal(pool: &Pool<'_>, notices: &mut Vec<Notice>) -> Option<Pending> {
    let obstacles = Some(obstacles(pool)).filter(|it| !it.is_empty())?;
    let message = format!("no node can launch: {}", obstacles.join("; "));
    if changes_what_launches(pool) {
        return Some(Pending::blocked(message));
    }
    notices.push(Notice::warning(Some(pool.name()), message));
    None
}

/// Warns of the zones in which a pool that changes could launch nothing, although it can in others.
pub fn warning(pool: &Pool<'_>) -> Option<Notice> {
    let (lacking, offering) = zones(pool);
    (!lacking.is_empty() && !offering.is_empty() && changes_what_launches(pool)).then(|| {
        let message =
            format!("{}, so pods that need that zone get no node from this pool", not_offered(pool, &lacking));
        Notice::warning(Some(pool.name()), message)
    })
}

/// What a plan that changes launch templates or groups could not check.
pub fn unchecked(inputs: Inputs<'_>, steps: &[Step]) -> Vec<Notice> {
    let matters = steps.iter().any(|step| matches!(step.change.kind, Kind::LaunchTemplate | Kind::AutoScalingGroup));
    let unchecked = inputs.facts.launch.unchecked.iter().filter(|_| matters);
    unchecked.map(|(what, why)| Notice::note(None, format!("{} were not checked: {why}", what.subject()))).collect()
}

fn changes_what_launches(pool: &Pool<'_>) -> bool {
    let (target, desired) = (version::target(pool), &pool.desired.group);
    pool.group.is_none_or(|group| {
        !target.exists
            || pool.live.launch_of(group) != Some(&target.launch)
            || group.spec.subnets != desired.subnets
            || group.spec.mixed_instances != desired.mixed_instances
    })
}

fn obstacles(pool: &Pool<'_>) -> Vec<String> {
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
    image.chain(key).chain(groups).chain(nowhere).collect()
}

/// The pool's zones that offer none of its types, and the others.
fn zones<'a>(pool: &Pool<'a>) -> (BTreeSet<&'a String>, BTreeSet<&'a String>) {
    let (facts, types) = (pool.inputs.facts, pool.desired.instance_types());
    let zones = pool.desired.group.subnets.iter().filter_map(|id| facts.subnet_zones.get(id));
    zones.partition(|zone| types.iter().all(|it| facts.launch.not_offered.contains(&(it.clone(), String::clone(zone)))))
}

fn not_offered(pool: &Pool<'_>, zones: &BTreeSet<&String>) -> String {
    format!("EC2 does not offer {} in {}", words::some_of(pool.desired.instance_types()), words::some_of(zones))
}
