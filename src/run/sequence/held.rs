//! Several files in one run: those after a change that lacks its approval get their growth and nothing else.

use std::future::pending;

use super::{FRESH_FOR, NotRun, Run, Target};
use crate::model::job::Job;
use crate::model::outcome::{Report, Status};
use crate::ports::{Progress, Unasked};
use crate::run::{Ports, phases};

impl<T: Target> Run<T> {
    /// Whether a change waits for approval after the run that `report` tells of, or has yet to come that far.
    pub fn lacks_approval(&self, report: &Report) -> bool {
        let left = self.program.work.iter().zip(&report.results).filter(|(_, status)| **status != Status::Done);
        !report.awaiting_approval.is_empty() || left.filter_map(|(work, _)| work.job.as_ref()).any(Job::needs_approval)
    }

    /// Raises sizes, and defers all else until the change to the `earlier` cluster has been approved.
    pub async fn wait_behind(&mut self, earlier: &str, progress: &dyn Progress) -> Result<Report, NotRun> {
        let is_stale = self.clock.now().duration_since(self.observed.taken) > FRESH_FOR;
        if is_stale && self.program.work.iter().any(|work| work.growth.is_some()) {
            self.plan_again_within(&self.program.plan.clone()).await?;
        }
        self.grow(progress).await;
        let cluster = &self.observed.scope.cluster;
        let why = format!("cluster {earlier} comes before {cluster}, and its change has yet to be approved");
        let statuses = self.program.steps().enumerate().map(|(place, (change, work))| match self.grown.get(&place) {
            Some(Status::Done) if !work.only_grows(change) => {
                Status::Deferred { message: format!("the group has grown, and the rest waits: {why}") }
            }
            Some(status) => status.clone(),
            None => Status::Deferred { message: why.clone() },
        });
        Ok(Report::new(self.program.plan.clone(), statuses.collect()))
    }

    /// Makes the plan's size increases, which need no Lease.
    pub(super) async fn grow(&mut self, progress: &dyn Progress) {
        let (growth, places) = self.program.growth();
        let ports = Ports { cloud: &self.cloud, cluster: None, checks: &Unasked, clock: self.clock, progress };
        self.grown = places.into_iter().zip(phases::apply(ports, &growth, pending()).await.results).collect();
    }
}
