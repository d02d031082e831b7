//! The drift task: an issue for each cluster, open for as long as the cloud differs from git.

use futures::future::join_all;

use super::job::WorkflowJob;
use super::outputs::{Outputs, Verdict};
use crate::desired;
use crate::diagnostic::Diagnostic;
use crate::github::{self, Marker, Note};
use crate::model::plan::Plan;
use crate::notify::{Ledger, Notifier};
use crate::plan::Options;
use crate::render::comment::Page;
use crate::render::{View, comment, phrases};
use crate::session::Session;
use crate::session::error::{Exit, Result};

/// Starts the issue's hidden last line, which holds what the webhooks have been told.
const NOTIFIED: &str = "\n<!-- poolwright notified ";

/// Half of an issue's body. What does not fit is told again.
const MOST_NOTIFIED: usize = 1900;

/// `branch` is the one that is applied. Another's differences are not drift that anybody has to be told of.
pub async fn run(job: &WorkflowJob<'_>, branch: &str, outputs: &mut Outputs) -> Result<()> {
    let options = Options { thorough: true, ..job.inputs.options.clone() };
    let sources = job.sources()?;
    let scopes: Vec<_> = sources.iter().map(|source| desired::scope(&source.config)).collect();
    let is_applied = job.event.pull.is_none() && job.event.is_on(branch);
    let mut notifier = job.notifier(&sources);
    notifier.is_muted = !is_applied;
    let sessions = join_all(sources.into_iter().map(|source| job.open(source, &options))).await;
    if sessions.iter().all(Result::is_ok) {
        job.check_pools(sessions.iter().flatten())?;
    }
    let tracked = !job.inputs.fail_on_drift && is_applied;
    for (scope, session) in scopes.iter().zip(sessions) {
        match session {
            Ok(mut session) => {
                session.forecast().await;
                check(job, &notifier, &session, tracked, outputs).await;
            }
            Err(error) => {
                job.log.failure("Drift could not be checked.", Some(scope), &error);
                outputs.conclude(Verdict::Failed, Exit::Error);
            }
        }
    }
    Ok(())
}

async fn check(
    job: &WorkflowJob<'_>,
    notifier: &Notifier<'_>,
    session: &Session,
    tracked: bool,
    outputs: &mut Outputs,
) {
    let plan = &session.program.plan;
    outputs.add(plan, plan.has_drift());
    let plan = job.public(plan);
    job.log.plan(&plan, View::Drift);
    job.log.summary(&comment::drift(&plan, job.summary_page()));
    let marker = job.marker("drift", &session.target.source.config);
    let issues = if tracked { Some(job.repository.issues(&marker).await) } else { None };
    let recorded = issues.iter().flatten().flatten().next().and_then(|issue| issue.body().rsplit_once(NOTIFIED));
    let ledger = notifier.drift(session, Ledger::read(recorded.map_or("", |(_, line)| line))).await;
    let kept = match issues {
        Some(Ok(issues)) => Some(track(job, session, (&marker, &issues), &plan, &ledger).await),
        Some(Err(error)) => Some(Err(error)),
        None => None,
    };
    let told = kept.is_some_and(|it| it.inspect_err(|it| job.could_not("keep the drift issue", "issues", it)).is_ok());
    notifier.keep_drift(&notifier.about(session), &if told { Ledger::default() } else { ledger });
    if plan.has_drift() {
        // Without an issue, only a failed job tells anybody.
        let message = format!("{}: {}", phrases::title(&plan), phrases::drift_totals(&plan));
        job.log.diagnostics(&[if told { Diagnostic::warning(message) } else { Diagnostic::error(message) }]);
        outputs.conclude(Verdict::Drifted, if told { Exit::Done } else { Exit::Differences });
    }
}

async fn track(
    job: &WorkflowJob<'_>,
    session: &Session,
    (marker, issues): (&Marker, &[Note]),
    plan: &Plan,
    ledger: &Ledger,
) -> github::Result<()> {
    let notified = Ledger::from_iter(ledger.0.iter().take(MOST_NOTIFIED).cloned());
    let last_line = if notified.0.is_empty() { String::new() } else { format!("\n{NOTIFIED}{notified} -->") };
    let page = job.page(marker);
    let text = comment::drift(plan, Page { limit: page.limit.saturating_sub(last_line.len()), ..page }) + &last_line;
    if !plan.has_drift() {
        for issue in issues {
            job.repository.close_issue(issue, &text).await?;
            job.log.text(&format!("Closed issue {}.", issue.number));
        }
    } else if let Some(issue) = issues.first() {
        job.repository.edit_issue(issue, &marker.over(&text)).await?;
        job.log.text(&format!("Updated issue {}.", issue.number));
    } else {
        let title = comment::drift_title(plan, session.target.source.config.file.owner.as_deref());
        let number = job.repository.open_issue(&title, &marker.over(&text)).await?;
        job.log.text(&format!("Opened issue {number}."));
    }
    Ok(())
}
