//! A pause, an abort or a failed canary: the change reaches no further node or group, in any pool or later run.

use super::file::{LARGE, NEW, NEWER, OLD, Pool, SILENT, pool};
use super::site::{Site, group, reasons, wait};
use crate::model::marks;
use crate::model::milestone::Milestone::{Draining, Surged, Terminated};
use crate::model::outcome::Outcome;
use crate::model::plan::Kind;
use crate::plan::{Options, Request};
use crate::rollout::plan::brake::Brake;
use crate::testing::trial::{NONE, Workload};

/// The runs of these tests start at noon.
const CLOSED: &str = "windows: [{start: '22:00', end: '23:00'}]";

fn three(image: &'static str) -> [Pool; 3] {
    [pool("one", 2, 4), pool("two", 2, 4), pool("idle", 0, 4)].map(|it| it.on(image).rollout("readyTimeout: 3m"))
}

fn rolling(request: Request) -> Options {
    Options { request: Some(request), ..Options::default() }
}

impl Site {
    fn launches_all(&self, file: &[Pool]) -> Vec<String> {
        file.iter().map(|pool| self.launches(pool.name)).collect()
    }

    /// A run that is killed once it has begun to drain a node.
    async fn kill_in_mid_drain(&self, file: &[Pool]) {
        tokio::select! {
            report = self.apply(file) => panic!("{report:?}"),
            () = self.until(Draining) => wait(3).await,
        }
        assert!(self.sim.all_nodes().iter().any(|node| node.unschedulable));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_during_one_pool_repoints_no_other_in_that_run_or_the_next() {
    for only in [None, Some("one")] {
        let (site, file) = (Site::busy(&three(OLD)).await, three(NEW));
        let pause = async {
            site.until(Surged).await;
            site.brake(&file, Brake::Pause, only).await.unwrap();
        };
        assert_eq!(site.during(site.apply(&file), pause).await.outcome, Outcome::Deferred, "{}", site.log());
        assert_eq!(site.apply(&file).await.outcome, Outcome::Deferred);
        assert_eq!(site.launches_all(&file), [OLD; 3], "{}", site.log());
        assert_eq!(site.moments(Surged).len(), 1);

        site.brake(&file, Brake::Resume, None).await.unwrap();
        site.converge(&file).await;
    }
}

#[tokio::test(start_paused = true)]
async fn under_a_pause_a_revert_or_an_abort_points_the_group_back_whichever_file_is_at_hand() {
    for (abort, at_hand) in [(false, OLD), (true, OLD), (true, NEW), (true, NEWER)] {
        let (site, file) = (Site::busy(&three(OLD)).await, three(NEW));
        let pause = async {
            site.until(Terminated).await;
            site.brake(&file, Brake::Pause, None).await.unwrap();
        };
        site.during(site.apply(&file), pause).await;
        assert_eq!(site.launches_all(&file), [NEW, OLD, OLD]);
        if abort {
            site.brake(&three(at_hand), Brake::Abort, None).await.unwrap();
            assert_eq!(site.launches_all(&file), [OLD; 3], "{at_hand}");
            site.brake(&file, Brake::Resume, Some("two")).await.unwrap();
            assert!(reasons(&site.apply(&file).await).contains("roll --retry"));
        } else {
            site.apply(&three(OLD)).await;
        }
        assert_eq!(site.launches_all(&file), [OLD; 3], "{at_hand}\n{}", site.log());

        site.brake(&file, Brake::Resume, None).await.unwrap();
        site.converge(&three(at_hand).map(|it| if at_hand == NEW { it.on(OLD) } else { it })).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_canary_or_an_abort_holds_every_pool_with_that_change_until_a_commit_or_a_retry() {
    for (image, order) in [(SILENT, "Sequential"), (NEW, "Sequential"), (NEW, "Parallel")] {
        let (mut site, file) = (Site::busy(&three(OLD)).await, three(image));
        site.order = order;
        let abort = async {
            site.until(Surged).await;
            if image == NEW {
                site.brake(&file, Brake::Abort, Some("one")).await.unwrap();
            }
        };
        site.during(site.apply(&file), abort).await;
        let surged = site.moments(Surged).len();
        for only in [vec![], vec!["two".into(), "idle".into()]] {
            let options = Options { only: only.into_iter().collect(), ..Options::default() };
            let report = site.apply_with(&file, options).await;
            assert!(
                report.outcome == Outcome::Stopped && reasons(&report).contains("aborted in pool one"),
                "{report:?}"
            );
            assert_eq!(site.launches_all(&file), [OLD; 3], "{}", site.log());
        }
        assert_eq!((site.moments(Surged).len(), site.moments(Terminated).len()), (surged, surged), "{}", site.log());
        let with_new_pool = [file.to_vec(), vec![pool("new", 1, 1).on(image)]].concat();
        site.apply(&with_new_pool).await;
        assert!(!site.sim.has_group(&group("new")));

        if image == NEW {
            site.apply_with(&file, rolling(Request { retry: true, ..Request::default() })).await;
            site.assert_settled(&file).await;
        } else {
            site.converge(&three(NEWER)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_is_the_same_in_pools_whose_other_settings_differ_and_another_change_is_not_held() {
    let before =
        [pool("one", 1, 2), pool("two", 1, 2).with("preBootstrapCommands: [mount /data]"), pool("other", 1, 2)];
    let site = Site::busy(&before).await;
    let file = [
        pool("one", 1, 2).with("preBootstrapCommands: [harden]"),
        pool("two", 1, 2).with("preBootstrapCommands: [mount /data, harden]"),
        pool("other", 1, 2).of_type(LARGE),
    ];
    let abort = async {
        site.until(Surged).await;
        site.brake(&file, Brake::Abort, None).await.unwrap();
    };
    site.during(site.apply(&file), abort).await;
    let old = ["two", "other"].map(|name| site.instances(name));
    site.apply(&file).await;
    assert!(site.instances("two") == old[0] && site.instances("other") != old[1], "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_cost_a_workload_pods_holds_the_later_pools() {
    let (site, file) = (Site::busy(&three(OLD)).await, three(NEW));
    site.sim.deploy(Workload::new("api", 4).kind("StatefulSet"));
    site.sim.refuse_new_pods(true);
    for _ in 0..2 {
        assert_eq!(site.apply(&file).await.outcome, Outcome::Stopped);
        assert!(site.moments(Surged).iter().all(|it| it.pool == "one"), "{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_without_a_canary_follows_one_that_has_proven_the_change() {
    let file = |image, rollout| {
        let unrolled = pool("manual", 1, 2).on(image).rollout("strategy: None");
        [pool("idle", 0, 4).on(image), unrolled, pool("web", 2, 4).on(image).rollout(rollout)]
    };
    let site = Site::busy(&file(OLD, "soak: 1m")).await;
    for held in [file(SILENT, "readyTimeout: 3m"), file(NEW, CLOSED)] {
        site.apply(&held).await;
        assert_eq!(site.launches_all(&held), [OLD; 3], "{}", site.log());
    }
    let file = file(NEW, "soak: 1m");
    let unproven = async {
        site.until(Draining).await;
        assert_eq!(site.launches_all(&file), [OLD, OLD, NEW]);
    };
    assert_eq!(site.during(site.apply(&file), unproven).await.outcome, Outcome::Applied);
    assert_eq!(site.launches_all(&file), [NEW; 3]);

    let alone = [file[0].on(NEWER), file[1].clone(), file[2].clone()];
    let plan = site.plan(&alone).await;
    assert!(
        plan.changes.iter().any(|it| it.pending.is_none() && it.warnings.concat().contains("unproven")),
        "{plan:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn strategy_none_stops_a_rollout_that_has_begun_unless_roll_began_it() {
    let web = pool("web", 4, 8).rollout("maxSurge: 1");
    let site = Site::busy(&[web.on(OLD)]).await;
    let old = site.instances("web");
    site.kill_in_mid_drain(&[web.on(NEW)]).await;
    let stopped = [web.on(NEW).rollout("strategy: None")];
    assert_eq!(site.apply(&stopped).await.outcome, Outcome::Applied);
    assert_eq!((site.instances("web"), site.sim.leftover_marks()), (old, vec![]), "{}", site.log());

    tokio::select! {
        report = site.apply_with(&stopped, rolling(Request::default())) => panic!("{report:?}"),
        () = wait(100) => {}
    }
    site.converge(&stopped).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_left_in_mid_drain_is_put_back_whatever_holds_the_work() {
    let (web, base) = (pool("web", 3, 3), pool("base", 2, 2));
    let works = [vec![base.clone(), web.on(NEW)], vec![base.clone(), web.sized(1, 1)], vec![base.clone()]];
    for (file, hold) in works.iter().flat_map(|file| ["pause", "window", "no flag"].map(|hold| (file, hold))) {
        let is_deletion = file.len() == 1;
        if (hold == "no flag") != is_deletion && hold != "pause" {
            continue;
        }
        let mut site = Site::busy(&[base.clone(), web.clone()]).await;
        site.sim.deploy(Workload::new("api", 5).shutdown(std::time::Duration::from_secs(20)));
        site.kill_in_mid_drain(file).await;
        let mut held = file.clone();
        match hold {
            "pause" => site.brake(file, Brake::Pause, None).await.unwrap(),
            "window" => held[1] = held[1].clone().rollout(CLOSED),
            _ => site.options.allow_delete = false,
        }
        let is_unexpected =
            |plan: &crate::model::plan::Plan| plan.changes.iter().any(|it| it.kind == Kind::Nodes && it.is_drift());
        assert!(is_unexpected(&site.plan(&held).await), "{hold}");
        site.apply(&held).await;
        assert_eq!([site.sim.left_behind(), site.sim.violations()].concat(), NONE, "{hold}\n{}", site.log());
        assert!(site.sim.serving("api") == 5 && site.launches("web") == OLD && !is_unexpected(&site.plan(&held).await));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_outside_the_window_is_met_by_the_first_run_inside_it() {
    let file = [pool("web", 3, 6).rollout(CLOSED), pool("other", 1, 2)];
    let site = Site::busy(&file).await;
    let old = site.instances("web");
    let request =
        |place: usize, now| rolling(Request { nodes: [old[place].clone()].into(), now, ..Request::default() });
    let unapplied = [file[0].clone(), file[1].on(NEW).sized(1, 5)];
    assert_eq!(site.apply_with(&unapplied, request(0, false)).await.outcome, Outcome::Deferred);
    assert_eq!(site.apply_with(&unapplied, request(1, true)).await.outcome, Outcome::Applied);
    assert_eq!(site.apply(&file).await.outcome, Outcome::Deferred);
    let left = || Vec::from_iter(old.iter().map(|id| site.instances("web").contains(id)));
    assert_eq!((left(), site.launches("other")), (vec![true, false, true], OLD.to_owned()));

    wait(10 * 3600).await;
    site.converge(&file).await;
    assert_eq!(left(), [false, false, true]);
}

#[tokio::test(start_paused = true)]
async fn one_node_is_replaced_on_the_good_version_while_the_change_is_held() {
    for brake in [Brake::Pause, Brake::Abort] {
        let (site, file) = (Site::busy(&three(OLD)).await, three(NEW));
        let stop = async {
            site.until(Surged).await;
            site.brake(&file, brake, None).await.unwrap();
        };
        site.during(site.apply(&file), stop).await;
        for name in ["one", "two"] {
            let sick = site.instances(name).remove(0);
            let request = Request { nodes: [sick.clone()].into(), now: true, ..Request::default() };
            assert_eq!(site.apply_with(&file, rolling(request)).await.outcome, Outcome::Applied, "{}", site.log());
            assert!(!site.instances(name).contains(&sick) && site.images(name) == [OLD; 2]);
        }
        site.apply(&file).await;
        assert_eq!(site.launches_all(&file), [OLD; 3]);
    }
}

async fn with_discovered_groups_on(image: &str, file: &[Pool]) -> Site {
    let mut site = Site::new(file).await;
    site.more = "discover: [{name: prod-a, rollout: {}}, {name: prod-b, rollout: {}}]";
    for name in ["a", "b"] {
        let group = site.sim.add_group(group(name).as_str(), 3, 6);
        site.sim.edit_group(&group, |group| _ = group.spec.suspended_processes.insert("AZRebalance".into()));
        site.sim.repoint(&group, image);
    }
    site
}

#[tokio::test(start_paused = true)]
async fn a_failed_canary_in_a_discovered_group_holds_the_others_with_that_change() {
    let file = [pool("spare", 0, 1)];
    let site = with_discovered_groups_on(SILENT, &file).await;
    for _ in 0..3 {
        assert_eq!(site.apply(&file).await.outcome, Outcome::Stopped);
    }
    assert_eq!(site.moments(Surged).len(), 1, "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_pause_or_an_abort_holds_groups_that_bear_no_tag_of_ours() {
    for brake in [Brake::Pause, Brake::Abort] {
        let file = [pool("spare", 0, 1)];
        let site = with_discovered_groups_on(NEW, &file).await;
        let stop = async {
            site.until(Surged).await;
            site.brake(&file, brake, None).await.unwrap();
        };
        site.during(site.apply(&file), stop).await;
        site.apply(&file).await;
        assert_eq!(site.moments(Surged).len(), 1, "{}", site.log());
        assert!(site.sim.group(&group("a")).tag(marks::PAUSED).is_none());

        site.brake(&file, Brake::Resume, None).await.unwrap();
        site.converge(&file).await;
        assert_eq!([site.images("a"), site.images("b")], [[NEW; 3]; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_revert_of_a_finished_rollout_points_every_group_back_under_a_pause_or_outside_a_window() {
    for is_paused in [true, false] {
        let site = Site::busy(&three(OLD)).await;
        site.converge(&three(NEW)).await;
        let closed = |image| three(image).map(|it| if is_paused { it } else { it.rollout(CLOSED) });
        if is_paused {
            site.brake(&three(NEW), Brake::Pause, None).await.unwrap();
        }
        for _ in 0..2 {
            assert_eq!(site.apply(&closed(OLD)).await.outcome, Outcome::Deferred);
            assert_eq!(site.launches_all(&three(OLD)), [OLD; 3], "{}", site.log());
        }
        assert_eq!(site.images("one"), [NEW; 2]);
        site.apply(&closed(NEWER)).await;
        assert_eq!(site.launches("one"), OLD);

        site.brake(&three(OLD), Brake::Resume, None).await.unwrap();
        site.converge(&three(OLD)).await;
        assert_eq!(site.images("one"), [OLD; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_outlasts_an_abort_in_either_order_and_a_retry_under_it_is_kept() {
    for brakes in [[Brake::Pause, Brake::Abort], [Brake::Abort, Brake::Pause]] {
        let (site, file) = (Site::busy(&three(OLD)).await, three(NEW));
        site.kill_in_mid_drain(&file).await;
        for brake in brakes {
            site.brake(&file, brake, None).await.unwrap();
        }
        assert_eq!(site.apply(&file).await.outcome, Outcome::Stopped);
        let surged = site.moments(Surged).len();
        site.apply(&three(NEWER)).await;
        site.apply_with(&file, rolling(Request { retry: true, ..Request::default() })).await;
        assert_eq!((site.moments(Surged).len(), site.launches_all(&file)), (surged, vec![OLD.to_owned(); 3]));

        site.brake(&file, Brake::Resume, None).await.unwrap();
        site.converge(&file).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_abort_stops_a_commit_that_no_run_has_seen_and_never_the_revert_of_one() {
    let (site, file) = (Site::busy(&three(OLD)).await, three(NEW));
    site.brake(&file, Brake::Abort, None).await.unwrap();
    for _ in 0..2 {
        assert_eq!(site.apply(&file).await.outcome, Outcome::Stopped);
    }
    assert_eq!((site.moments(Surged).len(), site.launches_all(&file)), (0, vec![OLD.to_owned(); 3]));

    site.converge(&three(NEWER)).await;
    site.brake(&three(OLD), Brake::Abort, None).await.unwrap();
    site.converge(&three(OLD)).await;
}

#[tokio::test(start_paused = true)]
async fn a_pool_at_size_zero_does_not_take_what_failed_in_a_pool_that_has_since_given_it_up() {
    for key in ["", "keyName: admin"] {
        let changed = |pool: Pool| if key.is_empty() { pool } else { pool.with(key) };
        let [one, _, idle] = three(OLD);
        let site = Site::busy(&[one.clone(), idle.clone()]).await;
        site.apply(&[one.on(SILENT), idle.on(SILENT)]).await;
        let file = [changed(one), changed(idle.on(SILENT))];
        for _ in 0..2 {
            assert_eq!(site.apply(&file).await.outcome, Outcome::Stopped);
            assert_eq!(site.launches("idle"), OLD, "{}", site.log());
        }
        site.apply_with(&file, rolling(Request { retry: true, ..Request::default() })).await;
        assert_eq!(site.launches("idle"), SILENT);
    }
}
