//! What became of a plan.

use std::collections::BTreeSet;

use serde::Serialize;

use super::error_type::ErrorType;
use super::holdup::{Holdup, Holdups};
use super::ids::PoolName;
use super::plan::{Change, Pending, PendingReason, Plan};

/// A plan, and the result of each of its changes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(flatten)]
    pub plan: Plan,
    pub outcome: Outcome,
    /// In the order of `plan.changes`.
    pub results: Vec<Status>,
    /// The pools whose canary waits for approval, since this run or an earlier one.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub awaiting_approval: BTreeSet<PoolName>,
    /// The pools that this run rolled back, after a failure of the version or an abort.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub rolled_back: BTreeSet<PoolName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Unchanged,
    Applied,
    /// All that is left was put off by choice.
    Deferred,
    /// Work is left that somebody has to look at.
    Stopped,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "status", rename_all = "camelCase")]
pub enum Status {
    Done,
    Deferred {
        message: String,
    },
    Blocked {
        message: String,
        #[serde(skip)]
        error_type: ErrorType,
        #[serde(skip)]
        holdups: Holdups,
    },
    Failed {
        message: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        hint: Option<String>,
        #[serde(skip)]
        error_type: ErrorType,
        #[serde(skip)]
        holdups: Holdups,
    },
    /// Not tried, because of what became of another change.
    Skipped {
        message: String,
    },
}

impl From<&Pending> for Status {
    fn from(pending: &Pending) -> Self {
        let message = pending.message.clone();
        match pending.reason {
            PendingReason::Deferred => Self::Deferred { message },
            PendingReason::Blocked => Self::Blocked {
                message,
                error_type: pending.error_type,
                holdups: pending.holdup.iter().cloned().collect(),
            },
        }
    }
}

impl Status {
    pub fn blocked(message: impl Into<String>) -> Self {
        Self::Blocked { message: message.into(), error_type: ErrorType::Other, holdups: Holdups::new() }
    }

    /// The status of a change left unfinished because the run was stopped for `reason`.
    pub fn unfinished(change: &Change, reason: &str) -> Self {
        let (error_type, holdups) = (ErrorType::Other, [Holdup::Interrupted].into());
        change
            .pending
            .as_ref()
            .map_or_else(|| Self::Blocked { message: reason.to_owned(), error_type, holdups }, Self::from)
    }

    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Done => Outcome::Applied,
            Self::Deferred { .. } | Self::Skipped { .. } => Outcome::Deferred,
            Self::Blocked { .. } => Outcome::Stopped,
            Self::Failed { .. } => Outcome::Failed,
        }
    }

    /// A word for it, and the reason unless it is done.
    pub fn words(&self) -> (&'static str, Option<&str>) {
        match self {
            Self::Done => ("done", None),
            Self::Deferred { message } => ("deferred", Some(message)),
            Self::Blocked { message, .. } => ("stopped", Some(message)),
            Self::Failed { message, .. } => ("failed", Some(message)),
            Self::Skipped { message } => ("skipped", Some(message)),
        }
    }
}

impl Report {
    pub fn new(plan: Plan, results: Vec<Status>) -> Self {
        let outcome = results.iter().map(Status::outcome).max().unwrap_or(Outcome::Unchanged);
        let waiting = plan.changes.iter().filter(|it| it.pending.as_ref().is_some_and(|it| it.approval));
        let awaiting_approval = waiting.map(|change| change.pool.clone()).collect();
        Self { plan, outcome, results, awaiting_approval, rolled_back: BTreeSet::new() }
    }

    /// The report of a run that was stopped before its first write.
    pub fn not_started(plan: Plan, reason: &str) -> Self {
        let results = plan.changes.iter().map(|change| Status::unfinished(change, reason)).collect();
        Self::new(plan, results)
    }

    /// The changes that are not done.
    pub fn left(&self) -> impl Iterator<Item = (&Change, &Status)> {
        self.plan.changes.iter().zip(&self.results).filter(|(_, status)| **status != Status::Done)
    }

    /// One sentence on how the run ended.
    pub fn headline(&self) -> String {
        let total = self.results.len();
        let done = match (total, self.left().count()) {
            (1, 1) => "the one change is unfinished".to_owned(),
            (_, left) => format!("{} of {} done", total - left, super::words::count(total, "change")),
        };
        match self.outcome {
            Outcome::Unchanged => "Nothing to do.".to_owned(),
            Outcome::Applied => format!("Applied: {done}."),
            Outcome::Deferred if !self.awaiting_approval.is_empty() => {
                format!("Deferred: {done}; the rest waits for `poolwright roll --approve`.")
            }
            Outcome::Deferred => format!("Deferred: {done}; a later apply does the rest."),
            Outcome::Stopped => format!("Stopped safely: {done}; the next apply goes on from here."),
            Outcome::Failed => format!("Failed: {done}; the next apply goes on from here."),
        }
    }
}
