//! What the user asked of a run.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::ids::{InstanceId, PoolName};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Empty for every pool.
    pub only: BTreeSet<PoolName>,
    pub allow_delete: bool,
    /// Apply a commit though a later one has been applied.
    pub allow_older: bool,
    /// The commit has just been fetched from the branch that is applied.
    pub at_tip: bool,
    /// Neither a person nor a new commit has started the run.
    pub unattended: bool,
    pub show_user_data: bool,
    /// Spend a call on each role to find inline policies that are not ours.
    pub thorough: bool,
    /// Spend a call on each warm pool to list its instances.
    pub all_warm_instances: bool,
    /// Point groups at their versions, and touch no node.
    pub skip_rollout: bool,
    /// Raise minimums and maximums, and do nothing else.
    pub only_grow: bool,
    /// Take our tags off the pools, and do nothing else.
    pub release: bool,
    /// Plan nothing, so that nothing in the plan can be refused.
    pub only_read: bool,
    /// The world was built from a file, so it lacks whatever was made elsewhere.
    pub simulated: bool,
    /// Leave the add-on out, for a command that is about nodes.
    pub pools_only: bool,
    /// The pools whose waiting canaries this run approves.
    pub approve: BTreeSet<PoolName>,
    pub approve_all: bool,
    /// Present for `roll`, which does nothing but replace nodes.
    pub request: Option<Request>,
    /// Present for `scale`, which changes nothing but sizes.
    pub scale: Option<Scale>,
}

/// Which nodes `roll` was asked to replace. With neither `all` nor `nodes`, the outdated ones.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub all: bool,
    pub nodes: BTreeSet<InstanceId>,
    pub spared: BTreeSet<InstanceId>,
    /// Try a version again whose canary has failed.
    pub retry: bool,
    /// Ignore maintenance windows and, if `nodes` is given, a pause too.
    pub now: bool,
    /// Replace no nodes; only finish rolling back an aborted rollout.
    pub abort: bool,
    /// `--resume` only has to lift the pause, so a pool with unapplied changes is left for `apply` without an error.
    pub resume: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Scale {
    /// An omitted size stays as it is, unless it has to move to keep the minimum at or below the maximum.
    Set { min: Option<u32>, max: Option<u32>, lasts: Duration },
    /// Go back to the file's sizes.
    Clear,
}

impl Request {
    pub fn asks_for(&self, instance: &InstanceId) -> bool {
        (self.all || self.nodes.contains(instance)) && !self.spared.contains(instance)
    }

    /// Naming some nodes spares the others.
    pub fn spares(&self, instance: &InstanceId) -> bool {
        self.spared.contains(instance) || (self.names_nodes() && !self.nodes.contains(instance))
    }

    pub fn names_nodes(&self) -> bool {
        !self.nodes.is_empty()
    }
}

impl Options {
    pub fn includes(&self, pool: &PoolName) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| pool.goes_by(name))
    }

    pub fn approves(&self, pool: &PoolName) -> bool {
        self.includes(pool) && (self.approve_all || self.approve.iter().any(|name| pool.goes_by(name)))
    }

    /// Whether the run applies the whole file, unlike `release`, `roll`, `scale` and `--only-grow`.
    pub fn applies_file(&self) -> bool {
        !self.release && !self.only_grow && self.request.is_none() && self.scale.is_none()
    }

    pub fn includes_addon(&self) -> bool {
        self.only.is_empty() && !self.pools_only && self.applies_file()
    }

    pub fn reads_inline_policies(&self) -> bool {
        self.thorough || self.allow_delete
    }

    /// Whether this is a `roll` whose request satisfies `asks`.
    pub fn requests(&self, asks: impl FnOnce(&Request) -> bool) -> bool {
        self.request.as_ref().is_some_and(asks)
    }
}
