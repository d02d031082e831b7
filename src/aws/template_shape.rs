//! A launch template's contents, to and from the SDK's types. What is written reads back equal.

mod foreign;
mod interfaces;
mod options;
mod user_data;

use std::collections::BTreeMap;

use aws_sdk_ec2::types as sdk;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::number::{signed, unsigned};
use super::{non_empty, text};
use crate::model::spec::{CapacityReservation, Tags, TemplateData, Volume, price};

pub fn write(data: &TemplateData) -> sdk::RequestLaunchTemplateData {
    let TemplateData {
        image_id,
        instance_type,
        instance_requirements: _,
        instance_profile,
        security_group_ids,
        key_name,
        volumes,
        metadata_options,
        placement_group,
        tenancy,
        spot,
        spot_price,
        capacity_reservation,
        efa_interfaces,
        hibernation,
        capacity_block,
        monitoring,
        ebs_optimized,
        enclave_options,
        cpu_credits,
        cpu_options,
        network_interface,
        private_dns_name_options,
        tag_specifications,
        user_data,
        other: _,
    } = data;
    let groups = non_empty(security_group_ids.clone());
    let interfaces = non_empty(interfaces::write(network_interface, efa_interfaces.unwrap_or(0), groups.as_ref()));
    let placement = (placement_group.is_some() || tenancy.is_some()).then(|| {
        let placement = sdk::LaunchTemplatePlacementRequest::builder().set_group_name(placement_group.clone());
        placement.set_tenancy(word(tenancy)).build()
    });
    let tag_specifications = tag_specifications.iter().filter_map(|(resource, tags)| {
        let specification = sdk::LaunchTemplateTagSpecificationRequest::builder().set_tags(Some(write_tags(tags)?));
        Some(specification.resource_type(resource.as_str().into()).build())
    });
    sdk::RequestLaunchTemplateData::builder()
        .set_image_id(image_id.clone())
        .set_instance_type(word(instance_type))
        .set_iam_instance_profile(instance_profile.as_deref().map(write_profile))
        // EC2 refuses top-level security groups when the template has network interfaces.
        .set_security_group_ids(groups.filter(|_| interfaces.is_none()))
        .set_network_interfaces(interfaces)
        .set_key_name(key_name.clone())
        .set_block_device_mappings(non_empty(volumes.iter().map(|(device, volume)| write_volume(device, volume))))
        .set_metadata_options(options::write_metadata(metadata_options))
        .set_placement(placement)
        .set_instance_market_options(
            spot.then(|| write_spot(spot_price.as_deref())).or(capacity_block.then(write_block)),
        )
        .set_monitoring(monitoring.then(|| sdk::LaunchTemplatesMonitoringRequest::builder().enabled(true).build()))
        .set_ebs_optimized(ebs_optimized.then_some(true))
        .set_enclave_options(
            enclave_options.then(|| sdk::LaunchTemplateEnclaveOptionsRequest::builder().enabled(true).build()),
        )
        .set_credit_specification(
            cpu_credits.as_ref().map(|it| sdk::CreditSpecificationRequest::builder().cpu_credits(it).build()),
        )
        .set_cpu_options(options::write_cpu(cpu_options))
        .set_private_dns_name_options(options::write_dns(private_dns_name_options))
        .set_capacity_reservation_specification(capacity_reservation.as_ref().map(write_reservation))
        .set_hibernation_options(
            hibernation.then(|| sdk::LaunchTemplateHibernationOptionsRequest::builder().configured(true).build()),
        )
        .set_tag_specifications(non_empty(tag_specifications))
        .set_user_data(user_data.as_ref().map(|text| BASE64.encode(text)))
        .build()
}

pub fn read(data: &sdk::ResponseLaunchTemplateData) -> TemplateData {
    let mut interfaces: Vec<_> = data.network_interfaces().iter().collect();
    interfaces.sort_by_key(|it| (it.network_card_index.unwrap_or(0), it.device_index.unwrap_or(0)));
    let efas = interfaces.iter().filter(|interface| interface.interface_type() == Some(interfaces::EFA)).count();
    let inner_groups = interfaces.first().map_or(&[][..], |first| first.groups());
    let market = data.instance_market_options();
    let mut other = foreign::settings(data, &interfaces);
    other.retain(|path, _| !has_field(path));
    let (user_data, form) = text(data.user_data()).map(|encoded| user_data::read(&encoded)).unwrap_or_default();
    other.extend(form.map(|form| ("userData".to_owned(), form)));
    TemplateData {
        image_id: text(data.image_id()),
        instance_type: spelled(data.instance_type()),
        instance_requirements: data.instance_requirements().map(super::requirements_shape::read_template),
        instance_profile: data.iam_instance_profile().and_then(|profile| text(profile.arn()).or(text(profile.name()))),
        security_group_ids: data.security_group_ids().iter().chain(inner_groups).cloned().collect(),
        key_name: text(data.key_name()),
        volumes: data.block_device_mappings().iter().filter_map(read_volume).collect(),
        metadata_options: data.metadata_options().map(options::read_metadata).unwrap_or_default(),
        placement_group: text(data.placement().and_then(|placement| placement.group_name())),
        tenancy: spelled(data.placement().and_then(|placement| placement.tenancy())).filter(|it| it != "default"),
        spot: market.is_some_and(|market| market.market_type() == Some(&sdk::MarketType::Spot)),
        spot_price: text(market.and_then(|market| market.spot_options()?.max_price())).as_deref().map(price),
        capacity_reservation: data.capacity_reservation_specification().and_then(read_reservation),
        efa_interfaces: u32::try_from(efas).ok().filter(|&count| count > 0),
        hibernation: data.hibernation_options().and_then(|options| options.configured()).unwrap_or_default(),
        capacity_block: market.is_some_and(|market| market.market_type() == Some(&sdk::MarketType::CapacityBlock)),
        monitoring: data.monitoring().and_then(|it| it.enabled).unwrap_or_default(),
        ebs_optimized: data.ebs_optimized.unwrap_or_default(),
        enclave_options: data.enclave_options().and_then(|it| it.enabled).unwrap_or_default(),
        cpu_credits: text(data.credit_specification().and_then(|it| it.cpu_credits())),
        cpu_options: data.cpu_options().map(options::read_cpu).unwrap_or_default(),
        network_interface: interfaces.first().map(|first| interfaces::read(first)).unwrap_or_default(),
        private_dns_name_options: data.private_dns_name_options().map(options::read_dns).unwrap_or_default(),
        tag_specifications: read_tag_specifications(data.tag_specifications()),
        user_data,
        other,
    }
}

/// Whether [`TemplateData`] has a field for the setting at `path`, such as `metadataOptions.httpTokens`.
fn has_field(path: &str) -> bool {
    let fields = serde_json::json!(TemplateData::default());
    // A field that is a struct in an `Option` shows no fields of its own here, and stands for them all.
    path.split('.')
        .try_fold(&fields, |field, name| if field.is_null() { Some(field) } else { field.get(name) })
        .is_some()
}

pub fn write_tags(tags: &Tags) -> Option<Vec<sdk::Tag>> {
    non_empty(tags.iter().map(|(key, value)| sdk::Tag::builder().key(key).value(value).build()))
}

pub fn read_tags(tags: &[sdk::Tag]) -> Tags {
    tags.iter().filter_map(|tag| Some((tag.key.clone()?, tag.value.clone().unwrap_or_default()))).collect()
}

/// One of the SDK's enums. They take any word, so a value newer than the SDK passes through.
fn word<T: for<'a> From<&'a str>>(text: &Option<String>) -> Option<T> {
    text.as_deref().map(T::from)
}

fn spelled(word: Option<&impl AsRef<str>>) -> Option<String> {
    text(word.map(AsRef::as_ref))
}

fn write_profile(profile: &str) -> sdk::LaunchTemplateIamInstanceProfileSpecificationRequest {
    let request = sdk::LaunchTemplateIamInstanceProfileSpecificationRequest::builder();
    if profile.starts_with("arn:") { request.arn(profile) } else { request.name(profile) }.build()
}

fn write_volume(device: &str, volume: &Volume) -> sdk::LaunchTemplateBlockDeviceMappingRequest {
    let Volume { size, kind, iops, throughput, encrypted, kms_key_id, snapshot_id, delete_on_termination } = volume;
    let ebs = sdk::LaunchTemplateEbsBlockDeviceRequest::builder()
        .set_volume_size(size.map(signed))
        .set_volume_type(word(kind))
        .set_iops(iops.map(signed))
        .set_throughput(throughput.map(signed))
        // An explicit `false` fails the launch when the snapshot is encrypted.
        .set_encrypted(encrypted.then_some(true))
        .set_kms_key_id(kms_key_id.clone())
        .set_snapshot_id(snapshot_id.clone())
        .delete_on_termination(*delete_on_termination);
    sdk::LaunchTemplateBlockDeviceMappingRequest::builder().device_name(device).ebs(ebs.build()).build()
}

fn read_volume(mapping: &sdk::LaunchTemplateBlockDeviceMapping) -> Option<(String, Volume)> {
    let ebs = mapping.ebs()?;
    let volume = Volume {
        size: unsigned(ebs.volume_size),
        kind: spelled(ebs.volume_type()),
        iops: unsigned(ebs.iops),
        throughput: unsigned(ebs.throughput),
        encrypted: ebs.encrypted.unwrap_or(false),
        kms_key_id: text(ebs.kms_key_id()),
        snapshot_id: text(ebs.snapshot_id()),
        delete_on_termination: ebs.delete_on_termination.unwrap_or(true),
    };
    Some((mapping.device_name.clone().unwrap_or_default(), volume))
}

fn write_spot(max_price: Option<&str>) -> sdk::LaunchTemplateInstanceMarketOptionsRequest {
    let options =
        max_price.map(|price| sdk::LaunchTemplateSpotMarketOptionsRequest::builder().max_price(price).build());
    let market = sdk::LaunchTemplateInstanceMarketOptionsRequest::builder().market_type(sdk::MarketType::Spot);
    market.set_spot_options(options).build()
}

fn write_block() -> sdk::LaunchTemplateInstanceMarketOptionsRequest {
    sdk::LaunchTemplateInstanceMarketOptionsRequest::builder().market_type(sdk::MarketType::CapacityBlock).build()
}

fn write_reservation(reservation: &CapacityReservation) -> sdk::LaunchTemplateCapacityReservationSpecificationRequest {
    let CapacityReservation { preference, id, resource_group_arn } = reservation;
    let target = sdk::CapacityReservationTarget::builder()
        .set_capacity_reservation_id(id.clone())
        .set_capacity_reservation_resource_group_arn(resource_group_arn.clone());
    sdk::LaunchTemplateCapacityReservationSpecificationRequest::builder()
        .set_capacity_reservation_preference(word(preference))
        .set_capacity_reservation_target(reservation.has_target().then(|| target.build()))
        .build()
}

fn read_reservation(read: &sdk::LaunchTemplateCapacityReservationSpecificationResponse) -> Option<CapacityReservation> {
    let target = read.capacity_reservation_target();
    let reservation = CapacityReservation {
        preference: spelled(read.capacity_reservation_preference()),
        id: text(target.and_then(|target| target.capacity_reservation_id())),
        resource_group_arn: text(target.and_then(|target| target.capacity_reservation_resource_group_arn())),
    };
    Some(reservation).filter(|reservation| *reservation != CapacityReservation::default())
}

fn read_tag_specifications(read: &[sdk::LaunchTemplateTagSpecification]) -> BTreeMap<String, Tags> {
    let mut by_resource = BTreeMap::<String, Tags>::new();
    for specification in read.iter().filter(|specification| !specification.tags().is_empty()) {
        let resource = spelled(specification.resource_type()).unwrap_or_default();
        by_resource.entry(resource).or_default().extend(read_tags(specification.tags()));
    }
    by_resource
}
