//! The observer against a roller that judges by nodes alone. Each kind of harm has to be seen.

use super::*;
use crate::model::scheduling::HOSTNAME;
use crate::sim::pods::is_workload;
use crate::testing::trial::{Flaw, Promise};

const NEW: &str = "ami-new";

/// Tries each second, and gives up after five minutes.
async fn until(mut done: impl AsyncFnMut() -> bool) {
    for _ in 0..300 {
        if done().await {
            return;
        }
        wait(1).await;
    }
}

/// Surges, waits for Ready, cordons, evicts everything, and terminates once it has all been scheduled.
async fn roll(sim: &Sim, group: &GroupName) {
    for node in sim.nodes_of(group) {
        let (instance, before) = (node.instance.clone().unwrap(), ready(sim, group));
        write(sim, group, GroupWrite::EnterStandby(instance.clone())).await.unwrap();
        until(async || ready(sim, group) > before).await;
        sim.patch_node(&node.name, &cordon()).await.unwrap();
        let pods = async || sim.pods_on(&node.name).into_iter().filter(is_workload).collect::<Vec<_>>();
        until(async || {
            for pod in pods().await {
                sim.evict(&pod.id, None).await.unwrap();
            }
            pods().await.is_empty()
        })
        .await;
        for pod in pods().await {
            sim.delete_pod(&pod.id, Some(Duration::ZERO)).await.unwrap();
        }
        until(async || sim.unscheduled_pods().is_empty()).await;
        write(sim, group, GroupWrite::Terminate { instance, decrement: false }).await.unwrap();
        sim.delete_node(&node.name).await.unwrap();
    }
}

async fn rolled(prepare: impl FnOnce(&Sim, &GroupName)) -> Sim {
    let (sim, group) = world(3, 6);
    sim.deploy(Workload::daemon_set("logs"));
    sim.expect_capacity(&group, Some(0));
    prepare(&sim, &group);
    sim.repoint(&group, NEW);
    roll(&sim, &group).await;
    sim
}

fn api() -> Workload {
    Workload::new("api", 3)
}

#[tokio::test(start_paused = true)]
async fn where_it_does_no_harm_it_is_not_blamed() {
    for workload in [api(), api().max_unavailable(1), api().apart(HOSTNAME), api().host_port(80), api().crashing()] {
        let sim = rolled(|sim, _| sim.deploy(workload)).await;
        assert_eq!([sim.violations(), sim.left_behind()].concat(), NONE);
        assert!(sim.evictions("api") >= 3);
    }
}

#[tokio::test(start_paused = true)]
async fn each_workload_that_it_harms_is_noticed() {
    use Promise::{AskFirst, Detached, Floor, Jobs, Moved, NoGap, Place};
    let db = || Workload::new("db", 1).kind("StatefulSet");
    let (slow, long) = (Duration::from_secs(60), Duration::from_hours(9));
    for (workload, broken) in [
        (Workload::new("api", 6), &[Floor][..]),
        (Workload::new("api", 6).rolling(0, 3), &[]),
        (Workload::new("api", 1), &[NoGap]),
        (Workload::new("api", 1).recreate(), &[]),
        (api().start(slow), &[Moved]),
        (db().local_volume(), &[Place, Moved]),
        (db().zonal_volume(), &[Moved, Detached]),
        (Workload::job("batch", 1, 0, long), &[Jobs]),
        (Workload::job("batch", 1, 6, long), &[]),
        (Workload::new("api", 1).recreate().max_unavailable(0), &[Floor, Moved, AskFirst]),
    ] {
        let expected = broken.iter().copied().collect();
        let sim = rolled(|sim, _| sim.deploy(workload)).await;
        assert_eq!(sim.broken(), expected, "{:#?}", sim.violations());
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_keeps_coming_back_is_noticed() {
    let sim = rolled(|sim, group| {
        let host = sim.nodes_of(group)[0].name.to_string();
        sim.deploy(Workload::new("agent", 1).tolerating_all().on_nodes(HOSTNAME, &host));
    });
    assert!(sim.await.broken().contains(&Promise::Once));
}

#[tokio::test(start_paused = true)]
async fn a_version_on_which_pods_do_not_serve_is_noticed() {
    let soon = Duration::from_secs(1);
    for flaw in [Flaw::OnlyDaemonsStart, Flaw::NothingStarts, Flaw::GoesNotReady, Flaw::PodsTurnUnready(soon)] {
        let sim = rolled(|sim, _| {
            sim.spoil(NEW, flaw);
            sim.deploy(api().shutdown(Duration::from_secs(40)));
        })
        .await;
        assert!(sim.broken().is_superset(&[Promise::Floor, Promise::Moved].into()), "{flaw:?}: {:?}", sim.broken());
        assert!(sim.lowest_serving("api") < 2);
    }
}

#[tokio::test(start_paused = true)]
async fn what_it_ignores_around_the_pods_is_noticed() {
    type Prepare = fn(&Sim, &GroupName);
    let cases: [(Prepare, &[Promise]); 4] = [
        (|sim, _| sim.refuse_new_pods(true), &[Promise::Floor, Promise::Moved]),
        (|sim, _| sim.add_load_balancer(), &[Promise::Deregistered]),
        (|sim, _| sim.hold_terminations(Duration::from_secs(20)), &[Promise::Hook]),
        (|sim, group| sim.cap_instances(group, 3), &[Promise::Capacity]),
    ];
    for (prepare, broken) in cases {
        let sim = rolled(|sim, group| {
            sim.deploy(api().max_unavailable(3).rolling(0, 3));
            prepare(sim, group);
        })
        .await;
        assert!(broken.iter().all(|promise| sim.broken().contains(promise)), "{broken:?}: {:#?}", sim.violations());
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_waived_is_not_reported() {
    let sim = rolled(|sim, _| {
        sim.deploy(Workload::new("solo", 1));
        sim.deploy(api().max_unavailable(0));
        sim.waive(&[Promise::NoGap]);
        sim.waive_for("api");
    })
    .await;
    assert_eq!((sim.violations(), sim.lowest_serving("solo")), (vec![], 0));
}

#[tokio::test(start_paused = true)]
async fn a_careful_move_breaks_no_promise_and_what_it_leaves_midway_is_listed() {
    let (sim, group) = world(1, 2);
    sim.add_load_balancer();
    sim.deploy(Workload::new("solo", 1).min_available(1));
    let ((instance, node), pod) = (first(&sim, &group), sim.pods_of("solo").remove(0));
    write(&sim, &group, GroupWrite::EnterStandby(instance.clone())).await.unwrap();
    wait(90).await;
    let labels = [(crate::sim::nodes::EXCLUDED_FROM_BALANCERS.into(), Some("true".into()))].into();
    sim.patch_node(&node, &NodePatch { labels, ..cordon() }).await.unwrap();
    sim.surge_pod(&pod.id, &workloads::surged(&pod)).await.unwrap();
    assert_eq!(sim.left_behind().len(), 3);
    wait(30).await;
    assert_eq!(sim.evict(&pod.id, None).await.unwrap(), Eviction::Accepted);
    wait(150).await;
    write(&sim, &group, GroupWrite::Terminate { instance, decrement: false }).await.unwrap();
    assert_eq!([sim.violations(), sim.left_behind()].concat(), NONE);
    assert_eq!(sim.lowest_serving("solo"), 1);
}
