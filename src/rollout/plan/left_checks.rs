//! Keeps a pool's checks from being dropped unnoticed when it leaves the file, just as all its nodes are about to go.
//!
//! Only their names are recorded. What a check does always comes from the file, and never from a tag.

use crate::model::check::When;
use crate::model::live::Group;
use crate::model::plan::Pending;
use crate::model::policy::RolloutPolicy;
use crate::model::{digest, marks, words};
use crate::plan::inputs::Inputs;

const DIGITS: usize = 6;

fn names(policy: &RolloutPolicy) -> impl Iterator<Item = &str> {
    let guards = |when: &When| matches!(when, When::BeforeDrain | When::AfterDrain);
    policy.checks.iter().filter(move |check| check.when.iter().any(guards)).map(|check| check.name.as_str())
}

/// The names of the checks around a drain, or their digests where the names would not fit in a tag.
pub fn record(policy: &RolloutPolicy) -> String {
    let whole = Vec::from_iter(names(policy)).join(" ");
    if whole.len() <= marks::TAG_VALUE_LIMIT {
        return whole;
    }
    let digests = names(policy).map(|name| digest::of_text(name, DIGITS));
    Vec::from_iter(digests.take(marks::TAG_VALUE_LIMIT / (DIGITS + 1))).join(" ")
}

/// Why a group that no pool declares may not be drained under `policy`.
pub fn refusal(inputs: Inputs<'_>, group: &Group, policy: &RolloutPolicy) -> Option<Pending> {
    let pool = inputs.scope.pool_of(&group.plain_tags())?;
    let is_declared = |it: &_| inputs.pools.iter().any(|other| other.names.pool.in_file() == it);
    if is_declared(pool.in_file()) {
        return None;
    }
    let recorded = inputs.live.templates.get(&group.launch.as_ref()?.template)?.tags.get(marks::CHECKS)?;
    let is_kept = |word: &&str| names(policy).any(|name| name == *word || digest::of_text(name, DIGITS) == *word);
    let lost = words::some_of(recorded.split_whitespace().filter(|word| !is_kept(word)));
    (!lost.is_empty()).then(|| {
        Pending::blocked(format!(
            "pool {} had checks that this drain would go without: {lost}; copy them to the rollout of the pool that \
             replaces it, or else of worker.defaults, or first apply the pool without them",
            pool.in_file()
        ))
    })
}
