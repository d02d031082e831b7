//! Waits for the first node of each new or grown group. All are read together, however many there are.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep};

use super::Ports;
use super::observe::{self, OLDEST_FAILURE};
use crate::model::outcome::Status;
use crate::model::plan::Change;
use crate::model::work::{FirstNode, Program};
use crate::ports::{Event, Result, Select, if_allowed};
use crate::rollout::NodeIndex;
use crate::rollout::first_node::{self, Memory, Seen, Verdict};

/// The pause between reads doubles from the first of these to the second.
const FIRST_POLL: Duration = Duration::from_millis(500);
const LAST_POLL: Duration = Duration::from_secs(5);

/// How far AWS's clock may be behind ours.
const SKEW: SignedDuration = SignedDuration::from_secs(5);

/// A change that is done, but for its node.
pub struct Awaited<'a> {
    /// Its index in the plan.
    place: usize,
    change: &'a Change,
    node: &'a FirstNode,
    memory: Memory,
    last_waiting: String,
}

/// Takes the changes that still have a node to come out of `results`, so that a run that is stopped reports them as
/// unfinished.
pub fn take<'a>(program: &'a Program, results: &mut BTreeMap<usize, Status>) -> Vec<Awaited<'a>> {
    // What has stopped a pool also explains a missing node.
    let stopped = results.iter().filter(|(_, status)| matches!(status, Status::Blocked { .. } | Status::Failed { .. }));
    let stopped: BTreeSet<_> = stopped.filter_map(|(place, _)| Some(&program.plan.changes.get(*place)?.pool)).collect();
    let awaited = program.steps().enumerate().filter_map(|(place, (change, work))| {
        let is_done = results.get(&place) == Some(&Status::Done) && !stopped.contains(&change.pool);
        let node = work.first_node.as_ref().filter(|_| is_done)?;
        results.remove(&place);
        Some(Awaited { place, change, node, memory: Memory::default(), last_waiting: String::new() })
    });
    awaited.collect()
}

/// Tells `over` how each wait ended. The writes were made at `began` or later.
pub async fn wait(ports: Ports<'_>, mut left: Vec<Awaited<'_>>, began: Timestamp, mut over: impl FnMut(usize, Status)) {
    let (started, mut pause) = (Instant::now(), FIRST_POLL);
    while !left.is_empty() {
        ports.progress.alive();
        let waited = started.elapsed();
        let verdicts = judge(ports, &mut left, began.checked_sub(SKEW).unwrap_or(began), waited).await;
        let mut verdicts = verdicts.map(Vec::into_iter);
        left.retain_mut(|it| {
            let verdict = match &mut verdicts {
                Ok(verdicts) => verdicts.next(),
                Err(error) if error.is_final() || waited >= it.node.timeout => {
                    Some(Verdict::Over(error.clone().into()))
                }
                Err(error) => Some(Verdict::Waiting(format!("a call to succeed: {error}"))),
            };
            match verdict {
                Some(Verdict::Over(status)) => {
                    if status != Status::Done || !it.last_waiting.is_empty() {
                        ports.progress.event(Event::Awaited(it.change, &status));
                    }
                    over(it.place, status);
                    return false;
                }
                Some(Verdict::Waiting(what)) if what != it.last_waiting => {
                    ports.progress.event(Event::Waiting(&it.change.pool, &what));
                    it.last_waiting = what;
                }
                Some(Verdict::Waiting(_)) | None => {}
            }
            true
        });
        if !left.is_empty() {
            sleep(pause).await;
            pause = LAST_POLL.min(pause * 2);
        }
    }
}

async fn judge(ports: Ports<'_>, all: &mut [Awaited<'_>], since: Timestamp, waited: Duration) -> Result<Vec<Verdict>> {
    let groups = ports.cloud.groups(&Select::Named(all.iter().map(|it| it.node.group.to_string()).collect())).await?;
    let groups: BTreeMap<_, _> = groups.iter().map(|group| (&group.name, group)).collect();
    let nodes = match ports.cluster {
        Some(cluster) => cluster.nodes().await.map(Some),
        None => Ok(None),
    };
    let nodes = if_allowed(nodes)?;
    let index = nodes.as_deref().map(NodeIndex::new);
    // Only a node without a providerID has to be found by its instance's address.
    let by_address = index.iter().filter(|_| nodes.iter().flatten().any(|node| node.instance.is_none()));
    let in_doubt = by_address.flat_map(|index| groups.values().flat_map(|group| index.in_doubt(group))).collect();
    let machines = ports.cloud.machines(&in_doubt).await?;
    let barren = all.iter().map(|it| it.node).filter(|node| {
        groups.get(&node.group).is_some_and(|group| group.unlaunched() > 0 && node.newcomers(group).next().is_none())
    });
    // A group that was failing before the run may not try again in time, and its last failure is then the reason.
    let long_ago = since.checked_sub(OLDEST_FAILURE).unwrap_or(since);
    let barren: Vec<_> =
        barren.map(|it| (it.group.clone(), if waited < it.timeout { since } else { long_ago })).collect();
    let mut failures = observe::launch_failures(ports.cloud, barren).await;
    let verdict = |it: &mut Awaited<'_>| {
        let (group, failure) = (groups.get(&it.node.group).copied(), failures.remove(&it.node.group));
        let seen = Seen { group, nodes: index.as_ref(), machines: &machines, failure, waited };
        first_node::judge(it.node, seen, &mut it.memory)
    };
    Ok(all.iter_mut().map(verdict).collect())
}
