//! From what should be and what is, to the changes between them. A file for each kind of resource.

mod access;
mod group;
mod launch;
pub mod nodes;
mod ownership;
pub mod record;
mod removal;
mod role;
pub mod saved;
mod step;
mod tags;
mod template;
mod warm_pool;

use std::collections::{BTreeMap, BTreeSet};

use self::step::{Pool, Step};
use crate::diagnostic::Diagnostic;
use crate::model::desired::DesiredPool;
use crate::model::facts::Facts;
use crate::model::ids::PoolName;
use crate::model::live::Live;
use crate::model::marks::Scope;
use crate::model::plan::{Commit, FORMAT_VERSION, Notice, Plan, Summary};
use crate::model::work::Program;

/// Everything that a plan depends on.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub scope: &'a Scope,
    pub pools: &'a [DesiredPool],
    pub facts: &'a Facts,
    pub live: &'a Live,
    pub commit: Option<&'a Commit>,
    pub options: &'a Options,
}

/// What the user asked of this run.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Empty for every pool.
    pub only: BTreeSet<PoolName>,
    pub allow_delete: bool,
    /// Spend a call on each role to report inline policies that are not ours.
    pub thorough: bool,
}

impl Options {
    pub fn includes(&self, pool: &PoolName) -> bool {
        self.only.is_empty() || self.only.contains(pool)
    }
}

/// The changes that make the cloud equal to the file, or every reason why no write would be safe.
pub fn plan(inputs: Inputs<'_>) -> Result<Program, Vec<Diagnostic>> {
    let refusals = ownership::refusals(inputs);
    if !refusals.is_empty() {
        return Err(refusals);
    }
    let mut steps = Vec::new();
    let mut notices = Vec::new();
    let mut records = BTreeMap::new();
    for desired in inputs.pools.iter().filter(|desired| inputs.options.includes(&desired.names.pool)) {
        let pool = Pool::new(inputs, desired);
        let own = pool_steps(&pool, &mut notices);
        records.insert(desired.names.pool.clone(), record::for_pool(&pool, &own));
        steps.extend(own);
    }
    for step in removal::steps(inputs, &steps) {
        records.entry(step.change.pool.clone()).or_insert_with(|| record::for_removal(inputs));
        steps.push(step);
    }
    steps.sort_by_key(|step| step.change.phase);
    let (changes, work): (Vec<_>, _) = steps.into_iter().map(|step| (step.change, step.work)).unzip();
    let plan = Plan {
        format_version: FORMAT_VERSION,
        cluster: inputs.scope.cluster.clone(),
        region: inputs.scope.region.clone(),
        account: inputs.facts.account.id.clone(),
        commit: inputs.commit.cloned(),
        summary: Summary::of(&changes),
        changes,
        notices,
    };
    Ok(Program { plan, work, records })
}

fn pool_steps(pool: &Pool<'_>, notices: &mut Vec<Notice>) -> Vec<Step> {
    let target = template::target(pool);
    let rollout = launch::plan(pool, &target, notices);
    let mut steps = Vec::new();
    steps.extend(access::stale_entry(pool, notices));
    steps.extend(role::steps(pool, &rollout.old_nodes, notices));
    steps.extend(access::steps(pool, &rollout.old_nodes, notices));
    steps.extend(template::step(pool, &target));
    steps.extend(group::steps(pool, &target.launch));
    let warm_pool = warm_pool::step(pool, &rollout);
    steps.extend(rollout.steps);
    steps.extend(warm_pool);
    steps
}
