//! What a node group's nodes do as they boot. A key that the family does not take is left in the input, and so reported.

use serde_json::{Value, json};

use super::{Context, image};
use crate::desired::cluster::Cluster;
use crate::desired::merge;
use crate::import::draft::{BLANK, Draft};
use crate::import::input::Input;
use crate::import::live::boot::node::Node;
use crate::import::live::boot::{al2, al2023, eksctl, script};

const COMMANDS: &str = "preBootstrapCommands";
const OVERRIDE: &str = "overrideBootstrapCommand";

/// Variables of eksctl's helper script whose values a pool passes on by itself.
const PASSED_ON: [&str; 6] =
    ["NODE_LABELS", "NODE_TAINTS", "KUBELET_EXTRA_ARGS", "API_SERVER_URL", "B64_CLUSTER_CA", "CLUSTER_DNS"];

pub fn convert(group: &mut Input, context: Context, pool: &mut Draft) {
    group.read("containerRuntime", |runtime| (runtime == "containerd").then_some(()));
    let mut node = Node::default();
    match image::family(pool) {
        "Bottlerocket" => return bottlerocket(group, pool),
        "Custom" => return pool.require("userData", "what joins a node of this `amiFamily` to the cluster"),
        "AL2" => amazon_linux_2(group, context, &mut node, pool),
        "AL2023" | BLANK => amazon_linux_2023(group, context, &mut node, pool),
        _ => windows(group, &mut node),
    }
    let pods = group.number("maxPodsPerNode").filter(|pods| *pods > 0).map(|pods| pods.to_string());
    for (flag, value) in [("--max-pods", pods), ("--cluster-dns", group.text("clusterDNS"))] {
        let is_overridden = node.has_flag(flag);
        node.flags.extend(value.filter(|_| !is_overridden).map(|value| format!("{flag}={value}")));
    }
    write(node, pool);
}

/// EKS works out a managed group's limit from the CNI's settings. An image goes by the instance type alone.
pub fn check_max_pods(context: Context, pool: &mut Draft) {
    let key = match image::family(pool) {
        "AL2023" => "kubelet.config.maxPods",
        "AL2" => "--max-pods in kubelet.flags",
        "Bottlerocket" => "bottlerocket.settings.kubernetes.max-pods",
        _ => return,
    };
    let mut flags = pool.get("kubelet.flags").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    let is_given = pool.get(key).is_some() || flags.any(|flag| flag.starts_with("--max-pods="));
    if context.managed && context.cluster.changes_max_pods && !is_given && !image::is_own(pool) {
        pool.check(format!(
            "EKS fitted the nodes' limit of pods to the CNI's settings, and a pool's image does not; set {key} to the \
             `pods` capacity of an old node"
        ));
    }
}

fn write(Node { labels, taints, flags, config, commands, notes, .. }: Node, pool: &mut Draft) {
    let mut all_labels = pool.get("nodeLabels").cloned().unwrap_or(json!({}));
    merge(&mut all_labels, json!(labels));
    pool.set("nodeLabels", all_labels);
    let mut all_taints = pool.get("taints").and_then(Value::as_array).cloned().unwrap_or_default();
    let is_same = |one: &Value, other: &Value| ["key", "effect"].iter().all(|key| one.get(key) == other.get(key));
    all_taints.retain(|declared| !taints.iter().any(|taint| is_same(taint, declared)));
    pool.set("taints", [all_taints, taints].concat());
    pool.set("kubelet.flags", flags);
    pool.set("kubelet.config", config);
    pool.set(COMMANDS, commands);
    notes.into_iter().for_each(|note| pool.note(note));
}

fn bottlerocket(group: &mut Input, pool: &mut Draft) {
    const ADMIN: &str = "bottlerocket.settings.host-containers.admin.enabled";
    pool.set("bottlerocket.settings", group.map("bottlerocket.settings"));
    pool.set("bottlerocket.settings.kubernetes.max-pods", group.number("maxPodsPerNode").filter(|pods| *pods > 0));
    pool.set("bottlerocket.settings.kubernetes.cluster-dns-ip", group.text("clusterDNS"));
    pool.set(ADMIN, group.flag("bottlerocket.enableAdminContainer"));
    // SSH leads into that container.
    if pool.get("keyName").is_some() {
        pool.or(ADMIN, true);
    }
}

/// Here eksctl does make one script of the entries, which goes on after an error.
fn windows(group: &mut Input, node: &mut Node) {
    node.commands = group.texts(COMMANDS);
    if !node.commands.is_empty() {
        node.commands.insert(0, "$ErrorActionPreference = 'Continue'".to_owned());
    }
}

/// Each entry runs in a process of its own, so neither its `exit` nor its failure keeps the next from running.
fn commands(group: &mut Input, as_written: bool, node: &mut Node, pool: &mut Draft) {
    for (index, command) in group.texts(COMMANDS).into_iter().enumerate() {
        if command.contains("/etc/eksctl") || command.contains(eksctl::SCRIPTS) {
            pool.check(format!("`{COMMANDS}[{index}]` uses files that eksctl wrote, and a pool's nodes lack"));
        }
        if let Err(why) = script::add(&with_interpreter(command, as_written), node) {
            pool.check(format!("`{COMMANDS}[{index}]` is not carried over: {why}"));
        }
    }
}

/// Only a managed group on AL2 gets its scripts `as_written`. Everywhere else bash runs them, whatever they start with.
fn with_interpreter(script: String, as_written: bool) -> String {
    if as_written && script.starts_with("#!") { script } else { format!("#!/bin/bash\n{script}") }
}

fn amazon_linux_2023(group: &mut Input, context: Context, node: &mut Node, pool: &mut Draft) {
    commands(group, false, node, pool);
    node.config = group.map("kubeletExtraConfig");
    let Some(text) = group.text(OVERRIDE) else { return };
    let cluster = Cluster { name: &context.cluster.name, ..Cluster::default() };
    let spec = json!({"cluster": {"name": cluster.name}, "kubelet": {"config": node.config}});
    let first = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec});
    let mut read = Node::default();
    match al2023::read(&cluster, &[first.to_string(), text], &[], &mut read) {
        Ok(()) => {
            // nodeadm merges it over what eksctl made of these keys, and a flag would win over it.
            for (setting, key) in [("maxPods", "maxPodsPerNode"), ("clusterDNS", "clusterDNS")] {
                if read.config.get(setting) != node.config.get(setting) {
                    group.take(key);
                }
            }
            *node = Node { commands: std::mem::take(&mut node.commands), ..read };
        }
        Err(why) => lose_override(&why, pool),
    }
}

fn amazon_linux_2(group: &mut Input, context: Context, node: &mut Node, pool: &mut Draft) {
    commands(group, context.managed, node, pool);
    let config = group.map("kubeletExtraConfig");
    node.commands.extend((!config.is_empty()).then(|| eksctl::merging(&Value::Object(config).to_string())));
    let Some(text) = group.text(OVERRIDE) else { return };
    // EKS itself taints a managed group's nodes.
    let passes_taints = context.managed
        || ["NODE_TAINTS", "KUBELET_EXTRA_ARGS", "--register-with-taints"].iter().any(|it| text.contains(it));
    match bootstrap_call(text, context) {
        Ok(mut read) => {
            if !passes_taints && pool.get("taints").is_some() {
                pool.ask(
                    "taints",
                    &format!("`{OVERRIDE}` never gave them to nodes; keep them only if pods tolerate them"),
                );
            }
            node.commands.append(&mut read.commands);
            *node = Node { commands: std::mem::take(&mut node.commands), ..read };
        }
        Err(why) => lose_override(&why, pool),
    }
}

fn bootstrap_call(text: String, context: Context) -> Result<Node, String> {
    let name = &context.cluster.name;
    let values = PASSED_ON.into_iter().map(|it| (it, "")).chain([("CLUSTER_NAME", name.as_str())]);
    let set = |(variable, value): (&str, &str)| format!("{variable}={}\n", shlex::try_quote(value).unwrap_or_default());
    let helper: String = values.filter(|(variable, _)| text.contains(variable)).map(set).collect();
    let is_helper =
        |line: &str| matches!(Vec::from_iter(line.split_whitespace())[..], ["source" | ".", eksctl::HELPER]);
    let lines: String =
        text.split_inclusive('\n').map(|line| if is_helper(line) { helper.as_str() } else { line }).collect();
    let mut node = Node::default();
    al2::read(&Cluster { name, ..Cluster::default() }, &[with_interpreter(lines, context.managed)], &mut node)?;
    let needs_helper = |it: &String| it.contains("eksctl") || PASSED_ON.iter().any(|variable| it.contains(variable));
    if text.contains(eksctl::SCRIPTS) && node.commands.iter().any(needs_helper) {
        return Err("its commands use what eksctl's helper script sets".to_owned());
    }
    Ok(node)
}

fn lose_override(why: &str, pool: &mut Draft) {
    pool.check(format!(
        "`{OVERRIDE}` is not carried over, since {why}; use kubelet.flags and {COMMANDS}, or the family Custom with \
         userData"
    ));
}
