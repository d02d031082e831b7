//! What still has to be done for a group whose work is held: return to service the nodes that an interrupted run left
//! out, and record any request to replace nodes for a later run.

use std::collections::BTreeSet;

use crate::diff;
use crate::model::cluster::Node;
use crate::model::ids::{GroupName, InstanceId};
use crate::model::job::{Goal, Job, NodeChange, Replacement, Which};
use crate::model::live::{Group, Launch, Lifecycle};
use crate::model::plan::{Action, Kind, Phase};
use crate::model::write::Write;
use crate::model::{marks, words};
use crate::plan::inputs::Inputs;
use crate::plan::launch;
use crate::plan::step::Step;
use crate::rollout::marks as node_marks;

/// The version that a held group goes back to.
pub struct PutBack {
    pub good: Launch,
    /// Whether this step points the group at `good`. If not, an earlier step does.
    pub points: bool,
    /// The version being left has passed its canary.
    pub proven: bool,
}

fn marked<'a>(inputs: Inputs<'a>, group: &'a Group) -> impl Iterator<Item = &'a Node> {
    inputs.marked_nodes.iter().copied().filter(|node| node_marks::group(node) == Some(group.name.as_str()))
}

/// The instances requested for replacement, now or earlier, and how many requested nodes have no providerID.
pub fn requested(inputs: Inputs<'_>, group: &Group) -> (BTreeSet<InstanceId>, usize) {
    let recorded: Vec<&Node> = marked(inputs, group).filter(|node| node_marks::requested(node)).collect();
    let named: BTreeSet<&InstanceId> = recorded.iter().filter_map(|node| node.instance.as_ref()).collect();
    let is_asked = |id: &&InstanceId| named.contains(id) || inputs.options.requests(|it| it.asks_for(id));
    let unnamed = recorded.iter().filter(|node| node.instance.is_none() && inputs.options.request.is_none());
    (group.running().map(|instance| &instance.id).filter(is_asked).cloned().collect(), unnamed.count())
}

fn was_interrupted(inputs: Inputs<'_>, group: &Group) -> bool {
    match inputs.nodes {
        Some(_) => marked(inputs, group).any(node_marks::is_unsettled),
        None => group.tag(marks::ROLLOUT).is_some() && group.running().any(|it| it.state == Lifecycle::Standby),
    }
}

/// The step that keeps `group` in service on a working version while the job `held` waits, if a step is needed.
pub fn put_back(inputs: Inputs<'_>, group: &Group, held: &Job, back: Option<PutBack>) -> Option<Step> {
    let points = back.as_ref().filter(|back| back.points).map(|back| &back.good);
    if inputs.options.skip_rollout || !(points.is_some() || was_interrupted(inputs, group)) {
        return None;
    }
    let version = |launch: Option<&Launch>| launch.map(|launch| launch.version.to_string());
    let field =
        points.and_then(|_| diff::field("launchTemplateVersion", &version(group.launch.as_ref()), &version(points)));
    let write = points.map(|good| launch::write_back(inputs.live, group, good));
    let step = step(group, held, back.as_ref(), BTreeSet::new()).fields(field);
    let step = step.writes(write.map(|write| Write::Group(group.name.clone(), write)));
    Some(step.detail("keep it in service while its rollout or drain is held"))
}

fn step(group: &Group, held: &Job, back: Option<&PutBack>, requested: BTreeSet<InstanceId>) -> Step {
    let replacement = Replacement {
        target: back.map(|back| back.good.clone()).or_else(|| group.launch.clone()),
        which: Which::Failed {
            version: back.and_then(|_| group.launch.clone()),
            unproven: back.is_some_and(|back| !back.proven),
        },
        requested,
        only_holds: true,
        leaves_canary: held.leaves_canary(),
        ..Replacement::default()
    };
    let job = Job { goal: Goal::Replace(Box::new(replacement)), change: NodeChange::new(), ..held.clone() };
    Step::new(Phase::Rollout, &held.pool, Action::Update, Kind::Nodes, group.name.as_str()).job(job, [])
}

/// Adds a [`put_back`] step for each group whose jobs are all held, and a step to record each deferred request.
pub fn complete(inputs: Inputs<'_>, steps: &mut Vec<Step>) {
    let runs = steps.iter().filter(|step| step.change.pending.is_none());
    let mut at_work: BTreeSet<GroupName> =
        runs.filter_map(|step| Some(step.work.job.as_ref()?.group.clone())).collect();
    let jobs = steps.iter().filter_map(|step| step.work.job.as_ref());
    at_work.extend(jobs.filter(|job| job.leaves_canary()).map(|job| job.group.clone()));
    for mut step in std::mem::take(steps) {
        if let Some((job, group)) =
            step.work.job.as_ref().and_then(|job| Some((job, inputs.live.groups.get(&job.group)?)))
        {
            if step.change.pending.is_some() && at_work.insert(group.name.clone()) {
                steps.extend(put_back(inputs, group, job, None));
            }
            steps.extend(step.change.is_deferred().then(|| record_request(inputs, group, job, steps)).flatten());
            step.work.resumes = step.change.pending.is_none() && was_interrupted(inputs, group);
        }
        steps.push(step);
    }
}

fn record_request(inputs: Inputs<'_>, group: &Group, held: &Job, before: &[Step]) -> Option<Step> {
    let Goal::Replace(replacement) = &held.goal else { return None };
    let mut asked = replacement.requested.clone();
    asked.retain(|id| inputs.options.requests(|it| it.asks_for(id)) && !replacement.spared.contains(id));
    let detail = format!("record the request for {}, which a later apply meets", words::count(asked.len(), "node"));
    let mut step = (!asked.is_empty()).then(|| step(group, held, None, asked).detail(detail))?;
    // An earlier step of this run may point the group back.
    let earlier = before.iter().rev().filter_map(|step| step.work.job.as_ref()).find(|job| job.group == group.name);
    if let (Some(Goal::Replace(earlier)), Some(Goal::Replace(own))) =
        (earlier.filter(|job| job.is_rollback()).map(|job| &job.goal), step.work.job.as_mut().map(|job| &mut job.goal))
    {
        own.target.clone_from(&earlier.target);
    }
    Some(step)
}
