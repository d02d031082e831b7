//! `plan`: the dry run.

use std::path::PathBuf;

use clap::ValueHint;

use crate::cli::context::{AccessArgs, ConfigArgs};
use crate::cli::error::{Error, Exit, Result};
use crate::cli::session::Session;
use crate::cli::ui::Ui;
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
    /// Plan as `apply --allow-delete` would
    #[arg(long)]
    allow_delete: bool,
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let options = Options { allow_delete: args.allow_delete, ..args.config.options() };
    let sessions = Session::open_all(&args.config, &args.access, &options, ui).await?;
    let plans: Vec<_> = sessions.into_iter().map(|session| session.program.plan).collect();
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
