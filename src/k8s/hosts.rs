//! Where this process and cluster-autoscaler run.

use std::{env, fs};

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;

use super::connection::Connection;
use super::failure::found;
use super::{config, pods};
use crate::model::cluster::Hosts;
use crate::model::ids::NodeName;
use crate::ports::Result;

const NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
/// Selectors for cluster-autoscaler's pods, as its example manifests, kops and its Helm chart label them.
pub const AUTOSCALER: [&str; 3] = [
    "app=cluster-autoscaler",
    "k8s-app=cluster-autoscaler",
    "app.kubernetes.io/name in (cluster-autoscaler,aws-cluster-autoscaler,gce-cluster-autoscaler)",
];

/// What the environment says of this process.
#[derive(Default)]
pub struct Own {
    pub namespace: Option<String>,
    pub pod: Option<String>,
    pub node: Option<NodeName>,
}

impl Own {
    pub fn of_process() -> Self {
        let filled = |text: String| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let variable = |name| env::var(name).ok().and_then(filled);
        let file = |path| fs::read_to_string(path).ok().and_then(filled);
        let mut own = Self {
            namespace: variable("POD_NAMESPACE"),
            pod: variable("POD_NAME"),
            node: variable("NODE_NAME").map(NodeName::from),
        };
        if config::in_cluster() {
            own.namespace = own.namespace.or_else(|| file(NAMESPACE_FILE));
            own.pod = own.pod.or_else(|| variable("HOSTNAME")).or_else(|| file("/etc/hostname"));
        }
        own
    }
}

pub async fn find(connection: &Connection, own: &Own) -> Result<Hosts> {
    let (autoscalers, pod) = futures::try_join!(autoscaler_pods(connection), own_pod(connection, own))?;
    Ok(Hosts {
        own_node: pod.as_ref().and_then(node_of).or_else(|| own.node.clone()),
        own_pod: pod.map(|pod| pods::convert(pod).id),
        autoscaler: autoscalers.iter().filter_map(node_of).collect(),
    })
}

pub async fn autoscaler_pods(connection: &Connection) -> Result<Vec<Pod>> {
    let running = |labels| ListParams::default().labels(labels).fields(pods::UNFINISHED);
    let lists = try_join_all(AUTOSCALER.map(|labels| connection.list(running(labels), |pod| pod))).await?;
    Ok(lists.into_iter().flat_map(|(pods, _)| pods).collect())
}

/// `None` too when this is a pod of another cluster.
async fn own_pod(connection: &Connection, own: &Own) -> Result<Option<Pod>> {
    let (Some(namespace), Some(name)) = (&own.namespace, &own.pod) else { return Ok(None) };
    let request = |client| async move { Api::namespaced(client, namespace).get(name).await };
    found(connection.retrying(request).await).map_err(|failure| failure.during("get pods"))
}

pub fn node_of(pod: &Pod) -> Option<NodeName> {
    pod.spec.as_ref()?.node_name.as_deref().filter(|name| !name.is_empty()).map(NodeName::from)
}
