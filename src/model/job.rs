//! Work on a group's nodes. It cannot be a list of writes: which nodes exist changes as it runs.

use std::collections::BTreeSet;

use super::ids::{GroupName, InstanceId, PoolName};
use super::live::{Group, Instance, Launch};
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
    /// A digest of what is asked for. A drain that cost a workload something is not tried again under the same one.
    pub revision: String,
    /// Unless somebody asks for that.
    pub retry: bool,
    /// What it changes on nodes. It stops if that fails or is paused in another pool.
    pub change: NodeChange,
    /// The instances that the group had before it was adopted, and which may be another cluster's nodes.
    pub inherited: BTreeSet<InstanceId>,
    /// The size overrides that the plan saw or sets. Any other has been set since, and stands.
    pub known_overrides: Vec<Override>,
    /// Somebody has named its nodes, and asked for them to go now.
    pub despite_pause: bool,
    /// It undoes an edit by hand with nobody watching, and so may not drain.
    pub keeps_nodes: bool,
}

/// What a rollout changes on nodes, in small parts, such as one label or one word of a command. Two pools get the same
/// change if they have a part in common. The parts can hold secrets, and are never shown.
pub type NodeChange = BTreeSet<String>;

#[derive(Clone, Debug, PartialEq)]
pub enum Goal {
    Replace(Box<Replacement>),
    /// Set these sizes, and drain whatever is then over.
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
    /// A read that shows a lower minimum is from before this run raised it, and so is its desired capacity.
    pub min_size: u32,
    /// The same for the maximum, which must not be written from such a read.
    pub max_size: u32,
    pub which: Which,
    /// Nodes to replace though they are not outdated.
    pub requested: BTreeSet<InstanceId>,
    /// Nodes to leave though they are.
    pub spared: BTreeSet<InstanceId>,
    /// What to do if the canary fails.
    pub rollback: Option<Rollback>,
    /// The job is not done until every instance that the group wants serves.
    pub awaits_all: bool,
    /// It turns back only for as long as a hold lasts, so the nodes keep their requests and their records.
    pub only_holds: bool,
}

/// Which nodes are outdated. Our own Standby instances are retired in every case.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Which {
    #[default]
    None,
    /// Those on neither the target nor one of `versions`, and those of a type that is not listed.
    AllBut { versions: BTreeSet<Launch>, instance_types: Option<Vec<String>> },
    /// These. Whatever a group that is not ours launches from now on is current by definition.
    Listed(BTreeSet<InstanceId>),
    /// The rollout is turning back: only those that launched from the failed version and do not serve.
    Failed {
        version: Option<Launch>,
        /// It was never proven, so a node of it that runs no pod is no use either.
        unproven: bool,
    },
}

/// The way back to the version that was good.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rollback {
    /// `None` where none is known, and the group stays on the target.
    pub good: Option<Launch>,
    /// The version that is left behind, if going back changes it.
    pub failed: Option<Launch>,
    /// They record the failure, then point the group back.
    pub writes: Vec<Write>,
    /// What undoes this run's pointing of the group, should it stop before any node has proven the version.
    pub unpoint: Option<GroupWrite>,
    /// As in the group's mark, which the job writes again.
    pub asked: bool,
}

impl Job {
    /// Turning back cannot wait for a window: until it is done, every scale-up may launch a broken node.
    pub fn is_rollback(&self) -> bool {
        matches!(&self.goal, Goal::Replace(replacement) if matches!(replacement.which, Which::Failed { .. }))
    }

    pub fn only_holds(&self) -> bool {
        matches!(&self.goal, Goal::Replace(replacement) if replacement.only_holds)
    }

    /// The sizes that somebody has given `group` since the plan was made.
    pub fn newer_sizes(&self, group: &Group) -> Option<Sizes> {
        Override::read(group).filter(|it| !self.known_overrides.contains(it)).map(|it| it.sizes)
    }

    /// Where it names the target version.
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
            Which::AllBut { versions, instance_types } => {
                let current = instance
                    .launch
                    .as_ref()
                    .is_some_and(|launch| self.target.as_ref() == Some(launch) || versions.contains(launch));
                !current || instance_types.as_ref().is_some_and(|types| !types.contains(&instance.instance_type))
            }
        }
    }
}
