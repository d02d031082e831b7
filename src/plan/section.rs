//! The parts of a pool that are digested apart, so that an edit by hand can be told from an unapplied commit.

use std::cell::OnceCell;

use serde::Serialize;

use crate::model::desired::DesiredPool;
use crate::model::digest;
use crate::model::plan::{Change, Kind, Origin, Phase};
use crate::model::spec::{GroupOptions, GroupSpec};

pub const DIGITS: usize = 12;

/// Stands in for the digest of a section that is only partly applied.
pub const UNFINISHED: &str = "unfinished";

/// Each part of a pool has its own digest, so a new label in git does not hide a role edited by hand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Identity,
    Template,
    Group,
    WarmPool,
}

impl Section {
    /// In stored order.
    pub const ALL: [Self; 4] = [Self::Identity, Self::Template, Self::Group, Self::WarmPool];

    /// The section that `change` leaves unfinished by being pending. Node changes have no section, because nodes carry
    /// their own fingerprints.
    pub fn left_open_by(change: &Change) -> Option<Self> {
        if change.pending.is_none() || change.origin == Origin::Edited {
            return None;
        }
        Some(match change.kind {
            Kind::Role | Kind::InstanceProfile | Kind::AccessEntry => Self::Identity,
            Kind::LaunchTemplate => Self::Template,
            Kind::AutoScalingGroup if change.phase == Phase::Rollout => Self::Template,
            Kind::AutoScalingGroup => Self::Group,
            Kind::WarmPool => Self::WarmPool,
            _ => return None,
        })
    }

    pub fn digest(self, pool: &DesiredPool) -> String {
        match self {
            Self::Identity => digest::of_value(&(&pool.names.role, &pool.role, &pool.access_entry), DIGITS),
            Self::Template => digest::of_value(&(&pool.template, &pool.stamp), DIGITS),
            Self::Group => {
                digest::of_value(&(&pool.names.group, WithOptions::of(pool), &pool.tags, &pool.hooks), DIGITS)
            }
            Self::WarmPool => digest::of_value(&pool.warm_pool, DIGITS),
        }
    }
}

/// One object, so that a pool that gives no option has the digest of its group alone.
#[derive(Serialize)]
struct WithOptions<'a> {
    #[serde(flatten)]
    group: &'a GroupSpec,
    #[serde(flatten)]
    options: &'a GroupOptions,
}

impl<'a> WithOptions<'a> {
    fn of(pool: &'a DesiredPool) -> Self {
        Self { group: &pool.group, options: &pool.group_options }
    }
}

/// The digest of each [`Section`] of a pool. Nearly every step asks for one, so each is made once.
#[derive(Default)]
pub struct Digests(pub [OnceCell<String>; Section::ALL.len()]);
