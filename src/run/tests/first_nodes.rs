//! New and grown pools, whose launches AWS makes only after every call has succeeded.

use super::file::{BROKEN, LARGE, NEW, OLD, SILENT, SMALL, pool};
use super::site::{Site, group, reasons, wait};
use crate::model::marks::FAILED;
use crate::model::outcome::Outcome;
use crate::testing::trial::NONE;

#[tokio::test(start_paused = true)]
async fn a_run_ends_when_the_first_new_node_is_ready() {
    let (web, batch) = (pool("web", 1, 4), pool("batch", 2, 2));
    let site = Site::new(std::slice::from_ref(&web)).await;
    assert_eq!(site.apply(&[web.sized(2, 4), batch]).await.outcome, Outcome::Applied);
    let ready = |pool| site.sim.nodes_of(&group(pool)).iter().filter(|node| node.ready).count();
    assert_eq!(["web", "batch"].map(ready), [2, 2]);
}

#[tokio::test(start_paused = true)]
async fn no_pool_is_deleted_beside_a_new_one_that_brings_no_node() {
    for (image, why, minutes) in [(BROKEN, "does not exist", 2), (SILENT, "to join the cluster", 15)] {
        let site = Site::new(&[pool("web", 2, 2)]).await;
        let began = site.now();
        let report = site.apply(&[pool("next", 2, 2).on(image)]).await;
        assert_eq!((report.outcome, site.now().duration_since(began).as_mins()), (Outcome::Stopped, minutes));
        assert!(reasons(&report).contains(why), "{}", reasons(&report));
        assert_eq!(site.apply(&[pool("next", 2, 2).on(image)]).await.outcome, Outcome::Stopped);
        assert_eq!(site.sim.group(&group("web")).spec.min_size, 2);
    }
}

#[tokio::test(start_paused = true)]
async fn nor_by_the_run_after_one_that_was_stopped_while_it_waited() {
    let site = Site::new(&[pool("web", 2, 2)]).await;
    let file = [pool("next", 2, 2)];
    let stop = async {
        wait(10).await;
        "interrupted".to_owned()
    };
    site.apply_until(&file, stop).await;
    assert!(reasons(&site.apply(&file).await).contains("while pool next lacks its own"));
    assert_eq!(site.instances("web").len(), 2);
    wait(120).await;
    site.converge(&file).await;
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_stopped_while_it_waits_is_no_success() {
    let web = pool("web", 1, 4);
    let site = Site::new(std::slice::from_ref(&web)).await;
    let stop = async {
        wait(10).await;
        "interrupted".to_owned()
    };
    assert_eq!(site.apply_until(&[web.sized(2, 4)], stop).await.outcome, Outcome::Stopped);
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_launched_nothing_is_mended_by_the_next_commit() {
    let (web, next) = (pool("web", 1, 1), pool("next", 2, 2));
    let site = Site::new(std::slice::from_ref(&web)).await;
    for _ in 0..2 {
        assert_eq!(site.apply(&[web.clone(), next.on(BROKEN)]).await.outcome, Outcome::Stopped);
    }
    site.converge(&[web, next.on(NEW)]).await;
}

#[tokio::test(start_paused = true)]
async fn a_lack_of_capacity_is_not_held_against_the_version_wherever_a_run_was_killed() {
    let web = pool("web", 2, 4);
    let file = [web.of_type(LARGE).on(NEW)];
    for writes in 1..12 {
        let site = Site::busy(&[web.of_type(SMALL).on(OLD)]).await;
        site.sim.no_capacity(LARGE);
        site.apply_until_killed(&file, writes).await;
        wait(60).await;
        assert_eq!(site.apply(&file).await.outcome, Outcome::Stopped, "{}", site.log());
        let left = site.sim.group(&group("web"));
        assert_eq!((site.launches("web").as_str(), left.tag(FAILED)), (OLD, None), "{}", site.log());
        assert_eq!(site.sim.violations(), NONE);

        site.sim.mend_launches();
        site.converge(&file).await;
    }
}
