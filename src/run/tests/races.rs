//! Races between a run, the run before it and lagging reads, which random histories reach too seldom.

use std::time::Duration;

use super::file::{BROKEN, NEW, NEWER, OLD, Pool, pool};
use super::site::{Site, group, wait};
use crate::model::live::Lifecycle;
use crate::model::marks::ROLLOUT;
use crate::model::milestone::Milestone;
use crate::model::outcome::Outcome;
use crate::model::write::{GroupWrite, Write};
use crate::rollout::plan::brake::Brake;
use crate::sim::Call;
use crate::testing::trial::Workload;

/// In seconds. The longer one outlasts a killed run's Lease.
const LAGS: [u64; 2] = [8, 60];

/// With a Deployment that has a pod on each node, and at least two.
async fn lagging(file: &[Pool], lag: u64) -> Site {
    let site = Site::new(file).await;
    let nodes: u32 = file.iter().map(|pool| pool.min).sum();
    site.sim.deploy(Workload::new("api", nodes.max(2)).max_unavailable(1));
    site.sim.lag_groups(Duration::from_secs(lag));
    site
}

/// One run, which has to leave nothing to do once reads have caught up with it.
async fn finish(site: &Site, file: &[Pool], lag: u64) {
    assert!(site.apply(file).await.outcome <= Outcome::Applied, "{}", site.log());
    wait(lag).await;
    site.assert_settled(file).await;
}

fn has_surged(site: &Site) -> bool {
    let instances = site.sim.group(&group("web")).instances;
    instances.iter().any(|it| matches!(it.state, Lifecycle::EnteringStandby | Lifecycle::Standby))
}

/// A site whose rollout to `image` was killed as it sent its first node to Standby.
async fn killed_at_the_surge(web: &Pool, image: &'static str, lag: u64) -> Site {
    for writes in 1.. {
        let site = lagging(&[web.on(OLD)], lag).await;
        assert!(site.apply_until_killed(&[web.on(image)], writes).await.is_none(), "{}", site.log());
        if has_surged(&site) {
            return site;
        }
    }
    unreachable!("a run makes only so many writes")
}

#[tokio::test(start_paused = true)]
async fn a_failed_launch_of_the_version_before_is_no_verdict_on_this_one() {
    // The group tries the launch again each minute, so one of these has it fail just before the repoint.
    for pause in (0..60).step_by(4) {
        let web = pool("web", 2, 4);
        let site = killed_at_the_surge(&web, BROKEN, 8).await;
        wait(pause).await;
        finish(&site, &[web.on(NEW)], 8).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollout_is_marked_though_reads_still_show_the_last_ones_mark() {
    for lag in LAGS {
        for writes in 1.. {
            let web = pool("web", 1, 4);
            let site = lagging(&[web.on(OLD)], lag).await;
            assert_eq!(site.apply(&[web.on(NEW)]).await.outcome, Outcome::Applied, "{}", site.log());
            assert!(site.apply_until_killed(&[web.on(NEWER)], writes).await.is_none(), "{}", site.log());
            if has_surged(&site) {
                assert!(site.sim.group(&group("web")).tag(ROLLOUT).is_some(), "{}", site.log());
                wait(lag).await;
                finish(&site, &[web.on(NEW)], lag).await;
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_deletion_killed_after_its_last_termination_leaves_no_node_object() {
    let file = [pool("web", 1, 1), pool("batch", 2, 2)];
    for writes in 1.. {
        let site = lagging(&file, 0).await;
        assert!(site.apply_until_killed(&file[..1], writes).await.is_none(), "{}", site.log());
        if site.instances("batch").is_empty() {
            assert!(site.sim.all_nodes().len() > 1);
            finish(&site, &file[..1], 0).await;
            assert_eq!(site.sim.all_nodes(), site.sim.nodes_of(&group("web")));
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_reverted_shrink_keeps_its_protection_until_reads_show_the_lower_maximum() {
    let (web, lag) = (pool("web", 3, 4), 60);
    for writes in 1.. {
        let site = lagging(&[web.on(OLD)], lag).await;
        assert!(site.apply_until_killed(&[web.sized(2, 2)], writes).await.is_none(), "{}", site.log());
        if site.sim.group(&group("web")).spec.max_size == 2 {
            finish(&site, &[web.on(OLD)], lag).await;
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_aborted_version_is_no_way_back_for_a_revert_that_was_cut_short() {
    let web = pool("web", 3, 4);
    let site = lagging(&[web.on(OLD)], 0).await;
    let changed = [web.on(NEW)];
    let abort = async {
        site.until(Milestone::Terminated).await;
        site.brake(&changed, Brake::Abort, None).await.unwrap();
    };
    site.during(site.apply(&changed), abort).await;
    assert!(site.images("web").contains(&NEW.to_owned()), "{}", site.log());
    assert!(site.apply_until_killed(&[web.on(OLD)], 4).await.is_none(), "{}", site.log());
    assert!(site.sim.group(&group("web")).tag(ROLLOUT).is_some(), "{}", site.log());

    site.apply(&changed).await;
    assert_eq!(site.launches("web"), OLD, "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_drain_waits_for_reads_to_show_a_raised_minimum() {
    for lag in LAGS {
        let web = pool("web", 2, 6);
        let site = killed_at_the_surge(&web, NEW, lag).await;
        // The replacement is Ready, so by the old minimum the drain could start at once.
        wait(200).await;
        site.sim.expect_capacity(&group("web"), Some(0));
        finish(&site, &[web.sized(4, 6).on(NEW)], lag).await;
        assert_eq!(site.images("web"), [NEW; 4]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollout_is_not_over_until_reads_show_the_group_on_its_target() {
    for lag in LAGS {
        // The only old node is lost, and the group launches another just before it is repointed.
        let web = pool("web", 1, 4);
        let site = lagging(&[web.on(OLD)], lag).await;
        site.sim.lose_instance(&site.instances("web")[0]);
        finish(&site, &[web.on(NEW)], lag).await;
        assert_eq!(site.images("web"), [NEW]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_drained_as_dead_and_came_back_does_not_hold_a_surge_up() {
    let web = pool("web", 3, 6).rollout("maxSurge: 1");
    for writes in 1.. {
        let site = lagging(&[web.on(OLD)], 0).await;
        let (instance, node) = (site.instances("web").remove(0), site.sim.nodes_of(&group("web")).remove(0));
        site.sim.set_ready(&node.name, false);
        wait(3600).await;
        assert!(site.apply_until_killed(&[web.on(NEW)], writes).await.is_none(), "{}", site.log());
        if !site.instances("web").contains(&instance) {
            assert!(site.sim.evictions("api") > 0, "{}", site.log());
            break;
        }
        site.sim.recover(&instance);
        finish(&site, &[web.on(NEW)], 0).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_surge_lost_its_reply_is_not_counted_twice() {
    for lag in LAGS {
        let web = pool("web", 4, 8).rollout("maxSurge: 2, maxUnavailable: 1");
        let site = lagging(&[web.on(OLD)], lag).await;
        site.sim.expect_capacity(&group("web"), Some(1));
        site.sim.lose_replies_to(|call| matches!(call, Call::Cloud(Write::Group(_, GroupWrite::EnterStandby(_)))));
        finish(&site, &[web.on(NEW)], lag).await;
        assert!(site.sim.lowest_ready(&group("web")) >= Some(3), "{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn a_return_does_not_work_a_maximum_out_from_a_read_before_the_run_raised_it() {
    let web = pool("web", 3, 3);
    let site = Site::busy(&[web.on(OLD)]).await;
    assert!(tokio::time::timeout(Duration::from_secs(60), site.apply(&[web.on(NEW)])).await.is_err());
    wait(120).await;
    site.sim.lag_groups(Duration::from_secs(8));
    let file = [web.sized(3, 8).on(OLD)];
    site.apply(&file).await;
    wait(8).await;
    site.assert_settled(&file).await;
}
