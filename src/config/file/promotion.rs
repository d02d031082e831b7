//! Where a cluster's images come from.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DURATION, ROLE_ARN};

/// Makes `poolwright pin` take the releases that another cluster has, and never the newest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Promotion {
    /// The other cluster's config file, from this cluster's, such as `staging.yaml`.
    #[schemars(length(min = 1, max = 1024))]
    pub from: String,
    /// How long the other cluster must have run a release, such as `24h`. Default: its lock file is enough.
    #[schemars(regex(pattern = DURATION))]
    pub soaked: Option<String>,
    /// An IAM role to assume in order to read the other cluster. Default: that file's `assumeRoleArn`, if it has one.
    #[schemars(regex(pattern = ROLE_ARN))]
    pub role_arn: Option<String>,
    /// For a pool of this file, the other cluster's pool whose release it takes. Default: the one of the same name.
    #[serde(default)]
    pub pools: BTreeMap<String, String>,
    /// The pools that are not promoted, and take the newest image.
    #[serde(default)]
    pub except: Vec<String>,
}
