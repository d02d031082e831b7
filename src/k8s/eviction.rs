//! Evicting and deleting pods.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, EvictParams, Preconditions};
use kube::core::Status;

use super::connection::Connection;
use super::failure::{self, Failure};
use crate::model::cluster::{Eviction, PodId};
use crate::ports::Result;

pub async fn evict(connection: &Connection, pod: &PodId, grace: Option<Duration>) -> Result<Eviction> {
    let params = &EvictParams { delete_options: Some(options(pod, grace)), ..EvictParams::default() };
    let request = |client| async move { Api::<Pod>::namespaced(client, &pod.namespace).evict(&pod.name, params).await };
    match connection.once(request).await {
        Ok(_) => Ok(Eviction::Accepted),
        Err(failure) => verdict(&failure).ok_or_else(|| failure.during("create pods/eviction")),
    }
}

pub async fn delete(connection: &Connection, pod: &PodId, grace: Option<Duration>) -> Result<()> {
    let params = &options(pod, grace);
    let request =
        |client| async move { Api::<Pod>::namespaced(client, &pod.namespace).delete(&pod.name, params).await };
    match connection.retrying(request).await {
        Err(failure) if verdict(&failure) != Some(Eviction::Accepted) => Err(failure.during("delete pods")),
        _ => Ok(()),
    }
}

fn options(pod: &PodId, grace: Option<Duration>) -> DeleteParams {
    DeleteParams {
        // Rounded up, because 0 means at once and without waiting for the kubelet.
        grace_period_seconds: grace
            .map(|grace| u32::try_from(grace.as_nanos().div_ceil(1_000_000_000)).unwrap_or(u32::MAX)),
        preconditions: Some(Preconditions { uid: Some(pod.uid.clone()), resource_version: None }),
        ..DeleteParams::default()
    }
}

/// `None` for a failure that says nothing about the pod.
pub fn verdict(failure: &Failure) -> Option<Eviction> {
    let Failure::Status(status) = failure else { return None };
    let refused = || Some(Eviction::Refused(failure::words(status)));
    let about_budget = status.message.contains("disruption budget")
        || status.message.contains("PodDisruptionBudget")
        || status.details.as_ref().is_some_and(|details| details.kind.starts_with("poddisruptionbudget"));
    match status.code {
        _ if failure::is_admission_denial(status) => refused(),
        _ if about_budget || has_cause(status, "DisruptionBudget") => refused(),
        404 if failure.is_not_found() => Some(Eviction::Accepted),
        409 if failure.is_about_a_namesake() => Some(Eviction::Accepted),
        // The pod changed while the server looked at it.
        409 => refused(),
        403 if has_cause(status, "NamespaceTerminating") => refused(),
        _ => None,
    }
}

fn has_cause(status: &Status, reason: &str) -> bool {
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == reason)
}
