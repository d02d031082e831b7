//! The shapes of groups and launch templates, shared by what should be and what is.
//!
//! Each has one normal form: two values are equal exactly when they mean the same to AWS. Adapters
//! convert to it on reading, and `desired` builds it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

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

/// The contents of one launch template version.
///
/// Its serialised form is digested into each version's description, so a field is never renamed. A new field
/// takes the name that EC2 gives it, and then the adapter no longer reports that setting under `other`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TemplateData {
    pub image_id: Option<String>,
    pub instance_type: Option<String>,
    /// An ARN, or else a name.
    pub instance_profile: Option<String>,
    /// Wherever the template holds them: at the top, or in its first network interface.
    pub security_group_ids: BTreeSet<String>,
    pub key_name: Option<String>,
    /// By device name.
    pub volumes: BTreeMap<String, Volume>,
    pub metadata_options: MetadataOptions,
    pub placement_group: Option<String>,
    /// `None` for shared hardware.
    pub tenancy: Option<String>,
    pub spot: bool,
    /// A decimal in the form of [`price`].
    pub spot_price: Option<String>,
    pub capacity_reservation: Option<CapacityReservation>,
    /// How many network cards get an Elastic Fabric Adapter.
    pub efa_interfaces: Option<u32>,
    pub hibernation: bool,
    /// Tags for what an instance is launched with, by resource type, such as `volume`.
    pub tag_specifications: BTreeMap<String, Tags>,
    /// Decoded text.
    pub user_data: Option<String>,
    /// Settings that poolwright never writes, described in words. Only an edit by hand fills this.
    pub other: BTreeMap<String, String>,
}

impl TemplateData {
    /// The settings that replace nodes when changed and have no fingerprint input of their own.
    ///
    /// A stored format. A new one goes under its field's name, and is null, false or empty for a pool that does not set
    /// it: digests leave those out, so no existing node becomes outdated.
    pub fn machine_settings(&self) -> Value {
        let Self {
            key_name,
            metadata_options:
                MetadataOptions { http_tokens, http_put_response_hop_limit, http_endpoint: _, instance_metadata_tags: _ },
            placement_group,
            tenancy,
            spot,
            capacity_reservation,
            // These are in the fingerprint by the keys of the file that they come from.
            image_id: _,
            instance_type: _,
            instance_profile: _,
            security_group_ids: _,
            volumes: _,
            efa_interfaces: _,
            user_data: _,
            // These replace no node. A spot price is only a ceiling, and hibernation belongs to the warm pool.
            spot_price: _,
            hibernation: _,
            tag_specifications: _,
            other: _,
        } = self;
        json!({
            "keyName": key_name,
            "httpTokens": http_tokens,
            "hopLimit": http_put_response_hop_limit,
            "placementGroup": placement_group,
            "tenancy": tenancy,
            "spot": spot,
            "capacityReservation": capacity_reservation,
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    /// In GiB.
    pub size: Option<u32>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub iops: Option<u32>,
    pub throughput: Option<u32>,
    pub encrypted: bool,
    pub kms_key_id: Option<String>,
    pub snapshot_id: Option<String>,
    pub delete_on_termination: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MetadataOptions {
    /// `required` or `optional`.
    pub http_tokens: Option<String>,
    pub http_put_response_hop_limit: Option<u32>,
    /// `enabled` or `disabled`.
    pub http_endpoint: Option<String>,
    /// `enabled` or `disabled`.
    pub instance_metadata_tags: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CapacityReservation {
    pub preference: Option<String>,
    pub id: Option<String>,
    pub resource_group_arn: Option<String>,
}

impl CapacityReservation {
    pub fn has_target(&self) -> bool {
        self.id.is_some() || self.resource_group_arn.is_some()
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
