//! How much is read of a large cluster, and in how many rounds.

use super::*;

fn many(prefix: &str, count: usize) -> impl Iterator<Item = Node> {
    (0..count).map(move |number| node(&format!("{prefix}{number:04}"), ["a", "b", "c"][number % 3]))
}

fn nodes_read(outcome: &Outcome) -> usize {
    outcome
        .inventory
        .pods
        .keys()
        .filter(|query| matches!(query, PodQuery::OnNode(name) if name.as_str() != OLD))
        .count()
}

#[test]
fn only_a_few_nodes_that_pass_the_other_filters_are_read() {
    let mut world = World::of(&[]);
    world.nodes.extend(many("n", 5000));
    let outcome = world.run(&[Pod { node_terms: vec![is(ZONE, "c")], ..pod("web", OLD) }], Move::Evict);
    assert_eq!((nodes_read(&outcome), &outcome.fits[0]), (READ_AHEAD, &Fit::Fits));
    let read = world.nodes.iter().skip(1).filter(|node| outcome.inventory.pods_on(node).is_ok());
    assert!(read.into_iter().all(|node| node.labels[ZONE] == "c"));
    let repellers =
        |namespace: Option<&str>| PodQuery::WithWideAntiAffinity { namespace: namespace.map(str::to_owned) };
    assert!(
        outcome.inventory.pods(repellers(Some("shop"))).is_ok() && outcome.inventory.pods(repellers(None)).is_err()
    );
}

#[test]
fn the_search_of_a_full_cluster_has_a_limit() {
    let mut world =
        World::of(&[]).with(many("n", 5000).map(|node| sized(4, pod(node.name.as_str(), node.name.as_str()))));
    world.nodes.extend(many("n", 5000));
    let outcome = world.run(&[pod("web", OLD)], Move::Evict);
    assert_eq!(outcome.fits, [nowhere("no other node of those looked into (see rollout.requireRoom) has room")]);
    assert_eq!(nodes_read(&outcome), SEARCH_LIMIT + 2);
    assert!(outcome.rounds <= 7, "{} rounds", outcome.rounds);
}

#[test]
fn a_thousand_nodes_are_emptied_in_a_few_rounds_of_reads() {
    let old: Vec<_> = many("old", 1000).collect();
    let pods = (0..7500).map(|number| {
        let app = format!("app{}", number % 100);
        let pod = sized(0, pod(&format!("{app}-{number}"), old[number * 2 / 15].name.as_str()));
        let mut pod = avoiding(term(&app, HOSTNAME), spread(ZONE, pod));
        pod.constraints.spread[0].max_skew = 5;
        pod
    });
    let pods: Vec<_> = pods.collect();
    let new = many("new", 1000).map(|node| Node { allocatable: resources(4, 8), ..node });
    let emptied = old.iter().map(|node| node.name.clone()).collect();
    let outcome =
        World { nodes: old.into_iter().chain(new).collect(), emptied, ..World::default() }.run(&pods, Move::Evict);
    assert_eq!(outcome.fits.iter().filter(|fit| **fit == Fit::Fits).count(), 7500);
    assert!(outcome.rounds <= 3, "{} rounds", outcome.rounds);
}
