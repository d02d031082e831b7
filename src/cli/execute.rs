//! From planned sessions to reports: what `apply` and `roll` share.

use std::pin::{Pin, pin};

use jiff::SignedDuration;

use super::context::Output;
use super::error::{Error, Exit, Result};
use super::progress::Lines;
use super::session::Session;
use super::stop::{self, Deadline};
use super::ui::Ui;
use crate::diagnostic::Diagnostic;
use crate::engine::apply::apply;
use crate::engine::{Ports, lease};
use crate::model::outcome::{Report, Status};
use crate::plan::saved;
use crate::ports::{Cluster, Progress};
use crate::render::{self, View};

/// A plan older than this is made again before it is applied: it may have waited at a prompt.
const FRESH_FOR: SignedDuration = SignedDuration::from_secs(60);

/// How the reason starts when a run leaves the work to another.
pub const LEASE_HELD: &str = "another run holds the cluster's Lease: ";
pub const OVERTAKEN: &str = "the cloud has changed since the plan was printed, so nothing was applied";

/// Yields the reason to stop early.
pub type Stop<'a> = Pin<&'a mut dyn Future<Output = String>>;

/// Prints the plans, asks, and applies one after another.
pub async fn all(mut sessions: Vec<Session>, yes: bool, deadline: Deadline, output: Output, ui: &Ui) -> Result<Exit> {
    for session in &mut sessions {
        session.refuse_older_commit()?;
        session.prepare().await?;
    }
    for plan in sessions.iter().map(|session| &session.program.plan) {
        match output {
            // The JSON result holds the plan too, and has to be all that is on stdout.
            Output::Json => ui.status(&render::text::plan(plan, View::Plan)),
            Output::Text | Output::Markdown => ui.result(&output.plan(plan, View::Plan))?,
        }
    }
    if sessions.iter().any(|session| session.program.has_work()) {
        confirm(yes, ui).await?;
    }

    let mut stop = pin!(stop::listen(deadline)?);
    let mut sessions = sessions.into_iter();
    while let Some(mut session) = sessions.next() {
        let report = one(&mut session, &Lines::new(*ui), stop.as_mut()).await?;
        if output == Output::Json || !report.results.is_empty() {
            ui.result(&output.report(&report))?;
        }
        ui.diagnostics(&problems(&report));
        let exit = Exit::from(report.outcome);
        if exit != Exit::Done {
            // Files are often given as staging, then production.
            for later in sessions.by_ref() {
                ui.status(&render::escape::line(&format!("{} was not applied.", later.source.path.display())));
            }
            return Ok(exit);
        }
    }
    Ok(Exit::Done)
}

async fn confirm(yes: bool, ui: &Ui) -> Result<()> {
    if yes {
        Ok(())
    } else if !ui.interactive {
        Err(Error::with_hint(
            "there is no terminal to ask on, so nothing was applied",
            "pass --yes to apply without asking",
        ))
    } else if ui.confirm("Apply these changes?").await {
        Ok(())
    } else {
        Err(Error::new("cancelled; nothing was applied"))
    }
}

/// Applies a prepared session, under the cluster's Lease if it has a cluster.
pub async fn one(session: &mut Session, progress: &dyn Progress, mut stop: Stop<'_>) -> Result<Report> {
    let Some(kube) = session.cluster.clone().filter(|_| session.program.has_work()) else {
        refresh(session, None).await?;
        return Ok(apply(ports(session, None, progress), &session.program, stop).await);
    };
    let (scope, holder) = (session.survey.scope.clone(), holder());
    let acquired = tokio::select! {
        acquired = lease::acquire(kube.as_ref(), session.clock, &scope, &holder) => {
            acquired?.map_err(|other| format!("{LEASE_HELD}{other}; wait for it to end"))
        }
        reason = &mut stop => Err(reason),
    };
    let mut held = match acquired {
        Ok(held) => held,
        Err(reason) => return Ok(Report::not_started(session.program.plan.clone(), &reason)),
    };
    let last_used = held.last_used;
    let report = {
        let mut ended = pin!(async {
            tokio::select! {
                reason = held.keep() => reason,
                reason = stop => reason,
            }
        });
        let refreshed = tokio::select! {
            refreshed = refresh(session, last_used) => Ok(refreshed),
            reason = &mut ended => Err(reason),
        };
        match refreshed {
            Ok(Ok(())) => Ok(apply(ports(session, Some(kube.as_ref()), progress), &session.program, ended).await),
            Ok(Err(error)) => Err(error),
            Err(reason) => Ok(Report::not_started(session.program.plan.clone(), &reason)),
        }
    };
    held.release().await;
    report
}

fn ports<'a>(session: &'a Session, cluster: Option<&'a dyn Cluster>, progress: &'a dyn Progress) -> Ports<'a> {
    Ports { cloud: &session.cloud, cluster, clock: session.clock, progress }
}

/// Plans again if the cloud may have moved on, and goes on only within what was printed.
async fn refresh(session: &mut Session, other_run: Option<jiff::Timestamp>) -> Result<()> {
    let taken = session.survey.taken;
    let stale = session.clock.now().duration_since(taken) > FRESH_FOR || other_run.is_some_and(|at| at >= taken);
    if !stale || !session.program.has_work() {
        return Ok(());
    }
    let printed = [session.program.plan.clone()];
    session.plan_again().await?;
    session.refuse_older_commit()?;
    let excesses = saved::excesses(&printed, &session.program.plan);
    if excesses.is_empty() {
        return Ok(());
    }
    Err(Error::with_hint(OVERTAKEN, "run this again"))
}

/// Who holds the Lease, as others will see it.
fn holder() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "poolwright".to_owned());
    format!("{host}-{}-{:04x}", std::process::id(), fastrand::u16(..))
}

/// Each distinct reason why a run did not finish.
pub fn problems(report: &Report) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    for (change, status) in report.left() {
        let problem = match status {
            Status::Failed { message, hint } => {
                Diagnostic { hint: hint.clone(), ..Diagnostic::error(format!("pool {}: {message}", change.pool)) }
            }
            Status::Blocked { message } => Diagnostic::warning(format!("pool {}: {message}", change.pool)),
            Status::Done | Status::Deferred { .. } | Status::Skipped { .. } => continue,
        };
        if problems.last() != Some(&problem) {
            problems.push(problem);
        }
    }
    problems
}
