//! The pods of a case.

use serde_json::{Value, json};

use super::case::{Case, NAMESPACES};
use super::rule::Rule;
use crate::model::scheduling::{HOSTNAME, ZONE};
use crate::model::workload::TEMPLATE_HASH;

/// The RuntimeClass that has an overhead.
pub const SANDBOX: &str = "sandbox";

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn container(name: &str, millicores: i64) -> Value {
    json!({ "name": name, "image": "none", "resources": { "requests": { "cpu": format!("{millicores}m") } } })
}

fn test(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({ "key": key, "operator": operator, "values": values })
}

impl Case {
    pub(super) fn add_pods(&mut self) {
        self.template = self.moving_pod();
        let crowded =
            [Rule::Requests, Rule::InitContainer, Rule::Sidecar, Rule::Overhead].iter().any(|it| self.has(*it));
        for node in 0..self.nodes.len() {
            let counts: &[u8] = match node {
                0 => &[0, 0, 0, 1],
                _ if self.has(Rule::Spread) => &[0, 1, 1, 2, 2, 3],
                _ => &[0, 1, 1, 1, 2, 2],
            };
            for _ in 0..self.pick(counts) {
                let millicores = if crowded { self.pick(&[500, 750, 1000, 1250]) } else { 100 };
                let resident = self.resident(node, millicores);
                self.residents.push(resident);
            }
        }
    }

    fn app(&self, name: &str) -> String {
        format!("{}-{name}", self.name)
    }

    fn moving_pod(&mut self) -> Value {
        self.main_millicores =
            if self.has(Rule::Requests) { self.pick(&[500, 1000, 1250, 1500]) } else { self.pick(&[250, 500]) };
        let mut main = container("main", self.main_millicores);
        let mut spec = json!({ "nodeSelector": { "case": self.name } });
        if self.has(Rule::Requests) {
            // A limit with no request is the request too.
            let (memory, device) = (json!({ "memory": "3584Mi" }), json!({ "example.com/device": "1" }));
            main["resources"]["limits"] = self.pick(&[json!({}), memory, device]);
        }
        let mut init = Vec::new();
        if self.has(Rule::Sidecar) {
            let mut sidecar = container("sidecar", self.pick(&[500, 750, 1000]));
            sidecar["restartPolicy"] = json!("Always");
            init.push(sidecar);
        }
        if self.has(Rule::InitContainer) || (self.has(Rule::Sidecar) && self.chance(40)) {
            init.push(container("init", self.pick(&[750, 1000, 1500])));
        }
        // A sidecar adds only to the init containers that come after it.
        self.dice.shuffle(&mut init);
        spec["initContainers"] = json!(init);
        if self.has(Rule::Overhead) {
            spec["runtimeClassName"] = json!(SANDBOX);
        }
        if self.has(Rule::NodeAffinity) {
            let terms = Vec::from_iter((0..self.pick(&[1, 1, 2])).map(|_| self.node_term()));
            spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] = json!(terms);
        }
        if self.has(Rule::Taints) && self.chance(70) {
            let mut toleration =
                self.pick(&[json!({ "operator": "Exists" }), json!({ "value": "db" }), json!({ "value": "web" })]);
            toleration["key"] = json!(self.pick(&["dedicated", "dedicated", "other"]));
            toleration["effect"] = json!(self.pick(&["", "NoSchedule", "NoExecute"]));
            spec["tolerations"] = json!([toleration]);
        }
        if self.has(Rule::HostPorts) {
            main["ports"] = self.ports();
        }
        for (rule, field) in [(Rule::Affinity, "podAffinity"), (Rule::AntiAffinity, "podAntiAffinity")] {
            if self.has(rule) {
                let terms = Vec::from_iter((0..self.pick(&[1, 1, 2])).map(|_| self.term_for_an_app()));
                spec["affinity"][field][REQUIRED] = json!(terms);
            }
        }
        if self.has(Rule::Spread) {
            let zone = self.own_zone_key();
            let keys = self.pick(&[vec![HOSTNAME], vec![HOSTNAME], vec![&zone], vec![&zone], vec![&zone, HOSTNAME]]);
            spec["topologySpreadConstraints"] = keys.into_iter().map(|key| self.spread(key)).collect();
        }
        if self.has(Rule::VolumeAffinity) || self.has(Rule::AttachLimit) {
            let restricted = self.has(Rule::VolumeAffinity);
            spec["volumes"] = (0..self.pick(&[1, 1, 2])).map(|_| self.volume(NAMESPACES[0], restricted)).collect();
        }
        spec["containers"] = json!([main]);
        let labels = json!({ "app": self.app("web"), TEMPLATE_HASH: "new", "shunned": self.name, "role": "moving" });
        json!({ "metadata": { "namespace": NAMESPACES[0], "labels": labels }, "spec": spec })
    }

    fn resident(&mut self, node: usize, millicores: i64) -> Value {
        let namespace = NAMESPACES[usize::from(self.chance(15))];
        let app = if self.chance(if self.has(Rule::Spread) { 90 } else { 50 }) { "web" } else { "db" };
        let mut labels = json!({ "app": self.app(app), TEMPLATE_HASH: self.pick(&["new", "new", "old"]) });
        if node > 0 && self.chance(7) {
            labels["terminating"] = json!("true");
        }
        let mut main = container("main", millicores);
        main["resources"]["requests"]["memory"] = json!(self.pick(&["256Mi", "512Mi", "1G"]));
        let mut spec = json!({ "nodeName": self.node_name(node), "tolerations": [{ "operator": "Exists" }] });
        if self.has(Rule::HostPorts) {
            main["ports"] = self.ports();
        }
        if self.has(Rule::OthersAntiAffinity) && self.chance(70) {
            let selector = json!({ "matchLabels": { "shunned": self.name } });
            spec["affinity"]["podAntiAffinity"][REQUIRED] = json!([self.term(&selector)]);
        }
        if self.has(Rule::AttachLimit) {
            spec["volumes"] = json!([self.volume(namespace, false)]);
        }
        spec["containers"] = json!([main]);
        let name = format!("{}-r{}", self.name, self.residents.len());
        json!({ "metadata": { "name": name, "namespace": namespace, "labels": labels }, "spec": spec })
    }

    fn node_term(&mut self) -> Value {
        let (zone, node) = (format!("{}-a", self.name), self.node_name(1));
        let tests = [
            test("disk", "In", &["ssd"]),
            test("disk", "NotIn", &["ssd"]),
            test("generation", "Gt", &["5"]),
            test("generation", "Lt", &["5"]),
            test(ZONE, "In", &[&zone]),
            test(ZONE, "Exists", &[]),
            test(ZONE, "DoesNotExist", &[]),
        ];
        if self.chance(15) {
            return json!({ "matchFields": [test("metadata.name", self.pick(&["In", "NotIn"]), &[&node])] });
        }
        json!({ "matchExpressions": Vec::from_iter((0..self.pick(&[1, 1, 2])).map(|_| self.pick(&tests))) })
    }

    fn ports(&mut self) -> Value {
        let (port, protocol) = (self.pick(&[80, 80, 80, 80, 81]), self.pick(&["TCP", "TCP", "TCP", "TCP", "UDP"]));
        let address = self.pick(&["", "", "0.0.0.0", "192.0.2.1", "192.0.2.2"]);
        json!([{ "containerPort": port, "hostPort": port, "protocol": protocol, "hostIP": address }])
    }

    fn term_for_an_app(&mut self) -> Value {
        let (web, db) = (self.app("web"), self.app("db"));
        let apps = self.pick(&[vec![web.as_str()], vec![&db], vec![&web, &db]]);
        let mut term = self.term(&json!({ "matchExpressions": [test("app", "In", &apps)] }));
        if self.chance(15) {
            term[self.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!([TEMPLATE_HASH]);
        }
        term
    }

    fn term(&mut self, selector: &Value) -> Value {
        let mut term = json!({ "topologyKey": self.pick(&[HOSTNAME, ZONE]), "labelSelector": selector });
        let namespace = self.pick(&NAMESPACES);
        match self.dice.u8(..12) {
            0 => term["namespaces"] = json!([namespace]),
            1 => term["namespaces"] = json!(NAMESPACES),
            2 => term["namespaceSelector"] = json!({}),
            3 => term["namespaceSelector"] = json!({ "matchLabels": { "kubernetes.io/metadata.name": namespace } }),
            4 => term["namespaceSelector"] = json!({ "matchLabels": { "team": namespace } }),
            _ => {}
        }
        term
    }

    fn spread(&mut self, key: &str) -> Value {
        let app = if self.chance(90) { self.app("web") } else { self.app("db") };
        let mut spread = json!({
            "topologyKey": key,
            "maxSkew": self.pick(&[1, 1, 1, 2]),
            "whenUnsatisfiable": if self.chance(95) { "DoNotSchedule" } else { "ScheduleAnyway" },
            "labelSelector": if self.chance(96) { json!({ "matchLabels": { "app": app } }) } else { json!({}) },
            "nodeAffinityPolicy": self.pick(&[None, None, Some("Honor"), Some("Ignore")]),
            "nodeTaintsPolicy": self.pick(&[None, None, Some("Honor"), Some("Ignore")]),
        });
        if spread["whenUnsatisfiable"] == "DoNotSchedule" && self.chance(25) {
            spread["minDomains"] = json!(self.pick(&[2, 3, 4]));
        }
        if self.chance(20) {
            spread["matchLabelKeys"] = json!([TEMPLATE_HASH]);
        }
        spread
    }
}
