//! Whether a node's pods have somewhere to go: [`Placement`], given the nodes that this job may count on.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Need;
use super::capacity::Capacity;
use super::marks::{self, Baseline};
use super::memory::Drain;
use super::moves::{self, Next, Spent};
use super::placement::{self, Fit, Growth, Move, Placement};
use super::reasons::{NoRoom, NoRoomKind, Shortfall};
use super::state::{NodeState, Phase};
use super::turn::{Member, Turn};
use crate::model::cluster::{Node, Pod};
use crate::model::ids::NodeName;
use crate::model::labels::Taint;
use crate::model::live::Group;
use crate::model::marks::{AUTOSCALER_ENABLED, NODE_TEMPLATE};
use crate::model::scheduling::{HOSTNAME, ZONE};
use crate::model::workload::STATEFUL_SET;

/// The labels that a node of any pool is taken to share with ours.
const USUAL_LABELS: [&str; 2] = ["kubernetes.io/os", "kubernetes.io/arch"];

/// Whether all of a node's pods have room elsewhere.
#[derive(Debug)]
pub enum Verdict {
    Fits,
    /// The pods fit only once a pool grows or the node is gone, or placement cannot tell.
    Uncertain,
    NoRoom(NoRoom),
}

pub struct Room<'a> {
    placement: Placement<'a>,
    /// The nodes that have yet to be replaced, where a pod would have to move again.
    outdated: BTreeSet<&'a NodeName>,
    /// Models of the nodes that will replace the outdated nodes.
    next: Vec<Node>,
}

impl<'a> Room<'a> {
    /// The room that there is now, in the cluster or `within` those groups, if `going` were drained too.
    pub fn new(turn: &Turn<'a>, going: &[Member<'a>], within: Option<&[Group]>) -> Result<Self, Need> {
        let mut room = Self::among(turn, going, within, None)?;
        // First reserve room for the replacements of evicted pods that are not scheduled yet.
        let workloads: BTreeSet<_> = turn.memory.drains.values().flat_map(|drain| drain.baseline.keys()).collect();
        for id in workloads {
            for pod in &turn.cluster.workload(id)?.pods {
                let successor_waits = pod.deleted_at.is_some() && id.kind == STATEFUL_SET;
                if successor_waits || (pod.node.is_none() && pod.deleted_at.is_none()) {
                    room.place(turn, pod, Move::Evict)?;
                }
            }
        }
        Ok(room)
    }

    /// The verdict on `member` if it had a replacement, in whichever zone suits its pods.
    pub fn judge_with_replacement(turn: &Turn<'a>, member: &Member<'a>) -> Result<Verdict, Need> {
        let mut replacements = next_nodes(turn, member.node);
        replacements.sort_by_key(|node| node.labels.get(ZONE) != Some(&member.instance.zone));
        let mut first = None;
        for replacement in replacements {
            match Self::among(turn, &[*member], None, Some(replacement))?.judge(turn, member)? {
                Verdict::NoRoom(why) if why.kind == NoRoomKind::Zonal => _ = first.get_or_insert(why),
                verdict => return Ok(verdict),
            }
        }
        Ok(first.map_or(Verdict::Fits, Verdict::NoRoom))
    }

    /// Whether the unscheduled `pod` has a place once the emptied nodes are gone. A pool that could grow for it instead
    /// is not waited for: cluster-autoscaler adds nothing while it expects an instance to join, or backs off.
    pub fn waits_for_emptied_node(turn: &Turn<'a>, pod: &'a Pod) -> Result<bool, Need> {
        let mut fit = Self::among(turn, &[], None, None)?.place(turn, pod, Move::Evict)?;
        if fit == Fit::OncePoolGrows {
            let mut room = Self::among(turn, &[], None, None)?;
            room.placement.forgo_growth();
            fit = room.place(turn, pod, Move::Evict)?;
        }
        Ok(fit == Fit::OnceNodeIsGone)
    }

    fn among(
        turn: &Turn<'a>,
        going: &[Member<'a>],
        within: Option<&[Group]>,
        future: Option<Node>,
    ) -> Result<Self, Need> {
        let names = |keep: &dyn Fn(&Member) -> bool| -> BTreeSet<&'a NodeName> {
            turn.members.iter().filter(|it| keep(it)).filter_map(|it| Some(&it.node?.name)).collect()
        };
        let mut emptied = names(&|member| turn.state(member).is_cordoned());
        emptied.extend(going.iter().filter_map(|member| Some(&member.node?.name)));
        emptied.extend(departing(turn).map(|node| &node.name));
        let closed = names(&|member| {
            !member.ready
                || match turn.state(member) {
                    NodeState::Marked | NodeState::Standby | NodeState::Draining | NodeState::Settling => true,
                    NodeState::Outdated => turn.phase == Phase::RollingBack,
                    NodeState::Staying | NodeState::Returning | NodeState::Skipped => false,
                }
        });
        let outdated = names(&|member| match turn.state(member) {
            NodeState::Skipped => !matches!(turn.phase, Phase::RollingBack | Phase::Reducing),
            state => state == NodeState::Outdated,
        });
        let ours = names(&|_| true);
        let allowed: Option<BTreeSet<_>> =
            within.map(|groups| groups.iter().flat_map(|group| nodes_of(turn, group)).map(|node| &node.name).collect());
        let is_open = |node: &&Node| {
            // Another pool's rollout is about to drain a node that has a stage.
            let stays = ours.contains(&node.name) || marks::stage(node).is_none();
            node.ready && !node.unschedulable && stays && !marks::autoscaler_is_deleting(node)
        };
        let mut nodes: Vec<&Node> = (turn.cluster.nodes.iter().map(AsRef::as_ref).filter(is_open))
            .filter(|node| !closed.contains(&node.name) && !emptied.contains(&node.name))
            .filter(|node| {
                let staying = ours.contains(&node.name) && !outdated.contains(&node.name);
                staying || allowed.as_ref().is_none_or(|allowed| allowed.contains(&node.name))
            })
            .collect();
        // Try the nodes that are likeliest to be empty first, so that few nodes' pods have to be read.
        nodes.sort_by_key(|node| (outdated.contains(&node.name), !ours.contains(&node.name), Reverse(node.created)));

        let candidates = future.into_iter().map(Cow::Owned).chain(nodes.into_iter().map(Cow::Borrowed)).collect();
        let placement = Placement::new(turn.cluster, candidates, emptied.into_iter().cloned().collect(), growth(turn)?);
        let old = turn.members.iter().find_map(|member| member.node).filter(|_| turn.phase != Phase::Reducing);
        Ok(Self { placement, outdated, next: next_nodes(turn, old) })
    }

    pub fn place(&mut self, turn: &Turn<'a>, pod: &'a Pod, how: Move) -> Result<Fit, Need> {
        if !turn.job.policy.require_room {
            return Ok(Fit::Fits);
        }
        let Self { placement, outdated, next } = self;
        // A pod may move to an outdated node only if it could later move on to a new node. In a shrink, only a pod with
        // a topology spread may, since the spread counts the leaving nodes. A pod with a volume never may: each move
        // takes it down, and it could end up on the last old node of its zone.
        let may_stop_over = pod.claims.is_empty()
            && match turn.phase {
                Phase::Reducing => !pod.constraints.spread.is_empty(),
                _ => next.iter().any(|node| pod.may_run_on(node)),
            };
        let allowed = |node: &Node| may_stop_over || !outdated.contains(&node.name);
        placement.place(pod, how, &allowed)
    }

    /// Places `pod` for the move `next`. A surge without room becomes an eviction if the workload can spare the pod.
    pub fn place_moving(&mut self, turn: &Turn<'a>, pod: &'a Pod, next: Next) -> Result<(Fit, Next), Need> {
        let Next::Surge { can_spare, .. } = next else { return Ok((self.place(turn, pod, Move::Evict)?, next)) };
        match self.place(turn, pod, Move::Surge)? {
            Fit::Nowhere(_) if can_spare => Ok((self.place(turn, pod, Move::Evict)?, Next::Evict)),
            fit => Ok((fit, next)),
        }
    }

    /// Finds a place for each of `member`'s pods, and holds it.
    pub fn judge(&mut self, turn: &Turn<'a>, member: &Member<'a>) -> Result<Verdict, Need> {
        if let Some(tied) = tied_pod(turn, member)? {
            return Ok(Verdict::NoRoom(tied));
        }
        let mut pods = turn.movable(member)?;
        pods.sort_by_key(|pod| placing_order(pod));
        let (mut verdict, mut waiting_for_node) = (Verdict::Fits, Vec::new());
        for pod in pods {
            if !needs_place(turn, member, pod) || turn.objection(pod)?.is_some() {
                continue;
            }
            let next = moves::next(turn, pod, &Baseline::new(), &Spent::default())?;
            match self.place_moving(turn, pod, next)?.0 {
                Fit::Fits => continue,
                Fit::Nowhere(why) => return Ok(Verdict::NoRoom(no_room(pod, why))),
                Fit::OncePoolGrows | Fit::CannotTell(_) => {}
                Fit::OnceNodeIsGone => {
                    waiting_for_node.push(pod.workload());
                    let count = waiting_for_node.iter().filter(|it| **it == pod.workload()).count();
                    if count > spare_pods(turn, pod)? as usize {
                        let why = "its topology spread keeps more pods Pending until this node is gone than its \
                                   workload can spare";
                        return Ok(Verdict::NoRoom(no_room(pod, why.to_owned())));
                    }
                }
            }
            verdict = Verdict::Uncertain;
        }
        Ok(verdict)
    }
}

/// Sorts the largest pods first. Pods with an affinity go last, after the pods that they may need.
pub fn placing_order(pod: &Pod) -> impl Ord + use<> {
    let request = |name| pod.requests.get(name).copied();
    (!pod.constraints.affinity.is_empty(), Reverse((request("cpu"), request("memory"))))
}

/// Whether `pod`'s replacement needs room. Not if the pod is already down on a NotReady node or in a rollback.
pub fn needs_place(turn: &Turn<'_>, member: &Member<'_>, pod: &Pod) -> bool {
    let lost = !turn.serves(pod) && (!member.is_live() || turn.phase == Phase::RollingBack);
    pod.controller.is_some() && !lost
}

/// A pod of `member` that no other node could ever take.
pub fn tied_pod(turn: &Turn<'_>, member: &Member<'_>) -> Result<Option<NoRoom>, Need> {
    let Some(node) = member.node.filter(|_| !turn.machine_is_gone(member)) else { return Ok(None) };
    for pod in turn.movable(member)? {
        // A pod that we let run to completion will have ended before the node goes.
        let is_evicted = pod.controller.is_some() && !(pod.runs_to_completion && turn.objection(pod)?.is_some());
        if is_evicted && let Some(why) = placement::tie(turn.cluster, pod, node)? {
            return Ok(Some(NoRoom { pod: pod.id.clone(), why, kind: NoRoomKind::TiedToNode }));
        }
    }
    Ok(None)
}

/// The nodes that we have drained and terminated, and whose Node objects are still there.
fn departing<'a>(turn: &Turn<'a>) -> impl Iterator<Item = &'a Node> {
    turn.strays.iter().copied().filter(|node| marks::stage(node) == Some(marks::Stage::Draining))
}

pub fn no_room(pod: &Pod, why: String) -> NoRoom {
    NoRoom { pod: pod.id.clone(), why, kind: if is_zonal(pod) { NoRoomKind::Zonal } else { NoRoomKind::Other } }
}

/// Whether a new node's zone may decide if `pod` fits on it.
fn is_zonal(pod: &Pod) -> bool {
    let rules = &pod.constraints;
    let terms = rules.affinity.iter().chain(&rules.anti_affinity).map(|term| &term.topology_key);
    !pod.claims.is_empty()
        || terms.chain(rules.spread.iter().map(|spread| &spread.topology_key)).any(|key| key != HOSTNAME)
        || pod.node_terms.iter().flat_map(|term| &term.0).any(|(key, _)| key.ends_with("/zone"))
}

/// How many pods of `pod`'s workload may be down at once.
fn spare_pods(turn: &Turn<'_>, pod: &Pod) -> Result<u32, Need> {
    let Some(id) = pod.workload().filter(|_| turn.is_followed(pod)) else { return Ok(u32::MAX) };
    let health = turn.health(&id)?;
    Ok(match turn.cluster.budgets_of(pod)?.first() {
        Some(budget) => budget.disruptions_allowed.max(1),
        None => moves::implied_budget(&health),
    })
}

fn nodes_of<'a>(turn: &Turn<'a>, group: &Group) -> impl Iterator<Item = &'a Node> {
    group.running().filter_map(|instance| turn.index.node(&instance.id, &turn.snapshot.machines))
}

/// A model of the group's next node in each zone, copied from a new node if there is one, or else from `old`.
fn next_nodes(turn: &Turn<'_>, old: Option<&Node>) -> Vec<Node> {
    let new = turn.members.iter().filter(|it| it.ready && turn.is_new(it)).filter_map(|it| it.node);
    let new = new.max_by_key(|node| node.created).map(|node| (node, None));
    let Some((like, shape)) = new.or(old.map(|node| (node, turn.job.shape.as_ref()))) else { return Vec::new() };
    let group = &turn.snapshot.group;
    zones(group, like).map(|zone| placement::future_node(like, shape, zone, &format!("new-node-in-{zone}"))).collect()
}

fn zones<'z>(group: &'z Group, like: &'z Node) -> impl Iterator<Item = &'z str> {
    let own = like.labels.get(ZONE).map_or("", String::as_str);
    group.zones.iter().map(String::as_str).chain(group.zones.is_empty().then_some(own))
}

/// How many nodes cluster-autoscaler could add to `group`.
fn headroom(group: &Group) -> usize {
    let spare = group.spec.max_size.saturating_sub(group.desired_capacity);
    group.tag(AUTOSCALER_ENABLED).map_or(0, |_| spare as usize)
}

/// Whether cluster-autoscaler could make room by growing this group.
pub fn may_grow(turn: &Turn<'_>) -> bool {
    let replacing = !matches!(turn.phase, Phase::RollingBack | Phase::Reducing);
    replacing && turn.snapshot.launch_failure.is_none() && headroom(&turn.snapshot.group) > 0
}

fn growth(turn: &Turn<'_>) -> Result<Vec<Growth>, Need> {
    let Some(ours) = turn.members.iter().find_map(|member| member.node) else { return Ok(Vec::new()) };
    let own = may_grow(turn)
        .then(|| Growth { models: next_nodes(turn, Some(ours)), headroom: headroom(&turn.snapshot.group) });
    let fallbacks = match &turn.snapshot.fallbacks {
        _ if turn.job.fallbacks.is_empty() => &[][..],
        Some(groups) => groups,
        None => return Err(Need::Fallbacks),
    };
    let others = fallbacks.iter().filter(|group| headroom(group) > 0).map(|group| {
        let like = nodes_of(turn, group).find(|node| node.ready).cloned().unwrap_or_else(|| promised(group, ours));
        let model = |zone| placement::future_node(&like, None, zone, &format!("{}-in-{zone}", group.short_name()));
        Growth { models: zones(group, &like).map(model).collect(), headroom: headroom(group) }
    });
    Ok(own.into_iter().chain(others).collect())
}

/// The node that an empty group's cluster-autoscaler node-template tags describe, with the size of `ours`.
fn promised(group: &Group, ours: &Node) -> Node {
    let tagged = |kind: &'static str| {
        group.tags.iter().filter_map(move |(key, tag)| {
            Some((key.strip_prefix(NODE_TEMPLATE)?.strip_prefix(kind)?.to_owned(), tag.value.clone()))
        })
    };
    let usual = ours.labels.iter().filter(|(key, _)| USUAL_LABELS.contains(&key.as_str()));
    let taint = |(key, text): (String, String)| {
        let (value, effect) = text.rsplit_once(':')?;
        Some(Taint { key, value: value.to_owned(), effect: effect.to_owned() })
    };
    Node {
        labels: usual.map(|(key, value)| (key.clone(), value.clone())).chain(tagged("label/")).collect(),
        taints: tagged("taint/").filter_map(taint).collect(),
        allocatable: ours.allocatable.clone(),
        ready: true,
        ..Node::default()
    }
}

/// The drain's workloads that have not recovered. Pods that cannot be Ready until the node is gone do not count.
pub fn unmoved(turn: &Turn<'_>, member: &Member<'_>, drain: &Drain) -> Result<Vec<Shortfall>, Need> {
    let mut unmoved = Vec::new();
    for short in turn.shortfalls(&drain.baseline)? {
        let pods = turn.cluster.workload(&short.workload)?.pods.iter();
        let is_here = |pod: &Pod| pod.node.as_ref() == member.node.map(|node| &node.name);
        let mut excused = pods.clone().filter(|pod| is_here(pod) && turn.is_trapped(member, pod)).count() as u32;
        for pod in pods.filter(|pod| pod.unschedulable.is_some() && pod.constraints.involves_other_pods()) {
            excused += u32::from(Room::waits_for_emptied_node(turn, pod)?);
        }
        unmoved.extend(turn.shortfall(&short.workload, short.target, excused)?);
    }
    Ok(unmoved)
}

/// Whether the cloud has no capacity for replacements, so that pods have to move to the fallback pools.
pub fn falls_back(turn: &Turn<'_>, capacity: &Capacity) -> bool {
    let no_capacity = turn.lacks_capacity();
    let may = !turn.job.fallbacks.is_empty() && !turn.job.needs_approval();
    no_capacity && capacity.owed > 0 && capacity.booting == 0 && may
}
