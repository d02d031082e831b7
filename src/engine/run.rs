//! The one sequence by which a file is applied:
//!
//! ```text
//! observe → plan → check the saved plan → lock → plan again → check again → apply
//! └─── open ───┘   └────── prepare ─────┘ └────────────────── apply ────────────┘
//! ```
//!
//! It is cut in three so that a caller can check every file, and print its plan, before the first write to any.

mod planning;

use std::pin::pin;
use std::sync::Arc;

use jiff::SignedDuration;

use super::survey::{Error, Survey};
use super::{Ports, lease};
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::model::outcome::{Report, Status};
use crate::model::plan::{Change, Commit, Plan};
use crate::model::work::Program;
use crate::plan::{Options, record, saved};
use crate::ports::{Clock, Cloud, Cluster, Progress};

/// With no Lease to take, only a plan older than this is made again: it may have waited at a prompt.
const FRESH_FOR: SignedDuration = SignedDuration::from_secs(60);

/// A file, and the way to its cluster.
pub trait Target {
    type Cloud: Cloud;
    type Cluster: Cluster;

    fn config(&self) -> &Config;

    fn commit(&self) -> Option<&Commit>;

    /// Whether the file's commit comes before the one with this id and time.
    fn is_older_than(&self, id: &str, time: i64) -> bool;

    /// Reaches the cluster that `survey` is of, and no other.
    async fn connect(&self, cloud: &Self::Cloud, survey: &Survey) -> Result<Self::Cluster, Error>;

    /// Whether the cluster holds the add-on's objects as they are. A copy may lack them.
    fn shows_objects(&self) -> bool {
        true
    }

    /// Whether the cluster shows how cluster-autoscaler really runs. A simulated one does not.
    fn shows_autoscaler(&self) -> bool {
        true
    }
}

pub struct Run<T: Target> {
    pub target: T,
    pub options: Options,
    pub clock: Clock,
    pub cloud: T::Cloud,
    /// Connected when something first needs it.
    pub cluster: Option<Arc<T::Cluster>>,
    /// Why a try to connect failed, so that a command which can do without waits only once.
    unreachable: Option<String>,
    pub survey: Survey,
    pub program: Program,
    /// The plan's changes before the forecast added its warnings.
    unforecast: Vec<Change>,
    /// What the run may not go beyond.
    saved: Option<Arc<[Plan]>>,
}

/// Why a run ended before its first write.
#[derive(Debug)]
pub enum NotRun {
    /// The name of the live run that has the Lease.
    LeaseHeld(String),
    /// There is more to do by now than the printed plan showed.
    Overtaken,
    Failed(Error),
}

impl From<Error> for NotRun {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl<T: Target> Run<T> {
    /// Makes the plan final, and checks all that can be checked before a write: the commit, that a run which may
    /// drain nodes can reach the right cluster, and that the plan stays within `saved`.
    pub async fn prepare(&mut self, saved: Option<Arc<[Plan]>>) -> Result<(), Error> {
        self.saved = saved;
        self.refuse_older_commit()?;
        if !self.options.skip_rollout {
            self.require_cluster().await?;
            self.forecast().await;
        }
        self.refuse_excesses()
    }

    async fn require_cluster(&mut self) -> Result<(), Error> {
        if self.program.has_work()
            && let Err(error) = self.cluster().await
        {
            let way_out = "nothing was applied; `apply --skip-rollout` does all that needs no Kubernetes";
            let way_out = self.options.request.is_none().then(|| Diagnostic::notice(way_out));
            return Err(Error::Refused(error.diagnostics().into_iter().chain(way_out).collect()));
        }
        Ok(())
    }

    /// Applies a prepared run until it is done or `stop` yields a reason. It holds the Lease as `holder` if there
    /// is work and it uses Kubernetes.
    pub async fn apply(
        &mut self,
        holder: &str,
        progress: &dyn Progress,
        stop: impl Future<Output = String>,
    ) -> Result<Report, NotRun> {
        let mut stop = pin!(stop);
        let Some(cluster) = self.cluster.clone().filter(|_| self.program.has_work() && !self.options.skip_rollout)
        else {
            let stale = self.clock.now().duration_since(self.survey.taken) > FRESH_FOR;
            return self.carry_out(stale && self.program.has_work(), None, progress, stop).await;
        };
        let acquired = tokio::select! {
            biased;
            reason = &mut stop => return Ok(Report::not_started(self.program.plan.clone(), &reason)),
            acquired = lease::acquire(cluster.as_ref(), self.clock, &self.survey.scope, holder) => acquired,
        };
        let mut held = acquired.map_err(Error::from)?.map_err(NotRun::LeaseHeld)?;
        let ended = async {
            tokio::select! {
                biased;
                reason = stop => reason,
                reason = held.keep() => reason,
            }
        };
        let report = self.carry_out(true, Some(cluster.as_ref()), progress, ended).await;
        held.release().await;
        report
    }

    async fn carry_out(
        &mut self,
        plan_again: bool,
        cluster: Option<&dyn Cluster>,
        progress: &dyn Progress,
        stop: impl Future<Output = String>,
    ) -> Result<Report, NotRun> {
        let mut stop = pin!(stop);
        if plan_again {
            let printed = self.program.plan.clone();
            tokio::select! {
                biased;
                reason = &mut stop => return Ok(Report::not_started(printed, &reason)),
                checked = self.plan_again_within(&printed) => checked?,
            }
        }
        let ports = Ports { cloud: &self.cloud, cluster, clock: self.clock, progress };
        Ok(super::apply::apply(ports, &self.program, stop).await)
    }

    async fn plan_again_within(&mut self, printed: &Plan) -> Result<(), NotRun> {
        self.plan_again().await?;
        self.refuse_older_commit()?;
        self.refuse_excesses()?;
        if saved::overtakes(printed, &self.program.plan) {
            return Err(NotRun::Overtaken);
        }
        if self.program.plan.changes == self.unforecast {
            // The report keeps its warnings, without a second read of every node's pods.
            self.program.plan = printed.clone();
        } else if !self.options.skip_rollout {
            self.warn().await;
        }
        Ok(())
    }

    fn refuse_excesses(&self) -> Result<(), Error> {
        let excesses = self.saved.as_ref().map(|plans| saved::excesses(plans, &self.program.plan)).unwrap_or_default();
        if excesses.is_empty() { Ok(()) } else { Err(Error::Refused(excesses)) }
    }

    /// A re-run of an old job would undo what has been merged since.
    fn refuse_older_commit(&self) -> Result<(), Error> {
        let Some(head) = self.target.commit() else { return Ok(()) };
        let recorded = record::commits(&self.survey.scope, &self.survey.live);
        let Some((id, _)) = recorded.iter().find(|(id, time)| self.target.is_older_than(id, *time)) else {
            return Ok(());
        };
        let (head, id, cluster) = (head.short(), id.get(..7).unwrap_or(id), &self.survey.scope.cluster);
        let older =
            Diagnostic::error(format!("commit {head} is older than {id}, which has been applied to cluster {cluster}"));
        Err(Error::Refused(vec![older.hint("apply the newest commit; to go back, commit a revert and apply that")]))
    }
}

/// Each distinct reason why a run did not finish.
pub fn problems(report: &Report) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    for (change, status) in report.left() {
        let problem = match status {
            Status::Failed { message, hint } => {
                Diagnostic { hint: hint.clone(), ..Diagnostic::error(format!("pool {}: {message}", change.pool)) }
            }
            Status::Blocked { message } => Diagnostic::warning(format!("pool {}: {message}", change.pool)),
            Status::Done | Status::Deferred { .. } | Status::Skipped { .. } => continue,
        };
        if problems.last() != Some(&problem) {
            problems.push(problem);
        }
    }
    problems
}
