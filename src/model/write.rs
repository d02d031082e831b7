//! Every change that poolwright can make in the cloud. One value is one API call.
//!
//! No variant carries a desired capacity, so no code path can send one.

use std::collections::BTreeSet;

use super::desired::AccessEntry;
use super::iam::PolicyDocument;
use super::ids::{GroupName, InstanceId};
use super::live::Launch;
use super::spec::{GroupOptions, GroupSpec, GroupTags, Hook, Hooks, MixedInstances, Tags, TemplateData, WarmPoolSpec};

/// How many tags one call to Auto Scaling takes.
pub const TAGS_PER_CALL: usize = 25;

/// How many target groups or load balancers one call attaches or detaches.
pub const BALANCERS_PER_CALL: usize = 10;

/// How many instances one call protects from scale-in.
pub const PROTECTIONS_PER_CALL: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// To the role or instance profile of this name.
    Iam(String, IamWrite),
    /// To the launch template of this name.
    Template(String, TemplateWrite),
    Group(GroupName, GroupWrite),
    CreateAccessEntry {
        cluster: String,
        entry: AccessEntry,
        tags: Tags,
    },
    DeleteAccessEntry {
        cluster: String,
        principal: String,
    },
    TagAccessEntry {
        cluster: String,
        principal: String,
        tags: Tags,
    },
    UntagAccessEntry {
        cluster: String,
        principal: String,
        keys: BTreeSet<String>,
    },
    /// Gives cluster-autoscaler's service account this role, through EKS Pod Identity.
    CreateAssociation {
        cluster: String,
        role_arn: String,
        tags: Tags,
    },
    DeleteAssociation {
        cluster: String,
        id: String,
    },
    /// Gives an emptied managed node group [`super::node_group::ScalingConfig::CLOSED`]. Done if EKS takes no update
    /// in the node group's present state, since it then follows the sizes of the group.
    CloseNodeGroup {
        cluster: String,
        name: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IamWrite {
    CreateRole {
        path: String,
        trust_policy: PolicyDocument,
        permissions_boundary: Option<String>,
        tags: Tags,
    },
    SetTrustPolicy(PolicyDocument),
    /// `None` removes it.
    SetBoundary(Option<String>),
    AttachPolicy(String),
    DetachPolicy(String),
    /// Writes the policy named [`super::iam::INLINE_POLICY`].
    PutInlinePolicy(PolicyDocument),
    /// By name.
    DeleteInlinePolicy(String),
    TagRole(Tags),
    UntagRole(BTreeSet<String>),
    DeleteRole,
    CreateProfile {
        path: String,
        tags: Tags,
    },
    /// By the role's name.
    AddRoleToProfile(String),
    /// By the role's name.
    RemoveRoleFromProfile(String),
    TagProfile(Tags),
    UntagProfile(BTreeSet<String>),
    DeleteProfile,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TemplateWrite {
    Create {
        data: Box<TemplateData>,
        description: String,
        tags: Tags,
    },
    /// The version holds `data` alone, and inherits nothing.
    AddVersion {
        data: Box<TemplateData>,
        description: String,
    },
    Tag(Tags),
    Untag(BTreeSet<String>),
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupWrite {
    /// Starts at its minimum size. Of `spec`, AWS takes neither metrics nor suspended processes here.
    Create {
        spec: Box<GroupSpec>,
        launch: Launch,
        tags: GroupTags,
        hooks: Hooks,
    },
    Update(Box<GroupUpdate>),
    /// At most [`TAGS_PER_CALL`].
    PutTags(GroupTags),
    /// At most [`TAGS_PER_CALL`].
    DeleteTags(BTreeSet<String>),
    /// Never empty, like each set below: to AWS, an empty list can mean "all".
    SuspendProcesses(BTreeSet<String>),
    ResumeProcesses(BTreeSet<String>),
    EnableMetrics(BTreeSet<String>),
    DisableMetrics(BTreeSet<String>),
    AttachTargetGroups(BTreeSet<String>),
    DetachTargetGroups(BTreeSet<String>),
    AttachLoadBalancers(BTreeSet<String>),
    DetachLoadBalancers(BTreeSet<String>),
    PutHook(String, Hook),
    DeleteHook(String),
    /// Waits out a deletion of the previous warm pool.
    PutWarmPool(WarmPoolSpec),
    /// Also deletes the warm instances, which hold no pods. Returns once the warm pool is gone.
    DeleteWarmPool,
    /// Without a decrement, so the group launches a replacement. Done if the instance is already on its way there.
    EnterStandby(InstanceId),
    /// Adds one to desired capacity, and is refused above the maximum. Done if the instance has already left Standby.
    ExitStandby(InstanceId),
    /// Through Auto Scaling. With `decrement` it is never sent again after a lost reply.
    Terminate {
        instance: InstanceId,
        decrement: bool,
    },
    /// Sets scale-in protection, on at most [`PROTECTIONS_PER_CALL`] instances.
    Protect {
        instances: BTreeSet<InstanceId>,
        protected: bool,
    },
    /// Never by force: AWS refuses while the group has instances. Returns once the group is gone.
    Delete,
}

/// The fields of a group to change; `None` leaves one alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupUpdate {
    pub min_size: Option<u32>,
    pub max_size: Option<u32>,
    pub subnets: Option<BTreeSet<String>>,
    /// AWS keeps the template inside the mixed instances policy, so the two are written together.
    pub launch: Option<(Launch, Option<MixedInstances>)>,
    pub capacity_rebalance: Option<bool>,
    /// Zero clears it.
    pub max_instance_lifetime: Option<u32>,
    pub options: GroupOptions,
    /// Takes the default instance warm-up away, which is not the same as one of zero.
    pub clears_warmup: bool,
}

impl From<GroupUpdate> for GroupWrite {
    fn from(update: GroupUpdate) -> Self {
        Self::Update(Box::new(update))
    }
}

/// What a [`Write`] gives back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Done,
    /// The number that EC2 gave a new template version.
    Version(u64),
}

impl Write {
    /// The template version that it points a group at.
    pub fn launch_mut(&mut self) -> Option<&mut Launch> {
        match self {
            Self::Group(_, GroupWrite::Create { launch, .. }) => Some(launch),
            Self::Group(_, GroupWrite::Update(update)) => update.launch.as_mut().map(|(launch, _)| launch),
            _ => None,
        }
    }
}
