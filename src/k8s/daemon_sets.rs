//! The pods that DaemonSets would put on a new node.

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1 as api;
use kube::api::ObjectMeta;

use super::pods;
use crate::model::cluster::{CORDON_TAINT, Controller, NODE_NAME, Pod, Toleration};
use crate::model::labels::{LabelTest, Selector};

/// What the DaemonSet controller has each of its pods tolerate.
const TOLERATED: [(&str, &str); 6] = [
    ("node.kubernetes.io/not-ready", "NoExecute"),
    ("node.kubernetes.io/unreachable", "NoExecute"),
    ("node.kubernetes.io/disk-pressure", "NoSchedule"),
    ("node.kubernetes.io/memory-pressure", "NoSchedule"),
    ("node.kubernetes.io/pid-pressure", "NoSchedule"),
    (CORDON_TAINT, "NoSchedule"),
];
const TOLERATED_ON_HOST_NETWORK: (&str, &str) = ("node.kubernetes.io/network-unavailable", "NoSchedule");

/// `None` for one that is being deleted, and makes no more pods.
pub fn convert(set: DaemonSet) -> Option<Pod> {
    let (meta, template) = (set.metadata, set.spec?.template);
    if meta.deletion_timestamp.is_some() {
        return None;
    }
    let mut spec = template.spec?;
    spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten()).for_each(request_limits);
    let only_node = spec.node_name.take().filter(|name| !name.is_empty());
    let network = (spec.host_network == Some(true)).then_some(TOLERATED_ON_HOST_NETWORK);
    let metadata = ObjectMeta { namespace: meta.namespace, name: meta.name, ..template.metadata.unwrap_or_default() };
    let mut pod = pods::convert(api::Pod { metadata, spec: Some(spec), status: None });
    pod.controller =
        Some(Controller { kind: "DaemonSet".to_owned(), name: pod.id.name.clone(), uid: meta.uid.unwrap_or_default() });
    pod.tolerations.extend(TOLERATED.into_iter().chain(network).map(|(key, effect)| Toleration {
        key: Some(key.to_owned()),
        value: None,
        effect: Some(effect.to_owned()),
    }));
    if let Some(name) = only_node {
        if pod.node_terms.is_empty() {
            pod.node_terms.push(Selector::default());
        }
        for term in &mut pod.node_terms {
            term.0.push((NODE_NAME.to_owned(), LabelTest::In([name.clone()].into())));
        }
    }
    Some(pod)
}

/// A limit with no request is also the request. The API server fills that in for pods, but not for templates.
fn request_limits(container: &mut api::Container) {
    let Some(resources) = &mut container.resources else { return };
    for (name, limit) in resources.limits.iter().flatten() {
        resources.requests.get_or_insert_default().entry(name.clone()).or_insert_with(|| limit.clone());
    }
}
