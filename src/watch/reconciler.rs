//! The loop that plans and applies the newest revision.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::args::Args;
use super::log;
use super::origin::Newest;
use super::pace::{self, End, Pace};
use super::reporter::{LONGEST_SILENCE, Reporter};
use super::revision::Revision;
use super::telemetry::Telemetry;
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::model::error_type::ErrorType;
use crate::model::outcome::{Outcome, Report};
use crate::model::words;
use crate::notify::{About, Local, Notifier};
use crate::plan::Options;
use crate::render::escape::line;
use crate::render::phrases;
use crate::run::left_behind;
use crate::run::sequence::{NotRun, problems};
use crate::session::error::{Error, Result};
use crate::session::execute::{self, StopSignal};
use crate::session::source::Source;
use crate::session::{self, Session};

const PLAN_WITHIN: Duration = Duration::from_mins(15);
const LAST_EVENTS_WITHIN: Duration = Duration::from_secs(2);

pub struct Reconciler<'a> {
    args: &'a Args,
    telemetry: &'a Telemetry,
    newest: watch::Receiver<Newest>,
    /// What the last run found, so that the log does not repeat it every interval.
    findings: Vec<Diagnostic>,
    /// The last revision that was run, and its configs. `None` at start-up, when the run counts as unattended.
    last: Option<(String, Vec<Config>)>,
    notifier: Notifier<'a>,
    /// The files as they were last read, whose webhooks are told of a revision that cannot be read.
    last_read: RefCell<Vec<About>>,
}

/// Why a revision got no plan, and the default error type to count that under.
struct Unplanned(Error, ErrorType);

impl<'a> Reconciler<'a> {
    pub fn new(args: &'a Args, telemetry: &'a Telemetry, newest: watch::Receiver<Newest>) -> Self {
        let mut notifier = Notifier::new(Local::in_memory(), |warning| log::diagnostic(&warning, None));
        (notifier.tells_edits, notifier.is_muted) = (true, args.dry_run);
        // A file on disk has been read through its links, whose targets come and go.
        notifier.file_name = Box::new(|source| {
            let given = args.files.iter().find(|given| given.canonicalize().is_ok_and(|it| it == source.path));
            given.unwrap_or(&source.path).clone()
        });
        Self { args, telemetry, newest, findings: Vec::new(), last: None, notifier, last_read: RefCell::default() }
    }

    /// Goes on until `signal` gives a reason to stop.
    pub async fn run(mut self, mut signal: StopSignal<'_>) -> String {
        let mut pace = Pace::new(self.args.interval);
        loop {
            let newest = self.newest.borrow_and_update().clone();
            let mut pause = self.args.interval;
            if let Some(revision) = newest {
                let end = self.reconcile(&revision, signal.as_mut()).await;
                self.telemetry.metrics.runs.inc();
                self.telemetry.metrics.standing_by.set((end == End::StoodBy).into());
                pause = pace::spread(pace.after_run(end), fastrand::f64());
            }
            self.telemetry.health.expect_run_within(pause);
            tokio::select! {
                biased;
                reason = &mut signal => return reason,
                Ok(()) = self.newest.changed() => pace = Pace::new(self.args.interval),
                () = sleep(pause) => {}
            }
        }
    }

    async fn reconcile(&mut self, revision: &Revision, mut signal: StopSignal<'_>) -> End {
        self.telemetry.health.expect_run_within(PLAN_WITHIN);
        let planned = tokio::select! {
            planned = self.plan(revision, &self.notifier) => planned,
            _ = &mut signal => return End::Superseded,
        };
        let (sessions, mut findings) = match planned {
            Ok(planned) => planned,
            Err(Unplanned(error, otherwise)) => {
                self.complain(&error.diagnostics, otherwise);
                return End::Failed;
            }
        };
        self.telemetry.metrics.planned(&sessions);
        let configs: Vec<Config> = sessions.iter().map(|session| session.target.source.config.clone()).collect();
        let orphaned =
            self.last.iter().flat_map(|(_, before)| before).filter(|it| left_behind::is_orphaned(it, &configs));
        findings.extend(orphaned.flat_map(left_behind::by_file).map(|it| Diagnostic::warning(phrases::notice(&it))));
        findings.extend(sessions.iter().flat_map(|session| log::findings_of(&session.program.plan)));
        findings.iter().filter(|it| !self.findings.contains(it)).for_each(|it| log::diagnostic(it, None));
        self.findings = findings;

        let mut unapproved = None;
        for mut session in sessions.into_iter().filter(|_| !self.args.dry_run) {
            // Stop at the first file that does not finish: files are often ordered staging, then production.
            if let Some(end) = self.apply(&mut session, unapproved.as_deref(), revision, signal.as_mut()).await {
                if end == End::AwaitsApproval {
                    unapproved.get_or_insert_with(|| session.observed.scope.cluster.clone());
                    continue;
                }
                if end != End::StoodBy || self.last.is_none() {
                    self.last = Some((revision.id.clone(), configs));
                }
                return end;
            }
        }
        self.last = Some((revision.id.clone(), configs));
        self.telemetry.metrics.succeeded((!self.args.dry_run).then_some(revision.id.as_str()), jiff::Timestamp::now());
        End::Settled
    }

    /// A session for each file, ready to apply, and the files' warnings.
    async fn plan(
        &self,
        revision: &Revision,
        notifier: &Notifier<'_>,
    ) -> std::result::Result<(Vec<Session>, Vec<Diagnostic>), Unplanned> {
        let bad_config = |error| Unplanned(error, ErrorType::BadConfig);
        let planning = async {
            let (sources, warnings) = self.read(revision, notifier).await.map_err(bad_config)?;
            let unattended = self.last.as_ref().is_none_or(|(last, _)| *last == revision.id);
            let options = Options { unattended, ..self.args.options() };
            let connect = async |source: &Source| session::connect(source, &self.args.access).await;
            let mut sessions =
                notifier.open_all(sources, &self.args.access, &options, connect).await.map_err(bad_config)?;
            session::check_pools(&options, sessions.iter().flat_map(|it| it.observed.pool_names()))
                .map_err(bad_config)?;
            for session in &mut sessions {
                if let Err(error) = self.prepare(session).await {
                    return Err(Unplanned(notifier.refuse(session, error).await, ErrorType::Other));
                }
            }
            Ok((sessions, warnings))
        };
        timeout(PLAN_WITHIN, planning).await.unwrap_or_else(|_| {
            let late = format!("gave up on reading the cloud after {}", words::span(PLAN_WITHIN.as_secs()));
            Err(Unplanned(Error::new(late), ErrorType::Unavailable))
        })
    }

    async fn read(&self, revision: &Revision, notifier: &Notifier<'_>) -> Result<(Vec<Source>, Vec<Diagnostic>)> {
        let read = revision.sources();
        match &read {
            _ if notifier.is_muted => {}
            Ok((sources, _)) => {
                let about = |source| notifier.about_source(source, &self.args.access, &self.args.options());
                self.last_read.replace(sources.iter().map(about).collect());
            }
            // No file is applied while one is broken.
            Err(error) => {
                let last_read = self.last_read.borrow().clone();
                for about in last_read {
                    notifier.refused(&About { commit: revision.commit().cloned(), ..about }, None, None, error).await;
                }
            }
        }
        read
    }

    async fn prepare(&self, session: &mut Session) -> Result<()> {
        if self.args.dry_run {
            session.forecast().await;
            return Ok(());
        }
        // Keep only errors: the accompanying notice is about a flag of `apply`.
        session.prepare(None).await.map_err(|error| {
            let mut error = Error::from(error);
            error.diagnostics.retain(Diagnostic::is_error);
            error
        })
    }

    /// `None` if all was done that can be done now. Behind an `unapproved` cluster, that is only growth.
    async fn apply(
        &self,
        session: &mut Session,
        unapproved: Option<&str>,
        revision: &Revision,
        signal: StopSignal<'_>,
    ) -> Option<End> {
        let interrupted = Cell::new(false);
        let stop = pin!(async {
            let reason = tokio::select! {
                reason = signal => reason,
                reason = self.successor(revision) => {
                    self.notifier.hand_over();
                    reason
                }
            };
            interrupted.set(true);
            tracing::info!("stopping the run: {reason}");
            reason
        });
        self.telemetry.health.expect_run_within(LONGEST_SILENCE);
        let (reporter, events) = Reporter::new(self.telemetry, &session.program.plan, session.cluster.clone());
        let mut events = tokio::spawn(events);
        let ran = match unapproved {
            Some(earlier) => session.wait_behind(earlier, &reporter).await,
            None => self.notifier.apply(&self.notifier.about(session), session, &reporter, stop).await,
        };
        drop(reporter);
        let _ = timeout(LAST_EVENTS_WITHIN, &mut events).await;
        events.abort();
        self.telemetry.metrics.leading.set(0);
        match ran {
            _ if interrupted.get() => Some(End::Superseded),
            Ok(report) => self
                .conclude(&report, session.program.has_work() && unapproved.is_none(), revision)
                .or_else(|| session.lacks_approval(&report).then_some(End::AwaitsApproval)),
            Err(NotRun::LeaseHeld(holder)) => {
                if self.telemetry.metrics.standing_by.get() == 0 {
                    tracing::info!("standing by: {}", line(&execute::lease_held(&holder)));
                }
                Some(End::StoodBy)
            }
            Err(NotRun::Overtaken) => Some(End::StoodBy),
            Err(NotRun::Failed(error)) => {
                self.complain(&error.diagnostics(), ErrorType::Other);
                Some(End::Failed)
            }
        }
    }

    fn conclude(&self, report: &Report, had_work: bool, revision: &Revision) -> Option<End> {
        if had_work {
            tracing::info!(cluster = report.plan.cluster, revision = revision.id, "{}", report.headline());
        }
        self.complain(&problems(report), ErrorType::Other);
        match report.outcome {
            Outcome::Unchanged | Outcome::Applied | Outcome::Deferred => None,
            // The stopped work needs a person, and backing off would only delay the repair of other pools.
            Outcome::Stopped if !had_work => Some(End::Settled),
            Outcome::Stopped | Outcome::Failed => Some(End::Failed),
        }
    }

    /// Ends when there is a revision that differs from `running` and could be applied in its place.
    async fn successor(&self, running: &Revision) -> String {
        let mut newest = self.newest.clone();
        let mut pace = Pace::new(self.args.interval);
        loop {
            let candidate = newest.borrow_and_update().clone().filter(|it| !it.says_the_same_as(running));
            let mut pause = self.args.interval;
            if let Some(candidate) = candidate {
                match self.plan(&candidate, &Notifier::muted()).await {
                    Ok(_) => return format!("revision {} takes over", candidate.id),
                    Err(Unplanned(error, otherwise)) => self.complain(&error.diagnostics, otherwise),
                }
                tracing::warn!("revision {} cannot be applied, so the run under way goes on", candidate.id);
                pause = pace.after_run(End::Failed);
            }
            tokio::select! {
                Ok(()) = newest.changed() => {}
                () = sleep(pause) => {}
            }
        }
    }

    fn complain(&self, problems: &[Diagnostic], otherwise: ErrorType) {
        self.telemetry.metrics.report(problems, |problem| problem.error_type.unwrap_or(otherwise));
    }
}
