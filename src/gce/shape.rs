//! A managed instance group, read as the model's group.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::lineage;
use super::wire::{self, Managed, Manager};
use crate::model::ids::GroupName;
use crate::model::live::{Group, Instance, Launch, LaunchFailure, Lifecycle, Machine, VersionRef};
use crate::model::spec::{GroupSpec, TemplateData};

pub const ONLY_VERSION: u64 = 1;

pub struct Mig {
    pub path: String,
    pub instances: Vec<Managed>,
    manager: Manager,
    /// The names of the VMs that have a replacement.
    standby: BTreeSet<String>,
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
            _ if self.standby.contains(&instance.name) => Lifecycle::Standby,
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

    /// Without bounds, which are the file's. A VM that is yet to be created is left out, as a launch that is owed.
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
            unrollable: self.obstacle().map(str::to_owned),
            ..Group::default()
        }
    }

    fn instance(&self, instance: &Managed, templates: &BTreeMap<String, TemplateData>) -> Option<Instance> {
        let template = instance.template();
        // A VM on any of the group's versions is as the group wants it.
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

/// A VM that has been deleted cannot be read at all, and a stopped one can start again, so none is `gone`.
pub fn machine(vm: wire::Vm, group: GroupName, image_id: String) -> Machine {
    Machine {
        launched: vm.last_start_timestamp.unwrap_or(vm.creation_timestamp),
        private_ip: vm.network_interfaces.into_iter().find_map(|it| it.address),
        image_id,
        group: Some(group),
        profile: None,
        gone: false,
    }
}
