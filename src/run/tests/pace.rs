//! How many nodes move at once, in which order, and how long it takes.

use std::time::Duration;

use super::file::{BALANCED, LARGE, NEW, OLD, Pool, SMALL, WARM, pool};
use super::site::{Site, group, reasons, wait};
use crate::model::cluster::NodePatch;
use crate::model::milestone::Milestone::{Draining, Ready, Surged, Terminated};
use crate::model::outcome::Outcome;
use crate::plan::Request;
use crate::testing::trial::{NONE, Workload};

/// Rolls `web` to a new image, with a pod on each node, and gives the seconds that it took.
async fn rolled(web: Pool) -> (Site, i64) {
    let site = Site::busy(&[web.on(OLD)]).await;
    let began = site.now();
    site.converge(&[web.on(NEW)]).await;
    let seconds = site.now().duration_since(began).as_secs();
    (site, seconds)
}

#[tokio::test(start_paused = true)]
async fn ten_nodes_take_a_boot_a_pod_start_and_an_eviction_each_and_one_soak() {
    let (site, seconds) = rolled(pool("web", 10, 20).rollout("maxSurge: 1")).await;
    assert!(seconds == 10 * (90 + 30 + 30) + 60, "{seconds}\n{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn ten_nodes_take_at_most_693_seconds_by_default() {
    let (site, seconds) = rolled(pool("web", 10, 20).autoscaled()).await;
    assert!(seconds <= 693, "{seconds}\n{}", site.log());
    assert_eq!(site.sim.lowest_ready(&group("web")), Some(10));
}

#[tokio::test(start_paused = true)]
async fn each_slot_is_refilled_as_soon_as_it_is_free() {
    // The canary takes 210 s, and each round after it 150 s.
    for (nodes, fastest) in [(6, 360), (7, 510), (11, 510)] {
        let (site, seconds) = rolled(pool("web", nodes, 20).rollout("maxSurge: 5")).await;
        assert_eq!(seconds, fastest, "{nodes}\n{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn no_second_node_surges_until_the_canary_has_soaked() {
    let (site, _) = rolled(pool("web", 4, 8).rollout("maxSurge: 100%")).await;
    let (surges, arrivals) = (site.moments(Surged), site.moments(Ready));
    assert!(surges[1].at >= arrivals[0].at + Duration::from_mins(2) && surges[3].at < arrivals[1].at, "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn without_a_surge_the_pool_is_short_by_max_unavailable_and_no_more() {
    let (site, _) = rolled(pool("web", 6, 8).rollout("maxSurge: 0, maxUnavailable: 2")).await;
    assert_eq!((site.moments(Surged).len(), site.sim.lowest_ready(&group("web"))), (0, Some(4)));
}

#[tokio::test(start_paused = true)]
async fn the_autoscaler_strategy_surges_only_the_canary() {
    let (site, _) = rolled(pool("web", 4, 8).autoscaled().rollout("strategy: Autoscaler")).await;
    assert_eq!((site.moments(Surged).len(), site.moments(Terminated).len()), (1, 4));
}

#[tokio::test(start_paused = true)]
async fn the_node_of_cluster_autoscaler_always_surges() {
    let web = pool("web", 4, 8).autoscaled().rollout("strategy: Autoscaler");
    let site = Site::busy(&[web.on(OLD)]).await;
    let host = site.pin("web", 2, Workload::new("cluster-autoscaler", 1));
    site.converge(&[web.on(NEW)]).await;
    assert_eq!(site.moments(Surged).iter().skip(1).map(|it| it.node.as_str()).collect::<Vec<_>>(), [host.as_str()]);
}

#[tokio::test(start_paused = true)]
async fn our_own_node_goes_last() {
    let web = pool("web", 4, 8).rollout("maxSurge: 100%");
    let site = Site::busy(&[web.on(OLD)]).await;
    let own = site.pin("web", 0, Workload::new("poolwright", 1));
    site.converge(&[web.on(NEW)]).await;
    let last = site.moments(Draining).remove(3);
    assert!(last.node == own.as_str() && last.at > site.moments(Terminated)[2].at, "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn strategy_none_replaces_nodes_only_on_request() {
    let web = pool("web", 2, 4).rollout("strategy: None");
    let mut site = Site::busy(&[web.on(OLD)]).await;
    let (before, file) = (site.instances("web"), [web.on(NEW)]);
    assert_eq!((site.apply(&file).await.outcome, site.instances("web")), (Outcome::Applied, before));
    site.options.request = Some(Request::default());
    site.converge(&file).await;
}

#[tokio::test(start_paused = true)]
async fn pods_restart_once_unless_old_nodes_are_kept_open() {
    for (old_nodes, once) in [("Avoid", true), ("Cordon", true), ("Keep", false)] {
        let web = pool("web", 5, 8).rollout(&format!("maxSurge: 1, oldNodes: {old_nodes}"));
        let site = Site::new(&[web.on(OLD)]).await;
        // Fewer pods than nodes, so that some old nodes are as empty as a new one.
        site.sim.deploy(Workload::new("api", 3));
        site.converge(&[web.on(NEW)]).await;
        assert_eq!(site.sim.restarts().values().all(|count| *count == 1), once, "{old_nodes}");
    }
}

#[tokio::test(start_paused = true)]
async fn by_default_no_node_is_cordoned_before_its_turn() {
    let (site, _) = rolled(pool("web", 5, 8).rollout("maxSurge: 1")).await;
    assert_eq!(site.sim.lowest_ready(&group("web")), Some(5));
}

#[tokio::test(start_paused = true)]
async fn a_load_balanced_group_surges_singly_and_waits_out_deregistration() {
    let (site, _) = rolled(pool("web", 3, 8).with(BALANCED).rollout("maxSurge: 100%")).await;
    let (surges, ends) = (site.moments(Surged), site.moments(Terminated));
    assert!(surges[1].at >= ends[0].at && surges[2].at >= ends[1].at, "{}", site.log());
    assert!(!site.log().contains("ScalingActivityInProgress"), "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn the_only_healthy_target_stays_in_its_load_balancer() {
    let web = pool("web", 1, 2).with(BALANCED);
    let site = Site::busy(&[web.on(OLD)]).await;
    let report = site.apply(&[web.on(NEW)]).await;
    assert!(reasons(&report).contains("a healthy target besides") && site.moments(Surged).is_empty(), "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn pools_roll_in_the_files_order_or_together() {
    for (order, overlap) in [("Sequential", false), ("Parallel", true)] {
        let file = [pool("web", 2, 4), pool("batch", 2, 4)];
        let mut site = Site::busy(&file).await;
        site.order = order;
        site.converge(&file.map(|pool| pool.on(NEW))).await;
        let batch_began = site.moments(Surged).into_iter().find(|it| it.pool == "batch").unwrap().at;
        let web_ended = site.moments(Terminated).into_iter().rfind(|it| it.pool == "web").unwrap().at;
        assert_eq!(batch_began < web_ended, overlap, "{order}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_pools_of_one_zone_roll_together_and_before_the_next_zone() {
    let in_zone = |name, zone| pool(name, 1, 2).with(&format!("subnets: [{{name: {zone}}}]"));
    let file = [in_zone("web", "a"), in_zone("db", "b"), in_zone("batch", "a")];
    let mut site = Site::busy(&file).await;
    site.order = "AvailabilityZone";
    site.converge(&file.map(|pool| pool.on(NEW))).await;
    let (surges, ends) = (site.moments(Surged), site.moments(Terminated));
    assert!(surges[1].at < ends[0].at && surges[2].pool == "db" && surges[2].at >= ends[1].at, "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn an_empty_pool_that_gets_a_minimum_and_a_new_image_launches_only_that_image() {
    let web = pool("web", 0, 4);
    let site = Site::new(&[web.on(OLD)]).await;
    site.converge(&[web.sized(2, 4).on(NEW)]).await;
    assert_eq!(site.images("web"), [NEW; 2]);
}

#[tokio::test(start_paused = true)]
async fn no_old_warm_instance_refills_the_group() {
    let (site, _) = rolled(pool("web", 3, 8).with(WARM)).await;
    assert_eq!(site.moments(Terminated).len(), 3);
    assert!(site.sim.operator_sets_desired(&group("web"), 5));
    assert_eq!(site.images("web"), [NEW; 5]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_drained_for_a_node_that_has_not_passed_its_gates() {
    let web = pool("web", 1, 2).rollout("readinessGates: [{label: cni=up}, {daemonSet: default/logs}]");
    let site = Site::busy(&[web.on(OLD)]).await;
    let pass_gates = async {
        wait(200).await;
        assert!(site.log().contains("to get the label cni"), "{}", site.log());
        let labels = [("cni".to_owned(), Some("up".to_owned()))].into();
        site.sim.edit_node(&site.sim.nodes_of(&group("web"))[1].name, &NodePatch { labels, ..NodePatch::default() });
        wait(100).await;
        assert!(site.log().contains("DaemonSet default/logs") && site.moments(Draining).is_empty(), "{}", site.log());
        site.sim.deploy(Workload::daemon_set("logs"));
    };
    site.during(site.converge(&[web.on(NEW)]), pass_gates).await;
}

#[tokio::test(start_paused = true)]
async fn a_canary_without_the_gated_resource_fails() {
    let web = pool("web", 1, 2).rollout("readinessGates: [{resource: nvidia.com/gpu}]");
    let site = Site::busy(&[web.on(OLD)]).await;
    let why = reasons(&site.apply(&[web.on(NEW)]).await);
    assert!(why.contains("the canary failed") && why.contains("to offer nvidia.com/gpu"), "{why}");
    site.assert_settled(&[web]).await;
}

#[tokio::test(start_paused = true)]
async fn a_smaller_instance_type_gets_more_nodes_from_the_autoscaler() {
    let web = pool("web", 2, 10).autoscaled().of_type(LARGE);
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.deploy(Workload::new("api", 6).requests(1500, 128).max_unavailable(1));
    site.sim.start_autoscaler();
    site.converge(&[web.of_type(SMALL)]).await;
    assert_eq!((site.instances("web").len(), site.pending_pods().await), (6, 0));
}

#[tokio::test(start_paused = true)]
async fn a_smaller_instance_type_strands_no_pod_where_the_pool_cannot_grow() {
    let web = pool("web", 2, 2).of_type(LARGE);
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.deploy(Workload::new("api", 8).requests(1500, 128));
    let why = reasons(&site.apply(&[web.of_type(SMALL)]).await);
    assert!(why.contains("would fit on no other node"), "{why}");
    assert_eq!((site.pending_pods().await, site.moments(Draining).len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn without_capacity_a_pool_goes_on_singly_into_its_fallback() {
    let (web, spare) = (pool("web", 3, 6).rollout("fallbackPools: [spare], maxSurge: 100%"), pool("spare", 1, 1));
    let site = Site::busy(&[web.clone(), spare.clone()]).await;
    site.sim.no_capacity(SMALL);
    let report = site.apply(&[web.on(NEW), spare]).await;
    assert_eq!(report.outcome, Outcome::Applied, "{}", site.log());
    let (drains, ends) = (site.moments(Draining), site.moments(Terminated));
    assert!(ends.len() == 3 && drains[1].at >= ends[0].at && drains[2].at >= ends[1].at, "{}", site.log());
    assert_eq!(site.pending_pods().await, 0);
    assert_eq!(site.sim.violations(), NONE);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_without_room_takes_no_pods() {
    let (web, spare) = (pool("web", 2, 6).rollout("fallbackPools: [spare]"), pool("spare", 1, 1));
    let site = Site::new(&[web.clone(), spare.clone()]).await;
    site.sim.deploy(Workload::new("api", 3).requests(1500, 128));
    site.sim.no_capacity(SMALL);
    assert_eq!(site.apply(&[web.on(NEW), spare]).await.outcome, Outcome::Stopped);
    assert!(site.moments(Draining).is_empty(), "{}", site.log());
}
