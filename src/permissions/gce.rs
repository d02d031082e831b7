//! The Google Cloud role of each identity, in the form that `gcloud iam roles create --file` reads.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Access;
use super::subject::Subject;

const READ: [&str; 4] = [
    "compute.instanceGroupManagers.get",
    "compute.instanceGroupManagers.list",
    "compute.instanceTemplates.get",
    "compute.instances.get",
];

const ROLL: [&str; 3] =
    ["compute.instanceGroupManagers.update", "compute.regionOperations.get", "compute.zoneOperations.get"];

pub fn role(subject: &Subject, access: Access) -> Value {
    let rolls = subject.config.file.discover.iter().any(|entry| entry.is_on_gce() && entry.rollout.is_some());
    let (name, writes) = match access {
        Access::Plan => ("plan", false),
        Access::Apply => ("apply", rolls),
    };
    let permissions: BTreeSet<&str> = READ.into_iter().chain(ROLL.into_iter().filter(|_| writes)).collect();
    json!({"title": format!("poolwright {name}"), "stage": "GA", "includedPermissions": permissions})
}
