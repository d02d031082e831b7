//! `drift`: what differs, and who is behind it.

use crate::cli::args::ConfigArgs;
use crate::cli::sources;
use crate::cli::ui::Ui;
use crate::plan::Options;
use crate::render::View;
use crate::session::access::AccessArgs;
use crate::session::error::{Exit, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub config: ConfigArgs,
    #[command(flatten)]
    access: AccessArgs,
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let options = Options { thorough: true, ..args.config.options() };
    let mut exit = Exit::Done;
    for mut session in sources::open_all(&args.config, &args.access, &options, ui).await? {
        session.forecast().await;
        let plan = &session.program.plan;
        ui.result(&args.config.output.plan(plan, View::Drift))?;
        if plan.has_drift() {
            exit = Exit::Differences;
        }
    }
    Ok(exit)
}
