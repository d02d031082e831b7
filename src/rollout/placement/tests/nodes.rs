//! Room, selectors, taints and ports, on nodes that exist and on those that do not yet.

use super::*;
use crate::model::cluster::{CORDON_TAINT, Toleration};
use crate::model::scheduling::{HostPort, INSTANCE_TYPE, NodeShape};

#[test]
fn a_place_is_held_against_later_pods() {
    let world = World::of(&["a1"]).with([sized(2, pod("other", "a1"))]);
    let fits = world.run(&["web-1", "web-2", "web-3"].map(|name| pod(name, OLD)), Move::Evict).fits;
    assert_eq!(fits, [Fit::Fits, Fit::Fits, nowhere("no other node has room")]);
}

#[test]
fn asking_again_gives_up_the_earlier_place() {
    let web = spread(HOSTNAME, sized(4, pod("web", OLD)));
    let fits = World::of(&["a1"]).run(&[web.clone(), web, pod("other", OLD)], Move::Evict).fits;
    assert_eq!(fits, [Fit::Fits, Fit::Fits, nowhere("no other node has room")]);
}

#[test]
fn every_resource_counts_but_one_that_is_not_asked_for() {
    let mut world = World::of(&["a1", "a2", "a3"]).with([pod("other", "a1"), sized(9, pod("greedy", "a2"))]);
    world.node("a1").allocatable = resources(4, 1);
    world.node("a3").allocatable.insert("nvidia.com/gpu".to_owned(), 1000);
    let mut web = sized(0, pod("web", OLD));
    assert_eq!(world.takers(&web), ["a2", "a3"]);
    web.requests.insert("nvidia.com/gpu".to_owned(), 1000);
    assert_eq!(world.takers(&web), ["a3"]);
}

#[test]
fn selectors_and_hard_taints_keep_a_pod_off() {
    let mut world = World::of(&["a1", "b1", "b2"]);
    world.node("b1").taints = vec![taint("gpu", "NoSchedule")];
    world.node("b2").taints = vec![taint("gpu", "PreferNoSchedule")];
    let web = Pod { node_terms: vec![is(ZONE, "b")], ..pod("web", OLD) };
    assert_eq!(world.takers(&web), ["b2"]);
    let why = "no other node matches its node selector and affinity, has only taints that it tolerates and has room";
    assert_eq!(world.evict(&sized(5, web.clone())), nowhere(why));
    assert_eq!(world.takers(&Pod { tolerations: vec![Toleration::default()], ..web }), ["b1", "b2"]);
}

#[test]
fn a_host_port_clashes_by_number_protocol_and_address() {
    let listening = |ip: Option<&str>, protocol: &str, mut pod: Pod| {
        pod.constraints.host_ports = vec![HostPort { ip: ip.map(str::to_owned), protocol: protocol.into(), port: 80 }];
        pod
    };
    let world = World::of(&["a1", "a2", "a3"]).with([
        listening(None, "TCP", pod("any", "a1")),
        listening(Some("10.0.0.1"), "TCP", pod("one", "a2")),
        listening(None, "UDP", pod("udp", "a3")),
    ]);
    assert_eq!(world.takers(&listening(Some("10.0.0.2"), "TCP", pod("web", OLD))), ["a2", "a3"]);
    let fits = world.run(&["web-1", "web-2"].map(|name| listening(None, "TCP", pod(name, OLD))), Move::Evict).fits;
    assert_eq!(fits, [Fit::Fits, nowhere("no other node has host port 80 free")]);
}

#[test]
fn what_we_cannot_judge_is_said_unless_the_rest_already_refuses() {
    let mut web = Pod { node: None, ..pod("web", OLD) };
    web.constraints.opaque = Some("it uses the scheduler volcano".to_owned());
    assert_eq!(World::of(&["a1"]).evict(&web), Fit::CannotTell("it uses the scheduler volcano".to_owned()));
    assert_eq!(World::of(&[]).evict(&web), nowhere("there is no other node for it"));
}

#[test]
fn a_coming_node_carries_the_daemon_sets_that_select_it_or_else_those_of_the_old_node() {
    let mut world = World::of(&[]).with([daemon(pod("logs", OLD))]);
    world.coming = vec![node("a1", "a"), node("b1", "b")];
    world.daemon_sets = Some(vec![Pod { node_terms: vec![is(ZONE, "a")], ..daemon(sized(2, pod("agent", ""))) }]);
    assert_eq!(world.takers(&sized(4, pod("web", OLD))), ["b1"]);
    world.daemon_sets = None;
    assert_eq!(world.takers(&sized(3, pod("web", OLD))), ["a1", "b1"]);
    assert_eq!(world.takers(&sized(4, pod("web", OLD))), [""; 0]);
}

#[test]
fn a_pool_grows_node_by_node_up_to_its_headroom() {
    let mut world = World { growth: growth(&["a", "b"], 2), ..World::of(&["a1"]) };
    world.daemon_sets = Some(vec![daemon(pod("agent", ""))]);
    let pods = [("a", 4), ("b", 2), ("c", 2), ("d", 1), ("e", 2)].map(|(name, cpus)| sized(cpus, pod(name, OLD)));
    let (grows, full) = (Fit::OncePoolGrows, "no other node has room, and no pool is sure to add one that suits it");
    assert_eq!(world.run(&pods, Move::Evict).fits, [Fit::Fits, grows.clone(), grows.clone(), grows, nowhere(full)]);
}

#[test]
fn growth_counts_only_if_every_zone_would_do() {
    let web = Pod { node_terms: vec![is(ZONE, "a")], ..pod("web", OLD) };
    assert_eq!(World { growth: growth(&["a"], 1), ..World::of(&[]) }.evict(&web), Fit::OncePoolGrows);
    assert!(matches!(World { growth: growth(&["a", "b"], 1), ..World::of(&[]) }.evict(&web), Fit::Nowhere(_)));
}

fn veteran() -> Node {
    let mut like = node(OLD, "a");
    like.labels.extend(labels(&[
        ("topology.ebs.csi.aws.com/zone", "a"),
        ("topology.k8s.aws/zone-id", "az1"),
        ("topology.topolvm.io/node", OLD),
        ("node.kubernetes.io/exclude-from-external-load-balancers", "true"),
        (INSTANCE_TYPE, "small"),
        ("team", "a"),
    ]));
    like.taints = ["poolwright/outdated", CORDON_TAINT, "dedicated"].map(|key| taint(key, "NoSchedule")).into();
    like.allocatable = resources(4, 29);
    let annotations = labels(&[("poolwright/stage", "draining")]);
    Node { unschedulable: true, ready: false, annotations, volumes: ["disk".to_owned()].into(), ..like }
}

#[test]
fn a_future_node_has_only_what_lasts() {
    let mut expected = Node { taints: vec![taint("dedicated", "NoSchedule")], ..node("next", "b") };
    expected.labels.extend(labels(&[("topology.ebs.csi.aws.com/zone", "b"), (INSTANCE_TYPE, "small"), ("team", "a")]));
    expected.allocatable = resources(4, 29);
    assert_eq!(future_node(&veteran(), None, "b", "next"), expected);
}

#[test]
fn a_future_node_takes_its_labels_taints_and_size_from_the_shape() {
    let shape = |instance_type: &str| NodeShape {
        labels: labels(&[("team", "b")]),
        taints: vec![taint("node.cilium.io/agent-not-ready", "NoExecute"), taint("new", "NoSchedule")],
        instance_type: instance_type.to_owned(),
        capacity: [("cpu".to_owned(), 8000)].into(),
    };
    let next = future_node(&veteran(), Some(&shape("large")), "a", "next");
    assert_eq!((next.labels["team"].as_str(), next.taints), ("b", vec![taint("new", "NoSchedule")]));
    assert_eq!(next.allocatable, resources(8, 110));
    assert_eq!(future_node(&veteran(), Some(&shape("small")), "a", "next").allocatable, resources(4, 29));
}
