//! How a pool's boot keys differ from what the user data of another tool says. That text can hold secrets, so the only
//! values that are shown are labels, taints, switches and small numbers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::diff;
use crate::model::live::BootKeys;

/// A longer number could be a secret.
const MOST_DIGITS: usize = 5;

/// One line for each difference. `keys` is `None` if either user data could not be read as keys.
pub fn differences(keys: Option<&[BootKeys; 2]>) -> Vec<String> {
    let Some(keys) = keys else {
        return vec!["it cannot be compared key by key; read both with --show-user-data".to_owned()];
    };
    let both = |key: &str| keys.each_ref().map(|side| side.get(key).unwrap_or(&Value::Null));
    let mut lines = Vec::new();
    for (key, [before, after]) in
        [("nodeLabels", both("nodeLabels").map(labels)), ("taints", both("taints").map(taints))]
    {
        lines.extend(before.difference(&after).map(|item| format!("{key}: - {item}")));
        lines.extend(after.difference(&before).map(|item| format!("{key}: + {item}")));
    }
    let [before, after] = both("kubelet.flags").map(flags);
    let mut fields = diff::fields("kubelet.flags", &before, &after);
    for key in ["kubelet.config", "bottlerocket.settings"] {
        let [before, after] = both(key).map(switches_as_text);
        fields.extend(diff::fields(key, &before, &after));
    }
    let [before, after] = both("preBootstrapCommands");
    fields.extend(diff::field("preBootstrapCommands", before, after));
    lines.extend(fields.iter().map(|it| format!("{}: {} → {}", it.path, shown(&it.before), shown(&it.after))));
    if lines.is_empty() {
        lines.push("the labels, taints, settings and commands are the same".to_owned());
    }
    lines
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn labels(labels: &Value) -> BTreeSet<String> {
    labels.as_object().into_iter().flatten().map(|(key, value)| format!("{key}={}", text(value))).collect()
}

fn taints(taints: &Value) -> BTreeSet<String> {
    let taint = |it: &Value| format!("{}={}:{}", text(&it["key"]), text(&it["value"]), text(&it["effect"]));
    taints.as_array().into_iter().flatten().map(taint).collect()
}

/// Values by name. The last of a name wins, as in kubelet.
fn flags(flags: &Value) -> BTreeMap<&str, &str> {
    let flags = flags.as_array().into_iter().flatten().map(text);
    let split = |flag| match str::strip_prefix(flag, "--") {
        Some(flag) => flag.split_once('=').unwrap_or((flag, "true")),
        None => ("(no name)", flag),
    };
    flags.map(split).collect()
}

/// Here `false` and `[]` are settings, which a diff would take for unset.
fn switches_as_text(value: &Value) -> Value {
    match value {
        Value::Object(map) => map.iter().map(|(key, inner)| (key.clone(), switches_as_text(inner))).collect(),
        Value::Bool(_) | Value::Array(_) => json!(value.to_string()),
        other => other.clone(),
    }
}

fn shown(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let number = ["%", "Ki", "Mi", "Gi", "m", "s"].iter().find_map(|unit| text.strip_suffix(unit)).unwrap_or(&text);
    let is_small = (1..=MOST_DIGITS).contains(&number.len()) && number.bytes().all(|it| it.is_ascii_digit());
    if value.is_null() || *value == json!([]) {
        "(none)".to_owned()
    } else if is_small || ["true", "false", "[]"].contains(&text.as_str()) {
        text
    } else {
        "(hidden)".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_difference_is_named_and_no_text_is_quoted() {
        let before = BootKeys::from([
            ("nodeLabels", json!({"team": "a", "same": ""})),
            ("taints", json!([{"key": "gpu", "effect": "NoSchedule"}, {"key": "old", "effect": "NoExecute"}])),
            ("kubelet.flags", json!(["--max-pods=58", "--token=hunter2", "hunter2"])),
            ("kubelet.config", json!({"failSwapOn": false, "kubeReserved": {"memory": "500Mi"}, "pin": 12_345_678})),
            ("preBootstrapCommands", json!(["login hunter2"])),
        ]);
        let after = BootKeys::from([
            ("nodeLabels", json!({"team": "b", "same": ""})),
            ("taints", json!([{"key": "gpu", "value": "", "effect": "NoSchedule"}])),
            ("kubelet.flags", json!(["--max-pods=110"])),
            ("preBootstrapCommands", json!([])),
        ]);
        let expected = [
            "nodeLabels: - team=a",
            "nodeLabels: + team=b",
            "taints: - old=:NoExecute",
            "kubelet.flags.(no name): (hidden) → (none)",
            "kubelet.flags.max-pods: 58 → 110",
            "kubelet.flags.token: (hidden) → (none)",
            "kubelet.config.failSwapOn: false → (none)",
            "kubelet.config.kubeReserved.memory: 500Mi → (none)",
            "kubelet.config.pin: (hidden) → (none)",
            "preBootstrapCommands: (hidden) → (none)",
        ];
        assert_eq!(differences(Some(&[before, after])), expected);
    }
}
