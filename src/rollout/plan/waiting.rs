//! The steps of a pool whose canary has soaked under `approveAfterCanary`.

use super::{Move, approval};
use crate::model::job::{Approval, Goal};
use crate::model::marks::RolloutMark;
use crate::model::plan::{Action, Kind, Pending, PendingReason, Phase};
use crate::model::write::Write;
use crate::plan::step::Step;

impl Move<'_> {
    pub(super) fn approval(&self) -> Approval {
        approval::of(self.progress, self.holds.has_approved_zone(self.progress.pool.name()))
    }

    /// Whether a canary that has soaked stays as it is. A failure of its change in another pool ends that.
    pub(super) fn keeps_canary(&self) -> bool {
        approval::is_kept(self.progress) && self.hold().is_none_or(|it| it.reason != PendingReason::Blocked)
    }

    /// The write that brings the group's record of an approval up to date, if it is not.
    pub(super) fn record_approval(&self, kept: bool) -> Option<Write> {
        let (mark, soaked) = (self.progress.mark.as_ref()?, approval::record(self.progress, kept));
        (mark.soaked != soaked).then(|| self.progress.pool.group_write(RolloutMark { soaked, ..mark.clone() }.write()))
    }

    /// The steps for a kept canary that cannot go on in this run. An approval is recorded all the same.
    pub(super) fn keep_waiting(&self, mut held: Step, why: Pending) -> Vec<Step> {
        let pool = self.progress.pool;
        if let Some(Goal::Replace(replacement)) = held.work.job.as_mut().map(|job| &mut job.goal) {
            replacement.leaves_canary = true;
        }
        let record = self.record_approval(true).filter(|_| pool.inputs.options.approves(pool.name())).map(|write| {
            pool.step(Phase::Rollout, Action::Update, Kind::Nodes).detail("record the approval").writes([write])
        });
        record.into_iter().chain([held.pending(Some(why))]).collect()
    }
}
