//! Reading pods.

mod constraints;
mod protection;

use std::sync::Arc;

use k8s_openapi::api::core::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ListParams;

use super::connection::Connection;
use super::{quantity, selector, surge};
use crate::model::cluster::{Controller, Pod, PodId, PodPhase, Toleration};
use crate::model::ids::NodeName;
use crate::model::labels::{Resources, Selector};
use crate::model::scheduling::HOSTNAME;
use crate::model::workload::{DEPLOYMENT, JOB, PodQuery, TEMPLATE_HASH};
use crate::ports::Result;

pub const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";
const PER_NODE: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
/// The kinds of controller that we read, and their API groups.
const OWN_KINDS: [(&str, &str); 4] =
    [(DEPLOYMENT, "apps"), ("StatefulSet", "apps"), ("ReplicaSet", "apps"), (JOB, "batch")];

pub async fn read(connection: &Connection, query: &PodQuery) -> Result<Vec<Arc<Pod>>> {
    let any = &Selector::default();
    match query {
        PodQuery::OnNode(node) => {
            let params = ListParams::default().fields(&format!("spec.nodeName={node},{UNFINISHED}"));
            connection.select(None, params, |pod| Some(Arc::new(convert(pod)))).await
        }
        PodQuery::Matching { namespace, selector } => {
            matching(connection, namespace.as_deref(), selector, |_| true).await
        }
        PodQuery::WithWideAntiAffinity { namespace } => {
            let is_wide = |pod: &Pod| pod.constraints.anti_affinity.iter().any(|term| term.topology_key != HOSTNAME);
            matching(connection, namespace.as_deref(), any, is_wide).await
        }
        PodQuery::OwnedBy(uids) if uids.is_empty() => Ok(Vec::new()),
        PodQuery::OwnedBy(uids) => {
            matching(connection, None, any, |pod| pod.controller.as_ref().is_some_and(|it| uids.contains(&it.uid)))
                .await
        }
    }
}

/// The unfinished pods that match `selector` and are `wanted`.
pub async fn matching(
    connection: &Connection,
    namespace: Option<&str>,
    selector: &Selector,
    wanted: impl Fn(&Pod) -> bool,
) -> Result<Vec<Arc<Pod>>> {
    if selector::matches_nothing(selector) {
        return Ok(Vec::new());
    }
    let label_selector = Some(selector::query(selector)).filter(|query| !query.is_empty());
    let params = ListParams { label_selector, ..ListParams::default() }.fields(UNFINISHED);
    let keep = |pod| Some(convert(pod)).filter(|pod| selector.matches(&pod.labels) && wanted(pod)).map(Arc::new);
    connection.select(namespace, params, keep).await
}

pub fn convert(pod: api::Pod) -> Pod {
    let (meta, spec, status) = (pod.metadata, pod.spec.unwrap_or_default(), pod.status.unwrap_or_default());
    let annotations = meta.annotations.unwrap_or_default();
    let condition = |name: &str, state: &str| {
        status.conditions.iter().flatten().find(|condition| condition.type_ == name && condition.status == state)
    };
    let owner = meta.owner_references.into_iter().flatten().find(|owner| owner.controller == Some(true));
    let (controller, labels) = (owner.map(controller), meta.labels.unwrap_or_default());
    let id = PodId {
        namespace: meta.namespace.unwrap_or_default(),
        name: meta.name.unwrap_or_default(),
        uid: meta.uid.unwrap_or_default(),
    };
    let surged = surge::read(&annotations, &labels, controller.as_ref());
    // `matchLabelKeys` usually names the template hash, so restore it: a surged pod's replacement will have it.
    let restored = surged
        .as_ref()
        .map(|surged| labels.clone().into_iter().chain([(TEMPLATE_HASH.to_owned(), surged.hash.clone())]).collect());
    let started = status.start_time.as_ref().map(|it| it.0);
    let (do_not_evict, evictable_at) = protection::of(&annotations, started).unzip();
    let volumes = || spec.volumes.iter().flatten();
    Pod {
        node: spec.node_name.as_deref().filter(|name| !name.is_empty()).map(NodeName::from),
        constraints: constraints::of(&spec, &id.namespace, restored.as_ref().unwrap_or(&labels)),
        claims: volumes().filter_map(|it| Some(it.persistent_volume_claim.as_ref()?.claim_name.clone())).collect(),
        ephemeral_claims: volumes()
            .filter(|it| it.ephemeral.is_some())
            .map(|it| format!("{}-{}", id.name, it.name))
            .collect(),
        id,
        labels,
        controller,
        surged,
        per_node: annotations.get(PER_NODE).is_some_and(|value| value == "true"),
        runs_to_completion: spec.restart_policy.as_deref().is_some_and(|policy| policy != "Always"),
        phase: match status.phase.as_deref() {
            None | Some("Pending") => PodPhase::Pending,
            Some("Succeeded" | "Failed") => PodPhase::Finished,
            Some(_) => PodPhase::Running,
        },
        ready: condition("Ready", "True").is_some(),
        started: started.or(meta.creation_timestamp.map(|time| time.0)),
        deleted_at: meta.deletion_timestamp.map(|time| time.0),
        mirror: annotations.contains_key("kubernetes.io/config.mirror"),
        empty_dir: volumes().any(|volume| volume.empty_dir.is_some()),
        priority: spec.priority.unwrap_or_default(),
        do_not_evict,
        evictable_at: evictable_at.flatten(),
        requests: requests(&spec),
        node_terms: selector::node_terms(&spec),
        tolerations: spec.tolerations.into_iter().flatten().map(toleration).collect(),
        // A pod behind a scheduling gate has not been tried.
        unschedulable: condition("PodScheduled", "False")
            .filter(|condition| condition.reason.as_deref() == Some("Unschedulable"))
            .map(|condition| condition.message.clone().unwrap_or_else(|| "Unschedulable".to_owned())),
    }
}

/// Adds the API group to a kind that shares a built-in's name, such as Volcano's `Job`. Looked up as the built-in kind,
/// the controller would seem to be deleted.
fn controller(owner: OwnerReference) -> Controller {
    let group = owner.api_version.split('/').next().unwrap_or_default();
    let is_namesake = OWN_KINDS.iter().any(|(kind, own)| owner.kind == *kind && group != *own);
    let kind = if is_namesake { format!("{}.{group}", owner.kind) } else { owner.kind };
    Controller { kind, name: owner.name, uid: owner.uid }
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
