//! The order of a run: what is checked, and when.

use std::future::pending;
use std::sync::Arc;

use super::file::{NEW, Pool, pool};
use super::site::{Given, Site, group};
use crate::model::outcome::Outcome;
use crate::model::plan::Plan;
use crate::run::sequence::{NotRun, Run};

async fn prepared(site: &Site, file: &[Pool], saved: Option<Plan>) -> Result<Run<Given>, String> {
    let mut run = site.open(file).await.unwrap();
    run.prepare(saved.map(|plan| Arc::from([plan]))).await.map_err(|error| format!("{error:?}"))?;
    Ok(run)
}

#[tokio::test(start_paused = true)]
async fn a_saved_plan_is_checked_against_what_only_the_nodes_show() {
    let file = [pool("spare", 0, 1)];
    for writes in 1.. {
        let mut site = Site::new(&file).await;
        site.more = "discover: [{name: prod-legacy, rollout: {}}]";
        let legacy = site.sim.add_group(group("legacy").as_str(), 1, 3);
        site.sim.edit_group(&legacy, |group| _ = group.spec.suspended_processes.insert("AZRebalance".into()));
        let saved = site.plan(&file).await;
        assert_eq!(saved.changes, []);

        // A killed `roll` leaves marks on the nodes, and nothing in the cloud to show for it.
        site.options.request = Some(crate::plan::Request { all: true, ..Default::default() });
        assert!(site.apply_until_killed(&file, writes).await.is_none(), "no kill left any mark");
        site.options.request = None;
        if !site.sim.leftover_marks().is_empty() {
            assert_eq!(site.open(&file).await.unwrap().program.plan.changes, []);
            let why = prepared(&site, &file, Some(saved)).await.err().unwrap();
            assert!(why.contains("nodes of prod-legacy: this change is not in it"), "{why}");
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_fresh_plan_is_made_again_under_the_lease_and_held_to_what_was_printed_or_saved() {
    let web = pool("web", 1, 3);
    for with_saved in [false, true] {
        let site = Site::busy(std::slice::from_ref(&web)).await;
        let file = [web.on(NEW)];
        let saved = Some(site.plan(&file).await).filter(|_| with_saved);
        let mut run = prepared(&site, &file, saved).await.unwrap();
        site.sim.edit_group(&group("web"), |group| group.spec.max_size = 9);
        let before = site.group_writes("web");
        match run.apply("run", &site, pending()).await {
            Err(NotRun::Overtaken) if !with_saved => {}
            Err(NotRun::Failed(why)) if with_saved => assert!(format!("{why:?}").contains("the saved plan is stale")),
            other => panic!("{other:?}"),
        }
        assert_eq!(site.group_writes("web"), before);
        site.converge(&file).await;
    }
}

#[tokio::test(start_paused = true)]
async fn work_that_another_run_has_done_meanwhile_is_not_done_twice() {
    let web = pool("web", 1, 3);
    let site = Site::busy(std::slice::from_ref(&web)).await;
    let file = [web.on(NEW)];
    let mut late = prepared(&site, &file, None).await.unwrap();
    site.converge(&file).await;
    let before = site.group_writes("web");
    assert_eq!(late.apply("late", &site, pending()).await.unwrap().outcome, Outcome::Unchanged);
    assert_eq!(site.group_writes("web"), before);
}

#[tokio::test(start_paused = true)]
async fn a_waiver_is_flagged_where_nodes_go_and_nowhere_else() {
    let web = pool("web", 2, 3).rollout("requireRoom: false");
    let site = Site::busy(std::slice::from_ref(&web)).await;
    for (file, flags) in [(web.on(NEW), 1), (web.sized(1, 1), 1), (web.sized(2, 9), 0)] {
        let mut changes = site.plan(&[file]).await.changes;
        changes.retain(|change| change.warnings.iter().any(|it| it.starts_with("requireRoom: false")));
        assert!(changes.len() == flags && changes.iter().all(|change| change.nodes.is_some()), "{changes:#?}");
    }
}
