//! The fields that are read from Compute Engine's replies. The API omits empty fields.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::model::ids::InstanceId;

macro_rules! replies {
    ($($name:ident { $($field:ident: $kind:ty),* $(,)? })*) => {$(
        #[derive(Debug, Default, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        pub struct $name { $(pub $field: $kind),* }
    )*};
}

replies! {
    Aggregated { items: BTreeMap<String, Scoped>, unreachables: Vec<String>, warning: Option<Problem> }
    Scoped { instance_group_managers: Vec<Manager>, warning: Option<Problem> }
    Manager {
        name: String,
        target_size: u32,
        instance_template: Option<String>,
        versions: Vec<Version>,
        update_policy: UpdatePolicy,
        distribution_policy: Distribution,
        stateful_policy: StatefulPolicy,
        standby_policy: StandbyPolicy,
        target_stopped_size: u32,
        target_suspended_size: u32,
        base_instance_name: String,
        status: ManagerStatus,
    }
    Version { instance_template: Option<String>, target_size: Option<Value> }
    UpdatePolicy { r#type: String, instance_redistribution_type: String }
    Distribution { zones: Vec<Zone> }
    Zone { zone: String }
    StatefulPolicy { preserved_state: BTreeMap<String, Value> }
    StandbyPolicy { mode: String }
    ManagerStatus { autoscaler: Option<String> }
    ManagedInstances { managed_instances: Vec<Managed> }
    Managed {
        name: String,
        instance: Option<String>,
        current_action: String,
        instance_status: Option<String>,
        target_status: String,
        version: Version,
        last_attempt: Attempt,
        preserved_state_from_config: BTreeMap<String, Value>,
    }
    Attempt { errors: Problems }
    Problems { errors: Vec<Problem> }
    Problem { code: String, message: String }
    Operation { name: String, status: String, error: Option<Problems>, http_error_status_code: Option<u16> }
    Template { properties: Properties }
    Properties { machine_type: Option<String>, disks: Vec<Disk> }
    Disk { boot: bool, initialize_params: DiskSource }
    DiskSource { source_image: Option<String> }
    RefusalBody { message: String, errors: Vec<Reason> }
    Reason { reason: String }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    pub next_page_token: Option<String>,
    #[serde(flatten)]
    pub content: T,
}

#[derive(Deserialize)]
pub struct Refusal {
    pub error: RefusalBody,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vm {
    pub creation_timestamp: Timestamp,
    pub last_start_timestamp: Option<Timestamp>,
    #[serde(default)]
    pub network_interfaces: Vec<Interface>,
}

#[derive(Deserialize)]
pub struct Interface {
    #[serde(rename = "networkIP")]
    pub address: Option<String>,
}

impl Vm {
    pub const FIELDS: &str = "creationTimestamp,lastStartTimestamp,networkInterfaces";
}

impl Template {
    pub const FIELDS: &str = "properties/machineType,properties/disks";
}

/// A resource's URL from `projects/` on. Its host is never used.
pub fn path_of(url: &str) -> Option<&str> {
    if url.starts_with("projects/") { Some(url) } else { url.get(url.find("/projects/")? + 1..) }
}

impl Aggregated {
    /// What the page leaves out, if anything.
    pub fn gap(&self) -> Option<String> {
        let mut warnings = self.warning.iter().chain(self.items.values().filter_map(|scope| scope.warning.as_ref()));
        let partial = warnings.find(|it| ["UNREACHABLE", "PARTIAL_SUCCESS"].contains(&it.code.as_str()));
        let unreachable = self.unreachables.first().map(|scope| format!("{scope} cannot be reached"));
        unreachable.or(partial.map(|it| format!("{}: {}", it.code, it.message)))
    }
}

impl Version {
    pub fn template(&self) -> Option<&str> {
        path_of(self.instance_template.as_deref()?)
    }
}

impl Managed {
    /// `None` until a regional group has chosen its zone.
    pub fn path(&self) -> Option<&str> {
        path_of(self.instance.as_deref()?)
    }

    pub fn zone(&self) -> Option<&str> {
        self.path()?.split('/').nth(3)
    }

    pub fn id(&self) -> Option<InstanceId> {
        Some(format!("{}/{}", self.zone()?, self.name).into())
    }

    /// Its id, with `-` for a zone that is yet to be chosen.
    pub fn handle(&self) -> InstanceId {
        self.id().unwrap_or_else(|| format!("-/{}", self.name).into())
    }

    pub fn template(&self) -> Option<&str> {
        self.version.template()
    }
}

impl Problems {
    pub fn text(&self) -> String {
        self.errors.iter().map(|it| format!("{} ({})", it.message, it.code)).collect::<Vec<_>>().join("; ")
    }
}
