//! Plans the changes that turn live state into desired state. Each kind of resource has its own submodule.

mod access;
pub mod bookkeeping;
mod boot_keys;
pub mod capacity;
pub mod checks;
pub mod commits;
pub mod discovered;
pub mod emptying;
mod group;
mod group_options;
pub mod headroom;
mod heirs;
pub mod inputs;
pub mod launch;
mod launchable;
pub mod migration;
pub mod nodes;
pub mod options;
pub mod others;
pub mod ownership;
pub mod pool;
pub mod record;
mod release;
mod removal;
mod rename;
pub mod role;
mod safeguards;
pub mod saved;
pub mod section;
pub mod shortage;
mod sizes;
mod stale_nodes;
pub mod status;
pub mod step;
mod tags;
mod template;
mod user_data;
pub mod version;
mod warm_pool;

use std::collections::{BTreeMap, BTreeSet};

pub use self::inputs::Inputs;
pub use self::options::{Options, Request, Scale};
use self::pool::Pool;
use self::step::Step;
pub use self::tags::after as tags_after;
use crate::diagnostic::Diagnostic;
use crate::model::ids::PoolName;
use crate::model::plan::{Action, FORMAT_VERSION, Field, Kind, Notice, Pending, Phase, Plan, Summary};
use crate::model::work::{Program, Records};
use crate::rollout::plan::holds::Holds;
use crate::rollout::plan::progress::RolloutProgress;
use crate::rollout::plan::{Move, approval, interrupted, jobs, waivers};
use crate::{autoscaler, image, rollout};

/// The changes that make the cloud equal to the file, or every reason why no write would be safe.
pub fn plan(inputs: Inputs<'_>) -> Result<Program, Vec<Diagnostic>> {
    let options = inputs.options;
    if options.only_read {
        return Ok(program(inputs, Vec::new()));
    }
    if options.release {
        return Ok(program(inputs, release::steps(inputs)?));
    }
    let pools: Vec<Pool> = inputs.pools.iter().map(|desired| Pool::new(inputs, desired)).collect();
    let chosen: Vec<&Pool> = pools.iter().filter(|pool| options.includes(pool.name())).collect();
    let refusals: Vec<_> = chosen.iter().flat_map(|pool| ownership::refusals(pool)).collect();
    if !refusals.is_empty() {
        return Err(refusals);
    }
    if let Some(scale) = options.scale {
        let steps = chosen.iter().map(|pool| Ok(awaited(pool, sizes::scale(pool, scale)?)));
        let steps = steps.collect::<Result<Vec<_>, Diagnostic>>();
        return Ok(program(inputs, steps.map_err(|refusal| vec![refusal])?.concat()));
    }
    if options.only_grow {
        let sound = chosen.iter().filter(|pool| safeguards::about(pool).is_none());
        let steps = sound.flat_map(|pool| awaited(pool, Vec::from_iter(sizes::only_growth(pool))));
        let records = chosen.iter().map(|pool| (pool.name().clone(), bookkeeping::for_growth(pool))).collect();
        return Ok(Program { records, ..program(inputs, steps.collect()) });
    }
    whole(inputs, &chosen, &Holds::among(inputs, &pools))
}

fn whole(inputs: Inputs<'_>, chosen: &[&Pool<'_>], holds: &Holds<'_>) -> Result<Program, Vec<Diagnostic>> {
    let (mut steps, mut notices, mut image_moves) = (Vec::new(), Vec::new(), Vec::new());
    let mut records: BTreeMap<PoolName, Records> = BTreeMap::new();
    let frozen = safeguards::refused_deletion(inputs);
    for pool in chosen {
        let moved = image::plan::movement(pool);
        notices.extend(moved.iter().map(image::plan::notice).chain(sizes::notice(pool)));
        image_moves.extend(moved);
        notices.extend(launchable::warning(pool));
        let refusal = safeguards::about(pool)
            .or_else(|| launchable::refusal(pool))
            .or_else(|| holds.on_new_group(pool).filter(|_| pool.group.is_none()));
        let mut own = pool_steps(pool, holds, refusal.as_ref().or(frozen.as_ref()), &mut notices);
        safeguards::freeze(&mut own, frozen.as_ref());
        launchable::hold_new_version(pool, &mut own);
        match refusal {
            Some(refusal) => safeguards::refuse(&mut own, &refusal),
            None if inputs.options.applies_file() => {
                _ = records.insert(pool.name().clone(), bookkeeping::for_pool(pool, &own))
            }
            None => {}
        }
        steps.extend(own);
        steps.extend(stale_nodes::steps(pool));
    }
    let mut discovered = rollout::plan::discovered::steps(inputs, holds, &mut notices);
    safeguards::freeze(&mut discovered, frozen.as_ref());
    steps.extend(discovered);
    heirs::hold_drains(inputs, &mut steps);
    for step in migration::undo::steps(inputs).into_iter().chain(removal::steps(inputs, &steps)) {
        records.entry(step.change.pool.clone()).or_insert_with(|| commits::for_removal(inputs));
        steps.push(step);
    }
    if inputs.options.applies_file() {
        heirs::prove_first(inputs, chosen, &mut steps);
    }
    let addon = autoscaler::plan::plan(inputs)?;
    steps.extend(addon.steps);
    notices.extend(addon.notices);
    records.insert(crate::model::cluster_autoscaler::pool(), addon.records);
    if let Some(request) = &inputs.options.request {
        steps = if request.abort { steps } else { nodes_only(steps, request.resume)? };
        records.clear();
    } else {
        let starts = |step: &Step| step.change.pending.is_none() && records.contains_key(&step.change.pool);
        for (pool, write) in commits::commit_alone(inputs, steps.iter().any(starts)) {
            records.entry(pool).or_default().known.push(write);
        }
    }
    interrupted::complete(inputs, &mut steps);
    if inputs.options.requests(|it| it.abort) {
        steps.retain(|step| step.work.is_rollback());
    }
    notices.extend(launchable::unchecked(inputs, &steps));
    notices.extend(approval::unused(inputs, &steps));
    if inputs.options.applies_file() {
        notices.extend(rename::hints(inputs, chosen));
        shortage::report(inputs, chosen, &mut steps, &mut notices);
    }
    let capacity = if inputs.options.applies_file() { capacity::of(inputs, &steps) } else { Vec::new() };
    let Program { plan, work, .. } = program(inputs, steps);
    Ok(Program { plan: Plan { image_moves, capacity, notices, ..plan }, work, records })
}

fn awaited(pool: &Pool<'_>, mut steps: Vec<Step>) -> Vec<Step> {
    shortage::await_growth(pool, &mut steps);
    steps
}

/// `steps` in the order in which they run.
fn program(inputs: Inputs<'_>, mut steps: Vec<Step>) -> Program {
    steps.sort_by_key(|step| step.change.phase);
    jobs::order(inputs, &mut steps);
    let last = steps.iter().filter(|step| step.work.wave == usize::MAX);
    let last: BTreeSet<PoolName> = last.map(|step| step.change.pool.clone()).collect();
    steps.sort_by_key(|Step { change, .. }| {
        (change.phase, change.phase == Phase::Rollout && last.contains(&change.pool))
    });
    steps.iter_mut().for_each(waivers::flag);
    for field in steps.iter_mut().flat_map(|step| &mut step.change.fields).filter(|it| it.path == Field::IMAGE) {
        let name = |id: &serde_json::Value| inputs.facts.named(id.as_str()?).name;
        (field.before_name, field.after_name) = (name(&field.before), name(&field.after));
    }
    let (changes, work): (Vec<_>, _) = steps.into_iter().map(|step| (step.change, step.work)).unzip();
    let plan = Plan {
        format_version: FORMAT_VERSION,
        cluster: inputs.scope.cluster.clone(),
        region: inputs.scope.region.clone(),
        account: inputs.facts.account.id.clone(),
        commit: inputs.commit.cloned(),
        summary: Summary::of(&changes),
        changes,
        image_moves: Vec::new(),
        capacity: Vec::new(),
        check_changes: Vec::new(),
        notices: Vec::new(),
    };
    Program { plan, work, records: BTreeMap::new() }
}

/// Keeps only the steps of `roll`. New nodes need the changes before the rollout phase, which only `apply` makes,
/// so this fails if every pool to be rolled has such changes, except under `--resume`.
fn nodes_only(mut steps: Vec<Step>, resume: bool) -> Result<Vec<Step>, Vec<Diagnostic>> {
    let rolling: BTreeSet<PoolName> =
        steps.iter().filter(|step| step.change.phase == Phase::Rollout).map(|step| step.change.pool.clone()).collect();
    let unapplied =
        steps.iter().map(|step| &step.change).filter(|it| it.phase < Phase::Rollout && rolling.contains(&it.pool));
    let unapplied: Vec<(PoolName, String)> =
        unapplied.map(|it| (it.pool.clone(), format!("{} is not as the file describes it", it.subject()))).collect();
    let hint = "run `poolwright apply`, which also replaces the nodes";
    if !resume && !unapplied.is_empty() && rolling.iter().all(|pool| unapplied.iter().any(|(it, _)| it == pool)) {
        return Err(unapplied
            .iter()
            .map(|(pool, why)| Diagnostic::error(format!("pool {pool}: {why}")).hint(hint))
            .collect());
    }
    steps.retain(|Step { change, .. }| {
        let rebuilds = change.kind == Kind::WarmPool && change.action == Action::Replace;
        change.phase == Phase::Rollout || (rebuilds && rolling.contains(&change.pool))
    });
    for step in steps.iter_mut().filter(|step| !step.work.is_rollback()) {
        let why = unapplied.iter().find(|(pool, _)| *pool == step.change.pool);
        let why = why.map(|(_, why)| format!("{why}; {hint}"));
        step.change.pending =
            why.map(if resume { Pending::deferred } else { Pending::blocked }).or(step.change.pending.take());
    }
    Ok(steps)
}

fn pool_steps(pool: &Pool<'_>, holds: &Holds<'_>, frozen: Option<&Pending>, notices: &mut Vec<Notice>) -> Vec<Step> {
    let (target, progress) = (version::target(pool), RolloutProgress::of(pool));
    let the_move = progress.as_ref().map(|progress| Move::new(progress, holds, frozen));
    let rollout = the_move.as_ref().map(|it| it.plan(notices)).unwrap_or_default();
    let mut steps = rename::steps(pool);
    steps.extend(access::stale_entry(pool, notices));
    steps.extend(role::steps(pool, &rollout.old_nodes));
    steps.extend(access::steps(pool, &rollout.old_nodes, notices));
    steps.extend(template::step(pool, &target));
    steps.extend(group::steps(pool, &target.launch));
    if let Some(request) = pool.inputs.options.request.as_ref().filter(|request| request.names_nodes()) {
        if !pool.group.is_some_and(|group| group.running().any(|it| request.asks_for(&it.id))) {
            return Vec::new();
        }
        if steps.iter().any(|step| step.change.phase < Phase::Rollout) {
            return the_move.map(|it| it.only_requested()).unwrap_or_default();
        }
    }
    let warm_pool = warm_pool::step(pool, &rollout);
    steps.extend(rollout.steps);
    steps.extend(warm_pool);
    if pool.inputs.options.request.is_none() {
        steps.extend(migration::steps(pool, &target, notices));
    }
    // New nodes would boot without what the refused change was to give them.
    let refused = steps.iter().any(|step| step.change.phase == Phase::Identity && step.change.pending.is_some());
    for step in steps.iter_mut().filter(|it| refused && it.change.phase >= Phase::Rollout && !it.work.is_rollback()) {
        step.change.pending = Some(Pending::blocked("waits for the refused change to the pool's identity"));
    }
    if pool.inputs.options.request.is_none() {
        launch::point_before_filling(pool, &mut steps);
    }
    rollout::plan::await_sizes(&mut steps);
    // Removals of what others added go last, so that a failure there blocks nothing else.
    steps.sort_by_key(others::is_removal);
    steps
}
