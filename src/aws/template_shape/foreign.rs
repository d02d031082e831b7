//! The launch template settings that poolwright never writes, so that an edit by hand shows.
//!
//! A value that only spells out EC2's default is no edit. The SDK's types cannot be destructured in full, so a
//! setting that EC2 gains has to be added here. One that `TemplateData` gains need not be taken out.

use std::collections::BTreeMap;

use aws_sdk_ec2::types as sdk;

use super::interfaces::{self, EFA};

type Interface = sdk::LaunchTemplateInstanceNetworkInterfaceSpecification;

/// Values by setting. `interfaces` are in order of card and device.
pub fn settings(data: &sdk::ResponseLaunchTemplateData, interfaces: &[&Interface]) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    machine(&mut Notes::under("", &mut all), data);
    if let Some(read) = data.placement() {
        placement(&mut Notes::under("placement", &mut all), read);
    }
    if let Some(read) = data.instance_market_options() {
        market(&mut Notes::under("instanceMarketOptions", &mut all), read);
    }
    for mapping in data.block_device_mappings() {
        let path = format!("blockDeviceMappings[{}]", mapping.device_name().unwrap_or_default());
        device(&mut Notes::under(&path, &mut all), mapping);
    }
    for (position, read) in (0..).zip(interfaces) {
        let path = format!("networkInterfaces[{position}]");
        let notes = &mut Notes::under(&path, &mut all);
        layout(notes, position, read, interfaces);
        addresses(notes, read);
        if position > 0 {
            as_for_the_first(notes, read);
        }
    }
    all
}

struct Notes<'a> {
    path: &'a str,
    all: &'a mut BTreeMap<String, String>,
}

impl<'a> Notes<'a> {
    fn under(path: &'a str, all: &'a mut BTreeMap<String, String>) -> Self {
        Self { path, all }
    }

    fn unless(&mut self, name: &str, value: Option<impl ToString>, default: &str) {
        if let Some(value) = value.map(|value| value.to_string()).filter(|value| !value.is_empty() && value != default)
        {
            self.all
                .insert(if self.path.is_empty() { name.to_owned() } else { format!("{}.{name}", self.path) }, value);
        }
    }

    fn value(&mut self, name: &str, value: Option<impl ToString>) {
        self.unless(name, value, "");
    }

    fn flag(&mut self, name: &str, value: Option<bool>) {
        self.unless(name, value, "false");
    }

    fn count(&mut self, name: &str, value: Option<i32>) {
        self.unless(name, value, "0");
    }

    fn present(&mut self, name: &str, present: bool) {
        self.value(name, present.then_some("set"));
    }
}

fn machine(notes: &mut Notes, data: &sdk::ResponseLaunchTemplateData) {
    notes.value("kernelId", data.kernel_id());
    notes.value("ramDiskId", data.ram_disk_id());
    notes.flag("disableApiTermination", data.disable_api_termination);
    notes.flag("disableApiStop", data.disable_api_stop);
    notes.unless("instanceInitiatedShutdownBehavior", data.instance_initiated_shutdown_behavior(), "stop");
    notes.unless("autoRecovery", data.maintenance_options().and_then(|it| it.auto_recovery()), "default");
    let weighting = data.network_performance_options().and_then(|it| it.bandwidth_weighting());
    notes.unless("bandwidthWeighting", weighting, "default");
    notes.value("securityGroups", Some(data.security_groups().join(", ")));
    notes.value("operator", data.operator().and_then(|it| it.principal()));
    notes.present("licenseSpecifications", !data.license_specifications().is_empty());
    notes.present("secondaryInterfaces", !data.secondary_interfaces().is_empty());
    #[allow(deprecated, reason = "old templates still hold these")]
    {
        notes.present("elasticGpuSpecifications", !data.elastic_gpu_specifications().is_empty());
        notes.present("elasticInferenceAccelerators", !data.elastic_inference_accelerators().is_empty());
    }
}

fn placement(notes: &mut Notes, placement: &sdk::LaunchTemplatePlacement) {
    notes.value("availabilityZone", placement.availability_zone());
    notes.value("availabilityZoneId", placement.availability_zone_id());
    notes.unless("affinity", placement.affinity(), "default");
    notes.value("hostId", placement.host_id());
    notes.value("hostResourceGroupArn", placement.host_resource_group_arn());
    notes.value("spreadDomain", placement.spread_domain());
    notes.count("partitionNumber", placement.partition_number);
    // The group id is redundant when the group has a name.
    notes.value("groupId", placement.group_id().filter(|_| placement.group_name().is_none_or(str::is_empty)));
}

fn market(notes: &mut Notes, market: &sdk::LaunchTemplateInstanceMarketOptions) {
    notes.unless("marketType", market.market_type().filter(|it| **it != sdk::MarketType::CapacityBlock), "spot");
    if let Some(spot) = market.spot_options() {
        notes.unless("spotInstanceType", spot.spot_instance_type(), "one-time");
        notes.unless("instanceInterruptionBehavior", spot.instance_interruption_behavior(), "terminate");
        notes.count("blockDurationMinutes", spot.block_duration_minutes);
        notes.present("validUntil", spot.valid_until.is_some());
    }
}

fn device(notes: &mut Notes, mapping: &sdk::LaunchTemplateBlockDeviceMapping) {
    notes.value("virtualName", mapping.virtual_name());
    // EC2 sets `noDevice` with an empty string.
    notes.present("noDevice", mapping.no_device.is_some() && mapping.ebs.is_none());
    if let Some(ebs) = mapping.ebs() {
        notes.count("volumeInitializationRate", ebs.volume_initialization_rate);
        notes.count("ebsCardIndex", ebs.ebs_card_index);
        notes.present("multiAvailabilityZoneConfiguration", ebs.multi_availability_zone_configuration.is_some());
    }
}

/// We write one adapter on each card, all alike. A lone plain interface is the same as none.
fn layout(notes: &mut Notes, position: i32, interface: &Interface, all: &[&Interface]) {
    let kind = interface.interface_type().filter(|kind| !kind.is_empty()).unwrap_or("interface");
    notes.unless("interfaceType", Some(kind).filter(|&kind| kind != "interface" || all.len() > 1), EFA);
    notes.unless("networkCardIndex", interface.network_card_index.or(Some(0)), &position.to_string());
    notes.unless("deviceIndex", interface.device_index.or(Some(0)), &interfaces::device(position).to_string());
    let groups = |interface: &Interface| {
        let mut groups = interface.groups().to_vec();
        groups.sort();
        if groups.is_empty() { "none".to_owned() } else { groups.join(", ") }
    };
    notes.unless("groups", Some(groups(interface)), &all.first().map(|first| groups(first)).unwrap_or_default());
    notes.unless("deleteOnTermination", interface.delete_on_termination, "true");
    notes.value("description", interface.description());
    notes.value("networkInterfaceId", interface.network_interface_id());
    notes.value("subnetId", interface.subnet_id());
    notes.count("enaQueueCount", interface.ena_queue_count);
    notes.flag("enaSrdEnabled", interface.ena_srd_specification().and_then(|it| it.ena_srd_enabled));
    notes.present("connectionTrackingSpecification", interface.connection_tracking_specification.is_some());
}

/// What we write for the first interface alone.
fn as_for_the_first(notes: &mut Notes, interface: &Interface) {
    notes.flag("associatePublicIpAddress", interface.associate_public_ip_address);
    notes.flag("primaryIpv6", interface.primary_ipv6);
    notes.count("ipv6AddressCount", interface.ipv6_address_count);
    notes.count("ipv4PrefixCount", interface.ipv4_prefix_count);
    notes.count("ipv6PrefixCount", interface.ipv6_prefix_count);
}

fn addresses(notes: &mut Notes, interface: &Interface) {
    notes.flag("associateCarrierIpAddress", interface.associate_carrier_ip_address);
    notes.value("privateIpAddress", interface.private_ip_address());
    notes.count("secondaryPrivateIpAddressCount", interface.secondary_private_ip_address_count);
    notes.present("privateIpAddresses", !interface.private_ip_addresses().is_empty());
    notes.present("ipv6Addresses", !interface.ipv6_addresses().is_empty());
    notes.present("ipv4Prefixes", !interface.ipv4_prefixes().is_empty());
    notes.present("ipv6Prefixes", !interface.ipv6_prefixes().is_empty());
}
