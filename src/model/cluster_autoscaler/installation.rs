//! What is read in order to tell whether cluster-autoscaler's flags, its role and the groups' tags agree.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::iam::{PolicyDocument, RoleSpec};
use crate::model::ids::{NodeName, PoolName};

/// A value, or why it is not known, in words that finish "cannot tell: ...".
pub type Known<T> = Result<T, String>;

/// A cluster-autoscaler as Kubernetes describes it, whoever installed it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Installation {
    pub namespace: String,
    /// The name of its Deployment, or of the pod if there is no Deployment.
    pub name: String,
    pub command: Vec<String>,
    pub args: Vec<String>,
    /// `None` for a value that comes from elsewhere, such as a Secret.
    pub env: BTreeMap<String, Option<String>>,
    /// It takes a whole Secret as its environment, which is how Helm hands it access keys.
    pub env_from_secret: bool,
    pub service_account: String,
    /// Where its pods are.
    pub nodes: BTreeSet<NodeName>,
    /// One of its pods was admitted without Pod Identity credentials.
    pub lacks_pod_identity: bool,
}

impl Installation {
    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

/// All that decides what a role may do, as far as IAM shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants {
    /// Inline and managed alike.
    pub policies: Vec<Known<PolicyDocument>>,
    pub boundary: Option<Known<PolicyDocument>>,
    /// The tags that `aws:PrincipalTag` is known to have.
    pub principal_tags: BTreeMap<String, String>,
}

/// What the file says of cluster-autoscaler, and so what will be true of it once the plan is applied.
#[derive(Clone, Debug, Default)]
pub struct Intent {
    /// The installation that poolwright deploys.
    pub deployed: Option<Installation>,
    /// Whether poolwright gives the usual service account its role through Pod Identity.
    pub pod_identity: bool,
    /// The role that it is meant to run as, by ARN: `iam.roleArn`, or poolwright's own.
    pub role_arn: Option<String>,
    /// That role, if poolwright makes it.
    pub own_role: Option<RoleSpec>,
    /// The pools whose node role cluster-autoscaler is meant to use.
    pub lenders: BTreeSet<PoolName>,
    pub scope_tag: Option<String>,
}
