//! `approveAfterCanary`.

use std::time::Duration;

use super::file::{NEW, NEWER, OLD, Pool, WARM, pool};
use super::script::no;
use super::site::{Site, group, reasons, wait};
use crate::model::check::When;
use crate::model::live::Lifecycle;
use crate::model::milestone::Milestone::Surged;
use crate::model::outcome::{Outcome, Report};
use crate::model::scheduling::HOSTNAME;
use crate::model::spec::GroupTag;
use crate::plan::{Options, Request};
use crate::rollout::Wait;
use crate::rollout::marks::scale_down_disabled;
use crate::rollout::plan::brake::Brake;
use crate::testing::trial::{NONE, Workload};

const GATED: &str = "approveAfterCanary: true, soak: 20s";

fn web() -> Pool {
    pool("web", 3, 6).rollout(GATED)
}

async fn approve(site: &Site, file: &[Pool]) -> Report {
    site.apply_with(file, Options { approve_all: true, ..Options::default() }).await
}

fn count(site: &Site, pool: &str, image: &str) -> usize {
    site.images(pool).iter().filter(|it| *it == image).count()
}

fn soaks(site: &Site) -> usize {
    site.log().matches(&Wait::Soak(Duration::from_secs(20)).to_string()).count()
}

fn assert_waits(site: &Site, report: &Report, pool: &str) {
    assert_eq!(
        (report.outcome, &report.awaiting_approval),
        (Outcome::Deferred, &[pool.into()].into()),
        "{}",
        site.log()
    );
    assert!(reasons(report).contains("`poolwright roll --approve --pool"));
    assert_eq!(site.sim.violations(), NONE, "{}", site.log());
}

/// With one canary, which waits.
async fn waiting(web: &Pool) -> Site {
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.deploy(Workload::new("api", 6).max_unavailable(1));
    // An approval before the canary is no approval.
    assert_waits(&site, &approve(&site, &[web.on(NEW)]).await, "web");
    assert_eq!((count(&site, "web", NEW), site.launches("web").as_str()), (1, OLD));
    site
}

#[tokio::test(start_paused = true)]
async fn it_waits_with_the_old_node_kept_and_later_runs_write_nothing() {
    let full = pool("web", 3, 3).rollout(GATED);
    for web in [web(), web().with(WARM), full, pool("web", 1, 1).rollout(GATED), web().rollout("oldNodes: Cordon")] {
        let site = waiting(&web).await;
        let file = [web.on(NEW)];
        site.apply(&file).await;
        let (writes, live) = (site.sim.writes().len(), site.sim.group(&group("web")));
        assert_eq!((count(&site, "web", OLD), live.spec.max_size), (web.min as usize, web.max));
        for instance in live.running().filter(|it| it.state == Lifecycle::Standby || site.sim.image_of(&it.id) == NEW) {
            let node = site.sim.node_on(&instance.id).unwrap();
            assert!(scale_down_disabled(&node) && !node.unschedulable);
            assert_eq!(node.taints.is_empty(), instance.state != Lifecycle::Standby);
        }
        wait(3 * 24 * 3600).await;
        assert_waits(&site, &site.apply_with(&file, Options { unattended: true, ..Options::default() }).await, "web");
        assert!(!site.plan(&file).await.has_drift());
        assert_eq!(site.sim.writes().len(), writes, "{}", site.log());
        let soaked = soaks(&site);
        assert_eq!(approve(&site, &file).await.outcome, Outcome::Applied, "{}", site.log());
        assert_eq!(soaks(&site), soaked, "it soaked again\n{}", site.log());
        site.assert_settled(&file).await;
    }
}

#[tokio::test(start_paused = true)]
async fn going_back_boots_nothing_and_gives_up_the_canary_and_not_a_newer_node() {
    for way in ["revert", "abort", "abort from an old checkout"] {
        let site = waiting(&web()).await;
        assert!(site.sim.operator_sets_desired(&group("web"), 4));
        site.sim.settle();
        let mut old = site.instances("web");
        old.retain(|id| site.sim.image_of(id) == OLD);
        assert_eq!(old.len(), 4);
        let file = [web().on(if way == "abort" { NEW } else { OLD })];
        if way != "revert" {
            site.brake(&file, Brake::Abort, None).await.unwrap();
        }
        site.apply(&file).await;
        assert_eq!(site.instances("web"), old, "{way}\n{}", site.log());
        assert_eq!([site.sim.violations(), site.sim.leftover_marks()].concat(), NONE, "{}", site.log());
        assert!(way == "revert" || reasons(&approve(&site, &[web().on(NEW)]).await).contains("roll --retry"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_for_one_version_and_no_commit_gives_it() {
    let site = waiting(&web()).await;
    assert_waits(&site, &site.apply(&[web().on(NEW).sized(3, 5)]).await, "web");
    assert_eq!((count(&site, "web", OLD), site.sim.group(&group("web")).spec.max_size), (3, 5));
    assert_waits(&site, &approve(&site, &[web().on(NEWER)]).await, "web");
    assert_eq!((count(&site, "web", NEWER), site.launches("web").as_str()), (1, OLD));
    // Without the key, the file asks for no approval.
    site.converge(&[pool("web", 3, 6).on(NEWER)]).await;
}

#[tokio::test(start_paused = true)]
async fn wherever_a_run_is_killed_the_wait_and_the_approval_hold() {
    for (pace, step) in [("maxSurge: 1", 1), ("maxSurge: 0, maxUnavailable: 1", 3)] {
        for writes in (1..).step_by(step) {
            let web = pool("web", 2, 2).rollout("approveAfterCanary: true, soak: 0").rollout(pace);
            let (mut site, file) = (Site::busy(&[web.on(OLD)]).await, [web.on(NEW)]);
            let waited = site.apply_until_killed(&file, writes).await.is_some();
            wait(40).await;
            assert_waits(&site, &site.apply(&file).await, "web");
            assert_eq!((count(&site, "web", NEW), site.launches("web").as_str()), (1, OLD), "{writes}\n{}", site.log());
            site.options.approve_all = true;
            // The Lease comes first, and then the approval.
            let finished = site.apply_until_killed(&file, writes + 2).await.is_some();
            site.options.approve_all = false;
            wait(40).await;
            site.converge(&file).await;
            if waited && finished {
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_canary_that_has_gone_bad_is_rolled_back_and_one_that_has_gone_is_made_again() {
    let checked = web().rollout("checks: [{name: errors, when: [Soak], command: [ask]}]");
    let site = waiting(&checked).await;
    site.script.at(When::Soak, no());
    assert_eq!(approve(&site, &[checked.on(NEW)]).await.rolled_back, ["web".into()].into());
    assert_eq!(site.images("web"), [OLD; 3]);

    let site = waiting(&web()).await;
    site.sim.lose_instance(&site.instances("web").into_iter().find(|id| site.sim.image_of(id) == NEW).unwrap());
    wait(600).await;
    let soaked = soaks(&site);
    assert_eq!(approve(&site, &[web().on(NEW)]).await.outcome, Outcome::Applied, "{}", site.log());
    assert!(soaks(&site) > soaked, "the new canary did not soak");
    site.assert_settled(&[web().on(NEW)]).await;
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_was_deleted_meanwhile_is_not_waited_for() {
    let site = waiting(&web()).await;
    site.sim.undeploy("api");
    wait(60).await;
    assert_eq!(approve(&site, &[web().on(NEW)]).await.outcome, Outcome::Applied, "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_pause_or_a_request_for_one_node_leaves_the_canary_and_an_approval_outlasts_the_pause() {
    let (site, file) = (waiting(&web()).await, [web().on(NEW)]);
    let live = site.sim.group(&group("web"));
    let other = live.running().find(|it| it.state == Lifecycle::InService && site.sim.image_of(&it.id) == OLD).unwrap();
    let request = Some(Request { nodes: [other.id.clone()].into(), ..Request::default() });
    assert_eq!(site.apply_with(&file, Options { request, ..Options::default() }).await.outcome, Outcome::Applied);
    assert_waits(&site, &site.apply(&file).await, "web");
    site.brake(&file, Brake::Pause, None).await.unwrap();
    assert!(reasons(&approve(&site, &file).await).contains("paused"));
    site.apply(&file).await;
    assert_eq!((count(&site, "web", NEW), count(&site, "web", OLD)), (1, 3), "{}", site.log());
    site.brake(&file, Brake::Resume, None).await.unwrap();
    site.converge(&file).await;
}

#[tokio::test(start_paused = true)]
async fn other_pools_with_the_same_change_wait_too() {
    let file = |image| [web().on(image), pool("batch", 2, 4).on(image), pool("idle", 0, 2).on(image)];
    let site = Site::busy(&file(OLD)).await;
    for _ in 0..2 {
        let report = site.apply(&file(NEW)).await;
        assert_waits(&site, &report, "web");
        assert!(reasons(&report).contains("the same change waits for approval in pool web"));
        assert_eq!([site.launches("batch"), site.launches("idle")], [OLD; 2]);
    }
    assert_eq!(site.moments(Surged).len(), 1);
    approve(&site, &file(NEW)).await;
    site.assert_settled(&file(NEW)).await;
}

#[tokio::test(start_paused = true)]
async fn one_approval_serves_every_zone_of_a_pool_across_kills() {
    for writes in (3..).step_by(7) {
        let db = pool("db", 2, 4).with("perZone: true").rollout("approveAfterCanary: true, soak: 0");
        let (mut site, file) = (Site::busy(&[db.on(OLD)]).await, [db.on(NEW)]);
        assert_eq!(site.apply(&file).await.awaiting_approval.len(), 1);
        assert_eq!(site.moments(Surged).len(), 1);
        site.options.approve = ["db".into()].into();
        let finished = site.apply_until_killed(&file, writes).await.is_some();
        site.options.approve.clear();
        wait(40).await;
        assert!(site.apply(&file).await.outcome <= Outcome::Applied, "killed after {writes}\n{}", site.log());
        if finished {
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_discovered_group_keeps_the_wait_and_the_approval_on_its_nodes() {
    for writes in (1..).step_by(2) {
        let file = [pool("spare", 0, 1)];
        let mut site = Site::new(&file).await;
        site.more = "discover: [{match: 'asg:tag=team=web', rollout: {approveAfterCanary: true, soak: 0}}]";
        let name = site.sim.add_group("prod-legacy", 3, 10);
        site.sim.edit_group(&name, |group| {
            group.tags.insert("team".into(), GroupTag::group_only("web"));
            group.spec.suspended_processes.insert("AZRebalance".into());
        });
        site.sim.deploy(Workload::new("api", 3).max_unavailable(1));
        site.sim.repoint(&name, NEW);
        site.apply_until_killed(&file, writes).await;
        for _ in 0..2 {
            wait(40).await;
            assert_waits(&site, &site.apply(&file).await, "prod-legacy");
            assert_eq!((site.instances("legacy").len(), count(&site, "legacy", NEW)), (4, 1));
        }
        site.options.approve_all = true;
        let finished = site.apply_until_killed(&file, writes + 5).await.is_some();
        site.options.approve_all = false;
        wait(40).await;
        site.converge(&file).await;
        assert_eq!(site.images("legacy"), [NEW; 3]);
        if finished {
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_kept_node_leaves_no_spread_workload_short_now_or_later() {
    for (way, image) in [("approve", NEW), ("revert", OLD)] {
        let site = Site::busy(&[web().on(OLD)]).await;
        site.sim.deploy(Workload::new("api", 6).spread(HOSTNAME));
        assert_waits(&site, &site.apply(&[web().on(NEW)]).await, "web");
        assert_eq!(site.sim.serving("api"), 6, "{}", site.log());
        site.sim.deploy(Workload::new("late", 4).spread(HOSTNAME));
        assert_eq!(site.sim.serving("late"), 4);
        site.sim.undeploy("late");
        assert_eq!(approve(&site, &[web().on(image)]).await.outcome, Outcome::Applied, "{way}\n{}", site.log());
        site.assert_settled(&[web().on(image)]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_soak_that_is_killed_with_a_spread_pod_pending_is_taken_up_again() {
    let site = Site::busy(&[pool("web", 3, 5).on(OLD)]).await;
    site.sim.deploy(Workload::new("api", 6).spread(HOSTNAME));
    let file = [pool("web", 3, 5).rollout("soak: 20s").on(NEW)];
    let soaking = async {
        while soaks(&site) == 0 {
            wait(1).await;
        }
    };
    tokio::select! {
        _ = site.apply(&file) => panic!("it never soaked"),
        () = soaking => assert_eq!(site.sim.serving("api"), 5),
    }
    wait(40).await;
    site.converge(&file).await;
}

#[tokio::test(start_paused = true)]
async fn an_abort_replaces_a_canary_that_was_made_in_place() {
    let web = web().rollout("maxSurge: 0, maxUnavailable: 1");
    let (site, file) = (waiting(&web).await, [web.on(NEW)]);
    site.brake(&file, Brake::Abort, None).await.unwrap();
    site.apply(&file).await;
    site.sim.settle();
    assert_eq!(site.images("web"), [OLD; 3], "{}", site.log());
    assert_eq!(site.sim.violations(), NONE);
}

#[tokio::test(start_paused = true)]
async fn later_files_wait_for_a_canary_that_has_yet_to_come_and_get_only_their_growth() {
    for (web, holds) in [(web(), true), (pool("web", 3, 6), false)] {
        let site = Site::new(&[web.on(OLD)]).await;
        let closed = web.rollout("windows: [{days: [Sun], start: '01:00', end: '02:00'}]");
        let mut run = site.open(&[closed.on(NEW)]).await.unwrap();
        run.prepare(None).await.unwrap();
        let report = run.apply("staging", &site, std::future::pending()).await.unwrap();
        assert_eq!((report.outcome, run.lacks_approval(&report)), (Outcome::Deferred, holds));
    }
    let site = Site::new(&[web().on(OLD)]).await;
    let mut run = site.open(&[web().on(NEW).sized(4, 8)]).await.unwrap();
    run.prepare(None).await.unwrap();
    wait(600).await;
    let report = run.wait_behind("staging", &site).await.unwrap();
    assert!(report.outcome == Outcome::Deferred && reasons(&report).contains("cluster staging comes before prod"));
    site.sim.settle();
    assert_eq!((site.images("web"), site.launches("web").as_str()), (vec![OLD.to_owned(); 4], OLD));
}
