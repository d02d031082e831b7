//! What cluster-autoscaler is told. It ignores a bad value without a word.

use super::{Section, node, repeats, suggestion};
use crate::config::file::{File, Pool};
use crate::config::labels;
use crate::model::marks::NODE_TEMPLATE;

const ENABLED: &str = "autoscaling.clusterAutoscaler.enabled";
const RESOURCES: &str = "autoscaling.clusterAutoscaler.resources";
const OPTIONS: &str = "autoscaling.clusterAutoscaler.options";
const QUANTITY_HINT: &str = "write it like 2, 500m or 100Gi";

/// Longer than any real amount, and far shorter than a tag's value may be.
const AMOUNT_LIMIT: usize = 64;

#[derive(Clone, Copy)]
enum Kind {
    Fraction,
    Duration,
    Switch,
}

const KNOWN_OPTIONS: [(&str, Kind); 5] = [
    ("scaleDownUtilizationThreshold", Kind::Fraction),
    ("scaleDownGpuUtilizationThreshold", Kind::Fraction),
    ("scaleDownUnneededTime", Kind::Duration),
    ("scaleDownUnreadyTime", Kind::Duration),
    ("ignoreDaemonSetsUtilization", Kind::Switch),
];

pub fn check(file: &File, pool: &Pool, section: &mut Section) {
    let autoscaler = &pool.autoscaling.cluster_autoscaler;
    if autoscaler.enabled && !file.addons.cluster_autoscaler.enabled {
        let message = "the pool is autoscaled, but addons.clusterAutoscaler is not enabled";
        section.depending_on(&["addons", "clusterAutoscaler"]).error(
            ENABLED,
            message,
            "set addons.clusterAutoscaler.enabled to true",
        );
    }
    let (min, max) = pool.sizes();
    if autoscaler.enabled && min == max {
        let message = format!("the pool is autoscaled, but its size is fixed at {min}");
        section.depending_on(&["minSize", "maxSize"]).warning(
            ENABLED,
            message,
            "set autoScalingGroup.maxSize above minSize",
        );
    }
    for (name, amount) in &autoscaler.resources {
        if !labels::is_key(name) {
            section.key_error(RESOURCES, name, format!("`{name}` is not a valid resource name"), node::KEY_HINT);
        }
        if !is_quantity(amount) {
            section.key_error(RESOURCES, name, format!("`{amount}` is not a quantity"), QUANTITY_HINT);
        }
    }
    for (name, value) in &autoscaler.options {
        if let Some((message, hint)) = option_fault(name, value) {
            section.key_error(OPTIONS, name, message, hint);
        }
    }
    for (key, value) in &pool.instance_tags {
        if let Some((message, hint)) = key.strip_prefix(NODE_TEMPLATE).and_then(|rest| tag_fault(rest, value)) {
            section.key_error("instanceTags", key, message, hint);
        }
    }
    for (_, name) in repeats(autoscaler.options.keys().map(|name| name.to_ascii_lowercase())) {
        section.error(OPTIONS, format!("the option {name} is given twice"), "remove one: case does not count");
    }
    check_lasting_taints(file, pool, section);
}

/// cluster-autoscaler knows a startup taint by its key alone, and removes a node that keeps one, as not Ready.
fn check_lasting_taints(file: &File, pool: &Pool, section: &mut Section) {
    for (index, taint) in pool.taints.iter().enumerate().filter(|(_, taint)| !taint.is_startup()) {
        let mut pools = file.worker.node_pools.iter().filter(|it| it.name == pool.name || it.is_autoscaled());
        if let Some(other) = pools.find(|it| it.startup_taints().contains(taint.key.as_str())) {
            section.depending_on(&["startup"]).error(
                &format!("taints[{index}].key"),
                format!(
                    "`{}` is a startup taint in pool {}, so a node that keeps it is not ready",
                    taint.key, other.name
                ),
                "set `startup: true` here too, or use another key",
            );
        }
    }
}

/// What is wrong with a `node-template` tag that is written out among `instanceTags`, and what to do.
pub fn tag_fault(key: &str, value: &str) -> Option<(String, String)> {
    let is_effect = |effect| matches!(effect, "NoSchedule" | "PreferNoSchedule" | "NoExecute");
    let hint = match key.split_once('/') {
        Some(("autoscaling-options", name)) if name == name.to_ascii_lowercase() => return option_fault(name, value),
        Some(("autoscaling-options", _)) => "write the option's name in lower case",
        Some(("taint", _)) if !value.split_once(':').is_some_and(|(_, effect)| is_effect(effect)) => {
            "write the value like true:NoSchedule, or use taints"
        }
        Some(("resources", _)) if !is_quantity(value) => QUANTITY_HINT,
        Some(("label" | "taint" | "resources", _)) => return None,
        _ => "after node-template/ comes label/, taint/, resources/ or autoscaling-options/",
    };
    Some((format!("cluster-autoscaler would ignore the tag `{NODE_TEMPLATE}{key}`"), hint.to_owned()))
}

pub fn option_fault(name: &str, value: &str) -> Option<(String, String)> {
    let Some((_, kind)) = KNOWN_OPTIONS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
        let names = KNOWN_OPTIONS.map(|(known, _)| known);
        let hint = suggestion(name, names, format!("the options are {}", names.join(", ")));
        return Some((format!("cluster-autoscaler has no per-pool option `{name}`"), hint));
    };
    let (valid, wanted) = match kind {
        Kind::Fraction => (number(value).is_some_and(|it| it <= 1.0), "a number from 0 to 1"),
        Kind::Duration => (is_duration(value), "a duration such as 10m or 1h30m"),
        Kind::Switch => (matches!(value, "true" | "false"), "true or false"),
    };
    (!valid || value.len() > AMOUNT_LIMIT)
        .then(|| (format!("`{value}` is not a value for {name}"), format!("give {wanted}")))
}

fn is_numeric(character: char) -> bool {
    character.is_ascii_digit() || character == '.'
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|_| text.chars().all(is_numeric))
}

/// The leading number of `text`, if it has one, and the rest.
fn after_number(text: &str) -> Option<&str> {
    let rest = text.trim_start_matches(is_numeric);
    number(text.strip_suffix(rest)?).map(|_| rest)
}

/// Kubernetes' quantity, without a sign.
pub fn is_quantity(text: &str) -> bool {
    const SUFFIXES: [&str; 16] = ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let is_exponent = |suffix: &str| suffix.strip_prefix(['e', 'E']).is_some_and(|power| power.parse::<i8>().is_ok());
    text.len() <= AMOUNT_LIMIT && after_number(text).is_some_and(|it| SUFFIXES.contains(&it) || is_exponent(it))
}

/// Go's duration, without a sign.
fn is_duration(text: &str) -> bool {
    let mut rest = text;
    while let Some(unit) = after_number(rest) {
        match ["ns", "us", "ms", "s", "m", "h"].into_iter().find_map(|name| unit.strip_prefix(name)) {
            Some("") => return true,
            Some(more) => rest = more,
            None => break,
        }
    }
    text == "0"
}
