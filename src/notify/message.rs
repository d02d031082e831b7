//! One notification. As JSON it is the body that a `Json` webhook gets.

use jiff::Timestamp;
use serde::Serialize;

use crate::config::file::NotificationEvent as Event;
use crate::model::ids::PoolName;
use crate::model::words;

/// Raised only when a reader of the previous version would misread a message.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub format_version: u32,
    pub event: Event,
    pub time: Timestamp,
    pub summary: String,
    pub cluster: String,
    pub region: String,
    pub owner: String,
    pub file: String,
    pub commit: Option<String>,
    /// Whether the file differs from the commit.
    pub uncommitted: bool,
    pub run_url: Option<String>,
    /// Empty if it is about the whole run.
    pub pools: Vec<Pool>,
    pub reason: String,
    pub next_command: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    pub name: PoolName,
    /// Resources and the names of their settings, and never a setting's value.
    pub changes: Vec<String>,
    pub reason: String,
}

pub fn summary(event: Event, cluster: &str, pools: &[Pool]) -> String {
    let what = match event {
        Event::Started => "Started",
        Event::WaitingForApproval => "Waiting for approval",
        Event::Stopped => "Stopped",
        Event::RolledBack => "Rolled back",
        Event::Finished => "Finished",
        Event::Drift => "Drift",
    };
    let names = words::some_of(pools.iter().map(|pool| &pool.name));
    match pools.len() {
        0 => format!("{what}: cluster {cluster}"),
        1 => format!("{what}: pool {names} of cluster {cluster}"),
        _ => format!("{what}: pools {names} of cluster {cluster}"),
    }
}
