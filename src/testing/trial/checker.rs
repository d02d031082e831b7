//! The record of broken promises, whose doing a scale-in is, and what a run has left behind.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::ids::{GroupName, InstanceId};
use crate::model::live::Lifecycle;
use crate::model::marks;
use crate::model::write::GroupWrite;
use crate::sim::Sim;
use crate::sim::controllers::lineage;
use crate::sim::nodes::EXCLUDED_FROM_BALANCERS;
use crate::sim::pods::is_workload;
use crate::sim::world::{Kubelet, World};

pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

/// What the observer holds us to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    /// No node is terminated or deleted under its pods.
    Drained,
    /// Pods are evicted only from cordoned nodes.
    Cordoned,
    /// A workload keeps its floor of serving pods.
    Floor,
    /// The one replica of a Deployment that can surge is never down.
    NoGap,
    /// A serving pod is evicted only if it has somewhere to go.
    Place,
    /// A node stays until the pods that we moved off it are Ready elsewhere.
    Moved,
    /// And until their volumes have detached.
    Detached,
    /// And until load balancers have let go of it.
    Deregistered,
    /// No Job fails through us.
    Jobs,
    /// No pod under `maxUnavailable: 0` is moved.
    AskFirst,
    /// No pod is evicted from one node again and again.
    Once,
    /// A Node object stays while its machine runs under a termination hook.
    Hook,
    /// A pool is never short of more nodes than it may be.
    Capacity,
    /// No managed node group turns `DEGRADED`.
    NotDegraded,
}

#[derive(Default)]
pub struct Checker {
    violations: Vec<(Promise, String)>,
    waived: BTreeSet<Promise>,
    /// Groups whose next scale-in is somebody else's decision.
    excused: BTreeSet<GroupName>,
    /// Groups that we were the last to take instances or zones from, so that AZRebalance is our doing.
    disturbed: BTreeSet<GroupName>,
}

impl Checker {
    pub fn excuse(&mut self, group: &GroupName) {
        self.excused.insert(group.clone());
        self.disturbed.remove(group);
    }

    pub fn note_scale_down(&mut self, group: &GroupName) {
        self.disturbed.remove(group);
    }

    pub fn blame(&mut self, group: &GroupName) {
        self.excused.remove(group);
    }
}

impl World {
    pub(super) fn violate(&mut self, promise: Promise, what: &str) {
        if !self.trial.checker.waived.contains(&promise) {
            self.trial.checker.violations.push((promise, format!("{}: {what}", self.now)));
        }
    }

    pub fn check_scale_in(&mut self, group: &GroupName, id: &InstanceId) {
        if !self.trial.checker.excused.contains(group) {
            self.check_casualties(self.node_of(id).as_ref(), "Auto Scaling terminated");
        }
    }

    pub fn check_rebalance(&mut self, group: &GroupName) {
        let checker = &mut self.trial.checker;
        if checker.disturbed.contains(group) { checker.blame(group) } else { checker.excuse(group) }
    }

    pub fn note_our_write(&mut self, group: &GroupName, write: &GroupWrite) {
        let (resizes, disturbs) = match write {
            GroupWrite::Update(it) => {
                let resizes = it.min_size.is_some() || it.max_size.is_some();
                (resizes, resizes || it.subnets.is_some())
            }
            GroupWrite::Terminate { decrement, .. } => (*decrement, true),
            GroupWrite::EnterStandby(_) => (false, true),
            GroupWrite::Protect { protected: false, .. } | GroupWrite::ResumeProcesses(_) => (true, false),
            _ => (false, false),
        };
        if resizes {
            self.trial.checker.blame(group);
        }
        if disturbs {
            self.trial.checker.disturbed.insert(group.clone());
        }
    }
}

impl Sim {
    /// Each time that a promise was broken.
    pub fn violations(&self) -> Vec<String> {
        self.world().trial.checker.violations.iter().map(|(promise, what)| format!("{what} [{promise:?}]")).collect()
    }

    pub fn broken(&self) -> BTreeSet<Promise> {
        self.world().trial.checker.violations.iter().map(|(promise, _)| *promise).collect()
    }

    /// From now on, for a setting that gives these up.
    pub fn waive(&self, promises: &[Promise]) {
        self.world().trial.checker.waived.extend(promises);
    }

    /// Whatever a finished rollout should have taken away, whoever put it there.
    pub fn leftover_marks(&self) -> Vec<String> {
        let world = self.world();
        let mut found = Vec::new();
        let is_mark =
            |key: &&str| key.starts_with(marks::PREFIX) || [SCALE_DOWN_DISABLED, EXCLUDED_FROM_BALANCERS].contains(key);
        for Kubelet { node, .. } in world.kubelets.values() {
            let excluded = node.labels.keys().filter(|key| *key == EXCLUDED_FROM_BALANCERS);
            let keys = node.annotations.keys().chain(node.taints.iter().map(|taint| &taint.key)).chain(excluded);
            let marks = keys.map(String::as_str).filter(is_mark).chain(node.unschedulable.then_some("a cordon"));
            found.extend(marks.map(|mark| format!("node {} has {mark}", node.name)));
        }
        for group in world.live.groups.values() {
            let tags = [marks::ROLLOUT, marks::PROTECTED, marks::PAUSED].into_iter();
            found.extend(tags.filter(|key| group.tag(key).is_some()).map(|key| format!("{} has {key}", group.name)));
            for instance in group.running() {
                let standby = matches!(instance.state, Lifecycle::EnteringStandby | Lifecycle::Standby);
                found.extend(standby.then(|| format!("{} is in Standby", instance.id)));
                found.extend(instance.protected.then(|| format!("{} is protected from scale-in", instance.id)));
            }
        }
        found
    }

    /// How often each pod has been replaced, by the uid of the first of its line: `api-0` for a deployed one.
    pub fn restarts(&self) -> BTreeMap<String, u32> {
        let world = self.world();
        let pods = world.pods.values();
        let mut restarts = BTreeMap::new();
        for (first, count) in pods.filter(|pod| is_workload(pod)).map(|pod| lineage(&pod.id)) {
            let most = restarts.entry(first.to_owned()).or_insert(count);
            *most = count.max(*most);
        }
        restarts
    }
}
