//! Amazon Linux 2023: a `NodeConfig` for nodeadm, which starts kubelet at each boot once cloud-init has ended.

use serde_json::{Map, Value, json};

use super::mime::{self, Part};
use super::shell::{self, Script};
use super::{Cluster, kubelet_flags, reserved_memory};
use crate::config::file::Pool;
use crate::model::facts::Facts;

/// Without the image's three modules for PowerVM and RightScale, which later releases of cloud-init do not have.
const FINAL_MODULES: &[&str] = &[
    "write-files-deferred",
    "puppet",
    "chef",
    "mcollective",
    "salt-minion",
    "scripts-vendor",
    "scripts-per-once",
    "scripts-per-boot",
    "scripts-per-instance",
    shell::SCRIPTS_AT_EVERY_BOOT,
    "ssh-authkey-fingerprints",
    "keys-to-console",
    "install-hotplug",
    "phone-home",
    "final-message",
    "power-state-change",
];

const KUBELET_CONFIG: &str = "/etc/kubernetes/kubelet/config.json";

/// What YAML 1.1, which nodeadm reads, does not take for a string.
const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

/// nodeadm starts kubelet even if the script fails, so the script always waits at the gate before it exits.
const STEPS: &str = "prepare\nprepared=$?\nwait_for_service\nexit \"$prepared\"\n";

pub fn render(cluster: &Cluster, pool: &Pool, facts: &Facts) -> String {
    let mut parts = vec![Part { content_type: "application/node.eks.aws", body: node_config(cluster, pool, facts) }];
    let steps = reserved_memory::steps(pool, KUBELET_CONFIG) + STEPS;
    let script = Script { final_modules: FINAL_MODULES, interpreter: "bash -o errexit", steps: &steps };
    parts.extend(shell::parts(pool, &script));
    mime::multipart(&parts)
}

fn node_config(cluster: &Cluster, pool: &Pool, facts: &Facts) -> String {
    let flags: Vec<_> = kubelet_flags(pool).into_iter().chain(reserved_memory::flag(pool, facts)).collect();
    let kubelet = [("config", json!(pool.kubelet.config)), ("flags", json!(flags))];
    let kubelet: Value = kubelet.into_iter().filter(|(_, value)| has_items(value)).collect();
    let mut spec = Map::from_iter([(
        "cluster".to_owned(),
        json!({
            "name": cluster.name,
            "apiServerEndpoint": cluster.endpoint,
            "certificateAuthority": cluster.certificate_authority,
            "cidr": cluster.service_cidr,
        }),
    )]);
    spec.extend(has_items(&kubelet).then(|| ("kubelet".to_owned(), kubelet)));
    let mut spec = Value::Object(spec);
    spec.sort_all_objects();
    format!("apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:{}", yaml(&spec, "  "))
}

fn has_items(value: &Value) -> bool {
    value.as_array().is_some_and(|items| !items.is_empty()) || value.as_object().is_some_and(|map| !map.is_empty())
}

/// What follows a `key:` or a `-`. There is a line for each scalar, so that plans show small diffs, and every string
/// is quoted, so that no YAML version reads it as anything else.
fn yaml(value: &Value, indent: &str) -> String {
    let line = |lead: String, inner: &Value| format!("{indent}{lead}{}", yaml(inner, &format!("{indent}  ")));
    let lines: String = match value {
        Value::Object(map) if !map.is_empty() => map.iter().map(|(name, inner)| line(key(name) + ":", inner)).collect(),
        Value::Array(items) if !items.is_empty() => items.iter().map(|item| line("-".to_owned(), item)).collect(),
        Value::String(text) => return format!(" {}\n", quoted(text)),
        _ => return format!(" {value}\n"),
    };
    format!("\n{lines}")
}

fn key(name: &str) -> String {
    let word = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|character| character.is_ascii_alphanumeric())
        && !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(name));
    if word { name.to_owned() } else { quoted(name) }
}

fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            ' '..='~' => quoted.push(character),
            _ => quoted += &format!("\\U{:08X}", u32::from(character)),
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_reads_back_from_its_yaml() {
        let value = json!({
            "on": "no", "1": "1", "a.b/c": "x: y # z", "quotes": "\"'\\ $(id) `id`", "lines": "a\nb\r\u{85}\u{2028}",
            "wide": "é😀", "empty": ["", [], {}], "nested": [{"a": [1, 0.5, false], "b": null}, [["deep"]]],
        });
        let text = format!("top:{}", yaml(&value, "  "));
        assert!(text.is_ascii());
        assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap(), json!({"top": value}));
    }
}
