//! cluster-autoscaler's Deployment.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Caller, flags};
use crate::config::file::{ContainerResources, File, Pool, spelling};
use crate::desired::context::Context;
use crate::model::cluster_autoscaler::{HOST_LABEL, IDENTITY_ANNOTATION, INSTANCE, MANAGER, NAME};

const REPOSITORY: &str = "registry.k8s.io/autoscaling/cluster-autoscaler";

/// A published patch release for each minor version. Any other minor version gets its first release.
const PATCHES: [(&str, u32); 4] = [("1.32", 7), ("1.33", 5), ("1.34", 4), ("1.35", 2)];

/// Where it serves its health check and its metrics.
const PORT: u16 = 8085;

/// The user `nobody`.
const USER: u32 = 65534;

pub(super) fn build(context: &Context, identity: &Caller) -> Value {
    let labels = json!({"app.kubernetes.io/name": NAME, INSTANCE: MANAGER});
    // No `safe-to-evict: "false"`: our drains honour that annotation, so the pod's node could never be replaced.
    let annotations = json!({IDENTITY_ANNOTATION: identity.annotation()});
    json!({"spec": {
        "replicas": 1,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod(context)},
    }})
}

fn pod(context: &Context) -> Value {
    let mut pod = json!({
        "serviceAccountName": NAME,
        "priorityClassName": "system-cluster-critical",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": {
            "runAsNonRoot": true, "runAsUser": USER, "fsGroup": USER, "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container(context)],
    });
    if context.file.autoscaler_hosts().next().is_some() {
        pod["nodeSelector"][HOST_LABEL] = json!("true");
    }
    let tolerations = tolerations(context.file);
    if !tolerations.is_empty() {
        pod["tolerations"] = json!(tolerations);
    }
    pod
}

/// A toleration for each taint of the pools that host cluster-autoscaler. It waits for startup taints as others do.
pub(super) fn tolerations(file: &File) -> Vec<BTreeMap<&'static str, String>> {
    let taints = file.autoscaler_hosts().flat_map(Pool::lasting_taints);
    let taints: BTreeSet<_> = taints.map(|taint| (taint.key.clone(), taint.effect)).collect();
    let tolerate =
        |(key, effect)| BTreeMap::from([("key", key), ("operator", "Exists".to_owned()), ("effect", spelling(effect))]);
    taints.into_iter().map(tolerate).collect()
}

fn container(context: &Context) -> Value {
    let written = &context.file.addons.cluster_autoscaler;
    json!({
        "name": NAME,
        "image": written.image.clone().unwrap_or_else(|| image(context)),
        "command": ["./cluster-autoscaler"],
        "args": flags::arguments(context),
        "env": [{"name": "AWS_REGION", "value": context.scope.region}],
        "resources": resources(&written.resources),
        "livenessProbe": {"httpGet": {"path": "/health-check", "port": PORT}},
        "securityContext": {
            "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]},
        },
    })
}

fn image(context: &Context) -> String {
    let minor = flags::control_plane_version(context);
    let patch = PATCHES.into_iter().find(|(known, _)| *known == minor).map_or(0, |(_, patch)| patch);
    format!("{REPOSITORY}:v{minor}.{patch}")
}

/// A resource with a limit gets no default request, which could exceed the limit. Kubernetes then requests the limit.
fn resources(ContainerResources { requests, limits }: &ContainerResources) -> Value {
    let defaults = [("cpu", "100m"), ("memory", "600Mi")].into_iter().filter(|(name, _)| !limits.contains_key(*name));
    let mut all: BTreeMap<&str, &str> = defaults.collect();
    all.extend(requests.iter().map(|(name, amount)| (name.as_str(), amount.as_str())));
    let parts = [("requests", json!(all)), ("limits", json!(limits))];
    parts.into_iter().filter(|(_, amounts)| *amounts != json!({})).collect()
}
