//! Pools' nodes, vCPUs and memory, before and after.

use super::table::Table;
use crate::model::plan::capacity::{Capacity, PoolCapacity, Span};

pub fn table<'a>(pools: impl IntoIterator<Item = &'a PoolCapacity>) -> Table {
    let row = |pool: &PoolCapacity| {
        let cell = |part: fn(Capacity) -> Option<Span>, unit: u32| {
            let side = |side: Option<Capacity>| side.map_or_else(|| "none".to_owned(), |it| span(part(it), unit));
            let (before, after) = (side(pool.before), side(pool.after));
            if before == after { before } else { format!("{before} → {after}") }
        };
        vec![pool.pool.clone(), cell(|it| it.nodes, 1), cell(|it| it.vcpus, 1), cell(|it| it.memory_mib, 1024)]
    };
    Table { heading: vec!["Capacity of", "Nodes", "vCPUs", "Memory (GiB)"], rows: pools.into_iter().map(row).collect() }
}

/// Only the pools whose figures differ.
pub fn of_changed(pools: &[PoolCapacity]) -> Table {
    table(pools.iter().filter(|pool| pool.before != pool.after))
}

fn span(span: Option<Span>, unit: u32) -> String {
    let number = |number: u64| ((number as f64 / f64::from(unit) * 100.0).round() / 100.0).to_string();
    match span {
        None => "unknown".to_owned(),
        Some(Span { min, max: None }) => format!("{} or more", number(min)),
        Some(Span { min, max: Some(max) }) if min == max => number(min),
        Some(Span { min, max: Some(max) }) => format!("{}–{}", number(min), number(max)),
    }
}
