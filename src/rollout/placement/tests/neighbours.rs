//! Pod affinity, anti-affinity and spread.

use jiff::Timestamp;

use super::*;
use crate::model::cluster::Surged;
use crate::model::workload::TEMPLATE_HASH;

const REPELLED: &str = "no other node is left open by pod anti-affinity";

fn seeking(term: AffinityTerm, mut pod: Pod) -> Pod {
    pod.constraints.affinity.push(term);
    pod
}

fn terminating(pod: Pod) -> Pod {
    Pod { deleted_at: Some(Timestamp::UNIX_EPOCH), ..pod }
}

fn abroad(mut pod: Pod) -> Pod {
    pod.id.namespace = "bank".to_owned();
    pod
}

#[test]
fn anti_affinity_holds_in_both_directions() {
    let world = || World::of(&["a1", "a2", "b1"]);
    for (key, open) in [(HOSTNAME, &["a2", "b1"][..]), (ZONE, &["b1"])] {
        assert_eq!(world().with([pod("db", "a1")]).takers(&avoiding(term("db", key), pod("web", OLD))), open);
        assert_eq!(world().with([avoiding(term("web", key), pod("db", "a1"))]).takers(&pod("web", OLD)), open);
    }
}

#[test]
fn stand_ins_repel_later_pods_and_are_repelled() {
    for key in [HOSTNAME, ZONE] {
        let (shy, plain) = (avoiding(term("db", key), pod("web", OLD)), pod("db", OLD));
        let world = World { emptied: [OLD.into(), "c1".into()].into(), ..World::of(&["b1", "c1"]) };
        for pods in [[shy.clone(), plain.clone()], [plain, shy]] {
            assert_eq!(world.run(&pods, Move::Evict).fits, [Fit::Fits, nowhere(REPELLED)], "{key}");
        }
    }
}

#[test]
fn the_old_pod_repels_its_stand_in_only_in_a_surge() {
    let web = avoiding(term("web", ZONE), pod("web", OLD));
    assert_eq!(World::of(&["a1"]).evict(&web), Fit::Fits);
    assert_eq!(World::of(&["a1"]).surge(&web), nowhere(REPELLED));
}

#[test]
fn a_terminating_pod_repels_unless_its_node_is_emptied_and_never_attracts() {
    let shy = avoiding(term("db", ZONE), pod("web", OLD));
    let world = World::of(&["a1"]).with([terminating(pod("db", "a1"))]);
    assert_eq!(world.evict(&shy), nowhere(REPELLED));
    assert_eq!(
        world.evict(&seeking(term("db", ZONE), pod("web", OLD))),
        nowhere("no other node meets its pod affinity")
    );
    assert_eq!(World::of(&["a1"]).with([terminating(pod("db", OLD))]).evict(&shy), Fit::Fits);
    assert_eq!(World::of(&["a1"]).with([pod("db", OLD)]).evict(&shy), Fit::OnceNodeIsGone);
}

#[test]
fn a_leaving_pod_still_repels_where_the_scheduler_would_not_notice_that_it_went() {
    let db = terminating(avoiding(term("web", ZONE), pod("db", OLD)));
    let world = World::of(&["a1"]).with([db]);
    assert_eq!(world.evict(&pod("web", OLD)), nowhere(REPELLED));
    let mutual = avoiding(term("db", ZONE), pod("web", OLD));
    assert_eq!(world.evict(&mutual), Fit::Fits);
    assert_eq!(world.evict(&avoiding(term("cache", ZONE), mutual)), nowhere(REPELLED));
}

#[test]
fn a_partner_has_to_match_every_term() {
    let world = World::of(&["a1", "b1", "b2"]).with([pod("db", "b1"), pod("cache", "b1")]);
    let web = seeking(term("db", ZONE), pod("web", OLD));
    assert_eq!(world.takers(&web), ["b1", "b2"]);
    assert_eq!(world.takers(&seeking(term("db", HOSTNAME), web.clone())), ["b1"]);
    assert_eq!(world.takers(&seeking(term("cache", ZONE), web)), [""; 0]);
}

#[test]
fn a_pod_that_seeks_its_own_kind_may_be_the_first() {
    let web = seeking(term("web", ZONE), pod("web-1", OLD));
    // The old pod is still terminating when its stand-in is first tried, unless a StatefulSet makes that.
    assert_eq!(World::of(&["a1", "b1"]).takers(&web), ["a1"]);
    let controller = Some(Controller { kind: "StatefulSet".to_owned(), ..Controller::default() });
    let web = Pod { controller, ..web };
    assert_eq!(World::of(&["a1", "b1"]).takers(&web), ["a1", "b1"]);
    assert_eq!(World::of(&["a1", "b1"]).with([pod("web-2", "b1")]).takers(&web), ["b1"]);
    assert_eq!(World::of(&["a1", "b1"]).with([terminating(pod("web-2", "b1"))]).takers(&web), ["b1"]);
}

#[test]
fn a_pod_follows_a_stand_in_or_the_daemon_of_a_node_to_come() {
    let web = seeking(term("db", HOSTNAME), pod("web", OLD));
    assert_eq!(World::of(&["a1"]).run(&[pod("db", OLD), web.clone()], Move::Evict).fits, [Fit::Fits, Fit::Fits]);
    let world = World { daemon_sets: Some(vec![daemon(pod("db", ""))]), ..World::of(&["a1"]) };
    assert_eq!(World { coming: vec![node("a2", "a")], ..world.clone() }.takers(&web), ["a2"]);
    assert_eq!(World { growth: growth(&["a", "b"], 1), ..world }.evict(&web), Fit::OncePoolGrows);
}

#[test]
fn a_namespace_selector_that_we_cannot_read_errs_on_the_safe_side() {
    let world = World::of(&["a1", "b1"]).with([abroad(pod("db", "a1"))]);
    let name = "kubernetes.io/metadata.name";
    for (namespace_selector, seeks, avoids) in [
        (None, &[][..], &["a1", "b1"][..]),
        (Some(Selector::default()), &["a1"], &["b1"]),
        (Some(is(name, "bank")), &["a1"], &["b1"]),
        (Some(is(name, "zoo")), &[], &["a1", "b1"]),
        (Some(is("team", "money")), &[], &["b1"]),
    ] {
        let term = AffinityTerm { namespace_selector, ..term("db", ZONE) };
        assert_eq!(world.takers(&seeking(term.clone(), pod("web", OLD))), seeks, "{term:?}");
        assert_eq!(world.takers(&avoiding(term.clone(), pod("web", OLD))), avoids, "{term:?}");
    }
}

#[test]
fn spread_counts_live_pods_of_the_namespace_and_the_old_pod_only_in_a_surge() {
    let web = spread(ZONE, pod("web-1", OLD));
    let others = [pod("web-2", "b1"), abroad(pod("web-3", "c1")), terminating(pod("web-4", "c1"))];
    assert_eq!(World::of(&["a1", "b1", "c1"]).with(others).takers(&web), ["a1", "c1"]);
    let mut world = World::of(&["a1", "b1"]);
    world.node("b1").unschedulable = true;
    assert_eq!(world.evict(&web), Fit::Fits);
    assert_eq!(world.surge(&web), nowhere("no other node keeps its spread by topology.kubernetes.io/zone"));
}

#[test]
fn a_surged_pod_has_no_hash_and_its_stand_in_has() {
    let mut web = spread(ZONE, pod("web", OLD));
    web.labels.extend(labels(&[(TEMPLATE_HASH, "5f")]));
    web.constraints.spread[0].selector = Some(is(TEMPLATE_HASH, "5f"));
    let mut world = World::of(&["a1", "b1"]);
    world.node("b1").unschedulable = true;
    assert_eq!(world.surge(&web), Fit::Fits);

    let sibling = Pod { labels: web.labels.clone(), ..pod("web-2", "a1") };
    web.labels.remove(TEMPLATE_HASH);
    web.surged = Some(Surged { deployment: "web".to_owned(), hash: "5f".to_owned() });
    assert!(matches!(world.with([sibling]).surge(&web), Fit::Nowhere(_)));
}

#[test]
fn an_emptied_node_is_a_domain_until_it_is_gone() {
    let mut web = spread(HOSTNAME, pod("web-1", OLD));
    let world = World::of(&["a1"]).with([pod("web-2", "a1")]);
    assert_eq!(world.evict(&web), Fit::OnceNodeIsGone);
    assert_eq!(World { coming: vec![node("a2", "a")], ..world.clone() }.takers(&web), ["a2"]);
    assert_eq!(World { growth: growth(&["a"], 1), ..world.clone() }.evict(&web), Fit::OncePoolGrows);
    web.constraints.spread[0].honors_taints = true;
    assert_eq!(world.evict(&web), Fit::Fits);
    web.constraints.spread[0].min_domains = 2;
    assert_eq!(world.evict(&web), nowhere("no other node keeps its spread by kubernetes.io/hostname"));
}

#[test]
fn a_node_is_no_domain_without_every_key_or_outside_the_pods_affinity() {
    let mut world = World::of(&["a1", "b1", "c1"]).with([pod("web-2", "a1")]);
    world.node("c1").labels.remove(HOSTNAME);
    let mut web =
        Pod { node_terms: vec![is(ZONE, "a"), is(ZONE, "c")], ..spread(HOSTNAME, spread(ZONE, pod("web-1", OLD))) };
    web.constraints.spread[1].max_skew = 9;
    assert_eq!(world.takers(&web), ["a1"]);
    web.constraints.spread[0].honors_affinity = false;
    assert_eq!(world.takers(&web), [""; 0]);
    web.constraints.spread[0].selector = Some(Selector::default());
    assert_eq!(world.takers(&web), ["a1"]);
}

#[test]
fn spread_follows_the_pods_that_were_moved_before() {
    let pods = ["web-1", "web-2", "web-3"].map(|name| spread(HOSTNAME, pod(name, OLD)));
    // Each pod that is still on the emptied node keeps the least count up.
    let fits = World::of(&["a1", "a2"]).run(&pods, Move::Evict).fits;
    assert_eq!(fits, [Fit::Fits, Fit::Fits, Fit::OnceNodeIsGone]);
    let fits = World { growth: growth(&["a", "b"], 2), ..World::of(&[]) }.run(&pods, Move::Evict).fits;
    assert_eq!(fits[..2], [Fit::OncePoolGrows, Fit::OncePoolGrows]);
}
