//! A node group's disks, hardware and access.

use serde_json::Value;

use super::{Context, capacity, image};
use crate::config::file::WINDOWS_DISK;
use crate::image::family::BOTTLEROCKET_DATA;
use crate::import::draft::{Draft, text};
use crate::import::input::Input;

const DEFAULT_DISK: u64 = 80;
/// Of the published images of Amazon Linux, and Bottlerocket's data disk.
const IMAGES_DISK: u32 = 20;
/// For `io1` and `io2`.
const DEFAULT_IOPS: u64 = 100;

const SWITCHES: [(&str, &str); 4] = [
    ("efaEnabled", "efa"),
    ("ebsOptimized", "ebsOptimized"),
    ("enableDetailedMonitoring", "detailedMonitoring"),
    ("enclaveEnabled", "enclaveOptions.enabled"),
];

pub fn convert(group: &mut Input, context: Context, pool: &mut Draft) {
    for (theirs, ours) in SWITCHES {
        pool.set(ours, group.flag(theirs).filter(|on| *on));
    }
    pool.set("cpuCredits", group.text("cpuCredits").map(|it| it.to_ascii_lowercase()));
    pool.set("placement.groupName", group.take("placement.groupName"));
    if pool.get("efa").is_some() {
        adapters(pool);
    }
    ssh(group, pool);
    security_groups(group, context, pool);
    if group.take("launchTemplate").is_some() {
        pool.require("rootVolume.size", "the size in the launch template");
        return pool.check(format!(
            "`launchTemplate` is not carried over, so the pool lacks its image, disks, user data and security groups; \
             import the live group instead, with --match asg:tag=eks:nodegroup-name={}",
            context.name
        ));
    }
    disks(group, pool);
    let hidden_from_pods = group.flag("disablePodIMDS") == Some(true);
    let needs_tokens = group.flag("disableIMDSv1") != Some(false) || hidden_from_pods;
    pool.set("metadataOptions.httpTokens", if needs_tokens { "required" } else { "optional" });
    pool.set("metadataOptions.httpPutResponseHopLimit", if hidden_from_pods { 1 } else { 2 });
}

/// What eksctl made for a group with Elastic Fabric Adapters goes with its stack.
fn adapters(pool: &mut Draft) {
    // EC2 places the nodes of a Capacity Block itself.
    if !capacity::is_capacity_block(pool) {
        let create = "aws ec2 create-placement-group --strategy cluster --group-name NAME";
        pool.require("placement.groupName", &format!("eksctl made one for `efaEnabled`; make yours with `{create}`"));
    }
    pool.note("EFA needs a security group that allows all traffic from and to itself, as eksctl's did");
}

fn ssh(group: &mut Input, pool: &mut Draft) {
    let allowed = group.flag("ssh.allow");
    let name = group.take("ssh.publicKeyName");
    let [path, key] = ["ssh.publicKeyPath", "ssh.publicKey"].map(|key| group.take(key));
    group.take("ssh.sourceSecurityGroupIds");
    if !allowed.unwrap_or(name.is_some() || path.is_some() || key.is_some()) {
        return;
    }
    pool.set("keyName", name);
    pool.require(
        "keyName",
        "a key pair for `ssh`, or remove the line; the one that eksctl imported goes with its group",
    );
    pool.note("eksctl opened port 22 for `ssh`; list a group that does so in securityGroupIds");
}

/// eksctl lets its shared group and the cluster's own talk to each other, so the latter stands in for it.
fn security_groups(group: &mut Input, context: Context, pool: &mut Draft) {
    let [shared, local] =
        ["withShared", "withLocal"].map(|it| group.flag(&format!("securityGroups.{it}")) != Some(false));
    let mut ids = group.read("securityGroups.attachIDs", |ids| ids.as_array().cloned()).unwrap_or_default();
    match (shared, &context.cluster.shared_security_group) {
        _ if context.managed => {}
        (true, Some(id)) => ids.push(Value::from(id.as_str())),
        (true, None) => pool.note(
            "nodes get the EKS cluster's security group, not the shared and local ones that eksctl makes; add the \
             shared one to securityGroupIds if rules elsewhere name it",
        ),
        (false, _) if !local && !ids.is_empty() => pool.set("clusterSecurityGroup", false),
        (false, _) => pool.check(
            "`securityGroups.withShared: false` is not carried over: nodes get the cluster's security group, which \
             lets in every other node; give them their own, with `clusterSecurityGroup: false`"
                .to_owned(),
        ),
    }
    pool.set("securityGroupIds", ids);
}

fn disks(group: &mut Input, pool: &mut Draft) {
    let family = image::family(pool).to_owned();
    let usual: &[&str] = if family == "Bottlerocket" { &[BOTTLEROCKET_DATA] } else { &["/dev/xvda", "/dev/sda1"] };
    group.read("volumeName", |name| usual.contains(&text(name)?.as_str()).then_some(()));
    disk(group, "rootVolume.", pool);
    // With a size of 0 eksctl leaves the disk as the image has it.
    if pool.get("rootVolume.size").is_some_and(|size| *size == 0) {
        pool.unset("rootVolume.size");
        let published = if family.starts_with("Windows") { WINDOWS_DISK } else { IMAGES_DISK };
        pool.set("rootVolume.size", (!image::is_own(pool)).then_some(published));
        pool.require("rootVolume.size", "the size of the image's own disk, which `volumeSize: 0` stands for");
    }
    let more = group.each("additionalVolumes", pool, |theirs, ours| {
        theirs.carry(&[("volumeName", "device"), ("snapshotID", "snapshotId")], ours);
        ours.require("device", "the disk's device name");
        disk(theirs, "", ours);
    });
    pool.set("additionalVolumes", more);
}

/// eksctl passes on IOPS and throughput only to the types that take them.
fn disk(theirs: &mut Input, section: &str, ours: &mut Draft) {
    let key = |name: &str| format!("{section}{name}");
    ours.set(&key("size"), theirs.take("volumeSize").unwrap_or(DEFAULT_DISK.into()));
    let kind = theirs.text("volumeType");
    let (iops, throughput) = (theirs.take("volumeIOPS"), theirs.take("volumeThroughput"));
    match kind.as_deref() {
        None | Some("gp3") => {
            ours.set(&key("iops"), iops);
            ours.set(&key("throughput"), throughput);
        }
        Some("io1" | "io2") => ours.set(&key("iops"), iops.unwrap_or(DEFAULT_IOPS.into())),
        Some(_) => {}
    }
    ours.set(&key("type"), kind);
    ours.set(&key("kmsKeyId"), theirs.take("volumeKmsKeyID"));
    ours.set(&key("encrypted"), theirs.flag("volumeEncrypted").unwrap_or(false));
}
