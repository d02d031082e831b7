//! How a pool's nodes may be taken away: how many at once, how patiently, and when.

use std::time::Duration;

use jiff::Timestamp;

use super::check::{Check, When};
use super::cluster::Pod;
use super::ids::PoolName;
use super::labels::Selector;
use super::window::Window;

#[derive(Clone, Debug, PartialEq)]
pub struct RolloutPolicy {
    pub strategy: Strategy,
    pub max_surge: Amount,
    pub max_unavailable: Amount,
    pub ready_timeout: Duration,
    pub drain_timeout: Duration,
    /// `None` uses each pod's own grace period.
    pub grace_period: Option<Duration>,
    pub on_drain_timeout: OnDrainTimeout,
    pub old_nodes: OldNodes,
    pub fallback_pools: Vec<PoolName>,
    /// Empty for any time.
    pub windows: Vec<Window>,
    pub readiness_gates: Vec<ReadinessGate>,
    /// Whether to evict pods that no controller would make again.
    pub evict_bare_pods: bool,
    /// Whether to evict pods that lose an `emptyDir` by it.
    pub evict_empty_dir_pods: bool,
    /// Whether a drain starts only if its pods have somewhere to go.
    pub require_room: bool,
    /// How long the canary and the pods that moved have to stay well before the version is proven.
    pub soak: Duration,
    pub pod_moves: PodMoves,
    /// The first rule that matches a pod applies.
    pub drain_rules: Vec<DrainRule>,
    /// `None` leaves it to whether a load balancer may target the nodes.
    pub deregistration_delay: Option<Duration>,
    pub checks: Vec<Check>,
    /// Whether a new version goes beyond its canary only once a person has approved it.
    pub approve_after_canary: bool,
    pub one_zone_at_a_time: bool,
}

impl Default for RolloutPolicy {
    fn default() -> Self {
        Self {
            strategy: Strategy::Surge,
            max_surge: Amount::Percent(25),
            max_unavailable: Amount::Nodes(0),
            ready_timeout: Duration::from_mins(15),
            drain_timeout: Duration::from_mins(15),
            grace_period: None,
            on_drain_timeout: OnDrainTimeout::Fail,
            old_nodes: OldNodes::Avoid,
            fallback_pools: Vec::new(),
            windows: Vec::new(),
            readiness_gates: Vec::new(),
            evict_bare_pods: false,
            evict_empty_dir_pods: true,
            require_room: true,
            soak: Duration::from_mins(1),
            pod_moves: PodMoves::Auto,
            drain_rules: Vec::new(),
            deregistration_delay: None,
            checks: Vec::new(),
            approve_after_canary: false,
            one_zone_at_a_time: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// A replacement is Ready before its node is drained.
    Surge,
    /// Drain first, and let cluster-autoscaler add nodes for the pods.
    Autoscaler,
    /// Never replace a node unasked.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Nodes(u32),
    /// Of the group's desired capacity.
    Percent(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDrainTimeout {
    Fail,
    Skip,
    Force,
}

/// How evicted pods are kept off nodes that are going to be drained too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OldNodes {
    Avoid,
    Cordon,
    Keep,
}

/// When a Deployment's new pod is started before its old one is evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodMoves {
    /// Where the Deployment cannot spare the old one.
    Auto,
    /// Wherever that is possible.
    Surge,
    /// Never.
    Evict,
}

/// What a drain does about some pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DrainRule {
    /// `None` for any.
    pub namespace: Option<String>,
    pub selector: Selector,
    /// `None` leaves that to the usual rules.
    pub action: Option<DrainAction>,
    /// Pods of a lower order leave first. One that no rule picks has zero.
    pub order: i32,
    /// Whether the pods have to be Ready elsewhere before the drain goes on.
    pub wait_for_ready: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrainAction {
    /// Even a pod that would otherwise be waited for. Budgets still hold.
    Evict,
    /// Wait for the pod to end by itself.
    Wait,
    /// It stays, and goes down with the node.
    Skip,
}

/// What a new node needs, besides being Ready, before it counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadinessGate {
    /// `None` takes any value.
    Label { key: String, value: Option<String> },
    /// A Ready pod of this DaemonSet.
    DaemonSet { namespace: String, name: String },
    /// Some of this resource is allocatable.
    Resource(String),
    /// It has lost the startup taint with this key.
    Untainted(String),
}

/// In which order the pools of one file are rolled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PoolOrder {
    #[default]
    Sequential,
    Parallel,
    /// One zone after another, and the pools of a zone together.
    AvailabilityZone,
}

/// A policy's amounts for a group of one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    pub surge: usize,
    pub unavailable: usize,
}

impl Allowance {
    /// How many nodes can be on their way out at once; never zero.
    pub fn width(self) -> usize {
        self.surge + self.unavailable
    }
}

impl RolloutPolicy {
    /// Surge rounds up and unavailability down, but not so far that nothing could move.
    ///
    /// Standby takes a node out of its group's load balancers at once, so a `balanced` group surges singly. So does one
    /// that drains singly, where more replacements would only stand idle.
    pub fn allowance(&self, desired: u32, balanced: bool) -> Allowance {
        let size = u64::from(desired.max(1));
        let surge = match (self.strategy, self.max_surge) {
            (Strategy::Autoscaler, _) => 0,
            (Strategy::Surge | Strategy::None, Amount::Nodes(nodes)) => u64::from(nodes),
            (Strategy::Surge | Strategy::None, Amount::Percent(percent)) => (size * u64::from(percent)).div_ceil(100),
        };
        let unavailable = match self.max_unavailable {
            Amount::Nodes(nodes) => u64::from(nodes),
            Amount::Percent(percent) => size * u64::from(percent) / 100,
        };
        Allowance {
            surge: if balanced || self.drains_singly() { surge.min(1) } else { surge } as usize,
            unavailable: if surge == 0 { unavailable.max(1) } else { unavailable } as usize,
        }
    }

    /// Whether extra instances may be launched. `maxSurge: 0` forbids that, as for a full capacity reservation, except
    /// under the Autoscaler strategy.
    pub fn may_surge(&self) -> bool {
        self.strategy == Strategy::Autoscaler || !matches!(self.max_surge, Amount::Nodes(0) | Amount::Percent(0))
    }

    pub fn checks_at(&self, when: When) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(move |check| check.when.contains(&when))
    }

    /// A `BeforeDrain` pass is good for one node, and is asked for only once the last drain has settled.
    pub fn drains_singly(&self) -> bool {
        self.checks_at(When::BeforeDrain).next().is_some()
    }

    pub fn drain_rule(&self, pod: &Pod) -> Option<&DrainRule> {
        self.drain_rules.iter().find(|rule| {
            rule.namespace.as_ref().is_none_or(|it| *it == pod.id.namespace) && rule.selector.matches(&pod.labels)
        })
    }

    /// Why no node may be cordoned or drained at `now`, if none may.
    pub fn closed(&self, now: Timestamp) -> Option<String> {
        if self.windows.is_empty() || self.windows.iter().any(|window| window.contains(now)) {
            return None;
        }
        let next = self.windows.iter().filter_map(|window| window.next_opening(now)).min();
        let next = next.map(|next| format!("; the next opens {}", next.strftime("%a %Y-%m-%d %H:%M %Q")));
        Some(format!("outside the pool's rollout windows{}", next.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowance(max_surge: Amount, max_unavailable: Amount, desired: u32) -> (usize, usize) {
        let allowance =
            RolloutPolicy { max_surge, max_unavailable, ..RolloutPolicy::default() }.allowance(desired, false);
        (allowance.surge, allowance.unavailable)
    }

    #[test]
    fn surge_rounds_up_and_unavailability_down() {
        assert_eq!(allowance(Amount::Percent(25), Amount::Percent(25), 10), (3, 2));
        assert_eq!(allowance(Amount::Percent(25), Amount::Nodes(0), 0), (1, 0));
    }

    #[test]
    fn rounding_never_leaves_a_rollout_unable_to_move() {
        assert_eq!(allowance(Amount::Nodes(0), Amount::Percent(10), 3), (0, 1));
    }

    #[test]
    fn a_load_balanced_group_surges_one_node_at_a_time() {
        assert_eq!(RolloutPolicy::default().allowance(100, true).surge, 1);
    }
}
