//! Rollouts as workloads see them: pods that start slowly or not at all, have nowhere to go, or do not move as others do.

use std::time::Duration;

use super::file::{LARGE, NEW, OLD, Pool, SMALL, pool};
use super::site::{Site, group, reasons, wait};
use crate::model::ids::InstanceId;
use crate::model::marks;
use crate::model::milestone::Milestone::{Draining, Surged, Terminated};
use crate::model::outcome::Outcome;
use crate::model::scheduling::HOSTNAME;
use crate::plan::Request;
use crate::testing::trial::{Flaw, NONE, Workload};

/// A pool on the old image, with `workloads` running.
async fn serving(web: &Pool, workloads: impl IntoIterator<Item = Workload>) -> Site {
    let site = Site::new(&[web.on(OLD)]).await;
    workloads.into_iter().for_each(|workload| site.sim.deploy(workload));
    site
}

/// Applies the new image, which has to end in a stop that harmed nobody and left no node in Standby or cordoned.
async fn stopped(site: &Site, web: &Pool) -> String {
    let report = site.apply(&[web.on(NEW)]).await;
    assert_eq!(report.outcome, Outcome::Stopped, "{}", site.log());
    assert_eq!([site.sim.violations(), site.sim.left_behind()].concat(), NONE, "\n{}", site.log());
    reasons(&report)
}

fn assert_rolled_back(site: &Site, before: &[InstanceId]) {
    assert_eq!(site.instances("web"), before, "{}", site.log());
    assert_eq!(site.sim.leftover_marks(), NONE, "\n{}", site.log());
    let group = site.sim.group(&group("web"));
    assert_eq!((group.desired_capacity as usize, &group.launch), (before.len(), &group.instances[0].launch));
    assert!(group.tag(marks::FAILED).is_some());
}

async fn warnings(site: &Site, web: &Pool) -> String {
    let plan = site.plan(&[web.on(NEW)]).await;
    let notices = plan.notices.into_iter().map(|notice| notice.message);
    plan.changes.into_iter().flat_map(|change| change.warnings).chain(notices).collect::<Vec<_>>().join("\n")
}

#[tokio::test(start_paused = true)]
async fn a_version_that_cannot_run_pods_is_taken_back_and_the_same_old_nodes_serve() {
    let flaws = [
        Flaw::OnlyDaemonsStart,
        Flaw::NothingStarts,
        Flaw::GoesNotReady,
        Flaw::PodsTurnUnready(Duration::from_secs(20)),
    ];
    for (flaw, max, budgeted) in flaws.into_iter().flat_map(|flaw| [(flaw, 4, false), (flaw, 8, true)]) {
        let (web, api) = (pool("web", 4, max), Workload::new("api", 8));
        let site =
            serving(&web, [Workload::daemon_set("logs"), if budgeted { api.max_unavailable(1) } else { api }]).await;
        let before = site.instances("web");
        site.sim.spoil(NEW, flaw);
        assert!(stopped(&site, &web).await.contains("the canary failed"), "{}", site.log());
        assert_rolled_back(&site, &before);
        assert!(site.sim.lowest_serving("api") >= 6 && site.sim.serving("api") == 8, "{}", site.log());
        assert_eq!(site.sim.group(&group("web")).spec.max_size, max);
    }
}

#[tokio::test(start_paused = true)]
async fn the_same_signs_on_a_later_node_point_the_group_back() {
    let web = pool("web", 4, 8).rollout("maxSurge: 1");
    let site = serving(&web, [Workload::new("api", 8)]).await;
    let spoil = async {
        while site.moments(Terminated).is_empty() {
            wait(1).await;
        }
        site.sim.never_joins(NEW);
    };
    let why = site.during(stopped(&site, &web), spoil).await;
    assert!(why.contains("failed after its canary") && why.contains("launches version 1 again"), "{why}");
    assert_eq!(site.images("web"), [OLD, OLD, OLD, NEW]);
}

#[tokio::test(start_paused = true)]
async fn slow_pods_move_one_at_a_time_and_a_single_replica_has_no_gap() {
    let (web, slow) = (pool("web", 2, 4).rollout("maxSurge: 100%"), Duration::from_secs(60));
    let site = serving(&web, [Workload::new("api", 4).start(slow), Workload::new("admin", 1).start(slow)]).await;
    site.converge(&[web.on(NEW)]).await;
    assert_eq!((site.sim.lowest_serving("api"), site.sim.lowest_serving("admin")), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn pools_that_roll_together_share_each_workloads_implied_budget() {
    let file = [pool("web", 2, 4), pool("batch", 2, 4)];
    let mut site = Site::new(&file).await;
    site.order = "Parallel";
    site.sim.deploy(Workload::new("db", 4).kind("StatefulSet"));
    site.converge(&file.map(|pool| pool.on(NEW))).await;
    assert_eq!(site.sim.lowest_serving("db"), 3);
}

#[tokio::test(start_paused = true)]
async fn a_pod_surge_gets_past_min_available_but_not_past_max_unavailable_zero() {
    let web = pool("web", 1, 2);
    let site = serving(&web, [Workload::new("api", 1).min_available(1)]).await;
    site.converge(&[web.on(NEW)]).await;
    assert_eq!(site.sim.lowest_serving("api"), 1);

    let site = serving(&web, [Workload::new("api", 1).max_unavailable(0)]).await;
    assert!(warnings(&site, &web).await.contains("will block: budget default/api"));
    assert!(stopped(&site, &web).await.contains("allows no disruption"));
    assert_eq!(site.sim.evictions("api"), 0);
}

#[tokio::test(start_paused = true)]
async fn pod_moves_surge_keeps_every_replica_and_evict_is_said_to_take_the_only_one_down() {
    let web = pool("web", 2, 4).rollout("podMoves: Surge");
    let site = serving(&web, [Workload::new("api", 4)]).await;
    site.converge(&[web.on(NEW)]).await;
    assert_eq!(site.sim.lowest_serving("api"), 4);

    let web = pool("web", 1, 2).rollout("podMoves: Evict");
    let site = serving(&web, [Workload::new("api", 1)]).await;
    assert!(warnings(&site, &web).await.contains("Deployment default/api will be down"));
    site.sim.waive_for("api");
    site.converge(&[web.on(NEW)]).await;
    assert_eq!(site.sim.lowest_serving("api"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_cannot_be_surged_is_named_as_going_down() {
    let web = pool("web", 1, 2);
    let db = || Workload::new("db", 1);
    for (workload, hash_service) in [(db().recreate(), false), (db().zonal_volume(), false), (db(), true)] {
        let site = serving(&web, [workload]).await;
        hash_service.then(|| site.sim.add_hash_service());
        assert!(warnings(&site, &web).await.contains("default/db will be down"), "{}", warnings(&site, &web).await);
    }
}

#[tokio::test(start_paused = true)]
async fn when_pods_cannot_be_made_again_the_first_is_the_last_until_somebody_retries() {
    let web = pool("web", 3, 6);
    let mut site = serving(&web, [Workload::new("api", 3), Workload::new("admin", 1)]).await;
    let before = site.instances("web");
    site.sim.refuse_new_pods(true);
    assert!(stopped(&site, &web).await.contains("a pod has yet to be created"), "{}", site.log());
    assert_eq!((site.instances("web"), site.sim.serving("api"), site.sim.serving("admin")), (before, 2, 1));

    assert!(warnings(&site, &web).await.contains("holds the pool"));
    assert!(stopped(&site, &web).await.contains("roll --retry"), "{}", site.log());
    let reverted = site.apply(&[web.on(OLD)]).await;
    assert!(reasons(&reverted).contains("a drain has left a workload short"), "{}", site.log());
    site.sim.refuse_new_pods(false);
    wait(60).await;
    site.converge(&[web.on(OLD)]).await;
    assert_eq!((site.sim.evictions("api"), site.moments(Surged).len()), (1, 1));

    site.sim.refuse_new_pods(true);
    stopped(&site, &web).await;
    site.sim.refuse_new_pods(false);
    wait(60).await;
    assert!(stopped(&site, &web).await.contains("in an earlier run"), "{}", site.log());
    site.options.request = Some(Request { retry: true, ..Request::default() });
    site.converge(&[web.on(NEW)]).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_with_a_local_volume_is_named_and_never_touched_while_the_others_roll() {
    for old_nodes in ["oldNodes: Avoid", "oldNodes: Cordon"] {
        let web = pool("web", 3, 6).rollout(old_nodes);
        let site = Site::busy(&[web.on(OLD)]).await;
        let host = site.pin("web", 1, Workload::new("db", 1).kind("StatefulSet").local_volume());
        assert!(warnings(&site, &web).await.contains(&format!("{host} will be skipped: pod default/db-0")));
        let cordons = async {
            for _ in 0..200 {
                wait(1).await;
                assert!(site.sim.all_nodes().iter().all(|node| node.name != host || !node.unschedulable));
            }
        };
        assert!(site.during(stopped(&site, &web), cordons).await.contains("default/db-0"));
        assert_eq!((site.images("web"), site.sim.evictions("db")), (vec![OLD.into(), NEW.into(), NEW.into()], 0));
        assert!(site.moments(Surged).iter().all(|it| it.node != host.as_str()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_with_a_volume_moves_only_to_a_node_in_its_zone() {
    // One node in the first of two zones: its replacement lands there too.
    let web = pool("web", 2, 4).rollout("maxSurge: 1");
    let site = Site::new(&[web.on(OLD)]).await;
    site.pin("web", 0, Workload::new("db", 1).kind("StatefulSet").zonal_volume());
    assert!(warnings(&site, &web).await.contains("pod default/db-0 has a volume in"));
    site.converge(&[web.on(NEW)]).await;
    assert_eq!(site.sim.evictions("db"), 1);

    // The only node is in the second zone, and every launch goes to the first.
    let site = Site::new(&[web.on(OLD)]).await;
    site.pin("web", 1, Workload::new("db", 1).kind("StatefulSet").zonal_volume());
    let web = web.sized(1, 1);
    site.converge(&[web.on(OLD)]).await;
    let before = site.instances("web");
    for _ in 0..2 {
        assert!(stopped(&site, &web).await.contains("default/db-0"), "{}", site.log());
    }
    assert_eq!((site.instances("web"), site.sim.evictions("db"), site.sim.lowest_serving("db")), (before, 0, 1));
}

#[tokio::test(start_paused = true)]
async fn an_emptied_node_waits_for_load_balancers_where_a_service_targets_nodes() {
    for (rollout, seconds) in [("soak: 0", 180), ("soak: 0, deregistrationDelay: 10m", 600)] {
        let web = pool("web", 1, 2).rollout(rollout);
        let site = serving(&web, []).await;
        site.sim.add_load_balancer();
        site.converge(&[web.on(NEW)]).await;
        let waited = site.moments(Terminated)[0].at.duration_since(site.moments(Draining)[0].at).as_secs();
        assert!((seconds..seconds + 5).contains(&waited), "{waited}");
    }
}

#[tokio::test(start_paused = true)]
async fn under_a_termination_hook_the_node_object_goes_after_the_machine() {
    let web = pool("web", 2, 4);
    let site = Site::busy(&[web.on(OLD)]).await;
    site.sim.hold_terminations(Duration::from_secs(90));
    site.converge(&[web.on(NEW)]).await;
    assert_eq!(site.sim.all_nodes().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn pods_that_do_not_move_as_others_do_let_the_pool_roll() {
    let web = pool("web", 3, 6);
    for (workload, most_evictions) in [
        (Workload::new("it", 3).tolerating_all(), 6),
        (Workload::per_node("it"), 0),
        (Workload::new("it", 6).spread(HOSTNAME), 12),
        (Workload::new("it", 3).apart(HOSTNAME).host_port(80), 3),
        (Workload::new("it", 3).kind("Other"), 3),
    ] {
        let site = serving(&web, [workload]).await;
        site.converge(&[web.on(NEW)]).await;
        assert!(site.sim.evictions("it") <= most_evictions, "{}\n{}", site.sim.evictions("it"), site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_an_eviction_would_fail_is_waited_for_and_one_with_retries_is_not() {
    for (backoff_limit, evictions) in [(0, 0), (6, 1)] {
        let web = pool("web", 1, 2);
        let site = serving(&web, [Workload::job("report", 1, backoff_limit, Duration::from_mins(10))]).await;
        assert_eq!(warnings(&site, &web).await.contains("would fail its Job"), backoff_limit == 0);
        site.converge(&[web.on(NEW)]).await;
        assert_eq!((site.sim.job_failed("report"), site.sim.evictions("report")), (false, evictions));
    }
}

#[tokio::test(start_paused = true)]
async fn do_not_disrupt_holds_for_as_long_as_it_says() {
    let web = pool("web", 1, 2);
    let site = serving(&web, []).await;
    let until = site.now() + Duration::from_mins(10);
    site.sim.deploy(Workload::new("api", 1).do_not_evict().with(|pod| pod.evictable_at = Some(until)));
    site.converge(&[web.on(NEW)]).await;
    assert!(site.moments(Terminated)[0].at >= until);
}

#[tokio::test(start_paused = true)]
async fn drain_rules_order_skip_wait_for_and_evict_pods() {
    let rules = "drainRules: [{selector: app=proxy, order: 1}, {selector: app=cache, action: Skip}, \
                 {namespace: default, selector: app=held, action: Evict, waitForReady: false}]";
    let web = pool("web", 1, 2).rollout(rules);
    let slow = |name| Workload::new(name, 1).kind("StatefulSet").start(Duration::from_mins(5));
    let held = Workload::new("held", 2).do_not_evict().start(Duration::from_hours(1));
    let site = serving(&web, [slow("proxy"), slow("api"), slow("cache"), held]).await;
    assert!(warnings(&site, &web).await.contains("default/cache will be down: pod default/cache-0 goes down with"));
    ["cache", "held"].into_iter().for_each(|name| site.sim.waive_for(name));
    let in_order = async {
        while site.sim.evictions("proxy") == 0 {
            wait(1).await;
        }
        assert_eq!((site.sim.evictions("api"), site.sim.serving("api"), site.sim.evictions("held")), (1, 1, 2));
    };
    site.during(site.converge(&[web.on(NEW)]), in_order).await;
    assert_eq!(site.sim.evictions("cache"), 0);

    let web = pool("web", 1, 2).rollout("drainRules: [{selector: app=api, action: Wait}]");
    let site = serving(&web, [Workload::new("api", 2)]).await;
    assert!(stopped(&site, &web).await.contains("has to end by itself"));
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_was_short_already_loses_no_further_pod() {
    let web = pool("web", 2, 4);
    let three_apart = |kind| Workload::new("db", 3).kind(kind).host_port(5432);
    let site = serving(&web, [three_apart("StatefulSet")]).await;
    assert!(warnings(&site, &web).await.contains("has 2 of 3 pods Ready, and cannot spare"));
    site.apply(&[web.on(NEW)]).await;
    assert_eq!((site.sim.violations(), site.sim.lowest_serving("db")), (vec![], 2), "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_canary_that_the_autoscaler_removes_unregistered_has_failed() {
    for killed in [false, true] {
        let web = pool("web", 1, 6).autoscaled();
        let site = Site::new(&[web.on(OLD)]).await;
        site.sim.operator_sets_desired(&group("web"), 3);
        site.sim.settle();
        site.sim.add_sample_pods();
        let before = site.instances("web");
        site.sim.never_joins(NEW);
        site.sim.remove_unregistered_after(Duration::from_mins(3));
        site.sim.start_autoscaler();
        if killed {
            _ = tokio::time::timeout(Duration::from_mins(1), site.apply(&[web.on(NEW)])).await;
            wait(600).await;
        }
        assert!(stopped(&site, &web).await.contains("the canary failed"), "{}", site.log());
        assert_rolled_back(&site, &before);
        assert_eq!(site.moments(Draining).len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_reservation_rolls_with_its_canary_in_place() {
    let web = pool("web", 3, 3).rollout("maxSurge: 0, maxUnavailable: 1");
    let site = serving(&web, [Workload::new("api", 4)]).await;
    site.sim.cap_instances(&group("web"), 3);
    site.converge(&[web.on(NEW)]).await;
    assert_eq!(site.moments(Surged).len(), 0);

    let site = serving(&web, [Workload::new("api", 4)]).await;
    site.sim.spoil(NEW, Flaw::OnlyDaemonsStart);
    assert!(stopped(&site, &web).await.contains("the canary failed"), "{}", site.log());
    assert_eq!((site.images("web"), site.sim.serving("api")), (vec![OLD.to_owned(); 3], 4));
}

#[tokio::test(start_paused = true)]
async fn no_node_goes_before_the_proof_is_on_the_group_whatever_calls_fail() {
    let web = pool("web", 3, 6);
    let site = Site::busy(&[web.on(OLD)]).await;
    let flaky = async {
        wait(100).await;
        site.sim.fail_calls(0.1);
        while site.moments(Terminated).is_empty() {
            wait(1).await;
        }
        site.sim.fail_calls(0.0);
        assert!(site.sim.group(&group("web")).tag(marks::ROLLOUT).is_some_and(|mark| mark.contains("proven=")));
    };
    site.during(site.converge(&[web.on(NEW)]), flaky).await;
}

#[tokio::test(start_paused = true)]
async fn an_old_node_is_dead_only_after_ready_timeout_and_is_drained_with_care_if_it_comes_back() {
    let web = pool("web", 2, 4).rollout("readyTimeout: 10m");
    for comes_back in [false, true] {
        let site = serving(&web, [Workload::new("api", 2)]).await;
        wait(3600).await;
        let (cut_off, instance) = (site.sim.nodes_of(&group("web"))[0].name.clone(), site.instances("web").remove(0));
        site.sim.set_ready(&cut_off, false);
        let began = site.now();
        let recover = async {
            wait(400).await;
            comes_back.then(|| site.sim.recover(&instance));
        };
        site.during(site.converge(&[web.on(NEW)]), recover).await;
        let drained = site.moments(Draining).into_iter().find(|it| it.node == cut_off.as_str()).unwrap();
        assert!(drained.at.duration_since(began).as_secs() >= if comes_back { 400 } else { 600 }, "{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn with_the_first_releases_rbac_it_rolls_safely_and_says_what_it_could_not_check() {
    let web = pool("web", 2, 4).of_type(SMALL);
    let site = serving(&web, [Workload::new("api", 4), Workload::new("admin", 1)]).await;
    site.pin("web", 1, Workload::new("db", 1).kind("StatefulSet").local_volume());
    site.sim.use_first_rbac(true);
    let said = warnings(&site, &web).await;
    for words in ["read controllers", "read Services", "read volumes", "default/db-0"] {
        assert!(said.contains(words), "{words}\n{said}");
    }
    stopped(&site, &web).await;
    assert_eq!((site.images("web"), site.sim.evictions("db")), (vec![OLD.to_owned(), NEW.to_owned()], 0));
    assert_eq!(site.sim.lowest_serving("api"), 3);
}

#[tokio::test(start_paused = true)]
async fn pods_that_no_new_node_would_take_are_not_crowded_on_to_the_old_ones() {
    let web = pool("web", 3, 6);
    let site = serving(&web, [Workload::new("api", 3).on_nodes("node.kubernetes.io/instance-type", SMALL)]).await;
    let (before, larger) = (site.instances("web"), web.of_type(LARGE));
    assert!(warnings(&site, &larger).await.contains("will be skipped: pod default/api-"));
    stopped(&site, &larger).await;
    assert_eq!((site.instances("web"), site.sim.evictions("api")), (before, 0), "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_workloads_only_pod_does_not_try_out_the_version() {
    let web = pool("web", 1, 2);
    let site = serving(&web, [Workload::new("db", 1).kind("StatefulSet"), Workload::new("api", 4)]).await;
    site.sim.spoil(NEW, Flaw::OnlyDaemonsStart);
    stopped(&site, &web).await;
    assert_eq!(site.sim.evictions("db"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_stateful_pod_is_not_evicted_while_one_before_it_is_not_ready() {
    let web = pool("web", 3, 6);
    let site = serving(&web, [Workload::new("db", 3).kind("StatefulSet").min_available(1)]).await;
    // Where the controller cannot be read it is taken to be ordered, as it is by default.
    site.sim.use_first_rbac(true);
    let first = site.sim.pods_of("db").into_iter().find(|pod| pod.id.name == "db-0").unwrap();
    site.sim.set_ready(first.node.as_ref().unwrap(), false);
    assert!(warnings(&site, &web).await.contains("would not be made again before pod default/db-0 is Ready"));
}

#[tokio::test(start_paused = true)]
async fn reverting_a_replacement_by_a_bad_pool_brings_the_workload_back() {
    let old = pool("old", 1, 1);
    let site = serving(&old, [Workload::new("db", 1).kind("StatefulSet")]).await;
    site.sim.spoil(NEW, Flaw::OnlyDaemonsStart);
    assert_eq!(site.apply(&[pool("new", 1, 1).on(NEW).with("replaces: old")]).await.outcome, Outcome::Stopped);
    site.converge(&[old]).await;
    wait(60).await;
    assert_eq!(site.sim.serving("db"), 1, "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_budget_holds_on_a_canary_that_may_only_be_cut_off() {
    let web = pool("web", 1, 2);
    let site = serving(&web, [Workload::new("api", 4).max_unavailable(1)]).await;
    let old = site.sim.nodes_of(&group("web")).remove(0).name.clone();
    let cut_off = async {
        let moved = || site.sim.pods_of("api").into_iter().filter(|pod| pod.ready && pod.node.as_ref() != Some(&old));
        while moved().count() < 2 {
            wait(1).await;
        }
        site.sim.set_ready(&moved().find_map(|pod| pod.node.clone()).unwrap(), false);
    };
    let file = [web.on(NEW)];
    let (report, ()) = tokio::join!(site.apply(&file), cut_off);
    assert!(reasons(&report).contains("the canary failed"), "{}", site.log());
    assert_eq!(site.sim.violations(), NONE, "\n{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_lost_in_mid_drain_does_not_make_the_run_forget_its_pods() {
    let web = pool("web", 3, 6);
    let site = serving(&web, [Workload::new("api", 3).kind("Cluster")]).await;
    site.sim.refuse_new_pods(true);
    let lose = async {
        while site.sim.evictions("api") == 0 {
            wait(1).await;
        }
        wait(60).await;
        site.sim.lose_instance(&site.instances("web")[0]);
    };
    assert!(site.during(stopped(&site, &web), lose).await.contains("left a workload short"), "{}", site.log());
    assert_eq!(site.sim.serving("api"), 2);
}
