//! A file for each subcommand, holding its arguments and its `run`.

use clap::Subcommand;

use super::error::{Exit, Result};
use super::ui::Ui;

#[derive(Debug, Subcommand)]
pub enum Command {}

pub async fn run(command: Command, ui: &Ui) -> Result<Exit> {
    match command {}
}
