//! Nothing crosses from one of AWS's partitions to another.

use super::{Report, Section};
use crate::config::file::{File, Pool};
use crate::model::partition::Partition;

const ADDON: &str = "addons.clusterAutoscaler";

pub fn check(file: &File, report: &mut Report) {
    let top = &mut report.top();
    let Some(partition) = Partition::find(&file.region) else {
        let message = format!("region {} is in no AWS partition that poolwright knows", file.region);
        return top.error("region", message, "correct it; a new partition takes a new release");
    };
    let addon = &file.addons.cluster_autoscaler;
    if partition.isolated && addon.enabled && addon.deploy && addon.image.is_none() {
        let message = format!("nodes in {} cannot reach the registry of cluster-autoscaler's image", partition.id);
        let hint = format!("copy the image to a registry of yours, and name it in {ADDON}.image");
        top.depending_on(&["image", "deploy"]).error(&format!("{ADDON}.enabled"), message, hint);
    }
    let check = |section: &mut Section, path: &str, arn: &str| {
        if let Some(other) = partition.other_in(arn) {
            let message = format!("this ARN is in partition {other}, and the file's region is in {}", partition.id);
            section.depending_on(&["region"]).error(path, message, format!("start it with arn:{}:", partition.id));
        }
    };
    let at_top = [
        ("assumeRoleArn".to_owned(), &file.assume_role_arn),
        (format!("{ADDON}.iam.roleArn"), &addon.iam.role_arn),
        (format!("{ADDON}.iam.permissionsBoundary"), &addon.iam.permissions_boundary),
    ];
    for (path, arn) in at_top {
        arn.iter().for_each(|arn| check(top, &path, arn));
    }
    report.each_pool(|pool, section| each_arn(pool, |path, arn| check(section, path, arn)));
}

fn each_arn(pool: &Pool, mut visit: impl FnMut(&str, &str)) {
    let mut at = |path: &str, arn: Option<&String>| arn.into_iter().for_each(|arn| visit(path, arn));
    at("iam.instanceProfile.arn", pool.iam.instance_profile.as_ref().map(|profile| &profile.arn));
    at("iam.role.permissionsBoundary", pool.iam.role.permissions_boundary.as_ref());
    at("rootVolume.kmsKeyId", pool.root_volume.kms_key_id.as_ref());
    at("capacityReservation.capacityReservationTarget.capacityReservationResourceGroupArn", reservation_group(pool));
    for (index, policy) in pool.iam.role.managed_policies.iter().enumerate() {
        at(&format!("iam.role.managedPolicies[{index}].arn"), Some(&policy.arn));
    }
    for (index, statement) in pool.iam.policy.statements.iter().enumerate() {
        for (key, list) in [("resources", &statement.resources), ("notResources", &statement.not_resources)] {
            for (position, arn) in list.iter().enumerate() {
                at(&format!("iam.policy.statements[{index}].{key}[{position}]"), Some(arn));
            }
        }
    }
    for (index, volume) in pool.additional_volumes.iter().enumerate() {
        at(&format!("additionalVolumes[{index}].kmsKeyId"), volume.kms_key_id.as_ref());
    }
    for (index, arn) in pool.target_group.iter().flat_map(|group| &group.arns).enumerate() {
        at(&format!("targetGroup.arns[{index}]"), Some(arn));
    }
    for (index, hook) in pool.auto_scaling_group.lifecycle_hooks.iter().enumerate() {
        for (key, arn) in [("roleArn", &hook.role_arn), ("notificationTargetArn", &hook.notification_target_arn)] {
            at(&format!("autoScalingGroup.lifecycleHooks[{index}].{key}"), arn.as_ref());
        }
    }
}

fn reservation_group(pool: &Pool) -> Option<&String> {
    let target = pool.capacity_reservation.as_ref()?.capacity_reservation_target.as_ref()?;
    target.capacity_reservation_resource_group_arn.as_ref()
}
