//! A file over its base: as a pool over `defaults`, and pools by name.

use std::collections::{HashMap, HashSet};

use crate::config::paths::{DEFAULTS_PATH, POOLS_PATH};
use crate::config::problems::{Problems, quoted};
use crate::config::tree::{Kind, Node};
use crate::config::{defaults, shape, suggest};
use crate::diagnostic::Diagnostic;

/// How many pairs of names are compared in the search for a slip, so that thousands of pools stay quick.
const COMPARED: usize = 200_000;

pub fn files(base: &Node, own: &Node, problems: &mut Problems) -> Node {
    // What is wrong in the base stays for the shape check. Replaced, it would take its pools with it unnoticed.
    let mut own = own.clone();
    for (path, fits) in
        [("worker", Node::is_map as fn(&Node) -> bool), (DEFAULTS_PATH, Node::is_map), (POOLS_PATH, is_list)]
    {
        if base.get(path).is_some_and(|inherited| !fits(inherited)) {
            own.take(path);
        }
    }
    let mut root = defaults::merge(base, &own, Some(&shape::FILE));
    let both = |path| base.get(path).zip(own.get(path));
    if let Some((inherited, own)) = both(DEFAULTS_PATH) {
        root.set(DEFAULTS_PATH, defaults::over(inherited, own));
    }
    if let Some((inherited, own)) = both(POOLS_PATH).filter(|(_, own)| is_list(own)) {
        root.set(POOLS_PATH, pools(inherited.items(), own, problems));
    }
    root
}

fn is_list(node: &Node) -> bool {
    matches!(node.kind, Kind::List(_))
}

pub fn name(pool: &Node) -> Option<&str> {
    pool.get("name")?.text()
}

/// The base's pools in their order, and then the new ones. A name that is written twice stays so, for the rules.
fn pools(inherited: &[Node], own: &Node, problems: &mut Problems) -> Node {
    if own.items().is_empty() && !inherited.is_empty() {
        let problem = Diagnostic::warning("`nodePools: []` leaves the pools of the base as they are");
        problems.add(own.span, problem.hint("remove it; to have none of them, add `drop: [worker.nodePools]`"));
    }
    let mut unchanged: HashMap<_, _> = inherited.iter().zip(0..).filter_map(|(it, at)| Some((name(it)?, at))).collect();
    let known: HashSet<_> = unchanged.keys().copied().collect();
    let (mut pools, mut added) = (inherited.to_vec(), Vec::new());
    for pool in own.items() {
        match name(pool).and_then(|name| unchanged.remove(name)).and_then(|at: usize| pools.get_mut(at)) {
            Some(base) => *base = defaults::over(base, pool),
            None => added.push(pool.clone()),
        }
    }
    let new = added.iter().filter(|pool| name(pool).is_some_and(|name| !known.contains(name)));
    for pool in new.take(COMPARED / unchanged.len().max(1)) {
        look_for_slip(pool, unchanged.keys().copied(), problems);
    }
    pools.append(&mut added);
    Node::list(own.span, pools)
}

/// A misspelt name would make a new pool, and leave the one that was meant without its settings.
fn look_for_slip<'a>(pool: &Node, unchanged: impl Iterator<Item = &'a str>, problems: &mut Problems) {
    let Some((written, new)) = pool.get("name").zip(name(pool)) else { return };
    let Some(meant) = suggest::closest(new, unchanged.filter(|other| !are_siblings(new, other))) else { return };
    let message = format!("the base has no pool {}, so this would be a new one", quoted(new));
    let hint = format!("did you mean {}? If the pool is new, also list `- name: {meant}` in this file", quoted(meant));
    let stands_alone = pool.get("instanceType").or_else(|| pool.get("autoScalingGroup.mixedInstances")).is_some();
    let problem = if stands_alone { Diagnostic::warning(message) } else { Diagnostic::error(message) };
    problems.add(written.span, problem.hint(hint));
}

/// Such as `gpu1` and `gpu2`, or `web-a` and `web-b`.
fn are_siblings(one: &str, other: &str) -> bool {
    fn stem(name: &str) -> &str {
        let name = name.trim_end_matches(|it: char| it.is_ascii_digit());
        let rest = name.strip_suffix(|it: char| it.is_ascii_alphabetic());
        rest.filter(|rest| !rest.ends_with(|it: char| it.is_ascii_alphabetic())).unwrap_or(name)
    }
    stem(one) == stem(other)
}
