//! Where the pod that stands in for a moved one can run, by the rules of kube-scheduler's filters.
//!
//! It is first fit: it shows that there is a place, not which one the scheduler will pick. It never counts on
//! preemption, or on a terminating pod to free what it holds on a node that stays.

mod affinity;
mod future;
mod obstacle;
mod reads;
mod site;
mod spread;
#[cfg(test)]
mod tests;
mod volumes;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use self::affinity::Neighbours;
pub use self::future::future_node;
use self::obstacle::Obstacle;
use self::site::{Origin, Site, Tenant};
use self::spread::{Skew, Tallies};
use self::volumes::Volumes;
pub use self::volumes::tie;
use super::inventory::{Inventory, Need};
use crate::model::cluster::{Node, Pod, PodId};
use crate::model::ids::NodeName;

/// The fewest nodes whose pods are read at once when more room has to be found.
const READ_AHEAD: usize = 8;

/// How many nodes are looked into in vain at most, beyond two for each that is emptied. It bounds reads in a large
/// cluster.
const SEARCH_LIMIT: usize = 200;

/// The texts read after a colon, and call the pod "it".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fit {
    Fits,
    OncePoolGrows,
    /// A hard spread counts an emptied node as a domain, or this pod avoids one that is still there. A pool may
    /// have to grow as well. Never the answer for [`Move::Surge`], which keeps the old pod on its node.
    OnceNodeIsGone,
    CannotTell(String),
    Nowhere(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// The old pod counts no more, except for affinity rules under which the scheduler would not notice that it went.
    Evict,
    /// The old pod stays, without its `pod-template-hash` label, while the new one is placed.
    Surge,
}

/// A pool that an autoscaler can grow.
#[derive(Clone, Debug)]
pub struct Growth {
    /// Its next node in each of its zones. The cloud picks the zone, so a pod has to fit them all.
    pub models: Vec<Node>,
    /// How many nodes it can add.
    pub headroom: usize,
}

/// The cluster as pods are moved in it, one by one.
pub struct Placement<'a> {
    layout: Layout<'a>,
    /// So many of the sites are candidates. The rest belong to `additions`.
    candidates: usize,
    growth: Vec<Growth>,
    additions: Vec<Addition>,
    tallies: Tallies<'a>,
    /// The existing nodes that have been looked into, and have been given no pod.
    searched_in_vain: usize,
    searched: usize,
}

/// Which pod is where.
struct Layout<'a> {
    inventory: &'a Inventory,
    emptied: BTreeSet<NodeName>,
    sites: Vec<Site<'a>>,
    holds: Vec<Hold<'a>>,
    /// The old pods of `holds`.
    moved: BTreeMap<&'a PodId, Move>,
    /// The tenants of `sites` that repel pods from other nodes too and that no read shows, each with its site.
    repellers: Vec<(Tenant<'a>, usize)>,
}

/// A place that is kept for a stand-in.
struct Hold<'a> {
    tenant: Tenant<'a>,
    how: Move,
    /// One candidate, or the sites of an [`Addition`].
    sites: Range<usize>,
}

/// One node that a pool would add, as a site in each zone where it may land.
struct Addition {
    pool: usize,
    sites: Range<usize>,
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
    tenant: Tenant<'a>,
    volumes: &'v Volumes<'a>,
    neighbours: Neighbours<'a>,
    skews: Vec<Skew<'a>>,
}

impl<'a> Placement<'a> {
    /// `candidates` are Ready and staying, in order of preference. One that is not in the inventory is yet to come,
    /// and holds only the DaemonSets' pods that it would carry. `emptied` are being drained and will go: they are
    /// taken to be cordoned.
    pub fn new(
        inventory: &'a Inventory,
        candidates: Vec<Cow<'a, Node>>,
        emptied: BTreeSet<NodeName>,
        growth: Vec<Growth>,
    ) -> Self {
        let site = |node: Cow<'a, Node>| {
            let origin = if inventory.node(&node.name).is_some() { Origin::Existing } else { Origin::Coming };
            Site::new(node, origin)
        };
        let sites: Vec<_> = candidates.into_iter().filter(|node| !emptied.contains(&node.name)).map(site).collect();
        Self {
            candidates: sites.len(),
            layout: Layout { inventory, emptied, sites, holds: vec![], moved: BTreeMap::new(), repellers: vec![] },
            growth,
            additions: Vec::new(),
            tallies: Tallies::default(),
            searched_in_vain: 0,
            searched: 0,
        }
    }

    /// Counts on no pool to grow. It has to come before the first pod is placed.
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
            found = self.search(&later, &allowed)?.map(|(sites, _)| (sites, Fit::OnceNodeIsGone));
        }
        let Some((sites, fit)) = found else { return self.explain(&demands, &allowed).map(Fit::Nowhere) };
        self.hold(Hold { tenant: demands.tenant, how, sites });
        Ok(pod.constraints.opaque.clone().or(volumes.doubt).map_or(fit, Fit::CannotTell))
    }

    fn demands<'v>(&mut self, attempt: Attempt<'a>, volumes: &'v Volumes<'a>) -> Result<Demands<'a, 'v>, Need> {
        Ok(Demands {
            tenant: Tenant::standing_in_for(attempt.pod),
            volumes,
            neighbours: Neighbours::of(&self.layout, attempt)?,
            skews: self.tallies.skews(&self.layout, attempt)?,
        })
    }

    fn search(
        &mut self,
        demands: &Demands<'a, '_>,
        allowed: &dyn Fn(&Node) -> bool,
    ) -> Result<Option<(Range<usize>, Fit)>, Need> {
        let inventory = self.layout.inventory;
        let suits = |site: &Site<'a>| {
            site.has_room_for(demands.tenant.pod) && allowed(&site.node) && demands.outside(site).is_none()
        };
        for index in 0..self.candidates {
            let Some((site, rest)) = self.layout.sites[index..self.candidates].split_first_mut() else { break };
            if !suits(site) {
                continue;
            }
            if !site.is_known() {
                let reads_left = (SEARCH_LIMIT + 2 * self.layout.emptied.len()).saturating_sub(self.searched_in_vain);
                match inventory.pods_on(&site.node) {
                    Ok(pods) => site.fill(pods.iter().map(AsRef::as_ref)),
                    Err(_) if reads_left == 0 => continue,
                    Err(need) => {
                        // The decision is made again after each read, so each read is as large as all before it.
                        let batch = READ_AHEAD.max(self.layout.emptied.len()).max(self.searched).min(reads_left);
                        let ahead = rest.iter().filter(|other| !other.is_known() && suits(other));
                        let nodes = [&*site].into_iter().chain(ahead).take(batch).map(|site| site.node.as_ref());
                        return Err(inventory.need_pods_on(nodes).err().unwrap_or(need));
                    }
                }
                self.searched += 1;
                self.searched_in_vain += 1;
            }
            if demands.inside(site, inventory)?.is_none() {
                return Ok(Some((index..index + 1, Fit::Fits)));
            }
        }
        Ok(self.grow(demands)?.map(|sites| (sites, Fit::OncePoolGrows)))
    }

    /// Tries the nodes that pools would add for earlier pods, and then one more of each pool.
    fn grow(&mut self, demands: &Demands<'a, '_>) -> Result<Option<Range<usize>>, Need> {
        for (pool, growth) in self.growth.iter().enumerate().filter(|(_, growth)| !growth.models.is_empty()) {
            let added = || self.additions.iter().filter(|addition| addition.pool == pool);
            if added().all(|addition| addition.used) && added().count() < growth.headroom {
                let start = self.layout.sites.len();
                let nodes = growth.models.iter().zip(start..).map(|(model, number)| future::numbered(model, number));
                self.layout.sites.extend(nodes.map(|node| Site::new(Cow::Owned(node), Origin::Possible)));
                self.additions.push(Addition { pool, sites: start..self.layout.sites.len(), used: false });
            }
        }
        self.layout.furnish(self.candidates..self.layout.sites.len(), demands.tenant.pod)?;
        let (used, unused): (Vec<_>, Vec<_>) = self.additions.iter().partition(|addition| addition.used);
        'additions: for addition in used.into_iter().chain(unused) {
            for site in &self.layout.sites[addition.sites.clone()] {
                if !site.has_room_for(demands.tenant.pod) || demands.obstacle(site, self.layout.inventory)?.is_some() {
                    continue 'additions;
                }
            }
            return Ok(Some(addition.sites.clone()));
        }
        Ok(None)
    }

    fn hold(&mut self, hold: Hold<'a>) {
        for index in hold.sites.clone() {
            let site = &self.layout.sites[index];
            if site.origin == Origin::Existing && !site.holds_any() {
                self.searched_in_vain = self.searched_in_vain.saturating_sub(1);
            }
            self.layout.sites[index].hold(hold.tenant.clone());
            self.layout.repellers.extend(hold.tenant.repels_widely().then(|| (hold.tenant.clone(), index)));
        }
        self.additions.iter_mut().filter(|addition| addition.sites == hold.sites).for_each(|it| it.used = true);
        self.layout.moved.insert(&hold.tenant.pod.id, hold.how);
        self.layout.holds.push(hold);
    }

    fn release(&mut self, pod: &'a Pod) {
        if self.layout.moved.remove(&pod.id).is_some() {
            self.layout.holds.retain(|hold| hold.tenant.pod.id != pod.id);
            self.layout.repellers.retain(|(tenant, _)| tenant.pod.id != pod.id);
            self.layout.sites.iter_mut().for_each(|site| site.release(&pod.id));
            self.tallies = Tallies::default();
        }
    }

    fn explain(&self, demands: &Demands<'a, '_>, allowed: &dyn Fn(&Node) -> bool) -> Result<String, Need> {
        let mut obstacles = BTreeSet::new();
        for site in self.layout.sites[..self.candidates].iter().filter(|site| allowed(&site.node)) {
            obstacles.extend(demands.obstacle(site, self.layout.inventory)?);
        }
        let growth = if self.growth.is_empty() { "" } else { ", and no pool is sure to add one that suits it" };
        Ok(format!("{}{growth}", obstacle::in_words(&obstacles, demands.volumes)))
    }
}

impl<'a> Demands<'a, '_> {
    fn involves_other_nodes(&self) -> bool {
        !self.skews.is_empty() || self.neighbours.repel_any()
    }

    fn obstacle(&self, site: &Site<'a>, inventory: &'a Inventory) -> Result<Option<Obstacle<'a>>, Need> {
        self.outside(site).map_or_else(|| self.inside(site, inventory), |obstacle| Ok(Some(obstacle)))
    }

    /// What can be told without reading the node's pods.
    fn outside(&self, site: &Site<'a>) -> Option<Obstacle<'a>> {
        let (pod, node) = (self.tenant.pod, site.node.as_ref());
        (self.volumes.out_of_reach(node).map(Obstacle::Volume))
            .or_else(|| (!node.matches_any(&pod.node_terms)).then_some(Obstacle::Selector))
            .or_else(|| (!site::tolerates(pod, node, node.unschedulable)).then_some(Obstacle::Taint))
            .or_else(|| (!self.neighbours.attract_to(site)).then_some(Obstacle::Affinity))
            .or_else(|| self.neighbours.repel_from(node).then_some(Obstacle::AntiAffinity))
            .or_else(|| self.skews.iter().find(|skew| !skew.allows(site)).map(|skew| Obstacle::Spread(skew.key())))
    }

    fn inside(&self, site: &Site<'a>, inventory: &'a Inventory) -> Result<Option<Obstacle<'a>>, Need> {
        let obstacle = (!site.has_room_for(self.tenant.pod))
            .then_some(Obstacle::Room)
            .or_else(|| (!site.is_known()).then_some(Obstacle::NotSearched))
            .or_else(|| site.taken_port(self.tenant.pod).map(Obstacle::HostPort))
            .or_else(|| affinity::clash_on(site, &self.tenant).then_some(Obstacle::AntiAffinity));
        match obstacle {
            Some(obstacle) => Ok(Some(obstacle)),
            None => Ok(self.volumes.unattachable(site, inventory)?.map(Obstacle::Attachment)),
        }
    }
}
