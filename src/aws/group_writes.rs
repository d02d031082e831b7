//! Changing Auto Scaling groups. Nothing here sends a desired capacity or deletes a group by force.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_sdk_autoscaling::Client;
use aws_sdk_autoscaling::types::InstanceReusePolicy;
use tokio::time::{Instant, sleep};

use super::autoscaling::absent;
use super::call::{Outcome, Request, Service, found, once_visible};
use super::group_shape::{write_hook, write_launch, write_mixed, write_tag};
use super::number::signed;
use super::{bears, non_empty, retry};
use crate::model::ids::GroupName;
use crate::model::live::{Group, Launch};
use crate::model::spec::{GroupSpec, GroupTags, Hook, Hooks, WarmPoolSpec};
use crate::model::write::{GroupUpdate, GroupWrite};
use crate::ports::{Error, ErrorKind, Result};

/// Warm instances have to terminate first, and a lifecycle hook can hold them up.
const DELETION_LIMIT: Duration = Duration::from_secs(15 * 60);

impl Service<Client> {
    pub async fn write(&self, group: &GroupName, write: &GroupWrite) -> Result<()> {
        let (client, name) = (&self.client, group.as_str());
        let list = |names: &BTreeSet<String>| Some(Vec::from_iter(names.clone()));
        match write {
            // To AWS an empty list can mean "all".
            GroupWrite::DeleteTags(names)
            | GroupWrite::SuspendProcesses(names)
            | GroupWrite::ResumeProcesses(names)
            | GroupWrite::EnableMetrics(names)
            | GroupWrite::DisableMetrics(names)
            | GroupWrite::AttachTargetGroups(names)
            | GroupWrite::DetachTargetGroups(names)
            | GroupWrite::AttachLoadBalancers(names)
            | GroupWrite::DetachLoadBalancers(names)
                if names.is_empty() =>
            {
                Ok(())
            }
            GroupWrite::Create { spec, launch, tags, hooks } => self.create(group, spec, launch, tags, hooks).await,
            GroupWrite::Update(update) => self.update(name, update).await,
            GroupWrite::PutTags(tags) => self.put_tags(name, tags).await,
            GroupWrite::DeleteTags(keys) => {
                let request =
                    client.delete_tags().set_tags(non_empty(keys.iter().map(|key| write_tag(name, key, None))));
                self.remove("autoscaling:DeleteTags", &|| request.clone().send()).await
            }
            GroupWrite::SuspendProcesses(names) => {
                let request =
                    client.suspend_processes().auto_scaling_group_name(name).set_scaling_processes(list(names));
                self.put("autoscaling:SuspendProcesses", &|| request.clone().send()).await
            }
            GroupWrite::ResumeProcesses(names) => {
                let request =
                    client.resume_processes().auto_scaling_group_name(name).set_scaling_processes(list(names));
                self.put("autoscaling:ResumeProcesses", &|| request.clone().send()).await
            }
            GroupWrite::EnableMetrics(names) => {
                let request = client.enable_metrics_collection().auto_scaling_group_name(name).set_metrics(list(names));
                self.put("autoscaling:EnableMetricsCollection", &|| request.clone().granularity("1Minute").send()).await
            }
            GroupWrite::DisableMetrics(names) => {
                let request =
                    client.disable_metrics_collection().auto_scaling_group_name(name).set_metrics(list(names));
                self.remove("autoscaling:DisableMetricsCollection", &|| request.clone().send()).await
            }
            GroupWrite::AttachTargetGroups(arns) => {
                let request = client.attach_load_balancer_target_groups().auto_scaling_group_name(name);
                let send = || request.clone().set_target_group_arns(list(arns)).send();
                self.put("autoscaling:AttachLoadBalancerTargetGroups", &send).await
            }
            GroupWrite::AttachLoadBalancers(names) => {
                let request = client.attach_load_balancers().auto_scaling_group_name(name);
                let send = || request.clone().set_load_balancer_names(list(names)).send();
                self.put("autoscaling:AttachLoadBalancers", &send).await
            }
            GroupWrite::DetachTargetGroups(arns) => self.detach(group, Balancer::TargetGroup, arns).await,
            GroupWrite::DetachLoadBalancers(names) => self.detach(group, Balancer::Classic, names).await,
            GroupWrite::PutHook(hook_name, hook) => self.set_hook(group, hook_name, hook).await,
            GroupWrite::DeleteHook(hook_name) => self.delete_hook(group, hook_name).await,
            GroupWrite::PutWarmPool(spec) => self.put_warm_pool(group, spec).await,
            GroupWrite::DeleteWarmPool => self.delete_warm_pool(group).await,
            GroupWrite::EnterStandby(instance) => self.enter_standby(group, instance).await,
            GroupWrite::ExitStandby(instance) => self.exit_standby(group, instance).await,
            GroupWrite::Terminate { instance, decrement } => self.terminate(group, instance, *decrement).await,
            GroupWrite::Protect { instances, protected } => self.protect(group, instances, *protected).await,
            GroupWrite::Delete => self.delete(group).await,
        }
    }

    async fn remove<T>(&self, action: &str, request: &dyn Request<T>) -> Result<()> {
        found(self.call(action, request).await, absent).map(drop)
    }

    async fn create(
        &self,
        group: &GroupName,
        spec: &GroupSpec,
        launch: &Launch,
        tags: &GroupTags,
        hooks: &Hooks,
    ) -> Result<()> {
        let name = group.as_str();
        let request = self
            .client
            .create_auto_scaling_group()
            .auto_scaling_group_name(name)
            .min_size(signed(spec.min_size))
            .max_size(signed(spec.max_size))
            .vpc_zone_identifier(comma_joined(&spec.subnets))
            .set_launch_template(spec.mixed_instances.is_none().then(|| write_launch(launch)))
            .set_mixed_instances_policy(spec.mixed_instances.as_ref().map(|mixed| write_mixed(launch, mixed, None)))
            .capacity_rebalance(spec.capacity_rebalance)
            .set_max_instance_lifetime(spec.max_instance_lifetime.map(signed))
            .set_target_group_arns(non_empty(spec.target_groups.clone()))
            .set_load_balancer_names(non_empty(spec.load_balancers.clone()))
            .set_lifecycle_hook_specification_list(non_empty(hooks.iter().map(|(name, hook)| write_hook(name, hook))))
            .set_tags(non_empty(tags.iter().map(|(key, tag)| write_tag(name, key, Some(tag)))));
        match self.call("autoscaling:CreateAutoScalingGroup", &|| request.clone().send()).await.map(drop) {
            Err(failure) if failure.uncertain && failure.is("AlreadyExists") => {
                let sent = tags.iter().map(|(key, tag)| (key.clone(), tag.value.clone())).collect();
                let existing = once_visible(|| self.group(group)).await?;
                failure.unless(existing.is_some_and(|group| !group.deleting && bears(&group.plain_tags(), &sent)))
            }
            outcome => Ok(outcome?),
        }
    }

    async fn update(&self, name: &str, update: &GroupUpdate) -> Result<()> {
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
        let request = self
            .client
            .update_auto_scaling_group()
            .auto_scaling_group_name(name)
            .set_min_size(min_size.map(signed))
            .set_max_size(max_size.map(signed))
            .set_vpc_zone_identifier(subnets.as_ref().map(comma_joined))
            .set_capacity_rebalance(*capacity_rebalance)
            .set_max_instance_lifetime(max_instance_lifetime.map(signed))
            .set_health_check_type(options.health_check_type())
            .set_health_check_grace_period(options.health_check_grace_period.map(signed))
            .set_termination_policies(options.termination_policies.clone())
            .set_default_instance_warmup(options.default_instance_warmup.map(signed).or(clears_warmup.then_some(-1)));
        let request = match launch {
            Some((launch, Some(mixed))) => request.mixed_instances_policy(write_mixed(launch, mixed, Some(""))),
            Some((launch, None)) => request.launch_template(write_launch(launch)),
            None => request,
        };
        self.put("autoscaling:UpdateAutoScalingGroup", &|| request.clone().send()).await
    }

    async fn put_tags(&self, name: &str, tags: &GroupTags) -> Result<()> {
        let Some(tags) = non_empty(tags.iter().map(|(key, tag)| write_tag(name, key, Some(tag)))) else {
            return Ok(());
        };
        let request = self.client.create_or_update_tags().set_tags(Some(tags));
        self.put("autoscaling:CreateOrUpdateTags", &|| request.clone().send()).await
    }

    /// AWS refuses the whole list if one name is not attached, so the call is then repeated with the attached names.
    async fn detach(&self, group: &GroupName, kind: Balancer, names: &BTreeSet<String>) -> Result<()> {
        let failure = match self.detach_all(group, kind, names).await {
            Err(failure) if failure.is_refusal() => failure,
            outcome => return Ok(outcome?),
        };
        let Some(live) = self.group(group).await? else { return Ok(()) };
        let left = match kind {
            Balancer::TargetGroup => names & &live.spec.target_groups,
            Balancer::Classic => names & &live.spec.load_balancers,
        };
        if left.is_empty() || left == *names {
            return failure.unless(left.is_empty());
        }
        Ok(self.detach_all(group, kind, &left).await?)
    }

    async fn detach_all(&self, group: &GroupName, kind: Balancer, names: &BTreeSet<String>) -> Outcome<()> {
        let (group, names) = (group.as_str(), non_empty(names.clone()));
        match kind {
            Balancer::TargetGroup => {
                let request = self.client.detach_load_balancer_target_groups().auto_scaling_group_name(group);
                let send = || request.clone().set_target_group_arns(names.clone()).send();
                self.call("autoscaling:DetachLoadBalancerTargetGroups", &send).await.map(drop)
            }
            Balancer::Classic => {
                let request = self.client.detach_load_balancers().auto_scaling_group_name(group);
                let send = || request.clone().set_load_balancer_names(names.clone()).send();
                self.call("autoscaling:DetachLoadBalancers", &send).await.map(drop)
            }
        }
    }

    /// PutLifecycleHook may keep omitted fields, and a role or metadata cannot be sent empty. If such a field remains,
    /// the hook is recreated. That is a last resort, because deleting a hook releases the instances waiting in it.
    async fn set_hook(&self, group: &GroupName, name: &str, hook: &Hook) -> Result<()> {
        let optional = |hook: &Hook| {
            [&hook.notification_target_arn, &hook.role_arn, &hook.notification_metadata].map(Option::is_some)
        };
        let has_more = |hooks: Hooks| {
            hooks
                .get(name)
                .is_some_and(|live| optional(live).into_iter().zip(optional(hook)).any(|(has, wants)| has && !wants))
        };
        let drops_a_field = has_more(self.hooks(group).await?);
        self.put_hook(group, name, hook).await?;
        if drops_a_field && has_more(self.hooks(group).await?) {
            self.delete_hook(group, name).await?;
            self.put_hook(group, name, hook).await?;
        }
        Ok(())
    }

    async fn put_hook(&self, group: &GroupName, name: &str, hook: &Hook) -> Result<()> {
        let request = self
            .client
            .put_lifecycle_hook()
            .auto_scaling_group_name(group.as_str())
            .lifecycle_hook_name(name)
            .lifecycle_transition(&hook.lifecycle_transition)
            .default_result(&hook.default_result)
            .heartbeat_timeout(signed(hook.heartbeat_timeout))
            .set_notification_target_arn(hook.notification_target_arn.clone())
            .set_role_arn(hook.role_arn.clone())
            .set_notification_metadata(hook.notification_metadata.clone());
        self.put("autoscaling:PutLifecycleHook", &|| request.clone().send()).await
    }

    async fn delete_hook(&self, group: &GroupName, name: &str) -> Result<()> {
        let request = self.client.delete_lifecycle_hook().auto_scaling_group_name(group.as_str());
        match self.call("autoscaling:DeleteLifecycleHook", &|| request.clone().lifecycle_hook_name(name).send()).await {
            Err(failure) if failure.is_refusal() => failure.unless(!self.hooks(group).await?.contains_key(name)),
            outcome => Ok(outcome.map(drop)?),
        }
    }

    async fn put_warm_pool(&self, group: &GroupName, spec: &WarmPoolSpec) -> Result<()> {
        const ACTION: &str = "autoscaling:PutWarmPool";
        let going = |group: &Group| group.warm_pool.as_ref().is_some_and(|pool| pool.deleting);
        self.wait_while(ACTION, group, "the previous warm pool of group", going).await?;
        // Every field is sent, since AWS may keep an omitted one; -1 clears the capacity.
        let WarmPoolSpec { min_size, max_group_prepared_capacity, pool_state, reuse_on_scale_in } = spec;
        let request = self
            .client
            .put_warm_pool()
            .auto_scaling_group_name(group.as_str())
            .min_size(signed(*min_size))
            .max_group_prepared_capacity(max_group_prepared_capacity.map_or(-1, signed))
            .pool_state(pool_state.as_str().into())
            .instance_reuse_policy(InstanceReusePolicy::builder().reuse_on_scale_in(*reuse_on_scale_in).build());
        self.put(ACTION, &|| request.clone().send()).await
    }

    async fn delete_warm_pool(&self, group: &GroupName) -> Result<()> {
        const ACTION: &str = "autoscaling:DeleteWarmPool";
        let request = self.client.delete_warm_pool().auto_scaling_group_name(group.as_str()).force_delete(true);
        match self.call(ACTION, &|| request.clone().send()).await.map(drop) {
            Err(failure) if failure.is_refusal() => {
                let pool = self.group(group).await?.and_then(|group| group.warm_pool);
                failure.unless(pool.is_none_or(|pool| pool.deleting))?;
            }
            outcome => outcome?,
        }
        self.wait_while(ACTION, group, "the warm pool of group", |group| group.warm_pool.is_some()).await
    }

    async fn delete(&self, group: &GroupName) -> Result<()> {
        const ACTION: &str = "autoscaling:DeleteAutoScalingGroup";
        let request = self.client.delete_auto_scaling_group().auto_scaling_group_name(group.as_str());
        match self.call(ACTION, &|| request.clone().send()).await.map(drop) {
            Err(failure) if failure.is_refusal() => {
                failure.unless(self.group(group).await?.is_none_or(|group| group.deleting))?;
            }
            outcome => outcome?,
        }
        self.wait_while(ACTION, group, "group", |_| true).await
    }

    /// Polls until the group is gone, or `lingers` is false of it.
    async fn wait_while(&self, action: &str, group: &GroupName, what: &str, lingers: fn(&Group) -> bool) -> Result<()> {
        let started = Instant::now();
        let mut polls = 0;
        while self.group(group).await?.as_ref().is_some_and(lingers) {
            if started.elapsed() >= DELETION_LIMIT {
                let minutes = DELETION_LIMIT.as_secs() / 60;
                let message = format!("waited {minutes} minutes for AWS to finish deleting {what} {group}");
                return Err(Error::new(ErrorKind::Refused, action, message));
            }
            sleep(retry::backoff(polls, fastrand::f64())).await;
            polls += 1;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Balancer {
    TargetGroup,
    Classic,
}

fn comma_joined(names: &BTreeSet<String>) -> String {
    Vec::from_iter(names.iter().map(String::as_str)).join(",")
}
