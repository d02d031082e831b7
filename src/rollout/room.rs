//! Whether a node's pods have somewhere to go, judged before the first of them is evicted.
//!
//! This is first fit by requests, selectors and taints. It knows nothing of pod affinity, spread or
//! volumes; what it misses is caught when the evicted pods stay Pending.

use std::collections::BTreeSet;
use std::time::Duration;

use super::turn::{Member, Turn};
use super::{End, Need, drain, marks};
use crate::model::cluster::{Node, Pod, PodPhase, Resources};
use crate::model::live::Group;
use crate::model::marks::AUTOSCALER_ENABLED;

/// Nodes whose pods are read at once when more room has to be found.
const READ_AHEAD: usize = 8;

/// How many nodes are looked into at most, beyond two for each that leaves. It bounds reads in a large cluster.
const SEARCH_LIMIT: usize = 200;

/// A search that failed is that costly, so it is made again only this late, or once a node has come or gone.
const SEARCH_AGAIN: Duration = Duration::from_secs(30);

enum Verdict {
    Fits,
    /// Only on nodes that cluster-autoscaler would have to add.
    NeedsMoreNodes,
    NoRoom(String),
}

/// What came of asking for a drain.
pub enum Start {
    Started,
    /// Not while other drains are under way.
    Later,
    NoRoom(String),
}

/// The free space on the nodes that stay, as pods are put on them one by one.
pub struct Room<'a> {
    nodes: Vec<(&'a Node, Option<Resources>)>,
    reads_left: usize,
    read_ahead: usize,
    primed: bool,
}

impl<'a> Room<'a> {
    /// Room in the cluster, or `within` those groups alone, if all of `leaving` were to go.
    pub fn new(turn: &Turn<'a>, leaving: &[Member<'a>], within: Option<&[Group]>) -> Self {
        let names = |keep: &dyn Fn(&Member) -> bool| -> BTreeSet<_> {
            turn.members.iter().filter(|it| keep(it)).filter_map(|it| Some(&it.node?.name)).collect()
        };
        let mut closed = names(&|member| turn.draining(member) || member.in_standby());
        closed.extend(leaving.iter().filter_map(|member| Some(&member.node?.name)));
        let staying = names(&|member| !member.leaving);
        let old = names(&|member| member.leaving);
        let new = names(&|member| !member.leaving && turn.memory.veterans.iter().any(|it| !it.contains(member.id())));
        let allowed: Option<BTreeSet<_>> =
            within.map(|groups| groups.iter().flat_map(|group| nodes_of(turn, group)).map(|node| &node.name).collect());

        let mut nodes: Vec<&Node> = (turn.snapshot.nodes.iter().flatten().rev().map(AsRef::as_ref))
            .filter(|node| {
                node.ready
                    && !node.unschedulable
                    && !marks::autoscaler_is_deleting(node)
                    && !closed.contains(&node.name)
            })
            .filter(|node| {
                staying.contains(&node.name) || allowed.as_ref().is_none_or(|allowed| allowed.contains(&node.name))
            })
            .collect();
        // The likeliest to be empty come first, so that few have to be read.
        let recent = names(&|member| turn.memory.unfilled.contains(member.id()));
        nodes.sort_by_key(|node| {
            (
                !recent.contains(&node.name),
                !new.contains(&node.name),
                !staying.contains(&node.name),
                old.contains(&node.name),
            )
        });
        Self {
            nodes: nodes.into_iter().map(|node| (node, None)).collect(),
            reads_left: SEARCH_LIMIT + 2 * leaving.len(),
            read_ahead: READ_AHEAD.max(leaving.len()),
            primed: false,
        }
    }

    /// Whether the answer would still be [`Start::Later`].
    pub fn is_crowded(turn: &Turn<'_>) -> bool {
        !turn.memory.drains.is_empty() && turn.memory.crowded_at.is_some_and(|at| turn.since(at) < SEARCH_AGAIN)
    }

    /// Starts to drain `member` if its pods fit, or if they are the only ones waiting for a scale-up.
    pub fn try_drain(&mut self, turn: &mut Turn<'a>, member: &Member<'a>, hold: bool) -> Result<Start, Need> {
        let alone = turn.memory.drains.is_empty();
        match self.judge(turn, member)? {
            Verdict::NeedsMoreNodes | Verdict::NoRoom(_) if !alone => {
                turn.memory.crowded_at = Some(turn.snapshot.now);
                return Ok(Start::Later);
            }
            Verdict::NoRoom(why) => return Ok(Start::NoRoom(why)),
            Verdict::Fits => drain::start(turn, member, hold)?,
            Verdict::NeedsMoreNodes => drain::start(turn, member, true)?,
        }
        Ok(Start::Started)
    }

    /// Drains as many of `members` as there is room for, and stops the job if there is none for the first.
    pub fn drain_each(turn: &mut Turn<'a>, members: &[Member<'a>], within: Option<&[Group]>) -> Result<(), Need> {
        if members.is_empty() || !drain::all_placed(turn)? || Self::is_crowded(turn) {
            return Ok(());
        }
        turn.need_pods(members.iter().filter_map(|member| member.node))?;
        let mut room = Self::new(turn, members, within);
        for member in members {
            match room.try_drain(turn, member, true)? {
                Start::Started => continue,
                Start::Later => {}
                Start::NoRoom(why) => turn.end(End::Stopped(why)),
            }
            break;
        }
        Ok(())
    }

    fn judge(&mut self, turn: &Turn<'a>, member: &Member<'a>) -> Result<Verdict, Need> {
        let Some(node) = member.node.filter(|_| turn.job.policy.require_room) else { return Ok(Verdict::Fits) };
        if !std::mem::replace(&mut self.primed, true) {
            for other in turn.members.iter().filter(|other| turn.draining(other)).filter_map(|other| other.node) {
                self.place(turn, other)?;
            }
        }
        let unplaced = self.place(turn, node)?;
        if unplaced.is_empty() {
            return Ok(Verdict::Fits);
        }
        turn.need_every_node()?;
        let fallbacks = turn.snapshot.fallbacks.as_ref().ok_or(Need::Fallbacks)?;
        let own = Some(&turn.snapshot.group).filter(|_| turn.may_grow());
        let growing: Vec<&Group> = own.into_iter().chain(fallbacks).filter(|group| can_grow(group)).collect();
        let welcome = |pod: &Pod, group: &Group| {
            let old: BTreeSet<_> =
                turn.members.iter().filter(|it| it.leaving).filter_map(|it| Some(&it.node?.name)).collect();
            // Of a group with no node to go by, only trying tells.
            nodes_of(turn, group)
                .find(|node| node.ready && !old.contains(&node.name))
                .is_none_or(|like| admits(like, &like.allocatable, pod))
        };
        let searched = if self.reads_left == 0 { " of those looked into (see rollout.requireRoom)" } else { "" };
        Ok(match unplaced.iter().find(|pod| !growing.iter().any(|group| welcome(pod, group))) {
            None => Verdict::NeedsMoreNodes,
            Some(pod) => Verdict::NoRoom(format!(
                "{} was not drained: pod {} would fit on no other node{searched}, and no pool can grow for it; add \
                 nodes (raise minSize or maxSize), or check the pod's selectors and tolerations",
                member.name(),
                pod.id
            )),
        })
    }

    /// Puts `node`'s pods on the others, largest first, and gives back those that fit nowhere.
    fn place(&mut self, turn: &Turn<'a>, node: &'a Node) -> Result<Vec<&'a Pod>, Need> {
        let mut pods = turn.remaining(node)?;
        pods.retain(|pod| pod.deleted_at.is_none() && pod.controller.is_some());
        pods.sort_by_key(|pod| std::cmp::Reverse((pod.requests.get("cpu"), pod.requests.get("memory"))));
        let mut unplaced = Vec::new();
        for pod in pods {
            if !self.place_one(turn, pod)? {
                unplaced.push(pod);
            }
        }
        Ok(unplaced)
    }

    fn place_one(&mut self, turn: &Turn<'a>, pod: &Pod) -> Result<bool, Need> {
        let mut suitable =
            self.nodes.iter_mut().filter(|(node, free)| admits(node, free.as_ref().unwrap_or(&node.allocatable), pod));
        while let Some((node, free)) = suitable.next() {
            if free.is_none() && self.reads_left > 0 {
                let Some(pods) = turn.snapshot.pods.get(&node.name) else {
                    let next = suitable
                        .filter(|(_, free)| free.is_none())
                        .take(self.read_ahead - 1)
                        .map(|(node, _)| node.name.clone());
                    return Err(Need::Pods(next.chain([node.name.clone()]).collect()));
                };
                self.reads_left -= 1;
                let free = free.insert(node.allocatable.clone());
                pods.iter().filter(|pod| pod.phase != PodPhase::Finished).for_each(|pod| take(free, pod));
            }
            if let Some(free) = free.as_mut().filter(|free| admits(node, free, pod)) {
                take(free, pod);
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn nodes_of<'a>(turn: &Turn<'a>, group: &Group) -> impl Iterator<Item = &'a Node> {
    group.running().filter_map(|instance| turn.index.node(&instance.id, &turn.snapshot.machines))
}

fn can_grow(group: &Group) -> bool {
    group.tag(AUTOSCALER_ENABLED).is_some() && group.desired_capacity < group.spec.max_size
}

fn admits(node: &Node, free: &Resources, pod: &Pod) -> bool {
    pod.requests.iter().all(|(name, amount)| *amount <= free.get(name).copied().unwrap_or(0).max(0))
        && pod.may_run_on(node)
}

fn take(free: &mut Resources, pod: &Pod) {
    for (name, amount) in &pod.requests {
        if let Some(left) = free.get_mut(name) {
            *left = left.saturating_sub(*amount);
        }
    }
}
