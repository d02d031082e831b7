//! Pods that will not leave, and pools that get smaller.

use std::time::Duration;

use super::file::{NEW, OLD, Pool, pool};
use super::site::{Site, group, reasons, wait};
use crate::model::milestone::Milestone::{Draining, Forced, GivenUp, Terminated};
use crate::model::outcome::{Outcome, Report};
use crate::model::write::{IamWrite, Write};
use crate::sim::{Call, Settings};
use crate::testing::trial::{NONE, Promise, Workload};

/// Rolls three nodes, of which the first holds `stubborn`.
async fn roll_with(rollout: &str, stubborn: Workload) -> (Site, [Pool; 1], Report) {
    let web = pool("web", 3, 6).rollout("maxSurge: 1, drainTimeout: 5m").rollout(rollout);
    let site = Site::busy(&[web.on(OLD)]).await;
    site.pin("web", 0, stubborn);
    if rollout.contains("Force") {
        site.sim.waive(&[Promise::AskFirst, Promise::NoGap]);
        site.sim.waive_for("db");
    }
    let file = [web.on(NEW)];
    let report = site.apply(&file).await;
    assert_eq!(site.sim.violations(), NONE);
    (site, file, report)
}

fn guarded() -> Workload {
    Workload::new("db", 1).max_unavailable(0)
}

const HELD: &str = "budget default/db allows no disruption of pod default/db-0";

#[tokio::test(start_paused = true)]
async fn a_blocked_drain_names_pod_and_budget_and_gives_up_on_time() {
    let (site, file, report) = roll_with("onDrainTimeout: Fail", guarded()).await;
    assert!(report.outcome == Outcome::Stopped && reasons(&report).contains(HELD), "{}", site.log());
    assert!(site.log().lines().any(|line| line.contains("web: waiting for") && line.contains(HELD)));
    let waited = site.moments(GivenUp)[0].at.duration_since(site.moments(Draining)[0].at).as_secs();
    assert!((300..=305).contains(&waited) && site.images("web") == [OLD; 3], "{}", site.log());
    assert!(site.sim.nodes_of(&group("web")).iter().all(|node| !node.unschedulable));
    site.sim.remove_budget("db");
    site.converge(&file).await;
}

#[tokio::test(start_paused = true)]
async fn skip_goes_on_with_the_other_nodes() {
    let (site, _, report) = roll_with("onDrainTimeout: Skip", guarded()).await;
    assert!(report.outcome == Outcome::Stopped && reasons(&report).contains(HELD), "{}", site.log());
    assert_eq!(site.images("web"), [OLD, NEW, NEW]);
}

#[tokio::test(start_paused = true)]
async fn force_deletes_the_pods_whatever_their_budget() {
    let (site, file, _) = roll_with("onDrainTimeout: Force", guarded()).await;
    assert_eq!(site.moments(Forced).len(), 1);
    site.assert_settled(&file).await;
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_stubborn_pod_is_named() {
    let db = || Workload::new("db", 1);
    for (rollout, workload, words) in [
        ("barePods: Block", db().bare(), "default/db-0 has no controller"),
        ("emptyDirPods: Block", db().empty_dir(), "default/db-0 would lose its emptyDir"),
        ("oldNodes: Avoid", db().do_not_evict(), "default/db-0 is annotated"),
        ("oldNodes: Avoid", guarded().crashing(), HELD),
        ("oldNodes: Avoid", db().shutdown(Duration::from_hours(9)), "default/db-0 is stopping"),
    ] {
        let (site, _, report) = roll_with(rollout, workload).await;
        assert!(reasons(&report).contains(words), "{words}\n{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn a_grace_period_cuts_a_slow_shutdown_short() {
    let slow = Workload::new("db", 1).shutdown(Duration::from_hours(9));
    let (site, file, _) = roll_with("gracePeriod: 20s", slow).await;
    site.assert_settled(&file).await;
}

#[tokio::test(start_paused = true)]
async fn a_halved_pool_is_drained_first_and_keeps_the_protection_that_others_set() {
    let web = pool("web", 6, 6);
    let site = Site::busy(&[web.on(OLD)]).await;
    let theirs = site.instances("web").remove(5);
    site.sim.edit_group(&group("web"), |group| group.instances[5].protected = true);
    assert_eq!(site.apply(&[web.sized(3, 3)]).await.outcome, Outcome::Applied);
    assert_eq!((site.instances("web").len(), site.moments(Draining).len()), (3, 3));
    assert_eq!(site.sim.violations(), NONE);
    assert_eq!(site.sim.leftover_marks(), [format!("{theirs} is protected from scale-in")]);
}

#[tokio::test(start_paused = true)]
async fn a_shrink_and_a_deletion_are_finished_whichever_write_they_were_killed_after() {
    for writes in 1.. {
        let file = [pool("web", 3, 3), pool("batch", 2, 2)];
        let site = Site::busy(&file).await;
        let smaller = [file[0].sized(1, 1)];
        if site.apply_until_killed(&smaller, writes).await.is_some() {
            assert!(writes > 20);
            break;
        }
        site.converge(&smaller).await;
        assert_eq!((site.instances("web").len(), site.sim.has_group(&group("batch"))), (1, false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_deletion_that_was_killed_and_reverted_leaves_no_mark() {
    for writes in 1..20 {
        let file = [pool("web", 1, 1), pool("batch", 3, 3)];
        let site = Site::busy(&file).await;
        site.sim.edit_group(&group("batch"), |group| group.instances.iter_mut().for_each(|it| it.protected = true));
        assert!(site.apply_until_killed(&file[..1], writes).await.is_none());
        assert!(site.apply(&file).await.outcome <= Outcome::Applied, "{}", site.log());
        let marks = site.sim.leftover_marks();
        assert!(marks.iter().all(|mark| mark.ends_with("is protected from scale-in")), "{writes}: {marks:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_without_kubernetes_does_not_hide_the_cordon_of_a_shrink_that_was_killed_and_reverted() {
    let mut cordons = 0;
    for writes in 1..14 {
        let file = [pool("web", 3, 3)];
        let mut site = Site::busy(&file).await;
        assert!(site.apply_until_killed(&[file[0].sized(1, 1)], writes).await.is_none());
        // With its size back, nothing has to be drained, which alone would stop such a run.
        site.sim.edit_group(&group("web"), |group| (group.spec.max_size, group.desired_capacity) = (3, 3));
        site.options.skip_rollout = true;
        let outcome = site.apply(&file).await.outcome;
        if site.sim.nodes_of(&group("web")).iter().any(|node| node.ready && node.unschedulable) {
            assert_eq!(outcome, Outcome::Deferred, "{}", site.log());
            cordons += 1;
        }
        site.options.skip_rollout = false;
        wait(60).await;
        site.converge(&file).await;
    }
    assert!(cordons > 0);
}

#[tokio::test(start_paused = true)]
async fn a_shrink_straight_after_a_rollout_leaves_no_protection_though_reads_lag() {
    let web = pool("web", 3, 3);
    let site = Site::with(Settings { standby_launches_at_max: false, ..Settings::default() }, &[web.on(OLD)]).await;
    site.sim.lag_groups(Duration::from_secs(8));
    site.converge(&[web.sized(2, 2).on(NEW)]).await;
}

#[tokio::test(start_paused = true)]
async fn a_deleted_pool_is_drained_a_node_at_a_time_within_budgets() {
    let file = [pool("web", 1, 1), pool("batch", 3, 3)];
    let site = Site::new(&file).await;
    site.sim.deploy(Workload::new("api", 8).max_unavailable(1));
    site.converge(&file[..1]).await;
    let (drains, ends) = (site.moments(Draining), site.moments(Terminated));
    assert!(drains[1].at >= ends[0].at && drains[2].at >= ends[1].at, "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_group_with_deletion_protection_is_not_drained_for_a_deletion() {
    let file = [pool("web", 1, 1), pool("batch", 2, 2)];
    let site = Site::busy(&file).await;
    site.sim.edit_group(&group("batch"), |group| group.undeletable = true);
    let before = site.group_writes("batch").len();
    let report = site.apply(&file[..1]).await;
    assert_eq!(report.outcome, Outcome::Stopped);
    assert!(reasons(&report).contains("it has deletion protection"), "{}", reasons(&report));
    assert_eq!((site.group_writes("batch").len(), site.moments(Draining).len()), (before, 0));
    site.sim.edit_group(&group("batch"), |group| group.undeletable = false);
    site.converge(&file[..1]).await;
    assert!(!site.sim.has_group(&group("batch")));
}

#[tokio::test(start_paused = true)]
async fn a_pool_whose_pods_fit_nowhere_else_is_not_emptied() {
    let file = [pool("web", 1, 1), pool("batch", 1, 1)];
    let site = Site::new(&file).await;
    site.sim.deploy(Workload::new("job", 1).on_nodes("pool", "batch"));
    let why = reasons(&site.apply(&file[..1]).await);
    assert!(why.contains("pod default/job-0 would fit on no other node"), "{why}");
    assert_eq!((site.instances("batch").len(), site.pending_pods().await), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_evicted_pods_stay_pending_is_given_back_to_them() {
    let web = pool("web", 2, 2).rollout("requireRoom: false");
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.deploy(Workload::new("api", 2).requests(1500, 128));
    assert!(reasons(&site.apply(&[web.sized(1, 1)]).await).contains("to be scheduled"), "{}", site.log());
    assert_eq!((site.instances("web").len(), site.pending_pods().await), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn pods_that_were_pending_before_do_not_hold_a_shrink_up() {
    let web = pool("web", 3, 3);
    let site = Site::busy(&[web.on(OLD)]).await;
    site.sim.deploy(Workload::new("huge", 2).requests(64_000, 128));
    site.converge(&[web.sized(1, 1)]).await;
}

#[tokio::test(start_paused = true)]
async fn a_revocation_waits_until_the_old_nodes_are_gone() {
    let web = pool("web", 2, 4).rollout("windows: [{start: '13:00', end: '14:00'}]");
    let policy = "iam: {role: {managedPolicies: [{arn: 'arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess'}]}}";
    let site = Site::busy(&[web.clone().with(policy)]).await;
    let revoked = || {
        let detaches = |call: &Call| matches!(call, Call::Cloud(Write::Iam(_, IamWrite::DetachPolicy(_))));
        site.sim.writes().into_iter().find(|(_, call)| detaches(call)).map(|(at, _)| at)
    };
    assert_eq!((site.apply(&[web.on(NEW)]).await.outcome, revoked()), (Outcome::Deferred, None));
    wait(3600).await;
    site.converge(&[web.on(NEW)]).await;
    assert!(revoked() >= Some(site.moments(Terminated)[1].at));
}
