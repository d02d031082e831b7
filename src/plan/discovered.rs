//! Groups made elsewhere. Their nodes are compared with what the group itself launches.

use std::collections::BTreeSet;

use super::inputs::Inputs;
use super::nodes::Freshness;
use crate::model::discovery::Rule;
use crate::model::fingerprint::Input;
use crate::model::ids::{InstanceId, PoolName};
use crate::model::job::NodeChange;
use crate::model::live::{Group, Instance, Launch, Live};
use crate::model::marks;
use crate::model::policy::RolloutPolicy;
use crate::rollout;
use crate::rollout::plan::change;
use crate::rollout::plan::jobs::{self};

/// A group, and the rule that found it.
#[derive(Clone)]
pub struct DiscoveredGroup<'a> {
    pub pool: PoolName,
    pub group: &'a Group,
    pub rule: &'a Rule,
    /// The group is tagged for another cluster.
    elsewhere: bool,
}

/// The discovered groups, each under the first rule that matches it. Omits groups that the file declares or replaces.
pub fn found<'a>(inputs: Inputs<'a>) -> Vec<DiscoveredGroup<'a>> {
    let mut seen: BTreeSet<&str> = inputs.pools.iter().map(|pool| pool.names.group.as_str()).collect();
    let replaced = inputs.pools.iter().filter_map(|it| it.names.predecessor(inputs.scope, inputs.live));
    seen.extend(replaced.map(|group| group.name.as_str()));
    let mut labels: BTreeSet<&str> = inputs.pools.iter().map(|pool| pool.names.pool.as_str()).collect();
    let mut found = Vec::new();
    for (rule, names) in inputs.rules.iter().zip(&inputs.live.discovered) {
        let groups = names.iter().filter_map(|name| inputs.live.groups.get(name));
        let leaving = |group: &Group| inputs.manages_pools && inputs.scope.pool_of(&group.plain_tags()).is_some();
        for group in groups.filter(|group| !rule.excludes(group) && !leaving(group) && !group.deleting) {
            if seen.insert(group.name.as_str()) {
                let name = group.short_name();
                let taken = !labels.insert(name);
                let pool = if taken { format!("group:{}", group.name).into() } else { name.into() };
                found.push(DiscoveredGroup { pool, group, rule, elsewhere: inputs.scope.is_another_clusters(group) });
            }
        }
    }
    found
}

pub fn freshness(live: &Live, group: &Group, instance: &Instance) -> Freshness {
    let resolved = |launch: &Launch| {
        let number = live.templates.get(&launch.template).map(|template| template.resolve(launch.version));
        (launch.template.clone(), number.ok_or(launch.version))
    };
    let mixed = group.spec.mixed_instances.as_ref();
    // An override can name its own template, so the group's template may not apply to this instance.
    if mixed.is_some_and(|mixed| !mixed.is_list()) {
        return Freshness::Unknown;
    }
    let same_source = group.launch.as_ref().map(resolved) == instance.launch.as_ref().map(resolved)
        && group.launch_configuration == instance.launch_configuration;
    let listed = mixed
        .is_none_or(|mixed| mixed.instance_types.is_empty() || mixed.instance_types.contains(&instance.instance_type));
    match (same_source, listed) {
        (true, true) => Freshness::Current,
        (true, false) => Freshness::Outdated(vec![Input::InstanceType]),
        (false, _) => Freshness::Superseded,
    }
}

pub fn outdated<'a>(live: &Live, group: &Group, instances: impl Iterator<Item = &'a Instance>) -> BTreeSet<InstanceId> {
    let outdated = instances
        .filter(|instance| !matches!(freshness(live, group, instance), Freshness::Current | Freshness::Unknown));
    outdated.map(|instance| instance.id.clone()).collect()
}

/// The policy under which a group is rolled, or why it is only reported.
pub fn rolled_by<'a>(it: &DiscoveredGroup<'a>) -> Result<&'a RolloutPolicy, &'static str> {
    if it.group.tag(marks::EKS_NODE_GROUP).is_some() {
        Err("EKS manages it, so it is never rolled")
    } else if it.group.tag(marks::POOL).is_some() {
        Err("another poolwright file manages it")
    } else if it.elsewhere {
        Err("it is tagged for another cluster, so it is never rolled")
    } else if it.group.spec.mixed_instances.iter().any(|mixed| !mixed.is_list()) {
        Err("its overrides have weights, templates or requirements, so its nodes are neither judged nor rolled")
    } else {
        it.rule.policy.as_ref().ok_or("it is not rolled, as its entry has no rollout")
    }
}

/// What changes on the group's outdated nodes when they are replaced.
pub fn change(inputs: Inputs<'_>, group: &Group) -> NodeChange {
    let outdated = outdated(inputs.live, group, group.running());
    let version = |launch: &Option<Launch>| inputs.live.version(launch.as_ref()?);
    let launches: BTreeSet<_> = group.running().filter(|it| outdated.contains(&it.id)).map(|it| &it.launch).collect();
    launches
        .into_iter()
        .filter_map(|it| Some(change::between(version(it)?, version(&group.launch)?)))
        .flatten()
        .collect()
}

pub enum Stop {
    Failed,
    Paused,
}

/// What has stopped the group's rollout, as its nodes have it on record.
pub fn stop(inputs: Inputs<'_>, it: &DiscoveredGroup<'_>) -> Option<Stop> {
    let name = it.group.name.as_str();
    let marked: Vec<_> = inputs.marked_nodes.iter().filter(|node| rollout::marks::group(node) == Some(name)).collect();
    let revision = jobs::revision(inputs, &it.pool, it.group);
    let has_failed = marked.iter().filter_map(|node| rollout::marks::failure(node)).any(|it| it.revision == revision);
    let pause = jobs::pause(inputs, it.group);
    if has_failed || pause == Some(marks::ABORT) {
        Some(Stop::Failed)
    } else {
        (pause.is_some() && !marked.is_empty()).then_some(Stop::Paused)
    }
}
