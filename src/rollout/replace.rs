//! Replacing nodes: a canary first, then a window that slides.
//!
//! A surge is `EnterStandby` without a decrement. The group launches the replacement itself, so desired
//! capacity is never written and cannot race with cluster-autoscaler.

use std::collections::BTreeMap;
use std::time::Duration;

use super::marks::{self, Stage};
use super::room::{Room, Start};
use super::turn::{Member, Turn};
use super::{Action, End, Need, drain, headroom};
use crate::model::job::Replacement;
use crate::model::live::Lifecycle;
use crate::model::marks::{AUTOSCALER_ENABLED, RolloutMark};
use crate::model::milestone::Milestone;
use crate::model::policy::{Allowance, Strategy};
use crate::model::words;
use crate::model::write::GroupWrite;

/// cluster-autoscaler's scan interval: by then it has seen a shield, or tainted the node it had already chosen.
const AUTOSCALER_SCAN: Duration = Duration::from_secs(10);

/// A new instance profile can fail launches for a minute or so. A failure that outlasts this is the version's.
const LAUNCH_FAILURE_GRACE: Duration = Duration::from_mins(2);

/// How long a read may go on showing a group as it was before our write.
pub const READ_LAG: Duration = Duration::from_mins(1);

/// Says which members have to go.
pub fn choose(turn: &mut Turn<'_>, replacement: &Replacement) {
    let retreating = turn.job.turns_back();
    let wanted_gone = |member: &Member| {
        let requested = replacement.requested.contains(member.id()) || member.node.is_some_and(marks::requested);
        let outdated = replacement.is_outdated(member.instance);
        if retreating { outdated && !member.ready } else { outdated || requested }
    };
    let leaving: Vec<bool> = (turn.members.iter())
        .map(|member| match member.in_standby() {
            // Somebody else's Standby instance is theirs, until it is dead.
            true => turn.claimed(member) || (wanted_gone(member) && machine_is_gone(turn, member)),
            false => turn.draining(member) || (wanted_gone(member) && !replacement.spared.contains(member.id())),
        })
        .collect();
    for (member, leaving) in turn.members.iter_mut().zip(leaving) {
        member.leaving = leaving;
        if member.state == Lifecycle::InService && (!leaving || member.autoscaler_is_deleting()) {
            turn.memory.claimed.remove(member.id());
        }
        if member.node.is_some_and(marks::shielded) {
            turn.memory.shielded_at.entry(member.id().clone()).or_insert(turn.snapshot.now);
        }
    }
}

fn machine_is_gone(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    turn.snapshot.machines.get(member.id()).is_some_and(|machine| machine.gone)
}

/// The group's capacity, counted once a step.
struct Tally {
    desired: usize,
    allowance: Allowance,
    /// Ready, in service and not on their way out.
    serving: usize,
    /// Instances that the group has yet to launch.
    owed: usize,
    /// New instances that do not serve yet.
    booting: usize,
}

impl Tally {
    fn of(turn: &Turn<'_>) -> Self {
        let group = &turn.snapshot.group;
        let count = |test: &dyn Fn(&Member) -> bool| turn.members.iter().filter(|member| test(member)).count();
        // What cluster-autoscaler takes of a raised maximum is not the pool's to keep.
        let size = turn.memory.own_sizes.map_or(group.desired_capacity, |(_, max)| max.min(group.desired_capacity));
        let desired = size as usize;
        Self {
            desired,
            allowance: turn.job.policy.allowance(size, group.balanced()),
            serving: count(&|member| serves(turn, member)),
            owed: desired.saturating_sub(count(&|member| !member.in_standby())),
            booting: count(&|member| {
                is_booting(member) && turn.memory.veterans.iter().any(|it| !it.contains(member.id()))
            }),
        }
    }

    /// Whether a node on the target version is on its way.
    fn awaiting(&self) -> bool {
        self.owed + self.booting > 0
    }

    /// Whether enough would still serve with `fewer` less.
    fn can_spare(&self, fewer: usize) -> bool {
        self.serving + self.allowance.unavailable >= self.desired + fewer
    }
}

fn serves(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    let going = turn.draining(member) || member.stage() == Some(Stage::Draining) || member.autoscaler_is_deleting();
    let in_service = member.state == Lifecycle::InService && !turn.memory.maybe_in_standby.contains(member.id());
    member.ready && in_service && !going
}

fn is_booting(member: &Member<'_>) -> bool {
    let in_service = member.ready && member.state == Lifecycle::InService;
    !(member.leaving || member.in_standby() || in_service)
}

/// Starts whatever can be started, and says whether the job is done.
pub fn advance(turn: &mut Turn<'_>, replacement: &Replacement) -> Result<bool, Need> {
    welcome(turn, replacement);
    let tally = Tally::of(turn);
    let unseen = turn.snapshot.group.spec.min_size < replacement.min_size;
    let refilled = !(turn.memory.awaits_refill || replacement.awaits_all) || !(tally.awaiting() || unseen);
    if turn.queue().is_empty()
        && turn.memory.drains.is_empty()
        && refilled
        && !matches!(turn.memory.ending, Some(End::Retreat(_)))
    {
        // A read from before the group was repointed lacks the instances that it launched just before.
        return Ok(replacement.retreat.is_none() || on_target(turn, replacement));
    }
    describe_wait(turn, &tally);
    // Only where a file says what the maximum is can the next run put it back.
    if replacement.retreat.is_some() || turn.job.turns_back() {
        headroom::make(turn, tally.owed);
    }
    judge_canary(turn, &tally);
    match turn.on_hold() {
        // The group already launches the new version, so its canary gets its verdict even now.
        Some(End::Deferred(_)) if !turn.memory.proven && tally.awaiting() => return Ok(false),
        Some(end) => turn.end(end),
        None => {}
    }
    if turn.memory.ending.is_none() && on_target(turn, replacement) {
        remove_dead(turn, &tally)?;
        drain_surged(turn, &tally)?;
        if !turn.job.turns_back() {
            start_next(turn, &tally)?;
        }
    }
    Ok(false)
}

/// Notes the new nodes that have come to serve. The first proves the version.
fn welcome(turn: &mut Turn<'_>, replacement: &Replacement) {
    let was_proven = turn.memory.proven;
    turn.memory.proven |= turn.job.turns_back();
    let current =
        |member: &&Member| !member.leaving && !replacement.is_outdated(member.instance) && serves(turn, member);
    for member in turn.members.iter().filter(current).copied().collect::<Vec<_>>() {
        let new = turn.memory.veterans.iter().any(|it| !it.contains(member.id()));
        if new && turn.memory.arrivals.insert(member.id().clone()) {
            turn.memory.unfilled.insert(member.id().clone());
            turn.memory.crowded_at = None;
            turn.milestones.push((member.name().to_owned(), Milestone::Ready));
        }
        turn.memory.proven |= new || (replacement.requested.is_empty() && member.instance.launch == replacement.target);
    }
    if turn.memory.proven
        && !was_proven
        && let Some(retreat) = &replacement.retreat
    {
        let mark = RolloutMark { good: retreat.good.clone(), proven: replacement.target.clone() };
        turn.actions.extend(
            (RolloutMark::read(&turn.snapshot.group).as_ref() != Some(&mark)).then(|| Action::Group(mark.write())),
        );
    }
}

fn describe_wait(turn: &mut Turn<'_>, tally: &Tally) {
    let mut waiting = Vec::new();
    if tally.owed > 0 {
        let failure = turn
            .snapshot
            .launch_failure
            .as_ref()
            .map(|failure| format!(" (the last launch failed: {})", failure.message));
        waiting.push(format!(
            "the group to launch {}{}",
            words::count(tally.owed, "instance"),
            failure.unwrap_or_default()
        ));
    }
    for member in
        turn.members.iter().filter(|member| !turn.draining(member) && !turn.memory.given_up.contains_key(member.id()))
    {
        let what = match member.state {
            _ if member.autoscaler_is_deleting() => Some("to be removed by cluster-autoscaler".to_owned()),
            Lifecycle::InService if member.leaving && member.operator_is_updating() => {
                Some("to be uncordoned: Bottlerocket's update operator may be updating it".to_owned())
            }
            Lifecycle::EnteringStandby if member.leaving => Some("to reach Standby".to_owned()),
            Lifecycle::Pending | Lifecycle::Unknown if member.ready => Some("to be in service".to_owned()),
            Lifecycle::Pending | Lifecycle::Unknown | Lifecycle::InService if !member.ready => turn.lacks(member),
            _ => None,
        };
        waiting.extend(what.map(|what| format!("{} {what}", member.name())));
    }
    turn.waiting.extend(waiting);
}

fn judge_canary(turn: &mut Turn<'_>, tally: &Tally) {
    let broken =
        turn.snapshot.launch_failure.as_ref().is_some_and(|failure| !failure.no_capacity) && tally.booting == 0;
    turn.memory.failing_since = broken.then(|| turn.memory.failing_since.unwrap_or(turn.snapshot.now));
    let hopeless = turn.memory.failing_since.is_some_and(|since| turn.since(since) >= LAUNCH_FAILURE_GRACE);
    if !turn.memory.proven && tally.awaiting() && (hopeless || turn.stalled()) {
        let why = match &turn.snapshot.launch_failure {
            Some(failure) if tally.booting == 0 => failure.message.clone(),
            _ => turn.timed_out(),
        };
        turn.end(End::Retreat(format!("the canary failed: {why}")));
    }
}

/// Whether reads show the group as this run has left it. A surge while it launches something else would only bring
/// another outdated node.
fn on_target(turn: &mut Turn<'_>, replacement: &Replacement) -> bool {
    let group = &turn.snapshot.group;
    let repointed = group.launch != replacement.target;
    if !repointed && group.spec.min_size >= replacement.min_size {
        turn.memory.off_target_since = None;
        return true;
    }
    let since = *turn.memory.off_target_since.get_or_insert(turn.snapshot.now);
    if turn.since(since) >= READ_LAG {
        let what = if repointed { "what the group launches" } else { "the group's minimum" };
        turn.end(End::Stopped(format!("somebody else has changed {what}; plan again")));
    }
    false
}

/// Whether `member` has had its time to boot, and is not Ready.
fn is_dead(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    let machine = turn.snapshot.machines.get(member.id());
    let had_its_time =
        machine.is_some_and(|machine| machine.gone || turn.since(machine.launched) >= turn.job.policy.ready_timeout);
    // An update in place reboots the node.
    !member.ready && ((had_its_time && !member.operator_is_updating()) || turn.job.turns_back())
}

/// Outdated nodes that do not serve go first and need no surge: they would keep the count short for ever.
fn remove_dead(turn: &mut Turn<'_>, tally: &Tally) -> Result<(), Need> {
    let retreating = turn.job.turns_back();
    let dead = turn
        .queue()
        .into_iter()
        .filter(|it| it.state == Lifecycle::InService && !turn.claimed(it) && is_dead(turn, it));
    let (unjoined, unready): (Vec<_>, Vec<_>) = dead.partition(|member| member.node.is_none());
    let idle = turn.memory.drains.is_empty() && !tally.awaiting();
    let at_once = match (retreating, turn.memory.proven) {
        (true, _) => usize::MAX,
        (false, true) => tally.allowance.width().saturating_sub(tally.owed + tally.booting + turn.memory.drains.len()),
        (false, false) => usize::from(idle),
    };
    // A node that is not Ready may only be cut off, with its pods still serving, so those go singly.
    let unready = unready.iter().take(if retreating { usize::MAX } else { usize::from(idle && turn.memory.proven) });
    for member in unjoined.iter().chain(unready).take(at_once) {
        drain::start(turn, member, false)?;
        turn.memory.awaits_refill |= !retreating;
    }
    Ok(())
}

/// Drains the Standby nodes that the group can do without.
fn drain_surged(turn: &mut Turn<'_>, tally: &Tally) -> Result<(), Need> {
    let surged: Vec<Member> = turn.queue().into_iter().filter(|member| member.state == Lifecycle::Standby).collect();
    // cluster-autoscaler may have removed the replacement with a decrement, and then no canary is coming.
    if (turn.memory.proven || !tally.awaiting()) && tally.can_spare(0) {
        return Room::drain_each(turn, &surged, None);
    }
    if falls_back(turn, tally) && turn.memory.drains.is_empty() {
        let fallbacks = turn.snapshot.fallbacks.as_ref().ok_or(Need::Fallbacks)?;
        return Room::drain_each(turn, surged.get(..1).unwrap_or_default(), Some(fallbacks));
    }
    let dead = surged.iter().filter(|member| !member.ready && (turn.memory.proven || member.node.is_none()));
    dead.copied().collect::<Vec<_>>().iter().try_for_each(|member| drain::start(turn, member, false))
}

/// Whether the pool has to go on without replacements, on the room in its fallback pools.
fn falls_back(turn: &Turn<'_>, tally: &Tally) -> bool {
    let no_capacity = turn.snapshot.launch_failure.as_ref().is_some_and(|failure| failure.no_capacity);
    no_capacity && tally.owed > 0 && tally.booting == 0 && !turn.job.fallbacks.is_empty()
}

/// Fills the free slots with the next outdated nodes.
fn start_next<'a>(turn: &mut Turn<'a>, tally: &Tally) -> Result<(), Need> {
    let in_service = turn.queue().into_iter().filter(|member| member.state == Lifecycle::InService);
    let (claimed, waiting): (Vec<_>, Vec<_>) = in_service.partition(|member| turn.claimed(member));
    for member in &claimed {
        enter_standby(turn, member)?;
    }
    let surging =
        turn.members.iter().filter(|it| turn.claimed(it) && !turn.memory.given_up.contains_key(it.id())).count();
    let in_place = turn.members.iter().filter(|member| turn.draining(member) && !member.in_standby()).count();
    let (surges, unsurged) = match (turn.memory.proven, tally.allowance) {
        _ if falls_back(turn, tally) => (usize::from(surging == 0), 0),
        (false, _) => (usize::from(surging + in_place == 0 && !tally.awaiting()), 0),
        (true, Allowance { surge: 0, unavailable }) => (0, unavailable.saturating_sub(surging + in_place)),
        (true, Allowance { surge, .. }) => (free_places(turn, surge, surging, waiting.len()), 0),
    };
    if surges + unsurged == 0 || waiting.is_empty() || turn.memory.ending.is_some() {
        return Ok(());
    }
    let mut next = in_order(turn, waiting)?;
    next.truncate(surges + unsurged);
    if surges > 0 {
        next.iter().for_each(|member| claim(turn, member));
        return Ok(());
    }
    drain_in_place(turn, tally, &next)
}

/// No Standby node is drained until every replacement serves. So filling the canary's place, which comes free while the
/// next nodes boot, holds them all up, and is worth it only if it saves a round.
fn free_places(turn: &Turn<'_>, surge: usize, surging: usize, waiting: usize) -> usize {
    let free = surge.saturating_sub(surging);
    let holds_others_up = turn.memory.terminated.len() == 1 && turn.queue().iter().any(|member| turn.claimed(member));
    let saves_a_round = waiting.saturating_sub(free).div_ceil(surge) < waiting.div_ceil(surge);
    if holds_others_up && !saves_a_round { 0 } else { free }
}

/// The nodes that can be started on, the most urgent first and otherwise taking the zones in turn.
fn in_order<'a>(turn: &Turn<'a>, mut members: Vec<Member<'a>>) -> Result<Vec<Member<'a>>, Need> {
    let own = turn.own_hosts()?.own_node.as_ref();
    let others_left = turn
        .members
        .iter()
        .any(|it| it.leaving && !turn.memory.given_up.contains_key(it.id()) && it.node.map(|node| &node.name) != own);
    members.retain(|member| {
        member.node.is_some_and(|node| !(others_left && Some(&node.name) == own)) && !member.autoscaler_is_deleting()
    });
    members.retain(|member| !member.operator_is_updating());
    let mut seen: BTreeMap<&str, usize> = BTreeMap::new();
    members.sort_by_cached_key(|member| {
        let place = seen.entry(member.instance.zone.as_str()).or_default();
        *place += 1;
        (member.stage().is_none(), member.ready, *place)
    });
    Ok(members)
}

/// Marks `member` as ours. It goes into Standby at a later step, once the mark is seen to be there.
fn claim(turn: &mut Turn<'_>, member: &Member<'_>) {
    let healthy = turn.snapshot.healthy_targets.as_ref();
    if healthy.is_some_and(|healthy| healthy.len() == 1 && healthy.contains(member.id())) {
        let why = "Standby would take the only one out of the load balancer; raise minSize to 2";
        turn.waiting.push(format!("a healthy target besides {} ({why})", member.name()));
    } else {
        turn.memory.claimed.insert(member.id().clone());
    }
}

fn enter_standby(turn: &mut Turn<'_>, member: &Member<'_>) -> Result<(), Need> {
    if member.stage().is_some() && shield_has_settled(turn, member)? {
        turn.actions.push(Action::Group(GroupWrite::EnterStandby(member.id().clone())));
        turn.memory.maybe_in_standby.insert(member.id().clone());
    }
    Ok(())
}

/// cluster-autoscaler deletes with a decrement, which on a Standby instance would cost the group another one.
fn shield_has_settled(turn: &Turn<'_>, member: &Member<'_>) -> Result<bool, Need> {
    let Some(at) = turn.memory.shielded_at.get(member.id()) else { return Ok(false) };
    if turn.since(*at) >= AUTOSCALER_SCAN {
        return Ok(true);
    }
    let seen = turn.snapshot.earlier_hosts.as_ref().is_some_and(|hosts| !hosts.autoscaler.is_empty());
    Ok(!seen && turn.snapshot.group.tag(AUTOSCALER_ENABLED).is_none() && turn.hosts()?.autoscaler.is_empty())
}

/// Drains nodes before their replacements exist, as far as `maxUnavailable` allows.
fn drain_in_place<'a>(turn: &mut Turn<'a>, tally: &Tally, next: &[Member<'a>]) -> Result<(), Need> {
    let spared = next.first().is_some_and(|first| tally.can_spare(usize::from(serves(turn, first))));
    if !drain::all_placed(turn)? || !spared || Room::is_crowded(turn) {
        return Ok(());
    }
    turn.need_pods(next.iter().filter_map(|member| member.node))?;
    let mut room = Room::new(turn, next, None);
    let mut fewer = 0;
    for member in next {
        fewer += usize::from(serves(turn, member));
        if !tally.can_spare(fewer) || !shield_has_settled(turn, member)? {
            break;
        }
        // Nobody would add a node for cluster-autoscaler's own pod.
        let runs_autoscaler = turn.hosts()?.autoscaler.iter().any(|name| name.as_str() == member.name());
        if runs_autoscaler {
            claim(turn, member);
            continue;
        }
        match room.try_drain(turn, member, false)? {
            Start::Started => turn.memory.awaits_refill = true,
            Start::NoRoom(_) if tally.awaiting() => break,
            Start::NoRoom(_) if turn.job.policy.strategy == Strategy::Autoscaler => claim(turn, member),
            Start::NoRoom(why) => turn.end(End::Stopped(format!("{why}; or set rollout.maxSurge above 0"))),
            Start::Later => break,
        }
    }
    Ok(())
}
