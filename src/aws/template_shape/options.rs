//! A template's options for the instance metadata, the processor and the host name.

use aws_sdk_ec2::types as sdk;

use super::{spelled, word};
use crate::aws::number::{signed, unsigned};
use crate::model::spec::{CpuOptions, MetadataOptions, PrivateDnsNameOptions};

const ENABLED: &str = "enabled";

/// Off is EC2's default, and is not sent.
fn switch<T: for<'a> From<&'a str>>(on: bool) -> Option<T> {
    on.then(|| ENABLED.into())
}

fn is_on(switch: Option<&impl AsRef<str>>) -> bool {
    switch.is_some_and(|it| it.as_ref() == ENABLED)
}

pub fn write_metadata(options: &MetadataOptions) -> Option<sdk::LaunchTemplateInstanceMetadataOptionsRequest> {
    let MetadataOptions {
        http_tokens,
        http_put_response_hop_limit,
        http_endpoint,
        instance_metadata_tags,
        http_protocol_ipv6,
    } = options;
    let request = sdk::LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .set_http_tokens(word(http_tokens))
        .set_http_put_response_hop_limit(http_put_response_hop_limit.map(signed))
        .set_http_endpoint(word(http_endpoint))
        .set_instance_metadata_tags(word(instance_metadata_tags))
        .set_http_protocol_ipv6(switch(*http_protocol_ipv6));
    (*options != MetadataOptions::default()).then(|| request.build())
}

pub fn read_metadata(options: &sdk::LaunchTemplateInstanceMetadataOptions) -> MetadataOptions {
    MetadataOptions {
        http_tokens: spelled(options.http_tokens()),
        http_put_response_hop_limit: unsigned(options.http_put_response_hop_limit),
        http_endpoint: spelled(options.http_endpoint()),
        instance_metadata_tags: spelled(options.instance_metadata_tags()),
        http_protocol_ipv6: is_on(options.http_protocol_ipv6()),
    }
}

pub fn write_cpu(options: &CpuOptions) -> Option<sdk::LaunchTemplateCpuOptionsRequest> {
    let CpuOptions { core_count, threads_per_core, amd_sev_snp, nested_virtualization } = options;
    let request = sdk::LaunchTemplateCpuOptionsRequest::builder()
        .set_core_count(core_count.map(signed))
        .set_threads_per_core(threads_per_core.map(signed))
        .set_amd_sev_snp(switch(*amd_sev_snp))
        .set_nested_virtualization(switch(*nested_virtualization));
    (*options != CpuOptions::default()).then(|| request.build())
}

pub fn read_cpu(options: &sdk::LaunchTemplateCpuOptions) -> CpuOptions {
    CpuOptions {
        core_count: unsigned(options.core_count).filter(|count| *count > 0),
        threads_per_core: unsigned(options.threads_per_core).filter(|count| *count > 0),
        amd_sev_snp: is_on(options.amd_sev_snp()),
        nested_virtualization: is_on(options.nested_virtualization()),
    }
}

pub fn write_dns(options: &PrivateDnsNameOptions) -> Option<sdk::LaunchTemplatePrivateDnsNameOptionsRequest> {
    let PrivateDnsNameOptions {
        hostname_type,
        enable_resource_name_dns_a_record,
        enable_resource_name_dns_aaaa_record,
    } = options;
    let request = sdk::LaunchTemplatePrivateDnsNameOptionsRequest::builder()
        .set_hostname_type(word(hostname_type))
        .enable_resource_name_dns_a_record(*enable_resource_name_dns_a_record)
        .enable_resource_name_dns_aaaa_record(*enable_resource_name_dns_aaaa_record);
    (*options != PrivateDnsNameOptions::default()).then(|| request.build())
}

pub fn read_dns(options: &sdk::LaunchTemplatePrivateDnsNameOptions) -> PrivateDnsNameOptions {
    PrivateDnsNameOptions {
        hostname_type: spelled(options.hostname_type()),
        enable_resource_name_dns_a_record: options.enable_resource_name_dns_a_record.unwrap_or_default(),
        enable_resource_name_dns_aaaa_record: options.enable_resource_name_dns_aaaa_record.unwrap_or_default(),
    }
}
