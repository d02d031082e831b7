//! The move of a pool's nodes to its target version: whether there is one, and the job that makes it.

use std::collections::BTreeSet;

use super::nodes::{self, Standing};
use super::step::{Pool, Step};
use super::template::Target;
use super::{jobs, launch};
use crate::model::desired::DesiredPool;
use crate::model::digest;
use crate::model::ids::InstanceId;
use crate::model::job::{Goal, Replacement, Retreat, Which};
use crate::model::live::{Group, Instance, Launch, Lifecycle, Version};
use crate::model::marks::{self, RolloutMark};
use crate::model::plan::{Action, Kind, Nodes, Notice, Pending, Phase};
use crate::model::policy::Strategy;
use crate::model::words;
use crate::model::write::{GroupWrite, Write};
use crate::rollout::forecast;

const FAILURE_DIGITS: usize = 16;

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

    /// Why something that the old nodes need cannot go yet.
    pub fn wait(&self) -> Option<Pending> {
        matches!(self, Self::Stay).then(|| Pending::deferred("waits until the pool's old nodes are replaced"))
    }
}

/// A pool's group, with its nodes judged against the target.
struct Move<'a> {
    pool: &'a Pool<'a>,
    group: &'a Group,
    target: &'a Target,
    mark: Option<RolloutMark>,
    standings: Vec<(&'a Instance, Standing)>,
    /// The file asks for other nodes than the pool had, so those without a fingerprint go too.
    rolls: bool,
    requested: BTreeSet<InstanceId>,
}

pub fn plan(pool: &Pool<'_>, target: &Target, notices: &mut Vec<Notice>) -> Rollout {
    let Some(group) = pool.group else { return Rollout::default() };
    let the_move = Move::new(pool, group, target);
    let steps = the_move.steps(notices);
    let drop = pool.group_write(GroupWrite::DeleteWarmPool);
    let drops_warm_pool = steps.iter().any(|step| step.change.pending.is_none() && step.work.writes.contains(&drop));
    let held = steps.iter().filter(|step| !step.work.writes.is_empty()).find_map(|step| step.change.pending.clone());
    let replaces = steps.iter().any(|step| step.change.action == Action::Replace && step.change.pending.is_none());
    let old_nodes = match the_move.outdated().collect::<Vec<_>>() {
        outdated if outdated.is_empty() => OldNodes::None,
        outdated if replaces && !outdated.iter().any(|it| the_move.is_spared(it)) => OldNodes::Go,
        _ => OldNodes::Stay,
    };
    Rollout { steps, old_nodes, drops_warm_pool, held }
}

/// Tells a pool's rollout of the sizes that the phase before it writes, so that it can tell a read from before that.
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

/// What a failure is remembered by: the nodes asked for, whichever version number holds them.
pub fn failure_key(desired: &DesiredPool) -> String {
    let types = desired.group.mixed_instances.as_ref().map(|mixed| BTreeSet::from_iter(&mixed.instance_types));
    digest::of_value(&(&desired.stamp.fingerprint, types), FAILURE_DIGITS)
}

impl<'a> Move<'a> {
    fn new(pool: &'a Pool<'a>, group: &'a Group, target: &'a Target) -> Self {
        let mark = RolloutMark::read(group);
        let standings: Vec<_> = group.running().map(|it| (it, nodes::standing(pool.live, pool.desired, it))).collect();
        let is_outdated = |standing: &Standing| matches!(standing, Standing::Outdated(_));
        let rolls = standings.iter().any(|(_, standing)| is_outdated(standing))
            || is_outdated(&nodes::of_version(pool.desired, pool.launched_version()))
            || mark.as_ref().and_then(|mark| mark.good.as_ref()).is_some_and(|good| *good != target.launch);
        let request = pool.inputs.options.request.as_ref();
        let asked = |id: &&InstanceId| request.is_some_and(|it| it.asks_for(id));
        let requested = group.running().map(|instance| &instance.id).filter(asked).cloned().collect();
        Self { pool, group, target, mark, standings, rolls, requested }
    }

    fn outdated(&self) -> impl Iterator<Item = &'a Instance> {
        self.standings
            .iter()
            .filter(|(_, standing)| self.rolls && *standing != Standing::Current)
            .map(|(instance, _)| *instance)
    }

    /// Left alone by request, or in Standby by somebody else's doing.
    fn is_spared(&self, instance: &Instance) -> bool {
        let request = self.pool.inputs.options.request.as_ref();
        let theirs = instance.state == Lifecycle::Standby && self.mark.is_none();
        theirs || request.is_some_and(|it| it.spares(&instance.id))
    }

    fn leaving(&self) -> usize {
        let requested = self.group.running().filter(|instance| self.requested.contains(&instance.id));
        self.outdated()
            .chain(requested)
            .filter(|it| !self.is_spared(it))
            .map(|it| &it.id)
            .collect::<BTreeSet<_>>()
            .len()
    }

    fn steps(&self, notices: &mut Vec<Notice>) -> Vec<Step> {
        let Self { pool, group, .. } = self;
        let options = pool.inputs.options;
        let point = launch::point(pool, group, self.target);
        let leaving = self.leaving();
        notices.extend(self.notes().into_iter().map(|note| Notice::note(Some(pool.name()), note)));

        let failed = group.tag(marks::FAILED) == Some(&failure_key(self.pool.desired))
            && !options.request.as_ref().is_some_and(|it| it.retry);
        let aborted = group.tag(marks::PAUSED) == Some(marks::ABORT);
        if aborted || (failed && (point.is_some() || self.outdated().next().is_some())) {
            let why =
                "this version failed its canary or was aborted; change the file, or run `poolwright roll --retry`";
            let blocked = self.replace(point, leaving).pending(Some(Pending::blocked(why)));
            // For `roll --abort`, turning back is all that was asked.
            let only_abort = aborted && options.request.as_ref().is_some_and(super::Request::is_plain);
            let blocked = Some(blocked).filter(|step| !only_abort && (leaving > 0 || !step.change.fields.is_empty()));
            return (aborted || self.mark.is_some()).then(|| self.turn_back()).into_iter().chain(blocked).collect();
        }
        let unasked =
            pool.desired.policy.strategy == Strategy::None && options.request.is_none() && self.mark.is_none();
        if unasked && leaving > 0 {
            let message = format!(
                "{} outdated; with strategy None only `poolwright roll` replaces them",
                words::count(leaving, "node")
            );
            notices.push(Notice::note(Some(pool.name()), message));
        }
        let to_do = !unasked && (leaving > 0 || self.mark.is_some());
        if to_do && !options.skip_rollout {
            return vec![self.replace(point, leaving).pending(self.obstacle())];
        }
        let new_kind = nodes::of_version(pool.desired, pool.launched_version()) != Standing::Current;
        let point =
            point.map(|step| step.warning(new_kind.then_some("unproven: no canary has booted from this version")));
        let skipped = to_do.then(|| {
            let mut step = self.replace(None, leaving).pending(jobs::skipped(pool.inputs));
            step.work = Default::default();
            step
        });
        point.into_iter().chain(skipped).collect()
    }

    fn notes(&self) -> Vec<String> {
        let unknown =
            self.standings.iter().filter(|(_, standing)| !self.rolls && *standing == Standing::Unknown).count();
        let standby = self.group.running().filter(|it| it.state == Lifecycle::Standby && self.mark.is_none()).count();
        [
            (unknown, "launched from a version that poolwright did not write; they go when the pool next rolls, or on `poolwright roll --all`"),
            (standby, "in Standby by somebody else's doing, and left alone"),
        ]
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{} {what}", words::count(count, "node")))
        .collect()
    }

    fn obstacle(&self) -> Option<Pending> {
        let no_launch = self.pool.desired.group.suspended_processes.contains("Launch");
        let no_launch =
            no_launch.then(|| Pending::blocked("Launch is in suspendedProcesses, so no replacement would come"));
        no_launch.or_else(|| jobs::on_hold(self.pool.inputs, self.group, &self.pool.desired.policy))
    }

    /// The version to go back to: the last that is known to have worked.
    fn good(&self) -> Option<Launch> {
        let numbered = |launch: &Launch| self.pool.live.version(launch).map(Version::launch);
        let not_target = |launch: &Launch| *launch != self.target.launch;
        let marked =
            self.mark.as_ref().and_then(|mark| mark.proven.clone().filter(not_target).or_else(|| mark.good.clone()));
        // After --skip-rollout the group's own version is unproven, and only the nodes show a good one.
        let in_use = |launch: &Launch| self.group.running().any(|instance| instance.launch.as_ref() == Some(launch));
        let pointed = self.group.launch.as_ref().and_then(numbered);
        let running = || self.outdated().filter_map(|instance| instance.launch.as_ref().and_then(numbered)).max();
        marked
            .or_else(|| pointed.clone().filter(|it| not_target(it) && in_use(it)))
            .or_else(running)
            .or(pointed.filter(not_target))
    }

    fn retreat(&self) -> Retreat {
        let good = self.good().filter(|_| self.rolls);
        let record = self.rolls.then(|| marks::put(marks::FAILED, failure_key(self.pool.desired)));
        let back = good.as_ref().map(|good| launch::write(good, self.group.spec.mixed_instances.as_ref()));
        let writes = record.into_iter().chain(back).chain([marks::remove(marks::PAUSED)]);
        Retreat {
            failed: Some(self.target.launch.clone()).filter(|target| good.as_ref().is_some_and(|good| good != target)),
            good,
            writes: writes.map(|write| self.pool.group_write(write)).collect(),
            unpoint: (self
                .pool
                .live
                .launch_of(self.group)
                .filter(|before| self.rolls && **before != self.target.launch))
            .map(|before| launch::write(before, self.group.spec.mixed_instances.as_ref())),
        }
    }

    fn nodes_step(&self, action: Action, replacement: Replacement) -> Step {
        let Self { pool, group, .. } = self;
        let job = jobs::for_pool(pool, group, Goal::Replace(Box::new(replacement)));
        pool.step(Phase::Rollout, action, Kind::Nodes).job(job, [pool.group_write(marks::remove(marks::ROLLOUT))])
    }

    /// The step that points the group at the target and replaces its nodes, or finishes what a killed run left.
    fn replace(&self, point: Option<Step>, leaving: usize) -> Step {
        let Self { pool, group, target, .. } = self;
        let good = self.good().filter(|_| self.rolls);
        let proven = self.mark.as_ref().and_then(|mark| mark.proven.clone()).filter(|proven| *proven == target.launch);
        let mark = RolloutMark { good, proven };
        let retry =
            (group.tag(marks::FAILED) == Some(&failure_key(self.pool.desired))).then(|| marks::remove(marks::FAILED));
        // A read may still show the mark that the run before has removed, so whatever moves nodes writes it again.
        let begins = point.is_some() || (leaving > 0 && self.obstacle().is_none());
        let marking = retry.into_iter().chain((begins || self.mark.as_ref() != Some(&mark)).then(|| mark.write()));

        let replacement = Replacement {
            target: Some(target.launch.clone()),
            which: if self.rolls { self.which() } else { Which::None },
            requested: self.requested.clone(),
            spared: group.running().filter(|it| self.is_spared(it)).map(|it| it.id.clone()).collect(),
            retreat: Some(self.retreat()),
            ..Replacement::default()
        };
        let action = if leaving > 0 { Action::Replace } else { Action::Update };
        let mut step = self.nodes_step(action, replacement).writes(marking.map(|write| pool.group_write(write)));
        if let Some(point) = point {
            step = step.fields(point.change.fields).writes(point.work.writes).pending(point.change.pending);
        }
        if leaving == 0 {
            return step.detail("finish an interrupted rollout");
        }
        let (pace, seconds) = forecast::replacing(leaving, group, &pool.desired.policy, mark.proven.is_none());
        step.change.nodes = Some(Nodes { count: leaving as u32, reasons: self.reasons(), seconds: Some(seconds) });
        let full = group.desired_capacity >= group.spec.max_size.max(pool.desired.group.max_size)
            && pool.desired.policy.may_surge();
        step.detail(pace)
            .warning(full.then_some("the group is at maxSize, which is raised for the rollout if AWS launches nothing"))
    }

    fn turn_back(&self) -> Step {
        let retreat = self.retreat();
        let proven = self.mark.as_ref().is_some_and(|mark| mark.proven.as_ref() == Some(&self.target.launch));
        let replacement = Replacement::retreating(&retreat, self.group.launch.clone(), !proven);
        self.nodes_step(Action::Update, replacement)
            .writes(retreat.writes)
            .detail("finish turning back")
            .pending(jobs::skipped(self.pool.inputs))
    }

    fn which(&self) -> Which {
        let desired = self.pool.desired;
        let known =
            self.pool.live.versions.get(&desired.names.template).into_iter().flat_map(|versions| versions.values());
        let current = known.filter(|version| nodes::of_version(desired, Some(version)) == Standing::Current);
        Which::AllBut {
            versions: current.map(Version::launch).collect(),
            instance_types: desired.group.mixed_instances.as_ref().map(|mixed| mixed.instance_types.clone()),
        }
    }

    fn reasons(&self) -> Vec<String> {
        let of =
            |standing: &Standing| if let Standing::Outdated(inputs) = standing { inputs.clone() } else { Vec::new() };
        let mut inputs: BTreeSet<_> = self.standings.iter().flat_map(|(_, standing)| of(standing)).collect();
        if inputs.is_empty() {
            inputs.extend(of(&nodes::of_version(self.pool.desired, self.pool.launched_version())));
        }
        let request = (!self.requested.is_empty()).then_some("a request");
        inputs.into_iter().map(|input| input.name()).chain(request).map(str::to_owned).collect()
    }
}
