//! What one run remembers between steps. Losing it costs time, and never safety.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::End;
use crate::model::cluster::PodId;
use crate::model::ids::InstanceId;
use crate::model::write::GroupWrite;

/// How many unscheduled pods each controller had before a drain, by the controller's uid.
pub type Backlog = BTreeMap<String, usize>;

#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub(super) began_at: Option<Timestamp>,
    /// When a node last moved on. The wait for the next is measured from here.
    pub(super) moved_at: Option<Timestamp>,
    /// The instances that served when the job began, and the new ones that have come to since.
    pub(super) veterans: Option<BTreeSet<InstanceId>>,
    pub(super) arrivals: BTreeSet<InstanceId>,
    /// The latest arrivals, which no drain has sent pods to yet.
    pub(super) unfilled: BTreeSet<InstanceId>,
    pub(super) past_gates: BTreeSet<InstanceId>,
    pub(super) proven: bool,
    pub(super) shielded_at: BTreeMap<InstanceId, Timestamp>,
    /// Chosen to surge.
    pub(super) claimed: BTreeSet<InstanceId>,
    /// Those of them whose surge has been sent. A write that seems to fail may still have been done.
    pub(super) maybe_in_standby: BTreeSet<InstanceId>,
    pub(super) drains: BTreeMap<InstanceId, Drain>,
    /// When the next node's pods last had no room beside those of the drains under way.
    pub(super) crowded_at: Option<Timestamp>,
    /// Nodes that are left serving, and why.
    pub(super) given_up: BTreeMap<InstanceId, String>,
    /// Of the pods from nodes that are gone, until they have all been scheduled.
    pub(super) displaced: Backlog,
    /// A node went before its replacement was there, so the job is not over until that one serves.
    pub(super) awaits_refill: bool,
    pub(super) failing_since: Option<Timestamp>,
    /// Since when the group has been at its maximum and launched nothing for a Standby node.
    pub(super) full_since: Option<Timestamp>,
    pub(super) raised_at: Option<Timestamp>,
    /// The group's own minimum and maximum, once the job has raised the maximum.
    pub own_sizes: Option<(u32, u32)>,
    pub(super) off_target_since: Option<Timestamp>,
    /// Nothing new starts, and the job ends this way once the drains under way are over.
    pub(super) ending: Option<End>,
    pub(super) refusals: BTreeMap<PodId, (Timestamp, String)>,
    pub(super) sent_to_standby: BTreeSet<InstanceId>,
    pub(super) terminated: BTreeSet<InstanceId>,
}

#[derive(Clone, Debug)]
pub(super) struct Drain {
    pub since: Timestamp,
    /// Keep the node until its pods are scheduled, so that they can come back if they cannot be.
    pub hold: bool,
    pub backlog: Backlog,
    pub emptied_at: Option<Timestamp>,
    pub forced: bool,
}

impl Memory {
    /// Notes a write that succeeded.
    pub fn wrote(&mut self, write: &GroupWrite, now: Timestamp) {
        match write {
            GroupWrite::EnterStandby(instance) => self.sent_to_standby.insert(instance.clone()),
            GroupWrite::Terminate { instance, .. } => self.terminated.insert(instance.clone()),
            _ => return,
        };
        self.moved_at = Some(now);
    }

    /// Notes an eviction that the API server refused.
    pub fn refused(&mut self, pod: PodId, reason: String, now: Timestamp) {
        self.refusals.insert(pod, (now, reason));
    }

    /// Whether this run has terminated `instance`, which reads may still list.
    pub fn has_terminated(&self, instance: &InstanceId) -> bool {
        self.terminated.contains(instance)
    }

    /// The instances whose nodes are about to be acted on, and so must not be read from a cache.
    pub fn at_hand(&self) -> impl Iterator<Item = &InstanceId> {
        self.drains.keys().chain(self.claimed.difference(&self.sent_to_standby))
    }
}
