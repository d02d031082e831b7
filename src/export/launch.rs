//! A launch template's contents, as CloudFormation spells them.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use crate::model::marks;
use crate::model::spec::{
    CapacityReservation, CpuOptions, NetworkInterface, PrivateDnsNameOptions, Tags, TemplateData, Volume,
};

/// `own_profile` is the logical id of the instance profile, if the template makes it.
pub fn data(data: &TemplateData, own_profile: Option<&str>) -> Value {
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
        private_dns_name_options: dns,
        tag_specifications,
        user_data,
        other: _,
    } = data;
    let interfaces = interfaces(network_interface, efa_interfaces.unwrap_or(0), security_group_ids);
    let profile = own_profile.map_or(json!(instance_profile), |id| json!({"Fn::GetAtt": [id, "Arn"]}));
    json!({
        "ImageId": image_id,
        "InstanceType": instance_type,
        "IamInstanceProfile": {"Arn": profile},
        // EC2 refuses groups at the top beside a network interface.
        "SecurityGroupIds": interfaces.is_empty().then_some(security_group_ids),
        "NetworkInterfaces": interfaces,
        "KeyName": key_name,
        "BlockDeviceMappings": volumes.iter().map(mapping).collect::<Value>(),
        "MetadataOptions": {
            "HttpTokens": metadata_options.http_tokens,
            "HttpPutResponseHopLimit": metadata_options.http_put_response_hop_limit,
            "HttpEndpoint": metadata_options.http_endpoint,
            "InstanceMetadataTags": metadata_options.instance_metadata_tags,
            "HttpProtocolIpv6": enabled(metadata_options.http_protocol_ipv6),
        },
        "Placement": {"GroupName": placement_group, "Tenancy": tenancy},
        "InstanceMarketOptions": {
            "MarketType": spot.then_some("spot").or(capacity_block.then_some("capacity-block")),
            "SpotOptions": {"MaxPrice": spot_price},
        },
        "Monitoring": {"Enabled": monitoring.then_some(true)},
        "EbsOptimized": ebs_optimized.then_some(true),
        "EnclaveOptions": {"Enabled": enclave_options.then_some(true)},
        "CreditSpecification": {"CpuCredits": cpu_credits},
        "CpuOptions": processor(cpu_options),
        "PrivateDnsNameOptions": host_name(dns),
        "TagSpecifications": tag_specifications.iter().filter_map(tags).collect::<Value>(),
        "CapacityReservationSpecification": capacity_reservation.as_ref().map(reservation),
        "HibernationOptions": {"Configured": hibernation.then_some(true)},
        "UserData": user_data.as_ref().map(|text| BASE64.encode(text)),
    })
}

fn enabled(on: bool) -> Option<&'static str> {
    on.then_some("enabled")
}

fn processor(CpuOptions { core_count, threads_per_core, amd_sev_snp, nested_virtualization }: &CpuOptions) -> Value {
    json!({
        "CoreCount": core_count,
        "ThreadsPerCore": threads_per_core,
        "AmdSevSnp": enabled(*amd_sev_snp),
        "NestedVirtualization": enabled(*nested_virtualization),
    })
}

fn host_name(options: &PrivateDnsNameOptions) -> Value {
    json!({
        "HostnameType": options.hostname_type,
        "EnableResourceNameDnsARecord": options.enable_resource_name_dns_a_record.then_some(true),
        "EnableResourceNameDnsAAAARecord": options.enable_resource_name_dns_aaaa_record.then_some(true),
    })
}

fn interfaces(first: &NetworkInterface, adapters: u32, groups: &BTreeSet<String>) -> Vec<Value> {
    let none = NetworkInterface::default();
    let on_card = |card: u32| {
        let addresses = if card == 0 { first } else { &none };
        json!({
            "InterfaceType": (adapters > 0).then_some("efa"),
            "NetworkCardIndex": (adapters > 0).then_some(card),
            "DeviceIndex": card.min(1),
            "Groups": groups,
            "DeleteOnTermination": true,
            "AssociatePublicIpAddress": addresses.associate_public_ip_address,
            "Ipv4PrefixCount": addresses.ipv4_prefix_count,
            "Ipv6AddressCount": addresses.ipv6_address_count,
            "Ipv6PrefixCount": addresses.ipv6_prefix_count,
            "PrimaryIpv6": addresses.primary_ipv6.then_some(true),
        })
    };
    (0..first.count(adapters)).map(on_card).collect()
}

/// Without our ownership tags, since what a stack makes is not ours.
fn tags((resource, tags): (&String, &Tags)) -> Option<Value> {
    let own = tags.iter().filter(|(key, _)| !key.starts_with(marks::PREFIX));
    let own: Vec<Value> = own.map(|(key, value)| json!({"Key": key, "Value": value})).collect();
    (!own.is_empty()).then(|| json!({"ResourceType": resource, "Tags": own}))
}

fn mapping((device, volume): (&String, &Volume)) -> Value {
    let Volume { size, kind, iops, throughput, encrypted, kms_key_id, snapshot_id, delete_on_termination } = volume;
    let ebs = json!({
        "VolumeSize": size,
        "VolumeType": kind,
        "Iops": iops,
        "Throughput": throughput,
        // An explicit `false` fails the launch when the snapshot is encrypted.
        "Encrypted": encrypted.then_some(true),
        "KmsKeyId": kms_key_id,
        "SnapshotId": snapshot_id,
        "DeleteOnTermination": delete_on_termination,
    });
    json!({"DeviceName": device, "Ebs": ebs})
}

fn reservation(CapacityReservation { preference, id, resource_group_arn }: &CapacityReservation) -> Value {
    json!({
        "CapacityReservationPreference": preference,
        "CapacityReservationTarget": {"CapacityReservationId": id, "CapacityReservationResourceGroupArn": resource_group_arn},
    })
}
