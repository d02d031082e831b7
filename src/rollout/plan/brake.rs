//! The writes of `roll --pause`, `--resume` and `--abort`. These take no Lease, since the run to be stopped holds it.

use super::progress::RolloutProgress;
use crate::model::ids::PoolName;
use crate::model::live::Group;
use crate::model::marks;
use crate::model::write::Write;
use crate::plan::inputs::Inputs;
use crate::plan::pool::Pool;
use crate::plan::{discovered, migration};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Brake {
    Pause,
    Resume,
    Abort,
}

impl Brake {
    /// The value of the pause tag or annotation. `None` removes it.
    pub fn value(self) -> Option<&'static str> {
        match self {
            Self::Pause => Some("true"),
            Self::Resume => None,
            Self::Abort => Some(marks::ABORT),
        }
    }

    /// Whether to overwrite a node's pause annotation. A pause keeps an existing value, which may be an abort's only
    /// record.
    pub fn changes(self, value: Option<&str>) -> bool {
        match self {
            Self::Pause => value.is_none(),
            Self::Resume => value.is_some(),
            Self::Abort => true,
        }
    }
}

/// The writes to each group of ours, those of pools that have left the file included.
pub fn writes(inputs: Inputs<'_>, brake: Brake) -> Vec<(PoolName, Vec<Write>)> {
    let mark = |group: &Group| {
        let write =
            brake.value().map_or_else(|| marks::remove(marks::PAUSED), |value| marks::put(marks::PAUSED, value));
        Write::Group(group.name.clone(), write)
    };
    if brake == Brake::Abort {
        let pools = inputs.pools.iter().filter(|it| inputs.options.includes(&it.names.pool));
        let pools: Vec<Pool> = pools.map(|desired| Pool::new(inputs, desired)).collect();
        let ours = |it: &RolloutProgress| inputs.scope.pool_of(&it.group.plain_tags()).is_some();
        let mut aborted: Vec<_> =
            pools.iter().filter_map(RolloutProgress::of).filter(|it| ours(it) && it.is_under_way()).collect();
        // Abort only the rollouts that have come furthest. Their failure then holds other pools with the same change.
        let how_far = |it: &RolloutProgress| (it.mark.is_some(), it.mark.is_some() || it.target.exists);
        let furthest = aborted.iter().map(how_far).max();
        aborted.retain(|it| Some(how_far(it)) == furthest);
        // Do not overwrite a pause: the abort tag is removed after the rollback, and the pause has to outlast that.
        let is_paused = |it: &RolloutProgress| it.group.tag(marks::PAUSED).is_some() && !it.is_aborted();
        let writes = |it: &RolloutProgress| {
            (!is_paused(it)).then(|| mark(it.group)).into_iter().chain(it.rollback_on_abort().writes).collect()
        };
        return aborted.iter().map(|it| (it.pool.name().clone(), writes(it))).collect();
    }
    let successors = migration::successors(inputs);
    let groups =
        inputs.live.groups.values().filter(|group| !group.deleting && group.tag(marks::PAUSED) != brake.value());
    let ours = groups.filter_map(|group| Some((inputs.scope.pool_of(&group.plain_tags())?, group)));
    let is_included = |pool: &PoolName| {
        inputs.options.includes(pool) || successors.get(pool).is_some_and(|it| inputs.options.includes(it))
    };
    ours.filter(|(pool, _)| is_included(pool)).map(|(pool, group)| (pool, vec![mark(group)])).collect()
}

/// The groups that poolwright drains but may not tag, so that a pause is recorded on their nodes.
pub fn foreign_groups(inputs: Inputs<'_>) -> Vec<(PoolName, &Group)> {
    let rolled = discovered::found(inputs).into_iter().filter(|found| discovered::rolled_by(found).is_ok());
    let replaced =
        inputs.pools.iter().filter_map(|it| Some((it.names.pool.clone(), migration::predecessor(inputs, it)?)));
    let replaced = replaced.filter(|(_, group)| group.tag(marks::POOL).is_none());
    let groups = rolled.map(|found| (found.pool, found.group)).chain(replaced);
    groups.filter(|(pool, _)| inputs.options.includes(pool)).collect()
}
