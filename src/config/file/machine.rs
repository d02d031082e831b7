//! A node's image, disks and hardware.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The size of the published Windows images' disk in GiB, and so the default for those families.
pub const WINDOWS_DISK: u32 = 50;

/// A name or an ARN, which may end in a version or a label.
const SSM_PARAMETER: &str =
    "^(arn:aws[a-z-]*:ssm:[a-z0-9-]+:([0-9]{12})?:parameter/)?[A-Za-z0-9_./-]+(:[A-Za-z0-9_.-]+)?$";

/// The operating system, and which of its published images to use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Image {
    /// The operating system.
    pub family: Family,
    /// The processor architecture. Default: the instance type's.
    pub arch: Option<Arch>,
    /// Which build of the family's image. Default: the one with drivers for the instance type's accelerators.
    pub variant: Option<Variant>,
    /// One release of the image, such as `v20251103`, or `1.50.0` for Bottlerocket. Default: the recommended one
    /// when the pool is created.
    pub version: Option<String>,
    /// The SSM parameter that holds the id of your own image, by name or ARN. The image must boot like `family`.
    #[schemars(length(max = 2048), regex(pattern = SSM_PARAMETER))]
    pub ssm_parameter: Option<String>,
    /// How the pool comes to a newer image.
    pub update: Update,
    /// For `FollowNodes`: the share of the pool that has to run a version before new nodes get it. Default: `50%`.
    #[schemars(regex(pattern = "^([1-9][0-9]?|100)%$"))]
    pub follow_threshold: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Update {
    /// Only by a change in git, such as the lock file that `poolwright pin` writes. Nodes are then replaced.
    #[default]
    Pinned,
    /// Each new node gets the newest image, and no node is replaced for one. Not with a warm pool.
    AtLaunch,
    /// New nodes get the version that Bottlerocket's update operator has brought the running ones to.
    FollowNodes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Family {
    #[default]
    #[serde(rename = "AL2023")]
    Al2023,
    #[serde(rename = "AL2")]
    Al2,
    Bottlerocket,
    Windows2019,
    Windows2022,
    Windows2025,
    Custom,
}

impl Family {
    pub fn is_windows(self) -> bool {
        matches!(self, Self::Windows2019 | Self::Windows2022 | Self::Windows2025)
    }

    /// The builds that are published for `arch`.
    pub fn variants(self, arch: Arch) -> &'static [Variant] {
        use Variant::{Fips, Full, Neuron, Nvidia, NvidiaFips, Standard};
        match (self, arch) {
            (Self::Al2023 | Self::Al2, Arch::X86_64) => &[Standard, Nvidia, Neuron],
            (Self::Al2023, Arch::Arm64) => &[Standard, Nvidia],
            (Self::Al2, Arch::Arm64) | (Self::Custom, _) => &[Standard],
            (Self::Bottlerocket, _) => &[Standard, Nvidia, Fips, NvidiaFips],
            (Self::Windows2019 | Self::Windows2022 | Self::Windows2025, Arch::X86_64) => &[Standard, Full],
            (Self::Windows2019 | Self::Windows2022 | Self::Windows2025, Arch::Arm64) => &[],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Arch {
    #[serde(rename = "x86_64")]
    X86_64,
    #[serde(rename = "arm64")]
    Arm64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Variant {
    #[default]
    Standard,
    Nvidia,
    Neuron,
    Fips,
    NvidiaFips,
    Full,
}

/// The disk that holds the operating system, images and pods' ephemeral storage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct RootVolume {
    /// In GiB. On Windows the default is 50.
    #[schemars(range(min = 1, max = 65_536))]
    pub size: u32,
    /// The EBS volume type.
    #[serde(rename = "type")]
    pub kind: VolumeType,
    /// I/O operations a second: optional for `gp3`, required for `io1` and `io2`.
    #[schemars(range(max = 256_000))]
    pub iops: Option<u32>,
    /// In MiB a second, for `gp3` only.
    #[schemars(range(min = 125, max = 2000))]
    pub throughput: Option<u32>,
    /// Whether EBS encrypts the volume.
    pub encrypted: bool,
    /// The KMS key to encrypt with. Default: the account's key for EBS.
    pub kms_key_id: Option<String>,
    /// `false` leaves the volume behind when its node goes. Nothing deletes it then.
    #[serde(skip_serializing_if = "is_yes")]
    pub delete_on_termination: bool,
}

/// A key that is at its default is left out of the file's digest, so that the digest outlasts the key's arrival.
fn is_yes(switch: &bool) -> bool {
    *switch
}

impl Default for RootVolume {
    fn default() -> Self {
        Self {
            size: 30,
            kind: VolumeType::Gp3,
            iops: None,
            throughput: None,
            encrypted: true,
            kms_key_id: None,
            delete_on_termination: true,
        }
    }
}

/// An EBS volume that is created with its node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AdditionalVolume {
    /// The device name, such as `/dev/xvdb`.
    #[schemars(regex(pattern = "^(/dev/)?(sd|xvd)[a-z]{1,2}[0-9]?$"))]
    pub device: String,
    /// In GiB.
    #[schemars(range(min = 1, max = 65_536))]
    pub size: u32,
    /// The EBS volume type.
    #[serde(rename = "type", default)]
    pub kind: VolumeType,
    /// I/O operations a second: optional for `gp3`, required for `io1` and `io2`.
    #[schemars(range(max = 256_000))]
    pub iops: Option<u32>,
    /// In MiB a second, for `gp3` only.
    #[schemars(range(min = 125, max = 2000))]
    pub throughput: Option<u32>,
    /// Whether EBS encrypts the volume.
    #[serde(default = "super::yes")]
    pub encrypted: bool,
    /// The KMS key to encrypt with. Default: the account's key for EBS.
    pub kms_key_id: Option<String>,
    /// A snapshot to fill the volume from.
    #[schemars(regex(pattern = "^snap-[0-9a-z]+$"))]
    pub snapshot_id: Option<String>,
    /// `false` leaves the volume behind when its node goes. Nothing deletes it then.
    #[serde(default = "super::yes", skip_serializing_if = "is_yes")]
    pub delete_on_termination: bool,
}

impl AdditionalVolume {
    /// The settings that it shares with a root volume.
    pub fn disk(&self) -> RootVolume {
        let Self { size, kind, iops, throughput, encrypted, delete_on_termination, .. } = *self;
        RootVolume {
            size,
            kind,
            iops,
            throughput,
            encrypted,
            kms_key_id: self.kms_key_id.clone(),
            delete_on_termination,
        }
    }
}

impl RootVolume {
    /// kube-aws writes `iops: 0` for none.
    pub fn provisioned_iops(&self) -> Option<u32> {
        self.iops.filter(|iops| *iops > 0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum VolumeType {
    #[default]
    Gp3,
    Gp2,
    Io1,
    Io2,
    St1,
    Sc1,
    Standard,
}

/// Who on a node may read the instance metadata, and with it the node's credentials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct MetadataOptions {
    /// `required` allows IMDSv2 only; `optional` allows IMDSv1 too.
    pub http_tokens: HttpTokens,
    /// 1 keeps the node's credentials from pods that are not on the host's network; 2 lets them in.
    #[schemars(range(min = 1, max = 64))]
    pub http_put_response_hop_limit: u32,
    /// `disabled` turns the service off, which only a `Custom` image can do without. Default: `enabled`.
    pub http_endpoint: Option<Switch>,
    /// `enabled` makes the service answer at its IPv6 address too. Default: `disabled`.
    pub http_protocol_ipv6: Option<Switch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Switch {
    Enabled,
    Disabled,
}

impl Default for MetadataOptions {
    fn default() -> Self {
        Self {
            http_tokens: HttpTokens::Required,
            http_put_response_hop_limit: 1,
            http_endpoint: None,
            http_protocol_ipv6: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HttpTokens {
    Required,
    Optional,
}

/// Which On-Demand Capacity Reservations the nodes use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct CapacityReservation {
    /// `open` uses any matching reservation, `none` avoids them, `capacity-reservations-only` launches nowhere else.
    pub capacity_reservation_preference: Option<ReservationPreference>,
    /// One reservation, or a group of them.
    pub capacity_reservation_target: Option<ReservationTarget>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReservationPreference {
    Open,
    None,
    CapacityReservationsOnly,
}

/// One reservation, or a group of them. Give one of the two.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ReservationTarget {
    /// A reservation's id, such as `cr-0123456789abcdef0`.
    #[schemars(regex(pattern = "^cr-[0-9a-z]+$"))]
    pub capacity_reservation_id: Option<String>,
    /// The ARN of a resource group of reservations.
    #[schemars(regex(pattern = "^arn:aws[a-z-]*:resource-groups:[!-~]+$"))]
    pub capacity_reservation_resource_group_arn: Option<String>,
}

/// An existing placement group to launch in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Placement {
    /// The placement group's name.
    #[schemars(regex(pattern = "^[ -~]{1,255}$"))]
    pub group_name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tenancy {
    #[default]
    Default,
    Dedicated,
}
