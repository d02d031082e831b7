//! What exists in the cloud, as read at one moment.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::error_type::ErrorType;
use super::fingerprint::Stamp;
use super::iam::{RoleSpec, iam_name};
use super::ids::{GroupName, InstanceId, PoolName};
use super::node_group::NodeGroup;
use super::object::ObjectId;
use super::rename::Rename;
use super::spec::{GroupOptions, GroupSpec, GroupTags, Hooks, Tags, TemplateData, WarmPoolSpec};
use super::stale::StaleNode;

/// Everything that is ours, and everything that bears a name which the file wants.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Live {
    pub groups: BTreeMap<GroupName, Group>,
    /// What each `discover` rule found, in the order of the rules. All of it is in `groups`.
    pub discovered: Vec<BTreeSet<GroupName>>,
    /// The managed node groups that pools replace, by name. Their groups are in `groups`.
    pub node_groups: BTreeMap<String, NodeGroup>,
    pub hooks: BTreeMap<GroupName, Hooks>,
    /// Read only for groups whose warm instances may be outdated.
    pub warm_instances: BTreeMap<GroupName, Vec<Instance>>,
    pub templates: BTreeMap<String, Template>,
    /// By template name, then number: the latest, and those that a group or an instance uses.
    pub versions: BTreeMap<String, BTreeMap<u64, Version>>,
    /// By name. Read only for groups that are about to be adopted.
    pub launch_configurations: BTreeMap<String, TemplateData>,
    pub roles: BTreeMap<String, Role>,
    /// The names of each role's inline policies. Read for `drift`, under `--allow-delete`, and for roles that will go.
    pub inline_policy_names: BTreeMap<String, BTreeSet<String>>,
    pub profiles: BTreeMap<String, Profile>,
    /// By principal. The details are read only for entries that may have to go.
    pub access_entries: BTreeMap<String, Option<AccessEntryDetails>>,
    /// The Pod Identity association of cluster-autoscaler's service account, whoever made it.
    pub association: Option<Association>,
    /// The add-on's objects. `None` when Kubernetes was not asked.
    pub installed: Option<Installed>,
    /// Read only when Kubernetes is in reach.
    pub stale_nodes: Vec<StaleNode>,
    /// Read only for groups that are below their desired capacity.
    pub launch_failures: BTreeMap<GroupName, LaunchFailure>,
    /// Those of instances that show no Ready node, when Kubernetes is in reach. `status` reads them all.
    pub machines: BTreeMap<InstanceId, Machine>,
    /// The operating system that each Ready node reports. Read only for groups whose image follows their nodes.
    pub running_systems: BTreeMap<GroupName, Vec<String>>,
    /// Read only when something of ours is to be deleted.
    pub outside_users: OutsideUsers,
    /// For a group that launches another tool's user data: the boot keys that it amounts to, and then the file's.
    pub boot_keys: BTreeMap<GroupName, [BootKeys; 2]>,
    /// The renames that are not written yet, by the new name.
    pub renames: BTreeMap<PoolName, Rename>,
}

/// Values by their paths in a pool, such as `kubelet.flags`.
pub type BootKeys = BTreeMap<&'static str, serde_json::Value>;

/// The groups, instances and profiles outside the file that use something of ours, each in words.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OutsideUsers {
    pub of_templates: BTreeMap<String, BTreeSet<String>>,
    /// By the name of the role and its profile.
    pub of_roles: BTreeMap<String, BTreeSet<String>>,
}

impl Live {
    /// What `group` launches, unless that template is gone. A recreated template has the same name but another id.
    pub fn launch_of<'a>(&self, group: &'a Group) -> Option<&'a Launch> {
        let launch = group.launch.as_ref()?;
        let ids = self.templates.get(&launch.template)?.id.as_ref().zip(group.template_id.as_ref());
        ids.is_none_or(|(existing, known)| existing == known).then_some(launch)
    }

    /// The version that `launch` names, with `$Latest` and `$Default` resolved.
    pub fn version(&self, launch: &Launch) -> Option<&Version> {
        let number = self.templates.get(&launch.template)?.resolve(launch.version);
        self.versions.get(&launch.template)?.get(&number)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group {
    pub name: GroupName,
    pub spec: GroupSpec,
    pub options: GroupOptions,
    /// `None` for a group on a launch configuration.
    pub launch: Option<Launch>,
    /// The id by which the cloud knows `launch`'s template, where templates have ids.
    pub template_id: Option<String>,
    pub launch_configuration: Option<String>,
    pub desired_capacity: u32,
    pub zones: BTreeSet<String>,
    pub tags: GroupTags,
    /// Excludes warm instances.
    pub instances: Vec<Instance>,
    pub warm_pool: Option<WarmPool>,
    /// On a cloud that has no Standby of its own: the replacement of each Standby instance, which is back in service
    /// once that replacement has been terminated with a decrement.
    pub replacements: BTreeMap<InstanceId, InstanceId>,
    /// AWS is deleting it.
    pub deleting: bool,
    /// Somebody has told the cloud to refuse its deletion.
    pub undeletable: bool,
    /// A setting of the cloud's own under which no rollout is safe, and what to do about it.
    pub unrollable: Option<String>,
    pub extras: GroupExtras,
}

/// What poolwright never writes on a group, and a pool that replaces the group has to make up for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupExtras {
    /// The weights in its overrides. With any, its sizes are in units and not in instances.
    pub weights: BTreeSet<u32>,
    /// The instance types that launch from another template or image than the group's.
    pub launched_otherwise: BTreeSet<String>,
    /// The group's own, which wins over its template's.
    pub placement_group: Option<String>,
    /// Other settings that are not at AWS's default, by name.
    pub other: BTreeSet<&'static str>,
}

impl Group {
    /// Its name as people know it. A managed instance group's full name is its path, from `projects/` on.
    pub fn short_name(&self) -> &str {
        let name = self.name.as_str();
        name.strip_prefix("projects/").and_then(|path| path.rsplit('/').next()).unwrap_or(name)
    }

    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tags.get(key).map(|tag| tag.value.as_str())
    }

    pub fn plain_tags(&self) -> Tags {
        self.tags.iter().map(|(key, tag)| (key.clone(), tag.value.clone())).collect()
    }

    /// Whether it registers its instances with a load balancer.
    pub fn balanced(&self) -> bool {
        !self.spec.target_groups.is_empty() || !self.spec.load_balancers.is_empty()
    }

    /// The instances that may hold pods, now or soon.
    pub fn running(&self) -> impl Iterator<Item = &Instance> {
        self.instances.iter().filter(|instance| !matches!(instance.state, Lifecycle::Leaving | Lifecycle::Warm))
    }

    /// How many instances it lacks for its desired capacity.
    pub fn unlaunched(&self) -> u32 {
        self.desired_capacity.saturating_sub(self.counted() as u32)
    }

    /// How many instances count towards desired capacity.
    pub fn counted(&self) -> usize {
        self.running().filter(|it| !matches!(it.state, Lifecycle::Standby | Lifecycle::EnteringStandby)).count()
    }
}

/// A launch template version, as a group or an instance refers to it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Launch {
    /// The template's name.
    pub template: String,
    pub version: VersionRef,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum VersionRef {
    Number(u64),
    Latest,
    Default,
}

impl std::fmt::Display for VersionRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Latest => f.write_str("$Latest"),
            Self::Default => f.write_str("$Default"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub id: InstanceId,
    pub zone: String,
    pub instance_type: String,
    pub state: Lifecycle,
    pub launch: Option<Launch>,
    pub launch_configuration: Option<String>,
    /// Protected from scale-in.
    pub protected: bool,
}

/// Details that come from the instance itself and that its group does not report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    pub launched: Timestamp,
    pub private_ip: Option<String>,
    pub image_id: String,
    /// Its instance profile, by ARN or by name.
    pub profile: Option<String>,
    /// The group that launched it, unless it has been detached.
    pub group: Option<GroupName>,
    /// It is shutting down or terminated.
    pub gone: bool,
}

/// A launch that a group tried and could not make.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchFailure {
    /// The cloud's own words.
    pub message: String,
    /// The launch failed for lack of capacity, not because the request was wrong.
    pub no_capacity: bool,
}

impl LaunchFailure {
    pub fn error_type(&self) -> ErrorType {
        if self.no_capacity { ErrorType::NoCapacity } else { ErrorType::Other }
    }
}

/// Auto Scaling's lifecycle states, folded to the ones that matter here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    /// `Pending` and its hook states.
    Pending,
    InService,
    EnteringStandby,
    Standby,
    /// Terminating or detaching, or done with either.
    Leaving,
    /// Any `Warmed:` state.
    Warm,
    /// A state that this release does not know. The instance may hold pods, and is left alone.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WarmPool {
    pub spec: WarmPoolSpec,
    /// How many instances it holds.
    pub size: u32,
    /// AWS is deleting it.
    pub deleting: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template {
    pub name: String,
    pub id: Option<String>,
    pub latest_version: u64,
    pub default_version: u64,
    pub tags: Tags,
}

impl Template {
    pub fn resolve(&self, version: VersionRef) -> u64 {
        match version {
            VersionRef::Number(number) => number,
            VersionRef::Latest => self.latest_version,
            VersionRef::Default => self.default_version,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    pub template: String,
    pub number: u64,
    pub data: TemplateData,
    /// `None` for a version that poolwright did not write; see [`Stamp::read`].
    pub stamp: Option<Stamp>,
}

impl Version {
    pub fn launch(&self) -> Launch {
        Launch { template: self.template.clone(), version: VersionRef::Number(self.number) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Role {
    pub name: String,
    pub arn: String,
    pub spec: RoleSpec,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub name: String,
    pub path: String,
    /// The ARN of the role that it holds.
    pub role_arn: Option<String>,
    /// `None` when it was only listed: IAM leaves tags out of lists.
    pub tags: Option<Tags>,
}

impl Profile {
    pub fn role_name(&self) -> Option<&str> {
        self.role_arn.as_deref().map(iam_name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AccessEntryDetails {
    pub kind: String,
    pub tags: Tags,
}

/// An EKS Pod Identity association.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Association {
    pub id: String,
    pub role_arn: String,
    pub tags: Tags,
}

/// What exists of the cluster-autoscaler add-on in Kubernetes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Installed {
    /// The objects with the add-on's names, whoever made them, and the Pod Identity Agent if it is needed and exists.
    pub objects: BTreeMap<ObjectId, serde_json::Value>,
    /// The pods of the add-on's Deployment.
    pub pods: Vec<super::cluster_autoscaler::admission::AdmittedPod>,
    /// Deployments of cluster-autoscaler under other names.
    pub rivals: BTreeSet<ObjectId>,
    /// The instances of Ready, uncordoned nodes with [`super::cluster_autoscaler::HOST_LABEL`]; `None` for a node that
    /// names no instance.
    pub host_nodes: BTreeSet<Option<InstanceId>>,
}
