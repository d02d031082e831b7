//! Two values of one shape to the fields in which they differ.
//!
//! The comparison walks the values' serialised form, so a field added to a spec is compared without
//! anybody having to remember it.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use crate::model::iam::PolicyDocument;
use crate::model::plan::Field;

/// The leaves that differ, under `prefix`. A list is one leaf, and an empty one is the same as none.
pub fn fields(prefix: &str, before: &impl Serialize, after: &impl Serialize) -> Vec<Field> {
    let mut found = Vec::new();
    let (before, after) = (to_value(before), to_value(after));
    walk(prefix, &before, &after, &mut found);
    found
}

/// One field, if its two values differ.
pub fn field(path: &str, before: &impl Serialize, after: &impl Serialize) -> Option<Field> {
    leaf(path, &to_value(before), &to_value(after))
}

/// A text that is best shown line by line, if it differs.
pub fn document(path: &str, before: Option<&str>, after: Option<&str>) -> Option<Field> {
    field(path, &before, &after).map(|field| Field { document: true, ..field })
}

/// A policy's normalised text, if its meaning differs.
pub fn policy(path: &str, before: &PolicyDocument, after: &PolicyDocument) -> Option<Field> {
    let text = |policy: &PolicyDocument| (!policy.is_empty()).then(|| policy.to_text());
    if before == after { None } else { document(path, text(before).as_deref(), text(after).as_deref()) }
}

fn to_value(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

fn walk(path: &str, before: &Value, after: &Value, found: &mut Vec<Field>) {
    if before == after {
        return;
    }
    if !before.is_object() && !after.is_object() {
        found.extend(leaf(path, before, after));
        return;
    }
    let keys: BTreeSet<&String> =
        [before, after].into_iter().filter_map(Value::as_object).flat_map(|o| o.keys()).collect();
    for key in keys {
        let inner = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        walk(&inner, &before[key], &after[key], found);
    }
}

fn leaf(path: &str, before: &Value, after: &Value) -> Option<Field> {
    let unset = |value: &Value| value.is_null() || value == false || value.as_array().is_some_and(Vec::is_empty);
    (before != after && !(unset(before) && unset(after))).then(|| Field {
        path: path.to_owned(),
        before: before.clone(),
        after: after.clone(),
        replaces_nodes: false,
        document: false,
        keys: Vec::new(),
        before_name: None,
        after_name: None,
    })
}

#[cfg(test)]
mod tests;
