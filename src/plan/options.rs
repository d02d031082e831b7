//! What the user asked of a run.

use std::collections::BTreeSet;

use crate::model::ids::{InstanceId, PoolName};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Empty for every pool.
    pub only: BTreeSet<PoolName>,
    pub allow_delete: bool,
    /// Spend a call on each role to report inline policies that are not ours.
    pub thorough: bool,
    /// Spend a call on each warm pool to list its instances.
    pub all_warm_instances: bool,
    /// Point groups at their versions, and touch no node.
    pub skip_rollout: bool,
    /// Take our tags off the pools, and do nothing else.
    pub release: bool,
    /// The world was built from a file, so it lacks whatever was made elsewhere.
    pub simulated: bool,
    /// Leave the add-on out, for a command that is about nodes.
    pub pools_only: bool,
    /// Present for `roll`, which does nothing but replace nodes.
    pub request: Option<Request>,
}

/// Which nodes `roll` was asked to replace. With neither `all` nor `nodes`, the outdated ones.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub all: bool,
    pub nodes: BTreeSet<InstanceId>,
    pub spared: BTreeSet<InstanceId>,
    /// Try a version again whose canary has failed.
    pub retry: bool,
}

impl Request {
    pub fn asks_for(&self, instance: &InstanceId) -> bool {
        (self.all || self.nodes.contains(instance)) && !self.spared.contains(instance)
    }

    /// Naming some nodes spares the others.
    pub fn spares(&self, instance: &InstanceId) -> bool {
        self.spared.contains(instance) || !(self.nodes.is_empty() || self.nodes.contains(instance))
    }

    /// Whether it asks for nothing beyond what is outdated.
    pub fn is_plain(&self) -> bool {
        !self.all && !self.retry && self.nodes.is_empty()
    }
}

impl Options {
    pub fn includes(&self, pool: &PoolName) -> bool {
        self.only.is_empty() || self.only.contains(pool)
    }

    pub fn includes_addon(&self) -> bool {
        self.only.is_empty() && !self.pools_only && !self.release && self.request.is_none()
    }
}
