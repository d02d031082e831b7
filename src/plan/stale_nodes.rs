//! The Node objects that a pool's warm and terminated instances have left in the cluster.

use super::pool::Pool;
use super::step::Step;
use crate::model::plan::{Action, Kind, Phase};
use crate::model::stale::{Cause, StaleNode};

pub fn steps(pool: &Pool<'_>) -> Vec<Step> {
    let step = |node: &StaleNode| {
        let state = match node.cause {
            Cause::Warm => "in the warm pool",
            Cause::Terminated => "terminated",
        };
        let mut step = Step::new(Phase::Cleanup, pool.name(), Action::Delete, Kind::NodeObject, node.name.to_string())
            .detail(format!("instance {} is {state}", node.instance));
        step.work.stale_node = Some(node.clone());
        step
    };
    pool.live.stale_nodes.iter().filter(|node| node.group == pool.desired.names.group).map(step).collect()
}
