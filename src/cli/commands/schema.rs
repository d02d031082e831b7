//! `schema`: the JSON Schemas of the config file and of a plan.

use crate::cli::ui::Ui;
use crate::model::plan::Plan;
use crate::session::error::{Exit, Result};
use crate::{config, render};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The schema of `plan -o json`, instead of the config's
    #[arg(long)]
    plan: bool,
}

pub fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let schema = if args.plan { schemars::schema_for!(Plan).to_value() } else { config::schema() };
    ui.result(&render::json(&schema))?;
    Ok(Exit::Done)
}
