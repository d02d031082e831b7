//! Putting cases into the control plane, and seeing what the scheduler makes of them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::case::{Case, NAMESPACES};
use super::pods::SANDBOX;
use super::{ControlPlane, Fit};
use crate::model::workload::TEMPLATE_HASH;
use crate::rollout::placement::Move;

const NODES: &str = "/api/v1/nodes";
const CSI_NODES: &str = "/apis/storage.k8s.io/v1/csinodes";
const DAEMON_SETS: &str = "/apis/apps/v1/namespaces/shop/daemonsets";
const AT_ONCE: &str = "gracePeriodSeconds=0";

/// How long a pod that is said to fit may stay Pending. Only a failing test waits this long.
const TIME_LIMIT: Duration = Duration::from_secs(90);

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Bound,
    BoundOnceNodeWasGone,
    /// With the scheduler's reason.
    Pending(String),
}

/// Creates what outlasts a batch. Volumes are among that, since a claim can take 15 seconds to be bound.
pub fn prepare(plane: &ControlPlane, cases: impl Iterator<Item = Case>) {
    for name in NAMESPACES {
        let metadata = json!({ "name": name, "labels": { "team": name } });
        plane.apply(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata }));
    }
    let class =
        json!({ "metadata": { "name": SANDBOX }, "handler": SANDBOX, "overhead": { "podFixed": { "cpu": "750m" } } });
    plane.create("/apis/node.k8s.io/v1/runtimeclasses", class);
    let (volumes, claims): (Vec<_>, Vec<_>) = cases.flat_map(|case| case.volumes).unzip();
    for volume in volumes {
        plane.create("/api/v1/persistentvolumes", volume);
    }
    for claim in claims {
        plane.create(&collection(&claim, "persistentvolumeclaims"), claim);
    }
}

/// Creates all that there is before the pods move.
pub fn set(plane: &ControlPlane, cases: &[Case]) {
    cases.iter().flat_map(|case| &case.nodes).for_each(|node| add_node(plane, node));
    for case in cases {
        for pod in &case.residents {
            plane.create(&collection(pod, "pods"), pod.clone());
            if pod["metadata"]["labels"]["terminating"].is_string() {
                plane.delete(&path_of(pod));
            }
        }
        let mut old = named(case, &case.old_pod());
        old["spec"]["nodeName"] = json!(case.old_node());
        plane.create(&collection(&old, "pods"), old);
        if let Some(coming) = &case.coming {
            plane.create(DAEMON_SETS, coming.daemon_set.clone());
        }
    }
    for (_, claim) in cases.iter().flat_map(|case| &case.volumes) {
        let path = format!("{}/{}", collection(claim, "persistentvolumeclaims"), name_of(claim));
        plane.wait_for(&path, |claim| claim["status"]["phase"] == "Bound");
    }
}

/// Moves each case's pod. Where it was said to fit once its node is gone, and is Pending, the node then goes.
pub fn act_out(plane: &ControlPlane, cases: &[Case], fits: &[Fit]) -> Vec<Outcome> {
    let coming = || cases.iter().filter_map(|case| case.coming.as_ref());
    coming().for_each(|coming| add_node(plane, &coming.node));
    for coming in coming() {
        let path = format!("/api/v1/pods?fieldSelector=spec.nodeName={}", coming.name);
        plane.wait_for(&path, |pods| pods["items"][0].is_object());
    }
    for case in cases {
        let old = path_of(&named(case, &case.old_pod()));
        match case.how {
            Move::Evict => plane.delete(&old),
            Move::Surge => drop(plane.patch(&old, json!({ "metadata": { "labels": { TEMPLATE_HASH: null } } }))),
        }
        plane.create(&collection(&case.template, "pods"), named(case, &case.stand_in()));
    }
    // As under a ReplicaSet, each stand-in is first tried while the old pod is still terminating.
    verdicts(plane, cases, |_| false);
    for case in cases.iter().filter(|case| case.how == Move::Evict) {
        plane.delete(&format!("{}?{AT_ONCE}", path_of(&named(case, &case.old_pod()))));
    }
    let before = verdicts(plane, cases, |number| fits[number] == Fit::Fits);

    let waits_for_node = |number: usize| fits[number] == Fit::OnceNodeIsGone && before[number].is_some();
    for (_, case) in cases.iter().enumerate().filter(|(number, _)| waits_for_node(*number)) {
        for pod in case.residents.iter().filter(|pod| pod["spec"]["nodeName"] == case.old_node()) {
            plane.delete(&format!("{}?{AT_ONCE}", path_of(pod)));
        }
        plane.delete(&format!("{NODES}/{}", case.old_node()));
    }
    // The scheduler can miss that a node has gone, and then takes five minutes to try again. A new pod is tried at once.
    for _ in 0..3 {
        std::thread::sleep(Duration::from_millis(300));
        for (number, (case, reason)) in cases.iter().zip(verdicts(plane, cases, |_| false)).enumerate() {
            if waits_for_node(number) && reason.is_some() {
                println!("case {}: not bound when its node went, so its pod is made again", case.name);
                let pod = named(case, &case.stand_in());
                plane.delete(&format!("{}?{AT_ONCE}", path_of(&pod)));
                plane.create(&collection(&pod, "pods"), pod);
            }
        }
    }
    let after = verdicts(plane, cases, waits_for_node).into_iter().enumerate();
    after
        .map(|(number, reason)| match reason {
            Some(reason) => Outcome::Pending(reason),
            None if waits_for_node(number) => Outcome::BoundOnceNodeWasGone,
            None => Outcome::Bound,
        })
        .collect()
}

/// Lists are slow with many pods. Volumes and claims may stay.
pub fn clear(plane: &ControlPlane) {
    plane.delete(DAEMON_SETS);
    for namespace in NAMESPACES {
        plane.delete(&format!("/api/v1/namespaces/{namespace}/pods?{AT_ONCE}"));
    }
    plane.delete(NODES);
    plane.delete(CSI_NODES);
}

/// Why each stand-in is Pending, if it is, once the scheduler has tried them all. It may refuse a pod before it has
/// heard of a new node or volume, so those that are `expected` to be bound are waited for.
fn verdicts(plane: &ControlPlane, cases: &[Case], expected: impl Fn(usize) -> bool) -> Vec<Option<String>> {
    let started = Instant::now();
    loop {
        let pods = plane.list("/api/v1/namespaces/shop/pods?labelSelector=role=moving&fieldSelector=spec.nodeName=");
        let reason = |pod: &Value| pod["status"]["conditions"][0]["message"].as_str().unwrap_or_default().to_owned();
        let mut pending: BTreeMap<_, _> = pods.iter().map(|pod| (name_of(pod), reason(pod))).collect();
        let tried = pending.values().all(|reason| !reason.is_empty());
        let reasons: Vec<_> = cases.iter().map(|case| pending.remove(case.stand_in().as_str())).collect();
        let settled = reasons.iter().enumerate().all(|(number, reason)| reason.is_none() || !expected(number));
        if (tried && settled) || started.elapsed() > TIME_LIMIT {
            assert!(tried, "the scheduler has not tried every pod");
            return reasons;
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

fn add_node(plane: &ControlPlane, (node, csi_node): &(Value, Option<Value>)) {
    if let Some(csi_node) = csi_node {
        plane.create(CSI_NODES, csi_node.clone());
    }
    plane.create(NODES, node.clone());
    // The API server taints every new node as not ready, and the controller is slow to take that back.
    plane.patch(&format!("{NODES}/{}", name_of(node)), json!({ "spec": { "taints": node["spec"]["taints"] } }));
}

fn named(case: &Case, name: &str) -> Value {
    let mut pod = case.template.clone();
    pod["metadata"]["name"] = json!(name);
    pod
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn collection(object: &Value, resource: &str) -> String {
    format!("/api/v1/namespaces/{}/{resource}", object["metadata"]["namespace"].as_str().unwrap())
}

fn path_of(pod: &Value) -> String {
    format!("{}/{}", collection(pod, "pods"), name_of(pod))
}
