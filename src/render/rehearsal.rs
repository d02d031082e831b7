//! A rehearsal: its plan, a timeline for each node, and how it ended.

use std::fmt::Write;

use super::table::Table;
use super::text::{self, BOLD};
use super::{View, escape, markdown};
use crate::model::milestone::Milestone;
use crate::model::outcome::{Outcome, Report};
use crate::model::rehearsal::{NodeTimeline, PoolTimeline, Rehearsal, Simulation};
use crate::model::words;

const COLUMNS: [(&str, Milestone); 8] = [
    ("standby", Milestone::Surged),
    ("ready", Milestone::Ready),
    ("draining", Milestone::Draining),
    ("forced", Milestone::Forced),
    ("given up", Milestone::GivenUp),
    ("skipped", Milestone::Skipped),
    ("returned", Milestone::Returned),
    ("terminated", Milestone::Terminated),
];

pub fn text(rehearsal: &Rehearsal) -> String {
    let Rehearsal { report, simulation } = rehearsal;
    let mut out = format!("{}\n{BOLD}{}{BOLD:#}\n\n", text::plan(&report.plan, View::Plan), disclaimer(simulation));
    for pool in &simulation.pools {
        let _ = writeln!(
            out,
            "{BOLD}{}{BOLD:#}: {}\n{}",
            escape::line(pool.pool.as_str()),
            capacity(pool),
            table(pool).text()
        );
    }
    format!("{out}{}\n{}", duration(simulation), text::report_under(&verdict(report), report))
}

pub fn markdown(rehearsal: &Rehearsal) -> String {
    let Rehearsal { report, simulation } = rehearsal;
    let mut out =
        format!("{}### Rehearsal\n\n{}\n\n", markdown::plan(&report.plan, View::Plan), disclaimer(simulation));
    for pool in &simulation.pools {
        let _ = writeln!(out, "{}: {}\n\n{}", escape::code(pool.pool.as_str()), capacity(pool), table(pool).markdown());
    }
    format!("{out}{}\n\n{}", duration(simulation), markdown::report_under(&verdict(report), report))
}

fn disclaimer(simulation: &Simulation) -> String {
    let Simulation { boot_seconds, drain_seconds, .. } = simulation;
    format!(
        "This is a simulation, with a {boot_seconds} s boot and a {drain_seconds} s drain. Nothing real was changed."
    )
}

/// In the conditional, so that the last line of a log cannot be taken for that of a real run.
fn verdict(report: &Report) -> String {
    let would = match report.outcome {
        Outcome::Unchanged => return "An apply would have nothing to do.".to_owned(),
        Outcome::Applied => "finish",
        Outcome::Deferred => "leave work for later",
        Outcome::Stopped => "stop safely",
        Outcome::Failed => "fail",
    };
    let total = report.results.len();
    format!("An apply would {would}, with {} of {} done.", total - report.left().count(), words::count(total, "change"))
}

fn capacity(pool: &PoolTimeline) -> String {
    format!(
        "{} at the start, and never fewer than {}",
        words::count(pool.ready_at_start, "Ready node"),
        pool.lowest_ready
    )
}

fn duration(simulation: &Simulation) -> String {
    format!("Expected duration: {} (minutes:seconds).", clock(simulation.seconds))
}

fn clock(seconds: u64) -> String {
    format!("{}:{:02}", seconds / 60, seconds % 60)
}

fn table(pool: &PoolTimeline) -> Table {
    let row = |node: &NodeTimeline| {
        let when = |milestone| {
            node.events.iter().find(|it| it.milestone == milestone).map(|it| clock(it.second)).unwrap_or_default()
        };
        [node.node.clone()].into_iter().chain(COLUMNS.map(|(_, milestone)| when(milestone))).collect()
    };
    Table {
        heading: ["node"].into_iter().chain(COLUMNS.map(|(title, _)| title)).collect(),
        rows: pool.nodes.iter().map(row).collect(),
    }
}
