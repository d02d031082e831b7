//! `schema`: the JSON Schema of the config file.

use crate::cli::error::{Exit, Result};
use crate::cli::ui::Ui;
use crate::config;

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: &Args, ui: &Ui) -> Result<Exit> {
    ui.result(&format!("{:#}", config::schema()))?;
    Ok(Exit::Done)
}
