//! `cluster.yaml` as types. The JSON Schema is generated from them, so doc comments here are what editors show.
//!
//! Defaults that reach a node are part of its fingerprint: changing one would replace users' nodes.

mod autoscaler;
mod check;
mod discover;
mod group;
mod iam;
mod instance;
mod machine;
mod notification;
mod pool;
mod promotion;
mod replaces;
mod rollout;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::autoscaler::*;
pub use self::check::*;
pub use self::discover::*;
pub use self::group::*;
pub use self::iam::*;
pub use self::instance::*;
pub use self::machine::*;
pub use self::notification::*;
pub use self::pool::*;
pub use self::promotion::*;
pub use self::replaces::*;
pub use self::rollout::*;

/// The region of a file that has nothing on AWS.
pub const NO_REGION: &str = "global";

const KUBERNETES_VERSION: &str = r"^v?1\.[0-9]{1,3}(\.[0-9]+.*)?$";
const ROLE_ARN: &str = r"^arn:aws[a-z-]*:iam::[0-9]{12}:role/[!-~]+$";
const POLICY_ARN: &str = "^arn:aws[a-z-]*:iam::(aws|[0-9]{12}):policy/[!-~]+$";
const SECURITY_GROUP: &str = "^sg-[0-9a-z]+$";
const DURATION: &str = "^(0|([0-9]{1,4}h)?([0-9]{1,5}m)?[0-9]{1,6}s|([0-9]{1,4}h)?[0-9]{1,5}m|[0-9]{1,4}h)$";
const PRICE: &str = r"^[0-9]+(\.[0-9]+)?$";
const INSTANCE_TYPE: &str = r"^[a-z][a-z0-9-]*\.[a-z0-9-]+$";

/// The node pools of one Kubernetes cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct File {
    /// The cluster's name, as EKS knows it. It starts the name of every resource. Dots need `apiServer`.
    #[schemars(regex(pattern = "^[0-9A-Za-z][0-9A-Za-z_.-]{0,99}$"))]
    pub cluster_name: String,
    /// The AWS region, such as `us-west-2`. A file that only discovers groups on Google Cloud needs none.
    #[schemars(regex(pattern = "^([a-z]{2,4}(-[a-z]+)+-[0-9]+|global)$"))]
    pub region: String,
    /// The 12-digit AWS account. When given, credentials for any other account are refused.
    #[schemars(regex(pattern = "^[0-9]{12}$"))]
    pub account_id: Option<String>,
    /// Lets several files share a cluster: each manages only the resources tagged with its own owner.
    #[schemars(regex(pattern = "^[0-9A-Za-z][0-9A-Za-z_.-]{0,62}$"))]
    pub owner: Option<String>,
    /// The Kubernetes version of the nodes' image, such as `"1.34"`. Default: the cluster's. Changing it replaces
    /// nodes.
    #[schemars(regex(pattern = KUBERNETES_VERSION))]
    pub kubernetes_version: Option<String>,
    /// An IAM role that poolwright assumes before it calls AWS.
    #[schemars(regex(pattern = ROLE_ARN))]
    pub assume_role_arn: Option<String>,
    /// The kubeconfig context of this cluster. `--context` overrides it, and it is ignored where there is no
    /// kubeconfig. Default: the current context.
    #[schemars(length(min = 1, max = 1024))]
    pub kube_context: Option<String>,
    /// How nodes reach the control plane. Default: read from EKS. When given, EKS is never called.
    pub api_server: Option<ApiServer>,
    /// The existing subnets that pools may use.
    #[serde(default)]
    pub subnets: Vec<Subnet>,
    /// Software that runs in the cluster and works with its pools.
    #[serde(default)]
    pub addons: Addons,
    /// The node pools.
    pub worker: Worker,
    /// Groups made elsewhere: reported, rolled if asked, and never reconfigured. With this, `worker` may be left out.
    #[serde(default)]
    pub discover: Vec<Discover>,
    /// Webhooks, such as Slack's, that are told of runs and of drift.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub notifications: Vec<Notification>,
    /// The cluster, such as staging, that has to run an image before this one gets it.
    pub promotion: Option<Promotion>,
}

/// A control plane that is not looked up in EKS.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApiServer {
    /// The API server's URL, such as `https://api.prod.example.com`.
    #[schemars(regex(pattern = "^https://[!-~]+$"))]
    pub endpoint: String,
    /// The cluster's CA certificate: PEM in base64, as in a kubeconfig's `certificate-authority-data`.
    pub certificate_authority: String,
    /// The range of Service addresses, such as `10.100.0.0/16`.
    #[serde(rename = "serviceCIDR")]
    pub service_cidr: String,
}

/// An existing subnet. Give either `id` or `idFromStackOutput`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Subnet {
    /// What pools call it.
    pub name: String,
    /// Its id, such as `subnet-0a1b2c3d`.
    #[schemars(regex(pattern = "^subnet-[0-9a-z]{1,32}$"))]
    pub id: Option<String>,
    /// The name of a CloudFormation export that holds its id.
    pub id_from_stack_output: Option<String>,
}

/// The node pools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Worker {
    /// In which order pools are rolled.
    #[serde(default)]
    pub node_pool_rolling_strategy: RollingStrategy,
    /// One entry for each pool. A pool that is taken out of the list is deleted, given `--allow-delete`.
    pub node_pools: Vec<Pool>,
}

impl File {
    /// False only for a file with nothing but groups on Google Cloud.
    pub fn uses_aws(&self) -> bool {
        !self.worker.node_pools.is_empty() || self.discover.is_empty() || !self.discover.iter().all(Discover::is_on_gce)
    }

    pub fn group_name(&self, pool: &Pool) -> String {
        pool.auto_scaling_group.name.clone().unwrap_or_else(|| format!("{}-{}", self.cluster_name, pool.name))
    }

    /// The Kubernetes minor version that the file asks for on `pool`: `1.34` for `v1.34.2`.
    pub fn written_version(&self, pool: &Pool) -> Option<String> {
        let written = pool.kubernetes_version.as_ref().or(self.kubernetes_version.as_ref())?;
        Some(minor_version(written))
    }
}

pub fn minor_version(written: &str) -> String {
    written.trim_start_matches('v').split('.').take(2).collect::<Vec<_>>().join(".")
}

/// Where the pool at `index` is in the file, in the form that locations are asked for.
pub fn pool_path(index: usize) -> String {
    format!("worker.nodePools[{index}]")
}

/// An enum's value as it is written in the file, which is also how AWS and Kubernetes spell it.
pub fn spelling(value: impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|json| json.as_str().map(str::to_owned)).unwrap_or_default()
}

fn yes() -> bool {
    true
}
