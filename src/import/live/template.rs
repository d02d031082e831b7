//! What a live group launches, as a pool of the family Custom.

use serde_json::{Value, json};

use super::{Fleet, Found};
use crate::import::draft::Draft;
use crate::model::spec::{MetadataOptions, TemplateData, Volume};

const USER_DATA: &str = "what joins a node to the cluster, as plain text";

pub fn convert(fleet: &Fleet, data: &TemplateData, pool: &mut Draft) {
    let TemplateData {
        image_id,
        instance_type,
        instance_profile,
        security_group_ids,
        key_name,
        volumes: _,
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
        // They are read with the group's tags.
        tag_specifications: _,
        user_data,
        other,
    } = data;
    pool.set("image.family", "Custom");
    pool.set("amiId", image_id.as_ref().filter(|id| id.starts_with("ami-")));
    pool.require("amiId", "the image's id; the template has none, or looks it up at each launch");
    machine_type(instance_type.as_ref(), pool);
    let arn =
        instance_profile.as_ref().and_then(|it| if it.starts_with("arn:") { Some(it) } else { fleet.profiles.get(it) });
    pool.set("iam.instanceProfile.arn", arn);
    pool.require("iam.instanceProfile.arn", "the nodes' instance profile; the template names none that exists");
    pool.set("securityGroupIds", security_group_ids);
    let of_cluster = fleet.facts.cluster.as_ref().and_then(|cluster| cluster.security_group_id.as_ref());
    if of_cluster.is_some_and(|id| !security_group_ids.is_empty() && !security_group_ids.contains(id)) {
        pool.set("clusterSecurityGroup", false);
    }
    pool.set("keyName", key_name);
    pool.set("placement.groupName", placement_group);
    pool.set("tenancy", tenancy);
    pool.set("spotPrice", spot_price);
    let market = (*spot && spot_price.is_none()).then_some("spot").or(capacity_block.then_some("capacity-block"));
    pool.set("instanceMarketOptions.marketType", market);
    pool.set("detailedMonitoring", monitoring.then_some(true));
    pool.set("ebsOptimized", ebs_optimized.then_some(true));
    pool.set("enclaveOptions.enabled", enclave_options.then_some(true));
    pool.set("cpuCredits", cpu_credits);
    pool.set("cpuOptions.coreCount", cpu_options.core_count);
    pool.set("cpuOptions.threadsPerCore", cpu_options.threads_per_core);
    pool.set("cpuOptions.amdSevSnp", cpu_options.amd_sev_snp.then_some("enabled"));
    pool.set("cpuOptions.nestedVirtualization", cpu_options.nested_virtualization.then_some("enabled"));
    pool.set("networkInterface", given(network_interface));
    pool.set("networkInterface.associatePublicIpAddress", network_interface.associate_public_ip_address);
    pool.set("privateDnsNameOptions", given(private_dns_name_options));
    if let Some(reservation) = capacity_reservation {
        let target = "capacityReservation.capacityReservationTarget.capacityReservation";
        pool.set("capacityReservation.capacityReservationPreference", &reservation.preference);
        pool.set(&format!("{target}Id"), &reservation.id);
        pool.set(&format!("{target}ResourceGroupArn"), &reservation.resource_group_arn);
    }
    if let Some(count) = efa_interfaces {
        pool.set("efa", true);
        pool.note(format!("new nodes get as many Elastic Fabric Adapters as the type takes; the template has {count}"));
    }
    if *hibernation && pool.get("warmPool.poolState") != Some(&json!("Hibernated")) {
        pool.note("hibernation is not carried over: only a hibernated warm pool turns it on");
    }
    metadata(metadata_options, pool);
    disks(fleet, data, pool);
    if other.contains_key("userData") {
        pool.ask("userData", USER_DATA);
    } else {
        pool.set("userData", user_data.as_deref().unwrap_or_default());
    }
    if user_data.is_some() {
        pool.note("userData is copied verbatim and may hold secrets; read it before you commit this file");
    }
    for (setting, value) in other {
        pool.note(format!("the template's {setting} ({value}) is not carried over"));
        if ["networkInterfaces", "privateDnsNameOptions"].iter().any(|it| setting.starts_with(it)) {
            pool.check(format!(
                "new nodes will lack the template's {setting}; make sure that they can join without it"
            ));
        }
    }
}

/// Those of a model type's fields that are neither unset nor off.
fn given(settings: impl serde::Serialize) -> serde_json::Map<String, Value> {
    let mut map = super::keys(json!(settings), &[]);
    map.retain(|_, value| *value != false);
    map
}

/// Only the group's instances tell anything about a launch configuration.
pub fn unknown(Found { group, running_image, .. }: &Found, pool: &mut Draft) {
    let source = match &group.launch_configuration {
        Some(name) => {
            format!("launch configuration {name} is not read (`aws autoscaling describe-launch-configurations`)")
        }
        None => "the group's launch template version is gone".to_owned(),
    };
    pool.note(format!(
        "{source}, so its user data, instance profile, security groups, disks, key pair, spot price, tenancy and \
         metadata options are not carried over"
    ));
    pool.set("image.family", "Custom");
    pool.set("amiId", running_image);
    pool.require("amiId", "the image's id");
    machine_type(group.running().next().map(|instance| &instance.instance_type), pool);
    pool.require("iam.instanceProfile.arn", "the nodes' instance profile");
    pool.require("securityGroupIds", "the list of the nodes' security groups");
    pool.require("rootVolume.size", "the root disk's size in GiB");
    pool.ask("userData", USER_DATA);
}

fn machine_type(name: Option<&String>, pool: &mut Draft) {
    if pool.get("autoScalingGroup.mixedInstances.instanceTypes").is_none_or(|types| *types == json!([])) {
        pool.set("instanceType", name);
        pool.require("instanceType", "the nodes' instance type");
    }
}

fn metadata(options: &MetadataOptions, pool: &mut Draft) {
    let MetadataOptions {
        http_tokens,
        http_put_response_hop_limit: hops,
        http_endpoint,
        instance_metadata_tags,
        http_protocol_ipv6,
    } = options;
    pool.set("metadataOptions.httpTokens", http_tokens.as_deref().unwrap_or("optional"));
    pool.set("metadataOptions.httpPutResponseHopLimit", hops.unwrap_or(2));
    if http_tokens.is_none() || hops.is_none() {
        pool.note(
            "the template leaves some metadataOptions to the image and the account; those are written so that no \
             pod loses access, and may be looser than today's",
        );
    }
    pool.set("metadataOptions.httpEndpoint", http_endpoint.as_ref().filter(|it| *it == "disabled"));
    pool.set("metadataOptions.httpProtocolIpv6", http_protocol_ipv6.then_some("enabled"));
    if instance_metadata_tags.as_deref() == Some("enabled") {
        pool.note("the template shows tags in the instance metadata, and new nodes do not: EC2 would refuse our tags");
    }
}

fn disks(fleet: &Fleet, data: &TemplateData, pool: &mut Draft) {
    let image = data.image_id.as_ref().and_then(|id| fleet.facts.images.get(id));
    if let (Some(id), None) = (data.image_id.as_ref(), image) {
        pool.note(format!("EC2 does not describe image {id}, so the root device is taken to be /dev/xvda"));
    }
    let root = image.map_or("/dev/xvda", |image| image.root_device.as_str());
    let mut more = Vec::new();
    for (device, volume) in &data.volumes {
        let mut disk = disk(volume);
        if device != root {
            disk.set("device", device);
            disk.set("snapshotId", &volume.snapshot_id);
            disk.require("size", "its size in GiB, which the template leaves to a snapshot");
            more.push(pool.absorb(&format!("disk {device}"), disk));
            continue;
        }
        if volume.snapshot_id.is_some() {
            disk.note("its snapshot is not carried over: the image's own is used");
        }
        let keys: Value = pool.absorb("rootVolume", disk);
        pool.set("rootVolume", keys);
    }
    pool.set("additionalVolumes", more);
    // A guess below the image's size would stop every launch.
    pool.require("rootVolume.size", "the root disk's size in GiB, which the template leaves to the image");
}

fn disk(volume: &Volume) -> Draft {
    let Volume { size, kind, iops, throughput, encrypted, kms_key_id, snapshot_id: _, delete_on_termination } = volume;
    let mut disk = Draft::default();
    disk.set("size", size);
    disk.set("type", kind);
    disk.set("iops", iops.filter(|iops| *iops > 0));
    disk.set("throughput", throughput.filter(|throughput| *throughput > 0));
    disk.set("encrypted", encrypted);
    disk.set("kmsKeyId", kms_key_id);
    if kind.is_none() {
        disk.note("the template names no type, and new nodes get gp3");
    }
    disk.set("deleteOnTermination", (!delete_on_termination).then_some(false));
    disk
}
