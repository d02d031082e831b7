//! A team's own checks: what is asked, when, about which node, and what came back.

use std::collections::BTreeSet;
use std::time::Duration;

use super::ids::{GroupName, InstanceId, NodeName, PoolName};

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// Unique in its pool.
    pub name: String,
    pub when: BTreeSet<When>,
    pub probe: Probe,
    /// How long it is repeated before it has failed.
    pub timeout: Duration,
    /// The pause between the end of one attempt and the next.
    pub interval: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum When {
    NodeReady,
    BeforeDrain,
    AfterDrain,
    Soak,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Probe {
    Command(Vec<String>),
}

/// The node that an attempt is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub when: When,
    pub pool: PoolName,
    pub group: GroupName,
    pub node: NodeName,
    pub instance: InstanceId,
    pub zone: String,
}

/// The result of one attempt. Its text is one short line with no secret in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Passed,
    /// It answered, and said no.
    Failed(String),
    /// It could not be asked, timed out, or had no data.
    Unknown(String),
}
