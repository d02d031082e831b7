//! A pool that keeps its group under another name.

use std::collections::BTreeSet;

use super::file::{NEW, Pool, pool};
use super::site::{Site, group};
use crate::model::live::Live;
use crate::model::marks;
use crate::model::outcome::Outcome;
use crate::model::plan::Action;
use crate::plan::Options;

/// Each resource of ours by kind and name, and the pools that they are tagged for. It is read with an empty file.
async fn resources(site: &Site) -> (BTreeSet<String>, BTreeSet<String>) {
    let options = Options { release: true, only_read: true, ..Options::default() };
    let Live { groups, templates, roles, profiles, access_entries, .. } =
        site.open_with(&[], &options).await.unwrap().observed.live;
    assert!(groups.values().all(|group| group.tag(marks::RENAMED).is_none()));
    let all = (groups.into_values().map(|it| (format!("group {}", it.name), it.plain_tags())))
        .chain(templates.into_values().map(|it| (format!("template {}", it.name), it.tags)))
        .chain(roles.into_values().map(|it| (format!("role {}", it.name), it.tags)))
        .chain(profiles.into_values().map(|it| (format!("profile {}", it.name), it.tags.unwrap_or_default())))
        .chain(access_entries.into_iter().map(|(name, it)| (format!("entry {name}"), it.unwrap().tags)));
    all.filter_map(|(name, mut tags)| Some((name, tags.remove(marks::POOL).filter(|it| !it.starts_with('@'))?))).unzip()
}

async fn assert_renamed(site: &Site, file: &[Pool], names: &BTreeSet<String>) {
    let nodes = site.instances("web");
    assert!(site.apply(file).await.outcome <= Outcome::Applied, "{}", site.log());
    assert_eq!(site.plan(file).await.changes, []);
    assert_eq!(resources(site).await, (names.clone(), [file[0].name.to_owned()].into()));
    assert_eq!(site.instances("web"), nodes);
}

#[tokio::test(start_paused = true)]
async fn killed_after_any_write_a_rename_is_finished_under_any_name_and_keeps_everything() {
    for web in [pool("web", 2, 2), pool("web", 2, 2).with("iam: {role: {name: nodes}}")] {
        for next in ["api", "web", "front"] {
            for writes in 1.. {
                let site = Site::new(std::slice::from_ref(&web)).await;
                let ((names, _), nodes) = (resources(&site).await, site.instances("web"));
                assert_eq!(names.len(), 5);
                let finished = site.apply_until_killed(&[web.renamed("api")], writes).await.is_some();
                super::site::wait(3600).await;
                assert_renamed(&site, &[web.renamed(next)], &names).await;
                assert_eq!(site.instances("web"), nodes);
                if finished {
                    break;
                }
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_adopted_pool_keeps_its_inherited_nodes_and_then_rolls_and_goes_as_any_other() {
    let (site, web) = (Site::new(&[pool("base", 0, 1)]).await, pool("web", 0, 4).adopted());
    site.sim.add_group(group("web").as_str(), 2, 4);
    site.apply(std::slice::from_ref(&web)).await;
    let (names, _) = resources(&site).await;
    assert!(names.contains("template prod-web.adopted"), "{names:?}");
    assert_renamed(&site, &[web.renamed("api")], &names).await;

    site.apply(&[web.renamed("api").on(NEW)]).await;
    assert_eq!(site.images("web"), [NEW; 2]);
    site.apply(&[]).await;
    assert_eq!(resources(&site).await, Default::default());
}

#[tokio::test(start_paused = true)]
async fn a_rename_that_the_file_does_not_declare_gets_a_hint_that_still_works_after_the_mistake() {
    let (web, other) = (pool("web", 2, 2), pool("other", 0, 1).on(NEW));
    let mut site = Site::new(std::slice::from_ref(&web)).await;
    let (names, _) = resources(&site).await;
    let mistaken = web.renamed("api").in_group("prod-api");
    let notices = site.plan(&[other, mistaken.clone()]).await.notices;
    let hints = notices.iter().filter(|it| it.message.contains("`autoScalingGroup.name: prod-web`"));
    assert_eq!(Vec::from_iter(hints.map(|it| it.pool.clone())), [Some("api".into())]);

    site.options.allow_delete = false;
    site.apply(&[mistaken]).await;
    site.options.allow_delete = true;
    assert_renamed(&site, &[web.renamed("api")], &names).await;
}

#[tokio::test(start_paused = true)]
async fn the_group_of_a_pool_that_is_still_in_the_file_is_not_taken() {
    let site = Site::new(&[pool("web", 1, 1)]).await;
    let file = [pool("web", 1, 1).renamed("api"), pool("web", 1, 1).in_group("prod-new")];
    assert!(site.try_apply(&file).await.unwrap_err().contains("it belongs to pool web"));
}

#[tokio::test(start_paused = true)]
async fn every_zone_of_a_pool_is_renamed() {
    let db = pool("db", 1, 1).with("perZone: true");
    let site = Site::new(std::slice::from_ref(&db)).await;
    let (names, _) = resources(&site).await;
    let report = site.apply(&[db.renamed("data")]).await;
    assert!(report.plan.changes.iter().all(|it| it.action == Action::Update && it.nodes.is_none()));
    let (after, pools) = resources(&site).await;
    assert!(after == names && pools.len() == 2 && pools.iter().all(|it| it.starts_with("data@")), "{pools:?}");
}

#[tokio::test(start_paused = true)]
async fn a_pool_is_released_whole_under_a_name_that_has_not_been_applied() {
    let web = pool("web", 1, 1);
    let site = Site::new(std::slice::from_ref(&web)).await;
    let options = Options { release: true, only: ["api".into()].into(), ..Options::default() };
    let report = site.apply_with(&[web.renamed("api")], options).await;
    assert_eq!((report.outcome, report.plan.changes.len()), (Outcome::Applied, 5));
}
