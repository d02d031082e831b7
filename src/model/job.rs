//! Work on a group's nodes. It cannot be a list of writes: which nodes exist changes as it runs.

use std::collections::BTreeSet;

use super::check::{Check, When};
use super::ids::{GroupName, InstanceId, PoolName};
use super::live::{Group, Instance, Launch};
use super::marks::Soaked;
use super::policy::RolloutPolicy;
use super::scheduling::NodeShape;
use super::sizes::{Override, Sizes};
use super::write::{GroupWrite, Write};

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub pool: PoolName,
    pub group: GroupName,
    pub policy: RolloutPolicy,
    /// Groups that can take pods for which this one has no room.
    pub fallbacks: BTreeSet<GroupName>,
    pub goal: Goal,
    /// What the group's new nodes will be like, where a file says.
    pub shape: Option<NodeShape>,
    /// The group is not ours: it may vanish at any time, and may not even be in this cluster.
    pub foreign: bool,
    /// A digest of the requested work. A drain that disrupted a workload is not retried under the same revision.
    pub revision: String,
    /// Retry such a drain anyway, at the user's request.
    pub retry: bool,
    /// What the job changes on nodes. The job stops if the same change fails or is paused in another pool.
    pub change: NodeChange,
    /// The instances that the group had before it was adopted, and which may be another cluster's nodes.
    pub inherited: BTreeSet<InstanceId>,
    /// The size overrides that the plan saw or sets. Any other override is newer, and takes precedence.
    pub known_overrides: Vec<Override>,
    /// Run even if the group is paused, because the user named the nodes and asked for them to go now.
    pub despite_pause: bool,
    /// The job may not drain nodes, because it undoes an edit by hand in an unattended run.
    pub keeps_nodes: bool,
}

/// What a rollout changes on nodes, in small parts, such as one label or one word of a command. Two pools get the same
/// change if they have a part in common. The parts can hold secrets, and are never shown.
pub type NodeChange = BTreeSet<String>;

#[derive(Clone, Debug, PartialEq)]
pub enum Goal {
    Replace(Box<Replacement>),
    /// Set these sizes, and drain the nodes in excess of them.
    Resize {
        min_size: u32,
        max_size: u32,
    },
    /// Drain and terminate every node.
    Empty {
        at_once: usize,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replacement {
    /// What the group has to launch for as long as the job runs; `None` for a launch configuration.
    pub target: Option<Launch>,
    /// A read that shows a lower minimum predates this run's growth, so its desired capacity is stale too.
    pub min_size: u32,
    /// A read that shows a lower maximum is also stale, and its maximum must not be written back.
    pub max_size: u32,
    pub which: Which,
    /// Nodes to replace though they are not outdated.
    pub requested: BTreeSet<InstanceId>,
    /// Nodes to keep though they are outdated.
    pub spared: BTreeSet<InstanceId>,
    /// What to do if the canary fails.
    pub rollback: Option<Rollback>,
    /// The job is not done until the group's whole desired capacity is serving.
    pub awaits_all: bool,
    /// The rollback lasts only while the rollout is held, so nodes keep their replacement requests and records.
    pub only_holds: bool,
    pub approval: Approval,
    /// Names the version in the records of its approval.
    pub version_key: String,
    /// A canary waits for approval, and this job leaves it and its old node as they are.
    pub leaves_canary: bool,
    /// The file has gone back to a version that the pool ran before.
    pub reverts: bool,
}

/// Whether a person has to approve the version once its canary has soaked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Approval {
    #[default]
    Unneeded,
    Needed,
    Given {
        /// This group's own canary has soaked, and only has to be seen to be well still.
        soaked: bool,
    },
}

/// Which nodes are outdated. Our own Standby instances are retired in every case.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Which {
    #[default]
    None,
    /// Nodes on neither the target nor one of `versions`, and nodes whose instance type is not listed, or is
    /// `ruled_out` for their version.
    AllBut { versions: BTreeSet<Launch>, instance_types: Option<Vec<String>>, ruled_out: BTreeSet<(Launch, String)> },
    /// Exactly these nodes. Anything that a group we do not own launches later counts as current.
    Listed(BTreeSet<InstanceId>),
    /// During a rollback: only nodes that launched from the failed version and are not serving.
    Failed {
        version: Option<Launch>,
        /// The version never passed a canary, so its nodes that run no pods are removed too.
        unproven: bool,
    },
}

/// How to return a group to its last good version.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rollback {
    /// `None` where none is known, and the group stays on the target.
    pub good: Option<Launch>,
    /// The version that is left behind, if going back changes it.
    pub failed: Option<Launch>,
    /// The writes that record the failure, then point the group back at the good version.
    pub writes: Vec<Write>,
    /// Restores the group's previous version if the run stops before any node has proven the new one.
    pub unpoint: Option<GroupWrite>,
    /// The `asked` flag of the group's rollout mark, kept when the job rewrites the mark.
    pub asked: bool,
    /// Kept in the same way, by a job that is not about the version which has soaked.
    pub soaked: Option<Soaked>,
}

impl Rollback {
    /// The one of its writes that points the group at the good version.
    pub fn pointing_back(&self) -> Option<GroupWrite> {
        self.writes.iter().find_map(|write| match write {
            Write::Group(_, write @ GroupWrite::Update(_)) => Some(write.clone()),
            _ => None,
        })
    }
}

impl Job {
    /// A rollback does not wait for a maintenance window: until it is done, any scale-up may launch a broken node.
    pub fn is_rollback(&self) -> bool {
        matches!(&self.goal, Goal::Replace(replacement) if matches!(replacement.which, Which::Failed { .. }))
    }

    pub fn only_holds(&self) -> bool {
        matches!(&self.goal, Goal::Replace(replacement) if replacement.only_holds)
    }

    pub fn reverts(&self) -> bool {
        matches!(&self.goal, Goal::Replace(replacement) if replacement.reverts)
    }

    pub fn leaves_canary(&self) -> bool {
        matches!(&self.goal, Goal::Replace(replacement) if replacement.leaves_canary)
    }

    pub fn needs_approval(&self) -> bool {
        matches!(&self.goal, Goal::Replace(replacement) if replacement.approval == Approval::Needed)
    }

    pub fn is_approved(&self) -> bool {
        matches!(&self.goal, Goal::Replace(it) if matches!(it.approval, Approval::Given { .. }))
    }

    /// Whether the job asks `check` at `when`. Only a replacement brings new nodes and has a canary. A check that judges
    /// a version does not stand in the way of a revert, since the version that is leaving may be why it fails.
    pub fn asks(&self, check: &Check, when: When) -> bool {
        let brings_nodes = matches!(self.goal, Goal::Replace(_));
        let is_waived = self.is_rollback() || (self.reverts() && check.when.contains(&When::Soak));
        check.when.contains(&when)
            && match when {
                When::NodeReady => brings_nodes && !self.is_rollback(),
                When::BeforeDrain => true,
                When::AfterDrain => !is_waived,
                When::Soak => brings_nodes && !is_waived,
            }
    }

    /// The sizes that somebody has given `group` since the plan was made.
    pub fn newer_sizes(&self, group: &Group) -> Option<Sizes> {
        Override::read(group).filter(|it| !self.known_overrides.contains(it)).map(|it| it.sizes)
    }

    /// The job's references to the target version.
    pub fn launches_mut(&mut self) -> Vec<&mut Launch> {
        let Goal::Replace(replacement) = &mut self.goal else { return Vec::new() };
        let Replacement { target, rollback, .. } = replacement.as_mut();
        target.iter_mut().chain(rollback.iter_mut().flat_map(|rollback| &mut rollback.failed)).collect()
    }
}

impl Replacement {
    /// What is left to do once `rollback`'s writes are made, for a group that launched `before`.
    pub fn rolling_back(rollback: &Rollback, before: Option<Launch>, unproven: bool) -> Self {
        Self {
            target: rollback.good.clone().or(before),
            which: Which::Failed { version: rollback.failed.clone(), unproven },
            ..Self::default()
        }
    }

    pub fn is_outdated(&self, instance: &Instance) -> bool {
        match &self.which {
            Which::None => false,
            Which::Listed(instances) => instances.contains(&instance.id),
            Which::Failed { version, .. } => version.is_some() && instance.launch == *version,
            Which::AllBut { versions, instance_types, ruled_out } => {
                let current = instance
                    .launch
                    .as_ref()
                    .is_some_and(|launch| self.target.as_ref() == Some(launch) || versions.contains(launch));
                !current
                    || instance
                        .launch
                        .clone()
                        .is_some_and(|it| ruled_out.contains(&(it, instance.instance_type.clone())))
                    || instance_types.as_ref().is_some_and(|types| !types.contains(&instance.instance_type))
            }
        }
    }
}
