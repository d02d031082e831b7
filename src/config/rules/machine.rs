//! Images, disks and hardware. EC2 stores a launch template almost unchecked, and only fails at each launch.

use std::ops::RangeInclusive;

use super::{Section, repeats};
use crate::config::file::{Family, Pool, ReservationPreference, RootVolume, Tenancy, VolumeType, spelling};

/// What gp3 gives at any size.
const GP3_IOPS: u32 = 3000;
/// gp3 needs this many IOPS for each MiB a second.
const IOPS_PER_THROUGHPUT: u32 = 4;

pub fn check(pool: &Pool, section: &mut Section) {
    check_image(pool, section);
    check_volume("rootVolume", &pool.root_volume, section);
    if matches!(pool.root_volume.kind, VolumeType::St1 | VolumeType::Sc1) {
        section.error("rootVolume.type", "st1 and sc1 volumes cannot boot", "use gp3");
    }
    for (index, volume) in pool.additional_volumes.iter().enumerate() {
        check_volume(&format!("additionalVolumes[{index}]"), &volume.disk(), section);
    }
    for (index, device) in repeats(pool.additional_volumes.iter().map(|volume| &volume.device)) {
        let path = format!("additionalVolumes[{index}].device");
        section.error(&path, format!("two volumes use the device {device}"), "give each volume a device of its own");
    }
    if pool.tenancy != Tenancy::Default && pool.is_all_spot() {
        section.error(
            "tenancy",
            "dedicated tenancy cannot be used with spotPrice or the market type spot",
            "remove one of the two",
        );
    }
    check_reservation(pool, section);
}

fn check_image(pool: &Pool, section: &mut Section) {
    let Some(version) = &pool.image.version else { return };
    let (is_release, example) = match pool.image.family {
        Family::Al2023 | Family::Al2 => {
            (version.strip_prefix('v').is_some_and(|date| date.len() == 8 && is_number(date)), "v20251103")
        }
        Family::Bottlerocket => {
            let parts: Vec<&str> = version.strip_prefix('v').unwrap_or(version).split('.').collect();
            (parts.len() == 3 && parts.into_iter().all(is_number), "1.50.0")
        }
        Family::Windows2019 | Family::Windows2022 | Family::Windows2025 | Family::Custom => {
            let message = format!("{} has no releases to choose by name", spelling(pool.image.family));
            return section.error("image.version", message, "remove image.version, and choose the image with amiId");
        }
    };
    if !is_release {
        let message = format!("`{version}` is not a release of {}", spelling(pool.image.family));
        section.depending_on(&["family"]).error(
            "image.version",
            message,
            format!("a release is written like {example}"),
        );
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The sizes in GiB that a type comes in.
fn sizes(kind: VolumeType) -> RangeInclusive<u32> {
    match kind {
        VolumeType::Gp3 => 1..=65_536,
        VolumeType::Gp2 => 1..=16_384,
        VolumeType::Io1 => 4..=16_384,
        VolumeType::Io2 => 4..=65_536,
        VolumeType::St1 | VolumeType::Sc1 => 125..=16_384,
        VolumeType::Standard => 1..=1024,
    }
}

/// The IOPS that may be provisioned on a volume of this type and size.
fn iops(volume: &RootVolume) -> Option<RangeInclusive<u32>> {
    let (least, most, per_gib) = match volume.kind {
        VolumeType::Gp3 => (GP3_IOPS, 80_000, 500),
        VolumeType::Io1 => (100, 64_000, 50),
        VolumeType::Io2 => (100, 256_000, 1000),
        VolumeType::Gp2 | VolumeType::St1 | VolumeType::Sc1 | VolumeType::Standard => return None,
    };
    Some(least..=volume.size.saturating_mul(per_gib).clamp(least, most))
}

fn check_volume(path: &str, volume: &RootVolume, section: &mut Section) {
    let kind = spelling(volume.kind);
    let mut error = |key: &str, also: &'static [&'static str], message: String, hint: &str| {
        section.depending_on(also).error(&format!("{path}.{key}"), message, hint);
    };
    let sizes = sizes(volume.kind);
    if !sizes.contains(&volume.size) {
        let message = format!("the size of {kind} volumes is {} to {} GiB", sizes.start(), sizes.end());
        error("size", &["type"], message, "change the size, or use gp3");
    }
    match (volume.provisioned_iops(), iops(volume)) {
        (Some(_), None) => error("iops", &["type"], format!("{kind} volumes take no iops"), "remove it, or use gp3"),
        (Some(asked), Some(range)) if !range.contains(&asked) => {
            let message = format!("{kind} of {} GiB takes {} to {} iops", volume.size, range.start(), range.end());
            error("iops", &["type", "size"], message, "change iops; a larger volume takes more");
        }
        (None, Some(_)) if volume.kind != VolumeType::Gp3 => {
            error("type", &["iops"], format!("{kind} volumes need iops"), "add iops, or use gp3");
        }
        _ => {}
    }
    let needed = volume.throughput.map(|throughput| throughput.saturating_mul(IOPS_PER_THROUGHPUT));
    if needed.is_some() && volume.kind != VolumeType::Gp3 {
        error("throughput", &["type"], format!("{kind} volumes take no throughput"), "remove it, or use gp3");
    } else if let Some(needed) = needed.filter(|needed| *needed > volume.provisioned_iops().unwrap_or(GP3_IOPS)) {
        error(
            "throughput",
            &["iops"],
            format!("this throughput needs {needed} iops"),
            "raise iops or lower throughput",
        );
    }
    if !volume.encrypted && volume.kms_key_id.as_ref().is_some_and(|key| !key.is_empty()) {
        error(
            "kmsKeyId",
            &["encrypted"],
            "kmsKeyId needs an encrypted volume".into(),
            "remove it, or set encrypted to true",
        );
    }
}

fn check_reservation(pool: &Pool, section: &mut Section) {
    const TARGET: &str = "capacityReservation.capacityReservationTarget";
    let Some(reservation) = &pool.capacity_reservation else { return };
    let Some(target) = &reservation.capacity_reservation_target else { return };
    if target.capacity_reservation_id.is_some() == target.capacity_reservation_resource_group_arn.is_some() {
        let message = "a target needs exactly one of capacityReservationId and capacityReservationResourceGroupArn";
        section.depending_on(&["capacityReservationId", "capacityReservationResourceGroupArn"]).error(
            TARGET,
            message,
            "name one reservation, or one group of them",
        );
    }
    let preference = reservation.capacity_reservation_preference;
    if preference.is_some_and(|preference| preference != ReservationPreference::CapacityReservationsOnly) {
        let message = "a target cannot be used with the preferences open and none";
        section.error(TARGET, message, "remove capacityReservationPreference");
    }
    if pool.is_all_spot() {
        section.error(TARGET, "spot instances cannot use a capacity reservation", "remove it, or buy on demand");
    }
}
