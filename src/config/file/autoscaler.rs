//! Software that runs in the cluster and works with its pools.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ConditionValues, File, POLICY_ARN, Pool, ROLE_ARN, Taint, yes};
use crate::model::labels::is_startup_key;
use crate::model::marks::NODE_TEMPLATE;

const IMAGE: &str = r"^[A-Za-z0-9][A-Za-z0-9._:/@-]{0,510}$";
const TAG_KEY: &str = r"^[A-Za-z0-9_.:/+@-]{1,128}$";

/// Software that runs in the cluster and works with its pools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Addons {
    /// Kubernetes' cluster-autoscaler.
    pub cluster_autoscaler: AutoscalerAddon,
}

/// Kubernetes' cluster-autoscaler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct AutoscalerAddon {
    /// Whether the cluster runs cluster-autoscaler. A pool can be autoscaled only if it does.
    pub enabled: bool,
    /// Whether poolwright deploys it. With `false`, something else does, and poolwright keeps only its IAM.
    pub deploy: bool,
    /// The container image, with its tag or digest. Default: the release for the cluster's Kubernetes version.
    #[schemars(regex(pattern = IMAGE))]
    pub image: Option<String>,
    /// The container's requests and limits. Default: requests of 100m CPU and 600Mi of memory, and no limits.
    pub resources: ContainerResources,
    /// More command-line flags, by name without the dashes, such as `expander: priority`. A list repeats the flag.
    pub options: BTreeMap<String, ConditionValues>,
    /// Its AWS identity and permissions.
    pub iam: AutoscalerIam,
}

impl Default for AutoscalerAddon {
    fn default() -> Self {
        Self {
            enabled: false,
            deploy: yes(),
            image: None,
            resources: ContainerResources::default(),
            options: BTreeMap::new(),
            iam: AutoscalerIam::default(),
        }
    }
}

/// A container's requests and limits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ContainerResources {
    /// What the scheduler sets aside: quantities by resource name, such as `memory: 1Gi`.
    pub requests: BTreeMap<String, String>,
    /// The most that it may use: quantities by resource name.
    pub limits: BTreeMap<String, String>,
}

/// cluster-autoscaler's AWS identity and permissions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct AutoscalerIam {
    /// How it gets AWS credentials. Default: `NodeRole` if a pool has `clusterAutoscalerSupport.enabled` and there is
    /// no `roleArn`, and else `PodIdentity`.
    pub credentials: Option<AutoscalerCredentials>,
    /// For a role that clusters share: the key of a tag that every autoscaled group gets, and that the role's write
    /// actions require in place of the cluster's own tag.
    #[schemars(regex(pattern = TAG_KEY))]
    pub scope_tag: Option<String>,
    /// An existing role to use in place of one that poolwright makes. It is verified, and never edited.
    #[schemars(regex(pattern = ROLE_ARN))]
    pub role_arn: Option<String>,
    /// The ARN of a managed policy that caps the permissions of the role that poolwright makes.
    #[schemars(regex(pattern = POLICY_ARN))]
    pub permissions_boundary: Option<String>,
    /// Policies on that role that are somebody else's to keep. Each is a name or an ARN, in which `*` stands for any
    /// text.
    pub ignore: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AutoscalerCredentials {
    /// A role of its own, through EKS Pod Identity. The cluster needs the Pod Identity Agent.
    PodIdentity,
    /// A role of its own, through IAM roles for service accounts. The cluster needs an IAM OIDC provider.
    #[serde(rename = "IRSA")]
    Irsa,
    /// The role of the nodes that it runs on, which every pod on those nodes can then use.
    NodeRole,
}

/// Whether cluster-autoscaler may run on a pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct AutoscalerSupport {
    /// Labels the pool's nodes, and keeps cluster-autoscaler to nodes with that label. Under `NodeRole`, also gives
    /// their role its permissions. Changing it replaces nodes.
    pub enabled: bool,
}

impl Taint {
    pub fn is_startup(&self) -> bool {
        self.startup || is_startup_key(&self.key)
    }
}

impl Pool {
    /// The taints that a node keeps once it is set up.
    pub fn lasting_taints(&self) -> impl Iterator<Item = &Taint> {
        self.taints.iter().filter(|taint| !taint.is_startup())
    }

    /// The keys of the others, and of any startup taint whose `node-template` tag is among `instanceTags`.
    pub fn startup_taints(&self) -> BTreeSet<&str> {
        let tagged =
            self.instance_tags.keys().filter_map(|key| key.strip_prefix(NODE_TEMPLATE)?.strip_prefix("taint/"));
        let listed = self.taints.iter().filter(|taint| taint.is_startup()).map(|taint| taint.key.as_str());
        listed.chain(tagged.filter(|key| is_startup_key(key))).collect()
    }
}

impl File {
    /// The keys that cluster-autoscaler has to take for startup taints. It does so on every node of the cluster.
    pub fn autoscaled_startup_taints(&self) -> BTreeSet<&str> {
        self.worker.node_pools.iter().filter(|pool| pool.is_autoscaled()).flat_map(Pool::startup_taints).collect()
    }

    /// The pools that are marked as a place for cluster-autoscaler to run.
    pub fn autoscaler_hosts(&self) -> impl Iterator<Item = &Pool> {
        self.worker.node_pools.iter().filter(|pool| pool.cluster_autoscaler_support.enabled)
    }

    /// How cluster-autoscaler gets AWS credentials. `None` if the add-on is off.
    pub fn autoscaler_credentials(&self) -> Option<AutoscalerCredentials> {
        let AutoscalerAddon { enabled, iam, .. } = &self.addons.cluster_autoscaler;
        enabled.then(|| match iam.credentials {
            Some(written) => written,
            None if iam.role_arn.is_none() && self.autoscaler_hosts().next().is_some() => {
                AutoscalerCredentials::NodeRole
            }
            None => AutoscalerCredentials::PodIdentity,
        })
    }

    /// Whether cluster-autoscaler acts with the role of `pool`'s nodes.
    pub fn lends_role_to_autoscaler(&self, pool: &Pool) -> bool {
        pool.cluster_autoscaler_support.enabled
            && self.autoscaler_credentials() == Some(AutoscalerCredentials::NodeRole)
    }
}
