//! Asking a team's own checks.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use super::{Result, Tokens};
use crate::diagnostic::Diagnostic;
use crate::model::check::{Alarm, Answer, Check, Subject};
use crate::model::ids::PoolName;

#[async_trait]
pub trait Checks: Send + Sync {
    /// Makes one attempt, which ends within the check's `timeout`. Dropping the future ends whatever it started.
    async fn attempt(&self, check: &Check, subject: &Subject) -> Answer;

    /// Why no attempt could pass, whatever the nodes do: a variable that is unset, for example.
    async fn obstacle(&self, _check: &Check, _pool: &PoolName) -> Option<Diagnostic> {
        None
    }
}

/// Asks nothing and passes, for a simulated run.
pub struct Unasked;

#[async_trait]
impl Checks for Unasked {
    async fn attempt(&self, _: &Check, _: &Subject) -> Answer {
        Answer::Passed
    }
}

#[async_trait]
pub trait Alarms: Send + Sync {
    /// The metric or composite alarm with this name.
    async fn alarm(&self, name: &str) -> Result<Option<Alarm>>;
}

/// How a run reaches its cluster, so that a command can reach the same one.
pub enum KubeAccess {
    /// A context of these kubeconfig files.
    Context { files: Vec<PathBuf>, name: String },
    /// EKS, with no kubeconfig. The authority is PEM, in base64.
    Token { server: String, certificate_authority: String, tokens: Arc<dyn Tokens> },
}

#[async_trait]
pub trait AwsIdentity: Send + Sync {
    /// The run's current keys. `None` if a program finds the same identity in the environment, and can renew it there.
    async fn keys(&self) -> Result<Option<AwsKeys>>;
}

pub struct AwsKeys {
    pub id: String,
    pub secret: String,
    pub token: Option<String>,
}
