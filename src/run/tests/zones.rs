//! `perZone`.

use super::file::{self, NEW, OLD, Pool, SILENT, pool};
use super::site::{Site, group, reasons, wait};
use crate::desired;
use crate::model::milestone::Milestone::{Draining, Terminated};
use crate::model::outcome::Outcome;
use crate::plan::{Options, Scale};
use crate::testing::trial::{NONE, Workload};

const ZONES: [&str; 2] = ["zone-of-subnet-0a1b2c3d4e5f60001", "zone-of-subnet-0a1b2c3d4e5f60002"];

fn db(min: u32, max: u32) -> Pool {
    pool("db", min, max).with("perZone: true")
}

/// As [`group`] takes them.
fn zones() -> [String; 2] {
    ZONES.map(|zone| format!("db-{zone}"))
}

async fn converge(site: &Site, file: &[Pool]) {
    assert_eq!(site.apply(file).await.outcome, Outcome::Applied, "{}", site.log());
    assert_eq!([site.sim.violations(), site.sim.leftover_marks()].concat(), NONE, "\n{}", site.log());
    assert_eq!(site.plan(file).await.changes, []);
}

#[tokio::test(start_paused = true)]
async fn each_zone_has_a_group_of_the_pools_size_that_tells_the_autoscaler_its_zone() {
    let site = Site::new(&[db(2, 4).autoscaled()]).await;
    for (name, zone) in zones().iter().zip(ZONES) {
        let group = site.sim.group(&group(name));
        assert_eq!(Vec::from_iter(group.running().map(|it| it.zone.as_str())), [zone; 2]);
        for label in ["topology.kubernetes.io/zone", "topology.ebs.csi.aws.com/zone"] {
            assert_eq!(group.tag(&format!("k8s.io/cluster-autoscaler/node-template/label/{label}")), Some(zone));
        }
    }
    assert_eq!(site.plan(&[db(2, 4).autoscaled()]).await.changes, []);
}

#[test]
fn subnets_of_one_zone_share_a_group_whose_name_no_other_pool_may_have() {
    let build = |pools: &[Pool]| {
        let config = file::load("Sequential", pools);
        let mut facts = desired::assumed_facts(&config);
        facts.subnet_zones.values_mut().for_each(|zone| *zone = "us-west-2a".to_owned());
        desired::build(&config, &facts, &Default::default())
    };
    let [only] = &build(&[db(1, 1)]).pools[..] else { panic!("one zone has several groups") };
    assert_eq!((only.names.group.as_str(), only.group.subnets.len()), ("prod-db-us-west-2a", 2));
    let clash = build(&[db(1, 1), pool("db-us-west-2a", 1, 1)]).diagnostics;
    assert!(clash.iter().any(|it| it.is_error() && it.message.contains("is also pool db@us-west-2a's")), "{clash:?}");
}

#[tokio::test(start_paused = true)]
async fn a_name_picks_every_zone_and_a_name_with_a_zone_picks_one() {
    let (site, file) = (Site::new(&[db(1, 4)]).await, [db(1, 4)]);
    for (name, min, sizes) in [("db".to_owned(), 2, [2, 2]), (format!("db@{}", ZONES[1]), 3, [2, 3])] {
        let scale = Some(Scale::Set { min: Some(min), max: None, lasts: std::time::Duration::from_hours(4) });
        site.apply_with(&file, Options { only: [name.into()].into(), scale, ..Options::default() }).await;
        assert_eq!(zones().map(|zone| site.instances(&zone).len()), sizes);
    }
}

#[tokio::test(start_paused = true)]
async fn zones_roll_one_after_another_and_a_failed_canary_holds_the_rest() {
    let mut site = Site::busy(&[db(2, 2)]).await;
    site.order = "Parallel";
    let [first, second] = zones();
    for _ in 0..2 {
        assert_eq!(site.apply(&[db(2, 2).on(SILENT)]).await.outcome, Outcome::Stopped);
        assert_eq!([site.launches(&first), site.launches(&second)], [OLD, OLD]);
    }
    let is_repointed =
        |(_, write): &(_, _)| matches!(write, crate::model::write::GroupWrite::Update(it) if it.launch.is_some());
    assert!(!site.group_writes(&second).iter().any(is_repointed));

    converge(&site, &[db(2, 2).on(NEW)]).await;
    let of_zone = |milestone, zone| site.moments(milestone).into_iter().filter(move |it| it.pool.ends_with(zone));
    let first_done = of_zone(Terminated, ZONES[0]).map(|it| it.at).max().unwrap();
    assert!(of_zone(Draining, ZONES[1]).map(|it| it.at).min().unwrap() >= first_done);
    assert_eq!([site.images(&first), site.images(&second)].concat(), [NEW; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_zone_is_not_added_on_a_change_that_has_failed_in_another() {
    let one_zone = db(1, 1).with("subnets: [{name: a}]");
    let site = Site::busy(std::slice::from_ref(&one_zone)).await;
    let gated = |pool: Pool| pool.with("keyName: new").rollout("readinessGates: [{label: never}]");
    assert_eq!(site.apply(&[gated(one_zone)]).await.outcome, Outcome::Stopped);
    assert!(reasons(&site.apply(&[gated(db(1, 1))]).await).contains("failed its canary"));
    assert!(!site.sim.has_group(&group(&zones()[1])));
}

#[tokio::test(start_paused = true)]
async fn a_zone_comes_and_goes_without_touching_the_others_and_stays_while_a_volume_needs_it() {
    let one_zone = [db(1, 1).with("subnets: [{name: a}]")];
    let mut site = Site::busy(&one_zone).await;
    let [first, second] = zones();
    let kept = site.instances(&first);
    converge(&site, &[db(1, 1)]).await;
    let data = Workload::new("data", 1).kind("StatefulSet").zonal_volume();
    site.sim.deploy(data.on_nodes("topology.kubernetes.io/zone", ZONES[1]));

    site.options.allow_delete = false;
    assert!(reasons(&site.apply(&one_zone).await).contains("--allow-delete"));
    site.options.allow_delete = true;
    assert_eq!(site.apply(&one_zone).await.outcome, Outcome::Stopped);
    assert_eq!((site.instances(&second).len(), site.sim.serving("data")), (1, 1));
    site.sim.undeploy("data");
    converge(&site, &one_zone).await;
    assert!(!site.sim.has_group(&group(&second)) && site.instances(&first) == kept);
}

#[tokio::test(start_paused = true)]
async fn turning_it_on_or_off_is_a_drained_move_that_has_to_be_allowed_and_proven() {
    let mut site = Site::busy(&[pool("db", 2, 2)]).await;
    site.sim.deploy(Workload::new("data", 2).kind("StatefulSet").zonal_volume());
    let old = site.instances("db");
    assert!(reasons(&site.apply(&[db(0, 2)]).await).contains("no node to prove them"));
    site.options.allow_delete = false;
    assert!(reasons(&site.apply(&[db(1, 2)]).await).contains("--allow-delete"));
    assert_eq!(site.instances("db"), old);

    site.options.allow_delete = true;
    converge(&site, &[db(1, 2)]).await;
    assert!(!site.sim.has_group(&group("db")) && site.sim.serving("data") == 2);
    converge(&site, &[pool("db", 2, 2)]).await;
    assert!(zones().iter().all(|zone| !site.sim.has_group(&group(zone))) && site.sim.serving("data") == 2);
}

#[tokio::test(start_paused = true)]
async fn each_zone_replaces_the_same_zone_of_an_old_pool() {
    let site = Site::busy(&[db(1, 1)]).await;
    let file = [pool("data", 1, 1).with("perZone: true").with("replaces: db")];
    let drains = site.plan(&file).await.changes.into_iter().filter(|it| it.nodes.is_some());
    let expected = ZONES.map(|zone| (format!("data@{zone}"), format!("prod-db-{zone}")));
    assert_eq!(Vec::from_iter(drains.map(|it| (it.pool.to_string(), it.name))), expected);
    converge(&site, &file).await;
}

#[tokio::test(start_paused = true)]
async fn a_new_zone_starts_on_the_image_of_the_others() {
    let published = db(1, 1).on(file::PUBLISHED);
    let mut site = Site::new(&[published.clone().with("subnets: [{name: a}]")]).await;
    let facts = desired::assumed_facts(&file::load("Sequential", std::slice::from_ref(&published)));
    site.published.images = facts.images.values().map(|image| (NEW.to_owned(), image.clone())).collect();
    site.published.parameters = facts.parameters.into_keys().map(|name| (name, NEW.to_owned())).collect();
    converge(&site, &[published, pool("web", 0, 1).on(file::PUBLISHED)]).await;
    let [first, second] = zones().map(|zone| site.launches(&zone));
    assert!(first == second && first != NEW && site.launches("web") == NEW);
}

#[tokio::test(start_paused = true)]
async fn a_replaced_group_keeps_its_nodes_until_every_zone_works() {
    let site = Site::busy(&[pool("web", 2, 2)]).await;
    let (old, file) = (site.instances("web"), [db(1, 1).with("replaces: web")]);
    let only_first = format!("readinessGates: [{{label: topology.kubernetes.io/zone={}}}]", ZONES[0]);
    let said = reasons(&site.apply(&[file[0].clone().rollout(&only_first)]).await);
    assert!(said.contains(&format!("pool db@{} is to take its pods", ZONES[1])), "{said}");
    let only = [format!("db@{}", ZONES[0]).into()].into();
    assert!(reasons(&site.apply_with(&file, Options { only, ..site.options.clone() }).await).contains("leaves out"));
    assert_eq!(site.instances("web"), old);
    converge(&site, &file).await;
}

#[tokio::test(start_paused = true)]
async fn no_move_begins_before_the_new_nodes_pass_their_gates() {
    let (plain, zonal) = (pool("db", 2, 2), db(1, 1));
    for (before, after) in [(&plain, zonal.clone()), (&zonal, plain.clone()), (&plain, plain.clone().in_group("new"))] {
        let site = Site::busy(std::slice::from_ref(before)).await;
        assert_eq!(site.apply(&[after.rollout("readinessGates: [{label: never}]")]).await.outcome, Outcome::Stopped);
        assert!(site.moments(Draining).is_empty(), "{}", site.log());
    }
}

#[tokio::test(start_paused = true)]
async fn every_zone_of_a_replaced_pool_waits_for_the_new_pools_window() {
    let (one_zone, all) = (db(1, 1).with("subnets: [{name: a}]"), db(1, 1));
    let (spanning, elsewhere) =
        (pool("data", 2, 2), pool("data", 2, 2).with("perZone: true").with("subnets: [{name: b}]"));
    for (old, new) in [(&all, &spanning), (&all, &elsewhere), (&one_zone, &elsewhere)] {
        let site = Site::busy(std::slice::from_ref(old)).await;
        let file = [new.clone().with("replaces: db").rollout("windows: [{start: '13:00', end: '15:00'}]")];
        assert_eq!(site.apply(&file).await.outcome, Outcome::Deferred);
        assert!(site.moments(Draining).is_empty(), "{}", site.log());
        wait(3600).await;
        converge(&site, &file).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_zone_that_is_in_the_file_is_not_replaced() {
    let site = Site::busy(&[db(1, 1)]).await;
    let key = format!("replaces: {}", group(&zones()[0]));
    assert!(
        reasons(&site.apply(&[db(1, 1), pool("web", 1, 1).with(&key)]).await).contains("still a pool of this file")
    );
    assert!(site.moments(Draining).is_empty(), "{}", site.log());
}

#[tokio::test(start_paused = true)]
async fn a_move_takes_the_last_nodes_from_no_load_balancer_that_the_file_does_not_know() {
    let arn = file::BALANCED.split('\'').nth(1).unwrap();
    for new in [db(1, 1), pool("data", 2, 2).with("replaces: db")] {
        let site = Site::busy(&[pool("db", 2, 2)]).await;
        site.sim.edit_group(&group("db"), |it| _ = it.spec.target_groups.insert(arn.to_owned()));
        assert!(reasons(&site.apply(std::slice::from_ref(&new)).await).contains("serves web, and no pool would"));
        assert!(site.moments(Draining).is_empty(), "{}", site.log());
        converge(&site, &[new.clone().with(file::BALANCED)]).await;

        converge(&Site::busy(&[pool("db", 2, 2).with(file::BALANCED)]).await, &[new]).await;
    }
}
