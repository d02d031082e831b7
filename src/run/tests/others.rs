//! Whoever else acts on a pool: cluster-autoscaler, the cloud, people and other runs.

use std::time::Duration;

use super::file::{NEW, OLD, pool};
use super::site::{Site, group, reasons, wait};
use crate::model::cluster::Lease;
use crate::model::milestone::Milestone::{Draining, Ready, Surged, Terminated};
use crate::model::outcome::Outcome;
use crate::model::write::{GroupWrite, Write};
use crate::ports::{CloudWrite, ClusterRead, ClusterWrite};
use crate::sim::Settings;
use crate::testing::trial::{NONE, Workload};

#[tokio::test(start_paused = true)]
async fn nodes_that_the_autoscaler_adds_during_a_slow_drain_stay() {
    let web = pool("web", 9, 20).autoscaled();
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.deploy(Workload::new("api", 9).requests(1000, 128).shutdown(Duration::from_mins(5)));
    site.sim.start_autoscaler();
    let grow = async {
        wait(150).await;
        assert!(site.sim.autoscaler_adds(&group("web"), 3));
        site.sim.deploy(Workload::new("burst", 3).requests(1000, 128));
    };
    site.during(site.converge(&[web.on(NEW)]), grow).await;
    assert_eq!((site.instances("web").len(), site.moments(Terminated).len()), (12, 9));
}

#[tokio::test(start_paused = true)]
async fn the_autoscaler_does_not_take_an_idle_replacement() {
    let web = pool("web", 0, 4).autoscaled().rollout("drainTimeout: 30m");
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.operator_sets_desired(&group("web"), 1);
    site.sim.settle();
    site.sim.deploy(Workload::new("db", 1).kind("StatefulSet").shutdown(Duration::from_mins(20)));
    site.sim.start_autoscaler();
    site.converge(&[web.on(NEW)]).await;
    assert_eq!((site.moments(Ready).len(), site.instances("web").len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn desired_capacity_may_fall_at_any_moment() {
    for seconds in [5, 60, 100, 150] {
        let web = pool("web", 1, 8);
        let site = Site::new(&[web.on(OLD)]).await;
        site.sim.operator_sets_desired(&group("web"), 6);
        site.sim.settle();
        let shrink = async {
            wait(seconds).await;
            site.sim.operator_sets_desired(&group("web"), 3);
        };
        site.during(site.converge(&[web.on(NEW)]), shrink).await;
        assert_eq!(site.instances("web").len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_node_lost_in_mid_rollout_does_not_shrink_the_pool() {
    let web = pool("web", 4, 8);
    let site = Site::busy(&[web.on(OLD)]).await;
    let lose = async {
        wait(100).await;
        site.sim.lose_instance(&site.instances("web")[3]);
    };
    site.during(site.converge(&[web.on(NEW)]), lose).await;
    assert_eq!(site.instances("web").len(), 4);
    assert!(site.sim.group(&group("web")).spec.suspended_processes.iter().eq(["AZRebalance"]));
}

#[tokio::test(start_paused = true)]
async fn nodes_are_found_whatever_their_names_and_without_provider_ids() {
    let web = pool("web", 0, 6);
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.use_custom_node_names();
    site.sim.omit_provider_ids();
    site.sim.operator_sets_desired(&group("web"), 3);
    site.sim.settle();
    site.sim.add_sample_pods();
    site.converge(&[web.on(NEW)]).await;
    assert_eq!(site.moments(Draining).iter().filter(|it| it.node.starts_with("rack")).count(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_group_at_its_maximum_rolls_whether_or_not_standby_counts_against_it() {
    for (size, standby_launches_at_max) in [(1, true), (1, false), (5, true), (5, false)] {
        let web = pool("web", size, size);
        let site = Site::with(Settings { standby_launches_at_max, ..Settings::default() }, &[web.on(OLD)]).await;
        site.sim.add_sample_pods();
        site.converge(&[web.on(NEW)]).await;
        assert_eq!(site.sim.lowest_ready(&group("web")), Some(size as usize));
        let resizes = |(_, write): &(_, GroupWrite)| matches!(write, GroupWrite::Update(it) if it.max_size.is_some());
        assert_eq!(site.group_writes("web").iter().any(resizes), !standby_launches_at_max);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollout_is_finished_after_a_kill_at_any_write_and_an_uncordon_by_hand() {
    for writes in 1.. {
        let web = pool("web", 2, 4);
        let site = Site::busy(&[web.on(OLD)]).await;
        if site.apply_until_killed(&[web.on(NEW)], writes).await.is_some() {
            assert!(writes > 15);
            break;
        }
        site.sim.nodes_of(&group("web")).iter().for_each(|node| site.sim.uncordon(&node.name));
        site.converge(&[web.on(NEW)]).await;
        assert_eq!(site.sim.lowest_ready(&group("web")), Some(2), "{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn somebody_elses_standby_instance_is_left_alone() {
    let web = pool("web", 2, 6);
    let site = Site::busy(&[web.on(OLD)]).await;
    let theirs = site.instances("web").remove(0);
    site.sim.write(&Write::Group(group("web"), GroupWrite::EnterStandby(theirs.clone()))).await.unwrap();
    site.sim.settle();
    assert_eq!(site.apply(&[web.on(NEW)]).await.outcome, Outcome::Applied);
    assert_eq!(site.images("web"), [OLD, NEW, NEW]);
    assert_eq!(site.sim.leftover_marks(), [format!("{theirs} is in Standby")]);
}

#[tokio::test(start_paused = true)]
async fn an_old_node_that_is_not_ready_does_not_hold_the_rollout_up() {
    for dead in 0..3 {
        let web = pool("web", 3, 6);
        let site = Site::busy(&[web.on(OLD)]).await;
        wait(3600).await;
        site.sim.set_ready(&site.sim.nodes_of(&group("web"))[dead].name, false);
        site.converge(&[web.on(NEW)]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn with_nothing_to_do_the_plan_says_what_it_looked_at() {
    let file = [pool("web", 3, 6)];
    let notices = Site::new(&file).await.plan(&file).await.notices;
    assert!(notices.iter().any(|it| it.message.contains("looked at 3 nodes in 1 pool")), "{notices:?}");
}

#[tokio::test(start_paused = true)]
async fn sizes_and_a_new_pool_replace_no_node() {
    let web = pool("web", 3, 6);
    let site = Site::busy(&[web.on(OLD)]).await;
    let before = site.instances("web");
    site.converge(&[web.sized(2, 4).autoscaled().rollout("maxSurge: 3"), pool("batch", 1, 2)]).await;
    assert_eq!(site.instances("web"), before);
}

#[tokio::test(start_paused = true)]
async fn a_second_run_is_refused_while_the_first_lives() {
    let web = pool("web", 2, 4);
    let site = Site::busy(&[web.on(OLD)]).await;
    let file = [web.on(NEW)];
    let second = async {
        wait(50).await;
        assert_eq!(site.try_apply(&file).await.err().as_deref(), Some("run-2"));
    };
    site.during(site.converge(&file), second).await;
}

#[tokio::test(start_paused = true)]
async fn the_lease_of_a_killed_run_is_taken_over_once_it_has_run_out() {
    let web = pool("web", 2, 4);
    let site = Site::busy(&[web.on(OLD)]).await;
    assert!(site.apply_until_killed(&[web.on(NEW)], 2).await.is_none());
    let killed = site.now();
    site.converge(&[web.on(NEW)]).await;
    assert!((30..40).contains(&site.moments(Surged)[0].at.duration_since(killed).as_secs()), "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_run_that_loses_the_lease_stops() {
    let web = pool("web", 2, 4);
    let site = Site::busy(&[web.on(OLD)]).await;
    let take = async {
        wait(42).await;
        let theirs = Lease { holder: Some("other".into()), ..site.sim.lease("poolwright").await.unwrap() };
        site.sim.put_lease("poolwright", &theirs).await.unwrap().unwrap();
    };
    let report = site.during(site.apply(&[web.on(NEW)]), take).await;
    assert!(reasons(&report).contains("another run has taken the Lease") && site.moments(Draining).is_empty());
    assert_eq!(site.sim.lease("poolwright").await.unwrap().holder.as_deref(), Some("other"));
    assert_eq!(site.sim.violations(), NONE);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_cannot_renew_the_lease_stops_before_anybody_may_take_it() {
    let web = pool("web", 2, 4);
    let site = Site::busy(&[web.on(OLD)]).await;
    let began = site.now();
    let cut_off = async {
        wait(42).await;
        site.sim.fail_calls(1.0);
    };
    assert!(reasons(&site.during(site.apply(&[web.on(NEW)]), cut_off).await).contains("could not be renewed"));
    assert!(site.now().duration_since(began).as_secs() < 70);
}

#[tokio::test(start_paused = true)]
async fn a_dead_node_object_does_not_hide_the_live_one_wherever_the_run_is_killed() {
    let web = pool("web", 2, 4);
    for writes in 1.. {
        let site = Site::busy(&[web.on(OLD)]).await;
        let live = site.sim.nodes_of(&group("web")).remove(0);
        site.sim.add_dead_twin(&live);
        wait(3600).await;
        let finished = site.apply_until_killed(&[web.on(NEW)], writes).await.is_some();
        site.converge(&[web.on(NEW)]).await;
        assert!(site.moments(Draining).iter().all(|it| it.node != "twin"), "{}", site.log());
        if finished {
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn of_two_node_objects_that_are_not_ready_the_newer_is_drained() {
    let web = pool("web", 2, 4);
    let site = Site::busy(&[web.on(OLD)]).await;
    let cut_off = site.sim.nodes_of(&group("web")).remove(0);
    site.sim.add_dead_twin(&cut_off);
    site.sim.set_ready(&cut_off.name, false);
    wait(3600).await;
    site.converge(&[web.on(NEW)]).await;
    assert!(site.moments(Draining).iter().any(|it| it.node == cut_off.name.as_str()), "{}", site.log());
}
