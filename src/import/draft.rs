//! The file that is being written, or one pool of it, with what there is to say about it.

use serde::Serialize;
use serde_json::{Map, Value, json};

/// Stands for a value that only the user knows. `validate` takes it for no id, name, number or switch.
pub const BLANK: &str = "<fill in>";

#[derive(Debug, Default)]
pub struct Draft {
    keys: Map<String, Value>,
    pools: Vec<Value>,
    notes: Vec<String>,
    blanks: Vec<String>,
}

impl Draft {
    /// Writes a value under a dotted path, unless it is null or an empty collection.
    pub fn set(&mut self, path: &str, value: impl Serialize) {
        let value = serde_json::to_value(value).unwrap_or_default();
        if !(value.is_null() || value == json!([]) || value == json!({})) {
            insert(&mut self.keys, path, value);
        }
    }

    pub fn get(&self, path: &str) -> Option<&Value> {
        let mut keys = path.split('.');
        let first = self.keys.get(keys.next()?)?;
        keys.try_fold(first, |value, key| value.get(key))
    }

    /// Writes a default of the other tool's where the input said nothing.
    pub fn or(&mut self, path: &str, value: impl Serialize) {
        if self.get(path).is_none() {
            self.set(path, value);
        }
    }

    /// Leaves a blank, described as `what`, if there is no value.
    pub fn require(&mut self, path: &str, what: &str) {
        if self.get(path).is_none() {
            self.set(path, BLANK);
            self.ask(path, what);
        }
    }

    /// Asks for a value without writing [`BLANK`], for a key that would take any text.
    pub fn ask(&mut self, path: &str, what: &str) {
        self.blanks.push(format!("{path}: {what}"));
    }

    /// Something that has to be looked at before an apply, though there is no key to fill in.
    pub fn check(&mut self, what: String) {
        self.blanks.push(what);
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Adds what an item of a list has to say, and gives its keys.
    pub fn absorb(&mut self, subject: &str, item: Self) -> Value {
        // Long enough for any name that is valid. Each note gets a copy.
        let subject: String = subject.chars().take(100).collect();
        self.notes.extend(item.notes.iter().map(|note| format!("{subject}: {note}")));
        self.blanks.extend(item.blanks.iter().map(|blank| format!("{subject}: {blank}")));
        Value::Object(item.keys)
    }

    pub fn add_pool(&mut self, mut pool: Self) {
        pool.require("name", "the pool's name");
        if pool.get("autoscaling.clusterAutoscaler.enabled") == Some(&json!(true)) {
            self.set("addons.clusterAutoscaler.enabled", true);
        }
        let name = pool.get("name").and_then(text).unwrap_or_default();
        let pool = self.absorb(&format!("pool {name}"), pool);
        self.pools.push(pool);
    }

    pub fn has_pools(&self) -> bool {
        !self.pools.is_empty()
    }

    /// Leaves blanks for what nodes need to know of a cluster that EKS cannot describe.
    pub fn require_api_server(&mut self) {
        self.require("apiServer.endpoint", "the API server's https:// address");
        self.require("apiServer.certificateAuthority", "certificate-authority-data from a kubeconfig");
        self.require("apiServer.serviceCIDR", "the API server's --service-cluster-ip-range");
    }

    /// The document, its notes and its blanks.
    pub fn into_parts(mut self) -> (Map<String, Value>, Vec<String>, Vec<String>) {
        if self.get("addons.clusterAutoscaler.enabled").is_some() {
            // The cluster has its own already, and an import must not install over it.
            self.set("addons.clusterAutoscaler.deploy", false);
            // Without a role, apply would make one and bind it to the service account of the one that runs.
            self.set("addons.clusterAutoscaler.iam.credentials", "IRSA");
            self.require(
                "addons.clusterAutoscaler.iam.roleArn",
                "the role that cluster-autoscaler has today; change `credentials` if it does not use IRSA",
            );
            self.note(
                "cluster-autoscaler is left as it is installed; remove `deploy: false` to have poolwright run it",
            );
        }
        insert(&mut self.keys, "worker.nodePools", self.pools.into());
        (self.keys, self.notes, self.blanks)
    }

    pub fn into_notes(self) -> Vec<String> {
        self.notes
    }
}

fn insert(map: &mut Map<String, Value>, path: &str, value: Value) {
    match path.split_once('.') {
        None => drop(map.insert(path.to_owned(), value)),
        Some((key, rest)) => {
            if let Value::Object(inner) = map.entry(key).or_insert_with(|| json!({})) {
                insert(inner, rest, value);
            }
        }
    }
}

/// How a pool refers to top-level subnets.
pub fn subnet_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Value {
    names.into_iter().map(|name| json!({ "name": name })).collect()
}

/// A scalar as it was written.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}
