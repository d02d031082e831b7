//! Instance requirements, to and from the SDK's types.
//!
//! Auto Scaling and EC2 have the same fields in types of their own, so one macro for each direction serves both.

use std::collections::BTreeSet;

use super::non_empty;
use super::number::{signed, unsigned};
use crate::model::spec::{
    BaselinePerformanceFactors, Count, CpuPerformanceFactor, Decimal, Inclusion, InstanceRequirements,
    PerformanceFactorReference, Range,
};

const INCLUSIONS: [(Inclusion, &str); 3] =
    [(Inclusion::Included, "included"), (Inclusion::Excluded, "excluded"), (Inclusion::Required, "required")];

macro_rules! reader {
    ($name:ident, $from:ty) => {
        pub fn $name(it: &$from) -> InstanceRequirements {
            let cpu = it.baseline_performance_factors().and_then(|it| it.cpu());
            let families = cpu.into_iter().flat_map(|it| it.references()).filter_map(|it| it.instance_family.clone());
            let references = families.map(|instance_family| PerformanceFactorReference { instance_family }).collect();
            let read = InstanceRequirements {
                v_cpu_count: counts(it.v_cpu_count().map(|it| (it.min, it.max))),
                memory_mib: counts(it.memory_mib().map(|it| (it.min, it.max))),
                memory_gib_per_v_cpu: decimals(it.memory_gib_per_v_cpu().map(|it| (it.min, it.max))),
                cpu_manufacturers: words(it.cpu_manufacturers()),
                baseline_performance_factors: BaselinePerformanceFactors { cpu: CpuPerformanceFactor { references } },
                instance_generations: words(it.instance_generations()),
                allowed_instance_types: words(it.allowed_instance_types()),
                excluded_instance_types: words(it.excluded_instance_types()),
                bare_metal: inclusion(it.bare_metal()),
                burstable_performance: inclusion(it.burstable_performance()),
                require_hibernate_support: it.require_hibernate_support.unwrap_or_default(),
                network_interface_count: counts(it.network_interface_count().map(|it| (it.min, it.max))),
                network_bandwidth_gbps: decimals(it.network_bandwidth_gbps().map(|it| (it.min, it.max))),
                baseline_ebs_bandwidth_mbps: counts(it.baseline_ebs_bandwidth_mbps().map(|it| (it.min, it.max))),
                local_storage: inclusion(it.local_storage()),
                local_storage_types: words(it.local_storage_types()),
                total_local_storage_gb: decimals(it.total_local_storage_gb().map(|it| (it.min, it.max))),
                accelerator_count: counts(it.accelerator_count().map(|it| (it.min, it.max))),
                accelerator_types: words(it.accelerator_types()),
                accelerator_manufacturers: words(it.accelerator_manufacturers()),
                accelerator_names: words(it.accelerator_names()),
                accelerator_total_memory_mib: counts(it.accelerator_total_memory_mib().map(|it| (it.min, it.max))),
                on_demand_max_price_percentage_over_lowest_price: count(
                    it.on_demand_max_price_percentage_over_lowest_price,
                ),
                spot_max_price_percentage_over_lowest_price: count(it.spot_max_price_percentage_over_lowest_price),
                max_spot_price_as_percentage_of_optimal_on_demand_price: count(
                    it.max_spot_price_as_percentage_of_optimal_on_demand_price,
                ),
            };
            read.normal()
        }
    };
}

reader!(read_override, aws_sdk_autoscaling::types::InstanceRequirements);
reader!(read_template, aws_sdk_ec2::types::InstanceRequirements);

macro_rules! range {
    ($to:ty, $range:expr) => {
        ($range != Range::default()).then(|| {
            <$to>::builder().set_min($range.min.map(Number::sent)).set_max($range.max.map(Number::sent)).build()
        })
    };
}

macro_rules! writer {
    ($name:ident, $sdk:ident, $to:ident, $vcpus:ident) => {
        pub fn $name(it: &InstanceRequirements) -> $sdk::types::$to {
            use $sdk::types as sdk;
            let references = it.baseline_performance_factors.cpu.references.iter().map(|it| {
                sdk::PerformanceFactorReferenceRequest::builder().instance_family(&it.instance_family).build()
            });
            let factors = non_empty(references).map(|references| {
                let cpu = sdk::CpuPerformanceFactorRequest::builder().set_references(Some(references)).build();
                sdk::BaselinePerformanceFactorsRequest::builder().cpu(cpu).build()
            });
            sdk::$to::builder()
                .set_v_cpu_count(range!(sdk::$vcpus, it.v_cpu_count))
                .set_memory_mib(range!(sdk::MemoryMiBRequest, it.memory_mib))
                .set_memory_gib_per_v_cpu(range!(sdk::MemoryGiBPerVCpuRequest, it.memory_gib_per_v_cpu))
                .set_cpu_manufacturers(listed(&it.cpu_manufacturers))
                .set_baseline_performance_factors(factors)
                .set_instance_generations(listed(&it.instance_generations))
                .set_allowed_instance_types(listed(&it.allowed_instance_types))
                .set_excluded_instance_types(listed(&it.excluded_instance_types))
                .set_bare_metal(spelled(it.bare_metal))
                .set_burstable_performance(spelled(it.burstable_performance))
                .set_require_hibernate_support(it.require_hibernate_support.then_some(true))
                .set_network_interface_count(range!(sdk::NetworkInterfaceCountRequest, it.network_interface_count))
                .set_network_bandwidth_gbps(range!(sdk::NetworkBandwidthGbpsRequest, it.network_bandwidth_gbps))
                .set_baseline_ebs_bandwidth_mbps(range!(
                    sdk::BaselineEbsBandwidthMbpsRequest,
                    it.baseline_ebs_bandwidth_mbps
                ))
                .set_local_storage(spelled(it.local_storage))
                .set_local_storage_types(listed(&it.local_storage_types))
                .set_total_local_storage_gb(range!(sdk::TotalLocalStorageGbRequest, it.total_local_storage_gb))
                .set_accelerator_count(range!(sdk::AcceleratorCountRequest, it.accelerator_count))
                .set_accelerator_types(listed(&it.accelerator_types))
                .set_accelerator_manufacturers(listed(&it.accelerator_manufacturers))
                .set_accelerator_names(listed(&it.accelerator_names))
                .set_accelerator_total_memory_mib(range!(
                    sdk::AcceleratorTotalMemoryMiBRequest,
                    it.accelerator_total_memory_mib
                ))
                .set_on_demand_max_price_percentage_over_lowest_price(
                    it.on_demand_max_price_percentage_over_lowest_price.map(Number::sent),
                )
                .set_spot_max_price_percentage_over_lowest_price(
                    it.spot_max_price_percentage_over_lowest_price.map(Number::sent),
                )
                .set_max_spot_price_as_percentage_of_optimal_on_demand_price(
                    it.max_spot_price_as_percentage_of_optimal_on_demand_price.map(Number::sent),
                )
                .build()
        }
    };
}

writer!(write_override, aws_sdk_autoscaling, InstanceRequirements, VCpuCountRequest);
writer!(write_for_ec2, aws_sdk_ec2, InstanceRequirementsRequest, VCpuCountRangeRequest);

trait Number {
    type Sent;
    fn sent(self) -> Self::Sent;
}

impl Number for Count {
    type Sent = i32;
    fn sent(self) -> i32 {
        signed(self.0)
    }
}

impl Number for Decimal {
    type Sent = f64;
    fn sent(self) -> f64 {
        self.0
    }
}

fn count(number: Option<i32>) -> Option<Count> {
    unsigned(number).map(Count)
}

fn counts(bounds: Option<(Option<i32>, Option<i32>)>) -> Range<Count> {
    let (min, max) = bounds.unwrap_or_default();
    Range { min: count(min), max: count(max) }
}

fn decimals(bounds: Option<(Option<f64>, Option<f64>)>) -> Range<Decimal> {
    let (min, max) = bounds.unwrap_or_default();
    let decimal = |number: Option<f64>| number.filter(|it| it.is_finite()).map(Decimal);
    Range { min: decimal(min), max: decimal(max) }
}

fn words(list: &[impl AsRef<str>]) -> BTreeSet<String> {
    list.iter().map(|it| it.as_ref().to_owned()).collect()
}

fn listed<T: for<'a> From<&'a str>>(words: &BTreeSet<String>) -> Option<Vec<T>> {
    non_empty(words.iter().map(|word| T::from(word)))
}

fn inclusion(word: Option<&impl AsRef<str>>) -> Option<Inclusion> {
    let word = word?.as_ref();
    INCLUSIONS.into_iter().find_map(|(inclusion, spelling)| (spelling == word).then_some(inclusion))
}

fn spelled<T: From<&'static str>>(wanted: Option<Inclusion>) -> Option<T> {
    INCLUSIONS.into_iter().find_map(|(inclusion, word)| (Some(inclusion) == wanted).then(|| T::from(word)))
}
