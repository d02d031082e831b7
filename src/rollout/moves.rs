//! How each pod leaves its node: evicted, surged first, or not yet, because its workload cannot spare it.

use std::collections::BTreeMap;

use super::Need;
use super::marks::Baseline;
use super::reasons::Blocker;
use super::turn::Turn;
use super::workloads::Health;
use crate::model::cluster::{Budget, Pod, PodPhase, Surged};
use crate::model::policy::{DrainAction, PodMoves};
use crate::model::scheduling::Claim;
use crate::model::workload::{DEPLOYMENT, JOB, STATEFUL_SET, TEMPLATE_HASH, WorkloadId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    Evict,
    /// Evict, although the workload then has no Ready pod until the replacement starts.
    EvictOnlyPod,
    /// A PodDisruptionBudget forbids the eviction. It is still requested, since some operators act on the attempt.
    Ask(Blocker),
    /// Make the ReplicaSet start a replacement first. With `can_spare`, the pod is evicted instead if there is no room
    /// for both pods at once.
    Surge {
        how: Surged,
        can_spare: bool,
    },
    Wait(Blocker),
}

/// The moves of this step, across all drains, which reads do not show yet.
#[derive(Default)]
pub struct Spent {
    evicted: BTreeMap<WorkloadId, u32>,
    surged: BTreeMap<WorkloadId, u32>,
}

impl Spent {
    pub fn note(&mut self, turn: &Turn<'_>, pod: &Pod, next: &Next) {
        let counts = match next {
            Next::Evict | Next::EvictOnlyPod | Next::Ask(_) if turn.serves(pod) || !turn.is_followed(pod) => {
                &mut self.evicted
            }
            Next::Surge { .. } => &mut self.surged,
            Next::Evict | Next::EvictOnlyPod | Next::Ask(_) | Next::Wait(_) => return,
        };
        if let Some(id) = pod.workload() {
            *counts.entry(id).or_default() += 1;
        }
    }
}

pub fn next(turn: &Turn<'_>, pod: &Pod, baseline: &Baseline, spent: &Spent) -> Result<Next, Need> {
    let budgets = turn.cluster.budgets_of(pod)?;
    let evict = |eviction| held_by(pod, &budgets).map_or(eviction, Next::Ask);
    let Some(id) = pod.workload() else { return Ok(evict(Next::Evict)) };
    let health = turn.health(&id)?;
    let evicted = spent.evicted.get(&id).copied().unwrap_or(0);
    if id.kind == JOB && turn.action(pod) != Some(DrainAction::Evict) {
        let spare = health.spec.is_some_and(|spec| spec.spare_failures > evicted);
        return Ok(if spare { evict(Next::Evict) } else { Next::Wait(Blocker::WouldFailJob(pod.id.clone())) });
    }
    if !turn.is_followed(pod) || !turn.serves(pod) {
        return Ok(evict(Next::Evict));
    }

    if id.kind == STATEFUL_SET && health.spec.is_none_or(|spec| spec.ordered) {
        let ordinal = |pod: &Pod| pod.id.name.rsplit('-').next()?.parse::<u32>().ok();
        let pods = &turn.cluster.workload(&id)?.pods;
        if let Some(other) = pods.iter().find(|it| !turn.serves(it) && ordinal(it) < ordinal(pod)) {
            return Ok(Next::Wait(Blocker::Behind(pod.id.clone(), other.id.clone())));
        }
    }

    let serving = health.serving().saturating_sub(evicted);
    let target = health.target(baseline.get(&id).copied().unwrap_or(health.serving()));
    if pod.surged.is_some() {
        return Ok(if serving > target { evict(Next::Evict) } else { Next::Wait(Blocker::Surged(pod.id.clone())) });
    }
    // A StatefulSet replaces a pod only once it has stopped, so until then that pod stands for one of the replicas.
    let present = if id.kind == STATEFUL_SET { turn.cluster.workload(&id)?.pods.len() as u32 } else { health.live };
    let size = health.spec.map_or(present.max(target), |spec| spec.replicas);
    let within_budget = !budgets.is_empty() || serving + implied_budget(&health) > size;
    let can_spare = serving > 1 && within_budget;
    let surging = health.surged + spent.surged.get(&id).copied().unwrap_or(0);
    let wants_surge = match turn.job.policy.pod_moves {
        PodMoves::Evict => false,
        PodMoves::Surge => true,
        // A workload that was short before we came would never be able to spare a pod.
        PodMoves::Auto => !can_spare && (size <= 1 || target < size),
    };
    let cannot_spare = || Blocker::CannotSpare { pod: pod.id.clone(), workload: id.clone(), ready: serving, size };
    if wants_surge
        && size > 0
        && let Some(surged) = surge(turn, pod, &id, &budgets)?
    {
        let has_turn = serving >= target && health.spec.is_some_and(|spec| surging < spec.max_surge);
        return Ok(if has_turn {
            Next::Surge { how: surged, can_spare: can_spare && held_by(pod, &budgets).is_none() }
        } else if serving > size && is_left_surged(turn, &id)? {
            evict(Next::Evict)
        } else {
            Next::Wait(cannot_spare())
        });
    }
    Ok(match (can_spare, size) {
        (true, _) | (false, 0) => evict(Next::Evict),
        (false, 1) => evict(Next::EvictOnlyPod),
        (false, _) => Next::Wait(held_by(pod, &budgets).unwrap_or_else(cannot_spare)),
    })
}

/// Whether a pod of `id` is surged on a node that this job is not draining, as after a killed run in another pool.
fn is_left_surged(turn: &Turn<'_>, id: &WorkloadId) -> Result<bool, Need> {
    let drained = turn.being_drained();
    let is_ours = |pod: &Pod| drained.iter().any(|member| member.node.map(|node| &node.name) == pod.node.as_ref());
    Ok(turn.cluster.workload(id)?.pods.iter().any(|pod| pod.surged.is_some() && turn.serves(pod) && !is_ours(pod)))
}

/// How many pods of a workload without a PodDisruptionBudget may be unavailable.
pub fn implied_budget(health: &Health) -> u32 {
    health.spec.map_or(0, |spec| spec.max_unavailable).max(1)
}

/// Why the API server would refuse to evict `pod` now.
fn held_by(pod: &Pod, covering: &[&Budget]) -> Option<Blocker> {
    match covering {
        [budget] if budget.holds(pod) => Some(Blocker::Budget { pod: pod.id.clone(), budget: budget.to_string() }),
        [_, _, ..] if pod.phase == PodPhase::Running && pod.deleted_at.is_none() => {
            Some(Blocker::Budgets { pod: pod.id.clone(), budgets: covering.iter().map(ToString::to_string).collect() })
        }
        _ => None,
    }
}

/// How to take `pod` out of its ReplicaSet, if it can keep serving while its replacement starts.
fn surge(turn: &Turn<'_>, pod: &Pod, id: &WorkloadId, budgets: &[&Budget]) -> Result<Option<Surged>, Need> {
    let allowed = id.kind == DEPLOYMENT
        && !turn.memory.may_not_surge
        && turn.cluster.workload(id)?.spec.is_some_and(|spec| spec.max_surge > 0);
    let Some(hash) = pod.labels.get(TEMPLATE_HASH).filter(|_| allowed) else { return Ok(None) };
    // A surge would bypass `maxUnavailable: 0`, which the owner set to forbid any automatic eviction.
    let in_the_way =
        |budget: &&Budget| budget.forbids_all || budget.selector.iter().any(|it| it.has_key(TEMPLATE_HASH));
    if budgets.len() > 1 || budgets.iter().any(in_the_way) {
        return Ok(None);
    }
    let shared = |claim: &&Claim| matches!(claim, Claim::Bound(volume) if !volume.single_writer);
    if !turn.cluster.claims_of(pod)?.iter().take(pod.claims.len()).all(shared) {
        return Ok(None);
    }
    let services = turn.cluster.services()?;
    let keeps_traffic =
        services.is_some_and(|all| !all.iter().any(|it| it.namespace == id.namespace && it.selects_by_hash));
    Ok(keeps_traffic.then(|| Surged { deployment: id.name.clone(), hash: hash.clone() }))
}
