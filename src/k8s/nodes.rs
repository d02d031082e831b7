//! Reading, patching and deleting one node.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1 as api;
use kube::Api;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions};
use serde_json::{Value, json};

use super::cache::{self, Cache, VersionedNode};
use super::connection::Connection;
use super::failure::{Failure, found};
use super::quantity;
use crate::model::cluster::{Node, NodePatch};
use crate::model::ids::{InstanceId, NodeName};
use crate::model::labels::Taint;
use crate::ports::Result;

/// Other annotations can be kilobytes a node, and nothing reads them.
const KEPT_ANNOTATIONS: [&str; 3] = ["poolwright/", "cluster-autoscaler.kubernetes.io/", "karpenter.sh/"];
const CONFLICTS: u64 = 10;

pub async fn get(connection: &Connection, cache: &Cache, name: &NodeName) -> Result<Option<Arc<Node>>> {
    let known = cache.uid(name);
    Ok(remember(cache, known, fetch(connection, name).await?))
}

pub async fn labelled(connection: &Connection, key: &str) -> Result<Vec<Arc<Node>>> {
    Ok(connection.list(ListParams::default().labels(&format!("{key}=true")), |node| versioned(node).node).await?.0)
}

pub async fn patch(connection: &Connection, cache: &Cache, name: &NodeName, patch: &NodePatch) -> Result<()> {
    let known = cache.uid(name);
    let mut conflicts = 0;
    let reply = loop {
        let mut body = merge_patch(patch);
        if !patch.taints.is_empty() {
            // Taints can only be replaced as a whole, so the write has to be against the list that was read.
            let Some(current) = fetch(connection, name).await? else { break None };
            body["metadata"]["resourceVersion"] = json!(current.metadata.resource_version);
            body["spec"]["taints"] = json!(taints_after(current.spec.and_then(|spec| spec.taints), patch));
        }
        match found(send_patch(connection, name, body).await) {
            Err(failure) if failure.is_conflict() && conflicts < CONFLICTS => conflicts += 1,
            other => break other.map_err(|failure| failure.during("patch nodes"))?,
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..=50 * conflicts))).await;
    };
    remember(cache, known, reply);
    Ok(())
}

pub async fn delete(connection: &Connection, cache: &Cache, name: &NodeName) -> Result<()> {
    let known = cache.uid(name);
    // Node names are reused with IP addresses, so the UID keeps a retry from deleting a new node of the same name.
    let preconditions = known.clone().map(|uid| Preconditions { uid: Some(uid), resource_version: None });
    let params = &DeleteParams { preconditions, ..DeleteParams::default() };
    let request = |client| async move { Api::<api::Node>::all(client).delete(name.as_str(), params).await };
    let reply = match found(connection.retrying(request).await) {
        Err(failure) if failure.is_about_a_namesake() => None,
        reply => reply.map_err(|failure| failure.during("delete nodes"))?,
    };
    let deleted = reply.map(|reply| {
        reply.either(
            |node| {
                if node.metadata.finalizers.as_ref().is_none_or(Vec::is_empty) {
                    return node.metadata.uid;
                }
                // A finalizer keeps it for now.
                cache.replied(versioned(node));
                None
            },
            |status| status.details.map(|details| details.uid).or_else(|| known.clone()),
        )
    });
    cache.gone(deleted.unwrap_or(known));
    Ok(())
}

async fn fetch(connection: &Connection, name: &NodeName) -> Result<Option<api::Node>> {
    let request = |client| async move { Api::<api::Node>::all(client).get(name.as_str()).await };
    found(connection.retrying(request).await).map_err(|failure| failure.during("get nodes"))
}

async fn send_patch(connection: &Connection, name: &NodeName, body: Value) -> std::result::Result<api::Node, Failure> {
    let params = &PatchParams { field_manager: Some("poolwright".to_owned()), ..PatchParams::default() };
    let body = &Patch::Merge(body);
    connection.retrying(|client| async move { Api::all(client).patch(name.as_str(), params, body).await }).await
}

/// `known` is the UID from before the request: a node that has taken the name since is not the one that is gone.
fn remember(cache: &Cache, known: Option<String>, reply: Option<api::Node>) -> Option<Arc<Node>> {
    let Some(seen) = reply.map(versioned) else {
        cache.gone(known);
        return None;
    };
    cache.replied(seen.clone());
    Some(seen.node)
}

/// All of `patch` but its taints.
fn merge_patch(patch: &NodePatch) -> Value {
    let mut body = json!({ "metadata": { "annotations": patch.annotations, "labels": patch.labels }, "spec": {} });
    if let Some(unschedulable) = patch.unschedulable {
        body["spec"]["unschedulable"] = unschedulable.into();
    }
    body
}

fn taints_after(current: Option<Vec<api::Taint>>, patch: &NodePatch) -> Vec<api::Taint> {
    let others = current.into_iter().flatten().filter(|taint| !patch.taints.contains_key(&taint.key));
    let ours = patch.taints.values().flatten().map(|taint| api::Taint {
        key: taint.key.clone(),
        value: Some(taint.value.clone()).filter(|value| !value.is_empty()),
        effect: taint.effect.clone(),
        time_added: None,
    });
    others.chain(ours).collect()
}

pub fn versioned(node: api::Node) -> VersionedNode {
    let (meta, spec, status) = (node.metadata, node.spec.unwrap_or_default(), node.status.unwrap_or_default());
    let info = status.node_info.unwrap_or_default();
    let addresses = status.addresses.into_iter().flatten();
    let annotations = meta.annotations.into_iter().flatten();
    let taint = |it: api::Taint| Taint { key: it.key, value: it.value.unwrap_or_default(), effect: it.effect };
    let created = meta.creation_timestamp.map(|it| it.0).unwrap_or_default();
    let ready = status.conditions.into_iter().flatten().find(|it| it.type_ == "Ready");
    let attached = status.volumes_attached.into_iter().flatten().map(|volume| volume.name);
    let node = Node {
        name: meta.name.unwrap_or_default().into(),
        instance: spec.provider_id.as_deref().and_then(instance),
        internal_ips: addresses.filter(|it| it.type_ == "InternalIP").map(|it| it.address).collect(),
        created,
        ready: ready.as_ref().is_some_and(|it| it.status == "True"),
        ready_changed: ready.and_then(|it| it.last_transition_time).map_or(created, |it| it.0),
        unschedulable: spec.unschedulable.unwrap_or_default(),
        labels: meta.labels.unwrap_or_default(),
        annotations: annotations.filter(|(key, _)| KEPT_ANNOTATIONS.iter().any(|it| key.starts_with(it))).collect(),
        taints: spec.taints.into_iter().flatten().map(taint).collect(),
        allocatable: quantity::resources(status.allocatable.as_ref()),
        volumes: attached.chain(status.volumes_in_use.into_iter().flatten()).collect(),
        os_image: info.os_image,
        kubelet_version: info.kubelet_version,
    };
    let version = cache::version(&meta.resource_version.unwrap_or_default());
    VersionedNode { node: Arc::new(node), uid: meta.uid.unwrap_or_default(), version }
}

/// The machine that a providerID names.
pub fn instance(provider_id: &str) -> Option<InstanceId> {
    if let Some(path) = provider_id.strip_prefix("gce://") {
        let (_project, id) = path.split_once('/')?;
        let (zone, name) = id.split_once('/')?;
        return (!zone.is_empty() && !name.is_empty() && !name.contains('/')).then(|| id.into());
    }
    let id = match provider_id.strip_prefix("aws://") {
        Some(path) => path.rsplit('/').next()?,
        None => provider_id,
    };
    let digits = id.strip_prefix("i-")?;
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_alphanumeric())).then(|| id.into())
}
