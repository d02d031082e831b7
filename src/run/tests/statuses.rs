//! The phases that `status` sees while a run is at work.

use super::file::{NEW, OLD, Pool, SILENT, pool};
use super::script::no;
use super::site::{Site, wait};
use crate::model::check::When;
use crate::model::milestone::Milestone::Draining;
use crate::model::spec::GroupTag;
use crate::model::status::PoolPhase::{self, *};
use crate::model::status::{PoolStatus, Standing};
use crate::plan::{Options, status};
use crate::ports::ClusterRead;
use crate::rollout::NodeIndex;
use crate::rollout::plan::brake::Brake;
use crate::testing::trial::Workload;

const CHECKED: &str =
    "discover: [{match: 'asg:tag=team=web', rollout: {checks: [{name: ok, when: [AfterDrain], command: [ask]}]}}]";

async fn statuses(site: &Site, file: &[Pool]) -> Vec<PoolStatus> {
    let options = Options { pools_only: true, only_read: true, ..Options::default() };
    let mut observed = site.open_with(file, &options).await.unwrap().observed;
    observed.nodes = Some(site.sim.nodes().await.unwrap());
    let index = NodeIndex::new(observed.nodes.as_deref().unwrap());
    let seen = status::Seen { live: &observed.live, index: &index, has_nodes: true };
    observed.with_inputs(None, &options, |it| [status::of_all(it, seen), status::of_leaving(it, seen)].concat())
}

/// A group that has gone is settled.
async fn phase(site: &Site, file: &[Pool], name: &str) -> PoolPhase {
    let all = statuses(site, file).await;
    all.iter().find(|it| it.group.as_str() == format!("prod-{name}")).map_or(Settled, |it| it.phase)
}

/// Each phase that the group of `name` goes through in one apply.
async fn course(site: &Site, file: &[Pool], name: &str) -> Vec<PoolPhase> {
    let mut phases = vec![phase(site, file, name).await];
    let watch = async {
        loop {
            wait(7).await;
            phases.push(phase(site, file, name).await);
        }
    };
    tokio::select! {
        biased;
        _ = site.apply(file) => {}
        () = watch => {}
    }
    phases.push(phase(site, file, name).await);
    phases.dedup();
    phases
}

async fn until_a_drain(site: &Site, file: &[Pool]) {
    site.apply_until(file, async {
        site.until(Draining).await;
        "interrupted".to_owned()
    })
    .await;
}

/// With a busy group that another tool made, whose nodes are outdated.
fn foreign(site: &Site, name: &str) {
    let name = site.sim.add_group(&format!("prod-{name}"), 2, 10);
    site.sim.edit_group(&name, |group| {
        group.tags.insert("team".into(), GroupTag::group_only("web"));
        group.spec.suspended_processes.insert("AZRebalance".into());
    });
    site.sim.deploy(Workload::new(name.as_str(), 2).max_unavailable(1));
    site.sim.repoint(&name, NEW);
}

#[tokio::test(start_paused = true)]
async fn a_rollout_a_shrink_and_a_deletion_go_through_their_phases() {
    let (web, spare) = (pool("web", 3, 3), pool("spare", 1, 1));
    let site = Site::busy(&[web.clone(), spare.clone()]).await;
    assert_eq!(course(&site, &[web.on(NEW), spare.clone()], "web").await, [NotStarted, Canary, Rolling, Settled]);
    assert_eq!(course(&site, &[web.on(NEW).sized(2, 2), spare.clone()], "web").await, [NotStarted, Shrinking, Settled]);
    assert_eq!(course(&site, &[spare], "web").await, [NotStarted, Emptying, Settled]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_canary_stops_its_pool_and_holds_the_others() {
    let checked = "checks: [{name: ok, when: [AfterDrain], command: [ask], timeout: 1m}]";
    let file = |image| [pool("web", 2, 4).rollout(checked).on(image), pool("batch", 2, 4).on(image)];
    let site = Site::busy(&file(OLD)).await;
    site.script.at(When::AfterDrain, no());
    assert_eq!(course(&site, &file(NEW), "web").await, [NotStarted, Canary, RollingBack, Stopped]);
    let phases = Vec::from_iter(statuses(&site, &file(NEW)).await.iter().map(|it| it.phase));
    assert_eq!((&phases[..], Standing::of(phases.clone())), (&[Stopped, Held][..], Standing::Stopped));
    assert_eq!(phase(&site, &file(OLD), "web").await, Settled);
}

#[tokio::test(start_paused = true)]
async fn a_canary_waits_for_approval_and_an_abort_stops_it() {
    let web = pool("web", 2, 4).rollout("approveAfterCanary: true");
    let (site, file) = (Site::busy(&[web.on(OLD)]).await, [web.on(NEW)]);
    assert_eq!(course(&site, &file, "web").await, [NotStarted, Canary, AwaitingApproval]);
    assert!(statuses(&site, &file).await[0].nodes.iter().any(|node| node.waits_for.as_deref() == Some("approval")));
    site.brake(&file, Brake::Abort, None).await.unwrap();
    assert_eq!(course(&site, &file, "web").await, [RollingBack, Stopped]);
}

#[tokio::test(start_paused = true)]
async fn any_work_that_is_paused_reads_so() {
    let (web, spare) = (pool("web", 3, 3), pool("spare", 1, 1));
    let heir = |old: &str| pool("next", 3, 3).with(&format!("replaces: {old}"));
    for (file, name) in [
        (vec![web.on(NEW), spare.clone()], "web"),
        (vec![web.sized(1, 1), spare.clone()], "web"),
        (vec![spare.clone()], "web"),
        (vec![heir("web"), spare.clone()], "web"),
        (vec![web.clone(), spare.clone(), heir("prod-legacy")], "legacy"),
    ] {
        let site = Site::busy(&[web.clone(), spare.clone()]).await;
        foreign(&site, "legacy");
        until_a_drain(&site, &file).await;
        site.brake(&file, Brake::Pause, None).await.unwrap();
        assert_eq!(phase(&site, &file, name).await, Paused, "{file:?}");
        site.apply(&file).await;
        assert_eq!(phase(&site, &file, name).await, Paused, "after a run of {file:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_discovered_group_rolls_stops_holds_others_and_may_go_on_after_a_commit() {
    let (file, edited) = ([pool("spare", 0, 1)], [pool("spare", 0, 2)]);
    let mut site = Site::new(&file).await;
    site.more = CHECKED;
    foreign(&site, "legacy");
    foreign(&site, "other");
    site.script.at(When::AfterDrain, no());
    let failed = course(&site, &file, "legacy").await;
    assert!(failed.starts_with(&[NotStarted, Rolling]) && failed.ends_with(&[Stopped]), "{failed:?}\n{}", site.log());
    assert_eq!(phase(&site, &file, "other").await, Held);
    site.script.pass();
    let again = course(&site, &edited, "legacy").await;
    assert!(!again.contains(&Stopped) && again.ends_with(&[Rolling, Settled]), "{again:?}\n{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_node_that_never_joins_is_what_its_pool_waits_for() {
    let (site, file) = (Site::busy(&[pool("web", 2, 4)]).await, [pool("web", 2, 4).on(SILENT)]);
    let look = async {
        wait(240).await;
        let waits =
            Vec::from_iter(statuses(&site, &file).await.remove(0).nodes.into_iter().flat_map(|it| it.waits_for));
        assert!(waits.iter().any(|it| it == "its node to join the cluster"), "{waits:?}");
    };
    site.during(site.apply(&file), look).await;
}
