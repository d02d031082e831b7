//! A managed instance group, read as the model's group.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;

use super::lineage;
use super::wire::{self, Managed, Manager};
use crate::model::ids::{GroupName, InstanceId};
use crate::model::live::{Group, Instance, Launch, LaunchFailure, Lifecycle, Machine, VersionRef};
use crate::model::spec::{GroupSpec, TemplateData};

pub const ONLY_VERSION: u64 = 1;

pub struct Mig {
    pub path: String,
    pub instances: Vec<Managed>,
    manager: Manager,
    /// Maps the name of each VM that has a replacement to the replacement's name.
    standby: BTreeMap<String, String>,
}

impl Mig {
    pub fn new(path: String, manager: Manager, instances: Vec<Managed>) -> Self {
        let counted = instances.iter().filter(|it| !is_leaving(it) && !is_parked(it)).map(|it| it.name.as_str());
        let standby = lineage::replaced(&manager.base_instance_name, &counted.collect());
        Self { path, instances, manager, standby }
    }

    pub fn successor_of(&self, instance: &Managed) -> String {
        lineage::successor(&self.manager.base_instance_name, &instance.name)
    }

    pub fn state(&self, instance: &Managed) -> Lifecycle {
        match instance.current_action.as_str() {
            _ if is_leaving(instance) => Lifecycle::Leaving,
            _ if is_parked(instance) => Lifecycle::Warm,
            _ if self.standby.contains_key(&instance.name) => Lifecycle::Standby,
            "NONE" | "REFRESHING" => Lifecycle::InService,
            "CREATING"
            | "CREATING_WITHOUT_RETRIES"
            | "RECREATING"
            | "RESTARTING"
            | "RESUMING"
            | "STARTING"
            | "VERIFYING" => Lifecycle::Pending,
            _ => Lifecycle::Unknown,
        }
    }

    pub fn templates_in_use(&self) -> BTreeSet<String> {
        self.instances.iter().filter_map(Managed::template).map(str::to_owned).collect()
    }

    /// `versions` overrides the group's own template. Of several, the one without a size takes the rest.
    fn template(&self) -> Option<&str> {
        let versions = &self.manager.versions;
        match versions.iter().find(|it| it.target_size.is_none()).or(versions.first()) {
            Some(version) => version.template(),
            None => wire::path_of(self.manager.instance_template.as_deref()?),
        }
    }

    /// The group without its minimum and maximum, which come from the file. A VM that is yet to be created counts only
    /// towards desired capacity.
    pub fn group(&self, templates: &BTreeMap<String, TemplateData>) -> Group {
        let existing = self.instances.iter().filter(|it| !is_owed(it) && self.state(it) != Lifecycle::Warm);
        let instances: Vec<Instance> = existing.filter_map(|it| self.instance(it, templates)).collect();
        let spread = self.manager.distribution_policy.zones.iter().filter_map(|it| it.zone.rsplit('/').next());
        let own = self.path.split_once("/zones/").and_then(|(_, rest)| rest.split('/').next());
        let standby = u32::try_from(self.standby.len()).unwrap_or(u32::MAX);
        Group {
            name: self.path.as_str().into(),
            // Redistribution is Compute Engine's rebalancing, and a group that has it on is unrollable.
            spec: GroupSpec { suspended_processes: ["AZRebalance".to_owned()].into(), ..GroupSpec::default() },
            launch: self.template().map(launch),
            desired_capacity: self.manager.target_size.saturating_sub(standby),
            zones: spread.chain(own).map(str::to_owned).collect(),
            instances,
            replacements: self.replacements(),
            unrollable: self.obstacle().map(str::to_owned),
            ..Group::default()
        }
    }

    /// Includes replacements that are yet to be created, since deleting one returns the old VM to service.
    fn replacements(&self) -> BTreeMap<InstanceId, InstanceId> {
        let ids: BTreeMap<&String, InstanceId> = self.instances.iter().map(|it| (&it.name, it.handle())).collect();
        self.standby.iter().filter_map(|(old, new)| Some((ids.get(old)?.clone(), ids.get(new)?.clone()))).collect()
    }

    fn instance(&self, instance: &Managed, templates: &BTreeMap<String, TemplateData>) -> Option<Instance> {
        let template = instance.template();
        // A VM on any of the group's versions counts as current.
        let wanted = self.manager.versions.iter().any(|version| version.template() == template);
        Some(Instance {
            id: instance.id()?,
            zone: instance.zone()?.to_owned(),
            instance_type: template.and_then(|path| templates.get(path)?.instance_type.clone()).unwrap_or_default(),
            state: self.state(instance),
            launch: if wanted { self.template() } else { template }.map(launch),
            launch_configuration: None,
            protected: false,
        })
    }

    /// What would make Compute Engine remove VMs undrained, or make a replacement differ from what it replaces.
    pub fn obstacle(&self) -> Option<&'static str> {
        let manager = &self.manager;
        let redistributes = self.path.contains("/regions/")
            && manager.distribution_policy.zones.len() != 1
            && manager.update_policy.instance_redistribution_type != "NONE";
        // `createInstances` leaves an empty per-instance config, so only one that holds something counts.
        let holds = |state: &BTreeMap<String, Value>| {
            state.values().any(|it| it.as_object().is_some_and(|kept| !kept.is_empty()))
        };
        let stateful = holds(&manager.stateful_policy.preserved_state)
            || self.instances.iter().any(|it| holds(&it.preserved_state_from_config));
        let wakes = manager.standby_policy.mode == "SCALE_OUT_POOL"
            && (manager.target_stopped_size > 0 || manager.target_suspended_size > 0);
        let obstacles = [
            (
                manager.base_instance_name.len() > 57,
                "its base instance name leaves too little room to name replacements apart; shorten it",
            ),
            (
                manager.update_policy.r#type == "PROACTIVE",
                "its update policy is PROACTIVE, so Compute Engine replaces its VMs undrained; make it OPPORTUNISTIC",
            ),
            (
                redistributes,
                "a rollout would set off its instance redistribution, which deletes VMs undrained; set \
                 instanceRedistributionType to NONE",
            ),
            (
                manager.status.autoscaler.is_some(),
                "it has a Compute Engine autoscaler, which would undo a surge by deleting VMs undrained; remove that",
            ),
            (manager.versions.len() > 1, "it has several versions, so a replacement could be of either; keep one"),
            (stateful, "it is stateful, and a replacement would not get the old VM's disks, addresses or metadata"),
            (wakes, "its standby pool could answer a surge with an outdated VM; set the standby policy to MANUAL"),
        ];
        obstacles.into_iter().find_map(|(applies, why)| applies.then_some(why))
    }

    pub fn launch_failure(&self) -> Option<LaunchFailure> {
        let mut attempts = self.instances.iter().filter(|it| is_owed(it)).map(|it| &it.last_attempt.errors);
        let failed = attempts.find(|it| !it.errors.is_empty())?;
        let no_capacity =
            failed.errors.iter().all(|it| it.code.contains("RESOURCE_POOL_EXHAUSTED") || it.code == "QUOTA_EXCEEDED");
        Some(LaunchFailure { message: failed.text(), no_capacity })
    }
}

fn is_leaving(instance: &Managed) -> bool {
    matches!(instance.current_action.as_str(), "DELETING" | "ABANDONING")
}

/// Stopped or suspended on purpose, and so no part of `targetSize`.
fn is_parked(instance: &Managed) -> bool {
    matches!(instance.target_status.as_str(), "STOPPED" | "SUSPENDED")
}

fn is_owed(instance: &Managed) -> bool {
    let failing = !instance.last_attempt.errors.errors.is_empty();
    instance.current_action.starts_with("CREATING")
        && instance.instance_status.as_deref().is_none_or(|status| failing && status != "RUNNING")
}

fn launch(template: &str) -> Launch {
    Launch { template: template.to_owned(), version: VersionRef::Number(ONLY_VERSION) }
}

pub fn template(template: wire::Template) -> TemplateData {
    let wire::Properties { machine_type, disks } = template.properties;
    let image = disks.into_iter().find(|disk| disk.boot).and_then(|disk| disk.initialize_params.source_image);
    let image_id = image.and_then(|url| url.rsplit('/').next().map(str::to_owned));
    TemplateData { instance_type: machine_type, image_id, ..TemplateData::default() }
}

/// What a group last said it was doing to a VM. The VM itself cannot tell being deleted from being stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Course {
    /// The VM may not exist yet.
    Creating,
    Deleting,
    Neither,
}

impl Course {
    pub fn of(instance: &Managed) -> Self {
        match instance.current_action.as_str() {
            "CREATING" | "CREATING_WITHOUT_RETRIES" | "RECREATING" => Self::Creating,
            "DELETING" => Self::Deleting,
            _ => Self::Neither,
        }
    }
}

/// `vm` is `None` for one that does not exist. A stopped VM can start again, so it is not `gone`.
pub fn machine(vm: Option<wire::Vm>, course: Course, group: GroupName, image_id: String) -> Option<Machine> {
    let deleted = Machine {
        launched: Timestamp::UNIX_EPOCH,
        private_ip: None,
        image_id,
        group: Some(group),
        profile: None,
        gone: true,
    };
    let Some(vm) = vm else { return (course != Course::Creating).then_some(deleted) };
    Some(Machine {
        launched: vm.last_start_timestamp.unwrap_or(vm.creation_timestamp),
        private_ip: vm.network_interfaces.into_iter().find_map(|it| it.address),
        gone: course == Course::Deleting,
        ..deleted
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn managed(name: &str, action: &str, zone: Option<&str>) -> Managed {
        let instance = zone.map(|zone| format!("projects/shop/zones/{zone}/instances/{name}"));
        Managed { name: name.into(), instance, current_action: action.into(), ..Managed::default() }
    }

    #[test]
    fn a_standby_vm_has_its_replacement_until_that_is_being_deleted() {
        let new = lineage::successor("web", "web-1");
        for (action, zone, expected) in [
            ("NONE", Some("b"), Some(format!("b/{new}"))),
            ("CREATING", Some("b"), Some(format!("b/{new}"))),
            ("CREATING", None, Some(format!("-/{new}"))),
            ("DELETING", Some("b"), None),
        ] {
            let manager = Manager { base_instance_name: "web".into(), ..Manager::default() };
            let vms = vec![managed("web-1", "NONE", Some("a")), managed(&new, action, zone)];
            let group = Mig::new(String::new(), manager, vms).group(&BTreeMap::new());
            assert_eq!(group.instances[0].state == Lifecycle::Standby, expected.is_some());
            assert_eq!(
                Vec::from_iter(group.replacements),
                Vec::from_iter(expected.map(|id| ("a/web-1".into(), id.into())))
            );
        }
    }

    #[test]
    fn a_vm_is_gone_once_it_is_being_deleted_but_not_before_it_is_created() {
        for (action, exists, gone) in [
            ("NONE", true, Some(false)),
            ("STOPPING", true, Some(false)),
            ("ABANDONING", true, Some(false)),
            ("DELETING", true, Some(true)),
            ("DELETING", false, Some(true)),
            ("NONE", false, Some(true)),
            ("CREATING", false, None),
            ("RECREATING", false, None),
        ] {
            let vm =
                exists.then(|| serde_json::from_value(json!({"creationTimestamp": "2026-01-01T00:00:00Z"})).unwrap());
            let read = machine(vm, Course::of(&managed("web-1", action, None)), "web".into(), String::new());
            assert_eq!(read.map(|it| it.gone), gone, "{action} {exists}");
        }
    }
}
