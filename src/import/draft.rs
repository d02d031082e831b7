//! The file that is being written, or one pool of it, with what there is to say about it.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::remarks::Remarks;
pub use crate::config::BLANK;
use crate::config::lock::Entry;

#[derive(Debug, Default)]
pub struct Draft {
    keys: Map<String, Value>,
    pools: Vec<Value>,
    notes: Remarks,
    blanks: Remarks,
    /// For the lock file. A pool's own entry gets its name when the pool is added.
    pub locked: Vec<Entry>,
    /// Whether cluster-autoscaler has the role that poolwright makes, which no file may name.
    pub autoscaler_has_our_role: bool,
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

    pub fn unset(&mut self, path: &str) {
        remove(&mut self.keys, path);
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
        self.check(format!("{path}: {what}"));
    }

    /// Something that has to be looked at before an apply, though there is no key to fill in.
    pub fn check(&mut self, what: String) {
        self.blanks.add(what, None);
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.add(note.into(), None);
    }

    /// A note of a pool's that others may share, though each has its own `detail`.
    pub fn note_with(&mut self, detail: String, note: &str) {
        self.notes.add(note.to_owned(), Some(detail));
    }

    /// Adds what an item of a list has to say, and gives its keys.
    pub fn absorb(&mut self, subject: &str, item: Self) -> Value {
        self.notes.add_part(&short(subject), item.notes);
        self.blanks.add_part(&short(subject), item.blanks);
        Value::Object(item.keys)
    }

    /// For an item that has nothing to say.
    pub fn into_keys(self) -> Value {
        Value::Object(self.keys)
    }

    pub fn add_pool(&mut self, mut pool: Self) {
        pool.require("name", "the pool's name");
        if pool.get("autoscaling.clusterAutoscaler.enabled") == Some(&json!(true)) {
            self.set("addons.clusterAutoscaler.enabled", true);
        }
        let name = short(&pool.get("name").and_then(text).unwrap_or_default());
        self.notes.add_pool(&name, pool.notes);
        self.blanks.add_pool(&name, pool.blanks);
        self.locked.extend(pool.locked.into_iter().map(|entry| Entry { pool: name.clone(), ..entry }));
        self.pools.push(Value::Object(pool.keys));
    }

    /// Moves a key from the pools to the top of the file, if they all have the same value for it.
    pub fn hoist(&mut self, key: &str) {
        let first = self.pools.first().and_then(|pool| pool.get(key)).cloned();
        if self.pools.iter().all(|pool| pool.get(key) == first.as_ref()) {
            self.pools.iter_mut().filter_map(Value::as_object_mut).for_each(|pool| drop(pool.remove(key)));
            self.set(key, first);
        }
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
            self.or("addons.clusterAutoscaler.iam.credentials", "IRSA");
            let has_role = self.get("addons.clusterAutoscaler.iam.credentials").is_some_and(|it| it != "NodeRole");
            if has_role && !self.autoscaler_has_our_role {
                self.require(
                    "addons.clusterAutoscaler.iam.roleArn",
                    "the role that cluster-autoscaler has today; change `credentials` if it does not use IRSA",
                );
            }
            self.note(
                "cluster-autoscaler is left as it is installed; remove `deploy: false` to have poolwright run it",
            );
        }
        let count = self.pools.len();
        insert(&mut self.keys, "worker.nodePools", self.pools.into());
        (self.keys, self.notes.into_lines(count), self.blanks.into_lines(count))
    }

    pub fn into_notes(self) -> Vec<String> {
        self.notes.into_lines(self.pools.len())
    }
}

/// Long enough for any name that is valid. Each note gets a copy.
pub fn short(subject: &str) -> String {
    subject.chars().take(100).collect()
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

/// Also removes the sections that this leaves empty.
pub fn remove(map: &mut Map<String, Value>, path: &str) {
    let (step, rest) = path.split_once('.').map_or((path, None), |(step, rest)| (step, Some(rest)));
    let Some(key) = spelling(map, step).cloned() else { return };
    if let Some(rest) = rest {
        let Some(Value::Object(inner)) = map.get_mut(&key) else { return };
        remove(inner, rest);
        if !inner.is_empty() {
            return;
        }
    }
    map.remove(&key);
}

/// The key as `map` has it. eksctl takes its keys in any case.
pub fn spelling<'a>(map: &'a Map<String, Value>, key: &str) -> Option<&'a String> {
    map.get_key_value(key).map(|(key, _)| key).or_else(|| map.keys().find(|it| it.eq_ignore_ascii_case(key)))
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
