//! `apply`: print the plan, ask, and carry it out.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use clap::ValueHint;

use crate::cli::context::{self, AccessArgs, ConfigArgs, Output};
use crate::cli::error::{Error, Exit, Result};
use crate::cli::progress::Lines;
use crate::cli::session::Session;
use crate::cli::stop::{self, Deadline};
use crate::cli::ui::Ui;
use crate::engine::apply::apply;
use crate::plan::{Options, saved};
use crate::render::{self, View};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    access: AccessArgs,
    /// Do not ask; needed where there is no terminal
    #[arg(short, long)]
    yes: bool,
    /// Go on only if the changes are among those that `plan --save` wrote to this file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    plan: Option<PathBuf>,
    /// Delete the pools that the file no longer has
    #[arg(long)]
    allow_delete: bool,
    /// Point groups at their new versions and replace no node; needs no access to Kubernetes
    #[arg(long)]
    skip_rollout: bool,
    /// Stop safely after this long, such as 45m, and exit with 3
    #[arg(long, value_name = "DURATION", value_parser = stop::parse_duration)]
    timeout: Option<Duration>,
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let output = args.config.output;
    let options = Options { allow_delete: args.allow_delete, ..args.config.options() };
    let sessions = Session::open_all(&args.config, &args.access, &options, ui).await?;
    sessions.iter().try_for_each(Session::refuse_older_commit)?;
    if let Some(path) = &args.plan {
        within_saved_plan(path, &sessions)?;
    }
    for plan in sessions.iter().map(|session| &session.program.plan) {
        match output {
            // The JSON result holds the plan too, and has to be all that is on stdout.
            Output::Json => ui.status(&render::text::plan(plan, View::Plan)),
            Output::Text | Output::Markdown => ui.result(&output.plan(plan, View::Plan))?,
        }
    }
    if sessions.iter().any(|session| session.program.has_work()) {
        confirm(args.yes, ui).await?;
    }

    let mut stop = pin!(stop::listen(Deadline::after(args.timeout))?);
    for (index, session) in sessions.iter().enumerate() {
        let report = apply(&session.cloud, &session.program, &Lines::new(*ui), &mut stop).await;
        if output == Output::Json || !report.results.is_empty() {
            ui.result(&output.report(&report))?;
        }
        let exit = Exit::from(report.outcome);
        if exit != Exit::Done {
            // Files are often given as staging, then production.
            for later in sessions.iter().skip(index + 1) {
                ui.status(&render::escape::line(&format!("{} was not applied.", later.source.path.display())));
            }
            return Ok(exit);
        }
    }
    Ok(Exit::Done)
}

fn within_saved_plan(path: &Path, sessions: &[Session]) -> Result<()> {
    let plans = saved::parse(&path.display().to_string(), &context::read(path)?)?;
    let excesses: Vec<_> = sessions.iter().flat_map(|session| saved::excesses(&plans, &session.program.plan)).collect();
    if excesses.is_empty() { Ok(()) } else { Err(excesses.into()) }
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
