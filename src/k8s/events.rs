//! Events on nodes, as `kubectl describe node` shows them.

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};

use super::connection::Connection;
use crate::model::milestone::Milestone;
use crate::ports::Result;

/// The server takes events about an object that has no namespace only here.
const NAMESPACE: &str = "default";

pub async fn record(connection: &Connection, node: &str, milestone: Milestone) -> Result<()> {
    let (event, params) = (&event(node, milestone, Timestamp::now()), &PostParams::default());
    let request = |client| async move { Api::namespaced(client, NAMESPACE).create(params, event).await };
    connection.once(request).await.map(drop).map_err(|failure| failure.during("create events"))
}

fn event(node: &str, milestone: Milestone, now: Timestamp) -> api::Event {
    let (kind, reason) = match milestone {
        Milestone::Surged => ("Normal", "Replacing"),
        Milestone::Ready => ("Normal", "ReplacementReady"),
        Milestone::Draining => ("Normal", "Draining"),
        Milestone::Forced => ("Warning", "DrainForced"),
        Milestone::GivenUp => ("Warning", "DrainGivenUp"),
        Milestone::Skipped => ("Warning", "DrainSkipped"),
        Milestone::Returned => ("Normal", "Returned"),
        Milestone::Terminated => ("Normal", "Terminated"),
    };
    api::Event {
        metadata: ObjectMeta { generate_name: Some("poolwright-".to_owned()), ..ObjectMeta::default() },
        involved_object: api::ObjectReference {
            api_version: Some("v1".to_owned()),
            kind: Some("Node".to_owned()),
            name: Some(node.to_owned()),
            // The kubelet also uses the node's name as the UID, and kubectl looks for that. The Node may be gone.
            uid: Some(node.to_owned()),
            ..api::ObjectReference::default()
        },
        type_: Some(kind.to_owned()),
        reason: Some(reason.to_owned()),
        message: Some(format!("{node} {}", milestone.words())),
        source: Some(api::EventSource { component: Some("poolwright".to_owned()), host: None }),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        count: Some(1),
        ..api::Event::default()
    }
}
