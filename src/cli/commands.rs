//! A file for each subcommand, holding its arguments and its `run`.

mod completions;
mod init;
mod schema;
mod validate;

use clap::Subcommand;

use super::error::{Exit, Result};
use super::ui::Ui;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Write a starter cluster.yaml
    Init(init::Args),
    /// Check a config offline, and list every problem
    Validate(validate::Args),
    /// Print the JSON Schema of the config
    Schema(schema::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

pub async fn run(command: Command, ui: &Ui) -> Result<Exit> {
    match command {
        Command::Init(args) => init::run(&args, ui),
        Command::Validate(args) => validate::run(&args, ui),
        Command::Schema(args) => schema::run(&args, ui),
        Command::Completions(args) => completions::run(&args, ui),
    }
}
