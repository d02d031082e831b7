//! Notifications, for all three ways in. Nothing here changes a run's result.
//!
//! ```text
//! plan, report ─ news ─▶ items ─ outbox ─▶ letters ─ message, slack ─ webhook
//!                                  ▲ ledger ─ store
//! ```

mod about;
mod ledger;
mod message;
mod news;
mod outbox;
mod round;
mod slack;
mod store;
mod webhook;
mod witness;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::future::pending;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt as _;
use futures::future::{maybe_done, try_join_all};
use jiff::Timestamp;
use tokio::time::sleep;

pub use self::about::About;
pub use self::ledger::Ledger;
#[cfg(test)]
pub use self::message::Message;
use self::news::{Course, Item, Pools, Standing};
use self::round::{CATCH_UP, Round, Stop};
pub use self::store::Local;
use self::store::Shared;
pub use self::webhook::{Courier, written_url};
use self::witness::Witness;
use crate::diagnostic::Diagnostic;
use crate::model::error_type::ErrorType;
use crate::model::outcome::Report;
use crate::model::plan::{Change, Origin, Plan};
use crate::plan::Options;
use crate::ports::{Cloud, Cluster, Progress};
use crate::run::sequence::{NotRun, Run, Target};
use crate::session::access::AccessArgs;
use crate::session::clouds::Clouds;
use crate::session::error::{Error, Result};
use crate::session::source::Source;
use crate::session::{self, Session, execute};

/// A run that is over by then writes nothing about its start.
const RECORD_START_AFTER: Duration = Duration::from_secs(2);

pub struct Notifier<'a> {
    pub courier: Box<dyn Courier + 'a>,
    pub run_url: Option<String>,
    /// How the reader of a message has to name a file.
    pub file_name: Box<dyn Fn(&Source) -> PathBuf + 'a>,
    /// Whether `apply` also tells of the edits by hand that it finds.
    pub tells_edits: bool,
    /// For a dry run, or a step that a person is watching.
    pub is_muted: bool,
    local: Local,
    warn: Box<dyn Fn(Diagnostic) + 'a>,
    warned_of: RefCell<BTreeSet<String>>,
    handed_over: Cell<bool>,
}

impl<'a> Notifier<'a> {
    pub fn new(local: Local, warn: impl Fn(Diagnostic) + 'a) -> Self {
        Self {
            courier: Box::new(webhook::Http),
            run_url: None,
            file_name: Box::new(|source| source.path.clone()),
            tells_edits: false,
            is_muted: false,
            local,
            warn: Box::new(warn),
            warned_of: RefCell::default(),
            handed_over: Cell::new(false),
        }
    }

    pub fn muted() -> Self {
        let mut muted = Self::new(Local::in_memory(), drop);
        muted.is_muted = true;
        muted
    }

    pub fn about(&self, session: &Session) -> About {
        self.about_source(&session.target.source, &session.target.access, &session.options)
    }

    pub fn about_source(&self, source: &Source, access: &AccessArgs, options: &Options) -> About {
        let about = About::new(&source.config, &(self.file_name)(source), source.commit.as_ref(), options);
        let hooks = if self.is_muted { Vec::new() } else { about.hooks };
        About { hooks, access: access.clone(), ..about }
    }

    /// Says that the stop of the run under way is no news, since another run follows at once.
    pub fn hand_over(&self) {
        self.handed_over.set(true);
    }

    /// A session for each source. The first that cannot be planned is told of.
    pub async fn open_all(
        &self,
        sources: Vec<Source>,
        access: &AccessArgs,
        options: &Options,
        connect: impl AsyncFn(&Source) -> Result<Clouds>,
    ) -> Result<Vec<Session>> {
        let open = async |source: Source| {
            let about = self.about_source(&source, access, options);
            let (cloud, error) = match connect(&source).await {
                Ok(cloud) => match session::over(cloud.clone(), source, access, options).await {
                    Ok(session) => return Ok(session),
                    Err(error) => (Some(cloud), error),
                },
                Err(error) => (None, error),
            };
            Err(Box::new((about, cloud, error)))
        };
        let (about, cloud, error) = match try_join_all(sources.into_iter().map(open)).await {
            Ok(sessions) => return Ok(sessions),
            Err(refusal) => *refusal,
        };
        self.refused(&about, cloud.as_ref().map(|it| it as &dyn Cloud), None, &error).await;
        Err(error)
    }

    /// Tells of the error that keeps `session` from being applied, and gives it back.
    pub async fn refuse(&self, session: &Session, error: impl Into<Error>) -> Error {
        let (error, cluster) = (error.into(), usable_cluster(session));
        let cluster = cluster.as_deref().map(|it| it as &dyn Cluster);
        self.refused(&self.about(session), Some(&session.cloud), cluster, &error).await;
        error
    }

    /// Tells of a run that ended before its first change.
    pub async fn refused(
        &self,
        about: &About,
        cloud: Option<&dyn Cloud>,
        cluster: Option<&dyn Cluster>,
        error: &Error,
    ) {
        if about.hooks.is_empty() {
            return;
        }
        let items = [news::refusal(about, &error.diagnostics)];
        let round = Round::new(self, about, pending().boxed_local().shared());
        let mut cloud = cloud.filter(|_| about.uses_aws);
        // The run may have been refused for being in another account, whose templates can bear the same tags.
        if let Some((aws, wanted)) = cloud.zip(about.account.as_ref()) {
            let account = round.within(round::READ, aws.lookups().account()).await;
            cloud = cloud.filter(|_| account.is_some_and(|it| it.is_ok_and(|it| it.id == *wanted)));
        }
        let shared = Shared { scope: &about.scope, cloud, cluster };
        round.recall(shared).await;
        round.ledger.borrow_mut().forget_other_revisions(&news::kind_of_run(about));
        let letters = outbox::new_to(&about.hooks, &round.ledger.borrow(), &items);
        round.send(&letters, Timestamp::now()).await;
        round.record(if is_recorded(about, &error.diagnostics) { shared } else { shared.out_of_reach() }).await;
    }

    /// As [`execute::one`].
    pub async fn one(
        &self,
        session: &mut Session,
        progress: &dyn Progress,
        stop: impl Future<Output = String>,
    ) -> Result<Report> {
        let ran = self.apply(&self.about(session), session, progress, stop).await;
        execute::conclude(session, ran)
    }

    /// As [`Run::apply`]. Whatever is sent while the run goes on is sent beside it.
    pub async fn apply<T: Target<Cloud: Clone>>(
        &self,
        about: &About,
        run: &mut Run<T>,
        progress: &dyn Progress,
        stop: impl Future<Output = String>,
    ) -> std::result::Result<Report, NotRun> {
        if about.hooks.is_empty() {
            return Box::pin(run.apply(&execute::holder(), progress, stop)).await;
        }
        self.handed_over.set(false);
        let stop: Stop<'_> = stop.boxed_local().shared();
        let (cloud, cluster, clock) = (run.cloud.clone(), usable_cluster(run), run.clock);
        let shared = Shared {
            scope: &about.scope,
            cloud: about.uses_aws.then_some(&cloud as &dyn Cloud),
            cluster: cluster.as_deref().map(|it| it as &dyn Cluster),
        };
        let pools = Pools::of(run);
        let starting = pools.starting(&run.program.plan, &about.options);
        let edits = if self.tells_edits { pools.drift(&run.program.plan, is_edit) } else { Vec::new() };
        let (round, witness) = (Round::new(self, about, stop.clone()), Witness::new(progress));
        let end = tokio::sync::Notify::new();
        let ended = end.notified().shared();

        let announce = async {
            if self.tells_edits {
                self.keep_drift(about, &self.tell_drift(about, &pools, &edits, Ledger::default(), stop.clone()).await);
            }
            tokio::select! {
                () = witness.first_change() => {}
                () = ended.clone() => {}
            }
            if witness.has_begun() {
                round.recall(shared).await;
                forget_for(&mut round.ledger.borrow_mut(), &starting, &about.options);
                let letters = outbox::new_to(&about.hooks, &round.ledger.borrow(), &starting);
                round.send(&letters, clock.now()).await;
                // So that a run which is killed is not announced again. The Lease is left alone while it is held.
                tokio::select! {
                    biased;
                    () = ended.clone() => {}
                    () = sleep(RECORD_START_AFTER) => drop(round.share(Shared { cluster: None, ..shared }).await),
                }
            }
        };
        let mut announce = pin!(maybe_done(announce));
        let beside = async {
            announce.as_mut().await;
            pending().await
        };
        let holder = execute::holder();
        let ran = tokio::select! {
            biased;
            ran = Box::pin(run.apply(&holder, &witness, stop.clone())) => ran,
            never = beside => never,
        };
        end.notify_one();
        round.within(CATCH_UP, announce).await;

        let pools = Pools::of(run);
        let course = Course { handed_over: self.handed_over.get(), advanced: witness.advanced() };
        let mut recorded_in = shared;
        let standings = match &ran {
            Ok(report) => pools.standings(report, &about.options, &course),
            // The run that holds the Lease tells the rest. This one may have grown a group.
            Err(NotRun::LeaseHeld(_)) if witness.has_begun() => {
                let course = Course { handed_over: true, ..course };
                pools.standings(&run.not_started(execute::LEASE_HELD), &about.options, &course)
            }
            Err(NotRun::LeaseHeld(_) | NotRun::Overtaken) => return ran,
            Err(NotRun::Failed(error)) => {
                let diagnostics = error.clone().diagnostics();
                if !witness.has_begun() && !is_recorded(about, &diagnostics) {
                    recorded_in = shared.out_of_reach();
                }
                vec![Standing::Held { item: news::refusal(about, &diagnostics), relapsed: false }]
            }
        };
        round.recall(shared).await;
        let letters = {
            let mut ledger = round.ledger.borrow_mut();
            let letters = outbox::at_end(&about.hooks, |hook| round.has_url(hook), &mut ledger, &standings);
            if ran.is_ok() {
                ledger.forget(&news::kind_of_run(about));
                if about.options.applies_file() && about.options.only.is_empty() && !about.options.skip_rollout {
                    // It has seen everything, so the rest is about pools that are gone and runs that are mended.
                    ledger.0.retain(|entry| standings.iter().any(|it| it.subject().has(entry)));
                }
            }
            letters
        };
        round.send(&letters, clock.now()).await;
        round.record(recorded_in).await;
        if let Some(report) = ran.as_ref().ok().filter(|_| self.tells_edits) {
            self.forget_repairs(about, &pools, report);
        }
        ran
    }

    /// Tells of the drift that is neither in `ledger` nor on record here, and gives the ledger to keep.
    pub async fn drift(&self, session: &Session, ledger: Ledger) -> Ledger {
        let (about, pools) = (self.about(session), Pools::of(session));
        let items = pools.drift(&session.program.plan, |_| true);
        self.tell_drift(&about, &pools, &items, ledger, pending().boxed_local().shared()).await
    }

    async fn tell_drift(&self, about: &About, pools: &Pools, items: &[Item], ledger: Ledger, stop: Stop<'_>) -> Ledger {
        let mut ledger = ledger.with(&self.local.read(&Local::name("drift", about)));
        outbox::forget_all_but(&about.hooks, &mut ledger, items, pools.covers(&about.options));
        let letters = outbox::new_to(&about.hooks, &ledger, items);
        let round = Round::new(self, about, stop.boxed_local().shared());
        round.ledger.replace(ledger);
        round.send(&letters, Timestamp::now()).await;
        round.ledger.take()
    }

    /// An edit that is made again before the next run is news again.
    fn forget_repairs(&self, about: &About, pools: &Pools, report: &Report) {
        let left = report.left().map(|(change, _)| change.clone());
        let items = pools.drift(&Plan { changes: left.collect(), ..report.plan.clone() }, is_edit);
        let mut ledger = self.local.read(&Local::name("drift", about));
        outbox::forget_all_but(&about.hooks, &mut ledger, &items, pools.covers(&about.options));
        self.keep_drift(about, &ledger);
    }

    /// Keeps a ledger of drift on this machine.
    pub fn keep_drift(&self, about: &About, ledger: &Ledger) {
        if !about.hooks.is_empty() {
            self.unrecorded(self.local.write(&Local::name("drift", about), ledger));
        }
    }

    fn unrecorded(&self, recorded: std::result::Result<(), String>) {
        if let Err(why) = recorded {
            (self.warn)(Diagnostic::warning(format!("a later run may repeat a notification: {why}")));
        }
    }
}

/// Whether a refusal is recorded for other machines. Input that is refused causes no write, unless a schedule is going
/// to bring it again.
fn is_recorded(about: &About, refusal: &[Diagnostic]) -> bool {
    let is_failed_call = |it: &Diagnostic| {
        matches!(it.error_type, Some(ErrorType::Denied | ErrorType::Throttled | ErrorType::Unavailable))
    };
    about.options.unattended || refusal.iter().any(is_failed_call)
}

/// To a run that applies, a commit that is not applied yet is its work, and no drift.
fn is_edit(change: &Change) -> bool {
    change.origin == Origin::Edited
}

fn usable_cluster<T: Target>(run: &Run<T>) -> Option<Arc<T::Cluster>> {
    run.cluster.clone().filter(|_| !run.options.skip_rollout)
}

/// Whoever asks for another try hears how it goes.
fn forget_for(ledger: &mut Ledger, starting: &[Item], options: &Options) {
    if options.requests(|it| it.retry) {
        starting.iter().for_each(|item| ledger.forget(&item.subject));
    }
}
