//! A base that is another cluster's file: what names that cluster, or its groups, is not handed on.

use std::collections::HashSet;

use super::merging::name;
use crate::config::paths::{DEFAULTS_PATH, POOLS_PATH};
use crate::config::problems::{Problems, quoted};
use crate::config::tree::{Kind, Node, Span};
use crate::diagnostic::Diagnostic;

/// A key, and what to drop to be without it.
type Key = (&'static str, &'static str);

/// Right for one cluster, wherever it is.
const OF_A_CLUSTER: [Key; 4] = [
    ("apiServer.endpoint", "apiServer"),
    ("apiServer.certificateAuthority", "apiServer"),
    ("kubeContext", "kubeContext"),
    ("promotion.from", "promotion"),
];

/// A pool's names on AWS. A cluster of the same name in another place has its own by those names.
const OF_A_POOL: [Key; 3] = [
    ("autoScalingGroup.name", "autoScalingGroup.name"),
    ("targetGroup.arns", "targetGroup"),
    ("loadBalancer.names", "loadBalancer"),
];

struct Value {
    key: &'static str,
    drop: String,
    span: Span,
}

/// `base` is one file of the chain as it is written, and `merged` is the whole chain.
pub fn check(base: &Node, merged: &Node, problems: &mut Problems) {
    let changed = |key| {
        let (theirs, ours) = base.get(key).zip(merged.get(key))?;
        (theirs.text() != ours.text()).then_some(ours.span)
    };
    let Some(at) = ["clusterName", "region", "accountId"].into_iter().find_map(changed) else { return };
    let is_renamed = changed("clusterName").is_some();
    let theirs: HashSet<_> = values(base, is_renamed).iter().map(|it| it.span).collect();
    for Value { key, drop, span } in values(merged, is_renamed).into_iter().filter(|it| theirs.contains(&it.span)) {
        let from = problems.text.locate(span);
        let message = format!("`{key}` is inherited from another cluster's file, at {}:{}", from.file, from.line);
        let hint = format!("write it in this file, even if the two share it, or add {} to `drop`", quoted(&drop));
        problems.add(at, Diagnostic::error(message).hint(hint));
    }
}

fn values(root: &Node, with_names: bool) -> Vec<Value> {
    let mut values = Vec::from_iter(OF_A_CLUSTER.into_iter().filter_map(|key| value(root, "", key)));
    if with_names {
        let pools = root.get(POOLS_PATH).map(Node::items).unwrap_or_default().iter();
        let pools = pools.filter_map(|pool| Some((format!("{POOLS_PATH}.{}.", name(pool)?), pool)));
        for (prefix, pool) in pools.chain(root.get(DEFAULTS_PATH).map(|it| (format!("{DEFAULTS_PATH}."), it))) {
            values.extend(OF_A_POOL.into_iter().filter_map(|key| value(pool, &prefix, key)));
        }
    }
    values
}

/// `None` also for a value that does nothing.
fn value(under: &Node, prefix: &str, (key, section): Key) -> Option<Value> {
    let node = under.get(key)?;
    let is_empty = matches!(&node.kind, Kind::List(items) if items.is_empty());
    let is_off = under.get(section)?.get("enabled").and_then(Node::as_bool) == Some(false);
    (!is_empty && !is_off).then(|| Value { key, drop: format!("{prefix}{section}"), span: node.span })
}
