//! The promises that a rollout makes, checked at each write and each termination.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::ids::{GroupName, InstanceId};
use crate::model::live::Lifecycle;
use crate::model::marks;
use crate::model::write::GroupWrite;
use crate::sim::nodes::EXCLUDED_FROM_BALANCERS;
use crate::sim::pods::{is_workload, lineage};
use crate::sim::world::{Kubelet, World};
use crate::sim::{Call, Sim};

pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

#[derive(Default)]
pub struct Checker {
    violations: Vec<String>,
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
    fn violate(&mut self, what: String) {
        self.trial.checker.violations.push(format!("{}: {what}", self.now));
    }

    /// What would die with the node. Pods that are still shutting down count, unless the kubelet is lost.
    fn casualties(&self, kubelet: &Kubelet) -> Option<String> {
        let dead = kubelet.instance.as_ref().and_then(|id| self.servers.get(id)).is_some_and(|it| it.machine.gone);
        let live =
            kubelet.pods.iter().filter(|pod| is_workload(pod) && (pod.deleted_at.is_none() || kubelet.node.ready));
        let names: Vec<String> = live.map(|pod| pod.id.to_string()).collect();
        (!dead && !names.is_empty()).then(|| format!("{}, which held {}", kubelet.node.name, names.join(", ")))
    }

    pub(in crate::sim) fn check_termination(&mut self, id: &InstanceId, how: &str) {
        if let Some(loss) = self.kubelet_of(id).and_then(|kubelet| self.casualties(kubelet)) {
            self.violate(format!("{how} {loss}"));
        }
    }

    pub(in crate::sim) fn check_scale_in(&mut self, group: &GroupName, id: &InstanceId) {
        if !self.trial.checker.excused.contains(group) {
            self.check_termination(id, "Auto Scaling terminated");
        }
    }

    pub(in crate::sim) fn check_rebalance(&mut self, group: &GroupName) {
        let checker = &mut self.trial.checker;
        if checker.disturbed.contains(group) { checker.blame(group) } else { checker.excuse(group) }
    }

    pub(in crate::sim) fn note_our_write(&mut self, group: &GroupName, write: &GroupWrite) {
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

    pub(super) fn check_call(&mut self, call: &Call) {
        let violation = match call {
            Call::DeleteNode(name) => {
                self.kubelets.get(name).and_then(|it| self.casualties(it)).map(|loss| format!("we deleted node {loss}"))
            }
            Call::Evict(pod) | Call::DeletePod(pod) => self
                .find_pod(pod)
                .filter(|(kubelet, _)| !kubelet.node.unschedulable)
                .map(|(kubelet, _)| format!("we evicted {pod} from {}, which is not cordoned", kubelet.node.name)),
            Call::Cloud(_) | Call::PatchNode(..) | Call::PutLease(..) | Call::Object(_) => None,
        };
        violation.into_iter().for_each(|what| self.violate(what));
    }
}

impl Sim {
    /// Each time that a busy node was lost through our doing, or a pod evicted from an uncordoned node.
    pub fn violations(&self) -> Vec<String> {
        self.world().trial.checker.violations.clone()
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
        let pods = world.kubelets.values().flat_map(|kubelet| &kubelet.pods).chain(&world.unscheduled);
        let mut restarts = BTreeMap::new();
        for (first, count) in pods.filter(|pod| is_workload(pod)).map(|pod| lineage(&pod.id)) {
            let most = restarts.entry(first.to_owned()).or_insert(count);
            *most = count.max(*most);
        }
        restarts
    }
}
