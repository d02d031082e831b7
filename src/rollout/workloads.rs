//! Whether workloads serve, and whether they are back at the Ready count that they had before a drain.

use super::marks::{self, Baseline};
use super::reasons::{Cause, Shortfall, Wait};
use super::state::Phase;
use super::turn::{Member, Turn};
use super::{End, Need, failure};
use crate::model::cluster::Pod;
use crate::model::ids::NodeName;
use crate::model::workload::{PodQuery, WorkloadId, WorkloadSpec};

#[derive(Clone, Copy, Debug)]
pub struct Health {
    /// The Ready pods that the controller owns.
    pub ready: u32,
    /// The surged pods: taken out of their ReplicaSet, and still serving.
    pub surged: u32,
    /// The pods that exist and are not stopping.
    pub live: u32,
    pub spec: Option<WorkloadSpec>,
}

impl Health {
    pub fn serving(&self) -> u32 {
        self.ready + self.surged
    }

    /// The Ready count to get back to: `before`, or the replicas if those have since been lowered.
    pub fn target(&self, before: u32) -> u32 {
        self.spec.map_or(before, |spec| spec.replicas.min(before))
    }
}

impl<'a> Turn<'a> {
    /// Whether `pod` is serving. Its node is checked too, as a pod stays Ready for a while after its machine has gone.
    pub fn serves(&self, pod: &Pod) -> bool {
        let node = pod.node.as_ref().and_then(|name| self.cluster.node(name));
        let is_stray = |name: &NodeName| self.strays.iter().any(|stray| stray.name == *name);
        pod.ready && pod.deleted_at.is_none() && node.is_some_and(|node| node.ready && !is_stray(&node.name))
    }

    pub fn health(&self, id: &WorkloadId) -> Result<Health, Need> {
        let workload = self.cluster.workload(id)?;
        let count = |test: &dyn Fn(&Pod) -> bool| workload.pods.iter().filter(|pod| test(pod)).count() as u32;
        Ok(Health {
            ready: count(&|pod| pod.surged.is_none() && self.serves(pod)),
            surged: count(&|pod| pod.surged.is_some() && self.serves(pod)),
            live: count(&|pod| pod.surged.is_none() && pod.deleted_at.is_none()),
            spec: workload.spec,
        })
    }

    /// How `id` falls short of the Ready count that it had, leaving out `excused` pods.
    pub fn shortfall(&self, id: &WorkloadId, before: u32, excused: u32) -> Result<Option<Shortfall>, Need> {
        let health = self.health(id)?;
        let target = health.target(before);
        if health.ready + excused >= target {
            return Ok(None);
        }
        let unready = || {
            let pods = self.cluster.workloads.get(id).into_iter().flat_map(|workload| &workload.pods);
            pods.filter(|pod| pod.deleted_at.is_none() && !self.serves(pod))
        };
        let placed = || unready().filter_map(|pod| Some((pod, pod.node.as_ref()?)));
        let is_new = |name: &NodeName| {
            self.members.iter().any(|it| it.node.is_some_and(|it| it.name == *name) && self.is_new(it))
        };
        let cause = match placed().find(|(_, node)| is_new(node)).or_else(|| placed().next()) {
            Some((pod, node)) => Cause::NotReady { pod: pod.id.clone(), node: node.to_string() },
            None => (unready().next())
                .map_or(Cause::NotCreated, |pod| Cause::Unscheduled(pod.id.clone(), pod.unschedulable.clone())),
        };
        Ok(Some(Shortfall { workload: id.clone(), ready: health.ready, surged: health.surged, target, cause }))
    }

    pub fn shortfalls(&self, baseline: &Baseline) -> Result<Vec<Shortfall>, Need> {
        self.cluster.need_workloads(baseline.keys().cloned())?;
        baseline.iter().filter_map(|(id, before)| self.shortfall(id, *before, 0).transpose()).collect()
    }

    /// The baseline that an earlier drain recorded on `member`'s node.
    pub fn recorded_baseline(&self, member: &Member<'_>) -> Result<Baseline, Need> {
        let Some(node) = member.node else { return Ok(Baseline::new()) };
        let mut baseline = marks::baseline(node);
        if let Some(backlog) = marks::backlog(node).filter(|backlog| !backlog.is_empty()) {
            // Release 0.1.0 kept no Ready counts. Every pod that was not Pending before its drain has to be Ready.
            let pods = self.cluster.pods(PodQuery::OwnedBy(backlog.keys().cloned().collect()))?;
            for (uid, pending) in backlog {
                let owned =
                    |pod: &&Pod| pod.controller.as_ref().is_some_and(|it| it.uid == uid) && self.is_followed(pod);
                let pods: Vec<&Pod> = pods.iter().map(AsRef::as_ref).filter(owned).collect();
                let live = pods.iter().filter(|pod| pod.deleted_at.is_none()).count() as u32;
                let id = pods.first().and_then(|pod| pod.workload());
                baseline.extend(id.map(|id| (id, live.saturating_sub(pending).max(1))));
            }
        }
        // An approval can take days. A workload whose replicas are unknown may have shrunk or gone meanwhile.
        if member.awaited_approval() {
            self.cluster.need_workloads(baseline.keys().cloned())?;
            for (id, before) in &mut baseline {
                let health = self.health(id)?;
                *before = if health.spec.is_none() { health.live.min(*before) } else { *before };
            }
        }
        Ok(baseline)
    }

    /// Adds the missing workloads of `pods` to `baseline`. Pods that our other drains have evicted, in any pool, still
    /// count towards a workload's baseline.
    pub fn extend_baseline(&self, baseline: &mut Baseline, pods: &[&Pod]) -> Result<(), Need> {
        // A drain that has waited may find more pods Ready than when it began.
        for (id, before) in baseline.iter_mut().filter(|(id, _)| pods.iter().any(|pod| pod.belongs_to(id))) {
            let health = self.health(id)?;
            *before = health.target(health.ready).max(*before);
        }
        let followed = pods.iter().filter(|pod| self.is_followed(pod));
        let unknown = followed.filter(|pod| !baseline.keys().any(|id| pod.belongs_to(id)));
        let ids: Vec<WorkloadId> = unknown.filter_map(|pod| pod.workload()).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let foreign = self.cluster.nodes.iter().filter(|node| marks::group(node) != Some(self.job.group.as_str()));
        let foreign: Vec<Baseline> = foreign.map(|node| marks::baseline(node)).filter(|it| !it.is_empty()).collect();
        for id in ids {
            let ours = self.memory.drains.values().map(|drain| &drain.baseline).chain([&self.memory.owed]);
            let earlier = ours.chain(&foreign).filter_map(|baseline| baseline.get(&id).copied()).max();
            let health = self.health(&id)?;
            let before = earlier.unwrap_or(0).max(health.target(health.serving()));
            baseline.insert(id, before);
        }
        Ok(())
    }
}

/// Keeps track of the workloads that we have left short and that no drain waits for: those of a node that had to go
/// before they could be Ready, and those of a drain that was given up or killed.
pub fn review(turn: &mut Turn<'_>) -> Result<(), Need> {
    let mut owed = std::mem::take(&mut turn.memory.owed);
    // A job that only restores the sizes does not wait for workloads that the previous job left short.
    let counts = |member: &&Member| !turn.memory.restores_sizes && !turn.memory.drains.contains_key(member.id());
    for member in turn.members.iter().filter(counts) {
        let baseline = turn.recorded_baseline(member)?;
        turn.cluster.need_workloads(baseline.keys().cloned())?;
        // Where replicas cannot be read, a workload that was scaled down would look short for ever. So after a retry or
        // a change to the file, expect only the pods that exist.
        let lapsed =
            turn.job.retry || (member.node.and_then(marks::failure).is_some() && turn.failure_of(member).is_none());
        for (id, before) in baseline {
            let health = turn.health(&id)?;
            let before = if lapsed && health.spec.is_none() { before.min(health.live) } else { before };
            let known = owed.entry(id).or_default();
            *known = before.max(*known);
        }
    }
    let short = turn.shortfalls(&owed)?;
    owed.retain(|id, _| short.iter().any(|it| it.workload == *id));
    turn.memory.owed = owed;
    Ok(())
}

/// Whether every workload that we left short has recovered. If not, the job waits up to `readyTimeout`.
pub fn recovered(turn: &mut Turn<'_>) -> Result<bool, Need> {
    let mut short = turn.shortfalls(&turn.memory.owed)?;
    // After a revert of `replaces`, the pod is stuck in the new pool. Stopping here would block that pool's deletion.
    let reverted = |it: &Member| it.node.and_then(marks::failure).is_some() && turn.failure_of(it).is_none();
    if turn.phase == Phase::Reducing && turn.members.iter().any(reverted) {
        let elsewhere = |node: &String| !turn.members.iter().any(|member| member.name() == node);
        let stuck = short.extract_if(.., |it| matches!(&it.cause, Cause::NotReady { node, .. } if elsewhere(node)));
        for it in stuck.collect::<Vec<_>>() {
            turn.memory.owed.remove(&it.workload);
        }
    }
    let Some(first) = short.first() else { return Ok(true) };
    let on_record = turn.members.iter().any(|member| member.node.and_then(marks::failure).is_some());
    let waited = turn.stalled_for(turn.job.policy.ready_timeout);
    if waited && let Some(blamed) = short.iter().find(|it| failure::is_blamed_for(turn, it)) {
        failure::fail_for_pod(turn, &format!("gave up waiting for {blamed}"));
    } else if waited || (on_record && (!turn.job.is_rollback() || turn.job.only_holds())) {
        let why = format!("a drain has left a workload short: {first}");
        let bearers = turn
            .members
            .iter()
            .filter(|it| it.node.is_some_and(|it| marks::baseline(it).contains_key(&first.workload)));
        turn.memory.failures.extend(bearers.filter(|_| !on_record).map(|member| (member.id().clone(), why.clone())));
        turn.memory.harmed_before |= on_record;
        turn.end(End::blocked_drain(why));
    }
    short.into_iter().for_each(|it| turn.wait(Wait::Workload(it)));
    Ok(false)
}
