//! A cloud and a cluster in virtual time, behind the same ports as the real ones.
//!
//! Nothing runs in the background: each call first plays the events that have come due. Under tokio's paused
//! clock, the same seed and the same calls give the same history. Tests get more controls from `trial`.

mod addon;
mod cloud;
mod cluster;
pub mod controllers;
mod groups;
mod load;
mod node_groups;
pub mod nodes;
pub mod pods;
mod resources;
pub mod scaling;
pub mod scheduler;
#[cfg(test)]
mod tests;
mod volumes;
pub mod workload;
pub mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use self::load::ClusterCopy;
use self::world::{Shape, World};
use crate::model::cluster::{Lease, NodePatch, PodId};
use crate::model::facts::Facts;
use crate::model::fingerprint::Fingerprint;
use crate::model::ids::{GroupName, InstanceId, NodeName};
use crate::model::labels::{Labels, Taint};
use crate::model::live::{Live, Machine};
use crate::model::object::ObjectWrite;
use crate::model::write::Write;
use crate::ports::{Clock, Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// From a launch being asked for to its node being Ready. A warm instance takes a third of it.
    pub boot: Duration,
    /// From an eviction to the pod being gone, and from a pod being scheduled to its being Ready.
    pub drain: Duration,
    /// How long an instance behind a load balancer takes to enter Standby.
    pub deregistration: Duration,
    /// Whether Standby brings a replacement when the group already lists `maxSize` instances. AWS does not say.
    pub standby_launches_at_max: bool,
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            boot: Duration::from_secs(90),
            drain: Duration::from_secs(30),
            deregistration: Duration::from_secs(300),
            standby_launches_at_max: true,
            seed: 0,
        }
    }
}

/// A write through one of the ports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    Cloud(Write),
    PatchNode(NodeName, NodePatch),
    DeleteNode(NodeName),
    Evict(PodId),
    DeletePod(PodId),
    SurgePod(PodId),
    RestorePod(PodId),
    PutLease(String, Lease),
    Object(ObjectWrite),
}

/// A handle on one simulated world; its clones share that world.
#[derive(Clone)]
pub struct Sim {
    pub clock: Clock,
    world: Arc<Mutex<World>>,
}

impl Sim {
    /// An empty account and cluster, whose look-ups are answered from `facts`.
    pub fn new(clock: Clock, facts: &Facts, settings: Settings) -> Self {
        Self { clock, world: Arc::new(Mutex::new(World::new(clock.now(), facts.clone(), settings))) }
    }

    /// Changes [`Settings::boot`] for the instances that launch from now on.
    pub fn set_boot(&self, boot: Duration) {
        self.world().settings.boot = boot;
    }

    /// Adds to what look-ups find. Where both have an answer, `facts` wins.
    pub fn learn(&self, facts: &Facts) {
        self.world().learn(facts);
    }

    /// Starts from a copy of the cloud. Its running instances have no nodes until [`Self::load_cluster`].
    pub fn load(&self, live: &Live) {
        self.world().load(live);
    }

    /// Gives loaded instances their real ages and addresses, by which nodes without a providerID are matched.
    /// It goes between [`Self::load`] and [`Self::load_cluster`].
    pub fn load_machines(&self, machines: &BTreeMap<InstanceId, Machine>) {
        self.world().load_machines(machines);
    }

    /// Starts from a copy of the cluster. Budgets keep their slack, whether or not all their pods are given.
    pub fn load_cluster(&self, copy: &ClusterCopy) {
        self.world().load_cluster(copy);
    }

    /// What nodes register with when they launch from a version that has this fingerprint.
    pub fn shape(&self, fingerprint: &Fingerprint, labels: Labels, taints: Vec<Taint>) {
        self.world().shapes.insert(fingerprint.to_string(), Shape { labels, taints });
    }

    /// Finishes at once whatever is booting, starting or stopping, and counts [`Self::lowest_ready`] from there.
    pub fn settle(&self) {
        self.world().settle();
    }

    /// Gives each node the one small pod of a Deployment that can surge, so that draining it takes time.
    pub fn add_sample_pods(&self) {
        self.world().add_sample_pods();
    }

    /// The fewest Ready, uncordoned nodes that the group has had.
    pub fn lowest_ready(&self, group: &GroupName) -> Option<usize> {
        let world = self.world();
        world.lowest.get(group).copied().or_else(|| world.serving(group))
    }

    /// From now on [`Self::lowest_ready`] of any of `groups` is that of all together, as when one replaces another.
    pub fn count_as_one(&self, groups: &BTreeSet<GroupName>) {
        let mut world = self.world();
        world.counted_with.extend(groups.iter().map(|group| (group.clone(), groups.clone())));
        world.reset_lowest();
    }

    pub fn reset_lowest(&self) {
        self.world().reset_lowest();
    }

    /// The world as it is now.
    pub fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.world.lock().unwrap_or_else(PoisonError::into_inner);
        world.catch_up(self.clock.now());
        world
    }
}

/// Outside tests, nothing comes between a port and the world.
#[cfg(not(test))]
impl Sim {
    fn read<T>(&self, _action: &str, read: impl FnOnce(&World) -> T) -> Result<T> {
        Ok(read(&self.world()))
    }

    async fn change<T>(&self, _call: Call, change: impl FnOnce(&mut World) -> Result<T>) -> Result<T> {
        change(&mut self.world())
    }
}

fn refusal(action: &str, message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Refused, action, message)
}

fn refuse_if(broken: bool, action: &str, message: &str) -> Result<()> {
    if broken { Err(refusal(action, message)) } else { Ok(()) }
}
