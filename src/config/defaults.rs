//! `worker.defaults` under each pool: maps merge by key, and lists and scalars replace.

use std::collections::HashMap;

use super::file::{AutoscalerCredentials, File, OnDemandStrategy, REQUIREMENTS, WINDOWS_DISK};
use super::limits::{DISCOVER_ENTRIES, POOLS, SUBNETS, Weight};
use super::paths::{DEFAULTS_PATH, POOLS_PATH};
use super::problems::Problems;
use super::shape::{self, Shape};
use super::tree::{Entry, Node};
use crate::diagnostic::Diagnostic;
use crate::model::cluster_autoscaler::HOST_LABEL;

/// Takes `worker.defaults` out of the tree, merges it into each pool, and returns it.
pub fn merge_into_pools(root: &mut Node, problems: &mut Problems) -> Result<Option<Entry>, Diagnostic> {
    let Some(mut defaults) = root.take(DEFAULTS_PATH).filter(|entry| !entry.value.is_null()) else {
        return written_out(root, None)
            .check()
            .map(|()| None)
            .map_err(|fault| fault.at(problems.text.locate(root.span)));
    };
    if let Some(name) = defaults.value.take("name") {
        let problem = Diagnostic::error("`name` cannot have a default").hint("give each pool a name of its own");
        problems.add(name.key_span, problem);
    }
    let weight = written_out(root, Some(&defaults.value));
    weight.check().map_err(|fault| fault.at(problems.text.locate(defaults.key_span)))?;
    edit_pools(root, |pool| *pool = over(&defaults.value, pool));
    Ok(Some(defaults))
}

/// A pool's settings over those that it inherits.
pub fn over(inherited: &Node, own: &Node) -> Node {
    merge(&without_rivals(inherited, own), own, Some(shape::pool()))
}

/// The weight of a file once each pool has its copy of what it inherits, from `defaults` and from the top.
fn written_out(root: &Node, defaults: Option<&Node>) -> Weight {
    let list = |path| root.get(path).map(Node::items).unwrap_or_default();
    let inherited = defaults.into_iter().chain(root.get("region")).chain(root.get("apiServer"));
    let inherited = inherited.map(Weight::of).fold(Weight::default(), Weight::plus);
    let names_subnets = |pool: &Node| {
        pool.get("subnets").or_else(|| defaults?.get("subnets")).is_some_and(|subnets| !subnets.items().is_empty())
    };
    let in_every_subnet = list(POOLS_PATH).iter().filter(|pool| !names_subnets(pool)).count();
    let subnets = Weight::of_text("").times(list("subnets").len()).times(in_every_subnet);
    Weight::of(root).plus(inherited.times(list(POOLS_PATH).len())).plus(subnets)
}

/// Fills in the defaults that depend on another key: Windows does not fit the usual root volume, and types that are
/// chosen by attribute have no priority.
pub fn by_other_keys(mut file: File, root: &Node) -> File {
    let written = root.get(POOLS_PATH).map(Node::items).unwrap_or_default();
    for (pool, written) in file.worker.node_pools.iter_mut().zip(written) {
        if pool.is_windows() && written.get("rootVolume.size").is_none_or(Node::is_null) {
            pool.root_volume.size = WINDOWS_DISK;
        }
        if let Some(mixed) = &mut pool.auto_scaling_group.mixed_instances
            && mixed.instance_requirements.is_some()
            && written.get("autoScalingGroup.mixedInstances.onDemandAllocationStrategy").is_none_or(Node::is_null)
        {
            mixed.on_demand_allocation_strategy = OnDemandStrategy::LowestPrice;
        }
    }
    file
}

/// Gives the pools that host cluster-autoscaler their label, and where it uses their role, a way to the credentials.
pub fn for_autoscaler(mut file: File, root: &Node) -> File {
    let lends_role = file.autoscaler_credentials() == Some(AutoscalerCredentials::NodeRole);
    let written = root.get(POOLS_PATH).map(Node::items).unwrap_or_default();
    let pools = file.worker.node_pools.iter_mut().zip(written);
    for (pool, written) in pools.filter(|(pool, _)| pool.cluster_autoscaler_support.enabled) {
        pool.node_labels.insert(HOST_LABEL.to_owned(), "true".to_owned());
        if lends_role && written.get("metadataOptions.httpPutResponseHopLimit").is_none_or(Node::is_null) {
            pool.metadata_options.http_put_response_hop_limit = 2;
        }
    }
    file
}

/// Refuses more pools, subnets or searches than one run could work through.
pub fn check_counts(root: &Node, problems: &Problems) -> Result<(), Diagnostic> {
    let lists = [
        (POOLS_PATH, POOLS, "pools"),
        ("subnets", SUBNETS, "subnets"),
        ("discover", DISCOVER_ENTRIES, "discover entries"),
    ];
    for (path, limit, noun) in lists {
        if let Some(item) = root.get(path).and_then(|list| list.items().get(limit)) {
            return Err(Diagnostic::error(format!("the file is over the limit of {limit} {noun}"))
                .at(problems.text.locate(item.span))
                .hint("split them over several files, each with its own `owner`"));
        }
    }
    Ok(())
}

/// Changes each pool that is a map. Anything else is left for the shape check.
pub fn edit_pools(root: &mut Node, edit: impl FnMut(&mut Node)) {
    if let Some(list) = root.get(POOLS_PATH).filter(|list| !list.items().is_empty()) {
        let mut pools = list.items().to_vec();
        pools.iter_mut().filter(|pool| pool.is_map()).for_each(edit);
        root.set(POOLS_PATH, Node::list(list.span, pools));
    }
}

/// Where there are two ways to give one setting, a pool that uses one does not inherit the other.
fn without_rivals(defaults: &Node, pool: &Node) -> Node {
    const RIVALS: [(&str, &str); 4] = [
        ("count", "autoScalingGroup.minSize"),
        ("count", "autoScalingGroup.maxSize"),
        ("amiId", "image.ssmParameter"),
        ("autoScalingGroup.mixedInstances.instanceTypes", REQUIREMENTS),
    ];
    let mut defaults = defaults.clone();
    for (used, rival) in RIVALS.into_iter().flat_map(|(one, other)| [(one, other), (other, one)]) {
        if pool.get(used).is_some() {
            defaults.take(rival);
        }
    }
    defaults
}

/// A null is a key left unwritten, as when a section's lines are commented out, except as a label or tag's value.
pub fn merge(inherited: &Node, own: &Node, shape: Option<&Shape>) -> Node {
    if !inherited.is_map() || !own.is_map() {
        return own.clone();
    }
    let others = shape.and_then(|shape| shape.section()?.others.as_deref());
    let mut unused: HashMap<_, _> = inherited.entries().iter().map(|entry| (&*entry.key, entry)).collect();
    let mut entries: Vec<_> = (own.entries().iter())
        .map(|entry| match unused.remove(&*entry.key) {
            None => entry.clone(),
            Some(base) if entry.value.is_null() && !others.is_some_and(Shape::is_text) => base.clone(),
            Some(base) => {
                let shape = shape.and_then(|shape| shape.key(&entry.key)).or(others);
                entry.with_value(merge(&base.value, &entry.value, shape))
            }
        })
        .collect();
    entries.extend(inherited.entries().iter().filter(|entry| unused.contains_key(&*entry.key)).cloned());
    Node::map(own.span, entries)
}
