//! The one sequence by which a file is applied:
//!
//! ```text
//! observe → plan → check the saved plan → lock → plan again → check again → apply
//! └─── open ───┘   └────── prepare ─────┘ └────────────────── apply ────────────┘
//! ```
//!
//! It is cut in three so that a caller can check every file, and print its plan, before the first write to any.

mod brake;
mod held;
mod obstacles;
mod planning;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::observed_state::{Error, ObservedState};
use super::phases::Stop;
use super::{Ports, first_nodes, lease};
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::model::error_type::ErrorType;
use crate::model::history::{Behind, History};
use crate::model::outcome::{Report, Status};
use crate::model::plan::{Change, Commit, Plan};
use crate::model::work::{Program, Work};
use crate::plan::checks::Declared;
use crate::plan::{Options, commits, saved};
use crate::ports::{Checks, Clock, Cloud, Cluster, Progress, Unasked};

/// A run that takes no Lease plans again only if its plan is older than this, as after waiting at a prompt.
const FRESH_FOR: SignedDuration = SignedDuration::from_secs(60);

/// A file, and the way to its cluster.
pub trait Target {
    type Cloud: Cloud;
    type Cluster: Cluster;

    fn config(&self) -> &Config;

    fn commit(&self) -> Option<&Commit>;

    /// The file's checks with the digests of their scripts, as they are now. It reads files and runs nothing.
    fn declared_checks(&self) -> Declared {
        Declared::new()
    }

    /// `None` where any commit may be applied.
    fn history(&self) -> Option<&dyn History> {
        None
    }

    /// Connects to the cluster that `observed` describes, and to no other.
    async fn connect(&self, cloud: &Self::Cloud, observed: &ObservedState) -> Result<Self::Cluster, Error>;

    /// The way to the file's own checks. A simulated run asks none.
    fn checks<'a>(&'a self, _cloud: &'a Self::Cloud, _cluster: Option<&'a Self::Cluster>) -> Box<dyn Checks + 'a> {
        Box::new(Unasked)
    }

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
    pub observed: ObservedState,
    pub program: Program,
    /// The plan's changes before the forecast added its warnings.
    unforecast: Vec<Change>,
    /// The saved plans, which the run may not go beyond.
    saved: Option<Arc<[Plan]>>,
    /// The status of each size increase that was made without the Lease, by its change's index in the plan.
    grown: BTreeMap<usize, Status>,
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
    /// drain nodes can reach the right cluster and ask its checks, and that the plan stays within `saved`.
    pub async fn prepare(&mut self, saved: Option<Arc<[Plan]>>) -> Result<(), Error> {
        self.saved = saved;
        self.refuse_older_commit()?;
        if !self.options.skip_rollout {
            self.require_cluster().await?;
            self.require_checks().await?;
            self.forecast().await;
        }
        self.refuse_excesses()
    }

    async fn require_cluster(&mut self) -> Result<(), Error> {
        if self.program.needs_lease()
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
        let began = self.clock.now();
        if self.grow_without_lease(progress).await? {
            let stopped = self.await_growth(began, progress, stop).await;
            return Ok(self.not_started(&stopped));
        }
        let Some(cluster) = self.cluster.clone().filter(|_| self.program.has_work() && !self.options.skip_rollout)
        else {
            let stale = self.clock.now().duration_since(self.observed.taken) > FRESH_FOR;
            return self
                .carry_out(stale && self.program.has_work(), None, progress, async { Stop::Asked(stop.await) })
                .await;
        };
        let acquired = tokio::select! {
            biased;
            reason = &mut stop => return Ok(self.not_started(&reason)),
            acquired = lease::acquire(cluster.as_ref(), self.clock, &self.observed.scope, holder) => acquired,
        };
        let mut held = acquired.map_err(Error::from)?.map_err(NotRun::LeaseHeld)?;
        let ended = async {
            tokio::select! {
                biased;
                reason = stop => Stop::Asked(reason),
                reason = held.keep() => Stop::LeaseLost(reason),
            }
        };
        let report = self.carry_out(true, Some(cluster.as_ref()), progress, ended).await;
        held.release().await;
        report
    }

    /// Raises sizes without the Lease, unless the Lease is free. Returns whether that was all there was to do.
    async fn grow_without_lease(&mut self, progress: &dyn Progress) -> Result<bool, NotRun> {
        let (_, places) = self.program.growth();
        let needs_lease = self.program.needs_lease();
        if places.is_empty() || self.options.skip_rollout {
            return Ok(false);
        }
        if let Some(cluster) = self.cluster.as_ref().filter(|_| self.options.scale.is_none())
            && lease::is_free(cluster.as_ref(), &self.observed.scope).await
        {
            return Ok(false);
        }
        if self.clock.now().duration_since(self.observed.taken) > FRESH_FOR && self.options.scale.is_none() {
            self.plan_again_within(&self.program.plan.clone()).await?;
            return Box::pin(self.grow_without_lease(progress)).await;
        }
        self.grow(progress).await;
        Ok(!needs_lease)
    }

    /// Waits for the first node of each group that grew without the Lease. Returns why it stopped early, if it did.
    async fn await_growth(
        &mut self,
        began: Timestamp,
        progress: &dyn Progress,
        stop: impl Future<Output = String>,
    ) -> String {
        if self.program.work.iter().all(|work| work.first_node.is_none()) {
            return String::new();
        }
        let wait = async {
            // Growth needs no Kubernetes, so it is asked only after the writes.
            let cluster = self.try_cluster().await.ok();
            let cluster = cluster.as_deref().map(|it| it as &dyn Cluster);
            let ports = Ports { cloud: &self.cloud, cluster, checks: &Unasked, clock: self.clock, progress };
            let awaited = first_nodes::take(&self.program, &mut self.grown);
            first_nodes::wait(ports, awaited, began, |place, status| _ = self.grown.insert(place, status)).await;
        };
        tokio::select! {
            biased;
            () = wait => String::new(),
            reason = stop => format!("the group has grown, and no new node has come yet: {reason}"),
        }
    }

    /// The report of a run that stopped for `reason` before any write other than size increases.
    pub fn not_started(&self, reason: &str) -> Report {
        let status = |(place, (change, work)): (usize, (&Change, &Work))| match self.grown.get(&place) {
            Some(Status::Done) if !work.only_grows(change) => {
                Status::unfinished(change, &format!("the group has grown, and the rest waits: {reason}"))
            }
            Some(status) => status.clone(),
            None => Status::unfinished(change, reason),
        };
        Report::new(self.program.plan.clone(), self.program.steps().enumerate().map(status).collect())
    }

    async fn carry_out(
        &mut self,
        plan_again: bool,
        cluster: Option<&dyn Cluster>,
        progress: &dyn Progress,
        stop: impl Future<Output = Stop>,
    ) -> Result<Report, NotRun> {
        let mut stop = pin!(stop);
        if plan_again {
            let printed = self.program.plan.clone();
            tokio::select! {
                biased;
                stop = &mut stop => return Ok(Report::not_started(printed, stop.reason())),
                checked = self.plan_again_within(&printed) => checked?,
            }
        }
        let checks = self.target.checks(&self.cloud, self.cluster.as_deref());
        let ports = Ports { cloud: &self.cloud, cluster, checks: checks.as_ref(), clock: self.clock, progress };
        Ok(super::phases::apply(ports, &self.program, stop).await)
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

    /// Refuses a commit older than one already applied: a re-run of an old CI job would undo what was merged since.
    fn refuse_older_commit(&self) -> Result<(), Error> {
        let Options { allow_older, at_tip, .. } = self.options;
        // Scaling and aborting apply nothing from the file, and must work at once from any checkout.
        let is_urgent = self.options.scale.is_some() || self.options.requests(|it| it.abort);
        let Some((head, history)) =
            self.target.commit().zip(self.target.history()).filter(|_| !allow_older && !is_urgent)
        else {
            return Ok(());
        };
        let recorded = commits::applied(&self.observed.scope, &self.observed.live);
        let Some((id, behind)) = recorded.iter().find_map(|it| Some((&it.id, it.comes_after(head, history, at_tip)?)))
        else {
            return Ok(());
        };
        let (head, id, cluster) = (head.short(), id.get(..7).unwrap_or(id), &self.observed.scope.cluster);
        let (relation, newest) = match behind {
            Behind::Older => ("is older than", "apply the newest commit"),
            Behind::Forked => ("is on a branch that lacks", "merge the main branch into this one"),
            Behind::OutOfDate => ("is in a clone that knows nothing of", "pull the newest commit"),
        };
        let older =
            Diagnostic::error(format!("commit {head} {relation} {id}, which has been applied to cluster {cluster}"));
        let hint =
            format!("{newest}; to go back, commit a revert and apply that, or run `poolwright apply --allow-older`");
        Err(Error::Refused(vec![older.hint(hint).of_type(ErrorType::OlderCommit)]))
    }
}

/// Each distinct reason why a run did not finish.
pub fn problems(report: &Report) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    for (change, status) in report.left() {
        let problem = match status {
            Status::Failed { message, hint, error_type, .. } => {
                Diagnostic { hint: hint.clone(), ..Diagnostic::error(format!("pool {}: {message}", change.pool)) }
                    .of_type(*error_type)
            }
            Status::Blocked { message, error_type, .. } => {
                Diagnostic::warning(format!("pool {}: {message}", change.pool)).of_type(*error_type)
            }
            Status::Done | Status::Deferred { .. } | Status::Skipped { .. } => continue,
        };
        if problems.last() != Some(&problem) {
            problems.push(problem);
        }
    }
    problems
}
