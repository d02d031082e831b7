//! From planned sessions to reports: what `apply` and `roll` share.

use std::pin::pin;
use std::sync::Arc;

use super::args::Output;
use super::progress::Lines;
use super::ui::Ui;
use crate::model::plan::Plan;
use crate::render::{self, View};
use crate::run::sequence::problems;
use crate::session::Session;
use crate::session::error::{Error, Exit, Result};
use crate::session::execute::one;
use crate::session::stop::{self, Deadline};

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
        session.prepare(saved.clone()).await?;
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
