//! A team's own checks, at each moment of a rollout, a shrink and a deletion.

use std::collections::BTreeSet;
use std::time::Duration;

use super::file::{NEW, OLD, Pool, pool};
use super::script::{no, silence};
use super::site::{Site, group, reasons, wait};
use crate::model::check::Answer;
use crate::model::check::When::{self, AfterDrain, BeforeDrain, NodeReady, Soak};
use crate::model::marks::ABORT;
use crate::model::milestone::Milestone::{Draining, Ready, Surged, Terminated};
use crate::model::outcome::Outcome;
use crate::model::plan::Origin;
use crate::plan::{Options, Request};
use crate::sim::Call;
use crate::testing::trial::{NONE, Workload};

const ALL: &str = "NodeReady, BeforeDrain, AfterDrain, Soak";

fn checked(pool: Pool, when: &str) -> Pool {
    pool.rollout(&format!("checks: [{{name: ours, when: [{when}], command: [ask], timeout: 4m, interval: 10s}}]"))
}

fn web(when: &str) -> Pool {
    checked(pool("web", 3, 6), when)
}

async fn serving(pools: &[Pool]) -> Site {
    let site = Site::new(pools).await;
    site.sim.deploy(Workload::new("api", 6).max_unavailable(1));
    site
}

fn assert_unharmed(site: &Site) {
    assert_eq!([site.sim.violations(), site.sim.left_behind()].concat(), NONE, "\n{}", site.log());
}

fn assert_went_back(site: &Site) {
    assert_unharmed(site);
    assert_eq!((site.images("web"), site.launches("web").as_str()), (vec![OLD.to_owned(); 3], OLD), "{}", site.log());
}

fn cordons(site: &Site) -> usize {
    let is_cordon = |call: &Call| matches!(call, Call::PatchNode(_, patch) if patch.unschedulable == Some(true));
    site.sim.writes().iter().filter(|(_, call)| is_cordon(call)).count()
}

#[tokio::test(start_paused = true)]
async fn a_closed_check_costs_no_surge_and_no_cordon_and_the_next_run_goes_on() {
    let paces = [
        "maxSurge: 2",
        "maxSurge: 0, maxUnavailable: 2",
        "oldNodes: Cordon",
        "onDrainTimeout: Force, drainTimeout: 1m",
    ];
    for (pace, answer) in paces.into_iter().zip([no(), silence(), no(), no()]) {
        let web = web("BeforeDrain").rollout(pace).rollout("readyTimeout: 3m");
        let site = serving(&[web.on(OLD)]).await;
        site.script.at(BeforeDrain, answer);
        let (began, report) = (site.now(), site.apply(&[web.on(NEW)]).await);
        assert!(
            reasons(&report).contains("gave up after 4 min waiting for check ours (BeforeDrain)"),
            "{}",
            site.log()
        );
        assert!(site.now().duration_since(began).as_secs() >= 240);
        assert_eq!((report.outcome, report.rolled_back.len()), (Outcome::Stopped, 0));
        assert_eq!((site.moments(Surged).len(), cordons(&site)), (0, 0), "{pace}");
        assert_went_back(&site);
        site.script.pass();
        site.converge(&[web.on(NEW)]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_that_closes_after_the_surge_returns_the_node_with_no_pod_moved() {
    let web = web("BeforeDrain");
    let site = serving(&[web.on(OLD)]).await;
    let close = async {
        site.until(Surged).await;
        site.script.at(BeforeDrain, no());
    };
    assert_eq!(site.during(site.apply(&[web.on(NEW)]), close).await.outcome, Outcome::Stopped);
    assert_eq!(site.sim.evictions("api"), 0);
    assert_eq!(site.images("web"), [OLD; 3]);
    assert_unharmed(&site);
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_a_closed_check_keeps_is_the_only_one_and_is_given_back() {
    for (max, gate) in [(6, "approveAfterCanary: true"), (3, "soak: 0")] {
        let web = pool("web", 3, max).rollout(gate);
        let web = web.rollout("checks: [{name: ours, when: [BeforeDrain], command: [ask], timeout: 30s}]");
        let (site, file) = (serving(&[web.on(OLD)]).await, [web.on(NEW)]);
        for name in ["first", "second", "third"] {
            site.script.pass();
            let close = async {
                site.until(Surged).await;
                site.script.at(BeforeDrain, no());
                site.until(Ready).await;
                site.sim.deploy(Workload::new(name, 3));
            };
            assert_eq!(site.during(site.apply(&file), close).await.outcome, Outcome::Stopped);
            assert_eq!(site.instances("web").len(), 4, "{name}\n{}", site.log());
            assert!(max == 3 || site.launches("web") == OLD);
            site.sim.undeploy("first");
        }
        assert_eq!((site.apply(&file).await.outcome, site.instances("web").len()), (Outcome::Stopped, 4));
        site.script.pass();
        site.converge(&[pool("web", 3, max).on(NEW)]).await;
        assert_eq!(site.instances("web").len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_canary_made_in_place_goes_wherever_its_rollback_is_killed() {
    for writes in (1..).step_by(2) {
        let web = checked(pool("web", 3, 3), "Soak").rollout("maxSurge: 0, maxUnavailable: 1");
        let site = serving(&[web.on(OLD)]).await;
        site.script.at(Soak, no());
        let finished = site.apply_until_killed(&[web.on(NEW)], writes).await.is_some();
        wait(40).await;
        site.apply(&[web.on(NEW)]).await;
        site.sim.settle();
        assert_went_back(&site);
        if finished {
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn each_drain_has_a_pass_that_began_after_the_last_node_went_in_any_pool_with_the_check() {
    for pace in ["maxSurge: 100%", "maxSurge: 0, maxUnavailable: 2"] {
        let file = |image| ["web", "db"].map(|name| checked(pool(name, 3, 6), "BeforeDrain").rollout(pace).on(image));
        let mut site = Site::busy(&file(OLD)).await;
        site.order = "Parallel";
        site.converge(&file(NEW)).await;
        let (drains, passes) = (site.moments(Draining), site.script.passes(BeforeDrain));
        assert_eq!(drains.len(), 6);
        for (last, next) in drains.iter().zip(&drains[1..]) {
            let ended = site.moments(Terminated).into_iter().find(|it| it.node == last.node).unwrap().at;
            // A canary's old node is kept beyond its drain, which takes a minute here.
            let after = ended.min(last.at + Duration::from_mins(1));
            let mut own = passes.iter().filter(|it| it.subject.node.as_str() == next.node);
            assert!(own.any(|it| after <= it.began && it.ended <= next.at), "{next:?}\n{}", site.log());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn any_other_failure_rolls_the_version_back_and_holds_it() {
    let failures = [(NodeReady, no()), (NodeReady, silence()), (AfterDrain, no()), (Soak, no()), (Soak, silence())];
    for (when, answer) in failures {
        for soak in ["soak: 0", "soak: 2m, readyTimeout: 2m"] {
            let web = web(ALL).rollout(soak);
            let site = serving(&[web.on(OLD)]).await;
            let old = site.instances("web");
            site.script.at(when, answer.clone());
            let report = site.apply(&[web.on(NEW)]).await;
            assert!(
                reasons(&report).contains("the canary failed") && reasons(&report).contains("check ours"),
                "{}",
                site.log()
            );
            assert_eq!(report.rolled_back, ["web".into()].into());
            assert_eq!(site.instances("web"), old, "{when:?}");
            assert!(when != NodeReady || site.sim.evictions("api") == 0);
            assert_went_back(&site);
            site.script.pass();
            assert!(reasons(&site.apply(&[web.on(NEW)]).await).contains("roll --retry"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_metric_that_goes_bad_for_good_blocks_neither_the_rollback_nor_a_canary_made_in_place() {
    for pace in ["maxSurge: 1", "maxSurge: 0, maxUnavailable: 1"] {
        let web = web(ALL).rollout("soak: 10m").rollout(pace);
        let site = serving(&[web.on(OLD)]).await;
        let spoil = async {
            while site.script.passes(Soak).len() < 5 {
                wait(1).await;
            }
            site.script.answer(|_| no());
        };
        let report = site.during(site.apply(&[web.on(NEW)]), spoil).await;
        assert!(reasons(&report).contains("check ours failed during the soak: it said no"), "{}", site.log());
        site.sim.settle();
        assert_went_back(&site);
    }
}

#[tokio::test(start_paused = true)]
async fn a_brief_silence_lengthens_the_soak() {
    let web = web("Soak").rollout("soak: 3m");
    let site = serving(&[web.on(OLD)]).await;
    let mut attempts = 0;
    site.script.answer(move |_| {
        attempts += 1;
        if (3..13).contains(&attempts) { silence() } else { Answer::Passed }
    });
    site.converge(&[web.on(NEW)]).await;
    let watched = site.moments(Terminated)[0].at.duration_since(site.script.asked(Soak)[0].began);
    assert!(watched.as_secs() >= 180 + 100, "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_revert_is_not_judged_by_the_metric_that_called_for_it() {
    let web = web("Soak, AfterDrain");
    let site = serving(&[web.on(OLD)]).await;
    let listed = async |image| site.plan(&[web.on(image)]).await.changes.iter().flat_map(|it| &it.checks).count();
    assert_eq!(listed(NEW).await, 1);
    site.converge(&[web.on(NEW)]).await;
    assert_eq!(listed(OLD).await, 0);
    site.script.answer(|_| no());
    site.apply_until_killed(&[web.on(OLD)], 12).await;
    wait(40).await;
    site.converge(&[web.on(OLD)]).await;
}

#[tokio::test(start_paused = true)]
async fn a_hanging_check_holds_up_no_pause_and_no_abort() {
    for (brake, outcome) in [("true", Outcome::Deferred), (ABORT, Outcome::Stopped)] {
        let web = web("BeforeDrain");
        let site = serving(&[web.on(OLD)]).await;
        site.script.take(Duration::from_hours(1));
        let began = site.now();
        let stop = async {
            wait(30).await;
            site.hold("web", brake);
        };
        assert_eq!(site.during(site.apply(&[web.on(NEW)]), stop).await.outcome, outcome);
        assert!(site.now().duration_since(began).as_secs() < 60 && site.script.asked(BeforeDrain).is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_node_goes_unasked_and_a_requested_one_does_not() {
    let web = web("BeforeDrain, AfterDrain");
    let site = Site::busy(&[web.on(OLD)]).await;
    site.script.answer(|_| no());
    let instance = site.instances("web").remove(0);
    let request = Some(Request { nodes: [instance.clone()].into(), now: true, ..Request::default() });
    let roll = Options { request, ..Options::default() };
    assert_eq!(site.apply_with(&[web.on(OLD)], roll.clone()).await.outcome, Outcome::Stopped);
    assert_eq!(cordons(&site), 0);
    site.sim.set_ready(&site.sim.node_on(&instance).unwrap().name, false);
    wait(16 * 60).await;
    assert_eq!(site.apply_with(&[web.on(OLD)], roll).await.outcome, Outcome::Applied, "{}", site.log());
    assert!(!site.instances("web").contains(&instance));
}

#[tokio::test(start_paused = true)]
async fn wherever_a_run_is_killed_the_next_skips_no_check() {
    for writes in 1.. {
        let web = checked(pool("web", 2, 4), ALL).rollout("soak: 20s");
        let site = Site::busy(&[web.on(OLD)]).await;
        let nodes = || BTreeSet::from_iter(site.sim.nodes_of(&group("web")).iter().map(|node| node.name.clone()));
        let old = nodes();
        let finished = site.apply_until_killed(&[web.on(NEW)], writes).await.is_some();
        wait(40).await;
        site.converge(&[web.on(NEW)]).await;
        let passed = |when: When| BTreeSet::from_iter(site.script.passes(when).into_iter().map(|it| it.subject.node));
        let expected = [nodes(), old.clone(), old];
        assert_eq!([NodeReady, BeforeDrain, AfterDrain].map(passed), expected, "after {writes}\n{}", site.log());
        assert!(site.script.passes(Soak).len() >= 2, "after {writes}\n{}", site.log());
        if finished {
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_shrink_stops_at_a_failed_check_and_does_not_try_again_unattended() {
    let web = checked(pool("web", 4, 4), "BeforeDrain, AfterDrain");
    let (site, smaller) = (serving(std::slice::from_ref(&web)).await, [web.sized(2, 2)]);
    site.script.at(BeforeDrain, no());
    assert_eq!((site.apply(&smaller).await.outcome, cordons(&site)), (Outcome::Stopped, 0));
    site.script.at(AfterDrain, no());
    for _ in 0..2 {
        let why = reasons(&site.apply(&smaller).await);
        assert!(why.contains("check ours (AfterDrain)") && why.contains("roll --retry"), "{why}");
        assert_eq!((site.instances("web").len(), cordons(&site)), (4, 1));
        assert_unharmed(&site);
        site.script.pass();
    }
    let origins = Vec::from_iter(site.plan(&smaller).await.changes.iter().map(|it| it.origin));
    assert_eq!(origins, [Origin::Unapplied], "a held shrink is no edit by hand");
    site.converge(&[web.sized(2, 2).rollout("soak: 2m")]).await;
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_leaves_the_file_is_not_drained_without_its_checks() {
    let spare = [pool("spare", 3, 3)];
    let mut site = serving(&[spare[0].clone(), pool("web", 3, 6)]).await;
    // A commit that only adds the check has no change to apply.
    site.apply(&[spare[0].clone(), web("BeforeDrain")]).await;
    assert!(reasons(&site.apply(&spare).await).contains("pool web had checks that this drain would go without: ours"));
    let heir = [spare[0].clone(), pool("next", 3, 6).with("replaces: web")];
    assert!(site.plan(&heir).await.changes.iter().flat_map(|it| &it.pending).any(|it| it.message.contains(": ours")));
    assert_eq!((site.instances("web").len(), cordons(&site)), (3, 0));
    site.more = "  defaults: {rollout: {checks: [{name: ours, when: [BeforeDrain], command: [ask]}]}}\n";
    site.converge(&spare).await;
    assert_eq!(site.script.passes(BeforeDrain).len(), 3);
}

#[tokio::test(start_paused = true)]
async fn one_zone_is_finished_before_the_next_wherever_the_run_is_killed() {
    for pace in ["maxSurge: 100%", "maxSurge: 0, maxUnavailable: 4"] {
        for writes in (1..).step_by(8) {
            let web = pool("web", 6, 12).rollout("oneZoneAtATime: true, soak: 0").rollout(pace);
            let site = Site::busy(&[web.on(OLD)]).await;
            let old = site.sim.group(&group("web")).instances;
            let names = Vec::from_iter(old.iter().map(|it| (site.sim.node_on(&it.id).unwrap().name.clone(), &it.zone)));
            let finished = site.apply_until_killed(&[web.on(NEW)], writes).await.is_some();
            wait(40).await;
            site.converge(&[web.on(NEW)]).await;
            let zone_of = |node: &str| names.iter().find(|(name, _)| name.as_str() == node).map(|(_, zone)| *zone);
            let moments = site.all_moments();
            let mut zones = Vec::from_iter(moments.iter().filter_map(|it| zone_of(&it.node)));
            zones.dedup();
            assert_eq!(zones.len(), 2, "{pace}, killed after {writes}\n{}", site.log());
            if finished {
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_shrink_takes_its_zones_in_turn_too() {
    let web = pool("web", 6, 6).rollout("oneZoneAtATime: true, maxSurge: 100%");
    let site = Site::busy(std::slice::from_ref(&web)).await;
    site.converge(&[web.sized(2, 2)]).await;
    let kinds = Vec::from_iter(site.all_moments().iter().map(|it| it.milestone));
    assert_eq!(kinds, [[Draining, Draining, Terminated, Terminated]; 2].concat(), "{}", site.log());
}
