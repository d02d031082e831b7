//! However a drain ends, its node is open again and back in service, or the run says why not.

use std::time::Duration;

use super::file::{NEW, NEWER, OLD, Pool, SMALL, pool};
use super::site::{Site, group, reasons, wait};
use crate::model::ids::InstanceId;
use crate::model::live::Lifecycle;
use crate::model::marks::ABORT;
use crate::model::milestone::Milestone::Draining;
use crate::model::outcome::Outcome;
use crate::model::write::GroupWrite;
use crate::plan::Request;
use crate::sim::Settings;
use crate::testing::trial::{Flaw, NONE, Workload};

/// A run has been killed with the first of two nodes in Standby and its replacement Ready.
async fn killed_in_standby(web: &Pool) -> (Site, InstanceId) {
    let site = Site::new(&[web.on(OLD)]).await;
    site.pin("web", 0, Workload::new("db", 1).kind("StatefulSet"));
    assert!(tokio::time::timeout(Duration::from_secs(60), site.apply(&[web.on(NEW)])).await.is_err());
    wait(120).await;
    let stuck = site.sim.group(&group("web")).instances.remove(0);
    assert_eq!(stuck.state, Lifecycle::Standby);
    (site, stuck.id)
}

fn assert_in_service(site: &Site, instance: &InstanceId, sizes: (u32, u32)) {
    let group = site.sim.group(&group("web"));
    assert!(group.running().any(|it| it.id == *instance && it.state == Lifecycle::InService), "{}", site.log());
    assert_eq!((group.desired_capacity, group.spec.max_size), sizes, "{}", site.log());
    assert_eq!([site.sim.violations(), site.sim.left_behind()].concat(), NONE, "\n{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn skip_node_an_abort_and_a_revert_each_return_a_standby_node_with_its_pod() {
    for (way, max) in ["skip", "abort", "revert"].into_iter().flat_map(|way| [(way, 2), (way, 4)]) {
        let web = pool("web", 2, max);
        let (mut site, stuck) = killed_in_standby(&web).await;
        match way {
            "skip" => site.options.request = Some(Request { spared: [stuck.clone()].into(), ..Request::default() }),
            "abort" => site.hold("web", ABORT),
            _ => {}
        }
        site.apply(&[web.on(if way == "revert" { OLD } else { NEW })]).await;
        assert_in_service(&site, &stuck, (2, max));
        assert_eq!((site.instances("web").len(), site.sim.evictions("db")), (2, 0), "{way}\n{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_is_finished_whichever_write_it_was_killed_after() {
    for (max, standby_launches_at_max) in [(2, false), (4, true)] {
        for writes in 2.. {
            let web = pool("web", 2, max).rollout("readyTimeout: 3m");
            let site = Site::with(Settings { standby_launches_at_max, ..Settings::default() }, &[web.on(OLD)]).await;
            site.sim.deploy(Workload::new("api", 4));
            site.sim.add_sample_pods();
            site.sim.spoil(NEW, Flaw::OnlyDaemonsStart);
            let before = site.instances("web");
            let finished = site.apply_until_killed(&[web.on(NEW)], writes).await.is_some();
            assert_eq!(site.apply(&[web.on(NEW)]).await.outcome, Outcome::Stopped, "{}", site.log());
            site.converge(&[web.on(OLD)]).await;
            assert_eq!((site.instances("web"), site.sim.serving("api")), (before, 4), "{writes}\n{}", site.log());
            if finished {
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_returns_though_the_cloud_has_launched_nothing_for_it() {
    for max in [3, 6] {
        let web = pool("web", 3, max);
        let site = Site::busy(&[web.on(OLD)]).await;
        let before = site.instances("web");
        site.sim.no_capacity(SMALL);
        site.apply(&[web.on(NEW)]).await;
        assert_in_service(&site, &before[0], (3, max));
        site.sim.mend_launches();
        wait(600).await;
        assert_eq!(site.instances("web"), before);
        assert_eq!(site.sim.leftover_marks(), ["prod-web has poolwright/rollout"]);
    }
}

#[tokio::test(start_paused = true)]
async fn without_the_permission_to_exit_standby_the_node_serves_on_and_the_run_says_so() {
    let web = pool("web", 2, 4);
    let site = Site::busy(&[web.on(OLD)]).await;
    site.sim.deny_exit_standby(true);
    site.sim.spoil(NEW, Flaw::OnlyDaemonsStart);
    let why = reasons(&site.apply(&[web.on(NEW)]).await);
    assert!(why.contains("serves on from Standby: autoscaling:ExitStandby"), "{why}");
    assert_eq!((site.images("web"), site.sim.violations()), (vec![OLD.to_owned(); 3], vec![]), "{}", site.log());
    assert!(site.sim.all_nodes().iter().all(|node| !node.ready || !node.unschedulable));
    site.sim.deny_exit_standby(false);
    site.converge(&[web.on(OLD)]).await;
    assert_eq!(site.instances("web").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_stop_before_the_proof_points_the_group_back_and_the_next_run_tries_again() {
    let web = pool("web", 2, 4).rollout("drainTimeout: 2m");
    let site = Site::new(&[web.on(OLD)]).await;
    site.pin("web", 0, Workload::new("db", 1).max_unavailable(0));
    let (before, launch) = (site.instances("web"), site.sim.group(&group("web")).launch);
    assert!(reasons(&site.apply(&[web.on(NEW)]).await).contains("launches the old one again"), "{}", site.log());
    assert_in_service(&site, &before[0], (2, 4));
    assert_eq!((site.instances("web"), site.sim.group(&group("web")).launch), (before, launch));
    site.sim.remove_budget("db");
    site.converge(&[web.on(NEW)]).await;
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_told_to_stop_uncordons_its_node_and_gives_a_surged_pod_back() {
    let web = pool("web", 1, 2);
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.deploy(Workload::new("api", 1).start(Duration::from_mins(5)));
    let stop = async {
        while site.moments(Draining).is_empty() {
            wait(1).await;
        }
        wait(30).await;
        assert!(site.sim.pods_of("api").iter().any(|pod| pod.surged.is_some()));
        "interrupted".to_owned()
    };
    assert_eq!(site.apply_until(&[web.on(NEW)], stop).await.outcome, Outcome::Stopped);
    assert!(site.sim.all_nodes().iter().all(|node| !node.unschedulable));
    assert!(site.sim.pods_of("api").iter().all(|pod| pod.surged.is_none()));
    site.converge(&[web.on(NEW)]).await;
    assert_eq!(site.sim.lowest_serving("api"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_cannot_uncordon_names_the_node() {
    let web = pool("web", 1, 2);
    let site = Site::busy(&[web.on(OLD)]).await;
    let stop = async {
        wait(100).await;
        site.sim.stall_writes(100);
        "interrupted".to_owned()
    };
    let why = reasons(&site.apply_until(&[web.on(NEW)], stop).await);
    assert!(why.contains(&format!("{} is still cordoned", site.moments(Draining)[0].node)), "{why}");
}

#[tokio::test(start_paused = true)]
async fn a_node_that_others_add_after_a_kill_in_mid_return_is_not_taken_for_ours() {
    for writes in 2.. {
        let web = pool("web", 2, 8).rollout("readyTimeout: 3m");
        let site = Site::busy(&[web.on(OLD)]).await;
        site.sim.never_joins(NEW);
        if site.apply_until_killed(&[web.on(NEW)], writes).await.is_some() {
            break;
        }
        site.sim.operator_sets_desired(&group("web"), site.sim.group(&group("web")).desired_capacity + 1);
        site.converge(&[web.on(OLD)]).await;
        assert_eq!(site.sim.group(&group("web")).desired_capacity, 3, "{writes}\n{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn an_abort_lets_a_pod_start_on_a_new_node_that_the_pool_cannot_spare() {
    let web = pool("web", 2, 4).rollout("maxSurge: 1");
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.deploy(Workload::new("api", 4).start(Duration::from_secs(40)));
    site.sim.expect_capacity(&group("web"), Some(0));
    let abort = async {
        while site.sim.evictions("api") == 0 {
            wait(1).await;
        }
        site.sim.operator_sets_desired(&group("web"), 3);
        wait(20).await;
        site.hold("web", ABORT);
    };
    site.during(site.apply(&[web.on(NEW)]), abort).await;
    assert_eq!([site.sim.violations(), site.sim.left_behind()].concat(), NONE, "\n{}", site.log());
    assert_eq!(site.sim.evictions("api"), 1, "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_ready_new_node_is_kept_when_the_cloud_has_none_to_take_its_place() {
    let web = pool("web", 2, 4).rollout("readyTimeout: 3m");
    let (site, _) = killed_in_standby(&web).await;
    site.sim.no_capacity(SMALL);
    site.sim.lose_instance(&site.instances("web")[1]);
    let before = site.instances("web");
    assert!(reasons(&site.apply(&[web.on(NEW)]).await).contains("capacity"), "{}", site.log());
    assert_eq!(site.instances("web"), before, "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_revert_or_a_fix_frees_a_pod_that_an_interrupted_canary_left_stuck() {
    for (image, size) in [(OLD, 2), (OLD, 3), (NEWER, 2), (NEWER, 3)] {
        let web = pool("web", 2, 6);
        let site = Site::new(&[web.on(OLD)]).await;
        site.sim.deploy(Workload::new("api", 4));
        site.sim.spoil(NEW, Flaw::OnlyDaemonsStart);
        let stop = async {
            while site.sim.evictions("api") == 0 {
                wait(1).await;
            }
            site.sim.operator_sets_desired(&group("web"), size);
            wait(120).await;
            "interrupted".to_owned()
        };
        site.apply_until(&[web.on(NEW)], stop).await;
        site.converge(&[web.on(image)]).await;
        assert_eq!((site.sim.lowest_serving("api"), site.sim.serving("api")), (3, 4), "{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn one_workloads_budget_keeps_no_other_on_a_canary_that_is_not_ready() {
    let web = pool("web", 1, 2);
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.deploy(Workload::new("api", 2).max_unavailable(1));
    site.sim.deploy(Workload::new("admin", 1));
    let old = site.sim.all_nodes().remove(0).name.clone();
    let cut_off = async {
        while !site.sim.pods_on(&old).is_empty() {
            wait(1).await;
        }
        site.sim.set_ready(site.sim.pods_of("admin")[0].node.as_ref().unwrap(), false);
        wait(60).await;
        assert_eq!(site.sim.serving("admin"), 1, "{}", site.log());
    };
    site.during(site.apply(&[web.on(NEW)]), cut_off).await;
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_joins_after_its_termination_gets_no_pods() {
    let web = pool("web", 2, 4);
    let site = Site::busy(&[web.on(OLD)]).await;
    site.sim.hold_terminations(Duration::from_secs(110));
    let abort = async {
        wait(20).await;
        site.hold("web", ABORT);
        while site.sim.all_nodes().iter().filter(|node| node.ready).count() < 3 {
            wait(1).await;
        }
        assert_eq!(site.sim.all_nodes().iter().filter(|node| node.unschedulable).count(), 1, "{}", site.log());
    };
    site.during(site.apply(&[web.on(NEW)]), abort).await;
}

#[tokio::test(start_paused = true)]
async fn a_shrink_that_does_not_see_a_killed_runs_surge_yet_leaves_its_mark() {
    let web = pool("web", 2, 4);
    let site = Site::busy(&[web.on(OLD)]).await;
    site.sim.lag_groups(Duration::from_mins(1));
    let surged = async {
        while site.sim.left_behind().is_empty() {
            wait(1).await;
        }
    };
    let file = [web.on(NEW)];
    tokio::select! {
        _ = site.apply(&file) => unreachable!(),
        () = surged => {}
    }
    let smaller = [web.sized(2, 2).on(NEW)];
    assert!(site.apply(&smaller).await.outcome <= Outcome::Applied, "{}", site.log());
    assert_eq!(site.sim.left_behind(), NONE, "\n{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_shrink_does_not_trust_a_protection_that_a_killed_run_has_just_lifted() {
    let site = Site::busy(&[pool("web", 4, 4)]).await;
    site.sim.lag_groups(Duration::from_mins(1));
    let lifts = |(_, write): &(_, GroupWrite)| matches!(write, GroupWrite::Protect { protected: false, .. });
    let lifted = async {
        while !site.group_writes("web").iter().any(lifts) {
            wait(1).await;
        }
    };
    let file = [pool("web", 3, 3)];
    tokio::select! {
        _ = site.apply(&file) => unreachable!(),
        () = lifted => {}
    }
    site.apply(&[pool("web", 2, 2)]).await;
    assert_eq!((site.sim.violations(), site.instances("web").len()), (vec![], 2), "{}", site.log());
}
