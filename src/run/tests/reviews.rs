//! What a plan tells a reviewer of capacity and checks, and how a saved one binds a run.

use std::sync::Arc;

use super::file::{LARGE, NEW, Pool, pool};
use super::site::Site;
use crate::model::plan::Plan;
use crate::model::plan::capacity::{Capacity, Span};

#[tokio::test(start_paused = true)]
async fn a_pool_that_replaces_a_group_starts_from_that_groups_capacity() {
    for (old, nodes) in [("web", (3_u32, 6_u32)), ("prod-legacy", (0, 10))] {
        let site = Site::busy(&[pool("web", 3, 6)]).await;
        let legacy = site.sim.add_group("prod-legacy", 2, 10);
        site.sim.edit_group(&legacy, |group| group.spec.min_size = 0);
        let mut file = vec![pool("next", 1, 2).of_type(LARGE).with(&format!("replaces: {old}"))];
        file.extend((old != "web").then(|| pool("web", 3, 6)));
        let capacity = site.plan(&file).await.capacity;
        let [only] = &capacity[..] else { panic!("{capacity:#?}") };
        let (before, after): (Capacity, Capacity) = only.before.zip(only.after).unwrap();
        assert_eq!((only.pool.as_str(), before.nodes), ("next", Some(Span::of(nodes.0, nodes.1))));
        assert!(before.vcpus.is_some() && before.memory_mib.is_some(), "{before:?}");
        assert_eq!(after.vcpus, Some(Span::of(8_u32, 16_u32)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_saved_plan_binds_the_checks_of_a_rollout_a_shrink_and_a_deletion() {
    const OK: &str = "{name: ok, when: [BeforeDrain], command: [ask]}";
    let web = pool("web", 2, 2);
    for work in [web.on(NEW), web.sized(1, 1), pool("next", 2, 2).with("replaces: web")] {
        let site = Site::busy(std::slice::from_ref(&web)).await;
        let with = |checks: &str| [work.clone().rollout(&format!("checks: [{checks}]"))];
        let refusal = async |saved: &Plan, file: &[Pool]| {
            let prepared = site.open(file).await.unwrap().prepare(Some(Arc::from([saved.clone()]))).await;
            prepared.err().map(|error| format!("{error:?}")).unwrap_or_default()
        };
        let (bare, checked) = (site.plan(&with("")).await, site.plan(&with(OK)).await);
        assert_eq!(refusal(&checked, &with(OK)).await, "");
        for (saved, checks, why) in [
            (&bare, OK, "its check ok is not in it"),
            (&checked, "", "would no longer ask the check ok"),
            (&checked, "{name: ok, when: [BeforeDrain], command: [ask, -f]}", "is not the one that was saved"),
        ] {
            let said = refusal(saved, &with(checks)).await;
            assert!(said.contains(why), "{work:?}: expected {why:?} in {said:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_pool_is_soaked_and_only_the_old_one_is_drained() {
    let site = Site::busy(&[pool("web", 2, 2)]).await;
    let checks = "checks: [{name: ok, when: [BeforeDrain, Soak], command: [ask]}]";
    let plan = site.plan(&[pool("next", 2, 2).with("replaces: web").rollout(checks)]).await;
    let listed =
        plan.changes.iter().flat_map(|it| it.checks.iter().map(|check| format!("{} {:?}", it.name, check.when)));
    assert_eq!(Vec::from_iter(listed), [r#"prod-next ["Soak"]"#, r#"prod-web ["BeforeDrain"]"#]);
}
