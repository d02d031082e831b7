//! Where a pool stands with `approveAfterCanary`.

use super::progress::RolloutProgress;
use crate::model::job::Approval;
use crate::model::marks::{self, Soaked};
use crate::model::plan::Notice;
use crate::plan::inputs::Inputs;
use crate::plan::nodes::{Freshness, nodes_key};
use crate::plan::step::Step;

/// The record that the version which the file asks for has soaked. It lapses with a failure, and while unapproved also
/// if the group is pointed elsewhere.
fn soaked<'p>(progress: &'p RolloutProgress<'_>) -> Option<&'p Soaked> {
    let mark = progress.mark.as_ref().filter(|_| !progress.has_failed() && !progress.is_aborted())?;
    let soaked = mark.soaked.as_ref().filter(|it| it.key == nodes_key(progress.pool.desired))?;
    let is_pointed_back = mark.good.is_none() || mark.good.as_ref() == progress.launched();
    (soaked.approved || (soaked.kept && is_pointed_back)).then_some(soaked)
}

/// Whether the canary and its old node are as the run that asked for approval left them.
pub fn is_kept(progress: &RolloutProgress<'_>) -> bool {
    soaked(progress).is_some_and(|it| it.kept)
}

/// Whether the version has been approved, is approved by this run, or has soaked and needs no approval any more.
pub fn is_given(progress: &RolloutProgress<'_>) -> bool {
    let pool = progress.pool;
    let goes_on = !pool.desired.policy.approve_after_canary || pool.inputs.options.approves(pool.name());
    soaked(progress).is_some_and(|it| it.approved || goes_on)
}

pub fn is_awaited(progress: &RolloutProgress<'_>) -> bool {
    is_kept(progress) && !is_given(progress)
}

/// The group's record of the approval, once the nodes are no longer `kept` or while they still are.
pub fn record(progress: &RolloutProgress<'_>, kept: bool) -> Option<Soaked> {
    let approved = is_given(progress);
    soaked(progress).filter(|_| approved || kept).map(|it| Soaked { key: it.key.clone(), kept, approved })
}

/// Whether this zone of a `perZone` pool shows that the pool's change has been approved. A zone that was made on the
/// new version shows nothing.
pub fn speaks_for_zones(progress: &RolloutProgress<'_>) -> bool {
    let has_nodes = progress.instances.iter().any(|(_, freshness)| *freshness == Freshness::Current);
    let has_rolled = !progress.rolls && has_nodes && progress.pool.recorded(marks::EARLIER).is_some();
    progress.pool.name().zone().is_some() && (is_given(progress) || progress.is_proven() || has_rolled)
}

/// What the pool's rollout needs. With `by_zone`, another of its zones has the approval.
pub fn of(progress: &RolloutProgress<'_>, by_zone: bool) -> Approval {
    let tries_a_version = progress.rolls && !progress.is_unasked() && !progress.goes_back();
    if is_given(progress) {
        Approval::Given { soaked: true }
    } else if !progress.pool.desired.policy.approve_after_canary || !tries_a_version {
        Approval::Unneeded
    } else if progress.is_proven() || (by_zone && !is_kept(progress)) {
        Approval::Given { soaked: false }
    } else {
        Approval::Needed
    }
}

/// A warning for each approval that finds no canary waiting, and so has no effect.
pub fn unused(inputs: Inputs<'_>, steps: &[Step]) -> Vec<Notice> {
    let jobs = steps.iter().filter_map(|step| step.work.job.as_ref());
    let approved = Vec::from_iter(jobs.filter(|job| job.is_approved()).map(|job| &job.pool));
    let options = inputs.options;
    let unmet = options.approve.iter().filter(|name| !approved.iter().any(|pool| pool.goes_by(name)));
    let all = (options.approve_all && approved.is_empty()).then(|| "no pool".to_owned());
    let which = unmet.map(|name| format!("no pool named {name}")).chain(all);
    which.map(|it| Notice::warning(None, format!("{it} waits for approval, and none is given in advance"))).collect()
}
