//! Reads controllers and their pods, batching requests by namespace.

pub mod specs;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use self::specs::Owner;
use super::connection::few_at_a_time;
use super::optional::Optional;
use super::quantity::count;
use super::{pods, selector};
use crate::model::cluster::Pod;
use crate::model::labels::Selector;
use crate::model::workload::{DEPLOYMENT, JOB, Workload, WorkloadId, WorkloadSpec};
use crate::ports::Result;

/// Above this many controllers of one kind in one namespace, one list is used instead of single reads.
const MOST_GETS: usize = 4;
/// Keeps a list's URL to a few kilobytes, which proxies accept.
const SELECTORS_A_LIST: usize = 40;

/// A workload is absent if its kind is unknown to us or we may not read it.
type Owners<'a> = BTreeMap<&'a WorkloadId, Owner>;

pub async fn read(reads: &Optional, ids: &BTreeSet<WorkloadId>) -> Result<BTreeMap<WorkloadId, Workload>> {
    let ids = Vec::from_iter(ids);
    let namespaces = ids.chunk_by(|a, b| a.namespace == b.namespace);
    let lookups = Vec::from_iter(namespaces.map(|ids| within(reads, &ids[0].namespace, ids)));
    Ok(few_at_a_time(lookups).await?.into_iter().flatten().collect())
}

async fn within(reads: &Optional, namespace: &str, ids: &[&WorkloadId]) -> Result<Vec<(WorkloadId, Workload)>> {
    let mut owners = Owners::new();
    let kinds = Vec::from_iter(ids.chunk_by(|a, b| a.kind == b.kind));
    for ids in kinds {
        owners.extend(owners_of(reads, namespace, &ids[0].kind, ids).await?);
    }
    let mut pods = BTreeMap::<WorkloadId, Vec<Arc<Pod>>>::new();
    for (selector, ids) in lists(ids, &owners) {
        let wanted = |pod: &Pod| pod.workload().is_some_and(|id| ids.contains(&id));
        for pod in pods::matching(&reads.connection, Some(namespace), &selector, wanted).await? {
            if let Some(id) = pod.workload() {
                pods.entry(id).or_default().push(pod);
            }
        }
    }
    // Read Jobs again after the pods, so that a pod which fails meanwhile shows in the pod list or in its Job's status.
    let jobs = Vec::from_iter(ids.iter().copied().filter(|id| id.kind == JOB));
    owners.retain(|id, _| id.kind != JOB);
    owners.extend(owners_of(reads, namespace, JOB, &jobs).await?);

    let workload = |id: &&WorkloadId| {
        let pods = pods.remove(*id).unwrap_or_default();
        ((*id).clone(), Workload { spec: owners.get(*id).map(|owner| spec_given(owner, &pods)), pods })
    };
    Ok(ids.iter().map(workload).collect())
}

async fn owners_of<'a>(reads: &Optional, namespace: &str, kind: &str, ids: &[&'a WorkloadId]) -> Result<Owners<'a>> {
    let (namespace, names) = (Some(namespace), &BTreeSet::from_iter(ids.iter().map(|id| id.name.as_str())));
    let found = match kind {
        DEPLOYMENT => reads.named(namespace, names, MOST_GETS, specs::deployment).await?,
        "StatefulSet" => reads.named(namespace, names, MOST_GETS, specs::stateful_set).await?,
        "ReplicaSet" => reads.named(namespace, names, MOST_GETS, specs::replica_set).await?,
        JOB => reads.named(namespace, names, MOST_GETS, specs::job).await?,
        _ => None,
    };
    let Some(mut found) = found else { return Ok(Owners::new()) };
    // Other controllers name their ReplicaSets as a Deployment does, and a Deployment can leave its own behind.
    let mut lookalikes = Some(Vec::new());
    if kind == DEPLOYMENT && found.len() < names.len() {
        lookalikes = reads.list(namespace, specs::lookalike).await?;
    }
    let absent = |id: &WorkloadId| {
        let sets = lookalikes.as_ref()?.iter().filter(|(name, _)| *name == id.name);
        let replicas = sets.map(|(_, replicas)| *replicas).fold(0, u32::saturating_add);
        let spare_failures = if kind == JOB { specs::UNLIMITED } else { 0 };
        Some(Owner { spec: WorkloadSpec { replicas, spare_failures, ..WorkloadSpec::default() }, ..Owner::default() })
    };
    Ok(ids.iter().filter_map(|id| Some((*id, found.remove(&id.name).or_else(|| absent(id))?))).collect())
}

/// The lists of one namespace's pods to ask for, each with the workloads that it covers.
fn lists<'a>(ids: &[&'a WorkloadId], owners: &Owners<'a>) -> Vec<(Selector, BTreeSet<&'a WorkloadId>)> {
    let mut alike = BTreeMap::<BTreeSet<&str>, Vec<(&WorkloadId, &Selector)>>::new();
    for id in ids {
        match owners.get(*id).map(|owner| &owner.selector).filter(|selector| !selector.0.is_empty()) {
            Some(selector) => alike.entry(selector::keys_with_values(selector)).or_default().push((id, selector)),
            None => return vec![(Selector::default(), ids.iter().copied().collect())],
        }
    }
    let list = |batch: &[(&'a WorkloadId, &Selector)]| {
        let (ids, selectors): (_, Vec<_>) = batch.iter().copied().unzip();
        (selector::covering(&selectors), ids)
    };
    alike.values().flat_map(|group| group.chunks(SELECTORS_A_LIST)).map(list).collect()
}

/// The owner's spec, less one spare failure for each pod that a Job may yet count as failed: a pod that is terminating,
/// or has ended without showing in the Job's status.
pub fn spec_given(owner: &Owner, pods: &[Arc<Pod>]) -> WorkloadSpec {
    let terminating = pods.iter().filter(|pod| pod.deleted_at.is_some()).count();
    let leaving = count(terminating).max(owner.unfinished.saturating_sub(count(pods.len() - terminating)));
    WorkloadSpec { spare_failures: owner.spec.spare_failures.saturating_sub(leaving), ..owner.spec }
}
