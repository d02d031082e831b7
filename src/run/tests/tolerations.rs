//! Pods that tolerate the cordon, come back to their drained node, and so move only when it goes.

use super::file::{NEW, OLD, pool};
use super::site::{Site, reasons, wait};
use crate::model::scheduling::HOSTNAME;
use crate::testing::trial::{Flaw, NONE, Workload};

fn database(replicas: u32) -> Workload {
    Workload::new("db", replicas).kind("StatefulSet").tolerating_all().apart(HOSTNAME)
}

#[tokio::test(start_paused = true)]
async fn their_nodes_go_one_at_a_time() {
    for db in [database(3), database(3).max_unavailable(1)] {
        let web = pool("web", 3, 6);
        let site = Site::new(&[web.on(OLD)]).await;
        site.sim.deploy(db);
        site.converge(&[web.on(NEW)]).await;
        assert_eq!(site.sim.lowest_serving("db"), 2, "{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn their_budget_holds_across_pools_that_roll_together() {
    let file = [pool("web", 1, 2), pool("batch", 1, 2)].map(|pool| pool.rollout("deregistrationDelay: 0"));
    let mut site = Site::new(&file).await;
    site.order = "Parallel";
    site.sim.deploy(database(2).max_unavailable(1));
    site.converge(&file.map(|pool| pool.on(NEW))).await;
    assert_eq!(site.sim.lowest_serving("db"), 1, "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn they_prove_no_version_by_coming_back() {
    let web = pool("web", 3, 6);
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.deploy(database(3));
    site.sim.spoil(NEW, Flaw::OnlyDaemonsStart);
    assert!(reasons(&site.apply(&[web.on(NEW)]).await).contains("the canary failed"), "{}", site.log());
    wait(300).await;
    assert_eq!((site.sim.lowest_serving("db"), site.sim.serving("db")), (2, 3), "{}", site.log());
    assert_eq!(site.images("web"), [OLD; 3], "{}", site.log());
    assert_eq!(site.sim.violations(), NONE);
}

#[tokio::test(start_paused = true)]
async fn one_that_goes_from_old_node_to_old_node_does_not_fail_the_version() {
    let web = pool("web", 4, 8).rollout("readyTimeout: 3m, soak: 20s, podMoves: Evict");
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.deploy(Workload::new("agent", 1).tolerating_all());
    site.sim.add_load_balancer();
    site.converge(&[web.on(NEW)]).await;
}
