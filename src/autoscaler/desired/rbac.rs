//! What cluster-autoscaler may do in Kubernetes.

use serde_json::{Value, json};

use crate::model::cluster_autoscaler::{NAME, NAMESPACE};
use crate::model::object::ObjectKind;

const READ: &str = "get list watch";

/// An API group, then resources, verbs and names, each separated by spaces.
pub type Rule = (&'static str, &'static str, &'static str, &'static str);

/// It simulates the scheduler, so it reads all that the scheduler does.
pub const IN_CLUSTER: [Rule; 10] = [
    ("", "namespaces persistentvolumeclaims persistentvolumes pods replicationcontrollers services", READ, ""),
    ("", "nodes", "get list update watch", ""),
    ("", "events", "create patch", ""),
    ("", "pods/eviction", "create", ""),
    ("", "pods/status", "update", ""),
    ("apps", "daemonsets replicasets statefulsets", READ, ""),
    ("batch", "jobs", READ, ""),
    ("policy", "poddisruptionbudgets", READ, ""),
    ("resource.k8s.io", "deviceclasses resourceclaims resourceslices", READ, ""),
    ("storage.k8s.io", "csidrivers csinodes csistoragecapacities storageclasses volumeattachments", READ, ""),
];

/// Its status, the priority expander's settings, and its leader election.
pub const IN_NAMESPACE: [Rule; 4] = [
    ("", "configmaps", "create list watch", ""),
    ("", "configmaps", "delete get update", "cluster-autoscaler-status"),
    ("coordination.k8s.io", "leases", "create", ""),
    ("coordination.k8s.io", "leases", "get update", NAME),
];

pub(super) fn in_cluster() -> Value {
    IN_CLUSTER.into_iter().map(rule).collect()
}

pub(super) fn in_namespace() -> Value {
    IN_NAMESPACE.into_iter().map(rule).collect()
}

pub fn rule((group, resources, verbs, names): Rule) -> Value {
    let list = |words: &str| words.split(' ').collect::<Value>();
    let mut rule = json!({"apiGroups": [group], "resources": list(resources), "verbs": list(verbs)});
    if !names.is_empty() {
        rule["resourceNames"] = list(names);
    }
    rule
}

pub(super) fn binding(role: ObjectKind) -> Value {
    json!({
        "roleRef": {"apiGroup": role.group(), "kind": role.name(), "name": NAME},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": NAMESPACE}],
    })
}
