//! What a live group launches, as the keys of a pool.

use serde_json::{Value, json};

use super::boot::{self, USER_DATA};
use super::{Fleet, Found};
use crate::image::family::{BOTTLEROCKET_DATA, BOTTLEROCKET_DATA_SIZE};
use crate::import::draft::{BLANK, Draft};
use crate::model::spec::{MetadataOptions, TemplateData, Volume};
use crate::model::words;

pub fn convert(fleet: &Fleet, data: &TemplateData, pool: &mut Draft) {
    let TemplateData {
        image_id: _,
        instance_type,
        // They are read with the group's overrides.
        instance_requirements: _,
        // It is read with its role.
        instance_profile: _,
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
        user_data: _,
        other,
    } = data;
    machine_type(instance_type.as_ref(), pool);
    pool.set("securityGroupIds", security_group_ids);
    let gone = &fleet.facts.launch.missing_security_groups;
    if !security_group_ids.is_disjoint(gone) {
        let left = security_group_ids.difference(gone).map(String::as_str);
        pool.set("securityGroupIds", Vec::from_iter(left.chain([BLANK])));
        let gone = words::some_of(security_group_ids.intersection(gone));
        pool.ask("securityGroupIds", &format!("what takes the place of {gone}, which EC2 no longer has"));
    }
    if let Some(names) = other.get("securityGroups") {
        pool.set("securityGroupIds", Vec::from_iter(security_group_ids.iter().map(String::as_str).chain([BLANK])));
        pool.ask("securityGroupIds", &format!("the ids of the security groups named {names}"));
    }
    let of_cluster = fleet.facts.cluster.as_ref().and_then(|cluster| cluster.security_group_id.as_ref());
    if of_cluster.is_some_and(|id| !security_group_ids.is_empty() && !security_group_ids.contains(id)) {
        pool.set("clusterSecurityGroup", false);
    }
    key_name.iter().for_each(|name| key_pair(fleet, name, pool));
    pool.set("placement.groupName", placement_group);
    pool.set("tenancy", tenancy.as_ref().filter(|it| *it != "host"));
    if tenancy.is_some() {
        pool.require("tenancy", "`dedicated` or `default`; poolwright does not launch on Dedicated Hosts");
    }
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
        // Beside a target, the other preferences mean nothing.
        let counts = |it: &&String| !reservation.has_target() || *it == "capacity-reservations-only";
        pool.set("capacityReservation.capacityReservationPreference", reservation.preference.as_ref().filter(counts));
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
    boot::convert(fleet, data, pool);
    disks(fleet, data, pool);
    for (setting, value) in
        other.iter().filter(|(setting, _)| !["securityGroups", "userData"].contains(&setting.as_str()))
    {
        pool.note(format!("the template's {setting} ({value}) is not carried over"));
        if ["networkInterfaces", "privateDnsNameOptions"].iter().any(|it| setting.starts_with(it)) {
            pool.check(format!(
                "new nodes will lack the template's {setting}; make sure that they can join without it"
            ));
        }
    }
}

fn key_pair(fleet: &Fleet, name: &String, pool: &mut Draft) {
    if fleet.facts.launch.missing_key_pairs.contains(name) {
        pool.require("keyName", &format!("a key pair, or remove the line; EC2 no longer has {name}"));
    } else if name.starts_with(&format!("eksctl-{}-nodegroup-", fleet.cluster)) {
        pool.require("keyName", "a key pair, or remove the line; the one that eksctl imported goes with its group");
    } else {
        pool.set("keyName", name);
    }
}

/// Those of a model type's fields that are neither unset nor off.
fn given(settings: impl serde::Serialize) -> serde_json::Map<String, Value> {
    let mut map = super::keys(json!(settings), &[]);
    map.retain(|_, value| *value != false);
    map
}

/// `plan` refuses two groups that are tagged for the cluster, unless the pool's own group launches such nodes already.
pub fn check_security_groups(fleet: &Fleet, data: &TemplateData, is_launched: bool, pool: &mut Draft) {
    let tag = format!("kubernetes.io/cluster/{}", fleet.cluster);
    let of_cluster = fleet.facts.cluster.as_ref().and_then(|cluster| cluster.security_group_id.as_ref());
    let known = &fleet.facts.launch.security_group_tags;
    let is_tagged = |id: &&String| of_cluster == Some(*id) || known.get(*id).is_some_and(|it| it.contains_key(&tag));
    let (tagged, rest): (Vec<_>, Vec<_>) = data.security_group_ids.iter().partition(is_tagged);
    if tagged.len() > 1 && !is_launched {
        pool.set("securityGroupIds", Vec::from_iter(rest.into_iter().map(String::as_str).chain([BLANK])));
        let why = format!("each has the tag {tag}, and the load balancer controller fails on a node with two");
        pool.ask(
            "securityGroupIds",
            &format!("one of {}, or all once only one is tagged: {why}", words::some_of(tagged)),
        );
    }
}

/// With its template or launch configuration gone, only the group's instances tell anything.
pub fn unknown(Found { group, running_image, .. }: &Found, pool: &mut Draft) {
    let source = if group.launch_configuration.is_some() { "launch configuration" } else { "launch template version" };
    pool.note(format!(
        "the group's {source} is gone, so its user data, instance profile, security groups, disks, key pair, spot \
         price, tenancy and metadata options are not carried over"
    ));
    pool.set("image.family", "Custom");
    pool.set("amiId", running_image);
    pool.require("amiId", "the image's id");
    machine_type(group.running().next().map(|instance| &instance.instance_type), pool);
    pool.require("securityGroupIds", "the list of the nodes' security groups");
    pool.require("rootVolume.size", "the root disk's size in GiB");
    pool.ask("userData", USER_DATA);
}

fn machine_type(name: Option<&String>, pool: &mut Draft) {
    let is_listed = pool.get("autoScalingGroup.mixedInstances.instanceTypes").is_some_and(|types| *types != json!([]));
    if !is_listed && pool.get(crate::config::file::REQUIREMENTS).is_none() {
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
        pool.check(
            "the template has InstanceMetadataTags enabled, and new nodes have it off, as EC2 would refuse tag keys with \
             a slash; make sure that nothing on them reads tags from the instance metadata"
                .to_owned(),
        );
    }
}

fn disks(fleet: &Fleet, data: &TemplateData, pool: &mut Draft) {
    let image = data.image_id.as_ref().and_then(|id| fleet.facts.images.get(id));
    if let (Some(id), None) = (data.image_id.as_ref(), image) {
        pool.note(format!("EC2 does not describe image {id}, so the root device is taken to be /dev/xvda"));
    }
    let root = image.map_or("/dev/xvda", |image| image.root_device.as_str());
    // On Bottlerocket, `rootVolume` is the data disk.
    let is_bottlerocket = pool.get("image.family") == Some(&json!("Bottlerocket"));
    let (system, root) = if is_bottlerocket { (Some(root), BOTTLEROCKET_DATA) } else { (None, root) };
    let mut more = Vec::new();
    let of_image = |device: &str| image.and_then(|image| image.disks.get(device));
    let unmapped = of_image(root).filter(|_| !data.volumes.contains_key(root)).map(|volume| (root, volume));
    for (device, volume) in data.volumes.iter().map(|(device, volume)| (device.as_str(), volume)).chain(unmapped) {
        let mut disk = disk(volume, of_image(device).filter(|_| volume.snapshot_id.is_none() || device == root));
        let encryption = |it: &Volume| (it.encrypted, it.kms_key_id.clone());
        let follows_data = volume.size.is_none() && data.volumes.get(root).map(encryption) == Some(encryption(volume));
        if system == Some(device) && follows_data {
            continue;
        }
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
    pool.or("rootVolume.size", is_bottlerocket.then_some(BOTTLEROCKET_DATA_SIZE));
    // A guess below the image's size would stop every launch.
    pool.require("rootVolume.size", "the root disk's size in GiB, which the template leaves to the image");
}

/// `of_image` is the image's disk at the same device, which has what the template leaves out.
fn disk(volume: &Volume, of_image: Option<&Volume>) -> Draft {
    let Volume { size, kind, iops, throughput, encrypted, kms_key_id, snapshot_id: _, delete_on_termination } = volume;
    let kind = kind.as_deref().or_else(|| of_image?.kind.as_deref());
    let alike = of_image.filter(|it| it.kind.as_deref() == kind);
    let is = |kinds: &[&str]| kinds.contains(&kind.unwrap_or("gp3"));
    let mut disk = Draft::default();
    disk.set("size", size.or_else(|| of_image?.size));
    disk.set("type", kind);
    // Tools write these for types that have no such setting.
    disk.set("iops", iops.or_else(|| alike?.iops).filter(|iops| *iops > 0 && is(&["gp3", "io1", "io2"])));
    disk.set("throughput", throughput.or_else(|| alike?.throughput).filter(|it| *it > 0 && is(&["gp3"])));
    if is(&["io1", "io2"]) {
        disk.require("iops", "the provisioned IOPS, which the template does not give");
    }
    disk.set("encrypted", *encrypted || kms_key_id.is_some());
    disk.set("kmsKeyId", kms_key_id);
    if kind.is_none() {
        disk.note("the template names no type, and new nodes get gp3");
    }
    disk.set("deleteOnTermination", (!delete_on_termination).then_some(false));
    disk
}
