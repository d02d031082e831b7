//! Images that move while the file stays the same, and nodes that are updated in place.

use super::file::{NEW, PUBLISHED, Pool, SILENT, WARM, pool};
use super::site::{Site, group, reasons, wait};
use crate::model::cluster::NodePatch;
use crate::model::facts::Image;
use crate::model::ids::NodeName;
use crate::model::image::ImageOrigin;
use crate::model::outcome::Outcome;
use crate::model::plan::Origin;
use crate::ports::CloudRead;

fn bottlerocket(size: u32, update: &str) -> Pool {
    pool("web", size, 9).on(PUBLISHED).with(&format!("image: {{family: Bottlerocket, update: {update}}}"))
}

fn publish(site: &mut Site, release: &str, version: &str, id: &str) {
    let name = format!("bottlerocket-aws-k8s-1.34-x86_64-v{version}-0123abcd");
    let parameter = format!("/aws/service/bottlerocket/aws-k8s-1.34/x86_64/{release}/image_id");
    site.published.parameters.insert(parameter, id.into());
    site.published
        .images
        .insert(id.into(), Image { name, arch: "x86_64".into(), root_device: "/dev/xvda".into(), ..Image::default() });
}

fn nodes(site: &Site) -> Vec<NodeName> {
    site.sim.nodes_of(&group("web")).iter().map(|node| node.name.clone()).collect()
}

fn update(site: &Site, count: usize, version: &str) {
    for node in nodes(site).iter().take(count) {
        site.sim.set_os(node, &format!("Bottlerocket OS {version} (aws-k8s-1.34)"));
    }
}

/// What the operator does to a node until it has rebooted.
fn begin_update(site: &Site, node: &NodeName, rebooting: bool) {
    site.sim.edit_node(node, &NodePatch { unschedulable: Some(true), ..NodePatch::default() });
    site.sim.set_ready(node, !rebooting);
}

#[tokio::test(start_paused = true)]
async fn the_template_follows_the_nodes_and_only_the_warm_pool_is_rebuilt() {
    let pools = [bottlerocket(4, "FollowNodes").with(WARM)];
    let mut site = Site::new(&pools).await;
    let (instances, first) = (site.instances("web"), site.images("web").remove(0));
    publish(&mut site, "1.50.0", "1.50.0", &first);
    publish(&mut site, "1.51.0", "1.51.0", "ami-151");
    publish(&mut site, "latest", "1.52.0", "ami-152");
    update(&site, 4, "1.50.0");
    update(&site, 1, "1.51.0");
    site.assert_settled(&pools).await;

    update(&site, 2, "1.51.0");
    let plan = site.plan(&pools).await;
    let [moved] = &plan.image_moves[..] else { panic!("{plan:#?}") };
    assert_eq!((&*moved.after.id, moved.origin, moved.replaces_nodes), ("ami-151", ImageOrigin::FollowNodes, false));
    assert!(moved.before.to_string().contains("v1.50.0"), "{moved:?}");
    assert!(plan.changes.iter().all(|it| it.origin == Origin::Unapplied && it.warnings.is_empty()), "{plan:#?}");
    site.converge(&pools).await;
    site.sim.settle();
    assert_eq!(site.instances("web"), instances);
    let warm = site.sim.auto_scaling().warm_instances(&group("web")).await.unwrap();
    assert_eq!(warm.iter().map(|it| site.sim.image_of(&it.id)).collect::<Vec<_>>(), ["ami-151"; 2]);

    // Every node rolls its update back.
    update(&site, 4, "1.50.0");
    site.assert_settled(&pools).await;
}

#[tokio::test(start_paused = true)]
async fn at_launch_gives_a_newer_image_to_new_nodes_only() {
    let pools = [bottlerocket(2, "AtLaunch")];
    let mut site = Site::new(&pools).await;
    let first = site.images("web").remove(0);
    publish(&mut site, "latest", "1.52.0", "ami-152");
    site.assert_settled(&pools).await;

    assert!(site.sim.operator_sets_desired(&group("web"), 3));
    site.sim.settle();
    assert_eq!(site.images("web"), [&first, &first, "ami-152"]);
    site.assert_settled(&pools).await;
}

#[tokio::test(start_paused = true)]
async fn leaving_at_launch_makes_room_for_a_warm_pool_and_replaces_no_node() {
    let site = Site::new(&[bottlerocket(2, "AtLaunch")]).await;
    let instances = site.instances("web");
    site.converge(&[bottlerocket(2, "FollowNodes").with(WARM)]).await;
    assert_eq!(site.instances("web"), instances);
    assert!(site.sim.group(&group("web")).warm_pool.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_rollout_waits_for_a_node_that_the_operator_is_updating() {
    for rebooting in [false, true] {
        let site = Site::new(&[bottlerocket(3, "FollowNodes")]).await;
        // Long enough for a node that is not Ready to be taken for dead.
        wait(3600).await;
        let (instance, node) = (site.instances("web").remove(0), nodes(&site).remove(0));
        begin_update(&site, &node, rebooting);
        let pools = [bottlerocket(3, "FollowNodes").with("keyName: new")];
        let operator = async {
            wait(600).await;
            assert!(site.instances("web").contains(&instance), "{}", site.log());
            assert!(!site.sim.node_on(&instance).unwrap().annotations.contains_key("poolwright/stage"));
            site.sim.set_ready(&node, true);
            site.sim.uncordon(&node);
        };
        site.during(site.converge(&pools), operator).await;
        assert!(!site.instances("web").contains(&instance));
    }
}

#[tokio::test(start_paused = true)]
async fn an_update_that_never_ends_stops_the_rollout_and_is_named() {
    let site = Site::new(&[bottlerocket(2, "AtLaunch")]).await;
    let node = nodes(&site).remove(0);
    begin_update(&site, &node, false);
    let report = site.apply(&[bottlerocket(2, "AtLaunch").with("keyName: new")]).await;
    assert_eq!(report.outcome, Outcome::Stopped);
    assert!(reasons(&report).contains(&format!("{node} to be uncordoned")), "{}", reasons(&report));
    assert!(nodes(&site).contains(&node));
}

#[tokio::test(start_paused = true)]
async fn image_settings_that_come_back_get_the_image_that_ran_and_not_one_that_failed() {
    let (first, other) =
        (pool("web", 2, 4).on(PUBLISHED), pool("web", 2, 4).on(NEW).with("image: {family: Bottlerocket}"));
    let site = Site::busy(std::slice::from_ref(&first)).await;
    let ran = site.images("web");
    assert_eq!(site.apply(&[first.on(SILENT)]).await.outcome, Outcome::Stopped);
    site.converge(&[other]).await;
    site.converge(&[first]).await;
    assert_eq!(site.images("web"), ran);
}
