//! Whether the rules take one entry of a pool, for those who write files.

use super::{autoscaled_pool, node, tags};
use crate::config::file::{GROUP_METRICS, TaintEffect};
use crate::config::labels::{is_key, is_value};
use crate::model::cluster_autoscaler::HOST_LABEL;
use crate::model::marks::NODE_TEMPLATE;

pub fn label(key: &str, value: &str) -> bool {
    is_key(key) && is_value(value) && !node::stops_kubelet(key) && key != HOST_LABEL
}

pub fn taint(key: &str, value: &str, effect: &str) -> bool {
    is_key(key) && is_value(value) && serde_json::from_value::<TaintEffect>(effect.into()).is_ok()
}

/// Under `volumeTags` or `networkInterfaceTags`.
pub fn tag(key: &str, value: &str) -> bool {
    tags::fault(key, value).is_none()
}

pub fn instance_tag(cluster: &str, key: &str, value: &str) -> bool {
    let ignored = key.strip_prefix(NODE_TEMPLATE).and_then(|rest| autoscaled_pool::tag_fault(rest, value));
    tag(key, value) && tags::fault_on_group(cluster, key, value).is_none() && ignored.is_none()
}

pub fn resource(name: &str, amount: &str) -> bool {
    is_key(name) && autoscaled_pool::is_quantity(amount)
}

pub fn autoscaler_option(name: &str, value: &str) -> bool {
    autoscaled_pool::option_fault(name, value).is_none()
}

/// `WarmPoolMinSize` has to be asked for by name: adding it to the default would change existing groups.
pub fn metric(name: &str) -> bool {
    GROUP_METRICS.contains(&name) || name == "WarmPoolMinSize"
}
