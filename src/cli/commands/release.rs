//! `release`: stop managing pools, and leave them running.

use crate::cli::args::{ConfigArgs, RunArgs};
use crate::cli::ui::Ui;
use crate::cli::{execute, sources};
use crate::plan::Options;
use crate::session::access::AccessArgs;
use crate::session::error::{Error, Exit, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub config: ConfigArgs,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    run: RunArgs,
    /// Release every pool of the file
    #[arg(long, conflicts_with = "pools")]
    all: bool,
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    if !args.all && args.config.pools.is_empty() {
        return Err(Error::with_hint("no pool is named", "say which to release with --pool NAME, or pass --all"));
    }
    let deadline = args.run.deadline();
    let options = Options { release: true, skip_rollout: true, ..args.config.options() };
    let sessions = sources::open_all(&args.config, &args.access, &options, ui).await?;
    let exit = execute::all(sessions, None, args.run.yes, deadline, args.config.output, ui).await?;
    if exit == Exit::Done {
        ui.status("Remove the released pools from the file: while they are in it, `apply` refuses them, or adopts them again.");
    }
    Ok(exit)
}
