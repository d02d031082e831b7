//! One step in the making: the group's members as the job sees them, and what has been decided so far.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::marks::{self, Marks, Stage};
use super::replace::READ_LAG;
use super::{Action, Decision, End, Memory, Need, NodeIndex, Snapshot, headroom, pods, reduce};
use crate::model::cluster::{Hosts, Node, Pod};
use crate::model::ids::InstanceId;
use crate::model::job::{Goal, Job};
use crate::model::live::{Instance, Lifecycle};
use crate::model::marks::{ABORT, PAUSED};
use crate::model::milestone::Milestone;
use crate::model::plan::Pending;
use crate::model::policy::{Gate, OldNodes};
use crate::model::words;

/// A running instance of the group.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub instance: &'a Instance,
    /// Its state, with our own writes that the read does not show yet.
    pub state: Lifecycle,
    pub node: Option<&'a Node>,
    /// Its node is Ready and, if it is a new one, past its gates.
    pub ready: bool,
    /// The job wants it gone.
    pub leaving: bool,
}

impl<'a> Member<'a> {
    pub fn id(&self) -> &'a InstanceId {
        &self.instance.id
    }

    pub fn name(&self) -> &'a str {
        self.node.map_or(self.instance.id.as_str(), |node| node.name.as_str())
    }

    pub fn stage(&self) -> Option<Stage> {
        self.node.and_then(marks::stage)
    }

    /// Without one, its pods may be on a node that a partial view lacks: a dead Node object can linger beside a live one.
    pub fn has_live_node(&self) -> bool {
        self.node.is_some_and(|node| node.ready)
    }

    pub fn in_standby(&self) -> bool {
        matches!(self.state, Lifecycle::Standby | Lifecycle::EnteringStandby)
    }

    pub fn operator_is_updating(&self) -> bool {
        self.node.is_some_and(marks::operator_is_updating)
    }

    pub fn autoscaler_is_deleting(&self) -> bool {
        self.node.is_some_and(marks::autoscaler_is_deleting)
    }
}

pub struct Turn<'a> {
    pub job: &'a Job,
    pub snapshot: &'a Snapshot,
    pub index: NodeIndex<'a>,
    pub members: Vec<Member<'a>>,
    pub memory: Memory,
    pub actions: Vec<Action>,
    pub milestones: Vec<(String, Milestone)>,
    pub waiting: Vec<String>,
}

impl<'a> Turn<'a> {
    pub fn new(job: &'a Job, snapshot: &'a Snapshot, mut memory: Memory) -> Result<Self, Need> {
        let index = NodeIndex::new(snapshot.nodes.as_deref().unwrap_or_default());
        let members: Vec<Member> = (snapshot.group.running())
            .filter(|instance| !memory.terminated.contains(&instance.id))
            .map(|instance| {
                let asked = instance.state == Lifecycle::InService && memory.sent_to_standby.contains(&instance.id);
                let state = if asked { Lifecycle::EnteringStandby } else { instance.state };
                let node = index.node(&instance.id, &snapshot.machines);
                Member { instance, state, node, ready: node.is_some_and(|node| node.ready), leaving: false }
            })
            .collect();
        let present: BTreeSet<&InstanceId> = members.iter().map(Member::id).collect();
        memory.claimed.retain(|id| present.contains(id));
        memory.maybe_in_standby.retain(|id| memory.claimed.contains(id));
        memory.drains.retain(|id, _| present.contains(id));
        memory.given_up.retain(|id, _| present.contains(id));
        // Once somebody has taken an instance out of Standby again, it is in service like any other.
        let seen_in_standby = members.iter().filter(|member| member.instance.state == Lifecycle::Standby);
        for member in seen_in_standby.filter(|member| memory.drains.contains_key(member.id())) {
            memory.sent_to_standby.remove(member.id());
        }
        memory.began_at.get_or_insert(snapshot.now);
        memory.moved_at.get_or_insert(snapshot.now);
        memory.veterans.get_or_insert_with(|| members.iter().filter(|it| it.ready).map(|it| it.id().clone()).collect());

        let mut turn =
            Self { job, snapshot, index, members, memory, actions: vec![], milestones: vec![], waiting: vec![] };
        if turn.stalled() {
            turn.need_every_node()?;
        }
        turn.apply_gates()?;
        Ok(turn)
    }

    /// A node that is to stay counts as ready only once it is all that the pool asks of one.
    fn apply_gates(&mut self) -> Result<(), Need> {
        let Goal::Replace(replacement) = &self.job.goal else { return Ok(()) };
        let is_new = |member: &Member| self.job.turns_back() == replacement.is_outdated(member.instance);
        let untested =
            |member: &&Member| member.ready && is_new(member) && !self.memory.past_gates.contains(member.id());
        let untested: Vec<Member> = self.members.iter().filter(untested).copied().collect();
        if self.job.policy.readiness_gates.iter().any(|gate| matches!(gate, Gate::DaemonSet { .. })) {
            self.need_pods(untested.iter().filter_map(|member| member.node))?;
        }
        let mut short = BTreeSet::new();
        for member in untested {
            if self.lacks(&member).is_none() {
                self.memory.past_gates.insert(member.id().clone());
            } else {
                short.insert(member.id());
            }
        }
        self.members.iter_mut().filter(|member| short.contains(member.id())).for_each(|member| member.ready = false);
        Ok(())
    }

    /// What keeps `member` from counting as ready.
    pub fn lacks(&self, member: &Member) -> Option<String> {
        let Some(node) = member.node else { return Some("to join the cluster".to_owned()) };
        if !node.ready {
            return Some("to be Ready".to_owned());
        }
        if let Some(taint) = node.taints.iter().find(|taint| marks::is_startup_taint(taint)) {
            return Some(format!("to lose the taint {}", taint.key));
        }
        let pods = self.snapshot.pods.get(&node.name).map(Vec::as_slice).unwrap_or_default();
        let gate = self.job.policy.readiness_gates.iter().find_map(|gate| match gate {
            Gate::Label { key, value } => {
                let has = node.labels.get(key).is_some_and(|actual| value.as_ref().is_none_or(|value| value == actual));
                (!has).then(|| format!("to get the label {key}"))
            }
            Gate::Resource(name) => {
                node.allocatable.get(name).is_none_or(|amount| *amount <= 0).then(|| format!("to offer {name}"))
            }
            Gate::DaemonSet { namespace, name } => {
                let ours = |pod: &Pod| {
                    pod.is_daemon()
                        && pod.id.namespace == *namespace
                        && pod.controller.iter().any(|it| it.name == *name)
                };
                (!pods.iter().any(|pod| pod.ready && ours(pod)))
                    .then(|| format!("to run a Ready pod of DaemonSet {namespace}/{name}"))
            }
        });
        let unhealthy = self.snapshot.healthy_targets.as_ref().is_some_and(|healthy| !healthy.contains(member.id()));
        gate.or_else(|| {
            (unhealthy && !member.in_standby()).then(|| "to be healthy in the group's load balancers".to_owned())
        })
    }

    /// An instance without a node is taken to hold no pods, which is false of one that has joined another cluster.
    pub fn is_elsewhere(&self) -> bool {
        let never_seen = self.memory.veterans.iter().all(BTreeSet::is_empty) && self.memory.terminated.is_empty();
        self.job.foreign && never_seen && !self.members.is_empty() && self.members.iter().all(|it| it.node.is_none())
    }

    pub fn since(&self, then: Timestamp) -> Duration {
        self.snapshot.now.duration_since(then).try_into().unwrap_or_default()
    }

    pub fn need_pods(&self, nodes: impl IntoIterator<Item = &'a Node>) -> Result<(), Need> {
        let missing = nodes.into_iter().map(|node| &node.name).filter(|name| !self.snapshot.pods.contains_key(*name));
        let missing: BTreeSet<_> = missing.cloned().collect();
        if missing.is_empty() { Ok(()) } else { Err(Need::Pods(missing)) }
    }

    /// Before anything is concluded from a node that is not there.
    pub fn need_every_node(&self) -> Result<(), Need> {
        if self.snapshot.partial { Err(Need::EveryNode) } else { Ok(()) }
    }

    /// Before an instance is marked or drained through a Node object that may not be its live one.
    pub fn need_live_nodes(&self) -> Result<(), Need> {
        let at_stake = |member: &&Member| member.leaving || member.in_standby() || self.draining(member);
        if self.members.iter().filter(at_stake).all(Member::has_live_node) { Ok(()) } else { self.need_every_node() }
    }

    /// The pods that still have to leave `node`.
    pub fn remaining(&self, node: &'a Node) -> Result<Vec<&'a Pod>, Need> {
        let pods = self.snapshot.pods.get(&node.name).ok_or_else(|| Need::Pods([node.name.clone()].into()))?;
        Ok(pods::remaining(node, pods, self.snapshot.now))
    }

    pub fn hosts(&self) -> Result<&'a Hosts, Need> {
        self.snapshot.hosts.as_ref().ok_or(Need::Hosts)
    }

    /// For where this process runs. Finding the autoscaler has the API server search every pod, so it is not asked again.
    pub fn own_hosts(&self) -> Result<&'a Hosts, Need> {
        self.snapshot.earlier_hosts.as_ref().map_or_else(|| self.hosts(), Ok)
    }

    /// Whether `member` is ours to retire: we sent it to Standby, or are about to.
    pub fn claimed(&self, member: &Member) -> bool {
        self.memory.claimed.contains(member.id()) || (member.in_standby() && member.stage().is_some())
    }

    pub fn draining(&self, member: &Member) -> bool {
        self.memory.drains.contains_key(member.id())
    }

    /// The members that have to go and that nothing has been started on.
    pub fn queue(&self) -> Vec<Member<'a>> {
        let idle = |it: &&Member| !self.draining(it) && !self.memory.given_up.contains_key(it.id());
        self.members.iter().filter(|member| member.leaving).filter(idle).copied().collect()
    }

    /// Whether cluster-autoscaler could answer for the group's pods by making the group itself larger.
    pub fn may_grow(&self) -> bool {
        matches!(self.job.goal, Goal::Replace(_)) && self.snapshot.launch_failure.is_none()
    }

    /// Starts nothing more, and ends the job this way once the drains under way are over.
    pub fn end(&mut self, end: End) {
        self.memory.ending.get_or_insert(end);
    }

    /// Why nothing new may be started now, though nothing has gone wrong.
    pub fn on_hold(&self) -> Option<End> {
        match self.snapshot.group.tag(PAUSED) {
            _ if self.job.turns_back() => None,
            Some(ABORT) => Some(End::Retreat("the rollout was aborted".to_owned())),
            Some(_) => Some(End::Deferred(Pending::PAUSED.to_owned())),
            None => self.job.policy.closed(self.snapshot.now).map(End::Deferred),
        }
    }

    /// Whether nothing has moved for as long as the policy lets anything take.
    pub fn stalled(&self) -> bool {
        self.memory.drains.is_empty()
            && self.memory.moved_at.is_some_and(|at| self.since(at) >= self.job.policy.ready_timeout)
    }

    pub fn timed_out(&self) -> String {
        let what =
            if self.waiting.is_empty() { "the group to change".to_owned() } else { words::some_of(&self.waiting) };
        format!("gave up after {} waiting for {what}", words::span(self.job.policy.ready_timeout.as_secs()))
    }

    pub fn finish(mut self, done: bool) -> Result<Decision, Need> {
        if done {
            let left = self.memory.given_up.values().cloned().collect::<Vec<_>>().join("; ");
            self.memory.ending = Some(if left.is_empty() { End::Done } else { End::Stopped(left) });
        } else if self.stalled() {
            self.end(End::Stopped(self.timed_out()));
        }
        // The next job would take a surge that reads do not show yet for a node in service, and unmark it.
        let unseen = self.members.iter().any(|it| it.in_standby() && it.instance.state == Lifecycle::InService);
        let end =
            self.memory.ending.clone().filter(|_| {
                self.memory.drains.is_empty() && (!unseen || self.stalled()) && !headroom::is_unseen(&self)
            });
        for member in &self.members {
            let patch = member.node.zip(self.marks_for(member, end.is_some()));
            let patch = patch
                .and_then(|(node, marks)| Some(Action::Patch(node.name.clone(), marks.patch(node, &self.job.group)?)));
            self.actions.extend(patch);
        }
        self.clear_strays()?;
        Ok(Decision {
            actions: self.actions,
            milestones: self.milestones,
            waiting: self.waiting,
            end,
            memory: self.memory,
        })
    }

    /// The marks that `member`'s node should bear; `None` to leave it as it is.
    fn marks_for(&self, member: &Member, ending: bool) -> Option<Marks<'_>> {
        let replacement = if let Goal::Replace(replacement) = &self.job.goal { Some(replacement) } else { None };
        let asked = replacement.is_some_and(|it| it.requested.contains(member.id()));
        let requested = !self.job.turns_back() && (asked || member.node.is_some_and(marks::requested));
        let claimed = self.claimed(member) && (member.in_standby() || !ending);
        let resting =
            Marks { stage: claimed.then_some(Stage::Surging), shield: claimed, requested, ..Marks::default() };
        if let Some(drain) = self.memory.drains.get(member.id()) {
            let backlog = Some(&drain.backlog);
            return Some(Marks { stage: Some(Stage::Draining), shield: true, cordon: true, backlog, ..resting });
        }
        if ending || self.memory.given_up.contains_key(member.id()) || member.autoscaler_is_deleting() {
            return Some(resting);
        }
        // A drain that a killed run began keeps its cordon and its backlog until it is taken up again.
        let begun = member.leaving && member.stage() == Some(Stage::Draining);
        if self.memory.ending.is_some() || (begun && !(replacement.is_some() && self.holds_a_surge_up(member))) {
            return None;
        }
        // No node is marked before its group is, or a later run would not know to look.
        if replacement.is_none() && !reduce::may_have_marked_nodes(&self.snapshot.group) {
            return Some(resting);
        }
        // An empty new node is just what cluster-autoscaler looks for.
        let new = replacement.is_some() && self.memory.veterans.as_ref().is_some_and(|it| !it.contains(member.id()));
        let certain = member.leaving && !matches!(self.job.goal, Goal::Resize { .. });
        let old_nodes = self.job.policy.old_nodes;
        Some(Marks {
            shield: member.leaving || new || claimed,
            avoid: certain && old_nodes == OldNodes::Avoid,
            cordon: certain && old_nodes == OldNodes::Cordon && self.on_hold().is_none(),
            ..resting
        })
    }

    /// A cordoned node does not count as serving, so a Standby node would wait for it, and it for that one's place.
    fn holds_a_surge_up(&self, member: &Member) -> bool {
        let waits = |other: &Member| other.state == Lifecycle::Standby && self.claimed(other) && !self.draining(other);
        // Until then, reads may show in service an instance that the run before has terminated.
        let lag = READ_LAG.min(self.job.policy.ready_timeout / 2);
        let current = self.memory.began_at.is_some_and(|at| self.since(at) >= lag);
        current && member.ready && !member.in_standby() && self.members.iter().any(waits)
    }

    /// Deletes the Node objects of instances that we drained and that are gone, and unmarks any others.
    fn clear_strays(&mut self) -> Result<(), Need> {
        let present: BTreeSet<_> = self.members.iter().filter_map(|member| Some(&member.node?.name)).collect();
        let nodes = self.snapshot.nodes.iter().flatten().map(AsRef::as_ref);
        let strays: Vec<&Node> = nodes
            .filter(|node| marks::group(node) == Some(self.job.group.as_str()) && !present.contains(&node.name))
            .collect();
        let drained = |node: &&Node| marks::stage(node) == Some(Stage::Draining);
        self.need_pods(strays.iter().copied().filter(drained))?;
        for node in strays {
            if drained(&node) && self.remaining(node)?.iter().all(|pod| pod.deleted_at.is_some()) {
                self.actions.push(Action::DeleteNode(node.name.clone()));
            } else if let Some(patch) = Marks::default().patch(node, &self.job.group) {
                self.actions.push(Action::Patch(node.name.clone(), patch));
            }
        }
        Ok(())
    }
}
