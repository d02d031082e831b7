//! Reads what a decision about a group's nodes asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::observe::each;
use crate::model::cluster::{Hosts, Node, Pod};
use crate::model::ids::InstanceId;
use crate::model::job::Job;
use crate::model::live::{Group, Lifecycle, Machine};
use crate::model::workload::{PodQuery, Service};
use crate::ports::{CloudRead, ClusterRead, Result, Select};
use crate::rollout::inventory::{Inventory, Read};
use crate::rollout::{Need, NodeIndex, Snapshot, marks};

/// How long to cache reads that are costly and seldom change.
const KEPT_FOR: Duration = Duration::from_secs(30);

/// Up to this many nodes, a search of every pod is cheap enough to make each time.
const FEW_NODES: usize = 50;

pub struct Reader<'a> {
    cloud: &'a dyn CloudRead,
    cluster: &'a dyn ClusterRead,
    /// Kept because EC2 can forget a new instance for a moment.
    machines: BTreeMap<InstanceId, Machine>,
    hosts: Option<Hosts>,
    kept: Kept,
    kept_since: Instant,
}

#[derive(Default)]
struct Kept {
    services: Read<Vec<Service>>,
    daemon_sets: Read<Vec<Pod>>,
    searches: BTreeMap<PodQuery, Vec<Arc<Pod>>>,
}

impl<'a> Reader<'a> {
    pub fn new(cloud: &'a dyn CloudRead, cluster: &'a dyn ClusterRead) -> Self {
        let (machines, hosts, kept) = Default::default();
        Self { cloud, cluster, machines, hosts, kept, kept_since: Instant::now() }
    }

    /// Adds the nodes to `snapshot`. The nodes of the instances `at_hand` are read from the API server, not a cache.
    pub async fn read_nodes(
        &mut self,
        snapshot: &mut Snapshot,
        at_hand: BTreeSet<&InstanceId>,
        terminated: &BTreeSet<InstanceId>,
    ) -> Result<()> {
        let (cluster, group) = (self.cluster, &snapshot.group);
        let mut nodes = cluster.nodes().await?;
        let index = NodeIndex::new(&nodes);
        let mut in_doubt = index.in_doubt(group);
        in_doubt.extend(self.departed(group, &nodes, &index));
        in_doubt.extend(terminated.iter().filter(|id| !self.machines.get(id).is_some_and(|it| it.gone)).cloned());
        self.machines.extend(self.cloud.machines(&in_doubt).await?);
        let names: BTreeSet<_> =
            at_hand.iter().filter_map(|id| Some(index.node(id, &self.machines)?.name.clone())).collect();
        let fresh = each(names, |name| async move { cluster.node(&name).await }).await?;
        nodes.retain_mut(|node| {
            fresh.get(&node.name).is_none_or(|fresh| fresh.as_ref().map(|fresh| *node = fresh.clone()).is_some())
        });
        if self.kept_since.elapsed() >= KEPT_FOR {
            (self.kept, self.kept_since) = (Kept::default(), Instant::now());
        }
        let Kept { services, daemon_sets, searches } = &self.kept;
        let (services, daemon_sets, pods) = (services.clone(), daemon_sets.clone(), searches.clone());
        snapshot.cluster = Inventory { nodes, services, daemon_sets, pods, ..Inventory::default() };
        (snapshot.has_cluster, snapshot.earlier_hosts) = (true, self.hosts.clone());
        snapshot.machines.clone_from(&self.machines);
        Ok(())
    }

    /// The instances that have left the group and may have a drained Node, which is deleted once the machine is gone.
    fn departed(&self, group: &Group, nodes: &[Arc<Node>], index: &NodeIndex<'_>) -> BTreeSet<InstanceId> {
        let drained = |node: &Node| {
            marks::group(node) == Some(group.name.as_str()) && marks::stage(node) == Some(marks::Stage::Draining)
        };
        let named = nodes.iter().filter(|node| drained(node)).filter_map(|node| node.instance.as_ref());
        let leaving = group.instances.iter().filter(|it| it.state == Lifecycle::Leaving).map(|it| &it.id);
        let by_address = self.machines.keys().filter(|id| index.node(id, &self.machines).is_some_and(drained));
        let running: BTreeSet<_> = group.running().map(|instance| &instance.id).collect();
        let unknown = leaving.filter(|id| !self.machines.contains_key(id));
        named.chain(by_address).chain(unknown).filter(|id| !running.contains(id)).cloned().collect()
    }

    /// Makes a decision, reading whatever it turns out to need.
    pub async fn decide<T>(
        &mut self,
        job: &Job,
        snapshot: &mut Snapshot,
        decide: impl Fn(&Snapshot) -> std::result::Result<T, Need>,
    ) -> Result<T> {
        loop {
            match decide(snapshot) {
                Ok(decision) => return Ok(decision),
                Err(need) => self.supply(job, snapshot, need).await?,
            }
        }
    }

    async fn supply(&mut self, job: &Job, snapshot: &mut Snapshot, need: Need) -> Result<()> {
        let (cluster, known) = (self.cluster, &mut snapshot.cluster);
        match need {
            Need::Pods(queries) => {
                let pods = each(queries, |query| async move { cluster.pods(&query).await }).await?;
                let costly = |query: &PodQuery| matches!(query, PodQuery::WithWideAntiAffinity { .. });
                let searches = pods.iter().filter(|(query, _)| known.nodes.len() > FEW_NODES && costly(query));
                self.kept.searches.extend(searches.map(|(query, pods)| (query.clone(), pods.clone())));
                known.pods.extend(pods);
            }
            Need::Workloads(ids) => {
                let mut workloads = cluster.workloads(&ids).await?;
                known
                    .workloads
                    .extend(ids.into_iter().map(|id| (id.clone(), workloads.remove(&id).unwrap_or_default())));
            }
            Need::Budgets(namespaces) => {
                let mut budgets: BTreeMap<_, _> = namespaces.iter().map(|name| (name.clone(), Vec::new())).collect();
                for budget in cluster.budgets(&namespaces).await? {
                    budgets.entry(budget.namespace.clone()).and_modify(|theirs| theirs.push(budget));
                }
                known.budgets.extend(budgets);
            }
            Need::Claims(ids) => known.claims.extend(cluster.claims(&ids).await?),
            Need::AttachLimits => known.attach_limits = cluster.attach_limits().await?.into(),
            Need::Attachments => known.attachments = cluster.attachments().await?.into(),
            Need::DaemonSets => {
                known.daemon_sets = cluster.daemon_sets().await?.into();
                self.kept.daemon_sets = known.daemon_sets.clone();
            }
            Need::Services => {
                known.services = cluster.services().await?.into();
                self.kept.services = known.services.clone();
            }
            Need::Fallbacks => {
                let names = job.fallbacks.iter().map(ToString::to_string).collect();
                snapshot.fallbacks = Some(self.cloud.groups(&Select::Named(names)).await?);
            }
            Need::Hosts => {
                snapshot.hosts = Some(cluster.hosts().await?);
                self.hosts.clone_from(&snapshot.hosts);
            }
        }
        Ok(())
    }
}
