//! Plans a pool's rollout: whether its nodes have to be replaced, and the job that replaces them.

pub mod approval;
pub mod brake;
pub mod change;
pub mod consent;
pub mod discovered;
pub mod holds;
pub mod interrupted;
pub mod jobs;
pub mod left_checks;
pub mod progress;
mod waiting;
pub mod waivers;

use std::collections::BTreeSet;

use self::holds::Holds;
use self::interrupted::PutBack;
use self::jobs::REQUEST;
use self::progress::RolloutProgress;
use super::forecast;
use crate::model::ids::InstanceId;
use crate::model::job::{Approval, Goal, Job, NodeChange, Replacement, Rollback, Which};
use crate::model::live::{Instance, Launch, Lifecycle, Version};
use crate::model::marks::{self, RolloutMark};
use crate::model::plan::{Action, Kind, Nodes, Notice, Origin, Pending, PendingReason, Phase};
use crate::model::policy::Strategy;
use crate::model::words;
use crate::model::write::{GroupWrite, Write};
use crate::plan::nodes::{self, Freshness};
use crate::plan::options::Request;
use crate::plan::step::Step;
use crate::plan::{launch, record};

#[derive(Default)]
pub struct Rollout {
    pub steps: Vec<Step>,
    pub old_nodes: OldNodes,
    /// `steps` delete the warm pool before they change what the group launches.
    pub drops_warm_pool: bool,
    /// Why the group will not be on a proven target version after this run.
    pub held: Option<Pending>,
}

/// What becomes of a pool's outdated nodes in this run.
#[derive(Default)]
pub enum OldNodes {
    #[default]
    None,
    Go,
    Stay,
}

impl OldNodes {
    pub fn exist(&self) -> bool {
        !matches!(self, Self::None)
    }

    /// Why a resource that the old nodes need cannot be removed yet.
    pub fn wait(&self) -> Option<Pending> {
        matches!(self, Self::Stay).then(|| Pending::deferred("waits until the pool's old nodes are replaced"))
    }
}

/// What decides whether a pool's nodes move in this run.
pub struct Move<'a> {
    progress: &'a RolloutProgress<'a>,
    holds: &'a Holds<'a>,
    change: NodeChange,
    /// Why changes in the file may not remove or replace nodes.
    frozen: Option<&'a Pending>,
}

/// Gives the rollout job the sizes that the Groups phase writes, so that the job can recognise a stale read.
pub fn await_sizes(steps: &mut [Step]) {
    let before = steps.iter().filter(|step| step.change.phase == Phase::Groups && step.change.pending.is_none());
    let updates = before.flat_map(|step| &step.work.writes).filter_map(|write| match write {
        Write::Group(_, GroupWrite::Update(update)) => Some((update.min_size, update.max_size)),
        _ => None,
    });
    let (min_size, max_size) = updates.fold((None, None), |known, sizes| (known.0.or(sizes.0), known.1.or(sizes.1)));
    for job in steps.iter_mut().filter_map(|step| step.work.job.as_mut()) {
        if let Goal::Replace(replacement) = &mut job.goal {
            (replacement.min_size, replacement.max_size) = (min_size.unwrap_or(0), max_size.unwrap_or(0));
        }
    }
}

/// Why none of the pool's nodes can be replaced now, whatever the target version.
fn obstacle(RolloutProgress { pool, group, .. }: &RolloutProgress<'_>) -> Option<Pending> {
    let no_launch = pool.desired.group.suspends_launch();
    let no_launch =
        no_launch.then(|| Pending::blocked("Launch is in suspendedProcesses, so no replacement would come"));
    no_launch.or_else(|| jobs::on_hold(pool.inputs, group, &pool.desired.policy))
}

impl<'a> Move<'a> {
    fn hold(&self) -> Option<Pending> {
        let pool = self.progress.pool;
        let is_on_its_own = approval::is_kept(self.progress) || matches!(self.approval(), Approval::Given { .. });
        let unapproved = || self.holds.for_approval(pool.name(), &self.change).filter(|_| !is_on_its_own);
        self.holds.on(pool.inputs, pool.name(), &self.change).or_else(unapproved)
    }

    pub fn new(progress: &'a RolloutProgress<'a>, holds: &'a Holds<'a>, frozen: Option<&'a Pending>) -> Self {
        Self { progress, holds, change: change::of(progress), frozen }
    }

    pub fn plan(&self, notices: &mut Vec<Notice>) -> Rollout {
        let Self { progress, .. } = self;
        notices.extend(self.notes().into_iter().map(|note| Notice::note(Some(progress.pool.name()), note)));
        let steps = self.steps();
        let drop = progress.pool.group_write(GroupWrite::DeleteWarmPool);
        let drops_warm_pool =
            steps.iter().any(|step| step.change.pending.is_none() && step.work.writes.contains(&drop));
        let held =
            steps.iter().filter(|step| !step.work.writes.is_empty()).find_map(|step| step.change.pending.clone());
        let replaces = |step: &Step| step.change.action == Action::Replace && step.change.pending.is_none();
        let old_nodes = match progress.outdated().collect::<Vec<_>>() {
            outdated if outdated.is_empty() => OldNodes::None,
            outdated if steps.last().is_some_and(replaces) && !outdated.iter().any(|it| progress.is_spared(it)) => {
                OldNodes::Go
            }
            _ => OldNodes::Stay,
        };
        Rollout { steps, old_nodes, drops_warm_pool, held }
    }

    /// The steps of `roll --node` when the file's change is held: the group stays on a version that works.
    pub fn only_requested(&self) -> Vec<Step> {
        let (mut steps, launch) = match self.keeps_canary() {
            true => (Vec::new(), self.progress.group.launch.clone()),
            false => self.step_back(self.stop().as_ref()),
        };
        steps.extend(self.replace_requested(launch));
        steps
    }

    fn steps(&self) -> Vec<Step> {
        let progress @ RolloutProgress { pool, group, target, .. } = self.progress;
        let options = pool.inputs.options;
        let (point, leaving) = (launch::point(pool, group, target), progress.leaving().len() + progress.also_requested);
        let stop = self.stop().filter(|_| point.is_some() || progress.outdated().next().is_some() || leaving > 0);
        let is_held =
            stop.is_some() || progress.is_aborted() || jobs::is_off_hours(pool.inputs, group, &pool.desired.policy);
        let is_unapproved = self.keeps_canary() || self.approval() == Approval::Needed;
        if (is_held || is_unapproved) && options.requests(Request::names_nodes) {
            return self.only_requested();
        }
        if self.keeps_canary()
            && let Some(why) = self.stop().or_else(|| jobs::skipped(pool.inputs)).or_else(|| obstacle(progress))
        {
            return self.keep_waiting(self.replace(point, leaving), why);
        }
        if stop.is_some() || progress.is_aborted() {
            let (mut steps, launch) = self.step_back(stop.as_ref());
            if options.request.is_none()
                && !progress.is_aborted()
                && !options.skip_rollout
                && obstacle(progress).is_none()
            {
                steps.extend(self.replace_requested(launch));
            }
            let stop = stop.unwrap_or_else(|| Pending::deferred("waits until the aborted rollout has been taken back"));
            let held = if leaving > 0 { Some(self.replace(point, leaving)) } else { point };
            return steps.into_iter().chain(held.map(|step| step.pending(Some(stop)))).collect();
        }
        let leaving = if leaving == 0 && !options.skip_rollout { self.launched_while_following() } else { leaving };
        let to_do = leaving > 0 || progress.mark.is_some();
        if to_do && !options.skip_rollout {
            return match obstacle(progress) {
                Some(obstacle) => self.wait(point, leaving, obstacle),
                None if leaving > 0 => vec![self.replace(point, leaving)],
                None => vec![self.follow(self.replace(point, 0))],
            };
        }
        let paused =
            group.tag(marks::PAUSED).filter(|_| !progress.is_reverted()).map(|_| Pending::deferred(Pending::PAUSED));
        let point = point.map(|step| {
            let record = progress.outdated().next().is_none().then(|| record::nodes(pool)).flatten();
            self.follow(step.writes(record).pending(paused))
        });
        let skipped = to_do.then(|| {
            let mut step = self.replace(None, leaving).pending(jobs::skipped(pool.inputs));
            step.work = Default::default();
            step
        });
        point.into_iter().chain(skipped).collect()
    }

    /// Why the file's change is stopped until a command or a commit releases it.
    pub fn stop(&self) -> Option<Pending> {
        let Self { progress, .. } = self;
        let options = progress.pool.inputs.options;
        let failed = progress.has_failed() && (progress.is_aborted() || !options.requests(|it| it.retry));
        let why = "this version failed its canary or was aborted; change the file, or run `poolwright roll --retry`";
        let changes_nodes = progress.rolls || options.requests(|it| it.all);
        (failed.then(|| Pending::failed(why)))
            .or_else(|| {
                (self.keeps_canary() && approval::is_awaited(progress))
                    .then(|| Pending::awaits_approval(progress.pool.name()))
            })
            .or_else(|| self.hold())
            .or_else(|| self.frozen.filter(|_| changes_nodes).cloned())
            .or_else(|| {
                (options.unattended && progress.is_undone_by_hand()).then(|| Pending::deferred(Pending::UNATTENDED))
            })
    }

    /// The steps of a rollout that has to wait. A revert still points the group at the good version at once.
    fn wait(&self, point: Option<Step>, leaving: usize, obstacle: Pending) -> Vec<Step> {
        let (back, point) = match point {
            Some(point) if self.progress.is_reverted() && point.change.pending.is_none() => {
                let put_back = self.put_back(Some(self.progress.target.launch.clone()), false);
                ([point].into_iter().chain(put_back).collect(), None)
            }
            point => (self.step_back(None).0, point),
        };
        // Only `roll --retry` gets here with a failed version. Clear the failure now: a later run will lack the flag.
        let pool = self.progress.pool;
        let retry = self.progress.has_failed().then(|| {
            let step = pool.step(Phase::Rollout, Action::Update, Kind::Nodes).detail("forget that this version failed");
            step.writes([pool.group_write(marks::remove(marks::FAILED))])
        });
        back.into_iter().chain(retry).chain([self.replace(point, leaving).pending(Some(obstacle))]).collect()
    }

    /// The steps that keep a held group on a working version, and the version that the group then launches.
    fn step_back(&self, stop: Option<&Pending>) -> (Vec<Step>, Option<Launch>) {
        let progress @ RolloutProgress { group, mark, .. } = self.progress;
        // A rollout tag with no good version comes from a request for nodes, which a failed version does not cancel.
        let is_request = mark.as_ref().is_some_and(|mark| mark.good.is_none()) && !progress.requested.is_empty();
        if progress.is_aborted() || (stop.is_some() && progress.has_failed() && mark.is_some() && !is_request) {
            let rollback = if progress.is_aborted() { progress.rollback_on_abort() } else { progress.rollback() };
            let launch = rollback.good.clone().or_else(|| group.launch.clone());
            return (vec![self.roll_back(rollback)], launch);
        }
        let failed = progress.has_failed() || self.hold().is_some_and(|it| it.reason == PendingReason::Blocked);
        let good = match mark {
            Some(mark) if failed || mark.proven.as_ref() != progress.launched() => mark.good.clone(),
            None if failed && progress.launched() == Some(&progress.target.launch) => progress.good(),
            Some(_) | None => None,
        };
        let good = good.filter(|good| Some(good) != progress.launched());
        let step = self.put_back(good.clone(), true);
        (Vec::from_iter(step), good.or_else(|| group.launch.clone()))
    }

    /// The step that puts back in service what an interrupted run left, with the group on `good`.
    fn put_back(&self, good: Option<Launch>, points: bool) -> Option<Step> {
        let progress @ RolloutProgress { pool, group, mark, .. } = self.progress;
        let proven = mark.as_ref().is_some_and(|mark| mark.proven.as_ref() == progress.launched());
        let back = good.map(|good| PutBack { good, points, proven });
        let step = interrupted::put_back(pool.inputs, group, &self.job(Replacement::default()), back)?;
        Some(step.writes(self.record_approval(false)))
    }

    /// How many old nodes an empty group launches for its minimum while another pool proves the change.
    fn launched_while_following(&self) -> usize {
        let progress @ RolloutProgress { pool, instances, rolls, .. } = self.progress;
        let is_old = *rolls && progress.launches_another_kind() && !progress.is_reverted() && !progress.is_unasked();
        let follows = || Some(self.holds.follows(pool, &self.change)).filter(|it| it.pending.is_none());
        let waits = is_old && instances.is_empty() && follows().is_some_and(|it| !it.awaits.is_empty());
        if waits { pool.sizes.min as usize } else { 0 }
    }

    /// Makes a group that changes version without a canary wait for another pool's canary, if there is one.
    fn follow(&self, mut step: Step) -> Step {
        let Self { progress, .. } = self;
        if !progress.launches_another_kind() || progress.is_reverted() {
            return step;
        }
        let follows = self.holds.follows(progress.pool, &self.change);
        (step.work.unproven, step.work.awaits) = (self.change.clone(), follows.awaits);
        step.work.paused_by = Some(progress.group.name.clone());
        let unproven = follows.unproven.then_some("unproven: no canary has booted from this version");
        let step = step.pending(follows.pending).warning(unproven);
        match follows.leader {
            Some(leader) => step.detail(format!("once pool {leader} has proven the change")),
            None => step,
        }
    }

    fn notes(&self) -> Vec<String> {
        let progress @ RolloutProgress { group, mark, instances, .. } = self.progress;
        let outdated: BTreeSet<&InstanceId> = progress.outdated().map(|instance| &instance.id).collect();
        let unknown =
            instances.iter().filter(|(it, freshness)| *freshness == Freshness::Unknown && !outdated.contains(&it.id));
        let standby = group.running().filter(|it| it.state == Lifecycle::Standby && mark.is_none());
        let unasked = outdated.iter().filter(|id| progress.is_unasked() && !progress.requested.contains(**id));
        [
            (unknown.count(), "launched from a version that poolwright did not write; they go when the pool next rolls, or on `poolwright roll --all`"),
            (standby.count(), "in Standby by somebody else's doing, and left alone"),
            (unasked.count(), "outdated; with strategy None only `poolwright roll` replaces them"),
        ]
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{} {what}", words::count(count, "node")))
        .collect()
    }

    fn job(&self, replacement: Replacement) -> Job {
        jobs::for_pool(self.progress.pool, self.progress.group, Goal::Replace(Box::new(replacement)))
    }

    fn nodes_step(&self, action: Action, job: Job) -> Step {
        let pool = self.progress.pool;
        pool.step(Phase::Rollout, action, Kind::Nodes).job(job, [pool.group_write(marks::remove(marks::ROLLOUT))])
    }

    fn all_but(&self, leaving: &BTreeSet<&InstanceId>) -> impl Iterator<Item = InstanceId> {
        self.progress.group.running().map(|instance| &instance.id).filter(|id| !leaving.contains(id)).cloned()
    }

    /// The step that points the group at the target and replaces its nodes, or finishes what a killed run left.
    fn replace(&self, point: Option<Step>, leaving: usize) -> Step {
        let progress @ RolloutProgress { pool, group, target, .. } = self.progress;
        let asked = pool.desired.policy.strategy == Strategy::None
            && (pool.inputs.options.requests(|it| !it.names_nodes())
                || progress.mark.as_ref().is_some_and(|it| it.asked));
        let proven = progress.is_proven().then(|| target.launch.clone());
        let mark = RolloutMark { good: progress.good(), proven, asked, soaked: approval::record(progress, false) };
        let retry = progress.has_failed().then(|| marks::remove(marks::FAILED));
        // A stale read may show a rollout tag that the last run removed, so always write the tag before moving nodes.
        let begins = point.is_some() || (leaving > 0 && obstacle(progress).is_none());
        let marking = retry.into_iter().chain((begins || progress.mark.as_ref() != Some(&mark)).then(|| mark.write()));

        let going = progress.leaving();
        // Requested nodes without a providerID are matched to instances by the job, so those must not be spared here.
        let is_spared =
            |it: &Instance| progress.is_spared(it) && (progress.also_requested == 0 || !progress.is_unasked());
        let stays = |(it, freshness): &&(&Instance, Freshness)| {
            is_spared(it) || (progress.rolls && *freshness == Freshness::Unknown)
        };
        let spared = progress.instances.iter().filter(stays).map(|(it, _)| &it.id).filter(|id| !going.contains(id));
        let replacement = Replacement {
            target: Some(target.launch.clone()),
            which: if progress.rolls && !progress.is_unasked() { self.which() } else { Which::None },
            requested: progress.requested.clone(),
            spared: spared.cloned().collect(),
            rollback: Some(Rollback { asked, ..progress.rollback() }),
            approval: self.approval(),
            version_key: nodes::nodes_key(pool.desired),
            reverts: progress.goes_back(),
            ..Replacement::default()
        };
        let has_canary = leaving > 0 || (self.approval() != Approval::Unneeded && !progress.instances.is_empty());
        let change = if has_canary { self.change.clone() } else { NodeChange::new() };
        let action = if leaving > 0 { Action::Replace } else { Action::Update };
        let mut step = (self.nodes_step(action, Job { change, ..self.job(replacement) }))
            .origin(if progress.is_undone_by_hand() { Origin::Edited } else { Origin::Unapplied })
            .writes(marking.map(|write| pool.group_write(write)));
        step.work.paused_by = Some(group.name.clone());
        if progress.outdated().all(|instance| going.contains(&instance.id)) {
            let soak = crate::image::plan::record_after_rollout(pool);
            step.work.closing.splice(0..0, record::nodes(pool).into_iter().chain(soak));
        }
        if let Some(point) = point {
            step = step.fields(point.change.fields).writes(point.work.writes).pending(point.change.pending);
        }
        if leaving == 0 {
            return step.detail("finish an interrupted rollout");
        }
        let count = leaving + progress.outdated_by_growth();
        let mut step = self.forecast(step, count, self.reasons(), mark.proven.is_none());
        step.change.detail = step.change.detail.take().map(|pace| jobs::with_approval(pace, self.approval()));
        step
    }

    /// The step that replaces only the nodes that were asked for, with what the group launches anyway.
    fn replace_requested(&self, launch: Option<Launch>) -> Option<Step> {
        let progress @ RolloutProgress { pool, group, mark, .. } = self.progress;
        let mut going = progress.leaving();
        going.retain(|id| progress.requested.contains(*id));
        let leaving = Some(going.len() + progress.also_requested).filter(|count| *count > 0)?;
        // Keep the rollout tag of a rollout that is held but has not failed.
        let is_rollout = |mark: &RolloutMark| mark.good.is_some() || mark.soaked.is_some();
        let kept = mark.clone().filter(|mark| is_rollout(mark) && !progress.has_failed() && !progress.is_aborted());
        let soaked = approval::record(progress, self.keeps_canary());
        let RolloutMark { good, asked, .. } = kept.clone().unwrap_or_default();
        let replacement = Replacement {
            target: launch,
            requested: going.iter().copied().cloned().collect(),
            spared: self.all_but(&going).filter(|_| progress.also_requested == 0).collect(),
            rollback: Some(Rollback { good, asked, soaked, ..Rollback::default() }),
            leaves_canary: self.keeps_canary(),
            ..Replacement::default()
        };
        let mut step = self.nodes_step(Action::Replace, self.job(replacement)).pending(obstacle(progress));
        step.work.closing.retain(|_| kept.is_none());
        step.work.paused_by = Some(group.name.clone());
        let step = step.writes(kept.is_none().then(|| pool.group_write(RolloutMark::default().write())));
        Some(self.forecast(step, leaving, vec![REQUEST.to_owned()], true))
    }

    fn forecast(&self, mut step: Step, leaving: usize, reasons: Vec<String>, has_canary: bool) -> Step {
        let RolloutProgress { pool, group, .. } = self.progress;
        let (pace, seconds) = forecast::replacing(leaving, group, &pool.desired.policy, has_canary);
        step.change.nodes = Some(Nodes { count: leaving as u32, reasons, seconds: Some(seconds) });
        let full = group.desired_capacity >= group.spec.max_size.max(pool.sizes.max) && pool.desired.policy.may_surge();
        step.detail(pace)
            .warning(full.then_some("the group is at maxSize, which is raised for the rollout if AWS launches nothing"))
    }

    fn roll_back(&self, rollback: Rollback) -> Step {
        let progress @ RolloutProgress { pool, group, mark, .. } = self.progress;
        let proven = mark.as_ref().is_some_and(|mark| mark.proven.is_some() && mark.proven == rollback.failed);
        let replacement = Replacement::rolling_back(&rollback, group.launch.clone(), !proven);
        self.nodes_step(Action::Update, self.job(replacement))
            .writes(rollback.writes)
            .writes(progress.is_aborted().then(|| pool.group_write(marks::remove(marks::PAUSED))))
            .detail("finish turning back")
            .pending(jobs::skipped(pool.inputs))
    }

    fn which(&self) -> Which {
        let pool = self.progress.pool;
        let known = pool.live.versions.get(&pool.desired.names.template).into_iter().flat_map(|it| it.values());
        let current = known.filter(|version| nodes::of_version(pool.desired, Some(version)) == Freshness::Current);
        let ruled_out = |version: &Version| {
            let types = version.stamp.iter().flat_map(|stamp| pool.desired.ruled_out_for(stamp));
            Vec::from_iter(types.map(|name| (version.launch(), name.clone())))
        };
        Which::AllBut {
            versions: current.clone().map(Version::launch).collect(),
            instance_types: pool.desired.listed_types().cloned(),
            ruled_out: current.flat_map(ruled_out).collect(),
        }
    }

    fn reasons(&self) -> Vec<String> {
        let progress @ RolloutProgress { pool, instances, .. } = self.progress;
        let of = |freshness: &Freshness| {
            if let Freshness::Outdated(inputs) = freshness { inputs.clone() } else { Vec::new() }
        };
        let mut inputs: BTreeSet<_> = instances.iter().flat_map(|(_, freshness)| of(freshness)).collect();
        if inputs.is_empty() {
            inputs.extend(of(&nodes::of_version(pool.desired, pool.launched_version())));
        }
        let request = (progress.requested.len() + progress.also_requested > 0).then_some(REQUEST);
        inputs.into_iter().map(|input| input.name()).chain(request).map(str::to_owned).collect()
    }
}
