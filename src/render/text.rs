//! Plans and reports for a terminal.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use super::escape::line;
use super::fields::{self, Tone};
use super::{View, capacity, phrases};
use crate::model::outcome::{Report, Status};
use crate::model::plan::{Action, Change, Level, Origin, Plan};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default();
const MAGENTA: Style = AnsiColor::Magenta.on_default();

pub fn plan(plan: &Plan, view: View) -> String {
    let mut out = format!("{BOLD}{}{BOLD:#}\n\n", line(&phrases::title(plan)));
    let width = plan.changes.iter().map(|change| change.pool.as_str().chars().count()).max().unwrap_or(0);
    for phase in plan.changes.chunk_by(|a, b| a.phase == b.phase) {
        for (index, change) in phase.iter().enumerate() {
            if index == 0 {
                let _ = writeln!(out, "{BOLD}{} {}{BOLD:#}", change.phase.number(), change.phase.name());
            }
            write_change(&mut out, change, width, view);
        }
    }
    if !plan.changes.is_empty() {
        out.push('\n');
    }
    let sizes = capacity::of_changed(&plan.capacity).text();
    if !sizes.is_empty() && view == View::Plan {
        let _ = writeln!(out, "{sizes}");
    }
    for change in &plan.check_changes {
        let ((verb, pools), check) = (phrases::check_change(change), phrases::check(&change.check));
        let _ = writeln!(out, "{BOLD}{verb}{BOLD:#} {}\n      in {}", line(&check), line(&pools));
        for remark in phrases::check_remarks(change) {
            let _ = writeln!(out, "      {YELLOW}! {}{YELLOW:#}", line(remark));
        }
        out.push('\n');
    }
    for notice in &plan.notices {
        let (style, level) = match notice.level {
            Level::Warning => (YELLOW, "warning"),
            Level::Note => (DIM, "note"),
        };
        let _ = writeln!(out, "{style}{level}:{style:#} {}", line(&phrases::notice(notice)));
    }
    if !plan.notices.is_empty() {
        out.push('\n');
    }
    let _ = writeln!(out, "{BOLD}{}{BOLD:#}", view.totals(plan));
    out
}

fn write_change(out: &mut String, change: &Change, width: usize, view: View) {
    let style = match change.action {
        Action::Create => GREEN,
        Action::Update => YELLOW,
        Action::Delete => RED,
        Action::Replace => MAGENTA,
    };
    let sign = phrases::sign(change.action);
    let _ = write!(
        out,
        "  {style}{sign} {:width$}{style:#}  {}",
        line(change.pool.as_str()),
        line(&phrases::heading(change))
    );
    if view == View::Drift || change.origin == Origin::Edited {
        let _ = write!(out, "  {DIM}({}){DIM:#}", phrases::origin(change.origin));
    }
    out.push('\n');
    if let Some(cause) = phrases::cause(change) {
        let _ = writeln!(out, "      {}", line(&cause));
    }
    for field in fields::lines(change) {
        let style = match field.tone {
            Tone::Plain => Style::new(),
            Tone::Added => GREEN,
            Tone::Removed => RED,
            Tone::Aside => DIM,
        };
        // The bar keeps a document's own lines from starting a line of the log.
        let lead = match (field.nested, field.sign()) {
            (false, _) => String::new(),
            (true, ' ') => "  | ".to_owned(),
            (true, sign) => format!("  {sign} "),
        };
        let _ = write!(out, "      {style}{}{style:#}", format!("{lead}{}", field.text).trim_end());
        if field.replaces_nodes {
            let _ = write!(out, "      {MAGENTA}replaces nodes{MAGENTA:#}");
        }
        out.push('\n');
    }
    for check in &change.checks {
        let _ = writeln!(out, "      {}", line(&phrases::check(check)));
    }
    for remark in phrases::remarks(change) {
        let _ = writeln!(out, "      {YELLOW}! {}{YELLOW:#}", line(&remark));
    }
}

/// A change in one line of progress.
pub fn step(change: &Change) -> String {
    line(&format!("{}: {} {}", change.pool, phrases::verb(change.action), change.subject()))
}

/// A change and how it ended, in one line.
pub fn result(change: &Change, status: &Status) -> String {
    let style = match status {
        Status::Done => GREEN,
        Status::Deferred { .. } | Status::Skipped { .. } => DIM,
        Status::Blocked { .. } => YELLOW,
        Status::Failed { .. } => RED,
    };
    let (word, reason) = status.words();
    let reason = reason.map(|reason| format!(": {}", line(reason))).unwrap_or_default();
    format!("  {style}{word:8}{style:#} {}{reason}", step(change))
}

/// How the wait for the first new node of a change ended, in one line.
pub fn first_node(change: &Change, status: &Status) -> String {
    match status {
        Status::Done => line(&format!("           {}: its first new node has come", change.pool)),
        _ => result(change, status),
    }
}

/// How a run ended. What was done is listed only when not everything was.
pub fn report(report: &Report) -> String {
    report_under(&report.headline(), report)
}

pub(super) fn report_under(headline: &str, report: &Report) -> String {
    let mut out = format!("{BOLD}{headline}{BOLD:#}\n");
    if report.left().next().is_some() {
        for (change, status) in report.plan.changes.iter().zip(&report.results) {
            let _ = writeln!(out, "{}", result(change, status));
        }
    }
    out
}
