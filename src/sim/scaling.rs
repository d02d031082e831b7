//! What Auto Scaling does by itself: launching, scaling in, keeping instances warm and balancing zones.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use super::world::{Event, Server, World};
use crate::model::ids::{GroupName, InstanceId};
use crate::model::image::ALIAS;
use crate::model::live::{Group, Instance, Launch, LaunchFailure, Lifecycle, Machine, VersionRef};
use crate::model::spec::{InstanceRequirements, MixedInstances};

const REVIEW: Duration = Duration::from_secs(60);
const SHUTDOWN: Duration = Duration::from_secs(30);
const NODE_REMOVAL: Duration = Duration::from_secs(60);
pub const STANDBY: Duration = Duration::from_secs(2);

/// The instances that count toward desired capacity.
pub fn active(group: &Group) -> impl Iterator<Item = &Instance> {
    let counts = |state| matches!(state, Lifecycle::Pending | Lifecycle::InService | Lifecycle::Unknown);
    group.instances.iter().filter(move |instance| counts(instance.state))
}

fn suspended(group: &Group, process: &str) -> bool {
    group.spec.suspended_processes.contains(process)
}

fn count_by_zone<'a>(group: &'a Group, instances: impl Iterator<Item = &'a Instance>) -> BTreeMap<&'a str, usize> {
    let mut counts: BTreeMap<&str, usize> = group.zones.iter().map(|zone| (zone.as_str(), 0)).collect();
    instances.for_each(|instance| *counts.entry(&instance.zone).or_default() += 1);
    counts
}

fn emptiest_zone<'a>(group: &'a Group, instances: impl Iterator<Item = &'a Instance>) -> String {
    let counts = count_by_zone(group, instances);
    group.zones.iter().min_by_key(|zone| counts.get(zone.as_str())).cloned().unwrap_or_default()
}

/// Whether AZRebalance has an instance to move.
fn unbalanced(group: &Group) -> bool {
    let counts = count_by_zone(group, active(group));
    let count = |zone: &str| counts.get(zone).copied().unwrap_or(0);
    let Some(fewest) = group.zones.iter().map(|zone| count(zone)).min() else { return false };
    let misplaced = |it: &Instance| !group.zones.contains(&it.zone) || count(&it.zone) > fewest + 1;
    !["AZRebalance", "Launch", "Terminate"].iter().any(|process| suspended(group, process))
        && active(group).any(|it| it.state == Lifecycle::InService && !it.protected && misplaced(it))
}

impl World {
    /// Moves a group toward its desired capacity.
    pub fn reconcile(&mut self, name: &GroupName) {
        while self.lacks_one(name) && self.launch(name).is_some() {}
        while let Some(victim) = self.scale_in_victim(name) {
            #[cfg(test)]
            self.check_scale_in(name, &victim);
            self.terminate(&victim);
        }
        let Some(group) = self.live.groups.get(name) else { return };
        let needs_review = unbalanced(group);
        if let Some(pool) = group.warm_pool.as_ref().filter(|pool| !pool.deleting && !suspended(group, "Launch")) {
            self.resize_warm_pool(name, pool.spec.size(group.spec.max_size, group.desired_capacity) as usize);
        }
        if needs_review {
            self.review_later(name);
        }
    }

    pub fn review_later(&mut self, name: &GroupName) {
        if self.under_review.insert(name.clone()) {
            self.after(REVIEW, Event::Review(name.clone()));
        }
    }

    pub fn review(&mut self, name: &GroupName) {
        self.under_review.remove(name);
        self.reconcile(name);
        // AZRebalance launches first, and the scale-in that follows picks from the fullest zone.
        if !self.rebalancing.contains_key(name)
            && self.live.groups.get(name).is_some_and(unbalanced)
            && let Some(extra) = self.launch(name)
        {
            self.rebalancing.insert(name.clone(), extra);
        }
    }

    fn lacks_one(&self, name: &GroupName) -> bool {
        self.live.groups.get(name).is_some_and(|group| {
            let room = self.settings.standby_launches_at_max || group.running().count() < group.spec.max_size as usize;
            active(group).count() < group.desired_capacity as usize && room && !suspended(group, "Launch")
        })
    }

    /// The default termination policy: zone balance first, then outdated instances, then any.
    fn scale_in_victim(&mut self, name: &GroupName) -> Option<InstanceId> {
        let group = self.live.groups.get(name)?;
        let allowed = group.desired_capacity as usize + usize::from(self.rebalancing.contains_key(name));
        if active(group).count() <= allowed || suspended(group, "Terminate") {
            return None;
        }
        let (counts, current) = (count_by_zone(group, active(group)), self.resolved_launch(group));
        let candidates = active(group).filter(|it| !it.protected && it.state != Lifecycle::Unknown);
        let rank = |it: &&Instance| {
            let fullness = Reverse(counts.get(it.zone.as_str()));
            (group.zones.contains(&it.zone), fullness, it.launch == current, self.rng.u32(..))
        };
        candidates.min_by_key(rank).map(|instance| instance.id.clone())
    }

    fn resolved_launch(&self, group: &Group) -> Option<Launch> {
        let launch = group.launch.as_ref()?;
        let number = self.live.templates.get(&launch.template).map(|template| template.resolve(launch.version));
        Some(Launch { template: launch.template.clone(), version: number.map_or(launch.version, VersionRef::Number) })
    }

    /// Adds one instance to the group, a warm one if it has any.
    fn launch(&mut self, name: &GroupName) -> Option<InstanceId> {
        let group = self.live.groups.get(name)?;
        let zone = emptiest_zone(group, active(group));
        let warm = self.live.warm_instances.get_mut(name).filter(|warm| !warm.is_empty());
        let promoted = warm.map(|warm| warm.remove(warm.iter().position(|it| it.zone == zone).unwrap_or(0)));
        let boot = if promoted.is_some() { self.settings.boot / 3 } else { self.settings.boot };
        let instance = promoted.or_else(|| self.create_instance(name, zone))?;
        let id = instance.id.clone();
        self.live.groups.get_mut(name)?.instances.push(Instance { state: Lifecycle::Pending, ..instance });
        self.failures.remove(name);
        self.boot(&id, boot);
        Some(id)
    }

    pub fn boot(&mut self, id: &InstanceId, boot: Duration) {
        self.after(boot / 3, Event::InService(id.clone()));
        self.after(boot - boot / 6, Event::Register(id.clone()));
        self.after(boot, Event::Ready(id.clone()));
    }

    /// A machine of the group's current version that is not yet in service. A failure is recorded, and tried again.
    fn create_instance(&mut self, name: &GroupName, zone: String) -> Option<Instance> {
        let group = self.live.groups.get(name)?;
        let (launch, launch_configuration) = (self.resolved_launch(group), group.launch_configuration.clone());
        let instance_type = match self.launchable_type(group) {
            Ok(instance_type) => instance_type,
            Err(failure) => {
                self.failures.insert(name.clone(), (self.now, failure));
                self.review_later(name);
                return None;
            }
        };
        let id = format!("i-{:09x}{:08x}", self.rng.u32(..), self.serial()).into();
        let state = Lifecycle::Warm;
        let instance = Instance { id, zone, instance_type, state, launch, launch_configuration, protected: false };
        self.add_server(name, &instance);
        Some(instance)
    }

    fn launchable_type(&self, group: &Group) -> Result<String, LaunchFailure> {
        let data = group.launch.as_ref().and_then(|launch| self.live.version(launch)).map(|version| &version.data);
        if let Some(profile) = data.and_then(|data| data.instance_profile.as_ref())
            && !self.has_profile(profile)
        {
            return Err(LaunchFailure {
                message: format!("Invalid IAM Instance Profile {profile}"),
                no_capacity: false,
            });
        }
        let types: Vec<String> = match &group.spec.mixed_instances {
            Some(mixed) if !mixed.instance_types.is_empty() => mixed.instance_types.clone(),
            Some(MixedInstances { instance_requirements: Some(required), .. })
                if self.smallest_matching(required).is_some() =>
            {
                Vec::from_iter(self.smallest_matching(required))
            }
            // Of a launch configuration, or a template that was not loaded, only its instances tell.
            _ => Vec::from_iter(
                data.and_then(|data| data.instance_type.clone())
                    .or_else(|| group.instances.last().map(|instance| instance.instance_type.clone())),
            ),
        };
        #[cfg(test)]
        let types = self.launchable(group, data, types)?;
        Ok(types.into_iter().next().unwrap_or_default())
    }

    /// It stands for the cheapest.
    fn smallest_matching(&self, required: &InstanceRequirements) -> Option<String> {
        let (_, types) = self.facts.launch.searches.iter().find(|(search, _)| search.requirements == *required)?;
        types
            .iter()
            .min_by_key(|name| self.facts.instance_types.get(*name).map(|it| (it.vcpus, it.memory_mib)))
            .cloned()
    }

    pub fn add_server(&mut self, group: &GroupName, instance: &Instance) {
        let version = instance.launch.as_ref().and_then(|launch| self.live.version(launch));
        // A range that no VPC uses, so that no loaded node has the same address.
        let address = u32::from(Ipv4Addr::new(240, 0, 0, 1)).saturating_add(self.servers.len() as u32);
        let image = version.and_then(|version| version.data.image_id.as_ref());
        let resolved = image.and_then(|image| self.facts.parameters.get(image.strip_prefix(ALIAS)?));
        let machine = Machine {
            launched: self.now,
            private_ip: Some(Ipv4Addr::from(address).to_string()),
            profile: version.and_then(|version| version.data.instance_profile.clone()),
            group: Some(group.clone()),
            image_id: resolved.or(image).cloned().unwrap_or_default(),
            gone: false,
        };
        self.servers.insert(instance.id.clone(), Server { group: group.clone(), machine, node: None, answers: false });
    }

    pub fn resize_warm_pool(&mut self, name: &GroupName, size: usize) {
        let mut warm = self.live.warm_instances.remove(name).unwrap_or_default();
        for instance in warm.split_off(size.min(warm.len())) {
            self.servers.entry(instance.id).and_modify(|server| server.machine.gone = true);
        }
        while warm.len() < size {
            let zone = self.live.groups.get(name).map(|group| emptiest_zone(group, warm.iter())).unwrap_or_default();
            let Some(instance) = self.create_instance(name, zone) else { break };
            warm.push(instance);
        }
        if let Some(pool) = self.live.groups.get_mut(name).and_then(|group| group.warm_pool.as_mut()) {
            pool.size = u32::try_from(warm.len()).unwrap_or(u32::MAX);
            self.live.warm_instances.insert(name.clone(), warm);
        }
    }

    pub fn advance(&mut self, id: &InstanceId, from: Lifecycle, to: Lifecycle) {
        if let Some(instance) = self.instance_mut(id).filter(|instance| instance.state == from) {
            instance.state = to;
        }
    }

    pub fn enter_service(&mut self, id: &InstanceId) {
        self.advance(id, Lifecycle::Pending, Lifecycle::InService);
        let rebalanced = self.rebalancing.extract_if(.., |_, extra| extra == id).next();
        if let Some((group, _)) = rebalanced {
            #[cfg(test)]
            self.check_rebalance(&group);
            self.reconcile(&group);
        }
    }

    pub fn standby_delay(&self, group: &Group) -> Duration {
        if group.balanced() { self.settings.deregistration } else { STANDBY }
    }

    /// Terminates an instance through Auto Scaling, whatever runs on it.
    pub fn terminate(&mut self, id: &InstanceId) {
        if let Some(instance) = self.instance_mut(id) {
            instance.state = Lifecycle::Leaving;
        }
        #[cfg(test)]
        if self.held_by_hook(id) {
            return;
        }
        self.shut_down(id);
    }

    pub fn shut_down(&mut self, id: &InstanceId) {
        self.servers.entry(id.clone()).and_modify(|server| server.machine.gone = true);
        if let Some(node) = self.node_of(id) {
            self.set_ready(&node, false);
        }
        self.after(SHUTDOWN, Event::Unlist(id.clone()));
        self.after(NODE_REMOVAL, Event::RemoveNode(id.clone()));
    }

    pub fn unlist(&mut self, id: &InstanceId) {
        if let Some(group) = self.servers.get(id).and_then(|server| self.live.groups.get_mut(&server.group)) {
            group.instances.retain(|instance| instance.id != *id);
        }
    }
}
