//! Carries out a [`Program`]: phases in order, pools side by side within each.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::rollout_loop::{Jobs, roll};
use super::{Ports, first_nodes};
use crate::model::ids::PoolName;
use crate::model::live::{Launch, VersionRef};
use crate::model::outcome::{Outcome, Report, Status};
use crate::model::plan::{Change, Pending, Phase};
use crate::model::work::{Program, Records, Work};
use crate::model::write::Written;
use crate::model::{marks, soak};
use crate::ports::{self, Event};
use crate::rollout::End;

/// Pools at work at once. The adapter bounds each service more tightly.
const POOLS_AT_ONCE: usize = 32;

/// A change, its work and its place in the plan.
type Item<'a> = (usize, (&'a Change, &'a Work));

/// Why a run ends early.
pub enum Stop {
    /// A signal, a timeout or a newer commit. The run uncordons the nodes that it was draining.
    Asked(String),
    /// Another run may be at work, so this one writes nothing more.
    LeaseLost(String),
}

impl Stop {
    pub fn reason(&self) -> &str {
        let (Self::Asked(reason) | Self::LeaseLost(reason)) = self;
        reason
    }
}

/// Runs until all is done or `stop` yields a reason, and reports on every change either way.
pub async fn apply(ports: Ports<'_>, program: &Program, stop: impl Future<Output = Stop>) -> Report {
    let run = Run { ports, program, jobs: Jobs::default(), state: RefCell::default() };
    let stopped = tokio::select! {
        biased;
        () = run.phases() => String::new(),
        stop = stop => match stop {
            Stop::Asked(reason) => format!("{reason}{}", also(run.jobs.undo(ports, None).await)),
            Stop::LeaseLost(reason) => format!("{reason}{}", also(run.jobs.cordoned())),
        },
    };
    let State { mut results, awaiting_approval, rolled_back, .. } = run.state.into_inner();
    let changes = program.plan.changes.iter().enumerate();
    let results =
        changes.map(|(index, change)| results.remove(&index).unwrap_or_else(|| Status::unfinished(change, &stopped)));
    let mut report = Report { rolled_back, ..Report::new(program.plan.clone(), results.collect()) };
    report.awaiting_approval.extend(awaiting_approval);
    report
}

fn also(left: Option<String>) -> String {
    left.map(|left| format!("; {left}")).unwrap_or_default()
}

struct Run<'a> {
    ports: Ports<'a>,
    program: &'a Program,
    jobs: Jobs,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    results: BTreeMap<usize, Status>,
    /// Pools that have had a write, with the last change that each has started.
    started: BTreeMap<PoolName, usize>,
    /// Pools whose later changes are skipped, with the phase and outcome of the change that caused it.
    halted: BTreeMap<PoolName, (Phase, Outcome)>,
    /// The first pool whose canary failed.
    failed_canary: Option<PoolName>,
    awaiting_approval: BTreeSet<PoolName>,
    rolled_back: BTreeSet<PoolName>,
    /// The real number of each new launch template version, by pool and the number that the plan expected.
    versions: BTreeMap<(PoolName, u64), u64>,
}

impl Run<'_> {
    async fn phases(&self) {
        let began = self.ports.clock.now();
        self.record_known().await;
        let items = || self.program.steps().enumerate();
        for phase in Phase::ALL {
            if phase == Phase::Cleanup {
                self.await_first_nodes(began).await;
            }
            let (deletions, others): (Vec<Item>, Vec<Item>) =
                items().filter(|(_, (change, _))| change.phase == phase).partition(|(_, (_, work))| work.deletes_pool);
            if deletions.iter().chain(&others).any(|(_, (change, _))| change.pending.is_none()) {
                self.ports.progress.event(Event::Phase(phase));
            }
            self.in_waves(others).await;
            self.in_waves(deletions).await;
        }
        self.record().await;
    }

    /// This comes after the rollouts, since one may mend a pool that cannot launch, and before anything is removed.
    async fn await_first_nodes(&self, began: Timestamp) {
        let awaited = first_nodes::take(self.program, &mut self.state.borrow_mut().results);
        let over = |index: usize, status: Status| {
            let mut state = self.state.borrow_mut();
            let change = self.program.plan.changes.get(index).filter(|_| status != Status::Done);
            state.halted.extend(change.map(|it| (it.pool.clone(), (it.phase, status.outcome()))));
            state.results.insert(index, status);
        };
        first_nodes::wait(self.ports, awaited, began, over).await;
    }

    /// Writes the records that hold already. A failure only warns, as a missing record just makes a later run more
    /// careful.
    async fn record_known(&self) {
        let record = async |(pool, records): (&PoolName, &Records)| {
            for write in &records.known {
                if let Err(error) = self.ports.cloud.write(write).await {
                    self.ports.progress.event(Event::Warning(pool, &format!("a record was not written: {error}")));
                }
            }
        };
        stream::iter(&self.program.records).for_each_concurrent(POOLS_AT_ONCE, record).await;
    }

    async fn in_waves(&self, items: Vec<Item<'_>>) {
        let mut pools: BTreeMap<&PoolName, Vec<Item>> = BTreeMap::new();
        for item @ (_, (change, _)) in items {
            pools.entry(&change.pool).or_default().push(item);
        }
        let mut waves: BTreeMap<usize, Vec<Vec<Item>>> = BTreeMap::new();
        for items in pools.into_values() {
            waves.entry(items.iter().map(|(_, (_, work))| work.wave).max().unwrap_or(0)).or_default().push(items);
        }
        let in_order = |items| async move {
            for item in items {
                self.step(item).await;
            }
        };
        for wave in waves.into_values() {
            stream::iter(wave).for_each_concurrent(POOLS_AT_ONCE, in_order).await;
        }
    }

    async fn step(&self, (index, (change, work)): Item<'_>) {
        let status = match self.reason_to_skip(change, work) {
            Some(status) => status,
            None => {
                self.ports.progress.event(Event::Started(change));
                let status = self.carry_out(index, change, work).await.unwrap_or_else(Status::from);
                if status != Status::Done {
                    self.state.borrow_mut().halted.insert(change.pool.clone(), (change.phase, status.outcome()));
                }
                self.ports.progress.event(Event::Finished(change, &status));
                status
            }
        };
        self.state.borrow_mut().results.insert(index, status);
    }

    fn reason_to_skip(&self, change: &Change, work: &Work) -> Option<Status> {
        let state = self.state.borrow();
        let skipped = |message| Some(Status::Skipped { message });
        if let Some(pending) = &change.pending {
            return Some(pending.into());
        }
        // Still restore the warm pool after a stopped rollout, which leaves its group on a version that works.
        let restores = |(phase, outcome): (Phase, Outcome)| {
            change.phase == Phase::WarmPools
                && phase == Phase::Rollout
                && outcome != Outcome::Failed
                && !work.needs_rollout
        };
        if state.halted.get(&change.pool).is_some_and(|halt| !restores(*halt)) {
            return skipped("an earlier change to this pool is not done".to_owned());
        }
        let starts = change.phase == Phase::Rollout && !work.is_rollback() && !work.resumes;
        if let Some(pool) = state.failed_canary.as_ref().filter(|pool| starts && **pool != change.pool) {
            return skipped(format!("no rollout starts after the canary of pool {pool} has failed"));
        }
        if !self.jobs.have_proven(&work.awaits) {
            return skipped("it has no canary of its own, and no other pool has proven the change".to_owned());
        }
        let (failed, _) =
            state.halted.iter().find(|(_, (_, outcome))| work.deletes_pool && *outcome >= Outcome::Stopped)?;
        skipped(format!("nothing is deleted in a run where pool {failed} did not finish"))
    }

    async fn carry_out(&self, index: usize, change: &Change, work: &Work) -> ports::Result<Status> {
        let pool = &change.pool;
        if let Some(heir) = work.heirs.iter().find(|heir| self.state.borrow().halted.contains_key(*heir)) {
            return Ok(Status::Skipped { message: format!("pool {heir} is to take its pods, and did not finish") });
        }
        let hold = self.hold(change, work).await?;
        // Interrupted work runs despite a hold. The job sees the hold too, and only puts nodes back in service.
        if let Some(hold) = hold.clone().filter(|_| !work.resumes) {
            return Ok(hold);
        }
        let first = self.state.borrow_mut().started.insert(pool.clone(), index).is_none();
        let records = self.program.records.get(pool).filter(|_| first).into_iter().flat_map(|records| &records.before);
        for write in records.chain(work.writes.iter().filter(|_| hold.is_none())) {
            let mut write = write.clone();
            self.renumber(pool, write.launch_mut());
            if let (Written::Version(actual), Some(expected)) =
                (self.ports.cloud.write(&write).await?, work.new_version)
            {
                self.state.borrow_mut().versions.insert((pool.clone(), expected), actual);
            }
        }
        if work.object.is_some() || work.admission.is_some() {
            let Some(cluster) = self.ports.cluster else {
                return Ok(Status::Deferred { message: "it needs the Kubernetes API".to_owned() });
            };
            if let Some(write) = &work.object {
                cluster.write_object(write).await?;
            }
            if let Some(admission) = &work.admission {
                match crate::autoscaler::admit::ensure(cluster, self.ports.progress, admission).await? {
                    Status::Done => {}
                    unfinished => return Ok(unfinished),
                }
            }
        }
        if let Some(mut job) = work.job.clone() {
            self.renumber(pool, job.launches_mut());
            match roll(self.ports, &self.jobs, &job).await? {
                End::Done if job.is_rollback() && !job.only_holds() => {
                    self.state.borrow_mut().rolled_back.insert(pool.clone());
                }
                End::Done => {}
                End::AwaitsApproval => {
                    self.state.borrow_mut().awaiting_approval.insert(pool.clone());
                    return Ok((&Pending::awaits_approval(pool)).into());
                }
                End::Deferred(message) => return Ok(Status::Deferred { message }),
                End::Stopped(message, error_type, holdups) => {
                    return Ok(Status::Blocked { message, error_type, holdups });
                }
                End::RollBack(message, error_type) => {
                    let mut state = self.state.borrow_mut();
                    state.failed_canary.get_or_insert_with(|| pool.clone());
                    state.rolled_back.insert(pool.clone());
                    return Ok(Status::Blocked { message, error_type, holdups: [].into() });
                }
            }
        }
        if let Some(hold) = hold {
            return Ok(hold);
        }
        if let Some(node) = &work.stale_node {
            super::stale_nodes::delete(self.ports, node).await?;
        }
        for write in &work.closing {
            self.ports.cloud.write(&soak::dated(write, self.ports.clock.now())).await?;
        }
        Ok(Status::Done)
    }

    /// A pause, abort, failure in another pool or closed window that has come to hold `change` since the plan was made.
    async fn hold(&self, change: &Change, work: &Work) -> ports::Result<Option<Status>> {
        if work.is_rollback() {
            return Ok(None);
        }
        let job = work.job.as_ref().filter(|_| work.involves_nodes(change));
        let mut pause = None;
        if let Some(name) = &work.paused_by {
            let group = self.jobs.read_group(self.ports, name, job.map_or(&work.unproven, |job| &job.change)).await?;
            pause = group.and_then(|group| group.tag(marks::PAUSED).map(str::to_owned));
        }
        let held =
            self.jobs.hold_on(&change.pool, &work.unproven).or_else(|| self.jobs.hold_on(&change.pool, &job?.change));
        // Interrupted work runs despite a hold, so a job with a canary of its own to wait for is not held half-way.
        let has_own_say = job.is_some_and(|job| job.is_approved() || (job.needs_approval() && work.resumes));
        let changes = [&work.unproven].into_iter().chain(job.map(|job| &job.change));
        let mut unapproved = changes.filter_map(|it| self.jobs.hold_for_approval(&change.pool, it));
        let held = held.or_else(|| unapproved.next().filter(|_| !has_own_say));
        Ok(match (pause.as_deref(), held) {
            (Some(marks::ABORT), _) => Some((&Pending::failed("the rollout was aborted")).into()),
            (Some(_), _) if !job.is_some_and(|job| job.despite_pause) => {
                Some(Status::Deferred { message: Pending::PAUSED.to_owned() })
            }
            (_, Some(End::Stopped(message, error_type, holdups))) => {
                Some(Status::Blocked { message, error_type, holdups })
            }
            (_, Some(End::Deferred(message))) => Some(Status::Deferred { message }),
            _ => job
                .and_then(|job| job.policy.closed(self.ports.clock.now()))
                .map(|message| Status::Deferred { message }),
        })
    }

    /// Replaces planned version numbers with real ones: EC2 skips deleted numbers, and others may have added a version.
    fn renumber<'l>(&self, pool: &PoolName, launches: impl IntoIterator<Item = &'l mut Launch>) {
        for launch in launches {
            if let VersionRef::Number(number) = &mut launch.version {
                *number = self.state.borrow().versions.get(&(pool.clone(), *number)).copied().unwrap_or(*number);
            }
        }
    }

    /// Records the spec of each pool that this run changed, if all its changes are done or deferred.
    async fn record(&self) {
        let started = self.state.borrow().started.clone();
        let amiss: BTreeSet<&PoolName> = {
            let state = self.state.borrow();
            let fine = |index| matches!(state.results.get(&index), Some(Status::Done | Status::Deferred { .. }));
            self.program
                .plan
                .changes
                .iter()
                .enumerate()
                .filter(|(index, _)| !fine(*index))
                .map(|(_, change)| &change.pool)
                .collect()
        };
        let record = |(pool, last): (PoolName, usize)| async move {
            for write in self.program.records.get(&pool).into_iter().flat_map(|records| &records.after) {
                if let Err(error) = self.ports.cloud.write(&soak::dated(write, self.ports.clock.now())).await {
                    self.state.borrow_mut().results.insert(last, error.into());
                }
            }
        };
        stream::iter(started.into_iter().filter(|(pool, _)| !amiss.contains(pool)))
            .for_each_concurrent(POOLS_AT_ONCE, record)
            .await;
    }
}
