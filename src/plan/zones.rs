//! A group that goes while its pool stays: a zone that has left a `perZone` pool, or `perZone` turned on or off.

use super::inputs::Inputs;
use super::step::Step;
use crate::model::desired::DesiredPool;
use crate::model::ids::PoolName;
use crate::model::plan::{Action, Kind, Pending};
use crate::model::policy::RolloutPolicy;

/// The groups that take over from that of `old`, which has left the file.
pub struct Heirs<'a> {
    inputs: Inputs<'a>,
    old: &'a PoolName,
    pools: Vec<&'a DesiredPool>,
}

impl<'a> Heirs<'a> {
    pub fn of(inputs: Inputs<'a>, old: &'a PoolName) -> Self {
        let is_heir = |pool: &&DesiredPool| pool.names.pool != *old && pool.names.pool.in_file() == old.in_file();
        let is_declared = inputs.pools.iter().any(|pool| pool.names.pool == *old);
        Self { inputs, old, pools: inputs.pools.iter().filter(is_heir).filter(|_| !is_declared).collect() }
    }

    /// The pool is still in the file, so its own `rollout` governs the drain.
    pub fn policy(&self) -> &'a RolloutPolicy {
        self.pools.first().map_or(self.inputs.default_policy, |pool| &pool.policy)
    }

    /// Why the group goes.
    pub fn reason(&self) -> Option<String> {
        let pool = self.old.in_file();
        Some(match (self.old.zone(), self.pools.first()?.names.pool.zone()) {
            (Some(zone), Some(_)) => format!("pool {pool} has no subnet in {zone} any more"),
            (Some(_), None) => format!("pool {pool} is no longer perZone, and its pods move to one new group"),
            (None, _) => format!("pool {pool} is now perZone, and its pods move to the zones' groups"),
        })
    }

    /// Why the group's nodes have to stay for now. `planned` holds the steps of the pools that stay.
    pub fn obstacle(&self, planned: &[Step]) -> Option<Pending> {
        let group = |pool: &DesiredPool| self.inputs.live.groups.get(&pool.names.group);
        let is_made = |pool: &DesiredPool| {
            let mut changes = planned.iter().map(|step| &step.change).filter(|it| it.pool == pool.names.pool);
            changes.any(|it| (it.action, it.kind) == (Action::Create, Kind::AutoScalingGroup) && it.pending.is_none())
        };
        if let Some(missing) = self.pools.iter().find(|pool| group(pool).is_none() && !is_made(pool)) {
            return Some(Pending::blocked(format!("waits until group {} exists", missing.names.group)));
        }
        let is_move = self.pools.first()?.names.pool.zone().is_some() != self.old.zone().is_some();
        let has_node =
            |pool: &&DesiredPool| pool.group.min_size > 0 || group(pool).is_some_and(|it| it.desired_capacity > 0);
        (is_move && !self.pools.iter().any(has_node)).then(|| {
            Pending::blocked("the new groups have no node to prove them; set the minSize to 1 until the move is done")
        })
    }
}
