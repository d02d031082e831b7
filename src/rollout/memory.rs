//! What one run remembers between steps. Losing it costs time, and never safety.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::End;
use super::marks::Baseline;
use super::reasons::{NoRoom, Obstacle};
use super::trials::Trials;
use crate::model::check::Answer;
use crate::model::cluster::PodId;
use crate::model::ids::InstanceId;
use crate::model::marks::ROLLOUT;
use crate::model::write::GroupWrite;

#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub(super) since: Since,
    pub(super) written: Written,
    /// The instances whose nodes were Ready when the job began.
    pub(super) existing: Option<BTreeSet<InstanceId>>,
    pub(super) boots: BTreeMap<InstanceId, Boot>,
    /// Whether each node can be drained or, in a rollback, can stay. Cached so that its pods are read only once.
    pub(super) vetted: BTreeMap<InstanceId, bool>,
    /// The instances chosen to enter Standby.
    pub(super) claimed: BTreeSet<InstanceId>,
    pub(super) drains: BTreeMap<InstanceId, Drain>,
    /// Standby nodes whose pods had no room, and when to search again.
    pub(super) without_room: BTreeMap<InstanceId, (Timestamp, NoRoom)>,
    pub(super) skipped: BTreeMap<InstanceId, Obstacle>,
    /// Back in service, with their marks about to come off.
    pub(super) returned: BTreeSet<InstanceId>,
    /// Those of them whose replacement a closed check has kept. Their marks stay, so that a later run gives it up.
    pub(super) half_returned: BTreeSet<InstanceId>,
    /// For each returning instance, the replacement to terminate. The returning node is annotated with it first.
    pub(super) given_up_for: BTreeMap<InstanceId, InstanceId>,
    /// The instances that could not be returned to service, and stay in Standby.
    pub(super) not_returned: BTreeSet<InstanceId>,
    /// Why each drain that harmed a workload ended, to be recorded on its node.
    pub(super) failures: BTreeMap<InstanceId, String>,
    /// Workloads that we have left short, and that no drain is waiting for.
    pub(super) owed: Baseline,
    /// Nothing new starts, and the job ends this way once its drains and returns are over.
    pub(super) ending: Option<End>,
    /// Problems that the job could not fix, appended to its final message.
    pub(super) left_behind: Vec<String>,
    pub(super) refusals: BTreeMap<PodId, (Timestamp, String)>,
    /// RBAC does not let this run take a pod out of its ReplicaSet.
    pub(super) may_not_surge: bool,
    /// The error that denied `ExitStandby` in this run.
    pub(super) may_not_return: Option<String>,
    /// The version failed because a pod did not start on it. A rollback then removes its empty nodes, since evicted
    /// pods would be scheduled onto them and fail again.
    pub(super) pods_do_not_start: bool,
    /// The canary has soaked, and the job ends to wait for approval once every workload is whole.
    pub(super) rests: bool,
    pub(super) trials: Trials,
    /// The new instances that have passed their `NodeReady` checks.
    pub(super) admitted: BTreeSet<InstanceId>,
    /// Why a `BeforeDrain` check has failed. It is not asked again.
    pub(super) closed: Option<String>,
    /// The zone that last had its turn.
    pub(super) zone: Option<String>,
    pub(super) aborted: bool,
    /// The job stops for a drain that cost a workload pods in an earlier run.
    pub(super) harmed_before: bool,
    /// The names of the checks that did not pass within their `timeout`.
    pub(super) given_up_checks: BTreeSet<String>,
    /// A read has shown the sizes that a resize is to reach.
    pub(super) was_sized: bool,
    /// The job only restores the sizes that an earlier job changed.
    pub(super) restores_sizes: bool,
    /// The group's own minimum and maximum, once the job has changed the maximum.
    pub(super) own_sizes: Option<(u32, u32)>,
}

/// When each wait began.
#[derive(Clone, Debug, Default)]
pub(super) struct Since {
    pub job: Option<Timestamp>,
    /// When the job last made progress. Its time limit runs from here.
    pub progress: Option<Timestamp>,
    /// When the current soak began. `first_soak` is when this canary's first soak began.
    pub soak: Option<Timestamp>,
    pub first_soak: Option<Timestamp>,
    pub launch_failing: Option<Timestamp>,
    /// Since when the group has been at its maximum and launched nothing for a Standby node.
    pub full: Option<Timestamp>,
    pub off_target: Option<Timestamp>,
    /// When the next node's pods last had no room beside those of the drains under way.
    pub crowded: Option<Timestamp>,
    pub scale_down_disabled: BTreeMap<InstanceId, Timestamp>,
    /// The outdated NotReady nodes for which `progress` has already been reset.
    pub unready: BTreeSet<InstanceId>,
}

/// Our writes to the group, which reads may not show for a minute.
#[derive(Clone, Debug, Default)]
pub(super) struct Written {
    /// `EnterStandby` was sent but not confirmed. A call that seems to fail may still have taken effect.
    pub maybe_in_standby: BTreeSet<InstanceId>,
    pub in_standby: BTreeSet<InstanceId>,
    pub out_of_standby: BTreeSet<InstanceId>,
    pub terminated: BTreeSet<InstanceId>,
    /// An outdated node has been terminated.
    pub replaced: bool,
    /// The instance that was terminated for the node that is returning.
    pub surplus: Option<InstanceId>,
    /// A node is back from Standby and no replacement could be terminated, so the group is one node larger.
    pub oversized: bool,
    pub max_size: Option<(u32, Timestamp)>,
    /// The lowest maximum that a resize may have written, and when.
    pub lowest_max: Option<(u32, Timestamp)>,
    pub proven: bool,
    /// This run has set the tag that records our scale-in protection.
    pub began_protecting: bool,
    pub protected: BTreeSet<InstanceId>,
    pub unprotected: BTreeSet<InstanceId>,
}

/// How far an instance of the target version has come.
#[derive(Clone, Debug)]
pub(super) struct Boot {
    pub seen: Timestamp,
    pub joined: bool,
    /// The node has counted as capacity at some point.
    pub served: bool,
    /// When the node stopped serving, if it has not recovered.
    pub lost: Option<Timestamp>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Drain {
    pub since: Timestamp,
    /// The instance is a replacement that is no longer needed, because a node returns from Standby.
    pub surplus: bool,
    /// No pod was serving on the node, so draining it costs the pool nothing.
    pub serves_nobody: bool,
    /// Placement saw a place for each of its pods on a node that exists.
    pub had_room: bool,
    /// Room for the node's pods is uncertain, so no other drain starts.
    pub alone: bool,
    pub baseline: Baseline,
    /// The uids of the pods that were there when the cordon took hold.
    pub pods: Option<BTreeSet<String>>,
    /// We have asked a pod to leave the node, or an earlier run may have.
    pub disturbed: bool,
    /// We have moved a pod, not counting evictions that a PodDisruptionBudget was expected to refuse.
    pub moved_a_pod: bool,
    /// A move has left a workload with no Ready pod.
    pub caused_downtime: bool,
    /// The `order` of the pods that are leaving.
    pub order: Option<i32>,
    pub short_since: Option<Timestamp>,
    pub emptied_at: Option<Timestamp>,
    pub excluded_at: Option<Timestamp>,
    /// The node is empty, and is kept only until the version is proven.
    pub kept: bool,
    pub forced: bool,
    /// Its `AfterDrain` checks have passed.
    pub checked: bool,
}

impl Memory {
    /// The memory for the rollback job, which has to know this job's writes and the workloads that it disturbed.
    pub fn for_rollback(self) -> Self {
        let Self { written, claimed, drains, mut owed, failures, may_not_surge, may_not_return, .. } = self;
        owed.extend(drains.into_values().filter(|drain| drain.disturbed).flat_map(|drain| drain.baseline));
        let kept = Self { written, claimed, owed, failures, may_not_surge, may_not_return, ..Self::default() };
        let Self { own_sizes, pods_do_not_start, .. } = self;
        Self { own_sizes, pods_do_not_start, ..kept }
    }

    /// The sizes to restore, and the memory for the job that restores them.
    pub fn for_restoring_sizes(self) -> Option<((u32, u32), Self)> {
        let Self { written, may_not_surge, own_sizes, .. } = self;
        // If a replacement could not be drained, lowering `maxSize` would remove some other node.
        Some((
            own_sizes.filter(|_| !written.oversized)?,
            Self { written, may_not_surge, restores_sizes: true, ..Self::default() },
        ))
    }

    pub fn is_aborted(&self) -> bool {
        self.aborted
    }

    pub fn is_proven(&self) -> bool {
        self.written.proven
    }

    /// Notes a write that succeeded.
    pub fn wrote(&mut self, write: &GroupWrite, now: Timestamp) {
        let written = &mut self.written;
        match write {
            GroupWrite::EnterStandby(instance) => {
                written.maybe_in_standby.remove(instance);
                written.in_standby.insert(instance.clone());
            }
            GroupWrite::ExitStandby(instance) => _ = written.out_of_standby.insert(instance.clone()),
            GroupWrite::Terminate { instance, decrement } => {
                written.terminated.insert(instance.clone());
                written.surplus = decrement.then(|| instance.clone()).or(written.surplus.take());
            }
            GroupWrite::Protect { instances, protected: true } => return written.protected.extend(instances.clone()),
            GroupWrite::Protect { instances, protected: false } => {
                written.protected.retain(|id| !instances.contains(id));
                return written.unprotected.extend(instances.clone());
            }
            GroupWrite::PutTags(tags) if tags.contains_key(ROLLOUT) => written.proven = true,
            _ => return,
        }
        self.since.progress = Some(now);
    }

    /// Notes a write that the cloud refused, and so certainly did not make.
    pub fn turned_down(&mut self, write: &GroupWrite) {
        if let GroupWrite::EnterStandby(instance) = write {
            self.written.maybe_in_standby.remove(instance);
        }
    }

    pub fn answered(&mut self, ticket: u64, answer: Answer, at: Timestamp) {
        self.trials.answered(ticket, answer, at);
    }

    pub fn cannot_exit_standby(&mut self, why: String) {
        self.may_not_return = Some(why);
    }

    pub fn cannot_surge_pods(&mut self) {
        self.may_not_surge = true;
    }

    /// Notes an eviction that the API server refused.
    pub fn refused(&mut self, pod: PodId, answer: String, now: Timestamp) {
        self.refusals.insert(pod, (now, answer));
    }

    /// Gives up every drain, so that the job returns its nodes and ends.
    pub fn abandon(&mut self, why: String) {
        self.owed.clear();
        self.drains.clear();
        self.ending = Some(End::stopped(why));
    }

    /// The instances that this run has terminated, which reads may still list.
    pub fn terminated(&self) -> &BTreeSet<InstanceId> {
        &self.written.terminated
    }

    /// The instances whose nodes are about to be acted on, and so must not be read from a cache.
    pub fn at_hand(&self) -> impl Iterator<Item = &InstanceId> {
        self.drains.keys().chain(self.claimed.difference(&self.written.in_standby))
    }
}
