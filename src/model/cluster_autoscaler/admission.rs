//! The credentials that EKS's webhook writes into a pod as it is admitted.
//!
//! The webhook hears of an association or an annotation some seconds late, and lets a pod through when it fails. Such
//! a pod keeps what it got, however often its container restarts.

use std::fmt;

use crate::model::cluster::PodId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Credentials {
    /// The role is looked up on each use, so the pod does not name it.
    PodIdentity,
    /// With the role's ARN.
    Irsa(String),
    /// The webhook wrote nothing.
    NodeRole,
}

impl fmt::Display for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PodIdentity => f.write_str("Pod Identity credentials"),
            Self::Irsa(arn) => write!(f, "IRSA credentials for {arn}"),
            Self::NodeRole => f.write_str("only its node's credentials"),
        }
    }
}

/// A pod of the add-on that has not ended and is not being deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AdmittedPod {
    pub id: PodId,
    /// Its [`super::IDENTITY_ANNOTATION`].
    pub identity: String,
    pub credentials: Credentials,
}

/// What the add-on's pod has to be admitted with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admission {
    /// The [`super::IDENTITY_ANNOTATION`] of the pods that this is about. The Deployment replaces any other.
    pub identity: String,
    pub credentials: Credentials,
}

impl Admission {
    pub fn is_about(&self, pod: &AdmittedPod) -> bool {
        pod.identity == self.identity
    }

    /// Whether `pod` has to be made again.
    pub fn has_missed(&self, pod: &AdmittedPod) -> bool {
        // Somebody else's annotation on the service account would give the next pod the same.
        let annotated = matches!((&self.credentials, &pod.credentials), (Credentials::NodeRole, Credentials::Irsa(_)));
        self.is_about(pod) && pod.credentials != self.credentials && !annotated
    }
}
