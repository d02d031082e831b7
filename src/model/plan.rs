//! The plan as users see it. Text, Markdown and JSON are all rendered from this one value.

pub mod capacity;
pub mod checks;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::capacity::PoolCapacity;
use self::checks::{CheckChange, PlannedCheck};
use super::digest;
use super::error_type::ErrorType;
use super::holdup::Holdup;
use super::ids::PoolName;
use super::image::ImageMove;

/// Raised only when a reader of the previous version would misread the plan.
pub const FORMAT_VERSION: u32 = 1;

/// What `poolwright apply` would do to one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The version of this format. New fields may appear without a new version.
    pub format_version: u32,
    pub cluster: String,
    pub region: String,
    /// The AWS account that the plan was made against.
    pub account: String,
    /// The commit that the file was read at; absent outside git.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<Commit>,
    /// In the order in which they are applied.
    pub changes: Vec<Change>,
    /// The groups that come to launch another image.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_moves: Vec<ImageMove>,
    /// The size of each pool that has a change, before and after all of its changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capacity: Vec<PoolCapacity>,
    /// How the file's checks differ from its base's. Only a pull request, `--base` and `--against` have a base.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub check_changes: Vec<CheckChange>,
    /// What is worth knowing but is no change.
    #[serde(default)]
    pub notices: Vec<Notice>,
    pub summary: Summary,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Commit {
    pub id: String,
    /// When it was committed, in seconds since 1970.
    pub time: i64,
    /// Whether the file differs from the commit.
    pub uncommitted: bool,
    /// The nearest first.
    #[serde(skip)]
    pub ancestors: Vec<String>,
}

impl Commit {
    pub fn short(&self) -> &str {
        self.id.get(..7).unwrap_or(&self.id)
    }
}

/// One thing done to one resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub phase: Phase,
    /// `@autoscaler` for the cluster-autoscaler add-on.
    pub pool: PoolName,
    pub action: Action,
    pub kind: Kind,
    /// The resource's name in the cloud.
    pub name: String,
    /// A few words for people, such as `version 7 → 8`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(default)]
    pub fields: Vec<Field>,
    /// Why the cloud and the file differ here.
    pub origin: Origin,
    /// The nodes that this change drains and terminates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Nodes>,
    /// Present when this run will leave the change undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending: Option<Pending>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The checks that are asked while it drains or replaces nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<PlannedCheck>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Identity,
    Templates,
    Groups,
    Addons,
    Rollout,
    WarmPools,
    Cleanup,
}

impl Phase {
    pub const ALL: [Self; 7] =
        [Self::Identity, Self::Templates, Self::Groups, Self::Addons, Self::Rollout, Self::WarmPools, Self::Cleanup];

    /// From 1.
    pub fn number(self) -> usize {
        self as usize + 1
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Identity => "identity",
            Self::Templates => "templates",
            Self::Groups => "groups",
            Self::Addons => "addons",
            Self::Rollout => "rollout",
            Self::WarmPools => "warm-pools",
            Self::Cleanup => "cleanup",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Create,
    Update,
    Delete,
    /// Instances give way to new ones.
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Role,
    InstanceProfile,
    AccessEntry,
    PodIdentityAssociation,
    /// One of the add-on's. Its name starts with its kind.
    KubernetesObject,
    LaunchTemplate,
    AutoScalingGroup,
    WarmPool,
    /// A managed instance group on Google Cloud.
    InstanceGroup,
    /// A group's running instances.
    Nodes,
    /// A Node in Kubernetes whose instance is warm or terminated.
    NodeObject,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Role => "role",
            Self::InstanceProfile => "instance profile",
            Self::AccessEntry => "access entry",
            Self::PodIdentityAssociation => "pod identity association",
            Self::KubernetesObject => "Kubernetes",
            Self::LaunchTemplate => "launch template",
            Self::AutoScalingGroup => "auto scaling group",
            Self::WarmPool => "warm pool",
            Self::InstanceGroup => "managed instance group",
            Self::Nodes => "nodes of",
            Self::NodeObject => "Node object",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    /// The file has changed since it was last applied in full.
    Unapplied,
    /// The file is as it was applied, so something else changed the cloud.
    Edited,
    /// A discovered group has come to launch something else than these nodes. The file has no part in it.
    Superseded,
}

/// One setting of a resource. Null stands for unset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Field {
    pub path: String,
    pub before: Value,
    pub after: Value,
    /// Whether nodes launched before this change have to be replaced for it.
    pub replaces_nodes: bool,
    /// Both sides are documents, such as a policy or user data, best shown as a diff of their lines.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub document: bool,
    /// For `userData`: the keys of the file that changed it, with the values of labels and taints.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    /// For `imageId`: the old image's name, unless EC2 no longer describes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before_name: Option<String>,
    /// For `imageId`: the new image's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after_name: Option<String>,
}

impl Field {
    pub const USER_DATA: &str = "userData";
    pub const IMAGE: &str = "imageId";

    /// With a digest in place of the text of user data, which can hold secrets.
    pub fn concealed(self) -> Self {
        if self.path != Self::USER_DATA || !self.document {
            return self;
        }
        let hide = |side: &Value| side.as_str().map(|text| format!("(hidden, sha256:{})", digest::of_text(text, 16)));
        Self { before: hide(&self.before).into(), after: hide(&self.after).into(), document: false, ..self }
    }
}

/// Nodes that a change takes away.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Nodes {
    pub count: u32,
    /// What differs on them, such as `instanceType`.
    #[serde(default)]
    pub reasons: Vec<String>,
    /// How long it should take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
    pub reason: PendingReason,
    /// What it waits for, and what to do about that.
    pub message: String,
    #[serde(skip)]
    pub error_type: ErrorType,
    #[serde(skip)]
    pub holdup: Option<Holdup>,
    /// The pool's own canary has passed, and waits for a person's approval.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approval: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PendingReason {
    /// It is put off by choice, as to a window or by a pause. It is drift only if it undoes an edit by hand.
    Deferred,
    /// It cannot go ahead until somebody acts, so `apply` exits with 3.
    Blocked,
}

impl Pending {
    /// What both a plan and a running job say of a paused rollout.
    pub const PAUSED: &str = "paused; `poolwright roll --resume` goes on";

    pub const UNATTENDED: &str = "an unattended run removes no node to undo an edit by hand; put the edit in the file, \
        or undo it with a new commit or `poolwright apply`";

    pub fn failed_in(pool: &PoolName) -> Self {
        let held = Self::failed(format!(
            "the same change failed its canary or was aborted in pool {pool}; change the file, or run `poolwright roll --retry`"
        ));
        Self { holdup: Some(Holdup::OtherPool), ..held }
    }

    pub fn paused_in(pool: &PoolName) -> Self {
        Self::deferred(format!("the same change is paused in pool {pool}; `poolwright roll --resume` goes on"))
    }

    pub fn deferred(message: impl Into<String>) -> Self {
        Self {
            reason: PendingReason::Deferred,
            message: message.into(),
            error_type: ErrorType::Other,
            holdup: None,
            approval: false,
        }
    }

    pub fn awaits_approval(pool: &PoolName) -> Self {
        let pool = pool.in_file();
        let why = format!(
            "the canary has passed and waits for approval; `poolwright roll --approve --pool {pool}` goes on, and \
             `poolwright roll --abort --pool {pool}` goes back"
        );
        Self { approval: true, ..Self::deferred(why) }
    }

    pub fn awaits_approval_in(pool: &PoolName) -> Self {
        Self::deferred(format!(
            "the same change waits for approval in pool {pool}; `poolwright roll --approve` goes on"
        ))
    }

    pub fn blocked(message: impl Into<String>) -> Self {
        Self { reason: PendingReason::Blocked, ..Self::deferred(message) }
    }

    /// Blocked by a failed canary or an abort.
    pub fn failed(message: impl Into<String>) -> Self {
        Self { error_type: ErrorType::FailedCanary, holdup: Some(Holdup::NeedsRetry), ..Self::blocked(message) }
    }

    pub fn until_allow_delete(self) -> Self {
        Self { holdup: Some(Holdup::NeedsAllowDelete), ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    pub level: Level,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolName>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Level {
    Warning,
    Note,
}

impl Notice {
    pub fn warning(pool: Option<&PoolName>, message: impl Into<String>) -> Self {
        Self { level: Level::Warning, pool: pool.cloned(), message: message.into() }
    }

    pub fn note(pool: Option<&PoolName>, message: impl Into<String>) -> Self {
        Self { level: Level::Note, pool: pool.cloned(), message: message.into() }
    }
}

/// Totals over all changes, pending ones included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub create: u32,
    pub update: u32,
    pub delete: u32,
    pub nodes_replaced: u32,
    /// Nodes that go without a replacement, as a pool shrinks or is deleted.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub nodes_removed: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Summary {
    pub fn of(changes: &[Change]) -> Self {
        let mut summary = Self::default();
        for change in changes {
            let nodes = change.nodes.as_ref().map_or(0, |nodes| nodes.count);
            match change.action {
                Action::Create => summary.create += 1,
                Action::Update => summary.update += 1,
                Action::Delete => summary.delete += 1,
                Action::Replace => summary.nodes_replaced += nodes,
            }
            if change.action != Action::Replace {
                summary.nodes_removed += nodes;
            }
        }
        summary
    }
}

impl Change {
    pub fn is_deferred(&self) -> bool {
        self.pending.as_ref().is_some_and(|pending| pending.reason == PendingReason::Deferred)
    }

    /// Work from git that was put off is expected. An edit by hand is drift even when its repair has to wait.
    pub fn is_drift(&self) -> bool {
        self.kind != Kind::NodeObject && (!self.is_deferred() || self.origin == Origin::Edited)
    }

    pub fn raises(&self, path: &str) -> bool {
        self.fields.iter().any(|it| it.path == path && it.after.as_u64() > it.before.as_u64())
    }

    /// Whether it only reports a pool that is stuck below its minimum. No run does anything for it.
    pub fn is_shortage(&self) -> bool {
        self.kind == Kind::Nodes && self.phase == Phase::Groups
    }

    /// The resource in words: `launch template prod-general`.
    pub fn subject(&self) -> String {
        format!("{} {}", self.kind.name(), self.name)
    }
}

impl Plan {
    pub fn concealed(mut self) -> Self {
        for change in &mut self.changes {
            change.fields = std::mem::take(&mut change.fields).into_iter().map(Field::concealed).collect();
        }
        self
    }

    /// Work that was put off by choice is not drift.
    pub fn has_drift(&self) -> bool {
        self.changes.iter().any(Change::is_drift)
    }
}
