//! cluster-autoscaler as poolwright runs it: what should exist for it, and what does.

pub mod admission;
pub mod installation;

use std::collections::BTreeSet;

use super::facts::Account;
use super::iam::{self, RoleSpec};
use super::ids::PoolName;
use super::marks::Scope;
use super::object::{Manifest, ObjectId, ObjectKind};

/// The name of each of its objects, and so of its service account.
pub const NAME: &str = "cluster-autoscaler";
pub const NAMESPACE: &str = "kube-system";

/// The label that says which tool keeps an object, and our value for it.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const MANAGER: &str = "poolwright";

/// On the nodes of a pool with `clusterAutoscalerSupport.enabled`, with the value `true`.
pub const HOST_LABEL: &str = "cluster-autoscaler-supported";

/// The only write actions that cluster-autoscaler calls in AWS.
pub const SCALING: [&str; 2] = ["autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup"];

/// On its pod: the credentials that it was created for.
pub const IDENTITY_ANNOTATION: &str = "poolwright/identity";

/// On its service account: the role that IRSA gives it.
pub const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";

/// The label that tells our pod from another installation's, by the value [`MANAGER`].
pub const INSTANCE: &str = "app.kubernetes.io/instance";

/// How long it takes a group's last node for the model of the next one, in place of the `node-template` tags. Its own
/// default is ten years.
pub const CACHE_FLAG: &str = "node-info-cache-expire-time";
pub const CACHE_TIME: &str = "30s";

/// Each names a taint that is left out of that model. With the first two, a node that has it is still starting.
pub const STARTUP_FLAG: &str = "startup-taint";
pub const OLD_STARTUP_FLAG: &str = "ignore-taint";
pub const STATUS_FLAG: &str = "status-taint";

/// In the order in which they are applied: the pod starts last, with all that it needs.
pub const KINDS: [ObjectKind; 6] = [
    ObjectKind::ServiceAccount,
    ObjectKind::ClusterRole,
    ObjectKind::ClusterRoleBinding,
    ObjectKind::Role,
    ObjectKind::RoleBinding,
    ObjectKind::Deployment,
];

/// Stands for the add-on in plans and ownership tags. No pool can have this name.
pub fn pool() -> PoolName {
    "@autoscaler".into()
}

/// The name of the add-on's role, and of the empty instance profile that is its marker.
///
/// The name omits the owner, so only one of the files that share a cluster can manage the add-on.
pub fn identity_name(scope: &Scope) -> String {
    iam::role_name(format!("{}-{}-addon@autoscaler", scope.cluster, scope.region))
}

/// The ARN of the role that poolwright creates for cluster-autoscaler.
pub fn role_arn(scope: &Scope, Account { id, partition }: &Account) -> String {
    format!("arn:{partition}:iam::{id}:role/{}", identity_name(scope))
}

pub fn object(kind: ObjectKind) -> ObjectId {
    ObjectId::new(kind, NAMESPACE, NAME)
}

/// The DaemonSet that gives pods their Pod Identity credentials.
pub fn pod_identity_agent() -> ObjectId {
    ObjectId::new(ObjectKind::DaemonSet, NAMESPACE, "eks-pod-identity-agent")
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DesiredAutoscaler {
    /// `None` when it uses the nodes' role, or one that the file hands over.
    pub role: Option<RoleSpec>,
    /// The ARN of the role that EKS Pod Identity gives its service account.
    pub association: Option<String>,
    /// The pools that it has to run on. With none, it runs anywhere.
    pub hosts: BTreeSet<PoolName>,
    /// It calls AWS with the role of those pools' nodes.
    pub on_node_role: bool,
    /// In the order of [`KINDS`]; none under `deploy: false`.
    pub objects: Vec<Manifest>,
    /// What its pod has to be admitted with; `None` under `deploy: false`.
    pub admission: Option<admission::Admission>,
    /// Warnings to show before cluster-autoscaler first starts.
    pub cautions: Vec<String>,
    /// Under `deploy: false`, what its Helm chart has to be given, each as `key=value`.
    pub helm_values: Vec<String>,
    pub ignored: super::ignore::Ignored,
}
