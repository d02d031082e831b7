//! Work on a group's nodes. It cannot be a list of writes: which nodes exist changes as it runs.

use std::collections::BTreeSet;

use super::ids::{GroupName, InstanceId, PoolName};
use super::live::{Instance, Launch};
use super::policy::Policy;
use super::scheduling::NodeShape;
use super::write::{GroupWrite, Write};

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub pool: PoolName,
    pub group: GroupName,
    pub policy: Policy,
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
}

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
    pub retreat: Option<Retreat>,
    /// The job is not done until every instance that the group wants serves.
    pub awaits_all: bool,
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
pub struct Retreat {
    /// `None` where none is known, and the group stays on the target.
    pub good: Option<Launch>,
    /// The version that is left behind, if going back changes it.
    pub failed: Option<Launch>,
    /// They record the failure, then point the group back.
    pub writes: Vec<Write>,
    /// What undoes this run's pointing of the group, should it stop before any node has proven the version.
    pub unpoint: Option<GroupWrite>,
}

impl Job {
    /// Turning back cannot wait for a window: until it is done, every scale-up may launch a broken node.
    pub fn turns_back(&self) -> bool {
        matches!(&self.goal, Goal::Replace(replacement) if matches!(replacement.which, Which::Failed { .. }))
    }

    /// Where it names the target version.
    pub fn launches_mut(&mut self) -> Vec<&mut Launch> {
        let Goal::Replace(replacement) = &mut self.goal else { return Vec::new() };
        let Replacement { target, retreat, .. } = replacement.as_mut();
        target.iter_mut().chain(retreat.iter_mut().flat_map(|retreat| &mut retreat.failed)).collect()
    }
}

impl Replacement {
    /// What is left to do once `retreat`'s writes are made, for a group that launched `before`.
    pub fn retreating(retreat: &Retreat, before: Option<Launch>, unproven: bool) -> Self {
        Self {
            target: retreat.good.clone().or(before),
            which: Which::Failed { version: retreat.failed.clone(), unproven },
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
