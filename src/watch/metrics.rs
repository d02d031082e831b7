//! What Prometheus is told.

use std::collections::BTreeSet;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

use super::log;
use crate::diagnostic::{Diagnostic, Severity};
use crate::model::error_type::ErrorType;
use crate::model::ids::PoolName;
use crate::model::plan::{Action, Change, Origin};
use crate::model::shortage::Reason;
use crate::plan::shortage;
use crate::session::Session;

type One = [(&'static str, String); 1];
type Pool = [(&'static str, String); 2];
type PoolAndReason = [(&'static str, String); 3];

pub struct Metrics {
    registry: Registry,
    pub runs: Counter,
    pub leading: Gauge,
    pub standing_by: Gauge,
    errors: Family<One, Counter>,
    outdated: Family<Pool, Gauge>,
    replaced: Family<Pool, Counter>,
    missing: Family<PoolAndReason, Gauge>,
    drift: Family<Pool, Gauge>,
    repairs: Family<Pool, Counter>,
    applied: Family<One, Gauge>,
    last_success: Gauge,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

/// The labels for a pool. They are sanitised, because a discovered group's name can hold any character.
fn pool(cluster: &str, pool: &PoolName) -> Pool {
    let plain = |text: &str| text.replace(|c: char| c == '"' || c == '\\' || c.is_control(), "_");
    [("cluster", plain(cluster)), ("pool", plain(&pool.to_string()))]
}

fn outdated_nodes(change: &Change) -> Option<i64> {
    change.nodes.as_ref().filter(|_| change.action == Action::Replace).map(|nodes| nodes.count.into())
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("poolwright");
        let to = &mut registry;
        let metrics = Self {
            runs: add(to, "runs", "Runs that have ended, in any way"),
            leading: add(to, "leading", "Whether this replica is making changes"),
            standing_by: add(to, "standing_by", "Whether the last run left the work to another"),
            errors: add(to, "errors", "Runs and fetches that met a problem, by type"),
            outdated: add(to, "outdated_nodes", "Nodes that are still to be replaced"),
            replaced: add(to, "replaced_nodes", "Nodes that this replica has replaced"),
            missing: add(to, "missing_nodes", "Nodes that a group lacks for its desired capacity, by reason"),
            drift: add(to, "drift", "Differences between the config and the cloud"),
            repairs: add(to, "repairs", "Edits by hand that this replica has undone"),
            applied: add(to, "applied_info", "The revision of the last successful run"),
            last_success: add(to, "last_success_timestamp_seconds", "When the last successful run ended"),
            registry,
        };
        // `increase` misses the first step of a series that did not start at zero.
        for trouble in ErrorType::ALL {
            metrics.errors_of(trouble);
        }
        metrics
    }

    fn errors_of(&self, trouble: ErrorType) -> Counter {
        self.errors.get_or_create_owned(&[("type", trouble.label().to_owned())])
    }

    pub fn text(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        encode(&mut text, &self.registry).map(|()| text)
    }

    /// Logs each problem, and counts each of their types once.
    pub fn report(&self, problems: &[Diagnostic], classify: impl Fn(&Diagnostic) -> ErrorType) {
        let mut troubles = BTreeSet::new();
        for problem in problems {
            let trouble = (problem.severity != Severity::Notice).then(|| classify(problem));
            log::diagnostic(problem, trouble.map(ErrorType::label));
            troubles.extend(trouble);
        }
        for trouble in troubles {
            self.errors_of(trouble).inc();
        }
    }

    /// Starts the pools' gauges afresh, so that a pool that is gone leaves none behind.
    pub fn planned(&self, sessions: &[Session]) {
        self.outdated.clear();
        self.missing.clear();
        self.drift.clear();
        for session in sessions {
            let plan = &session.program.plan;
            let only = &session.options.only;
            let short = shortage::all(session.observed.inputs(None, &session.options));
            for name in session.observed.pool_names().iter().filter(|name| only.is_empty() || only.contains(*name)) {
                let labels = pool(&plan.cluster, name);
                self.outdated.get_or_create_owned(&labels);
                self.drift.get_or_create_owned(&labels);
                self.replaced.get_or_create_owned(&labels);
                self.repairs.get_or_create_owned(&labels);
                for reason in Reason::ALL {
                    let missing = short.get(name).filter(|it| it.reason == reason).map_or(0, |it| it.missing);
                    let [cluster, pool] = labels.clone();
                    let labels = [cluster, pool, ("reason", <&str>::from(reason).to_owned())];
                    self.missing.get_or_create(&labels).set(missing.into());
                }
            }
            for change in &plan.changes {
                let labels = pool(&plan.cluster, &change.pool);
                self.outdated.get_or_create(&labels).inc_by(outdated_nodes(change).unwrap_or(0));
                self.drift.get_or_create(&labels).inc_by(change.is_drift().into());
            }
        }
    }

    pub fn done(&self, cluster: &str, change: &Change) {
        let labels = pool(cluster, &change.pool);
        if outdated_nodes(change).is_some() {
            self.outdated.get_or_create(&labels).set(0);
        }
        if change.is_drift() {
            lower(&self.drift.get_or_create(&labels));
            self.repairs.get_or_create(&labels).inc_by((change.origin == Origin::Edited).into());
        }
    }

    pub fn node_replaced(&self, cluster: &str, name: &PoolName) {
        let labels = pool(cluster, name);
        self.replaced.get_or_create(&labels).inc();
        lower(&self.outdated.get_or_create(&labels));
    }

    /// `applied` is `None` for a run that only looked.
    pub fn succeeded(&self, applied: Option<&str>, now: jiff::Timestamp) {
        self.last_success.set(now.as_second());
        if let Some(revision) = applied {
            self.applied.clear();
            self.applied.get_or_create(&[("commit", revision.to_owned())]).set(1);
        }
    }
}

/// Decrements `gauge`, but not below zero: a run can do more than its first plan counted.
fn lower(gauge: &Gauge) {
    gauge.set((gauge.get() - 1).max(0));
}
