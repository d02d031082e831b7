//! Instance types by attribute. The file, the group and CloudFormation all use EC2's own fields.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::digest;

const TYPE_PATTERN: &str = r"^[a-zA-Z0-9.*_-]{1,30}$";
const WORD: &str = "^[a-z0-9-]+$";
/// AWS's default for `onDemandMaxPricePercentageOverLowestPrice`.
const ON_DEMAND_PERCENTAGE: Count = Count(20);

/// The attributes that an instance type must have. AWS launches any type that has them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct InstanceRequirements {
    /// How many vCPUs.
    pub v_cpu_count: Range<Count>,
    /// How much memory, in MiB.
    #[serde(rename = "memoryMiB")]
    pub memory_mib: Range<Count>,
    /// How much memory for each vCPU, in GiB.
    #[serde(default, rename = "memoryGiBPerVCpu")]
    pub memory_gib_per_v_cpu: Range<Decimal>,
    /// Any of `intel`, `amd`, `amazon-web-services` and `apple`. Default: any that can run the image.
    #[serde(default)]
    #[schemars(inner(regex(pattern = "^(intel|amd|amazon-web-services|apple)$")))]
    pub cpu_manufacturers: BTreeSet<String>,
    /// The least CPU performance, as that of an instance family.
    #[serde(default)]
    pub baseline_performance_factors: BaselinePerformanceFactors,
    /// `current`, `previous` or both. Default: both.
    #[serde(default)]
    #[schemars(inner(regex(pattern = "^(current|previous)$")))]
    pub instance_generations: BTreeSet<String>,
    /// The only types to choose from, such as `m6i.*` or `c*`. Not with `excludedInstanceTypes`.
    #[serde(default)]
    #[schemars(length(max = 400), inner(regex(pattern = TYPE_PATTERN)))]
    pub allowed_instance_types: BTreeSet<String>,
    /// Types never to choose, such as `m4.*` or `r*`.
    #[serde(default)]
    #[schemars(length(max = 400), inner(regex(pattern = TYPE_PATTERN)))]
    pub excluded_instance_types: BTreeSet<String>,
    /// Bare metal types. Default: `excluded`.
    pub bare_metal: Option<Inclusion>,
    /// Burstable types, such as `t3`. Default: `excluded`.
    pub burstable_performance: Option<Inclusion>,
    /// Only types that can hibernate.
    #[serde(default)]
    pub require_hibernate_support: bool,
    /// How many network interfaces the type takes.
    #[serde(default)]
    pub network_interface_count: Range<Count>,
    /// The baseline network bandwidth, in Gbps.
    #[serde(default)]
    pub network_bandwidth_gbps: Range<Decimal>,
    /// The baseline bandwidth to EBS, in Mbps.
    #[serde(default)]
    pub baseline_ebs_bandwidth_mbps: Range<Count>,
    /// Types with instance store volumes. Default: `included`.
    pub local_storage: Option<Inclusion>,
    /// `ssd`, `hdd` or both. Default: both.
    #[serde(default)]
    #[schemars(inner(regex(pattern = "^(ssd|hdd)$")))]
    pub local_storage_types: BTreeSet<String>,
    /// The size of all instance store volumes together, in GB.
    #[serde(default, rename = "totalLocalStorageGB")]
    pub total_local_storage_gb: Range<Decimal>,
    /// How many GPUs, FPGAs or inference chips. `max: 0` leaves out every type that has one.
    #[serde(default)]
    pub accelerator_count: Range<Count>,
    /// The kinds of accelerator, such as `gpu`, `fpga` and `inference`.
    #[serde(default)]
    #[schemars(inner(regex(pattern = WORD)))]
    pub accelerator_types: BTreeSet<String>,
    /// The accelerators' makers, such as `nvidia`, `amd`, `amazon-web-services` and `xilinx`.
    #[serde(default)]
    #[schemars(inner(regex(pattern = WORD)))]
    pub accelerator_manufacturers: BTreeSet<String>,
    /// The accelerators' models, such as `t4` and `a100`.
    #[serde(default)]
    #[schemars(inner(regex(pattern = WORD)))]
    pub accelerator_names: BTreeSet<String>,
    /// The memory of all accelerators together, in MiB.
    #[serde(default, rename = "acceleratorTotalMemoryMiB")]
    pub accelerator_total_memory_mib: Range<Count>,
    /// By how many percent an on-demand type may cost more than the cheapest. Default: 20.
    pub on_demand_max_price_percentage_over_lowest_price: Option<Count>,
    /// By how many percent a spot type may cost more than the cheapest. Default: AWS chooses.
    pub spot_max_price_percentage_over_lowest_price: Option<Count>,
    /// The most that a spot type may cost, in percent of the cheapest on-demand price. Not with
    /// `spotMaxPricePercentageOverLowestPrice`.
    pub max_spot_price_as_percentage_of_optimal_on_demand_price: Option<Count>,
}

/// The least and the most, both included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Range<T> {
    /// Default: no lower limit.
    pub min: Option<T>,
    /// Default: no upper limit.
    pub max: Option<T>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Serialize, Deserialize, JsonSchema)]
pub struct Count(#[schemars(range(max = 2_147_483_647))] pub u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
pub struct Decimal(#[schemars(range(min = 0))] pub f64);

/// The file and the adapters both refuse what is not a finite number.
impl Eq for Decimal {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Inclusion {
    Included,
    Excluded,
    Required,
}

/// The least performance that a type must have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct BaselinePerformanceFactors {
    /// Of its processor.
    pub cpu: CpuPerformanceFactor,
}

/// The least performance of a type's processor.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CpuPerformanceFactor {
    /// The family to compare with. AWS takes one.
    #[schemars(length(max = 1))]
    pub references: Vec<PerformanceFactorReference>,
}

/// An instance family to compare with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PerformanceFactorReference {
    /// Such as `c6i`.
    #[schemars(regex(pattern = WORD))]
    pub instance_family: String,
}

impl<T: Copy + Default + PartialOrd> Range<T> {
    pub fn least(self) -> T {
        self.min.unwrap_or_default()
    }

    pub fn contains(self, value: T) -> bool {
        self.least() <= value && self.max.is_none_or(|max| value <= max)
    }

    /// Whether no value is in it.
    pub fn is_empty(self) -> bool {
        !self.contains(self.least())
    }

    fn drop_zero(&mut self) {
        self.min = self.min.filter(|min| *min != T::default());
    }
}

impl InstanceRequirements {
    /// The keys that are set, as the file spells them.
    pub fn written(&self) -> Value {
        let mut written = json!(self);
        digest::drop_unset(&mut written);
        written
    }

    /// The normal form: AWS's defaults are left out, and the two minimums that it demands are there.
    pub fn normal(mut self) -> Self {
        for range in [&mut self.v_cpu_count, &mut self.memory_mib] {
            range.min = Some(range.least());
        }
        let counts = [
            &mut self.network_interface_count,
            &mut self.baseline_ebs_bandwidth_mbps,
            &mut self.accelerator_count,
            &mut self.accelerator_total_memory_mib,
        ];
        counts.into_iter().for_each(Range::drop_zero);
        let decimals =
            [&mut self.memory_gib_per_v_cpu, &mut self.network_bandwidth_gbps, &mut self.total_local_storage_gb];
        decimals.into_iter().for_each(Range::drop_zero);
        self.bare_metal.take_if(|it| *it == Inclusion::Excluded);
        self.burstable_performance.take_if(|it| *it == Inclusion::Excluded);
        self.local_storage.take_if(|it| *it == Inclusion::Included);
        self.on_demand_max_price_percentage_over_lowest_price.take_if(|it| *it == ON_DEMAND_PERCENTAGE);
        self
    }
}
