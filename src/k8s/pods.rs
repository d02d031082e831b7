//! Reading pods.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1 as api;
use kube::api::ListParams;

use super::session::Session;
use super::{quantity, selector};
use crate::model::cluster::{Controller, Pod, PodId, PodPhase, Resources, Toleration};
use crate::model::ids::NodeName;
use crate::ports::Result;

const DO_NOT_EVICT: [(&str, &str); 2] =
    [("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"), ("karpenter.sh/do-not-disrupt", "true")];

pub async fn on(session: &Session, node: &NodeName) -> Result<Vec<Pod>> {
    Ok(session.list(ListParams::default().fields(&format!("spec.nodeName={node}")), convert).await?.0)
}

pub async fn unscheduled(session: &Session, namespaces: Option<&BTreeSet<String>>) -> Result<Vec<Pod>> {
    let params = ListParams::default().fields("spec.nodeName=,status.phase=Pending");
    match namespaces {
        Some(namespaces) => session.list_within(namespaces, params, convert).await,
        None => Ok(session.list(params, convert).await?.0),
    }
}

pub fn convert(pod: api::Pod) -> Pod {
    let (meta, spec, status) = (pod.metadata, pod.spec.unwrap_or_default(), pod.status.unwrap_or_default());
    let annotations = meta.annotations.unwrap_or_default();
    let condition = |name: &str, state: &str| {
        status.conditions.iter().flatten().find(|condition| condition.type_ == name && condition.status == state)
    };
    let owner = meta.owner_references.into_iter().flatten().find(|owner| owner.controller == Some(true));
    Pod {
        id: PodId {
            namespace: meta.namespace.unwrap_or_default(),
            name: meta.name.unwrap_or_default(),
            uid: meta.uid.unwrap_or_default(),
        },
        labels: meta.labels.unwrap_or_default(),
        controller: owner.map(|owner| Controller { kind: owner.kind, name: owner.name, uid: owner.uid }),
        phase: match status.phase.as_deref() {
            None | Some("Pending") => PodPhase::Pending,
            Some("Succeeded" | "Failed") => PodPhase::Finished,
            Some(_) => PodPhase::Running,
        },
        ready: condition("Ready", "True").is_some(),
        deleted_at: meta.deletion_timestamp.map(|time| time.0),
        mirror: annotations.contains_key("kubernetes.io/config.mirror"),
        empty_dir: spec.volumes.iter().flatten().any(|volume| volume.empty_dir.is_some()),
        priority: spec.priority.unwrap_or_default(),
        do_not_evict: DO_NOT_EVICT
            .iter()
            .find(|(key, value)| annotations.get(*key).is_some_and(|theirs| theirs == value))
            .map(|(key, value)| format!("{key}={value}")),
        requests: requests(&spec),
        node_terms: selector::node_terms(&spec),
        tolerations: spec.tolerations.into_iter().flatten().map(toleration).collect(),
        // A pod behind a scheduling gate has not been tried.
        unschedulable: condition("PodScheduled", "False")
            .filter(|condition| condition.reason.as_deref() == Some("Unschedulable"))
            .map(|condition| condition.message.clone().unwrap_or_else(|| "Unschedulable".to_owned())),
        ..Pod::default()
    }
}

fn toleration(toleration: api::Toleration) -> Toleration {
    let any_value = toleration.operator.as_deref() == Some("Exists");
    Toleration {
        key: toleration.key.filter(|key| !key.is_empty()),
        value: (!any_value).then(|| toleration.value.unwrap_or_default()),
        effect: toleration.effect.filter(|effect| !effect.is_empty()),
    }
}

/// The most that the pod needs at any one time. Each init container runs beside the sidecars before it.
fn requests(spec: &api::PodSpec) -> Resources {
    let asked = |it: &Option<api::ResourceRequirements>| {
        quantity::resources(it.as_ref().and_then(|resources| resources.requests.as_ref()))
    };
    let (mut running, mut peak) = (Resources::new(), Resources::new());
    for container in spec.init_containers.iter().flatten() {
        let together = combine(running.clone(), asked(&container.resources), i64::saturating_add);
        if container.restart_policy.as_deref() == Some("Always") {
            running = together;
        } else {
            peak = combine(peak, together, i64::max);
        }
    }
    for container in &spec.containers {
        running = combine(running, asked(&container.resources), i64::saturating_add);
    }
    let mut total = combine(running, peak, i64::max);
    // Requests of the pod as a whole stand in for its containers'.
    total.extend(asked(&spec.resources));
    total.insert("pods".to_owned(), 1000);
    combine(total, quantity::resources(spec.overhead.as_ref()), i64::saturating_add)
}

fn combine(mut left: Resources, right: Resources, how: fn(i64, i64) -> i64) -> Resources {
    for (name, amount) in right {
        let entry = left.entry(name).or_default();
        *entry = how(*entry, amount);
    }
    left
}
