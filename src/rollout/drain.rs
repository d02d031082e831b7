//! From a cordon to a terminated instance.

use std::collections::BTreeSet;
use std::time::Duration;

use super::marks::{self, Stage};
use super::memory::{Backlog, Drain};
use super::turn::{Member, Turn};
use super::{Action, End, Need, pods};
use crate::model::cluster::{Node, Pod};
use crate::model::job::Goal;
use crate::model::live::Lifecycle;
use crate::model::milestone::Milestone;
use crate::model::policy::OnDrainTimeout;
use crate::model::words;
use crate::model::write::GroupWrite;

/// As kubectl.
const RETRY_EVICTION: Duration = Duration::from_secs(5);

/// Begins to drain `member`. With `hold`, its instance stays until its pods have been scheduled elsewhere.
pub fn start<'a>(turn: &mut Turn<'a>, member: &Member<'a>, hold: bool) -> Result<(), Need> {
    let backlog = match member.node {
        Some(node) => marks::backlog(node).map_or_else(|| backlog(turn, node), Ok)?,
        None => Backlog::new(),
    };
    let drain = Drain { since: turn.snapshot.now, hold, backlog, emptied_at: None, forced: false };
    turn.memory.drains.insert(member.id().clone(), drain);
    turn.milestones.extend(member.node.map(|_| (member.name().to_owned(), Milestone::Draining)));
    Ok(())
}

fn unscheduled<'a>(turn: &Turn<'a>, controller: &str) -> Result<Vec<&'a Pod>, Need> {
    let Some(pods) = turn.snapshot.unscheduled_pods.get(controller) else {
        let mut unread = controllers_at_hand(turn);
        unread.retain(|uid| !turn.snapshot.unscheduled_pods.contains_key(*uid));
        return Err(Need::UnscheduledPods(
            unread.into_iter().map(String::as_str).chain([controller]).map(Into::into).collect(),
        ));
    };
    Ok(pods.iter().filter(|pod| pod.deleted_at.is_none()).collect())
}

/// Those that this step may ask about, so that one read serves for all.
fn controllers_at_hand<'t>(turn: &'t Turn<'_>) -> BTreeSet<&'t String> {
    let backlogs = turn.memory.drains.values().map(|drain| &drain.backlog).chain([&turn.memory.displaced]);
    let leaving = turn.members.iter().filter(|member| member.leaving).filter_map(|member| member.node);
    let pods = leaving.filter_map(|node| turn.snapshot.pods.get(&node.name)).flatten().filter(|pod| !pod.is_daemon());
    backlogs.flat_map(Backlog::keys).chain(pods.filter_map(|pod| Some(&pod.controller.as_ref()?.uid))).collect()
}

/// Pods that were already waiting for a node are not the drain's doing, and must not hold it up.
fn backlog<'a>(turn: &Turn<'a>, node: &'a Node) -> Result<Backlog, Need> {
    let controllers = turn.remaining(node)?.into_iter().filter_map(|pod| pod.controller.as_ref());
    let before = |uid: &String| match turn.memory.drains.values().find_map(|drain| drain.backlog.get(uid)) {
        // What another of our drains has just evicted is not part of it.
        Some(count) => Ok(*count),
        None => unscheduled(turn, uid).map(|pods| pods.len()),
    };
    controllers.map(|controller| Ok((controller.uid.clone(), before(&controller.uid)?))).collect()
}

/// One of the pods that stand in for evicted ones and have no node, in words.
fn stranded(turn: &Turn<'_>, backlog: &Backlog) -> Result<Option<String>, Need> {
    for (controller, before) in backlog {
        if let Some(pod) = unscheduled(turn, controller)?.get(*before) {
            let why = pod.unschedulable.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
            return Ok(Some(format!("pod {} to be scheduled{why}", pod.id)));
        }
    }
    Ok(None)
}

/// Whether every pod that we have evicted has a node again. No drain starts until then.
pub fn all_placed(turn: &mut Turn<'_>) -> Result<bool, Need> {
    let mut backlog = turn.memory.displaced.clone();
    backlog.extend(turn.memory.drains.values().flat_map(|drain| drain.backlog.clone()));
    let stranded = stranded(turn, &backlog)?;
    if stranded.is_none() {
        turn.memory.displaced.clear();
    }
    let placed = stranded.is_none();
    turn.waiting.extend(stranded.filter(|it| !turn.waiting.contains(it)));
    Ok(placed)
}

/// Takes each drain under way one step further.
pub fn advance(turn: &mut Turn<'_>) -> Result<(), Need> {
    let draining: Vec<Member> = turn.members.iter().filter(|member| turn.draining(member)).copied().collect();
    turn.need_pods(draining.iter().filter_map(|member| member.node))?;
    for member in draining {
        let Some(mut drain) = turn.memory.drains.get(member.id()).cloned() else { continue };
        match advance_one(turn, &member, &mut drain)? {
            None => drop(turn.memory.drains.insert(member.id().clone(), drain)),
            Some(obstacle) => give_up(turn, &member, &obstacle),
        }
    }
    Ok(())
}

/// Gives what the drain waited for if it has now waited too long.
fn advance_one<'a>(turn: &mut Turn<'a>, member: &Member<'a>, drain: &mut Drain) -> Result<Option<String>, Need> {
    let policy = &turn.job.policy;
    let now = turn.snapshot.now;
    let overdue = turn.since(drain.since) >= policy.drain_timeout;
    let mut remaining = member.node.map(|node| turn.remaining(node)).transpose()?.unwrap_or_default();
    if drain.forced {
        remaining.retain(|pod| pod.deleted_at.is_none_or(|end| end > now));
    }

    // Whatever our own marks say, only a cordon that is there now keeps the pods from coming back.
    let (what, late) = if member.node.is_some_and(|node| !node.unschedulable || member.stage() != Some(Stage::Draining))
    {
        (format!("{} to be cordoned", member.name()), overdue)
    } else if !remaining.is_empty() && overdue && policy.on_drain_timeout == OnDrainTimeout::Force {
        turn.milestones.extend((!drain.forced).then(|| (member.name().to_owned(), Milestone::Forced)));
        drain.forced = true;
        turn.actions.extend(
            remaining.iter().filter(|pod| pod.deleted_at.is_none()).map(|pod| Action::DeletePod(pod.id.clone())),
        );
        (
            format!("the deleted pods of {} to stop", member.name()),
            turn.since(drain.since) >= policy.drain_timeout + policy.ready_timeout,
        )
    } else if !remaining.is_empty() {
        (format!("{} to drain: {}", member.name(), evict(turn, &remaining)?), overdue)
    } else {
        let late = turn.since(*drain.emptied_at.get_or_insert(now)) >= policy.ready_timeout;
        match if drain.hold && !drain.forced { stranded(turn, &drain.backlog)? } else { None } {
            Some(what) => (what, late),
            None => {
                terminate(turn, member, drain);
                (format!("{} to be terminated", member.name()), late)
            }
        }
    };
    if late {
        return Ok(Some(what));
    }
    turn.waiting.extend(Some(what).filter(|it| !turn.waiting.contains(it)));
    Ok(None)
}

/// Evicts the pods whose turn it is, and says what the drain waits for.
fn evict(turn: &mut Turn<'_>, remaining: &[&Pod]) -> Result<String, Need> {
    // While one pod will not go, the others are not disturbed for nothing.
    let objections: Vec<String> = remaining.iter().filter_map(|pod| pods::objection(pod, &turn.job.policy)).collect();
    if !objections.is_empty() {
        return Ok(words::some_of(objections));
    }
    let tier = pods::next_tier(remaining, turn.own_hosts()?.own_pod.as_ref());
    let mut refusals = Vec::new();
    for pod in tier.iter().filter(|pod| pod.deleted_at.is_none()) {
        let refusal = turn.memory.refusals.get(&pod.id);
        refusals.extend(refusal.map(|(_, reason)| reason.clone()));
        if refusal.is_none_or(|(at, _)| turn.since(*at) >= RETRY_EVICTION) {
            turn.actions.push(Action::Evict(Box::new((*pod).clone())));
        }
    }
    Ok(match (&refusals[..], &tier[..]) {
        ([], [pod]) => format!("pod {} is stopping", pod.id),
        ([], pods) => format!("pods {} are stopping", words::some_of(pods.iter().map(|pod| &pod.id))),
        _ => words::some_of(refusals),
    })
}

fn terminate(turn: &mut Turn<'_>, member: &Member<'_>, drain: &Drain) {
    // AWS refuses while an instance is between states.
    if !matches!(member.state, Lifecycle::InService | Lifecycle::Standby) {
        return;
    }
    let group = &turn.snapshot.group;
    // Only a group that is being emptied gets smaller, with all its other instances protected.
    let decrement = matches!(turn.job.goal, Goal::Empty { .. })
        && member.state == Lifecycle::InService
        && group.desired_capacity > group.spec.min_size;
    turn.actions.push(Action::Group(GroupWrite::Terminate { instance: member.id().clone(), decrement }));
    turn.memory.unfilled.clear();
    turn.memory.crowded_at = None;
    for (controller, before) in &drain.backlog {
        turn.memory.displaced.entry(controller.clone()).or_insert(*before);
    }
}

fn give_up(turn: &mut Turn<'_>, member: &Member<'_>, obstacle: &str) {
    let reason = format!("gave up waiting for {obstacle}");
    let drain = turn.memory.drains.remove(member.id());
    turn.memory.given_up.insert(member.id().clone(), reason.clone());
    turn.memory.moved_at = Some(turn.snapshot.now);
    turn.milestones.push((member.name().to_owned(), Milestone::GivenUp));
    // Skipping is for a pod that will not leave; with pods that have nowhere to go, going on would strand more.
    if turn.job.policy.on_drain_timeout != OnDrainTimeout::Skip || drain.is_some_and(|drain| drain.emptied_at.is_some())
    {
        turn.end(End::Stopped(reason));
    }
}
