//! Rolls back a failed version: the old nodes return to service, and the new nodes that do not work are removed.

use super::capacity::Capacity;
use super::marks::Stage;
use super::reasons::{Lack, Wait};
use super::state::NodeState;
use super::turn::{Member, Turn};
use super::{Need, drain, retire, returning, settle, surge, workloads};
use crate::model::check::{Check, When};
use crate::model::cluster::Pod;
use crate::model::job::Replacement;

/// Takes the rollback one step further, and says whether it is done.
pub fn advance(turn: &mut Turn<'_>, replacement: &Replacement) -> Result<bool, Need> {
    drain::advance(turn)?;
    let settled = settle::advance(turn)?;
    let surplus = returning::advance(turn, &settled)?;
    // Terminate nothing until the group is back on the good version, or it would launch the failed version again.
    let pointed_back = retire::on_target(turn, replacement);
    let capacity = Capacity::of(turn);
    for member in settled.iter().filter(|member| pointed_back && !surplus.contains(member.id())) {
        retire::retire(turn, &capacity, member)?;
    }
    surge::enter_standby(turn)?;
    // Pods can go back only to a node that is seen to be uncordoned.
    let reopened = turn.members.iter().all(|it| it.wanted || it.stage() != Some(Stage::Draining));
    if turn.memory.ending.is_none() && (reopened || turn.is_draining()) {
        let going = going(turn, &capacity)?;
        for (member, why) in drain::start_each_failed(turn, &going)? {
            turn.skip_without_room(&member, why);
        }
    }
    let busy = turn.count(|state| state.is_queued() || state.is_cordoned() || state == NodeState::Returning) > 0;
    Ok(!busy && pointed_back && workloads::recovered(turn)?)
}

/// Decides which nodes of the failed version stay. Working nodes do, as replacing them would disturb serving pods.
pub fn vet(turn: &mut Turn<'_>, unproven: bool) -> Result<(), Need> {
    let failed: Vec<Member> = turn.members.iter().filter(|member| turn.is_new(member)).copied().collect();
    // A canary that was made in place is given up for no returning node, so it has to go here.
    let is_refuted = unproven && is_judged_by_team(turn) && !turn.job.policy.may_surge();
    let keeps_idle = !unproven && !turn.memory.pods_do_not_start;
    let unread = |turn: &Turn<'_>, it: &Member| it.ready && !turn.memory.vetted.contains_key(it.id());
    turn.cluster.need_pods_on(failed.iter().filter(|it| unread(turn, it)).filter_map(|it| it.node))?;
    for member in &failed {
        if unread(turn, member) {
            let (serving, stuck): (Vec<_>, Vec<_>) = turn.movable(member)?.into_iter().partition(|it| turn.serves(it));
            let holds_us_up = stuck.iter().any(|pod| is_owed(turn, pod));
            let works = !holds_us_up && !is_refuted && (!serving.is_empty() || keeps_idle);
            turn.memory.vetted.insert(member.id().clone(), works);
        } else if !member.ready {
            turn.memory.vetted.insert(member.id().clone(), false);
        }
    }
    Ok(())
}

/// Whether a check or a person has a say in the version, so that running pods does not show that a node works.
fn is_judged_by_team(turn: &Turn<'_>) -> bool {
    let policy = &turn.job.policy;
    let judges = |check: &Check| check.when.iter().any(|when| *when != When::BeforeDrain);
    !turn.job.only_holds() && (policy.approve_after_canary || policy.checks.iter().any(judges))
}

/// An interrupted rollout may have left a moved pod stuck on a node of a version that the file has since dropped. If no
/// pod serves on that node, drains it first and without a surge. Returns whether there is such a node.
pub fn remove_leftovers(turn: &mut Turn<'_>, replacement: &Replacement) -> Result<bool, Need> {
    let Some(good) = replacement.rollback.as_ref().and_then(|rollback| rollback.good.as_ref()) else {
        return Ok(false);
    };
    let mut short = turn.shortfalls(&turn.memory.owed)?;
    for drain in turn.memory.drains.values() {
        short.extend(turn.shortfalls(&drain.baseline)?);
    }
    let mut stuck = Vec::new();
    for short in short {
        let pods = turn.cluster.workload(&short.workload)?.pods.iter();
        stuck.extend(pods.filter(|pod| pod.deleted_at.is_none() && !turn.serves(pod)));
    }
    let (mut going, mut found) = (Vec::new(), false);
    for member in turn.in_state(NodeState::Outdated) {
        let is_here = |pod: &Pod| member.node.is_some_and(|node| pod.node.as_ref() == Some(&node.name));
        let unproven = member.instance.launch.as_ref().is_some_and(|it| it != good);
        if !(unproven && member.is_live() && stuck.iter().any(|pod| is_here(pod))) {
            continue;
        }
        let pods = turn.movable(&member)?;
        if !pods.is_empty() && !pods.iter().any(|pod| turn.serves(pod)) {
            found = true;
            match stuck.iter().all(|pod| !is_here(pod) || is_starting(turn, pod)) {
                true => turn.wait(member.lacks(Lack::ReadyPods)),
                false => going.push(member),
            }
        }
    }
    for (member, why) in drain::start_each_failed(turn, &going)? {
        turn.skip_without_room(&member, why);
    }
    for member in going {
        turn.memory.drains.entry(member.id().clone()).and_modify(|drain| drain.serves_nobody = true);
    }
    Ok(found)
}

fn is_starting(turn: &Turn<'_>, pod: &Pod) -> bool {
    pod.started.is_some_and(|at| turn.since(at) < turn.time_to_start())
}

fn is_owed(turn: &Turn<'_>, pod: &Pod) -> bool {
    turn.memory.owed.keys().any(|id| pod.belongs_to(id))
}

/// The nodes to drain now. A node that the pool cannot spare is vetted again instead, while it may still prove to work
/// or the cloud launches no replacement.
fn going<'a>(turn: &mut Turn<'a>, capacity: &Capacity) -> Result<Vec<Member<'a>>, Need> {
    let mut failed = turn.in_state(NodeState::Outdated);
    failed.extend(turn.in_state(NodeState::Standby));
    turn.need_pods_of(&failed)?;
    let (mut going, mut doubtful) = (Vec::new(), Vec::new());
    for member in failed {
        let (serving, stuck): (Vec<_>, Vec<_>) = turn.movable(&member)?.into_iter().partition(|it| turn.serves(it));
        let is_young = member.node.is_some_and(|node| turn.since(node.created) < turn.time_to_start());
        let may_pass_gates = is_young && !member.ready && !serving.is_empty();
        let may_yet_work = !stuck.is_empty() && stuck.iter().all(|pod| is_starting(turn, pod));
        let holds_us_up = stuck.iter().any(|pod| is_owed(turn, pod));
        let is_irreplaceable = capacity.owed > 0 && !holds_us_up;
        let still_serves = is_judged_by_team(turn) && !holds_us_up && !serving.is_empty();
        let may_be_needed = may_yet_work || is_irreplaceable || still_serves;
        let in_doubt = !member.in_standby() && (may_pass_gates || (member.ready && may_be_needed));
        if in_doubt { doubtful.push(member) } else { going.push(member) }
    }
    let spare = capacity.spare(turn, [going.as_slice(), &doubtful].concat());
    let (spare, held) = doubtful.split_at(spare.len().saturating_sub(going.len()));
    for member in held {
        turn.memory.vetted.remove(member.id());
        let lacks_pods = member.ready && capacity.owed == 0 && turn.movable(member)?.iter().any(|it| !turn.serves(it));
        turn.wait(if lacks_pods { member.lacks(Lack::ReadyPods) } else { Wait::Capacity });
    }
    going.extend(spare);
    Ok(going)
}
