//! Carries out a [`Program`]: phases in order, pools side by side within each.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};

use crate::model::ids::PoolName;
use crate::model::live::VersionRef;
use crate::model::outcome::{Outcome, Report, Status};
use crate::model::plan::{Change, Phase};
use crate::model::work::{Program, Work};
use crate::model::write::{GroupUpdate, GroupWrite, Write, Written};
use crate::ports::{self, CloudWrite, Event, Progress};

/// Pools at work at once. The adapter bounds each service more tightly.
const POOLS_AT_ONCE: usize = 32;

/// A change, its work and its place in the plan.
type Item<'a> = (usize, (&'a Change, &'a Work));

/// Runs until all is done or `stop` yields a reason, and reports on every change either way.
pub async fn apply(
    cloud: &dyn CloudWrite,
    program: &Program,
    progress: &dyn Progress,
    stop: impl Future<Output = String>,
) -> Report {
    let run = Run { cloud, program, progress, state: RefCell::default() };
    let stopped = tokio::select! {
        biased;
        () = run.phases() => String::new(),
        reason = stop => reason,
    };
    let mut results = run.state.into_inner().results;
    let results = program.plan.changes.iter().enumerate().map(|(index, change)| {
        let unfinished =
            || change.pending.as_ref().map_or_else(|| Status::Blocked { message: stopped.clone() }, Status::from);
        results.remove(&index).unwrap_or_else(unfinished)
    });
    Report::new(program.plan.clone(), results.collect())
}

struct Run<'a> {
    cloud: &'a dyn CloudWrite,
    program: &'a Program,
    progress: &'a dyn Progress,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    results: BTreeMap<usize, Status>,
    /// Pools that have had a write, with the last change that each has started.
    started: BTreeMap<PoolName, usize>,
    /// Pools whose later changes are left out, and how the change ended that caused it.
    halted: BTreeMap<PoolName, Outcome>,
    /// Where EC2 numbered a new version otherwise than the plan expected.
    versions: BTreeMap<(PoolName, u64), u64>,
}

impl Run<'_> {
    async fn phases(&self) {
        let items = || self.program.steps().enumerate();
        for phase in Phase::ALL {
            let (deletions, others): (Vec<Item>, Vec<Item>) =
                items().filter(|(_, (change, _))| change.phase == phase).partition(|(_, (_, work))| work.deletes_pool);
            if deletions.iter().chain(&others).any(|(_, (change, _))| change.pending.is_none()) {
                self.progress.event(Event::Phase(phase));
            }
            self.side_by_side(others, POOLS_AT_ONCE).await;
            self.side_by_side(deletions, POOLS_AT_ONCE).await;
        }
        self.record().await;
    }

    async fn side_by_side(&self, items: Vec<Item<'_>>, at_once: usize) {
        let mut pools: BTreeMap<&PoolName, Vec<Item>> = BTreeMap::new();
        for item @ (_, (change, _)) in items {
            pools.entry(&change.pool).or_default().push(item);
        }
        let in_order = |items| async move {
            for item in items {
                self.step(item).await;
            }
        };
        stream::iter(pools.into_values()).for_each_concurrent(at_once, in_order).await;
    }

    async fn step(&self, (index, (change, work)): Item<'_>) {
        let status = match self.reason_to_skip(change, work) {
            Some(status) => status,
            None => {
                self.progress.event(Event::Started(change));
                let status = self.carry_out(index, change, work).await.unwrap_or_else(failed);
                if status != Status::Done {
                    self.state.borrow_mut().halted.insert(change.pool.clone(), status.outcome());
                }
                self.progress.event(Event::Finished(change, &status));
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
        if state.halted.contains_key(&change.pool) {
            return skipped("an earlier change to this pool is not done".to_owned());
        }
        let (failed, _) =
            state.halted.iter().find(|(_, outcome)| work.deletes_pool && **outcome >= Outcome::Stopped)?;
        skipped(format!("nothing is deleted in a run where pool {failed} did not finish"))
    }

    async fn carry_out(&self, index: usize, change: &Change, work: &Work) -> ports::Result<Status> {
        let pool = &change.pool;
        let first = self.state.borrow_mut().started.insert(pool.clone(), index).is_none();
        let records = self.program.records.get(pool).filter(|_| first).into_iter().flat_map(|records| &records.before);
        for write in records.chain(&work.writes) {
            let written = self.cloud.write(&self.renumbered(pool, write)).await?;
            if let (Written::Version(actual), Some(expected)) = (written, work.new_version) {
                self.state.borrow_mut().versions.insert((pool.clone(), expected), actual);
            }
        }
        Ok(Status::Done)
    }

    /// EC2 skips the numbers of deleted versions, and somebody else may have added one meanwhile.
    fn renumbered(&self, pool: &PoolName, write: &Write) -> Write {
        let mut write = write.clone();
        if let Write::Group(
            _,
            GroupWrite::Create { launch, .. } | GroupWrite::Update(GroupUpdate { launch: Some((launch, _)), .. }),
        ) = &mut write
            && let VersionRef::Number(number) = &mut launch.version
            && let Some(actual) = self.state.borrow().versions.get(&(pool.clone(), *number))
        {
            *number = *actual;
        }
        write
    }

    /// Records the spec of each pool that this run changed and left nothing amiss in.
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
                if let Err(error) = self.cloud.write(write).await {
                    self.state.borrow_mut().results.insert(last, failed(error));
                }
            }
        };
        stream::iter(started.into_iter().filter(|(pool, _)| !amiss.contains(pool)))
            .for_each_concurrent(POOLS_AT_ONCE, record)
            .await;
    }
}

fn failed(error: ports::Error) -> Status {
    Status::Failed { message: error.to_string(), hint: error.hint() }
}
