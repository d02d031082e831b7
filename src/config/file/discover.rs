//! Groups that were made elsewhere.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Rollout;

/// Groups to report on, and to roll if `rollout` is given. They are never reconfigured. Give `match` or `name`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Discover {
    /// As for cluster-autoscaler: `asg:tag=KEY[=VALUE],...` or `mig:namePrefix=PREFIX,min=N,max=M`.
    #[serde(rename = "match")]
    pub spec: Option<String>,
    /// One Auto Scaling group, by name. It wins over any `match` that finds the same group.
    pub name: Option<String>,
    /// The Google Cloud project of a `mig:` match.
    #[schemars(regex(pattern = "^[a-z][a-z0-9.:-]{2,80}[a-z0-9]$"))]
    pub project: Option<String>,
    /// Names to leave out. `*` and `?` are wildcards.
    pub exclude: Vec<String>,
    /// Leaves out the groups that have any of these tags, each as `key` or `key=value`.
    pub exclude_tags: Vec<String>,
    /// Replaces the groups' outdated nodes. Write `{}` for the defaults.
    pub rollout: Option<Rollout>,
}

impl Discover {
    pub fn is_on_gce(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.trim_start().starts_with("mig:"))
    }
}
