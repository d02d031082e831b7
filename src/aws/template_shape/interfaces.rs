//! A template's network interfaces: an Elastic Fabric Adapter on each card, or one plain interface, or none.

use aws_sdk_ec2::types as sdk;

use crate::aws::number::{signed, unsigned};
use crate::model::spec::NetworkInterface;

pub const EFA: &str = "efa";

type Request = sdk::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest;

pub fn write(first: &NetworkInterface, adapters: u32, groups: Option<&Vec<String>>) -> Vec<Request> {
    let NetworkInterface {
        associate_public_ip_address,
        ipv4_prefix_count,
        ipv6_address_count,
        ipv6_prefix_count,
        primary_ipv6,
    } = first;
    let on_card = |card: i32| {
        let interface = Request::builder()
            .set_interface_type((adapters > 0).then(|| EFA.to_owned()))
            .set_network_card_index((adapters > 0).then_some(card))
            .device_index(device(card))
            .set_groups(groups.cloned())
            .delete_on_termination(true);
        if card > 0 {
            return interface.build();
        }
        interface
            .set_associate_public_ip_address(*associate_public_ip_address)
            .set_ipv4_prefix_count(ipv4_prefix_count.map(signed))
            .set_ipv6_address_count(ipv6_address_count.map(signed))
            .set_ipv6_prefix_count(ipv6_prefix_count.map(signed))
            .set_primary_ipv6(primary_ipv6.then_some(true))
            .build()
    };
    (0..signed(first.count(adapters))).map(on_card).collect()
}

pub fn read(first: &sdk::LaunchTemplateInstanceNetworkInterfaceSpecification) -> NetworkInterface {
    NetworkInterface {
        associate_public_ip_address: first.associate_public_ip_address,
        ipv4_prefix_count: unsigned(first.ipv4_prefix_count).filter(|count| *count > 0),
        // Zero overrides a subnet that gives every interface an IPv6 address.
        ipv6_address_count: unsigned(first.ipv6_address_count),
        ipv6_prefix_count: unsigned(first.ipv6_prefix_count).filter(|count| *count > 0),
        primary_ipv6: first.primary_ipv6.unwrap_or_default(),
    }
}

/// Device 0 is the primary interface, which only the first card has.
pub fn device(card: i32) -> i32 {
    card.min(1)
}
