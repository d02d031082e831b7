//! How a pool's nodes are replaced.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DURATION;
use super::check::Check;

const AMOUNT: &str = "^([0-9]{1,6}|([0-9]{1,2}|100)%)$";
const TIME_OF_DAY: &str = "^([01]?[0-9]|2[0-3]):[0-5][0-9]$";

/// How nodes are replaced, and drained when the pool shrinks. Changing it replaces no node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Rollout {
    /// How outdated nodes give way to new ones.
    pub strategy: Strategy,
    /// How many extra nodes may run at once, such as `3` or `25%`, rounded up. Default: `25%`.
    #[schemars(regex(pattern = AMOUNT))]
    pub max_surge: Option<String>,
    /// How many nodes the pool may be short of, such as `1` or `10%`, rounded down. Default: `0`.
    #[schemars(regex(pattern = AMOUNT))]
    pub max_unavailable: Option<String>,
    /// How long a new node may take to be Ready, such as `15m` (the default).
    #[schemars(regex(pattern = DURATION))]
    pub ready_timeout: Option<String>,
    /// How long one node's drain may take, such as `15m` (the default).
    #[schemars(regex(pattern = DURATION))]
    pub drain_timeout: Option<String>,
    /// How long each evicted pod gets to stop, such as `30s`. Default: the pod's own grace period.
    #[schemars(regex(pattern = DURATION))]
    pub grace_period: Option<String>,
    /// What happens to a node that has not drained within `drainTimeout`.
    pub on_drain_timeout: OnDrainTimeout,
    /// How evicted pods are kept off the other outdated nodes.
    pub old_nodes: OldNodes,
    /// Pools that take this one's pods when the cloud has no capacity for a replacement.
    pub fallback_pools: Vec<String>,
    /// When nodes may be cordoned and drained. Default: at any time.
    pub windows: Vec<Window>,
    /// What a new node needs, besides being Ready, before an old one is drained for it.
    pub readiness_gates: Vec<ReadinessGate>,
    /// What a drain does about a pod that no controller would make again. Default: `Block`.
    pub bare_pods: Option<PodRule>,
    /// What a drain does about a pod that would lose an `emptyDir`. Default: `Evict`.
    pub empty_dir_pods: Option<PodRule>,
    /// Whether a drain starts only if its pods fit elsewhere or a pool can grow for them. Default: true.
    pub require_room: Option<bool>,
    /// How long the canary and its moved pods must stay well before other nodes follow, such as `1m` (the default).
    #[schemars(regex(pattern = DURATION))]
    pub soak: Option<String>,
    /// When a Deployment's new pod is started before its old one is evicted.
    pub pod_moves: PodMoves,
    /// What a drain does about particular pods. The first rule that picks a pod decides.
    #[schemars(length(max = 100))]
    pub drain_rules: Vec<DrainRule>,
    /// How long an emptied node stays after it is excluded from load balancers, such as `5m`. Default: `3m` where
    /// one may target nodes, and otherwise `0`.
    #[schemars(regex(pattern = DURATION))]
    pub deregistration_delay: Option<String>,
    /// Your own checks, which a run that applies asks before and after it takes a node away.
    #[schemars(length(max = 32))]
    pub checks: Vec<Check>,
    /// Whether a new version waits for `poolwright roll --approve` once its canary has soaked. Default: false.
    pub approve_after_canary: bool,
    /// Whether the nodes of one zone go before any of the next. Default: false.
    pub one_zone_at_a_time: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PodMoves {
    /// Where an eviction would leave the Deployment with no Ready pod.
    #[default]
    Auto,
    /// Wherever that is possible.
    Surge,
    /// Never.
    Evict,
}

/// Picks pods by `namespace` and `selector`, and says how they leave a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct DrainRule {
    /// The name of the pods' namespace, such as `monitoring`. Default: any.
    #[schemars(regex(pattern = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"))]
    pub namespace: Option<String>,
    /// The pods' labels, as for `kubectl get -l`, such as `"app=web,tier in (a,b)"`. Default: any.
    #[schemars(length(max = 4096))]
    pub selector: Option<String>,
    /// What the drain does about them. Default: what it would do without the rule.
    pub action: Option<DrainAction>,
    /// Pods of a lower order leave first. Default: 0, as for a pod that no rule picks.
    #[schemars(range(min = i32::MIN, max = i32::MAX))]
    pub order: Option<i32>,
    /// Whether they have to be Ready elsewhere before the drain goes on. Default: true.
    pub wait_for_ready: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DrainAction {
    /// Evict them, even those that would be waited for. Disruption budgets still hold.
    Evict,
    /// Wait for them to end by themselves.
    Wait,
    /// Leave them, to go down with the node.
    Skip,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Strategy {
    /// A replacement is Ready before its node is drained.
    #[default]
    Surge,
    /// Drain first, and let cluster-autoscaler add nodes for the pods.
    Autoscaler,
    /// Replace nodes only on `poolwright roll`.
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnDrainTimeout {
    /// Uncordon it and stop the pool's rollout.
    #[default]
    Fail,
    /// Uncordon it and go on with the other nodes.
    Skip,
    /// Delete its pods, whatever their budgets say.
    Force,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OldNodes {
    /// A soft taint: pods go to an outdated node only if no other has room.
    #[default]
    Avoid,
    /// Cordon them all at the start.
    Cordon,
    /// Leave them as they are.
    Keep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PodRule {
    /// Wait for it to go by itself.
    Block,
    /// Evict it like any other.
    Evict,
}

/// A time of the week.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Window {
    /// The days on which it opens. Default: every day.
    #[serde(default)]
    pub days: Vec<Day>,
    /// When it opens, such as `"22:00"`.
    #[schemars(regex(pattern = TIME_OF_DAY))]
    pub start: String,
    /// When it closes, such as `"04:00"`: on the next day, unless that is later than `start`.
    #[schemars(regex(pattern = TIME_OF_DAY))]
    pub end: String,
    /// An IANA time zone, such as `Europe/Berlin`. Default: `UTC`.
    pub time_zone: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

/// One thing that a new node needs. Give exactly one key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ReadinessGate {
    /// A label on the node, as `key` or `key=value`.
    #[schemars(regex(pattern = "^[^= ]+(=[^= ]*)?$"))]
    pub label: Option<String>,
    /// A DaemonSet with a Ready pod on the node, as `namespace/name`.
    #[schemars(regex(pattern = "^[a-z0-9-]+/[a-z0-9.-]+$"))]
    pub daemon_set: Option<String>,
    /// A resource of which the node has some allocatable, such as `nvidia.com/gpu`.
    pub resource: Option<String>,
}

/// In which order pools are rolled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RollingStrategy {
    /// One after another, in the order of the file.
    #[default]
    Sequential,
    /// All at once.
    Parallel,
    /// One zone after another, and the pools of a zone together. Each pool has to be in one zone.
    AvailabilityZone,
}
