//! The Kubernetes roles of each identity, and their bindings.

use serde_json::{Value, json};

use super::Access;
use super::subject::Subject;
use crate::autoscaler;
use crate::config::file::OnDrainTimeout;

const RBAC: &str = "rbac.authorization.k8s.io";
const LEASE_NAMESPACE: &str = "kube-system";
/// Where Events about nodes live.
const EVENT_NAMESPACE: &str = "default";

#[derive(Clone, Debug)]
pub struct ServiceAccount {
    pub namespace: String,
    pub name: String,
}

/// Bound to `account`, or else to a group with the role's own name, which an EKS access entry can give.
pub fn manifests(subject: &Subject, access: Access, account: Option<&ServiceAccount>) -> Vec<Value> {
    // The Lease's name tells owners apart, and so keeps one file's roles from replacing another's.
    let lease = subject.scope.lease_name();
    let name = match access {
        Access::Plan => format!("{lease}-plan"),
        Access::Apply => format!("{lease}-apply"),
    };
    let holder = match account {
        Some(it) => json!({"kind": "ServiceAccount", "namespace": it.namespace, "name": it.name}),
        None => json!({"apiGroup": RBAC, "kind": "Group", "name": name}),
    };
    let mut manifests = Vec::from(bound("ClusterRole", &json!({"name": name}), &rules(subject, access), &holder));
    let mut in_namespace = autoscaler::permissions::rules(subject, access, true);
    if access == Access::Apply {
        let mut ours = rule("coordination.k8s.io", "leases", &["get", "update"]);
        ours["resourceNames"] = json!([lease]);
        // RBAC cannot narrow a create by name.
        in_namespace.extend([rule("coordination.k8s.io", "leases", &["create"]), ours]);
    }
    manifests.extend(bound("Role", &json!({"name": name, "namespace": LEASE_NAMESPACE}), &in_namespace, &holder));
    if access == Access::Apply {
        let events = [rule("", "events", &["create"])];
        manifests.extend(bound("Role", &json!({"name": name, "namespace": EVENT_NAMESPACE}), &events, &holder));
    }
    manifests
}

fn rules(subject: &Subject, access: Access) -> Vec<Value> {
    let mut rules = vec![
        rule("", "nodes", &["get", "list", "watch"]),
        rule("", "pods", &["get", "list"]),
        rule("policy", "poddisruptionbudgets", &["list"]),
        // Whether a workload can spare a pod, and has got it back.
        rule("apps", "deployments", &["get", "list"]),
        rule("apps", "replicasets", &["get", "list"]),
        rule("apps", "statefulsets", &["get", "list"]),
        rule("batch", "jobs", &["get", "list"]),
        // Where a pod can run.
        rule("apps", "daemonsets", &["list"]),
        rule("", "persistentvolumeclaims", &["get", "list"]),
        rule("", "persistentvolumes", &["get", "list"]),
        rule("storage.k8s.io", "csinodes", &["list"]),
        // What still depends on an emptied node.
        rule("storage.k8s.io", "volumeattachments", &["list"]),
        rule("", "services", &["list"]),
    ];
    if access == Access::Apply {
        let pools = subject.config.file.worker.node_pools.iter().map(|pool| &pool.rollout);
        let discovered = subject.config.file.discover.iter().filter_map(|entry| entry.rollout.as_ref());
        let mut rollouts = pools.chain(discovered).chain([&subject.config.default_rollout]);
        let forces = rollouts.any(|rollout| rollout.on_drain_timeout == OnDrainTimeout::Force);
        rules.extend([rule("", "nodes", &["delete", "patch"]), rule("", "pods/eviction", &["create"])]);
        // Whatever `podMoves` says: a pod that a killed run has surged must be restored under any later file.
        rules.push(rule("", "pods", &["patch"]));
        rules.extend(forces.then(|| rule("", "pods", &["delete"])));
    }
    rules.extend(autoscaler::permissions::rules(subject, access, false));
    rules
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

fn bound(kind: &str, metadata: &Value, rules: &[Value], holder: &Value) -> [Value; 2] {
    let version = format!("{RBAC}/v1");
    [
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": metadata["name"]},
            "subjects": [holder],
        }),
    ]
}
