//! Errors that stop a whole plan: a resource name that someone else owns, or a change that AWS cannot make.

use super::pool::Pool;
use crate::diagnostic::Diagnostic;
use crate::model::marks;
use crate::model::spec::Tags;

pub fn refusals(pool: &Pool<'_>) -> Vec<Diagnostic> {
    let taken = taken_names(pool);
    if taken.is_empty() { impossible(pool) } else { taken }
}

fn taken_names(pool: &Pool<'_>) -> Vec<Diagnostic> {
    let names = &pool.desired.names;
    let adopted = pool.group.filter(|group| names.adopt && group.tag(marks::POOL).is_none());
    let template = pool.live.templates.get(&names.template);
    let profile = names.role.as_ref().and_then(|name| pool.live.profiles.get(name));
    [
        pool.group
            .filter(|_| adopted.is_none())
            .map(|group| ("auto scaling group", names.group.as_str(), group.plain_tags(), "autoScalingGroup.name")),
        template.map(|template| ("launch template", template.name.as_str(), template.tags.clone(), "the pool's name")),
        pool.role().map(|role| ("role", role.name.as_str(), role.tags.clone(), "iam.role.name")),
        profile.and_then(|profile| {
            Some(("instance profile", profile.name.as_str(), profile.tags.clone()?, "iam.role.name"))
        }),
    ]
    .into_iter()
    .flatten()
    .filter(|(_, _, tags, _)| pool.inputs.scope.pool_of(tags).as_ref() != Some(pool.name()))
    .map(|(kind, name, tags, key)| {
        Diagnostic::error(format!("pool {}: {kind} {name} exists and is not ours: {}", pool.name(), holder(&tags)))
            .hint(format!(
                "change {key}, or remove the {kind} if nothing uses it; a group is taken over only with `adopt: true`"
            ))
    })
    .collect()
}

pub fn holder(tags: &Tags) -> String {
    match [marks::CLUSTER, marks::POOL, marks::OWNER].map(|key| tags.get(key)) {
        [Some(cluster), Some(pool), Some(owner)] => {
            format!("it belongs to pool {pool} of cluster {cluster}, owner {owner}")
        }
        _ => format!("it lacks the {}* ownership tags", marks::PREFIX),
    }
}

fn impossible(pool: &Pool<'_>) -> Vec<Diagnostic> {
    let error = |message: String| Diagnostic::error(format!("pool {}: {message}", pool.name()));
    let mut refusals = Vec::new();
    let names = &pool.desired.names;
    let migrate =
        format!("give the pool a group of its own, and move the nodes across with `replaces: {}`", names.group);
    if let Some(stack) = pool.group.and_then(|group| group.tag(marks::STACK)).filter(|_| names.adopt) {
        refusals.push(
            error(format!(
                "group {} belongs to CloudFormation stack {stack}, which would undo our writes",
                names.group
            ))
            .hint(&migrate),
        );
    }
    if pool.group.is_some_and(|group| group.tag(marks::EKS_NODE_GROUP).is_some()) {
        let hint = "add a pool with a group of its own, then delete the node group through EKS";
        refusals.push(error(format!("EKS manages group {}, and would undo our writes", names.group)).hint(hint));
    }
    if let Some(why) = pool.group.and_then(|group| group.unrollable.as_ref()).filter(|_| names.adopt) {
        refusals.push(error(format!("group {} cannot be adopted: {why}", names.group)));
    }
    if pool.group.is_some_and(|group| {
        group.spec.mixed_instances.iter().any(|it| !it.other.is_empty()) && group.tag(marks::POOL).is_none()
    }) {
        let message = format!(
            "group {} has weights, templates or several sets of requirements in its overrides, and without them AWS could resize it",
            names.group
        );
        refusals.push(error(message).hint(migrate));
    }
    if pool.group.is_some_and(|group| names.adopt && pool.inputs.scope.is_another_clusters(group)) {
        refusals.push(
            error(format!("group {} is tagged for another cluster", names.group))
                .hint("check autoScalingGroup.name and clusterName"),
        );
    }
    if names.adopt
        && pool.group.is_none()
        && !pool.live.templates.contains_key(&names.template)
        && !pool.inputs.options.simulated
    {
        let hint = "check autoScalingGroup.name and the region, or remove `adopt` to create it";
        refusals.push(error(format!("there is no group {} to adopt", names.group)).hint(hint));
    }
    if let Some(group) = pool.group.filter(|group| group.deleting) {
        refusals.push(error(format!("AWS is deleting group {}", group.name)).hint("run this again once it is gone"));
    }
    if let (Some(live), Some(desired)) = (pool.role(), &pool.desired.role)
        && live.spec.path != desired.path
    {
        refusals.push(
            error(format!("IAM cannot move role {} from path {} to {}", live.name, live.spec.path, desired.path))
                .hint("change iam.role.name as well, which makes a new role and replaces the nodes"),
        );
    }
    refusals
}
