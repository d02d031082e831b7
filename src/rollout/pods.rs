//! Which of a node's pods have to leave, in what order, and which of them we will not evict.

use std::sync::Arc;
use std::time::Duration;

use super::Need;
use super::reasons::Blocker;
use super::turn::{Member, Turn};
use crate::model::cluster::{NODE_NAME, Node, Pod};
use crate::model::labels::LabelTest;
use crate::model::policy::DrainAction;
use crate::model::scheduling::HOSTNAME;
use crate::model::workload::{DEPLOYMENT, JOB, STATEFUL_SET};

/// `system-cluster-critical`; `system-node-critical` is just above it.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

const TIME_TO_START: Duration = Duration::from_mins(2);

const BUILT_IN_KINDS: [&str; 5] = [DEPLOYMENT, JOB, "ReplicaSet", "ReplicationController", STATEFUL_SET];

/// Pods of a lower tier have gone before those of the next are touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tier {
    is_this_process: bool,
    pub order: i32,
    tolerates_cordon: bool,
    /// Critical pods go later, as ordinary pods may depend on them.
    critical: bool,
}

impl<'a> Turn<'a> {
    /// The pods that keep `member` from being empty.
    ///
    /// A NotReady node cannot confirm that a pod has stopped, so there a pod counts as gone after its grace period.
    pub fn remaining(&self, member: &Member<'a>) -> Result<Vec<&'a Arc<Pod>>, Need> {
        let Some(node) = member.node else { return Ok(Vec::new()) };
        let forced = self.memory.drains.get(member.id()).is_some_and(|drain| drain.forced);
        let abandoned = |pod: &Pod| (forced || !node.ready) && pod.deleted_at.is_some_and(|at| at <= self.snapshot.now);
        let mut remaining = Vec::new();
        for pod in self.cluster.pods_on(node)? {
            if !(abandoned(pod)
                || self.came_back(member, pod)
                || self.is_trapped(member, pod)
                || self.stays(pod, node)?)
            {
                remaining.push(pod);
            }
        }
        Ok(remaining)
    }

    /// The remaining pods that are not terminating.
    pub fn movable(&self, member: &Member<'a>) -> Result<Vec<&'a Arc<Pod>>, Need> {
        let mut pods = self.remaining(member)?;
        pods.retain(|pod| pod.deleted_at.is_none());
        Ok(pods)
    }

    /// Requests, in batches, everything that the drains of `members` will need to read.
    pub fn need_pods_of(&self, members: &[Member<'a>]) -> Result<(), Need> {
        let nodes = || members.iter().filter_map(|member| member.node);
        self.cluster.need_pods_on(nodes())?;
        let pods = nodes().flat_map(|node| self.cluster.pods_on(node).unwrap_or_default()).map(AsRef::as_ref);
        let ordinary: Vec<&Pod> = pods.filter(|pod| !pod.is_daemon() && !pod.mirror).collect();
        self.cluster.need_workloads(ordinary.iter().filter_map(|pod| pod.workload()))?;
        self.cluster.need_budgets(ordinary.iter().copied())?;
        self.cluster.need_claims(ordinary)
    }

    /// Whether `pod` goes down with its node. A per-node pod would come straight back.
    fn stays(&self, pod: &Pod, node: &Node) -> Result<bool, Need> {
        Ok(pod.is_daemon()
            || pod.mirror
            || self.action(pod) == Some(DrainAction::Skip)
            || self.is_per_node(pod, node)?)
    }

    /// Whether a custom controller pins one such pod to each of several nodes, as a DaemonSet does.
    fn is_per_node(&self, pod: &Pod, node: &Node) -> Result<bool, Need> {
        let custom = pod.owner().is_some_and(|(kind, _)| !BUILT_IN_KINDS.contains(&kind));
        let suspect = custom && pod.claims.is_empty() && !pod.runs_to_completion && is_pinned(pod);
        let Some(id) = suspect.then(|| pod.workload()).flatten() else { return Ok(false) };
        let elsewhere = |other: &Arc<Pod>| other.node.as_ref().is_some_and(|it| *it != node.name) && is_pinned(other);
        Ok(self.cluster.workload(&id)?.pods.iter().any(elsewhere))
    }

    /// Whether the scheduler has put `pod` on the node in spite of the cordon. Evicting it again could go on for ever.
    pub fn came_back(&self, member: &Member<'_>, pod: &Pod) -> bool {
        let before = self.memory.drains.get(member.id()).and_then(|drain| drain.pods.as_ref());
        !pod.is_daemon() && pod.tolerates_cordon() && before.is_some_and(|before| !before.contains(&pod.id.uid))
    }

    /// Whether `pod` is unready on a node of the failed version, and its PodDisruptionBudget refuses the eviction
    /// because too few pods are Ready. Waiting cannot help, so the pod goes down with the node and is recreated
    /// elsewhere.
    pub fn is_trapped(&self, member: &Member<'_>, pod: &Pod) -> bool {
        let refused = self.memory.refusals.contains_key(&pod.id) && pod.deleted_at.is_none();
        let time_limit = self.time_to_start();
        let waited = self.memory.drains.get(member.id()).is_some_and(|drain| self.since(drain.since) >= time_limit);
        let on_failed_node = self.job.is_rollback() && member.wanted && self.is_new(member);
        // Only a kubelet that answers can say that the pod is not serving.
        on_failed_node && member.is_live() && refused && waited && self.is_followed(pod) && !self.serves(pod)
    }

    /// How long a pod on a node of the failed version gets to become Ready.
    pub fn time_to_start(&self) -> Duration {
        TIME_TO_START.min(self.job.policy.ready_timeout / 2)
    }

    pub fn action(&self, pod: &Pod) -> Option<DrainAction> {
        self.job.policy.drain_rule(pod)?.action
    }

    /// Whether a drain waits for `pod`'s replacement to be Ready. It does not for pods that run to completion.
    pub fn is_followed(&self, pod: &Pod) -> bool {
        let is_job = pod.runs_to_completion || pod.owner().is_none_or(|(kind, _)| kind == JOB);
        !is_job && self.job.policy.drain_rule(pod).is_none_or(|rule| rule.wait_for_ready)
    }

    /// Why we do not evict `pod`, and wait for it to end by itself.
    pub fn objection(&self, pod: &Pod) -> Result<Option<Blocker>, Need> {
        let (policy, id) = (&self.job.policy, pod.id.clone());
        match self.action(pod) {
            _ if pod.deleted_at.is_some() || pod.surged.is_some() => return Ok(None),
            Some(DrainAction::Evict | DrainAction::Skip) => return Ok(None),
            Some(DrainAction::Wait) => return Ok(Some(Blocker::DrainRule(id))),
            None => {}
        }
        if let Some(annotation) = &pod.do_not_evict
            && pod.evictable_at.is_none_or(|at| self.snapshot.now < at)
        {
            return Ok(Some(Blocker::Annotated(id, annotation.clone())));
        }
        if pod.empty_dir && !policy.evict_empty_dir_pods {
            return Ok(Some(Blocker::EmptyDir(id)));
        }
        let Some(workload) = pod.workload() else {
            return Ok((!policy.evict_bare_pods).then_some(Blocker::NoController(id)));
        };
        Ok(match self.cluster.workload(&workload)?.spec {
            Some(spec) if workload.kind == JOB => (spec.spare_failures == 0).then_some(Blocker::WouldFailJob(id)),
            None if workload.kind == JOB || pod.runs_to_completion => Some(Blocker::RunsToCompletion(id)),
            Some(_) | None => None,
        })
    }

    pub fn tier(&self, pod: &Pod) -> Result<Tier, Need> {
        let own = self.own_hosts()?.own_pod.as_ref();
        Ok(Tier {
            is_this_process: own.is_some_and(|own| own.namespace == pod.id.namespace && own.name == pod.id.name),
            order: self.job.policy.drain_rule(pod).map_or(0, |rule| rule.order),
            tolerates_cordon: pod.tolerates_cordon(),
            critical: pod.priority >= CRITICAL_PRIORITY,
        })
    }
}

/// Whether `pod`'s node selector or affinity names exactly one node.
fn is_pinned(pod: &Pod) -> bool {
    let names_one = |(key, test): &(String, LabelTest)| {
        [NODE_NAME, HOSTNAME].contains(&key.as_str()) && matches!(test, LabelTest::In(names) if names.len() == 1)
    };
    matches!(&pod.node_terms[..], [term] if term.0.iter().any(names_one))
}
