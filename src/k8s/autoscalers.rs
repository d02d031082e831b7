//! The cluster-autoscalers in a cluster, whoever installed them.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, ServiceAccount};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::connection::Connection;
use super::failure::found;
use super::{hosts, pods};
use crate::model::cluster_autoscaler::admission::{AdmittedPod, Credentials};
use crate::model::cluster_autoscaler::installation::Installation;
use crate::model::cluster_autoscaler::{IDENTITY_ANNOTATION, INSTANCE, MANAGER, NAME, NAMESPACE, ROLE_ANNOTATION};
use crate::ports::Result;

pub async fn all(connection: &Connection) -> Result<Vec<Installation>> {
    let deployments = hosts::AUTOSCALER.map(|labels| connection.list(ListParams::default().labels(labels), |it| it));
    let (deployments, pods) = futures::try_join!(try_join_all(deployments), hosts::autoscaler_pods(connection))?;
    Ok(convert(deployments.into_iter().flat_map(|(listed, _)| listed), &pods))
}

/// Reads each installation from its Deployment, whose pods may be outdated, or from the pod if it has no Deployment.
fn convert(deployments: impl Iterator<Item = Deployment>, pods: &[Pod]) -> Vec<Installation> {
    let mut found = BTreeMap::new();
    for deployment in deployments.filter(|it| it.metadata.deletion_timestamp.is_none()) {
        let key = (deployment.namespace().unwrap_or_default(), deployment.name_any());
        let spec = deployment.spec.filter(|spec| spec.replicas != Some(0)).and_then(|spec| spec.template.spec);
        found.insert(key.clone(), spec.and_then(|spec| installation(key, &spec)));
    }
    for pod in pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
        let key = (pod.namespace().unwrap_or_default(), workload_of(pod));
        let entry = found.entry(key.clone()).or_insert_with(|| installation(key, pod.spec.as_ref()?));
        if let Some(installation) = entry {
            installation.nodes.extend(hosts::node_of(pod));
            installation.lacks_pod_identity |= credentials(pod) != Credentials::PodIdentity;
        }
    }
    found.into_values().flatten().collect()
}

/// A Deployment names its ReplicaSets after itself, with a hash at the end.
fn workload_of(pod: &Pod) -> String {
    match pod.owner_references().first() {
        Some(owner) if owner.kind == "ReplicaSet" => {
            owner.name.rsplit_once('-').map_or(owner.name.as_str(), |(name, _)| name).to_owned()
        }
        Some(owner) => owner.name.clone(),
        None => pod.name_any(),
    }
}

fn installation((namespace, name): (String, String), spec: &PodSpec) -> Option<Installation> {
    let is_it = |container: &&Container| {
        let words = container.image.iter().chain(container.command.iter().flatten());
        words.chain([&container.name]).any(|word| word.contains("cluster-autoscaler"))
    };
    let container = spec.containers.iter().find(is_it).or(spec.containers.first())?.clone();
    let env = container.env.into_iter().flatten();
    Some(Installation {
        namespace,
        name,
        command: container.command.unwrap_or_default(),
        args: container.args.unwrap_or_default(),
        env: env.map(|it| (it.name, it.value_from.is_none().then(|| it.value.unwrap_or_default()))).collect(),
        env_from_secret: container.env_from.iter().flatten().any(|source| source.secret_ref.is_some()),
        service_account: spec.service_account_name.clone().unwrap_or_else(|| "default".to_owned()),
        nodes: BTreeSet::new(),
        lacks_pod_identity: false,
    })
}

pub async fn addon_pods(connection: &Connection) -> Result<Vec<AdmittedPod>> {
    let params = ListParams::default()
        .labels(&format!("app.kubernetes.io/name={NAME},{INSTANCE}={MANAGER}"))
        .fields(&format!("metadata.namespace={NAMESPACE},{}", pods::UNFINISHED));
    let admitted = |pod: Pod| {
        pod.metadata.deletion_timestamp.is_none().then(|| AdmittedPod {
            identity: pod.annotations().get(IDENTITY_ANNOTATION).cloned().unwrap_or_default(),
            credentials: credentials(&pod),
            id: pods::convert(pod).id,
        })
    };
    Ok(connection.list(params, admitted).await?.0.into_iter().flatten().collect())
}

/// By the variables that EKS's webhook gives a pod's containers.
fn credentials(pod: &Pod) -> Credentials {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let variable = |name| containers.clone().flat_map(|it| it.env.iter().flatten()).find(|it| it.name == name);
    match (variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"), variable("AWS_ROLE_ARN")) {
        (Some(_), _) => Credentials::PodIdentity,
        (None, Some(role)) => Credentials::Irsa(role.value.clone().unwrap_or_default()),
        (None, None) => Credentials::NodeRole,
    }
}

pub async fn annotated_role(connection: &Connection, namespace: &str, name: &str) -> Result<Option<String>> {
    let request = |client| async move { Api::<ServiceAccount>::namespaced(client, namespace).get(name).await };
    let account = found(connection.retrying(request).await).map_err(|failure| failure.during("get serviceaccounts"))?;
    Ok(account.and_then(|account| account.annotations().get(ROLE_ANNOTATION).cloned()).filter(|arn| !arn.is_empty()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn spec(flag: &str) -> Value {
        let main =
            json!({"name": "main", "image": "registry.k8s.io/autoscaling/cluster-autoscaler:v1", "args": [flag]});
        json!({"nodeName": "n1", "containers": [{"name": "proxy", "args": ["--sidecar"]}, main]})
    }

    fn deployment(name: &str, replicas: u32) -> Deployment {
        let spec = json!({"replicas": replicas, "selector": {}, "template": {"spec": spec("--new")}});
        from_value(json!({"metadata": {"namespace": "ops", "name": name}, "spec": spec})).unwrap()
    }

    fn pod(kind: &str, owner: &str) -> Pod {
        let owners = json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": "1"}]);
        let metadata = json!({"namespace": "ops", "name": "pod", "ownerReferences": owners});
        from_value(json!({"metadata": metadata, "spec": spec("--old")})).unwrap()
    }

    #[test]
    fn each_autoscaler_is_found_once_and_one_that_is_scaled_to_zero_is_not() {
        let deployments = [deployment("helm", 1), deployment("helm", 1), deployment("off", 0)];
        let pods = [pod("ReplicaSet", "helm-5d8"), pod("ReplicaSet", "off-7c9"), pod("DaemonSet", "daemon")];
        let found = convert(deployments.into_iter(), &pods);
        let found = Vec::from_iter(found.iter().map(|it| format!("{} {} {}", it.title(), it.args[0], it.nodes.len())));
        assert_eq!(found, ["ops/daemon --old 1", "ops/helm --new 1"]);
    }
}
