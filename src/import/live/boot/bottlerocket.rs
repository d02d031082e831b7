//! Bottlerocket's settings, in TOML.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::Read;
use super::node::{self, Joined, Node, is_usual_dns};
use crate::desired::cluster::Cluster;

const UNREADABLE: &str = "its labels or taints are not text";

/// `None` if the text is not such settings.
pub fn parse(text: &str) -> Option<Map<String, Value>> {
    let mut document: Map<String, Value> = toml::from_str(text).ok()?;
    serde_json::from_value(document.remove("settings")?).ok().filter(|_| document.is_empty())
}

pub fn read(cluster: &Cluster, mut settings: Map<String, Value>, node: &mut Node) -> Read<()> {
    // This is how the library hands on a date, which YAML would turn into text.
    if json!(settings).to_string().contains("$__toml_private") {
        return Err("one of its settings is a date".into());
    }
    let mut take = |table: &str, key: &str| settings.get_mut(table)?.as_object_mut()?.remove(key);
    take("autoscaling", "should-wait");
    let [name, endpoint, authority, labels, taints, dns] =
        ["cluster-name", "api-server", "cluster-certificate", "node-labels", "node-taints", "cluster-dns-ip"]
            .map(|key| take("kubernetes", key).unwrap_or_default());
    let (name, endpoint, authority) = (name.as_str(), endpoint.as_str(), authority.as_str());
    node.join(cluster, &Joined { name, endpoint, authority, service_cidr: None })?;

    node.labels = serde_json::from_value::<Option<_>>(labels).map_err(|_| UNREADABLE)?.unwrap_or_default();
    let taints: Option<BTreeMap<String, Value>> = serde_json::from_value(taints).map_err(|_| UNREADABLE)?;
    for (key, values) in taints.unwrap_or_default() {
        for value in values.as_array().map_or(std::slice::from_ref(&values), Vec::as_slice) {
            node.taints.push(node::taint(&format!("{key}={}", value.as_str().ok_or(UNREADABLE)?))?);
        }
    }
    if !dns.is_null() && !is_usual_dns(cluster, &dns) {
        settings["kubernetes"]["cluster-dns-ip"] = dns;
    }
    settings.retain(|_, table| *table != json!({}));
    node.settings = settings;
    Ok(())
}
