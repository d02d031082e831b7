//! Finds a node for the replacement of a moved pod (its stand-in), by the rules of kube-scheduler's filters.
//!
//! It is first fit: it shows that there is a place, not which one the scheduler will pick. It never counts on
//! preemption, or on a terminating pod to free what it holds on a node that stays.

mod affinity;
mod future;
mod node_info;
mod obstacle;
mod reads;
mod spread;
#[cfg(test)]
mod tests;
mod volumes;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use self::affinity::Neighbours;
pub use self::future::future_node;
use self::node_info::{NodeInfo, Origin, PodInfo};
use self::obstacle::Obstacle;
use self::spread::{CountsBySpread, Skew};
use self::volumes::Volumes;
pub use self::volumes::tie;
use super::inventory::{Inventory, Need};
use crate::model::cluster::{Node, Pod, PodId};
use crate::model::ids::NodeName;

/// The fewest nodes whose pods are read at once when more room has to be found.
const READ_AHEAD: usize = 8;

/// How many nodes' pods may be read without finding room, plus two per emptied node. Bounds reads in a large cluster.
const SEARCH_LIMIT: usize = 200;

/// Whether a pod has a place. The strings are printed after a colon, and call the pod "it".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fit {
    Fits,
    OncePoolGrows,
    /// The pod fits only once an emptied node is gone, because a topology spread or anti-affinity still counts that
    /// node. A pool may have to grow as well. Never the answer for [`Move::Surge`], which keeps the old pod on its
    /// node.
    OnceNodeIsGone,
    CannotTell(String),
    Nowhere(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// The old pod is ignored, unless it can keep its stand-in Pending (see `affinity::lingers`).
    Evict,
    /// The old pod stays, without its `pod-template-hash` label, while the new one is placed.
    Surge,
}

/// A pool that an autoscaler can grow.
#[derive(Clone, Debug)]
pub struct Growth {
    /// The pool's next node in each of its zones. The cloud picks the zone, so a pod has to fit them all.
    pub models: Vec<Node>,
    /// How many nodes it can add.
    pub headroom: usize,
}

/// The cluster as pods are moved in it, one by one.
pub struct Placement<'a> {
    layout: Layout<'a>,
    /// How many of the layout's `node_infos` are candidates. The rest belong to `additions`.
    candidates: usize,
    growth: Vec<Growth>,
    additions: Vec<Addition>,
    by_spread: CountsBySpread<'a>,
    /// How many existing nodes had their pods read and were given no pod.
    searched_in_vain: usize,
    searched: usize,
}

/// Which pod is where.
struct Layout<'a> {
    inventory: &'a Inventory,
    emptied: BTreeSet<NodeName>,
    node_infos: Vec<NodeInfo<'a>>,
    holds: Vec<Hold<'a>>,
    /// The old pods of `holds`.
    moved: BTreeMap<&'a PodId, Move>,
    /// Planned pods with anti-affinity wider than one host, each with its index in `node_infos`.
    repellers: Vec<(PodInfo<'a>, usize)>,
}

/// A place reserved for a stand-in.
struct Hold<'a> {
    pod_info: PodInfo<'a>,
    how: Move,
    /// The indices of one candidate, or of an [`Addition`]'s nodes.
    node_infos: Range<usize>,
}

/// One node that a pool would add, with a `NodeInfo` for each zone where it may launch.
struct Addition {
    pool: usize,
    node_infos: Range<usize>,
    used: bool,
}

/// One attempt to place a pod.
#[derive(Clone, Copy)]
struct Attempt<'a> {
    pod: &'a Pod,
    how: Move,
    /// The emptied nodes are taken to be gone, with whatever is still on them.
    without_emptied: bool,
}

/// What a node has to meet in one attempt.
struct Demands<'a, 'v> {
    pod_info: PodInfo<'a>,
    volumes: &'v Volumes<'a>,
    neighbours: Neighbours<'a>,
    skews: Vec<Skew<'a>>,
}

impl<'a> Placement<'a> {
    /// `candidates` are Ready and staying, in order of preference. A candidate missing from the inventory is a future
    /// node, and holds only DaemonSet pods. The `emptied` nodes are being drained, and count as cordoned.
    pub fn new(
        inventory: &'a Inventory,
        candidates: Vec<Cow<'a, Node>>,
        emptied: BTreeSet<NodeName>,
        growth: Vec<Growth>,
    ) -> Self {
        let node_info = |node: Cow<'a, Node>| {
            let origin = if inventory.node(&node.name).is_some() { Origin::Existing } else { Origin::Coming };
            NodeInfo::new(node, origin)
        };
        let node_infos: Vec<_> =
            candidates.into_iter().filter(|node| !emptied.contains(&node.name)).map(node_info).collect();
        Self {
            candidates: node_infos.len(),
            layout: Layout { inventory, emptied, node_infos, holds: vec![], moved: BTreeMap::new(), repellers: vec![] },
            growth,
            additions: Vec::new(),
            by_spread: CountsBySpread::default(),
            searched_in_vain: 0,
            searched: 0,
        }
    }

    /// Assumes that no pool grows. Call this before placing the first pod.
    pub fn forgo_growth(&mut self) {
        self.growth.clear();
    }

    /// Finds a place for the pod that will stand in for `pod`, and holds it against later calls. `pod` may itself be
    /// unscheduled. `allowed` is asked about candidates, not about the nodes that a pool would add.
    ///
    /// Asking again for the same pod gives up its earlier place. A pod with an affinity can only follow a pod that
    /// has been placed before it.
    pub fn place(&mut self, pod: &'a Pod, how: Move, allowed: &dyn Fn(&Node) -> bool) -> Result<Fit, Need> {
        self.layout.need_for(pod)?;
        self.release(pod);
        let volumes = Volumes::of(self.layout.inventory, pod)?;
        if let Some(why) = volumes.forbid(how) {
            return Ok(Fit::Nowhere(why));
        }
        let allowed = |node: &Node| pod.node.as_ref() != Some(&node.name) && allowed(node);
        self.layout.furnish(0..self.candidates, pod)?;

        let attempt = Attempt { pod, how, without_emptied: false };
        let demands = self.demands(attempt, &volumes)?;
        let mut found = self.search(&demands, &allowed)?;
        if found.is_none() && how == Move::Evict && demands.involves_other_nodes() && !self.layout.emptied.is_empty() {
            let later = self.demands(Attempt { without_emptied: true, ..attempt }, &volumes)?;
            found = self.search(&later, &allowed)?.map(|(node_infos, _)| (node_infos, Fit::OnceNodeIsGone));
        }
        let Some((node_infos, fit)) = found else { return self.explain(&demands, &allowed).map(Fit::Nowhere) };
        self.hold(Hold { pod_info: demands.pod_info, how, node_infos });
        Ok(pod.constraints.opaque.clone().or(volumes.doubt).map_or(fit, Fit::CannotTell))
    }

    fn demands<'v>(&mut self, attempt: Attempt<'a>, volumes: &'v Volumes<'a>) -> Result<Demands<'a, 'v>, Need> {
        Ok(Demands {
            pod_info: PodInfo::standing_in_for(attempt.pod),
            volumes,
            neighbours: Neighbours::of(&self.layout, attempt)?,
            skews: self.by_spread.skews(&self.layout, attempt)?,
        })
    }

    fn search(
        &mut self,
        demands: &Demands<'a, '_>,
        allowed: &dyn Fn(&Node) -> bool,
    ) -> Result<Option<(Range<usize>, Fit)>, Need> {
        let inventory = self.layout.inventory;
        let suits = |node_info: &NodeInfo<'a>| {
            node_info.has_room_for(demands.pod_info.pod)
                && allowed(&node_info.node)
                && demands.outside(node_info).is_none()
        };
        for index in 0..self.candidates {
            let Some((node_info, rest)) = self.layout.node_infos[index..self.candidates].split_first_mut() else {
                break;
            };
            if !suits(node_info) {
                continue;
            }
            if !node_info.is_known() {
                let reads_left = (SEARCH_LIMIT + 2 * self.layout.emptied.len()).saturating_sub(self.searched_in_vain);
                match inventory.pods_on(&node_info.node) {
                    Ok(pods) => node_info.fill(pods.iter().map(AsRef::as_ref)),
                    Err(_) if reads_left == 0 => continue,
                    Err(need) => {
                        // The decision restarts after each read, so double the batch to keep restarts few.
                        let batch = READ_AHEAD.max(self.layout.emptied.len()).max(self.searched).min(reads_left);
                        let ahead = rest.iter().filter(|other| !other.is_known() && suits(other));
                        let nodes =
                            [&*node_info].into_iter().chain(ahead).take(batch).map(|node_info| node_info.node.as_ref());
                        return Err(inventory.need_pods_on(nodes).err().unwrap_or(need));
                    }
                }
                self.searched += 1;
                self.searched_in_vain += 1;
            }
            if demands.inside(node_info, inventory)?.is_none() {
                return Ok(Some((index..index + 1, Fit::Fits)));
            }
        }
        Ok(self.grow(demands)?.map(|node_infos| (node_infos, Fit::OncePoolGrows)))
    }

    /// Tries the nodes that pools would add for earlier pods, and then one more of each pool.
    fn grow(&mut self, demands: &Demands<'a, '_>) -> Result<Option<Range<usize>>, Need> {
        for (pool, growth) in self.growth.iter().enumerate().filter(|(_, growth)| !growth.models.is_empty()) {
            let added = || self.additions.iter().filter(|addition| addition.pool == pool);
            if added().all(|addition| addition.used) && added().count() < growth.headroom {
                let start = self.layout.node_infos.len();
                let nodes = growth.models.iter().zip(start..).map(|(model, number)| future::numbered(model, number));
                self.layout.node_infos.extend(nodes.map(|node| NodeInfo::new(Cow::Owned(node), Origin::Possible)));
                self.additions.push(Addition { pool, node_infos: start..self.layout.node_infos.len(), used: false });
            }
        }
        self.layout.furnish(self.candidates..self.layout.node_infos.len(), demands.pod_info.pod)?;
        let (used, unused): (Vec<_>, Vec<_>) = self.additions.iter().partition(|addition| addition.used);
        'additions: for addition in used.into_iter().chain(unused) {
            for node_info in &self.layout.node_infos[addition.node_infos.clone()] {
                if !node_info.has_room_for(demands.pod_info.pod)
                    || demands.obstacle(node_info, self.layout.inventory)?.is_some()
                {
                    continue 'additions;
                }
            }
            return Ok(Some(addition.node_infos.clone()));
        }
        Ok(None)
    }

    fn hold(&mut self, hold: Hold<'a>) {
        for index in hold.node_infos.clone() {
            let node_info = &self.layout.node_infos[index];
            if node_info.origin == Origin::Existing && !node_info.holds_any() {
                self.searched_in_vain = self.searched_in_vain.saturating_sub(1);
            }
            self.layout.node_infos[index].hold(hold.pod_info.clone());
            self.layout.repellers.extend(hold.pod_info.repels_widely().then(|| (hold.pod_info.clone(), index)));
        }
        self.additions
            .iter_mut()
            .filter(|addition| addition.node_infos == hold.node_infos)
            .for_each(|it| it.used = true);
        self.layout.moved.insert(&hold.pod_info.pod.id, hold.how);
        self.layout.holds.push(hold);
    }

    fn release(&mut self, pod: &'a Pod) {
        if self.layout.moved.remove(&pod.id).is_some() {
            self.layout.holds.retain(|hold| hold.pod_info.pod.id != pod.id);
            self.layout.repellers.retain(|(pod_info, _)| pod_info.pod.id != pod.id);
            self.layout.node_infos.iter_mut().for_each(|node_info| node_info.release(&pod.id));
            self.by_spread = CountsBySpread::default();
        }
    }

    fn explain(&self, demands: &Demands<'a, '_>, allowed: &dyn Fn(&Node) -> bool) -> Result<String, Need> {
        let mut obstacles = BTreeSet::new();
        for node_info in self.layout.node_infos[..self.candidates].iter().filter(|node_info| allowed(&node_info.node)) {
            obstacles.extend(demands.obstacle(node_info, self.layout.inventory)?);
        }
        let growth = if self.growth.is_empty() { "" } else { ", and no pool is sure to add one that suits it" };
        Ok(format!("{}{growth}", obstacle::in_words(&obstacles, demands.volumes)))
    }
}

impl<'a> Demands<'a, '_> {
    fn involves_other_nodes(&self) -> bool {
        !self.skews.is_empty() || self.neighbours.repel_any()
    }

    fn obstacle(&self, node_info: &NodeInfo<'a>, inventory: &'a Inventory) -> Result<Option<Obstacle<'a>>, Need> {
        self.outside(node_info).map_or_else(|| self.inside(node_info, inventory), |obstacle| Ok(Some(obstacle)))
    }

    /// The first obstacle that can be found without reading the node's pods.
    fn outside(&self, node_info: &NodeInfo<'a>) -> Option<Obstacle<'a>> {
        let (pod, node) = (self.pod_info.pod, node_info.node.as_ref());
        (self.volumes.out_of_reach(node).map(Obstacle::Volume))
            .or_else(|| (!node.matches_any(&pod.node_terms)).then_some(Obstacle::Selector))
            .or_else(|| (!node_info::tolerates(pod, node, node.unschedulable)).then_some(Obstacle::Taint))
            .or_else(|| (!self.neighbours.attract_to(node_info)).then_some(Obstacle::Affinity))
            .or_else(|| self.neighbours.repel_from(node).then_some(Obstacle::AntiAffinity))
            .or_else(|| self.skews.iter().find(|skew| !skew.allows(node_info)).map(|skew| Obstacle::Spread(skew.key())))
    }

    fn inside(&self, node_info: &NodeInfo<'a>, inventory: &'a Inventory) -> Result<Option<Obstacle<'a>>, Need> {
        let obstacle = (!node_info.has_room_for(self.pod_info.pod))
            .then_some(Obstacle::Room)
            .or_else(|| (!node_info.is_known()).then_some(Obstacle::NotSearched))
            .or_else(|| node_info.taken_port(self.pod_info.pod).map(Obstacle::HostPort))
            .or_else(|| affinity::clash_on(node_info, &self.pod_info).then_some(Obstacle::AntiAffinity));
        match obstacle {
            Some(obstacle) => Ok(Some(obstacle)),
            None => Ok(self.volumes.unattachable(node_info, inventory)?.map(Obstacle::Attachment)),
        }
    }
}
