//! A version that does not work, and the ways of stopping a rollout.

use std::time::Duration;

use super::file::{BROKEN, NEW, OLD, SILENT, SMALL, WARM, pool};
use super::site::{Site, group, reasons, wait};
use crate::model::cluster::NodePatch;
use crate::model::marks::{self, ABORT, PAUSED};
use crate::model::milestone::Milestone::{Draining, Surged, Terminated};
use crate::model::outcome::Outcome;
use crate::plan::Request;
use crate::sim::Settings;
use crate::testing::trial::{NONE, Workload};

/// The pool is as large as it was, on the old image, and a scale-up gets that image too.
fn assert_turned_back(site: &Site, size: usize) {
    assert_eq!([site.sim.violations(), site.sim.leftover_marks()].concat(), NONE, "\n{}", site.log());
    assert_eq!(site.sim.lowest_ready(&group("web")), Some(size));
    assert!(site.sim.operator_sets_desired(&group("web"), size as u32 + 1));
    assert_eq!(site.images("web"), vec![OLD; size + 1], "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_canary_that_never_joins_is_turned_back_with_the_warm_pool() {
    let web = pool("web", 3, 6).with(WARM);
    let site = Site::busy(&[web.on(OLD)]).await;
    let report = site.apply(&[web.on(SILENT)]).await;
    assert!(report.outcome == Outcome::Stopped && reasons(&report).contains("to join the cluster"), "{}", site.log());
    assert!(site.sim.group(&group("web")).warm_pool.is_some());
    assert_turned_back(&site, 3);
}

#[tokio::test(start_paused = true)]
async fn no_warm_pool_is_built_from_user_data_that_predates_its_gate() {
    let custom = || pool("web", 3, 6).with("image: {family: Custom}");
    let site = Site::busy(&[custom().with("userData: join").on(OLD)]).await;
    let gated = || custom().with("userData: wait and join").with("userDataHasGate: true").with(WARM);
    let closed = gated().rollout("windows: [{start: '13:00', end: '14:00'}]").on(NEW);
    for held_back in [closed, gated().on(SILENT)] {
        site.apply(&[held_back]).await;
        assert!(site.sim.group(&group("web")).warm_pool.is_none(), "{}", site.log());
    }
    site.converge(&[gated().on(NEW)]).await;
    assert!(site.sim.group(&group("web")).warm_pool.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_canary_that_cannot_launch_fails_early_in_the_clouds_own_words() {
    let web = pool("web", 3, 6);
    let site = Site::busy(&[web.on(OLD)]).await;
    let began = site.now();
    let why = reasons(&site.apply(&[web.on(BROKEN)]).await);
    assert!(why.contains(&format!("The image id '[{BROKEN}]' does not exist")), "{why}");
    assert!(site.now().duration_since(began).as_secs() < 400, "{}", site.log());
    assert_turned_back(&site, 3);
}

#[tokio::test(start_paused = true)]
async fn no_node_is_drained_while_no_replacement_can_launch() {
    let web = pool("web", 3, 6);
    let site = Site::busy(&[web.on(OLD)]).await;
    site.sim.no_capacity(SMALL);
    let why = reasons(&site.apply(&[web.on(NEW)]).await);
    assert!(why.contains("sufficient m6i.large capacity") && !why.contains("Standby"), "{why}");
    assert_eq!((site.moments(Draining).len(), site.sim.lowest_ready(&group("web"))), (0, Some(3)));
    site.sim.mend_launches();
    site.converge(&[web]).await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_version_is_tried_again_only_with_retry() {
    let web = pool("web", 2, 4);
    let mut site = Site::busy(&[web.on(OLD)]).await;
    let file = [web.on(SILENT)];
    site.apply(&file).await;
    site.sim.mend_launches();
    let writes = site.group_writes("web").len();
    assert!(reasons(&site.apply(&file).await).contains("--retry"));
    assert_eq!(site.group_writes("web").len(), writes);
    site.options.request = Some(Request { retry: true, ..Request::default() });
    site.converge(&file).await;
    assert_eq!(site.sim.group(&group("web")).tag(marks::FAILED), None);
}

#[tokio::test(start_paused = true)]
async fn a_failed_canary_stops_later_pools() {
    let file = [pool("web", 2, 4), pool("batch", 2, 4)];
    let site = Site::busy(&file).await;
    let before = site.sim.group(&group("batch"));
    assert!(reasons(&site.apply(&file.map(|pool| pool.on(SILENT))).await).contains("the canary of pool web"));
    let after = site.sim.group(&group("batch"));
    assert_eq!((after.launch, after.instances), (before.launch, before.instances));
}

#[tokio::test(start_paused = true)]
async fn a_revert_is_finished_whichever_write_it_was_killed_after() {
    for image in [SILENT, BROKEN] {
        for writes in 1.. {
            let web = pool("web", 2, 4).rollout("readyTimeout: 3m");
            let site = Site::busy(&[web.on(OLD)]).await;
            if site.apply_until_killed(&[web.on(image)], writes).await.is_some() {
                assert!(writes > 10);
                break;
            }
            assert_eq!(site.apply(&[web.on(image)]).await.outcome, Outcome::Stopped, "{}", site.log());
            assert_turned_back(&site, 2);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_never_joined_does_not_block_the_fix() {
    let web = pool("web", 2, 4);
    let mut site = Site::busy(&[web.on(OLD)]).await;
    site.options.skip_rollout = true;
    site.apply(&[web.on(SILENT)]).await;
    site.sim.operator_sets_desired(&group("web"), 3);
    wait(1000).await;
    site.options.skip_rollout = false;
    site.converge(&[web.on(NEW)]).await;
}

#[tokio::test(start_paused = true)]
async fn a_full_group_is_turned_back_though_standby_counts_against_its_maximum() {
    let web = pool("web", 1, 1);
    let site = Site::with(Settings { standby_launches_at_max: false, ..Settings::default() }, &[web.on(OLD)]).await;
    assert!(reasons(&site.apply(&[web.on(SILENT)]).await).contains("to join the cluster"), "{}", site.log());
    site.assert_settled(&[web]).await;
}

#[tokio::test(start_paused = true)]
async fn a_pause_ends_the_run_as_deferred_and_the_rollout_can_resume() {
    let web = pool("web", 4, 8).rollout("maxSurge: 1");
    let site = Site::busy(&[web.on(OLD)]).await;
    let file = [web.on(NEW)];
    let pause = async {
        wait(100).await;
        site.hold("web", "true");
    };
    assert_eq!(site.during(site.apply(&file), pause).await.outcome, Outcome::Deferred);
    assert_eq!(site.apply(&file).await.outcome, Outcome::Deferred);
    assert_eq!((site.moments(Surged).len(), site.moments(Terminated).len()), (1, 1));
    site.sim.edit_group(&group("web"), |group| drop(group.tags.remove(PAUSED)));
    site.converge(&file).await;
}

#[tokio::test(start_paused = true)]
async fn an_abort_points_the_group_back_and_surges_no_more() {
    let web = pool("web", 4, 8);
    let site = Site::busy(&[web.on(OLD)]).await;
    let abort = async {
        wait(20).await;
        site.hold("web", ABORT);
    };
    assert!(reasons(&site.during(site.apply(&[web.on(NEW)]), abort).await).contains("aborted"));
    assert_eq!(site.moments(Surged).len(), 1);
    assert_turned_back(&site, 4);
}

#[tokio::test(start_paused = true)]
async fn an_abort_just_after_a_surge_leaves_no_node_in_standby_though_reads_lag() {
    for seconds in 0..20 {
        let web = pool("web", 2, 8);
        let site = Site::busy(&[web.on(OLD)]).await;
        site.sim.lag_groups(Duration::from_secs(8));
        let abort = async {
            wait(seconds + 1).await;
            site.hold("web", ABORT);
        };
        site.during(site.apply(&[web.on(NEW)]), abort).await;
        assert_eq!([site.sim.violations(), site.sim.leftover_marks()].concat(), NONE, "{seconds}\n{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_cordoned_after_the_window_closes_and_the_next_one_finishes() {
    let web = pool("web", 4, 8).rollout("maxSurge: 1, oldNodes: Cordon, windows: [{start: '12:00', end: '12:07'}]");
    let site = Site::busy(&[web.on(OLD)]).await;
    let file = [web.on(NEW)];
    assert_eq!(site.apply(&file).await.outcome, Outcome::Deferred);
    assert_eq!(site.moments(Draining).len(), 2, "{}", site.log());
    assert!(site.sim.nodes_of(&group("web")).iter().all(|node| !node.unschedulable));
    let writes = site.group_writes("web").len();
    assert_eq!((site.apply(&file).await.outcome, site.group_writes("web").len()), (Outcome::Deferred, writes));
    wait(23 * 3600 + 55 * 60).await;
    site.converge(&file).await;
}

#[tokio::test(start_paused = true)]
async fn a_sound_canary_that_was_scaled_in_between_two_runs_does_not_fail_the_version() {
    let web = pool("web", 1, 6).autoscaled();
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.operator_sets_desired(&group("web"), 3);
    site.sim.settle();
    site.sim.add_sample_pods();
    site.sim.start_autoscaler();
    _ = tokio::time::timeout(Duration::from_secs(30), site.apply(&[web.on(NEW)])).await;
    wait(900).await;
    assert_eq!((site.moments(Surged).len(), site.images("web")), (1, vec![OLD.to_owned(); 3]));
    site.converge(&[web.on(NEW)]).await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_comes_to_an_old_node_during_the_soak_does_not_fail_the_version() {
    let web = pool("web", 3, 6).rollout("readyTimeout: 3m, soak: 20s, oldNodes: Keep");
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.add_load_balancer();
    let arrive = async {
        while site.moments(Draining).is_empty() {
            wait(1).await;
        }
        wait(5).await;
        let new = site.sim.nodes_of(&group("web"))[3].name.clone();
        site.sim.edit_node(&new, &NodePatch { unschedulable: Some(true), ..NodePatch::default() });
        site.sim.deploy(Workload::new("visitor", 1));
        site.sim.uncordon(&new);
    };
    site.during(site.converge(&[web.on(NEW)]), arrive).await;
}
