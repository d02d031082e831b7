//! NodeConfig documents, merged as nodeadm merges them, and the scripts beside them.

use serde_json::{Map, Value, json};

use super::node::{Joined, Node, is_usual_dns};
use super::{Read, script};
use crate::desired::cluster::Cluster;
use crate::desired::merge;

const UNREADABLE: &str = "one of its NodeConfig documents cannot be read";

pub fn read(cluster: &Cluster, documents: &[String], scripts: &[String], node: &mut Node) -> Read<()> {
    let (mut joined, mut config, mut flags) = (json!({}), json!({}), Vec::new());
    for text in documents {
        let mut document: Value = serde_saphyr::from_str(text).map_err(|_| UNREADABLE)?;
        if document["kind"] != "NodeConfig" || document["apiVersion"] != "node.eks.aws/v1alpha1" {
            return Err(UNREADABLE.into());
        }
        let mut take = |pointer: &str| document.pointer_mut(pointer).map(Value::take).filter(|it| !is_unset(it));
        take("/spec/kubelet/config").into_iter().for_each(|more| merge(&mut config, more));
        if let Some(more) = take("/spec/kubelet/flags") {
            flags.extend(serde_json::from_value::<Vec<String>>(more).map_err(|_| UNREADABLE)?);
        }
        for key in ["name", "apiServerEndpoint", "certificateAuthority", "cidr"] {
            take(&format!("/spec/cluster/{key}")).into_iter().for_each(|value| joined[key] = value);
        }
        if let Some(path) = first_set(&document["spec"]) {
            return Err(format!("its NodeConfig sets spec{path}, for which a pool has no key"));
        }
    }
    let text = |key: &str| joined[key].as_str();
    let (endpoint, authority) = (text("apiServerEndpoint"), text("certificateAuthority"));
    node.join(cluster, &Joined { name: text("name"), endpoint, authority, service_cidr: text("cidr") })?;

    node.config = serde_json::from_value::<Map<_, _>>(config).map_err(|_| UNREADABLE)?;
    node.config.retain(|key, value| !(key == "clusterDNS" && is_usual_dns(cluster, value)));
    // A flag wins over this.
    if let Some(taints) = node.config.remove("registerWithTaints") {
        node.taints = serde_json::from_value(taints).map_err(|_| UNREADABLE)?;
    }
    node.read_flags(&flags.join(" "))?;
    if scripts.iter().any(|it| it.contains("nodeadm init")) {
        return Err("one of its scripts runs nodeadm itself".into());
    }
    scripts.iter().try_for_each(|it| script::add(it, node))
}

/// Go writes out the fields that nobody has set.
fn is_unset(value: &Value) -> bool {
    value.is_null() || *value == "" || *value == json!([]) || *value == json!({})
}

/// The path of some setting in `value`, with a dot before each key.
fn first_set(value: &Value) -> Option<String> {
    match value {
        Value::Object(map) => map.iter().find_map(|(key, inner)| Some(format!(".{key}{}", first_set(inner)?))),
        _ => (!is_unset(value)).then(String::new),
    }
}
