//! The apply task: one cluster after another, with each outcome on the pull requests that were merged.

use std::pin::pin;

use super::job::WorkflowJob;
use super::merges::{self, NOT_APPLIED};
use super::orphans;
use super::outputs::{Outputs, Verdict};
use super::trail::Trail;
use crate::config::Config;
use crate::model::outcome::{Outcome, Report};
use crate::notify::Notifier;
use crate::plan::{Options, commits};
use crate::render::{View, comment, text};
use crate::run::sequence::problems;
use crate::session::access::AccessArgs;
use crate::session::error::{Error, Exit, Result};
use crate::session::source::Source;
use crate::session::{Session, execute, stop};

pub async fn run(job: &WorkflowJob<'_>, branch: &str, outputs: &mut Outputs) -> Result<()> {
    refuse_stale_rerun(job, branch).await?;
    let sources = match job.sources() {
        Ok(sources) => sources,
        Err(error) => {
            merges::tell_of_files(job, &Err(error.diagnostics.clone().into())).await;
            orphans::of_missing_files(job).await;
            return Err(error);
        }
    };
    let configs: Vec<Config> = sources.iter().map(|source| source.config.clone()).collect();
    let paths: Vec<_> = sources.iter().map(|source| source.path.clone()).collect();
    let mut records = vec![Vec::new(); configs.len()];
    let notifier = job.notifier(&sources);
    let prepared = async {
        let sessions = open(job, &notifier, sources).await?;
        records = sessions.iter().map(|it| commits::applied(&it.observed.scope, &it.observed.live)).collect();
        prepare(job, &notifier, sessions).await
    };
    let prepared = prepared.await;
    let mut results = Vec::new();
    match prepared {
        Ok(sessions) => results = apply(job, &notifier, sessions, outputs).await?,
        Err(error) => {
            job.log.failure(NOT_APPLIED, None, &error);
            outputs.conclude(Verdict::Failed, Exit::Error);
            results.resize_with(configs.len(), || Err(error.diagnostics.clone().into()));
        }
    }
    // GitHub comes last, so that a rate limit holds up no cluster and a cancelled job still has its summary.
    let mut trails = Vec::new();
    for ((path, config), records) in paths.iter().zip(&configs).zip(&records) {
        trails.push(Trail::read(job, path, config, records).await);
    }
    orphans::report(job, &configs, trails.iter().find_map(Trail::since_before_event)).await;
    for ((trail, config), result) in trails.iter().zip(&configs).zip(&results) {
        merges::tell(job, trail, config, result).await;
    }
    Ok(())
}

/// The commits on the groups do not settle this: reverting a merge whose apply failed changes nothing, and so is
/// recorded nowhere.
async fn refuse_stale_rerun(job: &WorkflowJob<'_>, branch: &str) -> Result<()> {
    let Some(commit) = job.event.sha.as_ref().filter(|_| job.event.rerun) else { return Ok(()) };
    let why = match job.repository.tip(branch).await {
        Ok(tip) if tip == *commit => return Ok(()),
        Ok(tip) => format!("branch {branch} has moved on to {tip}"),
        Err(error) => format!("the newest commit of branch {branch} is unknown ({error})"),
    };
    Err(Error::with_hint(
        format!("this is a re-run of commit {commit} and {why}, so nothing was applied"),
        "start a new run of the workflow; to go back, commit a revert",
    ))
}

async fn open(job: &WorkflowJob<'_>, notifier: &Notifier<'_>, sources: Vec<Source>) -> Result<Vec<Session>> {
    let unattended = !matches!(job.event.name.as_str(), "push" | "workflow_dispatch");
    let options = Options { unattended, at_tip: true, ..job.inputs.options.clone() };
    let connect = async |source: &Source| job.connect(source).await.map_err(|error| job.unconnected(error));
    notifier.open_all(sources, &AccessArgs::default(), &options, connect).await
}

/// Every check of every cluster comes before the first write to any.
async fn prepare(job: &WorkflowJob<'_>, notifier: &Notifier<'_>, mut sessions: Vec<Session>) -> Result<Vec<Session>> {
    job.check_pools(sessions.iter())?;
    for session in &mut sessions {
        if let Err(error) = session.prepare(None).await {
            return Err(notifier.refuse(session, error).await);
        }
    }
    Ok(sessions)
}

/// A result for each session. Files are often given as staging, then production, so the first to stop stops the rest.
async fn apply(
    job: &WorkflowJob<'_>,
    notifier: &Notifier<'_>,
    sessions: Vec<Session>,
    outputs: &mut Outputs,
) -> Result<Vec<Result<Report>>> {
    let mut stop = pin!(stop::listen(job.inputs.deadline)?);
    let (mut stopped_at, mut waiting_at): (Option<String>, Option<String>) = (None, None);
    let mut results = Vec::new();
    for mut session in sessions {
        let scope = session.observed.scope.clone();
        outputs.add(&session.program.plan, !session.program.plan.changes.is_empty());
        job.log.plan(&job.public(&session.program.plan), View::Plan);
        let result = match (&stopped_at, &waiting_at) {
            (Some(earlier), _) => {
                Err(Error::new(format!("cluster {earlier} comes before {} and did not finish", scope.cluster)))
            }
            (None, Some(earlier)) => execute::behind(&mut session, earlier, job.log).await,
            (None, None) => notifier.one(&mut session, job.log, stop.as_mut()).await,
        };
        if result.as_ref().is_ok_and(|report| session.lacks_approval(report)) {
            waiting_at.get_or_insert_with(|| scope.cluster.clone());
        }
        let result = result.map(|report| Report { plan: job.public(&report.plan), ..report });
        job.log.end_group();
        let outcome = match &result {
            Ok(report) => {
                job.log.text(&text::report(report));
                job.log.diagnostics(&problems(report));
                job.log.summary(&comment::report(report, job.summary_page()));
                report.outcome
            }
            Err(error) => {
                job.log.failure(NOT_APPLIED, Some(&scope), error);
                if stopped_at.is_some() { Outcome::Stopped } else { Outcome::Failed }
            }
        };
        outputs.conclude(verdict(outcome), outcome.into());
        if Exit::from(outcome) != Exit::Done {
            stopped_at.get_or_insert(scope.cluster);
        }
        results.push(result);
    }
    Ok(results)
}

fn verdict(outcome: Outcome) -> Verdict {
    match outcome {
        Outcome::Unchanged => Verdict::Unchanged,
        Outcome::Applied => Verdict::Applied,
        Outcome::Deferred => Verdict::Deferred,
        Outcome::Stopped => Verdict::Stopped,
        Outcome::Failed => Verdict::Failed,
    }
}
