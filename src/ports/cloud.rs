//! The cloud, split so that planning is handed nothing that can write.

use async_trait::async_trait;

use super::Result;
use super::groups::{AutoScaling, Groups};
use super::identity::{Eks, Iam};
use super::lookups::{Launching, Lookups};
use crate::model::write::{Write, Written};

/// Reads, by subject. Each follows every page, and asks nothing when given nothing.
///
/// `None`, or absence from a collection, means that the service said so. A failed read is an error.
pub trait CloudRead: Groups {
    fn lookups(&self) -> &dyn Lookups;
    fn launching(&self) -> &dyn Launching;
    fn auto_scaling(&self) -> &dyn AutoScaling;
    fn iam(&self) -> &dyn Iam;
    fn eks(&self) -> &dyn Eks;
}

#[async_trait]
pub trait CloudWrite: Send + Sync {
    /// Makes one change, waiting out throttling, contention and IAM's propagation up to a deadline.
    ///
    /// Removing what is already gone succeeds. Creating what exists fails, unless it is this very call's
    /// work and only the reply was lost.
    async fn write(&self, write: &Write) -> Result<Written>;
}

pub trait Cloud: CloudRead + CloudWrite {}

impl<T: CloudRead + CloudWrite> Cloud for T {}
