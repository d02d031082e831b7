//! What a group launches, and the nodes that have to give way to it.

use std::collections::BTreeSet;

use super::group::USE_A_NEW_POOL;
use super::nodes::{self, Standing};
use super::record::{self, Section};
use super::step::{Pool, Step};
use super::template::{self, Target};
use crate::diff;
use crate::model::live::Group;
use crate::model::plan::{Action, Kind, Nodes, Notice, Pending, Phase};
use crate::model::spec::MixedInstances;
use crate::model::words;
use crate::model::write::{GroupUpdate, GroupWrite};

#[derive(Default)]
pub struct Rollout {
    pub steps: Vec<Step>,
    pub old_nodes: OldNodes,
    /// `steps` delete the warm pool before they change what the group launches.
    pub drops_warm_pool: bool,
    /// Why the group will not launch the target version after this run.
    pub held: Option<Pending>,
}

/// What becomes of a pool's outdated nodes in this run.
#[derive(Default)]
pub enum OldNodes {
    #[default]
    None,
    Stay,
}

impl OldNodes {
    pub fn exist(&self) -> bool {
        !matches!(self, Self::None)
    }

    /// Why something that the old nodes need cannot go yet.
    pub fn wait(&self) -> Option<Pending> {
        matches!(self, Self::Stay).then(|| Pending::deferred("waits until the pool's old nodes are replaced"))
    }
}

pub fn plan(pool: &Pool<'_>, target: &Target, notices: &mut Vec<Notice>) -> Rollout {
    let Some(group) = pool.group else {
        return Rollout::default();
    };
    let standings: Vec<_> =
        group.running().map(|instance| nodes::standing(pool.live, pool.desired, instance)).collect();
    let reasons: BTreeSet<_> = standings
        .iter()
        .flat_map(|standing| if let Standing::Outdated(inputs) = standing { inputs.clone() } else { Vec::new() })
        .collect();
    let unknown = standings.iter().filter(|standing| **standing == Standing::Unknown).count();
    let mut rollout = Rollout::default();
    if let Some(step) = point(pool, group, target) {
        rollout.held.clone_from(&step.change.pending);
        rollout.drops_warm_pool = step.work.writes.contains(&pool.group_write(GroupWrite::DeleteWarmPool));
        rollout.steps.push(step);
    }
    if !reasons.is_empty() {
        let count = standings.iter().filter(|standing| **standing != Standing::Current).count();
        let mut step = pool.step(Phase::Rollout, Action::Replace, Kind::Nodes).detail(words::count(count, "node"));
        let reasons = reasons.iter().map(|input| input.name().to_owned()).collect();
        step.change.nodes = Some(Nodes { count: count as u32, reasons, seconds: None });
        rollout.steps.push(step.pending(Some(Pending::deferred("the rollout is skipped"))));
        rollout.old_nodes = OldNodes::Stay;
    } else if unknown > 0 {
        let message =
            format!("{} launched from a version that poolwright did not write", words::count(unknown, "node"));
        notices.push(Notice::note(Some(pool.name()), message));
    }
    rollout
}

/// The step that makes the group launch the target version, with the file's mix of instances.
fn point(pool: &Pool<'_>, group: &Group, target: &Target) -> Option<Step> {
    let mixed = &pool.desired.group.mixed_instances;
    // A group holds its template by id, so one made anew under the same name and number is another template.
    let before = group.launch.as_ref().filter(|launch| target.exists || **launch != target.launch);
    let repoints = before != Some(&target.launch);
    let (phase, section) = if repoints { (Phase::Rollout, Section::Template) } else { (Phase::Groups, Section::Group) };
    let mut step = pool.step(phase, Action::Update, Kind::AutoScalingGroup).origin(record::origin(pool, section));
    if repoints {
        let source = before.map(|launch| &launch.template).or(group.launch_configuration.as_ref());
        step = step.fields(diff::field("launchTemplate", &source, &target.launch.template)).fields(diff::field(
            "launchTemplateVersion",
            &before.map(|launch| launch.version.to_string()),
            &target.launch.version.to_string(),
        ));
        if target.exists {
            // No template change in this plan shows what the move amounts to.
            step = step.fields(template::fields(pool, pool.launched_version()));
        }
    }
    let step = step.fields(diff::fields("mixedInstances", &group.spec.mixed_instances, mixed)).if_needed()?;

    let stamp = pool.launched_version().and_then(|version| version.stamp.as_ref());
    let new_nodes = stamp.is_none_or(|stamp| stamp.fingerprint != pool.desired.stamp.fingerprint);
    let unproven = new_nodes.then_some("unproven: no canary has booted from this version");
    let drop = (group.warm_pool.is_some() && (new_nodes || repoints || pool.desired.warm_pool.is_none()))
        .then_some(GroupWrite::DeleteWarmPool);
    let update = GroupUpdate { launch: Some((target.launch.clone(), mixed.clone())), ..GroupUpdate::default() };
    let writes = drop.into_iter().chain([GroupWrite::Update(update)]).map(|write| pool.group_write(write));
    Some(step.writes(writes).warning(unproven).pending(changed_spot_mix(group, mixed.as_ref())))
}

/// AWS brings a group to a new share of spot instances by terminating nodes, undrained.
fn changed_spot_mix(group: &Group, desired: Option<&MixedInstances>) -> Option<Pending> {
    let mix = |mixed: Option<&MixedInstances>| {
        let with_spot = mixed.filter(|mixed| mixed.on_demand_percentage_above_base_capacity < 100);
        with_spot.map(|mixed| (mixed.on_demand_base_capacity, mixed.on_demand_percentage_above_base_capacity))
    };
    (mix(group.spec.mixed_instances.as_ref()) != mix(desired) && group.running().next().is_some())
        .then(|| Pending::blocked(format!("for a new spot mix AWS would terminate nodes undrained; {USE_A_NEW_POOL}")))
}
