//! PodDisruptionBudgets.

use std::collections::BTreeSet;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ListParams;

use super::connection::Connection;
use super::quantity::percentage;
use super::selector;
use crate::model::cluster::Budget;
use crate::ports::Result;

pub async fn within(connection: &Connection, namespaces: &BTreeSet<String>) -> Result<Vec<Budget>> {
    connection.list_within(namespaces, ListParams::default(), convert).await
}

pub fn convert(budget: PodDisruptionBudget) -> Budget {
    let (spec, status) = (budget.spec.unwrap_or_default(), budget.status.unwrap_or_default());
    let count = |number: Option<i32>| number.and_then(|number| u32::try_from(number).ok()).unwrap_or_default();
    // The server allows no disruption until the controller has caught up with an edit.
    let current = status.observed_generation >= budget.metadata.generation;
    Budget {
        namespace: budget.metadata.namespace.unwrap_or_default(),
        name: budget.metadata.name.unwrap_or_default(),
        selector: spec.selector.map(selector::of_labels),
        disruptions_allowed: if current { count(status.disruptions_allowed.into()) } else { 0 },
        healthy: count(status.current_healthy.into()),
        desired_healthy: count(status.desired_healthy.into()),
        always_evicts_unhealthy: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
        forbids_all: spec.max_unavailable.is_some_and(|most| match most {
            IntOrString::Int(pods) => pods == 0,
            IntOrString::String(text) => percentage(&text) == Some(0),
        }),
    }
}
