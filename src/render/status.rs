//! Pools and their nodes as tables.

use std::fmt::Write;

use super::escape;
use super::table::Table;
use super::text::{BOLD, DIM};
use crate::model::status::{ClusterStatus, NodeStatus, PoolStatus};
use crate::model::words;

pub fn text(status: &ClusterStatus) -> String {
    let mut out = format!("{BOLD}{} ({}){BOLD:#}\n\n", escape::line(&status.cluster), escape::line(&status.region));
    for (pool, summary) in summarised(status) {
        let _ = writeln!(
            out,
            "{BOLD}{}{BOLD:#}: {}\n{}",
            escape::line(pool.pool.as_str()),
            escape::line(&summary),
            table(pool).text()
        );
    }
    for notice in &status.notices {
        let _ = writeln!(out, "{DIM}note:{DIM:#} {}", escape::line(notice));
    }
    out
}

pub fn markdown(status: &ClusterStatus) -> String {
    let mut out = format!("## {} ({})\n\n", escape::prose(&status.cluster), escape::prose(&status.region));
    for (pool, summary) in summarised(status) {
        let _ = writeln!(
            out,
            "### {}\n\n{}\n\n{}",
            escape::code(pool.pool.as_str()),
            escape::prose(&summary),
            table(pool).markdown()
        );
    }
    for notice in &status.notices {
        let _ = writeln!(out, "- Note: {}", escape::prose(notice));
    }
    out
}

fn summarised(status: &ClusterStatus) -> impl Iterator<Item = (&PoolStatus, String)> {
    let leaving = status.leaving.iter().map(|pool| (pool, format!("{}; to be emptied", summary(pool))));
    status.pools.iter().map(|pool| (pool, summary(pool))).chain(leaving)
}

fn summary(pool: &PoolStatus) -> String {
    let Some(size) = pool.size else { return format!("group {} does not exist yet", pool.group) };
    let discovered = if pool.discovered { "discovered group " } else { "" };
    let warm = Some(pool.warm_instances.len())
        .filter(|count| *count > 0)
        .map(|count| format!(", {count} warm"))
        .unwrap_or_default();
    let rollout = pool.rollout.as_ref().map(|rollout| format!("; rollout {rollout}")).unwrap_or_default();
    let scaled = pool.size_override.as_ref().map(|it| format!("; {it}")).unwrap_or_default();
    let short = pool.shortage.as_ref().map(|it| format!("; {it}")).unwrap_or_default();
    format!(
        "{} in {discovered}{} (min {}, desired {}, max {}){warm}{scaled}{rollout}{short}",
        words::count(pool.nodes.len(), "node"),
        pool.group,
        size.min,
        size.desired,
        size.max
    )
}

fn table(pool: &PoolStatus) -> Table {
    let heading = vec!["instance", "node", "zone", "type", "state", "version", "image", "running OS", "standing"];
    Table { heading, rows: pool.nodes.iter().chain(&pool.warm_instances).map(row).collect() }
}

fn row(node: &NodeStatus) -> Vec<String> {
    let ready = node.ready.map(|ready| if ready { "Ready" } else { "NotReady" });
    let cordoned = (node.cordoned == Some(true)).then_some("cordoned");
    let requested = node.requested.then_some("requested");
    let state: Vec<&str> =
        [Some(node.state.as_str()), ready, cordoned, node.stage, requested].into_iter().flatten().collect();
    let reasons = if node.reasons.is_empty() { String::new() } else { format!(": {}", node.reasons.join(", ")) };
    vec![
        node.instance.to_string(),
        node.node.as_ref().map(ToString::to_string).unwrap_or_default(),
        node.zone.clone(),
        node.instance_type.clone(),
        state.join(", "),
        node.template_version.clone().unwrap_or_default(),
        node.image.clone().unwrap_or_default(),
        node.os_version.clone().unwrap_or_default(),
        format!("{}{reasons}", node.standing),
    ]
}
