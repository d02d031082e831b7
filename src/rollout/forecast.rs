//! What a rollout will be like, said before it starts.

use std::time::Duration;

use crate::model::cluster::{Budget, Node, Pod};
use crate::model::live::Group;
use crate::model::policy::Policy;
use crate::model::words;

/// From asking for a node to its being Ready, as forecasts and rehearsals assume.
pub const BOOT: Duration = Duration::from_secs(90);

/// From the first eviction to an empty node, likewise.
pub const DRAIN: Duration = Duration::from_secs(30);

/// How `count` nodes of `group` are replaced, in words, and in how many seconds.
pub fn replacing(count: usize, group: &Group, policy: &Policy, canary: bool) -> (String, u64) {
    let width = policy.allowance(group.desired_capacity, group.balanced()).width();
    let rest = count.saturating_sub(usize::from(canary));
    let rounds = usize::from(canary) + rest.div_ceil(width);
    let pace = match (canary, rest) {
        (_, 0) => String::new(),
        (true, 1) => ": 1 canary, then the other".to_owned(),
        (true, _) => format!(": 1 canary, then {} at a time", width.min(rest)),
        (false, 1) => String::new(),
        (false, _) => format!(": {} at a time", width.min(rest)),
    };
    (format!("{}{pace}", words::count(count, "node")), (BOOT + DRAIN).as_secs() * rounds as u64)
}

/// How many seconds it takes to drain `count` nodes, `width` at a time.
pub fn removing(count: usize, width: usize) -> u64 {
    DRAIN.as_secs() * count.div_ceil(width) as u64
}

/// What would stop the drain of `node` if it began now.
pub fn obstacle(
    node: &Node,
    pods: &[Pod],
    budgets: &[Budget],
    policy: &Policy,
    now: jiff::Timestamp,
) -> Option<String> {
    let remaining = super::pods::remaining(node, pods, now);
    let why = remaining
        .iter()
        .find_map(|pod| super::pods::objection(pod, policy).or_else(|| super::pods::held_by(pod, budgets)))?;
    Some(format!("{} will block: {why}", node.name))
}
