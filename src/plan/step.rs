//! One change, with the work that makes it.

use crate::model::ids::PoolName;
use crate::model::job::Job;
use crate::model::plan::{Action, Change, Field, Kind, Nodes, Origin, Pending, Phase};
use crate::model::work::{Growth, Work};
use crate::model::write::Write;
use crate::rollout::forecast;

/// A change, with the work that makes it.
#[derive(Clone, Debug)]
pub struct Step {
    pub change: Change,
    pub work: Work,
}

impl Step {
    pub fn new(phase: Phase, pool: &PoolName, action: Action, kind: Kind, name: impl Into<String>) -> Self {
        let change = Change {
            phase,
            pool: pool.clone(),
            action,
            kind,
            name: name.into(),
            detail: None,
            fields: Vec::new(),
            origin: Origin::Unapplied,
            nodes: None,
            pending: None,
            warnings: Vec::new(),
            checks: Vec::new(),
        };
        Self { change, work: Work::default() }
    }

    pub fn fields(mut self, fields: impl IntoIterator<Item = Field>) -> Self {
        self.change.fields.extend(fields);
        self
    }

    pub fn writes(mut self, writes: impl IntoIterator<Item = Write>) -> Self {
        self.work.writes.extend(writes);
        self
    }

    /// Has `job` run after the writes, and `closing` made once it is done.
    pub fn job(mut self, job: Job, closing: impl IntoIterator<Item = Write>) -> Self {
        self.work.job = Some(job);
        self.work.closing.extend(closing);
        self
    }

    pub fn growth(mut self, growth: Option<Growth>) -> Self {
        self.work.growth = growth;
        self
    }

    pub fn origin(mut self, origin: Origin) -> Self {
        self.change.origin = origin;
        self
    }

    pub fn detail(mut self, detail: impl Into<String>) -> Self {
        self.change.detail = Some(detail.into());
        self
    }

    pub fn warning(mut self, warning: Option<impl Into<String>>) -> Self {
        self.change.warnings.extend(warning.map(Into::into));
        self
    }

    pub fn removes_nodes(mut self, count: usize, at_once: usize) -> Self {
        let seconds = Some(forecast::removing(count, at_once));
        self.change.nodes = (count > 0).then(|| Nodes { count: count as u32, reasons: Vec::new(), seconds });
        self
    }

    /// The first reason to wait is the one that is shown.
    pub fn pending(mut self, pending: Option<Pending>) -> Self {
        self.change.pending = self.change.pending.or(pending);
        self
    }

    /// The step, unless nothing differs.
    pub fn if_needed(self) -> Option<Self> {
        (!self.change.fields.is_empty()).then_some(self)
    }
}
