//! From what should be and what is, to the changes between them. A file for each kind of resource.

mod access;
pub mod addon;
pub mod agreement;
pub mod discovered;
mod group;
mod image;
mod jobs;
mod launch;
mod migration;
pub mod nodes;
mod options;
mod ownership;
pub mod record;
mod release;
mod removal;
mod role;
mod rollout;
pub mod saved;
mod stale_nodes;
pub mod status;
mod step;
mod tags;
mod template;
mod waivers;
mod warm_pool;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

pub use self::options::{Options, Request};
use self::step::{Pool, Step};
pub use self::tags::after as tags_after;
use crate::diagnostic::Diagnostic;
use crate::model::addon::DesiredAddon;
use crate::model::cluster::Node;
use crate::model::desired::DesiredPool;
use crate::model::discovery::Rule;
use crate::model::facts::Facts;
use crate::model::ids::PoolName;
use crate::model::live::Live;
use crate::model::marks::Scope;
use crate::model::plan::{Action, Commit, FORMAT_VERSION, Kind, Notice, Pending, Phase, Plan, Summary};
use crate::model::policy::{Policy, PoolOrder};
use crate::model::work::Program;

/// Everything that a plan depends on.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub scope: &'a Scope,
    pub pools: &'a [DesiredPool],
    /// `None` when it is off.
    pub addon: Option<&'a DesiredAddon>,
    pub facts: &'a Facts,
    pub live: &'a Live,
    pub commit: Option<&'a Commit>,
    /// A digest of what the file says.
    pub file_digest: &'a str,
    pub options: &'a Options,
    pub now: Timestamp,
    pub order: PoolOrder,
    /// For draining a pool that has left the file.
    pub default_policy: &'a Policy,
    /// Whether what is ours and not among `pools` has to go.
    pub manages_pools: bool,
    pub rules: &'a [Rule],
    /// The cluster's nodes, where the plan depends on them and they could be read.
    pub nodes: Option<&'a [Arc<Node>]>,
}

/// The changes that make the cloud equal to the file, or every reason why no write would be safe.
pub fn plan(inputs: Inputs<'_>) -> Result<Program, Vec<Diagnostic>> {
    if inputs.options.release {
        return Ok(program(inputs, release::steps(inputs)?));
    }
    let refusals = ownership::refusals(inputs);
    if !refusals.is_empty() {
        return Err(refusals);
    }
    let mut steps = Vec::new();
    let mut notices = Vec::new();
    let mut image_moves = Vec::new();
    let mut records = BTreeMap::new();
    for desired in inputs.pools.iter().filter(|desired| inputs.options.includes(&desired.names.pool)) {
        let pool = Pool::new(inputs, desired);
        let moved = image::movement(&pool);
        notices.extend(moved.iter().map(image::notice));
        image_moves.extend(moved);
        let own = pool_steps(&pool, &mut notices);
        if inputs.options.request.is_none() {
            records.insert(pool.name().clone(), record::for_pool(&pool, &own));
        }
        steps.extend(own);
        steps.extend(stale_nodes::steps(&pool));
    }
    steps.extend(discovered::steps(inputs, &mut notices));
    for step in migration::undo::steps(inputs).into_iter().chain(removal::steps(inputs, &steps)) {
        records.entry(step.change.pool.clone()).or_insert_with(|| record::for_removal(inputs));
        steps.push(step);
    }
    let addon = addon::plan(inputs)?;
    steps.extend(addon.steps);
    notices.extend(addon.notices);
    records.insert(crate::model::addon::pool(), addon.records);
    if inputs.options.request.is_some() {
        steps = nodes_only(steps)?;
    }
    let Program { plan, work, .. } = program(inputs, steps);
    Ok(Program { plan: Plan { image_moves, notices, ..plan }, work, records })
}

/// `steps` in the order in which they run.
fn program(inputs: Inputs<'_>, mut steps: Vec<Step>) -> Program {
    steps.sort_by_key(|step| step.change.phase);
    jobs::order(inputs, &mut steps);
    steps.iter_mut().for_each(waivers::flag);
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
        notices: Vec::new(),
    };
    Program { plan, work, records: BTreeMap::new() }
}

/// The steps of `roll`. New nodes need all that comes before the rollout phase, and only `apply` makes that.
fn nodes_only(mut steps: Vec<Step>) -> Result<Vec<Step>, Vec<Diagnostic>> {
    let rolling: BTreeSet<PoolName> =
        steps.iter().filter(|step| step.change.phase == Phase::Rollout).map(|step| step.change.pool.clone()).collect();
    steps.retain(|step| rolling.contains(&step.change.pool));
    let unapplied = steps.iter().map(|step| &step.change).filter(|change| change.phase < Phase::Rollout);
    let unapplied: Vec<_> = unapplied
        .map(|change| {
            Diagnostic::error(format!("pool {}: {} is not as the file describes it", change.pool, change.subject()))
                .hint("run `poolwright apply`, which also replaces the nodes")
        })
        .collect();
    steps.retain(|step| {
        step.change.phase == Phase::Rollout
            || (step.change.kind == Kind::WarmPool && step.change.action == Action::Replace)
    });
    if unapplied.is_empty() { Ok(steps) } else { Err(unapplied) }
}

fn pool_steps(pool: &Pool<'_>, notices: &mut Vec<Notice>) -> Vec<Step> {
    let target = template::target(pool);
    let rollout = rollout::plan(pool, &target, notices);
    let mut steps = Vec::new();
    steps.extend(access::stale_entry(pool, notices));
    steps.extend(role::steps(pool, &rollout.old_nodes, notices));
    steps.extend(access::steps(pool, &rollout.old_nodes, notices));
    steps.extend(template::step(pool, &target));
    steps.extend(group::steps(pool, &target.launch));
    let warm_pool = warm_pool::step(pool, &rollout);
    steps.extend(rollout.steps);
    steps.extend(warm_pool);
    if pool.inputs.options.request.is_none() {
        steps.extend(migration::steps(pool, &target, notices));
    }
    // New nodes would boot without what the refused change was to give them.
    let refused = steps.iter().any(|step| step.change.phase == Phase::Identity && step.change.pending.is_some());
    for step in steps.iter_mut().filter(|step| refused && step.change.phase >= Phase::Rollout) {
        step.change.pending = Some(Pending::blocked("waits for the refused change to the pool's identity"));
    }
    launch::point_before_filling(pool, &mut steps);
    rollout::await_sizes(&mut steps);
    steps
}
