//! The contents of a launch template.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::Tags;

/// The contents of one launch template version.
///
/// Its serialised form is digested into each version's description, so a field is never renamed. A new field
/// takes the name that EC2 gives it, and then the adapter no longer reports that setting under `other`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TemplateData {
    pub image_id: Option<String>,
    pub instance_type: Option<String>,
    /// Only in others' templates: poolwright writes requirements to the group.
    pub instance_requirements: Option<super::InstanceRequirements>,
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
    /// A decimal in the form of [`super::price`].
    pub spot_price: Option<String>,
    pub capacity_reservation: Option<CapacityReservation>,
    /// How many network cards get an Elastic Fabric Adapter.
    pub efa_interfaces: Option<u32>,
    pub hibernation: bool,
    /// Launches into a Capacity Block, which `capacity_reservation` names.
    pub capacity_block: bool,
    /// Metrics every minute.
    pub monitoring: bool,
    pub ebs_optimized: bool,
    pub enclave_options: bool,
    /// `standard` or `unlimited`.
    pub cpu_credits: Option<String>,
    pub cpu_options: CpuOptions,
    /// The addresses of the first network interface.
    pub network_interface: NetworkInterface,
    pub private_dns_name_options: PrivateDnsNameOptions,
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
                MetadataOptions {
                    http_tokens,
                    http_put_response_hop_limit,
                    http_endpoint,
                    http_protocol_ipv6,
                    instance_metadata_tags: _,
                },
            placement_group,
            tenancy,
            spot,
            capacity_reservation,
            capacity_block,
            monitoring,
            ebs_optimized,
            enclave_options,
            cpu_credits,
            cpu_options,
            network_interface,
            private_dns_name_options,
            // These are in the fingerprint by the keys of the file that they come from.
            image_id: _,
            instance_type: _,
            instance_requirements: _,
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
            "httpEndpoint": http_endpoint.as_ref().filter(|it| *it != "enabled"),
            "httpProtocolIpv6": http_protocol_ipv6,
            "capacityBlock": capacity_block,
            "monitoring": monitoring,
            "ebsOptimized": ebs_optimized,
            "enclaveOptions": enclave_options,
            "cpuCredits": cpu_credits,
            "cpuOptions": cpu_options,
            "networkInterface": network_interface,
            "privateDnsNameOptions": private_dns_name_options,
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
    /// Whether the service also answers at its IPv6 address.
    pub http_protocol_ipv6: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CpuOptions {
    pub core_count: Option<u32>,
    pub threads_per_core: Option<u32>,
    pub amd_sev_snp: bool,
    pub nested_virtualization: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NetworkInterface {
    /// `None` follows the subnet. It is serialised as text, since a digest and a diff take `false` for unset.
    #[serde(serialize_with = "as_text")]
    pub associate_public_ip_address: Option<bool>,
    pub ipv4_prefix_count: Option<u32>,
    pub ipv6_address_count: Option<u32>,
    pub ipv6_prefix_count: Option<u32>,
    pub primary_ipv6: bool,
}

impl NetworkInterface {
    /// How many interfaces a template lists: its Elastic Fabric `adapters`, or else this one if it says anything.
    pub fn count(&self, adapters: u32) -> u32 {
        adapters.max(u32::from(*self != Self::default()))
    }
}

fn as_text<S: Serializer>(switch: &Option<bool>, serializer: S) -> Result<S::Ok, S::Error> {
    switch.map(|it| it.to_string()).serialize(serializer)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PrivateDnsNameOptions {
    /// `ip-name` or `resource-name`; `None` follows the subnet.
    pub hostname_type: Option<String>,
    pub enable_resource_name_dns_a_record: bool,
    #[serde(rename = "enableResourceNameDnsAAAARecord")]
    pub enable_resource_name_dns_aaaa_record: bool,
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
