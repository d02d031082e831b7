//! What the Action writes on GitHub: a plan for review, the outcome of an apply, and a drift issue.
//!
//! Each is made to fit a number of bytes by giving up detail, and keeps its totals whatever the size.

mod digest;
pub mod known;
mod split;
#[cfg(test)]
mod tests;

use std::fmt::Write;

pub use self::split::Split;
use super::escape::{code, prose};
use super::{View, markdown, phrases};
use crate::diagnostic::Diagnostic;
use crate::model::marks::Scope;
use crate::model::outcome::{Report, Status};
use crate::model::plan::{Change, Notice, Plan};
use crate::model::words;

/// Where a text goes.
#[derive(Clone, Copy, Debug)]
pub struct Page<'a> {
    /// In bytes.
    pub limit: usize,
    /// The run's page, which has the step summary. `None` in the summary itself.
    pub run_url: Option<&'a str>,
}

/// How much is shown, from the most to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Detail {
    Everything,
    NoDocuments,
    NoFields,
    NoDiffs,
    FewRows,
    Totals,
}

impl Detail {
    const ALL: [Self; 6] =
        [Self::Everything, Self::NoDocuments, Self::NoFields, Self::NoDiffs, Self::FewRows, Self::Totals];

    /// `lines`, or as many as this allows and a count of the rest.
    fn some(self, lines: Vec<String>) -> String {
        let most = if self >= Self::FewRows { 20 } else { usize::MAX };
        let more = lines.len().checked_sub(most).filter(|more| *more > 0);
        let mut out: String = lines.into_iter().take(most).map(|line| line + "\n").collect();
        out.extend(more.map(|more| format!("\nand {more} more\n")));
        if out.is_empty() { out } else { out + "\n" }
    }
}

impl Page<'_> {
    /// `head`, which is short, and the fullest `body` that fits under it.
    fn fit(self, head: &str, plan: Option<&Plan>, body: impl Fn(Detail) -> String) -> String {
        let text = |detail| {
            let body = if detail == Detail::Totals { String::new() } else { body(detail) };
            format!("{head}{body}{}", self.footer(plan, detail))
        };
        Detail::ALL.into_iter().map(text).find(|text| text.len() <= self.limit).unwrap_or_else(|| text(Detail::Totals))
    }

    fn footer(self, plan: Option<&Plan>, detail: Detail) -> String {
        let shortened = match (detail, self.run_url) {
            (Detail::Everything, _) => String::new(),
            (_, Some(url)) => format!("**Shortened to fit.** The [step summary](<{url}>) has more.\n\n"),
            (_, None) => "**Shortened to fit.** The job's log has everything.\n\n".to_owned(),
        };
        let commit = plan.and_then(|plan| plan.commit.as_ref()).map(|commit| format!(" at {}", code(commit.short())));
        let run = self.run_url.map(|url| format!(" · [log and summary](<{url}>)"));
        format!("{shortened}<sub>poolwright{}{}</sub>\n", commit.unwrap_or_default(), run.unwrap_or_default())
    }
}

fn heading(what: &str, cluster: &str, region: &str) -> String {
    format!("### {what} {} ({})\n\n", code(cluster), prose(region))
}

/// A plan for review. `split` is there for a pull request, and tells its own changes from earlier drift.
pub fn plan(plan: &Plan, split: Option<&Split>, page: Page<'_>) -> String {
    let verb = if split.is_some() { "Merging" } else { "Applying" };
    let mut lead = "**No changes.**".to_owned();
    if !plan.changes.is_empty() {
        lead = format!("**{}**\n\n{}", digest::sentence(verb, &plan.changes), phrases::totals(plan));
    } else if !plan.check_changes.is_empty() {
        lead = format!("**{}**", phrases::totals(plan));
    }
    if split.is_some_and(|split| !split.earlier.is_empty()) {
        lead.push_str(" That includes drift from before this pull request.");
    }
    let head = format!("{}{lead}\n\n", heading("Plan for", &plan.cluster, &plan.region));
    page.fit(&head, Some(plan), |detail| {
        let old = split.map_or(&[][..], |split| &split.old_warnings);
        let mut out = digest::check_changes(plan, detail) + &digest::alerts(plan, old, detail);
        match split.filter(|split| !split.earlier.is_empty()) {
            None => out.push_str(&section(split.map_or(&plan.changes, |split| &split.own), View::Plan, detail)),
            Some(Split { own, earlier, .. }) => {
                let own = if own.is_empty() { "Nothing.\n\n".to_owned() } else { section(own, View::Plan, detail) };
                let _ = write!(
                    out,
                    "#### From this pull request\n\n{own}#### Drift from before this pull request\n\n\
                     The cloud differs from the base branch already. Merging applies this too.\n\n{}",
                    section(earlier, View::Drift, detail)
                );
            }
        }
        if let Some(settled) = split.map(|split| split.settled).filter(|settled| *settled > 0) {
            let settled = words::count(settled, "change");
            let _ = write!(out, "The base branch calls for {settled} that this pull request makes needless.\n\n");
        }
        out + &digest::capacity(plan, detail)
            + &digest::checks(plan, detail)
            + &digest::notes(plan, detail)
            + &digest::folded(old, detail)
    })
}

/// What a change leaves with our tags and no file.
pub fn left_behind(scope: &Scope, notices: &[Notice], page: Page<'_>) -> String {
    let lead =
        if notices.is_empty() { "Nothing is left behind." } else { "This change leaves resources running unmanaged." };
    let head = format!("{}**{lead}**\n\n", heading("Left behind in", &scope.cluster, &scope.region));
    page.fit(&head, None, |detail| {
        detail.some(notices.iter().map(|it| format!("- {}", prose(&phrases::notice(it)))).collect())
    })
}

pub fn drift_title(plan: &Plan, owner: Option<&str>) -> String {
    let owner = owner.map(|owner| format!(", {owner}")).unwrap_or_default();
    super::escape::line(&format!("Drift in cluster {} ({}{owner})", plan.cluster, plan.region))
}

pub fn drift(plan: &Plan, page: Page<'_>) -> String {
    let (drift, deferred): (Vec<_>, Vec<_>) = plan.changes.iter().cloned().partition(Change::is_drift);
    let mut head =
        format!("{}**{}**\n\n", heading("Drift check of", &plan.cluster, &plan.region), View::Drift.totals(plan));
    if !drift.is_empty() {
        let _ =
            write!(head, "{} To keep an edit, put it in the file.\n\n", digest::sentence("Applying", &plan.changes));
    }
    page.fit(&head, Some(plan), |detail| {
        let mut out = digest::alerts(plan, &[], detail) + &section(&drift, View::Drift, detail);
        if !deferred.is_empty() {
            let _ = write!(out, "#### Deferred, which is not drift\n\n{}", section(&deferred, View::Plan, detail));
        }
        out + &digest::notes(plan, detail)
    })
}

pub fn report(report: &Report, page: Page<'_>) -> String {
    let plan = &report.plan;
    let mut head = format!("{}**{}**\n\n", heading("Apply to", &plan.cluster, &plan.region), report.headline());
    if !plan.changes.is_empty() {
        let _ = write!(head, "The plan: {}\n\n", phrases::totals(plan));
    }
    page.fit(&head, Some(plan), |detail| {
        let mut left: Vec<_> = report.left().collect();
        left.sort_by_key(|(_, status)| std::cmp::Reverse(status.outcome()));
        let left = detail.some(left.into_iter().map(|(change, status)| unfinished(change, status)).collect());
        let done = report.left().next().is_none();
        let table =
            if done { digest::table(&plan.changes, View::Plan, detail) } else { "#### The plan\n\n".to_owned() };
        format!("{left}{table}{}{}", diffs(&plan.changes, View::Plan, detail), notices(plan, detail))
    })
}

/// What is left undone is listed already, so the warnings on its changes are not repeated.
fn notices(plan: &Plan, detail: Detail) -> String {
    detail.some(markdown::notices(plan).lines().filter(|line| !line.is_empty()).map(str::to_owned).collect())
}

fn unfinished(change: &Change, status: &Status) -> String {
    let (word, reason) = status.words();
    let hint = if let Status::Failed { hint: Some(hint), .. } = status { format!(" ({hint})") } else { String::new() };
    let why = prose(&format!("{}: {}{hint}", change.subject(), reason.unwrap_or_default()));
    format!("- **{word}** in pool {}: {why}", code(change.pool.as_str()))
}

/// Why there is no result. `cluster` is a name and a region, if a file could be read that far.
pub fn failure(lead: &str, cluster: Option<(&str, &str)>, problems: &[Diagnostic], page: Page<'_>) -> String {
    let title = cluster.map(|(cluster, region)| heading("Cluster", cluster, region)).unwrap_or_default();
    let line = |problem: &Diagnostic| {
        let place =
            problem.location.as_ref().map(|at| format!("{} ", code(&format!("{}:{}", at.file, at.line.max(1)))));
        let hint = problem.hint.as_ref().map(|hint| format!(" ({})", prose(hint)));
        format!("- Error: {}{}{}", place.unwrap_or_default(), prose(&problem.message), hint.unwrap_or_default())
    };
    let errors = || problems.iter().filter(|problem| problem.is_error()).map(line).collect();
    page.fit(&format!("{title}**{lead}**\n\n"), None, |detail| detail.some(errors()))
}

fn section(changes: &[Change], view: View, detail: Detail) -> String {
    digest::table(changes, view, detail) + &diffs(changes, view, detail)
}

/// A collapsed diff for each phase.
fn diffs(changes: &[Change], view: View, detail: Detail) -> String {
    let mut out = String::new();
    for phase in changes.chunk_by(|a, b| a.phase == b.phase).filter(|_| detail < Detail::NoDiffs) {
        let Some(first) = phase.first() else { continue };
        let shown: Vec<Change> = phase.iter().map(|change| shortened(change, detail)).collect();
        let _ = write!(
            out,
            "<details><summary>Phase {}, <b>{}</b>: {}</summary>\n\n{}\n</details>\n\n",
            first.phase.number(),
            first.phase.name(),
            words::count(phase.len(), "change"),
            markdown::diff(&shown, view)
        );
    }
    out
}

fn shortened(change: &Change, detail: Detail) -> Change {
    let mut change = change.clone();
    if detail >= Detail::NoFields {
        change.fields.retain(|field| field.replaces_nodes);
        change.checks.clear();
    }
    for field in change.fields.iter_mut().filter(|field| field.document && detail >= Detail::NoDocuments) {
        (field.before, field.after, field.document) = ("(left out)".into(), "(left out)".into(), false);
    }
    change
}
