//! A few nodes with their pods and volumes, and one pod that has to leave the first node.
//!
//! Cases share a cluster. Each has its own names, labels and zones, and its pod selects only its own nodes.

use std::collections::BTreeSet;
use std::fmt;

use fastrand::Rng;
use serde_json::{Value, json};

use super::rule::Rule;
use crate::model::cluster::CORDON_TAINT;
use crate::model::scheduling::{HOSTNAME, ZONE};
use crate::rollout::placement::Move;

/// The moving pod is in the first.
pub const NAMESPACES: [&str; 2] = ["shop", "bank"];
pub const DRIVER: &str = "disks.example.com";

pub struct Case {
    pub name: String,
    pub rules: BTreeSet<Rule>,
    pub how: Move,
    /// Each node's manifest and its CSINode's, if it has one.
    pub nodes: Vec<(Value, Option<Value>)>,
    /// A node that is created only after the case has been judged.
    pub coming: Option<Coming>,
    /// Each PersistentVolume with its claim.
    pub volumes: Vec<(Value, Value)>,
    /// The pods that stay. Those with the label `terminating` are deleted, and with no kubelet they never go.
    pub residents: Vec<Value>,
    /// The pod that moves, without a name or a node.
    pub template: Value,
    pub main_millicores: i64,
    pub(super) dice: Rng,
}

pub struct Coming {
    pub name: String,
    pub zone: String,
    pub node: (Value, Option<Value>),
    pub daemon_set: Value,
}

impl Case {
    pub fn generate(seed: u64) -> Self {
        let mut dice = Rng::with_seed(seed);
        // Spread has the most corners, so it is the main rule more often.
        let main = Rule::ALL.get(seed as usize % (Rule::ALL.len() + 4)).copied().unwrap_or(Rule::Spread);
        let mut case = Self {
            name: format!("c{seed}"),
            rules: Rule::ALL.into_iter().filter(|rule| *rule == main || dice.u8(..100) < 7).collect(),
            how: if dice.u8(..4) == 0 { Move::Surge } else { Move::Evict },
            nodes: Vec::new(),
            coming: None,
            volumes: Vec::new(),
            residents: Vec::new(),
            template: Value::Null,
            main_millicores: 0,
            dice,
        };
        case.add_nodes();
        case.add_pods();
        case
    }

    pub fn old_node(&self) -> String {
        self.node_name(0)
    }

    pub fn old_pod(&self) -> String {
        format!("{}-old", self.name)
    }

    pub fn stand_in(&self) -> String {
        format!("{}-new", self.name)
    }

    pub fn node_name(&self, number: usize) -> String {
        format!("{}-n{number}", self.name)
    }

    /// Only this case's nodes have it, so the others are no domains even for a spread that ignores node affinity.
    pub fn own_zone_key(&self) -> String {
        format!("{}.example.com/zone", self.name)
    }

    pub fn has(&self, rule: Rule) -> bool {
        self.rules.contains(&rule)
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.dice.u8(..100) < percent
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.dice.usize(..choices.len())].clone()
    }

    fn any_zone(&mut self) -> String {
        let letter = self.pick(&["a", "a", "b", "b", "c"]);
        format!("{}-{letter}", self.name)
    }

    fn add_nodes(&mut self) {
        let zone = self.any_zone();
        let old = self.node(0, Some(&zone));
        if self.has(Rule::DaemonSets) {
            self.coming = Some(self.coming_like(&old));
        }
        self.nodes.push(old);
        let others = if self.coming.is_some() { self.pick(&[0, 0, 1]) } else { self.pick(&[1, 1, 2, 2, 3]) };
        for number in 1..=others {
            let zone = Some(self.any_zone()).filter(|_| self.chance(94));
            let node = self.node(number, zone.as_deref());
            self.nodes.push(node);
        }
    }

    fn node(&mut self, number: usize, zone: Option<&str>) -> (Value, Option<Value>) {
        let name = self.node_name(number);
        let (disk, generation) = (self.pick(&["ssd", "hdd"]), self.pick(&["4", "5", "6"]));
        let mut labels = json!({ "case": self.name, HOSTNAME: name, "disk": disk, "generation": generation });
        if let Some(zone) = zone {
            labels[ZONE] = json!(zone);
            labels[self.own_zone_key()] = json!(zone);
        }
        let cordoned = number == 0 || self.chance(6);
        let mut taints = Vec::from_iter(cordoned.then(|| json!({ "key": CORDON_TAINT, "effect": "NoSchedule" })));
        if number > 0 && self.chance(if self.has(Rule::Taints) { 85 } else { 6 }) {
            let effect = self.pick(&["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]);
            taints.push(json!({ "key": "dedicated", "value": self.pick(&["db", "web"]), "effect": effect }));
        }
        let (pods, devices) =
            if self.has(Rule::Requests) { (self.pick(&[2, 20, 20]), self.pick(&[0, 1])) } else { (20, 1) };
        let room =
            json!({ "cpu": "2", "memory": "4Gi", "pods": pods.to_string(), "example.com/device": devices.to_string() });
        let status =
            json!({ "capacity": room, "allocatable": room, "conditions": [{ "type": "Ready", "status": "True" }] });
        let spec = json!({ "unschedulable": cordoned, "taints": taints });
        let csi_node = self.has(Rule::AttachLimit).then(|| {
            let limit =
                self.pick(&[Some(1), Some(1), Some(2), Some(2), Some(3), None]).map(|it| json!({ "count": it }));
            let driver = json!({ "name": DRIVER, "nodeID": name, "allocatable": limit });
            json!({ "metadata": { "name": name }, "spec": { "drivers": [driver] } })
        });
        (json!({ "metadata": { "name": name, "labels": labels }, "spec": spec, "status": status }), csi_node)
    }

    fn coming_like(&mut self, old: &(Value, Option<Value>)) -> Coming {
        let (name, zone) = (format!("{}-coming", self.name), self.any_zone());
        let (mut node, mut csi_node) = old.clone();
        node["spec"] = json!({ "taints": [] });
        for (key, value) in [(HOSTNAME, &name), (ZONE, &zone), (&self.own_zone_key(), &zone)] {
            node["metadata"]["labels"][key] = json!(value);
        }
        for manifest in [&mut node].into_iter().chain(&mut csi_node) {
            manifest["metadata"]["name"] = json!(name);
        }
        // It can be a partner, unless the old pod's anti-affinity would keep it from starting.
        let app = if self.has(Rule::AntiAffinity) { "agent" } else { "db" };
        let labels = json!({ "app": format!("{}-{app}", self.name), "role": "daemon" });
        let requests = json!({ "cpu": self.pick(&["500m", "1500m", "1800m", "2"]) });
        let container = json!({ "name": "main", "image": "none", "resources": { "requests": requests } });
        let spec = json!({ "containers": [container], "nodeSelector": { HOSTNAME: name } });
        let template = json!({ "metadata": { "labels": labels }, "spec": spec });
        let spec = json!({ "selector": { "matchLabels": labels }, "template": template });
        Coming {
            name,
            zone,
            node: (node, csi_node),
            daemon_set: json!({ "metadata": { "name": self.name }, "spec": spec }),
        }
    }

    /// Adds a volume and its claim, and gives what a pod lists to use it.
    pub fn volume(&mut self, namespace: &str, restricted: bool) -> Value {
        let name = format!("{}-v{}", self.name, self.volumes.len());
        // The scheduler would bind a second pod to a volume with one writer, though it could not start.
        let modes =
            [if self.how == Move::Surge { "ReadWriteMany" } else { self.pick(&["ReadWriteOnce", "ReadWriteOncePod"]) }];
        let size = json!({ "storage": "1Gi" });
        let csi = json!({ "driver": self.pick(&[DRIVER, DRIVER, DRIVER, "files.example.com"]), "volumeHandle": name });
        let mut volume =
            json!({ "metadata": { "name": name }, "spec": { "capacity": size, "accessModes": modes, "csi": csi } });
        let (one, other) = (self.any_zone(), self.any_zone());
        let term = |key: &str, value: &str| json!({ "matchExpressions": [{ "key": key, "operator": "In", "values": [value] }] });
        let terms = match restricted.then(|| self.dice.u8(..8)) {
            None => vec![],
            Some(0) => vec![term(HOSTNAME, &self.old_node())],
            Some(1) => vec![term(ZONE, &one), term(ZONE, &other)],
            Some(2) => {
                volume["metadata"]["labels"] = json!({ ZONE: format!("{one}__{other}") });
                vec![]
            }
            Some(_) => vec![term(&self.own_zone_key(), &one)],
        };
        if !terms.is_empty() {
            volume["spec"]["nodeAffinity"] = json!({ "required": { "nodeSelectorTerms": terms } });
        }
        let spec = json!({ "volumeName": name, "accessModes": modes, "resources": { "requests": size } });
        self.volumes.push((volume, json!({ "metadata": { "name": name, "namespace": namespace }, "spec": spec })));
        json!({ "name": name, "persistentVolumeClaim": { "claimName": name } })
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let coming = self.coming.as_ref().map(|coming| (&coming.node, &coming.daemon_set));
        let objects = json!({
            "pod": self.template, "nodes": self.nodes, "coming": coming, "residents": self.residents, "volumes": self.volumes,
        });
        write!(f, "case {}, {:?} with {:?}: {objects}", self.name, self.how, self.rules)
    }
}
