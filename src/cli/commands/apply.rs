//! `apply`: print the plan, ask, and carry it out.

use std::path::PathBuf;

use clap::ValueHint;

use crate::cli::args::{ConfigArgs, RunArgs, ScopeArgs};
use crate::cli::execute;
use crate::cli::ui::Ui;
use crate::plan::{Options, saved};
use crate::session::access::AccessArgs;
use crate::session::error::{Exit, Result};
use crate::session::file;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub config: ConfigArgs,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    scope: ScopeArgs,
    /// Go on only if the changes are among those that `plan --save` wrote to this file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    plan: Option<PathBuf>,
    /// Apply this commit though a later one has been applied, as after a force-push
    #[arg(long)]
    allow_older: bool,
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let deadline = args.run.deadline();
    let read = |path: &PathBuf| Result::Ok(saved::parse(&path.display().to_string(), &file::read(path)?)?);
    let saved = args.plan.as_ref().map(read).transpose()?;
    let options = Options { allow_older: args.allow_older, ..args.scope.options(&args.config) };
    let sessions = execute::open(&args.config, &args.access, &options, args.run.yes, ui).await?;
    execute::all(sessions, saved.map(Into::into), args.run.yes, deadline, args.config.output, ui).await
}
