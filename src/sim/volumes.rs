//! The attach-detach controller.

use std::sync::Arc;
use std::time::Duration;

use super::world::{Event, World};
use crate::model::cluster::{Pod, PodPhase};
use crate::model::ids::NodeName;
use crate::model::scheduling::{Claim, ClaimId, Volume};

/// From a pod's going to its volume being free for another node.
const DETACH: Duration = Duration::from_secs(10);

/// How long the controller waits for a kubelet to confirm an unmount, before it detaches without that.
const UNCONFIRMED_DETACH: Duration = Duration::from_mins(6);

/// A local volume is part of its machine, and is never attached.
fn attaches(volume: &Volume) -> bool {
    volume.driver.is_some() || volume.attached_as.is_some()
}

impl World {
    pub fn claim(&self, id: &ClaimId) -> Claim {
        if self.forbidden.claims { Claim::Forbidden } else { self.claims.get(id).cloned().unwrap_or(Claim::Unbound) }
    }

    fn volume(&self, id: &ClaimId) -> Option<&Volume> {
        match self.claims.get(id)? {
            Claim::Bound(volume) => Some(volume),
            Claim::Unbound | Claim::Forbidden => None,
        }
    }

    pub fn volumes_of<'w>(&'w self, pod: &'w Pod) -> impl Iterator<Item = &'w Volume> {
        pod.claim_ids().filter_map(|id| self.volume(&id))
    }

    /// Those that the next pod of its line needs too.
    pub fn lasting_volumes_of(&self, pod: &Pod) -> Vec<&Volume> {
        pod.claim_ids().filter(|id| pod.claims.contains(&id.name)).filter_map(|id| self.volume(&id)).collect()
    }

    /// False, with nothing attached, while another node has one that only one may write to.
    pub fn attach_volumes(&mut self, pod: &Pod) -> bool {
        let Some(node) = &pod.node else { return false };
        let volumes: Vec<Volume> = self.volumes_of(pod).filter(|volume| attaches(volume)).cloned().collect();
        let elsewhere = |it: &Volume| self.attached.get(&it.name).into_iter().flatten().any(|other| other != node);
        if volumes.iter().any(|volume| volume.single_writer && elsewhere(volume)) {
            return false;
        }
        for volume in volumes {
            if let (Some(kubelet), Some(name)) = (self.kubelets.get_mut(node), volume.attached_as) {
                Arc::make_mut(&mut kubelet.node).volumes.insert(name);
            }
            self.attached.entry(volume.name).or_default().insert(node.clone());
        }
        true
    }

    pub fn release_volumes(&mut self, pod: &Pod) {
        let Some(node) = &pod.node else { return };
        for volume in self.volumes_of(pod).filter(|volume| attaches(volume)).cloned().collect::<Vec<_>>() {
            self.after(DETACH, Event::Detach { volume: Box::new(volume), node: node.clone(), forced: false });
        }
    }

    pub fn detach(&mut self, volume: Box<Volume>, node: NodeName, forced: bool) {
        let uses = |pod: &Arc<Pod>| {
            pod.phase != PodPhase::Finished && self.volumes_of(pod).any(|used| used.name == volume.name)
        };
        if self.kubelets.get(&node).is_some_and(|kubelet| kubelet.pods.iter().any(uses)) {
            return;
        }
        if !forced && !self.is_ready(Some(&node)) {
            return self.after(UNCONFIRMED_DETACH, Event::Detach { volume, node, forced: true });
        }
        if let (Some(kubelet), Some(name)) = (self.kubelets.get_mut(&node), &volume.attached_as) {
            Arc::make_mut(&mut kubelet.node).volumes.remove(name);
        }
        self.attached.entry(volume.name).or_default().remove(&node);
        for id in std::mem::take(&mut self.awaiting_volumes) {
            self.prepare_pod(&id);
        }
    }
}
