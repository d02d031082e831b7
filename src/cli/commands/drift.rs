//! `drift`: what differs, and who is behind it.

use crate::cli::args::ConfigArgs;
use crate::cli::ui::Ui;
use crate::cli::{execute, sources};
use crate::github::variable;
use crate::notify::Ledger;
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
    // What a pull request proposes is no drift.
    let is_proposal = variable("GITHUB_EVENT_NAME").is_some_and(|event| event.starts_with("pull_request"))
        || variable("CI_MERGE_REQUEST_IID").is_some();
    let (notifier, mut exit) = (execute::notifier(!is_proposal, ui), Exit::Done);
    for mut session in sources::open_all(&args.config, &args.access, &options, ui).await? {
        session.forecast().await;
        let plan = &session.program.plan;
        ui.result(&args.config.output.plan(plan, View::Drift))?;
        if plan.has_drift() {
            exit = Exit::Differences;
        }
        notifier.keep_drift(&notifier.about(&session), &notifier.drift(&session, Ledger::default()).await);
    }
    Ok(exit)
}
