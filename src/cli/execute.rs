//! From planned sessions to reports: what `apply` and `roll` share.

use std::pin::pin;
use std::sync::Arc;

use super::args::{FileArgs, Output};
use super::progress::Lines;
use super::ui::Ui;
use crate::github::{event, variable};
use crate::model::plan::Plan;
use crate::notify::{Local, Notifier};
use crate::plan::Options;
use crate::render::{self, View};
use crate::run::sequence::problems;
use crate::session::access::AccessArgs;
use crate::session::error::{Error, Exit, Result};
use crate::session::source::Source;
use crate::session::stop::{self, Deadline};
use crate::session::{self, Session};

/// Where GitLab, Buildkite, CircleCI and Jenkins put the address of a job's page.
const RUN_URLS: [&str; 4] = ["CI_JOB_URL", "BUILDKITE_BUILD_URL", "CIRCLE_BUILD_URL", "BUILD_URL"];

/// It sends nothing unless it `tells`.
pub fn notifier(tells: bool, ui: &Ui) -> Notifier<'_> {
    let mut notifier = Notifier::new(Local::on_disk(), |warning| ui.diagnostics(&[warning]));
    let is_page = |url: &reqwest::Url| ["https", "http"].contains(&url.scheme()) && url.password().is_none();
    let page = |name| reqwest::Url::parse(&variable(name)?).ok().filter(is_page).map(String::from);
    notifier.run_url = event::run_url().or_else(|| RUN_URLS.into_iter().find_map(page));
    notifier.is_muted = !tells;
    notifier
}

/// A session for each file. A failure is told of under `--yes`; without it, a person is there to read the error.
pub async fn open(
    files: &FileArgs,
    access: &AccessArgs,
    options: &Options,
    yes: bool,
    ui: &Ui,
) -> Result<Vec<Session>> {
    let connect = async |source: &Source| session::connect(source, access).await;
    let sessions = notifier(yes, ui).open_all(Source::load_all(&files.files, ui)?, access, options, connect).await?;
    session::check_pools(options, sessions.iter().flat_map(|session| session.observed.pool_names()))?;
    Ok(sessions)
}

/// Prints the plans, asks, and applies one after another.
pub async fn all(
    mut sessions: Vec<Session>,
    saved: Option<Arc<[Plan]>>,
    yes: bool,
    deadline: Deadline,
    output: Output,
    ui: &Ui,
) -> Result<Exit> {
    for session in &mut sessions {
        if let Err(error) = session.prepare(saved.clone()).await {
            return Err(notifier(yes, ui).refuse(session, error).await);
        }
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
    let (notifier, mut sessions) = (notifier(true, ui), sessions.into_iter());
    let mut unapproved: Option<String> = None;
    while let Some(mut session) = sessions.next() {
        let report = match &unapproved {
            Some(earlier) => session::execute::behind(&mut session, earlier, &Lines::new(*ui)).await?,
            None => notifier.one(&mut session, &Lines::new(*ui), stop.as_mut()).await?,
        };
        if session.lacks_approval(&report) {
            unapproved.get_or_insert_with(|| session.observed.scope.cluster.clone());
        }
        if output == Output::Json || !report.results.is_empty() {
            ui.result(&output.report(&report))?;
        }
        ui.diagnostics(&problems(&report));
        let exit = Exit::from(report.outcome);
        if exit != Exit::Done {
            // Files are often given as staging, then production.
            for later in sessions.by_ref() {
                ui.status(&render::escape::line(&format!("{} was not applied.", later.target.source.path.display())));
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
