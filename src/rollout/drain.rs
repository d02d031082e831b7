//! Drains nodes, from the cordon until the last pod has left.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::capacity::Capacity;
use super::marks::{self, Stage};
use super::memory::Drain;
use super::moves::{self, Next, Spent};
use super::placement::Fit;
use super::reasons::{Blocker, Cause, Lack, NoRoom, NoRoomKind, Obstacle, Shortfall, Wait};
use super::room::{self, Room, Verdict};
use super::state::{NodeState, Phase};
use super::turn::{Member, Turn};
use super::{Action, Need, checks, failure, passing_shortage, zones};
use crate::model::cluster::Pod;
use crate::model::job::Goal;
use crate::model::live::Group;
use crate::model::milestone::Milestone;
use crate::model::policy::OnDrainTimeout;
use crate::model::workload::STATEFUL_SET;

/// The same interval as `kubectl drain`.
const RETRY_EVICTION: Duration = Duration::from_secs(5);

/// Searching for room is costly, so a failed search is repeated only after this long, or when a node comes or goes.
pub const SEARCH_AGAIN: Duration = Duration::from_secs(30);

/// If a pod that was expected to fit stays unschedulable this long, the drain gives up and uncordons its node.
const UNSCHEDULABLE_FOR: Duration = Duration::from_mins(2);

/// Begins to drain `member`, whether or not its pods have room.
pub fn start<'a>(turn: &mut Turn<'a>, member: &Member<'a>, verdict: &Verdict) -> Result<(), Need> {
    let mut baseline = turn.recorded_baseline(member)?;
    let disturbed = !baseline.is_empty();
    turn.extend_baseline(&mut baseline, &at_stake(turn, member)?)?;
    let had_room = matches!(verdict, Verdict::Fits);
    let drain = Drain { since: turn.snapshot.now, had_room, alone: !had_room, baseline, disturbed, ..Drain::default() };
    turn.memory.drains.insert(member.id().clone(), drain);
    turn.memory.without_room.remove(member.id());
    turn.memory.since.first_soak = None;
    turn.milestones.extend(member.node.map(|_| (member.name().to_owned(), Milestone::Draining)));
    Ok(())
}

/// The pods whose workloads the drain must wait for. Pods already down on a NotReady or failed node are left out.
fn at_stake<'a>(turn: &Turn<'a>, member: &Member<'a>) -> Result<Vec<&'a Pod>, Need> {
    Ok(turn
        .movable(member)?
        .into_iter()
        .map(AsRef::as_ref)
        .filter(|pod| room::needs_place(turn, member, pod))
        .collect())
}

/// Starts draining those of `members` whose pods have room in the cluster, or in the groups `within`. Returns the
/// members that lack room even with no other drain under way.
pub fn start_each<'a>(
    turn: &mut Turn<'a>,
    members: &[Member<'a>],
    within: Option<&[Group]>,
) -> Result<Vec<(Member<'a>, NoRoom)>, Need> {
    start_each_if(turn, members, within, checks::may_begin)
}

/// The same for nodes of a version that does not work, whose removal no check may hold up.
pub fn start_each_failed<'a>(turn: &mut Turn<'a>, members: &[Member<'a>]) -> Result<Vec<(Member<'a>, NoRoom)>, Need> {
    start_each_if(turn, members, None, |_, _| Ok(true))
}

fn start_each_if<'a>(
    turn: &mut Turn<'a>,
    members: &[Member<'a>],
    within: Option<&[Group]>,
    may_begin: fn(&mut Turn<'a>, &Member<'a>) -> Result<bool, Need>,
) -> Result<Vec<(Member<'a>, NoRoom)>, Need> {
    let crowded = turn.memory.since.crowded.is_some_and(|at| turn.since(at) < SEARCH_AGAIN);
    let alone = turn.memory.drains.values().any(|drain| drain.alone && !drain.kept);
    if members.is_empty() || alone || (crowded && turn.is_draining()) {
        return Ok(Vec::new());
    }
    turn.need_pods_of(members)?;
    let mut room = Room::new(turn, members, within)?;
    for other in turn.being_drained() {
        room.judge(turn, &other)?;
    }
    let mut without_room = Vec::new();
    let goes_back = turn.job.is_rollback() || turn.count(|state| state == NodeState::Returning) > 0;
    for member in members {
        if !goes_back && zones::must_wait(turn, member) {
            continue;
        }
        let entangled = is_entangled(turn, member)?;
        match (room.judge(turn, member)?, turn.is_draining()) {
            (Verdict::Fits, _) if !entangled => {
                // The checks come last, so that nothing stands between their pass and the drain.
                if !may_begin(turn, member)? {
                    break;
                }
                start(turn, member, &Verdict::Fits)?;
            }
            (Verdict::Fits | Verdict::Uncertain | Verdict::NoRoom(_), true) => {
                turn.memory.since.crowded = Some(turn.snapshot.now);
            }
            (verdict @ (Verdict::Fits | Verdict::Uncertain), false) => {
                if may_begin(turn, member)? {
                    start(turn, member, &verdict)?;
                }
                break;
            }
            (Verdict::NoRoom(why), false) => {
                // A Standby node that lacks room in its zone does not wait here for other pools, so other nodes can
                // roll.
                let stands_aside = member.in_standby() && why.kind == NoRoomKind::Zonal;
                if !(passing_shortage::awaits_change(turn, member, &why)?
                    || (!stands_aside && passing_shortage::awaits_other_pools(turn, member, &why)))
                {
                    without_room.push((*member, why));
                }
                // Stop here: room reserved for this node's other pods would count against the next node.
                break;
            }
        }
    }
    Ok(without_room)
}

/// Whether another drain is moving a workload whose pod on `member` has a topology spread or tolerates the cordon.
fn is_entangled<'a>(turn: &Turn<'a>, member: &Member<'a>) -> Result<bool, Need> {
    let moving = || turn.memory.drains.values().filter(|drain| !drain.kept).flat_map(|drain| drain.baseline.keys());
    let is_sensitive = |pod: &Pod| !pod.constraints.spread.is_empty() || pod.tolerates_cordon();
    Ok(turn.movable(member)?.iter().any(|pod| is_sensitive(pod) && moving().any(|id| pod.belongs_to(id))))
}

/// Takes each drain that still has pods one step further.
pub fn advance(turn: &mut Turn<'_>) -> Result<(), Need> {
    let members = turn.being_drained();
    turn.need_pods_of(&members)?;
    turn.cluster.need_workloads(turn.memory.drains.values().flat_map(|drain| drain.baseline.keys().cloned()))?;
    let is_rolling = !members.is_empty() && !matches!(turn.phase, Phase::RollingBack | Phase::Reducing);
    let capacity = is_rolling.then(|| Capacity::of(turn));
    let pool_is_short = capacity.is_some_and(|capacity| capacity.is_short() && !room::falls_back(turn, &capacity));
    let mut step = DrainStep { spent: Spent::default(), room: None, pool_is_short };
    for member in members {
        let Some(mut drain) = turn.memory.drains.get(member.id()).cloned() else { continue };
        let outcome = step.advance(turn, &member, &mut drain)?;
        turn.memory.drains.insert(member.id().clone(), drain);
        outcome.into_iter().for_each(|wait| give_up(turn, &member, wait));
    }
    Ok(())
}

/// What the drains of one step share.
struct DrainStep<'a> {
    spent: Spent,
    /// Made when the first pod is about to move.
    room: Option<Room<'a>>,
    /// The pool has lost a node since the drains began.
    pool_is_short: bool,
}

impl<'a> DrainStep<'a> {
    /// Advances one drain. If the drain has timed out, returns what it was waiting for.
    fn advance(&mut self, turn: &mut Turn<'a>, member: &Member<'a>, drain: &mut Drain) -> Result<Option<Wait>, Need> {
        let (policy, now) = (&turn.job.policy, turn.snapshot.now);
        let remaining = turn.remaining(member)?;
        let staying: Vec<&Pod> =
            remaining.iter().map(|pod| pod.as_ref()).filter(|it| it.deleted_at.is_none()).collect();
        turn.extend_baseline(&mut drain.baseline, &at_stake(turn, member)?)?;
        let overdue = turn.since(last_move(turn, drain, drain.since)) >= policy.drain_timeout;

        // Evict nothing until the Node itself shows the cordon and the baseline. The cordon keeps pods from coming
        // back, and the baseline tells a later run which workloads to wait for.
        if let Some(node) = member.node {
            if !node.unschedulable || member.stage() != Some(Stage::Draining) || marks::baseline(node) != drain.baseline
            {
                let late = overdue && !node.unschedulable;
                drain.emptied_at = None;
                return Ok(wait_unless(turn, late, member.lacks(Lack::Cordon)));
            }
            let pods = turn.cluster.pods_on(node)?;
            drain.pods.get_or_insert_with(|| pods.iter().map(|pod| pod.id.uid.clone()).collect());
        }
        if remaining.is_empty() {
            drain.emptied_at.get_or_insert(now);
            return Ok(None);
        }
        (drain.emptied_at, drain.kept) = (None, false);

        // Pods cannot go back to a NotReady node, so its drain does not wait for their replacements.
        let mut short = if member.is_live() { room::unmoved(turn, member, drain)? } else { Vec::new() };
        let blockers = if may_come_back(turn, member, drain) {
            turn.wait(member.lacks(Lack::ReadyOrDead));
            return Ok(None);
        } else if drain.forced || (overdue && short.is_empty() && policy.on_drain_timeout == OnDrainTimeout::Force) {
            turn.milestones.extend((!drain.forced).then(|| (member.name().to_owned(), Milestone::Forced)));
            (drain.forced, drain.disturbed) = (true, true);
            turn.actions.extend(staying.iter().map(|pod| Action::DeletePod(pod.id.clone())));
            remaining.iter().map(|pod| Blocker::Stopping(pod.id.clone())).collect()
        } else {
            self.move_pods(turn, member, drain, &remaining, &short)?
        };
        let blocked = Wait::Drain(member.name().to_owned(), blockers);
        if drain.forced {
            let limit = policy.drain_timeout + policy.ready_timeout;
            return Ok(wait_unless(turn, turn.since(last_move(turn, drain, drain.since)) >= limit, blocked));
        }
        // A StatefulSet creates no pod until the old pod has stopped, so that wait counts against `drainTimeout`.
        let is_stopping =
            |it: &Shortfall| remaining.iter().any(|pod| pod.deleted_at.is_some() && pod.belongs_to(&it.workload));
        short.retain(|it| !(it.cause == Cause::NotCreated && it.workload.kind == STATEFUL_SET && is_stopping(it)));
        // No drain timeout while a replacement pod is starting: that has its own deadline, and other pods wait for it.
        let late = overdue && short.is_empty() && !turn.actions.iter().any(|it| moves_from(it, member, turn));
        Ok(await_workloads(turn, drain, short).or_else(|| wait_unless(turn, late, blocked)))
    }

    /// Moves the pods whose turn it is, and says why the node is not empty.
    fn move_pods(
        &mut self,
        turn: &mut Turn<'a>,
        member: &Member<'a>,
        drain: &mut Drain,
        remaining: &[&'a Arc<Pod>],
        short: &[Shortfall],
    ) -> Result<Vec<Blocker>, Need> {
        let mut pods = Vec::new();
        for pod in remaining {
            pods.push((turn.tier(pod)?, *pod));
        }
        let Some(tier) = pods.iter().map(|(tier, _)| *tier).min() else { return Ok(Vec::new()) };
        let (mut blockers, stuck) = stuck_pods(turn, member, drain, remaining, short)?;
        if !blockers.is_empty() {
            // While one pod blocks the drain, moving the others gains nothing. Surges already begun are finished.
            pods.retain(|(_, pod)| pod.surged.is_some() || stuck.iter().any(|it| it.id == pod.id));
        } else if drain.order.is_some_and(|order| order != tier.order) && !short.is_empty() {
            return Ok(remaining.iter().map(|pod| Blocker::Order(pod.id.clone())).collect());
        } else {
            drain.order = Some(tier.order);
            pods.retain(|(its, _)| *its == tier);
        }
        let mut queue = Vec::new();
        for (_, pod) in pods {
            queue.push((moves::next(turn, pod, &drain.baseline, &Spent::default())? == Next::EvictOnlyPod, pod));
        }
        queue.sort_by_key(|(is_only_pod, pod)| (*is_only_pod, room::placing_order(pod)));
        let mut in_flight = !short.is_empty() || remaining.iter().any(|pod| pod.deleted_at.is_some());
        for (_, pod) in queue {
            let blocker = self.move_pod(turn, member, drain, pod, &mut in_flight)?;
            blockers.extend(blocker.filter(|it| !blockers.contains(it)));
        }
        Ok(blockers)
    }

    fn move_pod(
        &mut self,
        turn: &mut Turn<'a>,
        member: &Member<'a>,
        drain: &mut Drain,
        pod: &'a Arc<Pod>,
        in_flight: &mut bool,
    ) -> Result<Option<Blocker>, Need> {
        if pod.deleted_at.is_some() {
            return Ok(Some(Blocker::Stopping(pod.id.clone())));
        }
        let mut next = moves::next(turn, pod, &drain.baseline, &self.spent)?;
        let refusal = turn.memory.refusals.get(&pod.id);
        let blocker = match (&next, refusal) {
            (Next::Wait(blocker), _) => return Ok(Some(blocker.clone())),
            (Next::Ask(blocker), _) => blocker.clone(),
            (Next::Surge { .. }, _) => Blocker::Surged(pod.id.clone()),
            (Next::Evict | Next::EvictOnlyPod, Some((_, answer))) => Blocker::Refused(pod.id.clone(), answer.clone()),
            (Next::Evict | Next::EvictOnlyPod, None) => Blocker::Stopping(pod.id.clone()),
        };
        // Until pods are known to start on their new nodes, a workload's only pod waits for the other moves to finish.
        let untried = turn.phase.is_unproven() || matches!(turn.job.goal, Goal::Empty { .. });
        if next == Next::EvictOnlyPod && untried && *in_flight {
            return Ok(Some(Blocker::OnlyPod(pod.id.clone())));
        }
        if self.pool_is_short && !(drain.moved_a_pod || drain.surplus || drain.serves_nobody) && member.is_live() {
            return Ok(Some(Blocker::PoolIsShort));
        }
        if refusal.is_some_and(|(at, _)| turn.since(*at) < RETRY_EVICTION) {
            return Ok(Some(blocker));
        }
        // Room was judged when the drain began, and may have gone since.
        if room::needs_place(turn, member, pod) {
            let room = match &mut self.room {
                Some(room) => room,
                none => none.insert(Room::new(turn, &[], None)?),
            };
            let fit;
            (fit, next) = room.place_moving(turn, pod, next)?;
            match fit {
                Fit::Nowhere(why) => return Ok(Some(Blocker::NoRoom(room::no_room(pod, why)))),
                Fit::CannotTell(_) if *in_flight => return Ok(None),
                Fit::CannotTell(_) | Fit::OncePoolGrows => drain.had_room = false,
                Fit::Fits | Fit::OnceNodeIsGone => {}
            }
        }
        self.spent.note(turn, pod, &next);
        *in_flight = true;
        drain.disturbed = true;
        drain.moved_a_pod |= !matches!(next, Next::Ask(_));
        drain.caused_downtime |= next == Next::EvictOnlyPod && refusal.is_none();
        turn.actions.push(match next {
            Next::Surge { how, .. } => Action::SurgePod(Arc::clone(pod), how),
            Next::Evict | Next::EvictOnlyPod | Next::Ask(_) | Next::Wait(_) => Action::Evict(Arc::clone(pod)),
        });
        Ok(Some(blocker))
    }
}

/// Whether `member` is an old node that is not Ready and not yet dead, so that its pods may still be serving.
pub fn may_come_back(turn: &Turn<'_>, member: &Member<'_>, drain: &Drain) -> bool {
    !(member.is_live() || turn.is_dead(member) || turn.job.is_rollback() || drain.surplus)
}

/// Whether `action` is the first attempt to move a pod of `member`.
fn moves_from(action: &Action, member: &Member<'_>, turn: &Turn<'_>) -> bool {
    let (Action::Evict(pod) | Action::SurgePod(pod, _)) = action else { return false };
    pod.node.as_ref() == member.node.map(|node| &node.name) && !turn.memory.refusals.contains_key(&pod.id)
}

/// Returns the blockers that our own moves did not cause, and the pods to try to evict despite them.
fn stuck_pods<'a>(
    turn: &Turn<'a>,
    member: &Member<'a>,
    drain: &Drain,
    remaining: &[&'a Arc<Pod>],
    short: &[Shortfall],
) -> Result<(Vec<Blocker>, Vec<&'a Pod>), Need> {
    let (mut blockers, mut asked, mut free) = (Vec::new(), Vec::new(), Vec::new());
    for pod in remaining.iter().copied().filter(|pod| pod.deleted_at.is_none()) {
        // A pod that is already down on a NotReady or failed node is held only by a drain rule or by having no
        // controller.
        let objection = turn.objection(pod)?.filter(|it| {
            room::needs_place(turn, member, pod) || matches!(it, Blocker::NoController(_) | Blocker::DrainRule(_))
        });
        if objection.is_some() {
            blockers.extend(objection);
        } else if !short.iter().any(|it| pod.belongs_to(&it.workload)) {
            match moves::next(turn, pod, &drain.baseline, &Spent::default())? {
                Next::Ask(blocker) => {
                    blockers.push(blocker);
                    asked.push(pod.as_ref());
                }
                Next::Wait(blocker) => blockers.push(blocker),
                Next::Evict | Next::EvictOnlyPod | Next::Surge { .. } => free.push(pod.as_ref()),
            }
        }
    }
    // Pods on a NotReady node are already down, so evicting them costs nothing.
    asked.extend(free.into_iter().filter(|pod| !member.is_live() && turn.is_followed(pod)));
    // Evict non-serving pods of short workloads anyway: the blocked pods may be waiting for their replacements.
    if !blockers.is_empty() {
        for pod in remaining.iter().copied().filter(|pod| !turn.serves(pod) && turn.is_followed(pod)) {
            asked.extend(short.iter().any(|it| pod.belongs_to(&it.workload)).then_some(pod.as_ref()));
        }
    }
    Ok((blockers, asked))
}

/// The later of `floor` and the last time that any drain moved a pod of this drain's workloads.
pub fn last_move(turn: &Turn<'_>, drain: &Drain, floor: Timestamp) -> Timestamp {
    drain.baseline.keys().filter_map(|id| turn.snapshot.moved.get(id).copied()).fold(floor, Timestamp::max)
}

fn wait_unless(turn: &mut Turn<'_>, late: bool, wait: Wait) -> Option<Wait> {
    turn.wait(wait.clone());
    late.then_some(wait)
}

/// Waits for the workloads in `short`, and returns the first wait that has timed out.
pub fn await_workloads(turn: &mut Turn<'_>, drain: &mut Drain, mut short: Vec<Shortfall>) -> Option<Wait> {
    drain.short_since = drain.short_since.or(Some(turn.snapshot.now)).filter(|_| !short.is_empty());
    let since = drain.short_since?;
    let timeout = turn.job.policy.ready_timeout;
    let expected_to_fit = drain.had_room && turn.job.policy.require_room && !room::may_grow(turn);
    let is_late = |turn: &Turn<'_>, it: &Shortfall| {
        let turned_down = expected_to_fit && matches!(it.cause, Cause::Unscheduled(_, Some(_)));
        let moved = turn.snapshot.moved.get(&it.workload).map_or(since, |at| since.max(*at));
        turn.since(moved) >= if turned_down { timeout.min(UNSCHEDULABLE_FOR) } else { timeout }
    };
    short.sort_by_key(|it| (!failure::is_blamed_for(turn, it), it.surged));
    let late = short.iter().find(|it| is_late(turn, it)).cloned();
    short.into_iter().for_each(|it| turn.wait(Wait::Workload(it)));
    late.map(Wait::Workload)
}

/// Ends a drain that has waited too long. Its node is uncordoned, and its surged pods go back to their ReplicaSets.
pub fn give_up<'a>(turn: &mut Turn<'a>, member: &Member<'a>, wait: Wait) {
    let Some(drain) = turn.memory.drains.get(member.id()).cloned() else { return };
    let obstacle = Obstacle::TimedOut(wait.clone());
    let short = if let Wait::Workload(short) = &wait { Some(short).filter(|_| drain.disturbed) } else { None };
    if short.is_some_and(|it| failure::is_blamed_for(turn, it)) && !drain.surplus {
        return failure::fail_for_pod(turn, &obstacle.to_string());
    }
    // Surged pods count as serving, so a surge that timed out has not harmed its workload.
    let is_unserved = |(id, before)| turn.health(id).is_ok_and(|it| it.serving() < it.target(before));
    let unserved = drain.disturbed && drain.baseline.iter().map(|(id, before)| (id, *before)).any(is_unserved);
    if unserved || drain.caused_downtime {
        turn.memory.failures.insert(member.id().clone(), obstacle.to_string());
    }
    // `onDrainTimeout: Skip` covers only pods that will not leave. If moved pods are not Ready, going on would lose
    // more.
    let goes_on = turn.job.policy.on_drain_timeout == OnDrainTimeout::Skip && matches!(wait, Wait::Drain(..));
    if !(goes_on || drain.surplus || turn.job.is_rollback()) {
        turn.end(obstacle.end());
    }
    turn.skip(member, obstacle);
}
