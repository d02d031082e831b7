//! Whole objects, written by server-side apply.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::connection::Connection;
use super::failure::found;
use super::hosts::AUTOSCALER;
use crate::model::cluster_autoscaler::MANAGER;
use crate::model::object::{Manifest, ObjectId, ObjectKind, ObjectWrite};
use crate::ports::Result;

fn api(client: Client, id: &ObjectId) -> Api<DynamicObject> {
    let resource = ApiResource {
        group: id.kind.group().to_owned(),
        version: "v1".to_owned(),
        api_version: id.kind.api_version(),
        kind: id.kind.name().to_owned(),
        plural: id.kind.resource(),
    };
    match &id.namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    }
}

fn call(verb: &str, id: &ObjectId) -> String {
    format!("{verb} {}", id.kind.resource())
}

pub async fn get(connection: &Connection, id: &ObjectId) -> Result<Option<Value>> {
    let request = |client| async move { api(client, id).get(&id.name).await };
    let object = found(connection.retrying(request).await).map_err(|failure| failure.during(&call("get", id)))?;
    Ok(object.map(|object| serde_json::to_value(object).unwrap_or_default()))
}

pub async fn write(connection: &Connection, write: &ObjectWrite) -> Result<()> {
    match write {
        ObjectWrite::Apply(Manifest { id, body }) => {
            let (params, patch) = (&PatchParams::apply(MANAGER).force(), &Patch::Apply(body));
            let request = |client| async move { api(client, id).patch(&id.name, params, patch).await };
            connection.retrying(request).await.map(drop).map_err(|failure| failure.during(&call("patch", id)))
        }
        ObjectWrite::Delete(id) => {
            let params = &DeleteParams::background();
            let request = |client| async move { api(client, id).delete(&id.name, params).await };
            found(connection.retrying(request).await).map(drop).map_err(|failure| failure.during(&call("delete", id)))
        }
    }
}

pub async fn autoscaler_deployments(connection: &Connection) -> Result<BTreeSet<ObjectId>> {
    let id =
        |it: Deployment| ObjectId::new(ObjectKind::Deployment, &it.namespace().unwrap_or_default(), &it.name_any());
    let lists = AUTOSCALER.map(|labels| connection.list(ListParams::default().labels(labels), id));
    Ok(try_join_all(lists).await?.into_iter().flat_map(|(ids, _)| ids).collect())
}
