//! Taking a pod out of its ReplicaSet, and putting it back.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::connection::Connection;
use crate::model::cluster::{Controller, PodId, Surged};
use crate::model::labels::Labels;
use crate::model::workload::{SURGED, TEMPLATE_HASH};
use crate::ports::Result;

pub async fn start(connection: &Connection, pod: &PodId, surged: &Surged) -> Result<()> {
    patch(connection, pod, None, Some(&format!("{}/{}", surged.deployment, surged.hash))).await
}

pub async fn undo(connection: &Connection, pod: &PodId, surged: &Surged) -> Result<()> {
    patch(connection, pod, Some(&surged.hash), None).await
}

/// Our mark means nothing on a pod that has its label back, or that another controller has adopted.
pub fn read(annotations: &Labels, labels: &Labels, controller: Option<&Controller>) -> Option<Surged> {
    let (deployment, hash) = annotations.get(SURGED)?.split_once('/')?;
    // The ReplicaSet takes a moment to release the pod, so it may still be listed as the controller.
    let released = controller.is_none_or(|it| it.kind == "ReplicaSet" && it.name == format!("{deployment}-{hash}"));
    (released && !labels.contains_key(TEMPLATE_HASH) && !deployment.is_empty() && !hash.is_empty())
        .then(|| Surged { deployment: deployment.to_owned(), hash: hash.to_owned() })
}

async fn patch(connection: &Connection, pod: &PodId, hash: Option<&str>, mark: Option<&str>) -> Result<()> {
    let metadata = json!({ "uid": pod.uid, "labels": { TEMPLATE_HASH: hash }, "annotations": { SURGED: mark } });
    let body = &Patch::Merge(json!({ "metadata": metadata }));
    let params = &PatchParams { field_manager: Some("poolwright".to_owned()), ..PatchParams::default() };
    let request =
        |client| async move { Api::<Pod>::namespaced(client, &pod.namespace).patch(&pod.name, params, body).await };
    match connection.retrying(request).await {
        Err(failure) if !failure.is_not_found() && !failure.is_about_a_namesake() => Err(failure.during("patch pods")),
        _ => Ok(()),
    }
}
