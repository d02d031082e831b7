//! `plan`: the dry run.

use std::path::PathBuf;

use clap::ValueHint;
use futures::future::join_all;

use crate::cli::context::{AccessArgs, ConfigArgs, ScopeArgs};
use crate::cli::error::{Error, Exit, Result};
use crate::cli::session::{self, Session};
use crate::cli::simulate::{self, BaseArgs};
use crate::cli::source::Source;
use crate::cli::ui::Ui;
use crate::engine::survey::Survey;
use crate::model::plan::Plan;
use crate::plan::Options;
use crate::render::{self, View};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    access: AccessArgs,
    /// Exit with 2 if there are changes
    #[arg(long)]
    exit_code: bool,
    /// Also write the plan as JSON, for `apply --plan`
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    save: Option<PathBuf>,
    #[command(flatten)]
    base: BaseArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let options = args.scope.options(&args.config);
    let plans = if args.base.given() { offline(args, &options, ui)? } else { live(args, &options, ui).await? };
    if let Some(path) = &args.save {
        let text: String = plans.iter().map(|plan| render::json(plan) + "\n").collect();
        std::fs::write(path, text).map_err(|cause| {
            Error::with_hint(
                format!("could not write {}: {cause}", path.display()),
                "give --save a path that you can write",
            )
        })?;
    }
    for plan in &plans {
        ui.result(&args.config.output.plan(plan, View::Plan))?;
    }
    let differs = plans.iter().any(|plan| !plan.changes.is_empty());
    Ok(if args.exit_code && differs { Exit::Differences } else { Exit::Done })
}

async fn live(args: &Args, options: &Options, ui: &Ui) -> Result<Vec<Plan>> {
    let mut sessions = session::open_all(&args.config, &args.access, options, ui).await?;
    join_all(sessions.iter_mut().map(Session::forecast)).await;
    Ok(sessions.into_iter().map(|session| session.program.plan).collect())
}

fn offline(args: &Args, options: &Options, ui: &Ui) -> Result<Vec<Plan>> {
    let sources = Source::load_all(&args.config.files, ui)?;
    let planned =
        sources.iter().map(|source| simulate::plan(source, &args.base.world(source, sources.len())?, options));
    let (surveys, programs): (Vec<_>, Vec<_>) = planned.collect::<Result<_>>()?;
    session::check_pools(options, surveys.iter().flat_map(Survey::pool_names))?;
    Ok(programs.into_iter().map(|program| program.plan).collect())
}
