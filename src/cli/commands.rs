//! A file for each subcommand, holding its arguments and its `run`.

mod apply;
mod completions;
mod config;
mod drift;
mod export;
mod import;
mod init;
mod permissions;
mod pin;
mod plan;
mod rehearse;
mod release;
mod roll;
mod scale;
mod schema;
mod status;
mod validate;

use clap::Subcommand;

use super::ui::Ui;
use crate::action;
use crate::session::error::{Exit, Result};
use crate::watch::{self, args};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Write a starter cluster.yaml
    Init(init::Args),
    /// Check a config offline, and list every problem
    Validate(validate::Args),
    /// Print a config with its bases and defaults merged in
    Config(config::Args),
    /// Show what apply would change; writes nothing
    Plan(plan::Args),
    /// Make the cloud equal to the config, phase by phase
    Apply(apply::Args),
    /// Show what differs and who is behind it, and exit with 2 if anything does
    Drift(drift::Args),
    /// Run the whole apply on a simulated copy, in virtual time; writes nothing
    Rehearse(rehearse::Args),
    /// Show each pool's nodes, and which are outdated and why
    Status(status::Args),
    /// Replace nodes and change nothing else, or pause, resume or abort a rollout
    Roll(roll::Args),
    /// Give a pool other sizes than the file's for a while, at once
    Scale(scale::Args),
    /// Run as a GitHub Action: plan a pull request, apply a merge, or look for drift
    ///
    /// It has no flags. It reads the runner's GITHUB_* variables and event, and each of the Action's inputs from a
    /// variable such as INPUT_ALLOW_DELETE.
    Github,
    /// Keep applying a git branch or a mounted folder, and serve health and metrics
    Watch(args::Args),
    /// Print the IAM policies and the RBAC that poolwright itself needs
    Permissions(permissions::Args),
    /// Write each pool's newest published image to the lock file
    Pin(pin::Args),
    /// Write a config from live groups, or from an eksctl or kube-aws file
    Import(import::Args),
    /// Print the pools as a CloudFormation template
    Export(export::Args),
    /// Stop managing pools, and leave them running
    Release(release::Args),
    /// Print the JSON Schema of the config, or of a plan
    Schema(schema::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

impl Command {
    pub fn shows_user_data(&self) -> bool {
        match self {
            Self::Validate(validate::Args { config, .. })
            | Self::Plan(plan::Args { config, .. })
            | Self::Apply(apply::Args { config, .. })
            | Self::Drift(drift::Args { config, .. })
            | Self::Rehearse(rehearse::Args { config, .. })
            | Self::Status(status::Args { config, .. })
            | Self::Roll(roll::Args { config, .. })
            | Self::Permissions(permissions::Args { config, .. })
            | Self::Pin(pin::Args { config, .. })
            | Self::Release(release::Args { config, .. }) => config.show_user_data,
            Self::Config(args) => args.show_user_data,
            Self::Scale(args) => args.file.show_user_data,
            Self::Init(_)
            | Self::Github
            | Self::Watch(_)
            | Self::Import(_)
            | Self::Export(_)
            | Self::Schema(_)
            | Self::Completions(_) => false,
        }
    }

    pub fn start_logging(&self, ui: &Ui) {
        if let Self::Watch(args) = self { args.start_logging() } else { ui.start_logging() }
    }
}

pub async fn run(command: Command, ui: &Ui) -> Result<Exit> {
    match command {
        Command::Init(args) => init::run(&args, ui).await,
        Command::Validate(args) => validate::run(&args, ui),
        Command::Config(args) => config::run(&args, ui),
        Command::Plan(args) => plan::run(&args, ui).await,
        Command::Apply(args) => apply::run(&args, ui).await,
        Command::Drift(args) => drift::run(&args, ui).await,
        Command::Rehearse(args) => rehearse::run(&args, ui).await,
        Command::Status(args) => status::run(&args, ui).await,
        Command::Roll(args) => roll::run(&args, ui).await,
        Command::Scale(args) => scale::run(&args, ui).await,
        Command::Github => action::run().await,
        Command::Watch(args) => watch::run(&args).await,
        Command::Permissions(args) => permissions::run(&args, ui),
        Command::Pin(args) => pin::run(&args, ui).await,
        Command::Import(args) => import::run(&args, ui).await,
        Command::Export(args) => export::run(&args, ui).await,
        Command::Release(args) => release::run(&args, ui).await,
        Command::Schema(args) => schema::run(&args, ui),
        Command::Completions(args) => completions::run(&args, ui),
    }
}
