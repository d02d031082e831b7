//! A judge that trusts nothing of ours. It sees each write and the true state of the pods, and never the engine's
//! events, or what its annotations and tags mean.

mod evictions;
mod terminations;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::Trial;
use crate::model::cluster::{Pod, PodId};
use crate::model::ids::{GroupName, InstanceId, NodeName};
use crate::model::live::Lifecycle;
use crate::model::workload::WorkloadId;
use crate::model::write::{GroupWrite, Write};
use crate::sim::controllers::lineage;
use crate::sim::nodes::EXCLUDED_FROM_BALANCERS;
use crate::sim::pods::serves;
use crate::sim::world::World;
use crate::sim::{Call, Sim};

/// Beyond the lag of reads, how long we may take to notice what somebody else did to a group.
const NOTICING: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Observer {
    /// How many pods of its workload served when each pod was surged.
    before_surge: BTreeMap<PodId, usize>,
    /// By name: the workloads that a setting lets us harm.
    waived: BTreeSet<String>,
    deregistration: Option<Duration>,
    /// How many nodes each group may be short of, where a test has said, and its maximum size at that time.
    unavailable: BTreeMap<GroupName, (usize, u32)>,

    lowest: BTreeMap<WorkloadId, usize>,
    evictions: BTreeMap<WorkloadId, usize>,
    /// In this run, by a pod's line and its node.
    repeats: BTreeMap<(String, NodeName), usize>,
    /// By line: the last serving pod that we evicted.
    moves: BTreeMap<String, Move>,
    /// The volumes of the pods that we evicted from each node.
    moved_volumes: BTreeMap<NodeName, BTreeSet<String>>,
    /// Pods that were bound to a cordoned node.
    came_back: BTreeSet<PodId>,
    /// The nodes that we have evicted from, and have not uncordoned since.
    draining: BTreeSet<NodeName>,
    excluded_at: BTreeMap<NodeName, Timestamp>,
    cordons: BTreeSet<NodeName>,
    standby: BTreeSet<InstanceId>,
    /// How much of each group's desired capacity is there only because we returned instances from Standby.
    borrowed: BTreeMap<GroupName, u32>,
    /// The instances whose termination by us lowered desired capacity.
    decrements: BTreeSet<InstanceId>,
    /// Each group's desired capacity before others changed it, and until when we may still believe that.
    believed: BTreeMap<GroupName, (u32, Timestamp)>,
}

struct Move {
    from: NodeName,
    workload: WorkloadId,
    /// How many pods the workload had serving.
    serving: usize,
}

impl Trial {
    pub fn forget_lowest(&mut self) {
        self.observer.lowest.clear();
    }
}

impl World {
    /// Carries out a write of ours, and judges it by what it did.
    pub(super) fn observe<T>(&mut self, call: &Call, change: impl FnOnce(&mut Self) -> T) -> T {
        match call {
            Call::Evict(id) | Call::DeletePod(id) => return self.observe_eviction(id, change),
            Call::Cloud(Write::Group(name, write)) => return self.observe_group_write(name, write, change),
            Call::SurgePod(id) => self.check_surge(id),
            Call::DeleteNode(name) => self.check_node_deletion(name),
            Call::PatchNode(name, patch) => {
                self.note_patch(
                    name,
                    patch.unschedulable,
                    patch.labels.get(EXCLUDED_FROM_BALANCERS).map(Option::is_some),
                );
            }
            Call::PutLease(name, lease) => {
                if self.leases.get(name).is_none_or(|held| held.holder != lease.holder) {
                    self.trial.observer.repeats.clear();
                }
            }
            Call::Cloud(_) | Call::RestorePod(_) | Call::Object(_) => {}
        }
        change(self)
    }

    fn note_patch(&mut self, name: &NodeName, cordon: Option<bool>, excluded: Option<bool>) {
        let Some(node) = self.kubelets.get(name).map(|kubelet| kubelet.node.clone()) else { return };
        if excluded == Some(true) && !node.labels.contains_key(EXCLUDED_FROM_BALANCERS) {
            self.trial.observer.excluded_at.insert(name.clone(), self.now);
        }
        if cordon == Some(true) && !node.unschedulable {
            self.trial.observer.cordons.insert(name.clone());
            // What an earlier drain of this node moved, and has arrived, is not this drain's affair.
            let mut moves = std::mem::take(&mut self.trial.observer.moves);
            moves.retain(|line, it| it.from != *name || !self.has_arrived(line, it));
            self.trial.observer.moves = moves;
        } else if cordon == Some(false) {
            self.trial.observer.cordons.remove(name);
            self.trial.observer.draining.remove(name);
        }
    }

    fn observe_group_write<T>(
        &mut self,
        name: &GroupName,
        write: &GroupWrite,
        change: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let desired = |world: &Self| world.live.groups.get(name).map_or(0, |group| group.desired_capacity);
        let before = desired(self);
        let result = change(self);
        let after = desired(self);
        let observer = &mut self.trial.observer;
        let borrowed = observer.borrowed.entry(name.clone()).or_default();
        *borrowed = borrowed.saturating_sub(before.saturating_sub(after));
        match write {
            GroupWrite::ExitStandby(_) => *borrowed += after.saturating_sub(before),
            GroupWrite::Terminate { instance, .. } if after < before => {
                _ = observer.decrements.insert(instance.clone())
            }
            GroupWrite::EnterStandby(id) => _ = observer.standby.insert(id.clone()),
            _ => {}
        }
        result
    }

    pub(super) fn note_their_resize(&mut self, group: &GroupName, before: u32) {
        let until = self.time_in(self.trial.faults.lag + NOTICING);
        let earlier = self.trial.observer.believed.get(group).filter(|(_, until)| self.now <= *until);
        let least = earlier.map_or(before, |(desired, _)| before.min(*desired));
        self.trial.observer.believed.insert(group.clone(), (least, until));
    }

    pub fn note_binding(&mut self, pod: &PodId, node: &NodeName) {
        if self.kubelets[node].node.unschedulable {
            self.trial.observer.came_back.insert(pod.clone());
        }
    }

    /// `pod` has stopped serving.
    pub fn note_serving(&mut self, pod: &Pod) {
        let Some(id) = pod.workload().filter(|_| !pod.is_daemon()) else { return };
        // It had arrived, and the node that it came from has been given back.
        let (observer, line) = (&mut self.trial.observer, lineage(&pod.id).0);
        if observer.moves.get(line).is_some_and(|moved| !observer.cordons.contains(&moved.from)) {
            observer.moves.remove(line);
        }
        let serving = self.serving_pods(&id);
        let lowest = self.trial.observer.lowest.entry(id).or_insert(serving);
        *lowest = serving.min(*lowest);
    }

    /// Pods that we moved on to a node which is then lost are not our loss, unless our version is what lost it.
    pub fn note_loss(&mut self, node: &NodeName) {
        let Some(kubelet) = self.kubelets.get(node).filter(|_| self.flaw_of(node).is_none()) else { return };
        for pod in &kubelet.pods {
            self.trial.observer.moves.remove(lineage(&pod.id).0);
        }
    }

    fn serving_pods(&self, workload: &WorkloadId) -> usize {
        self.workloads.get(workload).map_or(0, |it| it.pods.values().filter(|pod| serves(pod)).count())
    }

    fn is_waived(&self, pod: &Pod) -> bool {
        pod.labels.get("app").is_some_and(|name| self.trial.observer.waived.contains(name))
    }
}

impl Sim {
    /// From now on, whatever becomes of this workload's pods is allowed.
    pub fn waive_for(&self, workload: &str) {
        self.world().trial.observer.waived.insert(workload.into());
    }

    /// How long a node has to be out of load balancers, in place of three minutes.
    pub fn expect_deregistration(&self, delay: Duration) {
        self.world().trial.observer.deregistration = Some(delay);
    }

    /// No drain may leave the group more than this many nodes short. `None`, as at first, suits a group that is going.
    pub fn expect_capacity(&self, group: &GroupName, max_unavailable: Option<usize>) {
        let mut world = self.world();
        let limit = max_unavailable.map(|nodes| (nodes, world.live.groups[group].spec.max_size));
        world.trial.observer.unavailable.remove(group);
        world.trial.observer.unavailable.extend(limit.map(|limit| (group.clone(), limit)));
    }

    /// The fewest serving pods that a workload has had, through anybody's doing, since [`Self::reset_lowest`].
    pub fn lowest_serving(&self, workload: &str) -> usize {
        let world = self.world();
        let id = world.named(workload).0;
        world.trial.observer.lowest.get(id).copied().unwrap_or_else(|| world.serving_pods(id))
    }

    /// Terminating an instance that is already on its way out lowers nothing.
    pub fn lowered_desired_with(&self, instance: &InstanceId) -> bool {
        self.world().trial.observer.decrements.contains(instance)
    }

    /// How many of its pods we have evicted or deleted.
    pub fn evictions(&self, workload: &str) -> usize {
        let world = self.world();
        world.trial.observer.evictions.get(world.named(workload).0).copied().unwrap_or(0)
    }

    /// What no run that ends by itself may leave: our Standby instances, our cordons and surged pods.
    pub fn left_behind(&self) -> Vec<String> {
        let world = self.world();
        let Observer { standby, cordons, .. } = &world.trial.observer;
        let state = |id: &InstanceId| world.instance(id).map(|instance| instance.state);
        let standby =
            standby.iter().filter(|id| matches!(state(id), Some(Lifecycle::EnteringStandby | Lifecycle::Standby)));
        let stays = |id: &InstanceId| state(id).is_some_and(|state| state != Lifecycle::Leaving);
        let cordoned = cordons.iter().filter_map(|name| world.kubelets.get(name));
        let cordoned = cordoned.filter(|it| it.node.unschedulable && it.instance.as_ref().is_some_and(stays));
        let surged = world.pods.values().filter(|pod| pod.surged.is_some() && pod.deleted_at.is_none());
        (standby.map(|id| format!("{id} is in Standby")))
            .chain(cordoned.map(|kubelet| format!("node {} is cordoned", kubelet.node.name)))
            .chain(surged.map(|pod| format!("pod {} is surged", pod.id)))
            .collect()
    }
}
