//! A node group's image, disks and boot settings.

use serde_json::json;

use crate::import::draft::{Draft, text};
use crate::import::input::{Input, Renames};

const SAME: Renames = &[
    ("placement.groupName", "placement.groupName"),
    ("capacityReservation.capacityReservationPreference", "capacityReservation.capacityReservationPreference"),
    (
        "capacityReservation.capacityReservationTarget.capacityReservationID",
        "capacityReservation.capacityReservationTarget.capacityReservationId",
    ),
    (
        "capacityReservation.capacityReservationTarget.capacityReservationResourceGroupARN",
        "capacityReservation.capacityReservationTarget.capacityReservationResourceGroupArn",
    ),
];

const DISK: Renames = &[
    ("volumeSize", "size"),
    ("volumeType", "type"),
    ("volumeIOPS", "iops"),
    ("volumeThroughput", "throughput"),
    ("volumeKmsKeyID", "kmsKeyId"),
];

pub fn convert(group: &mut Input, pool: &mut Draft) {
    group.carry(SAME, pool);
    let family = image(group, pool);
    boot(group, family, pool);
    disk(group, "rootVolume.", pool);
    let more = group.each("additionalVolumes", pool, |theirs, ours| {
        theirs.carry(&[("volumeName", "device"), ("snapshotID", "snapshotId")], ours);
        disk(theirs, "", ours);
    });
    pool.set("additionalVolumes", more);
    pool.set("efa", group.flag("efaEnabled").filter(|on| *on));
    if group.flag("ssh.allow") != Some(false) {
        pool.set("keyName", group.take("ssh.publicKeyName"));
    }
    if pool.get("keyName").is_some() {
        pool.note("eksctl opened port 22 for `ssh`; list a group that does so in securityGroupIds");
    }
    let hidden_from_pods = group.flag("disablePodIMDS") == Some(true);
    let needs_tokens = group.flag("disableIMDSv1") != Some(false) || hidden_from_pods;
    pool.set("metadataOptions.httpTokens", if needs_tokens { "required" } else { "optional" });
    pool.set("metadataOptions.httpPutResponseHopLimit", if hidden_from_pods { 1 } else { 2 });
}

/// Gives the family, as we spell it.
fn image(group: &mut Input, pool: &mut Draft) -> &'static str {
    let theirs = group.text("amiFamily").unwrap_or_else(|| "AmazonLinux2023".to_owned());
    let (family, variant) = match theirs.to_ascii_lowercase().as_str() {
        "amazonlinux2023" => ("AL2023", None),
        "amazonlinux2" => ("AL2", None),
        "bottlerocket" => ("Bottlerocket", None),
        "windowsserver2019corecontainer" => ("Windows2019", None),
        "windowsserver2019fullcontainer" => ("Windows2019", Some("full")),
        "windowsserver2022corecontainer" => ("Windows2022", None),
        "windowsserver2022fullcontainer" => ("Windows2022", Some("full")),
        "windowsserver2025corecontainer" => ("Windows2025", None),
        "windowsserver2025fullcontainer" => ("Windows2025", Some("full")),
        _ => ("Custom", None),
    };
    pool.set("image.family", family);
    pool.set("image.variant", variant);
    group.read("ami", |value| (value == "auto" || value == "auto-ssm").then_some(()));
    pool.set("amiId", group.read("ami", |value| text(value).filter(|id| id.starts_with("ami-"))));
    if family == "Custom" {
        pool.require("amiId", &format!("an image of {theirs}, which poolwright does not look up"));
        pool.ask("userData", &format!("what joins a node of {theirs} to the cluster"));
    }
    family
}

/// A key that the family does not take is left in the input, and so reported.
fn boot(group: &mut Input, family: &str, pool: &mut Draft) {
    if family == "Bottlerocket" {
        pool.set("bottlerocket.settings", group.map("bottlerocket.settings"));
        pool.set("bottlerocket.settings.kubernetes.max-pods", group.number("maxPodsPerNode"));
        pool.set(
            "bottlerocket.settings.host-containers.admin.enabled",
            group.flag("bottlerocket.enableAdminContainer"),
        );
    } else if family != "Custom" {
        pool.set("preBootstrapCommands", group.texts("preBootstrapCommands"));
        pool.set("kubelet.flags", group.number("maxPodsPerNode").map(|pods| json!([format!("--max-pods={pods}")])));
    }
    if family == "AL2023" {
        pool.set("kubelet.config", group.map("kubeletExtraConfig"));
    }
}

fn disk(theirs: &mut Input, section: &str, ours: &mut Draft) {
    for (their_key, our_key) in DISK {
        ours.set(&format!("{section}{our_key}"), theirs.take(their_key));
    }
    ours.or(&format!("{section}size"), 80);
    ours.set(&format!("{section}encrypted"), theirs.flag("volumeEncrypted").unwrap_or(false));
}
