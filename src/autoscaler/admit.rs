//! Makes cluster-autoscaler's pod again until EKS has given it its credentials.
//!
//! Nothing is stored: a pod shows what it was admitted with, so the next plan finds whatever a killed run has left.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::model::cluster::{Eviction, PodId};
use crate::model::cluster_autoscaler::admission::{Admission, AdmittedPod, Credentials};
use crate::model::cluster_autoscaler::{self, NAME, NAMESPACE};
use crate::model::error_type::ErrorType;
use crate::model::object::ObjectKind;
use crate::model::outcome::Status;
use crate::model::words;
use crate::ports::{Cluster, Event, Progress, Result};

const DEADLINE: Duration = Duration::from_mins(3);
const POLL: Duration = Duration::from_secs(1);
/// The pause between evictions doubles from the one to the other.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

/// Done once the Deployment's newest pod has been admitted with `wanted`, and none is left without. It need not run:
/// its node may come only with a later phase.
pub async fn ensure(cluster: &dyn Cluster, progress: &dyn Progress, wanted: &Admission) -> Result<Status> {
    let (pool, id) = (cluster_autoscaler::pool(), cluster_autoscaler::object(ObjectKind::Deployment));
    let awaited = format!("a pod of {NAME} with {}", wanted.credentials);
    let started = Instant::now();
    let (mut evict_at, mut pause, mut announced) = (started, FIRST_PAUSE, false);
    // The pods at the last eviction. An older one that is well says nothing of the one that takes the evicted's place.
    let mut earlier: Vec<PodId> = Vec::new();
    let mut hint = format!("it has made no pod; see `kubectl -n {NAMESPACE} describe deployment {NAME}`");
    loop {
        // In this order, so that the list has the pod that the status counts.
        let updated = cluster.object(&id).await?.is_some_and(|deployment| has_made_pod(&deployment));
        let pods = cluster.addon_pods().await?;
        let missed: Vec<&AdmittedPod> = pods.iter().filter(|pod| wanted.has_missed(pod)).collect();
        if updated && missed.is_empty() && pods.iter().any(|pod| wanted.is_about(pod) && !earlier.contains(&pod.id)) {
            return Ok(Status::Done);
        }
        if started.elapsed() >= DEADLINE {
            let message = format!("waited {} for {awaited}", words::span(DEADLINE.as_secs()));
            return Ok(Status::Failed { message, hint: Some(hint), error_type: ErrorType::Other, holdups: [].into() });
        }
        if !missed.is_empty() && Instant::now() >= evict_at {
            earlier = pods.iter().map(|pod| pod.id.clone()).collect();
            for AdmittedPod { id, credentials, .. } in missed {
                hint = match cluster.evict(id, None).await? {
                    Eviction::Accepted => format!("pod {id} got {credentials}; {}, and apply again", remedy(wanted)),
                    Eviction::Refused(why) => format!("pod {id} has {credentials}, and cannot be evicted: {why}"),
                };
            }
            (evict_at, pause) = (Instant::now() + pause, LONGEST_PAUSE.min(pause * 2));
        }
        if !std::mem::replace(&mut announced, true) {
            progress.event(Event::Waiting(&pool, &awaited));
        }
        progress.alive();
        sleep(POLL).await;
    }
}

/// Whether the Deployment has a pod of its current template.
fn has_made_pod(deployment: &Value) -> bool {
    let status = &deployment["status"];
    status["observedGeneration"].as_u64() >= deployment["metadata"]["generation"].as_u64()
        && status["updatedReplicas"].as_u64() > Some(0)
}

fn remedy(wanted: &Admission) -> &'static str {
    match wanted.credentials {
        Credentials::PodIdentity => "check the association and the webhook pod-identity-webhook",
        Credentials::Irsa(_) => "check that the webhook pod-identity-webhook runs",
        Credentials::NodeRole => "check that its service account has no Pod Identity association",
    }
}
