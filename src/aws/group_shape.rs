//! Groups and their parts, to and from the SDK's types.

use std::collections::BTreeSet;

use aws_sdk_autoscaling::types as sdk;

use super::number::{signed, unsigned};
use super::requirements_shape::{read_override, write_override};
use super::{non_empty, text};
use crate::model::live::{Group, GroupExtras, Instance, Launch, Lifecycle, VersionRef, WarmPool};
use crate::model::spec::{GroupOptions, GroupSpec, GroupTag, Hook, MixedInstances, WarmPoolSpec, price};

const LOWEST_PRICE: &str = "lowest-price";

/// `None` when the reply lacks a name, a size or an instance's id; no default is safe for those.
pub fn read(group: &sdk::AutoScalingGroup) -> Option<Group> {
    let mixed = group.mixed_instances_policy();
    let template = group.launch_template().or_else(|| mixed?.launch_template()?.launch_template_specification());
    let subnets = group.vpc_zone_identifier().unwrap_or_default().split(',').map(str::trim);
    let spec = GroupSpec {
        min_size: unsigned(group.min_size)?,
        max_size: unsigned(group.max_size)?,
        subnets: subnets.filter_map(|subnet| text(Some(subnet))).collect(),
        mixed_instances: mixed.map(read_mixed),
        capacity_rebalance: group.capacity_rebalance.unwrap_or_default(),
        max_instance_lifetime: unsigned(group.max_instance_lifetime).filter(|&seconds| seconds > 0),
        target_groups: group.target_group_arns().iter().cloned().collect(),
        load_balancers: group.load_balancer_names().iter().cloned().collect(),
        suspended_processes: group.suspended_processes().iter().filter_map(|it| text(it.process_name())).collect(),
        metrics: group.enabled_metrics().iter().filter_map(|it| text(it.metric())).collect(),
    };
    let mut instances: Vec<Instance> = group.instances().iter().map(read_instance).collect::<Option<_>>()?;
    instances.retain(|instance| instance.state != Lifecycle::Warm);
    instances.sort_by(|a, b| a.id.cmp(&b.id));
    Some(Group {
        name: text(group.auto_scaling_group_name())?.into(),
        spec,
        options: read_options(group),
        launch: template.and_then(read_launch),
        template_id: template.and_then(|template| text(template.launch_template_id())),
        launch_configuration: text(group.launch_configuration_name()),
        desired_capacity: unsigned(group.desired_capacity)?,
        zones: group.availability_zones().iter().cloned().collect(),
        tags: group.tags().iter().filter_map(read_tag).collect(),
        instances,
        warm_pool: group.warm_pool_configuration().map(|pool| read_warm_pool(pool, group.warm_pool_size)),
        deleting: group.status().is_some_and(|status| status.to_lowercase().contains("delet")),
        undeletable: group.deletion_protection() == Some(&sdk::DeletionProtection::PreventAllDeletion),
        unrollable: obstacle(group),
        extras: read_extras(group, template),
        replacements: Default::default(),
    })
}

fn read_options(group: &sdk::AutoScalingGroup) -> GroupOptions {
    let checks = group.health_check_type().unwrap_or_default().split(',').map(str::trim);
    GroupOptions {
        health_checks: Some(checks.filter(|it| *it != "EC2").filter_map(|it| text(Some(it))).collect()),
        health_check_grace_period: Some(unsigned(group.health_check_grace_period).unwrap_or(0)),
        termination_policies: non_empty(group.termination_policies().to_vec()).or(Some(vec!["Default".to_owned()])),
        default_instance_warmup: unsigned(group.default_instance_warmup),
    }
}

fn read_extras(group: &sdk::AutoScalingGroup, template: Option<&sdk::LaunchTemplateSpecification>) -> GroupExtras {
    let overrides = group.mixed_instances_policy().and_then(|it| it.launch_template());
    let overrides = overrides.map_or(&[][..], |it| it.overrides());
    let launches_otherwise = |entry: &&sdk::LaunchTemplateOverrides| {
        let own = entry.launch_template_specification().and_then(read_launch);
        text(entry.image_id()).is_some() || (own.is_some() && own != template.and_then(read_launch))
    };
    let role = text(group.service_linked_role_arn());
    let maintenance = group.instance_maintenance_policy().and_then(|it| unsigned(it.min_healthy_percentage));
    let reservation = group.capacity_reservation_specification().and_then(|it| it.capacity_reservation_preference());
    let other = [
        ("scale-in protection for new instances", group.new_instances_protected_from_scale_in == Some(true)),
        ("service-linked role", role.is_some_and(|arn| arn.contains("AWSServiceRoleForAutoScaling_"))),
        ("instance maintenance policy", maintenance.is_some()),
        ("capacity reservation preference", reservation.is_some_and(|it| it.as_str() != "default")),
        ("default cooldown", group.default_cooldown.is_some_and(|seconds| seconds != 300)),
    ];
    GroupExtras {
        weights: overrides.iter().filter_map(|it| it.weighted_capacity()?.parse().ok()).collect(),
        launched_otherwise: overrides
            .iter()
            .filter(launches_otherwise)
            .filter_map(|it| text(it.instance_type()))
            .collect(),
        placement_group: text(group.placement_group()),
        other: other.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect(),
    }
}

fn obstacle(group: &sdk::AutoScalingGroup) -> Option<String> {
    if let Some(operator) = text(group.operator().and_then(|operator| operator.principal())) {
        return Some(format!("{operator} operates it, and AWS denies every other caller's writes; leave it out"));
    }
    let unit = text(group.desired_capacity_type()).filter(|unit| unit != "units")?;
    Some(format!("its size is in {unit}, so one instance may not stand for another; leave it out"))
}

fn read_tag(tag: &sdk::TagDescription) -> Option<(String, GroupTag)> {
    let value = tag.value.clone().unwrap_or_default();
    Some((tag.key.clone()?, GroupTag { value, propagate: tag.propagate_at_launch.unwrap_or_default() }))
}

/// With no `tag`, it names a tag to delete whatever its value.
pub fn write_tag(group: &str, key: &str, tag: Option<&GroupTag>) -> sdk::Tag {
    sdk::Tag::builder()
        .resource_id(group)
        .resource_type("auto-scaling-group")
        .key(key)
        .set_value(tag.map(|tag| tag.value.clone()))
        .set_propagate_at_launch(tag.map(|tag| tag.propagate))
        .build()
}

pub fn read_instance(instance: &sdk::Instance) -> Option<Instance> {
    Some(Instance {
        id: text(instance.instance_id())?.into(),
        zone: instance.availability_zone.clone().unwrap_or_default(),
        instance_type: instance.instance_type.clone().unwrap_or_default(),
        state: lifecycle(instance.lifecycle_state().map_or("", |state| state.as_str())),
        launch: instance.launch_template().and_then(read_launch),
        launch_configuration: text(instance.launch_configuration_name()),
        protected: instance.protected_from_scale_in.unwrap_or_default(),
    })
}

/// The part before the colon decides, because AWS keeps adding what comes after it.
fn lifecycle(state: &str) -> Lifecycle {
    match state.split(':').next().unwrap_or_default().to_ascii_lowercase().as_str() {
        "pending" => Lifecycle::Pending,
        "inservice" => Lifecycle::InService,
        "enteringstandby" => Lifecycle::EnteringStandby,
        "standby" => Lifecycle::Standby,
        "terminating" | "terminated" | "detaching" | "detached" => Lifecycle::Leaving,
        "warmed" => Lifecycle::Warm,
        _ => Lifecycle::Unknown,
    }
}

fn read_launch(launch: &sdk::LaunchTemplateSpecification) -> Option<Launch> {
    let version = match launch.version().unwrap_or_default() {
        "$Latest" => VersionRef::Latest,
        "$Default" | "" => VersionRef::Default,
        number => VersionRef::Number(number.parse().ok()?),
    };
    Some(Launch { template: text(launch.launch_template_name()).or(text(launch.launch_template_id()))?, version })
}

pub fn write_launch(launch: &Launch) -> sdk::LaunchTemplateSpecification {
    let specification = sdk::LaunchTemplateSpecification::builder().launch_template_name(&launch.template);
    specification.version(launch.version.to_string()).build()
}

fn read_mixed(policy: &sdk::MixedInstancesPolicy) -> MixedInstances {
    let overrides = policy.launch_template().map_or(&[][..], |template| template.overrides());
    let unset = sdk::InstancesDistribution::builder().build();
    let mix = policy.instances_distribution().unwrap_or(&unset);
    let strategy = |set: Option<&str>, default: &str| text(set).unwrap_or_else(|| default.to_owned());
    let spot_allocation_strategy = strategy(mix.spot_allocation_strategy(), LOWEST_PRICE);
    let mut other: BTreeSet<String> = overrides.iter().flat_map(foreign_parts).collect();
    if !mix.distribution_segments().is_empty() {
        other.insert("distribution segments".to_owned());
    }
    let mut required = overrides.iter().filter_map(|it| it.instance_requirements());
    let instance_requirements = required.next().map(read_override);
    if required.next().is_some() {
        other.insert("there are more sets of instance requirements than the first".to_owned());
    }
    let on_demand_default = if instance_requirements.is_some() { LOWEST_PRICE } else { "prioritized" };
    MixedInstances {
        instance_requirements,
        instance_types: overrides.iter().filter_map(|it| text(it.instance_type())).collect(),
        on_demand_allocation_strategy: strategy(mix.on_demand_allocation_strategy(), on_demand_default),
        on_demand_base_capacity: unsigned(mix.on_demand_base_capacity).unwrap_or(0),
        on_demand_percentage_above_base_capacity: unsigned(mix.on_demand_percentage_above_base_capacity).unwrap_or(100),
        spot_instance_pools: (spot_allocation_strategy == LOWEST_PRICE)
            .then(|| unsigned(mix.spot_instance_pools).unwrap_or(2)),
        spot_allocation_strategy,
        spot_max_price: text(mix.spot_max_price()).as_deref().map(price),
        other,
    }
}

fn foreign_parts(entry: &sdk::LaunchTemplateOverrides) -> impl Iterator<Item = String> {
    let subject = entry.instance_type().unwrap_or("an override");
    let template = entry.launch_template_specification().and_then(read_launch);
    [
        text(entry.weighted_capacity()).map(|weight| format!("{subject} has weight {weight}")),
        template.map(|own| format!("{subject} has launch template {}, version {}", own.template, own.version)),
        text(entry.image_id()).map(|image| format!("{subject} has image {image}")),
    ]
    .into_iter()
    .flatten()
}

/// `no_price` is what to send for no maximum price: an update keeps the old one unless it gets an empty string.
pub fn write_mixed(launch: &Launch, mixed: &MixedInstances, no_price: Option<&str>) -> sdk::MixedInstancesPolicy {
    let MixedInstances {
        instance_types,
        instance_requirements,
        on_demand_allocation_strategy,
        on_demand_base_capacity,
        on_demand_percentage_above_base_capacity,
        spot_allocation_strategy,
        spot_instance_pools,
        spot_max_price,
        other: _,
    } = mixed;
    let entry = sdk::LaunchTemplateOverrides::builder;
    let by_attribute = instance_requirements.iter().map(|it| entry().instance_requirements(write_override(it)).build());
    let overrides = instance_types.iter().map(|name| entry().instance_type(name).build()).chain(by_attribute);
    let template = sdk::LaunchTemplate::builder()
        .launch_template_specification(write_launch(launch))
        .set_overrides(non_empty(overrides));
    let distribution = sdk::InstancesDistribution::builder()
        .on_demand_allocation_strategy(on_demand_allocation_strategy)
        .on_demand_base_capacity(signed(*on_demand_base_capacity))
        .on_demand_percentage_above_base_capacity(signed(*on_demand_percentage_above_base_capacity))
        .spot_allocation_strategy(spot_allocation_strategy)
        .set_spot_instance_pools(spot_instance_pools.map(signed))
        .set_spot_max_price(spot_max_price.as_deref().or(no_price).map(str::to_owned));
    sdk::MixedInstancesPolicy::builder()
        .launch_template(template.build())
        .instances_distribution(distribution.build())
        .build()
}

fn read_warm_pool(pool: &sdk::WarmPoolConfiguration, size: Option<i32>) -> WarmPool {
    let spec = WarmPoolSpec {
        min_size: unsigned(pool.min_size).unwrap_or_default(),
        max_group_prepared_capacity: unsigned(pool.max_group_prepared_capacity),
        pool_state: pool.pool_state().map_or("Stopped", |state| state.as_str()).to_owned(),
        reuse_on_scale_in: pool.instance_reuse_policy().and_then(|it| it.reuse_on_scale_in).unwrap_or_default(),
    };
    let deleting = pool.status() == Some(&sdk::WarmPoolStatus::PendingDelete);
    WarmPool { spec, size: unsigned(size).unwrap_or_default(), deleting }
}

pub fn read_hook(hook: &sdk::LifecycleHook) -> Option<(String, Hook)> {
    let read = Hook {
        lifecycle_transition: text(hook.lifecycle_transition())?,
        default_result: text(hook.default_result()).unwrap_or_else(|| "ABANDON".to_owned()),
        heartbeat_timeout: unsigned(hook.heartbeat_timeout).unwrap_or(3600),
        notification_target_arn: text(hook.notification_target_arn()),
        role_arn: text(hook.role_arn()),
        notification_metadata: text(hook.notification_metadata()),
    };
    Some((text(hook.lifecycle_hook_name())?, read))
}

pub fn write_hook(name: &str, hook: &Hook) -> sdk::LifecycleHookSpecification {
    sdk::LifecycleHookSpecification::builder()
        .lifecycle_hook_name(name)
        .lifecycle_transition(&hook.lifecycle_transition)
        .default_result(&hook.default_result)
        .heartbeat_timeout(signed(hook.heartbeat_timeout))
        .set_notification_target_arn(hook.notification_target_arn.clone())
        .set_role_arn(hook.role_arn.clone())
        .set_notification_metadata(hook.notification_metadata.clone())
        .build()
}
