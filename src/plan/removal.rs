//! Deletes resources that poolwright owns and the file no longer declares.
//!
//! Each resource is judged alone, so whatever a killed run left of a pool is found by the next.

use std::collections::{BTreeMap, BTreeSet};

use super::emptying::stop_growing;
use super::heirs::Heirs;
use super::inputs::Inputs;
use super::others::in_use;
use super::step::Step;
use super::{access, migration, role};
use crate::model::iam::iam_name;
use crate::model::ids::PoolName;
use crate::model::job::Goal;
use crate::model::live::{Group, Launch, Profile};
use crate::model::plan::{Action, Change, Kind, Pending, Phase};
use crate::model::policy::RolloutPolicy;
use crate::model::spec::Tags;
use crate::model::write::{GroupWrite, IamWrite, TemplateWrite, Write};
use crate::model::{cluster_autoscaler, ignore, words};
use crate::rollout::may_have_marked_nodes;
use crate::rollout::plan::jobs;

const PROTECTED: &str = "it has deletion protection; lift that in AWS, or put the pool back in the file";

/// `planned` holds the steps of the pools that stay.
pub fn steps(inputs: Inputs<'_>, planned: &[Step]) -> Vec<Step> {
    let Inputs { scope, live, pools, options, .. } = inputs;
    if !inputs.manages_pools {
        return Vec::new();
    }
    let successors = migration::successors(inputs);
    let declared: BTreeSet<&PoolName> = pools.iter().map(|pool| &pool.names.pool).collect();
    let groups: BTreeSet<_> = pools.iter().map(|pool| &pool.names.group).collect();
    let templates: BTreeSet<_> = pools.iter().map(|pool| &pool.names.template).collect();
    let profiles: BTreeSet<_> =
        pools.iter().filter_map(|pool| pool.template.instance_profile.as_deref()).map(iam_name).collect();
    let owner = |tags: &Tags| {
        let pool = scope.pool_of(tags).filter(|pool| *pool != cluster_autoscaler::pool())?;
        let gone = !declared.contains(&pool);
        Some((successors.get(&pool).cloned().unwrap_or(pool), gone)).filter(|(pool, _)| options.includes(pool))
    };
    let unconfirmed =
        || (!options.allow_delete).then(|| Pending::blocked("deleting needs --allow-delete").until_allow_delete());

    let mut steps = Vec::new();
    for group in live.groups.values().filter(|group| !groups.contains(&group.name)) {
        let Some((pool, _)) = owner(&group.plain_tags()) else { continue };
        let heirs = Heirs::of(inputs, group);
        let empties = |change: &Change| {
            (change.phase, change.kind) == (Phase::Cleanup, Kind::AutoScalingGroup)
                && change.name == group.name.as_str()
        };
        let refused = group.undeletable.then(|| Pending::blocked(PROTECTED)).or_else(unconfirmed);
        let mut step = match planned.iter().find(|step| empties(&step.change)) {
            Some(drain) => delete(&pool, Kind::AutoScalingGroup, group.name.as_str())
                .pending(drain.change.pending.clone())
                .writes([Write::Group(group.name.clone(), GroupWrite::Delete)]),
            None => {
                let waits = heirs.obstacle(planned);
                delete_group(inputs, &pool, group, heirs.policy(), refused.clone().or(waits))
            }
        };
        step.change.detail = heirs.reason();
        steps.push(step.pending(refused));
    }
    let needs = Needs::after(inputs, planned.iter().chain(&steps));
    for template in live.templates.values().filter(|template| !templates.contains(&template.name)) {
        let Some((pool, _)) = owner(&template.tags) else { continue };
        let step = delete(&pool, Kind::LaunchTemplate, &template.name).pending(unconfirmed());
        let step = step.pending(needs.templates.get(template.name.as_str()).cloned());
        let step = in_use(step, live.outside_users.of_templates.get(&template.name), true);
        steps.push(step.writes([Write::Template(template.name.clone(), TemplateWrite::Delete)]));
    }
    for profile in live.profiles.values().filter(|profile| !profiles.contains(profile.name.as_str())) {
        let Some((pool, gone)) = profile.tags.as_ref().and_then(owner) else { continue };
        // If the pool still exists, its role was only replaced, so deleting the old role needs no confirmation.
        let pending = unconfirmed().filter(|_| gone);
        let pending = pending.or_else(|| needs.profiles.get(profile.name.as_str()).cloned());
        let pending =
            pending.or_else(|| others_policies(inputs, &pool, &profile.name).filter(|_| !options.allow_delete));
        let users = live.outside_users.of_roles.get(&profile.name);
        let deletions = delete_identity(inputs, &pool, profile).into_iter();
        steps.extend(deletions.map(|step| in_use(step.pending(pending.clone()), users, gone)));
    }
    steps
}

/// Why a replaced role is kept: deleting it would remove policies that poolwright did not add.
fn others_policies(inputs: Inputs<'_>, pool: &PoolName, role: &str) -> Option<Pending> {
    let successor = inputs.pools.iter().find(|it| it.names.pool == *pool).and_then(|it| it.role.clone());
    let theirs = role::others_policies(inputs.live, inputs.live.roles.get(role)?, &successor.unwrap_or_default());
    let names = words::some_of(theirs.iter().map(|name| ignore::name(name)));
    (!theirs.is_empty()).then(|| {
        Pending::deferred(format!("poolwright did not add {names} to role {role}, so deleting it needs --allow-delete"))
            .until_allow_delete()
    })
}

fn delete(pool: &PoolName, kind: Kind, name: &str) -> Step {
    let mut step = Step::new(Phase::Cleanup, pool, Action::Delete, kind, name);
    step.work.deletes_pool = true;
    step
}

fn delete_group(
    inputs: Inputs<'_>,
    pool: &PoolName,
    group: &Group,
    policy: &RolloutPolicy,
    refused: Option<Pending>,
) -> Step {
    let nodes = group.running().count();
    let to_group = |write| Write::Group(group.name.clone(), write);
    let mut step = delete(pool, Kind::AutoScalingGroup, group.name.as_str());
    step.work.paused_by = (nodes > 0).then(|| group.name.clone());
    let step = step
        .removes_nodes(nodes, 1)
        .pending(refused)
        .pending(jobs::cannot_remove(inputs, group, policy).filter(|_| nodes > 0))
        .writes(stop_growing(inputs, group));
    // Even an empty group may need a job: a run killed after the last termination leaves a Node object behind.
    if group.instances.is_empty() && !may_have_marked_nodes(group) {
        step.writes([to_group(GroupWrite::Delete)])
    } else {
        step.job(jobs::new(inputs, pool, group, policy, Goal::Empty { at_once: 1 }), [to_group(GroupWrite::Delete)])
    }
}

fn delete_identity(inputs: Inputs<'_>, pool: &PoolName, profile: &Profile) -> Vec<Step> {
    let Inputs { scope, live, .. } = inputs;
    let name = &profile.name;
    let to_name = |write| Write::Iam(name.clone(), write);
    let mut unlink = profile.role_name().map(|role| to_name(IamWrite::RemoveRoleFromProfile(role.to_owned())));
    let mut steps = Vec::new();
    if let Some(role) = live.roles.get(name).filter(|role| scope.pool_of(&role.tags).is_some()) {
        if let Some(write) = access::delete_if_ours(scope, live, &role.arn) {
            steps.push(delete(pool, Kind::AccessEntry, &role.arn).writes([write]));
        }
        let writes = role::deletion(live, role).into_iter().map(to_name);
        steps.push(delete(pool, Kind::Role, name).writes(unlink.take()).writes(writes));
    }
    steps.push(delete(pool, Kind::InstanceProfile, name).writes(unlink).writes([to_name(IamWrite::DeleteProfile)]));
    steps
}

/// The templates and profiles that groups and nodes will still use after this run, and why.
#[derive(Default)]
struct Needs<'a> {
    templates: BTreeMap<&'a str, Pending>,
    profiles: BTreeMap<&'a str, Pending>,
}

impl<'a> Needs<'a> {
    fn after<'s>(inputs: Inputs<'a>, steps: impl Iterator<Item = &'s Step>) -> Self {
        let (mut emptied, mut repointed, mut held) = (BTreeSet::new(), BTreeSet::new(), BTreeMap::new());
        for change in steps.map(|step| &step.change) {
            let name = change.name.clone();
            match (change.kind, change.action, &change.pending) {
                (Kind::AutoScalingGroup, Action::Delete, Some(pending)) => _ = held.insert(name, pending.clone()),
                (Kind::AutoScalingGroup, Action::Delete, None) | (Kind::Nodes, Action::Replace, None) => {
                    _ = emptied.insert(name)
                }
                (Kind::AutoScalingGroup, _, None) if change.phase == Phase::Rollout => _ = repointed.insert(name),
                _ => {}
            }
        }
        let mut needs = Self::default();
        for group in inputs.live.groups.values().filter(|group| !emptied.contains(group.name.as_str())) {
            let why = (held.get(group.name.as_str()).cloned())
                .unwrap_or_else(|| Pending::deferred(format!("waits until group {} no longer uses it", group.name)));
            let next = group.launch.iter().filter(|_| !repointed.contains(group.name.as_str()));
            let launches: BTreeSet<&Launch> =
                group.running().filter_map(|instance| instance.launch.as_ref()).chain(next).collect();
            for launch in launches {
                needs.templates.insert(&launch.template, why.clone());
                let profile = inputs.live.version(launch).and_then(|version| version.data.instance_profile.as_deref());
                needs.profiles.extend(profile.map(|profile| (iam_name(profile), why.clone())));
            }
        }
        needs
    }
}
