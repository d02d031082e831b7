//! Growing in an incident: by a commit, by `scale` or by hand, with and without another run at work.

use std::time::Duration;

use super::file::{NEW, OLD, Pool, pool};
use super::site::{Site, group, reasons, wait};
use crate::model::live::VersionRef;
use crate::model::milestone::Milestone::{Draining, Surged, Terminated};
use crate::model::outcome::Outcome;
use crate::model::plan::Origin;
use crate::model::write::GroupWrite;
use crate::plan::{Options, Scale};
use crate::sim::Settings;
use crate::testing::trial::NONE;

fn scaling(min: u32, max: u32) -> Options {
    let scale = Some(Scale::Set { min: Some(min), max: Some(max), lasts: Duration::from_hours(4) });
    Options { only: ["web".into()].into(), scale, ..Options::default() }
}

fn unattended() -> Options {
    Options { unattended: true, ..Options::default() }
}

impl Site {
    /// The minimum, the number of instances and the maximum.
    fn sizes(&self) -> (u32, usize, u32) {
        let spec = self.sim.group(&group("web")).spec;
        (spec.min_size, self.instances("web").len(), spec.max_size)
    }

    fn grow_by_hand(&self, min: u32, max: u32) {
        self.sim.edit_group(&group("web"), |it| {
            (it.spec.min_size, it.spec.max_size, it.desired_capacity) = (min, max, min)
        });
        self.sim.settle();
    }
}

#[tokio::test(start_paused = true)]
async fn growth_waits_for_no_run_and_no_run_takes_it_back() {
    let (web, first) = (pool("web", 3, 3), pool("first", 1, 1));
    let works: [(&[Pool], _); 3] = [
        // It raises the maximum for its rollout, and puts that back at the end.
        (&[web.on(NEW), first.clone()], Draining),
        (&[web.sized(1, 1), first.clone()], Draining),
        (&[web.sized(1, 1), first.on(NEW)], Surged),
    ];
    for ((file, moment), by_commit) in works.into_iter().flat_map(|work| [(work, true), (work, false)]) {
        let settings = Settings { standby_launches_at_max: false, ..Settings::default() };
        let site = Site::with(settings, &[web.clone(), first.clone()]).await;
        site.sim.add_sample_pods();
        let grown = [file[0].sized(6, 9), file[1].clone()];
        let grow = async {
            site.until(moment).await;
            let (began, writes) = (site.now(), site.group_writes("web").len());
            if by_commit {
                _ = site.try_apply(&grown).await;
            } else {
                assert_eq!(site.apply_with(file, scaling(6, 9)).await.outcome, Outcome::Applied);
            }
            let updates = site.group_writes("web").split_off(writes).into_iter();
            let mut updates =
                updates.filter_map(|(at, it)| if let GroupWrite::Update(it) = it { Some((at, it)) } else { None });
            let (at, update) = updates.find(|(_, it)| it.min_size == Some(6)).unwrap();
            assert!(at == began && update.launch.is_none());
        };
        let both = tokio::time::timeout(Duration::from_hours(3), async { tokio::join!(grow, site.apply(file)) });
        assert!(both.await.is_ok(), "{}", site.log());
        assert_eq!(site.sizes(), (6, 6, 9), "{}", site.log());
        site.converge(if by_commit { &grown } else { file }).await;
        assert_eq!(site.sizes(), (6, 6, 9));
    }
}

#[tokio::test(start_paused = true)]
async fn the_plan_counts_the_nodes_that_growth_launches_from_the_old_version() {
    for (before, after, replaced) in [(1, 2, 2), (2, 5, 5), (3, 2, 3), (0, 2, 0)] {
        let site = Site::new(&[pool("web", before, 6)]).await;
        let file = [pool("web", after, 6).on(NEW)];
        let planned: u32 = site.plan(&file).await.changes.iter().flat_map(|it| &it.nodes).map(|it| it.count).sum();
        site.converge(&file).await;
        assert_eq!((planned as usize, site.moments(Terminated).len()), (replaced, replaced), "{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn only_grow_repoints_nothing_and_lowers_nothing() {
    let site = Site::busy(&[pool("web", 0, 4), pool("other", 3, 3)]).await;
    let file = [pool("web", 2, 8).on(NEW), pool("other", 1, 1), pool("new", 1, 1)];
    site.apply_with(&file, Options { only_grow: true, ..Options::default() }).await;
    assert_eq!((site.sizes(), site.launches("web"), site.instances("other").len()), ((2, 2, 8), OLD.to_owned(), 3));
    assert!(!site.sim.has_group(&group("new")));
    site.converge(&file).await;
}

#[tokio::test(start_paused = true)]
async fn an_override_holds_until_it_expires_or_a_commit_changes_the_sizes() {
    for ends_by in ["time", "commit", "hand"] {
        let web = pool("web", 2, 3);
        let site = Site::busy(std::slice::from_ref(&web)).await;
        // Whoever is on call has an old checkout.
        site.apply_with(&[web.sized(1, 2)], scaling(5, 8)).await;
        let file = [web.on(NEW)];
        site.converge(&file).await;
        assert_eq!(site.sizes(), (5, 5, 8));
        assert!(
            site.plan(&file).await.notices.iter().any(|it| it.message.contains("min 5, max 8 until 2026-01-05T16:0"))
        );

        match ends_by {
            "time" => wait(4 * 3600).await,
            "commit" => site.converge(&[file[0].sized(2, 6)]).await,
            _ => drop(site.apply_with(&file, Options { scale: Some(Scale::Clear), ..scaling(0, 0) }).await),
        }
        site.apply_with(&file, unattended()).await;
        assert_eq!(site.sizes(), (2, 3, 3), "{ends_by}");
        site.assert_settled(&file).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_unattended_run_removes_no_node_to_undo_an_edit_whatever_came_before() {
    let web = pool("web", 2, 3).rollout("readyTimeout: 3m");
    for before in ["nothing", "a failed canary", "a commit of an earlier edit", "an override"] {
        let site = Site::busy(std::slice::from_ref(&web)).await;
        let mut file = [web.clone()];
        match before {
            "a failed canary" => file = [web.on(super::file::SILENT).with("instanceTags: {a: b}")],
            "a commit of an earlier edit" => {
                site.grow_by_hand(2, 4);
                file = [web.sized(2, 4)];
            }
            "an override" => drop(site.apply_with(&file, scaling(3, 4)).await),
            _ => {}
        }
        site.apply(&file).await;
        site.grow_by_hand(6, 6);
        let report = site.apply_with(&file, unattended()).await;
        assert!(site.sizes() == (6, 6, 6) && reasons(&report).contains("an unattended run"), "{before}: {report:?}");
        assert!(report.plan.changes.iter().any(|it| it.origin == Origin::Edited && it.is_drift()));

        site.apply(&file).await;
        assert!(site.instances("web").len() <= 4, "{before}");
        assert_eq!(site.sim.violations(), NONE);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unattended_run_does_what_git_asks_and_leaves_a_rollback_by_hand() {
    let web = pool("web", 3, 4).rollout("windows: [{start: '13:00', end: '23:00'}]");
    let site = Site::busy(std::slice::from_ref(&web)).await;
    let file = [web.sized(2, 2).on(NEW)];
    assert_eq!(site.apply(&file).await.outcome, Outcome::Deferred);
    wait(3600).await;
    site.apply_with(&file, unattended()).await;
    site.assert_settled(&file).await;

    site.sim.edit_group(&group("web"), |it| it.launch.iter_mut().for_each(|it| it.version = VersionRef::Number(1)));
    site.instances("web").iter().for_each(|id| site.sim.lose_instance(id));
    wait(300).await;
    let terminated = site.moments(Terminated).len();
    assert!(site.apply_with(&file, unattended()).await.plan.has_drift());
    assert_eq!((site.images("web"), site.moments(Terminated).len()), (vec![OLD.to_owned(); 2], terminated));
    site.converge(&file).await;
}

#[tokio::test(start_paused = true)]
async fn scale_grows_a_group_whose_launches_were_left_suspended() {
    let file = [pool("web", 2, 3)];
    let site = Site::busy(&file).await;
    site.sim.edit_group(&group("web"), |group| _ = group.spec.suspended_processes.insert("Launch".into()));
    site.apply_with(&file, scaling(5, 6)).await;
    site.sim.settle();
    assert_eq!(site.instances("web").len(), 5);
}
