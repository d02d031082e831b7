//! What runs in the stories. `tests/kubernetes/plane/pods.py` explains the annotations that make a pod slow.

use serde_json::{Value, json};

use crate::support::configs::patched;

pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// A workload whose pods spread over the nodes. `pod` is a patch to their template.
fn workload(version: &str, kind: &str, app: &str, spec: Value, pod: Value) -> Value {
    let template = json!({
        "metadata": {"labels": {"app": app}},
        "spec": {
            "containers": [{"name": "main", "image": "none"}],
            "terminationGracePeriodSeconds": 2,
            "topologySpreadConstraints": [spread(app, "ScheduleAnyway")],
        },
    });
    let spec = patched(json!({"selector": selector(app), "template": patched(template, pod)}), spec);
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": app}, "spec": spec})
}

fn selector(app: &str) -> Value {
    json!({"matchLabels": {"app": app}})
}

pub fn spread(app: &str, otherwise: &str) -> Value {
    json!({"maxSkew": 1, "topologyKey": HOST, "whenUnsatisfiable": otherwise, "labelSelector": selector(app)})
}

pub fn deployment(app: &str, replicas: u32, pod: Value) -> Value {
    workload("apps/v1", "Deployment", app, json!({"replicas": replicas}), pod)
}

pub fn stateful_set(app: &str, pod: Value) -> Value {
    workload("apps/v1", "StatefulSet", app, json!({"replicas": 1}), pod)
}

pub fn daemon_set(app: &str) -> Value {
    workload("apps/v1", "DaemonSet", app, json!({}), json!({"spec": {"topologySpreadConstraints": null}}))
}

/// One that fails for good with its first pod.
pub fn job(app: &str) -> Value {
    let spec = json!({"backoffLimit": 0, "selector": null});
    workload("batch/v1", "Job", app, spec, json!({"spec": {"restartPolicy": "Never"}}))
}

pub fn budget(app: &str, spec: Value) -> Value {
    let spec = patched(spec, json!({"selector": selector(app)}));
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec})
}

/// It takes longer than poolwright does between two looks.
pub fn slow_to_start() -> Value {
    json!({"metadata": {"annotations": {"stand-in/start-seconds": "4"}}})
}

/// A node selector term.
pub fn labelled(key: &str, value: &str) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]})
}
