//! Writes to a group, and the ones that Auto Scaling refuses.

use std::collections::BTreeSet;

use super::nodes::HEALTH_CHECK;
use super::scaling::STANDBY;
use super::world::{Event, World};
use super::{refusal, refuse_if};
use crate::model::ids::{GroupName, InstanceId};
use crate::model::image::ALIAS;
use crate::model::live::{Group, Launch, Lifecycle, WarmPool};
use crate::model::marks::GROUP_TAG_LIMIT;
use crate::model::spec::{GroupSpec, GroupTags, Hooks, MixedInstances};
use crate::model::write::{BALANCERS_PER_CALL, GroupUpdate, GroupWrite, PROTECTIONS_PER_CALL, TAGS_PER_CALL};
use crate::ports::{Error, ErrorKind, Result};

const HOOK_LIMIT: usize = 50;

fn action(write: &GroupWrite) -> &'static str {
    match write {
        GroupWrite::Create { .. } => "autoscaling:CreateAutoScalingGroup",
        GroupWrite::Update(_) => "autoscaling:UpdateAutoScalingGroup",
        GroupWrite::PutTags(_) => "autoscaling:CreateOrUpdateTags",
        GroupWrite::DeleteTags(_) => "autoscaling:DeleteTags",
        GroupWrite::SuspendProcesses(_) => "autoscaling:SuspendProcesses",
        GroupWrite::ResumeProcesses(_) => "autoscaling:ResumeProcesses",
        GroupWrite::EnableMetrics(_) => "autoscaling:EnableMetricsCollection",
        GroupWrite::DisableMetrics(_) => "autoscaling:DisableMetricsCollection",
        GroupWrite::AttachTargetGroups(_) => "autoscaling:AttachLoadBalancerTargetGroups",
        GroupWrite::DetachTargetGroups(_) => "autoscaling:DetachLoadBalancerTargetGroups",
        GroupWrite::AttachLoadBalancers(_) => "autoscaling:AttachLoadBalancers",
        GroupWrite::DetachLoadBalancers(_) => "autoscaling:DetachLoadBalancers",
        GroupWrite::PutHook(..) => "autoscaling:PutLifecycleHook",
        GroupWrite::DeleteHook(_) => "autoscaling:DeleteLifecycleHook",
        GroupWrite::PutWarmPool(_) => "autoscaling:PutWarmPool",
        GroupWrite::DeleteWarmPool => "autoscaling:DeleteWarmPool",
        GroupWrite::EnterStandby(_) => "autoscaling:EnterStandby",
        GroupWrite::ExitStandby(_) => "autoscaling:ExitStandby",
        GroupWrite::Terminate { .. } => "autoscaling:TerminateInstanceInAutoScalingGroup",
        GroupWrite::Protect { .. } => "autoscaling:SetInstanceProtection",
        GroupWrite::Delete => "autoscaling:DeleteAutoScalingGroup",
    }
}

fn removes(write: &GroupWrite) -> bool {
    use GroupWrite::{
        Delete, DeleteHook, DeleteTags, DeleteWarmPool, DetachLoadBalancers, DetachTargetGroups, Terminate,
    };
    matches!(
        write,
        Delete
            | DeleteHook(_)
            | DeleteTags(_)
            | DeleteWarmPool
            | DetachLoadBalancers(_)
            | DetachTargetGroups(_)
            | Terminate { .. }
    )
}

fn check_list(action: &str, length: usize, limit: usize) -> Result<()> {
    refuse_if(length == 0, action, "the list is empty")?;
    refuse_if(length > limit, action, &format!("one call takes at most {limit} items"))
}

fn check_tags(action: &str, present: &GroupTags, added: &GroupTags) -> Result<()> {
    for (key, tag) in added {
        refuse_if(key.starts_with("aws:"), action, "tag keys that start with aws: are reserved")?;
        refuse_if(key.chars().count() > 128 || tag.value.chars().count() > 256, action, "a tag is too long")?;
    }
    let keys: BTreeSet<_> = present.keys().chain(added.keys()).filter(|key| !key.starts_with("aws:")).collect();
    refuse_if(keys.len() > GROUP_TAG_LIMIT, action, &format!("a group takes at most {GROUP_TAG_LIMIT} tags"))
}

/// Adds `items` to `set`, or takes them out.
fn edit(action: &str, set: &mut BTreeSet<String>, items: &BTreeSet<String>, add: bool, limit: usize) -> Result<()> {
    check_list(action, items.len(), limit)?;
    *set = if add { &*set | items } else { &*set - items };
    Ok(())
}

fn protect(action: &str, group: &mut Group, ids: &BTreeSet<InstanceId>, protected: bool) -> Result<()> {
    check_list(action, ids.len(), PROTECTIONS_PER_CALL)?;
    for id in ids {
        let state = group.instances.iter().find(|instance| instance.id == *id).map(|instance| instance.state);
        let settled = matches!(state, Some(Lifecycle::InService | Lifecycle::EnteringStandby | Lifecycle::Standby));
        refuse_if(!settled, action, &format!("The instance {id} is not in InService or EnteringStandby or Standby"))?;
    }
    group.instances.iter_mut().filter(|it| ids.contains(&it.id)).for_each(|it| it.protected = protected);
    Ok(())
}

impl World {
    pub fn write_group(&mut self, name: &GroupName, write: &GroupWrite) -> Result<()> {
        #[cfg(test)]
        self.note_our_write(name, write);
        self.apply_to_group(name, write)?;
        #[cfg(test)]
        self.check_node_groups();
        self.reconcile(name);
        Ok(())
    }

    fn apply_to_group(&mut self, name: &GroupName, write: &GroupWrite) -> Result<()> {
        let action = action(write);
        let Some(group) = self.live.groups.get_mut(name) else {
            return match write {
                GroupWrite::Create { spec, launch, tags, hooks } => {
                    self.create(action, name, spec, launch, tags, hooks)
                }
                _ => refuse_if(!removes(write), action, &format!("AutoScalingGroup name not found - {name}")),
            };
        };
        let (spec, any, balancers) = (&mut group.spec, usize::MAX, BALANCERS_PER_CALL);
        match write {
            GroupWrite::Create { .. } => return Err(refusal(action, format!("a group named {name} already exists"))),
            GroupWrite::Update(update) => self.update(action, name, update)?,
            GroupWrite::PutTags(tags) => {
                check_list(action, tags.len(), TAGS_PER_CALL)?;
                check_tags(action, &group.tags, tags)?;
                group.tags.extend(tags.clone());
            }
            GroupWrite::DeleteTags(keys) => {
                check_list(action, keys.len(), TAGS_PER_CALL)?;
                group.tags.retain(|key, _| !keys.contains(key));
            }
            GroupWrite::SuspendProcesses(set) => edit(action, &mut spec.suspended_processes, set, true, any)?,
            GroupWrite::ResumeProcesses(set) => edit(action, &mut spec.suspended_processes, set, false, any)?,
            GroupWrite::EnableMetrics(set) => edit(action, &mut spec.metrics, set, true, any)?,
            GroupWrite::DisableMetrics(set) => edit(action, &mut spec.metrics, set, false, any)?,
            GroupWrite::AttachTargetGroups(set) => edit(action, &mut spec.target_groups, set, true, balancers)?,
            GroupWrite::DetachTargetGroups(set) => edit(action, &mut spec.target_groups, set, false, balancers)?,
            GroupWrite::AttachLoadBalancers(set) => edit(action, &mut spec.load_balancers, set, true, balancers)?,
            GroupWrite::DetachLoadBalancers(set) => edit(action, &mut spec.load_balancers, set, false, balancers)?,
            GroupWrite::PutHook(key, hook) => {
                let hooks = self.live.hooks.entry(name.clone()).or_default();
                refuse_if(hooks.len() >= HOOK_LIMIT && !hooks.contains_key(key), action, "too many hooks")?;
                hooks.insert(key.clone(), hook.clone());
            }
            GroupWrite::DeleteHook(key) => {
                self.live.hooks.entry(name.clone()).or_default().remove(key);
            }
            GroupWrite::PutWarmPool(pool) => {
                let (launch, mixed) = (group.launch.clone(), spec.mixed_instances.clone());
                self.check_warmable(action, launch.as_ref(), mixed.as_ref())?;
                let size = self.live.warm_instances.get(name).map_or(0, Vec::len) as u32;
                self.set_warm_pool(name, Some(WarmPool { spec: pool.clone(), size, deleting: false }));
            }
            GroupWrite::DeleteWarmPool => {
                self.set_warm_pool(name, None);
                self.resize_warm_pool(name, 0);
            }
            GroupWrite::EnterStandby(id) => self.enter_standby(action, name, id)?,
            GroupWrite::ExitStandby(id) => self.exit_standby(action, name, id)?,
            GroupWrite::Terminate { instance, decrement } => self.terminate_member(action, instance, *decrement)?,
            GroupWrite::Protect { instances, protected } => protect(action, group, instances, *protected)?,
            GroupWrite::Delete => {
                refuse_if(!group.instances.is_empty(), action, "there are still instances in the group")?;
                refuse_if(group.warm_pool.is_some(), action, "the group still has a warm pool")?;
                self.live.groups.remove(name);
                self.live.hooks.remove(name);
                self.failures.remove(name);
                self.siblings.remove(name);
            }
        }
        Ok(())
    }

    fn set_warm_pool(&mut self, name: &GroupName, pool: Option<WarmPool>) {
        self.live.groups.entry(name.clone()).and_modify(|group| group.warm_pool = pool);
    }

    fn create(
        &mut self,
        action: &str,
        name: &GroupName,
        spec: &GroupSpec,
        launch: &Launch,
        tags: &GroupTags,
        hooks: &Hooks,
    ) -> Result<()> {
        refuse_if(spec.min_size > spec.max_size, action, "Max bound must be greater than or equal to min bound")?;
        refuse_if(hooks.len() > HOOK_LIMIT, action, "too many hooks")?;
        refuse_if(tags.len() > TAGS_PER_CALL, action, "too many tags for one call")?;
        check_tags(action, &GroupTags::new(), tags)?;
        self.check_launch(action, launch)?;
        let group = Group {
            name: name.clone(),
            spec: GroupSpec { metrics: BTreeSet::new(), suspended_processes: BTreeSet::new(), ..spec.clone() },
            launch: Some(launch.clone()),
            desired_capacity: spec.min_size,
            zones: self.zones(action, &spec.subnets)?,
            tags: tags.clone(),
            ..Group::default()
        };
        self.live.groups.insert(name.clone(), group);
        self.live.hooks.insert(name.clone(), hooks.clone());
        Ok(())
    }

    fn update(&mut self, action: &str, name: &GroupName, update: &GroupUpdate) -> Result<()> {
        let Some(mut group) = self.live.groups.get(name).cloned() else { return Ok(()) };
        let GroupUpdate {
            min_size,
            max_size,
            subnets,
            launch,
            capacity_rebalance,
            max_instance_lifetime,
            options,
            clears_warmup,
        } = update;
        group.options = options.clone().or(group.options);
        group.options.default_instance_warmup.take_if(|_| *clears_warmup);
        let spec = &mut group.spec;
        spec.min_size = min_size.unwrap_or(spec.min_size);
        spec.max_size = max_size.unwrap_or(spec.max_size);
        refuse_if(spec.min_size > spec.max_size, action, "Max bound must be greater than or equal to min bound")?;
        group.desired_capacity = group.desired_capacity.clamp(spec.min_size, spec.max_size);
        spec.capacity_rebalance = capacity_rebalance.unwrap_or(spec.capacity_rebalance);
        spec.max_instance_lifetime = max_instance_lifetime.or(spec.max_instance_lifetime).filter(|it| *it > 0);
        if let Some(subnets) = subnets {
            group.zones = self.zones(action, subnets)?;
            spec.subnets.clone_from(subnets);
        }
        if let Some((launch, mixed)) = launch {
            self.check_launch(action, launch)?;
            if group.warm_pool.is_some() {
                self.check_warmable(action, Some(launch), mixed.as_ref())?;
            }
            spec.mixed_instances.clone_from(mixed);
            (group.launch, group.launch_configuration) = (Some(launch.clone()), None);
        }
        self.live.groups.insert(name.clone(), group);
        Ok(())
    }

    fn zones(&self, action: &str, subnets: &BTreeSet<String>) -> Result<BTreeSet<String>> {
        refuse_if(subnets.is_empty(), action, "a group needs at least one subnet")?;
        let zone = |id: &String| {
            let zone = self.facts.subnet_zones.get(id).cloned();
            zone.ok_or_else(|| refusal(action, format!("The subnet ID '{id}' does not exist")))
        };
        subnets.iter().map(zone).collect()
    }

    fn check_launch(&self, action: &str, launch: &Launch) -> Result<()> {
        let missing =
            || refusal(action, format!("launch template {} has no version {}", launch.template, launch.version));
        match &self.live.version(launch).ok_or_else(missing)?.data.instance_profile {
            Some(profile) => {
                refuse_if(!self.has_profile(profile), action, &format!("Invalid IAM Instance Profile {profile}"))
            }
            None => Ok(()),
        }
    }

    fn check_warmable(&self, action: &str, launch: Option<&Launch>, mixed: Option<&MixedInstances>) -> Result<()> {
        let data = launch.and_then(|launch| self.live.version(launch)).map(|version| &version.data);
        let spot = data.is_some_and(|data| data.spot)
            || mixed.is_some_and(|mixed| mixed.on_demand_percentage_above_base_capacity < 100);
        refuse_if(spot, action, "a group that launches Spot Instances cannot have a warm pool")?;
        let alias = data.and_then(|data| data.image_id.as_ref()).is_some_and(|id| id.starts_with(ALIAS));
        refuse_if(alias, action, "a group whose image is a Systems Manager parameter cannot have a warm pool")
    }

    fn enter_standby(&mut self, action: &str, name: &GroupName, id: &InstanceId) -> Result<()> {
        let Some(group) = self.live.groups.get(name) else { return Ok(()) };
        match group.instances.iter().find(|instance| instance.id == *id).map(|instance| instance.state) {
            Some(Lifecycle::EnteringStandby | Lifecycle::Standby) => Ok(()),
            Some(Lifecycle::InService) => {
                self.after(self.standby_delay(group), Event::Standby(id.clone()));
                self.advance(id, Lifecycle::InService, Lifecycle::EnteringStandby);
                Ok(())
            }
            _ => Err(refusal(action, format!("The instance {id} is not in InService"))),
        }
    }

    fn exit_standby(&mut self, action: &str, name: &GroupName, id: &InstanceId) -> Result<()> {
        if self.forbidden.exit_standby {
            return Err(Error::new(ErrorKind::Denied, action, "no identity-based policy allows the action"));
        }
        let state = self.instance(id).map(|instance| instance.state);
        refuse_if(state == Some(Lifecycle::EnteringStandby), action, &format!("The instance {id} is not in Standby"))?;
        let Some(group) = self.live.groups.get_mut(name).filter(|_| state == Some(Lifecycle::Standby)) else {
            return Ok(());
        };
        refuse_if(group.spec.suspended_processes.contains("Launch"), action, "the Launch process is suspended")?;
        let full = group.desired_capacity >= group.spec.max_size;
        refuse_if(full, action, "the new desired capacity would be above the group's max size")?;
        group.desired_capacity += 1;
        self.advance(id, Lifecycle::Standby, Lifecycle::Pending);
        self.after(STANDBY, Event::InService(id.clone()));
        // A load balancer checks it as it would a new target.
        if self.servers.get_mut(id).is_some_and(|server| std::mem::take(&mut server.answers)) {
            self.after(STANDBY + HEALTH_CHECK, Event::Answers(id.clone()));
        }
        Ok(())
    }

    fn terminate_member(&mut self, action: &str, id: &InstanceId, decrement: bool) -> Result<()> {
        let Some(server) = self.servers.get(id).filter(|server| !server.machine.gone) else { return Ok(()) };
        let state = self.instance(id).map(|instance| instance.state);
        if state == Some(Lifecycle::Leaving) {
            return Ok(());
        }
        refuse_if(state.is_none(), action, "an instance in a warm pool cannot be terminated through Auto Scaling")?;
        refuse_if(state == Some(Lifecycle::EnteringStandby), action, "ScalingActivityInProgress: entering Standby")?;
        if let Some(group) = self.live.groups.get_mut(&server.group).filter(|_| decrement) {
            let at_min = group.desired_capacity <= group.spec.min_size;
            refuse_if(at_min, action, "Terminating without replacement will violate the group's min size constraint")?;
            group.desired_capacity -= 1;
        }
        #[cfg(test)]
        self.check_our_termination(id);
        self.terminate(id);
        Ok(())
    }
}
