//! What a pod's volumes ask of a node, and what ties a pod to the node that it is on.

use std::collections::{BTreeMap, BTreeSet};

use super::Move;
use super::node_info::{NodeInfo, Origin};
use crate::model::cluster::{NODE_NAME, Node, Pod};
use crate::model::labels::{LabelTest, Selector};
use crate::model::scheduling::{Claim, ClaimId, HOSTNAME, Volume, ZONE};
use crate::rollout::inventory::{Inventory, Need};

const MISSING_PERMISSION: &str = "we lack the permission to get persistentvolumeclaims and persistentvolumes";

/// The volumes of the pod that stands in for another.
pub struct Volumes<'a> {
    pod: &'a Pod,
    home: Option<&'a Node>,
    /// The volumes that the stand-in takes over from the old pod.
    kept: Vec<&'a Volume>,
    /// A claim that we may not read, and the zone that its volume is taken to be in.
    assumed: Option<(&'a str, &'a str)>,
    /// The claims that need an attachment, by CSI driver. Those of ephemeral volumes are among them.
    by_driver: BTreeMap<&'a str, BTreeSet<ClaimId>>,
    tie: Option<String>,
    /// Why the pod may not be schedulable even if a place is found.
    pub doubt: Option<String>,
}

/// Why `pod` can run on no node but its own, whatever is added: a local volume, or a selector for this host.
pub fn tie(inventory: &Inventory, pod: &Pod, node: &Node) -> Result<Option<String>, Need> {
    if only_for(inventory, &pod.node_terms, node) {
        return Ok(Some(format!("its node selector or affinity allows only {}", node.name)));
    }
    // An ephemeral volume goes with its pod, and the next pod gets a new one.
    for (name, claim) in pod.claims.iter().zip(inventory.claims_of(pod)?) {
        match claim {
            Claim::Bound(volume) if only_for(inventory, &volume.node_terms, node) => {
                return Ok(Some(format!("its volume {} is local to {}", volume.name, node.name)));
            }
            Claim::Forbidden if !all_attached(inventory, node)? => {
                let node = &node.name;
                return Ok(Some(format!(
                    "the volume of its claim {name} may be local to {node}: {MISSING_PERMISSION}"
                )));
            }
            Claim::Bound(_) | Claim::Forbidden | Claim::Unbound => {}
        }
    }
    Ok(None)
}

/// Whether `terms` list hosts by name, and `node` is the only one of them that exists.
fn only_for(inventory: &Inventory, terms: &[Selector], node: &Node) -> bool {
    // The drivers of local volumes have keys of their own for the node's name.
    let names_hosts = |(key, test): &(String, LabelTest)| {
        matches!(test, LabelTest::In(values)
            if key == HOSTNAME || key == NODE_NAME || values.iter().any(|value| is_name_of(node, value)))
    };
    !terms.is_empty()
        && terms.iter().all(|term| term.0.iter().any(names_hosts))
        && inventory.nodes.iter().all(|other| other.name == node.name || !other.matches_any(terms))
}

pub fn is_name_of(node: &Node, value: &str) -> bool {
    node.name.as_str() == value || node.labels.get(HOSTNAME).is_some_and(|host| host == value)
}

/// Whether `node` has an attached volume for every claim of its pods. If so none is local, as those never attach.
fn all_attached(inventory: &Inventory, node: &Node) -> Result<bool, Need> {
    let claims: BTreeSet<_> = inventory.pods_on(node)?.iter().flat_map(|pod| pod.claim_ids()).collect();
    Ok(node.volumes.len() >= claims.len())
}

impl<'a> Volumes<'a> {
    pub fn of(inventory: &'a Inventory, pod: &'a Pod) -> Result<Self, Need> {
        let home = pod.node.as_ref().and_then(|name| inventory.node(name));
        let tie = home.map(|home| tie(inventory, pod, home)).transpose()?.flatten();
        let mut volumes =
            Self { pod, home, kept: Vec::new(), assumed: None, by_driver: BTreeMap::new(), tie, doubt: None };
        for (place, (id, claim)) in pod.claim_ids().zip(inventory.claims_of(pod)?).enumerate() {
            let kept = pod.claims.get(place);
            match (claim, kept, home) {
                (Claim::Bound(volume), ..) => {
                    volumes.kept.extend(kept.map(|_| volume));
                    if let Some(driver) = &volume.driver {
                        volumes.by_driver.entry(driver).or_default().insert(id);
                    }
                }
                (Claim::Unbound, ..) => volumes.doubt = Some(format!("its claim {} has no volume yet", id.name)),
                (Claim::Forbidden, None, _) => {}
                (Claim::Forbidden, Some(name), Some(home)) => {
                    volumes.assumed = home.labels.get(ZONE).map(|zone| (name.as_str(), zone.as_str()));
                }
                (Claim::Forbidden, Some(name), None) => {
                    volumes.doubt = Some(format!("its claim {name} may be bound to a zone: {MISSING_PERMISSION}"));
                }
            }
        }
        Ok(volumes)
    }

    /// Why the pod cannot be moved in this way to any node.
    pub fn forbid(&self, how: Move) -> Option<String> {
        let shared = self.kept.iter().find(|volume| how == Move::Surge && volume.single_writer);
        let shared = shared.map(|volume| format!("its volume {} cannot be on two nodes at once", volume.name));
        self.tie.clone().or(shared)
    }

    /// The name of a volume that `node` cannot reach, or else of its claim.
    pub fn out_of_reach(&self, node: &Node) -> Option<&'a str> {
        let known = self.kept.iter().find(|volume| !node.matches_any(&volume.node_terms));
        let assumed = self.assumed.filter(|(_, zone)| node.labels.get(ZONE).is_none_or(|its| its != zone));
        known.map(|volume| volume.name.as_str()).or(assumed.map(|(claim, _)| claim))
    }

    /// Where the volume is that [`Self::out_of_reach`] named.
    pub fn whereabouts(&self, name: &str) -> String {
        if let Some((claim, zone)) = self.assumed.filter(|(claim, _)| *claim == name) {
            return format!("the volume of its claim {claim} is taken to be in {zone} ({MISSING_PERMISSION})");
        }
        let terms = self.kept.iter().filter(|volume| volume.name == name).flat_map(|volume| &volume.node_terms);
        let zones = terms.flat_map(|term| &term.0).filter_map(|(key, test)| match test {
            LabelTest::In(zones) if key.ends_with("/zone") => Some(zones),
            _ => None,
        });
        match Vec::from_iter(zones.flatten().map(String::as_str).collect::<BTreeSet<_>>()).as_slice() {
            [] => format!("its volume {name} is within reach of only some nodes"),
            zones => format!("its volume {name} is in {}", zones.join(" or ")),
        }
    }

    /// A CSI driver that cannot attach the pod's volumes to `node_info`.
    pub fn unattachable(&self, node_info: &NodeInfo<'a>, inventory: &'a Inventory) -> Result<Option<&'a str>, Need> {
        if self.by_driver.is_empty() {
            return Ok(None);
        }
        let Some(limits) = inventory.attach_limits()? else { return Ok(None) };
        let at_home = self.home.and_then(|home| limits.get(&home.name));
        let there = if node_info.origin == Origin::Existing { limits.get(&node_info.node.name) } else { at_home };
        let Some(there) = there else { return Ok(None) };
        for (driver, claims) in &self.by_driver {
            let attachable = match there.get(*driver) {
                // The scheduler would bind the pod to a node that lacks the driver, but it would never start.
                None => !at_home.is_some_and(|drivers| drivers.contains_key(*driver)),
                Some(None) => true,
                Some(Some(limit)) => self.within(*limit as usize, driver, claims, node_info, inventory)?,
            };
            if !attachable {
                return Ok(Some(driver));
            }
        }
        Ok(None)
    }

    fn within(
        &self,
        limit: usize,
        driver: &str,
        wanted: &BTreeSet<ClaimId>,
        node_info: &NodeInfo<'a>,
        inventory: &Inventory,
    ) -> Result<bool, Need> {
        let pods = || node_info.pod_infos().iter().map(|pod_info| pod_info.pod).chain([self.pod]);
        let mut claims: BTreeSet<ClaimId> =
            node_info.pod_infos().iter().flat_map(|pod_info| pod_info.pod.claim_ids()).collect();
        let prefix = format!("kubernetes.io/csi/{driver}^");
        let mut lingering: BTreeSet<&String> =
            node_info.node.volumes.iter().filter(|it| it.starts_with(&prefix)).collect();
        // Most nodes are so far from the limit that their claims need not be read.
        if wanted.is_subset(&claims) || claims.len() + lingering.len() + wanted.len() <= limit {
            return Ok(true);
        }
        inventory.need_claims(pods())?;
        claims.extend(wanted.iter().cloned());
        claims.retain(|id| match inventory.claims.get(id) {
            Some(Claim::Bound(volume)) => {
                lingering.retain(|name| volume.attached_as.as_ref() != Some(name));
                volume.driver.as_deref() == Some(driver)
            }
            Some(Claim::Unbound | Claim::Forbidden) | None => true,
        });
        Ok(claims.len() + lingering.len() <= limit)
    }
}
