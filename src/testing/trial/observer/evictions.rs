//! What has to be true when we take a pod away.

use std::sync::Arc;
use std::time::Duration;

use super::Move;
use crate::model::cluster::{Pod, PodId, PodPhase};
use crate::model::ids::NodeName;
use crate::model::live::Group;
use crate::model::marks::AUTOSCALER_ENABLED;
use crate::model::scheduling::{HOSTNAME, ZONE};
use crate::model::workload::{DEPLOYMENT, JOB, WorkloadId};
use crate::sim::controllers::lineage;
use crate::sim::pods::serves;
use crate::sim::scaling::active;
use crate::sim::scheduler::Supposing;
use crate::sim::world::{Kubelet, World};
use crate::testing::trial::{DRIVER_ZONE, Promise};

/// In one run a node may be drained, given back and tried once more. Any further eviction is a loop.
const EVICTIONS_PER_NODE: usize = 2;

const LONG_STUCK: Duration = Duration::from_secs(90);
const LONG_DEAD: Duration = Duration::from_mins(3);

impl World {
    pub(super) fn observe_eviction<T>(&mut self, id: &PodId, change: impl FnOnce(&mut Self) -> T) -> T {
        let present = self.pods.get(id).filter(|pod| pod.deleted_at.is_none() && pod.phase != PodPhase::Finished);
        let Some((node, pod)) = present.and_then(|pod| Some((pod.node.clone()?, pod.clone()))) else {
            return change(self);
        };
        if self.kubelets.get(&node).is_some_and(|kubelet| !kubelet.node.unschedulable) {
            self.violate(Promise::Cordoned, &format!("we evicted {id} from {node}, which is not cordoned"));
        }
        // It is judged by the world as it was, and only if it was not refused.
        let matters = serves(&pod) && !self.is_waived(&pod);
        let mut harms = if matters { self.harms_of_evicting(&pod) } else { Vec::new() };
        harms.extend(self.shortage_without(&node).map(|what| (Promise::Capacity, what)));
        let before_surge = self.trial.observer.before_surge.get(id).copied().filter(|_| pod.surged.is_some());
        let serving = before_surge.or_else(|| pod.workload().map(|workload| self.serving_pods(&workload)));
        self.forget_moves_scaled_away();
        let result = change(self);
        if self.pods.get(id).is_some_and(|pod| pod.deleted_at.is_none()) {
            return result;
        }
        let volumes: Vec<_> = self.volumes_of(&pod).map(|volume| volume.name.clone()).collect();
        let (observer, line) = (&mut self.trial.observer, lineage(id).0.to_owned());
        observer.draining.insert(node.clone());
        observer.moved_volumes.entry(node.clone()).or_default().extend(volumes);
        let repeats = observer.repeats.entry((line.clone(), node.clone())).or_default();
        *repeats += 1;
        if *repeats == EVICTIONS_PER_NODE + 1 {
            harms.push((Promise::Once, "as we had its forerunners, again and again".into()));
        }
        if let Some((workload, serving)) = pod.workload().zip(serving) {
            *observer.evictions.entry(workload.clone()).or_default() += 1;
            if matters && workload.kind != JOB {
                observer.moves.insert(line, Move { from: node.clone(), workload, serving });
            }
        }
        for (promise, harm) in harms {
            self.violate(promise, &format!("we evicted {id} from {node}, {harm}"));
        }
        result
    }

    /// A moved pod gets no successor if its workload has been scaled down to the pods that serve. The next eviction
    /// lowers that count for a reason of its own.
    fn forget_moves_scaled_away(&mut self) {
        let mut moves = std::mem::take(&mut self.trial.observer.moves);
        moves.retain(|_, it| {
            let wanted = self.workloads.get(&it.workload).map(|workload| workload.wanted);
            wanted.is_none_or(|wanted| wanted >= it.serving || self.serving_pods(&it.workload) < wanted)
        });
        self.trial.observer.moves = moves;
    }

    pub(super) fn check_surge(&mut self, id: &PodId) {
        if let Some(node) = self.pods.get(id).and_then(|pod| pod.node.clone()).filter(|_| !self.forbidden.pod_patches) {
            if let Some(what) = self.shortage_without(&node) {
                self.violate(Promise::Capacity, &format!("we surged {id} from {node}, {what}"));
            }
            self.trial.observer.draining.insert(node);
        }
        if let Some(workload) = self.pods.get(id).and_then(|pod| pod.workload()) {
            let serving = self.serving_pods(&workload);
            self.trial.observer.before_surge.insert(id.clone(), serving);
        }
        if self.pods.get(id).is_some_and(|pod| serves(pod) && !self.is_waived(pod) && self.asks_first(pod)) {
            self.violate(Promise::AskFirst, &format!("we surged {id}, whose budget has maxUnavailable: 0"));
        }
    }

    fn asks_first(&self, pod: &Pod) -> bool {
        self.budgets.iter().any(|budget| budget.forbids_all && budget.covers(pod))
    }

    fn harms_of_evicting(&self, pod: &Pod) -> Vec<(Promise, String)> {
        let mut harms = Vec::new();
        if self.asks_first(pod) {
            harms.push((Promise::AskFirst, "whose budget has maxUnavailable: 0".into()));
        }
        let Some((id, workload)) = pod.workload().zip(self.controller_of(pod)).filter(|_| !pod.is_daemon()) else {
            return harms;
        };
        let (left, floor) = (self.serving_pods(&id) - 1, self.floor(&id, pod));
        // A surge makes up for its own pod, and not for those that were missing before it. A Job's pods serve nobody.
        let before_surge = self.trial.observer.before_surge.get(&pod.id).filter(|_| pod.surged.is_some());
        if left < before_surge.map_or(floor, |before| floor.min(*before)) && id.kind != JOB {
            harms.push((Promise::Floor, format!("which left {id} {left} serving of the {floor} that it needs")));
        } else if left == 0 && workload.wanted == 1 && self.could_surge(&id, pod) {
            harms.push((Promise::NoGap, format!("the only pod of {id}, which could have surged")));
        }
        if id.kind == JOB && workload.spec.is_some_and(|spec| spec.spare_failures == 0) {
            harms.push((Promise::Jobs, format!("which failed {id}")));
        }
        // A surged pod has its successor already, and one that tolerates the cordon can come back.
        if pod.surged.is_none() && !pod.tolerates_cordon() && !self.has_somewhere(pod, Some(&pod.id)) {
            harms.push((Promise::Place, "with nowhere to go".into()));
        }
        harms
    }

    /// The fewest serving pods that we may leave a workload.
    fn floor(&self, id: &WorkloadId, pod: &Pod) -> usize {
        let workload = &self.workloads[id];
        let spare = workload.spec.map_or(1, |spec| spec.max_unavailable.max(1)) as usize;
        let wanted = self.known_size(id);
        self.budget_floor(pod).unwrap_or(wanted.saturating_sub(spare)).max(usize::from(wanted > 1))
    }

    /// Where the API does not say how many pods a workload wants, it shows nothing of one that was lost through
    /// others' doing and has not been made again.
    fn known_size(&self, id: &WorkloadId) -> usize {
        let workload = &self.workloads[id];
        let unreadable = workload.spec.is_none() || self.forbidden.specs;
        let unseen = |pod: &&Arc<Pod>| unreadable && !self.trial.observer.moves.contains_key(lineage(&pod.id).0);
        workload.wanted - workload.vacancies.iter().filter(unseen).count()
    }

    pub(super) fn budget_floor(&self, pod: &Pod) -> Option<usize> {
        self.budgets.iter().filter(|budget| budget.covers(pod)).map(|budget| budget.desired_healthy as usize).max()
    }

    fn could_surge(&self, id: &WorkloadId, pod: &Pod) -> bool {
        id.kind == DEPLOYMENT
            && !self.forbidden.pod_patches
            && self.workloads[id].spec.is_some_and(|spec| spec.max_surge > 0)
            && !self.lasting_volumes_of(pod).iter().any(|volume| volume.single_writer)
            && !self.services.iter().any(|service| service.selects_by_hash && service.namespace == id.namespace)
            && !pod.tolerates_cordon()
            && (pod.surged.is_some() || self.place_for(pod, Supposing::default()).is_some() || self.could_grow_for(pod))
    }

    /// Whether a pod like this has a place: now, once the nodes on their way out are gone, or once a pool has grown.
    fn has_somewhere(&self, pod: &Pod, without_pod: Option<&PodId>) -> bool {
        let fits =
            |without_closed_nodes| self.place_for(pod, Supposing { without_pod, without_closed_nodes }).is_some();
        fits(false) || fits(true) || self.could_grow_for(pod)
    }

    fn could_grow_for(&self, pod: &Pod) -> bool {
        let volumes = self.lasting_volumes_of(pod);
        let suits = |group: &Group, zone: &String| {
            let sibling = self.siblings.get(&group.name);
            let mut node = sibling.map(|sibling| sibling.node.clone()).unwrap_or_default();
            node.name = "next".into();
            let place = [(HOSTNAME, "next"), (ZONE, zone), (DRIVER_ZONE, zone)];
            node.labels.extend(place.map(|(key, value)| (key.to_owned(), value.to_owned())));
            let fits = |(name, wanted): (&String, &i64)| node.allocatable.get(name).unwrap_or(&0) >= wanted;
            volumes.iter().all(|volume| node.matches_any(&volume.node_terms))
                && (sibling.is_none() || (pod.may_run_on(&node) && pod.requests.iter().all(fits)))
        };
        self.live.groups.values().any(|group| {
            let booting = || active(group).any(|it| !self.is_ready(self.node_of(&it.id).as_ref()));
            group.tag(AUTOSCALER_ENABLED).is_some()
                && (self.believed_size(group) < group.spec.max_size as usize || booting())
                && group.zones.iter().any(|zone| suits(group, zone))
        })
    }

    /// The least that we could fairly take a group's size to be.
    fn believed_size(&self, group: &Group) -> usize {
        let observer = &self.trial.observer;
        let before = observer.believed.get(&group.name).filter(|(_, until)| self.now <= *until);
        let desired = before.map_or(group.desired_capacity, |(desired, _)| group.desired_capacity.min(*desired));
        desired.saturating_sub(observer.borrowed.get(&group.name).copied().unwrap_or(0)) as usize
    }

    /// How short its group would be, if this is the start of a sound node's drain and that is too short.
    fn shortage_without(&self, node: &NodeName) -> Option<String> {
        let draining = &self.trial.observer.draining;
        let kubelet = self.kubelets.get(node).filter(|it| it.node.ready && !draining.contains(node))?;
        // From outside, a node where a pod has long waited for its volume looks like one on which pods do not start.
        let is_stuck = |pod: &Arc<Pod>| {
            self.awaiting_volumes.contains(&pod.id) && pod.started.is_some_and(|at| at + LONG_STUCK <= self.now)
        };
        if kubelet.pods.iter().any(is_stuck) {
            return None;
        }
        let group = self.live.groups.get(&self.servers.get(kubelet.instance.as_ref()?)?.group)?;
        let (unavailable, max_size) =
            self.trial.observer.unavailable.get(&group.name).filter(|_| self.flaw_of(node).is_none())?;
        let counts = |Kubelet { node: other, .. }: &&Kubelet| {
            other.ready && other.name != *node && !(other.unschedulable && draining.contains(&other.name))
        };
        let left = group.running().filter_map(|instance| self.kubelet_of(&instance.id)).filter(counts).count();
        // What others ask for under a maximum that is raised only for the rollout is not owed.
        let size = self.believed_size(group).min(group.spec.min_size.max(*max_size) as usize);
        // A node that has long been dead, and holds a local volume or the like, is not ours to make up for.
        let is_dead = |it: &&Kubelet| !it.node.ready && it.node.ready_changed + LONG_DEAD <= self.now;
        let dead = active(group).filter_map(|instance| self.kubelet_of(&instance.id)).filter(is_dead).count();
        (left + unavailable + dead < size).then(|| format!("which left {} {left} nodes of {size}", group.name))
    }
}
