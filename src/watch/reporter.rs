//! A run's progress, as log lines, metrics, signs of life and Kubernetes Events.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::telemetry::Telemetry;
use crate::k8s::Kube;
use crate::model::ids::PoolName;
use crate::model::milestone::Milestone;
use crate::model::outcome::Status;
use crate::model::plan::{Action, Plan};
use crate::ports::{Event, Progress};
use crate::render::escape::line;

/// Longer than the calls of one step can take with all their retries, so that an outage is never taken for a hang.
pub const LONGEST_SILENCE: Duration = Duration::from_mins(30);

/// Events beyond this many unsent ones are dropped: a rollout never waits for them.
const BACKLOG: usize = 256;

pub struct Reporter<'a> {
    telemetry: &'a Telemetry,
    cluster: String,
    /// The pools whose nodes are being replaced, as opposed to removed by a shrink.
    rolling: Vec<PoolName>,
    events: mpsc::Sender<(String, Milestone)>,
}

impl<'a> Reporter<'a> {
    /// Also returns a future that sends the Events. It ends once the reporter is dropped and all Events are sent.
    pub fn new(
        telemetry: &'a Telemetry,
        plan: &Plan,
        kube: Option<Arc<Kube>>,
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let (events, unsent) = mpsc::channel(BACKLOG);
        let rolls = plan.changes.iter().filter(|change| change.action == Action::Replace);
        let rolling = rolls.map(|change| change.pool.clone()).collect();
        (Self { telemetry, cluster: plan.cluster.clone(), rolling, events }, send(kube, unsent))
    }
}

async fn send(kube: Option<Arc<Kube>>, mut unsent: mpsc::Receiver<(String, Milestone)>) {
    let Some(kube) = kube else { return };
    let mut warned = false;
    while let Some((node, milestone)) = unsent.recv().await {
        if let Err(error) = kube.record_event(&node, milestone).await
            && !std::mem::replace(&mut warned, true)
        {
            tracing::warn!("nodes may lack their Events: {}", line(&error.to_string()));
        }
    }
}

impl Progress for Reporter<'_> {
    fn event(&self, event: Event<'_>) {
        self.alive();
        let metrics = &self.telemetry.metrics;
        let say = |pool: &PoolName, text: String| {
            tracing::info!(cluster = self.cluster, pool = line(&pool.to_string()), "{}", line(&text));
        };
        match event {
            Event::Phase(_) => _ = metrics.leading.set(1),
            Event::Started(change) => say(&change.pool, format!("{}: started", change.subject())),
            Event::Finished(change, status) => {
                say(&change.pool, format!("{}: {}", change.subject(), status.words().0));
                if *status == Status::Done {
                    metrics.done(&self.cluster, change);
                }
            }
            Event::Awaited(change, status) => say(&change.pool, format!("its first new node: {}", status.words().0)),
            Event::Node(pool, node, milestone) => {
                say(pool, format!("{node} {}", milestone.words()));
                if milestone == Milestone::Terminated && self.rolling.contains(pool) {
                    metrics.node_replaced(&self.cluster, pool);
                }
                let _ = self.events.try_send((node.to_owned(), milestone));
            }
            Event::Waiting(pool, what) => say(pool, format!("waiting for {what}")),
            Event::Warning(pool, what) => say(pool, format!("warning: {what}")),
        }
    }

    fn alive(&self) {
        self.telemetry.health.expect_run_within(LONGEST_SILENCE);
    }
}
