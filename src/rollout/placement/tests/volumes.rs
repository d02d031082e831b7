//! Volumes, and what ties a pod to its node.

use super::*;
use crate::model::cluster::NODE_NAME;
use crate::model::scheduling::Volume;

const DRIVER: &str = "ebs.csi.aws.com";

fn claiming(claim: &str, pod: Pod) -> Pod {
    Pod { claims: vec![claim.to_owned()], ..pod }
}

fn attached_as(claim: &str) -> String {
    format!("kubernetes.io/csi/{DRIVER}^{claim}")
}

fn bound(claim: &str, term: Selector) -> (String, Claim) {
    let volume = Volume {
        name: format!("pv-{claim}"),
        node_terms: vec![term],
        driver: Some(DRIVER.to_owned()),
        attached_as: Some(attached_as(claim)),
        single_writer: true,
    };
    (claim.to_owned(), Claim::Bound(volume))
}

fn tie_of(world: &World, pod: &Pod) -> Option<String> {
    let inventory = world.run(std::slice::from_ref(pod), Move::Evict).inventory;
    tie(&inventory, pod, inventory.node(&OLD.into()).unwrap()).unwrap()
}

#[test]
fn a_pod_stays_in_the_zone_of_its_volume() {
    let world = World { claims: [bound("1", is(ZONE, "a"))].into(), ..World::of(&["a1", "b1"]) };
    let db = claiming("1", pod("db", OLD));
    assert_eq!((world.takers(&db), tie_of(&world, &db)), (vec!["a1"], None));
    assert_eq!(world.surge(&db), nowhere("its volume pv-1 cannot be on two nodes at once"));
    let full = world.with([sized(4, pod("other", "a1"))]);
    assert_eq!(full.evict(&db), nowhere("its volume pv-1 is in a, where no other node has room"));
}

#[test]
fn a_local_volume_or_a_selector_for_the_host_is_a_tie() {
    for key in [HOSTNAME, NODE_NAME, "topology.topolvm.io/node"] {
        let world =
            World { claims: [bound("1", is(key, OLD))].into(), growth: growth(&["a"], 9), ..World::of(&["a1"]) };
        let db = claiming("1", pod("db", OLD));
        assert_eq!(tie_of(&world, &db).unwrap(), "its volume pv-1 is local to old");
        assert_eq!(world.evict(&db), nowhere("its volume pv-1 is local to old"));
        let scratch = Pod { ephemeral_claims: vec!["1".to_owned()], ..pod("db", OLD) };
        assert_eq!((tie_of(&world, &scratch), world.evict(&scratch)), (None, Fit::Fits));
    }
    let pinned = |node_terms| tie_of(&World::of(&["b1"]), &Pod { node_terms, ..pod("db", OLD) });
    assert_eq!(pinned(vec![is(HOSTNAME, OLD)]).unwrap(), "its node selector or affinity allows only old");
    assert_eq!(pinned(vec![is(HOSTNAME, OLD), is(HOSTNAME, "b1")]), None);
    assert_eq!(pinned(vec![is(HOSTNAME, OLD), is(ZONE, "a")]), None);
}

#[test]
fn an_unbound_claim_cannot_be_judged() {
    let world = World { claims: [("1".to_owned(), Claim::Unbound)].into(), ..World::of(&["a1"]) };
    let db = claiming("1", pod("db", OLD));
    assert_eq!(world.evict(&db), Fit::CannotTell("its claim 1 has no volume yet".to_owned()));
    assert_eq!(world.evict(&sized(5, db)), nowhere("no other node has room"));
}

#[test]
fn a_claim_that_we_may_not_read_is_zonal_if_attached_and_otherwise_may_be_local() {
    let mut world = World::of(&["a1", "b1"]).with([claiming("2", pod("other", OLD))]);
    let db = claiming("1", pod("db", OLD));
    world.node(OLD).volumes.insert(attached_as("2"));
    let why = tie_of(&world, &db).unwrap();
    assert!(why.contains("may be local") && why.contains("get persistentvolumeclaims and persistentvolumes"), "{why}");
    assert_eq!(world.evict(&db), Fit::Nowhere(why));
    world.node(OLD).volumes.insert(attached_as("1"));
    assert_eq!((tie_of(&world, &db), world.takers(&db)), (None, vec!["a1"]));
    assert!(matches!(world.evict(&Pod { node: None, ..db }), Fit::CannotTell(_)));
}

#[test]
fn a_node_attaches_only_so_many_volumes_and_only_with_the_driver() {
    let mut world = World::of(&["a1", "a2", "a3", "a4", "a5"]).with([claiming("3", pod("other", "a1"))]);
    world.claims = ["1", "2", "3"].map(|claim| bound(claim, is(ZONE, "a"))).into();
    world.node("a1").volumes.insert(attached_as("3"));
    world.node("a2").volumes.extend(["8", "9"].map(attached_as));
    let limits = [(OLD, Some(1)), ("a1", Some(2)), ("a2", Some(2)), ("a3", Some(0)), ("a4", None)];
    let limits = limits.map(|(name, limit)| (name.into(), [(DRIVER.to_owned(), limit)].into()));
    world.limits = Some(limits.into_iter().chain([("a5".into(), BTreeMap::new())]).collect());
    let pods = ["1", "2"].map(|claim| claiming(claim, pod(claim, OLD)));
    assert_eq!(world.takers(&pods[0]), ["a1", "a4"]);

    // A node that is yet to come is taken to have the limit of the old one.
    world.coming = vec![node("a6", "a")];
    for only in ["a1", "a6"] {
        let fits = world.run_among(&pods, Move::Evict, &|node| node.name.as_str() == only).fits;
        assert_eq!(fits, [Fit::Fits, nowhere("no other node can attach its volumes of ebs.csi.aws.com")]);
    }
}
