//! Which nodes count as the pool's capacity, and how much of it can be spared.

use std::time::Duration;

use super::reasons::{Lack, Wait};
use super::state::NodeState;
use super::turn::{Member, Turn};
use super::{Need, marks};
use crate::model::cluster::{Node, Pod};
use crate::model::live::Lifecycle;
use crate::model::policy::{Allowance, ReadinessGate};

/// A node this old is past booting, so its problems are not blamed on its version.
const ESTABLISHED: Duration = Duration::from_hours(24);

/// How many old nodes are checked to see whether a DaemonSet was already failing.
const REFERENCE_NODES: usize = 3;

/// The group's capacity, counted once a step.
pub struct Capacity {
    pub allowance: Allowance,
    /// The fewest nodes that the pool may be left with.
    floor: usize,
    capacity: usize,
    /// Instances that the group has yet to launch.
    pub owed: usize,
    /// New instances that are not capacity yet.
    pub booting: usize,
}

impl Capacity {
    pub fn of(turn: &Turn<'_>) -> Self {
        let group = &turn.snapshot.group;
        let count = |test: &dyn Fn(&Member) -> bool| turn.members.iter().filter(|member| test(member)).count();
        let size = own_size(turn);
        let allowance = turn.job.policy.allowance(size, group.balanced());
        Self {
            allowance,
            floor: (size as usize).saturating_sub(allowance.unavailable + count(&|member| is_idle(turn, member))),
            capacity: count(&|member| is_capacity(turn, member)),
            owed: (size as usize).saturating_sub(count(&|member| !member.in_standby())),
            booting: count(&|member| is_booting(turn, member)),
        }
    }

    /// Whether a node on the target version is on its way.
    pub fn awaiting(&self) -> bool {
        self.owed + self.booting > 0
    }

    pub fn is_short(&self) -> bool {
        self.capacity < self.floor
    }

    /// The capacity, with the floor lowered for a group that will end at a desired capacity of `size`.
    pub fn at_size(turn: &Turn<'_>, size: u32) -> Self {
        let capacity = Self::of(turn);
        Self { floor: capacity.floor.saturating_sub(own_size(turn).saturating_sub(size) as usize), ..capacity }
    }

    /// The longest prefix of `members` that can be drained without taking capacity below the floor.
    pub fn spare<'a>(&self, turn: &Turn<'a>, members: Vec<Member<'a>>) -> Vec<Member<'a>> {
        let mut left = self.capacity;
        let enough_left = |member: &Member| {
            left = left.saturating_sub(usize::from(is_capacity(turn, member)));
            left >= self.floor
        };
        members.into_iter().take_while(enough_left).collect()
    }
}

/// Desired capacity, without any growth that cluster-autoscaler made under our temporarily raised `maxSize`.
fn own_size(turn: &Turn<'_>) -> u32 {
    let desired = turn.snapshot.group.desired_capacity;
    turn.memory.own_sizes.map_or(desired, |(_, max_size)| max_size.min(desired))
}

/// Whether `member` is InService but not serving, and waiting would not change that. Such nodes lower the floor.
fn is_idle(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    let stays = matches!(turn.state(member), NodeState::Staying | NodeState::Skipped) && !turn.is_new(member);
    // Also one that has yet to join, and one whose machine is gone, which the group is about to replace.
    let may_recover = !member.is_live() && (!turn.is_dead(member) || turn.machine_is_gone(member));
    member.state == Lifecycle::InService && (is_parked(turn, member) || (stays && !member.ready && !may_recover))
}

/// Whether somebody else has cordoned a node that was Ready before the job began.
fn is_parked(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    turn.existed(member) && member.node.is_some_and(marks::cordoned_by_others) && !member.operator_is_updating()
}

pub fn is_capacity(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    let open = member.node.is_some_and(|node| !marks::cordoned_by_others(node)) && !member.autoscaler_is_deleting();
    member.ready
        && open
        && match turn.state(member) {
            NodeState::Draining | NodeState::Settling => false,
            NodeState::Marked | NodeState::Standby | NodeState::Returning => true,
            NodeState::Staying | NodeState::Outdated | NodeState::Skipped => member.state == Lifecycle::InService,
        }
}

pub fn is_established(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    member.node.is_some_and(|node| turn.since(node.created) >= ESTABLISHED)
}

/// Whether `member` is a new node that is not capacity yet, and whose failure would fail the version.
pub fn is_booting(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    let excused = is_established(turn, member) || is_parked(turn, member) || member.autoscaler_is_deleting();
    turn.is_new(member) && turn.state(member) == NodeState::Staying && !is_capacity(turn, member) && !excused
}

/// Clears `ready` on new nodes that fail a readiness gate or a built-in check.
pub fn apply_gates(turn: &mut Turn<'_>) -> Result<(), Need> {
    // Until the version is proven, nodes that have passed are checked again at every step.
    let passed = |member: &Member| {
        !turn.phase.is_unproven() && turn.memory.boots.get(member.id()).is_some_and(|boot| boot.served)
    };
    let untested = |member: &Member| member.ready && turn.is_new(member) && !passed(member);
    let places: Vec<usize> = (0..turn.members.len()).filter(|place| untested(&turn.members[*place])).collect();
    let tested = || places.iter().map(|place| &turn.members[*place]);
    turn.cluster.need_pods_on(tested().filter(|it| needs_pods(turn, it)).filter_map(|member| member.node))?;
    let lacking: Vec<_> = tested().map(|member| lack(turn, member)).collect::<Result<_, _>>()?;
    for (place, lack) in places.into_iter().zip(lacking) {
        turn.members[place].ready = lack.is_none();
    }
    Ok(())
}

fn needs_pods(turn: &Turn<'_>, member: &Member<'_>) -> bool {
    !is_established(turn, member)
        || turn.job.policy.readiness_gates.iter().any(|gate| matches!(gate, ReadinessGate::DaemonSet { .. }))
}

/// What keeps a new node from counting as ready.
fn lack(turn: &Turn<'_>, member: &Member<'_>) -> Result<Option<Lack>, Need> {
    let Some(node) = member.node else { return Ok(Some(Lack::Join)) };
    if !node.ready {
        return Ok(Some(Lack::Ready));
    }
    if let Some(taint) = node.taints.iter().find(|taint| marks::is_startup_taint(taint)) {
        return Ok(Some(Lack::StartupTaint(taint.key.clone())));
    }
    for gate in &turn.job.policy.readiness_gates {
        let lack = match gate {
            ReadinessGate::Label { key, value } => {
                let has = node.labels.get(key).is_some_and(|actual| value.as_ref().is_none_or(|value| value == actual));
                (!has).then(|| Lack::Label(key.clone()))
            }
            ReadinessGate::Untainted(key) => node.has_taint(key).then(|| Lack::StartupTaint(key.clone())),
            ReadinessGate::Resource(name) => {
                node.allocatable.get(name).is_none_or(|amount| *amount <= 0).then(|| Lack::Resource(name.clone()))
            }
            ReadinessGate::DaemonSet { namespace, name } => (!runs(turn, node, (namespace, name))?)
                .then(|| Lack::DaemonSet { namespace: namespace.clone(), name: name.clone() }),
        };
        if lack.is_some() {
            return Ok(lack);
        }
    }
    if !is_established(turn, member)
        && let Some((namespace, name)) = missing_daemon(turn, node)?
    {
        return Ok(Some(Lack::DaemonSet { namespace: namespace.to_owned(), name: name.to_owned() }));
    }
    let unhealthy = turn.snapshot.healthy_targets.as_ref().is_some_and(|healthy| !healthy.contains(member.id()));
    Ok((unhealthy && !member.in_standby()).then_some(Lack::HealthyTarget))
}

/// A DaemonSet's namespace and name.
type DaemonSet<'a> = (&'a str, &'a str);

fn daemon_set_of(pod: &Pod) -> Option<DaemonSet<'_>> {
    Some((pod.id.namespace.as_str(), pod.controller.as_ref().filter(|_| pod.is_daemon())?.name.as_str()))
}

fn runs(turn: &Turn<'_>, node: &Node, daemon_set: DaemonSet<'_>) -> Result<bool, Need> {
    Ok(turn.cluster.pods_on(node)?.iter().any(|pod| pod.ready && daemon_set_of(pod) == Some(daemon_set)))
}

/// The DaemonSets that have a pod on `node` or, if RBAC lets us list DaemonSets, should have one.
fn daemon_sets_for<'a>(turn: &Turn<'a>, node: &Node) -> Result<Vec<DaemonSet<'a>>, Need> {
    let expected = turn.cluster.daemon_sets()?.into_iter().flatten().filter(|pod| pod.may_run_on(node));
    let present = turn.cluster.pods_on(node)?.iter().map(AsRef::as_ref).filter(|pod| pod.deleted_at.is_none());
    Ok(expected.chain(present).filter_map(daemon_set_of).collect())
}

/// A DaemonSet without a Ready pod on `node`. DaemonSets that also fail on the old nodes are ignored.
fn missing_daemon<'a>(turn: &Turn<'a>, node: &Node) -> Result<Option<DaemonSet<'a>>, Need> {
    for daemon_set in daemon_sets_for(turn, node)? {
        if runs(turn, node, daemon_set)? {
            continue;
        }
        let old = turn.members.iter().filter(|it| !turn.is_new(it) && it.is_live()).filter_map(|it| it.node);
        let old: Vec<&Node> = old.take(REFERENCE_NODES).collect();
        turn.cluster.need_pods_on(old.iter().copied())?;
        let (mut expected, mut works) = (false, false);
        for node in old {
            expected |= daemon_sets_for(turn, node)?.contains(&daemon_set);
            works |= runs(turn, node, daemon_set)?;
        }
        if works || !expected {
            return Ok(Some(daemon_set));
        }
    }
    Ok(None)
}

/// What a member that is not being drained has yet to do before the job can count on it or start on it.
pub fn wait_for(turn: &Turn<'_>, member: &Member<'_>) -> Result<Option<Wait>, Need> {
    let lack = match member.state {
        _ if member.autoscaler_is_deleting() => Some(Lack::RemovalByAutoscaler),
        _ if member.operator_is_updating() => Some(Lack::UpdateInPlace),
        Lifecycle::EnteringStandby if member.wanted => Some(Lack::Standby),
        _ if member.wanted && member.node.is_some() && !member.is_live() => Some(Lack::ReadyOrDead),
        Lifecycle::Pending | Lifecycle::Unknown if member.ready => Some(Lack::InService),
        Lifecycle::Pending | Lifecycle::Unknown | Lifecycle::InService if !member.ready => lack(turn, member)?,
        Lifecycle::InService if is_booting(turn, member) => Some(Lack::Schedulable),
        _ => None,
    };
    Ok(lack.map(|lack| member.lacks(lack)))
}
