//! The log: one line for each thing that happens, as text or as JSON.

use clap::ValueEnum;
use tracing_subscriber::EnvFilter;

use crate::diagnostic::{Diagnostic, Severity};
use crate::model::plan::{Level, Plan};
use crate::model::words;
use crate::render::escape::line;
use crate::render::phrases;

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn start(format: Format) {
    let filter = EnvFilter::try_from_env("POOLWRIGHT_LOG").unwrap_or_else(|_| EnvFilter::new("poolwright=info"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    let logs = logs.with_ansi(false).with_target(false).log_internal_errors(false);
    // This fails only when logging has been started already.
    let _ = match format {
        Format::Text => logs.try_init(),
        Format::Json => logs.json().flatten_event(true).try_init(),
    };
}

/// `kind` is the type that it counts under in the metrics, if it does.
pub fn diagnostic(diagnostic: &Diagnostic, kind: Option<&str>) {
    let at = diagnostic.location.as_ref().map(|at| line(&format!("{}:{}:{}", at.file, at.line, at.column)));
    let (message, hint) = (line(&diagnostic.concealed().message), diagnostic.hint.as_deref().map(line));
    let (at, hint) = (at.as_deref(), hint.as_deref());
    match diagnostic.severity {
        Severity::Error => tracing::error!(kind, at, hint, "{message}"),
        Severity::Warning => tracing::warn!(kind, at, hint, "{message}"),
        Severity::Notice => tracing::info!(at, hint, "{message}"),
    }
}

/// A plan as lines for the log. Fields are named without their values, which user data can make long or secret.
pub fn findings_of(plan: &Plan) -> impl Iterator<Item = Diagnostic> {
    let changes = plan.changes.iter().flat_map(|change| {
        let fields = words::some_of(change.fields.iter().map(phrases::field));
        let fields = if fields.is_empty() { fields } else { format!(" ({fields})") };
        let pending = change.pending.as_ref().map(|it| format!(": {}", it.message)).unwrap_or_default();
        let action = phrases::verb(change.action);
        let planned = format!("pool {}: to {action} {}{fields}{pending}", change.pool, change.subject());
        let warnings = change.warnings.iter().map(|it| Diagnostic::warning(format!("pool {}: {it}", change.pool)));
        std::iter::once(Diagnostic::notice(planned)).chain(warnings)
    });
    changes.chain(plan.notices.iter().map(|notice| match notice.level {
        Level::Warning => Diagnostic::warning(phrases::notice(notice)),
        Level::Note => Diagnostic::notice(phrases::notice(notice)),
    }))
}
