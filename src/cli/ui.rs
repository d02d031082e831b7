//! The terminal: results to stdout, everything else to stderr.

use std::io::{ErrorKind, IsTerminal, Write};

use tracing_subscriber::EnvFilter;

use crate::diagnostic::{self, Diagnostic};
use crate::render;
use crate::session::error::{Error, Result};

/// The process's streams. Styles are stripped from whatever is not a terminal, and under `NO_COLOR`.
#[derive(Clone, Copy, Debug)]
pub struct Ui {
    /// Somebody is there to answer a question.
    pub interactive: bool,
    /// Lines on stderr can be redrawn.
    pub animated: bool,
    /// An error may quote the user's boot text.
    shows_user_data: bool,
}

/// Whether a person reads `stream`, and no log keeps it. Some CI systems give a job a terminal.
pub fn is_private(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("CI").is_none_or(|value| value.is_empty())
}

impl Ui {
    pub fn new(show_user_data: bool) -> Self {
        let (animated, shows_user_data) =
            (std::io::stderr().is_terminal(), show_user_data || is_private(&std::io::stderr()));
        Self { interactive: animated && std::io::stdin().is_terminal(), animated, shows_user_data }
    }

    /// Sends our own warnings to stderr, or whatever `POOLWRIGHT_LOG` asks for.
    pub fn start_logging(&self) {
        let filter = EnvFilter::try_from_env("POOLWRIGHT_LOG").unwrap_or_else(|_| EnvFilter::new("poolwright=warn"));
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
        let _ = logs.with_ansi(false).with_target(false).log_internal_errors(false).without_time().try_init();
    }

    /// Prints a result, ending it with a newline. A reader that has gone away, such as `head`, is no error.
    pub fn result(&self, text: &str) -> Result<()> {
        match writeln!(anstream::stdout().lock(), "{}", text.trim_end_matches('\n')) {
            Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
                Err(Error::new(format!("could not write to standard output: {cause}")))
            }
            Ok(()) | Err(_) => Ok(()),
        }
    }

    /// Prints progress. Text from outside must have passed through [`render::escape::line`].
    pub fn status(&self, text: &str) {
        let _ = writeln!(anstream::stderr().lock(), "{}", text.trim_end_matches('\n'));
    }

    pub fn diagnostics(&self, diagnostics: &[Diagnostic]) {
        if !diagnostics.is_empty() {
            self.status(&render::snippet::diagnostics(&diagnostic::shown(diagnostics, self.shows_user_data)));
        }
    }

    /// Asks a question, and takes nothing but `yes` or `y` for a yes.
    pub async fn confirm(&self, question: &str) -> bool {
        let _ = write!(anstream::stderr(), "{question} [y/N] ");
        let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
        matches!(answer, Ok(Some(Ok(line))) if ["y", "yes"].contains(&line.trim().to_lowercase().as_str()))
    }
}
