//! The loop behind every job: observe, ask [`rollout::step`] what to do, and do it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use super::Ports;
use super::attempts::Attempts;
use super::snapshot::Reader;
use crate::model::check::{Probe, When};
use crate::model::cluster::Eviction;
use crate::model::error_type::ErrorType;
use crate::model::ids::{GroupName, PoolName};
use crate::model::job::{Goal, Job, NodeChange, Replacement};
use crate::model::live::Group;
use crate::model::marks::{RolloutMark, Soaked};
use crate::model::plan::Pending;
use crate::model::workload::WorkloadId;
use crate::model::write::{GroupWrite, Write};
use crate::model::{marks, words};
use crate::ports::{Cluster, Error, ErrorKind, Event, Result, Select};
use crate::rollout::{self, Action, Decision, End, Memory, Snapshot, Undo, Wait};

/// The pause after a step with nothing to do. Polling at this rate is well within AWS's limits.
const POLL: Duration = Duration::from_secs(2);

/// How long transient errors are retried before the job fails.
const TIME_LIMIT: Duration = Duration::from_mins(5);

/// A run that is told to stop has five seconds in all, and has to release its Lease too.
const UNDO_WITHIN: Duration = Duration::from_secs(2);

const ACTIONS_AT_ONCE: usize = 16;

/// How far back a failed launch still says something about the group. AWS retries more often than this.
const RECENT_FAILURE: Duration = Duration::from_mins(10);

/// Launch failures from the first 5 s of a job are ignored: they may belong to the previous template version.
const EARLIEST_FAILURE: Duration = Duration::from_secs(5);

/// An abort that read a group before its rollout ended shows on that group within this time of the end.
const LATE_ABORT: Duration = rollout::READ_LAG.saturating_mul(3);

/// What the jobs of one run share.
#[derive(Default)]
pub struct Jobs {
    /// When a pod of each workload was last moved. A job holds this lock from reading pods until it has moved some, so
    /// that two pools never count on the same PodDisruptionBudget allowance or the same room.
    moved: Mutex<Arc<BTreeMap<WorkloadId, Timestamp>>>,
    /// The writes that uncordon each job's nodes and restore its surged pods if the job is cut short.
    undo: RefCell<BTreeMap<GroupName, Vec<Undo>>>,
    /// The groups with a job under way, except jobs that are waiting for other pools.
    at_work: RefCell<BTreeSet<GroupName>>,
    /// By pool: a change that has stopped there, and how other jobs with that change have to end.
    holds: RefCell<BTreeMap<PoolName, (NodeChange, End)>>,
    proven: RefCell<NodeChange>,
    /// The rollouts that are done, and since when.
    done: RefCell<BTreeMap<GroupName, (PoolName, NodeChange, Instant)>>,
    /// By pool: a change whose canary has come to wait for approval in this run.
    unapproved: RefCell<BTreeMap<PoolName, NodeChange>>,
    /// The `BeforeDrain` checks of each job that is asking them or draining a node.
    gates: RefCell<BTreeMap<GroupName, (PoolName, Vec<Probe>)>>,
}

impl Jobs {
    /// How `pool`'s job must end because `change` has stopped in another pool of this run. A failure outranks a pause.
    pub fn hold_on(&self, pool: &PoolName, change: &NodeChange) -> Option<End> {
        let holds = self.holds.borrow();
        let same = holds.iter().filter(|(other, (stopped, _))| *other != pool && !stopped.is_disjoint(change));
        same.map(|(_, (_, end))| end).max_by_key(|end| matches!(end, End::Stopped(..))).cloned()
    }

    /// How `pool`'s job must end because `change` has come to wait for approval in another pool of this run.
    pub fn hold_for_approval(&self, pool: &PoolName, change: &NodeChange) -> Option<End> {
        let unapproved = self.unapproved.borrow();
        let (other, _) = unapproved.iter().find(|(other, waiting)| *other != pool && !waiting.is_disjoint(change))?;
        Some(End::Deferred(Pending::awaits_approval_in(other).message))
    }

    fn gate_taken_by(&self, job: &Job) -> Option<PoolName> {
        let is_shared = |probes: &[Probe]| job.policy.checks_at(When::BeforeDrain).any(|it| probes.contains(&it.probe));
        let gates = self.gates.borrow();
        let (_, (pool, _)) = gates.iter().find(|(group, (_, probes))| **group != job.group && is_shared(probes))?;
        Some(pool.clone())
    }

    fn take_gate(&self, job: &Job, takes: bool) {
        let mut gates = self.gates.borrow_mut();
        if takes {
            let probes = || job.policy.checks_at(When::BeforeDrain).map(|check| check.probe.clone()).collect();
            gates.entry(job.group.clone()).or_insert_with(|| (job.pool.clone(), probes()));
        } else {
            gates.remove(&job.group);
        }
    }

    pub fn have_proven(&self, change: &NodeChange) -> bool {
        change.is_subset(&self.proven.borrow())
    }

    /// Reads the group `name`, and in the same call those that have only just finished `change`. An abort may have
    /// taken one of them for the rollout to stop, and then holds the change.
    pub async fn read_group(&self, ports: Ports<'_>, name: &GroupName, change: &NodeChange) -> Result<Option<Group>> {
        let mut recent = BTreeMap::new();
        for (group, (pool, done, at)) in self.done.borrow().iter() {
            if at.elapsed() <= LATE_ABORT && !done.is_disjoint(change) {
                recent.insert(group.clone(), (pool.clone(), done.clone()));
            }
        }
        let names = recent.keys().chain([name]).map(GroupName::to_string).collect();
        let groups = ports.cloud.groups(&Select::Named(names)).await?;
        let aborted = groups.iter().filter(|group| group.tag(marks::PAUSED) == Some(marks::ABORT));
        for (pool, done) in aborted.filter_map(|group| recent.remove(&group.name)) {
            let end = rollout::hold_for_failure_in(&pool);
            self.holds.borrow_mut().insert(pool, (done, end));
        }
        Ok(groups.into_iter().find(|group| group.name == *name))
    }

    /// Lets the other jobs know how far `job`'s change has come.
    fn note(&self, job: &Job, group: &Group, memory: &Memory) {
        if job.is_rollback() || job.change.is_empty() {
            return;
        }
        match rollout::hold_on_others(job, group, memory) {
            Some(end) => _ = self.holds.borrow_mut().insert(job.pool.clone(), (job.change.clone(), end)),
            None if memory.is_proven() && !self.have_proven(&job.change) => {
                self.proven.borrow_mut().extend(job.change.clone())
            }
            None => {}
        }
    }

    /// The nodes that are left cordoned if nothing is undone, in words.
    pub fn cordoned(&self) -> Option<String> {
        let undo = self.undo.borrow();
        let nodes =
            undo.values().flatten().filter_map(|it| if let Undo::Reopen(node, _) = it { Some(node) } else { None });
        let nodes = Some(words::some_of(nodes.collect::<BTreeSet<_>>())).filter(|nodes| !nodes.is_empty())?;
        Some(format!("without the Lease, {nodes} cannot be uncordoned by this run"))
    }

    /// Uncordons the nodes and restores the surged pods of `group`'s job, or of every job. Returns what failed, in
    /// words.
    pub async fn undo(&self, ports: Ports<'_>, group: Option<&GroupName>) -> Option<String> {
        let taken: Vec<_> =
            self.undo.borrow_mut().extract_if(.., |name, _| group.is_none_or(|it| it == name)).collect();
        let actions: Vec<Undo> = taken.into_iter().flat_map(|(_, actions)| actions).collect();
        let deadline = Instant::now() + UNDO_WITHIN;
        let cluster = ports.cluster?;
        let attempt = async |undo: &Undo| {
            let (left, write) = match undo {
                Undo::Reopen(node, patch) => (format!("{node} is still cordoned"), cluster.patch_node(node, patch)),
                Undo::RestorePod(pod, how) => {
                    (format!("pod {pod} is still outside its ReplicaSet"), cluster.restore_pod(pod, how))
                }
            };
            match timeout_at(deadline, write).await {
                Ok(done) => done.err().map(|error| format!("{left}: {error}")),
                Err(_) => Some(format!("{left}: the API server did not answer")),
            }
        };
        let left: Vec<_> = stream::iter(&actions).map(attempt).buffered(ACTIONS_AT_ONCE).collect().await;
        Some(words::some_of(left.into_iter().flatten())).filter(|left| !left.is_empty())
    }
}

/// Runs `job` to its end, including the rollback of a failed version and the restoring of a changed `maxSize`.
pub async fn roll(ports: Ports<'_>, jobs: &Jobs, job: &Job) -> Result<End> {
    jobs.at_work.borrow_mut().insert(job.group.clone());
    let end = roll_and_restore(ports, jobs, job).await;
    jobs.at_work.borrow_mut().remove(&job.group);
    jobs.take_gate(job, false);
    if end == Ok(End::Done) && !job.change.is_empty() {
        jobs.done.borrow_mut().insert(job.group.clone(), (job.pool.clone(), job.change.clone(), Instant::now()));
    }
    match (end, jobs.undo(ports, Some(&job.group)).await) {
        (Err(error), Some(left)) => Ok(End::Stopped(format!("{error}; {left}"), error.error_type(), error.holdups())),
        (end, _) => end,
    }
}

async fn roll_and_restore(ports: Ports<'_>, jobs: &Jobs, job: &Job) -> Result<End> {
    let (mut end, mut memory) = Loop::new(ports, jobs, job, Memory::default()).run().await?;
    if let (Ok(End::RollBack(why, error_type)), Goal::Replace(replacement)) = (&end, &job.goal) {
        (end, memory) = roll_back(ports, jobs, (job, replacement), (why, *error_type), memory).await?;
    }
    if let (Ok(End::AwaitsApproval), Goal::Replace(replacement)) = (&end, &job.goal) {
        jobs.unapproved.borrow_mut().insert(job.pool.clone(), job.change.clone());
        write_in_order(ports, &waiting_writes(job, replacement)).await?;
    }
    let Some(((min_size, max_size), memory)) = memory.for_restoring_sizes() else { return end };
    let restore = Job { goal: Goal::Resize { min_size, max_size }, change: NodeChange::new(), ..job.clone() };
    let (restored, _) = Loop::new(ports, jobs, &restore, memory).run().await?;
    if end == Ok(End::Done) { restored } else { end }
}

/// Keeps scale-ups on the good version while the canary waits. The mark comes last, since later runs then do nothing.
fn waiting_writes(job: &Job, replacement: &Replacement) -> Vec<Write> {
    let Some(rollback) = &replacement.rollback else { return Vec::new() };
    let soaked = Some(Soaked { key: replacement.version_key.clone(), kept: true, approved: false });
    let mark = RolloutMark { good: rollback.good.clone(), proven: None, asked: rollback.asked, soaked };
    let writes = rollback.pointing_back().into_iter().chain([mark.write()]);
    writes.map(|write| Write::Group(job.group.clone(), write)).collect()
}

async fn write_in_order(ports: Ports<'_>, writes: impl IntoIterator<Item = &Write>) -> Result<()> {
    for write in writes {
        let began = Instant::now();
        while let Err(error) = ports.cloud.write(write).await {
            if error.is_final() || began.elapsed() >= TIME_LIMIT {
                return Err(error);
            }
            sleep(POLL).await;
        }
    }
    Ok(())
}

async fn roll_back(
    ports: Ports<'_>,
    jobs: &Jobs,
    (job, replacement): (&Job, &Replacement),
    (why, error_type): (&str, ErrorType),
    memory: Memory,
) -> Result<(Result<End>, Memory)> {
    let rollback = replacement.rollback.clone().unwrap_or_default();
    // The rollback fulfils an abort, so remove that tag. A pause stays.
    let met =
        (memory.is_aborted() && !job.foreign).then(|| Write::Group(job.group.clone(), marks::remove(marks::PAUSED)));
    write_in_order(ports, rollback.writes.iter().chain(&met)).await?;
    let back = rollback.good.iter().map(|good| format!("; the group launches version {} again", good.version));
    let why = format!("{why}{}", back.collect::<String>());
    ports.progress.event(Event::Waiting(&job.pool, &format!("the old nodes to be back in service: {why}")));
    let going_back = Replacement::rolling_back(&rollback, replacement.target.clone(), !memory.is_proven());
    let job = Job { goal: Goal::Replace(Box::new(going_back)), ..job.clone() };
    let (end, memory) = Loop::new(ports, jobs, &job, memory.for_rollback()).run().await?;
    let why = match end {
        Ok(End::Done) if replacement.rollback.is_some() => {
            ports.cloud.write(&Write::Group(job.group.clone(), marks::remove(marks::ROLLOUT))).await?;
            why
        }
        Ok(End::Done | End::AwaitsApproval) => why,
        Ok(End::Deferred(left) | End::Stopped(left, ..) | End::RollBack(left, _)) => format!("{why}; {left}"),
        Err(error) => format!("{why}; going back was cut short: {error}"),
    };
    Ok((Ok(End::RollBack(why, error_type)), memory))
}

struct Loop<'a> {
    ports: Ports<'a>,
    jobs: &'a Jobs,
    job: &'a Job,
    started: Timestamp,
    memory: Memory,
    /// `None` for a run that touches no node.
    reader: Option<Reader<'a>>,
    last_actions: Vec<Action>,
    last_waiting: String,
}

impl<'a> Loop<'a> {
    fn new(ports: Ports<'a>, jobs: &'a Jobs, job: &'a Job, memory: Memory) -> Self {
        let reader = ports.cluster.map(|cluster| Reader::new(ports.cloud, cluster));
        let (last_actions, last_waiting) = Default::default();
        Self { ports, jobs, job, started: ports.clock.now(), memory, reader, last_actions, last_waiting }
    }

    /// Runs the job. An inner error means that it failed but cleaned up; an outer error, that the cleanup failed too.
    async fn run(mut self) -> Result<(Result<End>, Memory)> {
        let error = match self.run_to_end().await {
            Ok(end) => return Ok((Ok(end), self.memory)),
            Err(error) => error,
        };
        self.memory.abandon(error.to_string());
        match self.run_to_end().await {
            Ok(end @ End::RollBack(..)) => Ok((Ok(end), self.memory)),
            Ok(_) => Ok((Err(error), self.memory)),
            Err(_) => Err(error),
        }
    }

    async fn run_to_end(&mut self) -> Result<End> {
        let attempts = Attempts::new(self.ports);
        attempts.beside(self.take_turns(&attempts)).await
    }

    async fn take_turns(&mut self, attempts: &Attempts<'_>) -> Result<End> {
        let mut failing_since = None;
        loop {
            self.ports.progress.alive();
            match self.turn(attempts).await {
                Ok(Some(end)) => return Ok(end),
                Ok(None) => failing_since = None,
                Err(error)
                    if error.is_final() || failing_since.get_or_insert_with(Instant::now).elapsed() >= TIME_LIMIT =>
                {
                    return Err(error);
                }
                Err(error) => {
                    self.say(format!("a call to succeed: {error}"));
                    sleep(POLL).await;
                }
            }
        }
    }

    async fn turn(&mut self, under_way: &Attempts<'_>) -> Result<Option<End>> {
        let job = self.job;
        let Some(group) = self.jobs.read_group(self.ports, &job.group, &job.change).await? else {
            // A group that this very run has made may not show yet.
            let is_new = matches!(&job.goal, Goal::Replace(it) if it.awaits_all);
            if is_new && self.ports.clock.now() <= self.started + rollout::READ_LAG {
                sleep(POLL).await;
                return Ok(None);
            }
            let expected = job.foreign || matches!(job.goal, Goal::Empty { .. });
            return Ok(Some(if expected {
                End::Done
            } else {
                End::stopped(format!("group {} no longer exists", job.group))
            }));
        };
        let mut snapshot = self.observe_cloud(group).await?;
        let mut moved = self.jobs.moved.lock().await;
        (snapshot.now, snapshot.moved) = (self.ports.clock.now(), Arc::clone(&moved));
        snapshot.others_at_work = self.jobs.at_work.borrow().iter().any(|group| *group != job.group);
        let has_own_say = job.needs_approval() || job.is_approved();
        let unapproved = || self.jobs.hold_for_approval(&job.pool, &job.change).filter(|_| !has_own_say);
        snapshot.held = self.jobs.hold_on(&job.pool, &job.change).or_else(unapproved);
        snapshot.gate_taken_by = self.jobs.gate_taken_by(job);
        for (ticket, answer, at) in under_way.take_answers() {
            self.memory.answered(ticket, answer, at);
        }
        let Decision { actions, undo, milestones, waiting, attempts, takes_gate, end, memory } =
            self.decide(&mut snapshot).await?;
        self.jobs.take_gate(job, takes_gate);
        under_way.keep_to(attempts);
        snapshot.moved = Arc::default();
        self.memory = memory;
        self.jobs.note(job, &snapshot.group, &self.memory);
        // A waiting job counts as at work again only on real progress, or two jobs could wait for each other in turn.
        if waiting.contains(&Wait::OtherPools) {
            self.jobs.at_work.borrow_mut().remove(&job.group);
        } else if !milestones.is_empty() || actions.iter().any(|it| matches!(it, Action::Group(_))) {
            self.jobs.at_work.borrow_mut().insert(job.group.clone());
        }
        // Keep the previous step's undo writes too, until this step's writes have succeeded.
        let mut all_undo = self.jobs.undo.borrow_mut().remove(&job.group).unwrap_or_default();
        all_undo.retain(|earlier| !undo.contains(earlier));
        self.jobs.undo.borrow_mut().insert(job.group.clone(), [all_undo, undo.clone()].concat());
        for (node, milestone) in &milestones {
            self.ports.progress.event(Event::Node(&job.pool, node, *milestone));
        }
        let stirred = !milestones.is_empty() || (!actions.is_empty() && actions != self.last_actions);
        self.last_actions.clone_from(&actions);

        let (on_group, on_cluster): (Vec<_>, Vec<_>) =
            actions.into_iter().partition(|it| matches!(it, Action::Group(_)));
        let in_cluster = self.act(&snapshot, on_cluster, Some(&mut moved)).await;
        drop(moved);
        let in_cloud = self.act(&snapshot, on_group, None).await;
        in_cluster.and(in_cloud)?;
        self.jobs.undo.borrow_mut().insert(job.group.clone(), undo);
        if end.is_none() && !stirred {
            self.say(words::some_of(waiting));
            sleep(POLL).await;
        }
        Ok(end)
    }

    fn say(&mut self, waiting: String) {
        if !waiting.is_empty() && waiting != self.last_waiting {
            self.ports.progress.event(Event::Waiting(&self.job.pool, &waiting));
        }
        self.last_waiting = waiting;
    }

    async fn observe_cloud(&self, group: Group) -> Result<Snapshot> {
        let (cloud, mut snapshot) = (self.ports.cloud, Snapshot::default());
        if matches!(self.job.goal, Goal::Replace(_)) {
            if group.unlaunched() > 0 {
                let ours = self.started.saturating_add(EARLIEST_FAILURE).unwrap_or(self.started);
                let since = self.ports.clock.now().saturating_sub(RECENT_FAILURE).unwrap_or(ours).max(ours);
                snapshot.launch_failure = cloud.launch_failure(&group.name, since).await?;
            }
            if group.balanced() {
                snapshot.healthy_targets = Some(cloud.auto_scaling().healthy_targets(&group).await?);
            }
        }
        Ok(Snapshot { group, ..snapshot })
    }

    async fn decide(&mut self, snapshot: &mut Snapshot) -> Result<Decision> {
        let (job, memory) = (self.job, &self.memory);
        let step = |snapshot: &Snapshot| rollout::step(job, snapshot, memory);
        let Some(reader) = &mut self.reader else { return step(snapshot).map_err(|_| no_cluster()) };
        reader.read_nodes(snapshot, memory.at_hand().collect(), memory.terminated()).await?;
        reader.decide(job, snapshot, step).await
    }

    /// Does every action that it can, and gives the first failure.
    async fn act(
        &mut self,
        snapshot: &Snapshot,
        actions: Vec<Action>,
        mut moved: Option<&mut Arc<BTreeMap<WorkloadId, Timestamp>>>,
    ) -> Result<()> {
        let (ports, job) = (self.ports, self.job);
        let attempts = stream::iter(&actions).map(|action| perform(ports, job, action));
        let results: Vec<_> = attempts.buffered(ACTIONS_AT_ONCE).collect().await;
        let now = ports.clock.now();
        let (mut outcome, mut written) = (Ok(()), Vec::new());
        for (action, result) in actions.into_iter().zip(results) {
            let warn = |what: String| ports.progress.event(Event::Warning(&job.pool, &what));
            match (action, result) {
                (Action::Evict(pod), Ok(Some(answer))) => self.memory.refused(pod.id.clone(), answer, now),
                (Action::Evict(pod) | Action::SurgePod(pod, _), Ok(None)) => {
                    let moved = moved.as_deref_mut().map(Arc::make_mut);
                    moved.into_iter().for_each(|moved| moved.extend(pod.workload().map(|id| (id, now))));
                }
                (Action::SurgePod(..) | Action::RestorePod(..), Err(error)) if is_turned_down(&error) => {
                    warn(format!("no pod is surged, so a Deployment's only pod is down while it moves: {error}"));
                    self.memory.cannot_surge_pods();
                }
                (Action::Group(GroupWrite::ExitStandby(_)), Err(error)) if error.kind == ErrorKind::Denied => {
                    self.memory.cannot_exit_standby(error.to_string());
                }
                (Action::Group(write), Ok(_)) => {
                    self.memory.wrote(&write, now);
                    written.push(write);
                }
                (action, Err(error)) => {
                    if let (Action::Group(write), true) = (&action, is_turned_down(&error)) {
                        self.memory.turned_down(write);
                    }
                    outcome = outcome.and(Err(error));
                }
                (_, Ok(_)) => {}
            }
        }
        for (node, milestone) in snapshot.milestones(&written) {
            ports.progress.event(Event::Node(&job.pool, &node, milestone));
        }
        outcome
    }
}

fn is_turned_down(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Denied | ErrorKind::Refused)
}

fn no_cluster() -> Error {
    Error::new(ErrorKind::Denied, "draining a node", "this run has no access to Kubernetes")
}

/// Gives the server's answer if the action was an eviction, and was refused.
async fn perform(ports: Ports<'_>, job: &Job, action: &Action) -> Result<Option<String>> {
    let cluster = || -> Result<&dyn Cluster> { ports.cluster.ok_or_else(no_cluster) };
    let grace = job.policy.grace_period;
    match action {
        Action::Group(write) => _ = ports.cloud.write(&Write::Group(job.group.clone(), write.clone())).await?,
        Action::Patch(node, patch) => cluster()?.patch_node(node, patch).await?,
        Action::DeleteNode(node) => cluster()?.delete_node(node).await?,
        Action::DeletePod(pod) => cluster()?.delete_pod(pod, grace).await?,
        Action::SurgePod(pod, how) => cluster()?.surge_pod(&pod.id, how).await?,
        Action::RestorePod(pod, how) => cluster()?.restore_pod(pod, how).await?,
        Action::Evict(pod) => {
            if let Eviction::Refused(answer) = cluster()?.evict(&pod.id, grace).await? {
                return Ok(Some(answer));
            }
        }
    }
    Ok(None)
}
