//! The shapes of groups and launch templates, shared by what should be and what is.
//!
//! Each has one normal form: two values are equal exactly when they mean the same to AWS. Adapters
//! convert to it on reading, and `desired` builds it.

mod attributes;
mod requirements;
mod template;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::requirements::*;
pub use self::template::*;

/// Plain tags, by key.
pub type Tags = BTreeMap<String, String>;

/// A group's tags, by key.
pub type GroupTags = BTreeMap<String, GroupTag>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupTag {
    pub value: String,
    /// Whether instances launched from now on get the tag.
    pub propagate: bool,
}

impl GroupTag {
    pub fn propagated(value: impl Into<String>) -> Self {
        Self { value: value.into(), propagate: true }
    }

    pub fn group_only(value: impl Into<String>) -> Self {
        Self { value: value.into(), propagate: false }
    }
}

/// A group's settings, apart from its tags, hooks, warm pool and template version.
///
/// Desired capacity is absent on purpose: it is cluster-autoscaler's to write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupSpec {
    pub min_size: u32,
    pub max_size: u32,
    pub subnets: BTreeSet<String>,
    pub mixed_instances: Option<MixedInstances>,
    pub capacity_rebalance: bool,
    /// In seconds.
    pub max_instance_lifetime: Option<u32>,
    pub target_groups: BTreeSet<String>,
    /// Classic load balancers, by name.
    pub load_balancers: BTreeSet<String>,
    pub suspended_processes: BTreeSet<String>,
    /// Every enabled metric by name; "all" is spelled out.
    pub metrics: BTreeSet<String>,
}

/// The settings of a group that it keeps unless the file gives them. `None` is one that is not given, or not to change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupOptions {
    /// The checks besides EC2's own, such as `ELB`.
    pub health_checks: Option<BTreeSet<String>>,
    /// In seconds.
    pub health_check_grace_period: Option<u32>,
    /// In order of priority.
    pub termination_policies: Option<Vec<String>>,
    /// In seconds.
    pub default_instance_warmup: Option<u32>,
}

impl GroupOptions {
    /// What AWS gives a group that is made without any.
    pub fn of_new_group() -> Self {
        Self {
            health_checks: Some(BTreeSet::new()),
            health_check_grace_period: Some(0),
            termination_policies: Some(vec!["Default".to_owned()]),
            default_instance_warmup: None,
        }
    }

    /// Those of these settings that `other` does not have.
    pub fn beyond(&self, other: &Self) -> Self {
        fn differing<T: Clone + PartialEq>(own: &Option<T>, other: &Option<T>) -> Option<T> {
            own.clone().filter(|_| own != other)
        }
        Self {
            health_checks: differing(&self.health_checks, &other.health_checks),
            health_check_grace_period: differing(&self.health_check_grace_period, &other.health_check_grace_period),
            termination_policies: differing(&self.termination_policies, &other.termination_policies),
            default_instance_warmup: differing(&self.default_instance_warmup, &other.default_instance_warmup),
        }
    }

    /// These settings, and `other`'s where one is not given.
    pub fn or(self, other: Self) -> Self {
        Self {
            health_checks: self.health_checks.or(other.health_checks),
            health_check_grace_period: self.health_check_grace_period.or(other.health_check_grace_period),
            termination_policies: self.termination_policies.or(other.termination_policies),
            default_instance_warmup: self.default_instance_warmup.or(other.default_instance_warmup),
        }
    }

    /// The health checks as AWS's `HealthCheckType` spells them.
    pub fn health_check_type(&self) -> Option<String> {
        let checks = Vec::from_iter(self.health_checks.clone()?);
        Some(if checks.is_empty() { "EC2".to_owned() } else { checks.join(",") })
    }
}

/// The process of a group that launches instances.
pub const LAUNCH: &str = "Launch";

impl GroupSpec {
    pub fn suspends_launch(&self) -> bool {
        self.suspended_processes.contains(LAUNCH)
    }
}

/// A mixed instances policy, with AWS's defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MixedInstances {
    /// In order of priority.
    pub instance_types: Vec<String>,
    /// In place of `instance_types`, and in its normal form.
    pub instance_requirements: Option<InstanceRequirements>,
    pub on_demand_allocation_strategy: String,
    pub on_demand_base_capacity: u32,
    pub on_demand_percentage_above_base_capacity: u32,
    pub spot_allocation_strategy: String,
    /// Present exactly when the spot strategy is `lowest-price`.
    pub spot_instance_pools: Option<u32>,
    /// A decimal in the form of [`price`].
    pub spot_max_price: Option<String>,
    /// Parts of the overrides that poolwright never writes, such as weights, described in words.
    pub other: BTreeSet<String>,
}

impl MixedInstances {
    /// A policy that launches these types on demand.
    pub fn of_types(instance_types: Vec<String>) -> Self {
        Self {
            instance_types,
            instance_requirements: None,
            on_demand_allocation_strategy: "prioritized".to_owned(),
            on_demand_base_capacity: 0,
            on_demand_percentage_above_base_capacity: 100,
            spot_allocation_strategy: "capacity-optimized".to_owned(),
            spot_instance_pools: None,
            spot_max_price: None,
            other: BTreeSet::new(),
        }
    }

    /// Whether the overrides are a plain list of types.
    pub fn is_list(&self) -> bool {
        self.other.is_empty() && self.instance_requirements.is_none()
    }

    /// How many of `size` instances are on-demand. AWS rounds that up.
    pub fn on_demand(&self, size: u32) -> u32 {
        let base = self.on_demand_base_capacity.min(size);
        base + (size - base).saturating_mul(self.on_demand_percentage_above_base_capacity).div_ceil(100)
    }
}

/// A group's lifecycle hooks, by name.
pub type Hooks = BTreeMap<String, Hook>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    /// Such as `autoscaling:EC2_INSTANCE_TERMINATING`.
    pub lifecycle_transition: String,
    /// `CONTINUE` or `ABANDON`.
    pub default_result: String,
    /// In seconds.
    pub heartbeat_timeout: u32,
    pub notification_target_arn: Option<String>,
    pub role_arn: Option<String>,
    pub notification_metadata: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WarmPoolSpec {
    pub min_size: u32,
    /// `None` where AWS has -1 or nothing: the group's maximum applies.
    pub max_group_prepared_capacity: Option<u32>,
    /// `Stopped`, `Running` or `Hibernated`.
    pub pool_state: String,
    pub reuse_on_scale_in: bool,
}

impl WarmPoolSpec {
    /// How many instances AWS keeps warm for a group of this maximum and desired size.
    pub fn size(&self, max_size: u32, desired: u32) -> u32 {
        let prepared = self.max_group_prepared_capacity.unwrap_or(max_size);
        prepared.saturating_sub(desired).max(self.min_size)
    }
}

/// A price without the zeros that AWS pads it with: `0.050000` is `0.05`.
pub fn price(text: &str) -> String {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text.to_owned() }
}
