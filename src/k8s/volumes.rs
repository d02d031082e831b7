//! Claims, their volumes, and how those are attached to nodes.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec};
use k8s_openapi::api::storage::v1::{CSINode, VolumeAttachment};

use super::connection::few_at_a_time;
use super::optional::Optional;
use super::quantity::count;
use super::selector;
use crate::model::ids::NodeName;
use crate::model::labels::{LabelTest, Labels, Selector};
use crate::model::scheduling::{Attachment, Claim, ClaimId, Volume, ZONE};
use crate::ports::Result;

const MOST_CLAIM_GETS: usize = 4;
/// Higher than the limit for claims, since listing PersistentVolumes reads the whole cluster's.
const MOST_VOLUME_GETS: usize = 32;

const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
/// Old volumes have the first of each pair, and nodes the second.
const TOPOLOGY: [(&str, &str); 2] =
    [(BETA_ZONE, ZONE), ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region")];
/// Between the zones in the label of a regional disk.
const ZONE_SEPARATOR: &str = "__";

pub struct Binding {
    pub volume: String,
    pub single_writer: bool,
}

pub async fn claims(reads: &Optional, ids: &BTreeSet<ClaimId>) -> Result<BTreeMap<ClaimId, Claim>> {
    let mut names = BTreeMap::<&str, BTreeSet<&str>>::new();
    for id in ids {
        names.entry(&id.namespace).or_default().insert(&id.name);
    }
    let lookups =
        Vec::from_iter(names.iter().map(|(ns, names)| reads.named(Some(ns), names, MOST_CLAIM_GETS, binding)));
    let answers = few_at_a_time(lookups).await?;
    let bindings = BTreeMap::from_iter(names.keys().copied().zip(answers));
    let wanted =
        bindings.values().flatten().flat_map(BTreeMap::values).flatten().map(|it| it.volume.as_str()).collect();
    let volumes = reads.named(None, &wanted, MOST_VOLUME_GETS, volume).await?;
    let claim = |id: &ClaimId| {
        let Some(Some(bindings)) = bindings.get(id.namespace.as_str()) else { return Claim::Forbidden };
        let Some(Some(binding)) = bindings.get(&id.name) else { return Claim::Unbound };
        let Some(volumes) = &volumes else { return Claim::Forbidden };
        let bound = |it: &Volume| Claim::Bound(Volume { single_writer: binding.single_writer, ..it.clone() });
        volumes.get(&binding.volume).map_or(Claim::Unbound, bound)
    };
    Ok(ids.iter().map(|id| (id.clone(), claim(id))).collect())
}

pub fn binding(claim: PersistentVolumeClaim) -> Option<Binding> {
    let spec = claim.spec?;
    let allows = |mode: &str| spec.access_modes.iter().flatten().any(|it| it == mode);
    let single_writer = allows("ReadWriteOncePod") || (allows("ReadWriteOnce") && !allows("ReadWriteMany"));
    Some(Binding { volume: spec.volume_name.filter(|name| !name.is_empty())?, single_writer })
}

/// Converts a PersistentVolume. `single_writer` is not filled in here, because it comes from the claim.
pub fn volume(volume: PersistentVolume) -> Volume {
    let (labels, spec) = (volume.metadata.labels.unwrap_or_default(), volume.spec.unwrap_or_default());
    let csi = driver_and_handle(&spec, &labels);
    Volume {
        name: volume.metadata.name.unwrap_or_default(),
        attached_as: csi.as_ref().map(|(driver, handle)| format!("kubernetes.io/csi/{driver}^{handle}")),
        driver: csi.map(|(driver, _)| driver),
        node_terms: node_terms(spec, &labels),
        single_writer: false,
    }
}

fn node_terms(spec: PersistentVolumeSpec, labels: &Labels) -> Vec<Selector> {
    let required = spec.node_affinity.and_then(|affinity| affinity.required);
    if required.is_none() && spec.host_path.is_some() {
        // The scheduler would put the pod on any node, where the volume would be an empty folder.
        return vec![selector::no_node()];
    }
    let test = |label: &str, key: &str| {
        let values = labels.get(label)?.split(ZONE_SEPARATOR).map(str::to_owned).collect();
        Some((key.to_owned(), LabelTest::In(values)))
    };
    let always = TOPOLOGY.iter().flat_map(|(beta, key)| [test(beta, key), test(key, key)]).flatten().collect();
    let mut terms = selector::each_with(always, required);
    // Kubernetes brings the keys up to date when it hands an in-tree disk to a CSI driver.
    if spec.aws_elastic_block_store.is_some() || spec.gce_persistent_disk.is_some() {
        for (key, _) in terms.iter_mut().flat_map(|term| &mut term.0) {
            if let Some((_, current)) = TOPOLOGY.iter().find(|(beta, _)| beta == key) {
                *key = (*current).to_owned();
            }
        }
    }
    terms
}

/// In-tree EBS and GCE disks are served by CSI drivers, under handles that Kubernetes derives.
fn driver_and_handle(spec: &PersistentVolumeSpec, labels: &Labels) -> Option<(String, String)> {
    if let Some(csi) = &spec.csi {
        return Some((csi.driver.clone(), csi.volume_handle.clone()));
    }
    if let Some(disk) = &spec.aws_elastic_block_store {
        return Some(("ebs.csi.aws.com".to_owned(), disk.volume_id.rsplit('/').next()?.to_owned()));
    }
    let disk = spec.gce_persistent_disk.as_ref()?;
    let zones = labels.get(BETA_ZONE).or(labels.get(ZONE)).map_or("UNSPECIFIED", String::as_str);
    let place = match zones.split_once(ZONE_SEPARATOR) {
        Some((zone, _)) => format!("regions/{}", zone.rsplit_once('-').map_or(zone, |(region, _)| region)),
        None => format!("zones/{zones}"),
    };
    Some(("pd.csi.storage.gke.io".to_owned(), format!("projects/UNSPECIFIED/{place}/disks/{}", disk.pd_name)))
}

pub fn limits(node: CSINode) -> (NodeName, BTreeMap<String, Option<u32>>) {
    let drivers = node.spec.drivers.into_iter().map(|it| (it.name, it.allocatable.and_then(|it| it.count).map(count)));
    (node.metadata.name.unwrap_or_default().into(), drivers.collect())
}

pub fn attachment(attachment: VolumeAttachment) -> Attachment {
    let volume = attachment.spec.source.persistent_volume_name.or(attachment.metadata.name).unwrap_or_default();
    Attachment { node: attachment.spec.node_name.into(), volume }
}
