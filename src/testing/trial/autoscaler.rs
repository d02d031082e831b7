//! cluster-autoscaler, with the stale cache that makes it dangerous to share a group with.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::checker::SCALE_DOWN_DISABLED;
use crate::model::cluster::NodePatch;
use crate::model::ids::{GroupName, InstanceId};
use crate::model::labels::Taint;
use crate::model::live::{Group, Lifecycle};
use crate::sim::Sim;
use crate::sim::pods::is_workload;
use crate::sim::scaling::active;
use crate::sim::world::{Event, World};

const SCAN: Duration = Duration::from_secs(10);
const CACHE: Duration = Duration::from_secs(60);
const UNNEEDED: Duration = Duration::from_secs(600);
/// Its `--max-node-provision-time`.
const PROVISIONING: Duration = Duration::from_mins(15);
const DELETING: &str = "ToBeDeletedByClusterAutoscaler";

#[derive(Default)]
pub struct Autoscaler {
    desired: BTreeMap<GroupName, u32>,
    refresh_at: Timestamp,
    /// When each empty node will have been so for long enough.
    unneeded_at: BTreeMap<InstanceId, Timestamp>,
    /// Tainted in one scan, and terminated in the next without another look at their annotations.
    doomed: Vec<InstanceId>,
    /// When it first saw each instance in its group with no node. One from a warm pool was launched long before.
    unregistered_since: BTreeMap<InstanceId, Timestamp>,
    provisioning: Option<Duration>,
    /// Off unless a test asks, so that a seed keeps its history.
    counts_standby: bool,
}

impl World {
    pub fn autoscale(&mut self) {
        if self.now >= self.trial.autoscaler.refresh_at {
            let groups = self.live.groups.values();
            self.trial.autoscaler.desired = groups.map(|group| (group.name.clone(), group.desired_capacity)).collect();
            self.trial.autoscaler.refresh_at = self.time_in(CACHE);
        }
        for id in std::mem::take(&mut self.trial.autoscaler.doomed) {
            self.scale_down(&id);
        }
        if let Some(group) = self.live.groups.values().find(|group| self.would_help(group)) {
            self.scale_up(&group.name.clone(), 1);
        }
        self.remove_unregistered();
        self.doom_unneeded();
        self.after(SCAN, Event::Autoscale);
    }

    /// Whether one more node would take a waiting pod, with none already on its way.
    fn would_help(&self, group: &Group) -> bool {
        if self.unscheduled.is_empty() || group.desired_capacity >= group.spec.max_size {
            return false;
        }
        let ready = active(group).filter(|it| self.kubelet_of(&it.id).is_some_and(|it| it.node.ready)).count();
        // It expects desired capacity less the group's registered nodes, so each Standby node hides one on its way.
        let standby = group.instances.iter().filter(|it| it.state == Lifecycle::Standby);
        let hiding = standby.filter(|it| self.trial.autoscaler.counts_standby && self.kubelet_of(&it.id).is_some());
        let model = self.siblings.get(&group.name).map(|sibling| &sibling.node);
        ready + hiding.count() >= group.desired_capacity as usize
            && self.unscheduled.iter().any(|pod| {
                model.is_none_or(|node| {
                    let fits = |(name, wanted): (&String, &i64)| node.allocatable.get(name).unwrap_or(&0) >= wanted;
                    pod.may_run_on(node) && pod.requests.iter().all(fits)
                })
            })
    }

    fn scale_up(&mut self, group: &GroupName, delta: u32) -> bool {
        let Some(desired) = self.trial.autoscaler.desired.get(group).map(|cached| cached + delta) else { return false };
        let written = self.set_desired(group, desired);
        if written {
            self.trial.autoscaler.desired.insert(group.clone(), desired);
        }
        written
    }

    fn remove_unregistered(&mut self) {
        let due = self.now - self.trial.autoscaler.provisioning.unwrap_or(PROVISIONING);
        let running = self.live.groups.values().flat_map(Group::running).map(|instance| &instance.id);
        let since = |id: &InstanceId| self.trial.autoscaler.unregistered_since.get(id).copied().unwrap_or(self.now);
        let unregistered: BTreeMap<_, _> =
            running.filter(|id| self.servers[*id].node.is_none()).map(|id| (id.clone(), since(id))).collect();
        for (id, _) in unregistered.iter().filter(|(_, since)| **since <= due) {
            self.scale_down(id);
        }
        self.trial.autoscaler.unregistered_since = unregistered;
    }

    fn is_unneeded(&self, id: &InstanceId) -> bool {
        self.kubelet_of(id).is_some_and(|kubelet| {
            kubelet.node.annotations.get(SCALE_DOWN_DISABLED).is_none_or(|value| value != "true")
                && !kubelet.pods.iter().any(|pod| is_workload(pod))
        })
    }

    fn doom_unneeded(&mut self) {
        let (mut unneeded_at, mut doomed) = (BTreeMap::new(), Vec::new());
        for group in self.live.groups.values() {
            let mut spare = group.desired_capacity.saturating_sub(group.spec.min_size);
            for id in group.running().map(|instance| &instance.id).filter(|id| self.is_unneeded(id)) {
                let due = self.trial.autoscaler.unneeded_at.get(id).copied().unwrap_or_else(|| self.time_in(UNNEEDED));
                if due <= self.now && spare > 0 {
                    spare -= 1;
                    doomed.push(id.clone());
                } else {
                    unneeded_at.insert(id.clone(), due);
                }
            }
        }
        doomed.iter().for_each(|id| self.mark_for_deletion(id, true));
        (self.trial.autoscaler.unneeded_at, self.trial.autoscaler.doomed) = (unneeded_at, doomed);
    }

    fn mark_for_deletion(&mut self, id: &InstanceId, marked: bool) {
        let taint = marked.then(|| Taint { key: DELETING.into(), value: String::new(), effect: "NoSchedule".into() });
        if let Some(node) = self.node_of(id) {
            self.patch_node(&node, &NodePatch { taints: [(DELETING.into(), taint)].into(), ..NodePatch::default() });
        }
    }

    /// With the decrement, which for a Standby instance costs the group another one too.
    fn scale_down(&mut self, id: &InstanceId) {
        let (name, state) = (self.servers[id].group.clone(), self.instance(id).map(|instance| instance.state));
        let group = self.live.groups.get_mut(&name).filter(|group| group.desired_capacity > group.spec.min_size);
        let Some(group) = group.filter(|_| matches!(state, Some(Lifecycle::InService | Lifecycle::Standby))) else {
            return self.mark_for_deletion(id, false);
        };
        group.desired_capacity -= 1;
        self.trial.autoscaler.desired.entry(name.clone()).and_modify(|cached| *cached = cached.saturating_sub(1));
        if state == Some(Lifecycle::Standby) {
            self.trial.checker.blame(&name);
        } else {
            self.trial.checker.note_scale_down(&name);
        }
        self.terminate(id);
        self.reconcile(&name);
    }
}

impl Sim {
    /// Starts it on every group, with a fresh cache.
    pub fn start_autoscaler(&self) {
        self.meddle(World::autoscale);
    }

    /// Has it take the nodes of Standby instances for members of their group, as the real one does.
    pub fn autoscaler_counts_standby(&self) {
        self.world().trial.autoscaler.counts_standby = true;
    }

    /// Has EKS's webhook give no pod credentials for this long.
    pub fn withhold_credentials(&self, time: Duration) {
        self.meddle(|world| world.forbidden.credentials_until = Some(world.time_in(time)));
    }

    /// How long it lets an instance run without a node before it terminates it, with a decrement.
    pub fn remove_unregistered_after(&self, time: Duration) {
        self.world().trial.autoscaler.provisioning = Some(time);
    }

    /// Has it write its cached desired capacity plus `delta`. False if it does not know the group, or AWS refuses.
    pub fn autoscaler_adds(&self, group: &GroupName, delta: u32) -> bool {
        self.meddle(|world| world.scale_up(group, delta))
    }
}
