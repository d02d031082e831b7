//! What a pod requires of the pods around it.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1 as api;

use crate::k8s::quantity::count;
use crate::k8s::selector;
use crate::model::labels::{LabelTest, Labels, Selector};
use crate::model::scheduling::{AffinityTerm, Constraints, HostPort, Spread};

pub fn of(spec: &api::PodSpec, namespace: &str, labels: &Labels) -> Constraints {
    let affinity = spec.affinity.as_ref();
    let terms = |terms: Option<&Vec<api::PodAffinityTerm>>| {
        terms.into_iter().flatten().map(|it| term(it, namespace, labels)).collect()
    };
    let spreads = spec.topology_spread_constraints.iter().flatten();
    Constraints {
        host_ports: host_ports(spec),
        affinity: terms(
            affinity
                .and_then(|it| it.pod_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()),
        ),
        anti_affinity: terms(affinity.and_then(|it| {
            it.pod_anti_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
        })),
        spread: spreads.filter(|it| it.when_unsatisfiable != "ScheduleAnyway").map(|it| spread(it, labels)).collect(),
        opaque: opaque(spec),
    }
}

/// An init container holds its ports only if it is a sidecar.
fn host_ports(spec: &api::PodSpec) -> Vec<HostPort> {
    let sidecars = spec.init_containers.iter().flatten().filter(|it| it.restart_policy.as_deref() == Some("Always"));
    let host_port = |port: &api::ContainerPort| {
        let implied = (spec.host_network == Some(true)).then_some(port.container_port);
        Some(HostPort {
            // To the scheduler `::` is an address like any other.
            ip: port.host_ip.clone().filter(|ip| !ip.is_empty() && ip != "0.0.0.0"),
            protocol: port.protocol.clone().unwrap_or_else(|| "TCP".to_owned()),
            port: port.host_port.filter(|number| *number > 0).or(implied)?,
        })
    };
    sidecars.chain(&spec.containers).flat_map(|it| it.ports.iter().flatten()).filter_map(host_port).collect()
}

fn term(term: &api::PodAffinityTerm, namespace: &str, labels: &Labels) -> AffinityTerm {
    let mut namespaces: BTreeSet<String> = term.namespaces.iter().flatten().cloned().collect();
    if namespaces.is_empty() && term.namespace_selector.is_none() {
        namespaces.insert(namespace.to_owned());
    }
    let selector = (term.label_selector.clone().map(selector::of_labels))
        .map(|it| narrowed(it, &term.match_label_keys, labels, LabelTest::In))
        .map(|it| narrowed(it, &term.mismatch_label_keys, labels, LabelTest::NotIn));
    AffinityTerm {
        topology_key: term.topology_key.clone(),
        selector,
        namespaces,
        namespace_selector: term.namespace_selector.clone().map(selector::of_labels),
    }
}

fn spread(spread: &api::TopologySpreadConstraint, labels: &Labels) -> Spread {
    let selector = spread.label_selector.clone().map(selector::of_labels);
    Spread {
        topology_key: spread.topology_key.clone(),
        max_skew: count(spread.max_skew),
        min_domains: count(spread.min_domains.unwrap_or(1)),
        selector: selector.map(|it| narrowed(it, &spread.match_label_keys, labels, LabelTest::In)),
        honors_affinity: spread.node_affinity_policy.as_deref() != Some("Ignore"),
        honors_taints: spread.node_taints_policy.as_deref() == Some("Honor"),
    }
}

/// Tests each of `keys` against the pod's own value. Newer API servers have done so already, though not in templates.
fn narrowed(
    mut selector: Selector,
    keys: &Option<Vec<String>>,
    labels: &Labels,
    test: fn(BTreeSet<String>) -> LabelTest,
) -> Selector {
    for (key, value) in keys.iter().flatten().filter_map(|key| labels.get_key_value(key)) {
        let entry = (key.clone(), test([value.clone()].into()));
        if !selector.0.contains(&entry) {
            selector.0.push(entry);
        }
    }
    selector
}

fn opaque(spec: &api::PodSpec) -> Option<String> {
    if let Some(name) = spec.scheduler_name.as_deref().filter(|name| !["", "default-scheduler"].contains(name)) {
        return Some(format!("it uses the scheduler {name}"));
    }
    if let Some(claim) = spec.resource_claims.iter().flatten().next() {
        return Some(format!("it has the resource claim {}", claim.name));
    }
    if let Some(gate) = spec.scheduling_gates.iter().flatten().next() {
        return Some(format!("it has the scheduling gate {}", gate.name));
    }
    if let Some(disk) = spec.volumes.iter().flatten().find(|volume| is_disk(volume)) {
        return Some(format!("its volume {} is a disk with no claim", disk.name));
    }
    let mut operators = spec.tolerations.iter().flatten().filter_map(|it| it.operator.as_deref());
    let unknown = operators.find(|operator| !["", "Equal", "Exists"].contains(operator));
    unknown.map(|operator| format!("it has a toleration with the operator {operator}"))
}

/// Whether `volume` is an inline disk. Such disks restrict scheduling, but have no PersistentVolume to say how.
fn is_disk(volume: &api::Volume) -> bool {
    volume.aws_elastic_block_store.is_some()
        || volume.gce_persistent_disk.is_some()
        || volume.azure_disk.is_some()
        || volume.cinder.is_some()
        || volume.iscsi.is_some()
        || volume.rbd.is_some()
        || volume.portworx_volume.is_some()
        || volume.vsphere_volume.is_some()
}
