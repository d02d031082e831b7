//! Asking a team's own checks.

use async_trait::async_trait;

use crate::diagnostic::Diagnostic;
use crate::model::check::{Answer, Check, Subject};

#[async_trait]
pub trait Checks: Send + Sync {
    /// Makes one attempt, which ends within the check's `timeout`. Dropping the future ends whatever it started.
    async fn attempt(&self, check: &Check, subject: &Subject) -> Answer;

    /// Why no attempt could pass, as far as that shows without making one: a variable that is unset, for example.
    async fn obstacle(&self, _check: &Check) -> Option<Diagnostic> {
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
