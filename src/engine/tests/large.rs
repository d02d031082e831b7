//! In a large cluster a run reads its own nodes, and every node only where it is in doubt.

use std::time::Duration;

use super::file::{NEW, OLD, pool};
use super::site::{Site, group, reasons, wait};
use crate::model::milestone::Milestone::{Draining, Terminated};
use crate::model::outcome::Outcome;
use crate::sim::trial::Workload;

#[tokio::test(start_paused = true)]
async fn a_pool_that_has_room_for_its_own_pods_is_rolled_without_reading_every_node() {
    let (web, other) = (pool("web", 4, 8), pool("other", 2, 2));
    let mut site = Site::busy(&[web.on(OLD), other.clone()]).await;
    site.large = true;
    site.sim.lag_groups(Duration::from_secs(8));
    assert_eq!(site.apply(&[web.on(NEW), other.clone()]).await.outcome, Outcome::Applied);
    wait(8).await;
    site.assert_settled(&[web.on(NEW), other]).await;
    assert!(site.moments(Draining).len() == 4 && !site.sim.showed_every_node(), "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn nodes_under_other_names_are_found_within_any_ready_timeout_and_are_drained() {
    for timeout in ["readyTimeout: 2m", "readyTimeout: 15m"] {
        let web = pool("web", 2, 4).rollout(timeout);
        let mut site = Site::busy(&[web.on(OLD)]).await;
        site.large = true;
        site.sim.use_custom_node_names();
        site.converge(&[web.on(NEW)]).await;
        site.converge(&[web.on(OLD)]).await;
        assert_eq!((site.moments(Draining).len(), site.moments(Terminated).len()), (4, 4), "{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn room_is_looked_for_in_the_whole_cluster_before_a_run_stops_for_lack_of_it() {
    let file = [pool("web", 2, 2), pool("other", 1, 1)];
    let mut site = Site::new(&[file[0].clone(), file[1].sized(0, 1)]).await;
    site.sim.deploy(Workload::new("api", 2).requests(1500, 128));
    site.large = true;
    let why = reasons(&site.apply(&[file[0].sized(1, 1), file[1].sized(0, 1)]).await);
    assert!(why.contains("would fit on no other node"), "{why}");
    site.apply(&file).await;
    site.sim.settle();
    site.converge(&[file[0].sized(1, 1), file[1].clone()]).await;
    assert_eq!((site.instances("web").len(), site.pending_pods().await), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_dead_node_object_does_not_hide_the_live_one_wherever_the_run_is_killed() {
    let web = pool("web", 2, 4);
    for writes in 1.. {
        let mut site = Site::busy(&[web.on(OLD)]).await;
        let live = site.sim.nodes_of(&group("web")).remove(0);
        site.sim.add_dead_twin(&live);
        wait(3600).await;
        site.large = true;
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
