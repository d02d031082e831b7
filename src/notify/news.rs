//! What a plan or a report has to say, pool by pool.

use std::collections::{BTreeMap, BTreeSet};

use super::about::{About, Next};
use super::ledger::{Entry, Subject};
use crate::config::file::NotificationEvent as Event;
use crate::diagnostic::{Diagnostic, abridged};
use crate::model::error_type::ErrorType;
use crate::model::holdup::{Holdup, Holdups};
use crate::model::ids::PoolName;
use crate::model::outcome::{Report, Status};
use crate::model::plan::{Action, Change, Kind, Origin, Plan};
use crate::model::{digest, words};
use crate::plan::Options;
use crate::render::phrases;
use crate::run::sequence::{Run, Target};

/// One pool's part in a message, or the whole run's.
#[derive(Clone, Debug)]
pub struct Item {
    pub event: Event,
    pub subject: Subject,
    pub pool: Option<PoolName>,
    /// It is news to a webhook that has not been told of one of these.
    pub causes: BTreeSet<String>,
    pub changes: Vec<String>,
    pub reason: String,
    pub next: Next,
    /// Whether `--pool` takes its name, now and after the run.
    pub is_named: bool,
}

/// Where a run has left a pool.
#[derive(Clone, Debug)]
pub enum Standing {
    /// All its changes are done.
    Finished(Item),
    /// It had nothing to do. The item is for a webhook that missed the end of an earlier run.
    Idle(Item),
    /// `relapsed` if the run replaced nodes first, so whatever held it before was mended.
    Held { item: Item, relapsed: bool },
    /// Its work waits by choice, or for another pool.
    Waiting(Subject),
}

/// What a run knows of its pools besides its plan.
pub struct Pools {
    /// Each changes with what the file asks of its pool, and not with any other commit.
    revisions: BTreeMap<PoolName, String>,
}

/// What the report does not say of a run.
pub struct Course {
    /// Another run goes on with what the stop left.
    pub handed_over: bool,
    /// The pools in which it replaced a node.
    pub advanced: BTreeSet<PoolName>,
}

impl Standing {
    pub fn subject(&self) -> &Subject {
        match self {
            Self::Finished(item) | Self::Idle(item) | Self::Held { item, .. } => &item.subject,
            Self::Waiting(subject) => subject,
        }
    }
}

impl Pools {
    pub fn of(run: &Run<impl Target>) -> Self {
        let (observed, file) = (&run.observed, &run.target.config().file);
        let declared = observed.pools.iter().map(|pool| {
            let written = file.worker.node_pools.iter().find(|it| it.name == pool.names.pool.in_file());
            (pool.names.pool.clone(), digest::of_value(&(written, &pool.stamp.fingerprint), 16))
        });
        let everything = Options::default();
        let discovered = observed.discovered(&everything).into_iter().map(|found| {
            let revision = found.group.launch.iter().map(|it| format!("{}:{}", it.template, it.version)).collect();
            (found.pool, revision)
        });
        Self { revisions: declared.chain(discovered).collect() }
    }

    fn item(&self, event: Event, pool: &PoolName, changes: &[&Change], reason: &str, next: Next) -> Item {
        let revision = self.revisions.get(pool);
        Item {
            event,
            subject: Subject::new(pool.as_str(), revision.map_or("", String::as_str)),
            pool: Some(pool.clone()),
            causes: [String::new()].into(),
            changes: changes.iter().map(|change| describe(change)).collect(),
            reason: abridged(reason.to_owned()),
            next,
            is_named: revision.is_some(),
        }
    }

    /// A pool that waits for its window, or is paused, has not started though its template may change.
    pub fn starting(&self, plan: &Plan, options: &Options) -> Vec<Item> {
        let starts = |changes: &Vec<&Change>| {
            changes.iter().any(|it| it.pending.is_none()) && !changes.iter().any(|it| it.is_deferred())
        };
        let pools = by_pool(&plan.changes).into_iter().filter(|_| !options.requests(|it| it.abort));
        let started = |(pool, changes): (&PoolName, Vec<&Change>)| {
            self.item(Event::Started, pool, &changes, &motive(&changes, options), Next::Status)
        };
        pools.filter(|(_, changes)| starts(changes)).map(started).collect()
    }

    pub fn standings(&self, report: &Report, options: &Options, course: &Course) -> Vec<Standing> {
        let changed = by_pool(&report.plan.changes);
        let mut standings: Vec<Standing> =
            changed.iter().map(|(pool, changes)| self.standing(pool, changes, report, options, course)).collect();
        // `roll` plans nodes alone, so a pool that it finds nothing in may still have work.
        if options.applies_file() {
            let idle = self.revisions.keys().filter(|pool| options.includes(pool) && !changed.contains_key(pool));
            let late =
                |pool| self.item(Event::Finished, pool, &[], "an earlier run finished its changes", Next::Status);
            standings.extend(idle.map(late).map(Standing::Idle));
            let reason = "an earlier run finished its changes to the add-on, or to a pool that has left the file";
            standings.push(Standing::Idle(of_run(Event::Finished, others(), reason, Next::Status)));
        }
        standings
    }

    fn standing(
        &self,
        pool: &PoolName,
        changes: &[&Change],
        report: &Report,
        options: &Options,
        course: &Course,
    ) -> Standing {
        let item = |event, reason: &str, next| self.item(event, pool, changes, reason, next);
        let held = |item| Standing::Held { item, relapsed: false };
        let left: Vec<_> = report.left().filter(|(change, _)| change.pool == *pool && counts(change)).collect();
        let mut troubles: Vec<Trouble<'_>> = left.iter().filter_map(|(change, it)| Trouble::of(change, it)).collect();
        troubles.retain(|it| !(course.handed_over && it.is_only(&Holdup::Interrupted)));
        // The pool in which the change went wrong speaks for those that it holds.
        troubles.retain(|it| !it.is_only(&Holdup::OtherPool));
        let mut reasons: Vec<String> = troubles.iter().map(Trouble::words).collect();
        reasons.dedup();
        let reason = reasons.join("; ");

        let aborted = options.requests(|it| it.abort) && left.is_empty();
        // A later run finds only the mark, and tells the webhooks that missed the rollback itself.
        let failed_before =
            troubles.iter().any(|it| it.change.pending.is_some() && it.error_type == ErrorType::FailedCanary);
        if report.rolled_back.contains(pool) || aborted || failed_before {
            let reason = if reason.is_empty() { "the rollout was aborted" } else { &reason };
            return held(item(Event::RolledBack, reason, Next::Retry));
        }
        if !troubles.is_empty() {
            let next = next_for(troubles.iter().flat_map(|it| it.holdups));
            let causes = troubles.iter().flat_map(Trouble::causes).collect();
            return Standing::Held {
                item: Item { causes, ..item(Event::Stopped, &reason, next) },
                relapsed: course.advanced.contains(pool) && !troubles.iter().any(|it| it.is_only(&Holdup::Interrupted)),
            };
        }
        if report.awaiting_approval.contains(pool) {
            let reason = "the canary has passed, and the other nodes wait for approval";
            return held(item(Event::WaitingForApproval, reason, Next::Approve));
        }
        let finished = item(Event::Finished, &format!("{} done", words::count(changes.len(), "change")), Next::Status);
        if left.is_empty() { Standing::Finished(finished) } else { Standing::Waiting(finished.subject) }
    }

    /// An item for each pool with drift that `is_told`. Each setting and each of its values is a cause.
    pub fn drift(&self, plan: &Plan, is_told: impl Fn(&Change) -> bool) -> Vec<Item> {
        let drifted = |(pool, changes): (&PoolName, Vec<&Change>)| {
            let causes = changes.iter().flat_map(|change| {
                let resource = format!("{} {}", phrases::verb(change.action), change.subject());
                let fields = change.fields.iter().map(|field| field.clone().concealed());
                let mut causes: Vec<String> =
                    fields.map(|it| format!("{resource} {} {} {}", it.path, it.before, it.after)).collect();
                causes.extend(causes.is_empty().then_some(resource));
                causes
            });
            let next = next_for(changes.iter().filter_map(|it| it.pending.as_ref()?.holdup.as_ref()));
            let item = self.item(Event::Drift, pool, &changes, &origins(&changes, phrases::origin), next);
            Item { causes: causes.collect(), subject: Subject::new(pool.as_str(), ""), ..item }
        };
        by_pool(plan.changes.iter().filter(|it| it.is_drift() && is_told(it))).into_iter().map(drifted).collect()
    }

    /// Whether an entry is about something that a run with `options` has looked at.
    pub fn covers(&self, options: &Options) -> impl Fn(&Entry) -> bool {
        let chosen = self.revisions.keys().filter(|pool| options.includes(pool)).chain(&options.only);
        let subjects: Vec<Subject> = chosen.map(|pool| Subject::new(pool.as_str(), "")).collect();
        let is_whole = options.only.is_empty();
        move |entry| is_whole || subjects.iter().any(|subject| subject.has(entry))
    }
}

/// A change that is blocked or has failed.
struct Trouble<'a> {
    change: &'a Change,
    message: &'a str,
    hint: Option<&'a str>,
    error_type: ErrorType,
    holdups: &'a Holdups,
}

impl<'a> Trouble<'a> {
    fn of(change: &'a Change, status: &'a Status) -> Option<Self> {
        let (message, hint, error_type, holdups) = match status {
            Status::Blocked { message, error_type, holdups } => (message, None, *error_type, holdups),
            Status::Failed { message, hint, error_type, holdups } => (message, hint.as_deref(), *error_type, holdups),
            Status::Done | Status::Deferred { .. } | Status::Skipped { .. } => return None,
        };
        Some(Self { change, message, hint, error_type, holdups })
    }

    fn words(&self) -> String {
        with_hint(self.message, self.hint)
    }

    fn is_only(&self, holdup: &Holdup) -> bool {
        self.holdups.iter().eq([holdup])
    }

    /// At least one.
    fn causes(&self) -> Vec<String> {
        if !self.holdups.is_empty() {
            self.holdups.iter().map(Holdup::key).collect()
        } else if self.change.pending.is_some() && self.error_type == ErrorType::Other {
            vec![format!("refused {}", self.change.subject())]
        } else {
            vec![self.error_type.label().to_owned()]
        }
    }
}

fn next_for<'a>(holdups: impl Iterator<Item = &'a Holdup>) -> Next {
    let needed = holdups.filter_map(|holdup| match holdup {
        Holdup::NeedsRetry | Holdup::OtherPool => Some(Next::Retry),
        Holdup::NeedsAllowDelete => Some(Next::AllowDelete),
        Holdup::Check(_) | Holdup::Budget(_) | Holdup::Obstacle(_) | Holdup::Call(_) | Holdup::Interrupted => None,
    });
    needed.min().unwrap_or(Next::Again)
}

fn with_hint(message: &str, hint: Option<&str>) -> String {
    hint.map_or_else(|| message.to_owned(), |hint| format!("{message} ({hint})"))
}

/// Where the end of work on a pool that the file does not name is kept, since no later run looks at that pool.
pub fn others() -> Subject {
    Subject::new("other pools", "")
}

/// Jobs with other flags can be refused while this one is not.
pub fn kind_of_run(about: &About) -> Subject {
    let Options { only, skip_rollout, .. } = &about.options;
    Subject::new(&format!("run {}", digest::of_value(&(about.is_roll(), skip_rollout, only), 16)), &about.revision)
}

fn of_run(event: Event, subject: Subject, reason: &str, next: Next) -> Item {
    let (causes, reason) = ([String::new()].into(), abridged(reason.to_owned()));
    Item { event, subject, pool: None, causes, changes: Vec::new(), reason, next, is_named: false }
}

/// A run that ended before its first change.
pub fn refusal(about: &About, diagnostics: &[Diagnostic]) -> Item {
    let errors: Vec<Diagnostic> = diagnostics.iter().filter(|it| it.is_error()).map(Diagnostic::concealed).collect();
    let reason = words::some_of(errors.iter().map(|it| with_hint(&it.message, it.hint.as_deref())));
    // A file that cannot be read has no revision, but reads the same each time.
    let cause = |it: &Diagnostic| match it.error_type.unwrap_or_default() {
        ErrorType::BadConfig => it.message.clone(),
        other => other.label().to_owned(),
    };
    let item = of_run(Event::Stopped, kind_of_run(about), &format!("the run could not start: {reason}"), Next::Again);
    Item { causes: errors.iter().map(cause).collect(), ..item }
}

/// Deleting a stale Node object is housekeeping.
fn counts(change: &Change) -> bool {
    change.kind != Kind::NodeObject
}

fn by_pool<'a>(changes: impl IntoIterator<Item = &'a Change>) -> BTreeMap<&'a PoolName, Vec<&'a Change>> {
    let mut pools: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for change in changes.into_iter().filter(|change| counts(change)) {
        pools.entry(&change.pool).or_default().push(change);
    }
    pools
}

/// Settings are named without their values, which can be secret.
fn describe(change: &Change) -> String {
    let fields = change.fields.iter().filter(|_| change.action == Action::Update);
    let settings = phrases::cause(change).unwrap_or_else(|| words::some_of(fields.map(phrases::field)));
    let settings = if settings.is_empty() { settings } else { format!(" ({settings})") };
    let heading = match &change.nodes {
        Some(nodes) if change.action == Action::Replace => {
            format!("{} of {}", words::count(nodes.count, "node"), change.name)
        }
        _ => phrases::heading(change),
    };
    format!("{} {heading}{settings}", phrases::verb(change.action))
}

fn motive(changes: &[&Change], options: &Options) -> String {
    if options.requests(|it| it.all || it.names_nodes()) {
        return "`roll` asked for it".to_owned();
    }
    origins(changes, |origin| match origin {
        Origin::Unapplied => "the file asks for a change",
        Origin::Edited => "the cloud has come to differ from the file",
        Origin::Superseded => "its nodes are behind what the group launches",
    })
}

fn origins(changes: &[&Change], words: fn(Origin) -> &'static str) -> String {
    Vec::from_iter(BTreeSet::from_iter(changes.iter().map(|change| words(change.origin)))).join("; ")
}
