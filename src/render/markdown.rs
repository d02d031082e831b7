//! Plans and reports as GitHub-flavoured Markdown.

use std::fmt::Write;

use super::escape::{self, code, prose};
use super::{View, capacity, fields, phrases};
use crate::model::outcome::{Report, Status};
use crate::model::plan::checks::{CheckChange, PlannedCheck};
use crate::model::plan::{Change, Level, Origin, Plan};

pub fn plan(plan: &Plan, view: View) -> String {
    let mut out = format!("## {}\n\n**{}**\n\n", prose(&phrases::title(plan)), view.totals(plan));
    out.push_str(&notices(plan));
    let checks: String = plan.check_changes.iter().map(|change| check_change(change) + "\n").collect();
    let sizes = if view == View::Plan { capacity::of_changed(&plan.capacity).markdown() } else { String::new() };
    out.extend([checks, sizes].into_iter().filter(|part| !part.is_empty()).map(|part| part + "\n"));
    for phase in plan.changes.chunk_by(|a, b| a.phase == b.phase) {
        if let Some(first) = phase.first() {
            let _ = write!(out, "### {} {}\n\n{}\n", first.phase.number(), first.phase.name(), diff(phase, view));
        }
    }
    out
}

/// `in-sync` at BeforeDrain: `command scripts/in-sync`
pub fn check(check: &PlannedCheck) -> String {
    // Outside a table, the backslash that a cell needs before a bar would be shown.
    let probe = code(&check.probe).replace("\\|", "|");
    format!("{} at {}: {probe}", code(&check.name), prose(&check.when.join(", ")))
}

/// One item of a list.
pub fn check_change(change: &CheckChange) -> String {
    let (verb, pools) = phrases::check_change(change);
    let remarks: String = phrases::check_remarks(change).map(|remark| format!("; {}", prose(remark))).collect();
    format!("- **{verb}** check {}, in {}{remarks}", check(&change.check), prose(&pools))
}

/// The plan's notices as a list.
pub fn notices(plan: &Plan) -> String {
    let mut out = String::new();
    for notice in &plan.notices {
        let level = match notice.level {
            Level::Warning => "**Warning:**",
            Level::Note => "Note:",
        };
        let pool = notice.pool.as_ref().map(|pool| format!("pool {}: ", code(pool.as_str()))).unwrap_or_default();
        let _ = writeln!(out, "- {level} {pool}{}", prose(&notice.message));
    }
    if out.is_empty() { out } else { out + "\n" }
}

/// Changes in one `diff` fence, where the first column gives each line its colour.
pub fn diff(changes: &[Change], view: View) -> String {
    let mut body = String::new();
    for change in changes {
        let mut heading = format!("{} {}  {}", phrases::sign(change.action), change.pool, phrases::heading(change));
        if view == View::Drift || change.origin == Origin::Edited {
            let _ = write!(heading, "  ({})", phrases::origin(change.origin));
        }
        let _ = writeln!(body, "{}", escape::line(&heading));
        if let Some(cause) = phrases::cause(change) {
            let _ = writeln!(body, "    {}", escape::line(&cause));
        }
        for field in fields::lines(change) {
            let indent = if field.nested { "     " } else { "   " };
            let mark = if field.replaces_nodes { "      replaces nodes" } else { "" };
            let _ = writeln!(body, "{}{indent}{}{mark}", field.sign(), field.text);
        }
        for check in &change.checks {
            let _ = writeln!(body, "    {}", escape::line(&phrases::check(check)));
        }
        for remark in phrases::remarks(change) {
            let _ = writeln!(body, "!   {}", escape::line(&remark));
        }
    }
    escape::fence("diff", &body)
}

pub fn report(report: &Report) -> String {
    report_under(&report.headline(), report)
}

pub(super) fn report_under(headline: &str, report: &Report) -> String {
    let mut out = format!("**{headline}**\n\n");
    if report.left().next().is_some() {
        out.push_str("| pool | change | result |\n|---|---|---|\n");
        for (change, status) in report.plan.changes.iter().zip(&report.results) {
            let (word, reason) = status.words();
            let hint = if let Status::Failed { hint: Some(hint), .. } = status { Some(hint.as_str()) } else { None };
            let why: String = [reason, hint].into_iter().flatten().map(|text| format!(": {}", prose(text))).collect();
            let _ = writeln!(out, "| {} | {} | {word}{why} |", code(change.pool.as_str()), prose(&change.subject()));
        }
    }
    out
}
