//! Asking a team's own checks.

use async_trait::async_trait;

use crate::model::check::{Answer, Check, Subject};

#[async_trait]
pub trait Checks: Send + Sync {
    /// Makes one attempt, which ends within the check's `timeout`. Dropping the future ends whatever it started.
    async fn attempt(&self, check: &Check, subject: &Subject) -> Answer;
}
