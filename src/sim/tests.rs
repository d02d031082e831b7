//! The simulator's own rules.

mod contract;
mod naive;
mod workloads;

use super::*;
use crate::model::cluster::{Budget, Eviction};
use crate::model::fingerprint::Stamp;
use crate::model::live::{Group, Launch, Lifecycle, VersionRef};
use crate::model::spec::{TemplateData, WarmPoolSpec};
use crate::model::write::{GroupUpdate, GroupWrite, TemplateWrite, Written};
use crate::ports::{CloudRead, CloudWrite, ClusterRead, ClusterWrite, Groups, Select};
use crate::testing::trial::{IMAGE, INSTANCE_TYPE, NONE, Workload};

async fn budgets(sim: &Sim) -> Vec<Budget> {
    sim.budgets(&["default".to_owned()].into()).await.unwrap()
}

fn world(size: u32, max: u32) -> (Sim, GroupName) {
    let sim = Sim::sample(Settings::default());
    let group = sim.add_group("web", size, max);
    (sim, group)
}

async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

async fn write(sim: &Sim, group: &GroupName, write: GroupWrite) -> Result<Written> {
    sim.write(&Write::Group(group.clone(), write)).await
}

fn first(sim: &Sim, group: &GroupName) -> (InstanceId, NodeName) {
    (sim.group(group).instances[0].id.clone(), sim.nodes_of(group)[0].name.clone())
}

fn ready(sim: &Sim, group: &GroupName) -> usize {
    sim.nodes_of(group).iter().filter(|node| node.ready).count()
}

fn cordon() -> NodePatch {
    NodePatch { unschedulable: Some(true), ..NodePatch::default() }
}

fn sizes(min: u32, max: u32) -> GroupWrite {
    GroupWrite::from(GroupUpdate { min_size: Some(min), max_size: Some(max), ..GroupUpdate::default() })
}

async fn read(sim: &Sim) -> Group {
    sim.groups(&Select::Tagged(vec![])).await.unwrap().remove(0)
}

#[tokio::test(start_paused = true)]
async fn a_surge_and_a_drain_take_their_times_and_break_no_promise() {
    let (sim, group) = world(3, 3);
    sim.deploy(Workload::daemon_set("logs"));
    sim.deploy(Workload::new("api", 3).max_unavailable(1));
    let (instance, node) = first(&sim, &group);
    write(&sim, &group, GroupWrite::EnterStandby(instance.clone())).await.unwrap();
    wait(89).await;
    assert_eq!(ready(&sim, &group), 3);
    wait(1).await;
    assert_eq!(ready(&sim, &group), 4);
    assert!(sim.pods_on(&sim.nodes_of(&group)[3].name)[0].ready);

    sim.patch_node(&node, &cordon()).await.unwrap();
    let pod = sim.pods_on(&node).remove(1);
    assert_eq!(sim.evict(&pod.id, None).await.unwrap(), Eviction::Accepted);
    assert_eq!((budgets(&sim).await[0].disruptions_allowed, sim.leftover_marks().len()), (0, 2));
    wait(30).await;
    assert_eq!(budgets(&sim).await[0].disruptions_allowed, 1);
    write(&sim, &group, GroupWrite::Terminate { instance, decrement: false }).await.unwrap();
    wait(60).await;
    assert_eq!((sim.nodes().await.unwrap().len(), sim.lowest_ready(&group)), (3, Some(3)));
    assert_eq!(sim.restarts().into_values().collect::<Vec<_>>(), [1, 0, 0]);
    assert_eq!([sim.violations(), sim.leftover_marks()].concat(), NONE);
}

#[tokio::test(start_paused = true)]
async fn a_roller_that_writes_desired_capacity_is_caught_racing_the_autoscaler() {
    let (sim, group) = world(3, 10);
    sim.start_autoscaler();
    let before = read(&sim).await.desired_capacity;
    sim.deploy(Workload::new("big", 5).requests(3000, 128));
    wait(400).await;
    assert_eq!((sim.group(&group).desired_capacity, sim.violations().len()), (5, 0));
    sim.roller_sets_desired(&group, before + 1);
    assert!(sim.violations()[0].contains("which held default/big-"), "{:?}", sim.violations());
}

#[tokio::test(start_paused = true)]
async fn the_autoscalers_stale_write_is_our_fault_only_if_we_raised_the_size() {
    for (ours, violations) in [(true, 2), (false, 0)] {
        let (sim, group) = world(3, 10);
        sim.start_autoscaler();
        assert!(if ours { sim.roller_sets_desired(&group, 6) } else { sim.operator_sets_desired(&group, 6) });
        sim.settle();
        sim.add_sample_pods();
        assert!(sim.autoscaler_adds(&group, 1));
        assert_eq!((sim.group(&group).desired_capacity, sim.violations().len()), (4, violations));
    }
}

#[tokio::test(start_paused = true)]
async fn the_checker_sees_each_way_of_dropping_a_pod() {
    let (sim, group) = world(3, 3);
    sim.add_sample_pods();
    let nodes = sim.nodes_of(&group);
    sim.evict(&sim.pods_on(&nodes[0].name)[0].id, None).await.unwrap();
    sim.delete_node(&nodes[1].name).await.unwrap();
    let instance = nodes[2].instance.clone().unwrap();
    write(&sim, &group, GroupWrite::Terminate { instance, decrement: false }).await.unwrap();
    let found = sim.violations().join("\n");
    assert!(["not cordoned", "we deleted", "we terminated"].iter().all(|words| found.contains(words)), "{found}");
}

#[tokio::test(start_paused = true)]
async fn the_autoscaler_removes_empty_nodes_unless_scale_down_is_disabled() {
    let (sim, group) = world(2, 2);
    let annotations = [("cluster-autoscaler.kubernetes.io/scale-down-disabled".into(), Some("true".into()))].into();
    let (_, node) = first(&sim, &group);
    sim.edit_node(&node, &NodePatch { annotations, ..NodePatch::default() });
    sim.start_autoscaler();
    wait(599).await;
    assert_eq!(ready(&sim, &group), 2);
    wait(2000).await;
    assert_eq!((sim.group(&group).desired_capacity, first(&sim, &group).1), (1, node));
}

#[tokio::test(start_paused = true)]
async fn standby_at_max_size_launches_or_not_as_set() {
    for (standby_launches_at_max, listed) in [(true, 2), (false, 1)] {
        let sim = Sim::sample(Settings { standby_launches_at_max, ..Settings::default() });
        let group = sim.add_group("web", 1, 1);
        write(&sim, &group, GroupWrite::EnterStandby(first(&sim, &group).0)).await.unwrap();
        assert_eq!(sim.group(&group).instances.len(), listed);
    }
}

#[tokio::test(start_paused = true)]
async fn auto_scaling_refuses_what_aws_does() {
    let (sim, group) = world(2, 4);
    let (instance, _) = first(&sim, &group);
    write(&sim, &group, sizes(2, 4)).await.unwrap();
    write(&sim, &group, GroupWrite::EnterStandby(instance.clone())).await.unwrap();
    let instances = sim.group(&group).instances;
    for refused in [
        sizes(5, 4),
        GroupWrite::Delete,
        GroupWrite::SuspendProcesses([].into()),
        GroupWrite::Terminate { instance, decrement: false },
        GroupWrite::Terminate { instance: instances[1].id.clone(), decrement: true },
        GroupWrite::EnterStandby(instances[2].id.clone()),
        GroupWrite::Protect { instances: [instances[2].id.clone()].into(), protected: true },
    ] {
        assert_eq!(write(&sim, &group, refused.clone()).await.unwrap_err().kind, ErrorKind::Refused, "{refused:?}");
    }
    assert_eq!(sim.group(&group).instances, instances);
}

#[tokio::test(start_paused = true)]
async fn a_lower_maximum_scales_in_all_but_the_protected() {
    let (sim, group) = world(3, 3);
    let (instance, _) = first(&sim, &group);
    write(&sim, &group, GroupWrite::Protect { instances: [instance.clone()].into(), protected: true }).await.unwrap();
    write(&sim, &group, sizes(0, 0)).await.unwrap();
    assert_eq!(sim.group(&group).running().map(|it| &it.id).collect::<Vec<_>>(), [&instance]);
}

#[tokio::test(start_paused = true)]
async fn zones_are_rebalanced_unless_that_is_suspended() {
    for (suspend, violations) in [(false, 2), (true, 0)] {
        let (sim, group) = world(3, 3);
        sim.add_sample_pods();
        if suspend {
            write(&sim, &group, GroupWrite::SuspendProcesses(["AZRebalance".into()].into())).await.unwrap();
        }
        let update = GroupUpdate { subnets: Some(["subnet-a".into()].into()), ..GroupUpdate::default() };
        write(&sim, &group, GroupWrite::from(update)).await.unwrap();
        wait(900).await;
        assert_eq!((sim.violations().len(), ready(&sim, &group)), (violations, 3));
    }
}

#[tokio::test(start_paused = true)]
async fn a_warm_instance_joins_quickly_on_its_old_version() {
    let (sim, group) = world(1, 2);
    let pool_state = "Stopped".into();
    let pool = WarmPoolSpec { min_size: 0, max_group_prepared_capacity: None, pool_state, reuse_on_scale_in: false };
    write(&sim, &group, GroupWrite::PutWarmPool(pool)).await.unwrap();
    let new = sim.repoint(&group, "ami-new");
    write(&sim, &group, GroupWrite::EnterStandby(first(&sim, &group).0)).await.unwrap();
    wait(30).await;
    assert_eq!(ready(&sim, &group), 2);
    assert_eq!(sim.group(&group).instances[1].launch.as_ref().unwrap().version, VersionRef::Number(1));
    assert_eq!(sim.auto_scaling().warm_instances(&group).await.unwrap()[0].launch, Some(new));
}

#[tokio::test(start_paused = true)]
async fn a_balancer_loses_a_standby_target_at_once_and_gains_one_after_it_is_ready() {
    let (sim, group) = world(1, 1);
    write(&sim, &group, GroupWrite::AttachTargetGroups(["web".into()].into())).await.unwrap();
    write(&sim, &group, GroupWrite::EnterStandby(first(&sim, &group).0)).await.unwrap();
    for (seconds, healthy) in [(0, 0), (90, 0), (15, 1)] {
        wait(seconds).await;
        assert_eq!(sim.auto_scaling().healthy_targets(&sim.group(&group)).await.unwrap().len(), healthy);
    }
    assert_eq!(sim.group(&group).instances[0].state, Lifecycle::EnteringStandby);
}

#[tokio::test(start_paused = true)]
async fn a_failed_launch_is_reported_and_tried_again() {
    let (sim, group) = world(1, 1);
    let start = sim.clock().now();
    sim.no_capacity(INSTANCE_TYPE);
    sim.lose_instance(&first(&sim, &group).0);
    assert!(sim.launch_failure(&group, start).await.unwrap().unwrap().no_capacity);
    sim.mend_launches();
    sim.fails_to_launch(IMAGE);
    wait(60).await;
    assert!(!sim.launch_failure(&group, start).await.unwrap().unwrap().no_capacity);
    sim.mend_launches();
    sim.never_joins(IMAGE);
    wait(600).await;
    assert_eq!(sim.launch_failure(&group, start).await.unwrap(), None);
    assert_eq!((sim.group(&group).instances.len(), ready(&sim, &group)), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn evictions_answer_to_budgets() {
    let (sim, group) = world(1, 1);
    sim.deploy(Workload::new("api", 2).max_unavailable(1));
    let (_, node) = first(&sim, &group);
    let pods = sim.pods_on(&node);
    sim.patch_node(&node, &cordon()).await.unwrap();
    sim.add_budget("second", "api", 0);
    assert!(matches!(sim.evict(&pods[0].id, None).await.unwrap(), Eviction::Refused(why) if why.contains("than one")));
    sim.remove_budget("second");
    assert_eq!(sim.evict(&pods[0].id, None).await.unwrap(), Eviction::Accepted);
    wait(600).await;
    assert!(sim.unscheduled_pods()[0].unschedulable.is_some());
    assert!(matches!(sim.evict(&pods[1].id, None).await.unwrap(), Eviction::Refused(why) if why.contains("api")));
    sim.uncordon(&node);
    assert_eq!(sim.unscheduled_pods(), []);
}

#[tokio::test(start_paused = true)]
async fn a_pod_on_a_node_that_is_not_ready_never_finishes_going() {
    let (sim, group) = world(1, 1);
    sim.add_sample_pods();
    let (_, node) = first(&sim, &group);
    sim.set_ready(&node, false);
    sim.evict(&sim.pods_on(&node)[0].id, None).await.unwrap();
    wait(3600).await;
    assert!(sim.pods_on(&node)[0].deleted_at.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_copy_keeps_its_budgets_slack_and_launches_nodes_like_the_old_ones() {
    let real = Sim::sample(Settings::default());
    real.omit_provider_ids();
    real.use_custom_node_names();
    let group = real.add_group("web", 2, 2);
    real.deploy(Workload::new("api", 4).max_unavailable(1));
    real.deploy(Workload::daemon_set("logs"));
    let (instance, node) = first(&real, &group);
    real.edit_node(&node, &NodePatch { labels: [("disk".into(), Some("ssd".into()))].into(), ..cordon() });
    let live = real.world().live.clone();
    let facts = real.world().facts.clone();
    let pods = real.pods_on(&node);

    let sim = Sim::new(real.clock(), &Facts::default(), Settings { seed: 1, ..Settings::default() });
    sim.learn(&facts);
    sim.load(&live);
    sim.load_machines(&real.machines(&[instance.clone()].into()).await.unwrap());
    let copy = ClusterCopy::around(&real, real.all_nodes(), [(node, pods.clone())].into()).await;
    sim.load_cluster(&copy.unwrap());
    assert_eq!(sim.evict(&pods[0].id, None).await.unwrap(), Eviction::Accepted);
    assert_ne!(sim.evict(&pods[1].id, None).await.unwrap(), Eviction::Accepted);

    let stamp =
        Stamp { fingerprint: Fingerprint::new(|_| 1.into()), image_source: "a".into(), boot_keys: String::new() };
    let taints = vec![Taint { key: "gpu".into(), value: String::new(), effect: "NoSchedule".into() }];
    sim.shape(&stamp.fingerprint, [("team".into(), "a".into())].into(), taints.clone());
    let data = Box::<TemplateData>::default();
    let version = TemplateWrite::AddVersion { description: stamp.describe(&data), data };
    assert_eq!(sim.write(&Write::Template("web".into(), version)).await.unwrap(), Written::Version(2));
    let launch = Some((Launch { template: "web".into(), version: VersionRef::Latest }, None));
    write(&sim, &group, GroupWrite::from(GroupUpdate { launch, ..GroupUpdate::default() })).await.unwrap();
    write(&sim, &group, GroupWrite::EnterStandby(instance)).await.unwrap();
    wait(90).await;
    let new = sim.nodes_of(&group).pop().unwrap();
    assert_eq!((new.labels["disk"].as_str(), new.labels["team"].as_str(), &new.taints), ("ssd", "a", &taints));
    assert!(sim.pods_on(&new.name)[0].is_daemon());
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_written_only_at_its_version() {
    let (sim, _) = world(0, 0);
    let held = sim.put_lease("lock", &Lease::default()).await.unwrap().unwrap();
    assert_eq!(sim.put_lease("lock", &Lease::default()).await.unwrap(), None);
    assert!(sim.put_lease("lock", &held).await.unwrap().is_some());
    assert_eq!(sim.put_lease("lock", &held).await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn a_kill_comes_after_its_write_and_spares_the_next_run() {
    let (sim, group) = world(0, 0);
    let run = async {
        for max in 1..=3 {
            write(&sim, &group, sizes(0, max)).await.unwrap();
        }
    };
    tokio::select! { () = sim.kill_after(2) => {}, () = run => panic!("it was not killed") }
    assert_eq!((sim.group(&group).spec.max_size, sim.writes().len()), (2, 2));
    write(&sim, &group, sizes(0, 9)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn reads_lag_and_failed_writes_may_have_happened() {
    let (sim, group) = world(0, 0);
    sim.lag_groups(Duration::from_secs(5));
    write(&sim, &group, sizes(0, 1)).await.unwrap();
    for (seconds, max) in [(4, 0), (1, 1)] {
        wait(seconds).await;
        assert_eq!(read(&sim).await.spec.max_size, max);
    }
    sim.fail_calls(1.0);
    for max in 2..42 {
        assert_eq!(write(&sim, &group, sizes(0, max)).await.unwrap_err().kind, ErrorKind::Unavailable);
    }
    assert!((5..35).contains(&sim.writes().len()));
}

#[tokio::test(start_paused = true)]
async fn a_seed_gives_one_history_even_with_a_thousand_nodes() {
    let history = |seed| {
        let sim = Sim::sample(Settings { seed, ..Settings::default() });
        let group = sim.add_group("web", 1000, 1000);
        sim.operator_sets_desired(&group, 990);
        (ready(&sim, &group), sim.group(&group))
    };
    let (once, again, other) = (history(1), history(1), history(2));
    assert!(once.0 == 990 && once == again && once != other);
}
