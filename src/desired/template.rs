//! The contents of a pool's launch template.

use std::collections::BTreeMap;

use super::context::Context;
use super::{security_groups, user_data};
use crate::config::file::{
    self, Family, MarketType, Pool, PoolState, RootVolume, Switch, Tenancy, VolumeType, spelling,
};
use crate::image::choice::Chosen;
use crate::image::{family, hardware};
use crate::model::desired::PoolNames;
use crate::model::spec::{
    self, CapacityReservation, CpuOptions, MetadataOptions, NetworkInterface, PrivateDnsNameOptions, Tags,
    TemplateData, Volume,
};

/// gp3's defaults. They are filled in, so that stating them in the file replaces no node.
const GP3_IOPS: u32 = 3000;
const GP3_THROUGHPUT: u32 = 125;

pub fn build(context: &Context, pool: &Pool, names: &PoolNames, image: &Chosen) -> TemplateData {
    // Every field is listed, so that a new one does not compile until it is classified here.
    let Pool {
        // The template, directly.
        key_name,
        root_volume,
        metadata_options,
        spot_price,
        capacity_reservation,
        placement,
        tenancy,
        iam,
        network_interface,
        private_dns_name_options,
        cpu_credits,
        cpu_options,
        enclave_options,
        ebs_optimized,
        detailed_monitoring,
        // The template, through the look-ups and methods below.
        instance_type: _,
        image: _,
        ami_id: _,
        kubernetes_version: _,
        security_group_ids: _,
        cluster_security_group: _,
        additional_volumes: _,
        efa: _,
        instance_market_options: _,
        instance_tags: _,
        volume_tags: _,
        network_interface_tags: _,
        warm_pool: _,
        // Its user data.
        node_labels: _,
        taints: _,
        pre_bootstrap_commands: _,
        kubelet: _,
        bottlerocket: _,
        user_data: _,
        // Not the template.
        name: _,
        count: _,
        subnets: _,
        per_zone: _,
        capacity_rebalance: _,
        auto_scaling_group: _,
        autoscaling: _,
        cluster_autoscaler_support: _,
        target_group: _,
        load_balancer: _,
        user_data_has_gate: _,
        ignore: _,
        rollout: _,
        adopt: _,
        replaces: _,
    } = pool;
    let handed_profile = iam.instance_profile.as_ref().map(|profile| profile.arn.clone());
    let mut volumes = additional_volumes(pool);
    volumes.insert(image.root_device.clone(), volume(root_volume));
    if pool.image.family == Family::Bottlerocket {
        // Bottlerocket's system disk holds its settings, and is encrypted only if the template says so. The disk keeps
        // the image's size.
        let RootVolume { encrypted, kms_key_id, .. } = root_volume.clone();
        let system = volume(&RootVolume { encrypted, kms_key_id, ..RootVolume::default() });
        volumes.entry(family::LINUX_ROOT.to_owned()).or_insert(Volume { size: None, ..system });
    }
    TemplateData {
        image_id: image.id.clone(),
        instance_type: pool.first_instance_type().map(str::to_owned),
        instance_requirements: None,
        instance_profile: handed_profile.or_else(|| names.role.clone()),
        security_group_ids: security_groups::attached(context, pool, names),
        key_name: key_name.clone().filter(|name| !name.is_empty()),
        volumes,
        metadata_options: MetadataOptions {
            http_tokens: Some(spelling(metadata_options.http_tokens)),
            http_put_response_hop_limit: Some(metadata_options.http_put_response_hop_limit),
            http_endpoint: Some(spelling(metadata_options.http_endpoint.unwrap_or(Switch::Enabled))),
            http_protocol_ipv6: is_on(metadata_options.http_protocol_ipv6),
            // An account's default can turn this on, and EC2 then refuses every tag key that has a slash.
            instance_metadata_tags: Some("disabled".to_owned()),
        },
        placement_group: placement.as_ref().map(|placement| placement.group_name.clone()),
        tenancy: (*tenancy != Tenancy::Default).then(|| spelling(tenancy)),
        spot: pool.is_all_spot(),
        spot_price: spot_price.as_deref().map(spec::price),
        capacity_reservation: capacity_reservation.as_ref().and_then(reservation),
        efa_interfaces: hardware::efa_interfaces(pool, context.facts),
        hibernation: pool.warm().is_some_and(|warm| warm.pool_state == PoolState::Hibernated),
        capacity_block: pool.market_type() == Some(MarketType::CapacityBlock),
        monitoring: *detailed_monitoring,
        ebs_optimized: *ebs_optimized,
        enclave_options: enclave_options.enabled,
        cpu_credits: cpu_credits.map(spelling),
        cpu_options: CpuOptions {
            core_count: cpu_options.core_count,
            threads_per_core: cpu_options.threads_per_core,
            amd_sev_snp: is_on(cpu_options.amd_sev_snp),
            nested_virtualization: is_on(cpu_options.nested_virtualization),
        },
        network_interface: NetworkInterface {
            associate_public_ip_address: network_interface.associate_public_ip_address,
            ipv4_prefix_count: network_interface.ipv4_prefix_count,
            ipv6_address_count: network_interface.ipv6_address_count,
            ipv6_prefix_count: network_interface.ipv6_prefix_count,
            primary_ipv6: network_interface.primary_ipv6,
        },
        private_dns_name_options: PrivateDnsNameOptions {
            hostname_type: private_dns_name_options.hostname_type.map(spelling),
            enable_resource_name_dns_a_record: private_dns_name_options.enable_resource_name_dns_a_record,
            enable_resource_name_dns_aaaa_record: private_dns_name_options.enable_resource_name_dns_aaaa_record,
        },
        tag_specifications: tag_specifications(pool, context.scope.tags(&names.pool)),
        user_data: Some(user_data::render(&context.cluster, pool, context.facts)).filter(|text| !text.is_empty()),
        other: BTreeMap::new(),
    }
}

fn is_on(switch: Option<Switch>) -> bool {
    switch == Some(Switch::Enabled)
}

/// A group's tags reach its instances and nothing else. The instance's are here too, because a policy that demands tags
/// is also applied to the trial launch with which Auto Scaling checks a template.
fn tag_specifications(pool: &Pool, ownership: Tags) -> BTreeMap<String, Tags> {
    let with = |more: Tags| pool.instance_tags.clone().into_iter().chain(more).collect::<Tags>();
    let all = [
        ("instance", with(Tags::new())),
        ("network-interface", with(pool.network_interface_tags.clone())),
        ("volume", with(pool.volume_tags.clone().into_iter().chain(ownership).collect())),
    ];
    all.into_iter().filter(|(_, tags)| !tags.is_empty()).map(|(resource, tags)| (resource.to_owned(), tags)).collect()
}

pub fn volume(disk: &RootVolume) -> Volume {
    let gp3 = disk.kind == VolumeType::Gp3;
    Volume {
        size: Some(disk.size),
        kind: Some(spelling(disk.kind)),
        iops: disk.provisioned_iops().or(gp3.then_some(GP3_IOPS)),
        throughput: disk.throughput.or(gp3.then_some(GP3_THROUGHPUT)),
        encrypted: disk.encrypted,
        kms_key_id: disk.kms_key_id.clone().filter(|key| !key.is_empty()),
        snapshot_id: None,
        delete_on_termination: disk.delete_on_termination,
    }
}

pub fn additional_volumes(pool: &Pool) -> BTreeMap<String, Volume> {
    let volumes = pool.additional_volumes.iter();
    volumes
        .map(|it| (it.device.clone(), Volume { snapshot_id: it.snapshot_id.clone(), ..volume(&it.disk()) }))
        .collect()
}

fn reservation(written: &file::CapacityReservation) -> Option<CapacityReservation> {
    let target = written.capacity_reservation_target.clone().unwrap_or_default();
    let reservation = CapacityReservation {
        preference: written.capacity_reservation_preference.map(spelling),
        id: target.capacity_reservation_id,
        resource_group_arn: target.capacity_reservation_resource_group_arn,
    };
    (reservation != CapacityReservation::default()).then_some(reservation)
}
