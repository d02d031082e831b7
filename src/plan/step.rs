//! What the planner of each resource works from, and what it gives back.

use super::Inputs;
use super::record::{self, Digests, Section};
use crate::model::desired::DesiredPool;
use crate::model::ids::PoolName;
use crate::model::job::Job;
use crate::model::live::{Group, Live, Role, Version};
use crate::model::plan::{Action, Change, Field, Kind, Nodes, Origin, Pending, Phase};
use crate::model::sizes::Sizes;
use crate::model::spec::Tags;
use crate::model::work::{Growth, Work};
use crate::model::write::{GroupWrite, Write};
use crate::rollout::forecast;

/// One pool of the file, beside its live resources.
pub struct Pool<'a> {
    pub inputs: Inputs<'a>,
    pub live: &'a Live,
    pub desired: &'a DesiredPool,
    pub group: Option<&'a Group>,
    /// The file's, unless `scale` overrides them.
    pub sizes: Sizes,
    pub digests: Digests,
}

impl<'a> Pool<'a> {
    pub fn new(inputs: Inputs<'a>, desired: &'a DesiredPool) -> Self {
        let group = inputs.live.groups.get(&desired.names.group);
        let pool =
            Self { inputs, live: inputs.live, desired, group, sizes: Sizes::default(), digests: Digests::default() };
        Self { sizes: super::sizes::wanted(&pool), ..pool }
    }

    /// One of the records on the pool's launch template.
    pub fn recorded(&self, key: &str) -> Option<&'a str> {
        self.live.templates.get(&self.desired.names.template)?.tags.get(key).map(String::as_str)
    }

    pub fn name(&self) -> &'a PoolName {
        &self.desired.names.pool
    }

    pub fn ownership(&self) -> Tags {
        self.inputs.scope.tags(self.name())
    }

    pub fn role(&self) -> Option<&'a Role> {
        self.live.roles.get(self.desired.names.role.as_ref()?)
    }

    /// The template version that the group launches now.
    pub fn launched_version(&self) -> Option<&'a Version> {
        self.live.version(self.live.launch_of(self.group?)?)
    }

    pub fn group_write(&self, write: GroupWrite) -> Write {
        Write::Group(self.desired.names.group.clone(), write)
    }

    /// A step on one of this pool's resources, with nothing in it yet.
    pub fn step(&self, phase: Phase, action: Action, kind: Kind) -> Step {
        let names = &self.desired.names;
        let (name, section) = match kind {
            Kind::Role | Kind::InstanceProfile | Kind::AccessEntry | Kind::PodIdentityAssociation => {
                (names.role.clone().unwrap_or_default(), Section::Identity)
            }
            Kind::LaunchTemplate => (names.template.clone(), Section::Template),
            Kind::Nodes => (names.group.to_string(), Section::Template),
            Kind::AutoScalingGroup | Kind::InstanceGroup | Kind::NodeObject | Kind::KubernetesObject => {
                (names.group.to_string(), Section::Group)
            }
            Kind::WarmPool => (names.group.to_string(), Section::WarmPool),
        };
        // Nodes are outdated by a change in git, and stay so after the template has caught up with it.
        let origin = if kind == Kind::Nodes { Origin::Unapplied } else { record::origin(self, section) };
        Step::new(phase, self.name(), action, kind, name).origin(origin)
    }
}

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
