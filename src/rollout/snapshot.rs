//! A group and its cluster at one moment.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use super::inventory::Inventory;
use crate::model::cluster::{Hosts, Node};
use crate::model::ids::{InstanceId, PoolName};
use crate::model::live::{Group, LaunchFailure, Machine};
use crate::model::milestone::Milestone;
use crate::model::workload::WorkloadId;
use crate::model::write::GroupWrite;

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub now: Timestamp,
    pub group: Group,
    /// False when the run does without Kubernetes.
    pub has_cluster: bool,
    pub cluster: Inventory,
    /// Read for instances that no providerID names, whose node is not Ready, or that were drained or terminated.
    pub machines: BTreeMap<InstanceId, Machine>,
    /// Read while the group is short of instances.
    pub launch_failure: Option<LaunchFailure>,
    /// Read for a group with load balancers.
    pub healthy_targets: Option<BTreeSet<InstanceId>>,
    /// `hosts` as an earlier step read them. Only this process's own pod and node are sure to be unchanged.
    pub earlier_hosts: Option<Hosts>,
    /// When this run last moved a pod of each workload, in any pool.
    pub moved: Arc<BTreeMap<WorkloadId, Timestamp>>,
    /// Another pool of this run has a job under way, which is not itself waiting for other pools.
    pub others_at_work: bool,
    /// How the job has to end because its change has failed or was paused in another pool of this run.
    pub held: Option<super::End>,
    /// Another pool of this run with one of the job's `BeforeDrain` checks, which is asking it or draining a node.
    pub gate_taken_by: Option<PoolName>,
    /// `fallbacks` and `hosts` are read only when a [`super::Need`] asks for them.
    pub fallbacks: Option<Vec<Group>>,
    pub hosts: Option<Hosts>,
}

impl Snapshot {
    /// The milestone that each of `writes` means for its node.
    pub fn milestones(&self, writes: &[GroupWrite]) -> Vec<(String, Milestone)> {
        let index = LazyCell::new(|| NodeIndex::new(&self.cluster.nodes));
        let milestone = |write: &GroupWrite| {
            let (instance, milestone) = match write {
                GroupWrite::EnterStandby(instance) => (instance, Milestone::Surged),
                GroupWrite::Terminate { instance, .. } => (instance, Milestone::Terminated),
                _ => return None,
            };
            let node = index.node(instance, &self.machines);
            Some((node.map_or_else(|| instance.to_string(), |node| node.name.to_string()), milestone))
        };
        writes.iter().filter_map(milestone).collect()
    }
}

/// Finds an instance's node. Names are never used: they can be anything, and are reused.
pub struct NodeIndex<'a> {
    by_id: HashMap<&'a InstanceId, &'a Node>,
    /// Only nodes without a providerID. Overlooking one would make its instance seem to hold no pods.
    by_ip: HashMap<&'a str, &'a Node>,
}

impl<'a> NodeIndex<'a> {
    pub fn new(nodes: &'a [Arc<Node>]) -> Self {
        let mut index = Self { by_id: HashMap::new(), by_ip: HashMap::new() };
        // Where a dead node's object lingers beside a live one's, the Ready one wins, and else the newer.
        let mut nodes: Vec<_> = nodes.iter().collect();
        nodes.sort_by_key(|node| (node.ready, node.created));
        for node in nodes {
            match &node.instance {
                Some(id) => index.by_id.extend([(id, node.as_ref())]),
                None => index.by_ip.extend(node.internal_ips.iter().map(|ip| (ip.as_str(), node.as_ref()))),
            }
        }
        index
    }

    pub fn node(&self, id: &InstanceId, machines: &BTreeMap<InstanceId, Machine>) -> Option<&'a Node> {
        let by_ip = || self.by_ip.get(machines.get(id)?.private_ip.as_deref()?);
        self.by_id.get(id).or_else(by_ip).copied()
    }

    /// The running instances of `group` with no Ready node by providerID, whose machines therefore have to be read.
    pub fn in_doubt(&self, group: &Group) -> BTreeSet<InstanceId> {
        let ids = group.running().map(|instance| &instance.id);
        ids.filter(|id| self.by_id.get(id).is_none_or(|node| !node.ready)).cloned().collect()
    }
}
