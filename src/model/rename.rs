//! A pool whose resources bear another pool's name.

use std::collections::BTreeSet;

use super::ids::PoolName;

/// What a rename has yet to write. [`super::live::Live`] shows these resources as they are once it is done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rename {
    /// The pool's former name, and those of any rename that was interrupted before this one.
    pub from: BTreeSet<PoolName>,
    /// The name that the group bears, unless it has the new one.
    pub group: Option<PoolName>,
    pub templates: Vec<Misnamed>,
    pub profiles: Vec<Misnamed>,
    pub roles: Vec<Misnamed>,
}

/// A resource, and the pool that its tags name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misnamed {
    pub name: String,
    pub pool: PoolName,
}
