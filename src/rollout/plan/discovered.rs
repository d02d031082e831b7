//! Plans the rollout of a discovered group, which another tool manages. Only its nodes change.

use std::collections::BTreeSet;

use super::holds::Holds;
use super::jobs::{self, REQUEST};
use super::{consent, interrupted};
use crate::diff;
use crate::model::discovery::Search;
use crate::model::ids::{InstanceId, PoolName};
use crate::model::job::{Approval, Goal, Job, NodeChange, Replacement, Which};
use crate::model::live::{Group, Instance, Lifecycle};
use crate::model::plan::{Action, Kind, Nodes, Notice, Origin, Pending, Phase};
use crate::model::policy::{RolloutPolicy, Strategy};
use crate::model::{marks, words};
use crate::plan::discovered::{DiscoveredGroup, change, found, outdated, rolled_by};
use crate::plan::inputs::Inputs;
use crate::plan::step::Step;
use crate::rollout::marks::Consent;
use crate::rollout::{self, forecast};

pub fn steps(inputs: Inputs<'_>, holds: &Holds<'_>, notices: &mut Vec<Notice>) -> Vec<Step> {
    let found = found(inputs);
    for (rule, names) in inputs.rules.iter().zip(&inputs.live.discovered) {
        if names.is_empty() && inputs.options.only.is_empty() && !inputs.options.simulated {
            notices.push(Notice::warning(None, format!("discover: `{}` finds no group", rule.text)));
        }
    }
    let mut steps = Vec::new();
    for it in found.iter().filter(|it| inputs.options.includes(&it.pool)) {
        let outdated = outdated(inputs.live, it.group, it.group.running());
        let policy = rolled_by(it);
        let rolled = policy.err().map(|why| format!("; {why}")).unwrap_or_default();
        let size = words::count(it.group.running().count(), "node");
        notices.push(Notice::note(
            Some(&it.pool),
            format!("discovered, with {size} and {} outdated{rolled}", outdated.len()),
        ));
        let known = |name: &&PoolName| {
            inputs
                .pools
                .iter()
                .map(|pool| &pool.names.pool)
                .chain(found.iter().map(|it| &it.pool))
                .any(|it| it == *name)
        };
        let unknown = policy.iter().flat_map(|policy| &policy.fallback_pools).filter(|name| !known(name));
        notices
            .extend(unknown.map(|name| Notice::warning(Some(&it.pool), format!("fallback pool {name} was not found"))));
        steps.extend(out_of_bounds(inputs, it));
        steps.extend(policy.ok().and_then(|policy| roll(inputs, holds, &found, it, policy, outdated)));
    }
    steps
}

/// A managed instance group has no bounds but those in the file, and poolwright never resizes it.
fn out_of_bounds(inputs: Inputs<'_>, it: &DiscoveredGroup<'_>) -> Option<Step> {
    let Search::Prefix { min, max, .. } = it.rule.search else { return None };
    let size = it.group.desired_capacity;
    let why = format!("its size is outside {min} to {max}; resize it, or change min and max in the file");
    let step = Step::new(Phase::Groups, &it.pool, Action::Update, Kind::InstanceGroup, it.group.name.as_str());
    let field = diff::field("targetSize", &size, &size.clamp(min, max)).filter(|_| inputs.options.request.is_none());
    step.origin(Origin::Edited).fields(field).pending(Some(Pending::blocked(why))).if_needed()
}

fn roll(
    inputs: Inputs<'_>,
    holds: &Holds<'_>,
    all: &[DiscoveredGroup<'_>],
    it: &DiscoveredGroup<'_>,
    policy: &RolloutPolicy,
    mut outdated: BTreeSet<InstanceId>,
) -> Option<Step> {
    let (group, request) = (it.group, inputs.options.request.as_ref());
    let marked = || inputs.marked_nodes.iter().filter(|node| rollout::marks::group(node) == Some(group.name.as_str()));
    let claimed: BTreeSet<&InstanceId> = marked().filter_map(|node| node.instance.as_ref()).collect();
    let theirs = |it: &&Instance| it.state == Lifecycle::Standby && inputs.nodes.is_some() && !claimed.contains(&it.id);
    let spared = |it: &&Instance| theirs(it) || request.is_some_and(|request| request.spares(&it.id));
    let spared: BTreeSet<InstanceId> = group.running().filter(spared).map(|instance| instance.id.clone()).collect();
    let requested = &interrupted::requested(inputs, group).0 - &spared;
    outdated.retain(|id| !spared.contains(id) && (policy.strategy != Strategy::None || request.is_some()));

    let leaving = outdated.union(&requested).count();
    if leaving == 0 && marked().next().is_none() {
        return None;
    }
    let change = if outdated.is_empty() { NodeChange::new() } else { change(inputs, group) };
    // If a run has marked nodes already, the job must finish or restore them, even if another pool holds the change.
    let held = holds.on(inputs, &it.pool, &change).or_else(|| holds.for_approval(&it.pool, &change));
    let held = held.filter(|_| marked().next().is_none());
    let (recorded, awaited) = (consent::recorded(inputs, group), consent::is_awaited(inputs, it));
    let names_nodes = request.is_some_and(|request| request.names_nodes());
    let approval = match recorded {
        _ if names_nodes && recorded != Some(Consent::Given) => Approval::Unneeded,
        Some(_) if awaited => Approval::Needed,
        Some(consent) => Approval::Given { soaked: consent == Consent::Awaited },
        None if policy.approve_after_canary && !outdated.is_empty() => Approval::Needed,
        None => Approval::Unneeded,
    };
    let is_aborted = jobs::pause(inputs, group) == Some(marks::ABORT);
    let not_now = jobs::skipped(inputs).or_else(|| jobs::on_hold(inputs, group, policy));
    let leaves_canary =
        recorded == Some(Consent::Awaited) && !is_aborted && (awaited || names_nodes || not_now.is_some());
    let unrecorded = (leaves_canary && !awaited && inputs.options.approves(&it.pool))
        .then_some("a discovered group's approval counts only in a run that may go on; approve it again then");
    let reasons = [(&outdated, "what the group now launches"), (&requested, REQUEST)];
    let reasons = reasons.iter().filter(|(ids, _)| !ids.is_empty()).map(|(_, why)| (*why).to_owned()).collect();
    // The warm pool is not ours to drop, so its stale instances are replaced as they come into service.
    outdated.extend(self::outdated(
        inputs.live,
        group,
        inputs.live.warm_instances.get(&group.name).into_iter().flatten(),
    ));
    let replacement = Replacement {
        target: group.launch.clone(),
        which: Which::Listed(outdated),
        requested,
        spared,
        approval,
        version_key: consent::version_key(inputs, group),
        leaves_canary,
        ..Replacement::default()
    };
    let mut job = Job {
        foreign: true,
        change,
        ..jobs::new(inputs, &it.pool, group, policy, Goal::Replace(Box::new(replacement)))
    };
    job.fallbacks.extend(
        all.iter().filter(|other| policy.fallback_pools.contains(&other.pool)).map(|other| other.group.name.clone()),
    );

    let aborted = is_aborted.then(|| Pending::failed("its rollout was aborted; `poolwright roll --retry` goes on"));
    let action = if leaving > 0 { Action::Replace } else { Action::Update };
    let mut step = Step::new(Phase::Rollout, &it.pool, action, Kind::Nodes, group.name.as_str())
        .origin(Origin::Superseded)
        .pending(jobs::skipped(inputs))
        .pending(obstacle(group).filter(|_| leaving > 0).map(Pending::blocked))
        .pending(aborted)
        .pending((awaited && !names_nodes).then(|| Pending::awaits_approval(&it.pool)))
        .pending(held)
        .warning(unrecorded)
        .pending(jobs::on_hold(inputs, group, policy))
        .job(job, []);
    if leaving == 0 {
        return Some(step.detail("finish an interrupted rollout"));
    }
    let (pace, seconds) = forecast::replacing(leaving, group, policy, true);
    step.change.nodes = Some(Nodes { count: leaving as u32, reasons, seconds: Some(seconds) });
    Some(step.detail(jobs::with_approval(pace, approval)))
}

/// A setting that would make the cloud remove nodes or launch no replacement. Only the group's owner can change it.
fn obstacle(group: &Group) -> Option<String> {
    let suspended = |process: &str| group.spec.suspended_processes.contains(process);
    if group.unrollable.is_some() {
        group.unrollable.clone()
    } else if suspended("Launch") {
        Some("its Launch process is suspended, so no replacement would come".to_owned())
    } else {
        (group.zones.len() > 1 && !suspended("AZRebalance")).then(|| {
            format!(
                "it spans zones, and a rollout would set off AZRebalance, which terminates nodes undrained; run `aws autoscaling \
                 suspend-processes --auto-scaling-group-name {} --scaling-processes AZRebalance`",
                group.name
            )
        })
    }
}
