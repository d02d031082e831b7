//! A node's processor, addresses and way of purchase, under the names that a launch template gives them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Switch;

/// How a burstable type, such as `t3.large`, pays for the CPU that it uses above its baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CpuCredits {
    Standard,
    Unlimited,
}

/// Fewer cores or threads than the instance type has, and features of its processor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct CpuOptions {
    /// How many cores are on. Needs `threadsPerCore`.
    #[schemars(range(min = 1, max = 4096))]
    pub core_count: Option<u32>,
    /// 1 turns simultaneous multithreading off. Needs `coreCount`.
    #[schemars(range(min = 1, max = 2))]
    pub threads_per_core: Option<u32>,
    /// AMD's encryption of memory. Default: `disabled`.
    pub amd_sev_snp: Option<Switch>,
    /// Whether the node can run virtual machines. Default: `disabled`.
    pub nested_virtualization: Option<Switch>,
}

impl CpuOptions {
    /// How many vCPUs a node has, if not its type's.
    pub fn vcpus(&self) -> Option<u32> {
        Some(self.core_count?.saturating_mul(self.threads_per_core?))
    }
}

/// AWS Nitro Enclaves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct EnclaveOptions {
    /// Lets the node run enclaves.
    pub enabled: bool,
}

/// How nodes are bought, if not on demand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct InstanceMarketOptions {
    /// `spot` makes every node a spot instance. `capacity-block` launches into the Capacity Block that
    /// `capacityReservation` names.
    pub market_type: MarketType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MarketType {
    Spot,
    CapacityBlock,
}

/// The addresses of a node's first network interface.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct NetworkInterface {
    /// Whether it gets a public IPv4 address. Default: the subnet's setting.
    pub associate_public_ip_address: Option<bool>,
    /// How many IPv4 prefixes it starts with.
    #[schemars(range(min = 1, max = 50))]
    pub ipv4_prefix_count: Option<u32>,
    /// How many IPv6 addresses it gets. Default: the subnet's setting.
    #[schemars(range(max = 50))]
    pub ipv6_address_count: Option<u32>,
    /// How many IPv6 prefixes it starts with.
    #[schemars(range(min = 1, max = 50))]
    pub ipv6_prefix_count: Option<u32>,
    /// Makes its first IPv6 address permanent, as an IPv6 target group needs.
    pub primary_ipv6: bool,
}

/// A node's host name, which is usually its name in Kubernetes too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct PrivateDnsNameOptions {
    /// Whether it is made from the node's address or from its instance id. Default: the subnet's setting.
    pub hostname_type: Option<HostnameType>,
    /// Makes the name that has the instance id resolve to the IPv4 address.
    pub enable_resource_name_dns_a_record: bool,
    /// Makes that name resolve to the IPv6 address.
    #[serde(rename = "enableResourceNameDnsAAAARecord")]
    pub enable_resource_name_dns_aaaa_record: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HostnameType {
    IpName,
    ResourceName,
}
