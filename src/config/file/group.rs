//! A pool's Auto Scaling group, and what is attached to it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{INSTANCE_TYPE, PRICE, ROLE_ARN, SECURITY_GROUP};
use crate::model::spec::InstanceRequirements;

/// Where a pool's mixed instances policy is written.
pub const MIXED: &str = "autoScalingGroup.mixedInstances";
/// Where a pool's instance requirements are written.
pub const REQUIREMENTS: &str = "autoScalingGroup.mixedInstances.instanceRequirements";

/// The size of the pool, and other settings of its Auto Scaling group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct AutoScalingGroup {
    /// The group's name. Default: `<clusterName>-<pool>`.
    #[schemars(regex(pattern = "^[!-9;-~]{1,255}$"))]
    pub name: Option<String>,
    /// The fewest nodes; 0 is allowed. Default: 1.
    #[schemars(range(max = 100_000))]
    pub min_size: Option<u32>,
    /// The most nodes. Default: `minSize`.
    #[schemars(range(max = 100_000))]
    pub max_size: Option<u32>,
    /// Several instance types, or a mix of on-demand and spot instances.
    pub mixed_instances: Option<MixedInstances>,
    /// Scaling processes to suspend. `AZRebalance` always is, since it removes nodes without draining them.
    pub suspended_processes: Vec<Process>,
    /// Pauses in an instance's launch or termination, for another system to act in.
    pub lifecycle_hooks: Vec<LifecycleHook>,
    /// Sends the group's metrics to CloudWatch each minute.
    pub metrics_collection: Option<MetricsCollection>,
    /// The age in seconds, from a day to a year, at which AWS replaces an instance. AWS does not drain it.
    #[schemars(range(min = 86_400, max = 31_536_000))]
    pub max_instance_lifetime: Option<u32>,
    /// The checks besides EC2's own that make AWS replace an instance. AWS does not drain it. Default: as the group
    /// has them.
    pub health_checks: Option<Vec<HealthCheck>>,
    /// For how many seconds a new instance may fail its health checks. Default: as the group has it.
    #[schemars(range(max = 2_147_483_647))]
    pub health_check_grace_period: Option<u32>,
    /// Which instance AWS takes when somebody lowers the desired capacity, in order of priority, such as
    /// `OldestInstance` or a Lambda function's ARN. Default: as the group has them.
    #[schemars(inner(regex(pattern = TERMINATION_POLICY)))]
    pub termination_policies: Vec<String>,
    /// For how many seconds a new instance is left out of the metrics that scaling policies go by. Default: as the
    /// group has it.
    #[schemars(range(max = 2_147_483_647))]
    pub default_instance_warmup: Option<u32>,
}

const TERMINATION_POLICY: &str = "^(Default|AllocationStrategy|ClosestToNextInstanceHour|NewestInstance|OldestInstance|\
    OldestLaunchConfiguration|OldestLaunchTemplate|arn:aws[a-z-]*:lambda:[!-~]+)$";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum HealthCheck {
    Elb,
    Ebs,
    VpcLattice,
}

/// Several instance types, or a mix of on-demand and spot instances.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct MixedInstances {
    /// `false` switches the block off.
    pub enabled: bool,
    /// Up to 40 types of one architecture, in order of priority. Default: the pool's `instanceType`.
    #[schemars(inner(regex(pattern = INSTANCE_TYPE)))]
    pub instance_types: Vec<String>,
    /// In place of `instanceTypes`: any type that has these attributes.
    pub instance_requirements: Option<InstanceRequirements>,
    /// How AWS chooses the type of an on-demand instance. Default: `prioritized`, or `lowest-price` with
    /// `instanceRequirements`.
    pub on_demand_allocation_strategy: OnDemandStrategy,
    /// How many instances are on-demand before any is spot.
    #[schemars(range(max = 100_000))]
    pub on_demand_base_capacity: u32,
    /// The percentage of the other instances that are on-demand; 0 makes them all spot. Default: 100.
    #[schemars(range(max = 100))]
    pub on_demand_percentage_above_base_capacity: Option<u32>,
    /// How AWS chooses the type of a spot instance. Default: `lowest-price`; AWS advises `price-capacity-optimized`.
    pub spot_allocation_strategy: Option<SpotStrategy>,
    /// Over how many of the cheapest types to spread, for `lowest-price` only. Default: 2.
    #[schemars(range(max = 20))]
    pub spot_instance_pools: Option<u32>,
    /// The most to pay for a spot instance, in US dollars an hour. Default: the on-demand price.
    #[schemars(regex(pattern = PRICE))]
    pub spot_max_price: Option<String>,
}

impl Default for MixedInstances {
    fn default() -> Self {
        Self {
            enabled: true,
            instance_types: Vec::new(),
            instance_requirements: None,
            on_demand_allocation_strategy: OnDemandStrategy::Prioritized,
            on_demand_base_capacity: 0,
            on_demand_percentage_above_base_capacity: None,
            spot_allocation_strategy: None,
            spot_instance_pools: None,
            spot_max_price: None,
        }
    }
}

impl MixedInstances {
    pub fn on_demand_percentage(&self) -> u32 {
        self.on_demand_percentage_above_base_capacity.unwrap_or(100)
    }

    pub fn spot_strategy(&self) -> SpotStrategy {
        self.spot_allocation_strategy.unwrap_or(SpotStrategy::LowestPrice)
    }

    /// kube-aws writes `spotInstancePools: 0` for none.
    pub fn spot_pools(&self) -> Option<u32> {
        self.spot_instance_pools.filter(|pools| *pools > 0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnDemandStrategy {
    Prioritized,
    LowestPrice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SpotStrategy {
    PriceCapacityOptimized,
    CapacityOptimized,
    CapacityOptimizedPrioritized,
    LowestPrice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Process {
    Launch,
    Terminate,
    AddToLoadBalancer,
    AlarmNotification,
    #[serde(rename = "AZRebalance")]
    AzRebalance,
    HealthCheck,
    InstanceRefresh,
    ReplaceUnhealthy,
    ScheduledActions,
}

/// A pause in an instance's launch or termination.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LifecycleHook {
    /// Unique in the pool.
    #[schemars(regex(pattern = "^[A-Za-z0-9_/-]{1,255}$"))]
    pub name: String,
    /// When the instance pauses.
    pub lifecycle_transition: Transition,
    /// What happens when nobody answers in time. `ABANDON` terminates a launching instance.
    #[serde(default)]
    pub default_result: HookResult,
    /// How many seconds to wait for an answer.
    #[serde(default = "an_hour")]
    #[schemars(range(min = 30, max = 7200))]
    pub heartbeat_timeout: u32,
    /// An SNS topic or SQS queue to notify, besides EventBridge. Needs `roleArn`.
    #[schemars(regex(pattern = "^arn:aws[a-z-]*:[!-~]+$"))]
    pub notification_target_arn: Option<String>,
    /// The role that lets Auto Scaling publish to `notificationTargetArn`.
    #[schemars(regex(pattern = ROLE_ARN))]
    pub role_arn: Option<String>,
    /// Text to add to each notification.
    pub notification_metadata: Option<String>,
}

fn an_hour() -> u32 {
    3600
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Transition {
    #[serde(rename = "autoscaling:EC2_INSTANCE_LAUNCHING")]
    Launching,
    #[serde(rename = "autoscaling:EC2_INSTANCE_TERMINATING")]
    Terminating,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum HookResult {
    Continue,
    #[default]
    Abandon,
}

/// Sends the group's metrics to CloudWatch each minute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MetricsCollection {
    /// `false` switches the block off.
    #[serde(default = "super::yes")]
    pub enabled: bool,
    /// Which metrics, such as `GroupInServiceInstances`. Default: all.
    #[serde(default)]
    pub metrics: Vec<String>,
}

/// The metrics that a group sends unless the file lists some.
pub const GROUP_METRICS: [&str; 20] = [
    "GroupMinSize",
    "GroupMaxSize",
    "GroupDesiredCapacity",
    "GroupInServiceInstances",
    "GroupPendingInstances",
    "GroupStandbyInstances",
    "GroupTerminatingInstances",
    "GroupTotalInstances",
    "GroupInServiceCapacity",
    "GroupPendingCapacity",
    "GroupStandbyCapacity",
    "GroupTerminatingCapacity",
    "GroupTotalCapacity",
    "WarmPoolDesiredCapacity",
    "WarmPoolWarmedCapacity",
    "WarmPoolPendingCapacity",
    "WarmPoolTerminatingCapacity",
    "WarmPoolTotalCapacity",
    "GroupAndWarmPoolDesiredCapacity",
    "GroupAndWarmPoolTotalCapacity",
];

/// Instances that are prepared ahead of time, so that scaling up is faster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WarmPool {
    /// `false` switches the block off, for a pool that would inherit it from `defaults`.
    #[serde(default = "super::yes")]
    pub enabled: bool,
    /// The fewest warm instances.
    #[serde(default)]
    #[schemars(range(max = 100_000))]
    pub min_size: u32,
    /// The most instances in service and warm together, unless `minSize` needs more. Default: the group's `maxSize`.
    #[schemars(range(max = 100_000))]
    pub max_group_prepared_capacity: Option<u32>,
    /// The state in which warm instances wait.
    #[serde(default)]
    pub pool_state: PoolState,
    /// Returns instances to the warm pool on scale-in, in place of terminating them.
    #[serde(default)]
    pub reuse_on_scale_in: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PoolState {
    #[default]
    Stopped,
    Running,
    Hibernated,
}

/// Target groups that the nodes register with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TargetGroup {
    /// `false` switches the block off.
    #[serde(default = "super::yes")]
    pub enabled: bool,
    /// The target groups' ARNs.
    #[serde(default)]
    #[schemars(inner(regex(pattern = "^arn:aws[a-z-]*:elasticloadbalancing:[!-~]+:targetgroup/[!-~]+$")))]
    pub arns: Vec<String>,
    /// More security groups for the nodes, to let the load balancers in.
    #[serde(default)]
    #[schemars(inner(regex(pattern = SECURITY_GROUP)))]
    pub security_group_ids: Vec<String>,
}

/// Classic load balancers that the nodes register with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LoadBalancer {
    /// `false` switches the block off.
    #[serde(default = "super::yes")]
    pub enabled: bool,
    /// The load balancers' names.
    #[serde(default)]
    #[schemars(inner(regex(pattern = "^[A-Za-z0-9-]{1,32}$")))]
    pub names: Vec<String>,
    /// More security groups for the nodes, to let the load balancers in.
    #[serde(default)]
    #[schemars(inner(regex(pattern = SECURITY_GROUP)))]
    pub security_group_ids: Vec<String>,
}
