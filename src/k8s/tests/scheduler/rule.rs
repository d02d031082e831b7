//! The rules that a case can put in a pod's way.

use std::sync::Arc;

use super::case::Case;
use crate::model::cluster::{Pod, Toleration};
use crate::model::scheduling::Claim;
use crate::rollout::inventory::{Inventory, Read};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Requests,
    InitContainer,
    Sidecar,
    Overhead,
    DaemonSets,
    NodeAffinity,
    Taints,
    HostPorts,
    Affinity,
    AntiAffinity,
    OthersAntiAffinity,
    Spread,
    VolumeAffinity,
    AttachLimit,
}

impl Rule {
    pub const ALL: [Self; 14] = [
        Self::Requests,
        Self::InitContainer,
        Self::Sidecar,
        Self::Overhead,
        Self::DaemonSets,
        Self::NodeAffinity,
        Self::Taints,
        Self::HostPorts,
        Self::Affinity,
        Self::AntiAffinity,
        Self::OthersAntiAffinity,
        Self::Spread,
        Self::VolumeAffinity,
        Self::AttachLimit,
    ];

    /// Hides the rule from placement. If a pod that stays Pending then fits, the case would catch its omission.
    pub fn ignore(self, case: &Case, pod: &mut Pod, inventory: &mut Inventory) {
        match self {
            Self::Requests => pod.requests.clear(),
            Self::InitContainer | Self::Sidecar | Self::Overhead => {
                pod.requests.insert("cpu".to_owned(), case.main_millicores);
            }
            Self::DaemonSets => inventory.daemon_sets = Read::Done(Arc::default()),
            Self::NodeAffinity => pod.node_terms.clear(),
            Self::Taints => pod.tolerations = vec![Toleration::default()],
            Self::HostPorts => pod.constraints.host_ports.clear(),
            Self::Affinity => pod.constraints.affinity.clear(),
            Self::AntiAffinity => pod.constraints.anti_affinity.clear(),
            Self::OthersAntiAffinity => drop(pod.labels.remove("shunned")),
            Self::Spread => pod.constraints.spread.clear(),
            Self::VolumeAffinity => {
                for claim in inventory.claims.values_mut() {
                    if let Claim::Bound(volume) = claim {
                        volume.node_terms.clear();
                    }
                }
            }
            Self::AttachLimit => inventory.attach_limits = Read::Forbidden,
        }
    }
}
