//! The command line: arguments in, an exit code out.

pub mod args;
pub mod base;
mod commands;
mod execute;
mod progress;
mod sources;
pub mod ui;

use std::process::ExitCode;

use clap::Parser;

use self::ui::Ui;
use crate::session::error::{self, Exit};

/// Keeps Kubernetes node pools equal to a cluster.yaml in git.
#[derive(Debug, Parser)]
#[command(name = "poolwright", version, max_term_width = 110, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

const EXIT_CODES: &str = "Exit codes:
  0  done, nothing to do, or a rollout deferred to its window
  1  error
  2  differences, from `drift`, `plan --exit-code` and `pin --check`
  3  stopped safely with work left, or an import with blanks to fill";

pub fn run() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            // clap would exit with 2, which must not be taken for drift.
            return if usage.use_stderr() { Exit::Error } else { Exit::Done }.into();
        }
    };
    let ui = Ui::new(cli.command.shows_user_data());
    cli.command.start_logging(&ui);
    // This fails only when a provider is already installed, which serves as well.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds statically with a C compiler alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let outcome = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|cause| error::Error::new(format!("could not start: {cause}")))
        .and_then(|runtime| {
            let outcome = runtime.block_on(commands::run(cli.command, &ui));
            // A prompt or a name look-up may still be blocking a thread.
            runtime.shutdown_background();
            outcome
        });
    outcome
        .unwrap_or_else(|error| {
            ui.diagnostics(&error.diagnostics);
            Exit::Error
        })
        .into()
}
