//! What keeps a change from going on, without the nodes, pods, counts and times that differ from run to run.

use std::collections::BTreeSet;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holdup {
    /// A team's own check, by name.
    Check(String),
    /// A PodDisruptionBudget, by namespace and name.
    Budget(String),
    /// Another kind of thing that keeps a pod on its node.
    Obstacle(&'static str),
    /// A call that failed, as its permission is spelled.
    Call(String),
    /// The run was cut short.
    Interrupted,
    /// The same change has gone wrong in another pool.
    OtherPool,
    /// No run tries again before `roll --retry` or a commit.
    NeedsRetry,
    NeedsAllowDelete,
}

/// Empty where the type of the error says all that is known.
pub type Holdups = BTreeSet<Holdup>;

impl Holdup {
    /// Digests of it are stored, so a changed key repeats a notification once.
    pub fn key(&self) -> String {
        match self {
            Self::Check(name) => format!("check {name}"),
            Self::Budget(name) => format!("budget {name}"),
            Self::Obstacle(kind) => format!("obstacle {kind}"),
            Self::Call(action) => format!("call {action}"),
            Self::Interrupted => "interrupted".to_owned(),
            Self::OtherPool => "other pool".to_owned(),
            Self::NeedsRetry => "retry".to_owned(),
            Self::NeedsAllowDelete => "allow-delete".to_owned(),
        }
    }
}
