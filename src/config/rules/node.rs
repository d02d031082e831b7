//! Labels, taints and flags. A kubelet that dislikes one exits at start, and the node never joins.

use super::{Section, repeats};
use crate::config::file::{Pool, spelling};
use crate::config::labels::{is_key, is_value};

const VALUE_HINT: &str = "use up to 63 letters, digits, `-`, `_` and `.`, starting and ending with a letter or digit";
pub const KEY_HINT: &str =
    "use up to 63 letters, digits, `-`, `_` and `.`, optionally after a lower-case domain and `/`: example.com/team";

/// The labels in Kubernetes' own domains that a kubelet may set, besides those under [`KUBELET_DOMAINS`].
const KUBELET_LABELS: [&str; 10] = [
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
];
const KUBELET_DOMAINS: [&str; 2] = ["kubelet.kubernetes.io", "node.kubernetes.io"];
const RESERVED_DOMAINS: [&str; 2] = ["kubernetes.io", "k8s.io"];

pub fn check(pool: &Pool, section: &mut Section) {
    check_labels(pool, section);
    check_taints(pool, section);
    check_kubelet(pool, section);
    for (index, _) in pool.pre_bootstrap_commands.iter().enumerate().filter(|(_, command)| command.contains('\0')) {
        let path = format!("preBootstrapCommands[{index}]");
        section.error(&path, "a command cannot hold a NUL character", "use single quotes, in which `\\0` stays text");
    }
}

fn check_labels(pool: &Pool, section: &mut Section) {
    for (key, value) in &pool.node_labels {
        if !is_key(key) {
            section.key_error("nodeLabels", key, format!("`{key}` is not a valid label key"), KEY_HINT);
        } else if stops_kubelet(key) {
            let message = format!("a kubelet may not set the label `{key}`, and would refuse to start");
            section.key_error("nodeLabels", key, message, "use node.kubernetes.io/ or a domain of your own");
        }
        if !is_value(value) {
            section.key_error("nodeLabels", key, format!("`{value}` is not a valid label value"), VALUE_HINT);
        }
    }
}

fn check_taints(pool: &Pool, section: &mut Section) {
    for (index, taint) in pool.taints.iter().enumerate() {
        if !is_key(&taint.key) {
            section.error(
                &format!("taints[{index}].key"),
                format!("`{}` is not a valid taint key", taint.key),
                KEY_HINT,
            );
        }
        if !is_value(&taint.value) {
            let message = format!("`{}` is not a valid taint value", taint.value);
            section.error(&format!("taints[{index}].value"), message, VALUE_HINT);
        }
    }
    for (index, (key, effect)) in repeats(pool.taints.iter().map(|taint| (&taint.key, taint.effect))) {
        let message = format!("duplicate taint `{key}` with the effect {}", spelling(effect));
        section.error(&format!("taints[{index}]"), message, "a node holds one value for each key and effect");
    }
}

fn check_kubelet(pool: &Pool, section: &mut Section) {
    for (index, flag) in pool.kubelet.flags.iter().enumerate() {
        let path = format!("kubelet.flags[{index}]");
        // Flags reach kubelet through one systemd variable, which is split at spaces and unquoted.
        let survives = flag.chars().all(|it| it.is_ascii_graphic() && !matches!(it, '"' | '\'' | '\\'));
        if !flag.starts_with("--") || !survives {
            let hint = "write one flag in each entry, as --name=value without spaces, quotes or backslashes";
            section.error(&path, format!("`{flag}` cannot be passed to kubelet"), hint);
        }
        let own_key = match flag.split('=').next() {
            Some("--node-labels") => "nodeLabels",
            Some("--register-with-taints") => "taints",
            _ => continue,
        };
        let hint = format!("use {own_key}, which is checked, and which cluster-autoscaler is told of");
        section.error(&path, "poolwright writes this flag itself", hint);
    }
    if pool.kubelet.config.contains_key("registerWithTaints") {
        let message = "poolwright registers the node's taints itself";
        section.key_error("kubelet.config", "registerWithTaints", message, "use taints");
    }
}

pub fn stops_kubelet(key: &str) -> bool {
    let Some((domain, _)) = key.split_once('/') else { return false };
    let is_under =
        |parent: &str| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    RESERVED_DOMAINS.into_iter().any(is_under)
        && !KUBELET_DOMAINS.into_iter().any(is_under)
        && !KUBELET_LABELS.contains(&key)
}
