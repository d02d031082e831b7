//! Leases, which the server guards by resourceVersion.

use k8s_openapi::api::coordination::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};

use super::connection::Connection;
use super::failure::found;
use crate::model::cluster::Lease;
use crate::model::marks::NOTIFIED;
use crate::ports::Result;

const NAMESPACE: &str = "kube-system";

pub async fn get(connection: &Connection, name: &str) -> Result<Lease> {
    let request = |client| async move { Api::namespaced(client, NAMESPACE).get(name).await };
    let lease = found(connection.retrying(request).await).map_err(|failure| failure.during("get leases"))?;
    Ok(lease.map(convert).unwrap_or_default())
}

pub async fn put(connection: &Connection, name: &str, lease: &Lease) -> Result<Option<Lease>> {
    let (object, params) = (&object(name, lease), &PostParams::default());
    let exists = lease.version.is_some();
    let request = |client| async move {
        let leases = Api::namespaced(client, NAMESPACE);
        if exists { leases.replace(name, params, object).await } else { leases.create(params, object).await }
    };
    // No retry: after a lost reply it would conflict with our own write, and look like another holder.
    match connection.once(request).await {
        Ok(written) => Ok(Some(convert(written))),
        Err(failure) if failure.is_conflict() || (exists && failure.is_not_found()) => Ok(None),
        Err(failure) => Err(failure.during(if exists { "update leases" } else { "create leases" })),
    }
}

fn object(name: &str, lease: &Lease) -> api::Lease {
    api::Lease {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            resource_version: lease.version.clone(),
            annotations: (!lease.notified.is_empty()).then(|| [(NOTIFIED.to_owned(), lease.notified.clone())].into()),
            ..ObjectMeta::default()
        },
        spec: Some(api::LeaseSpec {
            holder_identity: lease.holder.clone(),
            // The server refuses 0.
            lease_duration_seconds: (lease.seconds > 0).then(|| i32::try_from(lease.seconds).unwrap_or(i32::MAX)),
            renew_time: lease.renewed.map(MicroTime),
            ..api::LeaseSpec::default()
        }),
    }
}

fn convert(lease: api::Lease) -> Lease {
    let spec = lease.spec.unwrap_or_default();
    Lease {
        holder: spec.holder_identity.filter(|holder| !holder.is_empty()),
        seconds: spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok()).unwrap_or_default(),
        renewed: spec.renew_time.map(|time| time.0),
        notified: lease.metadata.annotations.and_then(|mut all| all.remove(NOTIFIED)).unwrap_or_default(),
        version: lease.metadata.resource_version,
    }
}
