//! A team's own checks as a plan shows them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Action;

/// The digests of the files that command checks name, by their paths as the commands write them.
pub type Scripts = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlannedCheck {
    pub name: String,
    /// The moments at which it is asked, such as `BeforeDrain`.
    pub when: Vec<String>,
    /// What is asked, in words and without secrets.
    pub probe: String,
    /// Of all that the file says about it.
    pub digest: String,
    /// The digests of the files that its command names, by path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scripts: Scripts,
}

/// A check that the file adds, removes or changes, compared with its base.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckChange {
    /// `create`, `update` or `delete`.
    pub action: Action,
    /// Where it applies: pools by name, `discover` entries, and `worker.defaults`.
    pub pools: Vec<String>,
    /// As it will be, or as it was if it is removed.
    pub check: PlannedCheck,
    /// What differs, in words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<String>,
    /// Whether it brings a command or a script that an apply will run, with the apply's credentials.
    pub brings_code: bool,
}
