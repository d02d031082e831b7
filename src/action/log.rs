//! The job's log and summary. It is all on standard output, since the runner does not keep two streams in order.

use std::io::Write as _;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::diagnostic::{self, Diagnostic};
use crate::github::runner;
use crate::model::marks::Scope;
use crate::model::plan::Plan;
use crate::model::words;
use crate::ports::{Event, Progress};
use crate::render::comment::{self, Page};
use crate::render::escape::line;
use crate::render::{View, phrases, text};
use crate::session::error::Error;

/// The part of the step summary that a list of errors may take.
const FAILURE_ROOM: usize = 16 << 10;

#[derive(Default)]
pub struct Log {
    /// Groups do not nest.
    in_group: AtomicBool,
}

impl Log {
    /// A log that cannot be written is no reason to abandon a rollout.
    fn command(&self, line: &str) {
        let _ = writeln!(anstream::stdout().lock(), "{}", line.trim_end_matches('\n'));
    }

    pub fn text(&self, text: &str) {
        self.command(&runner::inert(&anstream::adapter::strip_str(text).to_string()));
    }

    pub fn mask(&self, secret: &str) {
        self.command(&runner::mask(secret));
    }

    fn group(&self, title: &str) {
        self.end_group();
        self.in_group.store(true, Ordering::Relaxed);
        self.command(&runner::group(title));
    }

    pub fn end_group(&self) {
        if self.in_group.swap(false, Ordering::Relaxed) {
            self.command(runner::END_GROUP);
        }
    }

    pub fn plan(&self, plan: &Plan, view: View) {
        self.group(&format!("{}: {}", phrases::title(plan), view.totals(plan)));
        self.text(&text::plan(plan, view));
        self.end_group();
    }

    /// As annotations, and without anything that may be boot text.
    pub fn diagnostics(&self, diagnostics: &[Diagnostic]) {
        for diagnostic in diagnostics {
            // The log does not show where an annotation points.
            if let Some(at) = &diagnostic.location {
                self.text(&line(&format!("at {}:{}:{}", at.file, at.line.max(1), at.column.max(1))));
            }
            self.command(&runner::annotation(&diagnostic.concealed()));
        }
    }

    /// Warnings that the base branch has too, in a closed group and not as annotations.
    pub fn old_diagnostics(&self, diagnostics: &[Diagnostic]) {
        if diagnostics.is_empty() {
            return;
        }
        self.group(&format!("{} from before this pull request", words::count(diagnostics.len(), "warning")));
        for Diagnostic { message, location, hint, .. } in diagnostic::shown(diagnostics, false) {
            let place = location.map(|at| format!("{}:{}: ", at.file, at.line.max(1))).unwrap_or_default();
            let hint = hint.map(|hint| format!("; {hint}")).unwrap_or_default();
            self.text(&line(&format!("{place}{message}{hint}")));
        }
        self.end_group();
    }

    pub fn warn(&self, message: String) {
        self.diagnostics(&[Diagnostic::warning(message)]);
    }

    pub fn summary(&self, markdown: &str) {
        if let Err(error) = runner::add_summary(markdown) {
            self.warn(error.message);
        }
    }

    pub fn failure(&self, lead: &str, scope: Option<&Scope>, error: &Error) {
        self.end_group();
        self.diagnostics(&error.diagnostics);
        self.summary(&failure_text(lead, scope, error, Page { limit: FAILURE_ROOM, run_url: None }));
    }
}

pub fn failure_text(lead: &str, scope: Option<&Scope>, error: &Error, page: Page<'_>) -> String {
    let cluster = scope.map(|scope| (scope.cluster.as_str(), scope.region.as_str()));
    comment::failure(lead, cluster, &diagnostic::shown(&error.diagnostics, false), page)
}

impl Progress for Log {
    fn event(&self, event: Event<'_>) {
        match event {
            Event::Phase(phase) => self.group(&format!("{} {}", phase.number(), phase.name())),
            Event::Started(change) => self.text(&format!("  started  {}", text::step(change))),
            Event::Finished(change, status) => self.text(&text::result(change, status)),
            Event::Awaited(change, status) => self.text(&text::first_node(change, status)),
            Event::Node(pool, node, step) => self.text(&line(&format!("           {pool}: {node} {}", step.words()))),
            Event::Waiting(pool, what) => self.text(&line(&format!("           {pool}: waiting for {what}"))),
            Event::Warning(pool, what) => self.text(&line(&format!("           {pool}: warning: {what}"))),
        }
    }
}
