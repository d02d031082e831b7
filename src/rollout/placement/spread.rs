//! Hard topology spread. Every node that has the labels is a domain, even one that takes no pods.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::node_info::{self, NodeInfo, Origin, PodInfo};
use super::{Attempt, Layout, Move, reads};
use crate::model::cluster::{Node, Pod, PodId};
use crate::model::scheduling::Spread;
use crate::model::workload::PodQuery;
use crate::rollout::inventory::Need;

/// Pods by domain. A domain that has none is left out.
type Counts = BTreeMap<String, usize>;

/// Counting takes a pass over every node, so the pods of a workload share one count, which follows their moves.
#[derive(Default)]
pub struct CountsBySpread<'a>(BTreeMap<PodQuery, Vec<DomainCounts<'a>>>);

struct DomainCounts<'a> {
    /// The pod that the count was made for, whose selectors and tolerations say which nodes count.
    pod: &'a Pod,
    spread: &'a Spread,
    without_emptied: bool,
    domains: usize,
    counts: Rc<Counts>,
    /// By domain, the pods placed on nodes that a pool may add there. Such a node may launch in another domain.
    possible: Rc<Counts>,
    /// The domain of each existing pod that is counted.
    counted: BTreeMap<&'a PodId, &'a str>,
    /// How many of the layout's holds are included in the counts.
    followed: usize,
}

/// One constraint, as it stands for one attempt.
pub struct Skew<'a> {
    spread: &'a Spread,
    counts: Rc<Counts>,
    possible: Rc<Counts>,
    /// The domain that has one pod less than `counts` says, because the old pod leaves it.
    vacated: Option<&'a str>,
    domains: usize,
    /// The number of pods in the emptiest domain.
    fewest: usize,
    counts_itself: bool,
}

impl<'a> CountsBySpread<'a> {
    pub fn skews(&mut self, layout: &Layout<'a>, attempt: Attempt<'a>) -> Result<Vec<Skew<'a>>, Need> {
        attempt.pod.constraints.spread.iter().map(|spread| self.skew(layout, attempt, spread)).collect()
    }

    fn skew(&mut self, layout: &Layout<'a>, attempt: Attempt<'a>, spread: &'a Spread) -> Result<Skew<'a>, Need> {
        let Some(query) = reads::of_spread(attempt.pod, spread) else {
            return Ok(DomainCounts::empty(attempt, spread).skew(attempt));
        };
        let by_spread = self.0.entry(query.clone()).or_default();
        let place = by_spread.iter().position(|it| it.serves(attempt, spread)).unwrap_or(by_spread.len());
        if place == by_spread.len() {
            by_spread.push(DomainCounts::count(layout, attempt, spread, query)?);
        }
        by_spread[place].follow(layout);
        Ok(by_spread[place].skew(attempt))
    }
}

impl<'a> DomainCounts<'a> {
    fn empty(attempt: Attempt<'a>, spread: &'a Spread) -> Self {
        Self {
            pod: attempt.pod,
            spread,
            without_emptied: attempt.without_emptied,
            domains: 0,
            counts: Rc::default(),
            possible: Rc::default(),
            counted: BTreeMap::new(),
            followed: 0,
        }
    }

    fn count(layout: &Layout<'a>, attempt: Attempt<'a>, spread: &'a Spread, query: PodQuery) -> Result<Self, Need> {
        let inventory = layout.inventory;
        let mut domain_counts = Self::empty(attempt, spread);
        let coming = || layout.node_infos.iter().filter(|node_info| node_info.origin == Origin::Coming);
        let nodes = inventory.nodes.iter().map(AsRef::as_ref).chain(coming().map(|node_info| node_info.node.as_ref()));
        domain_counts.domains =
            nodes.filter_map(|node| domain_counts.domain(layout, node)).collect::<BTreeSet<_>>().len();
        for pod in inventory.pods(query)?.iter().filter(|pod| pod.deleted_at.is_none()) {
            let node = pod.node.as_ref().and_then(|name| inventory.node(name));
            if let Some(domain) = node.and_then(|node| domain_counts.domain(layout, node)) {
                domain_counts.counted.insert(&pod.id, domain);
                add(&mut domain_counts.counts, domain);
            }
        }
        for node_info in coming() {
            node_info.own_pods().iter().for_each(|daemon| domain_counts.arrive(layout, daemon, node_info));
        }
        Ok(domain_counts)
    }

    fn serves(&self, attempt: Attempt<'a>, spread: &Spread) -> bool {
        let (one, other) = (self.pod, attempt.pod);
        (self.spread, self.without_emptied) == (spread, attempt.without_emptied)
            && one.constraints.spread == other.constraints.spread
            && (&one.node_terms, &one.tolerations) == (&other.node_terms, &other.tolerations)
    }

    /// `node`'s domain, or `None` if it does not count. A node needs the topology keys of all the pod's constraints.
    fn domain<'n>(&self, layout: &Layout<'_>, node: &'n Node) -> Option<&'n str> {
        let (pod, spread) = (self.pod, self.spread);
        let emptied = || layout.emptied.contains(&node.name);
        let counts = !(self.without_emptied && emptied())
            && pod.constraints.spread.iter().all(|any| node.labels.contains_key(&any.topology_key))
            && (!spread.honors_affinity || node.matches_any(&pod.node_terms))
            && (!spread.honors_taints || node_info::tolerates(pod, node, node.unschedulable || emptied()));
        node.labels.get(&spread.topology_key).filter(|_| counts).map(String::as_str)
    }

    fn selects(&self, pod_info: &PodInfo<'_>) -> bool {
        pod_info.pod.id.namespace == self.pod.id.namespace
            && self.spread.selector.as_ref().is_some_and(|selector| selector.matches(&pod_info.labels))
    }

    fn arrive(&mut self, layout: &Layout<'_>, pod_info: &PodInfo<'_>, node_info: &NodeInfo<'_>) {
        if let Some(domain) = self.selects(pod_info).then(|| self.domain(layout, &node_info.node)).flatten() {
            add(if node_info.origin == Origin::Possible { &mut self.possible } else { &mut self.counts }, domain);
        }
    }

    /// The domain in which `pod` stops counting when it is moved.
    fn vacated(&self, pod: &'a Pod, how: Move) -> Option<&'a str> {
        let domain = self.counted.get(&pod.id).copied()?;
        PodInfo::left_by(pod, how).is_none_or(|left| !self.selects(&left)).then_some(domain)
    }

    fn follow(&mut self, layout: &Layout<'a>) {
        for hold in layout.holds.iter().skip(self.followed) {
            if let Some(domain) = self.vacated(hold.pod_info.pod, hold.how) {
                remove(&mut self.counts, domain);
            }
            layout.node_infos[hold.node_infos.clone()]
                .iter()
                .for_each(|node_info| self.arrive(layout, &hold.pod_info, node_info));
        }
        self.followed = layout.holds.len();
    }

    fn skew(&self, attempt: Attempt<'a>) -> Skew<'a> {
        let vacated = self.vacated(attempt.pod, attempt.how);
        let left = vacated.and_then(|domain| self.counts.get(domain)).map(|count| count.saturating_sub(1));
        let fewest =
            if self.counts.len() < self.domains { None } else { self.counts.values().copied().chain(left).min() };
        Skew {
            spread: self.spread,
            counts: Rc::clone(&self.counts),
            possible: Rc::clone(&self.possible),
            vacated,
            domains: self.domains,
            fewest: fewest.unwrap_or(0),
            counts_itself: self.selects(&PodInfo::standing_in_for(attempt.pod)),
        }
    }
}

impl<'a> Skew<'a> {
    pub fn key(&self) -> &'a str {
        &self.spread.topology_key
    }

    pub fn allows(&self, node_info: &NodeInfo<'_>) -> bool {
        let Some(domain) = node_info.node.labels.get(self.key()) else { return false };
        let of = |counts: &Counts| counts.get(domain).copied().unwrap_or(0);
        let there = of(&self.counts).saturating_sub(usize::from(self.vacated == Some(domain))) + of(&self.possible);
        // With too few domains, the scheduler reckons with one more that is empty.
        let fewest = if self.domains < self.spread.min_domains as usize { 0 } else { self.fewest };
        (there + usize::from(self.counts_itself)).saturating_sub(fewest) <= self.spread.max_skew as usize
    }
}

fn add(counts: &mut Rc<Counts>, domain: &str) {
    *Rc::make_mut(counts).entry(domain.to_owned()).or_default() += 1;
}

fn remove(counts: &mut Rc<Counts>, domain: &str) {
    let counts = Rc::make_mut(counts);
    match counts.get_mut(domain) {
        Some(count) if *count > 1 => *count -= 1,
        _ => drop(counts.remove(domain)),
    }
}
