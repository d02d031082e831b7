//! The drift task: an issue for each cluster, open for as long as the cloud differs from git.

use futures::future::join_all;

use super::job::WorkflowJob;
use super::outputs::{Outputs, Verdict};
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::model::plan::Plan;
use crate::plan::Options;
use crate::render::{View, comment, phrases};
use crate::session::error::{Exit, Result};
use crate::{desired, github};

/// `branch` is the one that is applied. Another's differences are not drift that anybody has to be told of.
pub async fn run(job: &WorkflowJob<'_>, branch: &str, outputs: &mut Outputs) -> Result<()> {
    let options = Options { thorough: true, ..job.inputs.options.clone() };
    let sources = job.sources()?;
    let scopes: Vec<_> = sources.iter().map(|source| desired::scope(&source.config)).collect();
    let sessions = join_all(sources.into_iter().map(|source| job.open(source, &options))).await;
    if sessions.iter().all(Result::is_ok) {
        job.check_pools(sessions.iter().flatten())?;
    }
    let tracked = !job.inputs.fail_on_drift && job.event.pull.is_none() && job.event.is_on(branch);
    for (scope, session) in scopes.iter().zip(sessions) {
        match session {
            Ok(mut session) => {
                session.forecast().await;
                check(job, &session.target.source.config, &session.program.plan, tracked, outputs).await;
            }
            Err(error) => {
                job.log.failure("Drift could not be checked.", Some(scope), &error);
                outputs.conclude(Verdict::Failed, Exit::Error);
            }
        }
    }
    Ok(())
}

async fn check(job: &WorkflowJob<'_>, config: &Config, plan: &Plan, tracked: bool, outputs: &mut Outputs) {
    outputs.add(plan, plan.has_drift());
    let plan = job.public(plan);
    job.log.plan(&plan, View::Drift);
    job.log.summary(&comment::drift(&plan, job.summary_page()));
    let told = tracked
        && track(job, config, &plan)
            .await
            .inspect_err(|it| job.could_not("keep the drift issue", "issues", it))
            .is_ok();
    if plan.has_drift() {
        // Without an issue, only a failed job tells anybody.
        let message = format!("{}: {}", phrases::title(&plan), phrases::drift_totals(&plan));
        job.log.diagnostics(&[if told { Diagnostic::warning(message) } else { Diagnostic::error(message) }]);
        outputs.conclude(Verdict::Drifted, if told { Exit::Done } else { Exit::Differences });
    }
}

async fn track(job: &WorkflowJob<'_>, config: &Config, plan: &Plan) -> github::Result<()> {
    let marker = job.marker("drift", config);
    let issues = job.repository.issues(&marker).await?;
    let text = comment::drift(plan, job.page(&marker));
    if !plan.has_drift() {
        for issue in &issues {
            job.repository.close_issue(issue, &text).await?;
            job.log.text(&format!("Closed issue {}.", issue.number));
        }
    } else if let Some(issue) = issues.first() {
        job.repository.edit_issue(issue, &marker.over(&text)).await?;
        job.log.text(&format!("Updated issue {}.", issue.number));
    } else {
        let title = comment::drift_title(plan, config.file.owner.as_deref());
        let number = job.repository.open_issue(&title, &marker.over(&text)).await?;
        job.log.text(&format!("Opened issue {number}."));
    }
    Ok(())
}
