//! However a drain ends, its node is open again and back in service, or the run says why not.

use std::time::Duration;

use super::file::{NEW, OLD, Pool, SMALL, pool};
use super::site::{Site, group, reasons, wait};
use crate::model::ids::InstanceId;
use crate::model::live::Lifecycle;
use crate::model::marks::{ABORT, PAUSED};
use crate::model::milestone::Milestone::Draining;
use crate::model::outcome::Outcome;
use crate::model::spec::GroupTag;
use crate::plan::Request;
use crate::sim::Settings;
use crate::sim::trial::{Flaw, NONE, Workload};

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
            "abort" => {
                site.sim.edit_group(&group("web"), |it| _ = it.tags.insert(PAUSED.into(), GroupTag::group_only(ABORT)))
            }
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
        assert_eq!((site.instances("web"), site.sim.leftover_marks()), (before, vec![]));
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
