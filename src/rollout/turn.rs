//! The working state of one step: the group's members as the job sees them, and what has been decided so far.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::inventory::Inventory;
use super::marks::{self, Consent, Failure, Stage};
use super::reasons::{Lack, NoRoom, Obstacle, Wait};
use super::state::{Lacking, NodeState, Phase};
use super::{Action, End, Memory, Need, NodeIndex, Snapshot};
use crate::model::cluster::{Hosts, Node};
use crate::model::error_type::ErrorType;
use crate::model::ids::{InstanceId, NodeName};
use crate::model::job::{Goal, Job, Replacement};
use crate::model::live::{Instance, Lifecycle};
use crate::model::marks::{ABORT, PAUSED, RolloutMark};
use crate::model::milestone::Milestone;
use crate::model::plan::Pending;
use crate::model::{duration, words};

/// How long a read may go on showing a group as it was before our write.
pub const READ_LAG: Duration = Duration::from_mins(1);

/// A running instance of the group.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub instance: &'a Instance,
    /// Its state, with our own writes that the read does not show yet.
    pub state: Lifecycle,
    pub node: Option<&'a Node>,
    /// Its node is Ready and, if new, passes the readiness gates.
    pub ready: bool,
    /// The job wants it gone.
    pub wanted: bool,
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

    /// Whether its kubelet answers, and so whether its pods may be serving.
    pub fn is_live(&self) -> bool {
        self.node.is_some_and(|node| node.ready)
    }

    pub fn in_standby(&self) -> bool {
        matches!(self.state, Lifecycle::Standby | Lifecycle::EnteringStandby)
    }

    /// Whether it is a canary that was left to wait for approval, or was kept for one.
    pub fn awaited_approval(&self) -> bool {
        matches!(self.node.and_then(marks::consent), Some((Consent::Awaited, _)))
    }

    pub fn operator_is_updating(&self) -> bool {
        self.node.is_some_and(marks::operator_is_updating)
    }

    pub fn autoscaler_is_deleting(&self) -> bool {
        self.node.is_some_and(marks::autoscaler_is_deleting)
    }

    pub fn lacks(&self, lack: Lack) -> Wait {
        Wait::Node(self.name().to_owned(), lack)
    }
}

pub struct Turn<'a> {
    pub job: &'a Job,
    pub snapshot: &'a Snapshot,
    pub cluster: &'a Inventory,
    pub index: NodeIndex<'a>,
    pub members: Vec<Member<'a>>,
    /// The nodes that bear this group's marks, and whose instances no longer run in it.
    pub strays: Vec<&'a Node>,
    pub phase: Phase,
    pub memory: Memory,
    pub actions: Vec<Action>,
    pub milestones: Vec<(String, Milestone)>,
    pub waiting: Vec<Wait>,
    /// The new nodes that lack only their `NodeReady` checks, with the reason for those that have failed one.
    pub unadmitted: BTreeMap<&'a InstanceId, Option<String>>,
    /// The canary has soaked, and the job ends to wait for approval as soon as it is at rest.
    pub asks_approval: bool,
}

impl<'a> Turn<'a> {
    pub fn new(job: &'a Job, snapshot: &'a Snapshot, mut memory: Memory) -> Result<Self, Need> {
        let cluster = &snapshot.cluster;
        let index = NodeIndex::new(&cluster.nodes);
        let written = &mut memory.written;
        let mut members = Vec::new();
        for instance in snapshot.group.running().filter(|it| !written.terminated.contains(&it.id)) {
            let state = match instance.state {
                Lifecycle::InService if written.in_standby.contains(&instance.id) => Lifecycle::EnteringStandby,
                Lifecycle::Standby if written.out_of_standby.contains(&instance.id) => Lifecycle::Pending,
                state => state,
            };
            let node = index.node(&instance.id, &snapshot.machines);
            members.push(Member { instance, state, node, ready: node.is_some_and(|node| node.ready), wanted: false });
        }
        // Once a read has shown a write, the instance's state is whatever later reads say.
        written.max_size.take_if(|(max_size, _)| *max_size == snapshot.group.spec.max_size);
        for member in &members {
            if member.instance.state == Lifecycle::Standby {
                written.in_standby.remove(member.id());
                written.maybe_in_standby.remove(member.id());
            } else {
                written.out_of_standby.remove(member.id());
            }
        }
        let present: BTreeSet<&InstanceId> = members.iter().map(Member::id).collect();
        memory.claimed.retain(|id| present.contains(id));
        // A node lost in mid-drain takes its baseline annotation with it, so remember its workloads in `owed`.
        let lost = memory.drains.extract_if(.., |id, _| !present.contains(id));
        let lost = lost.filter(|(id, drain)| drain.disturbed && !memory.written.terminated.contains(id));
        memory.owed.extend(lost.flat_map(|(_, drain)| drain.baseline));
        memory.skipped.retain(|id, _| present.contains(id));
        memory.without_room.retain(|id, _| present.contains(id));
        memory.returned.retain(|id| members.iter().any(|it| it.id() == id && it.stage() == Some(Stage::Returning)));
        memory.since.job.get_or_insert(snapshot.now);
        memory.since.progress.get_or_insert(snapshot.now);
        memory.existing.get_or_insert_with(|| members.iter().filter(|it| it.ready).map(|it| it.id().clone()).collect());
        for member in members.iter().filter(|member| member.node.is_some_and(marks::scale_down_disabled)) {
            memory.since.scale_down_disabled.entry(member.id().clone()).or_insert(snapshot.now);
        }

        let named: BTreeSet<&NodeName> = members.iter().filter_map(|member| Some(&member.node?.name)).collect();
        let strays = cluster.nodes.iter().map(AsRef::as_ref);
        let strays = strays.filter(|it| marks::group(it) == Some(job.group.as_str()) && !named.contains(&it.name));
        let phase = match &job.goal {
            Goal::Resize { .. } | Goal::Empty { .. } => Phase::Reducing,
            Goal::Replace(_) if job.is_rollback() => Phase::RollingBack,
            Goal::Replace(replacement) => {
                let proven = RolloutMark::read(&snapshot.group).and_then(|mark| mark.proven);
                memory.written.proven |=
                    replacement.rollback.is_some() && proven.is_some() && proven == replacement.target;
                if memory.written.proven { Phase::Rolling } else { Phase::Canary(Lacking::NewNode) }
            }
        };
        let (strays, (actions, milestones, waiting)) = (strays.collect(), Default::default());
        let (unadmitted, asks_approval) = Default::default();
        Ok(Self {
            job,
            snapshot,
            cluster,
            index,
            members,
            strays,
            phase,
            memory,
            actions,
            milestones,
            waiting,
            unadmitted,
            asks_approval,
        })
    }

    pub fn replacement(&self) -> Option<&'a Replacement> {
        if let Goal::Replace(replacement) = &self.job.goal { Some(replacement) } else { None }
    }

    pub fn in_state(&self, state: NodeState) -> Vec<Member<'a>> {
        self.members.iter().filter(|member| self.state(member) == state).copied().collect()
    }

    pub fn count(&self, test: impl Fn(NodeState) -> bool) -> usize {
        self.members.iter().filter(|member| test(self.state(member))).count()
    }

    pub fn being_drained(&self) -> Vec<Member<'a>> {
        self.members.iter().filter(|member| self.memory.drains.contains_key(member.id())).copied().collect()
    }

    /// Whether any drain is under way, other than of empty nodes kept until the version is proven.
    pub fn is_draining(&self) -> bool {
        self.memory.drains.values().any(|drain| !drain.kept)
    }

    /// Whether `member` runs the new version. In a rollback, that is the failed version.
    pub fn is_new(&self, member: &Member<'_>) -> bool {
        self.replacement().is_some_and(|it| {
            let requested = it.requested.contains(member.id()) || member.node.is_some_and(marks::requested);
            if self.job.is_rollback() {
                it.is_outdated(member.instance)
            } else {
                !(it.is_outdated(member.instance)
                    || it.spared.contains(member.id())
                    || requested
                    || member.in_standby())
            }
        })
    }

    /// Whether `member` waits for an approval that is none of this job's business.
    pub fn is_set_aside(&self, member: &Member<'_>) -> bool {
        !member.wanted && (self.phase == Phase::Reducing || self.job.leaves_canary()) && member.awaited_approval()
    }

    pub fn existed(&self, member: &Member<'_>) -> bool {
        self.memory.existing.as_ref().is_some_and(|existing| existing.contains(member.id()))
    }

    pub fn machine_is_gone(&self, member: &Member<'_>) -> bool {
        self.snapshot.machines.get(member.id()).is_some_and(|machine| machine.gone)
    }

    /// Whether `member`'s machine is gone, or it has been NotReady for `readyTimeout`. Until then its pods may be
    /// serving.
    pub fn is_dead(&self, member: &Member<'_>) -> bool {
        let launched = self.snapshot.machines.get(member.id()).map(|machine| machine.launched);
        let unready_since = member.node.map(|node| node.ready_changed).or(launched);
        let had_its_time = unready_since.is_some_and(|at| self.since(at) >= self.job.policy.ready_timeout);
        // Bottlerocket's update operator reboots the node, so NotReady is expected then.
        !member.is_live() && (self.machine_is_gone(member) || (had_its_time && !member.operator_is_updating()))
    }

    /// The drain failure recorded on `member`'s node, unless the file has changed since or `--retry` was given.
    pub fn failure_of(&self, member: &Member<'a>) -> Option<Failure<'a>> {
        member.node.and_then(marks::failure).filter(|it| it.revision == self.job.revision && !self.job.retry)
    }

    /// Whether the group's discovered or adopted instances seem to belong to another cluster, as none has a node here.
    /// They would look empty, and be terminated with their pods still running.
    pub fn is_elsewhere(&self) -> bool {
        // Restoring a replaced group removes nothing, and all its instances may be ones that have yet to join.
        let desired = self.snapshot.group.desired_capacity;
        if let Goal::Resize { max_size, .. } = self.job.goal
            && self.job.foreign
            && self.members.len() <= desired.min(max_size) as usize
        {
            return false;
        }
        let is_doubted = |id: &InstanceId| self.job.foreign || self.job.inherited.contains(id);
        let seen = self.memory.existing.iter().flatten().chain(&self.memory.written.terminated).any(is_doubted);
        let doubted = || self.members.iter().filter(|member| is_doubted(member.id()));
        self.snapshot.has_cluster && !seen && doubted().next().is_some() && doubted().all(|it| it.node.is_none())
    }

    /// Whether the group's last launch failed because the cloud had no instance to give.
    pub fn lacks_capacity(&self) -> bool {
        self.snapshot.launch_failure.as_ref().is_some_and(|failure| failure.no_capacity)
    }

    pub fn since(&self, then: Timestamp) -> Duration {
        duration::between(then, self.snapshot.now)
    }

    pub fn hosts(&self) -> Result<&'a Hosts, Need> {
        self.snapshot.hosts.as_ref().ok_or(Need::Hosts)
    }

    /// The hosts, for finding this process's pod. Reuses an earlier read, since a fresh one searches every pod.
    pub fn own_hosts(&self) -> Result<&'a Hosts, Need> {
        self.snapshot.earlier_hosts.as_ref().map_or_else(|| self.hosts(), Ok)
    }

    pub fn wait(&mut self, wait: Wait) {
        if !self.waiting.contains(&wait) {
            self.waiting.push(wait);
        }
    }

    pub fn progress(&mut self) {
        self.memory.since.progress = Some(self.snapshot.now);
    }

    /// Leaves `member` serving for the rest of this run.
    pub fn skip(&mut self, member: &Member<'_>, obstacle: Obstacle) {
        let milestone = match obstacle {
            Obstacle::NoRoom(..) => Milestone::Skipped,
            Obstacle::TimedOut(_) | Obstacle::Check(_) => Milestone::GivenUp,
        };
        self.milestones.push((member.name().to_owned(), milestone));
        self.memory.drains.remove(member.id());
        self.memory.without_room.remove(member.id());
        self.memory.skipped.insert(member.id().clone(), obstacle);
        self.progress();
    }

    pub fn skip_without_room(&mut self, member: &Member<'_>, why: NoRoom) -> Obstacle {
        let obstacle = Obstacle::NoRoom(member.name().to_owned(), why);
        self.skip(member, obstacle.clone());
        obstacle
    }

    /// Starts nothing more, and ends the job this way once its drains and returns are over. A rollback does not wait.
    pub fn end(&mut self, end: End) {
        match end {
            End::RollBack(..) if !self.rolls_back() => self.memory.ending = Some(end),
            _ => _ = self.memory.ending.get_or_insert(end),
        }
    }

    pub fn rolls_back(&self) -> bool {
        matches!(self.memory.ending, Some(End::RollBack(..)))
    }

    /// Why nothing new may be started now, though nothing has gone wrong.
    pub fn on_hold(&self) -> Option<End> {
        if self.job.is_rollback() {
            return None;
        }
        let on_nodes = || self.members.iter().find_map(|member| marks::pause(member.node?, &self.job.group));
        let pause = self.snapshot.group.tag(PAUSED).or_else(|| self.job.foreign.then(on_nodes).flatten());
        match pause {
            Some(ABORT) => Some(End::RollBack("the rollout was aborted".to_owned(), ErrorType::FailedCanary)),
            Some(_) if !self.job.despite_pause => Some(End::Deferred(Pending::PAUSED.to_owned())),
            _ => self.snapshot.held.clone().or_else(|| self.job.policy.closed(self.snapshot.now).map(End::Deferred)),
        }
    }

    /// Whether nothing has moved for `time_limit`. A drain has deadlines of its own.
    pub fn stalled_for(&self, time_limit: Duration) -> bool {
        !self.is_draining() && self.memory.since.progress.is_some_and(|at| self.since(at) >= time_limit)
    }

    pub fn timed_out(&self, after: Duration) -> String {
        let what =
            if self.waiting.is_empty() { "the group to change".to_owned() } else { words::some_of(&self.waiting) };
        format!("gave up after {} waiting for {what}", words::span(after.as_secs()))
    }
}
