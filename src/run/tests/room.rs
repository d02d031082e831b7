//! A lack of room that passes by itself does not make a run give up on a node.

use std::time::Duration;

use super::file::{NEW, NEWER, OLD, pool};
use super::site::{Site, group, reasons, wait};
use crate::model::outcome::Outcome;
use crate::model::scheduling::HOSTNAME;
use crate::testing::trial::{NONE, Workload};

const IN_PLACE: &str = "maxSurge: 0, maxUnavailable: 1";

#[tokio::test(start_paused = true)]
async fn a_pool_waits_for_the_room_that_another_pools_rollout_has_closed() {
    let file = [pool("batch", 1, 2), pool("web", 1, 1).rollout(IN_PLACE)];
    let mut site = Site::new(&file).await;
    site.order = "Parallel";
    site.sim.deploy(Workload::new("api", 4));
    site.converge(&file.map(|pool| pool.on(NEW))).await;
    assert!(site.log().contains("the other pools to finish"), "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn two_pools_without_room_do_not_wait_for_each_other() {
    let file = ["batch", "web"].map(|name| pool(name, 2, 2).rollout(IN_PLACE));
    let mut site = Site::new(&file).await;
    site.order = "Parallel";
    site.sim.deploy(Workload::new("ingress", 4).host_port(443));
    let began = site.now();
    let report = site.apply(&file.map(|pool| pool.on(NEW))).await;
    assert_eq!((report.outcome, reasons(&report).matches("host port 443").count()), (Outcome::Stopped, 4));
    assert!(site.now().duration_since(began).as_secs() < 60, "{}", site.log());
    assert_eq!(site.sim.violations(), NONE);
}

#[tokio::test(start_paused = true)]
async fn the_plan_names_the_pods_that_keep_a_pool_from_rolling_in_place() {
    for (pods, blocks) in [(2, true), (1, false)] {
        let web = pool("web", 2, 2).rollout(IN_PLACE);
        let site = Site::new(&[web.on(OLD)]).await;
        site.sim.deploy(Workload::new("ingress", pods).host_port(443));
        let warnings = site.plan(&[web.on(NEW)]).await.changes.into_iter().flat_map(|change| change.warnings);
        let warnings = warnings.collect::<Vec<_>>().join("\n");
        assert_eq!((warnings.contains("will be skipped"), warnings.contains("maxSize")), (blocks, false), "{warnings}");
        assert_eq!(site.apply(&[web.on(NEW)]).await.outcome == Outcome::Stopped, blocks, "{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_a_killed_run_left_surged_in_one_pool_does_not_hold_another() {
    let [batch, web] = ["batch", "web"].map(|name| pool(name, 1, 2).rollout("podMoves: Surge"));
    let site = Site::new(&[batch.clone(), web.clone()]).await;
    site.sim.deploy(Workload::new("api", 2).rolling(1, 1).start(Duration::from_mins(2)));
    _ = tokio::time::timeout(Duration::from_mins(2), site.apply(&[batch.clone(), web.on(NEW)])).await;
    assert!(site.sim.pods_of("api").iter().any(|pod| pod.surged.is_some()), "{}", site.log());
    wait(300).await;
    site.converge(&[batch.on(NEW), web.on(NEW)]).await;
    assert_eq!(site.sim.lowest_serving("api"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_still_joining_holds_up_a_host_spread_only_until_it_is_ready() {
    let base = pool("base", 2, 3);
    let site = Site::new(&[base.clone(), pool("web", 1, 1)]).await;
    site.sim.deploy(Workload::new("even", 3).spread(HOSTNAME));
    site.sim.operator_sets_desired(&group("base"), 3);
    while site.sim.all_nodes().len() < 4 {
        wait(1).await;
    }
    site.converge(&[base]).await;
}

#[tokio::test(start_paused = true)]
async fn the_port_of_a_pod_that_a_killed_run_had_surged_is_waited_for() {
    let (base, web) = (pool("work", 1, 1), pool("web", 1, 1).rollout(IN_PLACE).rollout("podMoves: Surge"));
    let site = Site::new(&[base.clone(), web.on(OLD)]).await;
    let ingress = Workload::new("ingress", 1).host_port(443).start(Duration::from_mins(5));
    site.sim.deploy(ingress.shutdown(Duration::from_secs(20)));
    _ = tokio::time::timeout(Duration::from_mins(1), site.apply(&[base.clone(), web.on(NEW)])).await;
    assert!(site.sim.pods_of("ingress").iter().any(|pod| pod.surged.is_some()), "{}", site.log());
    site.converge(&[base, web.on(NEWER)]).await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_fits_once_its_node_is_gone_does_not_wait_for_an_autoscaler_that_adds_nothing() {
    let web = pool("web", 3, 6).autoscaled();
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.deploy(Workload::new("even", 6).spread(HOSTNAME));
    site.converge(&[web.on(NEW)]).await;
}
