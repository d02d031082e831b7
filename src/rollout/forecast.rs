//! Predicts a rollout before it starts: its pace, and the workloads that will block it or be down.

use std::collections::BTreeSet;
use std::time::Duration;

use super::marks::{self, Baseline};
use super::moves::{self, Next, Spent};
use super::reasons::NoRoomKind;
use super::room::{self, Room, Verdict};
use super::turn::{Member, Turn};
use super::{Memory, Need, Snapshot, capacity, reduce, replace};
use crate::model::cluster::Pod;
use crate::model::job::{Goal, Job};
use crate::model::live::Group;
use crate::model::policy::{DrainAction, RolloutPolicy};
use crate::model::scheduling::Claim;
use crate::model::words;
use crate::model::workload::{DEPLOYMENT, JOB, STATEFUL_SET, WorkloadId};

/// From asking for a node to its being Ready, as forecasts and rehearsals assume.
pub const BOOT: Duration = Duration::from_secs(90);

/// The assumed length of a drain: 30 s for the new pod to start, and 30 s for the old pod to stop.
const DRAIN: Duration = Duration::from_secs(60);

/// How `count` nodes of `group` are replaced, in words, and in how many seconds.
pub fn replacing(count: usize, group: &Group, policy: &RolloutPolicy, canary: bool) -> (String, u64) {
    let width = policy.allowance(group.desired_capacity, group.balanced()).width();
    let width = if policy.drains_singly() { 1 } else { width };
    let rest = count.saturating_sub(usize::from(canary));
    let rounds = usize::from(canary) + rest.div_ceil(width);
    let pace = match (canary, rest) {
        (_, 0) => String::new(),
        (true, 1) => ": 1 canary, then the other".to_owned(),
        (true, _) => format!(": 1 canary, then {} at a time", width.min(rest)),
        (false, 1) => String::new(),
        (false, _) => format!(": {} at a time", width.min(rest)),
    };
    let round = BOOT + DRAIN + policy.deregistration_delay.unwrap_or_default();
    let soak = if canary { policy.soak.as_secs() } else { 0 };
    let zones = if policy.one_zone_at_a_time && count > 1 && group.zones.len() > 1 { ", zone by zone" } else { "" };
    (format!("{}{pace}{zones}", words::count(count, "node")), round.as_secs() * rounds as u64 + soak)
}

/// How many seconds it takes to drain `count` nodes, `width` at a time.
pub fn removing(count: usize, width: usize) -> u64 {
    DRAIN.as_secs() * count.div_ceil(width) as u64
}

#[derive(Debug, Default)]
pub struct Forecast {
    /// One for each node that cannot go, and for each workload that will block or be down.
    pub warnings: Vec<String>,
    /// What RBAC kept us from reading, and the effect on the rollout.
    pub unchecked: BTreeSet<&'static str>,
}

/// The problems that `job` would hit if it began now. With `room_may_come`, other changes may add nodes first.
pub fn workloads(job: &Job, snapshot: &Snapshot, room_may_come: bool) -> Result<Forecast, Need> {
    let mut turn = Turn::new(job, snapshot, Memory::default())?;
    capacity::apply_gates(&mut turn)?;
    match &job.goal {
        Goal::Replace(replacement) => replace::choose(&mut turn, replacement)?,
        Goal::Resize { .. } | Goal::Empty { .. } => reduce::choose(&mut turn),
    }
    let leaving: Vec<Member> = turn.members.iter().filter(|it| it.wanted && it.node.is_some()).copied().collect();
    turn.need_pods_of(&leaving)?;
    let mut forecast = Forecast::default();
    let mut named: BTreeSet<WorkloadId> = BTreeSet::new();
    let mut shared = None;
    let stuck_in_place = is_stuck_in_place(&turn, &leaving)?;
    for member in &leaving {
        let node = member.name();
        if let Some(failure) = turn.failure_of(member) {
            forecast.warnings.push(format!("{node} holds the pool until `roll --retry` or a commit: {}", failure.why));
        }
        let movable = turn.movable(member)?;
        for pod in &movable {
            forecast.unchecked.extend(unchecked(&turn, pod)?);
        }
        let verdict = match (&job.goal, &mut shared) {
            (Goal::Replace(_), _) if stuck_in_place => Room::new(&turn, &[*member], None)?.judge(&turn, member)?,
            (Goal::Replace(_), _) => Room::judge_with_replacement(&turn, member)?,
            _ if room_may_come => room::tied_pod(&turn, member)?.map_or(Verdict::Fits, Verdict::NoRoom),
            (_, Some(room)) => Room::judge(room, &turn, member)?,
            (_, none) => none.insert(Room::new(&turn, &leaving, None)?).judge(&turn, member)?,
        };
        if let Verdict::NoRoom(why) = &verdict
            && (why.kind == NoRoomKind::TiedToNode || !room_may_come)
        {
            forecast.warnings.push(format!("{node} will be skipped: {why}"));
            continue;
        }
        let pods = member.node.map(|node| turn.cluster.pods_on(node)).transpose()?.unwrap_or_default();
        for pod in pods.iter().filter(|pod| !pod.is_daemon() && !pod.mirror && pod.deleted_at.is_none()) {
            let moves = movable.iter().any(|it| it.id == pod.id);
            let warnings =
                if moves { fate(&turn, member, pod)? } else { Vec::from_iter(left_behind(&turn, member, pod)) };
            if !warnings.is_empty() && pod.workload().is_none_or(|id| named.insert(id)) {
                forecast.warnings.extend(warnings);
            }
        }
    }
    if !leaving.is_empty() && turn.cluster.services()?.is_none() {
        forecast.unchecked.insert("Services, so each node waits 3 minutes for load balancers and no pod is surged");
    }
    Ok(forecast)
}

/// Whether the pool never surges and no node in `leaving` has room to drain, so that no replacement would ever launch.
fn is_stuck_in_place<'a>(turn: &Turn<'a>, leaving: &[Member<'a>]) -> Result<bool, Need> {
    if turn.replacement().is_none() || turn.job.policy.may_surge() {
        return Ok(false);
    }
    for member in leaving {
        if !matches!(Room::new(turn, &[*member], None)?.judge(turn, member)?, Verdict::NoRoom(_)) {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) fn subject(pod: &Pod) -> String {
    pod.workload().map_or_else(|| format!("pod {}", pod.id), |id| id.to_string())
}

fn left_behind(turn: &Turn<'_>, member: &Member<'_>, pod: &Pod) -> Option<String> {
    (turn.action(pod) == Some(DrainAction::Skip))
        .then(|| format!("{} will be down: pod {} goes down with {}", subject(pod), pod.id, member.name()))
}

/// What a user should know before `pod` is moved.
fn fate(turn: &Turn<'_>, member: &Member<'_>, pod: &Pod) -> Result<Vec<String>, Need> {
    let (node, id) = (member.name(), &pod.id);
    if let Some(blocker) = turn.objection(pod)? {
        return Ok(vec![format!("{node} will block: {blocker}")]);
    }
    // Pods that an interrupted drain has moved are still on their way.
    let baseline: Baseline = member.node.map(marks::baseline).unwrap_or_default();
    let mut warnings = match moves::next(turn, pod, &baseline, &Spent::default())? {
        Next::Ask(blocker) | Next::Wait(blocker) => vec![format!("{node} will block: {blocker}")],
        Next::EvictOnlyPod => vec![format!("{} will be down while its only pod, {id}, leaves {node}", subject(pod))],
        Next::Evict if pod.controller.is_none() => vec![format!("pod {id} on {node} will be evicted for good")],
        Next::Evict | Next::Surge { .. } => Vec::new(),
    };
    if pod.tolerates_cordon() {
        warnings.push(format!(
            "{} tolerates the cordon: pod {id} is evicted once, and goes down with {node} if it comes back",
            subject(pod)
        ));
    }
    let bound_to_zone = |claim: &&Claim| match claim {
        Claim::Bound(volume) => !volume.node_terms.is_empty(),
        Claim::Forbidden => true,
        Claim::Unbound => false,
    };
    let zone_is_open = turn.snapshot.group.zones.len() > 1 || turn.replacement().is_none();
    if zone_is_open && turn.cluster.claims_of(pod)?.iter().take(pod.claims.len()).any(bound_to_zone) {
        let zone = &member.instance.zone;
        warnings
            .push(format!("pod {id} has a volume in {zone}, so {node} is skipped unless a node there has room for it"));
    }
    Ok(warnings)
}

fn unchecked(turn: &Turn<'_>, pod: &Pod) -> Result<Vec<&'static str>, Need> {
    let mut unchecked = Vec::new();
    if let Some(id) = pod.workload()
        && turn.cluster.workload(&id)?.spec.is_none()
    {
        unchecked.extend(match id.kind.as_str() {
            DEPLOYMENT | STATEFUL_SET | "ReplicaSet" => {
                Some("controllers, so a workload without a budget loses one pod at a time and no pod is surged")
            }
            JOB => Some("Jobs, so their pods are waited for"),
            _ => None,
        });
    }
    if turn.cluster.claims_of(pod)?.contains(&&Claim::Forbidden) {
        unchecked.push("volumes, so each is taken to be bound to its node's zone, or to the node");
    }
    Ok(unchecked)
}
