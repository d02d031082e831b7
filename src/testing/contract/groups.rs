//! A group's settings, hooks and warm pool.

use super::*;

pub async fn a_group_reads_back_as_written(cloud: &impl Cloud, seed: &Seed) {
    send(cloud, seed, &create_template(seed, "web", "us")).await.unwrap();
    let spec = GroupSpec {
        min_size: 2,
        mixed_instances: Some(mixed(seed)),
        capacity_rebalance: true,
        max_instance_lifetime: Some(86_400),
        ..plain_spec(seed)
    };
    let mut tags: GroupTags = (1..TAGS_PER_CALL).map(|n| (format!("key-{n}"), GroupTag::group_only(""))).collect();
    tags.insert("team".to_owned(), GroupTag::propagated("a + b"));
    let hooks = Hooks::from([("drain".to_owned(), hook())]);
    let create = GroupWrite::Create {
        spec: Box::new(spec.clone()),
        launch: launch(seed, "web", 1),
        tags: tags.clone(),
        hooks: hooks.clone(),
    };
    let group = change(cloud, seed, create).await;
    assert_eq!((&group.spec, &group.tags, &group.launch), (&spec, &tags, &Some(launch(seed, "web", 1))));
    assert_eq!((group.desired_capacity, group.zones.len(), group.deleting), (2, 2, false));
    for instance in &group.instances {
        assert!(matches!(instance.state, Lifecycle::Pending | Lifecycle::InService));
        assert_eq!(instance.launch, group.launch);
    }
    assert_eq!(cloud.auto_scaling().hooks(&group.name).await, Ok(hooks));

    let more: GroupTags = (0..TAGS_PER_CALL).map(|n| (format!("more-{n}"), GroupTag::group_only(""))).collect();
    tags.extend(more.clone());
    assert_eq!(change(cloud, seed, GroupWrite::PutTags(more)).await.tags, tags);
}

pub async fn a_group_is_updated_field_by_field(cloud: &impl Cloud, seed: &Seed) {
    populate(cloud, seed).await;
    let unpriced = MixedInstances {
        spot_allocation_strategy: "price-capacity-optimized".to_owned(),
        spot_instance_pools: None,
        spot_max_price: None,
        ..mixed(seed)
    };
    let nothing = GroupUpdate::default;
    let by_attribute = MixedInstances {
        instance_types: Vec::new(),
        instance_requirements: Some(every_requirement()),
        on_demand_allocation_strategy: "lowest-price".to_owned(),
        ..mixed(seed)
    };
    for mix in [Some(mixed(seed)), Some(by_attribute), Some(unpriced), None] {
        change(
            cloud,
            seed,
            GroupWrite::from(GroupUpdate { launch: Some((launch(seed, "web", 1), mix.clone())), ..nothing() }),
        )
        .await;
        let group = change(cloud, seed, GroupWrite::from(GroupUpdate { max_size: Some(9), ..nothing() })).await;
        assert_eq!(group.spec, GroupSpec { mixed_instances: mix, max_size: 9, ..plain_spec(seed) });
    }
    let subnets = set(&[&seed.subnets[0]]);
    for (on, lifetime) in [(true, Some(86_400)), (false, None)] {
        let update = GroupUpdate {
            subnets: Some(subnets.clone()),
            capacity_rebalance: Some(on),
            max_instance_lifetime: Some(lifetime.unwrap_or(0)),
            ..nothing()
        };
        let spec = change(cloud, seed, GroupWrite::from(update)).await.spec;
        assert_eq!((&spec.subnets, spec.capacity_rebalance, spec.max_instance_lifetime), (&subnets, on, lifetime));
    }
    for checks in [set(&["EBS", "ELB"]), set(&[])] {
        let options = GroupOptions {
            health_checks: Some(checks),
            health_check_grace_period: Some(600),
            termination_policies: Some(vec!["OldestInstance".to_owned(), "Default".to_owned()]),
            default_instance_warmup: Some(0),
        };
        change(cloud, seed, GroupWrite::from(GroupUpdate { options: options.clone(), ..nothing() })).await;
        let other = GroupUpdate { capacity_rebalance: Some(false), ..nothing() };
        assert_eq!(change(cloud, seed, GroupWrite::from(other)).await.options, options);
    }
    let tags = GroupTags::from([("team".to_owned(), GroupTag::propagated("web"))]);
    change(cloud, seed, GroupWrite::PutTags(tags.clone())).await;
    assert_eq!(change(cloud, seed, GroupWrite::DeleteTags(set(&["poolwright/owner", "never-there"]))).await.tags, tags);
}

pub async fn an_empty_set_changes_nothing(cloud: &impl Cloud, seed: &Seed) {
    populate(cloud, seed).await;
    change(cloud, seed, GroupWrite::SuspendProcesses(set(&["AZRebalance", "Launch"]))).await;
    change(cloud, seed, GroupWrite::ResumeProcesses(set(&["Launch"]))).await;
    change(cloud, seed, GroupWrite::EnableMetrics(set(&["GroupMinSize", "GroupMaxSize"]))).await;
    let before = change(cloud, seed, GroupWrite::DisableMetrics(set(&["GroupMaxSize"]))).await;
    assert_eq!(
        (&before.spec.suspended_processes, &before.spec.metrics),
        (&set(&["AZRebalance"]), &set(&["GroupMinSize"]))
    );
    for write in [
        GroupWrite::SuspendProcesses,
        GroupWrite::ResumeProcesses,
        GroupWrite::EnableMetrics,
        GroupWrite::DisableMetrics,
    ] {
        // A cloud may refuse it or ignore it, but must not read it as "all".
        let _ = send(cloud, seed, &Write::Group(seed.name("web").into(), write(set(&[])))).await;
        assert_eq!(cloud.groups(&Select::Named(seed.names(&["web"]))).await.unwrap()[0], before);
    }
}

pub async fn a_hook_can_lose_a_field(cloud: &impl Cloud, seed: &Seed) {
    populate(cloud, seed).await;
    let notifying = Hook {
        notification_target_arn: some(&seed.notification_target),
        role_arn: some(&seed.notification_role),
        ..hook()
    };
    for hook in [notifying, Hook { notification_metadata: None, heartbeat_timeout: 60, ..hook() }] {
        change(cloud, seed, GroupWrite::PutHook("drain".into(), hook.clone())).await;
        assert_eq!(cloud.auto_scaling().hooks(&seed.name("web").into()).await, Ok([("drain".to_owned(), hook)].into()));
    }
    change(cloud, seed, GroupWrite::DeleteHook("drain".into())).await;
    assert_eq!(cloud.auto_scaling().hooks(&seed.name("web").into()).await, Ok(Hooks::new()));
}

pub async fn a_warm_pool_is_replaced_whole(cloud: &impl Cloud, seed: &Seed) {
    populate(cloud, seed).await;
    for (min_size, max_group_prepared_capacity, state, reuse_on_scale_in) in
        [(1, Some(3), "Running", true), (0, None, "Stopped", false)]
    {
        let spec = WarmPoolSpec { min_size, max_group_prepared_capacity, pool_state: state.into(), reuse_on_scale_in };
        let group = change(cloud, seed, GroupWrite::PutWarmPool(spec.clone())).await;
        assert_eq!((group.warm_pool.unwrap().spec, group.instances), (spec, vec![]));
    }
    assert_eq!(change(cloud, seed, GroupWrite::DeleteWarmPool).await.warm_pool, None);
    assert_eq!(cloud.auto_scaling().warm_instances(&seed.name("web").into()).await, Ok(vec![]));
}

pub async fn a_group_with_instances_is_not_deleted(cloud: &impl Cloud, seed: &Seed) {
    populate(cloud, seed).await;
    settle(cloud, seed, GroupWrite::from(GroupUpdate { min_size: Some(1), ..GroupUpdate::default() })).await;
    let error = send(cloud, seed, &Write::Group(seed.name("web").into(), GroupWrite::Delete)).await.unwrap_err();
    assert_eq!((error.kind, error.action.as_str()), (ErrorKind::Refused, "autoscaling:DeleteAutoScalingGroup"));
    assert!(!cloud.groups(&Select::Named(seed.names(&["web"]))).await.unwrap()[0].deleting);
}
