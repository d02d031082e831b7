//! Kubernetes objects that poolwright applies whole.

use std::fmt;

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObjectKind {
    ServiceAccount,
    ClusterRole,
    ClusterRoleBinding,
    Role,
    RoleBinding,
    Deployment,
    DaemonSet,
}

impl ObjectKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::ServiceAccount => "ServiceAccount",
            Self::ClusterRole => "ClusterRole",
            Self::ClusterRoleBinding => "ClusterRoleBinding",
            Self::Role => "Role",
            Self::RoleBinding => "RoleBinding",
            Self::Deployment => "Deployment",
            Self::DaemonSet => "DaemonSet",
        }
    }

    /// Empty for the core group.
    pub fn group(self) -> &'static str {
        match self {
            Self::ServiceAccount => "",
            Self::ClusterRole | Self::ClusterRoleBinding | Self::Role | Self::RoleBinding => {
                "rbac.authorization.k8s.io"
            }
            Self::Deployment | Self::DaemonSet => "apps",
        }
    }

    pub fn api_version(self) -> String {
        format!("{}/v1", self.group()).trim_start_matches('/').to_owned()
    }

    /// The resource name, as RBAC rules spell it.
    pub fn resource(self) -> String {
        format!("{}s", self.name().to_ascii_lowercase())
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::ClusterRole | Self::ClusterRoleBinding)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectId {
    pub kind: ObjectKind,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectId {
    /// `namespace` counts only for a kind that has one.
    pub fn new(kind: ObjectKind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: kind.is_namespaced().then(|| namespace.to_owned()), name: name.to_owned() }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(f, "{} {namespace}{}", self.kind.name(), self.name)
    }
}

/// The fields of an object that poolwright sets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    pub id: ObjectId,
    pub body: Value,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ObjectWrite {
    /// A server-side apply, which takes these fields back from whoever has edited them.
    Apply(Manifest),
    /// Also deletes the object's dependents, such as a Deployment's pods.
    Delete(ObjectId),
}
