//! What user data says of a node, in the terms of a pool's keys.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::Read;
use crate::config::file::Family;
use crate::desired::cluster::Cluster;

#[derive(Default)]
pub struct Node {
    pub family: Family,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Value>,
    pub flags: Vec<String>,
    pub config: Map<String, Value>,
    pub settings: Map<String, Value>,
    pub commands: Vec<String>,
    pub notes: Vec<String>,
}

impl Node {
    pub fn of(family: Family) -> Self {
        Self { family, ..Self::default() }
    }

    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Reads kubelet's arguments, which reach it as one line.
    pub fn read_flags(&mut self, line: &str) -> Read<()> {
        let words = shlex::split(line).filter(|_| !line.contains(['\\', '#', '$', '`']));
        let mut words = words.ok_or("kubelet's arguments cannot be told from the text alone")?.into_iter().peekable();
        while let Some(word) = words.next() {
            let (name, value) = match word.split_once('=') {
                Some((name, value)) => (name, Some(value.to_owned())),
                None => (word.as_str(), words.next_if(|next| !next.starts_with('-'))),
            };
            let items = || value.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|it| !it.is_empty());
            match name.replace('_', "-").as_str() {
                "--node-labels" => {
                    let pairs = items().map(|item| item.split_once('=').unwrap_or((item, "")));
                    self.labels.extend(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
                }
                // Unlike labels, taints do not add up: the last flag wins.
                "--register-with-taints" => self.taints = items().map(taint).collect::<Read<_>>()?,
                _ => self.flags.push(value.map_or_else(|| name.to_owned(), |value| format!("{name}={value}"))),
            }
        }
        Ok(())
    }

    pub fn has_flag(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.split('=').next() == Some(name))
    }

    /// Refuses user data that joins anything but `cluster`, since a family takes these from EKS.
    pub fn join(&mut self, cluster: &Cluster, given: &Joined) -> Read<()> {
        let differs = |given: Option<&str>, known: &str| {
            let given = given.unwrap_or_default().trim_end_matches('/');
            !given.is_empty() && !known.is_empty() && !given.eq_ignore_ascii_case(known.trim_end_matches('/'))
        };
        if given.name != Some(cluster.name) {
            return Err(format!("it does not join cluster {}", cluster.name));
        }
        if differs(given.endpoint, cluster.endpoint) {
            return Err("it reaches the API server at another address than EKS gives".into());
        }
        if differs(given.service_cidr, cluster.service_cidr) {
            return Err("it has another service range than EKS gives".into());
        }
        let authority = given.authority.map(|text| text.split_whitespace().collect::<String>());
        if differs(authority.as_deref(), &cluster.certificate_authority) {
            self.note("new nodes trust the certificate authority that EKS gives, and the user data has another");
        }
        Ok(())
    }

    /// By their paths in a pool.
    pub fn keys(&self) -> [(&'static str, Value); 7] {
        [
            ("image.family", json!(self.family)),
            ("nodeLabels", json!(self.labels)),
            ("taints", json!(self.taints)),
            ("kubelet.flags", json!(self.flags)),
            ("kubelet.config", json!(self.config)),
            ("bottlerocket.settings", json!(self.settings)),
            ("preBootstrapCommands", json!(self.commands)),
        ]
    }
}

/// What user data says of its cluster.
pub struct Joined<'a> {
    pub name: Option<&'a str>,
    pub endpoint: Option<&'a str>,
    pub authority: Option<&'a str>,
    pub service_cidr: Option<&'a str>,
}

/// Reads `key=value:Effect` or `key:Effect`.
pub fn taint(text: &str) -> Read<Value> {
    let (pair, effect) = text.rsplit_once(':').ok_or("one of its taints has no effect")?;
    Ok(match pair.split_once('=').unwrap_or((pair, "")) {
        (key, "") => json!({"key": key, "effect": effect}),
        (key, value) => json!({"key": key, "value": value, "effect": effect}),
    })
}

/// Whether `given`, an address or a list of them, is what poolwright tells nodes anyway.
pub fn is_usual_dns(cluster: &Cluster, given: &Value) -> bool {
    cluster.dns_address().is_some_and(|usual| *given == json!(usual) || *given == json!([usual]))
}
