//! The loop behind every job: observe, ask [`rollout::step`], obey.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::observe::each;
use super::{Ports, nodes};
use crate::model::cluster::{Eviction, Hosts, Pod};
use crate::model::ids::InstanceId;
use crate::model::job::{Goal, Job, Replacement};
use crate::model::live::{Group, Lifecycle, Machine};
use crate::model::write::Write;
use crate::model::{marks, words};
use crate::ports::{Cluster, Error, ErrorKind, Event, NodeView, Result, Select};
use crate::rollout::{self, Action, Decision, End, Memory, Need, NodeIndex, Snapshot, pods};

/// Between looks at a group where nothing could be done. One call a look, which AWS's limits bear easily.
const POLL: Duration = Duration::from_secs(2);

/// How long calls may go on failing in ways that can pass before the job does.
const PATIENCE: Duration = Duration::from_mins(5);

const ACTIONS_AT_ONCE: usize = 16;

/// How far back a failed launch still says something about the group. AWS retries more often than this.
const RECENT_FAILURE: Duration = Duration::from_mins(10);

/// A failure this soon after a job's start may be of what the group launched before. A full group would never follow
/// it with another try, and it would pass for the verdict on the new version.
const EARLIEST_FAILURE: Duration = Duration::from_secs(5);

/// Runs `job` to its end. A failed canary is turned back before this returns.
pub async fn roll(ports: Ports<'_>, job: &Job) -> Result<End> {
    let mut own_sizes = None;
    let end = roll_or_turn_back(ports, job, &mut own_sizes).await?;
    let Some((min_size, max_size)) = own_sizes else { return Ok(end) };
    let restore = Job { goal: Goal::Resize { min_size, max_size }, ..job.clone() };
    let restored = Loop::new(ports, &restore).run().await?;
    Ok(if end == End::Done { restored } else { end })
}

/// Leaves the group's sizes in `own_sizes` if it had to raise the maximum.
async fn roll_or_turn_back(ports: Ports<'_>, job: &Job, own_sizes: &mut Option<(u32, u32)>) -> Result<End> {
    let end = Loop::new(ports, job).run_within(own_sizes).await?;
    let (End::Retreat(why), Goal::Replace(replacement)) = (&end, &job.goal) else { return Ok(end) };
    let Some(retreat) = &replacement.retreat else { return Ok(end) };
    for write in &retreat.writes {
        ports.cloud.write(write).await?;
    }
    let back = retreat
        .good
        .as_ref()
        .map(|good| format!("; the group launches version {} again", good.version))
        .unwrap_or_default();
    ports.progress.event(Event::Waiting(&job.pool, &format!("the old nodes to be back in order: {why}")));
    let goal = Goal::Replace(Box::new(Replacement::retreating(retreat, replacement.target.clone())));
    Ok(End::Retreat(match Loop::new(ports, &Job { goal, ..job.clone() }).run_within(own_sizes).await? {
        End::Done => {
            ports.cloud.write(&Write::Group(job.group.clone(), marks::remove(marks::ROLLOUT))).await?;
            format!("{why}{back}")
        }
        End::Deferred(left) | End::Stopped(left) | End::Retreat(left) => {
            format!("{why}{back}; an old node serves on from Standby: {left}")
        }
    }))
}

struct Loop<'a> {
    ports: Ports<'a>,
    job: &'a Job,
    started: Timestamp,
    memory: Memory,
    /// Kept because EC2 can forget a new instance for a moment.
    machines: BTreeMap<InstanceId, Machine>,
    hosts: Option<Hosts>,
    /// Of the controllers whose pods have been read, by uid.
    namespaces: BTreeMap<String, String>,
    last_actions: Vec<Action>,
    last_waiting: String,
}

impl<'a> Loop<'a> {
    fn new(ports: Ports<'a>, job: &'a Job) -> Self {
        let (memory, machines, hosts, namespaces, last_actions, last_waiting) = Default::default();
        Self { ports, job, started: ports.clock.now(), memory, machines, hosts, namespaces, last_actions, last_waiting }
    }

    async fn run_within(mut self, own_sizes: &mut Option<(u32, u32)>) -> Result<End> {
        self.memory.own_sizes = *own_sizes;
        let end = self.run().await;
        *own_sizes = self.memory.own_sizes;
        end
    }

    async fn run(&mut self) -> Result<End> {
        let mut failing_since = None;
        loop {
            self.ports.progress.alive();
            match self.turn().await {
                Ok(Some(end)) => return Ok(end),
                Ok(None) => failing_since = None,
                Err(error) if matches!(error.kind, ErrorKind::Denied | ErrorKind::Credentials) => return Err(error),
                // A refusal is mostly a state that has changed under us, which the next look shows.
                Err(error) if failing_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE => {
                    self.say(format!("a call to succeed: {error}"));
                    sleep(POLL).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn turn(&mut self) -> Result<Option<End>> {
        let Some(mut snapshot) = self.observe().await? else {
            let gone = End::Stopped(format!("group {} no longer exists", self.job.group));
            return Ok(Some(if self.job.foreign || matches!(self.job.goal, Goal::Empty { .. }) {
                End::Done
            } else {
                gone
            }));
        };
        let Decision { actions, milestones, waiting, end, memory } = loop {
            match rollout::step(self.job, &snapshot, &self.memory) {
                Ok(decision) => break decision,
                Err(need) => self.supply(&mut snapshot, need).await?,
            }
        };
        self.memory = memory;
        for (node, milestone) in &milestones {
            self.ports.progress.event(Event::Node(&self.job.pool, node, *milestone));
        }
        let stirred = !milestones.is_empty() || (!actions.is_empty() && actions != self.last_actions);
        self.last_actions.clone_from(&actions);
        self.act(&snapshot, actions).await?;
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

    fn cluster(&self) -> Result<&'a dyn Cluster> {
        self.ports
            .cluster
            .ok_or_else(|| Error::new(ErrorKind::Denied, "draining a node", "this run has no access to Kubernetes"))
    }

    async fn groups(&self, names: impl Iterator<Item = String>) -> Result<Vec<Group>> {
        self.ports.cloud.groups(&Select::Named(names.collect())).await
    }

    async fn observe(&mut self) -> Result<Option<Snapshot>> {
        let cloud = self.ports.cloud;
        let Some(group) = self.groups([self.job.group.to_string()].into_iter()).await?.pop() else { return Ok(None) };
        let mut snapshot =
            Snapshot { now: self.ports.clock.now(), earlier_hosts: self.hosts.clone(), ..Snapshot::default() };
        if let Some(cluster) = self.ports.cluster {
            let mut left = group.clone();
            left.instances.retain(|instance| !self.memory.has_terminated(&instance.id));
            let NodeView { mut nodes, partial } =
                nodes::of_groups(cloud, cluster, &[&left], &mut self.machines, snapshot.now).await?;
            let index = NodeIndex::new(&nodes);
            self.machines.extend(cloud.machines(&index.in_doubt(&group)).await?);
            let at_hand: BTreeSet<_> =
                self.memory.at_hand().filter_map(|id| Some(index.node(id, &self.machines)?.name.clone())).collect();
            let fresh = each(at_hand, |name| async move { cluster.node(&name).await }).await?;
            nodes.retain_mut(|node| {
                fresh.get(&node.name).is_none_or(|fresh| fresh.as_ref().map(|fresh| *node = fresh.clone()).is_some())
            });
            (snapshot.nodes, snapshot.partial) = (Some(nodes), partial);
            snapshot.machines = self.machines.clone();
        }
        if matches!(self.job.goal, Goal::Replace(_)) {
            let launched = group
                .running()
                .filter(|it| !matches!(it.state, Lifecycle::Standby | Lifecycle::EnteringStandby))
                .count();
            if launched < group.desired_capacity as usize {
                let ours = self.started.saturating_add(EARLIEST_FAILURE).unwrap_or(self.started);
                let since = snapshot.now.saturating_sub(RECENT_FAILURE).unwrap_or(ours).max(ours);
                snapshot.launch_failure = cloud.launch_failure(&group.name, since).await?;
            }
            if group.balanced() {
                snapshot.healthy_targets = Some(cloud.healthy_targets(&group).await?);
            }
        }
        Ok(Some(Snapshot { group, ..snapshot }))
    }

    async fn supply(&mut self, snapshot: &mut Snapshot, need: Need) -> Result<()> {
        let cluster = self.cluster()?;
        match need {
            Need::Pods(nodes) => {
                let pods = each(nodes, |name| async move { cluster.pods_on(&name).await }).await?;
                let home = |pod: &Pod| Some((pod.controller.as_ref()?.uid.clone(), pod.id.namespace.clone()));
                self.namespaces.extend(pods.values().flatten().filter_map(home));
                snapshot.pods.extend(pods);
            }
            Need::UnscheduledPods(controllers) => {
                // Of a drain that a killed run began, the pods may all have gone, and with them their namespace.
                let namespaces: Option<_> = controllers.iter().map(|uid| self.namespaces.get(uid).cloned()).collect();
                let mut theirs: BTreeMap<_, _> = controllers.into_iter().map(|uid| (uid, Vec::new())).collect();
                for pod in cluster.unscheduled_pods(namespaces.as_ref()).await? {
                    if let Some(pods) = pod.controller.as_ref().and_then(|it| theirs.get_mut(&it.uid)) {
                        pods.push(pod);
                    }
                }
                snapshot.unscheduled_pods.extend(theirs);
            }
            Need::EveryNode => (snapshot.nodes, snapshot.partial) = (Some(cluster.nodes().await?), false),
            Need::Fallbacks => {
                snapshot.fallbacks = Some(self.groups(self.job.fallbacks.iter().map(ToString::to_string)).await?)
            }
            Need::Hosts => {
                snapshot.hosts = Some(cluster.hosts().await?);
                self.hosts.clone_from(&snapshot.hosts);
            }
        }
        Ok(())
    }

    /// Does every action that it can, and gives the first failure.
    async fn act(&mut self, snapshot: &Snapshot, actions: Vec<Action>) -> Result<()> {
        let this = &*self;
        let attempts = stream::iter(&actions).map(|action| this.perform(action));
        let results: Vec<_> = attempts.buffered(ACTIONS_AT_ONCE).collect().await;
        let now = self.ports.clock.now();
        let (mut outcome, mut written, mut refused) = (Ok(()), Vec::new(), Vec::new());
        for (action, result) in actions.into_iter().zip(results) {
            match (action, result) {
                (_, Err(error)) => outcome = outcome.and(Err(error)),
                (Action::Evict(pod), Ok(Some(answer))) => refused.push((*pod, answer)),
                (Action::Group(write), Ok(_)) => {
                    self.memory.wrote(&write, now);
                    written.push(write);
                }
                (_, Ok(_)) => {}
            }
        }
        for (node, milestone) in snapshot.milestones(&written) {
            self.ports.progress.event(Event::Node(&self.job.pool, &node, milestone));
        }
        outcome.and(self.explain(refused, now).await)
    }

    /// Gives the server's answer if the action was an eviction, and was refused.
    async fn perform(&self, action: &Action) -> Result<Option<String>> {
        let grace = self.job.policy.grace_period;
        match action {
            Action::Group(write) => {
                _ = self.ports.cloud.write(&Write::Group(self.job.group.clone(), write.clone())).await?
            }
            Action::Patch(node, patch) => self.cluster()?.patch_node(node, patch).await?,
            Action::DeleteNode(node) => self.cluster()?.delete_node(node).await?,
            Action::DeletePod(pod) => self.cluster()?.delete_pod(pod, grace).await?,
            Action::Evict(pod) => {
                if let Eviction::Refused(answer) = self.cluster()?.evict(&pod.id, grace).await? {
                    return Ok(Some(answer));
                }
            }
        }
        Ok(None)
    }

    /// Notes why each eviction was refused, by its budget's name where it has one.
    async fn explain(&mut self, refused: Vec<(Pod, String)>, now: Timestamp) -> Result<()> {
        if refused.is_empty() {
            return Ok(());
        }
        let namespaces = refused.iter().map(|(pod, _)| pod.id.namespace.clone()).collect();
        let budgets = self.cluster()?.budgets(&namespaces).await?;
        for (pod, answer) in refused {
            let reason = pods::held_by(&pod, &budgets);
            let reason = reason.unwrap_or_else(|| format!("pod {} cannot be evicted: {answer}", pod.id));
            self.memory.refused(pod.id, reason, now);
        }
        Ok(())
    }
}
