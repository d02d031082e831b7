//! Groups that were made elsewhere: discovered, adopted, replaced and released.

use super::file::{NEW, SILENT, pool};
use super::site::{Site, group, reasons, wait};
use crate::model::ids::GroupName;
use crate::model::live::VersionRef;
use crate::model::marks;
use crate::model::milestone::Milestone;
use crate::model::outcome::Outcome;
use crate::model::spec::GroupTag;
use crate::model::write::{GroupWrite, Write};
use crate::sim::Call;
use crate::testing::trial::{NONE, Workload};

const ROLLED: &str = "discover: [{match: 'asg:tag=team=web', exclude: ['*-keep'], rollout: {maxSurge: 1}}]";

/// A group `prod-legacy` of three busy nodes, and a file that ends in `more`.
async fn legacy(more: &'static str) -> (Site, GroupName) {
    let mut site = Site::new(&[pool("spare", 0, 1)]).await;
    site.more = more;
    let name = foreign(&site, "legacy", 3);
    site.sim.deploy(Workload::new("api", 3).max_unavailable(1));
    (site, name)
}

fn foreign(site: &Site, pool: &str, size: u32) -> GroupName {
    let name = site.sim.add_group(group(pool).as_str(), size, 10);
    site.sim.edit_group(&name, |group| {
        group.tags.insert("team".into(), GroupTag::group_only("web"));
        group.spec.suspended_processes.insert("AZRebalance".into());
    });
    name
}

fn assert_unharmed(site: &Site) {
    assert_eq!([site.sim.violations(), site.sim.leftover_marks()].concat(), NONE, "\n{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_discovered_group_is_rolled_and_never_reconfigured_wherever_the_run_is_killed() {
    for writes in 1.. {
        let (site, name) = legacy(ROLLED).await;
        let kept = foreign(&site, "keep", 1);
        site.sim.repoint(&kept, NEW);
        site.sim.repoint(&name, NEW);
        site.sim.edit_group(&name, |group| group.launch.iter_mut().for_each(|it| it.version = VersionRef::Latest));
        let (file, old) = ([pool("spare", 0, 1)], site.instances("keep"));
        let finished = site.apply_until_killed(&file, writes).await.is_some();
        site.converge(&file).await;
        assert_eq!(site.images("legacy"), [NEW; 3], "killed after {writes}");
        assert_eq!(site.instances("keep"), old);
        let on_nodes = |write: &GroupWrite| {
            matches!(write, GroupWrite::EnterStandby(_) | GroupWrite::Terminate { decrement: false, .. })
        };
        assert!(site.group_writes("legacy").iter().all(|(_, write)| on_nodes(write)));
        if finished {
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_is_only_reported_without_rollout_or_when_eks_manages_it() {
    for (more, tag, words) in
        [("discover: [{name: prod-legacy}]", "other", "no rollout"), (ROLLED, marks::EKS_NODE_GROUP, "EKS manages")]
    {
        let (site, name) = legacy(more).await;
        site.sim.repoint(&name, NEW);
        site.sim.edit_group(&name, |group| _ = group.tags.insert(tag.into(), GroupTag::group_only("x")));
        let plan = site.plan(&[pool("spare", 0, 1)]).await;
        assert_eq!(plan.changes, []);
        assert!(
            plan.notices.iter().any(|it| it.message.contains("3 outdated") && it.message.contains(words)),
            "{:?}",
            plan.notices
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_wins_over_a_match_and_a_declared_pool_over_both() {
    let more = "discover: [{match: 'asg:tag=team', rollout: {}}, {name: prod-legacy}, {name: prod-spare, rollout: {}}, {name: absent}]";
    let (site, name) = legacy(more).await;
    site.sim.repoint(&name, NEW);
    let plan = site.plan(&[pool("spare", 0, 1)]).await;
    assert_eq!(plan.changes, []);
    let said = |words: &str| plan.notices.iter().filter(|notice| notice.message.contains(words)).count();
    assert_eq!((said("discovered"), said("`absent` finds no group")), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_group_that_spans_zones_is_not_rolled_while_az_rebalance_is_on() {
    let (site, name) = legacy(ROLLED).await;
    site.sim.repoint(&name, NEW);
    site.sim.edit_group(&name, |group| group.spec.suspended_processes.clear());
    let report = site.apply(&[pool("spare", 0, 1)]).await;
    assert!(report.outcome == Outcome::Stopped && reasons(&report).contains("--scaling-processes AZRebalance"));
    assert_eq!(site.group_writes("legacy"), []);
}

#[tokio::test(start_paused = true)]
async fn a_version_added_during_a_rollout_on_latest_does_not_make_it_endless() {
    let (site, name) = legacy(ROLLED).await;
    let follow_latest = |image| {
        site.sim.repoint(&name, image);
        site.sim.edit_group(&name, |group| group.launch.iter_mut().for_each(|it| it.version = VersionRef::Latest));
    };
    follow_latest(NEW);
    let meddle = async {
        wait(150).await;
        follow_latest(super::file::NEWER);
    };
    assert_eq!(site.during(site.apply(&[pool("spare", 0, 1)]), meddle).await.outcome, Outcome::Applied);
    assert_eq!(site.moments(Milestone::Terminated).len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_failed_canary_in_a_discovered_group_drains_nothing_and_repoints_nothing() {
    let (site, name) = legacy(ROLLED).await;
    let launch = site.sim.repoint(&name, SILENT);
    for _ in 0..2 {
        let report = site.apply(&[pool("spare", 0, 1)]).await;
        assert!(reasons(&report).contains("canary failed"), "{}", site.log());
    }
    assert_eq!(site.sim.group(&name).launch, Some(launch));
    assert_eq!((site.moments(Milestone::Surged).len(), site.moments(Milestone::Draining).len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn adopting_replaces_no_node_wherever_the_run_is_killed_and_the_next_change_replaces_them_all() {
    for writes in 1.. {
        let (site, _) = legacy("").await;
        let (old, adopted) = (site.instances("legacy"), pool("legacy", 3, 10).adopted());
        let file = [pool("spare", 0, 1), adopted.clone()];
        let finished = site.apply_until_killed(&file, writes).await.is_some();
        site.apply(&file).await;
        assert_eq!((site.plan(&file).await.changes, site.instances("legacy")), (vec![], old), "killed after {writes}");
        if finished {
            site.converge(&[pool("spare", 0, 1), adopted.on(NEW)]).await;
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_that_a_stack_owns_is_not_adopted() {
    let (site, name) = legacy("").await;
    site.sim.edit_group(&name, |group| _ = group.tags.insert(marks::STACK.into(), GroupTag::group_only("eksctl-web")));
    let error = site.try_apply(&[pool("legacy", 3, 10).adopted()]).await.unwrap_err();
    assert!(error.contains("stack eksctl-web") && error.contains("replaces: prod-legacy"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_group_that_could_never_be_rolled_is_not_adopted() {
    let (site, name) = legacy("").await;
    site.sim.edit_group(&name, |group| group.unrollable = Some("its size is in vcpu".to_owned()));
    let error = site.try_apply(&[pool("legacy", 3, 10).adopted()]).await.unwrap_err();
    assert!(error.contains("group prod-legacy cannot be adopted: its size is in vcpu"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_replaced_group_that_is_not_ours_is_left_empty_wherever_the_run_is_killed() {
    for writes in 1.. {
        let (site, name) = legacy(ROLLED).await;
        let file = [pool("spare", 0, 1), pool("web", 3, 10).with("replaces: prod-legacy")];
        let finished = site.apply_until_killed(&file, writes).await.is_some();
        site.converge(&file).await;
        let old = site.sim.group(&name);
        assert_eq!(
            (old.instances.len(), old.spec.max_size, site.pending_pods().await),
            (0, 0, 0),
            "killed after {writes}"
        );
        if finished {
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_is_replaced_only_if_it_has_room_for_the_record_of_the_move() {
    for (tags, left) in [(46, 0), (47, 3)] {
        let (site, name) = legacy("").await;
        site.sim.edit_group(&name, |group| {
            group.tags.extend((group.tags.len()..tags).map(|n| (format!("k{n}"), GroupTag::group_only(""))));
        });
        let why = reasons(&site.apply(&[pool("spare", 0, 1), pool("web", 3, 10).with("replaces: prod-legacy")]).await);
        assert_eq!(
            (site.instances("legacy").len(), why.contains("no room for the four tags")),
            (left, left > 0),
            "{why}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_renamed_pool_is_drained_across_and_deleted_only_with_allow_delete() {
    let mut site = Site::busy(&[pool("old", 3, 3)]).await;
    let file = [pool("new", 3, 3).with("replaces: old")];
    site.options.allow_delete = false;
    assert_eq!(site.plan(&file).await.summary.nodes_removed, 3);
    assert_eq!(site.apply(&file).await.outcome, Outcome::Stopped);
    assert_eq!(site.instances("old"), []);
    site.options.allow_delete = true;
    site.converge(&file).await;
    assert!(site.group_writes("old").iter().any(|(_, write)| *write == GroupWrite::Delete));
}

#[tokio::test(start_paused = true)]
async fn the_old_pool_is_not_touched_when_the_new_one_never_joins() {
    let site = Site::busy(&[pool("old", 3, 3)]).await;
    let before = site.sim.group(&group("old"));
    let report = site.apply(&[pool("new", 3, 3).on(SILENT).with("replaces: old")]).await;
    assert_eq!((report.outcome, site.sim.group(&group("old"))), (Outcome::Stopped, before));
    assert_unharmed(&site);
}

#[tokio::test(start_paused = true)]
async fn a_released_pool_keeps_running_and_no_later_run_deletes_any_of_it() {
    for writes in 1.. {
        let mut site = Site::busy(&[pool("web", 2, 2)]).await;
        let nodes = site.instances("web");
        site.options.release = true;
        let finished = site.apply_until_killed(&[pool("web", 2, 2)], writes).await.is_some();
        site.apply(&[pool("web", 2, 2)]).await;
        site.options.release = false;
        assert_eq!(site.plan(&[]).await.changes, [], "killed after {writes}");
        assert_eq!(site.instances("web"), nodes);
        assert!(!site.sim.group(&group("web")).tags.keys().any(|key| key.starts_with(marks::PREFIX)));
        let untagged =
            site.sim.writes().into_iter().any(|(_, call)| matches!(call, Call::Cloud(Write::UntagAccessEntry { .. })));
        assert!(untagged);
        if finished {
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_of_another_cluster_is_never_rolled_replaced_or_adopted() {
    let (site, name) = legacy(ROLLED).await;
    site.sim.repoint(&name, NEW);
    site.sim.edit_group(&name, |it| {
        _ = it.tags.insert("kubernetes.io/cluster/staging".into(), GroupTag::propagated("owned"))
    });
    assert_eq!(site.plan(&[pool("spare", 0, 1)]).await.changes, []);
    let report = site.apply(&[pool("web", 1, 1).with("replaces: prod-legacy")]).await;
    assert!(reasons(&report).contains("another cluster"));
    assert!(site.try_apply(&[pool("legacy", 3, 10).adopted()]).await.unwrap_err().contains("another cluster"));
    assert_eq!(site.group_writes("legacy"), []);
}

#[tokio::test(start_paused = true)]
async fn a_foreign_group_with_no_node_here_loses_no_instance() {
    let mut site = Site::new(&[pool("spare", 0, 1)]).await;
    site.more = ROLLED;
    site.sim.never_joins(crate::testing::trial::IMAGE);
    site.sim.repoint(&foreign(&site, "legacy", 2), NEW);
    wait(3600).await;
    assert!(reasons(&site.apply(&[pool("spare", 0, 1)]).await).contains("is a node of this cluster"));
    assert_eq!(site.group_writes("legacy"), []);
}

#[tokio::test(start_paused = true)]
async fn replaces_means_our_pool_before_a_group_of_the_same_name() {
    let site = Site::busy(&[pool("old", 1, 1)]).await;
    let namesake = site.sim.add_group("old", 1, 1);
    let before = site.sim.group(&namesake);
    site.apply(&[pool("new", 1, 1).with("replaces: old")]).await;
    assert_eq!(site.sim.group(&namesake), before);
    assert!(site.group_writes("old").iter().any(|(_, write)| *write == GroupWrite::Delete));
}

#[tokio::test(start_paused = true)]
async fn a_new_pool_of_no_nodes_replaces_nothing() {
    let site = Site::busy(&[pool("old", 2, 2)]).await;
    let report = site.apply(&[pool("new", 0, 3).with("replaces: old")]).await;
    assert!(reasons(&report).contains("no node to prove it"));
    assert_eq!(site.instances("old").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_new_pool_is_not_proven_by_a_read_from_before_it_was_given_a_minimum() {
    let site = Site::busy(&[pool("old", 2, 2)]).await;
    let new = pool("new", 0, 3).on(SILENT).with("replaces: old");
    site.apply(std::slice::from_ref(&new)).await;
    let before = site.sim.group(&group("old"));
    site.sim.lag_groups(std::time::Duration::from_secs(8));
    let report = site.apply(&[new.sized(1, 3)]).await;
    assert_eq!((report.outcome, site.sim.group(&group("old"))), (Outcome::Stopped, before), "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn adopting_leaves_the_groups_own_template_alone() {
    let (site, _) = legacy("").await;
    site.apply(&[pool("legacy", 3, 10).adopted()]).await;
    let touched = |call: &Call| matches!(call, Call::Cloud(Write::Template(name, _)) if name == "prod-legacy");
    assert!(!site.sim.writes().iter().any(|(_, call)| touched(call)));
    assert_eq!(site.sim.group(&group("legacy")).launch.unwrap().template, "prod-legacy.adopted");
}

#[tokio::test(start_paused = true)]
async fn a_group_that_is_renamed_along_with_a_template_change_is_drained_before_it_is_deleted() {
    let site = Site::busy(&[pool("web", 2, 2)]).await;
    let report = site.apply(&[pool("web", 2, 2).on(NEW).in_group("prod-next")]).await;
    assert_eq!((report.plan.summary.nodes_removed, site.sim.violations()), (2, vec![]));
}
