//! The flags that commands share.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, ValueHint};

use super::ui;
use crate::model::outcome::Report;
use crate::model::plan::Plan;
use crate::plan::Options;
use crate::render::{self, View};
use crate::session::stop::{self, Deadline};

#[derive(Clone, Debug, Args)]
pub struct FileArgs {
    /// The config file; repeat it for several clusters
    #[arg(short, long = "file", value_name = "FILE", default_value = "cluster.yaml", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// The form of the result
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    pub output: Output,
    /// Show your own boot text, which can hold secrets, also where the output is not text on a terminal
    #[arg(long)]
    pub show_user_data: bool,
}

#[derive(Clone, Debug, Args)]
pub struct ConfigArgs {
    #[command(flatten)]
    pub file: FileArgs,
    /// Only this pool; repeat it for several
    #[arg(long = "pool", value_name = "NAME")]
    pub pools: Vec<String>,
}

impl std::ops::Deref for ConfigArgs {
    type Target = FileArgs;

    fn deref(&self) -> &FileArgs {
        &self.file
    }
}

/// How far an apply may go.
#[derive(Clone, Debug, Default, Args)]
pub struct ScopeArgs {
    /// Delete the pools that the file no longer has, and remove the policies, attachments and hooks that others added
    #[arg(long)]
    pub allow_delete: bool,
    /// Point groups at their new versions and drain no node; needs no access to Kubernetes
    #[arg(long)]
    pub skip_rollout: bool,
    /// Raise minimums and maximums and do nothing else; waits for no other run, and needs no access to Kubernetes
    #[arg(long, conflicts_with_all = ["allow_delete", "skip_rollout"])]
    pub only_grow: bool,
    /// For a run on a schedule: remove no node in order to undo an edit by hand
    #[arg(long)]
    pub unattended: bool,
}

impl ScopeArgs {
    pub fn options(&self, config: &ConfigArgs) -> Options {
        let Self { allow_delete, skip_rollout, only_grow, unattended } = *self;
        Options { allow_delete, skip_rollout, only_grow, unattended, ..config.options() }
    }
}

/// The flags of a command that writes.
#[derive(Clone, Debug, Args)]
pub struct RunArgs {
    /// Do not ask; needed where there is no terminal
    #[arg(short, long)]
    pub yes: bool,
    /// Stop safely after this long, such as 45m, and exit with 3
    #[arg(long, value_name = "DURATION", value_parser = stop::parse_duration)]
    timeout: Option<Duration>,
}

impl RunArgs {
    pub fn deadline(&self) -> Deadline {
        Deadline::after(self.timeout)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Output {
    #[default]
    Text,
    Json,
    Markdown,
}

impl ConfigArgs {
    /// The planner's options, with nothing asked for but these pools.
    pub fn options(&self) -> Options {
        let only = self.pools.iter().map(|name| name.as_str().into()).collect();
        let show_user_data = self.show_user_data || (self.output == Output::Text && ui::is_private(&std::io::stdout()));
        Options { only, show_user_data, ..Options::default() }
    }
}

impl Output {
    pub fn plan(self, plan: &Plan, view: View) -> String {
        match self {
            Self::Text => render::text::plan(plan, view),
            Self::Json => render::json(plan),
            Self::Markdown => render::markdown::plan(plan, view),
        }
    }

    pub fn report(self, report: &Report) -> String {
        match self {
            Self::Text => render::text::report(report),
            Self::Json => render::json(report),
            Self::Markdown => render::markdown::report(report),
        }
    }
}
